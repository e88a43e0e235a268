// Keeps binaries on disk, under a hash of all that decides them. Any number of
// threads and processes may share a folder. An entry that cannot be read or
// written only costs the time to compile it.
#ifndef TC_LINK_CACHE_H_
#define TC_LINK_CACHE_H_

#include <stdatomic.h>

#include "link/binary.h"

typedef struct {
  uint8_t bytes[32];
} Digest;

typedef struct {
  const char* folder;
  uint64_t most_bytes;
  Digest compiler;
  atomic_uint grown_shelves;  // a bit for each
} Cache;

// With 0 bytes, the limit is the usual one.
void open_cache(Cache* cache, const char* folder, uint64_t most_bytes);
// Drops the entries that were used longest ago, down to the limit.
void close_cache(const Cache* cache);

// The unit must not be optimized yet.
Digest cache_key(const Cache* cache, const Unit* unit);
// For all that this machine would make of a program.
Digest source_key(const Cache* cache, const char* settings,
                  MlirStringRef source);
bool load_binary(const Cache* cache, Digest key, Binary* out);
void store_binary(Cache* cache, Digest key, const Binary* binary);

#endif  // TC_LINK_CACHE_H_

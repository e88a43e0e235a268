// A whole file, mapped for reading.
#ifndef TC_RUNTIME_CORE_MAPPED_FILE_H_
#define TC_RUNTIME_CORE_MAPPED_FILE_H_

#include <stddef.h>

#include "tc/status.h"

// An empty file has no `bytes`.
typedef struct {
  const char* bytes;
  size_t size;
} tc_mapped_file;

// As open(2), but it does not wait for a pipe's writer.
int tc_open_for_mapping(const char* path);
// The mapping outlives the descriptor.
tc_status tc_map_file(int descriptor, tc_mapped_file* out);
void tc_unmap_file(tc_mapped_file file);
// Takes a part of a mapping out of the process. Reading it brings it back.
void tc_drop_pages(const char* start, size_t size);
// The same, with the neighbours that the system maps along with a page. Does
// nothing where `start` is not in this file.
void tc_drop_pages_around(tc_mapped_file file, const char* start, size_t size);

#endif  // TC_RUNTIME_CORE_MAPPED_FILE_H_

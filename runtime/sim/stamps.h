// A stamp says who accessed shared memory, how and when. Lists of stamps never
// change, so that the many bytes with one history can share one.
#ifndef TC_RUNTIME_SIM_STAMPS_H_
#define TC_RUNTIME_SIM_STAMPS_H_

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef enum {
  SIM_NO_ACCESS,
  SIM_READ,
  SIM_WGMMA_READ,
  SIM_BULK_READ,
  SIM_REWRITE,  // of the bytes that are there, which is as harmless as a read
  SIM_ATOMIC,
  SIM_WRITE,
  SIM_COPY_IN_FLIGHT,  // from cp.async to its wait
  SIM_COPY_LANDED,
  SIM_BULK_WRITE,
} sim_access_kind;

enum { SIM_SEVERAL_LANES = 0xff };

// Bit-fields, so that it is put together in a register.
typedef struct {
  uint64_t time : 32;
  uint64_t agent : 16;
  uint64_t lane : 8;
  uint64_t kind : 8;  // sim_access_kind
} sim_stamp;

static inline bool sim_same_stamp(sim_stamp x, sim_stamp y) {
  return memcmp(&x, &y, sizeof x) == 0;
}

static inline bool sim_same_reader(sim_stamp x, sim_stamp y) {
  return x.agent == y.agent && x.kind == y.kind;
}

// A list is the index of its first link, or 0 if it is empty.
typedef struct {
  sim_stamp stamp;
  uint32_t rest;
} sim_link;

enum { SIM_REMEMBERED_BITS = 10 };

// It starts zeroed, and ends with free(lists.links).
typedef struct {
  sim_link* links;
  uint32_t count;
  uint32_t capacity;
  uint32_t recent[1 << SIM_REMEMBERED_BITS];  // links, by their hash
} sim_read_lists;

// Ends all lists.
void sim_lists_clear(sim_read_lists* lists);

// `list` with `stamp` in place of the same reader's. 0 if memory runs out.
uint32_t sim_lists_add(sim_read_lists* lists, uint32_t list, sim_stamp stamp);

#endif  // TC_RUNTIME_SIM_STAMPS_H_

// Large blocks on the CPU are cut from regions, so that tensors of different
// sizes use the same memory in turn. A region is far larger than what is asked
// of it, since only the pages that are touched take memory.
#ifndef TC_RUNTIME_CORE_REGIONS_H_
#define TC_RUNTIME_CORE_REGIONS_H_

#include "core/device.h"

typedef struct tc_region tc_region;

typedef struct tc_piece {
  tc_region* region;
  struct tc_piece* above;
  size_t start, end;
} tc_piece;

// `regions` is a list, which starts as NULL.

// Takes the first gap that fits, and returns its address; 0 where there is
// none. So the same requests get the same places, whatever regions are added
// later. `piece` must stay where it is until it is given back.
tc_device_address tc_regions_cut(tc_region* regions, size_t size,
                                 tc_piece* piece);
void tc_regions_give_back(tc_piece* piece);

// Adds a region that has room for `size` bytes at least.
tc_status tc_regions_add(tc_region** regions, const tc_heap* heap, size_t size);
void tc_regions_free_empty(tc_region** regions, const tc_heap* heap);

// Up to the highest piece that each has had.
size_t tc_regions_used_bytes(const tc_region* regions);

#endif  // TC_RUNTIME_CORE_REGIONS_H_

#include "core/regions.h"

#include <stdlib.h>
#include <sys/resource.h>

#include "core/failure.h"
#include "cpu/host_memory.h"

enum { ROOM_FACTOR = 32, ALIGNMENT = 4096 };

struct tc_region {
  tc_region* next;
  tc_allocation memory;
  tc_piece* lowest;
  size_t used_bytes;
};

static bool cut(tc_region* region, size_t size, tc_piece* piece) {
  size_t start = 0;
  tc_piece** link = &region->lowest;
  for (; *link && (*link)->start - start < size; link = &(*link)->above) {
    start = (*link)->end;
  }
  if (region->memory.size - start < size) return false;
  *piece = (tc_piece){region, *link, start, start + size};
  *link = piece;
  if (piece->end > region->used_bytes) region->used_bytes = piece->end;
  return true;
}

tc_device_address tc_regions_cut(tc_region* regions, size_t size,
                                 tc_piece* piece) {
  for (tc_region* region = regions; region; region = region->next) {
    if (cut(region, tc_round_up(size, ALIGNMENT), piece)) {
      return region->memory.address + piece->start;
    }
  }
  return 0;
}

void tc_regions_give_back(tc_piece* piece) {
  tc_piece** link = &piece->region->lowest;
  while (*link != piece) link = &(*link)->above;
  *link = piece->above;
  *piece = (tc_piece){0};
}

static bool is_unlimited(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

// The system may limit even memory that is never touched. Room that counted
// against the process's own limits would be missed by its next allocation.
static tc_status allocate_with_room(const tc_heap* heap, size_t size,
                                    tc_allocation* out) {
  if (size <= PTRDIFF_MAX / ROOM_FACTOR && is_unlimited(RLIMIT_AS) &&
      is_unlimited(RLIMIT_DATA)) {
    tc_status status = tc_heap_allocate(heap, size * ROOM_FACTOR, out);
    if (!status) return NULL;
    tc_status_free(status);
  }
  return tc_heap_allocate(heap, size, out);
}

tc_status tc_regions_add(tc_region** regions, const tc_heap* heap,
                         size_t size) {
  tc_region* region = calloc(1, sizeof *region);
  if (!region) return tc_out_of_memory();
  tc_status status =
      allocate_with_room(heap, tc_round_up(size, ALIGNMENT), &region->memory);
  if (status) {
    free(region);
    return status;
  }
  while (*regions) regions = &(*regions)->next;
  *regions = region;
  return NULL;
}

void tc_regions_free_empty(tc_region** regions, const tc_heap* heap) {
  while (*regions) {
    tc_region* region = *regions;
    if (region->lowest) {
      regions = &region->next;
      continue;
    }
    *regions = region->next;
    tc_heap_release(heap, &region->memory);
    free(region);
  }
}

size_t tc_regions_used_bytes(const tc_region* regions) {
  size_t bytes = 0;
  for (; regions; regions = regions->next) bytes += regions->used_bytes;
  return bytes;
}

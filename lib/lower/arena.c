#include "lower/arena.h"

#include "ir/support.h"

enum { ALIGNMENT = 256, MOST_OVERLAPS_ON_AVERAGE = 64 };

int64_t placed_bytes(int64_t bytes) {
  return round_up(max64(bytes, 1), ALIGNMENT);
}

static int64_t end_of(const Temporary* temporary) {
  return temporary->offset + placed_bytes(temporary->bytes);
}

// In order of time. It suits any number of temporaries that live at once.
static int64_t place_as_they_come(Temporary* temporaries, int count) {
  int* live = NEW(int, count);  // in order of their offsets
  int live_count = 0;
  int64_t size = 0;
  for (int i = 0; i < count; i++) {
    Temporary* next = &temporaries[i];
    int kept = 0;
    for (int j = 0; j < live_count; j++) {
      if (temporaries[live[j]].last_step >= next->first_step) {
        live[kept++] = live[j];
      }
    }
    // The first gap that is large enough.
    int at = 0;
    next->offset = 0;
    while (at < kept && end_of(next) > temporaries[live[at]].offset) {
      next->offset = end_of(&temporaries[live[at++]]);
    }
    memmove(live + at + 1, live + at, (kept - at) * sizeof *live);
    live[at] = i;
    live_count = kept + 1;
    size = max64(size, end_of(next));
  }
  free(live);
  return size;
}

typedef struct Tenant {
  Temporary place;  // its offset is -1 until it has one
  ARRAY(const struct Tenant*) overlapping;
} Tenant;

// False where there are so many that placing them would take quadratic time.
static bool find_overlaps(Tenant* tenants, int count) {
  int64_t budget = (int64_t)count * MOST_OVERLAPS_ON_AVERAGE;
  for (Tenant* early = tenants; early < tenants + count; early++) {
    for (Tenant* late = early + 1;
         late < tenants + count &&
         late->place.first_step <= early->place.last_step;
         late++) {
      if (--budget < 0) return false;
      PUSH(early->overlapping, late);
      PUSH(late->overlapping, early);
    }
  }
  return true;
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int largest_first(const void* left, const void* right) {
  const Tenant* a = *(const Tenant* const*)left;
  const Tenant* b = *(const Tenant* const*)right;
  int order = compare(b->place.bytes, a->place.bytes);
  return order ? order : compare(a - b, 0);
}

static int lowest_first(const void* left, const void* right) {
  return compare((*(const Tenant* const*)left)->place.offset,
                 (*(const Tenant* const*)right)->place.offset);
}

static void take_first_gap(Tenant* tenant) {
  tenant->place.offset = 0;
  if (tenant->overlapping.count == 0) return;
  qsort((void*)tenant->overlapping.items, tenant->overlapping.count,
        sizeof(Tenant*), lowest_first);
  for (int i = 0; i < tenant->overlapping.count; i++) {
    const Temporary* other = &tenant->overlapping.items[i]->place;
    if (other->offset < 0) continue;
    if (end_of(&tenant->place) <= other->offset) return;
    tenant->place.offset = max64(tenant->place.offset, end_of(other));
  }
}

// Small temporaries then fill the gaps between large ones, and make none.
static int64_t place_largest_first(Tenant* tenants, int count) {
  Tenant** order = NEW(Tenant*, count);
  for (int i = 0; i < count; i++) order[i] = &tenants[i];
  qsort((void*)order, count, sizeof *order, largest_first);
  int64_t size = 0;
  for (int i = 0; i < count; i++) {
    take_first_gap(order[i]);
    size = max64(size, end_of(&order[i]->place));
  }
  free((void*)order);
  return size;
}

int64_t plan_arena(Temporary* temporaries, int count) {
  int64_t size = place_as_they_come(temporaries, count);
  Tenant* tenants = NEW(Tenant, count);
  for (int i = 0; i < count; i++) {
    tenants[i].place = temporaries[i];
    tenants[i].place.offset = -1;
  }
  int64_t other_size = find_overlaps(tenants, count)
                           ? place_largest_first(tenants, count)
                           : size;
  for (int i = 0; i < count; i++) {
    if (other_size < size) temporaries[i] = tenants[i].place;
    free((void*)tenants[i].overlapping.items);
  }
  free(tenants);
  return min64(size, other_size);
}

#include "lower/arena.h"

#include "ir/support.h"

enum { ALIGNMENT = 256 };

static int64_t end_of(const Temporary* temporary) {
  // An empty one too must be readable.
  return temporary->offset + round_up(max64(temporary->bytes, 1), ALIGNMENT);
}

int64_t plan_arena(Temporary* temporaries, int count) {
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

// Places a call's temporaries in one block of memory, by when they are live.
#ifndef TC_LOWER_ARENA_H_
#define TC_LOWER_ARENA_H_

#include <stdint.h>

typedef struct {
  int64_t bytes;
  int first_step, last_step;  // inclusive
  int64_t offset;
} Temporary;

// The room that a tensor takes among others. An empty one too must be readable.
int64_t placed_bytes(int64_t bytes);

// `temporaries` are in order of their first steps. Sets their offsets, and
// returns the arena's size.
int64_t plan_arena(Temporary* temporaries, int count);

#endif  // TC_LOWER_ARENA_H_

#include "emit/shuffles.h"

static int lane_count(Value vector) {
  return (int)element_count(type_of(vector));
}

Value concatenate(Builder* b, const Value* vectors, int count) {
  if (count == 1) return vectors[0];
  Value low = concatenate(b, vectors, count / 2);
  Value high = concatenate(b, vectors + count / 2, count / 2);
  int64_t mask[MAX_LANES];
  for (int i = 0; i < MAX_LANES; i++) mask[i] = i;
  return shuffle(b, low, high, 2 * lane_count(low), mask);
}

Value interleave(Builder* b, const Value* vectors, int count) {
  if (count == 1) return vectors[0];
  Value all = concatenate(b, vectors, count);
  int64_t mask[MAX_LANES];
  for (int i = 0; i < lane_count(all); i++) {
    mask[i] = i % count * lane_count(vectors[0]) + i / count;
  }
  return shuffle(b, all, all, lane_count(all), mask);
}

// Within each run of `width` lanes, alternates one half of each vector's run.
static Value zip(Builder* b, Value first, Value second, int width, int half) {
  int lanes = lane_count(first);
  int64_t mask[MAX_LANES];
  for (int i = 0; i < lanes; i++) {
    int within = i % width;
    mask[i] = i - within + half * width / 2 + within / 2 + within % 2 * lanes;
  }
  return shuffle(b, first, second, lanes, mask);
}

void transpose_squares(Builder* b, Value* vectors, int count) {
  for (int round = 1; round < count; round *= 2) {
    Value zipped[MAX_LANES];
    for (int i = 0; i < count; i++) {
      zipped[i] =
          zip(b, vectors[i / 2], vectors[i / 2 + count / 2], count, i % 2);
    }
    memcpy(vectors, zipped, count * sizeof *vectors);
  }
}

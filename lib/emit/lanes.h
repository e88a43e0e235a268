// Moves the lanes of an evaluator's point between memory and vectors, with the
// widest accesses that their offsets allow.
#ifndef TC_EMIT_LANES_H_
#define TC_EMIT_LANES_H_

#include "emit/evaluate.h"

// The element of `type`, in as many lanes as the point has.
Type lanes_type(const Evaluator* evaluator, Type type);
Value spread(Evaluator* evaluator, Value scalar);

// As lane_step has it, and 0 for one lane.
int64_t step_of(const Evaluator* evaluator, const Offset* offset);
Value first_index(Evaluator* evaluator, const Offset* offset);
Value index_lanes(Evaluator* evaluator, const Offset* offset);

// Elements of a tensor in memory: at `offset`, plus a shift that all lanes
// share.
typedef struct {
  Value tensor;
  Offset offset;
  Value shift;         // may be null
  int64_t shift_unit;  // it is a multiple of this
} Place;

// The element of `type`, of under a byte, that is `shifts` bits up in each of
// `words`. Those are of i32.
Value take_fields(Builder* b, Value words, Value shifts, Type type);

// Of the functions below, only this one takes elements of under a byte.
Value load_lanes(Evaluator* evaluator, const Place* place);
// Each lane adds its own of `distances`, a vector of integers.
Value gather_lanes(Evaluator* evaluator, const Place* place, Value distances);
void store_lanes(Evaluator* evaluator, const Place* place, Value lanes);
// As memory holds them.
Value to_storage(Builder* b, Value lanes);

#endif  // TC_EMIT_LANES_H_

// Follows a scalar back through elementwise generics to the op that computes
// it, so that a pattern is found however it is divided among them.
#ifndef TC_EMIT_TRACE_H_
#define TC_EMIT_TRACE_H_

#include "emit/kernel.h"

// A value of a generic's body, at the iteration that `loops` give.
typedef struct {
  Generic generic;
  Coordinates loops;
  Value value;
} Traced;

typedef struct {
  Value tensor;
  Coordinates at;
} TensorElement;

// The op of the body that computes it; null for an argument, or a value from
// outside.
Op traced_op(const Traced* x);
Traced traced_operand(const Traced* x, int index);
// False unless it is the element of one of the generic's tensors.
bool match_element(const Traced* x, TensorElement* out);
// A bit for each axis on which some index depends.
unsigned coordinate_axes(const Coordinates* coordinates);
unsigned traced_axes(const Traced* x);
bool same_coordinates(const Coordinates* x, const Coordinates* y);
// Whether both are one value at one iteration, or one element of one tensor.
bool same_traced(const Traced* x, const Traced* y);

// Where `x` is an element of the only result of a fusable generic in the same
// block, sets `out` to what that yields for it. The loops of a reduction come
// out as 0.
bool enter_producer(const Traced* x, Traced* out);
// The same for any result of a generic that the caller has matched.
Traced yielded_at(const Generic* generic, const TensorElement* element);

// Goes back through generics with no reduction, and through widening casts.
// The generics that it enters are added to `passed`.
Traced trace_origin(Traced x, OpArray* passed);
// The same, through narrowing casts too.
Traced trace_unrounded(Traced x, OpArray* passed);

#endif  // TC_EMIT_TRACE_H_

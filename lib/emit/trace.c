#include "emit/trace.h"

#include "emit/facts.h"

Op traced_op(const Traced* x) {
  return defined_inside(x->value, x->generic.op) ? defining_op(x->value)
                                                 : (Op){0};
}

Traced traced_operand(const Traced* x, int index) {
  Traced input = *x;
  input.value = operand(defining_op(x->value), index);
  return input;
}

// The generic's operand that `x` stands for, or -1.
static int operand_behind(const Traced* x) {
  return mlirValueIsABlockArgument(x->value) &&
                 defined_inside(x->value, x->generic.op)
             ? (int)mlirBlockArgumentGetArgNumber(x->value)
             : -1;
}

bool match_element(const Traced* x, TensorElement* out) {
  int position = operand_behind(x);
  if (position < 0 || !is_tensor(operand(x->generic.op, position))) {
    return false;
  }
  *out = (TensorElement){operand(x->generic.op, position),
                         operand_coordinates(&x->generic, position, &x->loops)};
  return true;
}

unsigned coordinate_axes(const Coordinates* coordinates) {
  unsigned axes = 0;
  for (int dim = 0; dim < coordinates->rank; dim++) {
    axes |= axes_of(&coordinates->dims[dim]);
  }
  return axes;
}

unsigned traced_axes(const Traced* x) {
  if (!defined_inside(x->value, x->generic.op)) return 0;
  Domain domain;
  for (int axis = 0; axis < MAX_DIMS; axis++) {
    domain.axes[axis] = (Interval){0, INT32_MAX};
  }
  Facts facts = find_facts(&x->generic, &x->loops, &domain);
  unsigned axes = fact_of(&facts, x->value)->axes;
  free_facts(&facts);
  return axes;
}

bool same_coordinates(const Coordinates* x, const Coordinates* y) {
  return x->rank == y->rank &&
         memcmp(x->dims, y->dims, x->rank * sizeof x->dims[0]) == 0;
}

bool same_traced(const Traced* x, const Traced* y) {
  TensorElement first;
  TensorElement second;
  if (match_element(x, &first) && match_element(y, &second)) {
    return same_value(first.tensor, second.tensor) &&
           same_coordinates(&first.at, &second.at);
  }
  return same_value(x->value, y->value) &&
         same_coordinates(&x->loops, &y->loops);
}

Traced yielded_at(const Generic* generic, const TensorElement* element) {
  int index = (int)mlirOpResultGetResultNumber(element->tensor);
  return (Traced){
      *generic,
      loop_coordinates(generic, generic->input_count + index, &element->at),
      operand(terminator_of(generic->op), index)};
}

bool enter_producer(const Traced* x, Traced* out) {
  TensorElement element;
  Generic producer;
  if (!match_element(x, &element) ||
      !match_generic(defining_op(element.tensor), &producer) ||
      result_count(producer.op) != 1 || !is_fusable(&producer) ||
      !mlirBlockEqual(mlirOperationGetBlock(producer.op),
                      mlirOperationGetBlock(x->generic.op))) {
    return false;
  }
  *out = yielded_at(&producer, &element);
  return true;
}

Traced trace_origin(Traced x, OpArray* passed) {
  for (;;) {
    Traced inner;
    int position = operand_behind(&x);
    if (op_is(traced_op(&x), "arith.extf")) {
      x = traced_operand(&x, 0);
    } else if (position >= 0 && !is_tensor(operand(x.generic.op, position))) {
      x.value = operand(x.generic.op, position);
    } else if (enter_producer(&x, &inner) && !inner.generic.has_reduction) {
      add_op_once(passed, inner.generic.op);
      x = inner;
    } else {
      return x;
    }
  }
}

Traced trace_unrounded(Traced x, OpArray* passed) {
  x = trace_origin(x, passed);
  while (op_is(traced_op(&x), "arith.truncf")) {
    x = trace_origin(traced_operand(&x, 0), passed);
  }
  return x;
}

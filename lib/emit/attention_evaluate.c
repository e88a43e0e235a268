#include "emit/attention_evaluate.h"

#include <math.h>

void give_f32(Evaluator* evaluator, const TensorElement* element, Value lanes) {
  Type type = element_of(type_of(element->tensor));
  give_element(evaluator, element->tensor, &element->at,
               convert(&evaluator->e->b, lanes, type));
}

Value evaluate_exactly(Evaluator* evaluator, const Traced* x) {
  PointerMap values = {0};
  evaluator->hoists_loads = true;
  evaluate_body(evaluator, &x->generic, &x->loops, VALUES(x->value), &values);
  Value lanes = mapped_value(&values, x->value);
  map_free(&values);
  return lanes;
}

Value evaluate_traced(Evaluator* evaluator, const Traced* x) {
  Builder* b = &evaluator->e->b;
  return convert(b, evaluate_exactly(evaluator, x), f32_type(b));
}

// The total is 0 only where every score is -inf, or there is no key.
Value final_factor(Emitter* e, const Attention* a, Value total) {
  Builder* b = &e->b;
  Value none = zero(b, type_of(total));
  Value factor = float_constant(b, type_of(total), 1);
  if (a->softmax.divides) factor = binary(b, "arith.divf", factor, total);
  Value if_empty = none;
  if (!a->softmax.is_safe) {
    Value keys = size_value(e, group_extent(&a->scoring.space, KEYS));
    if_empty = choose(b, compare_const(b, EQUAL, keys, 0), none,
                      float_constant(b, type_of(total), NAN));
  }
  return choose(b, compare(b, EQUAL, total, none), if_empty, factor);
}

void store_attention(Evaluator* evaluator, const Attention* a, Value sums,
                     Value total) {
  if (a->late_sum.tensor.ptr) give_f32(evaluator, &a->late_sum, total);
  Type element = element_of(type_of(result(a->mixing.op, 0)));
  store_results(evaluator, &a->kernel,
                VALUES(convert(&evaluator->e->b, sums, element)));
}

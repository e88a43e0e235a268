// Evaluates the parts of an attention that lie around its two products, on any
// target.
#ifndef TC_EMIT_ATTENTION_EVALUATE_H_
#define TC_EMIT_ATTENTION_EVALUATE_H_

#include "emit/attention.h"
#include "emit/evaluate.h"

// Rounds `lanes` to the tensor's type.
void give_f32(Evaluator* evaluator, const TensorElement* element, Value lanes);
// In its own type, and as f32.
Value evaluate_exactly(Evaluator* evaluator, const Traced* x);
Value evaluate_traced(Evaluator* evaluator, const Traced* x);

// What a query's sums are multiplied by, given the total of its weights.
Value final_factor(Emitter* e, const Attention* a, Value total);
// Runs the epilogue on sums and a total that have both been multiplied by that.
void store_attention(Evaluator* evaluator, const Attention* a, Value sums,
                     Value total);

#endif  // TC_EMIT_ATTENTION_EVALUATE_H_

// How an attention's two products map onto a warp's matrix instruction, so that
// the sums of the first are an operand of the second as they lie in registers.
// Where that needs it, as on AMD, both are computed transposed.
#ifndef TC_EMIT_GPU_ATTENTION_PRODUCTS_H_
#define TC_EMIT_GPU_ATTENTION_PRODUCTS_H_

#include "emit/gpu_attention_block.h"

// The fragments are as shared memory is read: for `depth` instructions at once.
typedef struct {
  const MatrixInstruction* instruction;
  bool is_transposed;   // the queries are the instruction's N, and not its M
  int queries, others;  // its extents
  int depth;
  Fragment query, key, value;
  Fragment scores, sums;  // whose rows are queries
  int score_columns;
} ProductLayout;

ProductLayout lay_out_products(const MatrixInstruction* instruction,
                               const GpuModel* gpu);
// The operand for the `step`th instruction along the keys, as f32, from a
// strip's weights.
Value weights_operand(Builder* b, const ProductLayout* layout,
                      const Value* weights, int step);
// `own` is the operand that has the queries.
Value multiply_fragments(Builder* b, const ProductLayout* layout, Value own,
                         Value other, Value sums);

#endif  // TC_EMIT_GPU_ATTENTION_PRODUCTS_H_

#include "emit/gpu_attention_products.h"

#include "emit/shuffles.h"

static bool has_same_rows(const Fragment* x, const Fragment* y) {
  bool same = true;
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    same &= x->lane[bit].row == y->lane[bit].row;
  }
  return same;
}

// The steps along the keys of the first `count` bits of an element's number
// that have one.
static void key_steps(const ProductLayout* layout, int count, Step* out) {
  StripLayout scores = {.fragment = layout->scores,
                        .columns = layout->score_columns};
  for (int bit = 0, found = 0; found < count; bit++) {
    Step step = strip_place(&scores, 1 << bit);
    if (step.column != 0) out[found++] = step;
  }
}

// Deals the keys to the rows of the first product so that a lane's run of
// scores is twice as long. Its values for that run are then one wide read.
static void double_key_runs(ProductLayout* layout) {
  Fragment* scores = &layout->scores;
  int run = contiguous_elements(scores);
  int bit = log2_of(run);
  if (bit == scores->element_bits) {
    scores->element[scores->element_bits++] = (Step){0, layout->score_columns};
    layout->score_columns *= 2;
  }
  int next = scores->element[bit].column;
  scores->element[bit].column = run;
  for (int lane = 0; lane < MAX_LANE_BITS; lane++) {
    scores->lane[lane].column *= 2;
    int* key = &layout->key.lane[lane].row;
    if (*key >= run && *key <= next) *key = *key == next ? run : 2 * *key;
  }
}

ProductLayout lay_out_products(const MatrixInstruction* instruction,
                               const GpuModel* gpu) {
  bool turns = !has_same_rows(instruction->acc, instruction->lhs);
  const Fragment* other = turns ? instruction->lhs : instruction->rhs;
  int bytes = instruction->input == TC_F32 ? 4 : 2;
  ProductLayout layout = {
      .instruction = instruction,
      .is_transposed = turns,
      .queries = turns ? instruction->n : instruction->m,
      .others = turns ? instruction->m : instruction->n,
      .depth = gpu->has_load_matrices
                   ? 1
                   : GPU_ACCESS_BYTES / bytes >> other->element_bits,
      .sums =
          turns ? transposed_fragment(instruction->acc) : *instruction->acc};
  layout.query =
      deep_fragment(turns ? instruction->rhs : instruction->lhs, layout.depth);
  layout.key = layout.value = deep_fragment(other, layout.depth);
  layout.scores = layout.sums;
  layout.score_columns = layout.others;
  if (contiguous_elements(&layout.scores) <
      contiguous_elements(&layout.value)) {
    double_key_runs(&layout);
  }
  // The order of a product's terms is free, if both operands keep to it.
  key_steps(&layout, layout.value.element_bits, layout.value.element);
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    layout.value.lane[bit].column = layout.scores.lane[bit].column;
  }
  return layout;
}

// Which of the scores, counted from a step's first, an element of the operand
// is. Each bit pairs off with the next one that moves in the same direction.
static int score_behind(const Fragment* own, const Fragment* scores,
                        int element) {
  int next[2] = {0, 0};
  int score = 0;
  for (int bit = 0; bit < own->element_bits; bit++) {
    bool moves_row = own->element[bit].row != 0;
    int* at = &next[moves_row];
    while ((scores->element[*at].row != 0) != moves_row) ++*at;
    score |= (element >> bit & 1) << (*at)++;
  }
  return score;
}

Value weights_operand(Builder* b, const ProductLayout* layout,
                      const Value* weights, int step) {
  const MatrixInstruction* instruction = layout->instruction;
  const Fragment* own =
      layout->is_transposed ? instruction->rhs : instruction->lhs;
  int count = 1 << own->element_bits;
  int lanes = (int)element_count(type_of(weights[0]));
  int first = step * count;
  int64_t mask[MAX_LANES];
  for (int i = 0; i < count; i++) {
    mask[i] = first % lanes + score_behind(own, &layout->scores, i);
  }
  return shuffle(b, weights[first / lanes],
                 weights[(first + count - 1) / lanes], count, mask);
}

Value multiply_fragments(Builder* b, const ProductLayout* layout, Value own,
                         Value other, Value sums) {
  bool turns = layout->is_transposed;
  return BUILD_VALUE(
      b, type_of(sums), "tc.mma",
      .operands = VALUES(turns ? other : own, turns ? own : other, sums),
      .attrs = ATTRS(
          {"instruction", string_attr(b->context, layout->instruction->name)}));
}

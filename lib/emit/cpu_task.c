#include "emit/cpu_task.h"

bool has_one_block(const CpuTask* t) {
  int64_t blocks = 0;
  return match_int(t->tiles.blocks, &blocks) && blocks == 1;
}

Value has_more_blocks(const CpuTask* t) {
  return min_const(t->b, add_const(t->b, t->tiles.blocks, -1), 1);
}

bool may_have_one_block(const CpuTask* t) {
  return has_one_block(t) || !is_known(t->c->k);
}

bool has_many_rows(const CpuTask* t) {
  int64_t rows = min64(t->config.most_rows, estimate(t->c->m));
  return !t->config.along_k &&
         (t->prepacked.address.ptr ? rows >= MIN_BUSY_ROWS : rows > FEW_ROWS);
}

bool words_divide_by(const CpuTask* t, int64_t unit) {
  int64_t words = 0;
  return match_int(t->tiles.words, &words)
             ? words % unit == 0
             : is_multiple(t->c->k, unit * t->config.k_per_word);
}

bool keeps_lhs(const CpuTask* t) {
  const CpuConfig* config = &t->config;
  bool has_spare_rows =
      !is_known(t->c->m) || t->c->m.factor > MAX_PREFETCHING_ROWS;
  return config->pack_lhs || (config->prefetch && !config->pack_rhs &&
                              (has_spare_rows || !has_one_block(t)));
}

bool keeps_rhs(const CpuTask* t) { return has_one_block(t) && !keeps_lhs(t); }

bool multiplies_bytes(const CpuTask* t) { return t->config.k_per_word == 4; }

bool offsets_bytes(const CpuTask* t) {
  return multiplies_bytes(t) && !t->e->target.cpu->dots_signed_bytes;
}

bool reads_rows(const CpuTask* t) {
  return !t->config.pack_rhs && !t->prepacked.address.ptr;
}

static Type multiplied_type(const CpuTask* t) {
  int64_t k_per_word = t->config.k_per_word;
  return k_per_word == 1 ? t->c->sum_type
                         : int_type(t->b, (int)(32 / k_per_word));
}

Value factor_lanes(const CpuTask* t, const Factor* factor, Point point,
                   Value input) {
  Value lanes = convert(t->b, evaluate_factor(t->e, t->c, factor, point, input),
                        multiplied_type(t));
  if (factor != &t->c->rhs || !offsets_bytes(t)) return lanes;
  return binary(t->b, "arith.xori", lanes,
                int_constant(t->b, type_of(lanes), SIGN_BIT));
}

Value multiply_add(const CpuTask* t, Value lhs, Value rhs, Value sum) {
  Builder* b = t->b;
  if (t->config.k_per_word == 1) return mul_add(b, lhs, rhs, sum);
  Type elements =
      vector_type(t->lanes * t->config.k_per_word, multiplied_type(t));
  rhs = bitcast(b, rhs, elements);
  lhs = bitcast(b, lhs, elements);
  Value dot = BUILD_VALUE(b, t->sum_vector, "tc.dot",
                          .operands = VALUES(rhs, lhs, sum));
  if (multiplies_bytes(t) && !offsets_bytes(t)) {
    set_attr(defining_op(dot), "all_signed", mlirUnitAttrGet(b->context));
  }
  return dot;
}

Value sum_lanes(Builder* b, Value vector) {
  for (int half = (int)element_count(type_of(vector)) / 2; half > 0;
       half /= 2) {
    Value low = slice_lanes(b, vector, 0, half);
    vector = add(b, low, slice_lanes(b, vector, half, half));
  }
  return extract_lane(b, vector, 0);
}

Value lhs_row(const CpuTask* t, Value m) {
  return mul(t->b, sub(t->b, m, t->m_begin), t->lhs_stride);
}

Value scratch_panel(const CpuTask* t, Value n) {
  return mul(t->b, sub(t->b, n, t->n_begin), t->tiles.block_words);
}

Value tile_row(const CpuTask* t, const Tile* tile, int row) {
  Value m = add_const(t->b, tile->m, row);
  if (row == 0 || !tile->may_overhang) return m;
  return minimum(t->b, m, add_const(t->b, t->m_end, -1));
}

Value sum_offset(const CpuTask* t, Value strip, Value row, Value n) {
  Builder* b = t->b;
  row = add(b, mul(b, sub(b, strip, t->m_begin), has_more_blocks(t)), row);
  return add(b, mul(b, row, t->sums_stride), sub(b, n, t->n_begin));
}

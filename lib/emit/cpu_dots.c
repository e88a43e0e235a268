#include "emit/cpu_dots.h"

static void add_dot_products(const CpuTask* t, const Tile* tile, Value word,
                             bool clipped) {
  Builder* b = t->b;
  Value* lhs = NEW(Value, tile->rows);
  for (int row = 0; row < tile->rows; row++) {
    lhs[row] = read_words_along_k(&t->lhs, tile_row(t, tile, row), word,
                                  t->lanes, clipped);
  }
  for (int column = 0; column < tile->vectors; column++) {
    Value n = add_const(b, tile->n, column);
    if (!is_multiple(t->c->n, tile->vectors)) {
      n = minimum(b, n, add_const(b, size_value(t->e, t->c->n), -1));
    }
    Value rhs = read_words_along_k(&t->rhs, n, word, t->lanes, clipped);
    for (int row = 0; row < tile->rows; row++) {
      Value* sum = &tile->sums[row * tile->vectors + column];
      *sum = multiply_add(t, lhs[row], rhs, *sum);
    }
  }
  free(lhs);
}

void dot_strip(const CpuTask* t, Value m, int rows) {
  Builder* b = t->b;
  int columns = (int)t->config.register_n;
  int count = rows * columns;
  int64_t vector_k = t->lanes * t->config.k_per_word;
  Loop n = begin_for(b, t->n_begin, t->n_end, columns);
  Tile tile = {
      m, n.index, rows, columns, false, NEW(Value, count), !is_known(t->c->m)};
  for (int i = 0; i < count; i++) tile.sums[i] = zero(b, t->sum_vector);
  Value whole_end =
      mul_const(b, div_const(b, size_value(t->e, t->c->k), vector_k), t->lanes);
  Loop word = begin_for_carrying(b, index_constant(t->e, 0), whole_end,
                                 t->lanes, count, tile.sums);
  add_dot_products(t, &tile, word.index, false);
  end_for(b, &word);
  if (!is_multiple(t->c->k, vector_k)) {
    Value end = size_value(t->e, t->c->k);
    Loop rest =
        begin_for_carrying(b, mul_const(b, whole_end, t->config.k_per_word),
                           end, vector_k, count, tile.sums);
    add_dot_products(t, &tile, whole_end, true);
    end_for(b, &rest);
  }
  for (int i = 0; i < count; i++) {
    store_at(b, sum_lanes(b, tile.sums[i]), t->sums,
             sum_offset(t, m, index_constant(t->e, i / columns),
                        add_const(b, n.index, i % columns)));
  }
  free(tile.sums);
  end_for(b, &n);
}

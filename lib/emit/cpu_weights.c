#include "emit/cpu_weights.h"

Value prepacked_panel(const CpuTask* t, Value n) {
  return mul_const(t->b, div_const(t->b, n, t->config.panel_n),
                   t->prepacked.panel_stride);
}

Value read_prepacked(const CpuTask* t, Value offset) {
  Builder* b = t->b;
  int k_per_word = (int)t->config.k_per_word;
  Point point = {.lanes = t->lanes * k_per_word};
  Value input = load_at(b, vector_type(point.lanes, t->prepacked.element),
                        t->prepacked.address, mul_const(b, offset, k_per_word));
  return as_words(b, factor_lanes(t, &t->c->rhs, point, input), k_per_word);
}

void convert_prepacked(const CpuTask* t) {
  Builder* b = t->b;
  int64_t panel = t->config.register_n;
  Loop n = begin_for(b, t->n_begin, t->n_end, panel);
  Value from =
      add(b, prepacked_panel(t, n.index), mul_const(b, t->word_begin, panel));
  Value to = scratch_panel(t, n.index);
  Value size = mul_const(b, sub(b, t->word_end, t->word_begin), panel);
  Loop at = begin_for(b, index_constant(t->e, 0), size, t->lanes);
  Value words = read_prepacked(t, add(b, from, at.index));
  store_at(b, words, t->rhs_panels, add(b, to, at.index));
  end_for(b, &at);
  end_for(b, &n);
}

#include "emit/cpu_streams.h"

#include "emit/cpu_strip.h"
#include "emit/cpu_weights.h"

enum { MAX_SCALES = 3 };

typedef struct {
  const CpuTask* t;
  int rows, vectors;
  int64_t panels, run;  // in all, and in each stream
  // The right factor is `term` times these, which a whole group shares.
  Value term;
  Value scales[MAX_SCALES];
  int scale_count;

  Value m, tile;
} Streams;

static bool is_zero_constant(Value value) {
  Attr known = constant_attr(value);
  return known.ptr && mlirFloatAttrGetValueDouble(known) == 0;
}

// Moves `term` past one op, if the sum can do without it.
static bool peel_term(Streams* s) {
  const Contraction* c = s->t->c;
  Op op = defining_op(s->term);
  bool scales = op_is(op, "arith.mulf") && s->scale_count < MAX_SCALES;
  if (op_is(op, "arith.extf")) {
    s->term = operand(op, 0);
    return true;
  }
  if (!scales && !op_is(op, "arith.addf")) return false;
  for (int side = 0; side < 2; side++) {
    Value other = operand(op, 1 - side);
    if (scales ? !reads_input(c, other, c->rhs.input)
               : is_zero_constant(other)) {
      if (scales) s->scales[s->scale_count++] = other;
      s->term = operand(op, side);
      return true;
    }
  }
  return false;
}

static Value stream_panel(const Streams* s, Value stream) {
  return add(s->t->b, mul_const(s->t->b, stream, s->run), s->tile);
}

// Where the last stream is short, it repeats the last panel.
static WeightPlace vector_place(const Streams* s, int vector, Value group) {
  const CpuTask* t = s->t;
  int64_t column = (int64_t)vector * t->lanes;
  int64_t stream = column / t->config.panel_n;
  Value panel = stream_panel(s, index_constant(t->e, stream));
  if ((stream + 1) * s->run > s->panels) {
    panel = min_const(t->b, panel, s->panels - 1);
  }
  return (WeightPlace){.panel = panel,
                       .column = (int)(column % t->config.panel_n),
                       .group = group};
}

typedef struct {
  Value k;
  int count;
  Value group;  // null where each step is its own
} Steps;

static void multiply_vector(const Streams* s, const Steps* steps, int step,
                            int vector, Value* sums) {
  const CpuTask* t = s->t;
  Value k = add_const(t->b, steps->k, step);
  WeightPlace place =
      vector_place(s, vector, steps->group.ptr ? steps->group : k);
  place.k = steps->k;
  place.step = step;
  Value weights = read_weights(t, s->term, &place);
  for (int row = 0; row < s->rows; row++) {
    Value* sum = &sums[(row * s->vectors) + vector];
    Value lhs = lhs_word(t, add_const(t->b, s->m, row), k,
                         (TurnStep){step, steps->count});
    *sum = mul_add(t->b, lhs, weights, *sum);
  }
}

// A word of several steps is used up at once, where there are registers for the
// left operand's.
static void multiply_steps(const Streams* s, Steps steps, Value* sums) {
  bool by_words = is_sub_byte(s->t->prepacked.element) && s->rows == 1;
  for (int i = 0; i < steps.count * s->vectors; i++) {
    multiply_vector(s, &steps, by_words ? i % steps.count : i / s->vectors,
                    by_words ? i / steps.count : i % s->vectors, sums);
  }
}

static void sum_steps(const Streams* s, Value begin, int64_t length,
                      Value group, Value* sums) {
  Builder* b = s->t->b;
  int count = s->rows * s->vectors;
  for (int i = 0; i < count; i++) sums[i] = zero(b, s->t->sum_vector);
  int rest = (int)(length % WORDS_PER_STEP);
  Value whole_end = add_const(b, begin, length - rest);
  Loop k = begin_for_carrying(b, begin, whole_end, WORDS_PER_STEP, count, sums);
  multiply_steps(s, (Steps){k.index, WORDS_PER_STEP, group}, sums);
  end_for(b, &k);
  multiply_steps(s, (Steps){whole_end, rest, group}, sums);
}

// Adds a group's sums, scaled, to the totals.
static void add_group(const Streams* s, Value group, const Value* sums,
                      Value* totals) {
  const CpuTask* t = s->t;
  for (int vector = 0; vector < s->vectors; vector++) {
    WeightPlace place = vector_place(s, vector, group);
    Value scale = float_constant(t->b, t->sum_vector, 1);
    for (int i = 0; i < s->scale_count; i++) {
      scale = mul(t->b, scale, read_weights(t, s->scales[i], &place));
    }
    for (int i = vector; i < s->rows * s->vectors; i += s->vectors) {
      totals[i] = mul_add(t->b, sums[i], scale, totals[i]);
    }
  }
}

static void sum_groups(const Streams* s, Value* totals) {
  const CpuTask* t = s->t;
  Builder* b = t->b;
  int count = s->rows * s->vectors;
  int64_t length = group_length(t->c);
  Value* sums = NEW(Value, count);
  for (int i = 0; i < count; i++) totals[i] = zero(b, t->sum_vector);
  Loop group = begin_for_carrying(b, index_constant(t->e, 0), t->tiles.words,
                                  length, count, totals);
  sum_steps(s, group.index, length, group.index, sums);
  add_group(s, group.index, sums, totals);
  end_for(b, &group);
  free(sums);
}

// Into the scratch, with the streams' columns side by side.
static void multiply_tile(const Streams* s) {
  const CpuTask* t = s->t;
  Builder* b = t->b;
  int count = s->rows * s->vectors;
  Value* totals = NEW(Value, count);
  if (group_length(t->c) > 1) {
    sum_groups(s, totals);
  } else {
    sum_steps(s, index_constant(t->e, 0), t->c->k.factor, (Value){0}, totals);
  }
  for (int i = 0; i < count; i++) {
    store_at(b, totals[i], t->sums,
             index_constant(t->e, (int64_t)i * t->lanes));
  }
  free(totals);
}

static void finish_streams(const Streams* s) {
  const CpuTask* t = s->t;
  Builder* b = t->b;
  const CpuConfig* config = &t->config;
  Value none = index_constant(t->e, 0);
  Value end = size_value(t->e, t->c->n);
  Loop row = begin_for(b, none, index_constant(t->e, s->rows), 1);
  Loop stream = begin_for(
      b, none, index_constant(t->e, config->register_n / config->panel_n), 1);
  Value first = mul_const(b, stream_panel(s, stream.index), config->panel_n);
  Value sums = add(b, mul_const(b, row.index, config->register_n),
                   sub(b, mul_const(b, stream.index, config->panel_n), first));
  Branch exists = begin_if(b, compare(b, LESS, first, end));
  for (VectorLoop n = vector_loop(
           t->e, first, minimum(b, add_const(b, first, config->panel_n), end),
           t->c->n, t->lanes);
       next_vectors(b, &n);) {
    Point point = {{t->batch, add(b, s->m, row.index), n.position},
                   GROUP_N,
                   t->lanes,
                   n.clipped};
    finish_contraction(
        t->e, t->c, point,
        load_at(b, t->sum_vector, t->sums, add(b, sums, n.position)));
  }
  end_if(b, &exists);
  end_for(b, &stream);
  end_for(b, &row);
}

void stream_weights(const CpuTask* t) {
  Builder* b = t->b;
  const CpuConfig* config = &t->config;
  Streams s = {.t = t,
               .rows = (int)config->register_m,
               .vectors = (int)config->register_n / t->lanes,
               .panels = ceil_div(t->c->n.factor, config->panel_n),
               .run = ceil_div(t->c->n.factor, config->register_n),
               .term = t->c->rhs.value};
  while (group_length(t->c) > 1 && peel_term(&s)) continue;
  Loop m = begin_for(b, t->m_begin, t->m_end, s.rows);
  Loop tile = begin_for(b, div_const(b, t->n_begin, config->register_n),
                        ceil_div_const(b, t->n_end, config->register_n), 1);
  s.m = m.index;
  s.tile = tile.index;
  multiply_tile(&s);
  finish_streams(&s);
  end_for(b, &tile);
  end_for(b, &m);
}

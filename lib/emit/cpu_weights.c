#include "emit/cpu_weights.h"

#include "emit/lanes.h"

Value prepacked_panel(const CpuTask* t, Value n) {
  return mul_const(t->b, div_const(t->b, n, t->config.panel_n),
                   t->prepacked.panel_stride);
}

// What a packed input is loaded in.
static Type word_type(const CpuTask* t, Type element) {
  int64_t count = is_sub_byte(element) ? FIELDS_PER_WORD : t->config.k_per_word;
  return count == 1 ? element
                    : int_type(t->b, (int)(count * bit_width(element)));
}

Value prepacked_address(const CpuTask* t, Value n, Value word) {
  Builder* b = t->b;
  Type element = t->prepacked.element;
  if (is_sub_byte(element)) word = div_const(b, word, FIELDS_PER_WORD);
  return element_address(
      b, t->prepacked.address, word_type(t, element),
      add(b, prepacked_panel(t, n), mul_const(b, word, t->config.panel_n)));
}

Value read_prepacked(const CpuTask* t, Value offset) {
  Builder* b = t->b;
  int k_per_word = (int)t->config.k_per_word;
  Point point = {.lanes = t->lanes * k_per_word};
  Value input = load_at(b, vector_type(point.lanes, t->prepacked.element),
                        t->prepacked.address, mul_const(b, offset, k_per_word));
  return to_words(b, factor_lanes(t, &t->c->rhs, point, input), k_per_word);
}

int64_t group_length(const Contraction* c) {
  const Group* k = &c->space.groups[GROUP_K];
  int64_t length = 1;
  for (int i = k->count - 1; i >= 0; i--) {
    if (c->rhs.other_axes >> k->axes[i] & 1) {
      return length % WORDS_PER_STEP == 0 ? length : 1;
    }
    length *= c->space.axes.dims[k->axes[i]].factor;
  }
  return length;
}

static Value load_words(const CpuTask* t, const Prepacked* input,
                        const WeightPlace* place, Value word, int more_words) {
  Builder* b = t->b;
  int64_t width = t->config.panel_n;
  Type type = vector_type(t->lanes, word_type(t, input->element));
  Value panel = element_address(
      b, input->address, type, mul_const(b, place->panel, input->panel_stride));
  Value row = element_address(b, panel, type, mul_const(b, word, width));
  return load_at(b, type, row,
                 index_constant(t->e, (more_words * width) + place->column));
}

// Takes one operation fewer than shifting and converting. The field stays where
// it is, under the exponent that makes its lowest bit count 1.
static Value field_as_float(Builder* b, Value words, int shift, int bits,
                            bool is_signed) {
  enum {
    FRACTION_BITS = 23,
    BIAS = 127,
    EXPONENT_MASK = 0xFF << FRACTION_BITS
  };
  Type type = type_of(words);
  int64_t excess = is_signed ? 1 << (bits - 1) : 0;
  int64_t flipped = EXPONENT_MASK;
  for (int i = 0; i < FIELDS_PER_WORD; i++) flipped |= excess << (i * bits);
  int power = FRACTION_BITS - shift;
  int64_t kept = ((BIAS + power) << FRACTION_BITS) | ((1 << bits) - 1) << shift;
  words = binary(b, "arith.xori", words, int_constant(b, type, flipped));
  words = binary(b, "arith.andi", words, int_constant(b, type, kept));
  Value raised = bitcast(b, words, with_element(type, f32_type(b)));
  return sub(
      b, raised,
      float_constant(b, type_of(raised), (double)((1 << power) + excess)));
}

// Gives the lanes of the weight's element, and of its casts to f32 where those
// can be had faster.
static void load_elements(const CpuTask* t, const WeightPlace* place,
                          Value element, PointerMap* given) {
  Builder* b = t->b;
  Type type = type_of(element);
  if (!is_sub_byte(type)) {
    map_value(given, element,
              load_words(t, &t->prepacked, place, place->k, place->step));
    return;
  }
  Value words = load_words(t, &t->prepacked, place,
                           div_const(b, place->k, FIELDS_PER_WORD), 0);
  words = cast(b, "arith.extui", words, int_type(b, 32));
  int shift = place->step * bit_width(type);
  map_value(
      given, element,
      take_fields(b, words, int_constant(b, type_of(words), shift), type));
  // More rows leave no registers for the constants.
  if (t->config.register_m > 1) return;
  FOR_EACH_OP(op, body_of(t->c->kernel.hero.op)) {
    if (!op_is(op, "arith.sitofp") || !mlirTypeIsAF32(type_of(result(op, 0))))
      continue;
    Op widening = defining_op(operand(op, 0));
    bool is_signed = op_is(widening, "arith.extsi");
    if ((is_signed || op_is(widening, "arith.extui")) &&
        same_value(operand(widening, 0), element)) {
      map_value(given, result(op, 0),
                field_as_float(b, words, shift, bit_width(type), is_signed));
    }
  }
}

// For the inputs that are not packed, and so not padded.
static Point point_of(const CpuTask* t, const WeightPlace* place) {
  Builder* b = t->b;
  int64_t columns = t->c->n.factor;
  Value n = add_const(b, mul_const(b, place->panel, t->config.panel_n),
                      place->column);
  if (columns % t->config.panel_n != 0) {
    n = min_const(b, n, (columns - 1) / t->lanes * t->lanes);
  }
  return (Point){{[BATCH] = t->batch, [GROUP_N] = n, [GROUP_K] = place->group},
                 GROUP_N,
                 t->lanes,
                 columns % t->lanes != 0};
}

Value read_weights(const CpuTask* t, Value wanted, const WeightPlace* place) {
  const Contraction* c = t->c;
  Point point = point_of(t, place);
  PointerMap given = {0};
  for (int i = 0; i < c->kernel.hero.input_count; i++) {
    Value element = argument(body_of(c->kernel.hero.op), i);
    if (!reads_input(c, wanted, i)) continue;
    if (i == c->rhs.input) {
      load_elements(t, place, element, &given);
      continue;
    }
    Prepacked other = prepacked_input(t->e, c, i, t->batch);
    if (!other.address.ptr) continue;
    Value word = offset_value(t->e, &c->space, &other.depth, &point);
    map_value(&given, element, load_words(t, &other, place, word, 0));
  }
  return convert(t->b, evaluate_given(t->e, c, wanted, point, &given),
                 c->sum_type);
}

// The steps past the end of K are padding, in the weight and in the scratch.
static void dequantize_steps(const CpuTask* t, WeightPlace place, Value to) {
  Builder* b = t->b;
  Value vectors[WORDS_PER_STEP];
  for (; place.step < WORDS_PER_STEP; place.step++) {
    place.group = group_length(t->c) > 1
                      ? place.k
                      : min_const(b, add_const(b, place.k, place.step),
                                  t->c->k.factor - 1);
    vectors[place.step] = read_weights(t, t->c->rhs.value, &place);
  }
  for (int step = 0; step < WORDS_PER_STEP; step++) {
    store_at(b, vectors[step], t->rhs_panels,
             add_const(b, to, (step * t->config.panel_n) + place.column));
  }
}

static void dequantize_block(const CpuTask* t) {
  Builder* b = t->b;
  int64_t panel = t->config.panel_n;
  Loop n = begin_for(b, t->n_begin, t->n_end, panel);
  WeightPlace place = {.panel = div_const(b, n.index, panel)};
  Loop k = begin_for(b, t->word_begin, t->word_end, WORDS_PER_STEP);
  place.k = k.index;
  Value to = add(b, scratch_panel(t, n.index),
                 mul_const(b, sub(b, k.index, t->word_begin), panel));
  for (; place.column < panel; place.column += t->lanes) {
    dequantize_steps(t, place, to);
  }
  end_for(b, &k);
  end_for(b, &n);
}

void convert_prepacked(const CpuTask* t) {
  if (is_dequantized(t->c)) {
    dequantize_block(t);
    return;
  }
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

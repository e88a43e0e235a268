#include "emit/cpu_pack.h"

#include "emit/cpu_config.h"
#include "emit/evaluate.h"
#include "emit/shuffles.h"

// LLVM would take a vector of such elements apart to bitcast it.
static Value join_fields(Builder* b, Value elements, int k_per_word) {
  int bits = bit_width(type_of(elements));
  int count = (int)element_count(type_of(elements)) / k_per_word;
  elements = cast(b, "arith.extui", elements, int_type(b, bits * k_per_word));
  Value words = zero(b, vector_type(count, element_of(type_of(elements))));
  for (int field = 0; field < k_per_word; field++) {
    int64_t mask[MAX_LANES];
    for (int i = 0; i < count; i++) mask[i] = (i * k_per_word) + field;
    Value placed =
        binary(b, "arith.shli", shuffle(b, elements, elements, count, mask),
               int_constant(b, type_of(words), (int64_t)field * bits));
    words = binary(b, "arith.ori", words, placed);
  }
  return words;
}

Value to_words(Builder* b, Value elements, int k_per_word) {
  if (k_per_word == 1) return splat(b, elements, 1);
  Type type = type_of(elements);
  if (is_sub_byte(type)) return join_fields(b, elements, k_per_word);
  Type word = int_type(b, bit_width(type) * k_per_word);
  return bitcast(b, elements,
                 vector_type(element_count(type) / k_per_word, word));
}

static Size k_extent(const Operand* operand) {
  return group_extent(operand->space, GROUP_K);
}

static Size x_extent(const Operand* operand) {
  return group_extent(operand->space, operand->group);
}

static Point point_at(const Operand* operand, Value x, Value k) {
  Point point = {.position = {[BATCH] = operand->batch, [GROUP_K] = k}};
  point.position[operand->group] = x;
  return point;
}

Value read_words_along_k(const Operand* operand, Value x, Value word, int count,
                         bool clipped) {
  Builder* b = &operand->e->b;
  Point point = point_at(operand, x, mul_const(b, word, operand->k_per_word));
  point.lane_group = GROUP_K;
  point.lanes = count * operand->k_per_word;
  point.clipped = clipped;
  Value elements = operand->read(operand, point);
  if (clipped) {
    elements = choose(b, lane_mask(operand->e, operand->space, &point),
                      elements, zero(b, type_of(elements)));
  }
  return to_words(b, elements, operand->k_per_word);
}

static Value read_padded_along_x(const Operand* operand, Value x, Value word,
                                 int count, bool clipped, bool past_k) {
  Builder* b = &operand->e->b;
  Value rows[4];
  Value end = size_value(operand->e, k_extent(operand));
  for (int i = 0; i < operand->k_per_word; i++) {
    Value k = add_const(b, mul_const(b, word, operand->k_per_word), i);
    Point point =
        point_at(operand, x, past_k ? minimum(b, k, add_const(b, end, -1)) : k);
    point.lane_group = operand->group;
    point.lanes = count;
    point.clipped = clipped;
    rows[i] = splat(b, operand->read(operand, point), count);
    if (past_k) {
      rows[i] = choose(b, compare(b, LESS, k, end), rows[i],
                       zero(b, type_of(rows[i])));
    }
  }
  return to_words(b, interleave(b, rows, operand->k_per_word),
                  operand->k_per_word);
}

Value read_words_along_x(const Operand* operand, Value x, Value word, int count,
                         bool clipped) {
  return read_padded_along_x(
      operand, x, word, count, clipped,
      !is_multiple(k_extent(operand), operand->k_per_word));
}

// Reading short runs and joining them moves nothing across a vector's 128-bit
// halves, which is slow.
static int run_length(const Operand* operand) {
  return (int)min64(WORDS_PER_STEP, operand->lanes);
}

// `runs` holds one run for each lane. Vector i gets element i of each.
static void transpose_runs(Builder* b, const Operand* operand, Value* runs,
                           Value* vectors) {
  int length = run_length(operand);
  for (int i = 0; i < length; i++) {
    Value parts[MAX_LANES];
    int count = operand->lanes / length;
    for (int part = 0; part < count; part++) {
      parts[part] = runs[part * length + i];
    }
    vectors[i] = concatenate(b, parts, count);
  }
  transpose_squares(b, vectors, length);
}

static Value row_offset(Builder* b, const PackedBlock* block, Value x,
                        Value word) {
  return add(b, mul(b, sub(b, x, block->x_begin), block->stride), word);
}

static void copy_rows(const Operand* operand, const PackedBlock* block) {
  Emitter* e = operand->e;
  Builder* b = &e->b;
  Size k = k_extent(operand);
  Loop x = begin_for(b, block->x_begin, block->x_end, 1);
  for (VectorLoop v =
           vector_loop(e, index_constant(e, 0), size_value(e, k), k,
                       (int64_t)operand->lanes * operand->k_per_word);
       next_vectors(b, &v);) {
    Value word = div_const(b, v.position, operand->k_per_word);
    store_at(
        b,
        read_words_along_k(operand, x.index, word, operand->lanes, v.clipped),
        block->destination, row_offset(b, block, x.index, word));
  }
  end_for(b, &x);
}

static void transpose_into_rows(const Operand* operand,
                                const PackedBlock* block) {
  Builder* b = &operand->e->b;
  int length = run_length(operand);
  bool past_k = !is_multiple(k_extent(operand),
                             (int64_t)operand->lanes * operand->k_per_word);
  Loop word = begin_for(b, block->word_begin, block->word_end, operand->lanes);
  for (VectorLoop x = vector_loop(operand->e, block->x_begin, block->x_end,
                                  x_extent(operand), length);
       next_vectors(b, &x);) {
    Value runs[MAX_LANES];
    Value rows[WORDS_PER_STEP];
    for (int i = 0; i < operand->lanes; i++) {
      runs[i] =
          read_padded_along_x(operand, x.position, add_const(b, word.index, i),
                              length, x.clipped, past_k);
    }
    transpose_runs(b, operand, runs, rows);
    for (int i = 0; i < length; i++) {
      store_at(b, rows[i], block->destination,
               row_offset(b, block, add_const(b, x.position, i), word.index));
    }
  }
  end_for(b, &word);
}

void pack_rows(const Operand* operand, const PackedBlock* block) {
  if (operand->k_contiguous) {
    copy_rows(operand, block);
  } else {
    transpose_into_rows(operand, block);
  }
}

static Value panel_offset(Builder* b, const PackedBlock* block, int64_t panel,
                          Value x, Value word) {
  Value across = sub(b, x, block->x_begin);
  Value within = take_digit(b, &across, panel);
  Value down = mul_const(b, sub(b, word, block->word_begin), panel);
  return add(b, add(b, mul(b, across, block->stride), within), down);
}

static void copy_panel_row(const Operand* operand, const VectorLoop* x,
                           Value word, Value destination, Value offset) {
  Builder* b = &operand->e->b;
  bool may_clip = x->clipped && !is_known(x->extent);
  Value words = {0};
  for (int64_t at = 0; at < x->lanes; at += operand->lanes) {
    // Padding repeats the last vector: garbage could hold slow subnormals.
    if (at < x->width) {
      Value position = add_const(b, x->position, at);
      words = read_words_along_x(operand, position, word, operand->lanes,
                                 may_clip || at + operand->lanes > x->width);
    }
    store_at(b, words, destination, add_const(b, offset, at));
  }
}

static void copy_panels(const Operand* operand, const PackedBlock* block,
                        int64_t panel) {
  Builder* b = &operand->e->b;
  Size k = k_extent(operand);
  Value last_word =
      add_const(b, tile_count(operand->e, k, operand->k_per_word), -1);
  // Several rows at a time, as memory delivers several streams faster than one.
  const int step = WORDS_PER_STEP;
  Loop first = begin_for(b, block->word_begin, block->word_end, step);
  for (VectorLoop x = vector_loop(operand->e, block->x_begin, block->x_end,
                                  x_extent(operand), panel);
       next_vectors(b, &x);) {
    Value offset = panel_offset(b, block, panel, x.position, first.index);
    for (int i = 0; i < step; i++) {
      Value word = add_const(b, first.index, i);
      if (!is_multiple(k, (int64_t)step * operand->k_per_word)) {
        word = minimum(b, word, last_word);
      }
      copy_panel_row(operand, &x, word, block->destination,
                     add_const(b, offset, i * panel));
    }
  }
  end_for(b, &first);
}

static void transpose_into_panels(const Operand* operand,
                                  const PackedBlock* block, int64_t panel) {
  Builder* b = &operand->e->b;
  int length = run_length(operand);
  int k_per_word = operand->k_per_word;
  Size extent = x_extent(operand);
  Value last = add_const(b, size_value(operand->e, extent), -1);
  Value padded_end = round_up_const(b, block->x_end, panel);
  Loop x = begin_for(b, block->x_begin, padded_end, operand->lanes);
  Value sources[MAX_LANES];
  for (int i = 0; i < operand->lanes; i++) {
    sources[i] = add_const(b, x.index, i);
    if (!is_multiple(extent, panel)) sources[i] = minimum(b, sources[i], last);
  }
  Value k_begin = mul_const(b, block->word_begin, k_per_word);
  Value k_end = minimum(b, mul_const(b, block->word_end, k_per_word),
                        size_value(operand->e, k_extent(operand)));
  for (VectorLoop v = vector_loop(operand->e, k_begin, k_end, k_extent(operand),
                                  (int64_t)length * k_per_word);
       next_vectors(b, &v);) {
    Value word = div_const(b, v.position, k_per_word);
    Value runs[MAX_LANES];
    Value vectors[WORDS_PER_STEP];
    for (int i = 0; i < operand->lanes; i++) {
      runs[i] =
          read_words_along_k(operand, sources[i], word, length, v.clipped);
    }
    transpose_runs(b, operand, runs, vectors);
    Value offset = panel_offset(b, block, panel, x.index, word);
    for (int i = 0; i < length; i++) {
      store_at(b, vectors[i], block->destination,
               add_const(b, offset, i * panel));
    }
  }
  end_for(b, &x);
}

void pack_panels(const Operand* operand, const PackedBlock* block,
                 int64_t panel) {
  if (operand->k_contiguous) {
    transpose_into_panels(operand, block, panel);
  } else {
    copy_panels(operand, block, panel);
  }
}

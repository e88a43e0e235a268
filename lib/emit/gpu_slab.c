#include "emit/gpu_slab.h"

#include "emit/shuffles.h"

Value step_offset(Builder* b, Value number, const Step* steps, int bits,
                  int64_t row_stride, int64_t column_stride) {
  Value offset = int_constant(b, type_of(number), 0);
  for (int bit = 0; bit < bits;) {
    int64_t stride =
        steps[bit].row * row_stride + steps[bit].column * column_stride;
    int run = 1;  // bits whose steps double are one digit
    while (bit + run < bits && steps[bit + run].row == steps[bit].row << run &&
           steps[bit + run].column == steps[bit].column << run) {
      run++;
    }
    Value digit = mod_const(b, div_const(b, number, 1 << bit), 1 << run);
    offset = add(b, offset, mul_const(b, digit, stride));
    bit += run;
  }
  return offset;
}

Step padded_step(const Fragment* fragment, int element) {
  Step step = {0};
  for (int bit = 0; bit < fragment->element_bits; bit++) {
    if (!(element >> bit & 1)) continue;
    step.row += fragment->element[bit].row;
    step.column += fragment->element[bit].column;
  }
  return step;
}

int padded_run(const Fragment* fragment, int64_t row_stride,
               int64_t column_stride) {
  int bit = 0;
  while (bit < fragment->element_bits &&
         fragment->element[bit].row * row_stride +
                 fragment->element[bit].column * column_stride ==
             1 << bit) {
    bit++;
  }
  return 1 << bit;
}

Value load_shared(Builder* b, Type type, Value shared, Value offset) {
  return load(b, type, element_address(b, shared, type, offset),
              min64(byte_size(type), GPU_ACCESS_BYTES));
}

void store_shared(Builder* b, Value value, Value shared, Value offset) {
  Type type = type_of(value);
  store(b, value, element_address(b, shared, type, offset),
        min64(byte_size(type), GPU_ACCESS_BYTES));
}

static bool steps_double(const Step* steps, int count, Step first) {
  for (int i = 0; i < count; i++) {
    if (steps[i].row != first.row << i || steps[i].column != first.column
                                                                 << i) {
      return false;
    }
  }
  return true;
}

// Whether tc.load_matrices puts each element where the fragment wants it.
static bool fits_load_matrices(const Slab* slab) {
  const Fragment* fragment = slab->fragment;
  int bytes = element_bytes(slab->element);
  if (!slab->e->target.gpu->has_load_matrices || bytes > 4) return false;
  int per_word = 4 / bytes;
  return fragment->element_bits > log2_of(per_word) &&
         steps_double(fragment->element, log2_of(per_word), (Step){0, 1}) &&
         steps_double(fragment->lane, 2, (Step){0, per_word}) &&
         steps_double(fragment->lane + 2, 3, (Step){1, 0});
}

// Shared memory keeps the operand's own order wherever fragments can be read
// from that at full width.
static bool shares_along_k(const Slab* slab) {
  const Fragment* fragment = slab->fragment;
  if (fits_load_matrices(slab)) {
    return slab->factor->k_contiguous || element_bytes(slab->element) != 2;
  }
  if (fragment->element_bits == 0) return slab->factor->k_contiguous;
  return fragment->element[0].column != 0;
}

static int source_group(const Slab* slab) {
  return slab->factor->k_contiguous ? GROUP_K : slab->factor->group;
}

// The slab's size along, and across, the direction of its global loads.
static int64_t along(const Slab* slab) {
  return slab->factor->k_contiguous ? slab->depth : slab->rows;
}
static int64_t across(const Slab* slab) {
  return slab->rows * slab->depth / along(slab);
}

Slab plan_slab(Emitter* e, const Contraction* c, const GpuConfig* config,
               const Factor* factor, Value batch, Value first_row) {
  bool is_lhs = factor->group == GROUP_M;
  Slab slab = {
      .e = e,
      .c = c,
      .factor = factor,
      .fragment = is_lhs ? config->instruction->lhs : config->instruction->rhs,
      .element = gpu_input_type(c, config->instruction),
      .rows = is_lhs ? config->tile_m : config->tile_n,
      .depth = config->tile_k,
      .batch = batch,
      .first_row = first_row};
  int bytes = element_bytes(slab.element);
  int widest = GPU_ACCESS_BYTES / bytes;
  bool along_k = shares_along_k(&slab);
  slab.row_stride = along_k ? round_up(slab.depth, widest) + widest : 1;
  slab.k_stride = along_k ? 1 : round_up(slab.rows, widest) + widest;
  slab.bytes = bytes * (along_k ? slab.rows * slab.row_stride
                                : slab.depth * slab.k_stride);

  slab.transposes = along_k != factor->k_contiguous;
  slab.lines = slab.transposes ? (int)max64(1, 4 / bytes) : 1;
  int64_t share = slab.rows * slab.depth / slab.lines / e->block_size;
  slab.lanes =
      aligned_lanes(&c->space, &factor->offset, source_group(&slab),
                    (int)max64(1, min64(min64(widest, share), along(&slab))));
  return slab;
}

static int64_t piece_count(const Slab* slab) {
  return slab->rows * slab->depth / slab->lanes / slab->lines;
}

static int64_t pieces_per_thread(const Slab* slab) {
  return ceil_div(piece_count(slab), slab->e->block_size);
}

typedef struct {
  Value row, k;
} Place;

static Place moved(const Slab* slab, Place place, int64_t lanes,
                   int64_t lines) {
  Builder* b = &slab->e->b;
  bool lanes_along_k = slab->factor->k_contiguous;
  return (Place){add_const(b, place.row, lanes_along_k ? lines : lanes),
                 add_const(b, place.k, lanes_along_k ? lanes : lines)};
}

// Neighbouring threads take neighbouring pieces, so that loads coalesce. When
// transposing, only enough do to use a 32-byte sector: the rest spread across,
// where their stores fall in different banks.
static Place piece_place(const Slab* slab, int64_t round) {
  Emitter* e = slab->e;
  Builder* b = &e->b;
  int64_t pieces_along = along(slab) / slab->lanes;
  int64_t neighbours = pieces_along;
  if (slab->transposes) {
    int64_t vector_bytes = (int64_t)slab->lanes * element_bytes(slab->element);
    neighbours = min64(pieces_along, 32 / vector_bytes);
  }
  // The two numbers have no bit in common, so their digits simply add.
  Value numbers[] = {e->thread, index_constant(e, round * e->block_size)};
  Value lane = index_constant(e, 0);
  Value line = lane;
  for (int i = 0; i < COUNT_OF(numbers); i++) {
    Value near = take_digit(b, &numbers[i], neighbours);
    Value over = take_digit(b, &numbers[i], across(slab) / slab->lines);
    Value far = take_digit(b, &numbers[i], pieces_along / neighbours);
    near = add(b, near, mul_const(b, far, neighbours));
    lane = add(b, lane, mul_const(b, near, slab->lanes));
    line = add(b, line, mul_const(b, over, slab->lines));
  }
  return slab->factor->k_contiguous ? (Place){line, lane} : (Place){lane, line};
}

// Rows past the operand's end repeat its last ones, and nothing that they add
// to is stored. So no load needs a branch.
static Value fetch_line(const Slab* slab, Place place, bool past_k) {
  Builder* b = &slab->e->b;
  const Contraction* c = slab->c;
  int group = slab->factor->group;
  Point point = {.position = {[BATCH] = slab->batch, [GROUP_K] = place.k},
                 .lane_group = source_group(slab),
                 .lanes = slab->lanes};
  point.position[group] = place.row;
  bool overhangs[MAX_GROUPS] = {[GROUP_K] = past_k};
  overhangs[group] = !is_multiple(group_extent(&c->space, group), slab->rows);
  for (int g = 0; g < MAX_GROUPS; g++) {
    if (!overhangs[g]) continue;
    Value last = add_const(b, size_value(slab->e, group_extent(&c->space, g)),
                           g == point.lane_group ? -slab->lanes : -1);
    point.position[g] = minimum(b, point.position[g], last);
  }
  Value lanes = evaluate_factor(slab->e, c, slab->factor, point, (Value){0});
  lanes = convert(b, lanes, slab->element);
  if (past_k) {
    lanes = choose(b, compare(b, LESS, place.k, size_value(slab->e, c->k)),
                   lanes, zero(b, type_of(lanes)));
  }
  return lanes;
}

ValueArray fetch_slab(const Slab* slab, Value k, bool past_k) {
  Builder* b = &slab->e->b;
  ValueArray fetched = {0};
  for (int64_t round = 0; round < pieces_per_thread(slab); round++) {
    Place place = piece_place(slab, round);
    place.row = add(b, slab->first_row, place.row);
    place.k = add(b, k, place.k);
    for (int line = 0; line < slab->lines; line++) {
      PUSH(fetched, fetch_line(slab, moved(slab, place, 0, line), past_k));
    }
  }
  return fetched;
}

static Value shared_offset(const Slab* slab, Place place) {
  Builder* b = &slab->e->b;
  Value row = mul_const(b, place.row, slab->row_stride);
  return add(b, row, mul_const(b, place.k, slab->k_stride));
}

static void share_piece(const Slab* slab, const Value* lines, Value shared,
                        Place place) {
  Builder* b = &slab->e->b;
  if (!slab->transposes) {
    store_shared(b, lines[0], shared, shared_offset(slab, place));
    return;
  }
  for (int lane = 0; lane < slab->lanes; lane++) {
    Value column[4] = {0};
    for (int line = 0; line < slab->lines; line++) {
      column[line] =
          slab->lanes == 1 ? lines[line] : extract_lane(b, lines[line], lane);
    }
    Value word = slab->lines == 1
                     ? column[0]
                     : from_lanes(b, (Values){slab->lines, column});
    store_shared(b, word, shared,
                 shared_offset(slab, moved(slab, place, lane, 0)));
  }
}

void share_slab(const Slab* slab, const ValueArray* fetched, Value shared) {
  Emitter* e = slab->e;
  Builder* b = &e->b;
  Branch has_piece =
      begin_if(b, piece_count(slab) < e->block_size
                      ? compare_const(b, LESS, e->thread, piece_count(slab))
                      : (Value){0});
  for (int64_t round = 0; round < pieces_per_thread(slab); round++) {
    share_piece(slab, &fetched->items[round * slab->lines], shared,
                piece_place(slab, round));
  }
  end_if(b, &has_piece);
}

static Value lane_offset(const Slab* slab, const Step* steps) {
  Emitter* e = slab->e;
  return step_offset(&e->b, e->thread, steps, log2_of(e->target.gpu->warp_size),
                     slab->row_stride, slab->k_stride);
}

// Fills one fragment, or two where each is only two words. Returns how many.
static int load_matrices(const Slab* slab, Value shared, Value origin,
                         int64_t row_step, int wanted, Value* fragments) {
  Builder* b = &slab->e->b;
  const Fragment* fragment = slab->fragment;
  int word_bits = log2_of(4 / element_bytes(slab->element));
  int words = 1 << (fragment->element_bits - word_bits);
  int count = words == 2 && wanted > 1 ? 2 : 1;
  bool transposed = slab->k_stride != 1;
  // A lane's low three bits pick a row of a block, and the others the block.
  Step steps[MAX_LANE_BITS] = {0};
  for (int bit = 0; bit < 3; bit++) {
    steps[bit] = transposed ? (Step){0, 1 << bit} : (Step){1 << bit, 0};
  }
  steps[3] = fragment->element[word_bits];
  if (words == 4) steps[4] = fragment->element[word_bits + 1];
  if (count == 2) steps[4] = (Step){(int)row_step, 0};
  Value address = element_address(b, shared, slab->element,
                                  add(b, lane_offset(slab, steps), origin));
  Value loaded = BUILD_VALUE(
      b, vector_type((int64_t)count * words, int_type(b, 32)),
      "tc.load_matrices", .operands = VALUES(address),
      .attrs = ATTRS({"transposed", transposed ? mlirUnitAttrGet(b->context)
                                               : mlirAttributeGetNull()}));
  for (int i = 0; i < count; i++) {
    fragments[i] =
        bitcast(b, slice_lanes(b, loaded, i * words, words),
                vector_type(1 << fragment->element_bits, slab->element));
  }
  return count;
}

static Value load_fragment(const Slab* slab, Value shared, Value origin) {
  Builder* b = &slab->e->b;
  const Fragment* fragment = slab->fragment;
  int run = padded_run(fragment, slab->row_stride, slab->k_stride);
  int run_count = (1 << fragment->element_bits) / run;
  Value first = add(b, lane_offset(slab, fragment->lane), origin);
  Value runs[1 << MAX_ELEMENT_BITS];
  for (int i = 0; i < run_count; i++) {
    Step step = padded_step(fragment, i * run);
    runs[i] = load_shared(
        b, vector_type(run, slab->element), shared,
        add_const(b, first,
                  step.row * slab->row_stride + step.column * slab->k_stride));
  }
  return concatenate(b, runs, run_count);
}

void read_fragments(const Slab* slab, Value shared, Value row, int64_t row_step,
                    int64_t k, int count, Value* fragments) {
  Builder* b = &slab->e->b;
  Value first = mul_const(b, row, slab->row_stride);
  for (int i = 0; i < count;) {
    Value origin = add_const(
        b, first, i * row_step * slab->row_stride + k * slab->k_stride);
    if (fits_load_matrices(slab)) {
      i += load_matrices(slab, shared, origin, row_step, count - i,
                         &fragments[i]);
    } else {
      fragments[i++] = load_fragment(slab, shared, origin);
    }
  }
}

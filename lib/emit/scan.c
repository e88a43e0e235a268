// Emits tc.scan. Terms are regrouped, but never swapped, and only where the
// region is known to be associative.
#include "emit/order.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

enum {
  CPU_TILE_COLUMNS = 512,
  // Loads that a GPU thread has in flight.
  GPU_STRIPES = 4,
  GPU_SHORT_ROW = 8,
  GPU_MANY_ROWS = 4096,
};

// A scalar, or a vector, for each tensor.
typedef struct {
  Value of[MAX_ORDERED];
} Terms;

// With no op, it adds one integer.
typedef struct {
  Emitter* e;
  Scan scan;
  Rows rows;
} Scanner;

static Type term_type(const Scanner* s, int index) {
  return type_of(argument(body_of(s->scan.op), 2 * index));
}

static int lanes_for(const Scanner* s) {
  int lanes = MAX_LANES;
  for (int i = 0; i < s->scan.count; i++) {
    lanes = (int)min64(lanes, vector_lanes(s->e, term_type(s, i)));
  }
  return lanes;
}

static Terms combine(const Scanner* s, const Terms* running, Terms next) {
  if (s->scan.op.ptr) {
    apply_region(s->e, s->scan.op, running->of, next.of, next.of);
  } else {
    next.of[0] = add(&s->e->b, running->of[0], next.of[0]);
  }
  return next;
}

static Terms combine_if(const Scanner* s, Value condition, const Terms* running,
                        Terms next) {
  Terms combined = combine(s, running, next);
  for (int i = 0; i < s->scan.count; i++) {
    next.of[i] = choose(&s->e->b, condition, combined.of[i], next.of[i]);
  }
  return next;
}

// Of the operands from `first` on.
static Terms load_terms(const Scanner* s, int first, Value offset, int lanes) {
  Terms terms = {0};
  for (int i = 0; i < s->scan.count; i++) {
    Value tensor = operand(s->scan.op, first + i);
    terms.of[i] = convert(&s->e->b, load_elements(s->e, tensor, offset, lanes),
                          term_type(s, i));
  }
  return terms;
}

static void store_totals(const Scanner* s, Value offset, const Terms* totals) {
  for (int i = 0; i < s->scan.count; i++) {
    Value tensor = result(s->scan.op, i);
    store_elements(
        s->e, tensor, offset,
        convert(&s->e->b, totals->of[i], element_of(type_of(tensor))));
  }
}

// The lowest offset among `count` steps of the scan, from `step` on.
static Value offset_of(const Scanner* s, Value start, Value step, int count) {
  Builder* b = &s->e->b;
  if (s->scan.reverse) {
    step = sub(b, add_const(b, size_value(s->e, s->rows.length), -count), step);
  }
  return add(b, start, mul(b, step, size_value(s->e, s->rows.stride)));
}

// The first totals of `lanes` neighbouring rows.
static Terms load_firsts(const Scanner* s, Value row, Value start, int lanes) {
  return s->scan.exclusive
             ? load_terms(s, s->scan.count, row, lanes)
             : load_terms(s, 0, offset_of(s, start, index_constant(s->e, 0), 1),
                          lanes);
}

// Where the terms of these steps, which are not the first, lie.
static Value term_offset(const Scanner* s, Value start, Value step, int count) {
  return offset_of(s, start, add_const(&s->e->b, step, -(int)s->scan.exclusive),
                   count);
}

// Lane i gets lane `first + i * step`, or lane 0 where that is below it.
static Terms move_lanes(const Scanner* s, Terms terms, int first, int step) {
  int lanes = (int)element_count(type_of(terms.of[0]));
  int64_t mask[MAX_LANES];
  for (int i = 0; i < lanes; i++) mask[i] = max64(0, first + (i * step));
  for (int i = 0; lanes > 1 && i < s->scan.count; i++) {
    terms.of[i] = shuffle(&s->e->b, terms.of[i], terms.of[i], lanes, mask);
  }
  return terms;
}

// Each step gives the upper half of every group of lanes the total of its lower
// half, which keeps most shuffles within 16 bytes.
static Terms scan_lanes(const Scanner* s, Terms terms, int lanes) {
  Builder* b = &s->e->b;
  for (int half = 1; half < lanes; half *= 2) {
    int64_t lower_end[MAX_LANES];
    int64_t upper_only[MAX_LANES];
    for (int i = 0; i < lanes; i++) {
      lower_end[i] = (i & -(2 * half)) + half - 1;
      upper_only[i] = i & half ? lanes + i : i;
    }
    Terms lower = {0};
    for (int i = 0; i < s->scan.count; i++) {
      lower.of[i] = shuffle(b, terms.of[i], terms.of[i], lanes, lower_end);
    }
    Terms combined = combine(s, &lower, terms);
    for (int i = 0; i < s->scan.count; i++) {
      terms.of[i] = shuffle(b, terms.of[i], combined.of[i], lanes, upper_only);
    }
  }
  return terms;
}

// With more than one lane, the row is contiguous.
static void scan_row(const Scanner* s, Value row, int lanes) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value length = size_value(e, s->rows.length);
  Branch has_elements = begin_if(b, compare_const(b, GREATER, length, 0));
  Value start = row_start(e, &s->rows, row);
  Terms running = load_firsts(s, row, start, 1);
  store_totals(s, offset_of(s, start, index_constant(e, 0), 1), &running);
  Strips steps = strips(index_constant(e, 1), length, lanes);
  steps.carried_count = s->scan.count;
  steps.carried = running.of;
  while (next_strips(b, &steps)) {
    int last = steps.lanes - 1;
    Terms terms = load_terms(
        s, 0, term_offset(s, start, steps.position, steps.lanes), steps.lanes);
    if (s->scan.reverse) terms = move_lanes(s, terms, last, -1);
    terms = scan_lanes(s, terms, steps.lanes);
    // The next iteration waits for one scalar op alone.
    Terms before = running;
    Terms whole = terms;
    for (int i = 0; last > 0 && i < s->scan.count; i++) {
      before.of[i] = splat(b, running.of[i], steps.lanes);
      whole.of[i] = extract_lane(b, terms.of[i], last);
    }
    running = combine(s, &running, whole);
    Terms totals = last > 0 ? combine(s, &before, terms) : running;
    if (s->scan.reverse) totals = move_lanes(s, totals, last, -1);
    store_totals(s, offset_of(s, start, steps.position, steps.lanes), &totals);
  }
  end_if(b, &has_elements);
}

// Neighbouring rows, whose running totals are kept in scratch memory.
typedef struct {
  Value first_row;
  Value start;
  Value width;
  Value running[MAX_ORDERED];
} Tile;

// A null `step` is the first.
static void advance_tile(const Scanner* s, const Tile* tile, Value step) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value none = index_constant(e, 0);
  for (Strips columns = strips(none, tile->width, lanes_for(s));
       next_strips(b, &columns);) {
    Value start = add(b, tile->start, columns.position);
    Terms totals = {0};
    if (step.ptr) {
      for (int i = 0; i < s->scan.count; i++) {
        totals.of[i] = load_array(b, term_type(s, i), tile->running[i],
                                  columns.position, columns.lanes);
      }
      totals = combine(
          s, &totals,
          load_terms(s, 0, term_offset(s, start, step, 1), columns.lanes));
    } else {
      totals = load_firsts(s, add(b, tile->first_row, columns.position), start,
                           columns.lanes);
    }
    for (int i = 0; i < s->scan.count; i++) {
      store_array(b, tile->running[i], columns.position, totals.of[i]);
    }
    store_totals(s, offset_of(s, start, step.ptr ? step : none, 1), &totals);
  }
}

static void scan_tiles(const Scanner* s) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Tile tile;
  for (int i = 0; i < s->scan.count; i++) {
    tile.running[i] = reserve_scratch(
        e, index_constant(
               e, (int64_t)CPU_TILE_COLUMNS * element_bytes(term_type(s, i))));
  }
  Value length = size_value(e, s->rows.length);
  Value stride = size_value(e, s->rows.stride);
  Value across = ceil_div_const(b, stride, CPU_TILE_COLUMNS);
  Value planes =
      divide(b, size_value(e, s->rows.count), max_const(b, stride, 1));
  Value tiles = mul(b, mul(b, planes, across), min_const(b, length, 1));
  Loop share = begin_cpu_share(
      e, tiles, mul(b, length, min_const(b, stride, CPU_TILE_COLUMNS)));
  Value plane = share.index;
  Value left =
      mul_const(b, take_dynamic_digit(b, &plane, across), CPU_TILE_COLUMNS);
  tile.first_row = add(b, mul(b, plane, stride), left);
  tile.start = row_start(e, &s->rows, tile.first_row);
  tile.width = min_const(b, sub(b, stride, left), CPU_TILE_COLUMNS);
  advance_tile(s, &tile, (Value){0});
  Loop steps = begin_for(b, index_constant(e, 1), length, 1);
  advance_tile(s, &tile, steps.index);
  end_for(b, &steps);
  end_for(b, &share);
}

// GPU.

static Terms terms_from_lane(const Scanner* s, Terms terms, Value lane) {
  for (int i = 0; i < s->scan.count; i++) {
    terms.of[i] = from_lane(s->e, terms.of[i], lane);
  }
  return terms;
}

// Right in the first `lanes` lanes.
static Terms scan_warp(const Scanner* s, Terms terms, int64_t lanes) {
  Builder* b = &s->e->b;
  Value lane = lane_id(s->e);
  for (int distance = 1; distance < lanes; distance *= 2) {
    Terms earlier = terms_from_lane(
        s, terms, max_const(b, add_const(b, lane, -distance), 0));
    terms = combine_if(s, compare_const(b, GREATER_EQUAL, lane, distance),
                       &earlier, terms);
  }
  return terms;
}

// Gives every warp the totals of the warps so far, one in each lane.
static Terms scan_warps(const Scanner* s, Terms total) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  int64_t warps = e->block_size / warp_size(e);
  Value slots[MAX_ORDERED];
  for (int i = 0; i < s->scan.count; i++) {
    slots[i] = reserve_shared(e, warps * element_bytes(type_of(total.of[i])));
  }
  Branch first_lane = begin_if(b, compare_const(b, EQUAL, lane_id(e), 0));
  for (int i = 0; i < s->scan.count; i++) {
    store_array(b, slots[i], warp_id(e), total.of[i]);
  }
  end_if(b, &first_lane);
  barrier(b);
  for (int i = 0; i < s->scan.count; i++) {
    total.of[i] = load_array(b, type_of(total.of[i]), slots[i],
                             min_const(b, lane_id(e), warps - 1), 1);
  }
  barrier(b);
  return scan_warp(s, total, warps);
}

// Each warp has `count` stripes of consecutive terms, a term to a lane. Turns
// them into running totals over the block, and returns the last.
static Terms scan_block(const Scanner* s, Terms* stripes, int count) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Terms total = {0};
  for (int i = 0; i < count; i++) {
    stripes[i] = scan_warp(s, stripes[i], warp_size(e));
    if (i > 0) stripes[i] = combine(s, &total, stripes[i]);
    total = terms_from_lane(s, stripes[i], index_constant(e, warp_size(e) - 1));
  }
  int64_t warps = e->block_size / warp_size(e);
  if (warps == 1) return total;
  Terms totals = scan_warps(s, total);
  Value warp = warp_id(e);
  Terms before =
      terms_from_lane(s, totals, max_const(b, add_const(b, warp, -1), 0));
  for (int i = 0; i < count; i++) {
    stripes[i] =
        combine_if(s, compare_const(b, GREATER, warp, 0), &before, stripes[i]);
  }
  return terms_from_lane(s, totals, index_constant(e, warps - 1));
}

Value count_flags_before(Emitter* e, Value flag, Value* total) {
  Scanner counter = {.e = e, .scan.count = 1};
  Value one = cast(&e->b, "arith.extui", flag, int_type(&e->b, 32));
  Terms counts = {{one}};
  *total = convert(&e->b, scan_block(&counter, &counts, 1).of[0], e->index);
  return convert(&e->b, sub(&e->b, counts.of[0], one), e->index);
}

// A step past the end repeats the last, and spoils only totals after that.
static Terms load_step(const Scanner* s, Value start, const Terms* firsts,
                       Value step) {
  Builder* b = &s->e->b;
  Value last = add_const(b, size_value(s->e, s->rows.length), -1);
  Value source = add_const(b, minimum(b, step, last), -(int)s->scan.exclusive);
  Terms terms =
      load_terms(s, 0, offset_of(s, start, max_const(b, source, 0), 1), 1);
  for (int i = 0; s->scan.exclusive && i < s->scan.count; i++) {
    terms.of[i] =
        choose(b, compare_const(b, EQUAL, step, 0), firsts->of[i], terms.of[i]);
  }
  return terms;
}

static void scan_row_by_block(const Scanner* s, Value row, int stripe_count) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value length = size_value(e, s->rows.length);
  Value start = row_start(e, &s->rows, row);
  Terms running = {0};
  for (int i = 0; i < s->scan.count; i++)
    running.of[i] = zero(b, term_type(s, i));
  if (s->scan.exclusive) running = load_firsts(s, row, start, 1);
  Loop chunks = begin_for_carrying(b, index_constant(e, 0), length,
                                   e->block_size * stripe_count, s->scan.count,
                                   running.of);
  Value first =
      add(b, chunks.index,
          add(b, mul_const(b, warp_id(e), (int64_t)warp_size(e) * stripe_count),
              lane_id(e)));
  Value steps[GPU_STRIPES];
  Terms stripes[GPU_STRIPES];
  for (int i = 0; i < stripe_count; i++) {
    steps[i] = add_const(b, first, (int64_t)i * warp_size(e));
    stripes[i] = load_step(s, start, &running, steps[i]);
  }
  Terms total = scan_block(s, stripes, stripe_count);
  Value continues = compare_const(b, GREATER, chunks.index, 0);
  for (int i = 0; i < stripe_count; i++) {
    Terms totals = combine_if(s, continues, &running, stripes[i]);
    Branch inside = begin_if(b, compare(b, LESS, steps[i], length));
    store_totals(s, offset_of(s, start, steps[i], 1), &totals);
    end_if(b, &inside);
  }
  running = combine_if(s, continues, &running, total);
  end_for(b, &chunks);
}

static void scan_on_gpu(const Scanner* s) {
  Emitter* e = s->e;
  int64_t length = estimate(s->rows.length);
  int64_t rows = estimate(s->rows.count);
  Value count = size_value(e, s->rows.count);
  // A thread to a row is coalesced where rows lie side by side.
  if (!is_associative(&s->scan) || length <= GPU_SHORT_ROW ||
      (!size_is(s->rows.stride, 1) && rows >= min64(length, GPU_MANY_ROWS))) {
    Loop share = begin_thread_share(e, count);
    scan_row(s, share.index, 1);
    end_for(&e->b, &share);
    return;
  }
  int stripes = (int)min64(ceil_div(length, warp_size(e)), GPU_STRIPES);
  int64_t most_threads = rows < e->target.gpu->multiprocessors ? 1024 : 256;
  e->block_size =
      min64(round_up(ceil_div(length, stripes), warp_size(e)), most_threads);
  Loop share = begin_block_share(e, count, MOST_BLOCKS);
  scan_row_by_block(s, share.index, stripes);
  end_for(&e->b, &share);
}

void emit_scan(Emitter* e, Op op) {
  Scanner s = {.e = e, .scan = read_scan(op)};
  s.rows = rows_along(operand(op, 0), s.scan.axis);
  if (e->target.gpu) {
    scan_on_gpu(&s);
  } else if (!size_is(s.rows.stride, 1)) {
    scan_tiles(&s);
  } else {
    Loop share = begin_cpu_share(e, size_value(e, s.rows.count),
                                 size_value(e, s.rows.length));
    scan_row(&s, share.index, is_associative(&s.scan) ? lanes_for(&s) : 1);
    end_for(&e->b, &share);
  }
}

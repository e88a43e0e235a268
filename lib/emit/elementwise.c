#include "emit/elementwise.h"

#include "emit/config.h"
#include "emit/evaluate.h"
#include "emit/footprint.h"
#include "emit/streaming.h"
#include "passes.h"

enum { PLANES, ROWS, COLUMNS, STEPS };

enum {
  GPU_VECTOR_BYTES = 16,
  GPU_BLOCK_SIZE = 256,
  GPU_MAX_REPEATS = 4,
  // Enough work to be worth handing to another thread.
  CPU_FEW_ELEMENTS = 1024,
  CPU_TASK_ELEMENTS = 1 << 14,
  // A count of tasks that is a multiple of this shares out evenly.
  CPU_TASK_UNIT = 8,
  MAX_SEGMENTS = 8,
  MAX_UNROLLED_VECTORS = 6,
  // Code that costs more for an element is not worth repeating for the sake of
  // its loads.
  MAX_REPEATED_COST = 100,
  // Nor is it worth leaving lanes idle.
  MAX_NARROW_COST = 16,
};

typedef struct {
  int64_t lanes;
  int64_t tile;  // results for each CPU task or GPU block
} Config;

static const ConfigField fields[] = {CONFIG_FIELD(Config, lanes, 1, 64),
                                     CONFIG_FIELD(Config, tile, 1, 1 << 30),
                                     {0}};

typedef struct {
  Emitter* e;
  const Kernel* kernel;
  Config config;
  Domain domain;
  Footprint footprint;
  Space space;
  Value streams;
  Value plane;
} Sweep;

// All parallel axes begin in COLUMNS, along which the lanes lie, in the order
// of the first result.
static Space flat_space(const Kernel* kernel) {
  Space space = {.axes = loop_sizes(&kernel->hero)};
  Offset layout = result_offset(kernel, 0);
  for (int axis = 0; axis < space.axes.rank; axis++) {
    add_axis(&space, kernel->hero.is_reduction[axis] ? STEPS : COLUMNS, axis,
             &layout);
  }
  return space;
}

static Sweep plan_sweep(const Kernel* kernel) {
  Sweep sweep = {.kernel = kernel, .space = flat_space(kernel)};
  sweep.domain = whole_domain(&sweep.space.axes);
  sweep.footprint = find_footprint(kernel, &sweep.domain);
  return sweep;
}

static int64_t column_step(const Sweep* sweep, int access, int lanes) {
  return lane_step(&sweep->space,
                   &sweep->footprint.accesses.items[access].offset, COLUMNS,
                   lanes);
}

// The bit of the innermost axis, or none.
static unsigned column_axis(const Sweep* sweep) {
  const Group* columns = &sweep->space.groups[COLUMNS];
  return columns->count > 0 ? 1U << columns->axes[columns->count - 1] : 0;
}

// Of the tensors in which lanes have their own elements. A CPU would rather
// split a vector of indices than narrow that of the results.
static int widest_element(const Sweep* sweep, bool counts_indices) {
  int widest = 1;
  for (int i = 0; i < sweep->footprint.accesses.count; i++) {
    Value tensor = sweep->footprint.accesses.items[i].tensor;
    bool is_result = i < result_count(sweep->kernel->op);
    if (is_result || (tensor.ptr && column_step(sweep, i, 1) != 0 &&
                      (counts_indices || !sweep->footprint.gathered_axes ||
                       is_float(type_of(tensor))))) {
      widest = (int)max64(widest, element_bytes(type_of(tensor)));
    }
  }
  return widest;
}

static bool needs_division(const Sweep* sweep, int group) {
  for (int i = 0; i < sweep->footprint.accesses.count; i++) {
    Run runs[MAX_DIMS];
    const Offset* offset = &sweep->footprint.accesses.items[i].offset;
    if (find_runs(&sweep->space, offset, group, runs) > 1) return true;
  }
  return false;
}

// Hands the group's outer axes to the group before it, until its loop needs no
// division.
static void shed_axes(Sweep* sweep, int group) {
  Group* inner = &sweep->space.groups[group];
  Group* outer = &sweep->space.groups[group - 1];
  while (needs_division(sweep, group)) {
    outer->axes[outer->count++] = inner->axes[0];
    memmove(inner->axes, inner->axes + 1, --inner->count * sizeof(int));
  }
}

// Rows are as long as they can be with no division in the inner loop. Where
// that would leave most lanes of costly code idle, all is one row, and some
// reads are gathers.
static void divide_into_rows(Sweep* sweep) {
  shed_axes(sweep, COLUMNS);
  shed_axes(sweep, ROWS);
  if ((sweep->kernel->hero.has_reduction ||
       sweep->footprint.cost > MAX_NARROW_COST) &&
      2 * estimate(group_extent(&sweep->space, COLUMNS)) <
          sweep->e->target.cpu->vector_bytes / widest_element(sweep, false)) {
    sweep->space = flat_space(sweep->kernel);
  }
}

// Where a thread's lanes are not one aligned access, its neighbours' elements
// are not next to its own, and the warp's requests do not coalesce.
static bool suits_gpu(const Sweep* sweep, int lanes) {
  if (!column_axis(sweep) ||
      sweep->footprint.gathered_axes & column_axis(sweep))
    return false;
  for (int i = 0; i < sweep->footprint.accesses.count; i++) {
    const Access* access = &sweep->footprint.accesses.items[i];
    int64_t step = column_step(sweep, i, lanes);
    if (step == UNEVEN_STEP) return false;
    if (!access->tensor.ptr || step == 0) continue;
    if (step != 1 || lane_alignment(&sweep->space, &access->offset, COLUMNS,
                                    lanes) != lanes) {
      return false;
    }
  }
  return true;
}

// A thread with few lanes repeats, so that as many bytes are in flight.
static Config gpu_config(const Sweep* sweep, const GpuModel* gpu) {
  if (sweep->kernel->hero.has_reduction) return (Config){1, GPU_BLOCK_SIZE};
  int most = GPU_VECTOR_BYTES / widest_element(sweep, true);
  int lanes = most;
  while (lanes > 1 && !suits_gpu(sweep, lanes)) lanes /= 2;
  int64_t repeats = min64(most / lanes, GPU_MAX_REPEATS);
  Config config = {lanes, (int64_t)lanes * GPU_BLOCK_SIZE};
  int64_t blocks = estimate(group_extent(&sweep->space, COLUMNS)) / config.tile;
  if (sweep->footprint.cost * repeats <= MAX_REPEATED_COST &&
      blocks >= repeats * gpu->multiprocessors) {
    config.tile *= repeats;
  }
  return config;
}

// Several registers' worth of lanes fill each other's waits in a math function.
// Cheaper code takes a cache line at a time, unless its tail would be masked.
static int cpu_lanes(const Sweep* sweep, const CpuModel* cpu) {
  int widest = widest_element(sweep, false);
  const Footprint* footprint = &sweep->footprint;
  if (footprint->gathered_axes & column_axis(sweep) ||
      sweep->kernel->hero.has_reduction ||
      footprint->cost > MAX_REPEATED_COST) {
    return cpu->vector_bytes / widest;
  }
  if (footprint->has_math) {
    int registers = 2 * footprint->cost > MAX_REPEATED_COST ? 2 : 4;
    return registers * cpu->vector_bytes / (int)max64(widest, 4);
  }
  int registers = is_known(group_extent(&sweep->space, COLUMNS)) ? 2 : 1;
  return (int)min64((int64_t)registers * cpu->vector_bytes, CACHE_LINE_BYTES) /
         widest;
}

static Config cpu_config(const Sweep* sweep, const CpuModel* cpu) {
  Size size = group_extent(&sweep->space, COLUMNS);
  int64_t count = max64(1, estimate(size));
  int64_t steps = max64(1, estimate(group_extent(&sweep->space, STEPS)));
  Config config = {cpu_lanes(sweep, cpu), ceil_div(CPU_TASK_ELEMENTS, steps)};
  while (config.lanes / 2 >= count) config.lanes /= 2;
  // A gather has code for each lane, which few results do not repay.
  if (sweep->footprint.gathered_axes & column_axis(sweep) &&
      count * steps <= CPU_FEW_ELEMENTS) {
    config.lanes = min64(config.lanes, cpu->vector_bytes / 4);
  }
  if (is_known(size) && count > config.tile) {
    config.tile =
        ceil_div(count, round_up(ceil_div(count, config.tile), CPU_TASK_UNIT));
  }
  config.tile = round_up(config.tile, config.lanes);
  return config;
}

Attr choose_elementwise_config(const Kernel* kernel, const Target* target) {
  Sweep sweep = plan_sweep(kernel);
  Config config = target->gpu ? gpu_config(&sweep, target->gpu)
                              : cpu_config(&sweep, target->cpu);
  free(sweep.footprint.accesses.items);
  return write_config(context_of(kernel->op), fields, &config, (NamedAttr){0});
}

static void reduce(Evaluator* outer, const Kernel* kernel, ValueArray* sums) {
  Emitter* e = outer->e;
  const Generic* hero = &kernel->hero;
  for (int i = 0; i < result_count(hero->op); i++) {
    PUSH(*sums, evaluate_init(outer, kernel, i));
  }
  Value end = size_value(e, group_extent(outer->space, STEPS));
  Loop steps = begin_for_carrying(&e->b, index_constant(e, 0), end, 1,
                                  sums->count, sums->items);
  Evaluator inner = evaluator_at(e, outer->space, outer->point);
  inner.point.position[STEPS] = steps.index;
  PointerMap values = {0};
  for (int i = 0; i < sums->count; i++) {
    map_value(&values, argument(body_of(hero->op), hero->input_count + i),
              sums->items[i]);
  }
  ValueArray yielded = operands_of(terminator_of(hero->op));
  evaluate_body(&inner, hero, &kernel->hero_loops, VALUES_IN(yielded), &values);
  for (int i = 0; i < sums->count; i++) {
    sums->items[i] = mapped_value(&values, operand(terminator_of(hero->op), i));
  }
  end_for(&e->b, &steps);
  free(yielded.items);
  map_free(&values);
  free_evaluator(&inner);
}

// A gather's reads within a row follow no order that a CPU could foresee, so
// the next row is fetched meanwhile.
static void prefetch_next_row(const Sweep* sweep, Point point) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  point.position[ROWS] = add_const(b, point.position[ROWS], 1);
  for (int i = 0; i < sweep->footprint.accesses.count; i++) {
    const Access* access = &sweep->footprint.accesses.items[i];
    if (!access->tensor.ptr || column_step(sweep, i, 1) != 0 ||
        lane_step(&sweep->space, &access->offset, ROWS, 1) <= 1) {
      continue;
    }
    Value start = offset_value(e, &sweep->space, &access->offset, &point);
    prefetch(b, element_address(b, address_of(e, access->tensor),
                                storage_type(type_of(access->tensor)),
                                add(b, start, point.position[COLUMNS])));
  }
}

static void emit_point(const Sweep* sweep, Value row, Value column,
                       int64_t lanes, bool clipped) {
  Evaluator evaluator = evaluator_at(sweep->e, &sweep->space,
                                     (Point){{sweep->plane, row, column},
                                             COLUMNS,
                                             (int)lanes,
                                             clipped && lanes > 1});
  evaluator.domain = sweep->domain;
  evaluator.streams = sweep->streams;
  evaluator.hoists_loads = !sweep->e->target.gpu;
  if (row.ptr && !sweep->kernel->hero.has_reduction &&
      sweep->footprint.gathered_axes & column_axis(sweep)) {
    prefetch_next_row(sweep, evaluator.point);
  }
  ValueArray sums = {0};
  if (sweep->kernel->hero.has_reduction) {
    reduce(&evaluator, sweep->kernel, &sums);
  }
  store_results(&evaluator, sweep->kernel, VALUES_IN(sums));
  free(sums.items);
  free_evaluator(&evaluator);
}

// Columns over which every clamp and comparison of the column comes out alike:
// a pad's borders and interior, or the pieces of a concatenation.
typedef struct {
  int count;
  int64_t bounds[MAX_SEGMENTS + 1];
} Segments;

static Domain segment_domain(const Sweep* sweep, int64_t begin, int64_t end) {
  Domain domain = sweep->domain;
  const Group* columns = &sweep->space.groups[COLUMNS];
  if (columns->count == 1) {
    domain.axes[columns->axes[0]] = (Interval){(double)begin, (double)end - 1};
  }
  return domain;
}

static Segments find_segments(const Sweep* sweep, Size extent) {
  Segments segments = {1, {0, extent.factor}};
  const Group* columns = &sweep->space.groups[COLUMNS];
  if (columns->count != 1 || !is_known(extent) ||
      !sweep->footprint.has_extracts ||
      sweep->footprint.cost > MAX_REPEATED_COST) {
    return segments;
  }
  for (int i = 0; i < segments.count && segments.count < MAX_SEGMENTS;) {
    int64_t* bounds = &segments.bounds[i];
    Domain domain = segment_domain(sweep, bounds[0], bounds[1]);
    Footprint within = find_footprint(sweep->kernel, &domain);
    free(within.accesses.items);
    int64_t cut = within.cuts[columns->axes[0]];
    if (cut == 0) {
      i++;
      continue;
    }
    memmove(bounds + 2, bounds + 1, (segments.count++ - i) * sizeof *bounds);
    bounds[1] = cut;
  }
  return segments;
}

static int64_t power_of_two_within(int64_t x) {
  return INT64_C(1) << (63 - __builtin_clzll(x));
}

// The last `left` columns before `end`, fewer than a vector. A masked store is
// slow on many CPUs, so this is one vector that overlaps those before, or
// where results must be stored once, ever narrower ones.
static void emit_tail(const Sweep* sweep, Value row, int64_t end,
                      int64_t left) {
  Emitter* e = sweep->e;
  bool stores_once = get_attr(e->kernel, OVERWRITES_ATTR).ptr;
  while (left > 0) {
    int64_t lanes = power_of_two_within(stores_once ? left : 2 * left - 1);
    emit_point(sweep, row, index_constant(e, end - max64(left, lanes)), lanes,
               false);
    left -= lanes;
  }
}

// One of `parts` shares of the columns from `begin` to `end`.
static void emit_segment(const Sweep* whole, Value row, int64_t begin,
                         int64_t end, Value part, int64_t parts) {
  Sweep sweep = *whole;
  Builder* b = &sweep.e->b;
  sweep.domain = segment_domain(whole, begin, end);
  int64_t lanes = min64(sweep.config.lanes, power_of_two_within(end - begin));
  int64_t left = (end - begin) % lanes;
  int64_t share = round_up(ceil_div(end - begin - left, parts), lanes);
  int64_t vectors = share / lanes;
  if (parts == 1 && vectors <= MAX_UNROLLED_VECTORS &&
      !sweep.footprint.has_math && !sweep.kernel->hero.has_reduction &&
      vectors * sweep.footprint.cost <= MAX_REPEATED_COST) {
    // What does not depend on the row then stays in registers.
    for (int64_t at = begin; at < end - left; at += lanes) {
      emit_point(&sweep, row, index_constant(sweep.e, at), lanes, false);
    }
  } else {
    Value first = add_const(b, mul_const(b, part, share), begin);
    Loop loop = begin_for(
        b, first, min_const(b, add_const(b, first, share), end - left), lanes);
    emit_point(&sweep, row, loop.index, lanes, false);
    end_for(b, &loop);
  }
  if (left == 0) return;
  Branch last = begin_if(b, compare_const(b, EQUAL, part, parts - 1));
  sweep.streams = (Value){0};
  emit_tail(&sweep, row, end, left);
  end_if(b, &last);
}

static void emit_row(const Sweep* sweep, const Segments* segments, Value row,
                     Value part) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  Config config = sweep->config;
  Size columns = group_extent(&sweep->space, COLUMNS);
  if (is_known(columns)) {
    for (int i = 0; i < segments->count; i++) {
      emit_segment(sweep, row, segments->bounds[i], segments->bounds[i + 1],
                   part, ceil_div(columns.factor, config.tile));
    }
    return;
  }
  Value left = mul_const(b, part, config.tile);
  Value right =
      minimum(b, add_const(b, left, config.tile), size_value(e, columns));
  for (VectorLoop v = vector_loop(e, left, right, columns, config.lanes);
       next_vectors(b, &v);) {
    emit_point(sweep, row, v.position, config.lanes, v.clipped);
  }
}

// `top` and `bottom` count the rows of all planes.
static void emit_rows(Sweep* sweep, const Segments* segments, Value top,
                      Value bottom, Value part) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  Loop planes = {0};
  sweep->plane = index_constant(e, 0);
  if (sweep->space.groups[PLANES].count > 0) {
    Value height =
        max_const(b, size_value(e, group_extent(&sweep->space, ROWS)), 1);
    Value end = ceil_divide(b, bottom, height);
    planes = begin_for(b, divide(b, top, height), end, 1);
    sweep->plane = planes.index;
    Value above = mul(b, planes.index, height);
    top = max_const(b, sub(b, top, above), 0);
    bottom = minimum(b, sub(b, bottom, above), height);
  }
  Loop row = begin_for(b, top, bottom, 1);
  emit_row(sweep, segments, row.index, part);
  end_for(b, &row);
  if (planes.op.ptr) end_for(b, &planes);
}

// A task takes some whole rows, or a part of one.
static void emit_for_cpu(Sweep* sweep) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  int64_t tile = sweep->config.tile;
  divide_into_rows(sweep);
  Value rows = size_value(e, size_times(group_extent(&sweep->space, PLANES),
                                        group_extent(&sweep->space, ROWS)));
  Size columns = group_extent(&sweep->space, COLUMNS);
  Value width = max_const(b, min_const(b, size_value(e, columns), tile), 1);
  Value tile_rows = divide(b, index_constant(e, tile), width);
  Value parts = tile_count(e, columns, tile);
  Value tiles_down = ceil_divide(b, rows, tile_rows);
  e->tasks = mul(b, tiles_down, parts);
  if (size_is(columns, 0)) return;

  Segments segments = find_segments(sweep, columns);
  bool is_aligned = true;
  for (int i = 0; i < segments.count; i++) {
    is_aligned &= segments.bounds[i] % sweep->config.lanes == 0;
  }
  if (is_aligned) {
    sweep->streams = begin_streaming(e, sweep->kernel, &sweep->space, COLUMNS,
                                     LARGE_RESULT_BYTES);
  }
  Value task = e->task;
  Value part = take_dynamic_digit(b, &task, parts);
  Value top = mul(b, task, tile_rows);
  emit_rows(sweep, &segments, top, minimum(b, add(b, top, tile_rows), rows),
            part);
  end_streaming(e, sweep->streams);
}

// A whole tile is straight-line code, so that its loads are issued together.
static void emit_gpu_tile(const Sweep* sweep, Value start) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  Config config = sweep->config;
  Size count = group_extent(&sweep->space, COLUMNS);
  Value end = size_value(e, count);
  Value no_row = {0};
  int64_t stride = e->block_size * config.lanes;
  Value first = add(b, start, mul_const(b, e->thread, config.lanes));
  bool divides = is_multiple(count, config.lanes);
  bool is_plain = divides && stride == config.tile;
  Value inside =
      is_plain ? compare(b, LESS, first, end)
               : compare(b, LESS_EQUAL, add_const(b, start, config.tile), end);
  Branch branch = begin_if(b, inside);
  for (int64_t at = 0; at < config.tile; at += stride) {
    emit_point(sweep, no_row, add_const(b, first, at), config.lanes, false);
  }
  if (!is_plain && !is_multiple(count, config.tile)) {
    begin_else(b, &branch);
    Loop rest = begin_for(b, add(b, start, e->thread), end, e->block_size);
    emit_point(sweep, no_row, rest.index, 1, false);
    end_for(b, &rest);
  }
  end_if(b, &branch);
}

static bool emit_for_gpu(const Sweep* sweep) {
  Emitter* e = sweep->e;
  Builder* b = &e->b;
  Config config = sweep->config;
  Size count = group_extent(&sweep->space, COLUMNS);
  int64_t vectors = config.tile / config.lanes;
  e->block_size = vectors % GPU_BLOCK_SIZE == 0 ? GPU_BLOCK_SIZE : vectors;
  e->tasks = min_const(b, tile_count(e, count, config.tile), GPU_MAX_BLOCKS);
  if (!require(e->kernel, vectors <= (int64_t)GPU_MAX_REPEATS * GPU_BLOCK_SIZE,
               "a tile has at most 1024 vectors")) {
    return false;
  }
  Value start = mul_const(b, e->task, config.tile);
  int64_t stride = GPU_MAX_BLOCKS * config.tile;
  if (is_known(count) && stride >= count.factor) {
    emit_gpu_tile(sweep, start);
  } else {
    Loop loop = begin_for(b, start, size_value(e, count), stride);
    emit_gpu_tile(sweep, loop.index);
    end_for(b, &loop);
  }
  return true;
}

static bool emit_elementwise(Emitter* e) {
  Kernel kernel;
  Config config;
  if (!read_kernel(e->kernel, &kernel) ||
      !read_config(e->kernel, fields, &config) ||
      !require(e->kernel,
               is_power_of_two(config.lanes) && config.tile % config.lanes == 0,
               "lanes must be a power of two that divides tile")) {
    return false;
  }
  Sweep sweep = plan_sweep(&kernel);
  sweep.e = e;
  sweep.config = config;
  if (!e->target.gpu) emit_for_cpu(&sweep);
  bool emitted = !e->target.gpu || emit_for_gpu(&sweep);
  free(sweep.footprint.accesses.items);
  return emitted;
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_NONE, emit_elementwise) &&
         emit_kernels(root, pass, HERO_REDUCE, emit_elementwise);
}

const PassDefinition emit_elementwise_pass = {
    .name = "tc-emit-elementwise",
    .summary = "Emit vector loops for elementwise kernels and reductions",
    .run = run,
    .dialects = EMITTER_DIALECTS};

#include "emit/pool.h"

#include "emit/config.h"
#include "emit/conv_config.h"
#include "emit/winograd.h"
#include "passes.h"

enum {
  MAX_UNROLLED_TAPS = 25,
  GPU_BLOCK_SIZE = 256,
  GPU_VECTOR_BYTES = 16,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(PoolConfig, lanes, 1, 64),
    CONFIG_FIELD(PoolConfig, rows, 1, MAX_POOL_ROWS),
    CONFIG_FIELD(PoolConfig, tile, 1, 1 << 20),
    {0}};

static int innermost_axis(const Window* window, int except, bool must_slide) {
  for (int i = window->rank - 1; i >= 0; i--) {
    const WindowDim* dim = &window->dims[i];
    if (dim->axis != NO_LOOP && dim->axis != except &&
        (!must_slide || dim->tap != NO_LOOP)) {
      return dim->axis;
    }
  }
  return NO_LOOP;
}

bool read_pool(Op kernel, Pool* out) {
  *out = (Pool){0};
  if (!read_kernel(kernel, &out->kernel)) return false;
  const Generic* hero = &out->kernel.hero;
  out->space.axes = loop_sizes(hero);
  if (!match_window(hero, &out->window)) {
    return error_at(location_of(kernel), "this kernel holds no window");
  }
  int lane_axis = innermost_axis(&out->window, NO_LOOP, false);
  int row_axis = innermost_axis(&out->window, lane_axis, true);
  Offset layout = result_offset(&out->kernel, 0);
  Offset unsorted = plain_offset(&(Index){0});
  for (int axis = 0; axis < hero->loops.rank; axis++) {
    int group = hero->is_reduction[axis] ? POOL_TAPS
                : axis == lane_axis      ? POOL_LANES
                : axis == row_axis       ? POOL_ROWS
                                         : POOL_OUTER;
    add_axis(&out->space, group, axis,
             group == POOL_TAPS ? &unsorted : &layout);
  }
  return true;
}

// The innermost axes of the window, as far as they are few.
static int64_t unrolled_taps(const Space* space) {
  const Group* taps = &space->groups[POOL_TAPS];
  int64_t count = 1;
  for (int i = taps->count - 1; i >= 0; i--) {
    int64_t extent = space->axes.dims[taps->axes[i]].factor;
    if (count * extent > MAX_UNROLLED_TAPS) break;
    count *= extent;
  }
  return count;
}

// Runs the hero's body once, on `sums`. `image` may be null.
static void fold_tap(Emitter* e, const Pool* pool, Point point, Value image,
                     Value* sums) {
  const Generic* hero = &pool->kernel.hero;
  MlirBlock body = body_of(hero->op);
  Evaluator evaluator = evaluator_at(e, &pool->space, point);
  PointerMap values = {0};
  if (image.ptr) map_value(&values, argument(body, pool->window.input), image);
  ValueArray yielded = operands_of(terminator_of(hero->op));
  for (int i = 0; i < yielded.count; i++) {
    map_value(&values, argument(body, hero->input_count + i), sums[i]);
  }
  evaluate_body(&evaluator, hero, &pool->kernel.hero_loops, VALUES_IN(yielded),
                &values);
  for (int i = 0; i < yielded.count; i++) {
    sums[i] = mapped_value(&values, operand(terminator_of(hero->op), i));
  }
  free(yielded.items);
  map_free(&values);
  free_evaluator(&evaluator);
}

// A sum of products takes fused multiply-adds.
static void add_product(Emitter* e, const Pool* pool, Point point, Value image,
                        Value* sum) {
  Contraction c = view_contraction(&pool->kernel.hero);
  c.space = pool->space;
  const Factor* factors[] = {&c.lhs, &c.rhs};
  Value lanes[COUNT_OF(factors)];
  for (int i = 0; i < COUNT_OF(factors); i++) {
    bool reads_image = factors[i]->input == pool->window.input;
    lanes[i] = evaluate_factor(e, &c, factors[i], point,
                               reads_image ? image : (Value){0});
  }
  *sum = mul_add(&e->b, lanes[0], lanes[1], *sum);
}

static bool is_plain_product(const Pool* pool) {
  if (pool->window.filters == 0) return false;
  Contraction c = view_contraction(&pool->kernel.hero);
  return !c.lhs.reads_more && !c.rhs.reads_more;
}

ValueArray fold_taps(Emitter* e, const Pool* pool, const Point* points,
                     int rows, const ImageReader* reader) {
  Builder* b = &e->b;
  int results = result_count(pool->kernel.hero.op);
  ValueArray sums = {NEW(Value, (size_t)rows * results), rows * results};
  for (int row = 0; row < rows; row++) {
    Evaluator evaluator = evaluator_at(e, &pool->space, points[row]);
    for (int i = 0; i < results; i++) {
      sums.items[(row * results) + i] =
          evaluate_init(&evaluator, &pool->kernel, i);
    }
    free_evaluator(&evaluator);
  }
  int64_t taps = group_extent(&pool->space, POOL_TAPS).factor;
  int64_t unrolled = unrolled_taps(&pool->space);
  Loop loop = {.index = index_constant(e, 0)};
  if (unrolled < taps) {
    loop = begin_for_carrying(b, loop.index, index_constant(e, taps / unrolled),
                              1, sums.count, sums.items);
  }
  Value outer = mul_const(b, loop.index, unrolled);
  bool multiplies = is_plain_product(pool);
  for (int64_t inner = 0; inner < unrolled; inner++) {
    for (int row = 0; row < rows; row++) {
      Point point = points[row];
      point.position[POOL_TAPS] = add_const(b, outer, inner);
      Value image =
          reader ? reader->read(reader, row, outer, inner) : (Value){0};
      (multiplies ? add_product : fold_tap)(
          e, pool, point, image, &sums.items[(ptrdiff_t)row * results]);
    }
  }
  if (unrolled < taps) end_for(b, &loop);
  return sums;
}

void store_pooled(Emitter* e, const Pool* pool, Point point, Values results) {
  Evaluator evaluator = evaluator_at(e, &pool->space, point);
  store_results(&evaluator, &pool->kernel, results);
  free_evaluator(&evaluator);
}

// A thread takes a vector where the window does not slide along it, and a
// second row where the two share taps.
static PoolConfig plan_gpu_pool(const Pool* pool) {
  const Kernel* kernel = &pool->kernel;
  const WindowDim* inner = &pool->window.dims[last_dim(&pool->window)];
  PoolConfig config = {.lanes = 1, .rows = 1, .tile = GPU_BLOCK_SIZE};
  if (inner->stride == 1 && inner->tap == NO_LOOP) {
    Offset layout = result_offset(kernel, 0);
    Type image = type_of(operand(kernel->hero.op, pool->window.input));
    config.lanes = aligned_lanes(&pool->space, &layout, POOL_LANES,
                                 GPU_VECTOR_BYTES / element_bytes(image));
  }
  if (is_multiple(group_extent(&pool->space, POOL_ROWS), 2)) config.rows = 2;
  return config;
}

Attr choose_pool_config(const Pool* pool, const Target* target) {
  PoolConfig config =
      target->gpu ? plan_gpu_pool(pool) : plan_cpu_pool(pool, target->cpu);
  return write_config(context_of(pool->kernel.op), fields, &config,
                      (NamedAttr){0});
}

// Neighbouring threads take neighbouring lanes.
static bool emit_gpu_pool(Emitter* e, const Pool* pool) {
  Builder* b = &e->b;
  const PoolConfig* config = &pool->config;
  Size columns = group_extent(&pool->space, POOL_LANES);
  Size rows = group_extent(&pool->space, POOL_ROWS);
  if (!require(e->kernel,
               is_multiple(columns, config->lanes) &&
                   is_multiple(rows, config->rows),
               "lanes and rows must divide the results") ||
      !require(e->kernel, config->tile <= 1024,
               "a block has at most 1024 threads")) {
    return false;
  }
  Value across = tile_count(e, columns, config->lanes);
  Value down = tile_count(e, rows, config->rows);
  Value threads = mul(b, size_value(e, group_extent(&pool->space, POOL_OUTER)),
                      mul(b, down, across));
  e->block_size = config->tile;
  e->tasks =
      min_const(b, ceil_div_const(b, threads, config->tile), GPU_MAX_BLOCKS);
  Value first = add(b, mul_const(b, e->task, config->tile), e->thread);
  Loop loop = begin_for(b, first, threads, GPU_MAX_BLOCKS * config->tile);
  Value number = loop.index;
  Value column =
      mul_const(b, take_dynamic_digit(b, &number, across), config->lanes);
  Value row = mul_const(b, take_dynamic_digit(b, &number, down), config->rows);
  Point points[MAX_POOL_ROWS];
  for (int i = 0; i < config->rows; i++) {
    points[i] = (Point){{number, add_const(b, row, i), column},
                        POOL_LANES,
                        (int)config->lanes,
                        false};
  }
  ValueArray sums = fold_taps(e, pool, points, (int)config->rows, NULL);
  int results = result_count(pool->kernel.hero.op);
  for (int i = 0; i < config->rows; i++) {
    store_pooled(e, pool, points[i],
                 (Values){results, &sums.items[(ptrdiff_t)i * results]});
  }
  free(sums.items);
  end_for(b, &loop);
  return true;
}

static bool emit_pool(Emitter* e) {
  Pool pool;
  if (!read_pool(e->kernel, &pool) ||
      !read_config(e->kernel, fields, &pool.config) ||
      !require(e->kernel, is_power_of_two(pool.config.lanes),
               "lanes must be a power of two")) {
    return false;
  }
  return e->target.gpu ? emit_gpu_pool(e, &pool) : emit_cpu_pool(e, &pool);
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_WINDOW, emit_pool) &&
         emit_kernels(root, pass, HERO_CONV, emit_convolution) &&
         emit_kernels(root, pass, HERO_WINOGRAD, emit_winograd) &&
         emit_kernels(root, pass, HERO_WINOGRAD_PACK, emit_filter_transform);
}

const PassDefinition emit_windows_pass = {
    .name = "tc-emit-windows",
    .summary = "Emit pooling, depthwise and a CPU's dense convolutions",
    .run = run,
    .dialects = EMITTER_DIALECTS};

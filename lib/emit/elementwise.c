#include "emit/elementwise.h"

#include "emit/config.h"
#include "emit/evaluate.h"
#include "passes.h"

enum { ROWS, COLUMNS, STEPS };

enum {
  GPU_VECTOR_BYTES = 16,
  GPU_BLOCK_SIZE = 256,
  // HIP needs grid * block to fit 32 bits; past this, blocks loop.
  GPU_MAX_BLOCKS = 1 << 20,
  // Enough work to be worth handing to another thread.
  CPU_TASK_ELEMENTS = 1 << 14,
  TRANSPOSED_VECTORS = 2,
};

typedef struct {
  int64_t lanes;
  int64_t tile;  // results for each CPU task or GPU block
} Config;

static const ConfigField fields[] = {CONFIG_FIELD(Config, lanes, 1, 64),
                                     CONFIG_FIELD(Config, tile, 1, 1 << 30),
                                     {0}};

static bool steps_evenly(const Space* space, const AccessArray* accesses,
                         int lanes) {
  for (int i = 0; i < accesses->count; i++) {
    if (lane_step(space, &accesses->items[i].offset, COLUMNS, lanes) ==
        UNEVEN_STEP) {
      return false;
    }
  }
  return true;
}

// COLUMNS, along which the lanes lie, takes the first result's inner axes.
static Space divide_axes(const Kernel* kernel, int row_axes) {
  Space space = {.axes = loop_sizes(&kernel->hero)};
  Offset layout = result_offset(kernel, 0);
  for (int axis = 0; axis < space.axes.rank; axis++) {
    add_axis(&space, kernel->hero.is_reduction[axis] ? STEPS : COLUMNS, axis,
             &layout);
  }
  Group all = space.groups[COLUMNS];
  space.groups[COLUMNS].count = 0;
  for (int i = 0; i < all.count; i++) {
    add_axis(&space, i < row_axes ? ROWS : COLUMNS, all.axes[i], &layout);
  }
  return space;
}

// Rows are as long as they can be with no division in the inner loop. Where
// that leaves less than a vector, all is one row, and some reads are gathers.
static Space cpu_space(const Kernel* kernel, int lanes) {
  AccessArray accesses = find_accesses(kernel);
  Space space;
  int row_axes = 0;
  do {
    space = divide_axes(kernel, row_axes++);
  } while (!steps_evenly(&space, &accesses, INT32_MAX) &&
           space.groups[COLUMNS].count > 1);
  free(accesses.items);
  return estimate(group_extent(&space, COLUMNS)) >= lanes
             ? space
             : divide_axes(kernel, 0);
}

Attr choose_elementwise_config(const Kernel* kernel, const Target* target) {
  AccessArray accesses = find_accesses(kernel);
  int widest = 1;
  for (int i = 0; i < accesses.count; i++) {
    widest =
        (int)max64(widest, element_bytes(type_of(accesses.items[i].tensor)));
  }
  Space flat = divide_axes(kernel, 0);
  Size count = group_extent(&flat, COLUMNS);
  Config config;
  if (target->gpu) {
    int lanes = kernel->hero.has_reduction ? 1 : GPU_VECTOR_BYTES / widest;
    while (lanes > 1 && (!is_multiple(count, lanes) ||
                         !steps_evenly(&flat, &accesses, lanes))) {
      lanes /= 2;
    }
    config = (Config){lanes, (int64_t)lanes * GPU_BLOCK_SIZE};
  } else {
    config.lanes = target->cpu->vector_bytes / widest;
    while (config.lanes / 2 >= estimate(count)) config.lanes /= 2;
    config.tile = round_up(
        ceil_div(CPU_TASK_ELEMENTS, estimate(group_extent(&flat, STEPS))),
        config.lanes);
  }
  free(accesses.items);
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

static void emit_point(Emitter* e, const Kernel* kernel, const Space* space,
                       Point point) {
  Evaluator evaluator = evaluator_at(e, space, point);
  ValueArray sums = {0};
  if (kernel->hero.has_reduction) reduce(&evaluator, kernel, &sums);
  store_results(&evaluator, kernel, VALUES_IN(sums));
  free(sums.items);
  free_evaluator(&evaluator);
}

// A transposed operand gives each lane its own cache line. In a narrow tile the
// next rows use the rest of those lines while they are still in the cache.
static int64_t cpu_tile_width(const Kernel* kernel, const Space* space,
                              Config config) {
  AccessArray accesses = find_accesses(kernel);
  int64_t width = config.tile;
  for (int i = 0; i < accesses.count; i++) {
    const Offset* offset = &accesses.items[i].offset;
    int64_t step = lane_step(space, offset, COLUMNS, 1);
    if (step > 1 && lane_step(space, offset, ROWS, 1) == 1) {
      width = min64(width, TRANSPOSED_VECTORS * config.lanes);
    }
  }
  free(accesses.items);
  return width;
}

static void emit_for_cpu(Emitter* e, const Kernel* kernel, Config config) {
  Builder* b = &e->b;
  Space space = cpu_space(kernel, (int)config.lanes);
  Value rows = size_value(e, group_extent(&space, ROWS));
  Size columns = group_extent(&space, COLUMNS);
  Value end = size_value(e, columns);
  int64_t width = cpu_tile_width(kernel, &space, config);
  Value tile_rows = divide(b, index_constant(e, config.tile),
                           max_const(b, min_const(b, end, width), 1));
  Value tiles_across = tile_count(e, columns, width);
  Value tiles_down =
      divide(b, add_const(b, add(b, rows, tile_rows), -1), tile_rows);
  e->tasks = mul(b, tiles_down, tiles_across);

  Value task = e->task;
  Value left = mul_const(b, take_dynamic_digit(b, &task, tiles_across), width);
  Value right = minimum(b, add_const(b, left, width), end);
  Value top = mul(b, task, tile_rows);
  Loop row = begin_for(b, top, minimum(b, add(b, top, tile_rows), rows), 1);
  for (VectorLoop v = vector_loop(e, left, right, columns, config.lanes);
       next_vectors(b, &v);) {
    emit_point(e, kernel, &space,
               (Point){{row.index, v.position},
                       COLUMNS,
                       (int)config.lanes,
                       v.clipped && config.lanes > 1});
  }
  end_for(b, &row);
}

static bool emit_for_gpu(Emitter* e, const Kernel* kernel, Config config) {
  Builder* b = &e->b;
  Space space = divide_axes(kernel, 0);
  Size count = group_extent(&space, COLUMNS);
  e->block_size = config.tile / config.lanes;
  e->tasks = min_const(b, tile_count(e, count, config.tile), GPU_MAX_BLOCKS);
  if (!require(e->kernel, is_multiple(count, config.lanes),
               "lanes must divide the number of results") ||
      !require(e->kernel, e->block_size <= 1024,
               "a block has at most 1024 threads")) {
    return false;
  }
  Value first = add(b, mul_const(b, e->task, config.tile),
                    mul_const(b, e->thread, config.lanes));
  int64_t stride = GPU_MAX_BLOCKS * config.tile;
  if (is_known(count) && stride >= count.factor) {
    Branch inside = begin_if(b, compare_const(b, LESS, first, count.factor));
    emit_point(e, kernel, &space,
               (Point){{[COLUMNS] = first}, COLUMNS, (int)config.lanes, false});
    end_if(b, &inside);
  } else {
    Loop loop = begin_for(b, first, size_value(e, count), stride);
    emit_point(
        e, kernel, &space,
        (Point){{[COLUMNS] = loop.index}, COLUMNS, (int)config.lanes, false});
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
  if (e->target.gpu) return emit_for_gpu(e, &kernel, config);
  emit_for_cpu(e, &kernel, config);
  return true;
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

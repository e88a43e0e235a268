#include "emit/transpose.h"

#include "emit/config.h"
#include "emit/footprint.h"
#include "emit/order.h"
#include "emit/shuffles.h"
#include "emit/streaming.h"
#include "emit/transpose_plan.h"
#include "passes.h"

enum {
  // x86 shuffles are cheap within this many bytes.
  CPU_SQUARE_BYTES = 16,
  CPU_TILE_SIDE = 64,
  CPU_STRIP_ROWS = 1024,
  CPU_TASK_ELEMENTS = 1 << 14,
  // Up to this many rows are read with a stride, and not turned.
  CPU_STRIDED_ROWS = 4,
  // Up to this many columns are computed one by one, and then interleaved.
  CPU_INTERLEAVED_COLUMNS = 7,
  // Scattered lines leave the caches early, so streaming pays soon.
  CPU_STREAMED_BYTES = 4 << 20,
  LEAST_GPU_PLANE = 128,
};

static const ConfigField fields[] = {
    CONFIG_FIELD(Config, tile_rows, 1, 1 << 20),
    CONFIG_FIELD(Config, tile_columns, 1, 1 << 20),
    CONFIG_FIELD(Config, lanes, 1, MAX_LANES),
    CONFIG_FIELD(Config, turned_rows, 1, CPU_SQUARE_BYTES),
    CONFIG_FIELD(Config, prefetch, 0, 1),
    {0}};

// The axis along which the offset grows by `stride`, or -1.
static int axis_with_stride(const Space* space, const Offset* offset,
                            Size stride) {
  for (int axis = 0; axis < space->axes.rank; axis++) {
    if (!size_is(space->axes.dims[axis], 1) &&
        same_size(axis_stride(offset, axis), stride)) {
      return axis;
    }
  }
  return -1;
}

// Adds the axes along which `layout` is contiguous, for as long as no access
// then needs a division.
static void grow_group(Space* space, int group, const Offset* layout,
                       const AccessArray* accesses, unsigned* taken) {
  for (;;) {
    int axis = axis_with_stride(space, layout, group_extent(space, group));
    if (axis < 0 || *taken >> axis & 1) return;
    Space grown = *space;
    Group* members = &grown.groups[group];
    memmove(members->axes + 1, members->axes, members->count++ * sizeof(int));
    members->axes[0] = axis;
    for (int i = 0; i < accesses->count; i++) {
      Run runs[MAX_DIMS];
      if (find_runs(&grown, &accesses->items[i].offset, group, runs) > 1)
        return;
    }
    *space = grown;
    *taken |= 1U << axis;
  }
}

static bool lies_across(const Offset* offset, int row_axis, int column_axis) {
  Size stride = axis_stride(offset, column_axis);
  return row_axis >= 0 && size_is(axis_stride(offset, row_axis), 1) &&
         (!is_known(stride) || llabs(stride.factor) > 1);
}

static void find_turned(Plan* p, const AccessArray* accesses) {
  Space* space = &p->space;
  const Offset* layout = &accesses->items[0].offset;
  int column_axis = axis_with_stride(space, layout, known_size(1));
  if (column_axis < 0) return;
  int row_axis = -1;
  AccessArray mapped = find_accesses(p->kernel);
  for (int i = result_count(p->kernel->op); i < mapped.count; i++) {
    const Access* input = &mapped.items[i];
    if (p->count == 0) {
      row_axis = axis_with_stride(space, &input->offset, known_size(1));
    }
    if (p->count < MAX_TURNED &&
        lies_across(&input->offset, row_axis, column_axis)) {
      p->turned[p->count++] =
          (Place){.tensor = input->tensor, .offset = input->offset};
    }
  }
  free(mapped.items);
  if (p->count == 0) return;
  unsigned taken = 1U << column_axis;
  grow_group(space, ROWS, &p->turned[0].offset, accesses, &taken);
  taken ^= 1U << column_axis;
  grow_group(space, COLUMNS, layout, accesses, &taken);
  for (int axis = 0; axis < space->axes.rank; axis++) {
    if (!(taken >> axis & 1)) add_axis(space, PLANES, axis, layout);
  }
}

// Its `count` is 0 where there is nothing to turn.
static Plan make_plan(const Kernel* kernel) {
  Plan p = {.kernel = kernel, .space.axes = loop_sizes(&kernel->hero)};
  if (kernel->hero.has_reduction) return p;
  Domain domain = whole_domain(&p.space.axes);
  Footprint footprint = find_footprint(kernel, &domain);
  find_turned(&p, &footprint.accesses);
  p.rows = group_extent(&p.space, ROWS);
  p.columns = group_extent(&p.space, COLUMNS);
  p.cost = footprint.cost;
  for (int i = 0; i < footprint.accesses.count; i++) {
    Value tensor = footprint.accesses.items[i].tensor;
    if (tensor.ptr)
      p.widest = (int)max64(p.widest, element_bytes(type_of(tensor)));
  }
  free(footprint.accesses.items);
  return p;
}

static int lanes_within(int lanes, Size extent) {
  while (lanes > estimate(extent)) lanes /= 2;
  return lanes;
}

static int turned_rows(const Plan* p, int lanes) {
  if (estimate(p->rows) <= CPU_STRIDED_ROWS) return 1;
  int side = CPU_SQUARE_BYTES / element_bytes(type_of(p->turned[0].tensor));
  int rows = lanes_within((int)min64(side, lanes), p->rows);
  while (rows > 2 && p->cost * rows > MAX_REPEATED_COST) rows /= 2;
  return rows;
}

// A strip one line wide reads a few long runs, and fills each line of the
// result at once. Where the rows are few, a wide tile is one run.
static Config cpu_config(const Plan* p, const CpuModel* cpu) {
  int64_t rows = estimate(p->rows);
  Type type = type_of(result(p->kernel->op, 0));
  int64_t line = CACHE_LINE_BYTES / element_bytes(type);
  int lanes = (int)min64(2L * cpu->vector_bytes, CACHE_LINE_BYTES) / p->widest;
  bool streams = may_stream(p->kernel, &p->space, COLUMNS, CPU_STREAMED_BYTES);
  bool is_large = estimate(total_size(type)) * p->widest > 4L * cpu->l2_bytes;
  Config config = {CPU_TILE_SIDE, CPU_TILE_SIDE, lanes, turned_rows(p, lanes),
                   is_large};
  if (rows <= CPU_TILE_SIDE) {
    config.tile_rows = rows;
    config.tile_columns = round_up(CPU_TASK_ELEMENTS / rows, CPU_TILE_SIDE);
    config.prefetch &= rows > CPU_STRIDED_ROWS;
    // Memory takes one long run of stores faster than several short ones.
    if (streams && p->widest >= 4) config.turned_rows = 1;
  } else if (estimate(p->columns) <= line || streams) {
    config.tile_rows = CPU_STRIP_ROWS;
    config.tile_columns = max64(line, lanes);
    config.prefetch = false;
  }
  return config;
}

Attr choose_transpose_config(const Kernel* kernel, const Target* target) {
  Plan p = make_plan(kernel);
  // A plane that leaves most of a block idle is small enough for the caches.
  if (p.count == 0 || estimate(size_times(p.rows, p.columns)) <
                          (target->gpu ? LEAST_GPU_PLANE : 1)) {
    return mlirAttributeGetNull();
  }
  Config config = target->gpu ? gpu_transpose_config(&p, target->gpu)
                              : cpu_config(&p, target->cpu);
  return write_config(context_of(kernel->op), fields, &config, (NamedAttr){0});
}

Evaluator corner_evaluator(const Plan* p, Corner at, int group, int lanes) {
  Evaluator evaluator = evaluator_at(
      p->e, &p->space, (Point){{at.plane, at.row, at.column}, group, lanes, 0});
  evaluator.hoists_loads = !p->e->target.gpu;
  return evaluator;
}

void finish_corner(const Plan* p, Corner at, int lanes, const Value* turned) {
  Evaluator evaluator = corner_evaluator(p, at, COLUMNS, lanes);
  evaluator.streams = p->streams;
  for (int i = 0; turned && i < p->count; i++) {
    PUSH(evaluator.known,
         (KnownElement){p->turned[i].tensor, p->turned[i].offset, turned[i]});
  }
  store_results(&evaluator, p->kernel, (Values){0});
  free_evaluator(&evaluator);
}

Corner tile_corner(const Plan* p, Value tile) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Config config = p->config;
  Value down = max_const(b, tile_count(e, p->rows, config.tile_rows), 1);
  Value across =
      max_const(b, tile_count(e, p->columns, config.tile_columns), 1);
  Corner corner;
  corner.row =
      mul_const(b, take_dynamic_digit(b, &tile, down), config.tile_rows);
  corner.column =
      mul_const(b, take_dynamic_digit(b, &tile, across), config.tile_columns);
  corner.plane = tile;
  return corner;
}

Value count_turned_tiles(const Plan* p) {
  Emitter* e = p->e;
  return mul(&e->b, size_value(e, group_extent(&p->space, PLANES)),
             mul(&e->b, tile_count(e, p->rows, p->config.tile_rows),
                 tile_count(e, p->columns, p->config.tile_columns)));
}

// CPU.

// What one turn of the inner loop makes.
typedef struct {
  int rows;
  int columns;
  bool interleaves;
} Block;

// Fills `rows` with the block's rows of a turned operand.
static void turn_block(const Plan* p, Place place, Corner at, Block block,
                       Value* rows) {
  Builder* b = &p->e->b;
  Evaluator evaluator = corner_evaluator(p, at, ROWS, block.rows);
  Point next = {{[COLUMNS] = index_constant(p->e, 1)}, COLUMNS, 1, false};
  next.position[PLANES] = next.position[ROWS] = index_constant(p->e, 0);
  Value stride = offset_value(p->e, &p->space, &place.offset, &next);
  next.position[COLUMNS] = next.position[ROWS];
  stride = sub(b, stride, offset_value(p->e, &p->space, &place.offset, &next));
  int squares = block.columns / block.rows;
  for (int i = 0; i < block.rows; i++) {
    Value pieces[MAX_LANES];
    for (int square = 0; square < squares; square++) {
      place.shift = mul_const(b, stride, square * block.rows + i);
      pieces[square] = load_lanes(&evaluator, &place);
    }
    rows[i] = concatenate(b, pieces, squares);
  }
  transpose_squares(b, rows, block.rows);
  free_evaluator(&evaluator);
}

static void emit_turned_block(const Plan* p, Corner at, Block block) {
  if (block.rows == 1) {
    finish_corner(p, at, block.columns, NULL);
    return;
  }
  Value rows[MAX_TURNED][CPU_SQUARE_BYTES];
  for (int i = 0; i < p->count; i++) {
    turn_block(p, p->turned[i], at, block, rows[i]);
  }
  for (int row = 0; row < block.rows; row++) {
    Value turned[MAX_TURNED];
    for (int i = 0; i < p->count; i++) turned[i] = rows[i][row];
    finish_corner(
        p, (Corner){at.plane, add_const(&p->e->b, at.row, row), at.column},
        block.columns, turned);
  }
}

// Vector `index` of those that hold lane 0 of each column, then lane 1, and so
// on.
static Value interleaved(Builder* b, const Value* columns, Block block,
                         int index) {
  Value merged = columns[0];
  for (int column = 0; column < block.columns; column++) {
    int64_t mask[MAX_LANES];
    for (int lane = 0; lane < block.rows; lane++) {
      int at = index * block.rows + lane;
      mask[lane] =
          at % block.columns == column ? block.rows + at / block.columns : lane;
    }
    merged = shuffle(b, merged, columns[column], block.rows, mask);
  }
  return merged;
}

// The lanes lie along the rows, which follow each other in the one result.
static void emit_interleaved_block(const Plan* p, Corner at, Block block) {
  Emitter* e = p->e;
  Value columns[CPU_INTERLEAVED_COLUMNS] = {0};
  for (int column = 0; column < block.columns; column++) {
    at.column = index_constant(e, column);
    Evaluator evaluator = corner_evaluator(p, at, ROWS, block.rows);
    columns[column] = evaluate_result(&evaluator, p->kernel, 0);
    free_evaluator(&evaluator);
  }
  at.column = index_constant(e, 0);
  Evaluator evaluator = corner_evaluator(p, at, COLUMNS, block.rows);
  Place place = {.tensor = result(e->kernel, 0),
                 .offset = result_offset(p->kernel, 0)};
  for (int i = 0; i < block.columns; i++) {
    place.shift = index_constant(e, (int64_t)i * block.rows);
    store_lanes(&evaluator, &place, interleaved(&e->b, columns, block, i));
  }
  free_evaluator(&evaluator);
}

static Block choose_block(const Plan* p) {
  int lanes = (int)p->config.lanes;
  Offset layout = result_offset(p->kernel, 0);
  int64_t columns = estimate(p->columns);
  if (columns <= min64(CPU_INTERLEAVED_COLUMNS, lanes / 2 - 1) &&
      columns <= p->config.tile_columns && result_count(p->kernel->op) == 1 &&
      p->cost * columns <= MAX_REPEATED_COST && estimate(p->rows) >= lanes &&
      lane_step(&p->space, &layout, ROWS, 1) == columns) {
    return (Block){lanes, (int)columns, true};
  }
  lanes = lanes_within(lanes, p->columns);
  return (Block){
      lanes_within((int)min64(p->config.turned_rows, lanes), p->rows), lanes,
      false};
}

// Steps through a tile's side. The last step moves back to stay inside, and
// repeats some results.
static Value begin_side(Emitter* e, Loop* loop, Value first, int64_t tile,
                        Size extent, int step) {
  Builder* b = &e->b;
  Value end = size_value(e, extent);
  *loop = begin_for(b, first, minimum(b, add_const(b, first, tile), end), step);
  if (is_multiple(extent, step) && tile % step == 0) return loop->index;
  return minimum(b, loop->index, add_const(b, end, -step));
}

// Fetches a block's worth of a tile of the tensor, from its element `first` on,
// counted in the order of memory. That runs along `group`.
static void prefetch_share(const Plan* p, const Place* place, int group,
                           Corner tile, Value first, Block block) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Type stored = storage_type(type_of(place->tensor));
  int count = block.rows * block.columns;
  for (int i = 0; i < count; i += CACHE_LINE_BYTES / element_bytes(stored)) {
    Value across = add_const(b, first, i);
    Value along = take_digit(
        b, &across,
        group == ROWS ? p->config.tile_rows : p->config.tile_columns);
    Point point = {
        .position = {tile.plane,
                     add(b, tile.row, group == ROWS ? along : across),
                     add(b, tile.column, group == ROWS ? across : along)}};
    prefetch(
        b, element_address(b, address_of(e, place->tensor), stored,
                           offset_value(e, &p->space, &place->offset, &point)));
  }
}

static void prefetch_next(const Plan* p, Corner next, Value first,
                          Block block) {
  for (int i = 0; i < p->count; i++) {
    prefetch_share(p, &p->turned[i], ROWS, next, first, block);
  }
  if (p->streams.ptr) return;
  Place stored = {.tensor = result(p->e->kernel, 0),
                  .offset = result_offset(p->kernel, 0)};
  prefetch_share(p, &stored, COLUMNS, next, first, block);
}

static void emit_blocks(const Plan* p, Value number, Block block) {
  Builder* b = &p->e->b;
  Corner tile = tile_corner(p, number);
  Corner next = tile_corner(p, add_const(b, number, 1));
  Emitter* e = p->e;
  Loop rows;
  Loop columns;
  Corner at = {.plane = tile.plane};
  at.row =
      begin_side(e, &rows, tile.row, p->config.tile_rows, p->rows, block.rows);
  at.column = begin_side(e, &columns, tile.column, p->config.tile_columns,
                         p->columns, block.columns);
  if (p->config.prefetch && block.columns > 1) {
    Value done = add(
        b, mul_const(b, sub(b, rows.index, tile.row), p->config.tile_columns),
        mul_const(b, sub(b, columns.index, tile.column), block.rows));
    prefetch_next(p, next, done, block);
  }
  (block.interleaves ? emit_interleaved_block : emit_turned_block)(p, at,
                                                                   block);
  end_for(&e->b, &columns);
  end_for(&e->b, &rows);
}

static void emit_for_cpu(Plan* p) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Block block = choose_block(p);
  if (!block.interleaves && p->config.tile_columns % block.columns == 0) {
    p->streams =
        begin_streaming(e, p->kernel, &p->space, COLUMNS, CPU_STREAMED_BYTES);
  }
  Value rows = size_value(e, p->rows);
  Value columns = size_value(e, p->columns);
  Value work = mul(b, min_const(b, rows, p->config.tile_rows),
                   min_const(b, columns, p->config.tile_columns));
  Loop tiles = begin_cpu_share(e, count_turned_tiles(p), work);
  bool is_dynamic = !is_known(p->rows) || !is_known(p->columns);
  Value fits = {0};
  if (is_dynamic) {
    fits = both(b, compare_const(b, GREATER_EQUAL, rows, block.rows),
                compare_const(b, GREATER_EQUAL, columns, block.columns));
  }
  Branch branch = begin_if(b, fits);
  emit_blocks(p, tiles.index, block);
  if (is_dynamic) {
    begin_else(b, &branch);
    emit_blocks(p, tiles.index, (Block){1, 1, false});
  }
  end_if(b, &branch);
  end_for(b, &tiles);
  end_streaming(e, p->streams);
}

static bool emit_transpose(Emitter* e) {
  Kernel kernel;
  if (!read_kernel(e->kernel, &kernel)) return false;
  Plan plan = make_plan(&kernel);
  plan.e = e;
  if (plan.count == 0 || size_is(size_times(plan.rows, plan.columns), 0) ||
      get_attr(e->kernel, OVERWRITES_ATTR).ptr) {
    return error_at(location_of(e->kernel),
                    "this kernel is no transpose into new memory; give it the "
                    "hero \"" HERO_NONE "\"");
  }
  if (!read_config(e->kernel, fields, &plan.config) ||
      !require(e->kernel,
               is_power_of_two(plan.config.lanes * plan.config.turned_rows),
               "lanes and turned_rows must be powers of two")) {
    return false;
  }
  if (e->target.gpu) return emit_gpu_transpose(&plan);
  emit_for_cpu(&plan);
  return true;
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_TRANSPOSE, emit_transpose);
}

const PassDefinition emit_transpose_pass = {
    .name = "tc-emit-transpose",
    .summary = "Emit tiled loops for kernels that change a tensor's layout",
    .run = run,
    .dialects = EMITTER_DIALECTS};

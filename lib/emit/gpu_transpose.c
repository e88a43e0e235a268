// Transposes on a GPU. Where both sides take whole vectors, each thread turns a
// block of them in its registers. Otherwise a tile passes through shared
// memory.
#include "emit/config.h"
#include "emit/gpu_moves.h"
#include "emit/gpu_tile.h"
#include "emit/order.h"
#include "emit/transpose_plan.h"
#include "emit/warp.h"

enum {
  GPU_THREADS = 256,
  GPU_LEAST_SIDE = 32,
  GPU_SHORT_SIDE = 64,
  GPU_MOST_TILE_ELEMENTS = 4096,

  TURNING_THREADS = 128,
  // Their stores fill a cache line.
  NEIGHBOURS = 8,
  MAX_TURNED_BYTES = 256,  // of a thread
};

// An odd stride spreads a row of the result over the banks.
static int64_t shared_stride(Config config) { return config.tile_rows | 1; }

static int64_t shared_bytes(const Place* turned, Config config) {
  return round_up(shared_stride(config) * config.tile_columns *
                      element_bytes(type_of(turned->tensor)),
                  16);
}

static bool fits_gpu(const Plan* p, Config config, const GpuModel* gpu) {
  int64_t bytes = 0;
  for (int i = 0; i < p->count; i++)
    bytes += shared_bytes(&p->turned[i], config);
  return bytes <= gpu->shared_bytes &&
         config.tile_rows * config.tile_columns <= GPU_MOST_TILE_ELEMENTS;
}

// A short side is taken whole, so that the tile's runs follow each other in
// memory.
static int64_t gpu_side(Size side, Size other, const GpuModel* gpu) {
  if (estimate(side) <= GPU_SHORT_SIDE) return estimate(side);
  int64_t filling = ceil_div(4 * (int64_t)GPU_THREADS, estimate(other));
  return round_up(filling, gpu->warp_size);
}

// The most that a thread can load and store at once, where that is 16 bytes of
// the widest element each way; otherwise 1.
static int vector_side(const Plan* p) {
  int side = GPU_ACCESS_BYTES / p->widest;
  Offset layout = result_offset(p->kernel, 0);
  bool fits = aligned_lanes(&p->space, &layout, COLUMNS, side) == side &&
              p->cost * side <= MAX_REPEATED_COST;
  int bytes = 0;
  for (int i = 0; i < p->count; i++) {
    Type type = type_of(p->turned[i].tensor);
    fits &=
        aligned_lanes(&p->space, &p->turned[i].offset, ROWS, side) == side &&
        bit_width(type) == 8 * element_bytes(type) &&
        !mlirTypeIsAIndex(element_of(type));
    bytes += side * side * element_bytes(type);
  }
  // A lone vector would use half of a sector.
  return fits && bytes <= MAX_TURNED_BYTES && estimate(p->rows) > side &&
                 estimate(p->columns) > side
             ? side
             : 1;
}

static Config register_config(const Plan* p, int side) {
  int64_t down = 1;
  int64_t across = 1;
  while (across < NEIGHBOURS && across * side < estimate(p->columns))
    across *= 2;
  while (down * across < TURNING_THREADS && down * side < estimate(p->rows))
    down *= 2;
  while (down * across < TURNING_THREADS &&
         across * side < estimate(p->columns))
    across *= 2;
  return (Config){down * side, across * side, side, side, false};
}

Config gpu_transpose_config(const Plan* p, const GpuModel* gpu) {
  int side = vector_side(p);
  if (side > 1) {
    Config config = register_config(p, side);
    if (config.tile_rows / side * config.tile_columns / side >= gpu->warp_size)
      return config;
  }
  Config config = {gpu_side(p->rows, p->columns, gpu),
                   gpu_side(p->columns, p->rows, gpu), 1, 1, false};
  return fits_gpu(p, config, gpu)
             ? config
             : (Config){GPU_LEAST_SIDE, GPU_LEAST_SIDE, 1, 1, false};
}

// Threads take the tile's elements in the operand's order.
static void fill_shared(const Plan* p, Corner tile, const Value* shared) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Config config = p->config;
  int64_t count = config.tile_rows * config.tile_columns;
  for (int64_t first = 0; first < count; first += GPU_THREADS) {
    Value column = add_const(b, e->thread, first);
    Value row = take_digit(b, &column, config.tile_rows);
    Corner at = {tile.plane, add(b, tile.row, row),
                 add(b, tile.column, column)};
    Value inside = {0};
    if (first + GPU_THREADS > count) {
      inside = compare_const(b, LESS, column, config.tile_columns);
    }
    if (!is_multiple(p->rows, config.tile_rows)) {
      inside =
          both(b, inside, compare(b, LESS, at.row, size_value(e, p->rows)));
    }
    if (!is_multiple(p->columns, config.tile_columns)) {
      inside = both(b, inside,
                    compare(b, LESS, at.column, size_value(e, p->columns)));
    }
    Branch branch = begin_if(b, inside);
    Evaluator evaluator = corner_evaluator(p, at, ROWS, 1);
    Value slot = add(b, mul_const(b, column, shared_stride(config)), row);
    for (int i = 0; i < p->count; i++) {
      store_array(b, shared[i], slot, load_lanes(&evaluator, &p->turned[i]));
    }
    free_evaluator(&evaluator);
    end_if(b, &branch);
  }
}

// Now they take them in the result's order.
static void drain_shared(const Plan* p, Corner tile, const Value* shared) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  Config config = p->config;
  Loop each = begin_for(
      b, e->thread, index_constant(e, config.tile_rows * config.tile_columns),
      GPU_THREADS);
  Value row = each.index;
  Value column = take_digit(b, &row, config.tile_columns);
  Corner at = {tile.plane, add(b, tile.row, row), add(b, tile.column, column)};
  Branch inside =
      begin_if(b, both(b, compare(b, LESS, at.row, size_value(e, p->rows)),
                       compare(b, LESS, at.column, size_value(e, p->columns))));
  Value slot = add(b, mul_const(b, column, shared_stride(config)), row);
  Value turned[MAX_TURNED];
  for (int i = 0; i < p->count; i++) {
    turned[i] = load_array(b, element_of(type_of(p->turned[i].tensor)),
                           shared[i], slot, 1);
  }
  finish_corner(p, at, 1, turned);
  end_if(b, &inside);
  end_for(b, &each);
}

static void turn_in_shared(const Plan* p) {
  Emitter* e = p->e;
  e->block_size = GPU_THREADS;
  Value shared[MAX_TURNED];
  for (int i = 0; i < p->count; i++) {
    shared[i] = reserve_shared(e, shared_bytes(&p->turned[i], p->config));
  }
  Loop tiles = begin_block_share(e, count_turned_tiles(p), MOST_BLOCKS);
  Corner tile = tile_corner(p, tiles.index);
  fill_shared(p, tile, shared);
  barrier(&e->b);
  drain_shared(p, tile, shared);
  barrier(&e->b);
  end_for(&e->b, &tiles);
}

static void turn_block(const Plan* p, Corner at) {
  Builder* b = &p->e->b;
  int side = (int)p->config.lanes;
  Value columns[MAX_TURNED][GPU_ACCESS_BYTES];
  for (int column = 0; column < side; column++) {
    Corner line = {at.plane, at.row, add_const(b, at.column, column)};
    Evaluator evaluator = corner_evaluator(p, line, ROWS, side);
    for (int i = 0; i < p->count; i++) {
      columns[i][column] = load_lanes(&evaluator, &p->turned[i]);
    }
    free_evaluator(&evaluator);
  }
  Value rows[MAX_TURNED][GPU_ACCESS_BYTES];
  for (int i = 0; i < p->count; i++) {
    transpose_vectors(b, columns[i], side, rows[i]);
  }
  for (int row = 0; row < side; row++) {
    Value turned[MAX_TURNED];
    for (int i = 0; i < p->count; i++) turned[i] = rows[i][row];
    finish_corner(p, (Corner){at.plane, add_const(b, at.row, row), at.column},
                  side, turned);
  }
}

static void turn_in_registers(const Plan* p) {
  Emitter* e = p->e;
  Builder* b = &e->b;
  int64_t side = p->config.lanes;
  int64_t down = p->config.tile_rows / side;
  int64_t across = p->config.tile_columns / side;
  e->block_size = down * across;
  int64_t neighbours = min64(across, NEIGHBOURS);
  Value rest = e->thread;
  Value column = take_digit(b, &rest, neighbours);
  Value row = take_digit(b, &rest, down);
  column = add(b, column, mul_const(b, rest, neighbours));
  Loop tiles = begin_block_share(e, count_turned_tiles(p), MOST_BLOCKS);
  Corner at = tile_corner(p, tiles.index);
  at.row = add(b, at.row, mul_const(b, row, side));
  at.column = add(b, at.column, mul_const(b, column, side));
  Branch inside =
      begin_if(b, both(b, compare(b, LESS, at.row, size_value(e, p->rows)),
                       compare(b, LESS, at.column, size_value(e, p->columns))));
  turn_block(p, at);
  end_if(b, &inside);
  end_for(b, &tiles);
}

bool emit_gpu_transpose(const Plan* p) {
  Op kernel = p->e->kernel;
  Config config = p->config;
  if (config.turned_rows == 1) {
    if (!require(
            kernel, fits_gpu(p, config, p->e->target.gpu),
            "a tile has at most 4096 elements, and must fit shared memory")) {
      return false;
    }
    turn_in_shared(p);
    return true;
  }
  int side = vector_side(p);
  if (!require(kernel, config.lanes == side && config.turned_rows == side,
               "lanes and turned_rows must both be a whole, aligned vector") ||
      !require(
          kernel,
          is_power_of_two(config.tile_rows * config.tile_columns) &&
              min64(config.tile_rows, config.tile_columns) >= side &&
              config.tile_rows * config.tile_columns <= 1024L * side * side,
          "a tile is a power of two of up to 1024 threads' blocks")) {
    return false;
  }
  turn_in_registers(p);
  return true;
}

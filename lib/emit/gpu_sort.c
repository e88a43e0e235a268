// Emits tc.sort and tc.top_k for a GPU: a block to a row, and a bitonic network
// over a tile of shared memory. Every comparison puts the earlier record at the
// lower place, so those with a place past the end are left out, and any length
// will do.
#include "emit/records.h"
#include "emit/warp.h"

enum {
  LARGEST_TILE = 4096,
  LARGEST_BLOCK = 512,
  // For the counts of count_flags_before.
  SPARE_SHARED_BYTES = 256,
  // Each block that sorts a long row has a workspace of its own.
  BLOCKS_PER_MULTIPROCESSOR = 2,
};

typedef struct {
  Sorter s;
  int64_t tile;
  Table shared;
  Value row;
  Value start;
} GpuSort;

static Loop begin_each(Emitter* e, Value count) {
  return begin_for(&e->b, e->thread, count, e->block_size);
}

static void end_each(Emitter* e, const Loop* loop) {
  end_for(&e->b, loop);
  barrier(&e->b);
}

// Those of the block that is being built.
static void make_loads_volatile(Builder* b) {
  FOR_EACH_OP(op, b->block) {
    if (op_is(op, "llvm.load")) {
      set_attr(op, "volatile_", mlirUnitAttrGet(b->context));
    }
  }
}

// Orders the pairs of places that are 2^bit apart, or with `mirrored` that lie
// opposite in their group of twice that.
static void order_pairs(const Sorter* s, const Table* table, Value count,
                        Value bit, Value mirrored) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value half = binary(b, "arith.shli", index_constant(e, 1), bit);
  Value low_bits = add_const(b, half, -1);
  Value flipped = choose(b, mirrored, add(b, half, low_bits), half);
  Loop pairs = begin_each(
      e, binary(b, "arith.andi", add(b, div_const(b, count, 2), low_bits),
                sub(b, index_constant(e, 0), half)));
  Value low = sub(b, mul_const(b, pairs.index, 2),
                  binary(b, "arith.andi", pairs.index, low_bits));
  Value high = binary(b, "arith.xori", low, flipped);
  Branch inside = begin_if(b, compare(b, LESS, high, count));
  Record x = load_record(s, table, low);
  Record y = load_record(s, table, high);
  // A lone pair has constant addresses, which LLVM would let every thread load
  // while one stores.
  if (is_known(s->rows.length) && s->rows.length.factor <= 3) {
    make_loads_volatile(b);
  }
  Branch swaps = begin_if(b, goes_before(s, &y, &x));
  store_record(s, table, low, &y);
  store_record(s, table, high, &x);
  end_if(b, &swaps);
  end_if(b, &inside);
  end_each(e, &pairs);
}

// The steps, from bit `top` down to `bottom`, of merging runs of 2^level.
static void merge_steps(const Sorter* s, const Table* table, Value count,
                        Value level, Value top, int bottom) {
  Builder* b = &s->e->b;
  Loop steps =
      begin_for(b, index_constant(s->e, 0), add_const(b, top, 1 - bottom), 1);
  Value bit = sub(b, top, steps.index);
  order_pairs(s, table, count, bit, compare(b, EQUAL, bit, level));
  end_for(b, &steps);
}

static void sort_tile(const GpuSort* g, Value count) {
  Emitter* e = g->s.e;
  Loop levels =
      begin_for(&e->b, index_constant(e, 0), ceil_log2(&e->b, count), 1);
  merge_steps(&g->s, &g->shared, count, levels.index, levels.index, 0);
  end_for(&e->b, &levels);
}

static void read_tile(const GpuSort* g, Value first, Value count) {
  Emitter* e = g->s.e;
  Loop each = begin_each(e, count);
  Record record =
      read_record(&g->s, g->start, add(&e->b, first, each.index), 1);
  store_record(&g->s, &g->shared, each.index, &record);
  end_each(e, &each);
}

static void write_row(const GpuSort* g, const Table* table) {
  Loop each = begin_each(g->s.e, g->s.kept);
  write_results(&g->s, g->row, each.index,
                load_field(&g->s, table, POSITION, each.index, 1));
  end_each(g->s.e, &each);
}

static void sort_short_row(const GpuSort* g) {
  read_tile(g, index_constant(g->s.e, 0), g->s.length);
  sort_tile(g, g->s.length);
  write_row(g, &g->shared);
}

// The tile holds the best k so far, in order, and then those that have beaten
// the last of them since. It is sorted again when it may overflow.
static void filter_row(const GpuSort* g) {
  const Sorter* s = &g->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value tile = index_constant(e, g->tile);
  read_tile(g, index_constant(e, 0), tile);
  Value count = tile;
  Loop chunks =
      begin_for_carrying(b, tile, s->length, e->block_size, 1, &count);
  Branch is_full = begin_if_carrying(
      b, compare_const(b, GREATER, count, g->tile - e->block_size), 1, &count);
  sort_tile(g, count);
  count = s->kept;
  end_if(b, &is_full);

  Value position = add(b, chunks.index, e->thread);
  Record record = read_record(
      s, g->start, minimum(b, position, add_const(b, s->length, -1)), 1);
  Record last = load_record(s, &g->shared, add_const(b, s->kept, -1));
  Value joins = both(b, compare(b, LESS, position, s->length),
                     goes_before(s, &record, &last));
  Value joined;
  Value place = add(b, count, count_flags_before(e, joins, &joined));
  Branch joining = begin_if(b, joins);
  store_record(s, &g->shared, place, &record);
  end_if(b, &joining);
  barrier(b);
  count = add(b, count, joined);
  end_for(b, &chunks);
  sort_tile(g, count);
  write_row(g, &g->shared);
}

// Moves `count` records between the tile and `all`, where they begin at
// `first`.
static void copy_tile(const GpuSort* g, const Table* all, Value first,
                      Value count, bool into_shared) {
  Emitter* e = g->s.e;
  Loop each = begin_each(e, count);
  Value at = add(&e->b, first, each.index);
  Record record = into_shared ? load_record(&g->s, all, at)
                              : load_record(&g->s, &g->shared, each.index);
  store_record(&g->s, into_shared ? &g->shared : all,
               into_shared ? each.index : at, &record);
  end_each(e, &each);
}

static Loop begin_tiles(const GpuSort* g, Value* count) {
  Builder* b = &g->s.e->b;
  Loop tiles = begin_for(b, index_constant(g->s.e, 0), g->s.length, g->tile);
  *count = min_const(b, sub(b, g->s.length, tiles.index), g->tile);
  return tiles;
}

// Only the steps that span tiles work in global memory.
static void sort_long_row(const GpuSort* g, const Table* all) {
  const Sorter* s = &g->s;
  Emitter* e = s->e;
  Builder* b = &e->b;
  int tile_bits = __builtin_ctzll(g->tile);
  Value count;
  Loop tiles = begin_tiles(g, &count);
  read_tile(g, tiles.index, count);
  sort_tile(g, count);
  copy_tile(g, all, tiles.index, count, false);
  end_for(b, &tiles);

  Loop levels =
      begin_for(b, index_constant(e, tile_bits), ceil_log2(b, s->length), 1);
  merge_steps(s, all, s->length, levels.index, levels.index, tile_bits);
  tiles = begin_tiles(g, &count);
  copy_tile(g, all, tiles.index, count, true);
  merge_steps(s, &g->shared, count, levels.index,
              index_constant(e, tile_bits - 1), 0);
  copy_tile(g, all, tiles.index, count, false);
  end_for(b, &tiles);
  end_for(b, &levels);
  write_row(g, all);
}

static int64_t choose_tile(const Sorter* s) {
  int64_t largest = LARGEST_TILE;
  while (largest * s->record_bytes + SPARE_SHARED_BYTES >
         s->e->target.gpu->shared_bytes) {
    largest /= 2;
  }
  int64_t wanted = estimate(s->rows.length);
  if (!is_known(s->rows.length)) wanted *= 2;
  if (is_known(s->result_rows.length)) {
    // A filter sorts its tile a few times, and reads the row a block at a time.
    wanted =
        min64(wanted, max64(4 * s->result_rows.length.factor,
                            min64(wanted / 8, 2 * (int64_t)LARGEST_BLOCK)));
  }
  return min64(power_of_two_above(max64(wanted, 2 * (int64_t)warp_size(s->e))),
               largest);
}

static Table block_workspace(const Sorter* s, Value* block_bytes) {
  Emitter* e = s->e;
  Builder* b = &e->b;
  Value capacity = round_up_const(b, s->length, 32);
  Type i64 = int_type(b, 64);
  *block_bytes = mul_const(b, convert(b, capacity, i64), s->record_bytes);
  Value memory =
      element_address(b, add_workspace(e), int_type(b, 8),
                      mul(b, convert(b, e->task, i64), *block_bytes));
  return table_at(s, memory, capacity);
}

void emit_gpu_sort(Emitter* e, Op op) {
  Builder* b = &e->b;
  GpuSort g = {.s = make_sorter(e, op)};
  const Sorter* s = &g.s;
  g.tile = choose_tile(s);
  e->block_size = min64(g.tile / 2, LARGEST_BLOCK);
  g.shared = table_at(s, reserve_shared(e, g.tile * s->record_bytes),
                      index_constant(e, g.tile));
  Size k = s->result_rows.length;
  bool may_be_long =
      !is_known(s->rows.length) || s->rows.length.factor > g.tile;
  bool filters = is_known(k) && k.factor <= g.tile / 2;
  Value block_bytes = {0};
  Table all = {0};
  int64_t most_blocks = MOST_BLOCKS;
  if (may_be_long && !filters) {
    all = block_workspace(s, &block_bytes);
    most_blocks =
        (int64_t)BLOCKS_PER_MULTIPROCESSOR * e->target.gpu->multiprocessors;
  }
  Loop share = begin_block_share(e, size_value(e, s->rows.count), most_blocks);
  g.row = share.index;
  g.start = row_start(e, &s->rows, g.row);
  Branch is_short =
      begin_if(b, compare_const(b, LESS_EQUAL, s->length, g.tile));
  sort_short_row(&g);
  if (may_be_long) {
    begin_else(b, &is_short);
    if (filters) {
      filter_row(&g);
    } else {
      sort_long_row(&g, &all);
    }
  }
  end_if(b, &is_short);
  end_for(b, &share);
  if (block_bytes.ptr) {
    e->workspace_bytes =
        mul(b, convert(b, e->tasks, int_type(b, 64)), block_bytes);
  }
}

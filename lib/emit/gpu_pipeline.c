// The main loop of a GPU contraction. A turn multiplies one slab, in steps.
// Each step reads the next one's fragments, and the last those of the next
// slab. Meanwhile later slabs are on their way:
//   asynchronous copies   go to the stage that the turn before has read
//   loads into registers  are stored a turn later, to the next stage
// So a turn has one barrier. With a single stage it has two, around the stores.
#include "emit/gpu_block.h"
#include "emit/gpu_moves.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

// What has been emitted since the last fence.
typedef struct {
  int products, reads, stores, loads, permutes;
} Counts;

typedef struct {
  const Block* block;
  Emitter* e;
  Builder* b;
  Value slab_count;
  int steps, depth;  // a step is `depth` instructions along K
  int pieces;        // of both operands

  // All that the loop carries, in one array.
  int variable_count;
  Value* variables;
  Value* sums;
  Value* stages;  // byte offsets of this turn's, and of the one before
  Value* lines[SIDES];
  Value* fragments;  // of the left operand, and then the right

  Value* next_fragments;
  int multiplied;  // of this step's products
  Counts counts;
} Pipeline;

int steps_per_slab(const Block* block) {
  const GpuConfig* config = &block->config;
  return (int)(config->tile_k / config->instruction->k /
               instructions_per_read(block->c, block->gpu, config));
}

static int fragment_count(const Block* block) {
  return block->repeats[LHS] + block->repeats[RHS];
}

static bool is_copied(const Pipeline* p, int side) {
  return p->block->slabs[side].route == BY_COPIES;
}

static bool has_copies(const Pipeline* p) {
  return is_copied(p, LHS) || is_copied(p, RHS);
}

// The last slab alone can overhang K. It goes first, and so outside the loop.
static SlabStart slab_start(const Pipeline* p, Value turn) {
  Builder* b = p->b;
  int64_t depth = p->block->config.tile_k;
  bool has_tail = !is_multiple(p->block->c->k, depth);
  SlabStart start = {.overhangs = has_tail && is_constant(turn, 0)};
  Value number = start.overhangs ? p->slab_count : turn;
  start.k = mul_const(b, add_const(b, number, -has_tail), depth);
  int64_t known_turn = 0;
  int64_t known_count = 0;
  if (!match_int(turn, &known_turn) ||
      !match_int(p->slab_count, &known_count) || known_turn >= known_count) {
    start.exists = compare(b, LESS, turn, p->slab_count);
  }
  return start;
}

static Value tile_in(const Pipeline* p, Value stage, int side) {
  const Block* block = p->block;
  Value address =
      element_address(p->b, block->shared, int_type(p->b, 8), stage);
  return byte_address(
      p->b, address, side == RHS ? gpu_tile_bytes(&block->slabs[LHS].tile) : 0);
}

static Value stage_offset(const Pipeline* p, int stage) {
  return int_constant(p->b, int_type(p->b, 32), stage * stage_bytes(p->block));
}

static Value stage_after(const Pipeline* p, Value stage) {
  Builder* b = p->b;
  int64_t bytes = stage_bytes(p->block);
  int last = p->block->stages - 1;
  if (last == 0) return stage_offset(p, 0);
  if (last == 1) return sub(b, stage_offset(p, 1), stage);
  return choose(b, compare_const(b, EQUAL, stage, last * bytes),
                stage_offset(p, 0), add_const(b, stage, bytes));
}

static void read_step(Pipeline* p, Value stage, int step, Value* fragments) {
  const Block* block = p->block;
  Step first = {0, step * p->depth * block->config.instruction->k};
  for (int side = 0; side < SIDES; side++) {
    FragmentReader reader = slab_reader(&block->slabs[side]);
    read_tile_fragments(p->e, &reader, tile_in(p, stage, side),
                        block->warp_rows[side], first, block->repeats[side],
                        fragments);
    for (int i = 0; i < block->repeats[side]; i++, fragments++) {
      *fragments = in_words(p->b, *fragments);
    }
  }
  p->counts.reads += fragment_count(block);
}

static Value outer_product(Builder* b, Value lhs, Value rhs, Value sums) {
  int rows = (int)element_count(type_of(lhs));
  int columns = (int)element_count(type_of(rhs));
  int64_t row_of[MAX_LANES];
  int64_t column_of[MAX_LANES];
  for (int i = 0; i < rows * columns; i++) {
    row_of[i] = i / columns;
    column_of[i] = i % columns;
  }
  lhs = shuffle(b, lhs, lhs, rows * columns, row_of);
  rhs = shuffle(b, rhs, rhs, rows * columns, column_of);
  return mul_add(b, lhs, rhs, sums);
}

static Value multiply(const Block* block, Value lhs, Value rhs, Value sums) {
  Builder* b = &block->e->b;
  const MatrixInstruction* instruction =
      block->swapped ? block->swapped : block->config.instruction;
  if (instruction == block->gpu->outer_product) {
    return outer_product(b, lhs, rhs, sums);
  }
  Value start = instruction->sums_coarsely ? zero(b, type_of(sums)) : sums;
  Value product = BUILD_VALUE(
      b, type_of(sums), "tc.mma",
      .operands =
          block->swapped ? VALUES(rhs, lhs, start) : VALUES(lhs, rhs, start),
      .attrs =
          ATTRS({"instruction", string_attr(b->context, instruction->name)}));
  return instruction->sums_coarsely ? add(b, sums, product) : product;
}

// What instruction `part` of the step takes of a fragment.
static Value operand_part(const Pipeline* p, int side, int repeat, int part) {
  const Slab* slab = &p->block->slabs[side];
  Value words = p->fragments[side * p->block->repeats[LHS] + repeat];
  int count = (int)element_count(type_of(words)) / p->depth;
  int elements = (1 << slab->fragment.element_bits) / p->depth;
  return bitcast(p->b, slice_lanes(p->b, words, part * count, count),
                 vector_type(elements, slab->tile.element));
}

// Goes on with the step, up to so many quarters of it. It goes row by row,
// which frees the left fragments' registers for the next step's, and snakes, so
// that one product shares an operand with the next.
static void multiply_until(Pipeline* p, int quarters) {
  const Block* block = p->block;
  int columns = block->repeats[RHS];
  int end = sum_count(block) * p->depth * quarters / 4;
  Value* parts = NEW(Value, (size_t)fragment_count(block) * p->depth);
  for (; p->multiplied < end; p->multiplied++, p->counts.products++) {
    int row = p->multiplied / columns / p->depth;
    int part = p->multiplied / columns % p->depth;
    int column = p->multiplied % columns;
    if (row % 2) column = columns - 1 - column;
    Value* lhs = &parts[part * fragment_count(block) + row];
    Value* rhs = lhs - row + block->repeats[LHS] + column;
    if (!lhs->ptr) *lhs = operand_part(p, LHS, row, part);
    if (!rhs->ptr) *rhs = operand_part(p, RHS, column, part);
    Value* sums = &p->sums[row * columns + column];
    *sums = multiply(block, *lhs, *rhs, *sums);
  }
  free(parts);
  if (quarters == 4) p->multiplied = 0;
}

// Item `i` of `count` gets this much of `total`.
static int share_of(int total, int i, int count) {
  return total * (i + 1) / count - total * i / count;
}

// An AMD wave issues in order, so its memory instructions must lie between the
// matrix instructions that hide them. The last quarter of those has none, and
// covers their latency.
static void end_phase(Pipeline* p) {
  Builder* b = p->b;
  Counts counts = p->counts;
  p->counts = (Counts){0};
  if (p->block->gpu->vendor != AMD) return;
  int moves = (int)max64(counts.stores, counts.loads);
  int slots = counts.reads + moves;
  int products = counts.products - counts.products / 4;
  bool on_matrices = p->block->config.instruction->k > 1;
  for (int i = 0; on_matrices && i < slots; i++) {
    int move = i - counts.reads;
    if (move < 0) {
      schedule_group(b, SHARED_LOADS, 1);
    } else {
      schedule_group(b, SHARED_STORES, share_of(counts.stores, move, moves));
      schedule_group(b, GLOBAL_LOADS, share_of(counts.loads, move, moves));
    }
    schedule_group(b, MATRIX_INSTRUCTIONS, share_of(products, i, slots));
  }
  schedule_fence(b);
}

static void synchronize(Pipeline* p) {
  end_phase(p);
  barrier(p->b);
  if (p->block->gpu->vendor == AMD) schedule_fence(p->b);
}

static void receive_slab(Pipeline* p) {
  if (has_copies(p)) {
    wait_for_copies(p->b, (int)max64(0, p->block->stages - 2));
  }
  synchronize(p);
}

static Value* lines_of(const Pipeline* p, int side, int piece) {
  return &p->lines[side][(size_t)piece * p->block->slabs[side].lines];
}

// Part `part` of `parts` of what a turn moves.
static void move_pieces(Pipeline* p, Value turn, Value next_stage, int part,
                        int parts) {
  Builder* b = p->b;
  const Block* block = p->block;
  // With two stages, the copies are needed at the end of this very turn.
  bool is_urgent = has_copies(p) && block->stages == 2;
  int on_left = pieces_per_thread(&block->slabs[LHS]);
  for (int i = 0; i < p->pieces; i++) {
    if (part != (is_urgent ? 0 : i * parts / p->pieces)) continue;
    int side = i < on_left ? LHS : RHS;
    int piece = i - side * on_left;
    const Slab* slab = &block->slabs[side];
    if (is_copied(p, side)) {
      copy_piece(slab, slab_start(p, add_const(b, turn, block->stages - 1)),
                 piece, tile_in(p, p->stages[1], side));
      continue;
    }
    Value* lines = lines_of(p, side, piece);
    share_piece(slab, slab_start(p, add_const(b, turn, 1)), piece, lines,
                tile_in(p, next_stage, side));
    fetch_piece(slab, slab_start(p, add_const(b, turn, 2)), piece, lines);
    p->counts.stores += slab->transposes ? slab->lanes : 1;
    p->counts.loads += slab->lines;
  }
  if (has_copies(p) && part == parts - 1) commit_copies(b);
}

static void take_next_fragments(Pipeline* p) {
  multiply_until(p, 4);
  memcpy(p->fragments, p->next_fragments,
         fragment_count(p->block) * sizeof(Value));
}

// A slab of one step has no other step's products to hide its reads behind.
static void multiply_at_once(Pipeline* p, Value turn, Value next_stage) {
  read_step(p, p->stages[0], 0, p->fragments);
  if (p->block->stages == 1) synchronize(p);
  move_pieces(p, turn, next_stage, 0, 1);
  multiply_until(p, 4);
  receive_slab(p);
}

static void multiply_in_steps(Pipeline* p, Value turn, Value next_stage) {
  bool is_in_place = p->block->stages == 1;
  int last = p->steps - 1;
  for (int step = 0; step < last; step++) {
    read_step(p, p->stages[0], step + 1, p->next_fragments);
    if (!is_in_place) {
      move_pieces(p, turn, next_stage, step, last);
    } else if (step == last - 1) {
      multiply_until(p, 2);
      synchronize(p);
      move_pieces(p, turn, next_stage, 0, 1);
    }
    take_next_fragments(p);
    if (step < last - 1) end_phase(p);
  }
  // ptxas moves products across the barrier by itself.
  if (p->block->gpu->vendor == AMD) multiply_until(p, 2);
  receive_slab(p);
  read_step(p, next_stage, 0, p->next_fragments);
  take_next_fragments(p);
  end_phase(p);
}

static void move_slab(Pipeline* p, int turn, bool copies, bool fetches,
                      bool shares) {
  SlabStart start = slab_start(p, index_constant(p->e, turn));
  for (int side = 0; side < SIDES; side++) {
    const Slab* slab = &p->block->slabs[side];
    Value tile = tile_in(p, stage_offset(p, turn), side);
    for (int piece = 0; piece < pieces_per_thread(slab); piece++) {
      if (is_copied(p, side)) {
        if (copies) copy_piece(slab, start, piece, tile);
      } else if (fetches) {
        fetch_piece(slab, start, piece, lines_of(p, side, piece));
      } else if (shares) {
        share_piece(slab, start, piece, lines_of(p, side, piece), tile);
      }
    }
  }
  if (copies && has_copies(p)) commit_copies(p->b);
}

// Ends with the first slab in shared memory.
static void fill_pipeline(Pipeline* p) {
  move_slab(p, 0, true, true, false);
  for (int turn = 1; turn < p->block->stages - 1; turn++) {
    move_slab(p, turn, true, false, false);
  }
  move_slab(p, 0, false, false, true);
  if (!is_constant(p->slab_count, 1)) move_slab(p, 1, false, true, false);
  receive_slab(p);
}

static void run_pipeline(Pipeline* p) {
  Builder* b = p->b;
  p->stages[0] = stage_offset(p, 0);
  p->stages[1] = stage_offset(p, p->block->stages - 1);
  fill_pipeline(p);
  if (is_constant(p->slab_count, 1)) {
    for (int step = 0; step < p->steps; step++) {
      read_step(p, p->stages[0], step, p->fragments);
      multiply_until(p, 4);
    }
    return;
  }
  int carried = p->variable_count;
  if (p->steps == 1) {
    carried -= fragment_count(p->block);
  } else {
    read_step(p, p->stages[0], 0, p->fragments);
    p->counts = (Counts){0};
  }
  Loop turn = begin_for_carrying(b, index_constant(p->e, 0), p->slab_count, 1,
                                 carried, p->variables);
  Value next_stage = stage_after(p, p->stages[0]);
  if (p->steps == 1) {
    multiply_at_once(p, turn.index, next_stage);
  } else {
    multiply_in_steps(p, turn.index, next_stage);
  }
  p->stages[1] = p->stages[0];
  p->stages[0] = next_stage;
  end_for(b, &turn);
  if (has_copies(p)) wait_for_copies(b, 0);
}

void multiply_slabs(const Block* block) {
  Emitter* e = block->e;
  Pipeline p = {
      .block = block,
      .e = e,
      .b = &e->b,
      .slab_count = tile_count(e, block->c->k, block->config.tile_k),
      .steps = steps_per_slab(block),
      .depth = instructions_per_read(block->c, block->gpu, &block->config)};
  if (is_constant(p.slab_count, 0)) return;
  int lines[SIDES];
  for (int side = 0; side < SIDES; side++) {
    const Slab* slab = &block->slabs[side];
    p.pieces += pieces_per_thread(slab);
    lines[side] =
        is_copied(&p, side) ? 0 : pieces_per_thread(slab) * slab->lines;
  }
  p.variable_count =
      sum_count(block) + 2 + lines[LHS] + lines[RHS] + fragment_count(block);
  p.variables = NEW(Value, p.variable_count + fragment_count(block));
  p.sums = p.variables;
  p.stages = p.sums + sum_count(block);
  p.lines[LHS] = p.stages + 2;
  p.lines[RHS] = p.lines[LHS] + lines[LHS];
  p.fragments = p.lines[RHS] + lines[RHS];
  p.next_fragments = p.fragments + fragment_count(block);
  memcpy(p.sums, block->sums, sum_count(block) * sizeof(Value));
  run_pipeline(&p);
  barrier(p.b);
  memcpy(block->sums, p.sums, sum_count(block) * sizeof(Value));
  free(p.variables);
}

// The main loop of a GPU contraction. A turn multiplies one slab, in steps.
// Each step reads the next one's fragments, and the last those of the next
// slab. Meanwhile later slabs are on their way:
//   asynchronous copies   go to the stage that was last read to its end
//   loads into registers  are stored a turn later, to the next stage
// So a turn has one barrier. With a single stage it has two, around the stores.
#include "emit/gpu_block.h"
#include "emit/gpu_moves.h"
#include "emit/shuffles.h"
#include "emit/warp.h"

// Places within a step are given in parts of its products.
enum { STEP_PARTS = 8 };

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
  Value turn, next_stage;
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

// With two stages, copies that began with the turn would be needed before its
// end. So they begin as soon as the barrier has freed a stage.
static bool copies_after_barrier(const Pipeline* p) {
  return has_copies(p) && p->block->stages == 2 && p->steps > 1;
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

static bool is_scheduled_here(const Pipeline* p) {
  return p->block->gpu->vendor == AMD;
}

static void read_fragments(const Pipeline* p, Value stage, int step, int side,
                           int first, int count, Value* fragments) {
  const Block* block = p->block;
  FragmentReader reader = slab_reader(&block->slabs[side]);
  Step start = {first * (int)reader.spacing,
                step * p->depth * block->config.instruction->k};
  fragments += side * block->repeats[LHS] + first;
  read_tile_fragments(p->e, &reader, tile_in(p, stage, side),
                      block->warp_rows[side], start, count, fragments);
  for (int i = 0; i < count; i++) fragments[i] = in_words(p->b, fragments[i]);
}

static void read_step(const Pipeline* p, Value stage, int step,
                      Value* fragments) {
  for (int side = 0; side < SIDES; side++) {
    read_fragments(p, stage, step, side, 0, p->block->repeats[side], fragments);
  }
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

static int product_at(const Pipeline* p, int parts) {
  return sum_count(p->block) * p->depth * parts / STEP_PARTS;
}

// Goes on with the step's products. They go row by row, which frees the left
// fragments' registers for the next step's, and snake, so that each shares an
// operand with the next.
static void multiply_until(Pipeline* p, int end) {
  const Block* block = p->block;
  int columns = block->repeats[RHS];
  Value* parts = NEW(Value, (size_t)fragment_count(block) * p->depth);
  for (; p->multiplied < end; p->multiplied++) {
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
}

static void finish_step(Pipeline* p) {
  multiply_until(p, product_at(p, STEP_PARTS));
  p->multiplied = 0;
}

static void synchronize(const Pipeline* p) {
  if (is_scheduled_here(p)) schedule_fence(p->b);
  barrier(p->b);
  if (is_scheduled_here(p)) schedule_fence(p->b);
}

static void receive_slab(const Pipeline* p, int later_slabs) {
  if (has_copies(p)) wait_for_copies(p->b, (int)max64(0, later_slabs));
  synchronize(p);
}

static Value* lines_of(const Pipeline* p, int side, int piece) {
  return &p->lines[side][(size_t)piece * p->block->slabs[side].lines];
}

// The pieces of both operands are numbered together.
static int side_of_piece(const Pipeline* p, int number) {
  return number < pieces_per_thread(&p->block->slabs[LHS]) ? LHS : RHS;
}

static void move_piece(const Pipeline* p, int number) {
  Builder* b = p->b;
  const Block* block = p->block;
  int side = side_of_piece(p, number);
  int piece = number - side * pieces_per_thread(&block->slabs[LHS]);
  const Slab* slab = &block->slabs[side];
  if (!is_copied(p, side)) {
    Value* lines = lines_of(p, side, piece);
    share_piece(slab, slab_start(p, add_const(b, p->turn, 1)), piece, lines,
                tile_in(p, p->next_stage, side));
    fetch_piece(slab, slab_start(p, add_const(b, p->turn, 2)), piece, lines);
  }
  if (!has_copies(p) || copies_after_barrier(p)) return;
  if (is_copied(p, side)) {
    copy_piece(slab, slab_start(p, add_const(b, p->turn, block->stages - 1)),
               piece, tile_in(p, p->stages[1], side));
  }
  if (number == p->pieces - 1) commit_copies(b);
}

typedef enum { COPY, FETCH, SHARE } Move;

// Makes that move for each piece whose route has it.
static void move_slab(const Pipeline* p, Move move, Value turn, Value stage) {
  SlabStart start = slab_start(p, turn);
  for (int side = 0; side < SIDES; side++) {
    const Slab* slab = &p->block->slabs[side];
    if (is_copied(p, side) != (move == COPY)) continue;
    Value tile = tile_in(p, stage, side);
    for (int piece = 0; piece < pieces_per_thread(slab); piece++) {
      if (move == COPY) {
        copy_piece(slab, start, piece, tile);
      } else if (move == FETCH) {
        fetch_piece(slab, start, piece, lines_of(p, side, piece));
      } else {
        share_piece(slab, start, piece, lines_of(p, side, piece), tile);
      }
    }
  }
  if (move == COPY && has_copies(p)) commit_copies(p->b);
}

// What goes on while products are made.
typedef struct {
  int first_piece, end_piece;
  Value stage;  // null, or where to read the next fragments
  int step;
} Work;

static int piece_stores(const Pipeline* p, int number) {
  return stores_per_piece(&p->block->slabs[side_of_piece(p, number)]);
}

// Ends a few memory instructions, and the products that hide them.
static void cover(Pipeline* p, int stores, int end) {
  int products = end - p->multiplied;
  multiply_until(p, end);
  for (int i = 0; stores > 1 && i < stores; i++) {
    schedule_group(p->b, SHARED_STORES, 1);
    schedule_group(p->b, MATRIX_INSTRUCTIONS,
                   (products * (i + 1) / stores) - (products * i / stores));
  }
  schedule_fence(p->b);
}

// An AMD wave issues in order, and LLVM, left alone, neither spreads memory
// instructions among the products nor keeps the order that saves registers.
static void interleave_work(Pipeline* p, Work work, int end) {
  int reads = work.stage.ptr ? fragment_count(p->block) : 0;
  int total = reads;
  for (int i = work.first_piece; i < work.end_piece; i++) {
    total += piece_stores(p, i);
  }
  int start = p->multiplied;
  int done = 0;
  for (int i = work.first_piece; i < work.end_piece; i++) {
    move_piece(p, i);
    done += piece_stores(p, i);
    cover(p, piece_stores(p, i), start + ((end - start) * done / total));
  }
  // In the order of their first use.
  int columns = p->block->repeats[RHS];
  for (int i = 0; i < reads; i++) {
    int side = i < columns ? RHS : LHS;
    read_fragments(p, work.stage, work.step, side,
                   side == RHS ? i : i - columns, 1, p->next_fragments);
    done++;
    cover(p, 0, start + ((end - start) * done / total));
  }
}

// Does the work along with the step's products, up to so many parts of those.
static void overlap(Pipeline* p, Work work, int parts) {
  if (is_scheduled_here(p)) {
    interleave_work(p, work, product_at(p, parts));
  } else {
    if (work.stage.ptr) read_step(p, work.stage, work.step, p->next_fragments);
    for (int i = work.first_piece; i < work.end_piece; i++) move_piece(p, i);
  }
  multiply_until(p, product_at(p, parts));
}

static void take_next_fragments(Pipeline* p) {
  finish_step(p);
  memcpy(p->fragments, p->next_fragments,
         fragment_count(p->block) * sizeof(Value));
}

// A slab of one step has no other step's products to hide its reads behind.
static void multiply_at_once(Pipeline* p) {
  read_step(p, p->stages[0], 0, p->fragments);
  if (p->block->stages == 1) synchronize(p);
  overlap(p, (Work){.end_piece = p->pieces}, STEP_PARTS - 2);
  finish_step(p);
  receive_slab(p, p->block->stages - 2);
}

// The first piece that a step moves. Each run of copies costs ptxas three idle
// instructions, so there are few.
static int first_piece_of(const Pipeline* p, int step) {
  enum { MOST_RUNS = 3 };
  if (p->block->stages == 1) return 0;
  int64_t runs = has_copies(p) ? min64(MOST_RUNS, p->steps - 1) : p->steps - 1;
  return (int)ceil_div(p->pieces * min64(step, runs), runs);
}

static void multiply_in_steps(Pipeline* p) {
  enum { BEFORE_BARRIER = 6, WHILE_STORING = 5 };
  bool is_in_place = p->block->stages == 1;
  for (int step = 1; step < p->steps; step++) {
    overlap(p,
            (Work){first_piece_of(p, step - 1), first_piece_of(p, step),
                   p->stages[0], step},
            is_in_place ? BEFORE_BARRIER : STEP_PARTS);
    take_next_fragments(p);
  }
  if (is_in_place) {
    synchronize(p);
    overlap(p, (Work){.end_piece = p->pieces}, WHILE_STORING - 1);
    multiply_until(p, product_at(p, WHILE_STORING));
  } else if (is_scheduled_here(p)) {  // ptxas moves products here by itself
    multiply_until(p, product_at(p, STEP_PARTS / 2));
  }
  receive_slab(p, p->block->stages - 2);
  overlap(p, (Work){.stage = p->next_stage},
          is_scheduled_here(p) ? STEP_PARTS - 1 : 0);
  if (copies_after_barrier(p)) {
    move_slab(p, COPY, add_const(p->b, p->turn, 2), p->stages[0]);
  }
  take_next_fragments(p);
}

// Ends with the first slab in shared memory.
static void fill_pipeline(const Pipeline* p) {
  Emitter* e = p->e;
  Value first_stage = stage_offset(p, 0);
  int copied = (int)max64(1, p->block->stages - !copies_after_barrier(p));
  move_slab(p, FETCH, index_constant(e, 0), first_stage);
  for (int turn = 0; turn < copied; turn++) {
    move_slab(p, COPY, index_constant(e, turn), stage_offset(p, turn));
  }
  move_slab(p, SHARE, index_constant(e, 0), first_stage);
  if (!is_constant(p->slab_count, 1)) {
    move_slab(p, FETCH, index_constant(e, 1), first_stage);
  }
  receive_slab(p, copied - 1);
}

static void run_pipeline(Pipeline* p) {
  Builder* b = p->b;
  p->stages[0] = stage_offset(p, 0);
  p->stages[1] = stage_offset(p, p->block->stages - 1);
  fill_pipeline(p);
  if (is_constant(p->slab_count, 1)) {
    for (int step = 0; step < p->steps; step++) {
      read_step(p, p->stages[0], step, p->fragments);
      finish_step(p);
    }
    return;
  }
  int carried = p->variable_count;
  if (p->steps == 1) {
    carried -= fragment_count(p->block);
  } else {
    read_step(p, p->stages[0], 0, p->fragments);
  }
  Loop turn = begin_for_carrying(b, index_constant(p->e, 0), p->slab_count, 1,
                                 carried, p->variables);
  p->turn = turn.index;
  p->next_stage = stage_after(p, p->stages[0]);
  if (p->steps == 1) {
    multiply_at_once(p);
  } else {
    multiply_in_steps(p);
  }
  p->stages[1] = p->stages[0];
  p->stages[0] = p->next_stage;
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

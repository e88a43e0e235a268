#include "emit/gpu_slab.h"

#include "emit/gpu_moves.h"
#include "emit/gpu_source.h"

enum { WORD_BYTES = 4 };

static int64_t lowest_bit(int64_t x) { return x & -x; }

int instructions_per_read(const Contraction* c, const GpuModel* gpu,
                          const GpuConfig* config) {
  const MatrixInstruction* instruction = config->instruction;
  if (gpu->has_load_matrices || instruction == gpu->outer_product) return 1;
  int bytes = element_bytes(gpu_input_type(c, instruction))
              << instruction->lhs->element_bits;
  return (int)min64(GPU_ACCESS_BYTES / bytes, config->tile_k / instruction->k);
}

FragmentReader slab_reader(const Slab* slab) {
  return (FragmentReader){&slab->tile, slab->fragment, slab->rows_are_k,
                          slab->spacing};
}

// Shared memory keeps the operand's own order wherever fragments can be read
// from that at full width, or that is the price of an asynchronous copy.
static bool has_k_in_rows(const Slab* slab, Type element) {
  if (slab->fragment.element[0].row == 1) return true;
  return !slab->factor->k_contiguous && slab->gpu->has_load_matrices &&
         element_bytes(element) > 1;
}

// The slab's size along the direction of its global loads.
static int64_t extent_along(const Slab* slab) {
  return slab->factor->k_contiguous ? slab->depth : slab->rows;
}

static int64_t extent_across(const Slab* slab) {
  return slab->rows * slab->depth / extent_along(slab);
}

// In rows and K.
static Step slab_step(const Slab* slab, int64_t along, int64_t across) {
  return slab->factor->k_contiguous ? (Step){(int)across, (int)along}
                                    : (Step){(int)along, (int)across};
}

// Wide loads come first. A transposing thread then takes lines enough to store
// whole words, or more.
static void shape_pieces(Slab* slab) {
  int bytes = element_bytes(slab->tile.element);
  int64_t widest = GPU_ACCESS_BYTES / bytes;
  int64_t share =
      max64(1, lowest_bit(slab->rows * slab->depth) / slab->threads);
  int64_t most_lines =
      slab->transposes ? min64(widest, lowest_bit(extent_across(slab))) : 1;
  int64_t fewest_lines = min64(most_lines, max64(1, WORD_BYTES / bytes));
  int64_t lanes = min64(min64(widest, lowest_bit(extent_along(slab))),
                        max64(1, share / fewest_lines));
  slab->lanes = aligned_lanes(&slab->c->space, &slab->factor->offset,
                              lane_group(slab), (int)lanes);
  slab->lines =
      (int)min64(most_lines, max64(fewest_lines, share / slab->lanes));
}

// Neighbouring threads take neighbouring pieces, so that loads coalesce. When
// transposing only eight do: the next lie across, and store to the same 16
// bytes. The number's high bits count the rows that a power of two leaves.
static void number_pieces(Slab* slab) {
  enum { NEIGHBOURS = 8 };
  int64_t whole_along = lowest_bit(extent_along(slab));
  int64_t near = whole_along;
  if (slab->transposes) near = min64(near, (int64_t)NEIGHBOURS * slab->lanes);
  int bit = 0;
  for (int64_t i = slab->lanes; i < near; i *= 2) {
    slab->piece_steps[bit++] = slab_step(slab, i, 0);
  }
  for (int64_t i = slab->lines; i < lowest_bit(extent_across(slab)); i *= 2) {
    slab->piece_steps[bit++] = slab_step(slab, 0, i);
  }
  for (int64_t i = near; i < whole_along; i *= 2) {
    slab->piece_steps[bit++] = slab_step(slab, i, 0);
  }
  for (int64_t i = lowest_bit(slab->rows); bit < MAX_PIECE_BITS; i *= 2) {
    slab->piece_steps[bit++] = (Step){(int)i, 0};
  }
}

// Zeros take the place of what is not read, which serves for padding too.
static void find_stored(Slab* slab) {
  const Factor* factor = slab->factor;
  slab->is_padded =
      match_gpu_image(slab->c, factor, &slab->image) &&
      slab->lanes <= (factor->k_contiguous ? slab->image.lanes : 1);
  if (slab->is_padded) {
    slab->stored = slab->image.image.tensor;
    slab->offset = slab->image.offset;
    return;
  }
  StoredInput input = find_stored_input(slab->c, factor);
  if (aligned_lanes(&slab->c->space, &input.offset, lane_group(slab),
                    slab->lanes) == slab->lanes) {
    slab->stored = input.tensor;
    slab->offset = input.offset;
  }
}

static Route choose_route(const Slab* slab, const GpuConfig* config) {
  if (!slab->stored.ptr) return BY_EVALUATION;
  bool is_overlapped = config->stages > 1 || (is_known(slab->c->k) &&
                                              slab->c->k.factor <= slab->depth);
  if (slab->gpu->has_async_copies && !slab->transposes && is_overlapped &&
      slab->lanes * element_bytes(slab->tile.element) >= WORD_BYTES) {
    return BY_COPIES;
  }
  return slab->gpu->has_buffer_loads && fits_buffer(slab) ? BY_BUFFER_LOADS
                                                          : BY_EVALUATION;
}

Slab plan_slab(const Contraction* c, const GpuModel* gpu,
               const GpuConfig* config, const Factor* factor) {
  const MatrixInstruction* instruction = config->instruction;
  bool is_lhs = factor->group == GROUP_M;
  Slab slab = {
      .c = c,
      .factor = factor,
      .gpu = gpu,
      .offset = factor->offset,
      .input = input_of(instruction, factor),
      .rows = is_lhs ? config->tile_m : config->tile_n,
      .depth = config->tile_k,
      .threads = config->warps_m * config->warps_n * gpu->warp_size,
      .fragment = deep_fragment(is_lhs ? instruction->lhs : instruction->rhs,
                                instructions_per_read(c, gpu, config)),
      .spacing = is_lhs ? config->warps_m * instruction->m
                        : config->warps_n * instruction->n};
  Type element = gpu_input_type(c, instruction);
  slab.rows_are_k = has_k_in_rows(&slab, element);
  slab.tile = slab.rows_are_k ? gpu_tile(element, slab.depth, slab.rows)
                              : gpu_tile(element, slab.rows, slab.depth);
  slab.transposes = slab.rows_are_k == factor->k_contiguous;
  shape_pieces(&slab);
  number_pieces(&slab);
  if (is_plain_factor(c, factor, slab.input)) find_stored(&slab);
  slab.route = choose_route(&slab, config);
  return slab;
}

static Step in_tile(const Slab* slab, Step step) {
  return slab->rows_are_k ? (Step){step.column, step.row} : step;
}

static int store_width(const Slab* slab) {
  return (slab->transposes ? slab->lines : slab->lanes) *
         element_bytes(slab->tile.element);
}

static Position first_piece(const Slab* slab, Value thread) {
  return step_position(&slab->e->b, thread, slab->piece_steps,
                       log2_of(slab->threads));
}

void place_slab(Slab* slab, Emitter* e, Value batch, Value tile_number) {
  slab->e = e;
  slab->batch = batch;
  slab->first_row = slab->first_result =
      mul_const(&e->b, tile_number, slab->rows);
  if (moves_last_tile(slab)) {
    slab->first_row =
        min_const(&e->b, slab->first_row, row_count(slab).factor - slab->rows);
  }
  slab->own = first_piece(slab, e->thread);
  FragmentReader reader = slab_reader(slab);
  TileAccess accesses[] = {fragment_access(slab->gpu, &reader),
                           {.bytes = store_width(slab), .writes = true}};
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    accesses[1].lane[bit] = in_tile(slab, slab->piece_steps[bit]);
  }
  avoid_conflicts(&slab->tile, slab->gpu, COUNT_OF(accesses), accesses);
  Position own = slab->own;
  if (slab->rows_are_k) own = (Position){own.column, own.row};
  slab->own_offset = tile_offset(&e->b, &slab->tile, own.row, own.column);
}

static int64_t piece_count(const Slab* slab) {
  return slab->rows * slab->depth / slab->lanes / slab->lines;
}

int pieces_per_thread(const Slab* slab) {
  return (int)ceil_div(piece_count(slab), slab->threads);
}

// The last round may not have a piece for all. The rest then fetch another's.
static int64_t threads_with(const Slab* slab, int piece) {
  return min64(slab->threads, piece_count(slab) - piece * slab->threads);
}

static Branch begin_if_has(const Slab* slab, int piece) {
  Builder* b = &slab->e->b;
  int64_t threads = threads_with(slab, piece);
  return begin_if(b, threads < slab->threads
                         ? compare_const(b, LESS, slab->e->thread, threads)
                         : (Value){0});
}

static Line line_of(const Slab* slab, SlabStart start, int piece, int line) {
  Step step =
      sum_steps(slab->piece_steps, MAX_PIECE_BITS, piece * (int)slab->threads);
  Step across = slab_step(slab, 0, line);
  Line found = {start, slab->own, add_steps(step, across)};
  int64_t threads = threads_with(slab, piece);
  if (threads < slab->threads) {
    found.own =
        first_piece(slab, min_const(&slab->e->b, slab->e->thread, threads - 1));
  }
  return found;
}

static Value shared_address(const Slab* slab, Value shared, Step step) {
  return tile_address(&slab->e->b, &slab->tile, shared, slab->own_offset,
                      in_tile(slab, step));
}

static Value advance(const Slab* slab, Value address, Value elements) {
  if (is_constant(elements, 0)) return address;
  return element_address(&slab->e->b, address, slab->tile.element, elements);
}

void copy_piece(const Slab* slab, SlabStart start, int piece, Value shared) {
  Builder* b = &slab->e->b;
  Branch has_piece = begin_if_has(slab, piece);
  Line line = line_of(slab, start, piece, 0);
  Source source = locate_line(slab, &line);
  Value from = advance(slab, address_of(slab->e, slab->stored), source.first);
  from = advance(slab, from, source.own);
  from = advance(slab, advance(slab, from, source.uniform), source.step);
  copy_async(b, shared_address(slab, shared, line.step), from,
             store_width(slab), both(b, start.exists, source.valid));
  end_if(b, &has_piece);
}

static Type line_type(const Slab* slab, Type element) {
  return slab->lanes == 1 ? element : vector_type(slab->lanes, element);
}

static Value load_line(const Slab* slab, const Line* line) {
  Builder* b = &slab->e->b;
  Source source = locate_line(slab, line);
  Value base = advance(slab, address_of(slab->e, slab->stored), source.first);
  base = advance(slab, base, source.uniform);
  return load_past_offset(b, line_type(slab, slab->tile.element),
                          open_buffer(b, base, line->start.exists), source.own,
                          source.step, source.valid);
}

// What is evaluated as a line is fetched: the factor's input, so that no
// arithmetic waits for a load that has only just begun; or else all of it.
static Value fetched_value(const Slab* slab) {
  const Factor* factor = slab->factor;
  if (factor->input >= 0) {
    Value input = argument(body_of(slab->c->kernel.hero.op), factor->input);
    if (same_type(type_of(input), storage_type(type_of(input)))) return input;
  }
  return multiplied_value(factor, slab->input);
}

// A static K has a whole slab to take in the place of one that does not exist.
// With a dynamic one, evaluation is skipped.
static Value evaluate_line(const Slab* slab, Line line, Value wanted,
                           Value fetched) {
  Emitter* e = slab->e;
  Builder* b = &e->b;
  Type type = line_type(slab, type_of(wanted));
  Branch exists = {0};
  if (line.start.exists.ptr && is_known(slab->c->k)) {
    line.start.k =
        choose(b, line.start.exists, line.start.k, index_constant(e, 0));
  } else if (line.start.exists.ptr) {
    exists = begin_choice(b, line.start.exists, type);
  }
  PointerMap given = {0};
  if (fetched.ptr) map_value(&given, fetched_value(slab), fetched);
  Value lanes =
      evaluate_given(e, slab->c, wanted, line_point(slab, &line), &given);
  if (!exists.op.ptr) return lanes;
  otherwise(b, &exists, lanes);
  return end_choice(b, &exists, zero(b, type));
}

void fetch_piece(const Slab* slab, SlabStart start, int piece, Value* lines) {
  for (int i = 0; i < slab->lines; i++) {
    Line line = line_of(slab, start, piece, i);
    lines[i] = in_words(
        &slab->e->b,
        slab->route == BY_BUFFER_LOADS
            ? load_line(slab, &line)
            : evaluate_line(slab, line, fetched_value(slab), (Value){0}));
  }
}

static Value finish_line(const Slab* slab, const Line* line, Value words) {
  Builder* b = &slab->e->b;
  if (slab->route == BY_BUFFER_LOADS) {
    return bitcast(b, words, line_type(slab, slab->tile.element));
  }
  Value lanes =
      bitcast(b, words, line_type(slab, type_of(fetched_value(slab))));
  Value wanted = multiplied_value(slab->factor, slab->input);
  if (!slab->stored.ptr) {
    lanes = convert(b, evaluate_line(slab, *line, wanted, lanes),
                    slab->tile.element);
  }
  Value within = is_within_k(slab, line);
  return within.ptr ? choose(b, within, lanes, zero(b, type_of(lanes))) : lanes;
}

void share_piece(const Slab* slab, SlabStart start, int piece,
                 const Value* lines, Value shared) {
  Builder* b = &slab->e->b;
  Branch has_piece = begin_if_has(slab, piece);
  Value finished[GPU_ACCESS_BYTES] = {0};
  for (int i = 0; i < slab->lines; i++) {
    Line line = line_of(slab, start, piece, i);
    finished[i] = finish_line(slab, &line, lines[i]);
  }
  Value stored[GPU_ACCESS_BYTES] = {finished[0]};
  if (slab->transposes) transpose_vectors(b, finished, slab->lines, stored);
  Step first = line_of(slab, start, piece, 0).step;
  for (int i = 0; i < stores_per_piece(slab); i++) {
    Step step = add_steps(first, slab_step(slab, i, 0));
    store(b, stored[i], shared_address(slab, shared, step), store_width(slab));
  }
  end_if(b, &has_piece);
}

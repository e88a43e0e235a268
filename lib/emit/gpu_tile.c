#include "emit/gpu_tile.h"

#include "emit/shuffles.h"

enum { BANK_BYTES = 4, BANKS = BANK_ROW_BYTES / BANK_BYTES };
enum { PANEL_BIT = SWIZZLED_ROW_BITS };

static int64_t panel_row_bytes(const GpuTile* tile) {
  return tile->panel_columns * element_bytes(tile->element);
}

static int64_t panel_bytes(const GpuTile* tile) {
  return round_up(tile->rows * panel_row_bytes(tile), BANK_ROW_BYTES);
}

// Lower bits of a row's number pick among the banks by themselves.
static int first_swizzled_bit(const GpuTile* tile) {
  return log2_of(BANK_ROW_BYTES / panel_row_bytes(tile));
}

GpuTile gpu_tile(Type element, int64_t rows, int64_t columns) {
  GpuTile tile = {
      .element = element,
      .rows = rows,
      .columns = columns,
      .panel_columns =
          min64(columns & -columns, BANK_ROW_BYTES / element_bytes(element))};
  int bit = first_swizzled_bit(&tile);
  for (int flip = GPU_ACCESS_BYTES; flip < panel_row_bytes(&tile); flip *= 2) {
    tile.flips[bit++] = flip;
  }
  return tile;
}

int64_t gpu_tile_bytes(const GpuTile* tile) {
  return tile->columns / tile->panel_columns * panel_bytes(tile);
}

static int64_t known_offset(const GpuTile* tile, Step at) {
  int64_t panel = at.column / tile->panel_columns;
  int64_t offset =
      (at.row * tile->panel_columns + at.column % tile->panel_columns) *
      element_bytes(tile->element);
  for (int bit = 0; bit < PANEL_BIT; bit++) {
    if (at.row >> bit & 1) offset ^= tile->flips[bit];
  }
  if (panel & 1) offset ^= tile->flips[PANEL_BIT];
  return panel * panel_bytes(tile) + offset;
}

Step sum_steps(const Step* steps, int bits, int number) {
  Step sum = {0};
  for (int bit = 0; bit < bits; bit++) {
    if (number >> bit & 1) sum = add_steps(sum, steps[bit]);
  }
  return sum;
}

// The banks serve neighbouring lanes together, but AMD's widest read pairs
// lanes 0 to 3 with 20 to 23.
static int served_lane(const GpuModel* gpu, const TileAccess* access, int i) {
  bool is_paired = gpu->vendor == AMD && !access->writes &&
                   access->bytes == GPU_ACCESS_BYTES;
  return is_paired && i >= 4 ? i + 16 : i;
}

// Among the lanes that are served first; the others' addresses differ from
// theirs by the same flips.
static int count_conflicts(const GpuTile* tile, const GpuModel* gpu,
                           const TileAccess* access) {
  int64_t unit = max64(access->bytes, BANK_BYTES);
  int64_t lanes = BANK_ROW_BYTES / unit;
  int64_t units[BANKS];
  int conflicts = 0;
  for (int i = 0; i < lanes; i++) {
    Step at =
        sum_steps(access->lane, MAX_LANE_BITS, served_lane(gpu, access, i));
    units[i] = known_offset(tile, at) / unit;
    conflicts += units[i] != units[0] && (units[i] - units[0]) % lanes == 0;
  }
  return conflicts;
}

typedef struct {
  const GpuModel* gpu;
  int count;
  const TileAccess* accesses;
  GpuTile best;
  int64_t cost;
} Search;

static void try_swizzle(Search* search, const GpuTile* tile) {
  int64_t cost = 0;
  for (int i = 0; i < search->count; i++) {
    cost =
        cost * BANKS + count_conflicts(tile, search->gpu, &search->accesses[i]);
  }
  if (cost >= search->cost) return;
  search->cost = cost;
  search->best = *tile;
}

static void vary_flips(Search* search, int first, int second) {
  GpuTile tile = search->best;
  for (int x = 0; x < BANK_ROW_BYTES; x += GPU_ACCESS_BYTES) {
    for (int y = 0; y < BANK_ROW_BYTES && search->cost; y += GPU_ACCESS_BYTES) {
      tile.flips[second] = x;
      tile.flips[first] = y;
      try_swizzle(search, &tile);
    }
  }
}

// Changes one or two bits' flips at a time, for as long as that helps.
void avoid_conflicts(GpuTile* tile, const GpuModel* gpu, int count,
                     const TileAccess* accesses) {
  Search search = {gpu, count, accesses, *tile, INT64_MAX};
  try_swizzle(&search, tile);
  for (int64_t before = INT64_MAX; search.cost && search.cost < before;) {
    before = search.cost;
    for (int apart = 0; apart <= PANEL_BIT; apart++) {
      for (int bit = first_swizzled_bit(tile); bit + apart <= PANEL_BIT;
           bit++) {
        vary_flips(&search, bit, bit + apart);
      }
    }
  }
  *tile = search.best;
}

static Value bit_field(Builder* b, Value number, int first, int count) {
  return mod_const(b, div_const(b, number, 1 << first), 1 << count);
}

static Value flipped(Builder* b, Value offset, Value flips) {
  return is_constant(flips, 0) ? offset
                               : binary(b, "arith.xori", offset, flips);
}

Value tile_offset(Builder* b, const GpuTile* tile, Value row, Value column) {
  row = convert(b, row, int_type(b, 32));
  Value panel = convert(b, column, int_type(b, 32));
  column = take_digit(b, &panel, tile->panel_columns);
  Value offset = add(b, mul_const(b, row, panel_row_bytes(tile)),
                     mul_const(b, column, element_bytes(tile->element)));
  for (int bit = 0, run; bit < PANEL_BIT; bit += run) {
    int flip = tile->flips[bit];
    run = 1;  // bits whose flips are the next bits up move together
    while (is_power_of_two(flip) && bit + run < PANEL_BIT &&
           tile->flips[bit + run] == flip << run) {
      run++;
    }
    if (flip == 0) continue;
    offset =
        flipped(b, offset, mul_const(b, bit_field(b, row, bit, run), flip));
  }
  if (tile->columns == tile->panel_columns) return offset;
  offset = flipped(
      b, offset, mul_const(b, mod_const(b, panel, 2), tile->flips[PANEL_BIT]));
  return add(b, offset, mul_const(b, panel, panel_bytes(tile)));
}

Value tile_address(Builder* b, const GpuTile* tile, Value shared, Value offset,
                   Step step) {
  int64_t flippable = 0;
  for (int bit = 0; bit <= PANEL_BIT; bit++) flippable |= tile->flips[bit];
  int64_t moved = known_offset(tile, step);
  offset =
      flipped(b, offset, int_constant(b, type_of(offset), moved & flippable));
  return byte_address(b, element_address(b, shared, int_type(b, 8), offset),
                      moved & ~flippable);
}

static bool steps_double(const Step* steps, int count, Step first) {
  for (int i = 0; i < count; i++) {
    Step doubled = {first.row << i, first.column << i};
    if (steps[i].row != doubled.row || steps[i].column != doubled.column) {
      return false;
    }
  }
  return true;
}

Position step_position(Builder* b, Value number, const Step* steps, int bits) {
  Position sum = {zero(b, type_of(number)), zero(b, type_of(number))};
  for (int bit = 0, run; bit < bits; bit += run) {
    run = 1;  // bits whose steps double are one digit
    while (bit + run < bits && steps_double(&steps[bit], run + 1, steps[bit])) {
      run++;
    }
    Value digit = bit_field(b, number, bit, run);
    sum.row = add(b, sum.row, mul_const(b, digit, steps[bit].row));
    sum.column = add(b, sum.column, mul_const(b, digit, steps[bit].column));
  }
  return sum;
}

Step element_step(const Fragment* fragment, int element) {
  return sum_steps(fragment->element, fragment->element_bits, element);
}

static Step turned(Step step) { return (Step){step.column, step.row}; }

Fragment transposed_fragment(const Fragment* fragment) {
  Fragment transposed = *fragment;
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) {
    transposed.lane[bit] = turned(fragment->lane[bit]);
  }
  for (int bit = 0; bit < MAX_ELEMENT_BITS; bit++) {
    transposed.element[bit] = turned(fragment->element[bit]);
  }
  return transposed;
}

int contiguous_elements(const Fragment* fragment) {
  int bits = 0;
  while (bits < fragment->element_bits &&
         steps_double(fragment->element, bits + 1, (Step){0, 1})) {
    bits++;
  }
  return 1 << bits;
}

Fragment deep_fragment(const Fragment* fragment, int depth) {
  Fragment deep = *fragment;
  for (int bit = 0; bit < MAX_LANE_BITS; bit++) deep.lane[bit].column *= depth;
  for (; depth > 1; depth /= 2) {
    deep.element[deep.element_bits] = (Step){0, 1 << deep.element_bits};
    deep.element_bits++;
  }
  return deep;
}

// How many bits of an element's number stay within a 32-bit word.
static int word_bits(const FragmentReader* reader) {
  return log2_of(BANK_BYTES / element_bytes(reader->tile->element));
}

bool loads_matrices(const GpuModel* gpu, const FragmentReader* reader) {
  const Fragment* fragment = &reader->fragment;
  int bytes = element_bytes(reader->tile->element);
  if (!gpu->has_load_matrices || bytes > BANK_BYTES ||
      (reader->transposed && bytes != 2)) {
    return false;
  }
  int bits = word_bits(reader);
  return fragment->element_bits > bits &&
         steps_double(fragment->element, bits, (Step){0, 1}) &&
         steps_double(fragment->lane, 2, (Step){0, 1 << bits}) &&
         steps_double(fragment->lane + 2, 3, (Step){1, 0});
}

static Step in_tile(const FragmentReader* reader, Step step) {
  return reader->transposed ? turned(step) : step;
}

static Fragment fragment_in_tile(const FragmentReader* reader) {
  return reader->transposed ? transposed_fragment(&reader->fragment)
                            : reader->fragment;
}

static int fragment_words(const FragmentReader* reader) {
  return 1 << (reader->fragment.element_bits - word_bits(reader));
}

// One ldmatrix fills `count` fragments. A lane's low three bits pick a row of a
// block, and the others the block.
static TileAccess matrix_access(const FragmentReader* reader, int count) {
  Fragment fragment = fragment_in_tile(reader);
  const Step* words = &fragment.element[word_bits(reader)];
  TileAccess access = {{{1, 0}, {2, 0}, {4, 0}, words[0]},
                       .bytes = GPU_ACCESS_BYTES};
  if (fragment_words(reader) == 4) access.lane[4] = words[1];
  if (count == 2) {
    access.lane[4] = in_tile(reader, (Step){(int)reader->spacing, 0});
  }
  return access;
}

TileAccess fragment_access(const GpuModel* gpu, const FragmentReader* reader) {
  if (loads_matrices(gpu, reader)) return matrix_access(reader, 1);
  Fragment fragment = fragment_in_tile(reader);
  int run = contiguous_elements(&fragment);
  TileAccess access = {
      .bytes = (int)min64(GPU_ACCESS_BYTES,
                          (int64_t)run * element_bytes(reader->tile->element))};
  memcpy(access.lane, fragment.lane, sizeof access.lane);
  return access;
}

static Value lane_offset(Emitter* e, const FragmentReader* reader,
                         const TileAccess* access, Value row) {
  Builder* b = &e->b;
  Position at = step_position(b, convert(b, e->thread, type_of(row)),
                              access->lane, log2_of(e->target.gpu->warp_size));
  Value* along_rows = reader->transposed ? &at.column : &at.row;
  *along_rows = add(b, *along_rows, row);
  return tile_offset(b, reader->tile, at.row, at.column);
}

static void load_matrices(Builder* b, const FragmentReader* reader,
                          Value address, int count, Value* fragments) {
  int words = fragment_words(reader);
  Attr transposed =
      reader->transposed ? mlirUnitAttrGet(b->context) : mlirAttributeGetNull();
  Value loaded =
      BUILD_VALUE(b, vector_type((int64_t)count * words, int_type(b, 32)),
                  "tc.load_matrices", .operands = VALUES(address),
                  .attrs = ATTRS({"transposed", transposed}));
  Type type =
      vector_type(1 << reader->fragment.element_bits, reader->tile->element);
  for (int i = 0; i < count; i++) {
    fragments[i] = bitcast(b, slice_lanes(b, loaded, i * words, words), type);
  }
}

static Value load_runs(Builder* b, const FragmentReader* reader, Value shared,
                       Value offset, Step first, int run_bytes) {
  const GpuTile* tile = reader->tile;
  Fragment fragment = fragment_in_tile(reader);
  int run = run_bytes / element_bytes(tile->element);
  int count = (1 << fragment.element_bits) / run;
  Value runs[1 << MAX_ELEMENT_BITS];
  for (int i = 0; i < count; i++) {
    Step step = add_steps(first, element_step(&fragment, i * run));
    runs[i] = load(b, vector_type(run, tile->element),
                   tile_address(b, tile, shared, offset, step), run_bytes);
  }
  return concatenate(b, runs, count);
}

void read_tile_fragments(Emitter* e, const FragmentReader* reader, Value shared,
                         Value row, Step first, int count, Value* fragments) {
  Builder* b = &e->b;
  bool by_matrices = loads_matrices(e->target.gpu, reader);
  TileAccess access = fragment_access(e->target.gpu, reader);
  Value offset = {0};
  for (int i = 0, together = 0; i < count; i += together) {
    Step step = in_tile(
        reader, (Step){first.row + i * (int)reader->spacing, first.column});
    bool pairs = by_matrices && fragment_words(reader) == 2 && i + 1 < count &&
                 first.row % (2 * reader->spacing) == 0;
    if (together != 1 + pairs) {
      together = 1 + pairs;
      if (by_matrices) access = matrix_access(reader, together);
      offset = lane_offset(e, reader, &access, row);
    }
    if (by_matrices) {
      load_matrices(b, reader,
                    tile_address(b, reader->tile, shared, offset, step),
                    together, &fragments[i]);
    } else {
      fragments[i] = load_runs(b, reader, shared, offset, step, access.bytes);
    }
  }
}

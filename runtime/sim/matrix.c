// ldmatrix, mma.sync and MFMA.
//
// The lane layouts restate the PTX manual's "Matrix Fragments for mma" and the
// output of AMD's matrix instruction calculator. They must stay independent of
// the compiler's tables, or a mistake there would hide itself.
#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#include "access.h"
#include "instructions.h"

enum { MAX_ELEMENTS = 32 * 32, COLUMNS_AT_ONCE = 8 };

typedef enum { F32, TF32, F16, BF16, I8 } input_type;
typedef enum { A, B, ACCUMULATOR, OPERAND_COUNT } operand;

typedef struct {
  uint32_t row;
  uint32_t column;
} position;

// Computes a (m x k) * b (k x n) + c (m x n).
typedef struct instruction {
  uint32_t m, n, k;
  input_type type;
  uint32_t lanes;
  position (*locate)(const struct instruction* self, operand matrix,
                     uint32_t lane, uint32_t element);
} instruction;

static uint32_t elements_per_word(input_type type) {
  return (uint32_t[]){
      [F32] = 1, [TF32] = 1, [F16] = 2, [BF16] = 2, [I8] = 4}[type];
}

// A quad of lanes holds neighbouring words along k. A's words alternate between
// the upper and the lower eight rows before they move on along k.
static position locate_mma(const instruction* self, operand matrix,
                           uint32_t lane, uint32_t element) {
  uint32_t quad = lane / 4;
  uint32_t packed = matrix == ACCUMULATOR ? 2 : elements_per_word(self->type);
  uint32_t word = element / packed;
  uint32_t along = ((lane % 4) * packed) + (element % packed);
  if (matrix == B) return (position){along + (word * 4 * packed), quad};
  return (position){quad + (8 * (word % 2)), along + (word / 2 * 4 * packed)};
}

// The square result's side divides the wave into groups. A group holds a run
// along k of each input, and bands of four rows of the accumulator.
static position locate_mfma(const instruction* self, operand matrix,
                            uint32_t lane, uint32_t element) {
  uint32_t groups = self->lanes / self->m;
  uint32_t group = lane / self->m;
  uint32_t across = lane % self->m;
  uint32_t along = (group * (self->k / groups)) + element;
  if (matrix == A) return (position){across, along};
  if (matrix == B) return (position){along, across};
  uint32_t band = (element / 4 * groups) + group;
  return (position){(4 * band) + (element % 4), across};
}

static const instruction instructions[] = {
    [TC_SIM_MMA_16X8X16_F16] = {16, 8, 16, F16, 32, locate_mma},
    [TC_SIM_MMA_16X8X16_BF16] = {16, 8, 16, BF16, 32, locate_mma},
    [TC_SIM_MMA_16X8X8_TF32] = {16, 8, 8, TF32, 32, locate_mma},
    [TC_SIM_MMA_16X8X32_I8] = {16, 8, 32, I8, 32, locate_mma},
    [TC_SIM_MFMA_16X16X4_F32] = {16, 16, 4, F32, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X2_F32] = {32, 32, 2, F32, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X16_F16] = {16, 16, 16, F16, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X8_F16] = {32, 32, 8, F16, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X16_BF16] = {16, 16, 16, BF16, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X8_BF16] = {32, 32, 8, BF16, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X32_I8] = {16, 16, 32, I8, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X16_I8] = {32, 32, 16, I8, 64, locate_mfma},
};
enum { INSTRUCTION_COUNT = sizeof instructions / sizeof *instructions };

// Where a matrix is in the lanes' operands.
typedef struct {
  uint32_t first_word;
  uint32_t words;  // in each lane
  // The row-major index of each element, in order of lane and then element.
  uint16_t index[MAX_ELEMENTS];
} fragment;

static fragment fragments[INSTRUCTION_COUNT][OPERAND_COUNT];

static void tabulate(const instruction* self, fragment tables[OPERAND_COUNT]) {
  uint32_t next_word = 0;
  for (operand matrix = A; matrix < OPERAND_COUNT; matrix++) {
    uint32_t rows = matrix == B ? self->k : self->m;
    uint32_t columns = matrix == A ? self->k : self->n;
    uint32_t per_lane = rows * columns / self->lanes;
    fragment* table = &tables[matrix];
    table->first_word = next_word;
    table->words =
        per_lane / (matrix == ACCUMULATOR ? 1 : elements_per_word(self->type));
    next_word += table->words;
    for (uint32_t i = 0; i < rows * columns; i++) {
      position p = self->locate(self, matrix, i / per_lane, i % per_lane);
      table->index[i] = (p.row * columns) + p.column;
    }
  }
}

static void tabulate_all(void) {
  for (size_t i = 0; i < INSTRUCTION_COUNT; i++) {
    tabulate(&instructions[i], fragments[i]);
  }
}

// Free of branches, so that a loop over it is vectorized.
static float widen_f16(uint32_t half) {
  uint32_t magnitude = half & 0x7fff;
  uint32_t normal = (magnitude << 13) + ((127 - 15) << 23);
  uint32_t not_finite = -(uint32_t)(magnitude >= 0x7c00) & 0x7f800000;
  uint32_t subnormal = sim_bits_of_float((float)(int)magnitude * 0x1p-24F);
  uint32_t is_subnormal = -(uint32_t)(magnitude < 0x400);
  return sim_float_from_bits(((half & 0x8000) << 16) | not_finite |
                             (normal & ~is_subnormal) |
                             (subnormal & is_subnormal));
}

// The analyzer cannot see that the loops below fill what they go on to read.
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign)

// Integers too become floats, in which the sums of one instruction are exact.
static void widen(input_type type, const uint32_t* restrict words, size_t count,
                  float* restrict values) {
  if (type == I8) {
    const int8_t* bytes = (const int8_t*)words;
    for (size_t i = 0; i < 4 * count; i++) values[i] = bytes[i];
  } else if (type == F16) {
    for (size_t i = 0; i < count; i++) {
      values[2 * i] = widen_f16(words[i]);
      values[(2 * i) + 1] = widen_f16(words[i] >> 16);
    }
  } else if (type == BF16) {
    for (size_t i = 0; i < count; i++) {
      values[2 * i] = sim_float_from_bits(words[i] << 16);
      values[(2 * i) + 1] = sim_float_from_bits(words[i] & 0xffff0000);
    }
  } else {
    uint32_t kept = type == TF32 ? 0xffffe000 : 0xffffffff;
    for (size_t i = 0; i < count; i++) {
      values[i] = sim_float_from_bits(words[i] & kept);
    }
  }
}

static void gather(const instruction* self, const fragment* table,
                   const sim_thread* warp, float* matrix) {
  uint32_t words[MAX_ELEMENTS];
  size_t count = 0;
  for (uint32_t word = 0; word < table->words; word++) {
    for (uint32_t lane = 0; lane < self->lanes; lane++, count++) {
      words[(lane * table->words) + word] =
          sim_operand(&warp[lane], table->first_word + word);
    }
  }
  float values[MAX_ELEMENTS];
  widen(self->type, words, count, values);
  count *= elements_per_word(self->type);
  for (size_t i = 0; i < count; i++) matrix[table->index[i]] = values[i];
}

// NOLINTEND(clang-analyzer-core.uninitialized.Assign)

static void multiply(const instruction* self, const float* a, const float* b,
                     float* product) {
  typedef float quad __attribute__((vector_size(16), aligned(4), may_alias));
  for (size_t row = 0; row < self->m; row++) {
    for (size_t column = 0; column < self->n; column += COLUMNS_AT_ONCE) {
      quad sums[2] = {0};
      for (size_t i = 0; i < self->k; i++) {
        const quad* b_row = (const quad*)&b[(i * self->n) + column];
        sums[0] += a[(row * self->k) + i] * b_row[0];
        sums[1] += a[(row * self->k) + i] * b_row[1];
      }
      memcpy(&product[(row * self->n) + column], sums, sizeof sums);
    }
  }
}

static uint32_t accumulate(input_type type, bool saturate, uint32_t sum,
                           float product) {
  if (type != I8) return sim_bits_of_float(sim_float_from_bits(sum) + product);
  int64_t exact = (int64_t)(int32_t)sum + (int32_t)product;
  return saturate ? MAX(INT32_MIN, MIN(exact, INT32_MAX)) : exact;
}

static void run_multiply(sim_thread* warp, sim_lanes lanes) {
  (void)lanes;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, tabulate_all);
  uint32_t which = warp->modifier & TC_SIM_MODIFIER_VALUE;
  const instruction self = instructions[which];
  float a[MAX_ELEMENTS];
  float b[MAX_ELEMENTS];
  float product[MAX_ELEMENTS];
  gather(&self, &fragments[which][A], warp, a);
  gather(&self, &fragments[which][B], warp, b);
  multiply(&self, a, b, product);

  const fragment* c = &fragments[which][ACCUMULATOR];
  const uint16_t* index = c->index;
  const uint32_t first_word = c->first_word;
  const uint32_t words = c->words;
  bool saturate = warp->modifier & TC_SIM_SATURATE;
  for (sim_thread* thread = warp; thread < warp + self.lanes; thread++) {
    for (uint32_t word = 0; word < words; word++) {
      uint32_t sum = sim_operand(thread, first_word + word);
      sim_set_result(thread, word,
                     accumulate(self.type, saturate, sum, product[*index++]));
    }
  }
}

static sim_lanes whole_warp(sim_thread* thread) {
  return sim_lanes_below(thread->block->warp_size);
}

const sim_collective sim_multiply_matrix = {"a matrix multiplication",
                                            whole_warp, run_multiply};

// Each eight lanes give the row addresses of one 8 x 8 matrix of 16-bit values.
// Each quad of lanes receives a row of it, or a column if transposed.
static void run_load(sim_thread* warp, sim_lanes lanes) {
  (void)lanes;
  bool transpose = warp->modifier & TC_SIM_TRANSPOSE;
  uint32_t count = warp->modifier & TC_SIM_MODIFIER_VALUE;
  for (uint32_t matrix = 0; matrix < count; matrix++) {
    uint16_t rows[8][8];
    for (uint32_t row = 0; row < 8; row++) {
      sim_thread* thread = &warp[(8 * matrix) + row];
      uint64_t address = sim_address_operand(thread, 0);
      memcpy(rows[row], sim_load_for_warp(thread, address, sizeof *rows),
             sizeof *rows);
    }
    for (uint32_t lane = 0; lane < 32; lane++) {
      uint32_t quad = lane / 4;
      uint32_t pair = 2 * (lane % 4);
      uint32_t low = transpose ? rows[pair][quad] : rows[quad][pair];
      uint32_t high = transpose ? rows[pair + 1][quad] : rows[quad][pair + 1];
      sim_set_result(&warp[lane], matrix, low | (high << 16));
    }
  }
}

const sim_collective sim_load_matrix = {"ldmatrix", whole_warp, run_load};

// ldmatrix, stmatrix, mma.sync and MFMA.
//
// The lane layouts restate the PTX manual's "Matrix Fragments for mma" and the
// output of AMD's matrix instruction calculator. They must stay independent of
// the compiler's tables, or a mistake there would hide itself.
#include <pthread.h>
#include <string.h>

#include "access.h"
#include "instructions.h"
#include "numbers.h"
#include "scheduler.h"

enum { MAX_ELEMENTS = 32 * 32, COLUMNS_AT_ONCE = 8 };

typedef enum { A, B, ACCUMULATOR, OPERAND_COUNT } operand;

typedef struct {
  uint32_t row;
  uint32_t column;
} position;

// Computes a (m x k) * b (k x n) + c (m x n).
typedef struct instruction {
  uint32_t m, n, k;
  tc_sim_type type;
  uint32_t lanes;
  position (*locate)(const struct instruction* self, operand matrix,
                     uint32_t lane, uint32_t element);
} instruction;

static uint32_t elements_per_word(tc_sim_type type) {
  return 4 / sim_type_bytes(type);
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
    [TC_SIM_MMA_16X8X16_F16] = {16, 8, 16, TC_SIM_F16, 32, locate_mma},
    [TC_SIM_MMA_16X8X16_BF16] = {16, 8, 16, TC_SIM_BF16, 32, locate_mma},
    [TC_SIM_MMA_16X8X8_TF32] = {16, 8, 8, TC_SIM_TF32, 32, locate_mma},
    [TC_SIM_MMA_16X8X32_I8] = {16, 8, 32, TC_SIM_I8, 32, locate_mma},
    [TC_SIM_MFMA_16X16X4_F32] = {16, 16, 4, TC_SIM_F32, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X2_F32] = {32, 32, 2, TC_SIM_F32, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X16_F16] = {16, 16, 16, TC_SIM_F16, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X8_F16] = {32, 32, 8, TC_SIM_F16, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X16_BF16] = {16, 16, 16, TC_SIM_BF16, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X8_BF16] = {32, 32, 8, TC_SIM_BF16, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X32_I8] = {16, 16, 32, TC_SIM_I8, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X16_I8] = {32, 32, 16, TC_SIM_I8, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X16_I8] = {16, 16, 16, TC_SIM_I8, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X8_I8] = {32, 32, 8, TC_SIM_I8, 64, locate_mfma},
    [TC_SIM_MFMA_16X16X8_TF32] = {16, 16, 8, TC_SIM_TF32, 64, locate_mfma},
    [TC_SIM_MFMA_32X32X4_TF32] = {32, 32, 4, TC_SIM_TF32, 64, locate_mfma},
    [TC_SIM_MMA_16X8X32_E4M3] = {16, 8, 32, TC_SIM_E4M3, 32, locate_mma},
    [TC_SIM_MMA_16X8X32_E5M2] = {16, 8, 32, TC_SIM_E5M2, 32, locate_mma},
    [TC_SIM_MFMA_16X16X32_E4M3] = {16, 16, 32, TC_SIM_E4M3_FNUZ, 64,
                                   locate_mfma},
    [TC_SIM_MFMA_32X32X16_E4M3] = {32, 32, 16, TC_SIM_E4M3_FNUZ, 64,
                                   locate_mfma},
    [TC_SIM_MFMA_16X16X32_E5M2] = {16, 16, 32, TC_SIM_E5M2_FNUZ, 64,
                                   locate_mfma},
    [TC_SIM_MFMA_32X32X16_E5M2] = {32, 32, 16, TC_SIM_E5M2_FNUZ, 64,
                                   locate_mfma},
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

// The analyzer cannot see that the loops below fill what they go on to read.
// NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign)

// An input has at most four words in each lane.
static void gather(const instruction* self, tc_sim_type type,
                   const fragment* table, const sim_thread* threads,
                   float* matrix) {
  uint32_t words[MAX_ELEMENTS];
  size_t count = 0;
  uint32_t lane = 0;
  do {
    memcpy(
        words + count,
        threads[lane].registers.operands + (sizeof *words * table->first_word),
        sizeof(uint32_t[4]));
    count += table->words;
  } while (++lane < self->lanes);
  float values[MAX_ELEMENTS];
  sim_widen(type, words, count, values);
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

// The two 8-bit floats of a vendor are neighbours, the first an even number.
static tc_sim_type type_of_b(const instruction* self, uint32_t modifier) {
  return modifier & TC_SIM_MIXED ? self->type ^ 1 : self->type;
}

static void run_multiply(sim_warp* warp, sim_lanes lanes) {
  (void)lanes;
  sim_thread* threads = warp->threads;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, tabulate_all);
  uint32_t which = threads->modifier & TC_SIM_MODIFIER_VALUE;
  const instruction self = instructions[which];
  float a[MAX_ELEMENTS];
  float b[MAX_ELEMENTS];
  float product[MAX_ELEMENTS];
  gather(&self, self.type, &fragments[which][A], threads, a);
  gather(&self, type_of_b(&self, threads->modifier), &fragments[which][B],
         threads, b);
  multiply(&self, a, b, product);

  const fragment* c = &fragments[which][ACCUMULATOR];
  const uint16_t* index = c->index;
  const uint32_t first_word = c->first_word;
  const uint32_t words = c->words;
  bool saturate = threads->modifier & TC_SIM_SATURATE;
  for (sim_thread* thread = threads; thread < threads + self.lanes; thread++) {
    for (uint32_t word = 0; word < words; word++) {
      uint32_t sum = sim_operand(thread, first_word + word);
      sim_set_result(thread, word,
                     sim_accumulate(sim_is_integer(self.type), saturate, sum,
                                    product[*index++]));
    }
  }
}

const sim_collective sim_multiply_matrix = {"a matrix multiplication",
                                            sim_whole_warp, run_multiply};

// Each eight lanes give the row addresses of one 8 x 8 matrix of 16-bit values.
// Each quad of lanes holds a row of it, or a column if transposed.
static void run_transfer(sim_warp* warp, sim_lanes lanes) {
  (void)lanes;
  sim_thread* threads = warp->threads;
  bool stores = threads->opcode == TC_SIM_STORE_MATRIX;
  bool transpose = threads->modifier & TC_SIM_TRANSPOSE;
  size_t count = threads->modifier & TC_SIM_MODIFIER_VALUE;
  for (size_t matrix = 0; matrix < count; matrix++) {
    uint16_t* rows[8];
    for (size_t row = 0; row < 8; row++) {
      sim_thread* thread = &threads[(8 * matrix) + row];
      rows[row] =
          (uint16_t*)sim_access_for_warp(thread, stores ? SIM_WRITE : SIM_READ,
                                         sim_address_operand(thread, 0));
    }
    for (size_t lane = 0; lane < 32; lane++) {
      size_t quad = lane / 4;
      size_t pair = 2 * (lane % 4);
      uint16_t* low = transpose ? &rows[pair][quad] : &rows[quad][pair];
      uint16_t* high = transpose ? &rows[pair + 1][quad] : low + 1;
      if (stores) {
        uint32_t word = sim_operand(&threads[lane], 2 + matrix);
        *low = word;
        *high = word >> 16;
      } else {
        sim_set_result(&threads[lane], matrix, *low | ((uint32_t)*high << 16));
      }
    }
  }
}

const sim_collective sim_load_matrix = {"ldmatrix", sim_whole_warp,
                                        run_transfer};
const sim_collective sim_store_matrix = {"stmatrix", sim_whole_warp,
                                         run_transfer};

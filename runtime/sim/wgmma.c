// wgmma, after the PTX manual's "Asynchronous Warpgroup Level Matrix
// Multiply-Accumulate Instructions".
//
// Each warp computes its 16 rows at once, but the shared operands count as
// being read until a wait. One warp's wait then speaks for the warpgroup.
#include "access.h"
#include "instructions.h"
#include "numbers.h"
#include "scheduler.h"
#include "tensor_map.h"

enum {
  ROWS = 16,
  MAX_COLUMNS = 256,
  DEPTH_BYTES = 32,
  CHUNKS_PER_ROW = DEPTH_BYTES / SIM_CHUNK_BYTES,
  CORE_ROWS = 8,
  // The operands' words.
  ACCUMULATE = 0,
  B_DESCRIPTOR = 1,
  A_OPERAND = 3,
};

typedef struct {
  uint32_t start;
  uint32_t leading_bytes;
  uint32_t stride_bytes;
  uint32_t pattern_start;  // of the swizzle, within 1024 bytes
  uint32_t swizzle_bytes;
} descriptor;

// Element (i, k), with i along M or N, is values[i * across + k * along].
typedef struct {
  float values[MAX_COLUMNS * DEPTH_BYTES];
  size_t across;
  size_t along;
} operand;

static descriptor read_descriptor(const sim_warp* warp, size_t word) {
  uint64_t bits = sim_address_operand(warp->threads, word);
  for (int lane = 1; lane < 32; lane++) {
    if (sim_address_operand(&warp->threads[lane], word) == bits) continue;
    sim_illegal(&warp->threads[lane],
                "wgmma's descriptor differs from lane 0's");
  }
  uint32_t mode = bits >> 62;
  return (descriptor){.start = (bits & 0x3fff) << 4,
                      .leading_bytes = ((bits >> 16) & 0x3fff) << 4,
                      .stride_bytes = ((bits >> 32) & 0x3fff) << 4,
                      .pattern_start = ((bits >> 49) & 7) << 7,
                      .swizzle_bytes = mode ? 256 >> mode : 0};
}

// The manual's canonical layouts. A line runs along the contiguous axis: K, or
// M or N if `transposed`. Eight lines of one chunk make a core matrix.
static inline uint32_t chunk_address(const descriptor* d, bool transposed,
                                     uint32_t line, uint32_t chunk) {
  uint32_t span = d->swizzle_bytes ? d->swizzle_bytes : SIM_CHUNK_BYTES;
  bool exchanged = transposed && !d->swizzle_bytes;
  uint32_t next_lines = exchanged ? d->leading_bytes : d->stride_bytes;
  uint32_t next_span = exchanged ? d->stride_bytes : d->leading_bytes;
  uint32_t along = chunk * SIM_CHUNK_BYTES;
  uint32_t address = d->start + (line / CORE_ROWS * next_lines) +
                     (line % CORE_ROWS * span) + (along & (span - 1)) +
                     ((along >> __builtin_ctz(span)) * next_span);
  return sim_swizzle(address - d->pattern_start, d->swizzle_bytes) +
         d->pattern_start;
}

static sim_warpgroup* warpgroup_of(const sim_warp* warp) {
  return &warp->block->warpgroups[warp->index / SIM_WARPGROUP_WARPS];
}

// Reads `count` rows of A or columns of B, from number `first` on.
static void read_shared(sim_warp* warp, size_t word, tc_sim_type type,
                        bool transposed, uint32_t first, uint32_t count,
                        operand* out) {
  descriptor d = read_descriptor(warp, word);
  uint32_t depth = DEPTH_BYTES / sim_type_bytes(type);
  uint32_t per_chunk = depth / CHUNKS_PER_ROW;
  uint32_t lines = transposed ? depth : count;
  uint32_t chunks = transposed ? count / per_chunk : CHUNKS_PER_ROW;
  uint32_t addresses[MAX_COLUMNS * CHUNKS_PER_ROW] = {0};
  size_t total = 0;
  for (uint32_t line = 0; line < lines; line++) {
    for (uint32_t chunk = 0; chunk < chunks; chunk++) {
      addresses[total++] =
          transposed
              ? chunk_address(&d, true, line, (first / per_chunk) + chunk)
              : chunk_address(&d, false, first + line, chunk);
    }
  }
  sim_stamp stamp = {warp->wgmma.committed + 1, warpgroup_of(warp)->agent,
                     SIM_SEVERAL_LANES, SIM_WGMMA_READ};
  uint32_t words[MAX_COLUMNS * DEPTH_BYTES / 4];
  sim_read_chunks_as(warp->threads, stamp, addresses, total, (uint8_t*)words);
  sim_widen(type, words, total * SIM_CHUNK_BYTES / 4, out->values);
  out->across = transposed ? 1 : depth;
  out->along = transposed ? count : 1;
}

// A quad of lanes holds neighbouring words along K. The words alternate between
// the upper and the lower eight rows before they move on along K.
static void read_registers(const sim_warp* warp, tc_sim_type type,
                           operand* out) {
  uint32_t words[ROWS][DEPTH_BYTES / 4];
  for (uint32_t lane = 0; lane < 32; lane++) {
    for (uint32_t word = 0; word < 4; word++) {
      words[(lane / 4) + (8 * (word % 2))][(lane % 4) + (4 * (word / 2))] =
          sim_operand(&warp->threads[lane], A_OPERAND + word);
    }
  }
  sim_widen(type, (const uint32_t*)words, sizeof words / 4, out->values);
  out->across = DEPTH_BYTES / sim_type_bytes(type);
  out->along = 1;
}

// product[n][m]. The products of these types are exact, fused or not.
__attribute__((target_clones("avx2", "default"))) static void multiply(
    const operand* a, float sign, const operand* b, size_t columns,
    size_t depth, float product[][ROWS]) {
  typedef float half_column
      __attribute__((vector_size(2 * ROWS), aligned(4), may_alias));
  float a_columns[DEPTH_BYTES][ROWS];
  for (size_t k = 0; k < depth; k++) {
    for (size_t m = 0; m < ROWS; m++) {
      a_columns[k][m] = sign * a->values[(m * a->across) + (k * a->along)];
    }
  }
  for (size_t n = 0; n < columns; n += 4) {
    half_column sums[4][2] = {0};
    for (size_t k = 0; k < depth; k++) {
      const half_column* column = (const half_column*)a_columns[k];
      for (size_t i = 0; i < 4; i++) {
        float factor = b->values[((n + i) * b->across) + (k * b->along)];
        sums[i][0] += column[0] * factor;
        sums[i][1] += column[1] * factor;
      }
    }
    memcpy(product[n], sums, sizeof sums);
  }
}

// In each eight columns, a lane has two neighbours in a row of the upper eight
// and two in one of the lower.
static void accumulate(sim_thread* thread, bool integer, size_t columns,
                       float product[][ROWS]) {
  uint32_t* sums = thread->registers.accumulators;
  if (!sim_operand(thread, ACCUMULATE)) memset(sums, 0, 2 * columns);
  bool saturate = thread->modifier & TC_SIM_SATURATE;
  size_t row = thread->lane / 4;
  for (size_t n = (size_t)2 * (thread->lane % 4); n < columns; n += 8) {
    for (size_t i = 0; i < 4; i++, sums++) {
      *sums = sim_accumulate(integer, saturate, *sums,
                             product[n + (i % 2)][row + (8 * (i / 2))]);
    }
  }
}

static void join_warpgroup(sim_warp* warp) {
  sim_block* block = warp->block;
  uint32_t first = (warp->index - (warp->index % SIM_WARPGROUP_WARPS)) * 32;
  if (first + (SIM_WARPGROUP_WARPS * 32) > block->thread_count) {
    sim_illegal(warp->threads, "wgmma in a warpgroup of %u threads",
                block->thread_count - first);
  }
  if (!warp->wgmma.fenced) {
    sim_illegal(warp->threads, "a warp's first wgmma follows no wgmma.fence");
  }
  sim_warpgroup* group = warpgroup_of(warp);
  if (group->agent) return;
  group->agent = sim_new_agent(block, SIM_TENSOR_CORES, first);
  group->clock = sim_new_clock(warp->threads);
}

static void run_wgmma(sim_warp* warp, sim_lanes lanes) {
  (void)lanes;
  join_warpgroup(warp);
  uint32_t modifier = warp->threads->modifier;
  uint32_t columns = 8 * (modifier & TC_SIM_MODIFIER_VALUE);
  tc_sim_type a_type =
      (modifier >> TC_SIM_WGMMA_A_TYPE_SHIFT) & TC_SIM_WGMMA_TYPE_MASK;
  tc_sim_type b_type =
      (modifier >> TC_SIM_WGMMA_B_TYPE_SHIFT) & TC_SIM_WGMMA_TYPE_MASK;
  operand a;
  operand b;
  if (modifier & TC_SIM_WGMMA_A_IN_REGISTERS) {
    read_registers(warp, a_type, &a);
    warp->wgmma.read_registers = true;
  } else {
    read_shared(warp, A_OPERAND, a_type, modifier & TC_SIM_WGMMA_TRANSPOSE_A,
                warp->index % SIM_WARPGROUP_WARPS * ROWS, ROWS, &a);
  }
  read_shared(warp, B_DESCRIPTOR, b_type, modifier & TC_SIM_TRANSPOSE, 0,
              columns, &b);
  float product[MAX_COLUMNS][ROWS];
  multiply(&a, modifier & TC_SIM_WGMMA_NEGATE ? -1 : 1, &b, columns,
           DEPTH_BYTES / sim_type_bytes(a_type), product);
  for (int lane = 0; lane < 32; lane++) {
    accumulate(&warp->threads[lane], sim_is_integer(a_type), columns, product);
    sim_set_result(&warp->threads[lane], 0, warp->wgmma.committed + 1);
  }
}

const sim_collective sim_wgmma = {"wgmma", sim_whole_warp, run_wgmma};

void sim_wgmma_fence(sim_thread* thread) { thread->warp->wgmma.fenced = true; }

// A wgmma cannot end before each warp has loaded the registers that it reads.
static void run_commit(sim_warp* warp, sim_lanes lanes) {
  (void)lanes;
  if (warp->wgmma.read_registers) sim_release(warp, warpgroup_of(warp)->clock);
  warp->wgmma.read_registers = false;
  warp->wgmma.committed++;
}

const sim_collective sim_wgmma_commit = {"wgmma.commit_group", sim_whole_warp,
                                         run_commit};

static uint32_t awaited_group(const sim_thread* thread) {
  return thread->warp->wgmma.committed - sim_operand(thread, 0);
}

static const sim_warp* find_latecomer(const sim_thread* thread) {
  const sim_warp* first =
      thread->warp - (thread->warp->index % SIM_WARPGROUP_WARPS);
  for (int i = 0; i < SIM_WARPGROUP_WARPS; i++) {
    if (first[i].wgmma.committed < awaited_group(thread)) return &first[i];
  }
  return NULL;
}

static bool try_wait(sim_thread* thread) {
  if (find_latecomer(thread)) return false;
  sim_warp* warp = thread->warp;
  warp->wgmma.completed = awaited_group(thread);
  sim_acquire(warp, warpgroup_of(warp)->clock);
  sim_clock_learn(warp->clock, warpgroup_of(warp)->agent,
                  warp->wgmma.completed);
  return true;
}

static sim_phrase describe_wait(const sim_thread* thread) {
  return sim_say("wgmma group %u, which warp %u has not committed",
                 awaited_group(thread), find_latecomer(thread)->index);
}

static void run_wait(sim_warp* warp, sim_lanes lanes) {
  static const sim_wait wait = {try_wait, describe_wait, .whole_warp = true};
  uint32_t in_flight = warp->wgmma.committed - warp->wgmma.completed;
  if (warpgroup_of(warp)->agent && in_flight > sim_operand(warp->threads, 0)) {
    sim_suspend(warp, lanes, &wait);
  }
}

const sim_collective sim_wgmma_wait = {"wgmma.wait_group", sim_whole_warp,
                                       run_wait};

void sim_wgmma_use(sim_thread* thread) {
  uint32_t group = sim_operand(thread, 0);
  if (group <= thread->warp->wgmma.completed) return;
  sim_fault(thread, SIM_LAUNCH_FAILED, "accumulator in flight",
            "it reads a result of wgmma group %u, and has waited for %u of the "
            "%u committed",
            group, thread->warp->wgmma.completed,
            thread->warp->wgmma.committed);
}

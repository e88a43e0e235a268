// Runs one block at a time, its threads as fibers.
//
// Warps take turns from barrier to barrier. Within a warp, each lane runs until
// it must wait; when all wait, a collective that they agree on is carried out.
#ifndef TC_RUNTIME_SIM_BLOCK_H_
#define TC_RUNTIME_SIM_BLOCK_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "fiber.h"
#include "launch.h"
#include "status.h"
#include "tc/simulator_abi.h"

typedef struct sim_block sim_block;
typedef struct sim_thread sim_thread;
typedef struct sim_counters sim_counters;

// A set of a warp's lanes, one bit each.
typedef uint64_t sim_lanes;

// An instruction that lanes of a warp execute together.
typedef struct {
  const char* name;
  // The lanes that must be at the same site before `thread` can go on.
  sim_lanes (*partners)(sim_thread* thread);
  // Computes the results of `lanes`, which index `warp`.
  void (*run)(sim_thread* warp, sim_lanes lanes);
} sim_collective;

// A thread's asynchronous copies in flight, oldest first.
typedef struct {
  struct sim_copy* copies;
  size_t count;
  size_t capacity;
  uint64_t committed_groups;
} sim_copy_queue;

struct sim_thread {
  tc_sim_registers registers;  // first: kernels know a thread by this address
  sim_fiber fiber;
  sim_block* block;
  uint32_t index;  // in the block
  uint32_t lane;
  // The latest instruction.
  uint32_t opcode;
  uint32_t modifier;
  uint32_t site;
  const sim_collective* collective;
  sim_copy_queue copy_queue;
};

struct sim_block {
  // Set for a launch.
  const sim_launch* launch;
  uint32_t warp_size;
  uint32_t thread_count;
  uint64_t shared_bytes;
  double timeout_seconds;
  sim_thread* threads;
  uint8_t* shared_memory;
  uint16_t* shared_history;  // a cell for each byte
  uint8_t* private_memory;
  sim_counters* counters;  // NULL unless counting

  // The block being run.
  uint64_t index;
  uint32_t id[3];
  uint64_t iterations;
  double deadline;
  sim_fiber caller;
  sim_fiber scheduler;
  sim_status status;
  char report[SIM_MESSAGE_SIZE];

  // The warp being run.
  sim_thread* warp;
  sim_lanes present;  // all but the missing lanes of a partial warp
  sim_lanes runnable;
  sim_lanes at_collective;
  sim_lanes exited;
};

// Readies a zeroed or used `block` for `launch`; false if memory runs out.
bool sim_block_prepare(sim_block* block, const sim_launch* launch,
                       double timeout_seconds, bool counting);

// Runs the grid's block number `index`. After a fault, returns false with
// `status` and `report` set.
bool sim_block_run(sim_block* block, uint64_t index);

// Leaves `block` zeroed.
void sim_block_destroy(sim_block* block);

// The rest is for instructions, which run inside sim_block_run.

void sim_wait_at_barrier(sim_thread* thread);
void sim_wait_at_collective(sim_thread* thread,
                            const sim_collective* collective);

// Abandons the block with a report of the given kind.
_Noreturn void sim_fault(const sim_thread* thread, sim_status status,
                         const char* kind, const char* format, ...)
    __attribute__((format(printf, 4, 5), cold));

uint32_t sim_thread_id(const sim_thread* thread, uint32_t axis);

// "thread (x, y, z)", for reports.
typedef struct {
  char text[48];
} sim_thread_name;
sim_thread_name sim_name_thread(const sim_thread* thread);

static inline uint32_t sim_first_lane(sim_lanes lanes) {
  return __builtin_ctzll(lanes);
}

static inline sim_lanes sim_lanes_below(uint32_t lane) {
  return lane < SIM_MAX_LANES ? ((sim_lanes)1 << lane) - 1 : ~(sim_lanes)0;
}

// Operands and results are indexed in 4-byte words.
static inline uint32_t sim_operand(const sim_thread* thread, size_t word) {
  uint32_t value;
  memcpy(&value, &thread->registers.operands[4 * word], sizeof value);
  return value;
}

static inline uint64_t sim_address_operand(const sim_thread* thread,
                                           size_t word) {
  uint64_t value;
  memcpy(&value, &thread->registers.operands[4 * word], sizeof value);
  return value;
}

static inline void sim_set_result(sim_thread* thread, size_t word,
                                  uint32_t value) {
  memcpy(&thread->registers.results[4 * word], &value, sizeof value);
}

static inline float sim_float_from_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline uint32_t sim_bits_of_float(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

#endif  // TC_RUNTIME_SIM_BLOCK_H_

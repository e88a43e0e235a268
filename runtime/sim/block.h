// The state of a running cluster: its blocks, their warps and their threads,
// which are fibers. A kernel that declares no cluster has one block in each.
#ifndef TC_RUNTIME_SIM_BLOCK_H_
#define TC_RUNTIME_SIM_BLOCK_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "clocks.h"
#include "fiber.h"
#include "history.h"
#include "launch.h"
#include "status.h"
#include "tc/simulator_abi.h"

enum {
  SIM_MAX_WARPS = SIM_MAX_THREADS / 32,
  SIM_WARPGROUP_WARPS = 4,
  SIM_NAMED_BARRIERS = 16,
  SIM_MAX_MBARRIERS = 256,
};

typedef struct sim_cluster sim_cluster;
typedef struct sim_block sim_block;
typedef struct sim_warp sim_warp;
typedef struct sim_thread sim_thread;
typedef struct sim_counters sim_counters;

// A set of a warp's lanes, one bit each.
typedef uint64_t sim_lanes;

// An instruction that lanes of a warp execute together.
typedef struct {
  const char* name;
  // The lanes that must be at the same site before `thread` can go on.
  sim_lanes (*partners)(sim_thread* thread);
  // Computes the results of `lanes`, or suspends them.
  void (*run)(sim_warp* warp, sim_lanes lanes);
} sim_collective;

// A part of a report.
typedef struct {
  char text[200];
} sim_phrase;

// What a suspended thread waits for.
typedef struct {
  // Finishes the instruction if it can. NULL if another thread will resume it.
  bool (*try_finish)(sim_thread* thread);
  sim_phrase (*describe)(const sim_thread* thread);
  bool whole_warp;  // one lane's try_finish stands for all
  bool may_time_out;
} sim_wait;

// A thread's asynchronous copies in flight, oldest first.
typedef struct {
  struct sim_copy* copies;
  size_t count;
  size_t capacity;
  uint64_t committed_groups;
} sim_copy_queue;

// The buffer resources that a thread has made.
typedef struct {
  struct sim_buffer* buffers;
  size_t count;
  size_t capacity;
} sim_buffer_table;

// A write that races with another, and is a fault unless it changes nothing.
typedef struct {
  uint64_t address;
  uint32_t size;  // 0 if there is none
  sim_stamp other;
  uint8_t old_bytes[64];
  uint8_t new_bytes[64];
} sim_rewrite;

struct sim_thread {
  tc_sim_registers registers;  // first: kernels know a thread by this address
  sim_fiber fiber;
  sim_block* block;
  sim_warp* warp;
  uint32_t index;  // in the block
  uint32_t lane;
  // The latest instruction.
  uint32_t opcode;
  uint32_t modifier;
  uint32_t site;
  const sim_collective* collective;
  const sim_wait* wait;
  struct sim_mbarrier* mbarrier;
  bool failed_last_test;  // of an mbarrier
  sim_copy_queue copy_queue;
  sim_buffer_table buffer_table;
  uint32_t bulk_agent;  // 0 until its first bulk store
  uint32_t bulk_groups;
  sim_rewrite rewrite;
};

struct sim_warp {
  sim_thread* threads;
  sim_block* block;
  uint32_t index;     // in the block
  sim_lanes present;  // all but the missing lanes of a partial warp
  sim_lanes runnable;
  sim_lanes at_collective;
  sim_lanes suspended;
  sim_lanes exited;
  uint32_t agent;
  uint32_t time;
  sim_clock* clock;
  uint32_t cluster_arrivals;
  uint32_t cluster_waits;
  uint32_t register_count;  // of each thread; 0 until setmaxnreg
  struct {
    bool fenced;
    bool read_registers;  // in the open group
    uint32_t committed;
    uint32_t completed;
  } wgmma;
};

typedef struct {
  uint32_t arrived;  // threads
  uint32_t expected;
  uint32_t arrived_warps;  // one bit each
  uint32_t waiting_warps;
  const sim_thread* first;
  sim_clock* clock;
} sim_named_barrier;

typedef struct sim_mbarrier {
  sim_block* block;
  uint32_t offset;  // in shared memory
  uint32_t agent;
  sim_stamp initialized;
  bool published;  // to the cluster, by a fence or a release
  uint32_t count;
  uint32_t pending;
  int64_t expected_bytes;
  int64_t loaded_bytes;
  // The agent's time is the number of phases that have completed, including
  // those before the latest initialization.
  uint32_t time;
  uint32_t initial_time;
  sim_clock* arrivals;
  sim_clock* completed;
} sim_mbarrier;

typedef struct {
  uint32_t agent;  // 0 until its first wgmma
  sim_clock* clock;
} sim_warpgroup;

struct sim_block {
  // Set for a launch.
  sim_cluster* cluster;
  const sim_launch* launch;
  uint32_t rank;
  uint32_t warp_size;
  uint32_t thread_count;
  uint32_t warp_count;
  uint64_t shared_bytes;
  sim_thread* threads;
  uint8_t* shared_memory;
  sim_history history;
  uint8_t* private_memory;
  sim_counters* counters;  // the cluster's

  // Set for each run.
  uint32_t id[3];
  sim_warp warps[SIM_MAX_WARPS];
  sim_warpgroup warpgroups[SIM_MAX_WARPS / SIM_WARPGROUP_WARPS];
  sim_named_barrier barriers[SIM_NAMED_BARRIERS];
  uint32_t spare_registers;  // for each lane of a warp
  // What other blocks and asynchronous units have done to its shared memory.
  sim_clock* visitors;
  uint32_t mbarrier_count;
  sim_mbarrier mbarriers[SIM_MAX_MBARRIERS];
};

struct sim_cluster {
  // Set for a launch.
  const sim_launch* launch;
  uint32_t block_count;
  double timeout_seconds;
  sim_counters* counters;  // NULL unless counting
  sim_block blocks[SIM_MAX_CLUSTER_BLOCKS];

  // Set for each run.
  uint64_t index;
  uint64_t iterations;
  double deadline;
  uint32_t idle_timeouts;  // since a barrier last changed
  sim_timeline timeline;
  sim_clock* barrier_clocks[2];  // of even and odd phases
  sim_fiber caller;
  sim_fiber scheduler;
  sim_status status;
  char report[SIM_MESSAGE_SIZE];
};

// Readies a zeroed or used `cluster` for `launch`; false if memory runs out.
bool sim_cluster_prepare(sim_cluster* cluster, const sim_launch* launch,
                         double timeout_seconds, bool counting);

// Runs the grid's cluster number `index`. After a fault, returns false with
// `status` and `report` set.
bool sim_cluster_run(sim_cluster* cluster, uint64_t index);

// Frees what `cluster` owns, and `cluster`, which may be NULL.
void sim_cluster_destroy(sim_cluster* cluster);

// The rest is for instructions, which run inside sim_cluster_run.

// Abandons the cluster with a report of the given kind.
_Noreturn void sim_fault(const sim_thread* thread, sim_status status,
                         const char* kind, const char* format, ...)
    __attribute__((format(printf, 4, 5), cold));

#define sim_illegal(thread, ...) \
  sim_fault(thread, SIM_ILLEGAL_INSTRUCTION, "illegal instruction", __VA_ARGS__)

sim_phrase sim_say(const char* format, ...)
    __attribute__((format(printf, 1, 2)));

// "thread (x, y, z)".
sim_phrase sim_name_thread(const sim_thread* thread);

uint32_t sim_thread_id(const sim_thread* thread, uint32_t axis);

// These last as long as the run. The agent belongs to `block`.
sim_clock* sim_new_clock(const sim_thread* thread);
uint32_t sim_new_agent(const sim_block* block, sim_agent_kind kind,
                       uint32_t number);

// Orders all that `warp` has done or seen before whoever acquires `clock`.
void sim_release(sim_warp* warp, sim_clock* clock);
void sim_acquire(sim_warp* warp, const sim_clock* clock);

// Returns `items`, or a larger copy, with room for one more than `count`.
void* sim_make_room(const sim_thread* thread, void* items, size_t count,
                    size_t* capacity, size_t item_size);

static inline sim_stamp sim_stamp_now(const sim_thread* thread,
                                      sim_access_kind kind) {
  return (sim_stamp){thread->warp->time, thread->warp->agent, thread->lane,
                     kind};
}

static inline sim_visit sim_visit_by(const sim_thread* thread,
                                     sim_stamp stamp) {
  return (sim_visit){stamp, thread->warp->clock, thread->warp->agent,
                     thread->lane};
}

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

static inline void sim_set_wide_result(sim_thread* thread, uint64_t value) {
  memcpy(thread->registers.results, &value, sizeof value);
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

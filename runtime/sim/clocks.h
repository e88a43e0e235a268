// Vector clocks, which say what is ordered before what.
//
// An agent is whatever accesses shared memory on a time line of its own. A
// warp's time advances whenever it publishes its past. An asynchronous unit's
// time is the number of the group or phase that its accesses belong to, and
// becomes known through the wait for that.
#ifndef TC_RUNTIME_SIM_CLOCKS_H_
#define TC_RUNTIME_SIM_CLOCKS_H_

#include <stdbool.h>
#include <stdint.h>

enum { SIM_MAX_AGENTS = 2048 };

typedef enum {
  SIM_WARP,
  SIM_TENSOR_CORES,  // of a warpgroup
  SIM_BULK_STORES,   // of a thread
  SIM_MBARRIER,      // with the loads that complete on it
} sim_agent_kind;

typedef struct {
  sim_agent_kind kind;
  uint32_t rank;    // of its block in the cluster
  uint32_t number;  // its first thread, or an mbarrier's shared offset
} sim_agent;

typedef struct sim_clock {
  struct sim_clock* next;
  struct {
    uint32_t known;   // the agent's accesses up to this time are in the past
    uint32_t fenced;  // and these have been through a proxy fence since
  } of[SIM_MAX_AGENTS];
} sim_clock;

// The agents and clocks of one cluster. It starts zeroed.
typedef struct {
  sim_agent agents[SIM_MAX_AGENTS];
  uint32_t agent_count;
  sim_clock* used;
  sim_clock* spare;
} sim_timeline;

// A zeroed clock that lasts until the reset, or NULL if memory runs out.
sim_clock* sim_timeline_new_clock(sim_timeline* timeline);
void sim_timeline_reset(sim_timeline* timeline);
void sim_timeline_destroy(sim_timeline* timeline);

void sim_clock_join(const sim_timeline* timeline, sim_clock* into,
                    const sim_clock* other);
void sim_clock_clear(const sim_timeline* timeline, sim_clock* clock);

static inline void sim_clock_learn(sim_clock* clock, uint32_t agent,
                                   uint32_t time) {
  if (clock->of[agent].known < time) clock->of[agent].known = time;
}

#endif  // TC_RUNTIME_SIM_CLOCKS_H_

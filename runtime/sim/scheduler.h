// Gives the warps of a cluster their turns, each until it can go no further.
// Within a warp, each lane runs until it must wait; when all wait, a collective
// that they agree on is carried out.
#ifndef TC_RUNTIME_SIM_SCHEDULER_H_
#define TC_RUNTIME_SIM_SCHEDULER_H_

#include "block.h"

// A thread's fiber starts here.
void sim_run_thread(void* argument);

// Returns when every thread has exited.
void sim_schedule(sim_cluster* cluster);

// For a running thread.
void sim_wait_at_collective(sim_thread* thread,
                            const sim_collective* collective);
void sim_wait_until(sim_thread* thread, const sim_wait* wait);

// For a collective.
void sim_suspend(sim_warp* warp, sim_lanes lanes, const sim_wait* wait);
void sim_resume(sim_warp* warp, sim_lanes lanes);

// The usual partners.
sim_lanes sim_whole_warp(sim_thread* thread);
sim_lanes sim_live_lanes(sim_thread* thread);
sim_lanes sim_live_lanes_of_mask(sim_thread* thread);  // its first operand
sim_lanes sim_no_partners(sim_thread* thread);

#endif  // TC_RUNTIME_SIM_SCHEDULER_H_

// Checks a kernel's memory accesses and finds the host memory behind them.
#ifndef TC_RUNTIME_SIM_ACCESS_H_
#define TC_RUNTIME_SIM_ACCESS_H_

#include <stdint.h>

#include "block.h"
#include "tc/simulator_abi.h"

tc_sim_access sim_load;
tc_sim_access sim_store;
tc_sim_access sim_atomic;

// A read of shared memory whose bytes go to several lanes.
const uint8_t* sim_load_for_warp(sim_thread* thread, uint64_t address,
                                 uint32_t size);

// Claims shared memory for an asynchronous copy. Any access to it is a fault
// until the copy ends, which then counts as a write by `thread`.
uint8_t* sim_begin_async_store(sim_thread* thread, uint64_t address,
                               uint32_t size);
void sim_end_async_store(sim_thread* thread, const uint8_t* data,
                         uint32_t size);

// At a barrier: no later access races with an earlier one.
void sim_order_shared_accesses(sim_block* block);

// At a block's start: nothing is written.
void sim_forget_shared_accesses(sim_block* block);

#endif  // TC_RUNTIME_SIM_ACCESS_H_

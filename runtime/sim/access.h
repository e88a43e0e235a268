// Checks a kernel's memory accesses and finds the host memory behind them.
#ifndef TC_RUNTIME_SIM_ACCESS_H_
#define TC_RUNTIME_SIM_ACCESS_H_

#include <stdint.h>

#include "block.h"
#include "tc/simulator_abi.h"

enum { SIM_CHUNK_BYTES = 16 };

tc_sim_access sim_load;
tc_sim_access sim_store;
tc_sim_access sim_atomic;

// For a thread whose `rewrite` is pending, once the kernel has carried it out.
void sim_check_rewrite(sim_thread* thread);

// A row of ldmatrix or stmatrix, whose bytes belong to several lanes.
uint8_t* sim_access_for_warp(sim_thread* thread, sim_access_kind kind,
                             uint64_t address);

// One instruction's access to global memory, however little it is aligned.
uint8_t* sim_access_global(sim_thread* thread, sim_access_kind kind,
                           uint64_t address, uint32_t size, uint32_t alignment);

// A bulk copy's access to global memory, which is no warp's request.
uint8_t* sim_access_global_in_bulk(sim_thread* thread, sim_access_kind kind,
                                   uint64_t address, uint64_t size);

// The copy engine's read of a descriptor, in any memory that can hold one.
const void* sim_read_descriptor(sim_thread* thread, uint64_t address,
                                uint32_t size, uint32_t alignment);

// Claims shared memory for an asynchronous copy. Any access to it is a fault
// until the copy ends, which then counts as a write by `thread`.
uint8_t* sim_begin_async_store(sim_thread* thread, uint64_t address,
                               uint32_t size);
void sim_end_async_store(sim_thread* thread, const uint8_t* data,
                         uint32_t size);

// An access to shared memory that `thread` sets going, by the stamp's agent.
uint8_t* sim_access_shared_as(sim_thread* thread, sim_stamp stamp,
                              uint64_t address, uint64_t size,
                              uint32_t alignment);

// The same for wgmma's reads, of which it has only the low 18 address bits.
// Each `addresses[i]` gives SIM_CHUNK_BYTES of `out`.
void sim_read_chunks_as(sim_thread* thread, sim_stamp stamp,
                        const uint32_t* addresses, size_t count, uint8_t* out);

typedef struct {
  sim_block* block;
  uint32_t offset;
} sim_shared_place;

// Checks the bounds and alignment of an mbarrier's address.
sim_shared_place sim_locate_mbarrier(sim_thread* thread, uint64_t address);

// mapa: the same place in the shared memory of another block of the cluster.
uint64_t sim_map_address(const sim_thread* thread, uint64_t address,
                         uint32_t rank);

// Notes that `block` must outlive the stamped access.
void sim_add_visitor(sim_block* block, sim_stamp stamp);

// For a block whose threads have all exited.
void sim_check_visitors_left(const sim_block* block);

#endif  // TC_RUNTIME_SIM_ACCESS_H_

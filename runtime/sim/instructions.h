// The instructions that kernels call, other than plain memory accesses.
#ifndef TC_RUNTIME_SIM_INSTRUCTIONS_H_
#define TC_RUNTIME_SIM_INSTRUCTIONS_H_

#include <stdint.h>

#include "block.h"
#include "tc/simulator_abi.h"

void sim_execute(tc_sim_registers* registers, uint32_t opcode,
                 uint32_t modifier, uint32_t site);

// arithmetic.c
void sim_math(sim_thread* thread);
void sim_convert(sim_thread* thread);
void sim_permute_bytes(sim_thread* thread);

// async_copy.c
void sim_copy_async(sim_thread* thread);
void sim_copy_commit(sim_thread* thread);
void sim_copy_wait(sim_thread* thread);
void sim_copy_land_all(sim_thread* thread);
void sim_wait_for_counters(sim_thread* thread);
// The bytes past `source_size` become zeros.
void sim_copy_start(sim_thread* thread, uint64_t to, uint32_t size,
                    const uint8_t* from, uint32_t source_size);

// barriers.c
extern const sim_collective sim_barrier;
extern const sim_collective sim_warp_barrier;
extern const sim_collective sim_cluster_arrive;
extern const sim_collective sim_cluster_wait;
void sim_proxy_fence(sim_thread* thread);
_Noreturn void sim_report_divergent_barrier(const sim_thread* waiter,
                                            const sim_thread* other);
// Faults if a barrier of the whole block waits for a warp that has exited.
void sim_check_barriers_complete(const sim_block* block);

// buffers.c
void sim_make_buffer(sim_thread* thread);
void sim_buffer_load(sim_thread* thread);
void sim_buffer_store(sim_thread* thread);
void sim_buffer_to_shared(sim_thread* thread);
void sim_global_to_shared(sim_thread* thread);

// bulk_copy.c
void sim_tensor_load(sim_thread* thread);
void sim_tensor_store(sim_thread* thread);
void sim_bulk_load(sim_thread* thread);
void sim_bulk_store(sim_thread* thread);
void sim_bulk_commit(sim_thread* thread);
void sim_bulk_wait(sim_thread* thread);

// matrix.c
extern const sim_collective sim_load_matrix;
extern const sim_collective sim_store_matrix;
extern const sim_collective sim_multiply_matrix;

// mbarrier.c
void sim_mbarrier_init(sim_thread* thread);
void sim_mbarrier_publish(sim_thread* thread);
void sim_mbarrier_invalidate(sim_thread* thread);
void sim_mbarrier_arrive(sim_thread* thread);
void sim_mbarrier_arrive_after_copies(sim_thread* thread);
void sim_mbarrier_expect(sim_thread* thread);
void sim_mbarrier_test(sim_thread* thread);
void sim_mbarrier_wait(sim_thread* thread);
// Counts a bulk load's bytes, and returns the stamp for its writes.
sim_stamp sim_mbarrier_add_load(sim_thread* thread, uint64_t address,
                                uint64_t bytes);

// registers.c
extern const sim_collective sim_set_registers;

// shuffle.c
extern const sim_collective sim_shuffle;
extern const sim_collective sim_wave_shuffle;
extern const sim_collective sim_read_first_lane;
extern const sim_collective sim_dpp;
extern const sim_collective sim_elect;
extern const sim_collective sim_vote;
extern const sim_collective sim_ballot;

// wgmma.c
extern const sim_collective sim_wgmma;
extern const sim_collective sim_wgmma_commit;
extern const sim_collective sim_wgmma_wait;
void sim_wgmma_fence(sim_thread* thread);
void sim_wgmma_use(sim_thread* thread);

#endif  // TC_RUNTIME_SIM_INSTRUCTIONS_H_

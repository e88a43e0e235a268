// The instructions that kernels call, other than plain memory accesses.
#ifndef TC_RUNTIME_SIM_INSTRUCTIONS_H_
#define TC_RUNTIME_SIM_INSTRUCTIONS_H_

#include <stdint.h>

#include "block.h"
#include "tc/simulator_abi.h"

void sim_execute(tc_sim_registers* registers, uint32_t opcode,
                 uint32_t modifier, uint32_t site);

// async_copy.c
void sim_copy_async(sim_thread* thread);
void sim_copy_commit(sim_thread* thread);
void sim_copy_wait(sim_thread* thread, uint32_t groups_left_in_flight);

// matrix.c
extern const sim_collective sim_load_matrix;
extern const sim_collective sim_multiply_matrix;

// shuffle.c
extern const sim_collective sim_shuffle;
extern const sim_collective sim_wave_shuffle;
extern const sim_collective sim_read_first_lane;

#endif  // TC_RUNTIME_SIM_INSTRUCTIONS_H_

// An access to memory, and the reports of what can be wrong with one.
#ifndef TC_RUNTIME_SIM_ACCESS_REPORTS_H_
#define TC_RUNTIME_SIM_ACCESS_REPORTS_H_

#include <stdint.h>

#include "block.h"

typedef struct {
  sim_thread* thread;
  sim_stamp stamp;
  uint64_t address;
  uint64_t size;
  uint32_t alignment;
  uint32_t site;
} sim_access;

_Noreturn void sim_report_access(const sim_access* access, sim_status status,
                                 const char* fault, const char* reason);
_Noreturn void sim_report_out_of_bounds(const sim_access* access);
_Noreturn void sim_report_misaligned(const sim_access* access);

// `owner` has the shared memory whose history gave the verdict.
_Noreturn void sim_report_verdict(const sim_access* access,
                                  const sim_block* owner, sim_verdict verdict);

_Noreturn void sim_report_early_exit(const sim_block* block, uint32_t agent);

// The index of the variable whose window holds `address`, if it is below the
// kernel's count of variables.
static inline uint64_t sim_variable_index(uint64_t address) {
  return ((address + (TC_SIM_WINDOW_SIZE / 2)) / TC_SIM_WINDOW_SIZE) - 1;
}

static inline uint64_t sim_variable_size(const sim_launch* launch,
                                         const tc_sim_variable* variable) {
  return variable->space == TC_SIM_DYNAMIC_SHARED ? launch->dynamic_shared_bytes
                                                  : variable->size;
}

#endif  // TC_RUNTIME_SIM_ACCESS_REPORTS_H_

// The entries of tc_host_api that have files of their own, and how entries
// fail.
#ifndef TC_RUNTIME_CORE_HOST_ENTRIES_H_
#define TC_RUNTIME_CORE_HOST_ENTRIES_H_

#include "core/host_call.h"

// Takes the failure, and jumps out of the host code. So the entry must hold
// nothing that needs freeing.
_Noreturn void tc_host_stop(tc_host_call* call, tc_status failure);
_Noreturn void tc_host_stop_at_misuse(tc_host_call* call, const char* entry);

static inline void tc_host_try(tc_host_call* call, tc_status status) {
  if (status) tc_host_stop(call, status);
}

void tc_host_copy(tc_host_call* call, tc_device_address to,
                  tc_device_address from, int64_t bytes);

// host_checks.c
void tc_host_compare(tc_host_call* call, const tc_host_check* request,
                     tc_device_address got, tc_device_address want);
void tc_host_compare_dynamic(tc_host_call* call, const tc_host_check* request,
                             tc_device_address got, tc_device_address want,
                             const int64_t* want_dims);
void tc_host_fail(tc_host_call* call, const tc_host_failure* failure);
int64_t tc_host_measure(tc_host_call* call, int64_t element_bits, int64_t rank,
                        const int64_t* dims);

// host_ownership.c
tc_device_address tc_host_allocate(tc_host_call* call, int64_t bytes);
void tc_host_retain(tc_host_call* call, tc_device_address address);
void tc_host_release(tc_host_call* call, tc_device_address address);
tc_device_address tc_host_claim(tc_host_call* call, tc_device_address address,
                                int64_t bytes, int64_t held);
const tc_host_tensor* tc_host_load_global(tc_host_call* call, int64_t index);
void tc_host_store_global(tc_host_call* call, int64_t index,
                          tc_device_address data, int64_t bytes, int64_t rank,
                          const int64_t* dims);
void tc_host_abandon_global(tc_host_call* call, int64_t index);
// Leaves only what the globals hold.
void tc_host_end_ownership(tc_host_call* call);

// host_results.c
tc_device_address tc_host_result(tc_host_call* call, int64_t index,
                                 const int64_t* dims);
tc_device_address tc_host_reserve_result(tc_host_call* call, int64_t index,
                                         int64_t bytes);
void tc_host_deliver(tc_host_call* call, tc_host_tensor* values);

// Waits for the device if `memory` must be replaced to hold `size` bytes, and
// work from before the call may be using it.
void tc_host_before_reserving(tc_host_call* call, size_t size,
                              const tc_allocation* memory);

#endif  // TC_RUNTIME_CORE_HOST_ENTRIES_H_

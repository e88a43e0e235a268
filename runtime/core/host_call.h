// The runtime's side of tc/host_abi.h: the entries that host code calls.
#ifndef TC_RUNTIME_CORE_HOST_CALL_H_
#define TC_RUNTIME_CORE_HOST_CALL_H_

#include "core/prepared_module.h"

// One of these serves all the calls of a context, so that they share an arena.
struct tc_host_call {
  const tc_prepared_module* prepared;
  tc_device* device;
  tc_queue* queue;
  tc_allocation arena;

  tc_constant_pool* constant_pool;  // set while preparing
  const tc_function* function;      // set while calling, with its results
  tc_buffer** results;

  tc_status error;
  tc_status failed_checks;
};

extern const tc_host_api tc_host_entries;

// The caller destroys the call, after a failure too.
tc_status tc_host_call_init(tc_host_call* call,
                            const tc_prepared_module* prepared);
void tc_host_call_destroy(tc_host_call* call);

// After host code returns: waits for the device, and takes what went wrong.
tc_status tc_host_call_finish(tc_host_call* call);

#endif  // TC_RUNTIME_CORE_HOST_CALL_H_

// The runtime's side of tc/host_abi.h: runs host code, and serves its calls.
#ifndef TC_RUNTIME_CORE_HOST_CALL_H_
#define TC_RUNTIME_CORE_HOST_CALL_H_

#include <setjmp.h>

#include "core/block_pool.h"
#include "core/prepared_module.h"

typedef struct {
  tc_block* block;  // NULL until the first store
  bool is_abandoned;
  tc_host_tensor value;
  int64_t dims[TC_HOST_MAX_RANK];
} tc_global;

// One of these serves all the calls of a context, so that they share memory.
struct tc_host_call {
  const tc_prepared_module* prepared;
  tc_device* device;
  tc_heap heap;
  tc_queue* queue;
  tc_allocation arena;
  tc_block_pool pool;
  tc_global* globals;
  size_t global_count;

  tc_constant_pool* constant_pool;  // set while preparing
  // Set while calling. The outputs are the results, any of which may be NULL,
  // then the updated arguments. Each has its place in `pool.lent`.
  const tc_function* function;
  tc_buffer** outputs;

  tc_observer observer;
  bool has_device_clock;

  // On a GPU. Where the first is set, work from before the call may be running.
  bool follows_other_work;
  bool is_captured;
  tc_marker** out_marker;  // set while enqueuing, for the device's `flush`

  jmp_buf exit;
  tc_status error;
  tc_status failed_checks;
  size_t failed_check_count;
};

// With no `allocator` it uses the device's. The caller destroys the call, after
// a failure too.
tc_status tc_host_call_init(tc_host_call* call,
                            const tc_prepared_module* prepared,
                            const tc_allocator* allocator);
void tc_host_call_destroy(tc_host_call* call);

// Comes before the host touches or frees what such earlier work may be using.
static inline tc_status tc_host_call_settle(const tc_host_call* call) {
  return call->follows_other_work ? tc_device_wait(call->device, call->queue)
                                  : NULL;
}

// These run host code, wait for the device unless they are enqueuing, and
// return what went wrong.
tc_status tc_host_call_prepare(tc_host_call* call, tc_host_prepare_fn code,
                               tc_device_address* constants);
tc_status tc_host_call_run(tc_host_call* call, tc_host_function_fn code,
                           const tc_host_tensor* arguments);

#endif  // TC_RUNTIME_CORE_HOST_CALL_H_

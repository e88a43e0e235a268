#include "core/host_call.h"

#include <stdlib.h>

#include "core/failure.h"
#include "core/host_entries.h"
#include "core/observer.h"

void tc_host_stop(tc_host_call* call, tc_status failure) {
  call->error = failure;
  longjmp(call->exit, 1);
}

void tc_host_stop_at_misuse(tc_host_call* call, const char* entry) {
  tc_host_stop(call, tc_fail(TC_STATUS_BAD_MODULE,
                             "the host code misuses the entry '%s'", entry));
}

static void wait_for_device(tc_host_call* call) {
  tc_host_try(call, tc_device_wait(call->device, call->queue));
}

// Calls may read a weight too, but perhaps only a few rows of it.
static void drop_weights(const tc_host_call* call, int64_t kernel,
                         const uint64_t* arguments) {
  const tc_file_kernel* record = tc_target_kernel(
      call->prepared->module, call->prepared->target, (size_t)kernel);
  for (uint32_t i = 0; i < record->argument_count; i++) {
    tc_constant_pool_drop_weight(call->constant_pool, arguments[i]);
  }
}

static void launch(tc_host_call* call, int64_t kernel, const int64_t* grid,
                   const uint64_t* arguments) {
  const tc_file_target* target = call->prepared->target;
  if ((uint64_t)kernel >= target->kernel_count ||
      (grid[0] | grid[1] | grid[2]) < 0) {
    tc_host_stop_at_misuse(call, "launch");
  }
  if (!grid[0] || !grid[1] || !grid[2]) return;
  tc_status status =
      tc_is_observed(call)
          ? tc_launch_observed(call, (size_t)kernel, grid, arguments)
          : call->device->ops->launch(call->queue, (size_t)kernel, grid,
                                      arguments);
  if (call->constant_pool) drop_weights(call, kernel, arguments);
  tc_host_try(call, status);
}

static void reserve_scratch(tc_host_call* call, int64_t bytes) {
  const tc_device_ops* ops = call->device->ops;
  if (!ops->reserve_scratch || bytes < 0) {
    tc_host_stop_at_misuse(call, "reserve_scratch");
  }
  tc_host_try(call,
              ops->reserve_scratch(call->queue, &call->heap, (size_t)bytes));
}

void tc_host_before_reserving(tc_host_call* call, size_t size,
                              const tc_allocation* memory) {
  if (call->follows_other_work && memory->address &&
      !tc_heap_fits(&call->heap, size, memory)) {
    wait_for_device(call);
  }
}

static tc_device_address arena(tc_host_call* call, int64_t bytes) {
  tc_host_before_reserving(call, (size_t)bytes, &call->arena);
  tc_host_try(call,
              tc_heap_reserve_busy(&call->heap, (size_t)bytes, &call->arena));
  return call->arena.address;
}

void tc_host_copy(tc_host_call* call, tc_device_address to,
                  tc_device_address from, int64_t bytes) {
  if (bytes == 0 || to == from) return;
  tc_host_try(call,
              call->device->ops->copy(call->queue, to, from, (size_t)bytes));
}

static uint64_t read_scalar(tc_host_call* call, tc_device_address address,
                            int64_t bytes) {
  uint64_t bits = 0;
  if ((uint64_t)bytes > sizeof bits) tc_host_stop_at_misuse(call, "read");
  wait_for_device(call);
  tc_host_try(call, call->device->ops->read(call->device, &bits, address,
                                            (size_t)bytes));
  return bits;
}

static tc_constant_pool* constant_pool(tc_host_call* call, const char* entry) {
  if (!call->constant_pool) tc_host_stop_at_misuse(call, entry);
  return call->constant_pool;
}

static tc_device_address weight(tc_host_call* call, int64_t index) {
  tc_device_address address = 0;
  tc_host_try(call, tc_constant_pool_add_weight(constant_pool(call, "weight"),
                                                (size_t)index, &address));
  return address;
}

static tc_device_address allocate_constant(tc_host_call* call, int64_t bytes) {
  tc_constant_pool* pool = constant_pool(call, "allocate_constant");
  tc_device_address address = 0;
  tc_host_try(call, tc_constant_pool_allocate(pool, (size_t)bytes, &address));
  // Or the padding of a packed weight could look like NaN.
  if (tc_is_observed(call) && bytes > 0) {
    tc_host_try(call,
                call->device->ops->clear(call->queue, address, (size_t)bytes));
  }
  return address;
}

static void release_constant(tc_host_call* call, tc_device_address address) {
  tc_constant_pool* pool = constant_pool(call, "release_constant");
  wait_for_device(call);
  tc_host_try(call, tc_constant_pool_release(pool, address));
}

static const tc_host_api entries = {
    .size = sizeof(tc_host_api),
    .launch = launch,
    .arena = arena,
    .result = tc_host_result,
    .copy = tc_host_copy,
    .check = tc_host_compare,
    .weight = weight,
    .allocate_constant = allocate_constant,
    .release_constant = release_constant,
    .fail = tc_host_fail,
    .check_dynamic = tc_host_compare_dynamic,
    .measure = tc_host_measure,
    .read = read_scalar,
    .reserve_scratch = reserve_scratch,
    .allocate = tc_host_allocate,
    .retain = tc_host_retain,
    .release = tc_host_release,
    .claim = tc_host_claim,
    .reserve_result = tc_host_reserve_result,
    .deliver = tc_host_deliver,
    .load_global = tc_host_load_global,
    .store_global = tc_host_store_global,
    .abandon_global = tc_host_abandon_global,
};

tc_status tc_host_call_init(tc_host_call* call,
                            const tc_prepared_module* prepared,
                            const tc_allocator* allocator) {
  const tc_device_ops* ops = prepared->device->ops;
  *call = (tc_host_call){.prepared = prepared,
                         .device = prepared->device,
                         .heap = prepared->device->heap,
                         .observer = prepared->observer};
  TC_TRY(tc_allocator_copy(allocator, &call->heap.allocator));
  TC_TRY(ops->create_queue(prepared->kernels, &call->queue));
  call->pool = (tc_block_pool){.heap = &call->heap, .queue = call->queue};
  return ops->reserve_scratch
             ? ops->reserve_scratch(call->queue, &call->heap, 0)
             : NULL;
}

void tc_host_call_destroy(tc_host_call* call) {
  tc_heap_release(&call->heap, &call->arena);
  tc_block_pool_clear(&call->pool);
  free(call->globals);
  if (call->queue) call->device->ops->destroy_queue(call->queue);
}

// A call that fails waits after all, since its memory may go next.
static tc_status end_work(tc_host_call* call) {
  tc_status status = NULL;
  if (call->out_marker && !call->error && !call->failed_checks) {
    status = call->device->ops->flush(call->queue, call->out_marker);
    if (!status) return NULL;
  }
  return tc_first_failure(status, tc_device_wait(call->device, call->queue));
}

static tc_status finish(tc_host_call* call) {
  tc_status status = end_work(call);
  tc_host_end_ownership(call);
  if (!call->error && !call->failed_checks) return status;
  status = tc_join_failures(tc_first_failure(call->error, status),
                            call->failed_checks);
  call->error = call->failed_checks = NULL;
  call->failed_check_count = 0;
  return status;
}

tc_status tc_host_call_prepare(tc_host_call* call, tc_host_prepare_fn code,
                               tc_device_address* constants) {
  if (!setjmp(call->exit)) code(&entries, call, constants);
  return finish(call);
}

// Initializers are no calls: they run once. Nor is one that is enqueued, since
// the next could destroy its graphs while they run.
static void run_function(tc_host_call* call, tc_host_function_fn code,
                         const tc_host_tensor* arguments) {
  const tc_device_ops* ops = call->device->ops;
  bool is_enclosed = call->function && ops->begin_call && !call->out_marker &&
                     !tc_is_observed(call);
  if (is_enclosed) {
    size_t index = (size_t)(call->function - call->prepared->module->functions);
    tc_host_try(call, ops->begin_call(call->queue, index));
  }
  code(&entries, call, call->prepared->constants, arguments);
  if (is_enclosed) tc_host_try(call, ops->end_call(call->queue));
}

tc_status tc_host_call_run(tc_host_call* call, tc_host_function_fn code,
                           const tc_host_tensor* arguments) {
  if (!setjmp(call->exit)) run_function(call, code, arguments);
  return finish(call);
}

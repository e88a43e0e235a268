#include "core/host_call.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/buffer.h"
#include "core/failure.h"

static tc_status misuse(const char* entry) {
  return tc_fail(TC_STATUS_BAD_MODULE, "the host code misuses the entry '%s'",
                 entry);
}

static tc_status wait_for_device(tc_host_call* call) {
  uint32_t error_word = 0;
  TC_TRY(call->device->ops->finish(call->queue, &error_word));
  if (error_word == 0) return NULL;
  return tc_fail(TC_STATUS_ASSERT_FAILED,
                 "a kernel failed assert number %" PRIu32, error_word);
}

static void launch(tc_host_call* call, int64_t kernel, const int64_t* grid,
                   const uint64_t* arguments) {
  if (call->error) return;
  const tc_file_target* target = call->prepared->target;
  if ((uint64_t)kernel >= target->kernel_count ||
      (grid[0] | grid[1] | grid[2]) < 0) {
    call->error = misuse("launch");
    return;
  }
  if (!grid[0] || !grid[1] || !grid[2]) return;
  tc_status status =
      call->device->ops->launch(call->queue, (size_t)kernel, grid, arguments);
  if (!status) return;
  const tc_module* module = call->prepared->module;
  const tc_file_kernel* record =
      tc_target_kernel(module, target, (size_t)kernel);
  call->error = tc_add_context(status, "kernel '%s'",
                               tc_module_string(module, record->name));
}

static tc_device_address arena(tc_host_call* call, int64_t bytes) {
  if (call->error) return 0;
  size_t size = (size_t)bytes;
  // Slack would hide overruns from the simulator's bounds checks.
  bool fits = call->device->driver == TC_DRIVER_SIM ? size == call->arena.size
                                                    : size <= call->arena.size;
  if (!fits || !call->arena.address) {
    tc_device_release(call->device, &call->arena);
    call->error = tc_device_allocate(call->device, size, &call->arena);
  }
  return call->arena.address;
}

static bool has_extents(const tc_tensor_type* type, const int64_t* dims) {
  for (int i = 0; i < type->rank; i++) {
    if (type->dims[i] != dims[i]) return false;
  }
  return true;
}

static tc_device_address result(tc_host_call* call, int64_t index,
                                const int64_t* dims) {
  if (call->error) return 0;
  const tc_function* function = call->function;
  if (!function || (uint64_t)index >= function->result_count ||
      !has_extents(&function->results[index], dims)) {
    call->error = misuse("result");
    return 0;
  }
  tc_buffer** buffer = &call->results[index];
  if (!*buffer) {
    call->error =
        tc_buffer_create(call->device, &function->results[index], buffer);
  }
  return *buffer ? (*buffer)->memory.address : 0;
}

static void copy(tc_host_call* call, tc_device_address to,
                 tc_device_address from, int64_t bytes) {
  if (call->error || bytes == 0) return;
  call->error = call->device->ops->copy(call->queue, to, from, (size_t)bytes);
}

// Reads both tensors into `staging`, one after the other, and compares them.
static tc_status compare(tc_host_call* call, const tc_host_check* request,
                         const tc_tensor_type* type, char* staging,
                         const tc_device_address operands[2]) {
  size_t size = (size_t)tc_tensor_type_bytes(type);
  TC_TRY(wait_for_device(call));
  for (size_t i = 0; i < 2; i++) {
    TC_TRY(call->device->ops->read(call->device, staging + (i * size),
                                   operands[i], size));
  }
  tc_tolerance tolerance = {request->atol, request->rtol};
  tc_status mismatch = tc_tensor_compare(type, staging, staging + size,
                                         request->exact ? NULL : &tolerance);
  if (mismatch) {
    call->failed_checks = tc_join_failures(
        call->failed_checks,
        tc_add_context(mismatch, "%s: check failed", request->location));
  }
  return NULL;
}

static void check(tc_host_call* call, const tc_host_check* request,
                  tc_device_address got, tc_device_address want) {
  if (call->error) return;
  tc_tensor_type type = {.element_type = (tc_element_type)request->element_type,
                         .rank = (int32_t)request->rank};
  for (int i = 0; i < type.rank && i < TC_MAX_RANK; i++) {
    type.dims[i] = request->dims[i];
  }
  int64_t size = tc_tensor_type_bytes(&type);
  if (size < 0) call->error = misuse("check");
  if (size <= 0) return;
  char* staging = malloc(2 * (size_t)size);
  call->error = staging ? compare(call, request, &type, staging,
                                  (tc_device_address[]){got, want})
                        : tc_out_of_memory();
  free(staging);
}

static bool may_touch_constants(tc_host_call* call, const char* entry) {
  if (!call->error && !call->constant_pool) call->error = misuse(entry);
  return !call->error;
}

static tc_device_address weight(tc_host_call* call, int64_t index) {
  if (!may_touch_constants(call, "weight")) return 0;
  tc_device_address address = 0;
  call->error =
      tc_constant_pool_add_weight(call->constant_pool, (size_t)index, &address);
  return call->error ? 0 : address;
}

static tc_device_address allocate_constant(tc_host_call* call, int64_t bytes) {
  if (!may_touch_constants(call, "allocate_constant")) return 0;
  tc_device_address address = 0;
  call->error =
      tc_constant_pool_allocate(call->constant_pool, (size_t)bytes, &address);
  return address;
}

static void release_constant(tc_host_call* call, tc_device_address address) {
  if (!may_touch_constants(call, "release_constant")) return;
  call->error = wait_for_device(call);
  if (call->error) return;
  call->error = tc_constant_pool_release(call->constant_pool, address);
}

const tc_host_api tc_host_entries = {
    .size = sizeof(tc_host_api),
    .launch = launch,
    .arena = arena,
    .result = result,
    .copy = copy,
    .check = check,
    .weight = weight,
    .allocate_constant = allocate_constant,
    .release_constant = release_constant,
};

tc_status tc_host_call_init(tc_host_call* call,
                            const tc_prepared_module* prepared) {
  *call = (tc_host_call){.prepared = prepared, .device = prepared->device};
  return call->device->ops->create_queue(prepared->kernels, &call->queue);
}

void tc_host_call_destroy(tc_host_call* call) {
  tc_device_release(call->device, &call->arena);
  if (call->queue) call->device->ops->destroy_queue(call->queue);
}

tc_status tc_host_call_finish(tc_host_call* call) {
  tc_status status = wait_for_device(call);
  if (!call->error && !call->failed_checks) return status;
  status = tc_join_failures(tc_first_failure(call->error, status),
                            call->failed_checks);
  call->error = call->failed_checks = NULL;
  return status;
}

#include "core/operands.h"

#include <stdlib.h>
#include <sys/param.h>

#include "core/buffer.h"
#include "core/failure.h"

tc_status tc_operands_init(tc_operands* operands, const tc_module* module) {
  size_t room = 1;
  for (size_t i = 0; i < module->function_count; i++) {
    const tc_function* function = &module->functions[i];
    room = MAX(room, function->argument_count + function->result_count);
  }
  *operands =
      (tc_operands){.arguments = calloc(room, sizeof(tc_host_tensor)),
                    .outputs = (tc_buffer**)calloc(room, sizeof(tc_buffer*)),
                    .lent = calloc(room, sizeof(tc_block)),
                    .ranges = calloc(room, sizeof(tc_address_range)),
                    .stand_ins = (tc_buffer**)calloc(room, sizeof(tc_buffer*))};
  if (!operands->arguments || !operands->outputs || !operands->lent ||
      !operands->ranges || !operands->stand_ins) {
    return tc_out_of_memory();
  }
  operands->room = room;
  return NULL;
}

void tc_operands_destroy(tc_operands* operands) {
  for (size_t i = 0; i < operands->room; i++) {
    tc_buffer_free(operands->stand_ins[i]);
  }
  free(operands->arguments);
  free((void*)operands->outputs);
  free(operands->lent);
  free(operands->ranges);
  free((void*)operands->stand_ins);
}

size_t tc_operands_staging_bytes(const tc_operands* operands) {
  size_t bytes = 0;
  for (size_t i = 0; i < operands->room; i++) {
    if (operands->stand_ins[i]) bytes += operands->stand_ins[i]->memory.size;
  }
  return bytes;
}

static tc_status blame(tc_status status, const tc_function* function,
                       size_t operand) {
  size_t count = function->argument_count;
  return operand < count
             ? tc_add_context(status, "argument %zu", operand)
             : tc_add_context(status, "result %zu", operand - count);
}

// Checking

static tc_status check_buffer(const tc_device* device, const tc_buffer* buffer,
                              const tc_tensor_type* type) {
  if (!buffer || !tc_tensor_type_matches(type, &buffer->type)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %s, got %s",
                   tc_tensor_type_text(type).text,
                   buffer ? tc_tensor_type_text(&buffer->type).text : "NULL");
  }
  if (buffer->heap.device != device && !tc_buffer_is_on_host(buffer)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the buffer belongs to another device");
  }
  return NULL;
}

// GPUs share one address space with the host. A buffer that has no bytes gets
// the range of its handle, so that it still overlaps itself.
static tc_address_range range_of(const tc_buffer* buffer) {
  tc_allocation memory = buffer->memory;
  if (!memory.size) memory = (tc_allocation){(uintptr_t)buffer, 1};
  return (tc_address_range){memory.address, memory.address + memory.size};
}

static tc_status check_written(const tc_operands* operands,
                               const tc_function* function,
                               const tc_buffer* buffer, size_t operand) {
  TC_TRY(tc_buffer_check_writable(buffer));
  const tc_address_range* ranges = operands->ranges;
  tc_address_range own = ranges[operand];
  size_t arguments = function->argument_count;
  bool is_result = operand >= arguments;
  size_t end = is_result ? operand : arguments;
  for (size_t i = 0; i < end; i++) {
    if (ranges[i].start >= own.end || own.start >= ranges[i].end ||
        i == operand) {
      continue;
    }
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "%s: its memory overlaps %s %zu",
                   is_result
                       ? "the buffer is also an argument or another result"
                       : "the buffer is updated in place, so it cannot "
                         "also be another argument",
                   i < arguments ? "argument" : "result",
                   i < arguments ? i : i - arguments);
  }
  return NULL;
}

static tc_status check_operands(tc_operands* operands, const tc_device* device,
                                const tc_function* function,
                                tc_buffer* const* arguments,
                                tc_buffer* const* results) {
  for (size_t i = 0; i < function->argument_count; i++) {
    tc_status status =
        check_buffer(device, arguments[i], &function->arguments[i]);
    if (status) return blame(status, function, i);
    operands->ranges[i] = range_of(arguments[i]);
  }
  for (size_t i = 0; i < function->result_count; i++) {
    size_t at = function->argument_count + i;
    operands->ranges[at] =
        results[i] ? range_of(results[i]) : (tc_address_range){0};
    if (!results[i]) continue;
    tc_status status = check_buffer(device, results[i], &function->results[i]);
    if (!status) status = check_written(operands, function, results[i], at);
    if (status) return blame(status, function, at);
  }
  for (size_t i = 0; i < function->updated_count; i++) {
    size_t at = function->updated_arguments[i];
    tc_status status = check_written(operands, function, arguments[at], at);
    if (status) return blame(status, function, at);
  }
  return NULL;
}

// Staging

// Whether the buffer's memory, present or to come, is as tc/host_abi.h
// promises the kernels.
static bool suits_kernels(const tc_device* device, const tc_buffer* buffer) {
  bool is_gpu = device->driver != TC_DRIVER_CPU;
  if (is_gpu && buffer->heap.device != device) return false;
  if (!buffer->is_wrapped) return true;
  if (buffer->memory.size < TC_EMPTY_TENSOR_BYTES &&
      tc_buffer_bytes(buffer) == 0) {
    return false;
  }
  int bits =
      is_gpu ? 8 * 16 : tc_element_type_info(buffer->type.element_type)->bits;
  return (buffer->memory.address * 8 & (uint64_t)(bits - 1)) == 0;
}

// Within a GPU the copy goes on the call's queue, and so follows what the
// caller has put on that stream.
static tc_status transfer(tc_host_call* call, tc_buffer* to,
                          const tc_buffer* from) {
  size_t size = tc_buffer_bytes(from);
  if (size == 0 || !from->memory.address) return NULL;
  if (tc_buffer_is_on_host(to) || tc_buffer_is_on_host(from)) {
    return tc_buffer_copy(to, from);
  }
  return call->device->ops->copy(call->queue, to->memory.address,
                                 from->memory.address, size);
}

static tc_status use_stand_in(tc_operands* operands, const tc_host_call* call,
                              size_t operand, const tc_tensor_type* type) {
  if (!operands->has_staged) TC_TRY(tc_host_call_settle(call));
  operands->has_staged = true;
  tc_buffer** stand_in = &operands->stand_ins[operand];
  return *stand_in ? NULL : tc_buffer_new(&call->heap, type, stand_in);
}

// An untouched buffer that is only read stays so, since threads may share it.
static tc_status bind_argument(tc_operands* operands, tc_host_call* call,
                               size_t at, bool is_updated, tc_buffer** buffer) {
  tc_buffer* given = *buffer;
  if (is_updated && !given->memory.address) {
    TC_TRY(tc_buffer_reserve(given, tc_buffer_bytes(given)));
  }
  if (!given->memory.address || !suits_kernels(call->device, given)) {
    TC_TRY(use_stand_in(operands, call, at, &given->type));
    *buffer = operands->stand_ins[at];
    TC_TRY(tc_buffer_reshape(*buffer, &given->type));
    TC_TRY(transfer(call, *buffer, given));
  }
  operands->arguments[at] =
      (tc_host_tensor){(*buffer)->memory.address, (*buffer)->type.dims};
  return NULL;
}

static tc_status bind_operands(tc_operands* operands, tc_host_call* call,
                               const tc_function* function,
                               tc_buffer* const* arguments,
                               tc_buffer* const* results) {
  size_t updates = 0;
  for (size_t i = 0; i < function->argument_count; i++) {
    bool is_updated = updates < function->updated_count &&
                      function->updated_arguments[updates] == i;
    tc_buffer* buffer = arguments[i];
    tc_status status = bind_argument(operands, call, i, is_updated, &buffer);
    if (status) return blame(status, function, i);
    if (!is_updated) continue;
    size_t output = function->result_count + updates++;
    operands->outputs[output] = buffer;
    operands->lent[output] =
        (tc_block){.memory = buffer->memory, .references = 1, .is_lent = true};
  }
  for (size_t i = 0; i < function->result_count; i++) {
    size_t at = function->argument_count + i;
    operands->outputs[i] = results[i];
    operands->lent[i] = (tc_block){.is_lent = true};
    if (!results[i] || suits_kernels(call->device, results[i])) continue;
    TC_TRY(use_stand_in(operands, call, at, &results[i]->type));
    operands->outputs[i] = operands->stand_ins[at];
  }
  return NULL;
}

tc_status tc_operands_bind(tc_operands* operands, tc_host_call* call,
                           const tc_function* function,
                           tc_buffer* const* arguments,
                           tc_buffer* const* results) {
  operands->has_staged = false;
  TC_TRY(check_operands(operands, call->device, function, arguments, results));
  tc_status status =
      bind_operands(operands, call, function, arguments, results);
  // A copy may be under way, whose memory may go next.
  if (status) {
    return tc_first_failure(status, tc_device_wait(call->device, call->queue));
  }
  call->function = function;
  call->outputs = operands->outputs;
  call->pool.lent = operands->lent;
  call->pool.lent_count = function->result_count + function->updated_count;
  return NULL;
}

static tc_status copy_back(const tc_operands* operands, tc_host_call* call,
                           tc_buffer* const* arguments,
                           tc_buffer* const* results) {
  const tc_function* function = call->function;
  size_t count = function->result_count;
  for (size_t i = 0; i < count + function->updated_count; i++) {
    size_t at = i < count ? function->argument_count + i
                          : function->updated_arguments[i - count];
    tc_buffer* given = i < count ? results[i] : arguments[at];
    const tc_buffer* used = operands->outputs[i];
    if (!given || given == used) continue;
    tc_status status = tc_buffer_reshape(given, &used->type);
    if (!status) status = transfer(call, given, used);
    if (status) return blame(status, function, at);
  }
  return NULL;
}

tc_status tc_operands_deliver(tc_operands* operands, tc_host_call* call,
                              tc_status status, tc_buffer* const* arguments,
                              tc_buffer** results) {
  size_t count = call->function->result_count;
  for (size_t i = 0; !status && i < count; i++) {
    if (operands->lent[i].memory.address) continue;
    status = tc_fail(TC_STATUS_BAD_MODULE, "the host code leaves out a result");
  }
  if (!status && operands->has_staged) {
    status = copy_back(operands, call, arguments, results);
    status =
        tc_first_failure(status, tc_device_wait(call->device, call->queue));
  }
  for (size_t i = 0; i < count; i++) {
    if (results[i]) continue;
    if (status) {
      tc_buffer_free(operands->outputs[i]);
    } else {
      results[i] = operands->outputs[i];
    }
  }
  return status;
}

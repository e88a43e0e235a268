// The entries that bring a function's results, and the new contents of the
// arguments that it updates, into the caller's buffers.
#include <string.h>
#include <sys/param.h>

#include "core/buffer.h"
#include "core/failure.h"
#include "core/host_entries.h"

static tc_device_address lend_result(tc_host_call* call, size_t index,
                                     int64_t bytes) {
  // Until the result is delivered, a type that fits whatever the size.
  tc_tensor_type type =
      tc_tensor_type_at_its_emptiest(&call->function->results[index]);
  tc_buffer** buffer = &call->outputs[index];
  if (!*buffer) tc_host_try(call, tc_buffer_new(&call->heap, &type, buffer));
  int64_t least = tc_tensor_type_bytes(&type);
  size_t size = (size_t)MAX(bytes, least);
  if (!(*buffer)->is_wrapped) {
    tc_host_before_reserving(call, size, &(*buffer)->memory);
  }
  tc_status status = tc_buffer_reserve(*buffer, size);
  if (status) tc_host_stop(call, tc_add_context(status, "result %zu", index));
  (*buffer)->type = type;
  call->pool.lent[index].memory = (*buffer)->memory;
  call->pool.lent[index].references = 1;
  return (*buffer)->memory.address;
}

static void check_unreserved(tc_host_call* call, int64_t index) {
  if (!call->function || (uint64_t)index >= call->function->result_count ||
      call->pool.lent[index].memory.address) {
    tc_host_stop_at_misuse(call, "reserve_result");
  }
}

tc_device_address tc_host_reserve_result(tc_host_call* call, int64_t index,
                                         int64_t bytes) {
  check_unreserved(call, index);
  // Later kernels may read more of an empty tensor than the caller has wrapped.
  const tc_buffer* buffer = call->outputs[index];
  if (bytes == 0 && buffer && buffer->is_wrapped &&
      buffer->memory.size < TC_EMPTY_TENSOR_BYTES) {
    return tc_host_allocate(call, 0);
  }
  return lend_result(call, (size_t)index, bytes);
}

tc_device_address tc_host_result(tc_host_call* call, int64_t index,
                                 const int64_t* dims) {
  (void)dims;
  check_unreserved(call, index);
  return lend_result(call, (size_t)index, 0);
}

static tc_tensor_type with_extents(tc_tensor_type type, const int64_t* dims) {
  memcpy(type.dims, dims, (size_t)type.rank * sizeof *dims);
  return type;
}

static void shape_result(tc_host_call* call, size_t index,
                         const int64_t* dims) {
  const tc_tensor_type* declared = &call->function->results[index];
  tc_tensor_type type = with_extents(*declared, dims);
  int64_t bytes = tc_host_measure(
      call, tc_element_type_info(type.element_type)->bits, type.rank, dims);
  const tc_allocation* memory = &call->pool.lent[index].memory;
  if (!memory->address) lend_result(call, index, bytes);
  if (!tc_tensor_type_matches(declared, &type) ||
      memory->size < (size_t)bytes) {
    tc_host_stop_at_misuse(call, "deliver");
  }
  call->outputs[index]->type = type;
}

static void check_update(tc_host_call* call, size_t output,
                         const int64_t* dims) {
  const tc_function* function = call->function;
  const tc_tensor_type* type = &call->outputs[output]->type;
  tc_tensor_type updated = with_extents(*type, dims);
  if (tc_tensor_type_equal(type, &updated)) return;
  tc_host_stop(
      call,
      tc_fail(TC_STATUS_INVALID_ARGUMENT,
              "argument %zu is %s, and cannot be updated in place with %s",
              function->updated_arguments[output - function->result_count],
              tc_tensor_type_text(type).text,
              tc_tensor_type_text(&updated).text));
}

// Whether `address` is the buffer of an output that is yet to be copied in.
static bool will_be_overwritten(const tc_block_pool* pool,
                                const tc_host_tensor* values,
                                tc_device_address address) {
  for (size_t i = 0; i < pool->lent_count; i++) {
    if (pool->lent[i].memory.address == address) {
      return values[i].data != address;
    }
  }
  return false;
}

static int64_t output_bytes(const tc_host_call* call, size_t output) {
  return tc_tensor_type_bytes(&call->outputs[output]->type);
}

void tc_host_deliver(tc_host_call* call, tc_host_tensor* values) {
  if (!call->function) tc_host_stop_at_misuse(call, "deliver");
  const tc_block_pool* pool = &call->pool;
  for (size_t i = 0; i < pool->lent_count; i++) {
    if (i < call->function->result_count) {
      shape_result(call, i, values[i].dims);
    } else {
      check_update(call, i, values[i].dims);
    }
  }
  for (size_t i = 0; i < pool->lent_count; i++) {
    tc_device_address from = values[i].data;
    if (from != pool->lent[i].memory.address &&
        will_be_overwritten(pool, values, from)) {
      values[i].data = tc_host_allocate(call, output_bytes(call, i));
      tc_host_copy(call, values[i].data, from, output_bytes(call, i));
    }
  }
  for (size_t i = 0; i < pool->lent_count; i++) {
    tc_host_copy(call, pool->lent[i].memory.address, values[i].data,
                 output_bytes(call, i));
  }
}

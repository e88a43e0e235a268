// The calls and copies that return at once. Each is its synchronous twin, on a
// worker.
#include "core/buffer.h"
#include "core/failure.h"
#include "core/operation.h"

static tc_status perform_call(tc_operation* call) {
  tc_context* context = call->context;
  if (context->shares_streams) {
    TC_TRY(tc_context_begin_on(context, context->own_stream, call->marker));
  }
  return tc_context_run(context, call->function, call->buffers,
                        call->buffers + call->function->argument_count);
}

// A worker cannot use the caller's stream itself: by then it may be capturing
// or destroyed, and the per-thread one would be another.
static tc_status mark_callers_stream(tc_operation* call) {
  const tc_context* context = call->context;
  if (!context->shares_streams) return NULL;
  tc_device* device = context->call.device;
  return device->ops->mark(device, context->stream, &call->marker);
}

// The results exist from the start, so that later calls can take them.
static tc_status create_results(const tc_operation* call, tc_buffer** kept) {
  const tc_function* function = call->function;
  for (size_t i = 0; i < function->result_count; i++) {
    if (kept[i]) continue;
    tc_tensor_type type = tc_tensor_type_at_its_emptiest(&function->results[i]);
    TC_TRY(tc_buffer_new(&call->context->call.heap, &type, &kept[i]));
  }
  return NULL;
}

tc_status tc_context_call_async(tc_context* context,
                                const tc_function* function,
                                tc_buffer* const* arguments,
                                size_t argument_count, tc_buffer** results,
                                size_t result_count, tc_event* const* after,
                                size_t after_count, tc_event** out) {
  if (out) *out = NULL;
  TC_TRY(tc_context_check_call(context, function, arguments, argument_count,
                               results, result_count));
  TC_TRY(tc_turns_check(&context->turns));
  tc_operation* call = NULL;
  TC_TRY(tc_operation_create(argument_count + result_count, after, after_count,
                             &call));
  call->perform = perform_call;
  call->task.lane = tc_lane_of(context->call.device->driver);
  call->context = context;
  call->turns = &context->turns;
  call->function = function;
  tc_operation_keep(call, 0, arguments, argument_count);
  tc_operation_keep(call, argument_count, results, result_count);
  tc_buffer** kept = call->buffers + argument_count;
  tc_status status = create_results(call, kept);
  if (!status) status = mark_callers_stream(call);
  if (status) {
    tc_operation_discard(call);
    return status;
  }
  for (size_t i = 0; i < result_count; i++) {
    if (!results[i]) tc_retain(&kept[i]->references);
    results[i] = kept[i];
  }
  tc_operation_submit(call, out);
  return NULL;
}

static tc_status perform_write(tc_operation* copy) {
  return tc_buffer_write(copy->buffers[0], copy->data, copy->size);
}

static tc_status perform_read(tc_operation* copy) {
  return tc_buffer_read(copy->buffers[0], copy->data, copy->size);
}

static tc_status perform_copy(tc_operation* copy) {
  return tc_buffer_copy(copy->buffers[0], copy->buffers[1]);
}

// `other` may be NULL.
static tc_status submit_copy(tc_status (*perform)(tc_operation*),
                             const tc_buffer* buffer, const tc_buffer* other,
                             const void* data, size_t size,
                             tc_event* const* after, size_t after_count,
                             tc_event** out) {
  if (out) *out = NULL;
  TC_REQUIRE(buffer);
  tc_operation* copy = NULL;
  TC_TRY(tc_operation_create(2, after, after_count, &copy));
  copy->perform = perform;
  const tc_buffer* far = other && tc_buffer_is_on_host(buffer) ? other : buffer;
  copy->task.lane = tc_lane_of(far->heap.device->driver);
  copy->data = (void*)data;
  copy->size = size;
  tc_operation_keep(copy, 0,
                    (tc_buffer*[]){(tc_buffer*)buffer, (tc_buffer*)other}, 2);
  tc_operation_submit(copy, out);
  return NULL;
}

tc_status tc_buffer_write_async(tc_buffer* buffer, const void* data,
                                size_t size, tc_event* const* after,
                                size_t after_count, tc_event** out) {
  return submit_copy(perform_write, buffer, NULL, data, size, after,
                     after_count, out);
}

tc_status tc_buffer_read_async(const tc_buffer* buffer, void* data, size_t size,
                               tc_event* const* after, size_t after_count,
                               tc_event** out) {
  return submit_copy(perform_read, buffer, NULL, data, size, after, after_count,
                     out);
}

tc_status tc_buffer_copy_async(tc_buffer* to, const tc_buffer* from,
                               tc_event* const* after, size_t after_count,
                               tc_event** out) {
  if (out) *out = NULL;
  TC_REQUIRE(to);
  TC_REQUIRE(from);
  return submit_copy(perform_copy, to, from, NULL, 0, after, after_count, out);
}

// Calls on the caller's stream, and calls that do not wait for the device.
#include "core/buffer.h"
#include "core/failure.h"
#include "core/operation.h"

tc_status tc_context_set_stream(tc_context* context, void* stream) {
  TC_REQUIRE(context);
  if (!context->call.device->ops->use_stream) {
    return tc_fail(TC_STATUS_UNAVAILABLE, "only a GPU has streams");
  }
  context->shares_streams = true;
  context->stream = stream;
  return NULL;
}

void tc_context_use_own_stream(tc_context* context) {
  context->stream = context->own_stream;
}

void* tc_context_stream(const tc_context* context) {
  if (context->own_stream) ((tc_context*)context)->shares_streams = true;
  return context->stream;
}

static tc_status use_stream(tc_context* context, void* stream,
                            tc_marker* after) {
  tc_host_call* call = &context->call;
  call->follows_other_work = true;
  return call->device->ops->use_stream(call->queue, stream, after,
                                       &call->is_captured);
}

tc_status tc_context_begin_on(tc_context* context, void* stream,
                              tc_marker* after) {
  TC_TRY(use_stream(context, stream, after));
  return context->call.is_captured ? tc_cannot_capture("is not enqueued")
                                   : NULL;
}

// This is in no lane, where one stream would hold up the events of another. A
// call that has had to wait, or that is only captured, leaves no marker.
static tc_status await_device(tc_operation* completion) {
  tc_device* device = completion->context->call.device;
  if (!completion->marker) return NULL;
  return device->ops->await_marker(device, completion->marker);
}

static tc_status enqueue(tc_operation* completion, tc_buffer* const* arguments,
                         tc_buffer** results) {
  tc_context* context = completion->context;
  const tc_function* function = completion->function;
  context->shares_streams = true;
  TC_TRY(use_stream(context, context->stream, NULL));
  context->call.out_marker = &completion->marker;
  tc_status status = tc_context_run(context, function, arguments, results);
  context->call.out_marker = NULL;
  if (status) return status;
  tc_operation_keep(completion, 0, arguments, function->argument_count);
  tc_operation_keep(completion, function->argument_count, results,
                    function->result_count);
  if (!context->call.is_captured) return NULL;
  for (size_t i = 0; i < completion->buffer_count; i++) {
    completion->buffers[i]->is_exposed = true;  // to the caller's graph
  }
  return NULL;
}

static tc_status enqueue_on_gpu(tc_context* context,
                                const tc_function* function,
                                tc_buffer* const* arguments,
                                tc_buffer** results, tc_event** out) {
  TC_TRY(tc_turns_check(&context->completions));
  tc_operation* completion = NULL;
  TC_TRY(tc_operation_create(function->argument_count + function->result_count,
                             NULL, 0, &completion));
  completion->perform = await_device;
  completion->context = context;
  completion->turns = &context->completions;
  completion->function = function;
  tc_status status = enqueue(completion, arguments, results);
  if (status) {
    tc_operation_discard(completion);
    return status;
  }
  tc_operation_submit(completion, out);
  return NULL;
}

static tc_status run_on_cpu(tc_context* context, const tc_function* function,
                            tc_buffer* const* arguments, tc_buffer** results,
                            tc_event** out) {
  if (!out) return tc_context_run(context, function, arguments, results);
  TC_TRY(tc_event_create(out));
  tc_status status = tc_context_run(context, function, arguments, results);
  if (!status) return tc_event_signal(*out, NULL);
  tc_event_free(*out);
  *out = NULL;
  return status;
}

tc_status tc_context_enqueue(tc_context* context, const tc_function* function,
                             tc_buffer* const* arguments, size_t argument_count,
                             tc_buffer** results, size_t result_count,
                             tc_event** out) {
  if (out) *out = NULL;
  TC_TRY(tc_context_check_call(context, function, arguments, argument_count,
                               results, result_count));
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = (context->own_stream ? enqueue_on_gpu : run_on_cpu)(
      context, function, arguments, results, out);
  tc_turns_end(&context->turns);
  return status;
}

#include "core/context.h"

#include <stdlib.h>

#include "core/buffer.h"
#include "core/failure.h"
#include "core/observer.h"

static tc_status allocate_operands(tc_context* context,
                                   const tc_module* module) {
  size_t room = 1;
  for (size_t i = 0; i < module->function_count; i++) {
    const tc_function* function = &module->functions[i];
    size_t count = function->argument_count + function->result_count;
    if (count > room) room = count;
  }
  context->arguments = calloc(room, sizeof(tc_host_tensor));
  context->outputs = (tc_buffer**)calloc(room, sizeof(tc_buffer*));
  context->lent = calloc(room, sizeof(tc_block));
  bool allocated = context->arguments && context->outputs && context->lent;
  return allocated ? NULL : tc_out_of_memory();
}

static tc_status initialize(tc_context* context) {
  for (size_t i = 0;; i++) {
    tc_host_function_fn code =
        tc_prepared_module_initializer(context->call.prepared, i);
    if (!code) return NULL;
    tc_status status = tc_host_call_run(&context->call, code, NULL);
    if (status) return tc_add_context(status, "initializing the context");
  }
}

tc_status tc_context_create(const tc_prepared_module* prepared,
                            const tc_context_options* options,
                            tc_context** out) {
  *out = NULL;
  TC_TRY(tc_check_options(options, sizeof *options));
  tc_context* context = calloc(1, sizeof *context);
  if (!context) return tc_out_of_memory();
  tc_retain(&prepared->references);
  tc_status status = tc_host_call_init(&context->call, prepared);
  if (!status) status = allocate_operands(context, prepared->module);
  if (!status) status = initialize(context);
  if (status) {
    tc_context_free(context);
    return status;
  }
  *out = context;
  return NULL;
}

void tc_context_free(tc_context* context) {
  if (!context) return;
  tc_lock();
  bool is_last = tc_release(&context->references);
  tc_unlock();
  if (is_last) tc_context_destroy(context);
}

void tc_context_destroy(tc_context* context) {
  tc_host_call_destroy(&context->call);
  tc_prepared_module_free((tc_prepared_module*)context->call.prepared);
  free(context->arguments);
  free((void*)context->outputs);
  free(context->lent);
  free(context);
}

size_t tc_context_memory_bytes(const tc_context* context, tc_memory_kind kind) {
  const tc_host_call* call = &context->call;
  const tc_constant_pool* constants = &call->prepared->constant_pool;
  switch (kind) {
    case TC_MEMORY_PREPARED:
      return tc_constant_list_bytes(constants->allocated);
    case TC_MEMORY_MAPPED:
      return tc_constant_list_bytes(constants->mapped);
    case TC_MEMORY_WORKING:
      return call->arena.size + tc_block_pool_bytes(&call->pool);
  }
  return 0;
}

static tc_status no_device_clock(void) {
  return tc_fail(TC_STATUS_UNAVAILABLE, "only a GPU can time its own calls");
}

tc_status tc_context_time_calls(tc_context* context, size_t flush_bytes) {
  const tc_device_ops* ops = context->call.device->ops;
  if (!ops->time_calls) return no_device_clock();
  tc_status status = ops->time_calls(context->call.queue, flush_bytes);
  context->call.has_device_clock = status == NULL;
  return status;
}

tc_status tc_context_observe(tc_context* context, const tc_observer* observer) {
  return tc_observer_copy(observer, &context->call.observer);
}

tc_status tc_context_last_call_ms(tc_context* context, double* out_ms) {
  const tc_device_ops* ops = context->call.device->ops;
  *out_ms = 0;
  if (!ops->last_call_ms) return no_device_clock();
  return ops->last_call_ms(context->call.queue, out_ms);
}

static tc_status check_buffer(const tc_context* context,
                              const tc_buffer* buffer,
                              const tc_tensor_type* type) {
  if (!buffer || !tc_tensor_type_matches(type, &buffer->type)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %s, got %s",
                   tc_tensor_type_text(type).text,
                   buffer ? tc_tensor_type_text(&buffer->type).text : "NULL");
  }
  if (buffer->device != context->call.device) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the buffer belongs to another device");
  }
  return NULL;
}

static tc_status check_count(const char* what, size_t expected, size_t got) {
  if (expected == got) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %zu %s%s, got %zu",
                 expected, what, expected == 1 ? "" : "s", got);
}

static tc_status bind_arguments(tc_context* context,
                                const tc_function* function,
                                tc_buffer* const* arguments) {
  for (size_t i = 0; i < function->argument_count; i++) {
    const tc_buffer* buffer = arguments[i];
    tc_status status = check_buffer(context, buffer, &function->arguments[i]);
    if (status) return tc_add_context(status, "argument %zu", i);
    context->arguments[i] =
        (tc_host_tensor){buffer->memory.address, buffer->type.dims};
  }
  return NULL;
}

static bool contains(tc_buffer* const* buffers, size_t count,
                     const tc_buffer* buffer) {
  for (size_t i = 0; i < count; i++) {
    if (buffers[i] == buffer) return true;
  }
  return false;
}

static tc_status bind_results(tc_context* context, const tc_function* function,
                              tc_buffer* const* arguments,
                              tc_buffer* const* results) {
  for (size_t i = 0; i < function->result_count; i++) {
    context->outputs[i] = results[i];
    context->lent[i] = (tc_block){.is_lent = true};
    if (!results[i]) continue;
    tc_status status = check_buffer(context, results[i], &function->results[i]);
    if (!status && (contains(arguments, function->argument_count, results[i]) ||
                    contains(results, i, results[i]))) {
      status = tc_fail(TC_STATUS_INVALID_ARGUMENT,
                       "the buffer is also an argument or another result");
    }
    if (status) return tc_add_context(status, "result %zu", i);
  }
  return NULL;
}

static tc_status bind_updates(tc_context* context, const tc_function* function,
                              tc_buffer* const* arguments) {
  for (size_t i = 0; i < function->updated_count; i++) {
    size_t at = function->updated_arguments[i];
    tc_buffer* buffer = arguments[at];
    if (contains(arguments, at, buffer) ||
        contains(arguments + at + 1, function->argument_count - at - 1,
                 buffer)) {
      return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                     "argument %zu: the buffer is updated in place, so it "
                     "cannot also be another argument",
                     at);
    }
    size_t output = function->result_count + i;
    context->outputs[output] = buffer;
    context->lent[output] =
        (tc_block){.memory = buffer->memory, .references = 1, .is_lent = true};
  }
  return NULL;
}

// Leaves the results in the context.
static tc_status run(tc_context* context, const tc_function* function) {
  tc_host_call* call = &context->call;
  const tc_prepared_module* prepared = call->prepared;
  call->function = function;
  call->outputs = context->outputs;
  call->pool.lent = context->lent;
  call->pool.lent_count = function->result_count + function->updated_count;
  TC_TRY(tc_host_call_run(
      call, prepared->functions[function - prepared->module->functions],
      context->arguments));
  if (contains(context->outputs, function->result_count, NULL)) {
    return tc_fail(TC_STATUS_BAD_MODULE, "the host code leaves out a result");
  }
  return NULL;
}

static bool has_function(const tc_module* module, const tc_function* function) {
  uintptr_t offset = (uintptr_t)function - (uintptr_t)module->functions;
  return offset < module->function_count * sizeof *function;
}

tc_status tc_context_check_call(const tc_context* context,
                                const tc_function* function,
                                size_t argument_count, size_t result_count) {
  if (!has_function(context->call.prepared->module, function)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the function is not one of the context's module");
  }
  TC_TRY(check_count("argument", function->argument_count, argument_count));
  return check_count("result", function->result_count, result_count);
}

tc_status tc_context_run(tc_context* context, const tc_function* function,
                         tc_buffer* const* arguments, tc_buffer** results) {
  TC_TRY(bind_arguments(context, function, arguments));
  TC_TRY(bind_results(context, function, arguments, results));
  TC_TRY(bind_updates(context, function, arguments));
  tc_status status = run(context, function);
  for (size_t i = 0; i < function->result_count; i++) {
    if (!status) {
      results[i] = context->outputs[i];
    } else if (!results[i]) {
      tc_buffer_free(context->outputs[i]);
    }
  }
  return status;
}

tc_status tc_context_call(tc_context* context, const tc_function* function,
                          tc_buffer* const* arguments, size_t argument_count,
                          tc_buffer** results, size_t result_count) {
  TC_TRY(
      tc_context_check_call(context, function, argument_count, result_count));
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = tc_context_run(context, function, arguments, results);
  tc_turns_end(&context->turns);
  return status;
}

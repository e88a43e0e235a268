#include "core/context.h"

#include <stdlib.h>

#include "core/failure.h"
#include "core/observer.h"

static tc_status choose_stream(tc_context* context,
                               const tc_context_options* options) {
  const tc_host_call* call = &context->call;
  if (call->device->ops->own_stream) {
    context->stream = context->own_stream =
        call->device->ops->own_stream(call->queue);
  }
  if (!options->stream && !options->uses_null_stream) return NULL;
  TC_TRY(tc_context_set_stream(context, options->stream));
  return tc_context_begin_on(context, options->stream, NULL);
}

// So that any thread can ask at any time.
static void note_working_bytes(tc_context* context) {
  const tc_host_call* call = &context->call;
  atomic_store_explicit(&context->working_bytes,
                        call->arena.size + tc_block_pool_bytes(&call->pool) +
                            context->staging_bytes,
                        memory_order_relaxed);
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
  TC_CLEAR_OUT(out);
  TC_REQUIRE(prepared);
  tc_context_options given;
  TC_TRY(tc_read_options(options, sizeof given.size, &given, sizeof given));
  tc_context* context = calloc(1, sizeof *context);
  if (!context) return tc_out_of_memory();
  tc_retain(&prepared->references);
  tc_status status =
      tc_host_call_init(&context->call, prepared, given.allocator);
  if (!status) status = tc_operands_init(&context->operands, prepared->module);
  if (!status) status = choose_stream(context, &given);
  if (!status) status = initialize(context);
  if (status) {
    tc_context_free(context);
    return status;
  }
  note_working_bytes(context);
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
  tc_operands_destroy(&context->operands);
  tc_prepared_module_free((tc_prepared_module*)context->call.prepared);
  free(context);
}

size_t tc_context_memory_bytes(const tc_context* context, tc_memory_kind kind) {
  const tc_constant_pool* constants = &context->call.prepared->constant_pool;
  switch (kind) {
    case TC_MEMORY_PREPARED:
      return tc_constant_list_bytes(constants->allocated);
    case TC_MEMORY_MAPPED:
      return tc_constant_list_bytes(constants->mapped);
    case TC_MEMORY_WORKING:
      return context->working_bytes;
  }
  return 0;
}

bool tc_context_has_state(const tc_context* context) {
  return context->call.global_count > 0;
}

static tc_status no_device_clock(void) {
  return tc_fail(TC_STATUS_UNAVAILABLE, "only a GPU can time its own calls");
}

tc_status tc_context_time_calls(tc_context* context, size_t flush_bytes) {
  TC_REQUIRE(context);
  const tc_device_ops* ops = context->call.device->ops;
  if (!ops->time_calls) return no_device_clock();
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = ops->time_calls(context->call.queue, flush_bytes);
  context->call.has_device_clock = status == NULL;
  tc_turns_end(&context->turns);
  return status;
}

tc_status tc_context_observe(tc_context* context, const tc_observer* observer) {
  TC_REQUIRE(context);
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = tc_observer_copy(observer, &context->call.observer);
  tc_turns_end(&context->turns);
  return status;
}

tc_status tc_context_last_call_ms(tc_context* context, double* out_ms) {
  TC_REQUIRE(context);
  TC_REQUIRE(out_ms);
  const tc_device_ops* ops = context->call.device->ops;
  *out_ms = 0;
  if (!ops->last_call_ms) return no_device_clock();
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = ops->last_call_ms(context->call.queue, out_ms);
  tc_turns_end(&context->turns);
  return status;
}

static tc_status check_count(const char* what, size_t expected, size_t got) {
  if (expected == got) return NULL;
  return tc_fail(TC_STATUS_INVALID_ARGUMENT, "expected %zu %s%s, got %zu",
                 expected, what, expected == 1 ? "" : "s", got);
}

static bool has_function(const tc_module* module, const tc_function* function) {
  uintptr_t offset = (uintptr_t)function - (uintptr_t)module->functions;
  return offset < module->function_count * sizeof *function;
}

tc_status tc_context_check_call(const tc_context* context,
                                const tc_function* function,
                                tc_buffer* const* arguments,
                                size_t argument_count,
                                tc_buffer* const* results,
                                size_t result_count) {
  TC_REQUIRE(context);
  if (!has_function(context->call.prepared->module, function)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the function is not one of the context's module");
  }
  TC_TRY(check_count("argument", function->argument_count, argument_count));
  TC_TRY(check_count("result", function->result_count, result_count));
  if (argument_count > 0) TC_REQUIRE(arguments);
  if (result_count > 0) TC_REQUIRE(results);
  return NULL;
}

tc_status tc_context_run(tc_context* context, const tc_function* function,
                         tc_buffer* const* arguments, tc_buffer** results) {
  tc_host_call* call = &context->call;
  tc_operands* operands = &context->operands;
  const tc_prepared_module* prepared = call->prepared;
  tc_status status =
      tc_operands_bind(operands, call, function, arguments, results);
  if (!status) {
    if (operands->has_staged) call->out_marker = NULL;  // copying back waits
    status = tc_host_call_run(
        call, prepared->functions[function - prepared->module->functions],
        operands->arguments);
    status = tc_operands_deliver(operands, call, status, arguments, results);
  }
  if (operands->has_staged) {
    context->staging_bytes = tc_operands_staging_bytes(operands);
  }
  note_working_bytes(context);
  return status;
}

tc_status tc_context_call(tc_context* context, const tc_function* function,
                          tc_buffer* const* arguments, size_t argument_count,
                          tc_buffer** results, size_t result_count) {
  TC_TRY(tc_context_check_call(context, function, arguments, argument_count,
                               results, result_count));
  TC_TRY(tc_turns_take(&context->turns));
  tc_status status = context->shares_streams
                         ? tc_context_begin_on(context, context->stream, NULL)
                         : NULL;
  if (!status) status = tc_context_run(context, function, arguments, results);
  tc_turns_end(&context->turns);
  return status;
}

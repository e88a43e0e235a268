#include "core/operation.h"

#include <stdlib.h>
#include <string.h>

#include "core/buffer.h"
#include "core/failure.h"

#define DEPENDENCY_FAILED "a dependency failed"

// Says it once, however long the chain.
static tc_status inherit(tc_status failure) {
  bool is_said = !strncmp(tc_status_message(failure), DEPENDENCY_FAILED,
                          strlen(DEPENDENCY_FAILED));
  return is_said ? failure : tc_add_context(failure, DEPENDENCY_FAILED);
}

static void free_parts(const tc_operation* operation) {
  if (operation->marker) {
    tc_device* device = operation->context->call.device;
    device->ops->free_marker(device, operation->marker);
  }
  for (size_t i = 0; i < operation->buffer_count; i++) {
    tc_buffer_free(operation->buffers[i]);
  }
}

// All that it kept goes before its event is done, so that whoever has waited
// knows that the runtime is finished with their memory and their allocator.
static void run(tc_task* task) {
  tc_operation* operation = (tc_operation*)task;
  tc_turns* turns = operation->turns;
  if (turns) tc_turns_hold(turns);
  tc_workers_unlock();
  tc_status status = operation->failure ? inherit(operation->failure)
                                        : operation->perform(operation);
  free_parts(operation);
  tc_context* context = operation->context;
  tc_event* event = operation->event;
  free(operation);
  tc_lock();
  bool is_last = context && tc_release(&context->references);
  if (is_last) {
    tc_workers_unlock();
    tc_context_destroy(context);
    tc_lock();
  }
  tc_event_finish(event, status);
  if (turns && !is_last) tc_turns_pass(turns);
}

tc_status tc_operation_create(size_t buffer_count, tc_event* const* after,
                              size_t after_count, tc_operation** out) {
  for (size_t i = 0; i < after_count; i++) {
    if (after && after[i]) continue;
    return tc_fail(TC_STATUS_INVALID_ARGUMENT, "dependency %zu is NULL", i);
  }
  TC_TRY(tc_workers_reserve());
  tc_operation* operation =
      calloc(1, sizeof *operation + (after_count * sizeof(tc_dependency)) +
                    (buffer_count * sizeof(tc_buffer*)));
  tc_status status =
      operation ? tc_event_create_for_work(&operation->event) : NULL;
  if (!operation || status) {
    free(operation);
    tc_workers_cancel();
    return status ? status : tc_out_of_memory();
  }
  operation->task = (tc_task){.run = run, .obstacles = 1};
  operation->after = after;
  operation->after_count = after_count;
  operation->buffer_count = buffer_count;
  operation->buffers = (tc_buffer**)&operation->dependencies[after_count];
  *out = operation;
  return NULL;
}

void tc_operation_discard(tc_operation* operation) {
  free_parts(operation);
  tc_lock();
  tc_event_finish(operation->event, NULL);
  tc_unlock();
  tc_event_free(operation->event);
  free(operation);
  tc_workers_cancel();
}

void tc_operation_keep(tc_operation* operation, size_t first,
                       tc_buffer* const* buffers, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (buffers[i]) tc_retain(&buffers[i]->references);
    operation->buffers[first + i] = buffers[i];
  }
}

void tc_operation_submit(tc_operation* operation, tc_event** out_event) {
  if (out_event) {
    *out_event = operation->event;
  } else {
    tc_event_free(operation->event);
  }
  if (operation->context) tc_retain(&operation->context->references);
  tc_lock();
  for (size_t i = 0; i < operation->after_count; i++) {
    operation->dependencies[i] = (tc_dependency){
        .task = &operation->task, .failure = &operation->failure};
    tc_event_add_dependent(operation->after[i], &operation->dependencies[i]);
  }
  if (operation->turns) tc_turns_join(operation->turns, &operation->task);
  tc_task_unblock(&operation->task);
  tc_workers_unlock();
}

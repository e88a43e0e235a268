// Work that a worker does once other events are done, and that has an event of
// its own. It keeps its context and its buffers alive until then.
#ifndef TC_RUNTIME_CORE_OPERATION_H_
#define TC_RUNTIME_CORE_OPERATION_H_

#include "core/context.h"
#include "core/event.h"

typedef struct tc_operation {
  tc_task task;
  tc_event* event;
  tc_status failure;       // of a dependency
  tc_event* const* after;  // the caller's array, until it is submitted
  size_t after_count;
  size_t buffer_count;
  tc_buffer** buffers;  // NULL entries at first; it frees each in the end

  // Whoever creates it sets what it needs of these.
  tc_status (*perform)(struct tc_operation* operation);
  tc_context* context;
  tc_turns* turns;  // of that context
  const tc_function* function;
  tc_marker* marker;  // on the context's device; freed in the end
  void* data;
  size_t size;

  tc_dependency dependencies[];
} tc_operation;

// All that can fail comes here. Submit or discard what it makes.
tc_status tc_operation_create(size_t buffer_count, tc_event* const* after,
                              size_t after_count, tc_operation** out);
void tc_operation_discard(tc_operation* operation);

// Makes it another owner of these buffers, from its entry number `first` on.
void tc_operation_keep(tc_operation* operation, size_t first,
                       tc_buffer* const* buffers, size_t count);

// `out_event` may be NULL.
void tc_operation_submit(tc_operation* operation, tc_event** out_event);

#endif  // TC_RUNTIME_CORE_OPERATION_H_

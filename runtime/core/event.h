#ifndef TC_RUNTIME_CORE_EVENT_H_
#define TC_RUNTIME_CORE_EVENT_H_

#include "core/workers.h"
#include "tc/runtime.h"

// An obstacle of `task`, until an event is done.
typedef struct tc_dependency {
  tc_task* task;
  tc_status* failure;  // gets a copy of the event's, unless it holds one
  STAILQ_ENTRY(tc_dependency) link;
} tc_dependency;

// An event for work of the runtime's. It has an owner besides the caller, which
// tc_event_finish stands for.
tc_status tc_event_create_for_work(tc_event** out);

// These two need tc_lock.

// Takes `failure`.
void tc_event_finish(tc_event* event, tc_status failure);
// `dependency` must last until its task runs, but the event need not.
void tc_event_add_dependent(tc_event* event, tc_dependency* dependency);

#endif  // TC_RUNTIME_CORE_EVENT_H_

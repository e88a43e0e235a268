#include "run/watch.h"

static bool before(void* data, const tc_launch* launch) {
  watch* w = data;
  return trace_before(&w->trace, launch);
}

static bool after(void* data, const tc_launch* launch) {
  watch* w = data;
  if (w->profiles) profile_add(&w->profile, launch);
  return !w->traces || trace_after(&w->trace, launch);
}

bool watch_start(watch* w, const tc_module* module, FILE* stream) {
  w->stream = w->trace.stream = stream;
  w->observer = (tc_observer){.size = sizeof w->observer,
                              .before = w->traces ? before : NULL,
                              .after = w->traces || w->profiles ? after : NULL,
                              .data = w};
  return (!w->traces || trace_start(&w->trace, module)) &&
         (!w->profiles || profile_start(&w->profile, module));
}

bool watch_finish(watch* w, const tc_prepared_module* prepared) {
  trace_finish(&w->trace);
  bool ok = !w->profiles || !prepared ||
            profile_report(&w->profile, tc_prepared_module_target(prepared),
                           w->stream);
  profile_free(&w->profile);
  return ok;
}

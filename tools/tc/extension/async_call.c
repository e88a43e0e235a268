// A call that ends on one of the runtime's threads, which then tells Python.
#include "extension.h"

static void finish(void* data, tc_status status) {
  PyGILState_STATE gil = PyGILState_Ensure();
  Call* call = data;
  PyObject* when_done = call->when_done;
  PyObject* outcome = check(status) ? collect_results(call, false) : NULL;
  bool has_failed = !outcome;
  if (has_failed) outcome = take_error();
  free_call(call);
  PyObject* none = PyObject_CallFunction(when_done, "ON", outcome,
                                         PyBool_FromLong(has_failed));
  if (!none) PyErr_WriteUnraisable(when_done);
  Py_XDECREF(none);
  Py_DECREF(outcome);
  Py_DECREF(when_done);
  PyGILState_Release(gil);
}

// All go to one context, whose memory they take turns with, however many wait.
// A forked child looks again, since one that was in a call is lost to it.
static Lane* find_awaited_lane(Session* session) {
  if (!session->awaited || session->awaiting_process != getpid()) {
    session->awaited = find_lane(session);
    session->awaiting_process = getpid();
  }
  return session->awaited;
}

PyObject* start_call(Session* session, PyObject* given) {
  PyObject* position = NULL;
  PyObject* arguments = NULL;
  PyObject* out = NULL;
  PyObject* when_done = NULL;
  if (!PyArg_ParseTuple(given, "OOOO", &position, &arguments, &out,
                        &when_done)) {
    return NULL;
  }
  Lane* lane = find_awaited_lane(session);
  Call* call = lane ? bind_call(session, lane, position, arguments, out) : NULL;
  if (!call) return NULL;
  call->when_done = Py_NewRef(when_done);
  const tc_function* function = call->function;
  tc_event* event = NULL;
  tc_status status = tc_context_call_async(
      lane->context, function, call->buffers, function->argument_count,
      call->buffers + function->argument_count, function->result_count, NULL, 0,
      &event);
  if (!status) status = tc_event_add_callback(event, finish, call);
  if (status) {
    if (event) WITHOUT_GIL(tc_status_free(tc_event_wait(event, TC_FOREVER)));
    Py_DECREF(when_done);
    free_call(call);
  }
  tc_event_free(event);
  return check(status) ? Py_NewRef(Py_None) : NULL;
}

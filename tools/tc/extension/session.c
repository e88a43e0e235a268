// The contexts that a module's calls run in. The GIL guards their list.
#include "extension.h"

static bool create_context(const Session* self, Lane* lane) {
  tc_status status = NULL;
  WITHOUT_GIL(
      status = tc_context_create(self->prepared->handle, NULL, &lane->context));
  return check(status);
}

PyObject* new_session(PyObject* capsule) {
  Session* self = (Session*)session_type.tp_alloc(&session_type, 0);
  if (!self) return NULL;
  self->capsule = Py_NewRef(capsule);
  self->prepared = PyCapsule_GetPointer(capsule, NULL);
  if (create_context(self, &self->first)) {
    self->has_state = tc_context_has_state(self->first.context);
  } else {
    Py_CLEAR(self);
  }
  return (PyObject*)self;
}

static void free_session(Session* self) {
  tc_context_free(self->first.context);
  for (Lane* lane = self->first.next; lane;) {
    Lane* next = lane->next;
    tc_context_free(lane->context);
    PyMem_Free(lane);
    lane = next;
  }
  Py_DECREF(self->capsule);
  Py_TYPE(self)->tp_free(self);
}

Lane* find_lane(Session* self) {
  if (self->has_state || self->first.caller_count == 0) return &self->first;
  for (Lane* lane = self->first.next; lane; lane = lane->next) {
    if (lane->caller_count == 0) return lane;
  }
  Lane* lane = PyMem_Calloc(1, sizeof *lane);
  if (!lane) {
    PyErr_NoMemory();
    return NULL;
  }
  if (!create_context(self, lane)) {
    PyMem_Free(lane);
    return NULL;
  }
  lane->next = self->first.next;
  self->first.next = lane;
  return lane;
}

static bool run(Call* call) {
  tc_context* context = call->lane->context;
  const tc_function* function = call->function;
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_context_call(context, function, call->buffers,
                                       function->argument_count,
                                       call->buffers + function->argument_count,
                                       function->result_count));
  return check(status);
}

// Takes a function's position, a tuple of arguments, `out` and `as_buffers`.
static PyObject* call_function(Session* self, PyObject* const* given,
                               Py_ssize_t count) {
  if (count != 4) return PyErr_Format(PyExc_TypeError, "call takes 4 values");
  Lane* lane = find_lane(self);
  Call* call =
      lane ? bind_call(self, lane, given[0], given[1], given[2]) : NULL;
  PyObject* results =
      call && run(call) ? collect_results(call, given[3] == Py_True) : NULL;
  free_call(call);
  return results;
}

static PyObject* fresh(Session* self, PyObject* Py_UNUSED(ignored)) {
  return new_session(self->capsule);
}

static PyObject* get_device(Session* self, void* Py_UNUSED(closure)) {
  return Py_NewRef(self->prepared->device);
}

static PyObject* get_target(Session* self, void* Py_UNUSED(closure)) {
  return decode_text(tc_prepared_module_target(self->prepared->handle));
}

static PyObject* get_has_state(Session* self, void* Py_UNUSED(closure)) {
  return PyBool_FromLong(self->has_state);
}

static PyMethodDef methods[] = {
    {"call", METHOD(call_function), METH_FASTCALL, NULL},
    {"start", METHOD(start_call), METH_VARARGS, NULL},
    {"fresh", METHOD(fresh), METH_NOARGS, NULL},
    {0}};

static PyGetSetDef properties[] = {{"device", .get = (getter)get_device},
                                   {"target", .get = (getter)get_target},
                                   {"has_state", .get = (getter)get_has_state},
                                   {0}};

PyTypeObject session_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                             .tp_name = "tc._runtime.Session",
                             .tp_basicsize = sizeof(Session),
                             .tp_dealloc = (destructor)free_session,
                             .tp_methods = methods,
                             .tp_getset = properties};

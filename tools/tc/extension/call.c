// One call's arguments and results, from Python's objects and back to them.
#include "extension.h"

static const tc_function* find_function(const Session* session,
                                        PyObject* position) {
  size_t index = PyLong_AsSize_t(position);
  const tc_function* function =
      tc_module_function(session->prepared->file->handle, index);
  if (!function) PyErr_SetObject(PyExc_IndexError, position);
  return function;
}

static size_t operand_count(const tc_function* function) {
  return function->argument_count + function->result_count;
}

static Call* new_call(Session* session, Lane* lane,
                      const tc_function* function) {
  size_t count = operand_count(function);
  Call* call = PyMem_Calloc(
      1, sizeof *call + (count * (sizeof(Operand) + sizeof(tc_buffer*))));
  if (!call) {
    PyErr_NoMemory();
    return NULL;
  }
  call->session = (Session*)Py_NewRef(session);
  call->lane = lane;
  lane->caller_count++;
  call->function = function;
  call->buffers = (tc_buffer**)(call->operands + count);
  return call;
}

void free_call(Call* call) {
  if (!call) return;
  for (size_t i = 0; i < operand_count(call->function); i++) {
    if (!call->operands[i].buffer) tc_buffer_free(call->buffers[i]);
    release_operand(&call->operands[i]);
  }
  Py_XDECREF(call->out);
  PyMem_Free(call->out_types);
  call->lane->caller_count--;
  Py_DECREF(call->session);
  PyMem_Free(call);
}

static bool check_count(const char* what, size_t expected, PyObject* tuple) {
  size_t got = PyTuple_Size(tuple);
  if (got == expected) return true;
  return !PyErr_Occurred() && refuse("expected %zu %s%s, got %zu", expected,
                                     what, expected == 1 ? "" : "s", got);
}

static bool bind(Call* call, size_t at, PyObject* value,
                 const Request* request) {
  bool bound = bind_operand(&call->operands[at], value, request);
  call->buffers[at] = call->operands[at].buffer;
  return bound;
}

static bool bind_arguments(Call* call, PyObject* arguments, Request request) {
  const tc_function* function = call->function;
  if (!check_count("argument", function->argument_count, arguments)) {
    return false;
  }
  for (size_t i = 0, updates = 0; i < function->argument_count; i++) {
    bool is_updated = updates < function->updated_count &&
                      function->updated_arguments[updates] == i;
    updates += is_updated;
    request.access = is_updated ? UPDATE : READ;
    request.type = &function->arguments[i];
    if (!bind(call, i, PyTuple_GET_ITEM(arguments, i), &request)) {
      add_context("argument %zu", i);
      return false;
    }
  }
  return true;
}

static bool bind_results(Call* call, PyObject* out, Request request) {
  if (out == Py_None) return true;
  const tc_function* function = call->function;
  call->out = PyTuple_Check(out) || PyList_Check(out) ? PySequence_Tuple(out)
                                                      : PyTuple_Pack(1, out);
  if (!call->out || !check_count("tensor", function->result_count, call->out)) {
    add_context("out");
    return false;
  }
  call->out_types = PyMem_New(tc_tensor_type, function->result_count);
  if (!call->out_types) {
    PyErr_NoMemory();
    return false;
  }
  request.access = OVERWRITE;
  for (size_t i = 0; i < function->result_count; i++) {
    PyObject* value = PyTuple_GET_ITEM(call->out, i);
    size_t at = function->argument_count + i;
    if (value == Py_None) continue;
    request.type = &function->results[i];
    if (!bind(call, at, value, &request)) {
      add_context("result %zu", i);
      return false;
    }
    call->out_types[i] = *tc_buffer_type(call->buffers[at]);
  }
  return true;
}

Call* bind_call(Session* session, Lane* lane, PyObject* position,
                PyObject* arguments, PyObject* out) {
  const tc_function* function = find_function(session, position);
  Call* call = function ? new_call(session, lane, function) : NULL;
  Request request = {.device = session->prepared->device->handle,
                     .stream = tc_context_stream(lane->context)};
  if (call && bind_arguments(call, arguments, request) &&
      bind_results(call, out, request)) {
    return call;
  }
  free_call(call);
  return NULL;
}

// A buffer takes on a result's dynamic extents, which the caller's array
// cannot.
static PyObject* given_result(const Call* call, size_t index) {
  size_t at = call->function->argument_count + index;
  const tc_tensor_type* made = tc_buffer_type(call->buffers[at]);
  if (!tc_tensor_type_equal(made, &call->out_types[index])) {
    refuse("result %zu: expected %s, got %s", index,
           tc_tensor_type_text(made).text,
           tc_tensor_type_text(&call->out_types[index]).text);
    return NULL;
  }
  complete_operand(&call->operands[at]);
  return Py_NewRef(PyTuple_GET_ITEM(call->out, index));
}

static PyObject* take_result(Call* call, size_t index, bool as_buffer) {
  size_t at = call->function->argument_count + index;
  if (call->operands[at].buffer) return given_result(call, index);
  Device* device = call->session->prepared->device;
  PyObject* result = new_buffer(device, call->buffers[at]);
  call->buffers[at] = NULL;
  if (result && !as_buffer && is_host(device->handle)) {
    Py_SETREF(result, buffer_as_array((Buffer*)result));
  }
  return result;
}

PyObject* collect_results(Call* call, bool as_buffers) {
  const tc_function* function = call->function;
  for (size_t i = 0; i < function->updated_count; i++) {
    complete_operand(&call->operands[function->updated_arguments[i]]);
  }
  size_t count = function->result_count;
  if (count == 0 && !as_buffers) return Py_NewRef(Py_None);
  if (count == 1 && !as_buffers) return take_result(call, 0, false);
  PyObject* results = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; results && i < count; i++) {
    PyObject* result = take_result(call, i, as_buffers);
    PyTuple_SET_ITEM(results, i, result);
    if (!result) Py_CLEAR(results);
  }
  return results;
}

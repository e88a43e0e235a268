// Prepares a module for a device, with parameters from files and from memory.
#include "extension.h"

static void release_parameters(Prepared* prepared) {
  while (prepared->parameter_count > 0) {
    release_operand(&prepared->parameters[--prepared->parameter_count]);
  }
}

static void free_prepared(PyObject* capsule) {
  Prepared* prepared = PyCapsule_GetPointer(capsule, NULL);
  tc_prepared_module_free(prepared->handle);
  release_parameters(prepared);
  Py_DECREF(prepared->file);
  Py_DECREF(prepared->device);
  PyMem_Free(prepared);
}

static PyObject* new_capsule(ModuleFile* file, Device* device, size_t count) {
  Prepared* prepared =
      PyMem_Calloc(1, sizeof *prepared + (count * sizeof(Operand)));
  if (!prepared) return PyErr_NoMemory();
  PyObject* capsule = PyCapsule_New(prepared, NULL, free_prepared);
  if (!capsule) {
    PyMem_Free(prepared);
    return NULL;
  }
  prepared->file = (ModuleFile*)Py_NewRef(file);
  prepared->device = (Device*)Py_NewRef(device);
  prepared->parameter_count = count;
  return capsule;
}

static bool bind_parameter(PyObject* entry, Operand* operand,
                           tc_parameter* out) {
  PyObject* value = NULL;
  if (!PyArg_Parse(entry, "(zsO)", &out->scope, &out->key, &value)) {
    return false;
  }
  void* data = NULL;
  bool bound = bind_operand(operand, value, &(Request){.access = READ});
  if (bound && !is_host(tc_buffer_device(operand->buffer))) {
    bound = refuse("expected a tensor on the host, got %R", value);
  }
  if (!bound || !check(tc_buffer_data(operand->buffer, &data))) {
    add_context("parameter '%s'", out->key);
    return false;
  }
  out->type = *tc_buffer_type(operand->buffer);
  out->data = data;
  return true;
}

static bool prepare(Prepared* prepared, PyObject* files, PyObject* tensors) {
  size_t file_count = PyTuple_GET_SIZE(files);
  const char** paths = (const char**)PyMem_Calloc(file_count, sizeof *paths);
  tc_parameter* parameters =
      PyMem_Calloc(prepared->parameter_count, sizeof *parameters);
  bool ok = paths && parameters;
  if (!ok) PyErr_NoMemory();
  for (size_t i = 0; ok && i < file_count; i++) {
    ok = PyArg_Parse(PyTuple_GET_ITEM(files, i), "y", &paths[i]);
  }
  for (size_t i = 0; ok && i < prepared->parameter_count; i++) {
    ok = bind_parameter(PyTuple_GET_ITEM(tensors, i), &prepared->parameters[i],
                        &parameters[i]);
  }
  tc_prepare_options options = {
      .size = sizeof options,
      .parameters = paths,
      .parameter_count = file_count,
      .memory_parameters = parameters,
      .memory_parameter_count = prepared->parameter_count};
  tc_status status = NULL;
  if (ok) {
    WITHOUT_GIL(status = tc_module_prepare(prepared->file->handle,
                                           prepared->device->handle, &options,
                                           &prepared->handle));
  }
  PyMem_Free((void*)paths);
  PyMem_Free(parameters);
  // Only the CPU goes on reading them.
  if (!is_host(prepared->device->handle)) release_parameters(prepared);
  return ok && check(status);
}

PyObject* prepare_file(ModuleFile* file, PyObject* arguments) {
  Device* device = NULL;
  PyObject* files = NULL;
  PyObject* tensors = NULL;
  if (!PyArg_ParseTuple(arguments, "O!O!O!", &device_type, &device,
                        &PyTuple_Type, &files, &PyTuple_Type, &tensors)) {
    return NULL;
  }
  PyObject* capsule = new_capsule(file, device, PyTuple_GET_SIZE(tensors));
  PyObject* session =
      capsule && prepare(PyCapsule_GetPointer(capsule, NULL), files, tensors)
          ? new_session(capsule)
          : NULL;
  Py_XDECREF(capsule);
  return session;
}

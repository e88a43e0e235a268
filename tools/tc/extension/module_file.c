// An open .tcm, which _module.py describes to users.
#include "common/output_file.h"
#include "extension.h"

static PyObject* new_module_file(tc_module* handle) {
  ModuleFile* self = PyObject_New(ModuleFile, &module_file_type);
  if (self) {
    self->handle = handle;
  } else {
    tc_module_free(handle);
  }
  return (PyObject*)self;
}

PyObject* open_file(PyObject* Py_UNUSED(unused), PyObject* path) {
  PyObject* encoded = NULL;
  if (!PyUnicode_FSConverter(path, &encoded)) return NULL;
  const char* name = PyBytes_AS_STRING(encoded);
  tc_module* handle = NULL;
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_module_open(name, NULL, &handle));
  Py_DECREF(encoded);
  return check(status) ? new_module_file(handle) : NULL;
}

PyObject* open_bytes(PyObject* Py_UNUSED(unused), PyObject* bytes) {
  Py_buffer view;
  if (PyObject_GetBuffer(bytes, &view, PyBUF_SIMPLE) < 0) return NULL;
  tc_module* handle = NULL;
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_module_from_bytes(view.buf, view.len, NULL, &handle));
  PyBuffer_Release(&view);
  return check(status) ? new_module_file(handle) : NULL;
}

static void free_module_file(ModuleFile* self) {
  tc_module_free(self->handle);
  PyObject_Free(self);
}

static int view_bytes(ModuleFile* self, Py_buffer* view, int flags) {
  size_t size = 0;
  const void* bytes = tc_module_bytes(self->handle, &size);
  return PyBuffer_FillInfo(view, (PyObject*)self, (void*)bytes,
                           (Py_ssize_t)size, true, flags);
}

static PyObject* save(ModuleFile* self, PyObject* path) {
  PyObject* encoded = NULL;
  if (!PyUnicode_FSConverter(path, &encoded)) return NULL;
  const char* name = PyBytes_AS_STRING(encoded);
  // Only to a command does that mean standard output.
  if (strcmp(name, "-") == 0) name = "./-";
  size_t size = 0;
  const void* bytes = tc_module_bytes(self->handle, &size);
  bool saved = false;
  WITHOUT_GIL(saved = tc_write_file(name, bytes, size));
  if (!saved) PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path);
  Py_DECREF(encoded);
  return saved ? Py_NewRef(Py_None) : NULL;
}

static PyObject* tuple_of(size_t count, const void* items,
                          PyObject* (*convert)(const void* items, size_t i)) {
  PyObject* tuple = PyTuple_New((Py_ssize_t)count);
  for (size_t i = 0; tuple && i < count; i++) {
    PyObject* item = convert(items, i);
    PyTuple_SET_ITEM(tuple, i, item);
    if (!item) Py_CLEAR(tuple);
  }
  return tuple;
}

static PyObject* type_at(const void* types, size_t i) {
  const tc_tensor_type* type = (const tc_tensor_type*)types + i;
  return Py_BuildValue("Ns", shape_of(type),
                       tc_element_type_info(type->element_type)->name);
}

static PyObject* position_at(const void* positions, size_t i) {
  return PyLong_FromSize_t(((const size_t*)positions)[i]);
}

static PyObject* function_at(const void* module, size_t i) {
  const tc_function* f = tc_module_function(module, i);
  return Py_BuildValue(
      "NNNN", decode_text(f->name),
      tuple_of(f->argument_count, f->arguments, type_at),
      tuple_of(f->result_count, f->results, type_at),
      tuple_of(f->updated_count, f->updated_arguments, position_at));
}

static PyObject* target_at(const void* module, size_t i) {
  return decode_text(tc_module_target(module, i)->name);
}

static PyObject* parameter_at(const void* module, size_t i) {
  const tc_parameter_info* parameter = tc_module_parameter(module, i);
  return Py_BuildValue("NNN", decode_text(parameter->scope),
                       decode_text(parameter->key),
                       type_at(parameter->type, 0));
}

static PyObject* functions(ModuleFile* self, PyObject* Py_UNUSED(ignored)) {
  return tuple_of(tc_module_function_count(self->handle), self->handle,
                  function_at);
}

static PyObject* targets(ModuleFile* self, PyObject* Py_UNUSED(ignored)) {
  return tuple_of(tc_module_target_count(self->handle), self->handle,
                  target_at);
}

static PyObject* parameters(ModuleFile* self, PyObject* Py_UNUSED(ignored)) {
  return tuple_of(tc_module_parameter_count(self->handle), self->handle,
                  parameter_at);
}

static PyObject* open_best(ModuleFile* self, PyObject* threads) {
  return open_best_device(self->handle, threads);
}

static PyMethodDef methods[] = {
    {"functions", METHOD(functions), METH_NOARGS, NULL},
    {"targets", METHOD(targets), METH_NOARGS, NULL},
    {"parameters", METHOD(parameters), METH_NOARGS, NULL},
    {"save", METHOD(save), METH_O, NULL},
    {"open_best_device", METHOD(open_best), METH_O, NULL},
    {"prepare", METHOD(prepare_file), METH_VARARGS, NULL},
    {0}};

static PyBufferProcs as_bytes = {.bf_getbuffer = (getbufferproc)view_bytes};

PyTypeObject module_file_type = {.ob_base = {PyObject_HEAD_INIT(NULL) 0},
                                 .tp_name = "tc._runtime.ModuleFile",
                                 .tp_basicsize = sizeof(ModuleFile),
                                 .tp_dealloc = (destructor)free_module_file,
                                 .tp_as_buffer = &as_bytes,
                                 .tp_methods = methods};

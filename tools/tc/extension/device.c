// tc.Device.
#include "extension.h"

static bool read_options(PyObject* threads, tc_device_options* options) {
  *options = (tc_device_options){.size = sizeof *options,
                                 .restores_current_device = true};
  if (threads == Py_None) return true;
  Py_ssize_t count = PyNumber_AsSsize_t(threads, NULL);
  if (count == -1 && PyErr_Occurred()) return false;
  if (count < 1) return refuse("threads must be at least 1, not %R", threads);
  options->thread_count = (size_t)count;
  return true;
}

static PyObject* full_name(const tc_device* handle, const char* given) {
  switch (tc_device_kind(handle)) {
    case TC_DRIVER_CUDA:
      return PyUnicode_FromFormat("cuda:%d", tc_device_ordinal(handle));
    case TC_DRIVER_ROCM:
      return PyUnicode_FromFormat("rocm:%d", tc_device_ordinal(handle));
    default:
      return decode_text(given ? given : tc_device_description(handle));
  }
}

// Takes `handle`.
static PyObject* new_device(tc_device* handle, const char* name) {
  Device* self = (Device*)device_type.tp_alloc(&device_type, 0);
  if (!self) {
    tc_device_free(handle);
    return NULL;
  }
  self->handle = handle;
  self->name = full_name(handle, name);
  if (!self->name) Py_CLEAR(self);
  return (PyObject*)self;
}

PyObject* open_best_device(const tc_module* module, PyObject* threads) {
  tc_device_options options;
  if (!read_options(threads, &options)) return NULL;
  tc_device* handle = NULL;
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_device_open_best(module, &options, &handle));
  return check(status) ? new_device(handle, NULL) : NULL;
}

static PyObject* open_device(PyTypeObject* Py_UNUSED(type), PyObject* arguments,
                             PyObject* keywords) {
  static char* names[] = {"name", "threads", NULL};
  const char* name = "cpu";
  PyObject* threads = Py_None;
  tc_device_options options;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|sO:Device", names,
                                   &name, &threads) ||
      !read_options(threads, &options)) {
    return NULL;
  }
  tc_device* handle = NULL;
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_device_open(name, &options, &handle));
  return check(status) ? new_device(handle, name) : NULL;
}

static void free_device(Device* self) {
  PyObject_ClearWeakRefs((PyObject*)self);
  tc_device_free(self->handle);
  Py_XDECREF(self->name);
  Py_TYPE(self)->tp_free(self);
}

static PyObject* get_name(Device* self, void* Py_UNUSED(closure)) {
  return Py_NewRef(self->name);
}

static PyObject* get_description(Device* self, void* Py_UNUSED(closure)) {
  return decode_text(tc_device_description(self->handle));
}

static PyObject* get_threads(Device* self, void* Py_UNUSED(closure)) {
  return PyLong_FromSize_t(tc_device_thread_count(self->handle));
}

static PyObject* represent(Device* self) {
  return PyUnicode_FromFormat("<tc.Device %U>", self->name);
}

static PyGetSetDef properties[] = {
    {"name", (getter)get_name, .doc = "Such as \"cpu\" or \"cuda:0\"."},
    {"description", (getter)get_description,
     .doc = "\"cpu\", \"sim\", or the name that a GPU's driver gives it."},
    {"threads", (getter)get_threads,
     .doc = "How many run a call. 1 on any device but the CPU."},
    {0}};

PyTypeObject device_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tc.Device",
    .tp_doc =
        "Device(name='cpu', threads=None)\n--\n\n"
        "Opens \"cpu\", \"cuda[:N]\", \"rocm[:N]\" or \"sim[:ARCH]\".\n\n"
        "Modules that name a device share one. A CPU that is opened with this\n"
        "has threads of its own.",
    .tp_basicsize = sizeof(Device),
    .tp_weaklistoffset = offsetof(Device, weak_references),
    .tp_new = open_device,
    .tp_dealloc = (destructor)free_device,
    .tp_repr = (reprfunc)represent,
    .tp_getset = properties};

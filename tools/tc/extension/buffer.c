// tc.Buffer.
#include "extension.h"

PyObject* new_buffer(Device* device, tc_buffer* handle) {
  Buffer* self = PyObject_New(Buffer, &buffer_type);
  if (!self) {
    tc_buffer_free(handle);
    return NULL;
  }
  self->handle = handle;
  self->device = (Device*)Py_NewRef(device);
  return (PyObject*)self;
}

static void free_buffer(Buffer* self) {
  tc_buffer_free(self->handle);
  Py_DECREF(self->device);
  PyObject_Free(self);
}

static bool copy_buffer(tc_buffer* to, tc_buffer* from) {
  tc_status status = NULL;
  WITHOUT_GIL(status = tc_buffer_copy(to, from));
  return check(status);
}

static tc_buffer* duplicate(tc_buffer* from, tc_device* device) {
  tc_buffer* to = NULL;
  if (check(tc_buffer_create(device, tc_buffer_type(from), &to)) &&
      copy_buffer(to, from)) {
    return to;
  }
  tc_buffer_free(to);
  return NULL;
}

static PyObject* create(PyTypeObject* Py_UNUSED(type), PyObject* arguments,
                        PyObject* keywords) {
  static char* names[] = {"tensor", "device", NULL};
  PyObject* tensor = NULL;
  Device* device = NULL;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OO!:Buffer", names,
                                   &tensor, &device_type, &device)) {
    return NULL;
  }
  Operand from = {0};
  tc_buffer* handle = bind_operand(&from, tensor, &(Request){.access = READ})
                          ? duplicate(from.buffer, device->handle)
                          : NULL;
  release_operand(&from);
  return handle ? new_buffer(device, handle) : NULL;
}

static PyObject* copy_from(Buffer* self, PyObject* tensor) {
  Request request = {.type = tc_buffer_type(self->handle)};
  Operand from = {0};
  bool copied = bind_operand(&from, tensor, &request);
  if (copied &&
      !tc_tensor_type_equal(request.type, tc_buffer_type(from.buffer))) {
    copied =
        refuse("expected %s, got %s", tc_tensor_type_text(request.type).text,
               tc_tensor_type_text(tc_buffer_type(from.buffer)).text);
  }
  copied = copied && copy_buffer(self->handle, from.buffer);
  release_operand(&from);
  return copied ? Py_NewRef(Py_None) : NULL;
}

static bool can_be_viewed(const Buffer* self) {
  return is_host(self->device->handle) &&
         !is_packed(tc_buffer_type(self->handle)->element_type);
}

static PyObject* copy_to_array(Buffer* self) {
  PyArrayObject* array =
      new_array(tc_buffer_type(self->handle), NULL, NULL, NULL);
  Operand to = {0};
  if (array && bind_array(&to, array, &(Request){.access = OVERWRITE}) &&
      copy_buffer(to.buffer, self->handle)) {
    complete_operand(&to);
  } else {
    Py_CLEAR(array);
  }
  release_operand(&to);
  return (PyObject*)array;
}

PyObject* buffer_as_array(Buffer* buffer) {
  if (!can_be_viewed(buffer)) return copy_to_array(buffer);
  void* data = NULL;
  if (!check(tc_buffer_data(buffer->handle, &data))) return NULL;
  return (PyObject*)new_array(tc_buffer_type(buffer->handle), NULL, data,
                              (PyObject*)buffer);
}

static PyObject* numpy(Buffer* self, PyObject* Py_UNUSED(ignored)) {
  return buffer_as_array(self);
}

// NumPy casts to `dtype` itself.
static PyObject* export_array(Buffer* self, PyObject* arguments,
                              PyObject* keywords) {
  static char* names[] = {"dtype", "copy", NULL};
  PyObject* dtype = Py_None;
  PyObject* copy = Py_None;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO:__array__", names,
                                   &dtype, &copy)) {
    return NULL;
  }
  if (copy == Py_False && !can_be_viewed(self)) {
    refuse("NumPy cannot view %R without a copy", self);
    return NULL;
  }
  return copy == Py_True ? copy_to_array(self) : buffer_as_array(self);
}

static PyObject* dlpack_device(Buffer* self, PyObject* Py_UNUSED(ignored)) {
  tc_dlpack_device own = tc_dlpack_device_of(self->device->handle);
  return Py_BuildValue("ii", own.device_type, own.device_id);
}

static bool read_pair(PyObject* pair, int* first, int* second) {
  return pair == Py_None || PyArg_Parse(pair, "(ii)", first, second);
}

// No work on a Buffer is pending, so the consumer's stream has none to wait
// for.
static PyObject* export_dlpack(Buffer* self, PyObject* arguments,
                               PyObject* keywords) {
  static char* names[] = {"stream", "max_version", "dl_device", "copy", NULL};
  PyObject* stream = Py_None;
  PyObject* version = Py_None;
  PyObject* place = Py_None;
  PyObject* copy = Py_None;
  int major = 0;
  int minor = 0;
  tc_dlpack_device own = tc_dlpack_device_of(self->device->handle);
  tc_dlpack_device asked = own;
  if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|$OOOO:__dlpack__",
                                   names, &stream, &version, &place, &copy) ||
      !read_pair(version, &major, &minor) ||
      !read_pair(place, &asked.device_type, &asked.device_id)) {
    return NULL;
  }
  bool moves =
      asked.device_type != own.device_type || asked.device_id != own.device_id;
  if (moves && (asked.device_type != TC_DLPACK_CPU || copy == Py_False)) {
    return PyErr_Format(PyExc_BufferError, "%R is not on DLPack's device %R",
                        self, place);
  }
  bool is_versioned = major >= TC_DLPACK_MAJOR_VERSION;
  if (!moves && copy != Py_True) {
    return export_capsule(self->handle, is_versioned, false);
  }
  tc_buffer* other =
      duplicate(self->handle, moves ? NULL : self->device->handle);
  PyObject* capsule = other ? export_capsule(other, is_versioned, true) : NULL;
  tc_buffer_free(other);
  return capsule;
}

static PyObject* get_shape(Buffer* self, void* Py_UNUSED(closure)) {
  return shape_of(tc_buffer_type(self->handle));
}

static PyObject* get_dtype(Buffer* self, void* Py_UNUSED(closure)) {
  return Py_XNewRef(dtype_of(tc_buffer_type(self->handle)->element_type));
}

static PyObject* get_device(Buffer* self, void* Py_UNUSED(closure)) {
  return Py_NewRef(self->device);
}

static PyObject* represent(Buffer* self) {
  return PyUnicode_FromFormat(
      "<tc.Buffer %s on %U>",
      tc_tensor_type_text(tc_buffer_type(self->handle)).text,
      self->device->name);
}

static PyMethodDef methods[] = {
    {"numpy", METHOD(numpy), METH_NOARGS,
     "numpy($self)\n--\n\n"
     "A view of the buffer; on a GPU, or for a packed type, a copy."},
    {"copy_from", METHOD(copy_from), METH_O,
     "copy_from($self, tensor, /)\n--\n\n"
     "Overwrites the buffer with a host tensor or buffer of the same type."},
    {"__array__", METHOD(export_array), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack__", METHOD(export_dlpack), METH_VARARGS | METH_KEYWORDS, NULL},
    {"__dlpack_device__", METHOD(dlpack_device), METH_NOARGS, NULL},
    {0}};

static PyGetSetDef properties[] = {
    {"shape", (getter)get_shape, .doc = "The extents, as a tuple."},
    {"dtype", (getter)get_dtype, .doc = "NumPy's type for an element."},
    {"device", (getter)get_device, .doc = "The tc.Device that holds it."},
    {0}};

PyTypeObject buffer_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "tc.Buffer",
    .tp_doc =
        "Buffer(tensor, device)\n--\n\n"
        "A tensor in a device's memory. This makes one by copying a host\n"
        "tensor or another buffer.\n\n"
        "Calls take it, and any library's from_dlpack views it.",
    .tp_basicsize = sizeof(Buffer),
    .tp_new = create,
    .tp_dealloc = (destructor)free_buffer,
    .tp_repr = (reprfunc)represent,
    .tp_methods = methods,
    .tp_getset = properties};

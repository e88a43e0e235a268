// Python's objects as the runtime's buffers, with no copy where there can be
// none.
#include "extension.h"

static bool wrap(Operand* operand, tc_device* device,
                 const tc_tensor_type* type, void* data) {
  operand->owns_buffer = true;
  return check(tc_buffer_wrap(device, type, data, NULL, &operand->buffer));
}

static bool refuse_type(PyArrayObject* array, const tc_tensor_type* expected) {
  int rank = PyArray_NDIM(array);
  if (!expected) {
    return refuse("tc has no type for an array of %S with %d dimensions",
                  PyArray_DESCR(array), rank);
  }
  return refuse("expected %s, got an array of %S with %d dimension%s",
                tc_tensor_type_text(expected).text, PyArray_DESCR(array), rank,
                rank == 1 ? "" : "s");
}

static bool read_type(PyArrayObject* array, const tc_tensor_type* expected,
                      tc_tensor_type* type) {
  *type = (tc_tensor_type){.element_type = element_of(PyArray_DESCR(array)),
                           .rank = PyArray_NDIM(array)};
  if (!type->element_type || type->rank > TC_MAX_RANK) {
    return !PyErr_Occurred() && refuse_type(array, expected);
  }
  for (int i = 0; i < type->rank; i++) type->dims[i] = PyArray_DIM(array, i);
  return true;
}

static bool check_writable(PyArrayObject* array) {
  const char* fault = !PyArray_ISWRITEABLE(array)       ? "is read-only"
                      : !PyArray_IS_C_CONTIGUOUS(array) ? "is not C-contiguous"
                      : PyArray_ISBYTESWAPPED(array)    ? "is byte-swapped"
                                                        : NULL;
  return !fault || refuse("the call writes to the array, but it %s", fault);
}

// A new reference: to the array itself, if it is as the runtime needs it.
static PyObject* make_dense(PyArrayObject* array, tc_element_type element) {
  if (PyArray_IS_C_CONTIGUOUS(array) && !PyArray_ISBYTESWAPPED(array)) {
    return Py_NewRef(array);
  }
  PyArray_Descr* native = dtype_of(element);
  Py_INCREF(native);
  return PyArray_FromArray(array, native,
                           NPY_ARRAY_CARRAY_RO | NPY_ARRAY_ENSUREARRAY);
}

bool bind_array(Operand* operand, PyArrayObject* array,
                const Request* request) {
  tc_tensor_type type;
  if (!read_type(array, request->type, &type)) return false;
  if (request->access != READ && !check_writable(array)) return false;
  operand->owner = make_dense(array, type.element_type);
  if (!operand->owner) return false;
  PyArrayObject* dense = (PyArrayObject*)operand->owner;
  if (!is_packed(type.element_type)) {
    return wrap(operand, NULL, &type, PyArray_DATA(dense));
  }
  if (request->access != READ) {
    operand->to_unpack_into = (PyArrayObject*)Py_NewRef(array);
  }
  Py_SETREF(operand->owner, pack(&type, dense));
  return operand->owner &&
         wrap(operand, NULL, &type, PyByteArray_AS_STRING(operand->owner));
}

static bool bind_buffer(Operand* operand, Buffer* buffer, Access access) {
  operand->owner = Py_NewRef(buffer);
  if (access != OVERWRITE) {
    operand->buffer = buffer->handle;
    return true;
  }
  // A call may resize a result's own buffer, which arrays may be viewing.
  void* data = NULL;
  return check(tc_buffer_data(buffer->handle, &data)) &&
         wrap(operand, buffer->device->handle, tc_buffer_type(buffer->handle),
              data);
}

bool bind_operand(Operand* operand, PyObject* value, const Request* request) {
  if (PyArray_Check(value)) {
    return bind_array(operand, (PyArrayObject*)value, request);
  }
  if (Py_IS_TYPE(value, &buffer_type)) {
    return bind_buffer(operand, (Buffer*)value, request->access);
  }
  if (is_dlpack(value)) return bind_dlpack(operand, value, request);
  if (request->access != READ) {
    return refuse("the call writes to it, so expected an array, got %s",
                  Py_TYPE(value)->tp_name);
  }
  PyArrayObject* array = as_array(value, request->type);
  bool bound = array && bind_array(operand, array, request);
  Py_XDECREF(array);
  return bound;
}

void complete_operand(const Operand* operand) {
  if (!operand->to_unpack_into) return;
  unpack(tc_buffer_type(operand->buffer), operand->owner,
         operand->to_unpack_into);
}

void release_operand(Operand* operand) {
  // A producer's deleter may run Python code, which needs a clean slate.
  PyObject* type = NULL;
  PyObject* error = NULL;
  PyObject* traceback = NULL;
  PyErr_Fetch(&type, &error, &traceback);
  if (operand->owns_buffer) tc_buffer_free(operand->buffer);
  Py_XDECREF(operand->owner);
  Py_XDECREF(operand->to_unpack_into);
  PyErr_Restore(type, error, traceback);
}

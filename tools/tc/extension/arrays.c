// NumPy's arrays and element types. _types.py knows the types by name, and this
// remembers its answers.
#include "extension.h"

#define COUNT_ONE(enumerator, number, name, bits) COUNTS_##enumerator,
enum { COUNTS_NONE, TC_ELEMENT_TYPES(COUNT_ONE) ELEMENT_LIMIT };

static PyObject* types_module;
static PyArray_Descr* dtypes[ELEMENT_LIMIT];

bool import_types(void) {
  types_module = PyImport_ImportModule("tc._types");
  return types_module != NULL;
}

static const char* name_of(tc_element_type element) {
  return tc_element_type_info(element)->name;
}

PyArray_Descr* dtype_of(tc_element_type element) {
  if (!dtypes[element]) {
    dtypes[element] = (PyArray_Descr*)PyObject_CallMethod(
        types_module, "dtype_of", "s", name_of(element));
  }
  return dtypes[element];
}

static tc_element_type look_up_element(PyArray_Descr* dtype) {
  PyObject* name = PyObject_CallMethod(types_module, "element_of", "O", dtype);
  tc_element_type found = TC_NO_ELEMENT_TYPE;
  for (int i = 1; name && name != Py_None && i < ELEMENT_LIMIT; i++) {
    if (PyUnicode_CompareWithASCIIString(name, name_of(i)) == 0) found = i;
  }
  Py_XDECREF(name);
  return found && dtype_of(found) ? found : TC_NO_ELEMENT_TYPE;
}

tc_element_type element_of(PyArray_Descr* dtype) {
  for (int i = ELEMENT_LIMIT - 1; i > 0; i--) {
    if (dtypes[i] && dtypes[i]->type_num == dtype->type_num) return i;
  }
  return look_up_element(dtype);
}

PyArrayObject* as_array(PyObject* value, const tc_tensor_type* expected) {
  return (PyArrayObject*)PyObject_CallMethod(
      types_module, "as_array", "Oz", value,
      expected ? name_of(expected->element_type) : NULL);
}

PyObject* shape_of(const tc_tensor_type* type) {
  PyObject* shape = PyTuple_New(type->rank);
  for (int i = 0; shape && i < type->rank; i++) {
    PyObject* extent = type->dims[i] == TC_DYNAMIC
                           ? Py_NewRef(Py_None)
                           : PyLong_FromLongLong(type->dims[i]);
    PyTuple_SET_ITEM(shape, i, extent);
    if (!extent) Py_CLEAR(shape);
  }
  return shape;
}

PyArrayObject* new_array(const tc_tensor_type* type, const npy_intp* strides,
                         void* data, PyObject* owner) {
  PyArray_Descr* dtype = dtype_of(type->element_type);
  if (!dtype) return NULL;
  Py_INCREF(dtype);
  PyArrayObject* array = (PyArrayObject*)PyArray_NewFromDescr(
      &PyArray_Type, dtype, type->rank, type->dims, strides, data,
      data ? NPY_ARRAY_WRITEABLE : 0, NULL);
  if (array && data && PyArray_SetBaseObject(array, Py_NewRef(owner)) < 0) {
    Py_CLEAR(array);
  }
  return array;
}

bool is_packed(tc_element_type element) {
  return tc_element_type_info(element)->bits < 8;
}

PyObject* pack(const tc_tensor_type* type, PyArrayObject* array) {
  int64_t size = tc_tensor_type_bytes(type);
  PyObject* packed = PyByteArray_FromStringAndSize(NULL, size);
  if (!packed) return NULL;
  char* to = PyByteArray_AS_STRING(packed);
  memset(to, 0, size);
  const uint8_t* from = PyArray_DATA(array);
  for (int64_t i = 0, count = PyArray_SIZE(array); i < count; i++) {
    tc_element_store(type->element_type, to, i, from[i]);
  }
  return packed;
}

void unpack(const tc_tensor_type* type, PyObject* packed,
            PyArrayObject* array) {
  int bits = tc_element_type_info(type->element_type)->bits;
  const uint8_t* from = (const uint8_t*)PyByteArray_AS_STRING(packed);
  uint8_t* to = PyArray_DATA(array);
  for (int64_t i = 0, count = PyArray_SIZE(array); i < count; i++) {
    to[i] = (from[i * bits / 8] >> (i * bits % 8)) & ((1U << bits) - 1);
  }
}

// Statuses as the exceptions of _errors.py.
#include "extension.h"

static PyObject* errors_by_status;
static PyObject* base_error;
static PyObject* argument_error;

bool import_errors(void) {
  PyObject* module = PyImport_ImportModule("tc._errors");
  bool found =
      module &&
      (errors_by_status = PyObject_GetAttrString(module, "BY_STATUS")) &&
      (base_error = PyObject_GetAttrString(module, "Error")) &&
      (argument_error = PyObject_GetAttrString(module, "ArgumentError"));
  Py_XDECREF(module);
  return found;
}

PyObject* decode_text(const char* text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text),
                              "backslashreplace");
}

bool check(tc_status status) {
  if (!status) return true;
  PyObject* code = PyLong_FromLong(tc_status_get_code(status));
  PyObject* message = code ? decode_text(tc_status_message(status)) : NULL;
  if (message) {
    PyObject* type = PyDict_GetItem(errors_by_status, code);
    PyErr_SetObject(type ? type : base_error, message);
  }
  Py_XDECREF(code);
  Py_XDECREF(message);
  tc_status_free(status);
  return false;
}

bool refuse(const char* format, ...) {
  va_list values;
  va_start(values, format);
  PyErr_FormatV(argument_error, format, values);
  va_end(values);
  return false;
}

PyObject* take_error(void) {
  PyObject* type = NULL;
  PyObject* error = NULL;
  PyObject* traceback = NULL;
  PyErr_Fetch(&type, &error, &traceback);
  PyErr_NormalizeException(&type, &error, &traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return error;
}

void add_context(const char* format, ...) {
  // The latter is how a DLPack producer refuses.
  if (!PyErr_ExceptionMatches(argument_error) &&
      !PyErr_ExceptionMatches(PyExc_BufferError)) {
    return;
  }
  PyObject* error = take_error();
  va_list values;
  va_start(values, format);
  PyObject* prefix = PyUnicode_FromFormatV(format, values);
  va_end(values);
  if (prefix) refuse("%U: %S", prefix, error);
  Py_XDECREF(prefix);
  Py_DECREF(error);
}

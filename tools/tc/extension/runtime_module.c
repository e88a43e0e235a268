// tc._runtime: libtc_runtime for Python. _runtime.pyi says what it holds.
#define TC_DEFINES_NUMPY_API
#include "extension.h"

static PyMethodDef functions[] = {{"open_file", open_file, METH_O, NULL},
                                  {"open_bytes", open_bytes, METH_O, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tc._runtime",
                                 .m_size = -1, .m_methods = functions};

PyMODINIT_FUNC PyInit__runtime(void);
PyMODINIT_FUNC PyInit__runtime(void) {
  if (PyArray_ImportNumPyAPI() < 0 || !import_errors() || !import_types() ||
      !intern_dlpack_names()) {
    return NULL;
  }
  PyObject* module = PyModule_Create(&definition);
  if (module &&
      (PyModule_AddStringConstant(module, "__version__", TC_VERSION) < 0 ||
       PyModule_AddType(module, &buffer_type) < 0 ||
       PyModule_AddType(module, &device_type) < 0 ||
       PyModule_AddType(module, &module_file_type) < 0 ||
       PyModule_AddType(module, &session_type) < 0)) {
    Py_CLEAR(module);
  }
  return module;
}

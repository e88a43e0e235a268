// tc._compiler: libtc_compiler for Python. It is apart from tc._runtime so that
// LLVM is loaded only to compile, and need not be installed to run.
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "common/compiling.h"
#include "tc/compiler.h"

// The compiler calls back on the thread that called it.
typedef struct {
  PyObject* listener;
  PyThreadState* thread;
} Compile;

// Calls a method of the listener with the GIL, unless one has raised already.
static bool tell(Compile* compile, const char* method, const char* format,
                 ...) {
  PyEval_RestoreThread(compile->thread);
  if (!PyErr_Occurred()) {
    va_list list;
    va_start(list, format);
    PyObject* values = Py_VaBuildValue(format, list);
    va_end(list);
    if (values) {
      Py_XDECREF(PyObject_CallMethod(compile->listener, method, "O", values));
    }
    Py_XDECREF(values);
  }
  bool ok = !PyErr_Occurred();
  compile->thread = PyEval_SaveThread();
  return ok;
}

static bool write_output(void* compile, const void* bytes, size_t size) {
  // In pieces, each of which is copied once more.
  enum { PIECE_BYTES = 1 << 20 };
  for (size_t at = 0; at < size; at += PIECE_BYTES) {
    Py_ssize_t length = Py_MIN(size - at, (size_t)PIECE_BYTES);
    if (!tell(compile, "on_output", "(y#)", (const char*)bytes + at, length)) {
      return false;
    }
  }
  return true;
}

static bool write_message(void* compile, const void* text, size_t size) {
  return tell(compile, "on_message", "(y#)", text, (Py_ssize_t)size);
}

static void report(void* compile, const tc_diagnostic* diagnostic) {
  tell(compile, "on_diagnostic", "(iyyII)", diagnostic->severity,
       diagnostic->message, diagnostic->file, diagnostic->line,
       diagnostic->column);
}

static bool write_dump(void* compile, const char* name, const char* text,
                       size_t size) {
  return tell(compile, "on_dump", "(yy#)", name, text, (Py_ssize_t)size);
}

// The strings belong to `files`. The caller frees the array.
static const char** read_files(PyObject* files) {
  Py_ssize_t count = PyTuple_GET_SIZE(files);
  const char** paths = (const char**)PyMem_Calloc(count, sizeof *paths);
  if (!paths) PyErr_NoMemory();
  for (Py_ssize_t i = 0; paths && i < count; i++) {
    if (!PyArg_Parse(PyTuple_GET_ITEM(files, i), "y", &paths[i])) {
      PyMem_Free((void*)paths);
      return NULL;
    }
  }
  return paths;
}

static bool read_settings(const char* stage, tc_compile_options* options) {
  if (!tc_stage_from_name(stage, &options->emit)) {
    PyErr_Format(PyExc_ValueError, "unknown stage '%s'", stage);
  } else if (!tc_find_cache_limit(&options->cache_bytes)) {
    PyErr_SetString(PyExc_ValueError, "TC_CACHE_MIB must be a positive number");
  }
  return !PyErr_Occurred();
}

static PyObject* compile(PyObject* Py_UNUSED(module), PyObject* arguments,
                         PyObject* keywords) {
  static char* names[] = {"listener",   "source",      "name",    "targets",
                          "stage",      "params",      "spec",    "spec_name",
                          "optimize",   "line_tables", "remarks", "dump",
                          "allow_tf32", "cache",       NULL};
  Compile state = {0};
  tc_compile_options options = {.size = sizeof options,
                                .messages = {write_message, &state},
                                .diagnostic = report,
                                .diagnostic_data = &state,
                                .dump_data = &state,
                                .survive_crashes = true};
  PyObject* source = NULL;
  PyObject* files = NULL;
  const char* name = NULL;
  const char* stage = NULL;
  Py_ssize_t spec_size = 0;
  struct {
    int optimize, line_tables, remarks, dump, allow_tf32, cache;
  } is_on = {0};
  if (!PyArg_ParseTupleAndKeywords(
          arguments, keywords, "OSyzsO!z#ypppppp", names, &state.listener,
          &source, &name, &options.targets, &stage, &PyTuple_Type, &files,
          &options.spec, &spec_size, &options.spec_name, &is_on.optimize,
          &is_on.line_tables, &is_on.remarks, &is_on.dump, &is_on.allow_tf32,
          &is_on.cache) ||
      !read_settings(stage, &options) ||
      !(options.parameters = read_files(files))) {
    return NULL;
  }
  char* cache_folder = is_on.cache ? tc_find_cache_folder() : NULL;
  options.cache_folder = cache_folder;
  options.parameter_count = PyTuple_GET_SIZE(files);
  options.spec_size = spec_size;
  options.unoptimized = !is_on.optimize;
  options.line_tables = is_on.line_tables;
  options.remarks = is_on.remarks;
  options.allow_tf32 = is_on.allow_tf32;
  options.dump = is_on.dump ? write_dump : NULL;
  const char* text = PyBytes_AS_STRING(source);
  size_t size = PyBytes_GET_SIZE(source);
  state.thread = PyEval_SaveThread();
  tc_compile_result result =
      tc_compile(&options, text, size, name, (tc_sink){write_output, &state});
  PyEval_RestoreThread(state.thread);
  free(cache_folder);
  PyMem_Free((void*)options.parameters);
  return PyErr_Occurred() ? NULL : PyLong_FromLong(result);
}

static PyMethodDef functions[] = {
    {"compile", (PyCFunction)(void (*)(void))compile,
     METH_VARARGS | METH_KEYWORDS, NULL},
    {0}};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, .m_name = "tc._compiler", .m_methods = functions};

PyMODINIT_FUNC PyInit__compiler(void);
PyMODINIT_FUNC PyInit__compiler(void) { return PyModule_Create(&definition); }

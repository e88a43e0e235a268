// What the files of tc._runtime share. A function that fails returns NULL or
// false, with a Python exception set. All are called with the GIL.
#ifndef TC_TOOLS_TC_EXTENSION_EXTENSION_H_
#define TC_TOOLS_TC_EXTENSION_EXTENSION_H_

#define PY_SSIZE_T_CLEAN
#include <Python.h>

// NumPy's table of functions, which runtime_module.c defines and fills.
#define PY_ARRAY_UNIQUE_SYMBOL tc_numpy_api
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#ifndef TC_DEFINES_NUMPY_API
#define NO_IMPORT_ARRAY
#endif
#include <numpy/ndarrayobject.h>

#include "tc/dlpack.h"
#include "tc/runtime.h"

// Its `...` must not touch Python's objects.
#define WITHOUT_GIL(...)                         \
  do {                                           \
    PyThreadState* thread = PyEval_SaveThread(); \
    __VA_ARGS__;                                 \
    PyEval_RestoreThread(thread);                \
  } while (0)

// For a method table, whose one function type stands for several.
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

// errors.c

bool import_errors(void);
// Raises a failure, and frees it. True for success.
bool check(tc_status status);
// Raises tc.ArgumentError, and returns false. As PyErr_Format.
bool refuse(const char* format, ...);
// Puts a prefix before the message of an error that is the caller's fault.
void add_context(const char* format, ...);
// Clears the exception that is set, and returns it.
PyObject* take_error(void);
// Names and messages hold whatever bytes the program had.
PyObject* decode_text(const char* text);

// arrays.c

bool import_types(void);
// Borrowed.
PyArray_Descr* dtype_of(tc_element_type element);
// TC_NO_ELEMENT_TYPE, with no exception, where tc has none.
tc_element_type element_of(PyArray_Descr* dtype);
// For numbers and whatever else NumPy converts. `expected` may be NULL.
PyArrayObject* as_array(PyObject* value, const tc_tensor_type* expected);
// With None for a dynamic extent.
PyObject* shape_of(const tc_tensor_type* type);
// Borrows `owner`. With NULL for it and `data`, the array has its own memory.
// NULL `strides` are row-major; others are in bytes.
PyArrayObject* new_array(const tc_tensor_type* type, const npy_intp* strides,
                         void* data, PyObject* owner);
// NumPy gives a byte to an element of a type that tc packs.
bool is_packed(tc_element_type element);
PyObject* pack(const tc_tensor_type* type, PyArrayObject* array);
void unpack(const tc_tensor_type* type, PyObject* packed, PyArrayObject* array);

// device.c

typedef struct {
  PyObject ob_base;
  tc_device* handle;
  PyObject* name;
  PyObject* weak_references;
} Device;

extern PyTypeObject device_type;
PyObject* open_best_device(const tc_module* module, PyObject* threads);
// NULL stands for the host.
static inline bool is_host(const tc_device* device) {
  return tc_device_kind(device) == TC_DRIVER_CPU;
}

// buffer.c

// Its type and its memory never change.
typedef struct {
  PyObject ob_base;
  tc_buffer* handle;
  Device* device;
} Buffer;

extern PyTypeObject buffer_type;
// Takes `handle`, even on failure.
PyObject* new_buffer(Device* device, tc_buffer* handle);
PyObject* buffer_as_array(Buffer* buffer);

// operand.c

typedef enum { READ, UPDATE, OVERWRITE } Access;

// A Python object as a buffer, and what keeps its memory in place.
typedef struct {
  tc_buffer* buffer;
  bool owns_buffer;
  PyObject* owner;
  PyArrayObject* to_unpack_into;  // from `owner`, which is then a bytearray
} Operand;

// What is asked of an object. A NULL `device` takes only host memory, and a
// NULL `type` takes any. The runtime, not this, compares the types.
typedef struct {
  tc_device* device;
  void* stream;  // that will use the memory, on a GPU
  const tc_tensor_type* type;
  Access access;
} Request;

// `operand` starts zeroed. Release it even after a failure.
bool bind_operand(Operand* operand, PyObject* value, const Request* request);
bool bind_array(Operand* operand, PyArrayObject* array, const Request* request);
// Brings what was written to the object.
void complete_operand(const Operand* operand);
void release_operand(Operand* operand);

// capsules.c

bool intern_dlpack_names(void);
bool is_dlpack(PyObject* value);
bool bind_dlpack(Operand* operand, PyObject* value, const Request* request);
PyObject* export_capsule(tc_buffer* buffer, bool is_versioned, bool is_copy);

// module_file.c

typedef struct {
  PyObject ob_base;
  tc_module* handle;
} ModuleFile;

extern PyTypeObject module_file_type;
PyObject* open_file(PyObject* unused, PyObject* path);
PyObject* open_bytes(PyObject* unused, PyObject* bytes);

// prepare.c

typedef struct {
  tc_prepared_module* handle;
  ModuleFile* file;
  Device* device;
  size_t parameter_count;
  Operand parameters[];  // that came from memory
} Prepared;

PyObject* prepare_file(ModuleFile* file, PyObject* arguments);

// session.c

typedef struct Lane {
  tc_context* context;
  size_t caller_count;
  struct Lane* next;
} Lane;

// One copy of a module's state. Without state, it has a context for each of the
// threads that have called it at once.
typedef struct {
  PyObject ob_base;
  PyObject* capsule;  // owns `prepared`
  const Prepared* prepared;
  bool has_state;
  Lane first;
  Lane* awaited;  // the lane of asynchronous calls, in one process
  pid_t awaiting_process;
} Session;

extern PyTypeObject session_type;
// `capsule` holds a Prepared.
PyObject* new_session(PyObject* capsule);
// One that has no caller. With state there is just one, on whose context the
// runtime makes callers take turns.
Lane* find_lane(Session* self);

// call.c

typedef struct {
  Session* session;
  Lane* lane;  // which counts the call until it is freed
  const tc_function* function;
  PyObject* out;              // a tuple with an entry for each result, or NULL
  tc_tensor_type* out_types;  // of those entries, before the call
  PyObject* when_done;        // async_call.c's own
  tc_buffer** buffers;        // the arguments, then the results
  Operand operands[];         // likewise
} Call;

Call* bind_call(Session* session, Lane* lane, PyObject* position,
                PyObject* arguments, PyObject* out);
// After the function has run. `as_buffers` gives a tuple of Buffers.
PyObject* collect_results(Call* call, bool as_buffers);
void free_call(Call* call);

// async_call.c

PyObject* start_call(Session* session, PyObject* given);

#endif  // TC_TOOLS_TC_EXTENSION_EXTENSION_H_

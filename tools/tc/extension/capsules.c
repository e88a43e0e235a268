// DLPack's protocol for Python, as a consumer and as a producer.
#include "extension.h"

static const char versioned_name[] = "dltensor_versioned";
static const char legacy_name[] = "dltensor";

static PyObject* export_method;
static PyObject* device_method;
static PyObject* exchange_member;
static PyObject* gradient_member;
static PyObject* negation_method;
static PyObject* version;
static PyObject* version_keyword;
static PyObject* stream_keyword;
static PyObject* both_keywords;

bool intern_dlpack_names(void) {
  return (export_method = PyUnicode_InternFromString("__dlpack__")) &&
         (device_method = PyUnicode_InternFromString("__dlpack_device__")) &&
         (exchange_member =
              PyUnicode_InternFromString("__dlpack_c_exchange_api__")) &&
         (gradient_member = PyUnicode_InternFromString("requires_grad")) &&
         (negation_method = PyUnicode_InternFromString("is_neg")) &&
         (version = Py_BuildValue("ii", TC_DLPACK_MAJOR_VERSION,
                                  TC_DLPACK_MINOR_VERSION)) &&
         (version_keyword = Py_BuildValue(
              "(N)", PyUnicode_InternFromString("max_version"))) &&
         (stream_keyword = Py_BuildValue("(s)", "stream")) &&
         (both_keywords = PySequence_Concat(stream_keyword, version_keyword));
}

bool is_dlpack(PyObject* value) {
  return PyCapsule_CheckExact(value) || PyObject_HasAttr(value, export_method);
}

static void delete_tensor(void* managed, bool is_versioned) {
  const tc_dlpack_versioned* versioned = managed;
  if (!is_versioned) {
    ((tc_dlpack_legacy*)managed)->deleter(managed);
  } else if (versioned->deleter) {
    versioned->deleter(managed);
  }
}

// A consumer renames the capsule, and then the tensor is its to delete.
static void delete_unused(PyObject* capsule) {
  const char* name = PyCapsule_GetName(capsule);
  if (name == versioned_name || name == legacy_name) {
    delete_tensor(PyCapsule_GetPointer(capsule, name), name == versioned_name);
  }
}

// Takes `managed`, even on failure.
static PyObject* new_capsule(void* managed, bool is_versioned) {
  PyObject* capsule = PyCapsule_New(
      managed, is_versioned ? versioned_name : legacy_name, delete_unused);
  if (!capsule) delete_tensor(managed, is_versioned);
  return capsule;
}

// The start of DLPackExchangeAPI, by which a type exports without Python code.
typedef struct {
  uint32_t major_version;
  uint32_t minor_version;
  const void* older;
  void (*allocate)(void);
  int (*export_tensor)(void* object, tc_dlpack_versioned** out);
} ExchangeApi;

// Not an inherited one: a subclass may keep its elements elsewhere.
static const ExchangeApi* find_exchange_api(PyObject* value) {
  static const char name[] = "dlpack_exchange_api";
  PyObject* members = Py_TYPE(value)->tp_dict;
  PyObject* capsule = members ? PyDict_GetItem(members, exchange_member) : NULL;
  if (!PyCapsule_IsValid(capsule, name)) return NULL;
  const ExchangeApi* api = PyCapsule_GetPointer(capsule, name);
  return api->major_version == TC_DLPACK_MAJOR_VERSION ? api : NULL;
}

// Takes `answer`, which is NULL where the object lacks what it was asked for.
static bool is_yes(PyObject* answer) {
  if (!answer) PyErr_Clear();
  Py_XDECREF(answer);
  return answer == Py_True;
}

// Several times faster than PyTorch's __dlpack__. But it orders no streams and
// checks nothing, so for all but plain host tensors this gives NULL, with no
// exception. A complex one may be lazily conjugated.
static PyObject* exchange_capsule(PyObject* value) {
  const ExchangeApi* api = find_exchange_api(value);
  if (!api || is_yes(PyObject_GetAttr(value, gradient_member))) return NULL;
  tc_dlpack_versioned* managed = NULL;
  PyObject* capsule = NULL;
  if (api->export_tensor(value, &managed) == 0) {
    tc_element_type element = tc_dlpack_element_type(managed->dl_tensor.dtype);
    if (managed->dl_tensor.device.device_type == TC_DLPACK_CPU &&
        element != TC_COMPLEX64 && element != TC_COMPLEX128) {
      capsule = new_capsule(managed, true);
    } else {
      delete_tensor(managed, true);
    }
  }
  PyErr_Clear();
  return capsule;
}

// PyTorch exports such a tensor as if it were not.
static bool is_lazily_negated(PyObject* value) {
  return PyObject_HasAttr(value, negation_method) &&
         is_yes(PyObject_CallMethodNoArgs(value, negation_method));
}

// The stream that the producer must make wait for its own work; None for a
// tensor that is not on a GPU.
static PyObject* stream_for(PyObject* value, const Request* request) {
  if (is_host(request->device)) return Py_NewRef(Py_None);
  PyObject* where = PyObject_CallMethodNoArgs(value, device_method);
  int type = 0;
  int number = 0;
  bool is_known = where && PyArg_Parse(where, "(ii)", &type, &number);
  Py_XDECREF(where);
  if (!is_known) return NULL;
  int own = tc_dlpack_device_of(request->device).device_type;
  if (type == TC_DLPACK_CUDA_MANAGED) type = TC_DLPACK_CUDA;
  if (type != own || !request->stream) return Py_NewRef(Py_None);
  return PyLong_FromVoidPtr(request->stream);
}

static PyObject* ask_for_capsule(PyObject* value, const Request* request) {
  PyObject* stream = stream_for(value, request);
  if (!stream) return NULL;
  bool has_stream = stream != Py_None;
  PyObject* arguments[] = {value, has_stream ? stream : version, version};
  PyObject* capsule =
      PyObject_VectorcallMethod(export_method, arguments, 1,
                                has_stream ? both_keywords : version_keyword);
  // A producer from before DLPack 1.0 knows no `max_version`.
  if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    capsule = PyObject_VectorcallMethod(export_method, arguments, 1,
                                        has_stream ? stream_keyword : NULL);
  }
  Py_DECREF(stream);
  return capsule;
}

// Whether NumPy can view it, and so gather its elements.
static bool fits_an_array(const tc_dlpack_tensor* tensor) {
  int32_t place = tensor->device.device_type;
  return (place == TC_DLPACK_CPU || place == TC_DLPACK_CUDA_HOST ||
          place == TC_DLPACK_ROCM_HOST) &&
         tensor->data && tensor->shape && tensor->strides && tensor->ndim > 0 &&
         tensor->ndim <= TC_MAX_RANK && tensor->dtype.lanes == 1 &&
         tensor->dtype.bits >= 8 && tc_dlpack_element_type(tensor->dtype);
}

// The capsule stays unconsumed, so it deletes the tensor when it goes.
static bool bind_strided(Operand* operand, PyObject* capsule,
                         const tc_dlpack_tensor* tensor,
                         const Request* request) {
  tc_tensor_type type = {.element_type = tc_dlpack_element_type(tensor->dtype),
                         .rank = tensor->ndim};
  npy_intp strides[TC_MAX_RANK];
  for (int i = 0; i < type.rank; i++) {
    type.dims[i] = tensor->shape[i];
    strides[i] = tensor->strides[i] * (tensor->dtype.bits / 8);
  }
  PyArrayObject* view = new_array(
      &type, strides, (char*)tensor->data + tensor->byte_offset, capsule);
  bool bound = view && bind_array(operand, view, request);
  Py_XDECREF(view);
  return bound;
}

static bool bind_capsule(Operand* operand, PyObject* capsule,
                         const Request* request) {
  const tc_dlpack_tensor* tensor = NULL;
  const char* used_name = NULL;
  tc_status status = NULL;
  if (PyCapsule_IsValid(capsule, versioned_name)) {
    void* managed = PyCapsule_GetPointer(capsule, versioned_name);
    const tc_dlpack_versioned* given = managed;
    if (given->version.major == TC_DLPACK_MAJOR_VERSION) {
      tensor = &given->dl_tensor;
      if (request->access != READ && (given->flags & TC_DLPACK_COPIED)) {
        return refuse("the call writes to the tensor, but it exports a copy");
      }
    }
    used_name = "used_dltensor_versioned";
    status = tc_buffer_from_dlpack(request->device, managed, &operand->buffer);
  } else if (PyCapsule_IsValid(capsule, legacy_name)) {
    void* managed = PyCapsule_GetPointer(capsule, legacy_name);
    tensor = &((const tc_dlpack_legacy*)managed)->dl_tensor;
    used_name = "used_dltensor";
    status = tc_buffer_from_legacy_dlpack(request->device, managed,
                                          &operand->buffer);
  } else {
    return refuse("expected an unused DLPack capsule, got %R", capsule);
  }
  if (!status) {
    operand->owns_buffer = true;
    return PyCapsule_SetName(capsule, used_name) == 0;
  }
  if (request->access != READ || !tensor || !fits_an_array(tensor)) {
    return check(status);
  }
  tc_status_free(status);
  return bind_strided(operand, capsule, tensor, request);
}

bool bind_dlpack(Operand* operand, PyObject* value, const Request* request) {
  if (is_lazily_negated(value)) {
    return refuse("the tensor is lazily negated; use tensor.resolve_neg()");
  }
  PyObject* capsule =
      PyCapsule_CheckExact(value) ? Py_NewRef(value) : exchange_capsule(value);
  if (!capsule) capsule = ask_for_capsule(value, request);
  bool bound = capsule && bind_capsule(operand, capsule, request);
  Py_XDECREF(capsule);
  return bound;
}

PyObject* export_capsule(tc_buffer* buffer, bool is_versioned, bool is_copy) {
  struct DLManagedTensorVersioned* versioned = NULL;
  struct DLManagedTensor* legacy = NULL;
  if (!check(is_versioned ? tc_buffer_to_dlpack(buffer, &versioned)
                          : tc_buffer_to_legacy_dlpack(buffer, &legacy))) {
    return NULL;
  }
  void* managed = is_versioned ? (void*)versioned : legacy;
  if (is_versioned && is_copy) {
    ((tc_dlpack_versioned*)managed)->flags |= TC_DLPACK_COPIED;
  }
  return new_capsule(managed, is_versioned);
}

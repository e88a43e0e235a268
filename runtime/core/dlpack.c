// Buffers to and from DLPack's tensors.
#include "tc/dlpack.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/buffer.h"
#include "core/failure.h"

// Each element type's DLDataTypeCode. The width is the same in both.
static uint8_t type_code(tc_element_type type) {
  switch (type) {
    case TC_BF16:
      return 4;
    case TC_F8E4M3FN:
      return 10;
    case TC_F8E4M3FNUZ:
      return 11;
    case TC_F8E5M2:
      return 12;
    case TC_F8E5M2FNUZ:
      return 13;
    case TC_F8E8M0FNU:
      return 14;
    case TC_F4E2M1FN:
      return 17;
    default: {
      static const uint8_t by_kind[] = {[TC_NUMBER_SIGNED] = 0,
                                        [TC_NUMBER_UNSIGNED] = 1,
                                        [TC_NUMBER_FLOAT] = 2,
                                        [TC_NUMBER_COMPLEX] = 5,
                                        [TC_NUMBER_BOOL] = 6};
      return by_kind[tc_element_type_info(type)->kind];
    }
  }
}

tc_element_type tc_dlpack_element_type(tc_dlpack_data_type type) {
#define TRY_TYPE(enumerator, number, name, width)                   \
  if (type.bits == (width) && type.code == type_code(enumerator)) { \
    return enumerator;                                              \
  }
  TC_ELEMENT_TYPES(TRY_TYPE)
#undef TRY_TYPE
  return TC_NO_ELEMENT_TYPE;
}

tc_dlpack_device tc_dlpack_device_of(const tc_device* device) {
  static const int32_t types[] = {[TC_DRIVER_CPU] = TC_DLPACK_CPU,
                                  [TC_DRIVER_CUDA] = TC_DLPACK_CUDA,
                                  [TC_DRIVER_ROCM] = TC_DLPACK_ROCM,
                                  [TC_DRIVER_SIM] = TC_DLPACK_EXTENSION};
  return (tc_dlpack_device){types[tc_device_kind(device)],
                            tc_device_ordinal(device)};
}

// Sets `*device` to NULL for host memory that was offered to a GPU.
static tc_status find_device(tc_dlpack_device given, tc_device** device) {
  tc_dlpack_device own = tc_dlpack_device_of(*device);
  switch (given.device_type) {
    case TC_DLPACK_CPU:
    case TC_DLPACK_CUDA_HOST:
    case TC_DLPACK_ROCM_HOST:
      if (own.device_type != TC_DLPACK_CPU) *device = NULL;
      return NULL;
    case TC_DLPACK_CUDA_MANAGED:
      if (own.device_type == TC_DLPACK_CUDA) return NULL;
      break;
    default:
      if (given.device_type == own.device_type &&
          given.device_id == own.device_id) {
        return NULL;
      }
  }
  return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                 "expected a tensor on the host or on '%s' (DLPack device type "
                 "%d, number %d), got device type %d, number %d",
                 *device ? (*device)->description : "cpu", own.device_type,
                 own.device_id, given.device_type, given.device_id);
}

static tc_status read_shape(const tc_dlpack_tensor* tensor,
                            tc_tensor_type* out) {
  if (tensor->ndim < 0 || tensor->ndim > TC_MAX_RANK) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "expected at most %d dimensions, got %d", TC_MAX_RANK,
                   tensor->ndim);
  }
  if (tensor->ndim > 0) TC_REQUIRE(tensor->shape);
  out->rank = tensor->ndim;
  for (int i = 0; i < tensor->ndim; i++) out->dims[i] = tensor->shape[i];
  return NULL;
}

// PyTorch counts a byte of two f4 as one element with two lanes.
static tc_status read_elements(tc_dlpack_data_type dtype, uint64_t flags,
                               tc_tensor_type* type) {
  type->element_type = tc_dlpack_element_type(dtype);
  bool fills_bytes = dtype.bits * dtype.lanes == 8 && type->rank > 0;
  if (!type->element_type || (dtype.lanes != 1 && !fills_bytes)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "tc has no element type for DLPack's code %d with %d bits "
                   "and %d lanes",
                   dtype.code, dtype.bits, dtype.lanes);
  }
  if (dtype.lanes > 1) {
    int64_t* last = &type->dims[type->rank - 1];
    if (__builtin_mul_overflow(*last, dtype.lanes, last)) *last = -1;
  } else if (dtype.bits < 8 && (flags & TC_DLPACK_PADDED)) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "expected packed elements of %s, got padded ones",
                   tc_element_type_info(type->element_type)->name);
  }
  return NULL;
}

// A stride means nothing along an extent of 1, or where there are no elements.
static tc_status check_compact(const tc_dlpack_tensor* tensor,
                               const tc_tensor_type* type) {
  if (!tensor->strides || tc_tensor_type_bytes(type) <= 0) return NULL;
  int64_t compact = 1;
  for (int i = tensor->ndim - 1; i >= 0; i--) {
    if (tensor->shape[i] > 1 && tensor->strides[i] != compact) {
      return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                     "the tensor is not contiguous: expected a stride of "
                     "%" PRId64 " in dimension %d of %s, got %" PRId64,
                     compact, i, tc_tensor_type_text(type).text,
                     tensor->strides[i]);
    }
    compact *= tensor->shape[i];
  }
  return NULL;
}

static tc_status import_tensor(tc_device* device,
                               const tc_dlpack_tensor* tensor, uint64_t flags,
                               void (*release)(void*), void* managed,
                               tc_buffer** out) {
  tc_tensor_type type = {0};
  TC_TRY(find_device(tensor->device, &device));
  TC_TRY(read_shape(tensor, &type));
  TC_TRY(read_elements(tensor->dtype, flags, &type));
  TC_TRY(check_compact(tensor, &type));
  tc_buffer_options options = {.size = sizeof options,
                               .release = release,
                               .release_data = managed,
                               .is_read_only = flags & TC_DLPACK_READ_ONLY};
  uintptr_t data =
      tensor->data ? (uintptr_t)tensor->data + tensor->byte_offset : 0;
  return tc_buffer_wrap(device, &type, tc_host_pointer(data), &options, out);
}

static void release_versioned(void* managed) {
  const tc_dlpack_versioned* tensor = managed;
  if (tensor->deleter) tensor->deleter(managed);
}

static void release_legacy(void* managed) {
  const tc_dlpack_legacy* tensor = managed;
  if (tensor->deleter) tensor->deleter(managed);
}

tc_status tc_buffer_from_dlpack(tc_device* device,
                                struct DLManagedTensorVersioned* tensor,
                                tc_buffer** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(tensor);
  const tc_dlpack_versioned* given = (const void*)tensor;
  if (given->version.major != TC_DLPACK_MAJOR_VERSION) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "expected DLPack version %d, got %" PRIu32,
                   TC_DLPACK_MAJOR_VERSION, given->version.major);
  }
  return import_tensor(device, &given->dl_tensor, given->flags,
                       release_versioned, tensor, out);
}

tc_status tc_buffer_from_legacy_dlpack(tc_device* device,
                                       struct DLManagedTensor* tensor,
                                       tc_buffer** out) {
  TC_CLEAR_OUT(out);
  TC_REQUIRE(tensor);
  const tc_dlpack_legacy* given = (const void*)tensor;
  return import_tensor(device, &given->dl_tensor, 0, release_legacy, tensor,
                       out);
}

typedef struct {
  union {  // first, since the deleter gets its address
    tc_dlpack_versioned versioned;
    tc_dlpack_legacy legacy;
  };
  tc_shared_memory* memory;
  int64_t shape[TC_MAX_RANK];
  int64_t strides[TC_MAX_RANK];
} exported_tensor;

static void delete_exported(exported_tensor* exported) {
  tc_shared_memory_drop(exported->memory);
  free(exported);
}

static void delete_versioned(struct DLManagedTensorVersioned* self) {
  delete_exported((exported_tensor*)self);
}

static void delete_legacy(struct DLManagedTensor* self) {
  delete_exported((exported_tensor*)self);
}

static tc_dlpack_tensor describe(const tc_buffer* buffer, void* data,
                                 exported_tensor* exported) {
  const tc_tensor_type* type = &buffer->type;
  uint64_t stride = 1;  // may wrap around in an empty tensor
  for (int i = type->rank - 1; i >= 0; i--) {
    exported->shape[i] = type->dims[i];
    exported->strides[i] = (int64_t)stride;
    if (type->dims[i] > 0) stride *= (uint64_t)type->dims[i];
  }
  int32_t bits = tc_element_type_info(type->element_type)->bits;
  return (tc_dlpack_tensor){
      .data = tc_buffer_bytes(buffer) > 0 ? data : NULL,
      .device = tc_dlpack_device_of(buffer->heap.device),
      .ndim = type->rank,
      .dtype = {type_code(type->element_type), (uint8_t)bits, 1},
      .shape = exported->shape,
      .strides = exported->strides};
}

static tc_status export_tensor(tc_buffer* buffer, bool is_legacy, void** out) {
  void* data = NULL;
  TC_TRY(tc_buffer_data(buffer, &data));
  if (is_legacy && buffer->is_read_only) {
    return tc_fail(TC_STATUS_INVALID_ARGUMENT,
                   "the buffer is read-only, which only a versioned DLPack "
                   "tensor can say");
  }
  exported_tensor* exported = malloc(sizeof *exported);
  if (!exported) return tc_out_of_memory();
  tc_status status = tc_buffer_share(buffer, &exported->memory);
  if (status) {
    free(exported);
    return status;
  }
  tc_dlpack_tensor tensor = describe(buffer, data, exported);
  if (is_legacy) {
    exported->legacy = (tc_dlpack_legacy){tensor, exported, delete_legacy};
  } else {
    exported->versioned = (tc_dlpack_versioned){
        .version = {TC_DLPACK_MAJOR_VERSION, TC_DLPACK_MINOR_VERSION},
        .manager_ctx = exported,
        .deleter = delete_versioned,
        .flags = buffer->is_read_only ? TC_DLPACK_READ_ONLY : 0,
        .dl_tensor = tensor};
  }
  *out = exported;
  return NULL;
}

tc_status tc_buffer_to_dlpack(tc_buffer* buffer,
                              struct DLManagedTensorVersioned** out) {
  TC_REQUIRE(out);
  void* made = NULL;
  tc_status status = export_tensor(buffer, false, &made);
  *out = made;
  return status;
}

tc_status tc_buffer_to_legacy_dlpack(tc_buffer* buffer,
                                     struct DLManagedTensor** out) {
  TC_REQUIRE(out);
  void* made = NULL;
  tc_status status = export_tensor(buffer, true, &made);
  *out = made;
  return status;
}

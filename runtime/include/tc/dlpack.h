// DLPack's structs under tc's names, for a binding that has no dlpack.h and
// must look inside a tensor. Exchanging tensors takes only tc/runtime.h.
#ifndef TC_DLPACK_H_
#define TC_DLPACK_H_

#include "tc/runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

// What tc exports: the first version that has all its element types.
enum { TC_DLPACK_MAJOR_VERSION = 1, TC_DLPACK_MINOR_VERSION = 1 };

// Of DLDeviceType.
enum {
  TC_DLPACK_CPU = 1,
  TC_DLPACK_CUDA = 2,
  TC_DLPACK_CUDA_HOST = 3,
  TC_DLPACK_ROCM = 10,
  TC_DLPACK_ROCM_HOST = 11,
  TC_DLPACK_EXTENSION = 12,  // in tc, the simulator
  TC_DLPACK_CUDA_MANAGED = 13
};

// Of a versioned tensor's flags.
enum { TC_DLPACK_READ_ONLY = 1, TC_DLPACK_COPIED = 2, TC_DLPACK_PADDED = 4 };

typedef struct {  // DLDevice
  int32_t device_type;
  int32_t device_id;
} tc_dlpack_device;

typedef struct {  // DLDataType
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} tc_dlpack_data_type;

typedef struct {  // DLTensor
  void* data;
  tc_dlpack_device device;
  int32_t ndim;
  tc_dlpack_data_type dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} tc_dlpack_tensor;

typedef struct tc_dlpack_legacy {  // DLManagedTensor
  tc_dlpack_tensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(struct DLManagedTensor* self);
} tc_dlpack_legacy;

typedef struct tc_dlpack_versioned {  // DLManagedTensorVersioned
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned* self);
  uint64_t flags;
  tc_dlpack_tensor dl_tensor;
} tc_dlpack_versioned;

// Of one lane; TC_NO_ELEMENT_TYPE where tc has none.
TC_API tc_element_type tc_dlpack_element_type(tc_dlpack_data_type type);
// NULL stands for the host.
TC_API tc_dlpack_device tc_dlpack_device_of(const tc_device* device);

#ifdef __cplusplus
}
#endif

#endif  // TC_DLPACK_H_

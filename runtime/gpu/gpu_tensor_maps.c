#include "gpu/gpu_tensor_maps.h"

#include <stdlib.h>
#include <string.h>

enum { CACHE_SIZE = 256, ALIGNMENT = 16 };

// In CUDA's terms. It has no padding, so that its bytes can be compared.
typedef struct {
  const tc_file_tensor_map* record;
  tc_device_address address;
  uint64_t extents[TC_FILE_MAP_RANK];
  uint64_t stride_bytes[TC_FILE_MAP_RANK - 1];
} map_shape;

typedef struct {
  map_shape shape;
  char encoded[sizeof(tc_cuda_tensor_map)];
} cache_entry;

struct tc_gpu_map_cache {
  const tc_gpu* gpu;
  tc_device_address zeros;
  cache_entry entries[CACHE_SIZE];
};

tc_gpu_map_cache* tc_gpu_map_cache_create(const tc_gpu* gpu,
                                          tc_device_address zeros) {
  tc_gpu_map_cache* cache = calloc(1, sizeof *cache);
  if (!cache) return NULL;
  cache->gpu = gpu;
  cache->zeros = zeros;
  return cache;
}

// CUDA takes no extent of 0, and checks even a stride that is never used.
static map_shape shape_of(const tc_gpu_map_cache* cache,
                          const tc_file_tensor_map* record,
                          tc_device_address tensor, const uint64_t* words) {
  const uint64_t* extents = words + 1;
  const uint64_t* strides = extents + record->rank;
  bool is_empty = false;
  for (uint32_t i = 0; i < record->rank; i++) is_empty |= extents[i] == 0;
  map_shape shape = {.record = record, .address = cache->zeros};
  if (!is_empty) shape.address = tensor + (words[0] * record->element_bytes);
  for (uint32_t i = 0; i < record->rank; i++) {
    shape.extents[i] = is_empty ? 1 : extents[i];
    if (i == 0) continue;
    uint64_t bytes = strides[i - 1] * record->element_bytes;
    bool is_aligned = bytes > 0 && bytes % ALIGNMENT == 0;
    if (is_empty || (extents[i] == 1 && !is_aligned)) {
      bytes = (shape.extents[0] * record->element_bytes + ALIGNMENT - 1) /
              ALIGNMENT * ALIGNMENT;
    }
    shape.stride_bytes[i - 1] = bytes;
  }
  return shape;
}

static tc_cuda_map_type type_of(const tc_file_tensor_map* record) {
  if (record->rounds_to_tf32) return TC_CUDA_MAP_TF32;
  switch (record->element_bytes) {
    case sizeof(uint8_t):
      return TC_CUDA_MAP_U8;
    case sizeof(uint16_t):
      return TC_CUDA_MAP_U16;
    case sizeof(uint32_t):
      return TC_CUDA_MAP_U32;
    default:
      return TC_CUDA_MAP_U64;
  }
}

static tc_cuda_map_swizzle swizzle_of(const tc_file_tensor_map* record) {
  switch (record->swizzle_bytes) {
    case 32:
      return TC_CUDA_SWIZZLE_32;
    case 64:
      return TC_CUDA_SWIZZLE_64;
    case 128:
      return TC_CUDA_SWIZZLE_128;
    default:
      return TC_CUDA_SWIZZLE_NONE;
  }
}

static tc_status encode(const tc_gpu* gpu, const map_shape* shape,
                        tc_cuda_tensor_map* out) {
  const tc_file_tensor_map* record = shape->record;
  uint64_t low_bits = shape->address;
  for (uint32_t i = 1; i < record->rank; i++) {
    low_bits |= shape->stride_bytes[i - 1];
  }
  // The driver would only say "invalid argument".
  if (low_bits % ALIGNMENT) {
    return tc_fail(TC_STATUS_DEVICE_ERROR,
                   "a tensor map's start and strides must be multiples of %d "
                   "bytes",
                   ALIGNMENT);
  }
  // The driver takes up to 2^32, but a copy's coordinates are signed.
  for (uint32_t i = 0; i < record->rank; i++) {
    if (shape->extents[i] <= INT32_MAX) continue;
    return tc_fail(TC_STATUS_DEVICE_ERROR,
                   "a tensor map's extents must be less than 2^31");
  }
  return GPU_CALL(
      gpu, "encoding a tensor map",
      TensorMapEncodeTiled(out, type_of(record), record->rank,
                           (void*)(uintptr_t)shape->address, shape->extents,
                           shape->stride_bytes, record->box, record->steps,
                           TC_CUDA_NO_INTERLEAVE, swizzle_of(record),
                           TC_CUDA_PROMOTE_128, TC_CUDA_FILL_ZEROS));
}

tc_status tc_gpu_encode_map(tc_gpu_map_cache* cache,
                            const tc_file_tensor_map* record,
                            tc_device_address tensor, const uint64_t* words,
                            tc_cuda_tensor_map* out) {
  map_shape shape = shape_of(cache, record, tensor, words);
  cache_entry* entry =
      &cache->entries[tc_file_checksum(&shape, sizeof shape) % CACHE_SIZE];
  if (!memcmp(&entry->shape, &shape, sizeof shape)) {
    memcpy(out, entry->encoded, sizeof *out);
    return NULL;
  }
  TC_TRY(encode(cache->gpu, &shape, out));
  entry->shape = shape;
  memcpy(entry->encoded, out, sizeof *out);
  return NULL;
}

// What the simulator keeps in the 128 opaque bytes of a CUtensorMap.
#ifndef TC_RUNTIME_SIM_TENSOR_MAP_H_
#define TC_RUNTIME_SIM_TENSOR_MAP_H_

#include <stdbool.h>
#include <stdint.h>

#include "status.h"

enum {
  SIM_TENSOR_MAP_BYTES = 128,
  SIM_TENSOR_MAP_ALIGNMENT = 64,
  SIM_TENSOR_MAP_SIGNATURE = 0x70616d74,
  SIM_MAX_RANK = 5,
};

typedef struct {
  uint64_t address;
  uint64_t extents[SIM_MAX_RANK];
  uint64_t strides[SIM_MAX_RANK];  // in bytes; the first is the element's size
  uint64_t fill;                   // an element that is out of bounds
  uint32_t signature;
  uint16_t box[SIM_MAX_RANK];  // elements that are copied
  uint8_t steps[SIM_MAX_RANK];
  uint8_t rank;
  uint8_t swizzle_bytes;
  bool rounds_to_tf32;
} sim_tensor_map;

// Exchanges the 16-byte chunks of each `span` bytes by the number of their
// 128-byte line. It goes by address, so a pattern needs an aligned start.
static inline uint64_t sim_swizzle(uint64_t address, uint32_t span) {
  return span ? address ^ ((address >> 3) & (span - 16)) : address;
}

// cuTensorMapEncodeTiled.
__attribute__((visibility("default"))) sim_status tcsimTensorMapEncodeTiled(
    void* map, unsigned type, uint32_t rank, void* address,
    const uint64_t* extents, const uint64_t* strides, const uint32_t* box,
    const uint32_t* steps, unsigned interleave, unsigned swizzle,
    unsigned l2_promotion, unsigned fill);

#endif  // TC_RUNTIME_SIM_TENSOR_MAP_H_

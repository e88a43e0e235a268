// The checks are those that cuda.h documents.
#include "tensor_map.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

_Static_assert(sizeof(sim_tensor_map) <= SIM_TENSOR_MAP_BYTES, "it must fit");

// CUtensorMapDataType, as far as Hopper has it.
static const struct {
  uint8_t bytes;
  bool is_float;
  bool tf32;
} types[] = {{1, false, false}, {2, false, false}, {4, false, false},
             {4, false, false}, {8, false, false}, {8, false, false},
             {2, true, false},  {4, true, false},  {8, true, false},
             {2, true, false},  {4, true, false},  {4, true, true},
             {4, true, true}};

enum { TYPE_COUNT = sizeof types / sizeof *types };

typedef struct {
  const char* name;
  uint64_t value;
  uint64_t least;
  uint64_t most;
  uint64_t multiple;
} rule;

static sim_status check(const rule* rules, size_t count) {
  for (const rule* r = rules; r < rules + count; r++) {
    if (r->value % r->multiple) {
      return sim_fail(SIM_INVALID_VALUE,
                      "invalid tensor map: %s is %" PRIu64
                      ", expected a multiple of %" PRIu64,
                      r->name, r->value, r->multiple);
    }
    if (r->value < r->least || r->value > r->most) {
      return sim_fail(SIM_INVALID_VALUE,
                      "invalid tensor map: %s is %" PRIu64 ", expected %" PRIu64
                      " to %" PRIu64,
                      r->name, r->value, r->least, r->most);
    }
  }
  return SIM_SUCCESS;
}

#define CHECK(...) \
  check((rule[]){__VA_ARGS__}, sizeof((rule[]){__VA_ARGS__}) / sizeof(rule))

sim_status tcsimTensorMapEncodeTiled(void* map, unsigned type, uint32_t rank,
                                     void* address, const uint64_t* extents,
                                     const uint64_t* strides,
                                     const uint32_t* box, const uint32_t* steps,
                                     unsigned interleave, unsigned swizzle,
                                     unsigned l2_promotion, unsigned fill) {
  sim_status status =
      CHECK({"its own address", (uintptr_t)map, 1, UINT64_MAX,
             SIM_TENSOR_MAP_ALIGNMENT},
            {"the data type", type, 0, TYPE_COUNT - 1, 1},
            {"the rank", rank, 1, SIM_MAX_RANK, 1},
            {"the global address", (uintptr_t)address, 0, UINT64_MAX, 16},
            {"the interleave, which is not modelled,", interleave, 0, 0, 1},
            {"the swizzle", swizzle, 0, 3, 1},
            {"the L2 promotion", l2_promotion, 0, 3, 1});
  if (status != SIM_SUCCESS) return status;
  if (!extents || !strides || !box || !steps) {
    return sim_fail(SIM_INVALID_VALUE, "invalid tensor map: an array is null");
  }
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): a rule has checked it.
  uint64_t bytes = types[type].bytes;
  sim_tensor_map encoded = {.address = (uintptr_t)address,
                            .fill = fill ? UINT64_MAX : 0,
                            .signature = SIM_TENSOR_MAP_SIGNATURE,
                            .rank = rank,
                            .swizzle_bytes = swizzle ? 16 << swizzle : 0,
                            .rounds_to_tf32 = types[type].tf32};
  for (uint32_t i = 0; i < rank; i++) {
    status =
        CHECK({"an extent", extents[i], 1, 1ULL << 32, 1},
              {"a stride", i ? strides[i - 1] : 0, 0, (1ULL << 40) - 1, 16},
              {"a side of the box", box[i], 1, 256, 1},
              {"an element stride", steps[i], 1, 8, 1});
    if (status != SIM_SUCCESS) return status;
    encoded.extents[i] = extents[i];
    encoded.strides[i] = i ? strides[i - 1] : bytes;
    encoded.steps[i] = i ? steps[i] : 1;
    encoded.box[i] = howmany(box[i], encoded.steps[i]);
  }
  status = CHECK({"the box's row in bytes", box[0] * bytes, 16,
                  swizzle ? encoded.swizzle_bytes : UINT64_MAX, 16},
                 {"the fill for its type", fill, 0, types[type].is_float, 1});
  if (status != SIM_SUCCESS) return status;
  memset(map, 0, SIM_TENSOR_MAP_BYTES);
  memcpy(map, &encoded, sizeof encoded);
  return SIM_SUCCESS;
}

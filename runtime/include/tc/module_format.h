// The layout of a .tcm file: a header, a table of sections, then the sections.
// Everything is little-endian, and sections start at multiples of 8.
//
// The format grows without a new version in two ways: a reader skips sections
// of a kind that it does not know, and a record may gain fields at its end,
// which read as zero in files whose `record_size` is too short to hold them.
#ifndef TC_MODULE_FORMAT_H_
#define TC_MODULE_FORMAT_H_

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "tc/element_type.h"

#define TC_FILE_MAGIC "\x89TCM\r\n\x1a\n"
#define TC_FILE_VERSION 1
// The same layout, for a module that has dynamic extents or updates arguments:
// a reader that knows only version 1 would misread those.
#define TC_FILE_DYNAMIC_VERSION 2
// Likewise for one that has weights outside it. It may have all that 2 has.
#define TC_FILE_PARAMETER_VERSION 3
// And for one whose kernels have tensor maps, clusters or persistent grids.
#define TC_FILE_LAUNCH_VERSION 4
#define TC_FILE_PAGE_SIZE 4096
#define TC_FILE_WEIGHT_ALIGNMENT 256
#define TC_FILE_NO_SECTION UINT32_MAX

typedef struct {
  char magic[8];
  // Of the rest of this header and the section table, as one run of bytes.
  uint64_t checksum;
  uint32_t version;
  uint32_t section_count;
  uint64_t file_size;
} tc_file_header;

// Each kind but CODE appears at most once; a missing one is empty.
typedef enum {
  TC_SECTION_STRINGS = 1,       // NUL-terminated text; offset 0 holds ""
  TC_SECTION_TENSORS = 2,       // tc_file_tensor
  TC_SECTION_FUNCTIONS = 3,     // tc_file_function
  TC_SECTION_TARGETS = 4,       // tc_file_target
  TC_SECTION_KERNELS = 5,       // tc_file_kernel
  TC_SECTION_WEIGHTS = 6,       // tc_file_weight
  TC_SECTION_LAUNCHES = 7,      // tc_file_launch
  TC_SECTION_EDGES = 8,         // tc_file_edge
  TC_SECTION_CODE = 9,          // one shared object, cubin, hsaco or PTX text
  TC_SECTION_WEIGHT_DATA = 10,  // page-aligned, and not checksummed
  TC_SECTION_UPDATES = 11,      // tc_file_update
  TC_SECTION_PARAMETERS = 12,   // tc_file_parameter
  TC_SECTION_TENSOR_MAPS = 13,  // tc_file_tensor_map
  TC_SECTION_OPERANDS = 14,     // tc_file_operand
  TC_SECTION_WORK = 15,         // tc_file_work
  TC_SECTION_SITES = 16         // tc_file_site
} tc_section_kind;

typedef struct {
  uint32_t kind;
  uint32_t record_size;  // 1 where the section is plain bytes
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
} tc_file_section;

typedef uint32_t tc_file_string;  // an offset into TC_SECTION_STRINGS

// Dense and row-major. Except in a weight, an extent may be TC_DYNAMIC.
typedef struct {
  uint32_t element_type;
  uint32_t rank;
  int64_t dims[TC_MAX_RANK];
} tc_file_tensor;

// Function i is the symbol TC_FUNCTION_SYMBOL_PREFIX + i in each target's host
// code. Its argument types, then its result types, start at `first_tensor`.
typedef struct {
  tc_file_string name;
  uint32_t first_tensor;
  uint32_t argument_count;
  uint32_t result_count;
} tc_file_function;

// An argument that a function updates in place. These are sorted by function,
// then by argument.
typedef struct {
  uint32_t function;
  uint32_t argument;
} tc_file_update;

typedef enum {
  TC_DRIVER_CPU = 1,
  TC_DRIVER_CUDA = 2,
  TC_DRIVER_ROCM = 3,
  TC_DRIVER_SIM = 4
} tc_driver_kind;

typedef struct {
  tc_file_string name;  // "cpu:znver3", "cuda:sm_90a", "sim:gfx942"
  uint32_t driver;      // tc_driver_kind
  tc_file_string arch;  // "znver3", "sm_90a", "gfx942"
  // What the machine that loads the host code needs: its architecture
  // ("x86_64"), and LLVM's names of CPU features ("avx2,fma").
  tc_file_string host_arch;
  tc_file_string host_features;
  uint32_t host_code;  // section index
  uint32_t first_kernel;
  uint32_t kernel_count;
  uint32_t constant_count;  // entries in the table that prepare fills
  uint32_t reserved;
} tc_file_target;

enum {
  // It takes the number of blocks, which the runtime may lower to what the
  // device holds at once.
  TC_KERNEL_PERSISTENT = 1,
  TC_KERNEL_NEVER_FAILS = 2,  // it does not touch the error word
};
#define TC_FILE_MAX_CLUSTER 8

typedef struct {
  tc_file_string name;  // its symbol
  tc_file_string config;
  tc_file_string location;
  uint32_t code;  // section index; on the CPU, the target's host code
  // PTX for a driver that refuses the cubin, ending in NUL; or
  // TC_FILE_NO_SECTION.
  uint32_t portable_code;
  uint32_t argument_count;  // without the error word
  uint32_t block_size;      // GPU threads, all along x
  uint32_t dynamic_shared_bytes;
  uint64_t scratch_bytes;  // on the CPU, for each worker
  // As the GPU's assembler reports them; zero on the CPU and the simulator,
  // except for `shared_bytes`, which the simulator has too.
  uint32_t registers;
  uint32_t spill_bytes;
  uint32_t shared_bytes;
  uint16_t flags;         // TC_KERNEL_ bits
  uint16_t cluster_size;  // in blocks, as its code declares; or 0
} tc_file_kernel;

// What is constant about a CUDA tensor map. Dimension 0 is the contiguous one.
// These are sorted by kernel, and a kernel's are in the order that it takes.
#define TC_FILE_MAP_RANK 5
#define TC_FILE_MAX_MAPS 16
typedef struct {
  uint32_t kernel;    // index into TC_SECTION_KERNELS
  uint32_t argument;  // the kernel's, whose memory it covers
  uint32_t element_bytes;
  uint32_t rank;
  uint32_t box[TC_FILE_MAP_RANK];
  uint32_t steps[TC_FILE_MAP_RANK];
  uint32_t swizzle_bytes;
  uint32_t rounds_to_tf32;
} tc_file_tensor_map;

// The rest comes with each launch, counted in elements: an offset, the extents,
// and the strides from dimension 1 on.
static inline size_t tc_file_map_words(const tc_file_tensor_map* map) {
  return 2 * (size_t)map->rank;
}

// Which of CUDA's rules the map breaks, or NULL.
static inline const char* tc_file_map_fault(const tc_file_tensor_map* map) {
  uint32_t bytes = map->element_bytes;
  uint32_t swizzle = map->swizzle_bytes;
  if (bytes != 1 && bytes != 2 && bytes != 4 && bytes != 8) {
    return "needs elements of 1, 2, 4 or 8 bytes";
  }
  if (map->rounds_to_tf32 && bytes != 4) return "can round only f32 to tf32";
  if (map->rank - 1 >= TC_FILE_MAP_RANK) return "needs 1 to 5 dimensions";
  for (uint32_t i = 0; i < map->rank; i++) {
    if (map->box[i] - 1 >= 256) return "needs a box with sides of 1 to 256";
    if (map->steps[i] - 1 >= 8) return "needs steps of 1 to 8";
  }
  if (map->box[0] * bytes % 16) return "needs rows in multiples of 16 bytes";
  if (swizzle && swizzle != 32 && swizzle != 64 && swizzle != 128) {
    return "needs a swizzle of 32, 64 or 128 bytes, or none";
  }
  if (swizzle && map->box[0] * bytes > swizzle) {
    return "has rows wider than its swizzle";
  }
  return NULL;
}

// Weights are shared by all targets.
#define TC_FILE_OUTSIDE UINT64_MAX
typedef struct {
  tc_file_string name;
  uint32_t tensor;
  uint64_t offset;  // into TC_SECTION_WEIGHT_DATA, or TC_FILE_OUTSIDE
  uint64_t size;
} tc_file_weight;

// Says what to look for in place of a weight that is outside the file.
typedef struct {
  uint32_t weight;
  uint32_t tensor;  // as the program declares it; as large as the weight's
  tc_file_string scope;
  tc_file_string key;
  uint32_t is_elided;  // then it has no name, and no file can supply it
} tc_file_parameter;

// Launches and edges describe the kernel graph to tools. Nothing runs by them.
#define TC_FILE_PREPARE UINT32_MAX
typedef struct {
  uint32_t target;
  uint32_t function;  // or TC_FILE_PREPARE
  uint32_t kernel;    // index into TC_SECTION_KERNELS
} tc_file_launch;

typedef enum {
  TC_NODE_ARGUMENT = 1,  // index: position in the function's signature
  TC_NODE_RESULT = 2,    // likewise
  TC_NODE_WEIGHT = 3,    // index into TC_SECTION_WEIGHTS
  TC_NODE_LAUNCH = 4     // index into TC_SECTION_LAUNCHES
} tc_node_kind;

typedef struct {
  uint32_t target;
  uint32_t function;
  uint32_t from_kind;
  uint32_t from_index;
  uint32_t to_kind;
  uint32_t to_index;
  uint32_t tensor;
} tc_file_edge;

// The next three describe launches to observers, and any module may lack them.

// An extent that is not negative is static. Any other is the value of the
// kernel's argument at position `~extent`.
#define TC_FILE_OPERAND_RANK 16
typedef int64_t tc_file_extent;

typedef enum {
  TC_OPERAND_INPUT = 1,
  TC_OPERAND_SCALAR = 2,  // an input that is passed by value
  TC_OPERAND_OUTPUT = 3
} tc_operand_role;

// One for each of a kernel's arguments but its workspace, in their order. These
// are sorted by kernel.
typedef struct {
  uint32_t kernel;  // index into TC_SECTION_KERNELS
  uint32_t role;
  uint32_t element_type;
  uint32_t rank;
  tc_file_extent dims[TC_FILE_OPERAND_RANK];
} tc_file_operand;

// A kernel's arithmetic operations are the sum over its records of the product
// of their factors. These are sorted by kernel.
typedef struct {
  uint32_t kernel;
  uint32_t factor_count;
  tc_file_extent factors[TC_FILE_OPERAND_RANK + 1];
} tc_file_work;

// One for each record of TC_SECTION_LAUNCHES. Where a module has these, its
// host code says which of them each launch is.
typedef struct {
  tc_file_string location;
} tc_file_site;

// Each step is one-to-one in the state, so damage within any one word always
// shows. It finds accidents, not forgeries.
static inline uint64_t tc_file_checksum(const void* data, size_t size) {
  const unsigned char* bytes = (const unsigned char*)data;
  uint64_t state = size + 1;
  for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    if (size - at >= sizeof word) {
      memcpy(&word, bytes + at, sizeof word);
    } else {
      memcpy(&word, bytes + at, size - at);
    }
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    state ^= state >> 32;
  }
  return state;
}

#endif  // TC_MODULE_FORMAT_H_

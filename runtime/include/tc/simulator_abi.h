// The contract between the simulator and the kernels compiled for it.
//
// Stored modules hold such kernels, so no number or field here ever changes.
// Additions go at the end of an enum or of tc_sim_calls, and raise the version.
#ifndef TC_SIMULATOR_ABI_H_
#define TC_SIMULATOR_ABI_H_

#include <stdint.h>

#define TC_SIM_ABI_VERSION 3

// What an image exports: a tc_sim_image, and unless it is old, a string for
// each kernel whose bytes are the sizes of its parameters.
#define TC_SIM_IMAGE_SYMBOL "tc_sim_image"
#define TC_SIM_PARAMETERS_SYMBOL "tc_sim_parameter_sizes"

// A thread's mailbox for instructions. Operands and results are laid out in
// order, each rounded up to 4 bytes; an address takes 8.
typedef struct {
  uint8_t operands[128];
  uint8_t results[64];
  uint32_t accumulators[128];  // TC_SIM_WGMMA updates them in place
} tc_sim_registers;

// Each comment gives the modifier, then (operands) -> results.
typedef enum {
  TC_SIM_TRAP,
  TC_SIM_LOOP,             // starts an iteration, so that a hang can be ended
  TC_SIM_THREAD_ID,        // axis; () -> id
  TC_SIM_BLOCK_ID,         // axis; () -> id
  TC_SIM_BLOCK_SIZE,       // axis; () -> size
  TC_SIM_GRID_SIZE,        // axis; () -> size
  TC_SIM_LANE_ID,          // () -> id
  TC_SIM_WARP_SIZE,        // () -> size
  TC_SIM_COUNT_LANES,      // the mask's first lane; (mask, base) -> count
  TC_SIM_MATH,             // tc_sim_math; (x[, y[, z]]) -> f32
  TC_SIM_BARRIER,          // the whole block
  TC_SIM_SHUFFLE,          // tc_sim_shuffle; (mask, x, b, c) -> x, in range
  TC_SIM_SWIZZLE,          // (x, and-or-xor pattern) -> x
  TC_SIM_PERMUTE,          // (4 * lane, x) -> x
  TC_SIM_READ_LANE,        // (x, lane) -> x
  TC_SIM_READ_FIRST_LANE,  // (x) -> x
  TC_SIM_LOAD_MATRIX,      // count | TC_SIM_TRANSPOSE; (row) -> fragments
  TC_SIM_MULTIPLY_MATRIX,  // tc_sim_matrix; (a, b, c) -> d
  TC_SIM_COPY_ASYNC,       // size | TC_SIM_ZERO_FILL; (to, from[, from size])
  TC_SIM_COPY_COMMIT,
  TC_SIM_COPY_WAIT,  // (groups that may stay in flight)
  TC_SIM_COPY_WAIT_ALL,
  TC_SIM_READ_WIDE_LANE,  // (x of 8 bytes, lane) -> x

  // Since version 3.
  TC_SIM_WARP_BARRIER,   // TC_SIM_COUNTED if it has a mask; ([mask])
  TC_SIM_NAMED_BARRIER,  // TC_SIM_COUNTED | TC_SIM_ARRIVE; (id[, threads])
  TC_SIM_ELECT,          // (mask) -> lane, whether it is this one
  TC_SIM_VOTE,           // tc_sim_vote; (mask, condition) -> verdict
  TC_SIM_BALLOT,         // (condition) -> lanes
  TC_SIM_DPP,            // (old, x, control, rows, banks, zero if none) -> x
  TC_SIM_STORE_MATRIX,   // count | TC_SIM_TRANSPOSE; (row, fragments)
  TC_SIM_SET_REGISTERS,  // whether to more; (count)
  TC_SIM_PROXY_FENCE,
  TC_SIM_MBARRIER_INIT,        // (barrier, count)
  TC_SIM_MBARRIER_INVALIDATE,  // (barrier)
  // TC_SIM_COUNTED: the operand is a count. TC_SIM_EXPECT: it is bytes.
  TC_SIM_MBARRIER_ARRIVE,  // (barrier[, operand]) -> phase
  TC_SIM_MBARRIER_EXPECT,  // (barrier, bytes)
  TC_SIM_MBARRIER_TEST,    // (barrier, phase or its parity) -> completed
  TC_SIM_MBARRIER_WAIT,    // (barrier, parity)
  TC_SIM_COPY_ARRIVE,      // TC_SIM_COUNTED if it is an arrival; (barrier)
  // With TC_SIM_MULTICAST, (mask, hint, whether to use the mask) follow.
  TC_SIM_TENSOR_LOAD,   // rank; (to, barrier, map, coordinates...)
  TC_SIM_BULK_LOAD,     // (to, barrier, from, size)
  TC_SIM_TENSOR_STORE,  // rank; (from, map, coordinates...)
  TC_SIM_BULK_STORE,    // (to, from, size)
  TC_SIM_BULK_COMMIT,
  TC_SIM_BULK_WAIT,  // (groups that may stay in flight)
  // tc_sim_wgmma; (accumulate, b's descriptor, a's or its fragment) -> group
  TC_SIM_WGMMA,
  TC_SIM_WGMMA_FENCE,
  TC_SIM_WGMMA_COMMIT,
  TC_SIM_WGMMA_WAIT,      // (groups that may stay in flight)
  TC_SIM_WGMMA_USE,       // (group whose accumulators are about to be read)
  TC_SIM_CLUSTER_ID,      // axis; () -> id
  TC_SIM_CLUSTER_COUNT,   // axis; () -> count
  TC_SIM_ID_IN_CLUSTER,   // axis, or 3 for all of them; () -> id
  TC_SIM_CLUSTER_SIZE,    // axis, or 3 for all of them; () -> size
  TC_SIM_CLUSTER_ARRIVE,  // whether it is relaxed
  TC_SIM_CLUSTER_WAIT,
  TC_SIM_MAP_ADDRESS,      // (shared address, rank) -> address
  TC_SIM_PRMT,             // (low, high, selectors of 4 bits) -> bytes
  TC_SIM_PERM,             // (high, low, selectors of 8 bits) -> bytes
  TC_SIM_PACK_FLOATS,      // tc_sim_type; (high, low) -> pair
  TC_SIM_NARROW_HALVES,    // tc_sim_type; (pair of f16) -> pair
  TC_SIM_WIDEN_TO_HALVES,  // tc_sim_type; (pair) -> pair of f16
  TC_SIM_INSERT_PAIR,      // tc_sim_type; (low, high, word, which half) -> word
  TC_SIM_EXTRACT_PAIR,     // tc_sim_type; (word, which half) -> low, high
  TC_SIM_EXTRACT_BYTE,     // tc_sim_type; (word, which byte) -> f32
  TC_SIM_MAKE_BUFFER,      // (base, stride, size of 8 bytes, flags) -> buffer
  TC_SIM_BUFFER_LOAD,      // size; (buffer, offset, scalar offset) -> data
  TC_SIM_BUFFER_STORE,     // size; (data, buffer, offset, scalar offset)
  TC_SIM_BUFFER_TO_SHARED,  // (buffer, to, size, offset, scalar, immediate)
  TC_SIM_GLOBAL_TO_SHARED,  // (from, to, size, immediate offset)
  TC_SIM_WAIT_COUNTERS,     // (s_waitcnt's immediate)
  TC_SIM_MBARRIER_INIT_FENCE,
} tc_sim_opcode;

// Flags in a modifier; the bits below them hold a number.
enum {
  TC_SIM_MODIFIER_VALUE = 0xff,
  TC_SIM_FLUSH_TO_ZERO = 0x100,
  TC_SIM_TRANSPOSE = 0x200,
  TC_SIM_ZERO_FILL = 0x400,
  TC_SIM_SATURATE = 0x800,
  TC_SIM_COUNTED = 0x1000,
  TC_SIM_ARRIVE = 0x2000,
  TC_SIM_EXPECT = 0x4000,
  TC_SIM_MULTICAST = 0x8000,
  TC_SIM_MIXED = 0x10000,
};

// TC_SIM_WGMMA's modifier holds N / 8, the inputs' tc_sim_types and these
// flags. TC_SIM_TRANSPOSE applies to b.
typedef enum {
  TC_SIM_WGMMA_A_TYPE_SHIFT = 16,
  TC_SIM_WGMMA_B_TYPE_SHIFT = 20,
  TC_SIM_WGMMA_TYPE_MASK = 0xf,
  TC_SIM_WGMMA_TRANSPOSE_A = 1 << 24,
  TC_SIM_WGMMA_A_IN_REGISTERS = 1 << 25,
  TC_SIM_WGMMA_NEGATE = 1 << 26,
} tc_sim_wgmma;

typedef enum {
  TC_SIM_F32,
  TC_SIM_TF32,
  TC_SIM_F16,
  TC_SIM_BF16,
  TC_SIM_I8,
  TC_SIM_U8,
  TC_SIM_E4M3,
  TC_SIM_E5M2,
  TC_SIM_E4M3_FNUZ,
  TC_SIM_E5M2_FNUZ,
} tc_sim_type;

typedef enum {
  TC_SIM_VOTE_ALL,
  TC_SIM_VOTE_ANY,
  TC_SIM_VOTE_UNIFORM,
  TC_SIM_VOTE_BALLOT,
} tc_sim_vote;

// Each may carry TC_SIM_FLUSH_TO_ZERO.
typedef enum {
  TC_SIM_EXP2,
  TC_SIM_LOG2,
  TC_SIM_SQRT,
  TC_SIM_RSQRT,
  TC_SIM_RECIPROCAL,
  TC_SIM_DIVIDE,
  TC_SIM_FMA,
  TC_SIM_ROUND_TO_TF32,  // ties away from zero
  TC_SIM_MEDIAN,
} tc_sim_math;

typedef enum {
  TC_SIM_SHUFFLE_UP,
  TC_SIM_SHUFFLE_DOWN,
  TC_SIM_SHUFFLE_XOR,
  TC_SIM_SHUFFLE_INDEX,
} tc_sim_shuffle;

// The integer ones may carry TC_SIM_SATURATE, and the 8-bit floats
// TC_SIM_MIXED if b has the other such type.
typedef enum {
  TC_SIM_MMA_16X8X16_F16,
  TC_SIM_MMA_16X8X16_BF16,
  TC_SIM_MMA_16X8X8_TF32,
  TC_SIM_MMA_16X8X32_I8,
  TC_SIM_MFMA_16X16X4_F32,
  TC_SIM_MFMA_32X32X2_F32,
  TC_SIM_MFMA_16X16X16_F16,
  TC_SIM_MFMA_32X32X8_F16,
  TC_SIM_MFMA_16X16X16_BF16,
  TC_SIM_MFMA_32X32X8_BF16,
  TC_SIM_MFMA_16X16X32_I8,
  TC_SIM_MFMA_32X32X16_I8,
  TC_SIM_MFMA_16X16X16_I8,
  TC_SIM_MFMA_32X32X8_I8,
  TC_SIM_MFMA_16X16X8_TF32,
  TC_SIM_MFMA_32X32X4_TF32,
  TC_SIM_MMA_16X8X32_E4M3,
  TC_SIM_MMA_16X8X32_E5M2,
  TC_SIM_MFMA_16X16X32_E4M3,  // the FNUZ types
  TC_SIM_MFMA_32X32X16_E4M3,
  TC_SIM_MFMA_16X16X32_E5M2,
  TC_SIM_MFMA_32X32X16_E5M2,
} tc_sim_matrix;

// Checks an access and returns the host memory behind it, for immediate use.
typedef void* tc_sim_access(tc_sim_registers* thread, uint64_t address,
                            uint64_t size, uint32_t alignment, uint32_t site);

// `site` numbers the calling instruction within its kernel. A call that finds a
// fault does not return.
typedef struct {
  tc_sim_access* load;
  tc_sim_access* store;
  tc_sim_access* atomic;
  void (*execute)(tc_sim_registers* thread, uint32_t opcode, uint32_t modifier,
                  uint32_t site);
} tc_sim_calls;

typedef enum {
  TC_SIM_UNUSED,  // a gap in a kernel's numbering
  TC_SIM_SHARED,
  TC_SIM_DYNAMIC_SHARED,  // sized by the launch
  TC_SIM_PRIVATE,
  TC_SIM_CONSTANT,
  TC_SIM_PARAMETER,  // a grid constant
} tc_sim_space;

typedef struct {
  uint64_t space;  // tc_sim_space
  uint64_t size;
  uint64_t alignment;
  const char* name;
  union {
    void* data;          // a constant's value, never written
    uint64_t parameter;  // a grid constant's place among the parameters
    // Added to a shared array's address, so that the low 18 bits, which are all
    // that a matrix descriptor holds, tell the arrays apart.
    uint64_t displacement;
  };
} tc_sim_variable;

// Kernels never see a host address. Each variable lies in the middle of its own
// window of the 32-bit addresses, so an overrun cannot land in a neighbour.
enum {
  TC_SIM_WINDOW_SIZE = 1 << 24,
  TC_SIM_MAX_VARIABLES = 255,
  TC_SIM_MAX_VARIABLE_SIZE = TC_SIM_WINDOW_SIZE / 4,
};

// The address is aligned as declared and no better, as it may be on a GPU.
static inline uint64_t tc_sim_variable_address(uint64_t index,
                                               uint64_t alignment) {
  return ((index + 1) * TC_SIM_WINDOW_SIZE) + alignment;
}

typedef struct {
  const char* name;
  // Runs one thread. `parameters` points to each argument's value.
  void (*run)(tc_sim_registers* thread, const tc_sim_calls* calls,
              void* const* parameters);
  uint64_t max_threads;        // in a block; 0 if not declared
  uint64_t required_block[3];  // zeros if not declared
  uint64_t site_count;
  uint64_t variable_count;
  const tc_sim_variable* variables;
} tc_sim_kernel;

typedef struct {
  uint64_t cluster[3];          // zeros if not declared
  uint64_t max_registers;       // of a thread; 0 if not declared
  uint64_t min_blocks;          // on a multiprocessor; 0 if not declared
  const uint8_t* in_main_loop;  // for each site
} tc_sim_kernel_details;

typedef struct {
  uint64_t abi_version;
  const char* architecture;
  uint64_t kernel_count;
  const tc_sim_kernel* kernels;
  const tc_sim_kernel_details* details;  // for each kernel, since version 3
} tc_sim_image;

#endif  // TC_SIMULATOR_ABI_H_

// The contract between the simulator and the kernels compiled for it.
//
// Stored modules hold such kernels, so no number or field here ever changes.
// Additions go at the end of an enum or of tc_sim_calls, and raise the version.
#ifndef TC_SIMULATOR_ABI_H_
#define TC_SIMULATOR_ABI_H_

#include <stdint.h>

#define TC_SIM_ABI_VERSION 2

// What an image exports: a tc_sim_image, and unless it is old, a string for
// each kernel whose bytes are the sizes of its parameters.
#define TC_SIM_IMAGE_SYMBOL "tc_sim_image"
#define TC_SIM_PARAMETERS_SYMBOL "tc_sim_parameter_sizes"

// A thread's mailbox for instructions. Operands and results are laid out in
// order, each rounded up to 4 bytes; an address takes 8.
typedef struct {
  uint8_t operands[128];
  uint8_t results[64];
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
} tc_sim_opcode;

// Flags in a modifier; the bits below them hold a number.
enum {
  TC_SIM_MODIFIER_VALUE = 0xff,
  TC_SIM_FLUSH_TO_ZERO = 0x100,
  TC_SIM_TRANSPOSE = 0x200,
  TC_SIM_ZERO_FILL = 0x400,
  TC_SIM_SATURATE = 0x800,
};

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
} tc_sim_math;

typedef enum {
  TC_SIM_SHUFFLE_UP,
  TC_SIM_SHUFFLE_DOWN,
  TC_SIM_SHUFFLE_XOR,
  TC_SIM_SHUFFLE_INDEX,
} tc_sim_shuffle;

// The integer ones may carry TC_SIM_SATURATE.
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
} tc_sim_space;

typedef struct {
  uint64_t space;  // tc_sim_space
  uint64_t size;
  uint64_t alignment;
  const char* name;
  void* data;  // a constant's value, never written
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
  uint64_t abi_version;
  const char* architecture;
  uint64_t kernel_count;
  const tc_sim_kernel* kernels;
} tc_sim_image;

#endif  // TC_SIMULATOR_ABI_H_

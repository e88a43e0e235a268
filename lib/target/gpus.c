#include "target/target.h"

#define ROW(n) {n, 0}
#define COLUMN(n) {0, n}
#define NOWHERE {0, 0}

// NVIDIA: "Matrix Fragments for mma.m16n8k*" in the PTX manual. Each four lanes
// share a row, and hold one 32-bit word of it each.
#define QUAD_LANES(word) \
  {COLUMN(word), COLUMN(2 * (word)), ROW(1), ROW(2), ROW(4)}

static const Fragment mma_lhs_32 = {QUAD_LANES(1), 2, {ROW(8), COLUMN(4)}};
static const Fragment mma_rhs_32 = {QUAD_LANES(1), 1, {COLUMN(4)}};
static const Fragment mma_lhs_16 = {
    QUAD_LANES(2), 3, {COLUMN(1), ROW(8), COLUMN(8)}};
static const Fragment mma_rhs_16 = {QUAD_LANES(2), 2, {COLUMN(1), COLUMN(8)}};
static const Fragment mma_lhs_8 = {
    QUAD_LANES(4), 4, {COLUMN(1), COLUMN(2), ROW(8), COLUMN(16)}};
static const Fragment mma_rhs_8 = {
    QUAD_LANES(4), 3, {COLUMN(1), COLUMN(2), COLUMN(16)}};
static const Fragment mma_acc = {QUAD_LANES(2), 2, {COLUMN(1), ROW(8)}};

#define MMA(spelling, type, depth, bits, ...) \
  {.name = (spelling),                        \
   .input = (type),                           \
   .m = 16,                                   \
   .n = 8,                                    \
   .k = (depth),                              \
   .lhs = &mma_lhs_##bits,                    \
   .rhs = &mma_rhs_##bits,                    \
   .acc = &mma_acc,                           \
   __VA_ARGS__}

// A contraction takes the first row that suits its types.
#define AMPERE_MMA                                 \
  MMA("mma.m16n8k16.f16", TC_F16, 16, 16, ),       \
      MMA("mma.m16n8k16.bf16", TC_BF16, 16, 16, ), \
      MMA("mma.m16n8k32.s8", TC_I8, 32, 8, ),      \
      MMA("mma.m16n8k8.tf32", TC_F32, 8, 32, .rounds_to_tf32 = true)

static const MatrixInstruction mma_sync[] = {AMPERE_MMA, {0}};

#define F8_MMA(spelling, left, right) \
  MMA(spelling, left, 32, 8, .rhs_input = (right), .sums_coarsely = true)

static const MatrixInstruction ada_mma_sync[] = {
    F8_MMA("mma.m16n8k32.e4m3.e4m3", TC_F8E4M3FN, TC_F8E4M3FN),
    F8_MMA("mma.m16n8k32.e4m3.e5m2", TC_F8E4M3FN, TC_F8E5M2),
    F8_MMA("mma.m16n8k32.e5m2.e4m3", TC_F8E5M2, TC_F8E4M3FN),
    F8_MMA("mma.m16n8k32.e5m2.e5m2", TC_F8E5M2, TC_F8E5M2),
    AMPERE_MMA,
    {0},
};

// AMD: each sixteen lanes hold a run of k from sixteen rows.
#define MFMA_LANES(run) \
  {ROW(1), ROW(2), ROW(4), ROW(8), COLUMN(run), COLUMN(2 * (run))}

static const Fragment mfma_32 = {MFMA_LANES(1), 0, {NOWHERE}};
static const Fragment mfma_16 = {MFMA_LANES(4), 2, {COLUMN(1), COLUMN(2)}};
static const Fragment mfma_8 = {
    MFMA_LANES(8), 3, {COLUMN(1), COLUMN(2), COLUMN(4)}};
static const Fragment mfma_acc = {
    {COLUMN(1), COLUMN(2), COLUMN(4), COLUMN(8), ROW(4), ROW(8)},
    2,
    {ROW(1), ROW(2)}};

// The 32 by 32 forms, where each half of the lanes holds a run.
#define WIDE_MFMA_LANES(run) \
  {ROW(1), ROW(2), ROW(4), ROW(8), ROW(16), COLUMN(run)}

static const Fragment wide_mfma_32 = {WIDE_MFMA_LANES(1), 0, {NOWHERE}};
static const Fragment wide_mfma_16 = {
    WIDE_MFMA_LANES(4), 2, {COLUMN(1), COLUMN(2)}};
static const Fragment wide_mfma_acc = {
    {COLUMN(1), COLUMN(2), COLUMN(4), COLUMN(8), COLUMN(16), ROW(4)},
    4,
    {ROW(1), ROW(2), ROW(8), ROW(16)}};

#define SQUARE_MFMA(side, sums, spelling, type, depth, operand)                \
  .name = (spelling), .input = (type), .m = (side), .n = (side), .k = (depth), \
  .lhs = &(operand), .rhs = &(operand), .acc = &(sums)
#define MFMA(...) {SQUARE_MFMA(16, mfma_acc, __VA_ARGS__)}
#define WIDE_MFMA(...) {SQUARE_MFMA(32, wide_mfma_acc, __VA_ARGS__)}

// The names are gfx942's.
#define FLOAT_MFMA                                                    \
  MFMA("v_mfma_f32_16x16x16_f16", TC_F16, 16, mfma_16),               \
      MFMA("v_mfma_f32_16x16x16_bf16", TC_BF16, 16, mfma_16),         \
      MFMA("v_mfma_f32_16x16x4_f32", TC_F32, 4, mfma_32),             \
      WIDE_MFMA("v_mfma_f32_32x32x8_f16", TC_F16, 8, wide_mfma_16),   \
      WIDE_MFMA("v_mfma_f32_32x32x8_bf16", TC_BF16, 8, wide_mfma_16), \
      WIDE_MFMA("v_mfma_f32_32x32x2_f32", TC_F32, 2, wide_mfma_32)

static const MatrixInstruction cdna2_mfma[] = {
    FLOAT_MFMA,
    MFMA("v_mfma_i32_16x16x16_i8", TC_I8, 16, mfma_16),
    {0},
};

#define F8_MFMA(spelling, left, right) \
  {SQUARE_MFMA(16, mfma_acc, spelling, left, 32, mfma_8), .rhs_input = (right)}

static const MatrixInstruction cdna3_mfma[] = {
    F8_MFMA("v_mfma_f32_16x16x32_fp8_fp8", TC_F8E4M3FNUZ, TC_F8E4M3FNUZ),
    F8_MFMA("v_mfma_f32_16x16x32_fp8_bf8", TC_F8E4M3FNUZ, TC_F8E5M2FNUZ),
    F8_MFMA("v_mfma_f32_16x16x32_bf8_fp8", TC_F8E5M2FNUZ, TC_F8E4M3FNUZ),
    F8_MFMA("v_mfma_f32_16x16x32_bf8_bf8", TC_F8E5M2FNUZ, TC_F8E5M2FNUZ),
    FLOAT_MFMA,
    MFMA("v_mfma_i32_16x16x32_i8", TC_I8, 32, mfma_8),
    {0},
};

// Each lane owns 4 by 4 sums, and eight lanes lie side by side.
static const Fragment outer_lhs = {
    {NOWHERE, NOWHERE, NOWHERE, ROW(4), ROW(8), ROW(16)}, 2, {ROW(1), ROW(2)}};
static const Fragment outer_rhs = {
    {ROW(4), ROW(8), ROW(16)}, 2, {ROW(1), ROW(2)}};
static const Fragment outer_acc = {
    {COLUMN(4), COLUMN(8), COLUMN(16), ROW(4), ROW(8), ROW(16)},
    4,
    {COLUMN(1), COLUMN(2), ROW(1), ROW(2)}};

#define OUTER_PRODUCT(rows) \
  {.name = "fma",           \
   .m = (rows),             \
   .n = 32,                 \
   .k = 1,                  \
   .lhs = &outer_lhs,       \
   .rhs = &outer_rhs,       \
   .acc = &outer_acc}
static const MatrixInstruction outer_product_of_32 = OUTER_PRODUCT(16);
static const MatrixInstruction outer_product_of_64 = OUTER_PRODUCT(32);

// Each block keeps 1 KiB of a multiprocessor's shared memory for the system.
#define NVIDIA_GPU(shared_kib, portable_kib)                                  \
  .vendor = NVIDIA, .portable_shared_bytes = (portable_kib) << 10,            \
  .warp_size = 32, .chiplets = 1, .shared_bytes = 48 << 10,                   \
  .max_shared_bytes = ((shared_kib) - 1) << 10,                               \
  .multiprocessor_shared_bytes = (shared_kib) << 10, .thread_registers = 255, \
  .multiprocessor_registers = 64 << 10, .has_load_matrices = true,            \
  .has_async_copies = true, .outer_product = &outer_product_of_32

#define AMD_GPU                                                          \
  .vendor = AMD, .portable_shared_bytes = 64 << 10, .warp_size = 64,     \
  .shared_bytes = 64 << 10, .max_shared_bytes = 64 << 10,                \
  .multiprocessor_shared_bytes = 64 << 10, .thread_registers = 512,      \
  .multiprocessor_registers = 128 << 10, .multiprocessor_threads = 2048, \
  .has_buffer_loads = true, .outer_product = &outer_product_of_64

// The flagships are the A100, A40, L40S, H100 SXM, one die of the MI250X, and
// the MI300X.
const GpuModel gpu_models[] = {
    {.arch = "sm_80",
     .ptx_version = "+ptx80",
     .rates = {.memory_bytes = 1300,
               .l2_bytes = 3600,
               .multiprocessor_bytes = 48,
               .line_bytes = 64,
               .bytes_in_flight = 128 << 10,
               .memory_latency = 700,
               .launch_cycles = 3000,
               .vector_products = 64,
               .matrix_products = 1024},
     NVIDIA_GPU(164, 99),
     .multiprocessors = 108,
     .l2_bytes = 40 << 20,
     .multiprocessor_threads = 2048,
     .instructions = mma_sync},
    {.arch = "sm_86",
     .ptx_version = "+ptx80",
     .rates = {.memory_bytes = 360,
               .l2_bytes = 1400,
               .multiprocessor_bytes = 48,
               .line_bytes = 64,
               .bytes_in_flight = 64 << 10,
               .memory_latency = 700,
               .launch_cycles = 3500,
               .vector_products = 128,
               .matrix_products = 512},
     NVIDIA_GPU(100, 99),
     .multiprocessors = 84,
     .l2_bytes = 6 << 20,
     .multiprocessor_threads = 1536,
     .instructions = mma_sync},
    {.arch = "sm_89",
     .ptx_version = "+ptx84",
     .rates = {.memory_bytes = 310,
               .l2_bytes = 2000,
               .multiprocessor_bytes = 48,
               .line_bytes = 64,
               .bytes_in_flight = 64 << 10,
               .memory_latency = 800,
               .launch_cycles = 4500,
               .vector_products = 128,
               .matrix_products = 512},
     NVIDIA_GPU(100, 99),
     .multiprocessors = 142,
     .l2_bytes = 96 << 20,
     .multiprocessor_threads = 1536,
     .instructions = ada_mma_sync},
    {.arch = "sm_90a",
     .ptx_version = "+ptx84",
     .rates = {.memory_bytes = 1720,
               .l2_bytes = 5600,
               .multiprocessor_bytes = 56,
               .line_bytes = 64,
               .bytes_in_flight = 192 << 10,
               .memory_latency = 800,
               .launch_cycles = 3000,
               .vector_products = 128,
               .matrix_products = 1300,
               .warpgroup_products = 2048},
     NVIDIA_GPU(228, 227),
     .multiprocessors = 132,
     .l2_bytes = 50 << 20,
     .multiprocessor_threads = 2048,
     .has_warpgroup_mma = true,
     .has_clusters = true,
     .instructions = mma_sync},
    {.arch = "gfx90a",
     .rates = {.memory_bytes = 800,
               .l2_bytes = 3000,
               .multiprocessor_bytes = 40,
               .line_bytes = 128,
               .bytes_in_flight = 16 << 10,
               .memory_latency = 1100,
               .launch_cycles = 5000,
               .vector_products = 128,
               .matrix_products = 512},
     AMD_GPU,
     .multiprocessors = 110,
     .chiplets = 1,
     .l2_bytes = 8 << 20,
     .instructions = cdna2_mfma},
    {.arch = "gfx942",
     .rates = {.memory_bytes = 2100,
               .l2_bytes = 9000,
               .multiprocessor_bytes = 40,
               .line_bytes = 128,
               .bytes_in_flight = 32 << 10,
               .memory_latency = 1400,
               .launch_cycles = 5000,
               .vector_products = 128,
               .matrix_products = 1024},
     AMD_GPU,
     .multiprocessors = 304,
     .chiplets = 8,
     .l2_bytes = 4 << 20,
     .instructions = cdna3_mfma},
    {0},
};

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

static const MatrixInstruction mma_sync[] = {
    {"mma.m16n8k16.f16", TC_F16, false, 16, 8, 16, &mma_lhs_16, &mma_rhs_16,
     &mma_acc},
    {"mma.m16n8k16.bf16", TC_BF16, false, 16, 8, 16, &mma_lhs_16, &mma_rhs_16,
     &mma_acc},
    {"mma.m16n8k32.s8", TC_I8, false, 16, 8, 32, &mma_lhs_8, &mma_rhs_8,
     &mma_acc},
    {"mma.m16n8k8.tf32", TC_F32, true, 16, 8, 8, &mma_lhs_32, &mma_rhs_32,
     &mma_acc},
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

static const MatrixInstruction cdna3_mfma[] = {
    {"v_mfma_f32_16x16x16_f16", TC_F16, false, 16, 16, 16, &mfma_16, &mfma_16,
     &mfma_acc},
    {"v_mfma_f32_16x16x16_bf16", TC_BF16, false, 16, 16, 16, &mfma_16, &mfma_16,
     &mfma_acc},
    {"v_mfma_i32_16x16x32_i8", TC_I8, false, 16, 16, 32, &mfma_8, &mfma_8,
     &mfma_acc},
    {"v_mfma_f32_16x16x4_f32", TC_F32, false, 16, 16, 4, &mfma_32, &mfma_32,
     &mfma_acc},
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

#define OUTER_PRODUCT(rows)                              \
  {"fma", TC_NO_ELEMENT_TYPE, false,      rows,      32, \
   1,     &outer_lhs,         &outer_rhs, &outer_acc}
static const MatrixInstruction outer_product_of_32 = OUTER_PRODUCT(16);
static const MatrixInstruction outer_product_of_64 = OUTER_PRODUCT(32);

const GpuModel gpu_models[] = {
    {"sm_80", NVIDIA, 32, 108, 48 << 10, true, mma_sync, &outer_product_of_32},
    {"sm_90a", NVIDIA, 32, 132, 48 << 10, true, mma_sync, &outer_product_of_32},
    {"gfx942", AMD, 64, 304, 64 << 10, false, cdna3_mfma, &outer_product_of_64},
    {0},
};

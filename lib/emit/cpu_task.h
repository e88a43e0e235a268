// What the parts of the CPU's contraction emitter share: the task that they
// build, and where things lie in its scratch. cpu_config.h describes the
// tiling.
#ifndef TC_EMIT_CPU_TASK_H_
#define TC_EMIT_CPU_TASK_H_

#include "emit/cpu_pack.h"
#include "emit/cpu_tiles.h"
#include "emit/prepack.h"

// x86's byte instruction wants one operand unsigned. Flipping the top bit adds
// 128 to the right one, and 128 times each row's sum is taken off at the end.
enum { SIGN_BIT = -128 };

// A tensor with rows along N, that differ from one M to the next.
typedef struct {
  Value tensor;
  Offset offset;
} Matrix;

enum { MAX_EPILOGUE_MATRICES = 3 };

typedef struct {
  bool in_registers;  // the sums need no scratch
  int lanes;          // that it takes at a time
  // Its results, and the likes of a residual.
  int matrix_count;
  Matrix matrices[MAX_EPILOGUE_MATRICES];
} Epilogue;

typedef struct {
  Emitter* e;
  Builder* b;
  const Contraction* c;
  CpuConfig config;
  int lanes;
  Type sum_vector;
  CpuTiles tiles;
  Operand lhs, rhs;
  Prepacked prepacked;
  Epilogue epilogue;

  Value batch, m_begin, m_end, n_begin, n_end;
  Value word_begin, word_end;
  // Of the block: the words that fill whole steps, and all of them.
  Value whole_depth, depth;

  // In the worker's scratch. Strides are in words.
  Value lhs_rows, lhs_stride, row_excess, rhs_panels, sums, sums_stride;
} CpuTask;

// A register tile: `rows` rows from m on, by `vectors` vectors from n on.
typedef struct {
  Value m, n;
  int rows, vectors;
  bool clipped;  // the last vector, where the right operand is read in place
  Value* sums;
  bool may_overhang;  // the task's last row, which it then repeats
} Tile;

// Whether that is so on every call.
bool has_one_block(const CpuTask* t);
// 0 or 1.
Value has_more_blocks(const CpuTask* t);
// Whether there may be calls with one block.
bool may_have_one_block(const CpuTask* t);
// Whether multiplying outweighs all else, so that longer code pays.
bool has_many_rows(const CpuTask* t);
bool words_divide_by(const CpuTask* t, int64_t unit);
// Whether consecutive tasks work on the same rows of the left operand.
bool keeps_lhs(const CpuTask* t);
// Whether they work on the same block of the right operand.
bool keeps_rhs(const CpuTask* t);
bool multiplies_bytes(const CpuTask* t);
// Whether it does so with the right operand offset; see SIGN_BIT.
bool offsets_bytes(const CpuTask* t);
// Whether the right operand is read as it lies, with no packing at any time.
bool reads_rows(const CpuTask* t);
Value factor_lanes(const CpuTask* t, const Factor* factor, Point point,
                   Value input);
Value multiply_add(const CpuTask* t, Value lhs, Value rhs, Value sum);
Value sum_lanes(Builder* b, Value vector);
Value lhs_row(const CpuTask* t, Value m);
// Where the panel that holds column `n` starts in the scratch.
Value scratch_panel(const CpuTask* t, Value n);
Value tile_row(const CpuTask* t, const Tile* tile, int row);
// With one block of K, a strip's sums are finished at once, so every strip
// reuses the same few rows of scratch.
Value sum_offset(const CpuTask* t, Value strip, Value row, Value n);

#endif  // TC_EMIT_CPU_TASK_H_

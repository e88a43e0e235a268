// What the CPU's and the GPU's transposes share.
#ifndef TC_EMIT_TRANSPOSE_PLAN_H_
#define TC_EMIT_TRANSPOSE_PLAN_H_

#include "emit/lanes.h"

// The first result is contiguous along COLUMNS, and the turned operands along
// ROWS.
enum { PLANES, ROWS, COLUMNS };

enum { MAX_TURNED = 4, MAX_REPEATED_COST = 200 };

typedef struct {
  int64_t tile_rows;
  int64_t tile_columns;
  int64_t lanes;
  // At once, in registers. With 1, a CPU reads the operands with a stride, and
  // a GPU through shared memory.
  int64_t turned_rows;
  int64_t prefetch;  // the next tile, on a CPU
} Config;

typedef struct {
  Emitter* e;
  const Kernel* kernel;
  Config config;
  Space space;
  Size rows, columns;
  int64_t cost;
  int widest;  // of all elements, in bytes
  int count;
  Place turned[MAX_TURNED];
  Value streams;
} Plan;

typedef struct {
  Value plane, row, column;
} Corner;

Evaluator corner_evaluator(const Plan* p, Corner at, int group, int lanes);
// `turned` has the lanes of each turned operand, or is null.
void finish_corner(const Plan* p, Corner at, int lanes, const Value* turned);
// The first element of the tile with this number.
Corner tile_corner(const Plan* p, Value tile);
Value count_turned_tiles(const Plan* p);

Config gpu_transpose_config(const Plan* p, const GpuModel* gpu);
// False after an error.
bool emit_gpu_transpose(const Plan* p);

#endif  // TC_EMIT_TRANSPOSE_PLAN_H_

// Windows in which each lane folds its own result's taps, in the program's
// order: pooling, depthwise convolution, and convolutions with few filters.
#ifndef TC_EMIT_POOL_H_
#define TC_EMIT_POOL_H_

#include "emit/evaluate.h"
#include "emit/window.h"

// The groups of the space.
enum { POOL_OUTER, POOL_ROWS, POOL_LANES, POOL_TAPS };

// Results that a CPU or a GPU's thread makes at once, one row after another.
enum { MAX_POOL_ROWS = 8 };

typedef struct {
  int64_t lanes;
  int64_t rows;  // neighbouring vectors, which share what they load
  // The most elements that a CPU task stages, or where it stages none the most
  // results. On a GPU, the threads of a block.
  int64_t tile;
} PoolConfig;

typedef struct {
  Kernel kernel;
  Window window;
  // POOL_LANES is the axis along which the image is contiguous. POOL_ROWS is
  // the innermost other one that the window slides along, if any.
  Space space;
  PoolConfig config;
} Pool;

// Leaves the config unset. False after an error.
bool read_pool(Op kernel, Pool* out);
Attr choose_pool_config(const Pool* pool, const Target* target);

// Gives the lanes of the image that a row reads at a tap. `outer` counts the
// taps that loops step through and `inner` those that are unrolled; the tap is
// their sum.
typedef struct ImageReader {
  Value (*read)(const struct ImageReader* reader, int row, Value outer,
                int64_t inner);
  const void* source;  // for `read`
} ImageReader;

// Makes the hero's results at each of `rows` points: those of the first point,
// then the next. With no reader, it evaluates the image as any other operand.
// The caller frees the items.
ValueArray fold_taps(Emitter* e, const Pool* pool, const Point* points,
                     int rows, const ImageReader* reader);
void store_pooled(Emitter* e, const Pool* pool, Point point, Values results);

PoolConfig plan_cpu_pool(const Pool* pool, const CpuModel* cpu);
bool emit_cpu_pool(Emitter* e, const Pool* pool);

#endif  // TC_EMIT_POOL_H_

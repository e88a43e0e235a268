// How a row kernel is laid out on a target.
#ifndef TC_EMIT_ROW_CONFIG_H_
#define TC_EMIT_ROW_CONFIG_H_

#include "emit/emitter.h"
#include "emit/rows.h"

typedef struct {
  int64_t lanes;
  int64_t batch;     // the vectors of terms that are tallied at once
  int64_t rows;      // that go through the passes together; a GPU block's
  int64_t threads;   // that share a row on a GPU
  int64_t online;    // see read_rows
  int64_t prefetch;  // whether a CPU fetches the next tile during this one
  int64_t streams;   // whether it may store results past its caches
} RowConfig;

enum {
  // Enough work to be worth handing to another thread.
  ROW_TASK_ELEMENTS = 1 << 15,
  // Rows of dynamic length go one to a CPU's tile, or a GPU's block, once they
  // are longer than this.
  CPU_SHORT_ROW = 256,
  GPU_SHORT_ROW = 1024,
};

// Null after an error.
Attr choose_row_config(Op kernel, const Target* target);

// Into how many parts to cut each row, so that there is work for all of a
// device. It does not depend on the thread count. A `chain` would lose its
// fusion, and so is cut only in the worst cases.
int64_t wanted_row_parts(const Target* target, Size rows, Size terms,
                         bool is_across, bool chain);

// These return false after an error.
bool emit_cpu_rows(Emitter* e, Rows* rows, RowConfig config);
bool emit_gpu_rows(Emitter* e, const Rows* rows, RowConfig config);

#endif  // TC_EMIT_ROW_CONFIG_H_

// Products of a matrix by a few vectors on a GPU. They take as long as reading
// the matrix does, so it goes straight from global memory into the lanes that
// multiply it.
//
// A thread loads patches of the matrix: `lines` vectors of `lanes` elements,
// which lie as the matrix does, along K or along its columns. A block has
// threads_k by threads_n threads, and makes its columns' results for `rows`
// vectors.
#ifndef TC_EMIT_GPU_MATVEC_H_
#define TC_EMIT_GPU_MATVEC_H_

#include "emit/gpu_cost.h"

enum { MAX_MATVEC_ROWS = 8 };

typedef struct {
  int64_t rows;
  int64_t lanes, lines;
  int64_t patches;  // that a thread has in flight
  int64_t threads_k, threads_n;
  int64_t swapped;  // the matrix is the left operand
} MatvecConfig;

typedef struct {
  MatvecConfig config;
  const Factor* vectors;
  const Factor* matrix;
  Size rows, columns;
  bool along_k;
  int64_t patch_depth, patch_columns;
} Matvec;

bool is_matvec_config(Attr config);
GpuChoice choose_matvec(const Contraction* c, const GpuModel* gpu);
// These return false after an error.
bool read_matvec(const Contraction* c, const GpuModel* gpu, Matvec* out);
bool emit_gpu_matvec(Emitter* e, const Contraction* c);

#endif  // TC_EMIT_GPU_MATVEC_H_

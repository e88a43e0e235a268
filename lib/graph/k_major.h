// wgmma reads 8-bit and 32-bit operands only where they are contiguous along K,
// and TMA only those whose rows are aligned. A transposed copy can be both.
#ifndef TC_GRAPH_K_MAJOR_H_
#define TC_GRAPH_K_MAJOR_H_

#include "emit/contraction.h"

// Where that pays, has the contraction's kernel read such copies. A weight's is
// made once, when the module is prepared. Returns the kernels that make them,
// which have no configs yet; the caller frees the items. `c` is stale if there
// are any.
OpArray copy_operands_along_k(const Contraction* c, const GpuModel* gpu);
// Whether a kernel that would get this config may do better with them.
bool could_gain_by_copies(const GpuModel* gpu, Attr config);

#endif  // TC_GRAPH_K_MAJOR_H_

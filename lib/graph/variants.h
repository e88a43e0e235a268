// Lets the host program pick between two configs of a kernel, on each call.
#ifndef TC_GRAPH_VARIANTS_H_
#define TC_GRAPH_VARIANTS_H_

#include "emit/contraction.h"

// Calls `offer` with each contraction's kernel that has no config yet, where
// the target is a GPU. False after an error.
bool offer_gpu_variants(Op module,
                        void (*offer)(Contraction* c, const GpuModel* gpu));

// Whether host_size can compute it.
bool has_named_symbols(Op kernel, Size size);
// As an index, from the kernel's operands.
Value host_size(Builder* b, Op kernel, Size size);

// Replaces the kernel by a branch between two copies. The one that runs where
// `condition` holds gets `config`.
void branch_on_config(Op kernel, Value condition, Attr config);

#endif  // TC_GRAPH_VARIANTS_H_

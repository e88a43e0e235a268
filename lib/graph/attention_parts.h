// Configures a GPU's attention. Where it has too few blocks, as in decoding,
// its keys are cut into parts.
#ifndef TC_GRAPH_ATTENTION_PARTS_H_
#define TC_GRAPH_ATTENTION_PARTS_H_

#include "target/target.h"

// False after an error.
bool configure_gpu_attention(Op kernel, const GpuModel* gpu);

#endif  // TC_GRAPH_ATTENTION_PARTS_H_

#ifndef TC_GRAPH_CONFIGURE_H_
#define TC_GRAPH_CONFIGURE_H_

#include "target/target.h"

// What tc-configure-kernels does to one kernel. It keeps a config that is there
// already, and may put other kernels just ahead of it. False after an error.
bool configure_kernel(Op kernel, const Target* target);

#endif  // TC_GRAPH_CONFIGURE_H_

// The two ways in which tc-dump describes a module, on standard output.
#ifndef TC_TOOLS_DUMP_DUMP_H_
#define TC_TOOLS_DUMP_DUMP_H_

#include "tc/module_records.h"

// Functions, targets with their kernels, and weights.
void dump_listing(const tc_module* module);

// A Graphviz graph, with a cluster for each function of each target.
void dump_dot(const tc_module* module);

#endif  // TC_TOOLS_DUMP_DUMP_H_

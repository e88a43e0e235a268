// The records that say what a module holds, read from a lowered program.
#ifndef TC_LINK_DESCRIBE_H_
#define TC_LINK_DESCRIBE_H_

#include "ir/ops.h"
#include "link/file_writer.h"

void describe_functions(FileWriter* writer, Op module);
// Adds those that no earlier target has. False after an error, where this one
// has numbered its weights differently.
bool describe_weights(FileWriter* writer, Op module);
// The graph of launches, for a target whose kernels start at `first_kernel`.
void describe_launches(FileWriter* writer, Op module, uint32_t target,
                       uint32_t first_kernel);

#endif  // TC_LINK_DESCRIBE_H_

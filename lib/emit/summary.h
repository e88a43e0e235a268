// What a trace or a profile says of a kernel: its operands' types and how much
// arithmetic it does. Emitting loses both, so they go on the kernel's module.
#ifndef TC_EMIT_SUMMARY_H_
#define TC_EMIT_SUMMARY_H_

#include "ir/ops.h"
#include "tc/module_format.h"

#define SUMMARY_ATTR "tc.summary"

Attr summarize_kernel(Op kernel);

typedef struct {
  ARRAY(tc_file_operand) operands;
  ARRAY(tc_file_work) work;
} Summary;

// Empty where the module has no summary, or one that does not fit its kernel.
// The records' `kernel` is 0. The caller frees the items.
Summary read_summary(Op module);

#endif  // TC_EMIT_SUMMARY_H_

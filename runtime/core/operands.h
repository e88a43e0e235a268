// Brings the caller's buffers into a call, and its outputs back.
#ifndef TC_RUNTIME_CORE_OPERANDS_H_
#define TC_RUNTIME_CORE_OPERANDS_H_

#include "core/host_call.h"

typedef struct {
  uint64_t start, end;
} tc_address_range;

// A function's operands are its arguments, then its results. Each array has
// room for those of any function of the module.
typedef struct {
  size_t room;
  tc_host_tensor* arguments;
  tc_buffer** outputs;  // as in tc_host_call
  tc_block* lent;
  tc_address_range* ranges;
  // What kernels use in place of an operand whose own memory they cannot.
  tc_buffer** stand_ins;
  bool has_staged;  // whether this call uses one of those
} tc_operands;

// The caller destroys them, after a failure too.
tc_status tc_operands_init(tc_operands* operands, const tc_module* module);
void tc_operands_destroy(tc_operands* operands);

// Checks the buffers against the function, and readies `call` to run it on
// `operands->arguments`. Nothing of the caller's is written yet.
tc_status tc_operands_bind(tc_operands* operands, tc_host_call* call,
                           const tc_function* function,
                           tc_buffer* const* arguments,
                           tc_buffer* const* results);
// After the run, whose status it takes: fills `results`, or frees the new ones.
tc_status tc_operands_deliver(tc_operands* operands, tc_host_call* call,
                              tc_status status, tc_buffer* const* arguments,
                              tc_buffer** results);

size_t tc_operands_staging_bytes(const tc_operands* operands);

#endif  // TC_RUNTIME_CORE_OPERANDS_H_

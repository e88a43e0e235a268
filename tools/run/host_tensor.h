// Tensors in tc-run's own memory, and what goes wrong in reading them.
#ifndef TC_TOOLS_RUN_HOST_TENSOR_H_
#define TC_TOOLS_RUN_HOST_TENSOR_H_

#include <stdio.h>

#include "tc/tensor.h"

typedef struct {
  char text[1024];
} problem_text;

// Fills in a problem, and is false.
#define REFUSE(problem, ...) \
  (snprintf((problem)->text, sizeof(problem)->text, __VA_ARGS__), false)

typedef struct {
  tc_tensor_type type;
  size_t size;
  void* data;  // the owner frees it
} host_tensor;

// Every byte starts at zero.
bool host_tensor_create(host_tensor* tensor, const tc_tensor_type* type,
                        problem_text* problem);

// Replaces the declared type of a tensor that has no data yet with `type`,
// which must match it and have a size.
bool host_tensor_settle_type(host_tensor* tensor, const tc_tensor_type* type,
                             problem_text* problem);

// Gives a tensor that has only its type the rest of the stream, which must be
// exactly its bytes.
bool host_tensor_read(host_tensor* tensor, FILE* stream, problem_text* problem);

// As --input spells it, with "..." after the first `limit` elements.
void host_tensor_print(const host_tensor* tensor, int64_t limit, FILE* stream);

#endif  // TC_TOOLS_RUN_HOST_TENSOR_H_

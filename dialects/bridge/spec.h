// Lets C implement ops of the transform dialect.
#ifndef TC_BRIDGE_SPEC_H_
#define TC_BRIDGE_SPEC_H_

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

// One run of a transform.tc op.
typedef struct {
  MlirOperation op;
  MlirOperation program;
  MlirOperation* operands;  // those behind its handle, if it takes one
  int operand_count;
  // Those behind its result. They are from malloc, and the bridge frees them.
  MlirOperation* results;
  int result_count;
} SpecStep;

// `apply` returns false after an error. It is the same in every call.
void bridge_insert_spec_ops(MlirDialectRegistry registry,
                            bool (*apply)(SpecStep* step));

// Changes whenever anything within `op` does.
uint64_t bridge_fingerprint(MlirOperation op);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_SPEC_H_

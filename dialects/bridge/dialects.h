// Handles of the dialects that this project defines.
#ifndef TC_BRIDGE_DIALECTS_H_
#define TC_BRIDGE_DIALECTS_H_

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Tc, tc);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Mps, mps);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Mpsx, mpsx);

// The dialects of IREE and torch-mlir that tc reads.
void bridge_insert_iree_dialects(MlirDialectRegistry registry);
// Whether one of them has syntax for an op that it does not register.
bool bridge_is_iree_op(const char* name);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_DIALECTS_H_

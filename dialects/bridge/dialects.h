// Handles of the dialects that this project defines.
#ifndef TC_BRIDGE_DIALECTS_H_
#define TC_BRIDGE_DIALECTS_H_

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Tc, tc);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Mps, mps);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Check, check);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Util, util);

#ifdef __cplusplus
}
#endif

#endif  // TC_BRIDGE_DIALECTS_H_

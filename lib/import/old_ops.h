// What follows the parser, for ops that are outdated or unknown.
#ifndef TC_IMPORT_OLD_OPS_H_
#define TC_IMPORT_OLD_OPS_H_

#include "ir/ops.h"

// A way out of an error of MLIR's parser or verifier, or null.
const char* advice_on_error(const char* message);

// Emits an error, with a way out where there is one, and returns false.
bool refuse_unknown_op(MlirLocation loc, const char* name, int length);

// Completes the ops that respelling alone leaves invalid. `module` need not
// verify. Returns false after an error.
bool update_old_ops(Op module);

#endif  // TC_IMPORT_OLD_OPS_H_

// A transform spec: a script of MLIR's transform dialect that runs on the
// imported program, once for each target. See docs/steering.md.
#ifndef TC_STEER_SPEC_H_
#define TC_STEER_SPEC_H_

#include "bridge/spec.h"
#include "ir/ops.h"

// Returns a verified module, which the caller destroys, or null after an error.
// A NUL must follow `source`.
MlirModule read_spec(MlirContext context, MlirStringRef source,
                     const char* file_name);
// Puts a copy in the program, from where tc-apply-spec takes it.
void attach_spec(Op program, MlirModule spec);

// These return false after an error.

// Runs one of the transform.tc ops.
bool apply_spec_op(SpecStep* step);
// Whether the op has no `target`, or names the program's.
bool suits_target(const SpecStep* step, bool* out);
bool check_pinned_config(Attr config, MlirLocation loc);

#endif  // TC_STEER_SPEC_H_

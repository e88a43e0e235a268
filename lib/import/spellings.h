// What older MLIR and other front ends write, and what to do about it.
#ifndef TC_IMPORT_SPELLINGS_H_
#define TC_IMPORT_SPELLINGS_H_

#include "ir/ops.h"

// In these, `next` is the text after `word` and any spaces. Each returns null
// where it has nothing to say, or else a string that outlives the parse.

// What to parse in place of `word`, which may stand after `%name =`.
const char* current_spelling(MlirContext context, MlirStringRef word,
                             const char* next, bool follows_result);
// The same, for the quoted name of an op in generic form.
const char* current_generic_name(MlirStringRef name);
// A message that names what has replaced this syntax.
const char* outdated_syntax(MlirStringRef word, const char* next);
// A way out of an error of MLIR's parser or verifier.
const char* advice_on_error(const char* message);

// Emits an error, with a way out where there is one, and returns false.
bool refuse_unknown_op(MlirLocation loc, const char* name, int length);

// Completes the ops that respelling alone leaves invalid. `module` need not
// verify. Returns false after an error.
bool update_old_ops(Op module);

#endif  // TC_IMPORT_SPELLINGS_H_

// What older MLIR and other front ends write, and what to do about it.
#ifndef TC_IMPORT_SPELLINGS_H_
#define TC_IMPORT_SPELLINGS_H_

#include "ir/support.h"
#include "mlir-c/IR.h"

// In these, `next` is the text after `word` and any spaces. Each returns null
// where it has nothing to say, or else a string that outlives the parse.

// What to parse in place of `word`, which may stand after `%name =`.
const char* current_spelling(MlirContext context, MlirStringRef word,
                             const char* next, bool follows_result);
// The same, for the quoted name of an op in generic form.
const char* current_generic_name(MlirStringRef name);
// A message that names what has replaced this syntax.
const char* outdated_syntax(MlirStringRef word, const char* next);

#endif  // TC_IMPORT_SPELLINGS_H_

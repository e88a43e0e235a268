// Finishes functions that a dump left without a return.
#ifndef TC_IMPORT_COMPLETE_H_
#define TC_IMPORT_COMPLETE_H_

#include "ir/ops.h"

typedef struct {
  Op function;  // the last that was completed; null where none was
  int placeholders;
  int results;
} Assumptions;

// Makes `cut_function`, which may be null, and each mps graph return the
// computed tensors that nothing uses, unless it has a terminator. `module` need
// not verify. Returns false after an error.
bool complete_functions(Op module, Op cut_function, Assumptions* out);

#endif  // TC_IMPORT_COMPLETE_H_

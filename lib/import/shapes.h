// Run-time checks on extents. Each builds a tc.require, unless it is clear at
// compile time that the check passes.
#ifndef TC_IMPORT_SHAPES_H_
#define TC_IMPORT_SHAPES_H_

#include "ir/extents.h"

// Each {} in the message stands for the next of `values`.
void require_shapes(Builder* b, Value condition, Values values,
                    const char* format, ...) PRINTF_LIKE(4);
// Fails with "WHAT: expected 4x6xf16, got 4x7xf16". A null entry of `expected`
// stands for any extent.
void require_extents(Builder* b, Value tensor, const Extents* expected,
                     const char* what);
// That `got` are the extents which the type of the result of `op` states.
void require_result_extents(Builder* b, Op op, const Extents* got);
// That none of `parts` is negative, and that their product is `whole`.
void require_product(Builder* b, const Extents* parts, Value whole,
                     const char* what);

#endif  // TC_IMPORT_SHAPES_H_

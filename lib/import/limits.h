// The limits that keep MLIR's recursive walks and printers safe. They hold for
// IR in any form, and are checked before it is verified.
#ifndef TC_IMPORT_LIMITS_H_
#define TC_IMPORT_LIMITS_H_

#include "ir/ops.h"

// Of one attribute, type or location, with what it shares written out.
enum { MAX_PARTS = 1000000 };
// Of any type. Import has lower limits for those that it takes.
enum { MAX_PARSED_RANK = 256 };

// Emits an error where `module` is past one.
bool check_limits(Op module);
// Takes `module`, which may be null. Null where it fails that check.
MlirModule keep_within_limits(MlirModule module);

#endif  // TC_IMPORT_LIMITS_H_

// A user's own kernel: tc.user_kernel, from the graph to the linker.
#ifndef TC_STEER_USER_KERNEL_H_
#define TC_STEER_USER_KERNEL_H_

#include "ir/builder.h"
#include "target/target.h"

#define HERO_USER "user"

// In a program that has the first, an op that a user's kernel replaces stays
// right after it, unused, and has the second.
#define KEEPS_REPLACED_ATTR "tc.keeps_replaced"
#define REPLACED_ATTR "tc.replaced"

// One of the op's launch sizes, and one dimension's of its `tile`.
int64_t launch_number(Op call, const char* name, int64_t fallback);
int64_t user_tile_size(Attr tile, int dim);
void push_dynamic_extents(Builder* b, Value tensor, ValueArray* out);

// These return false after an error.

// `request` is a transform.tc.use_kernel.
bool replace_with_user_kernel(Op op, Op request);
bool check_user_kernel(Op call, const Target* target);
// Refuses a misspelled attribute, which MLIR would let pass.
bool refuse_unknown_attributes(Op op);

// What the module of an emitted kernel records of the user's file. On a CPU
// the kernel calls the symbol. On a GPU it is empty, and the file stands in for
// it. All is zero for a kernel of tc's own.
typedef struct {
  MlirStringRef symbol, code;  // equal files have the same address
  int64_t shared_bytes;
} UserCode;
UserCode user_code_of(Op module);

#endif  // TC_STEER_USER_KERNEL_H_

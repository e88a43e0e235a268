// Short ways to inspect ops, and to report on them.
#ifndef TC_IR_OPS_H_
#define TC_IR_OPS_H_

#include "ir/types.h"

typedef ARRAY(Op) OpArray;
typedef ARRAY(Value) ValueArray;
typedef ARRAY(Type) TypeArray;
typedef ARRAY(MlirBlock) BlockArray;

const char* op_name(Op op);
// False for a null op.
bool op_is(Op op, const char* name);
bool op_in_dialect(Op op, const char* dialect);
static inline bool same_op(Op x, Op y) { return x.ptr == y.ptr; }

static inline int operand_count(Op op) {
  return (int)mlirOperationGetNumOperands(op);
}
static inline Value operand(Op op, int index) {
  return mlirOperationGetOperand(op, index);
}
static inline int result_count(Op op) {
  return (int)mlirOperationGetNumResults(op);
}
static inline Value result(Op op, int index) {
  return mlirOperationGetResult(op, index);
}
static inline int argument_count(MlirBlock block) {
  return (int)mlirBlockGetNumArguments(block);
}
static inline Value argument(MlirBlock block, int index) {
  return mlirBlockGetArgument(block, index);
}
static inline MlirLocation location_of(Op op) {
  return mlirOperationGetLocation(op);
}
static inline MlirContext context_of(Op op) {
  return mlirOperationGetContext(op);
}

// Null where absent.
Attr get_attr(Op op, const char* name);
void set_attr(Op op, const char* name, Attr value);
// The first block of the first region; null where there is none.
MlirBlock body_of(Op op);
Op terminator_of(Op op);
// Null for a block argument.
Op defining_op(Value value);
bool has_uses(Value value);
bool has_one_use(Value value);
// Whether any of its results has uses.
bool is_used(Op op);
// Whether `value` is made inside one of the regions of `op`.
bool defined_inside(Value value, Op op);
// For two ops of a block that is being changed, where MLIR would renumber all
// of it. Quick where they are near each other, or either is near an end.
bool comes_before(Op first, Op second);

bool has_op(OpArray ops, Op op);
// Unless it is there already.
void add_op_once(OpArray* ops, Op op);
// Into the order of their block.
void sort_by_place(OpArray ops);

// Whether its result is its first operand's memory, under another type.
bool only_reshapes(Op op);

// On a math.exp whose operand is at most 0, or NaN.
#define NEVER_POSITIVE_ATTR "tc.never_positive"

// On the two ends of the ops that decode a small float: the extui of its bits,
// and the bitcast that gives the f32. Each holds the float's type.
#define ENCODED_ATTR "tc.encoded"
#define DECODED_ATTR "tc.decoded"

// The attribute of an arith.constant; null for any other value.
Attr constant_attr(Value value);
// Whether `value` is a scalar integer constant, and if so which.
bool match_int(Value value, int64_t* out);
bool is_constant(Value value, int64_t wanted);

// The body may erase `op`, but not the op after it.
#define FOR_EACH_OP(op, block)                                          \
  for (Op op = mlirBlockGetFirstOperation(block), op##_next = op;       \
       (op).ptr && (op##_next = mlirOperationGetNextInBlock(op), true); \
       (op) = op##_next)
#define FOR_EACH_USE(use, value)                        \
  for (MlirOpOperand use = mlirValueGetFirstUse(value); \
       !mlirOpOperandIsNull(use); (use) = mlirOpOperandGetNextUse(use))

// In order. The caller frees the items.
OpArray ops_in(MlirBlock block);
// The ops within `root` that have this name, or all of them for a null name.
// An op follows those nested in it. The caller frees the items.
OpArray collect_ops(Op root, const char* name);
// The blocks that the host steps through: the function's own, then those of the
// scf ops in it, outer ones first. The caller frees the items.
BlockArray host_blocks(Op function);
// Replaces the one result of `op`, and erases it.
void replace_op(Op op, Value replacement);
// Whether `op`, or an op within it, checks something or stores to a global.
bool has_effects(Op op);
// Erases the ops of `block` that have no effects and whose results, one or
// more, are all unused.
void erase_unused_ops(MlirBlock block);

// Returns false, so that a failing function can return it.
bool error_at(MlirLocation loc, const char* format, ...) PRINTF_LIKE(2);
void warning_at(MlirLocation loc, const char* format, ...) PRINTF_LIKE(2);
void remark_at(MlirLocation loc, const char* format, ...) PRINTF_LIKE(2);
// The first file position within `loc`; null where it has none.
MlirLocation file_location(MlirLocation loc);
// Appends "file:line:column", or nothing.
void append_location(Text* text, MlirLocation loc);

#endif  // TC_IR_OPS_H_

// Surgery on ops that have regions.
#ifndef TC_IMPORT_REGIONS_H_
#define TC_IMPORT_REGIONS_H_

#include "import/steps.h"
#include "ir/control.h"
#include "ir/extents.h"

static inline Op parent_op(Op op) {
  return mlirOperationGetParentOperation(op);
}
static inline int region_count(Op op) {
  return (int)mlirOperationGetNumRegions(op);
}
// Null where the region is empty.
static inline MlirBlock region_block(Op op, int region) {
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
}
static inline bool is_loop(Op op) {
  return op_is(op, "scf.for") || op_is(op, "scf.while");
}
// `op` itself, or the host-level op in whose body it is.
Op host_ancestor(Op op);
bool holds_loop(Op op);

// Moves all of `block` but its terminator to `b`, with `arguments` in place of
// its own. Returns the terminator.
Op splice_block(Builder* b, MlirBlock block, Values arguments);
// Replaces the results of `op`, and erases it.
void replace_results(Op op, Values replacements);
// Builds before `op` one of the same name, which takes over its attributes and
// regions. The caller replaces `op`.
Op rebuild_op(Op op, Values operands, Types results);
void append_operand(Op op, Value value);

// Replaces an scf.for, scf.if or scf.while with one that has one more result.
// Each terminator gains a last operand, which passes the value on unchanged
// from `initial`.
Op carry_through(Op op, Value initial);

// An scf.if that yields `types`. Each builder is in a block that the caller
// ends with scf.yield.
Op build_if(Builder* b, Value condition, Types types, Builder* if_true,
            Builder* if_false);

#endif  // TC_IMPORT_REGIONS_H_

#include "ir/ops.h"

#include <stdarg.h>

#include "bridge/ir.h"

const char* op_name(Op op) {
  return mlirIdentifierStr(mlirOperationGetName(op)).data;
}

bool op_is(Op op, const char* name) {
  return op.ptr && strcmp(op_name(op), name) == 0;
}

bool op_in_dialect(Op op, const char* dialect) {
  size_t length = strlen(dialect);
  return op.ptr && strncmp(op_name(op), dialect, length) == 0 &&
         op_name(op)[length] == '.';
}

Attr get_attr(Op op, const char* name) {
  return mlirOperationGetAttributeByName(op, string_ref(name));
}

void set_attr(Op op, const char* name, Attr value) {
  mlirOperationSetAttributeByName(op, string_ref(name), value);
}

MlirBlock body_of(Op op) {
  if (mlirOperationGetNumRegions(op) == 0) return (MlirBlock){0};
  return mlirRegionGetFirstBlock(mlirOperationGetRegion(op, 0));
}

Op terminator_of(Op op) { return mlirBlockGetTerminator(body_of(op)); }

Op defining_op(Value value) {
  return mlirValueIsAOpResult(value) ? mlirOpResultGetOwner(value) : (Op){0};
}

bool has_uses(Value value) {
  return !mlirOpOperandIsNull(mlirValueGetFirstUse(value));
}

bool has_one_use(Value value) {
  return has_uses(value) && mlirOpOperandIsNull(mlirOpOperandGetNextUse(
                                mlirValueGetFirstUse(value)));
}

bool is_used(Op op) {
  for (int i = 0; i < result_count(op); i++) {
    if (has_uses(result(op, i))) return true;
  }
  return false;
}

bool has_op(OpArray ops, Op op) {
  for (int i = 0; i < ops.count; i++) {
    if (same_op(ops.items[i], op)) return true;
  }
  return false;
}

void add_op_once(OpArray* ops, Op op) {
  if (!has_op(*ops, op)) PUSH(*ops, op);
}

static int compare_places(const void* x, const void* y) {
  if (same_op(*(const Op*)x, *(const Op*)y)) return 0;
  return mlirOperationIsBeforeInBlock(*(const Op*)x, *(const Op*)y) ? -1 : 1;
}

void sort_by_place(OpArray ops) {
  if (ops.count > 1) qsort(ops.items, ops.count, sizeof(Op), compare_places);
}

bool defined_inside(Value value, Op op) {
  Op definer = defining_op(value);
  Op parent = mlirBlockGetParentOperation(
      definer.ptr ? mlirOperationGetBlock(definer)
                  : mlirBlockArgumentGetOwner(value));
  while (parent.ptr && !same_op(parent, op)) {
    parent = mlirOperationGetParentOperation(parent);
  }
  return parent.ptr != NULL;
}

bool comes_before(Op first, Op second) {
  Op from_start = mlirBlockGetFirstOperation(mlirOperationGetBlock(first));
  for (Op from_first = first, from_second = second;;) {
    if (same_op(from_start, second)) return false;
    if (same_op(from_start, first)) return true;
    if (!from_first.ptr || same_op(from_second, first)) return false;
    if (!from_second.ptr || same_op(from_first, second)) return true;
    from_start = mlirOperationGetNextInBlock(from_start);
    from_first = mlirOperationGetNextInBlock(from_first);
    from_second = mlirOperationGetNextInBlock(from_second);
  }
}

bool only_reshapes(Op op) {
  return op_is(op, "tensor.expand_shape") ||
         op_is(op, "tensor.collapse_shape") || op_is(op, "tensor.cast") ||
         op_is(op, "tc.view");
}

Attr constant_attr(Value value) {
  Op op = defining_op(value);
  return op_is(op, "arith.constant") ? get_attr(op, "value")
                                     : mlirAttributeGetNull();
}

bool match_int(Value value, int64_t* out) {
  Attr attr = constant_attr(value);
  if (!attr.ptr || !mlirAttributeIsAInteger(attr)) return false;
  *out = mlirIntegerAttrGetValueInt(attr);
  return true;
}

bool is_constant(Value value, int64_t wanted) {
  int64_t known = 0;
  return match_int(value, &known) && known == wanted;
}

typedef struct {
  Op root;
  const char* name;
  OpArray found;
} Collector;

static MlirWalkResult collect_one(Op op, void* data) {
  Collector* collector = data;
  if (!same_op(op, collector->root) &&
      (!collector->name || op_is(op, collector->name))) {
    PUSH(collector->found, op);
  }
  return MlirWalkResultAdvance;
}

OpArray collect_ops(Op root, const char* name) {
  Collector collector = {.root = root, .name = name};
  mlirOperationWalk(root, collect_one, &collector, MlirWalkPostOrder);
  return collector.found;
}

BlockArray host_blocks(Op function) {
  BlockArray blocks = {0};
  PUSH(blocks, body_of(function));
  for (int i = 0; i < blocks.count; i++) {
    FOR_EACH_OP(op, blocks.items[i]) {
      if (!op_in_dialect(op, "scf")) continue;
      for (intptr_t r = 0; r < mlirOperationGetNumRegions(op); r++) {
        MlirBlock block =
            mlirRegionGetFirstBlock(mlirOperationGetRegion(op, r));
        if (block.ptr) PUSH(blocks, block);
      }
    }
  }
  return blocks;
}

void replace_op(Op op, Value replacement) {
  mlirValueReplaceAllUsesOfWith(result(op, 0), replacement);
  mlirOperationDestroy(op);
}

bool has_effects(Op op) {
  if (op_is(op, "tc.require") || op_is(op, "tc.check") ||
      op_is(op, "cf.assert") || op_is(op, "ml_program.global_store")) {
    return true;
  }
  MlirRegion region = mlirOperationGetFirstRegion(op);
  for (; region.ptr; region = mlirRegionGetNextInOperation(region)) {
    MlirBlock block = mlirRegionGetFirstBlock(region);
    if (!block.ptr) continue;
    FOR_EACH_OP(nested, block) {
      if (has_effects(nested)) return true;
    }
  }
  return false;
}

OpArray ops_in(MlirBlock block) {
  OpArray ops = {0};
  FOR_EACH_OP(op, block) { PUSH(ops, op); }
  return ops;
}

void erase_unused_ops(MlirBlock block) {
  OpArray ops = ops_in(block);
  for (int i = ops.count - 1; i >= 0; i--) {
    Op op = ops.items[i];
    if (result_count(op) > 0 && !is_used(op) && !has_effects(op)) {
      mlirOperationDestroy(op);
    }
  }
  free(ops.items);
}

static void report(MlirDiagnosticSeverity severity, MlirLocation loc,
                   const char* format, va_list arguments) {
  char* message = NULL;
  if (vasprintf(&message, format, arguments) < 0) abort();
  bridge_emit_diagnostic(severity, loc, message);
  free(message);
}

#define REPORT(severity)                    \
  va_list arguments;                        \
  va_start(arguments, format);              \
  report(severity, loc, format, arguments); \
  va_end(arguments)

bool error_at(MlirLocation loc, const char* format, ...) {
  REPORT(MlirDiagnosticError);
  return false;
}

void warning_at(MlirLocation loc, const char* format, ...) {
  REPORT(MlirDiagnosticWarning);
}

void remark_at(MlirLocation loc, const char* format, ...) {
  REPORT(MlirDiagnosticRemark);
}

MlirLocation file_location(MlirLocation loc) {
  if (mlirLocationIsAFileLineColRange(loc)) return loc;
  if (mlirLocationIsAName(loc)) {
    return file_location(mlirLocationNameGetChildLoc(loc));
  }
  if (mlirLocationIsACallSite(loc)) {
    return file_location(mlirLocationCallSiteGetCallee(loc));
  }
  MlirLocation found = {0};
  if (mlirLocationIsAFused(loc)) {
    unsigned count = mlirLocationFusedGetNumLocations(loc);
    MlirLocation* parts = NEW(MlirLocation, count);
    mlirLocationFusedGetLocations(loc, parts);
    for (unsigned i = 0; i < count && !found.ptr; i++) {
      found = file_location(parts[i]);
    }
    free(parts);
  }
  return found;
}

void append_location(Text* text, MlirLocation loc) {
  MlirLocation position = file_location(loc);
  if (!position.ptr) return;
  append_callback(
      mlirIdentifierStr(mlirLocationFileLineColRangeGetFilename(position)),
      text);
  int line = mlirLocationFileLineColRangeGetStartLine(position);
  if (line > 0) {
    append_format(text, ":%d:%d", line,
                  mlirLocationFileLineColRangeGetStartColumn(position));
  }
}

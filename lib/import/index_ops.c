// The index dialect, as arith. An index has 64 bits on every target.
#include "import/steps.h"
#include "passes.h"

static Value convert_comparison(Builder* b, Op op) {
  // In the order of arith.cmpi's.
  static const char* const predicates[] = {"eq",  "ne",  "slt", "sle", "sgt",
                                           "sge", "ult", "ule", "ugt", "uge"};
  Value holds = {0};
  for (int i = 0; !holds.ptr && i < COUNT_OF(predicates); i++) {
    char* text = format_string("#index<cmp_predicate %s>", predicates[i]);
    Attr predicate =
        mlirAttributeParseGet(b->context, mlirStringRefCreateFromCString(text));
    free(text);
    if (!mlirAttributeEqual(predicate, get_attr(op, "pred"))) continue;
    holds = BUILD_VALUE(b, int_type(b, 1), "arith.cmpi",
                        .operands = VALUES(operand(op, 0), operand(op, 1)),
                        .attrs = ATTRS({"predicate", i64_attr(b->context, i)}));
  }
  return holds;
}

// These casts take integers that have a sign, too.
static Value convert_cast(Builder* b, Op op, const char* name) {
  const char* resign = "builtin.unrealized_conversion_cast";
  Value x = operand(op, 0);
  Type type = type_of(result(op, 0));
  x = cast(b, resign, x, signless_type(type_of(x)));
  return cast(b, resign, cast(b, name, x, signless_type(type)), type);
}

// Null for an op that is not known.
static Value convert_op(Builder* b, Op op) {
  static const char* const binaries[][2] = {
      {"index.add", "arith.addi"},
      {"index.and", "arith.andi"},
      {"index.ceildivs", "arith.ceildivsi"},
      {"index.ceildivu", "arith.ceildivui"},
      {"index.divs", "arith.divsi"},
      {"index.divu", "arith.divui"},
      {"index.floordivs", "arith.floordivsi"},
      {"index.maxs", "arith.maxsi"},
      {"index.maxu", "arith.maxui"},
      {"index.mins", "arith.minsi"},
      {"index.minu", "arith.minui"},
      {"index.mul", "arith.muli"},
      {"index.or", "arith.ori"},
      {"index.rems", "arith.remsi"},
      {"index.remu", "arith.remui"},
      {"index.shl", "arith.shli"},
      {"index.shrs", "arith.shrsi"},
      {"index.shru", "arith.shrui"},
      {"index.sub", "arith.subi"},
      {"index.xor", "arith.xori"},
  };
  for (int i = 0; i < COUNT_OF(binaries); i++) {
    if (op_is(op, binaries[i][0])) {
      return binary(b, binaries[i][1], operand(op, 0), operand(op, 1));
    }
  }
  if (op_is(op, "index.constant") || op_is(op, "index.bool.constant")) {
    return constant(b, get_attr(op, "value"));
  }
  if (op_is(op, "index.sizeof")) return int_constant(b, index_type(b), 64);
  if (op_is(op, "index.cmp")) return convert_comparison(b, op);
  if (op_is(op, "index.casts")) return convert_cast(b, op, "arith.index_cast");
  return op_is(op, "index.castu") ? convert_cast(b, op, "arith.index_castui")
                                  : (Value){0};
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  OpArray ops = collect_ops(module, NULL);
  for (int i = 0; i < ops.count; i++) {
    if (!op_in_dialect(ops.items[i], "index")) continue;
    Builder b = builder_before(ops.items[i]);
    Value converted = convert_op(&b, ops.items[i]);
    if (converted.ptr) replace_op(ops.items[i], converted);
  }
  free(ops.items);
  return true;
}

const PassDefinition convert_index_pass = {
    .name = "tc-convert-index",
    .summary = "Turn the index dialect into arith",
    .run = run,
    .dialects = "arith",
};

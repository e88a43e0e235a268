// Makes integer types signless, as arith needs them. Only a function's
// signature remembers which were unsigned.
#include "bridge/ir.h"
#include "import/steps.h"

Type signless_type(Type type) {
  Type element = element_of(type);
  if (!mlirTypeIsAInteger(element) || mlirIntegerTypeIsSignless(element)) {
    return type;
  }
  Type plain = mlirIntegerTypeGet(mlirTypeGetContext(type), bit_width(type));
  if (same_type(type, element)) return plain;
  return is_supported_type(type) ? tensor_type(shape_of(type), plain) : type;
}

Attr signless_literal(Attr value) {
  Type type = mlirAttributeGetType(value);
  Type plain = signless_type(type);
  return same_type(type, plain) ? value : bridge_bitcast_literal(value, plain);
}

static void drop_argument_signs(MlirBlock block) {
  for (int i = 0; i < argument_count(block); i++) {
    mlirValueSetType(argument(block, i),
                     signless_type(type_of(argument(block, i))));
  }
}

static bool is_identity_cast(Op op) {
  return (op_is(op, "builtin.unrealized_conversion_cast") ||
          op_is(op, "tensor.bitcast")) &&
         operand_count(op) == 1 && result_count(op) == 1 &&
         same_type(type_of(operand(op, 0)), type_of(result(op, 0)));
}

static void drop_op_signs(Op op) {
  for (int i = 0; i < result_count(op); i++) {
    mlirValueSetType(result(op, i), signless_type(type_of(result(op, i))));
  }
  Attr value = get_attr(op, "value");
  if (value.ptr && is_literal(value)) {
    set_attr(op, "value", signless_literal(value));
  }
  for (int i = 0; i < mlirOperationGetNumRegions(op); i++) {
    MlirBlock block = mlirRegionGetFirstBlock(mlirOperationGetRegion(op, i));
    for (; block.ptr; block = mlirBlockGetNextInRegion(block)) {
      drop_argument_signs(block);
      FOR_EACH_OP(nested, block) { drop_op_signs(nested); }
    }
  }
  if (is_identity_cast(op)) replace_op(op, operand(op, 0));
}

// Rewrites `list`, which is arg_attrs or res_attrs, to describe `values`. Other
// producers' annotations mean nothing to later stages, and are dropped.
static void mark_unsigned(Op function, const char* list, ValueArray values) {
  MlirContext context = context_of(function);
  Attr old = get_attr(function, list);
  Attr* entries = NEW(Attr, values.count);
  for (int i = 0; i < values.count; i++) {
    Attr given = old.ptr && i < mlirArrayAttrGetNumElements(old)
                     ? mlirArrayAttrGetElement(old, i)
                     : mlirAttributeGetNull();
    Attr mark = has_unsigned_elements(type_of(values.items[i]))
                    ? mlirUnitAttrGet(context)
                    : dictionary_entry(given, "tc.unsigned");
    entries[i] = dictionary_attr(
        context, ATTRS({"tc.in_place", dictionary_entry(given, "tc.in_place")},
                       {"tc.unsigned", mark}));
  }
  set_attr(function, list, mlirArrayAttrGet(context, values.count, entries));
  free(entries);
  free(values.items);
}

void drop_signs(Op function) {
  ValueArray arguments = {0};
  ValueArray results = {0};
  for (int i = 0; i < argument_count(body_of(function)); i++) {
    PUSH(arguments, argument(body_of(function), i));
  }
  for (int i = 0; i < operand_count(terminator_of(function)); i++) {
    PUSH(results, operand(terminator_of(function), i));
  }
  mark_unsigned(function, "arg_attrs", arguments);
  mark_unsigned(function, "res_attrs", results);
  drop_op_signs(function);
}

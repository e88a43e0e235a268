#include "ir/builder.h"

Builder builder_before(Op op) {
  return (Builder){context_of(op), location_of(op), mlirOperationGetBlock(op),
                   op};
}

Builder builder_at_end(MlirBlock block, MlirLocation loc) {
  return (Builder){mlirLocationGetContext(loc), loc, block, {0}};
}

void insert_op(Builder* b, Op op) {
  mlirBlockInsertOwnedOperationBefore(b->block, b->before, op);
}

Op build_op(Builder* b, OpSpec spec) {
  MlirOperationState state =
      mlirOperationStateGet(string_ref(spec.name), b->loc);
  if (spec.operands.count) {
    mlirOperationStateAddOperands(&state, spec.operands.count,
                                  spec.operands.items);
  }
  if (spec.results.count) {
    mlirOperationStateAddResults(&state, spec.results.count,
                                 spec.results.items);
  }
  for (int i = 0; i < spec.attrs.count; i++) {
    const NamedAttr* attr = &spec.attrs.items[i];
    if (!attr->value.ptr) continue;
    MlirNamedAttribute named = mlirNamedAttributeGet(
        mlirIdentifierGet(b->context, string_ref(attr->name)), attr->value);
    mlirOperationStateAddAttributes(&state, 1, &named);
  }
  for (int i = 0; i < spec.regions; i++) {
    MlirRegion region = mlirRegionCreate();
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  Op op = mlirOperationCreate(&state);
  insert_op(b, op);
  return op;
}

Builder add_block(Op op, int region, Types arguments) {
  MlirBlock block = mlirBlockCreate(0, NULL, NULL);
  for (int i = 0; i < arguments.count; i++) {
    mlirBlockAddArgument(block, arguments.items[i], location_of(op));
  }
  mlirRegionAppendOwnedBlock(mlirOperationGetRegion(op, region), block);
  return builder_at_end(block, location_of(op));
}

static MlirWalkResult remap_operands(Op op, void* map) {
  for (int i = 0; i < operand_count(op); i++) {
    mlirOperationSetOperand(op, i, mapped_value(map, operand(op, i)));
  }
  return MlirWalkResultAdvance;
}

Op clone_op(Builder* b, Op op, PointerMap* map) {
  Op copy = mlirOperationClone(op);
  mlirOperationWalk(copy, remap_operands, map, MlirWalkPreOrder);
  insert_op(b, copy);
  for (int i = 0; i < result_count(op); i++) {
    map_value(map, result(op, i), result(copy, i));
  }
  return copy;
}

Value constant(Builder* b, Attr value) {
  if (mlirAttributeIsAArray(value)) {
    Type part = mlirAttributeGetType(mlirArrayAttrGetElement(value, 0));
    return BUILD_VALUE(b, mlirComplexTypeGet(part), "complex.constant",
                       .attrs = ATTRS({"value", value}));
  }
  return BUILD_VALUE(b, mlirAttributeGetType(value), "arith.constant",
                     .attrs = ATTRS({"value", value}));
}

static Value splat_constant(Builder* b, Type type, Attr element) {
  return constant(b, mlirTypeIsAShaped(type)
                         ? mlirDenseElementsAttrSplatGet(type, element)
                         : element);
}

Value int_constant(Builder* b, Type type, int64_t value) {
  return splat_constant(b, type, mlirIntegerAttrGet(element_of(type), value));
}

Value i32_constant(Builder* b, int64_t value) {
  return int_constant(b, int_type(b, 32), value);
}

Value float_constant(Builder* b, Type type, double value) {
  return splat_constant(
      b, type, mlirFloatAttrDoubleGet(b->context, element_of(type), value));
}

Value zero(Builder* b, Type type) {
  if (mlirTypeIsAComplex(type)) {
    Value part = zero(b, mlirComplexTypeGetElementType(type));
    return BUILD_VALUE(b, type, "complex.create",
                       .operands = VALUES(part, part));
  }
  return is_float(type) ? float_constant(b, type, 0) : int_constant(b, type, 0);
}

Value lane_numbers(Builder* b, Type type) {
  int64_t count = element_count(type);
  Attr* numbers = NEW(Attr, count);
  for (int64_t i = 0; i < count; i++) {
    numbers[i] = mlirIntegerAttrGet(element_of(type), i);
  }
  Attr all = mlirDenseElementsAttrGet(type, count, numbers);
  free(numbers);
  return constant(b, all);
}

Value unary(Builder* b, const char* name, Value x) {
  return BUILD_VALUE(b, type_of(x), name, .operands = VALUES(x));
}

Value binary(Builder* b, const char* name, Value x, Value y) {
  return BUILD_VALUE(b, type_of(x), name, .operands = VALUES(x, y));
}

Value cast(Builder* b, const char* name, Value x, Type element) {
  Type type = with_element(type_of(x), element);
  if (same_type(type, type_of(x))) return x;
  return BUILD_VALUE(b, type, name, .operands = VALUES(x));
}

Value convert(Builder* b, Value x, Type element) {
  Type from = element_of(type_of(x));
  if (same_type(from, element)) return x;
  if (mlirTypeIsAIndex(from) || mlirTypeIsAIndex(element)) {
    return cast(b, "arith.index_cast", x, element);
  }
  bool widens = bit_width(element) > bit_width(from);
  if (!is_float(element)) {
    return cast(b, widens ? "arith.extsi" : "arith.trunci", x, element);
  }
  if (bit_width(element) == bit_width(from)) {
    x = cast(b, "arith.extf", x, f32_type(b));
  }
  return cast(b, widens ? "arith.extf" : "arith.truncf", x, element);
}

Value bitcast(Builder* b, Value x, Type type) {
  Type from = type_of(x);
  if (same_type(from, type)) return x;
  if (!mlirTypeIsAVector(from) && !mlirTypeIsAVector(type)) {
    return cast(b, "arith.bitcast", x, type);
  }
  Value cast_lanes =
      BUILD_VALUE(b, vector_type(element_count(type), element_of(type)),
                  "vector.bitcast", .operands = VALUES(splat(b, x, 1)));
  return mlirTypeIsAVector(type) ? cast_lanes : extract_lane(b, cast_lanes, 0);
}

Value add(Builder* b, Value x, Value y) {
  if (is_float(type_of(x))) return binary(b, "arith.addf", x, y);
  int64_t known;
  if (match_int(y, &known)) return add_const(b, x, known);
  if (match_int(x, &known)) return add_const(b, y, known);
  return binary(b, "arith.addi", x, y);
}

Value sub(Builder* b, Value x, Value y) {
  int64_t first;
  int64_t second;
  if (match_int(y, &second) && (second == 0 || match_int(x, &first))) {
    return add_const(b, x, (int64_t)-(uint64_t)second);
  }
  return binary(b, is_float(type_of(x)) ? "arith.subf" : "arith.subi", x, y);
}

Value mul(Builder* b, Value x, Value y) {
  int64_t known;
  if (match_int(y, &known)) return mul_const(b, x, known);
  if (match_int(x, &known)) return mul_const(b, y, known);
  return binary(b, is_float(type_of(x)) ? "arith.mulf" : "arith.muli", x, y);
}

Value mul_add(Builder* b, Value x, Value y, Value sum) {
  if (!is_float(type_of(x))) return add(b, mul(b, x, y), sum);
  return BUILD_VALUE(b, type_of(x),
                     mlirTypeIsAVector(type_of(x)) ? "vector.fma" : "math.fma",
                     .operands = VALUES(x, y, sum));
}

static Value with_const(Builder* b, const char* name, Value x, int64_t y) {
  return binary(b, name, x, int_constant(b, type_of(x), y));
}

Value add_const(Builder* b, Value x, int64_t y) {
  int64_t known;
  if (y == 0) return x;
  if (!match_int(x, &known)) return with_const(b, "arith.addi", x, y);
  return int_constant(b, type_of(x), (int64_t)((uint64_t)known + (uint64_t)y));
}

Value mul_const(Builder* b, Value x, int64_t y) {
  int64_t known = 0;
  if (y == 1) return x;
  if (y != 0 && !match_int(x, &known)) return with_const(b, "arith.muli", x, y);
  return int_constant(b, type_of(x), (int64_t)((uint64_t)known * (uint64_t)y));
}

Value div_const(Builder* b, Value x, int64_t y) {
  int64_t known;
  if (y == 1) return x;
  if (match_int(x, &known)) return int_constant(b, type_of(x), known / y);
  return with_const(b, "arith.divui", x, y);
}

Value mod_const(Builder* b, Value x, int64_t y) {
  int64_t known = 0;
  if (y != 1 && !match_int(x, &known)) {
    return with_const(b, "arith.remui", x, y);
  }
  return int_constant(b, type_of(x), known % y);
}

Value min_const(Builder* b, Value x, int64_t y) {
  int64_t known;
  if (match_int(x, &known)) return int_constant(b, type_of(x), min64(known, y));
  return with_const(b, "arith.minsi", x, y);
}

Value max_const(Builder* b, Value x, int64_t y) {
  int64_t known;
  if (match_int(x, &known)) return int_constant(b, type_of(x), max64(known, y));
  return with_const(b, "arith.maxsi", x, y);
}

Value ceil_div_const(Builder* b, Value x, int64_t y) {
  return div_const(b, add_const(b, x, y - 1), y);
}

Value round_up_const(Builder* b, Value x, int64_t y) {
  return mul_const(b, ceil_div_const(b, x, y), y);
}

Value divide(Builder* b, Value x, Value y) {
  int64_t known;
  return match_int(y, &known) ? div_const(b, x, known)
                              : binary(b, "arith.divui", x, y);
}

Value ceil_divide(Builder* b, Value x, Value y) {
  return divide(b, add_const(b, add(b, x, y), -1), y);
}

Value modulo(Builder* b, Value x, Value y) {
  int64_t known;
  return match_int(y, &known) ? mod_const(b, x, known)
                              : binary(b, "arith.remui", x, y);
}

Value minimum(Builder* b, Value x, Value y) {
  int64_t known;
  return match_int(y, &known) ? min_const(b, x, known)
                              : binary(b, "arith.minsi", x, y);
}

Value compare(Builder* b, Comparison comparison, Value x, Value y) {
  // arith's CmpIPredicate starts with these six, in this order.
  static const int float_predicates[] = {1, 13, 4, 5, 2, 3};
  bool floats = is_float(type_of(x));
  int predicate = floats ? float_predicates[comparison] : (int)comparison;
  return BUILD_VALUE(
      b, with_element(type_of(x), int_type(b, 1)),
      floats ? "arith.cmpf" : "arith.cmpi", .operands = VALUES(x, y),
      .attrs = ATTRS({"predicate", i64_attr(b->context, predicate)}));
}

Value compare_const(Builder* b, Comparison comparison, Value x, int64_t y) {
  return compare(b, comparison, x, int_constant(b, type_of(x), y));
}

Value choose(Builder* b, Value condition, Value if_true, Value if_false) {
  return BUILD_VALUE(b, type_of(if_true), "arith.select",
                     .operands = VALUES(condition, if_true, if_false));
}

Value both(Builder* b, Value first, Value second) {
  if (!first.ptr) return second;
  if (!second.ptr) return first;
  if (!same_type(type_of(first), type_of(second))) {
    int64_t lanes =
        element_count(type_of(first)) * element_count(type_of(second));
    first = splat(b, first, lanes);
    second = splat(b, second, lanes);
  }
  return binary(b, "arith.andi", first, second);
}

Value splat(Builder* b, Value x, int64_t lanes) {
  if (mlirTypeIsAVector(type_of(x))) return x;
  return BUILD_VALUE(b, vector_type(lanes, type_of(x)), "vector.broadcast",
                     .operands = VALUES(x));
}

Value extract_lane(Builder* b, Value vector, int64_t lane) {
  return BUILD_VALUE(b, element_of(type_of(vector)), "vector.extract",
                     .operands = VALUES(vector),
                     .attrs = ATTRS({"static_position",
                                     i64_array_attr(b->context, 1, &lane)}));
}

Value from_lanes(Builder* b, Values lanes) {
  return BUILD_VALUE(b, vector_type(lanes.count, type_of(lanes.items[0])),
                     "vector.from_elements", .operands = lanes);
}

Value shuffle(Builder* b, Value first, Value second, int count,
              const int64_t* mask) {
  return BUILD_VALUE(
      b, vector_type(count, element_of(type_of(first))), "vector.shuffle",
      .operands = VALUES(first, second),
      .attrs = ATTRS({"mask", i64_array_attr(b->context, count, mask)}));
}

Value slice_lanes(Builder* b, Value vector, int first, int count) {
  if (count == element_count(type_of(vector))) return vector;
  int64_t* mask = NEW(int64_t, count);
  for (int i = 0; i < count; i++) mask[i] = first + i;
  Value slice = shuffle(b, vector, vector, count, mask);
  free(mask);
  return slice;
}

Value call_intrinsic(Builder* b, const char* name, Type type, Values operands) {
  MlirContext context = b->context;
  int32_t segments[] = {operands.count, 0};
  Op call =
      BUILD(b, "llvm.call_intrinsic", .operands = operands,
            .results = {type.ptr ? 1 : 0, &type},
            .attrs = ATTRS(
                {"intrin", string_attr(context, name)},
                {"op_bundle_sizes", i32_array_attr(context, 0, NULL)},
                {"operandSegmentSizes", i32_array_attr(context, 2, segments)}));
  return type.ptr ? result(call, 0) : (Value){0};
}

Value any_lane(Builder* b, Value condition) {
  if (!mlirTypeIsAVector(type_of(condition))) return condition;
  return BUILD_VALUE(
      b, int_type(b, 1), "vector.reduction", .operands = VALUES(condition),
      .attrs = ATTRS({"kind", parse_attr(b->context, "#vector.kind<or>")}));
}

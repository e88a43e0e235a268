// Rewrites each op on emulated types, in the order of the text. Until its users
// have been rewritten too, a value is a stand-in: a cast from its parts.
#include "import/emulate.h"

#include "ir/order.h"
#include "passes.h"

#define STAND_IN "builtin.unrealized_conversion_cast"

static int part_bits(int bits) {
  int whole = 8;
  while (whole < bits) whole *= 2;
  return whole;
}

bool is_emulated(Type type) {
  Type element = element_of(type);
  int bits = bit_width(element);
  if (mlirTypeIsAInteger(element)) {
    return bits > 1 && bits < 64 && bits != part_bits(bits);
  }
  if (!is_complex(element)) return is_small_float(element);
  Type part = mlirComplexTypeGetElementType(element);
  return mlirTypeIsAF16(part) || mlirTypeIsABF16(part) ||
         mlirTypeIsAF32(part) || mlirTypeIsAF64(part);
}

Type part_type(Type type) {
  if (!is_emulated(type)) return type;
  Type part = is_complex(type) ? mlirComplexTypeGetElementType(element_of(type))
                               : mlirIntegerTypeGet(mlirTypeGetContext(type),
                                                    part_bits(bit_width(type)));
  Shape shape = shape_of(type);
  if (mlirTypeIsAMemRef(type)) {
    return mlirMemRefTypeContiguousGet(part, shape.rank, shape.dims,
                                       mlirAttributeGetNull());
  }
  return mlirTypeIsATensor(type) ? tensor_type(shape, part) : part;
}

static int part_count(Type type) { return is_complex(type) ? 2 : 1; }

Parts parts_of(Value value) {
  if (!is_emulated(type_of(value))) return one_part(value);
  Op stand_in = defining_op(value);
  Parts parts = {.count = operand_count(stand_in)};
  for (int i = 0; i < parts.count; i++) parts.items[i] = operand(stand_in, i);
  return parts;
}

static Op build_stand_in(Builder* b, Value value, Values parts) {
  Op stand_in =
      BUILD(b, STAND_IN, .operands = parts, .results = TYPES(type_of(value)));
  mlirValueReplaceAllUsesOfWith(value, result(stand_in, 0));
  return stand_in;
}

static void replace_with_parts(Builder* b, Value value, Parts parts) {
  if (is_emulated(type_of(value))) {
    build_stand_in(b, value, VALUES_IN(parts));
  } else {
    mlirValueReplaceAllUsesOfWith(value, parts.items[0]);
  }
}

static bool has_emulated_type(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (is_emulated(type_of(operand(op, i)))) return true;
  }
  for (int i = 0; i < result_count(op); i++) {
    if (is_emulated(type_of(result(op, i)))) return true;
  }
  return false;
}

// Ops that move elements without looking at them: a copy for each part.

static Op copy_for_part(Builder* b, Op op, int part) {
  Op copy = mlirOperationClone(op);
  insert_op(b, copy);
  for (int i = 0; i < operand_count(op); i++) {
    Parts parts = parts_of(operand(op, i));
    mlirOperationSetOperand(copy, i, parts.items[part % parts.count]);
  }
  return copy;
}

static Parts repeat_for_parts(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  Parts made = {.count = part_count(type)};
  for (int part = 0; part < made.count; part++) {
    made.items[part] = result(copy_for_part(b, op, part), 0);
    mlirValueSetType(made.items[part], part_type(type));
  }
  return made;
}

// Ops with lists of values: each value's parts take its place.

// Arguments that come in groups of one type stay in such groups.
static void expand_arguments(MlirBlock block, int group) {
  Builder b = builder_before(mlirBlockGetFirstOperation(block));
  for (int first = argument_count(block) - group; first >= 0; first -= group) {
    Type type = type_of(argument(block, first));
    if (!is_emulated(type)) continue;
    for (int i = 0; i < group * part_count(type); i++) {
      mlirBlockInsertArgument(block, first + group, part_type(type), b.loc);
    }
    for (int member = 0; member < group; member++) {
      Parts parts = {.count = part_count(type)};
      for (int i = 0; i < parts.count; i++) {
        parts.items[i] = argument(block, first + ((i + 1) * group) + member);
      }
      replace_with_parts(&b, argument(block, first + member), parts);
    }
    for (int i = 0; i < group; i++) mlirBlockEraseArgument(block, first);
  }
}

static Attr expanded_segments(Op op, Attr segments) {
  int count = (int)mlirDenseArrayGetNumElements(segments);
  int32_t* sizes = NEW(int32_t, count);
  for (int i = 0, next = 0; i < count; i++) {
    for (int j = 0; j < mlirDenseI32ArrayGetElement(segments, i); j++) {
      sizes[i] += part_count(type_of(operand(op, next++)));
    }
  }
  Attr expanded = i32_array_attr(context_of(op), count, sizes);
  free(sizes);
  return expanded;
}

static Attr expanded_maps(Op op, Attr maps) {
  ARRAY(Attr) list = {0};
  for (int i = 0; i < operand_count(op); i++) {
    for (int j = 0; j < part_count(type_of(operand(op, i))); j++) {
      PUSH(list, mlirArrayAttrGetElement(maps, i));
    }
  }
  Attr expanded = mlirArrayAttrGet(context_of(op), list.count, list.items);
  free(list.items);
  return expanded;
}

static NamedAttr expanded_attribute(Op op, int index) {
  MlirNamedAttribute old = mlirOperationGetAttribute(op, index);
  NamedAttr attr = {mlirIdentifierStr(old.name).data, old.attribute};
  if (strcmp(attr.name, "operandSegmentSizes") == 0) {
    attr.value = expanded_segments(op, attr.value);
  } else if (strcmp(attr.name, "indexing_maps") == 0) {
    attr.value = expanded_maps(op, attr.value);
  }
  return attr;
}

// Where the op itself reads a number, the spare bits must be right.
static Parts operand_parts(Builder* b, Op op, int index) {
  enum { BOUNDS_AND_STEP = 3 };
  Type type = type_of(operand(op, index));
  Parts parts = parts_of(operand(op, index));
  if (op_is(op, "scf.for") && index < BOUNDS_AND_STEP) {
    bool is_signed = !get_attr(op, "unsignedCmp").ptr;
    return one_part(exact_scalar(b, parts.items[0], type, is_signed));
  }
  return parts;
}

static Op build_expanded(Builder* b, Op op) {
  ValueArray operands = {0};
  TypeArray types = {0};
  ARRAY(NamedAttr) attrs = {0};
  for (int i = 0; i < operand_count(op); i++) {
    Parts parts = operand_parts(b, op, i);
    for (int j = 0; j < parts.count; j++) PUSH(operands, parts.items[j]);
  }
  for (int i = 0; i < result_count(op); i++) {
    Type type = type_of(result(op, i));
    for (int j = 0; j < part_count(type); j++) PUSH(types, part_type(type));
  }
  for (int i = 0; i < mlirOperationGetNumAttributes(op); i++) {
    PUSH(attrs, expanded_attribute(op, i));
  }
  Op made =
      BUILD(b, op_name(op), .operands = VALUES_IN(operands),
            .results = TYPES_IN(types), .attrs = {attrs.count, attrs.items},
            .regions = (int)mlirOperationGetNumRegions(op));
  free(attrs.items);
  free(types.items);
  free(operands.items);
  return made;
}

static void expand_lists(Builder* b, Op op) {
  Op made = build_expanded(b, op);
  for (int i = 0; i < mlirOperationGetNumRegions(op); i++) {
    MlirRegion region = mlirOperationGetRegion(made, i);
    mlirRegionTakeBody(region, mlirOperationGetRegion(op, i));
    MlirBlock block = mlirRegionGetFirstBlock(region);
    if (block.ptr) expand_arguments(block, is_order_op(op) ? 2 : 1);
  }
  for (int i = 0, next = 0; i < result_count(op); i++) {
    Parts parts = {.count = part_count(type_of(result(op, i)))};
    for (int j = 0; j < parts.count; j++) parts.items[j] = result(made, next++);
    replace_with_parts(b, result(op, i), parts);
  }
}

// Where the program meets memory.

static Value as_buffer(Builder* b, Value tensor) {
  Type type = type_of(tensor);
  if (!is_emulated(type)) return tensor;
  Parts parts = parts_of(tensor);
  Value bytes = write_buffer(b, parts, type);
  Extents extents = extents_of(b, parts.items[0]);
  return sized_view(b, bytes, type, &extents);
}

static Value as_joined(Builder* b, Value tensor) {
  return join_parts(b, parts_of(tensor));
}

static Value as_comparable(Builder* b, Value tensor) {
  return buffer_element_type(type_of(tensor)) == TC_NO_ELEMENT_TYPE
             ? as_joined(b, tensor)
             : as_buffer(b, tensor);
}

static void map_operands(Builder* b, Op op, Value (*map)(Builder*, Value)) {
  for (int i = 0; i < operand_count(op); i++) {
    mlirOperationSetOperand(op, i, map(b, operand(op, i)));
  }
}

static Parts emulate_view(Builder* b, Op op) {
  Extents extents = extents_of(b, result(op, 0));
  Value source = operand(op, 0);
  Value bytes = write_buffer(b, parts_of(source), type_of(source));
  return read_buffer(b, bytes, type_of(result(op, 0)), extents);
}

static Parts emulate_load(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  Value joined =
      BUILD_VALUE(b, joined_type(type), op_name(op),
                  .attrs = ATTRS({"global", get_attr(op, "global")}));
  return split_parts(b, joined, type);
}

static void emulate_arguments(Op function) {
  MlirBlock block = body_of(function);
  for (int i = argument_count(block) - 1; i >= 0; i--) {
    Value buffer = argument(block, i);
    if (!is_emulated(type_of(buffer))) continue;
    Builder b = builder_before(mlirBlockGetFirstOperation(block));
    b.loc = location_of(function);
    b.before = build_stand_in(&b, buffer, (Values){0});
    Parts parts =
        read_buffer(&b, buffer, type_of(buffer), extents_of(&b, buffer));
    mlirOperationSetOperands(b.before, parts.count, parts.items);
  }
}

static void emulate_global(Op global) {
  Type type = mlirTypeAttrGetValue(get_attr(global, "type"));
  if (!is_emulated(type)) return;
  set_attr(global, "type", mlirTypeAttrGet(joined_type(type)));
  Attr value = get_attr(global, "value");
  if (value.ptr) set_attr(global, "value", joined_literal(value));
}

// The pass.

static Parts emulate_result(Builder* b, Op op, int index) {
  if (op_is(op, "tc.view")) return emulate_view(b, op);
  if (op_is(op, "ml_program.global_load")) return emulate_load(b, op);
  if (op_is(op, "arith.constant") && is_tensor(result(op, 0))) {
    return emulate_weight(b, get_attr(op, "value"));
  }
  bool only_moves = op_in_dialect(op, "tensor") ||
                    op_in_dialect(op, "memref") || op_is(op, "tc.opaque") ||
                    op_is(op, "arith.select");
  return only_moves ? repeat_for_parts(b, op) : emulate_scalar_op(b, op, index);
}

static void replace_emulated(Builder* b, Op op) {
  if (op_is(op, "memref.store")) {
    for (int part = 0; part < part_count(type_of(operand(op, 0))); part++) {
      copy_for_part(b, op, part);
    }
  } else if (mlirOperationGetNumRegions(op) > 0 || result_count(op) == 0) {
    expand_lists(b, op);
  } else {
    for (int i = 0; i < result_count(op); i++) {
      replace_with_parts(b, result(op, i), emulate_result(b, op, i));
    }
  }
  mlirOperationDestroy(op);
}

static void emulate_op(Op op) {
  if (is_structured(op)) op = generalize(op);
  Builder b = builder_before(op);
  if (op_is(op, "func.return")) {
    map_operands(&b, op, as_buffer);
  } else if (op_is(op, "tc.check")) {
    map_operands(&b, op, as_comparable);
  } else if (op_is(op, "ml_program.global_store")) {
    map_operands(&b, op, as_joined);
  } else {
    replace_emulated(&b, op);
  }
}

static MlirWalkResult note_if_emulated(Op op, void* list) {
  if (has_emulated_type(op) || get_attr(op, "roundingmode").ptr) {
    PUSH(*(OpArray*)list, op);
  }
  return MlirWalkResultAdvance;
}

static void erase_leftovers(Op function) {
  OpArray ops = collect_ops(function, STAND_IN);
  for (int i = 0; i < ops.count; i++) mlirOperationDestroy(ops.items[i]);
  free(ops.items);
  BlockArray blocks = host_blocks(function);
  for (int i = blocks.count - 1; i >= 0; i--) erase_unused_ops(blocks.items[i]);
  free(blocks.items);
}

static bool emulate_function(Op function) {
  OpArray all = collect_ops(function, NULL);
  for (int i = 0; i < all.count; i++) {
    widen_direct_reads(all.items[i]);
    expand_arith_form(all.items[i]);
  }
  free(all.items);
  OpArray ops = {0};
  mlirOperationWalk(function, note_if_emulated, &ops, MlirWalkPreOrder);
  if (ops.count == 0) return true;
  emulate_arguments(function);
  for (int i = 0; i < ops.count; i++) emulate_op(ops.items[i]);
  free(ops.items);
  erase_leftovers(function);
  // Only now can the parts of a complex<f16> sum be seen for sums.
  widen_half_sums(function);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  if (!for_each_function(module, emulate_function)) return false;
  FOR_EACH_OP(op, body_of(module)) {
    if (op_is(op, "ml_program.global")) emulate_global(op);
  }
  return true;
}

const PassDefinition emulate_types_pass = {
    .name = "tc-emulate-types",
    .summary =
        "Compute complex numbers, small floats and odd integers in the "
        "types that kernels have",
    .run = run,
    .dialects = "arith linalg math tc tensor",
};

#include "ir/control.h"
#include "ir/extents.h"
#include "ir/order.h"

void order_yield(Builder* body, Values values) {
  BUILD(body, "tc.yield", .operands = values);
}

void inline_region(Builder* b, Op op, const Value* first, const Value* second,
                   Value* results) {
  MlirBlock block = body_of(op);
  Op yield = terminator_of(op);
  PointerMap copies = {0};
  for (int i = 0; i < argument_count(block); i++) {
    map_value(&copies, argument(block, i), (i % 2 ? second : first)[i / 2]);
  }
  FOR_EACH_OP(nested, block) {
    if (!same_op(nested, yield)) clone_op(b, nested, &copies);
  }
  for (int i = 0; i < operand_count(yield); i++) {
    results[i] = mapped_value(&copies, operand(yield, i));
  }
  map_free(&copies);
}

static void append_values(ValueArray* all, Values values) {
  for (int i = 0; i < values.count; i++) PUSH(*all, values.items[i]);
}

// Takes over `operands`, of which the last `outputs` are the `outs`.
static Op build_order_op(Builder* b, const char* name, ValueArray operands,
                         int outputs, NamedAttrs attrs) {
  int32_t segments[] = {operands.count - outputs, outputs};
  TypeArray types = types_of((Values){outputs, operands.items + segments[0]});
  Op op = BUILD(b, name, .operands = VALUES_IN(operands),
                .results = TYPES_IN(types), .attrs = attrs, .regions = 1);
  set_attr(op, "operandSegmentSizes", i32_array_attr(b->context, 2, segments));
  free(types.items);
  free(operands.items);
  return op;
}

static Builder add_paired_block(Op op, int count) {
  TypeArray types = {0};
  for (int i = 0; i < 2 * count; i++) {
    PUSH(types, element_of(type_of(operand(op, i / 2))));
  }
  Builder body = add_block(op, 0, TYPES_IN(types));
  free(types.items);
  return body;
}

static Attr flag_attr(const Builder* b, bool is_set) {
  return is_set ? mlirUnitAttrGet(b->context) : mlirAttributeGetNull();
}

Op build_scan(Builder* b, Values inputs, Values firsts, int axis, bool reverse,
              Builder* body) {
  ValueArray operands = {0};
  append_values(&operands, inputs);
  append_values(&operands, firsts);
  for (int i = 0; i < inputs.count; i++) {
    PUSH(operands,
         empty_like(b, inputs.items[0], element_of(type_of(inputs.items[i]))));
  }
  Op op = build_order_op(b, "tc.scan", operands, inputs.count,
                         ATTRS({"axis", i64_attr(b->context, axis)},
                               {"reverse", flag_attr(b, reverse)}));
  *body = add_paired_block(op, inputs.count);
  return op;
}

Op build_sort(Builder* b, SortSpec spec, Builder* body) {
  const Value* inputs = spec.inputs.items;
  int outputs = spec.inputs.count + (spec.positions.ptr != NULL);
  ValueArray operands = {0};
  append_values(&operands, spec.inputs);
  Extents extents = extents_of(b, inputs[0]);
  if (spec.k.ptr) extents.dims[spec.axis] = spec.k;
  for (int i = 0; i < outputs; i++) {
    Type element =
        i < spec.inputs.count ? element_of(type_of(inputs[i])) : spec.positions;
    PUSH(operands, empty_of(b, &extents, element));
  }
  Op op = build_order_op(
      b, spec.k.ptr ? "tc.top_k" : "tc.sort", operands, outputs,
      ATTRS({"axis", i64_attr(b->context, spec.axis)},
            {"descending", flag_attr(b, spec.order.descending)},
            {"as_unsigned", flag_attr(b, spec.order.as_unsigned)},
            {"nan_first", flag_attr(b, spec.order.nan_first)}));
  if (body) *body = add_paired_block(op, spec.inputs.count);
  return op;
}

Value key_precedes(Builder* b, KeyOrder order, Value x, Value y) {
  enum { UNSIGNED_LESS = 6 };
  Value low = order.descending ? y : x;
  Value high = order.descending ? x : y;
  if (!is_float(type_of(x))) {
    Value less = compare(b, LESS, low, high);
    if (order.as_unsigned) {
      set_attr(defining_op(less), "predicate",
               i64_attr(b->context, UNSIGNED_LESS));
    }
    return less;
  }
  Value number = order.nan_first ? y : x;
  Value nan = order.nan_first ? x : y;
  Value by_nan = both(b, compare(b, EQUAL, number, number),
                      compare(b, NOT_EQUAL, nan, nan));
  return binary(b, "arith.ori", compare(b, LESS, low, high), by_nan);
}

Op build_scatter(Builder* b, Values updates, Value indices, Values targets,
                 const ScatterLayout* layout, bool unique, Builder* body) {
  MlirContext context = b->context;
  int rank = shape_of(type_of(updates.items[0])).rank;
  ValueArray operands = {0};
  append_values(&operands, updates);
  PUSH(operands, indices);
  append_values(&operands, targets);
  Op op = build_order_op(
      b, "tc.scatter", operands, targets.count,
      ATTRS({"index_axes",
             i64_array_attr(context, layout->depth, layout->index_axes)},
            {"index_dims",
             i64_array_attr(context, layout->index_rank, layout->index_dims)},
            {"window_axes", i64_array_attr(context, rank, layout->window_axes)},
            {"unique", flag_attr(b, unique)}));
  *body = add_paired_block(op, updates.count);
  return op;
}

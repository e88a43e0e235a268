// What a row kernel may assume of exp(x - max(x)): its exponent is never above
// zero, and its sum along the row is at least 1, or else 0 or NaN.
#include "graph/softmax.h"

#include <float.h>

// The tensor that a scalar is an element of; null for any other scalar.
static Value tensor_behind(Scalar scalar) {
  Op op = scalar.step->generic.op;
  if (!mlirValueIsABlockArgument(scalar.value) ||
      !defined_inside(scalar.value, op)) {
    return (Value){0};
  }
  return unshaped(
      operand(op, (int)mlirBlockArgumentGetArgNumber(scalar.value)));
}

static Offset offset_of_scalar(Scalar scalar) {
  return offset_of_operand(scalar.step,
                           (int)mlirBlockArgumentGetArgNumber(scalar.value));
}

static bool same_scalar(const Rows* rows, Scalar x, Scalar y) {
  if (same_value(x.value, y.value)) return true;
  if (op_is(defining_op(x.value), "arith.extf") &&
      op_is(defining_op(y.value), "arith.extf")) {
    return same_scalar(rows, origin_of_operand(rows, x, 0),
                       origin_of_operand(rows, y, 0));
  }
  Value tensor = tensor_behind(x);
  if (!tensor.ptr || !same_value(tensor, tensor_behind(y))) return false;
  Offset first = offset_of_scalar(x);
  Offset second = offset_of_scalar(y);
  return same_offset(&first, &second);
}

static Value result_of(const Reducer* reducer) {
  return result(reducer->step->generic.op, reducer->result);
}

// The reducer whose maximum of the same terms is the shift; may be null.
static const Reducer* find_maximum(const Rows* rows, const Reducer* sum) {
  for (int i = 0; i < rows->reducer_count; i++) {
    const Reducer* reducer = &rows->reducers[i];
    if (reducer->how.kind != COMBINED ||
        reducer->how.combiner->seeks != SEEKS_GREATEST ||
        !same_value(result_of(reducer), tensor_behind(sum->shift))) {
      continue;
    }
    for (int side = 0; side < 2; side++) {
      if (same_scalar(rows, origin_of_operand(rows, reducer->term, side),
                      sum->term)) {
        return reducer;
      }
    }
  }
  return NULL;
}

static bool match_start(const Reducer* reducer, double* out) {
  const Generic* generic = &reducer->step->generic;
  Value init = operand(generic->op, generic->input_count + reducer->result);
  Op fill = defining_op(unshaped(init));
  if (!op_is(fill, "linalg.generic") || result_count(fill) != 1) return false;
  Value filler = operand(terminator_of(fill), 0);
  if (mlirValueIsABlockArgument(filler) && defined_inside(filler, fill)) {
    filler = operand(fill, (int)mlirBlockArgumentGetArgNumber(filler));
  }
  Attr known = constant_attr(filler);
  if (!known.ptr || !mlirAttributeIsAFloat(known)) return false;
  *out = mlirFloatAttrGetValueDouble(known);
  return true;
}

// Whether the largest term's power is 1, and the sum holds only powers.
static bool starts_from_nothing(const Reducer* maximum, const Reducer* sum) {
  double lowest = bit_width(sum->how.term_types[0]) == 32 ? -FLT_MAX : -DBL_MAX;
  double first_maximum = 0;
  double first_sum = 0;
  return match_start(maximum, &first_maximum) && !(first_maximum > lowest) &&
         match_start(sum, &first_sum) && first_sum == 0;
}

// Puts a step before `step` that inverts one of its operands, once for each
// row.
static void invert_operand(const RowStep* step, int index) {
  Op user = step->generic.op;
  Builder b = builder_before(user);
  Value tensor = operand(user, index);
  MlirAffineMap read = indexing_map(user, index);
  MlirAffineMap axes = mlirAffineMapAttrGetValue(get_attr(user, AXES_ATTR));
  int rank = shape_of(type_of(tensor)).rank;
  MlirAffineExpr loops[MAX_DIMS];
  for (int dim = 0; dim < rank; dim++) {
    loops[dim] = mlirAffineExprCompose(mlirAffineMapGetResult(read, dim), axes);
  }
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(b.context, rank);
  Builder body;
  Op inverse = build_generic(
      &b, (GenericSpec){.outputs = VALUES(tensor), .maps = &each}, &body);
  Value x = argument(body.block, 0);
  Value one = float_constant(&body, type_of(x), 1);
  linalg_yield(&body, VALUES(binary(&body, "arith.divf", one, x)));
  set_attr(inverse, AXES_ATTR,
           mlirAffineMapAttrGet(mlirAffineMapGet(
               b.context, mlirAffineMapGetNumDims(axes), 0, rank, loops)));
  mlirOperationSetOperand(user, index, result(inverse, 0));
}

static bool divides_power_by_sum(const Rows* rows, const RowStep* step, Op op,
                                 const Reducer* sum) {
  return op_is(op, "arith.divf") && has_one_use(operand(op, 1)) &&
         same_value(
             origin_of_operand(rows, (Scalar){step, result(op, 0)}, 0).value,
             sum->power) &&
         same_value(tensor_behind((Scalar){step, operand(op, 1)}),
                    result_of(sum));
}

// The reciprocal of such a sum is neither huge nor subnormal.
static void multiply_by_reciprocal(const Rows* rows, const Reducer* sum) {
  for (int i = 0; i < rows->step_count && rows->step_count < MAX_STEPS; i++) {
    const RowStep* step = &rows->steps[i];
    FOR_EACH_OP(op, body_of(step->generic.op)) {
      if (!divides_power_by_sum(rows, step, op, sum)) continue;
      invert_operand(step, (int)mlirBlockArgumentGetArgNumber(operand(op, 1)));
      Builder b = builder_before(op);
      replace_op(op, mul(&b, operand(op, 0), operand(op, 1)));
      return;
    }
  }
}

void simplify_softmax(Op kernel) {
  Rows* rows = read_rows(kernel, true);
  if (!rows) return;
  const Reducer* sum = NULL;
  for (int i = 0; i < rows->reducer_count; i++) {
    const Reducer* reducer = &rows->reducers[i];
    const Reducer* maximum =
        reducer->how.kind == POWERS ? find_maximum(rows, reducer) : NULL;
    if (!maximum) continue;
    set_attr(defining_op(reducer->power), NEVER_POSITIVE_ATTR,
             mlirUnitAttrGet(context_of(kernel)));
    if (starts_from_nothing(maximum, reducer)) sum = reducer;
  }
  // This erases ops that other reducers may refer to, so it comes last.
  if (sum) multiply_by_reciprocal(rows, sum);
  free_rows(rows);
}

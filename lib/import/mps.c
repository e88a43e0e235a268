// Checks mps ops, infers their types and turns them into linalg. Each converter
// returns the op's replacement, or null after an error.
#include "import/steps.h"
#include "mlir-c/Dialect/Linalg.h"

#define REFUSE(op, format, ...) \
  (error_at(blame(op), "%s: " format, op_name(op), __VA_ARGS__), (Value){0})

static Type operand_type(Op op, int index) {
  return type_of(operand(op, index));
}

static Value refuse_operands(Op op, const char* reason) {
  return REFUSE(op, "%s: %s and %s", reason,
                type_name(operand_type(op, 0)).text,
                type_name(operand_type(op, 1)).text);
}

static Value refuse_element(Op op, const char* wanted) {
  return REFUSE(op, "expected %s elements, got %s", wanted,
                type_name(operand_type(op, 0)).text);
}

// There is no type promotion.
static bool check_same_elements(Op op) {
  for (int i = 1; i < operand_count(op); i++) {
    if (!same_type(element_of(operand_type(op, 0)),
                   element_of(operand_type(op, i)))) {
      refuse_operands(op, "the element types differ");
      return false;
    }
  }
  return true;
}

// Grows `full` so that `shape` broadcasts to it; false where it cannot.
static bool broadcast_into(Shape* full, Shape shape) {
  Shape longer = full->rank >= shape.rank ? *full : shape;
  Shape shorter = full->rank >= shape.rank ? shape : *full;
  for (int dim = 0; dim < shorter.rank; dim++) {
    int64_t* extent = &longer.dims[longer.rank - shorter.rank + dim];
    if (*extent == 1) *extent = shorter.dims[dim];
    if (shorter.dims[dim] != 1 && shorter.dims[dim] != *extent) return false;
  }
  *full = longer;
  return true;
}

// Elementwise ops.

enum { MAX_ELEMENTWISE_INPUTS = 2 };

static Value emit_add(Builder* b, const Value* x) { return add(b, x[0], x[1]); }

static Value emit_multiply(Builder* b, const Value* x) {
  return mul(b, x[0], x[1]);
}

static Value emit_sigmoid(Builder* b, const Value* x) {
  Value one = float_constant(b, type_of(x[0]), 1);
  Value decay = unary(b, "math.exp", unary(b, "arith.negf", x[0]));
  return binary(b, "arith.divf", one, add(b, one, decay));
}

typedef struct {
  const char* name;
  Value (*emit)(Builder* b, const Value* operands);
  bool takes_integers;
  bool rounds_more_than_once;  // so half types are computed in f32
} Elementwise;

static const Elementwise elementwise_ops[] = {
    {"mps.add", emit_add, .takes_integers = true},
    {"mps.multiply", emit_multiply, .takes_integers = true},
    {"mps.sigmoid", emit_sigmoid, .rounds_more_than_once = true},
};

static Value convert_elementwise(Builder* b, Op op, const Elementwise* row) {
  if (!check_same_elements(op)) return (Value){0};
  Type element = element_of(operand_type(op, 0));
  if (!is_float(element) && (!row->takes_integers || bit_width(element) == 1)) {
    return refuse_element(op,
                          row->takes_integers ? "numeric" : "floating-point");
  }
  Value x[MAX_ELEMENTWISE_INPUTS];
  Values inputs = {operand_count(op), x};
  Shape full = {0};
  for (int i = 0; i < inputs.count; i++) {
    x[i] = operand(op, i);
    if (!broadcast_into(&full, shape_of(type_of(x[i])))) {
      return refuse_operands(op, "the shapes do not broadcast");
    }
  }
  Builder body;
  Value tensor =
      build_elementwise(b, inputs, tensor_type(full, element), &body);
  bool widens = row->rounds_more_than_once && bit_width(element) < 32;
  for (int i = 0; i < inputs.count; i++) {
    x[i] =
        convert(&body, argument(body.block, i), widens ? f32_type(b) : element);
  }
  linalg_yield(&body, VALUES(convert(&body, row->emit(&body, x), element)));
  return tensor;
}

// Other ops.

static Value convert_placeholder(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  if (!check_type(blame(op), type)) return (Value){0};
  return mlirBlockAddArgument(b->block, type, b->loc);
}

static Value convert_constant(Builder* b, Op op) {
  Attr value = get_attr(op, "value");
  if (!check_literal(op) ||
      !check_type(blame(op), mlirAttributeGetType(value))) {
    return (Value){0};
  }
  return constant(b, value);
}

// Reads operand `index` as an axis of operand 0, counted from the front.
static bool read_axis(Op op, int index, int* out) {
  Type type = operand_type(op, index);
  Attr attr = constant_attr(operand(op, index));
  if (!attr.ptr || !mlirAttributeIsADenseElements(attr) || is_float(type) ||
      bit_width(type) < 32 || element_count(type) != 1) {
    return error_at(blame(op),
                    "%s: an axis must be a constant of one si32 or si64, and "
                    "operand %d (%s) is not",
                    op_name(op), index, type_name(type).text);
  }
  int64_t axis =
      mlirIntegerAttrGetValueSInt(mlirDenseElementsAttrGetSplatValue(attr));
  int rank = shape_of(operand_type(op, 0)).rank;
  if (axis < -rank || axis >= rank) {
    return error_at(blame(op), "%s: axis %lld is out of range for %s",
                    op_name(op), (long long)axis,
                    type_name(operand_type(op, 0)).text);
  }
  *out = (int)(axis < 0 ? axis + rank : axis);
  return true;
}

static Value convert_transpose(Builder* b, Op op) {
  int first = 0;
  int second = 0;
  if (!read_axis(op, 1, &first) || !read_axis(op, 2, &second)) {
    return (Value){0};
  }
  Shape from = shape_of(operand_type(op, 0));
  Shape to = from;
  int64_t permutation[MAX_DIMS];
  for (int dim = 0; dim < from.rank; dim++) {
    permutation[dim] = dim == first ? second : dim == second ? first : dim;
    to.dims[dim] = from.dims[permutation[dim]];
  }
  Type element = element_of(operand_type(op, 0));
  Type type = tensor_type(to, element);
  Op transpose =
      BUILD(b, "linalg.transpose",
            .operands = VALUES(operand(op, 0), empty_tensor(b, type)),
            .results = TYPES(type), .regions = 1,
            .attrs = ATTRS({"permutation",
                            i64_array_attr(b->context, to.rank, permutation)}));
  Builder body = add_block(transpose, 0, TYPES(element, element));
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return result(transpose, 0);
}

// One side of a matmul. As in NumPy, a vector has only the inner dimension.
typedef struct {
  Shape batch;
  bool is_matrix;
  bool inner_is_last;
  int64_t inner;
  int64_t outer;
} Factor;

static bool read_factor(Op op, int index, Factor* out) {
  Attr flag = get_attr(op, index == 0 ? "transpose_lhs" : "transpose_rhs");
  bool transposed =
      flag.ptr && (mlirAttributeIsAUnit(flag) || mlirBoolAttrGetValue(flag));
  Shape shape = shape_of(operand_type(op, index));
  if (shape.rank < 1 + transposed) {
    return error_at(blame(op), "%s: %s has too few dimensions to be %s",
                    op_name(op), type_name(operand_type(op, index)).text,
                    transposed ? "transposed" : "multiplied");
  }
  *out = (Factor){.batch = shape, .is_matrix = shape.rank > 1};
  out->inner_is_last = !out->is_matrix || transposed == (index == 1);
  out->batch.rank -= 1 + out->is_matrix;
  out->inner = shape.dims[shape.rank - 1 - !out->inner_is_last];
  if (out->is_matrix) {
    out->outer = shape.dims[shape.rank - 1 - out->inner_is_last];
  }
  return true;
}

static Projection factor_projection(const Factor* factor, Shape batch,
                                    int outer_loop, int inner_loop) {
  Projection projection = broadcast_projection(factor->batch, batch);
  if (!factor->inner_is_last) projection.loop[projection.rank++] = inner_loop;
  if (factor->is_matrix) projection.loop[projection.rank++] = outer_loop;
  if (factor->inner_is_last) projection.loop[projection.rank++] = inner_loop;
  return projection;
}

static Value build_plain_matmul(Builder* b, Value lhs, Value rhs, Value init) {
  static const int32_t segments[] = {2, 1};
  Op matmul = BUILD(b, "linalg.matmul", .operands = VALUES(lhs, rhs, init),
                    .results = TYPES(type_of(init)), .regions = 1,
                    .attrs = ATTRS({"operandSegmentSizes",
                                    i32_array_attr(b->context, 2, segments)}));
  mlirLinalgFillBuiltinNamedOpRegion(matmul);
  return result(matmul, 0);
}

// The loops are those of the result, then the inner dimension.
static Value build_matmul(Builder* b, Op op, const Factor* lhs,
                          const Factor* rhs, Shape batch) {
  Shape shape = batch;
  if (lhs->is_matrix) shape.dims[shape.rank++] = lhs->outer;
  if (rhs->is_matrix) shape.dims[shape.rank++] = rhs->outer;
  int inner = shape.rank;
  if (inner >= MAX_DIMS) {
    return REFUSE(op, "more than %d loops are not supported", MAX_DIMS);
  }
  Type element = element_of(operand_type(op, 0));
  Value init = filled_tensor(b, tensor_type(shape, element), zero(b, element));
  if (batch.rank == 0 && inner == 2 && lhs->inner_is_last &&
      !rhs->inner_is_last) {
    return build_plain_matmul(b, operand(op, 0), operand(op, 1), init);
  }
  MlirAffineMap maps[] = {
      projection_map(b->context, inner + 1,
                     factor_projection(lhs, batch, batch.rank, inner)),
      projection_map(b->context, inner + 1,
                     factor_projection(rhs, batch, inner - 1, inner)),
      projection_map(b->context, inner + 1, identity_projection(inner))};
  bool is_reduction[MAX_DIMS] = {0};
  is_reduction[inner] = true;
  GenericSpec spec = {VALUES(operand(op, 0), operand(op, 1)), VALUES(init),
                      maps, is_reduction};
  Builder body;
  Op generic = build_generic(b, spec, &body);
  Value product = mul(&body, argument(body.block, 0), argument(body.block, 1));
  linalg_yield(&body, VALUES(add(&body, argument(body.block, 2), product)));
  return result(generic, 0);
}

static Value convert_matmul(Builder* b, Op op) {
  Factor lhs = {0};
  Factor rhs = {0};
  if (!check_same_elements(op) || !read_factor(op, 0, &lhs) ||
      !read_factor(op, 1, &rhs)) {
    return (Value){0};
  }
  if (!is_float(operand_type(op, 0))) {
    return refuse_element(op, "floating-point");
  }
  if (lhs.inner != rhs.inner) {
    return REFUSE(op, "the inner sizes %lld and %lld differ: %s and %s",
                  (long long)lhs.inner, (long long)rhs.inner,
                  type_name(operand_type(op, 0)).text,
                  type_name(operand_type(op, 1)).text);
  }
  Shape batch = lhs.batch;
  if (!broadcast_into(&batch, rhs.batch)) {
    return refuse_operands(op, "the batch dimensions do not broadcast");
  }
  return build_matmul(b, op, &lhs, &rhs, batch);
}

static const struct {
  const char* name;
  Value (*convert)(Builder* b, Op op);
} other_ops[] = {
    {"mps.constant", convert_constant},
    {"mps.matmul", convert_matmul},
    {"mps.placeholder", convert_placeholder},
    {"mps.transpose", convert_transpose},
};

static Value convert_op(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!check_type(blame(op), operand_type(op, i))) return (Value){0};
  }
  Builder b = builder_before(op);
  for (int i = 0; i < COUNT_OF(elementwise_ops); i++) {
    if (op_is(op, elementwise_ops[i].name)) {
      return convert_elementwise(&b, op, &elementwise_ops[i]);
    }
  }
  for (int i = 0; i < COUNT_OF(other_ops); i++) {
    if (op_is(op, other_ops[i].name)) return other_ops[i].convert(&b, op);
  }
  error_at(blame(op), "'%s' is not supported", op_name(op));
  return (Value){0};
}

// The framework prints tensor<*xf32> for any type that it failed to infer.
static bool agrees(Type declared, Type inferred) {
  if (!mlirTypeIsATensor(inferred)) return false;
  if (!mlirShapedTypeHasRank(declared)) return true;
  Shape shape = shape_of(inferred);
  if (mlirShapedTypeGetRank(declared) != shape.rank) return false;
  for (int dim = 0; dim < shape.rank; dim++) {
    if (mlirShapedTypeIsStaticDim(declared, dim) &&
        mlirShapedTypeGetDimSize(declared, dim) != shape.dims[dim]) {
      return false;
    }
  }
  return same_type(element_of(declared), element_of(inferred));
}

bool convert_mps_ops(Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    if (!op_in_dialect(op, "mps")) continue;
    Value replacement = convert_op(op);
    if (!replacement.ptr) return false;
    Type declared = type_of(result(op, 0));
    if (!agrees(declared, type_of(replacement))) {
      return error_at(blame(op), "%s: expected a result of %s, got %s",
                      op_name(op), type_name(type_of(replacement)).text,
                      type_name(declared).text);
    }
    replace_op(op, replacement);
  }
  return true;
}

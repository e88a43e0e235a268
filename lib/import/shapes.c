// Checks at run time what the verifier checks of static shapes. That is done
// twice: for the ops as written, and for those that kernels are made of.
#include "import/shapes.h"

#include <stdarg.h>

#include "import/decompose.h"

void require_shapes(Builder* b, Value condition, Values values,
                    const char* format, ...) {
  if (!condition.ptr) return;
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  (void)vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  ValueArray operands = {0};
  PUSH(operands, condition);
  for (int i = 0; i < values.count; i++) PUSH(operands, values.items[i]);
  BUILD(b, "tc.require", .operands = VALUES_IN(operands),
        .attrs = ATTRS({"message", string_attr(b->context, message)},
                       {"about_shapes", mlirUnitAttrGet(b->context)}));
  free(operands.items);
}

// These two are null where they are sure to hold.
static Value equality(Builder* b, Value x, Value y) {
  int64_t first = 0;
  int64_t second = 0;
  bool holds = same_value(x, y) || (match_int(x, &first) &&
                                    match_int(y, &second) && first == second);
  return holds ? (Value){0} : compare(b, EQUAL, x, y);
}

static Value is_extent(Builder* b, Value x) {
  int64_t known = 0;
  bool holds = op_is(defining_op(x), "tensor.dim") ||
               (match_int(x, &known) && known >= 0);
  return holds ? (Value){0} : compare_const(b, GREATER_EQUAL, x, 0);
}

static void require_equal(Builder* b, const Extents* got,
                          const Extents* expected, Type element,
                          const char* what) {
  Value values[2 * MAX_DIMS];
  Value holds = {0};
  Text shape = {0};
  for (int dim = 0; dim < got->rank; dim++) {
    Value extent = values[got->rank + dim] = got->dims[dim];
    values[dim] = expected->dims[dim].ptr ? expected->dims[dim] : extent;
    holds = both(b, holds, equality(b, values[dim], extent));
    append_format(&shape, "{}x");
  }
  append_format(&shape, "%s", type_name(element).text);
  require_shapes(b, holds, (Values){2 * got->rank, values},
                 "%s: expected %s, got %s", what, shape.data, shape.data);
  free(shape.data);
}

void require_extents(Builder* b, Value tensor, const Extents* expected,
                     const char* what) {
  Extents got = extents_of(b, tensor);
  require_equal(b, &got, expected, element_of(type_of(tensor)), what);
}

void require_result_extents(Builder* b, Op op, const Extents* got) {
  Type type = type_of(result(op, 0));
  Shape shape = shape_of(type);
  Extents expected = {0};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) continue;
    expected.dims[dim] = int_constant(b, index_type(b), shape.dims[dim]);
  }
  require_equal(b, got, &expected, element_of(type), op_name(op));
}

void require_product(Builder* b, const Extents* parts, Value whole,
                     const char* what) {
  Type i64 = int_type(b, 64);
  Value holds = {0};
  Value product = int_constant(b, i64, 1);
  Text shape = {0};
  Value values[MAX_DIMS + 1] = {whole};
  for (int dim = 0; dim < parts->rank; dim++) {
    Value part = values[1 + dim] = parts->dims[dim];
    Op halves = BUILD(b, "arith.mului_extended",
                      .operands = VALUES(product, convert(b, part, i64)),
                      .results = TYPES(i64, i64));
    product = result(halves, 0);
    holds = both(b, holds, is_extent(b, part));
    holds = both(b, holds, compare_const(b, EQUAL, result(halves, 1), 0));
    append_format(&shape, dim ? "x{}" : "{}");
  }
  holds = both(b, holds, compare(b, EQUAL, product, convert(b, whole, i64)));
  require_shapes(b, holds, (Values){1 + parts->rank, values},
                 "%s: expected {} elements, got %s", what,
                 shape.data ? shape.data : "1");
  free(shape.data);
}

// Structured ops.

// Inclusive.
typedef struct {
  Value low, high;
} Range;

// Far past any extent, and yet a sum of many such does not overflow.
#define FAR_OUTSIDE (INT64_C(1) << 56)

static Value scaled(Builder* b, Value x, int64_t by) {
  int64_t limit = FAR_OUTSIDE / max64(1, llabs(by));
  if (llabs(by) > 1) x = max_const(b, min_const(b, x, limit + 1), -limit - 1);
  return mul_const(b, x, by);
}

static Range divided(Builder* b, const char* name, Range x, int64_t by) {
  Value divisor = int_constant(b, index_type(b), by);
  return (Range){binary(b, name, x.low, divisor),
                 binary(b, name, x.high, divisor)};
}

static Range remainders(Builder* b, Range x, int64_t by) {
  Range turns = divided(b, "arith.floordivsi", x, by);
  Value wraps = compare(b, NOT_EQUAL, turns.low, turns.high);
  Value base = mul_const(b, turns.low, by);
  Type index = index_type(b);
  return (Range){
      choose(b, wraps, zero(b, index), sub(b, x.low, base)),
      choose(b, wraps, int_constant(b, index, by - 1), sub(b, x.high, base))};
}

// As bounds.c has it for static loops.
static Range range_of(Builder* b, MlirAffineExpr expr, const Extents* loops) {
  Type index = index_type(b);
  if (mlirAffineExprIsADim(expr)) {
    Value extent = loops->dims[mlirAffineDimExprGetPosition(expr)];
    return (Range){zero(b, index), add_const(b, extent, -1)};
  }
  if (mlirAffineExprIsAConstant(expr)) {
    Value value = int_constant(b, index, mlirAffineConstantExprGetValue(expr));
    return (Range){value, value};
  }
  Range anything = {int_constant(b, index, -FAR_OUTSIDE),
                    int_constant(b, index, FAR_OUTSIDE)};
  if (!mlirAffineExprIsABinary(expr)) return anything;
  MlirAffineExpr right = mlirAffineBinaryOpExprGetRHS(expr);
  Range x = range_of(b, mlirAffineBinaryOpExprGetLHS(expr), loops);
  if (mlirAffineExprIsAAdd(expr)) {
    Range y = range_of(b, right, loops);
    return (Range){add(b, x.low, y.low), add(b, x.high, y.high)};
  }
  if (!mlirAffineExprIsAConstant(right)) return anything;
  int64_t by = mlirAffineConstantExprGetValue(right);
  if (mlirAffineExprIsAMul(expr)) {
    return (Range){scaled(b, by < 0 ? x.high : x.low, by),
                   scaled(b, by < 0 ? x.low : x.high, by)};
  }
  if (by <= 0) return anything;
  if (mlirAffineExprIsAMod(expr)) return remainders(b, x, by);
  return divided(
      b,
      mlirAffineExprIsACeilDiv(expr) ? "arith.ceildivsi" : "arith.floordivsi",
      x, by);
}

// A static extent where some operand has one, and otherwise the first's.
static Extents loop_extents(Builder* b, Op op) {
  Extents loops = {.rank = (int)mlirAffineMapGetNumDims(structured_map(op, 0))};
  for (int i = 0; i < operand_count(op); i++) {
    MlirAffineMap map = structured_map(op, i);
    Shape shape = shape_of(type_of(operand(op, i)));
    for (int dim = 0; dim < shape.rank; dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (!mlirAffineExprIsADim(expr)) continue;
      Value* extent = &loops.dims[mlirAffineDimExprGetPosition(expr)];
      if (!extent->ptr || shape.dims[dim] != DYNAMIC) {
        *extent = extent_of(b, operand(op, i), dim);
      }
    }
  }
  return loops;
}

static void require_inside(Builder* b, MlirAffineExpr expr,
                           const Extents* loops, Value extent, int dim,
                           const char* what) {
  Range range = range_of(b, expr, loops);
  Value holds =
      both(b, is_extent(b, range.low), compare(b, LESS, range.high, extent));
  for (int loop = 0; loop < loops->rank; loop++) {
    int64_t known = 0;
    if (match_int(loops->dims[loop], &known) && known > 0) continue;
    holds = binary(b, "arith.ori", holds,
                   compare_const(b, EQUAL, loops->dims[loop], 0));
  }
  require_shapes(b, holds, VALUES(range.low, range.high, extent),
                 "%s: indices {} to {} leave dimension %d, of extent {}", what,
                 dim);
}

static void check_structured(Builder* b, Op op) {
  Extents loops = loop_extents(b, op);
  for (int i = 0; i < operand_count(op); i++) {
    Value tensor = operand(op, i);
    if (!is_tensor(tensor)) continue;
    char* what = format_string("%s, operand %d", op_name(op), i);
    MlirAffineMap map = structured_map(op, i);
    Extents expected = {0};
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (mlirAffineExprIsADim(expr)) {
        expected.dims[dim] = loops.dims[mlirAffineDimExprGetPosition(expr)];
      } else {
        require_inside(b, expr, &loops, extent_of(b, tensor, dim), dim, what);
      }
    }
    require_extents(b, tensor, &expected, what);
    free(what);
  }
}

// Other ops.

static void check_cast(Builder* b, Op op) {
  Extents got = extents_of(b, operand(op, 0));
  require_result_extents(b, op, &got);
}

static void check_new_tensor(Builder* b, Op op) {
  for (int i = op_is(op, "tensor.splat"); i < operand_count(op); i++) {
    require_shapes(b, is_extent(b, operand(op, i)), VALUES(operand(op, i)),
                   "expected an extent of 0 or more, got {}");
  }
}

static void check_expansion(Builder* b, Op op) {
  Attr groups = get_attr(op, "reassociation");
  Extents all = extents_of(b, result(op, 0));
  if (mlirArrayAttrGetNumElements(groups) == 0) {
    require_product(b, &all, int_constant(b, index_type(b), 1), op_name(op));
  }
  for (int dim = 0, next = 0; dim < mlirArrayAttrGetNumElements(groups);
       dim++) {
    Extents parts = {.rank = (int)mlirArrayAttrGetNumElements(
                         mlirArrayAttrGetElement(groups, dim))};
    for (int i = 0; i < parts.rank; i++) parts.dims[i] = all.dims[next++];
    Value whole = extent_of(b, operand(op, 0), dim);
    if (parts.rank > 1 || equality(b, parts.dims[0], whole).ptr) {
      require_product(b, &parts, whole, op_name(op));
    }
  }
}

// An op with a type that is not supported is left to be refused, or folded.
static bool needs_check(Op op) {
  bool is_dynamic = false;
  for (int i = 0; i < operand_count(op) + result_count(op); i++) {
    int past = i - operand_count(op);
    Type type = type_of(past < 0 ? operand(op, i) : result(op, past));
    if (!is_supported_type(type)) return false;
    is_dynamic |= !is_static(type);
  }
  return is_dynamic;
}

static void check_op(Op op) {
  static const struct {
    const char* name;
    void (*check)(Builder* b, Op op);
  } checks[] = {
      {"linalg.pack", check_packing},
      {"linalg.softmax", check_softmax},
      {"linalg.unpack", check_packing},
      {"tensor.cast", check_cast},
      {"tensor.concat", check_concat},
      {"tensor.empty", check_new_tensor},
      {"tensor.expand_shape", check_expansion},
      {"tensor.generate", check_new_tensor},
      {"tensor.insert_slice", check_insert_slice},
      {"tensor.pad", check_pad},
      {"tensor.reshape", check_reshape},
      {"tensor.splat", check_new_tensor},
  };
  Builder b = builder_before(op);
  if (is_structured(op) &&
      mlirAffineMapGetNumDims(structured_map(op, 0)) <= MAX_DIMS) {
    check_structured(&b, op);
  }
  for (int i = 0; i < COUNT_OF(checks); i++) {
    if (op_is(op, checks[i].name)) checks[i].check(&b, op);
  }
}

void check_dynamic_shapes(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (needs_check(op)) check_op(op);
  }
}

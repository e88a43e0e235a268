// MLIR's verifier tries indexing maps only at the first and last iteration, so
// it passes `d0 - d1` or `d0 mod 9` where they leave the tensor in between.
#include <math.h>

#include "import/steps.h"

// Inclusive. Doubles cannot overflow, and are exact for any index in range.
typedef struct {
  double low;
  double high;
} Range;

static Range spanning(double x, double y) {
  return (Range){fmin(x, y), fmax(x, y)};
}

static Range range_of(MlirAffineExpr expr, const Shape* loops) {
  if (mlirAffineExprIsADim(expr)) {
    return (Range){0,
                   (double)loops->dims[mlirAffineDimExprGetPosition(expr)] - 1};
  }
  if (mlirAffineExprIsAConstant(expr)) {
    double value = (double)mlirAffineConstantExprGetValue(expr);
    return (Range){value, value};
  }
  const Range anything = {-INFINITY, INFINITY};
  if (!mlirAffineExprIsABinary(expr)) return anything;
  Range x = range_of(mlirAffineBinaryOpExprGetLHS(expr), loops);
  Range y = range_of(mlirAffineBinaryOpExprGetRHS(expr), loops);
  if (!isfinite(x.high - x.low) || !isfinite(y.high - y.low)) return anything;
  if (mlirAffineExprIsAAdd(expr))
    return (Range){x.low + y.low, x.high + y.high};
  if (y.low != y.high) return anything;
  double by = y.low;
  if (mlirAffineExprIsAMul(expr)) return spanning(x.low * by, x.high * by);
  if (by <= 0) return anything;
  if (mlirAffineExprIsACeilDiv(expr)) {
    return (Range){ceil(x.low / by), ceil(x.high / by)};
  }
  Range quotient = {floor(x.low / by), floor(x.high / by)};
  if (mlirAffineExprIsAFloorDiv(expr)) return quotient;
  if (quotient.low != quotient.high) return (Range){0, by - 1};
  return (Range){x.low - (quotient.low * by), x.high - (quotient.low * by)};
}

// False where the op has no iterations, or a dynamic operand.
static bool find_loops(Op op, Shape* loops) {
  for (int i = operand_count(op) - 1; i >= 0; i--) {
    if (!is_static(type_of(operand(op, i)))) return false;
    MlirAffineMap map = structured_map(op, i);
    Shape shape = shape_of(type_of(operand(op, i)));
    loops->rank = (int)mlirAffineMapGetNumDims(map);
    for (int dim = 0; dim < shape.rank; dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (!mlirAffineExprIsADim(expr)) continue;
      loops->dims[mlirAffineDimExprGetPosition(expr)] = shape.dims[dim];
    }
  }
  for (int loop = 0; loop < loops->rank; loop++) {
    if (loops->dims[loop] == 0) return false;
  }
  return true;
}

bool check_bounds(Op op) {
  Shape loops = {0};
  if (!find_loops(op, &loops)) return true;
  for (int i = 0; i < operand_count(op); i++) {
    MlirAffineMap map = structured_map(op, i);
    Type type = type_of(operand(op, i));
    Shape shape = shape_of(type);
    for (int dim = 0; dim < shape.rank; dim++) {
      Range range = range_of(mlirAffineMapGetResult(map, dim), &loops);
      if (range.low < 0 || range.high >= (double)shape.dims[dim]) {
        return error_at(blame(op),
                        "%s: operand %d (%s) may be read or written outside "
                        "dimension %d",
                        op_name(op), i, type_name(type).text, dim);
      }
    }
  }
  return true;
}

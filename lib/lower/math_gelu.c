// Finds GELU by what a group of ops computes, in whatever order they multiply
// and add:
//   x/2 + x/2 erf(x / sqrt(2))
//   x/2 + x/2 tanh(sqrt(2/pi) (x + 0.044715 x^3))
#include <float.h>

#include "lower/math_functions.h"

enum { DEGREES = 4, MAX_DEPTH = 6 };

// A program whose factors are beyond this may count on their overflow.
static const double largest_factor = 1024;

// The sum of terms[j][i] * curve^j * x^i, where the curve is the erf or tanh.
typedef struct {
  double terms[2][DEGREES];
} Formula;

typedef struct {
  Value x, curve;
} Variables;

// False where like terms meet, since they could cancel.
static bool add_term(Formula* sum, int j, int i, double term) {
  if (term == 0) return true;
  if (j > 1 || i >= DEGREES || sum->terms[j][i] != 0 ||
      !(fabs(term) <= largest_factor && fabs(term) >= 1 / largest_factor)) {
    return false;
  }
  sum->terms[j][i] = term;
  return true;
}

// Adds scale * curve^j * x^i * y.
static bool add_multiple(Formula* sum, int j, int i, double scale,
                         const Formula* y) {
  for (int power = 0; power < 2; power++) {
    for (int degree = 0; degree < DEGREES; degree++) {
      double term = y->terms[power][degree];
      if (term != 0 && !add_term(sum, j + power, i + degree, scale * term)) {
        return false;
      }
    }
  }
  return true;
}

static bool add_product(Formula* sum, const Formula* x, const Formula* y) {
  for (int j = 0; j < 2; j++) {
    for (int i = 0; i < DEGREES; i++) {
      if (!add_multiple(sum, j, i, x->terms[j][i], y)) return false;
    }
  }
  return true;
}

static bool is_power(Op op) {
  return op_is(op, "math.powf") || op_is(op, "math.fpowi");
}

static bool is_arithmetic(Op op) {
  return op_is(op, "arith.addf") || op_is(op, "arith.mulf") ||
         op_is(op, "arith.divf") || is_power(op);
}

static bool read_formula(Value value, const Variables* of, int depth,
                         Formula* out) {
  *out = (Formula){0};
  if (same_value(value, of->x)) return add_term(out, 0, 1, 1);
  if (same_value(value, of->curve)) return add_term(out, 1, 0, 1);
  double number = uniform_constant(value);
  if (!isnan(number)) return number != 0 && add_term(out, 0, 0, number);
  Op op = defining_op(value);
  Formula x;
  Formula y;
  if (depth == 0 || !is_arithmetic(op) ||
      !read_formula(operand(op, 0), of, depth - 1, &x)) {
    return false;
  }
  number = uniform_constant(operand(op, 1));
  if (op_is(op, "arith.divf")) {
    return isfinite(number) && number != 0 &&
           add_multiple(out, 0, 0, 1 / number, &x);
  }
  if (is_power(op)) {
    if (number == 2) return add_product(out, &x, &x);
    y = (Formula){0};
    return number == 3 && add_product(&y, &x, &x) && add_product(out, &y, &x);
  }
  if (!read_formula(operand(op, 1), of, depth - 1, &y)) return false;
  if (op_is(op, "arith.mulf")) return add_product(out, &x, &y);
  *out = x;
  return add_multiple(out, 0, 0, 1, &y);
}

// But for the rounding of its constants.
static bool computes(Value value, const Variables* of, const Formula* wanted) {
  Formula found;
  if (!read_formula(value, of, MAX_DEPTH, &found)) return false;
  for (int j = 0; j < 2; j++) {
    for (int i = 0; i < DEGREES; i++) {
      double term = wanted->terms[j][i];
      if (fabs(found.terms[j][i] - term) > FLT_EPSILON * term) return false;
    }
  }
  return true;
}

// Every path from the curve's operand that meets no constant passes through x.
static Value find_x(Op curve, const Formula* wanted) {
  Value x = operand(curve, 0);
  for (int depth = 0; depth < MAX_DEPTH; depth++) {
    Op op = defining_op(x);
    if (!is_arithmetic(op)) break;
    x = operand(op, isnan(uniform_constant(operand(op, 0))) ? 0 : 1);
    if (computes(operand(curve, 0), &(Variables){.x = x}, wanted)) return x;
  }
  return (Value){0};
}

static Op find_gelu(const Variables* of) {
  static const Formula gelu = {{{0, 0.5}, {0, 0.5}}};
  Value value = of->curve;
  for (int depth = 0; depth < MAX_DEPTH && has_one_use(value); depth++) {
    Op user = mlirOpOperandGetOwner(mlirValueGetFirstUse(value));
    if (!is_arithmetic(user)) break;
    value = result(user, 0);
    if (computes(value, of, &gelu)) return user;
  }
  return (Op){0};
}

// And `op` itself. Each has one user at most.
static void erase_users(Op op) {
  if (is_used(op)) {
    erase_users(mlirOpOperandGetOwner(mlirValueGetFirstUse(result(op, 0))));
  }
  mlirOperationDestroy(op);
}

static void replace_form(Op root, const char* name, const Formula* inner,
                         Coefficients tail) {
  OpArray curves = collect_ops(root, name);
  for (int i = 0; i < curves.count; i++) {
    Variables of = {.curve = result(curves.items[i], 0)};
    if (!mlirTypeIsAF32(element_of(type_of(of.curve)))) continue;
    of.x = find_x(curves.items[i], inner);
    Op gelu = of.x.ptr ? find_gelu(&of) : (Op){0};
    if (!gelu.ptr) continue;
    Builder b = builder_before(gelu);
    mlirValueReplaceAllUsesOfWith(result(gelu, 0), emit_gelu(&b, of.x, tail));
    erase_users(curves.items[i]);
  }
  free(curves.items);
}

void replace_gelus(Op root) {
  const double scale = M_2_SQRTPI * M_SQRT1_2;
  replace_form(root, "math.erf", &(Formula){{{0, M_SQRT1_2}}},
               gelu_tables.erf_tail);
  replace_form(root, "math.tanh", &(Formula){{{0, scale, 0, 0.044715 * scale}}},
               gelu_tables.tanh_tail);
}

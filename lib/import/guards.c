// Gives some value, and not a trap, where the IR leaves the result undefined.
#include "import/regions.h"
#include "import/steps.h"
#include "ir/extents.h"
#include "ir/order.h"

typedef enum { NOT_DIVISION, UNSIGNED_DIVISION, SIGNED_DIVISION } Division;

static Division division_kind(Op op) {
  static const struct {
    const char* name;
    Division kind;
  } divisions[] = {
      {"arith.ceildivsi", SIGNED_DIVISION},
      {"arith.ceildivui", UNSIGNED_DIVISION},
      {"arith.divsi", SIGNED_DIVISION},
      {"arith.divui", UNSIGNED_DIVISION},
      {"arith.floordivsi", SIGNED_DIVISION},
      {"arith.remsi", SIGNED_DIVISION},
      {"arith.remui", UNSIGNED_DIVISION},
  };
  for (int i = 0; i < COUNT_OF(divisions); i++) {
    if (op_is(op, divisions[i].name)) return divisions[i].kind;
  }
  return NOT_DIVISION;
}

static bool may_trap(Op op) {
  if (division_kind(op) == NOT_DIVISION) return false;
  int64_t divisor = 0;
  return bit_width(type_of(operand(op, 1))) > 64 ||
         !match_int(operand(op, 1), &divisor) || divisor == 0 || divisor == -1;
}

// x / 0 becomes x / 1, and x / -1 becomes -x / 1, which wraps.
static void guard_division(Op op) {
  Builder b = builder_before(op);
  Value x = operand(op, 0);
  Value y = operand(op, 1);
  Value one = int_constant(&b, type_of(y), 1);
  Value unsafe = compare_const(&b, EQUAL, y, 0);
  if (division_kind(op) == SIGNED_DIVISION) {
    Value negates =
        compare_const(&b, EQUAL, binary(&b, "arith.addi", y, one), 0);
    Value negated = sub(&b, zero(&b, type_of(x)), x);
    mlirOperationSetOperand(op, 0, choose(&b, negates, negated, x));
    unsafe = binary(&b, "arith.ori", unsafe, negates);
  }
  mlirOperationSetOperand(op, 1, choose(&b, unsafe, one, y));
}

static void guard_extract(Op op) {
  Builder b = builder_before(op);
  Type source = type_of(operand(op, 0));
  if (element_count(source) == 0) {
    replace_op(op, zero(&b, element_of(source)));
    return;
  }
  Builder host = is_static(source) ? b : builder_before(host_ancestor(op));
  Extents last = last_indices(&host, operand(op, 0));
  for (int dim = 0; dim < last.rank; dim++) {
    Value index = max_const(&b, operand(op, 1 + dim), 0);
    mlirOperationSetOperand(op, 1 + dim, minimum(&b, index, last.dims[dim]));
  }
}

static void guard_body(Op structured) {
  OpArray ops = collect_ops(structured, NULL);
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    if (op_is(op, "tensor.extract")) {
      structured = generalize(structured);
      guard_extract(op);
    } else if (may_trap(op)) {
      structured = generalize(structured);
      guard_division(op);
    }
  }
  free(ops.items);
}

static void guard_scalar_op(Op op) {
  if (op_is(op, "tensor.extract")) {
    guard_extract(op);
  } else if (may_trap(op)) {
    guard_division(op);
  }
}

void guard_against_traps(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (is_structured(op)) {
      guard_body(op);
    } else if (is_order_op(op) || op_is(op, "tc.serial")) {
      OpArray nested = collect_ops(op, NULL);
      for (int i = 0; i < nested.count; i++) guard_scalar_op(nested.items[i]);
      free(nested.items);
    } else {
      guard_scalar_op(op);
    }
  }
}

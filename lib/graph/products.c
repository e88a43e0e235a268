// Respells the body of a sum of products as `sum + x * y`, the one form that
// the contraction emitter looks for.
#include "graph/graph.h"
#include "passes.h"

enum { MAX_DEPTH = 3 };

// The op behind `value`, if it has this name and nothing else uses it.
static Op sole_use_of(Value value, const char* name) {
  Op op = defining_op(value);
  return op_is(op, name) && has_one_use(value) ? op : (Op){0};
}

// `term` as one multiply, with widenings and a constant scale moved into its
// factors; false where it is no product. Either may change a rounding, as a
// fused multiply-add does. Only `depth` ops are looked through.
static bool split_product(Builder* b, Value term, int depth, Value factors[2]) {
  Op op = sole_use_of(term, "arith.extf");
  if (op.ptr) {
    if (depth == 0 || !split_product(b, operand(op, 0), depth - 1, factors))
      return false;
    for (int i = 0; i < 2; i++)
      factors[i] = convert(b, factors[i], type_of(term));
    return true;
  }
  op = sole_use_of(term, is_float(type_of(term)) ? "arith.mulf" : "arith.muli");
  if (!op.ptr) return false;
  for (int i = 0; i < 2; i++) {
    if (depth > 0 && constant_attr(operand(op, i)).ptr &&
        split_product(b, operand(op, 1 - i), depth - 1, factors)) {
      factors[0] = mul(b, factors[0], operand(op, i));
      return true;
    }
  }
  factors[0] = operand(op, 0);
  factors[1] = operand(op, 1);
  return true;
}

static Value negated(Builder* b, Value x) {
  return is_float(type_of(x)) ? unary(b, "arith.negf", x)
                              : sub(b, zero(b, type_of(x)), x);
}

static bool find_factors(Builder* b, Op update, Value sum, Value factors[2]) {
  if (op_is(update, "math.fma")) {
    factors[0] = operand(update, 0);
    factors[1] = operand(update, 1);
    return same_value(operand(update, 2), sum);
  }
  if (op_is(update, "arith.subf") || op_is(update, "arith.subi")) {
    if (!same_value(operand(update, 0), sum) ||
        !split_product(b, operand(update, 1), MAX_DEPTH, factors)) {
      return false;
    }
    factors[0] = negated(b, factors[0]);
    return true;
  }
  if (!op_is(update, "arith.addf") && !op_is(update, "arith.addi"))
    return false;
  int side = same_value(operand(update, 1), sum);
  return same_value(operand(update, side), sum) &&
         split_product(b, operand(update, 1 - side), MAX_DEPTH, factors);
}

static void respell(const Generic* generic) {
  Op yield = terminator_of(generic->op);
  Value sum = argument(body_of(generic->op), generic->input_count);
  Builder b = builder_before(yield);
  Value factors[2];
  if (!has_one_use(sum) ||
      !find_factors(&b, defining_op(operand(yield, 0)), sum, factors)) {
    return;
  }
  mlirOperationSetOperand(yield, 0,
                          add(&b, sum, mul(&b, factors[0], factors[1])));
  erase_unused_ops(body_of(generic->op));
}

static void respell_in(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (match_generic(op, &generic) && generic.has_reduction &&
        result_count(op) == 1) {
      respell(&generic);
    }
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, respell_in);
}

const PassDefinition respell_products_pass = {
    .name = "tc-respell-products",
    .summary = "Write each sum of products as sum + x * y",
    .run = run,
    .dialects = "arith"};

// Finds each mps op's converter, checks what its row states, and compares the
// types that the converter inferred with the declared ones.
#include "import/mps.h"

static Value convert_placeholder(Call* c) {
  Type type = type_of(result(c->op, 0));
  c->failed = !check_static_type(blame(c->op), type);
  return c->failed ? NO_VALUE
                   : mlirBlockAddArgument(c->b->block, type, c->b->loc);
}

static Value convert_constant(Call* c) {
  c->failed = !check_literal(c->op);
  return c->failed ? NO_VALUE : constant(c->b, get_attr(c->op, "value"));
}

static Value convert_identity(Call* c) { return c->x; }

static const MpsOp source_ops[] = {
    {MPS_OP("mps.placeholder", convert_placeholder, ANY)},
    {MPS_OP("mps.constant", convert_constant, ANY)},
    {MPS_OP("mps.identity", convert_identity, ANY)},
    {0},
};

static const MpsOp* find_row(Op op) {
  static const MpsOp* const tables[] = {
      source_ops,    mps_elementwise_ops, mps_shape_ops,
      mps_slice_ops, mps_reduce_ops,      mps_matmul_ops,
      mps_index_ops, mps_quantize_ops,    mps_window_ops,
  };
  const char* name = op_name(op);
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const MpsOp* row = tables[i]; row->name; row++) {
      if (strcmp(name, row->name) == 0) return row;
    }
  }
  return NULL;
}

bool is_mps_op(Op op) {
  return op_in_dialect(op, "mps") || op_in_dialect(op, "mpsx");
}

static bool check_tensor(Call* c, Type type) {
  if (!REQUIRE(c, mlirTypeIsATensor(type), "expected a tensor, got %s",
               type_name(type).text)) {
    return false;
  }
  c->failed = !check_static_type(blame(c->op), type);
  return REQUIRE(c, kind_of(type) != 0, "%s elements are not supported",
                 type_name(element_of(type)).text);
}

static bool check_operands(Call* c) {
  int count = operand_count(c->op);
  for (int i = 0; i < count; i++) check_tensor(c, type_of(operand(c->op, i)));
  if (c->failed || count == 0) return !c->failed;
  c->x = operand(c->op, 0);
  c->shape = dims_of(c->x);
  c->element = elements_of(c->x);
  return require_kind(c, c->x, c->row->takes);
}

// The framework prints tensor<*xf32> for any type that it failed to infer.
static bool agrees(Type declared, Type inferred) {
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

// A null replacement stands for a result that nothing uses.
static void replace_results(Call* c, Value first) {
  for (int i = 0; i < result_count(c->op) && !c->failed; i++) {
    Value replacement = i == 0 ? first : c->later_results.items[i - 1];
    if (!replacement.ptr) continue;
    Type declared = type_of(result(c->op, i));
    Type inferred = type_of(replacement);
    if (check_tensor(c, inferred) &&
        REQUIRE(c, agrees(declared, inferred),
                "expected a result of %s, got %s", type_name(inferred).text,
                type_name(declared).text)) {
      mlirValueReplaceAllUsesOfWith(result(c->op, i),
                                    fold_integers(c, replacement));
    }
  }
}

static bool convert_op(Op op) {
  Builder b = builder_before(op);
  Call c = {.op = op, .row = find_row(op), .b = &b};
  if (!c.row) return error_at(blame(op), "%s has no converter", op_name(op));
  if (check_operands(&c)) replace_results(&c, c.row->convert(&c));
  free(c.later_results.items);
  if (!c.failed) mlirOperationDestroy(op);
  return !c.failed;
}

bool convert_mps_ops(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (is_mps_op(op) && !convert_op(op)) return false;
  }
  return true;
}

// Finds each mps op's converter, checks what its row states, and compares the
// types that the converter inferred with the declared ones.
#include "import/mps.h"

static const MpsOp* find_row(Op op) {
  static const MpsOp* const tables[] = {
      mps_source_ops,   mps_elementwise_ops, mps_shape_ops, mps_slice_ops,
      mps_reduce_ops,   mps_matmul_ops,      mps_index_ops, mps_order_ops,
      mps_quantize_ops, mps_conv_ops,        mps_pool_ops,  mps_sample_ops,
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

bool assigns_variable(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "mps.assign_variable")) return true;
  }
  return false;
}

static bool check_tensor(Call* c, Type type) {
  if (!REQUIRE(c, mlirTypeIsATensor(type), "expected a tensor, got %s",
               type_name(type).text)) {
    return false;
  }
  c->failed = !check_type(blame(c->op), type);
  return REQUIRE(c, kind_of(type) != 0, "%s elements are not supported",
                 type_name(element_of(type)).text);
}

static bool check_operands(Call* c) {
  int count = operand_count(c->op);
  for (int i = 0; i < count; i++) check_tensor(c, type_of(operand(c->op, i)));
  if (c->failed || count == 0) return !c->failed;
  c->x = operand(c->op, 0);
  c->extents = extents_of(c->b, c->x);
  c->element = elements_of(c->x);
  return require_kind(c, c->x, c->row->takes);
}

// Gives `x` the static extents that the result declares. The framework prints
// tensor<*xf32> for any type that it failed to infer.
static Value as_declared(Call* c, Value x, Type declared) {
  if (!mlirShapedTypeHasRank(declared) ||
      !REQUIRE(c, may_be(declared, type_of(x)),
               "expected a result of %s, got %s", type_name(type_of(x)).text,
               type_name(declared).text)) {
    return x;
  }
  Shape shape = dims_of(x);
  for (int dim = 0; dim < shape.rank; dim++) {
    int64_t wanted = mlirShapedTypeGetDimSize(declared, dim);
    if (shape.dims[dim] != DYNAMIC || wanted == DYNAMIC) continue;
    Value extent = extent_of(c->b, x, dim);
    expect(c, test_const(c->b, extent, EQUAL, wanted), VALUES(extent),
           "the result is declared as %s, but axis %d has extent {}",
           type_name(declared).text, dim);
    shape.dims[dim] = wanted;
  }
  return with_static_dims(c->b, x, shape);
}

// A null replacement stands for a result that nothing uses.
static void replace_converted(Call* c, Value first) {
  for (int i = 0; i < result_count(c->op) && !c->failed; i++) {
    Value x = i == 0 ? first : c->later_results.items[i - 1];
    if (!x.ptr || !check_tensor(c, type_of(x))) continue;
    x = as_declared(c, x, type_of(result(c->op, i)));
    if (c->failed) break;
    mlirValueReplaceAllUsesOfWith(result(c->op, i), fold_integers(c, x));
  }
}

static bool convert_op(Op op) {
  Builder b = builder_before(op);
  Call c = {.op = op, .row = find_row(op), .b = &b};
  if (!c.row) return error_at(blame(op), "%s has no converter", op_name(op));
  if (check_operands(&c)) replace_converted(&c, c.row->convert(&c));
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

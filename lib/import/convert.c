// Turns the input dialects into linalg and tc ops on signless types.
#include "import/decompose.h"
#include "passes.h"

// A name with a dot is some dialect's annotation. Any other that the op does
// not declare may be a flag that changes its meaning.
static bool check_attributes(Op op) {
  for (int i = 0; i < mlirOperationGetNumDiscardableAttributes(op); i++) {
    const char* name =
        mlirIdentifierStr(mlirOperationGetDiscardableAttribute(op, i).name)
            .data;
    if (!strchr(name, '.')) {
      return error_at(blame(op), "%s: unknown attribute '%s'", op_name(op),
                      name);
    }
  }
  return true;
}

// A sparse<...> constant is its values, scattered into zeros.
static void expand_sparse_constant(Op op) {
  Attr value = get_attr(op, "value");
  Type type = type_of(result(op, 0));
  int rank = is_supported_type(type) ? shape_of(type).rank : 0;
  if (!mlirAttributeIsASparseElements(value) || rank == 0 || is_complex(type))
    return;
  Builder b = builder_before(op);
  Attr entries = mlirSparseElementsAttrGetValues(value);
  int64_t count = element_count(mlirAttributeGetType(entries));
  Value places =
      with_shape(&b, constant(&b, mlirSparseElementsAttrGetIndices(value)),
                 (Shape){2, {count, rank}});
  int64_t axes[MAX_DIMS];
  for (int dim = 0; dim < rank; dim++) axes[dim] = dim;
  Value zeros = filled_tensor(&b, type, zero(&b, element_of(type)));
  replace_op(
      op, BUILD_VALUE(&b, type, "tensor.scatter",
                      .operands = VALUES(constant(&b, entries), zeros, places),
                      .attrs = ATTRS({"scatter_dims",
                                      i64_array_attr(b.context, rank, axes)},
                                     {"unique", mlirUnitAttrGet(b.context)})));
}

static bool convert_function(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if ((is_mps_op(op) || op_in_dialect(op, "check") ||
         op_is(op, "util.unfoldable_constant")) &&
        !check_attributes(op)) {
      return false;
    }
  }
  bool is_idle_graph = has_op_of(function, "mps") &&
                       !has_op_of(function, "check") &&
                       !assigns_variable(function) &&
                       operand_count(terminator_of(function)) == 0;
  if (!convert_mps_ops(function)) return false;
  if (is_idle_graph) {
    warning_at(location_of(terminator_of(function)),
               "the graph returns nothing; name its results here, or delete "
               "this return to get the tensors that nothing uses");
  }
  infer_ranks(function);
  drop_signs(function);
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "arith.constant")) expand_sparse_constant(op);
  }
  turn_tensor_selects_into_branches(function);
  protect_partial_copies(function);
  update_signature(function);
  return convert_iree_ops(function);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  // IREE's ops are fully checked only as the upstream ops that they become.
  return unwrap_iree_module(module) &&
         for_each_function(module, convert_function) &&
         mlirOperationVerify(module);
}

const PassDefinition convert_input_pass = {
    .name = "tc-convert-input",
    .summary = "Turn mps and IREE ops into linalg, and drop integers' signs",
    .run = run,
    .dialects = "arith complex linalg math ml_program scf tc tensor",
};

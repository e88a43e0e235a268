// Finds each mps op's converter, checks what its row states, and compares the
// types that the converter inferred with the declared ones.
#include "import/mps.h"

#include "bridge/ir.h"

static Value convert_placeholder(Call* c) {
  Type type = type_of(result(c->op, 0));
  c->failed = !check_type(blame(c->op), type);
  return c->failed ? NO_VALUE
                   : mlirBlockAddArgument(c->b->block, type, c->b->loc);
}

static Value convert_constant(Call* c) {
  Attr value = get_attr(c->op, "value");
  if (!REQUIRE(c, value.ptr, "the attribute 'value' is missing")) {
    return NO_VALUE;
  }
  c->failed = !check_literal(c->op);
  return c->failed ? NO_VALUE : constant(c->b, value);
}

static Value convert_identity(Call* c) { return c->x; }

static const MpsOp source_ops[] = {
    {MPS_OP("mps.placeholder", convert_placeholder, 0, 0, ANY)},
    {MPS_OP("mps.constant", convert_constant, 0, 0, ANY),
     .attributes = "value"},
    {MPS_OP("mps.identity", convert_identity, 1, 1, ANY)},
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

bool check_mps_name(Op op) {
  return find_row(op) ||
         error_at(blame(op), "tc does not support the op '%s'", op_name(op));
}

static bool is_listed(const char* list, MlirStringRef name) {
  while (list && *list) {
    size_t length = strcspn(list, " ");
    if (mlirStringRefEqual(name, mlirStringRefCreate(list, length))) {
      return true;
    }
    list += length + (list[length] == ' ');
  }
  return false;
}

static void require_known(Call* c, MlirStringRef name) {
  REQUIRE(c, is_listed(c->row->attributes, name), "unknown attribute '%.*s'",
          (int)name.length, name.data);
}

// In {...}, a name with a dot is some dialect's annotation.
static void check_attribute_names(Call* c) {
  Attr properties = bridge_properties(c->op);
  if (properties.ptr && REQUIRE(c, mlirAttributeIsADictionary(properties),
                                "its properties are not a dictionary")) {
    for (int i = 0; i < mlirDictionaryAttrGetNumElements(properties); i++) {
      require_known(c, mlirIdentifierStr(
                           mlirDictionaryAttrGetElement(properties, i).name));
    }
  }
  for (int i = 0; i < mlirOperationGetNumDiscardableAttributes(c->op); i++) {
    MlirStringRef name =
        mlirIdentifierStr(mlirOperationGetDiscardableAttribute(c->op, i).name);
    if (memchr(name.data, '.', name.length)) continue;
    require_known(c, name);
    REQUIRE(c, !dictionary_entry(properties, name.data).ptr,
            "the attribute '%s' is given twice", name.data);
  }
}

static bool check_tensor(Call* c, Type type) {
  if (!REQUIRE(c, mlirTypeIsATensor(type), "expected a tensor, got %s",
               type_name(type).text)) {
    return false;
  }
  c->failed = !check_type(blame(c->op), type);
  return REQUIRE(c, kind_of(type) != 0, "index elements are not supported");
}

static bool check_form(Call* c) {
  int count = operand_count(c->op);
  int fewest = c->row->min_operands;
  int most = c->row->max_operands;
  int nearest = count < fewest ? fewest : most;
  REQUIRE(c, count >= fewest && count <= most, "expected %s%d operands, got %d",
          fewest == most   ? ""
          : count < fewest ? "at least "
                           : "at most ",
          nearest, count);
  REQUIRE(c, result_count(c->op) > 0, "expected a result");
  REQUIRE(c,
          mlirOperationGetNumRegions(c->op) == 0 &&
              mlirOperationGetNumSuccessors(c->op) == 0,
          "expected no regions or successors");
  check_attribute_names(c);
  for (int i = 0; i < count; i++) check_tensor(c, type_of(operand(c->op, i)));
  if (c->failed || count == 0) return !c->failed;
  c->x = operand(c->op, 0);
  c->shape = dims_of(c->x);
  c->element = elements_of(c->x);
  return require_kind(c, c->x, c->row->takes);
}

// The framework prints tensor<*xf32> for any type that it failed to infer.
static bool agrees(Type declared, Type inferred) {
  if (!mlirTypeIsATensor(declared)) return false;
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
  int count = 1 + c->later_results.count;
  REQUIRE(c, result_count(c->op) == count, "expected %d results, got %d", count,
          result_count(c->op));
  for (int i = 0; i < count && !c->failed; i++) {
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
  if (!check_mps_name(op)) return false;
  Builder b = builder_before(op);
  Call c = {.op = op, .row = find_row(op), .b = &b};
  if (check_form(&c)) replace_results(&c, c.row->convert(&c));
  free(c.later_results.items);
  if (!c.failed) mlirOperationDestroy(op);
  return !c.failed;
}

bool convert_mps_ops(Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    if (is_mps_op(op) && !convert_op(op)) return false;
  }
  return true;
}

// Rewrites upstream's ops that are not structured as generics and reshapes.
// Upstream's own decompositions end in slices, which no kernel can hold.
#include "import/decompose.h"

#include "import/regions.h"
#include "passes.h"

Value with_shape(Builder* b, Value tensor, Shape shape) {
  Type type = type_of(tensor);
  if (same_type(type, tensor_type(shape, element_of(type)))) return tensor;
  Shape flat = {element_count(type) != 1, {element_count(type)}};
  tensor =
      regroup(b, tensor, tensor_type(flat, element_of(type)), 0, (Values){0});
  return regroup(b, tensor, tensor_type(shape, element_of(type)), 0,
                 (Values){0});
}

Value empty_for(Builder* b, Op op, int first) {
  Type type = type_of(result(op, 0));
  Shape shape = shape_of(type);
  Extents extents = {.rank = shape.rank};
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC) extents.dims[dim] = operand(op, first++);
  }
  return sized_empty(b, type, &extents);
}

Extents read_mixed(Builder* b, Op op, const char* name, int* next) {
  Attr list = get_attr(op, name);
  Extents entries = {.rank = (int)mlirDenseArrayGetNumElements(list)};
  for (int i = 0; i < entries.rank; i++) {
    int64_t entry = mlirDenseI64ArrayGetElement(list, i);
    entries.dims[i] = entry == DYNAMIC ? operand(op, (*next)++)
                                       : int_constant(b, index_type(b), entry);
  }
  return entries;
}

// A shape that was put together on the host is not read back from the device.
static Value listed_extent(Builder* b, Value list, int dim) {
  Op maker = defining_op(list);
  Value position = int_constant(b, index_type(b), dim);
  Value extent = op_is(maker, "tensor.from_elements")
                     ? operand(maker, dim)
                     : element_at(b, list, &position);
  return convert(b, extent, index_type(b));
}

void check_reshape(Builder* b, Op op) {
  Extents listed = {.rank = shape_of(type_of(result(op, 0))).rank};
  for (int dim = 0; dim < listed.rank; dim++) {
    listed.dims[dim] = listed_extent(b, operand(op, 1), dim);
  }
  Extents from = extents_of(b, operand(op, 0));
  require_product(b, &listed, total_extent(b, &from), op_name(op));
  require_result_extents(b, op, &listed);
}

static Value decompose_reshape(Builder* b, Op op) {
  Value source = operand(op, 0);
  Type type = type_of(result(op, 0));
  Shape shape = shape_of(type);
  if (is_static(type) && is_static(type_of(source)))
    return with_shape(b, source, shape);
  Extents extents = constant_extents(b, shape);
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC)
      extents.dims[dim] = listed_extent(b, operand(op, 1), dim);
  }
  Extents from = extents_of(b, source);
  require_product(b, &extents, total_extent(b, &from), op_name(op));
  return sized_view(b, source, type, &extents);
}

static Value decompose_bitcast(Builder* b, Op op) {
  Type type = type_of(result(op, 0));
  Builder body;
  Value tensor = build_elementwise(b, VALUES(operand(op, 0)), type, &body);
  linalg_yield(
      &body, VALUES(bitcast(&body, argument(body.block, 0), element_of(type))));
  return tensor;
}

typedef Value (*Rewrite)(Builder* b, Op op);

static Rewrite rewrite_for(Op op) {
  static const struct {
    const char* name;
    Rewrite rewrite;
  } rewrites[] = {
      {"linalg.pack", decompose_pack},
      {"linalg.softmax", decompose_softmax},
      {"linalg.unpack", decompose_unpack},
      {"linalg.winograd_filter_transform", decompose_winograd},
      {"linalg.winograd_input_transform", decompose_winograd},
      {"linalg.winograd_output_transform", decompose_winograd},
      {"tensor.bitcast", decompose_bitcast},
      {"tensor.concat", decompose_concat},
      {"tensor.extract_slice", decompose_extract_slice},
      {"tensor.from_elements", decompose_from_elements},
      {"tensor.gather", decompose_gather},
      {"tensor.generate", decompose_generate},
      {"tensor.insert", decompose_insert},
      {"tensor.insert_slice", decompose_insert_slice},
      {"tensor.pad", decompose_pad},
      {"tensor.reshape", decompose_reshape},
  };
  for (int i = 0; i < COUNT_OF(rewrites); i++) {
    if (op_is(op, rewrites[i].name)) return rewrites[i].rewrite;
  }
  return NULL;
}

static bool has_supported_operands(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!is_supported_type(type_of(operand(op, i)))) return false;
  }
  return true;
}

// An op with a bad operand stays, so that legalizing blames what made that.
static bool decompose_op(Op op) {
  Rewrite rewrite = rewrite_for(op);
  if (!rewrite || result_count(op) != 1 || !has_supported_operands(op)) {
    return true;
  }
  Type type = type_of(result(op, 0));
  if (!check_type(blame(op), type)) return false;
  Builder b = builder_before(op);
  Value made = element_count(type) || !is_static(type) ? rewrite(&b, op)
                                                       : empty_tensor(&b, type);
  if (!made.ptr) return false;
  replace_op(op, made);
  return true;
}

// Canonicalizing leaves the rank of a cast, and an extent whose axis is
// computed. A dynamic extent is taken out of any body, and back to where it
// comes from.
static void answer_shape_query(Op op) {
  Op cast_op = defining_op(operand(op, 0));
  bool is_cast = op_is(cast_op, "tensor.cast") &&
                 !mlirTypeIsARankedTensor(type_of(operand(op, 0)));
  Value tensor = operand(is_cast ? cast_op : op, 0);
  if (!is_supported_type(type_of(tensor))) return;
  int rank = shape_of(type_of(tensor)).rank;
  Builder b = builder_before(op);
  Op outer = host_ancestor(op);
  Builder host = defined_inside(tensor, outer) ? b : builder_before(outer);
  bool wants_rank = op_is(op, "tensor.rank");
  Value answer = int_constant(&b, index_type(&b), wants_rank ? rank : 0);
  for (int dim = 0; !wants_rank && dim < rank; dim++) {
    int64_t asked = 0;
    if (!match_int(operand(op, 1), &asked)) {
      answer = choose(&b, compare_const(&b, EQUAL, operand(op, 1), dim),
                      extent_of(&host, tensor, dim), answer);
    } else if (asked == dim) {
      answer = extent_of(&host, tensor, dim);
    }
  }
  replace_op(op, answer);
  if (is_cast && !is_used(cast_op)) mlirOperationDestroy(cast_op);
}

static void answer_shape_queries(Op function, const char* name) {
  OpArray queries = collect_ops(function, name);
  for (int i = 0; i < queries.count; i++) answer_shape_query(queries.items[i]);
  free(queries.items);
}

static bool decompose_function(Op function) {
  answer_shape_queries(function, "tensor.rank");
  answer_shape_queries(function, "tensor.dim");
  serialize_scalar_loops(function);
  // Reshapes go first, while their shapes are still lists of scalars.
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "tensor.reshape") && !decompose_op(op)) return false;
  }
  if (!simplify_sorts(function)) return false;
  FOR_EACH_HOST_OP(op, function) {
    if (!decompose_op(op)) return false;
  }
  answer_shape_queries(function, "tensor.dim");
  convert_asserts(function);
  turn_body_branches_into_selects(function);
  turn_tensor_selects_into_branches(function);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return for_each_function(module, decompose_function);
}

const PassDefinition decompose_pass = {
    .name = "tc-decompose",
    .summary = "Turn slices, pads, packs, softmax and the like into generics",
    .run = run,
    .dialects = "arith linalg math memref scf tc tensor",
};

// A grouped convolution splits its channels with reshapes, which would end a
// kernel. This makes the pad and the bias before them in the split shape.
#include "emit/window.h"
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/extents.h"
#include "passes.h"

// How each dimension of a tensor is split.
typedef struct {
  Shape shape;  // after the split
  int rank;     // before it
  int begin[MAX_DIMS + 1];
} Split;

// False where a dimension that is split is dynamic.
static bool read_split(Op expand, Split* out) {
  Attr groups = get_attr(expand, "reassociation");
  *out = (Split){.shape = shape_of(type_of(result(expand, 0))),
                 .rank = (int)mlirArrayAttrGetNumElements(groups)};
  Shape source = shape_of(type_of(operand(expand, 0)));
  for (int dim = 0; dim < out->rank; dim++) {
    int count =
        (int)mlirArrayAttrGetNumElements(mlirArrayAttrGetElement(groups, dim));
    if (count > 1 && source.dims[dim] == DYNAMIC) return false;
    out->begin[dim + 1] = out->begin[dim] + count;
  }
  return out->rank > 0;
}

// The old index along `dim`, from the new loops.
static MlirAffineExpr joined(MlirContext context, const Split* split, int dim) {
  MlirAffineExpr sum = mlirAffineDimExprGet(context, split->begin[dim]);
  for (int i = split->begin[dim] + 1; i < split->begin[dim + 1]; i++) {
    MlirAffineExpr extent =
        mlirAffineConstantExprGet(context, split->shape.dims[i]);
    sum = mlirAffineAddExprGet(mlirAffineMulExprGet(sum, extent),
                               mlirAffineDimExprGet(context, i));
  }
  return sum;
}

static Value joined_index(Builder* body, const Split* split, int dim) {
  Value sum = {0};
  for (int i = split->begin[dim]; i < split->begin[dim + 1]; i++) {
    Value index =
        BUILD_VALUE(body, index_type(body), "linalg.index",
                    .attrs = ATTRS({"dim", i64_attr(body->context, i)}));
    sum = sum.ptr ? add(body, mul_const(body, sum, split->shape.dims[i]), index)
                  : index;
  }
  return sum;
}

// Null where there is none, or a padded dimension is split.
static Attr split_padding(Op op, const Split* split) {
  Attr widths = get_attr(op, PADDING_ATTR);
  if (!widths.ptr || !mlirAttributeIsADenseI64Array(widths) ||
      mlirDenseArrayGetNumElements(widths) != 2L * split->rank) {
    return (Attr){0};
  }
  int64_t spread[2 * MAX_DIMS] = {0};
  for (int i = 0; i < 2 * split->rank; i++) {
    int dim = i % split->rank;
    int64_t width = mlirDenseI64ArrayGetElement(widths, i);
    if (width != 0 && split->begin[dim + 1] - split->begin[dim] > 1) {
      return (Attr){0};
    }
    spread[(i / split->rank * split->shape.rank) + split->begin[dim]] = width;
  }
  return i64_array_attr(context_of(op), 2 * split->shape.rank, spread);
}

static Value expanded(Op expand, const Generic* generic, const Split* split) {
  Op op = generic->op;
  Builder b = builder_before(expand);
  b.loc = location_of(op);
  MlirAffineExpr loops[MAX_DIMS];
  int dim_of_loop[MAX_DIMS] = {0};
  for (int dim = 0; dim < split->rank; dim++) {
    intptr_t loop = mlirAffineDimExprGetPosition(
        mlirAffineMapGetResult(indexing_map(op, generic->input_count), dim));
    loops[loop] = joined(b.context, split, dim);
    dim_of_loop[loop] = dim;
  }
  MlirAffineMap old_loops =
      mlirAffineMapGet(b.context, split->shape.rank, 0, split->rank, loops);
  ValueArray inputs = operands_of(op);
  MlirAffineMap* maps = NEW(MlirAffineMap, inputs.count--);
  for (int i = 0; i < inputs.count; i++) {
    MlirAffineMap map = indexing_map(op, i);
    MlirAffineExpr results[MAX_DIMS];
    intptr_t rank = mlirAffineMapGetNumResults(map);
    for (intptr_t dim = 0; dim < rank; dim++) {
      results[dim] =
          mlirAffineExprCompose(mlirAffineMapGetResult(map, dim), old_loops);
    }
    maps[i] = mlirAffineMapGet(b.context, split->shape.rank, 0, rank, results);
  }
  maps[inputs.count] =
      mlirAffineMapMultiDimIdentityGet(b.context, split->shape.rank);
  Extents extents = {.rank = split->shape.rank};
  for (int dim = 0; dim < split->rank; dim++) {
    extents.dims[split->begin[dim]] = extent_of(&b, result(op, 0), dim);
  }
  Value empty = sized_empty(&b, type_of(result(expand, 0)), &extents);
  Builder body;
  Op made = build_generic(
      &b, (GenericSpec){VALUES_IN(inputs), VALUES(empty), maps, NULL}, &body);
  PointerMap copies = {0};
  for (int i = 0; i < inputs.count; i++) {
    map_value(&copies, argument(body_of(op), i), argument(body.block, i));
  }
  FOR_EACH_OP(nested, body_of(op)) {
    if (op_is(nested, "linalg.index")) {
      int dim = dim_of_loop[indexed_loop(nested)];
      map_value(&copies, result(nested, 0), joined_index(&body, split, dim));
    } else {
      clone_op(&body, nested, &copies);
    }
  }
  Attr padding = split_padding(op, split);
  if (padding.ptr) set_attr(made, PADDING_ATTR, padding);
  map_free(&copies);
  free(maps);
  free(inputs.items);
  return result(made, 0);
}

// A pad or a broadcast, whose loops are its result's dimensions in any order.
static bool match_producer(Op op, const Split* split, Generic* out) {
  if (!match_generic(op, out) || out->has_reduction || result_count(op) != 1 ||
      !mlirAffineMapIsPermutation(indexing_map(op, out->input_count)) ||
      has_uses(argument(body_of(op), out->input_count))) {
    return false;
  }
  return split_padding(op, split).ptr ||
         same_op(mlirBlockGetFirstOperation(body_of(op)), terminator_of(op));
}

void expand_window_operands(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    Generic hero;
    Window window;
    if (!match_generic(op, &hero) || !match_window(&hero, &window)) continue;
    for (int i = 0; i < operand_count(op); i++) {
      Op expand = defining_op(operand(op, i));
      Split split;
      Generic producer;
      if ((i == window.input || i >= hero.input_count) &&
          op_is(expand, "tensor.expand_shape") && read_split(expand, &split) &&
          match_producer(defining_op(operand(expand, 0)), &split, &producer)) {
        replace_op(expand, expanded(expand, &producer, &split));
      }
    }
  }
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, expand_window_operands);
}

const PassDefinition expand_windows_pass = {
    .name = "tc-expand-window-operands",
    .summary =
        "Make a window's pad and bias in the shape that it reads them in",
    .run = run,
    .dialects = "arith linalg tensor"};

// Turns iree_linalg_ext's reverse, gather and arg_compare into generics.
#include "import/decompose.h"
#include "import/iree.h"

void drop_operand_casts(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    mlirOperationSetOperand(op, i, without_cast(operand(op, i)));
  }
}

static bool is_yield_of(Op op, Types types) {
  bool fits =
      op_is(op, "iree_linalg_ext.yield") && operand_count(op) == types.count;
  for (int i = 0; fits && i < types.count; i++) {
    fits = same_type(type_of(operand(op, i)), types.items[i]);
  }
  return fits;
}

Op move_region_to_yield(Builder* body, Op op, Values arguments, Types yielded) {
  MlirBlock block = body_of(op);
  bool fits = block.ptr && !mlirBlockGetNextInRegion(block).ptr &&
              argument_count(block) == arguments.count;
  for (int i = 0; fits && i < arguments.count; i++) {
    fits = same_type(type_of(argument(block, i)), type_of(arguments.items[i]));
    if (fits) {
      mlirValueReplaceAllUsesOfWith(argument(block, i), arguments.items[i]);
    }
  }
  for (Op nested; fits && (nested = mlirBlockGetFirstOperation(block)).ptr;) {
    if (!mlirOperationGetNextInBlock(nested).ptr) {
      if (is_yield_of(nested, yielded)) return nested;
      break;
    }
    mlirOperationRemoveFromParent(nested);
    insert_op(body, nested);
  }
  Text types = {0};
  for (int i = 0; i < yielded.count; i++) {
    append_format(&types, "%s%s", i ? ", " : "",
                  type_name(yielded.items[i]).text);
  }
  error_at(blame(op), "%s: the region must take %d of %s and yield %s",
           op_name(op), arguments.count,
           type_name(type_of(arguments.items[0])).text, types.data);
  free(types.data);
  return (Op){0};
}

Value move_region(Builder* body, Op op, Values arguments, Type type) {
  Op yield = move_region_to_yield(body, op, arguments, TYPES(type));
  return yield.ptr ? operand(yield, 0) : (Value){0};
}

static Value last_operand(Op op) { return operand(op, operand_count(op) - 1); }

bool may_fit(Value tensor, Shape shape, Type element) {
  Shape given = shape_of(type_of(tensor));
  bool fits = given.rank == shape.rank &&
              same_type(element_of(type_of(tensor)), element);
  for (int dim = 0; fits && dim < given.rank; dim++) {
    fits = given.dims[dim] == shape.dims[dim] || given.dims[dim] == DYNAMIC ||
           shape.dims[dim] == DYNAMIC;
  }
  return fits;
}

bool check_operand(Op op, const char* role, Value value, Shape shape,
                   Type element) {
  return may_fit(value, shape, element) ||
         error_at(blame(op), "%s: expected %s of %s, got %s", op_name(op), role,
                  type_name(tensor_type(shape, element)).text,
                  type_name(type_of(value)).text);
}

static bool check_indices(Op op, Value indices, Shape shape) {
  return !is_float(type_of(indices))
             ? check_operand(op, "indices", indices, shape,
                             element_of(type_of(indices)))
             : error_at(blame(op), "%s: indices must be integers", op_name(op));
}

// Marks `axis`, which must be below `rank` and not marked yet.
static bool mark_axis(Op op, bool marked[MAX_DIMS], int64_t axis, int rank) {
  if (axis < 0 || axis >= rank || marked[axis]) {
    return error_at(blame(op), "%s: dimension %lld is out of range or repeated",
                    op_name(op), (long long)axis);
  }
  marked[axis] = true;
  return true;
}

// No indexing map can count back from a dynamic extent.
static Value reverse_by_index(Builder* b, Value source,
                              const bool* is_flipped) {
  Extents extents = extents_of(b, source);
  Indexed out = begin_indexed_into(b, (Values){0},
                                   sized_empty(b, type_of(source), &extents));
  for (int dim = 0; dim < extents.rank; dim++) {
    if (!is_flipped[dim]) continue;
    Value last = add_const(&out.body, extents.dims[dim], -1);
    out.at[dim] = sub(&out.body, last, out.at[dim]);
  }
  return end_indexed(&out, element_at(&out.body, source, out.at));
}

bool convert_reverse(Builder* b, Op op) {
  drop_operand_casts(op);
  Type type = type_of(operand(op, 0));
  Shape shape = shape_of(type);
  Attr axes = get_attr(op, "dimensions");
  if (bit_width(mlirAttributeGetType(axes)) != 64) {
    return error_at(blame(op), "%s: dimensions must be i64", op_name(op));
  }
  bool is_flipped[MAX_DIMS] = {0};
  for (int64_t i = 0; i < mlirElementsAttrGetNumElements(axes); i++) {
    if (!mark_axis(op, is_flipped, mlirDenseElementsAttrGetInt64Value(axes, i),
                   shape.rank)) {
      return false;
    }
  }
  if (!check_operand(op, "outs", operand(op, 1), shape, element_of(type))) {
    return false;
  }
  if (!is_static(type)) {
    return replace_result(b, op, 0,
                          reverse_by_index(b, operand(op, 0), is_flipped));
  }
  MlirAffineExpr from[MAX_DIMS];
  for (int i = 0; i < shape.rank; i++) {
    from[i] = mlirAffineDimExprGet(b->context, i);
    if (!is_flipped[i] || shape.dims[i] < 2) continue;
    from[i] = mlirAffineAddExprGet(
        mlirAffineMulExprGet(from[i],
                             mlirAffineConstantExprGet(b->context, -1)),
        mlirAffineConstantExprGet(b->context, shape.dims[i] - 1));
  }
  MlirAffineMap maps[] = {
      mlirAffineMapGet(b->context, shape.rank, 0, shape.rank, from),
      mlirAffineMapMultiDimIdentityGet(b->context, shape.rank)};
  Builder body;
  Op generic =
      build_generic(b,
                    (GenericSpec){VALUES(operand(op, 0)),
                                  VALUES(empty_tensor(b, type)), maps, NULL},
                    &body);
  linalg_yield(&body, VALUES(argument(body.block, 0)));
  return replace_result(b, op, 0, result(generic, 0));
}

// The result's dimensions are those of the batch, then those of a slice, which
// lines up with the source's last dimensions.
typedef struct {
  Value source;
  Value indices;
  Value mask;  // may be null
  Value init;
  int depth;
  int axes[MAX_DIMS];  // of the source, for each component of an index
  Shape batch;
  bool has_component_axis;
} Gather;

static bool read_gather(Op op, Gather* g) {
  Attr map = get_attr(op, "dimension_map");
  *g = (Gather){.source = operand(op, 0),
                .indices = operand(op, 1),
                .init = last_operand(op),
                .depth = (int)mlirDenseArrayGetNumElements(map)};
  if (operand_count(op) == 4) g->mask = operand(op, 2);
  Shape source = shape_of(type_of(g->source));
  Shape out = shape_of(type_of(g->init));
  bool is_indexed[MAX_DIMS] = {0};
  for (int i = 0; i < g->depth; i++) {
    int64_t axis = mlirDenseI64ArrayGetElement(map, i);
    if (!mark_axis(op, is_indexed, axis, (int)min64(g->depth, source.rank))) {
      return false;
    }
    g->axes[i] = (int)axis;
  }
  int index_rank = shape_of(type_of(g->indices)).rank;
  g->has_component_axis =
      g->depth != 1 || index_rank != out.rank - (source.rank - 1);
  g->batch = out;
  g->batch.rank = index_rank - g->has_component_axis;
  int slice_rank = out.rank - g->batch.rank;
  bool fits = g->depth > 0 && g->batch.rank >= 0 &&
              slice_rank >= source.rank - g->depth && slice_rank <= source.rank;
  for (int axis = 0; fits && axis < source.rank; axis++) {
    int dim = out.rank - source.rank + axis;
    fits = dim < g->batch.rank || source.dims[axis] == DYNAMIC ||
           out.dims[dim] <= source.dims[axis];
  }
  if (!fits) {
    return error_at(blame(op),
                    "%s: outs is not a batch of slices of the source",
                    op_name(op));
  }
  Shape indices = g->batch;
  if (g->has_component_axis) indices.dims[indices.rank++] = g->depth;
  return check_indices(op, g->indices, indices) &&
         check_operand(op, "outs", g->init, out,
                       element_of(type_of(g->source))) &&
         (!g->mask.ptr ||
          check_operand(op, "a mask", g->mask, g->batch,
                        is_float(type_of(g->mask))
                            ? mlirIntegerTypeGet(context_of(op), 1)
                            : element_of(type_of(g->mask))));
}

// The body's first arguments are the components of an index.
static Value read_source(Builder* body, const Gather* g) {
  int rank = shape_of(type_of(g->source)).rank;
  int out_rank = shape_of(type_of(g->init)).rank;
  Value operands[1 + MAX_DIMS] = {g->source};
  Value* at = operands + 1;
  for (int axis = 0; axis < rank; axis++) {
    int loop = out_rank - rank + axis;
    at[axis] = loop >= g->batch.rank ? iteration_index(body, loop)
                                     : zero(body, index_type(body));
  }
  for (int i = 0; i < g->depth; i++) {
    at[g->axes[i]] =
        add(body, convert(body, argument(body->block, i), index_type(body)),
            at[g->axes[i]]);
  }
  return BUILD_VALUE(body, element_of(type_of(g->source)), "tensor.extract",
                     .operands = {1 + rank, operands});
}

bool convert_gather(Builder* b, Op op) {
  Gather g;
  drop_operand_casts(op);
  if (!read_gather(op, &g)) return false;
  int rank = shape_of(type_of(g.init)).rank;
  Value inputs[MAX_DIMS + 1];
  MlirAffineMap maps[MAX_DIMS + 2];
  MlirAffineExpr at[MAX_DIMS];
  int count = g.depth + (g.mask.ptr != NULL);
  for (int i = 0; i < count; i++) {
    for (int dim = 0; dim < MAX_DIMS; dim++) {
      at[dim] = dim < g.batch.rank ? mlirAffineDimExprGet(b->context, dim)
                                   : mlirAffineConstantExprGet(b->context, i);
    }
    inputs[i] = i < g.depth ? g.indices : g.mask;
    maps[i] = mlirAffineMapGet(b->context, rank, 0,
                               shape_of(type_of(inputs[i])).rank, at);
  }
  maps[count] = mlirAffineMapMultiDimIdentityGet(b->context, rank);
  Builder body;
  Op generic = build_generic(
      b, (GenericSpec){{count, inputs}, VALUES(g.init), maps, NULL}, &body);
  Value held = argument(body.block, count);
  Value element = read_source(&body, &g);
  if (mlirOperationGetNumRegions(op)) {
    element = move_region(&body, op, VALUES(element, held), type_of(held));
    if (!element.ptr) return false;
  }
  if (g.mask.ptr) {
    element = choose(
        &body,
        compare_const(&body, NOT_EQUAL, argument(body.block, g.depth), 0),
        element, held);
  }
  linalg_yield(&body, VALUES(element));
  return replace_result(b, op, 0, result(generic, 0));
}

bool convert_arg_compare(Builder* b, Op op) {
  drop_operand_casts(op);
  bool has_base = !is_tensor(last_operand(op));
  int count = operand_count(op) - has_base - 2;
  Value inputs[] = {operand(op, 0), operand(op, 1)};
  Value outs[] = {operand(op, count), operand(op, count + 1)};
  Shape shape = shape_of(type_of(inputs[0]));
  int64_t axis = mlirIntegerAttrGetValueInt(get_attr(op, "dimension"));
  bool is_reduction[MAX_DIMS] = {0};
  if (!mark_axis(op, is_reduction, axis, shape.rank)) return false;
  Shape rest = {0};
  Projection kept = {0};
  for (int i = 0; i < shape.rank; i++) {
    if (i == axis) continue;
    rest.dims[rest.rank++] = shape.dims[i];
    kept.loop[kept.rank++] = i;
  }
  if (!check_operand(op, "outs", outs[0], rest,
                     element_of(type_of(inputs[0]))) ||
      !check_indices(op, outs[1], rest) ||
      (count == 2 && !check_indices(op, inputs[1], shape))) {
    return false;
  }
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(b->context, shape.rank);
  MlirAffineMap reduced = projection_map(b->context, shape.rank, kept);
  MlirAffineMap maps[] = {each, each, reduced, reduced};
  Builder body;
  Op generic = build_generic(
      b,
      (GenericSpec){{count, inputs}, {2, outs}, maps + 2 - count, is_reduction},
      &body);
  Value candidate = argument(body.block, 0);
  Value best = argument(body.block, count);
  Value where = argument(body.block, count + 1);
  Value wins = move_region(&body, op, VALUES(candidate, best), int_type(b, 1));
  if (!wins.ptr) return false;
  Value position =
      count == 2 ? argument(body.block, 1) : iteration_index(&body, (int)axis);
  if (count == 1 && has_base) position = add(&body, position, last_operand(op));
  linalg_yield(&body,
               VALUES(choose(&body, wins, candidate, best),
                      choose(&body, wins,
                             convert(&body, position, type_of(where)), where)));
  return replace_result(b, op, 0, result(generic, 0)) &&
         replace_result(b, op, 1, result(generic, 1));
}

#include "graph/row_parts.h"

#include "ir/control.h"
#include "ir/extents.h"

typedef struct {
  const Generic* generic;
  int64_t parts;
  int count;  // of the results that are needed
  int results[MAX_REDUCED_RESULTS];
  const Combiner* combiners[MAX_REDUCED_RESULTS];
} Cut;

static Value init_of(const Cut* cut, int i) {
  return operand(cut->generic->op, cut->generic->input_count + cut->results[i]);
}

// An operand's map over `loop_count` loops, after `first` where that is a loop.
static MlirAffineMap extended_map(MlirAffineMap map, int loop_count,
                                  int first) {
  MlirContext context = mlirAffineMapGetContext(map);
  MlirAffineExpr results[MAX_DIMS + 1];
  int count = 0;
  if (first != NO_LOOP) results[count++] = mlirAffineDimExprGet(context, first);
  for (intptr_t i = 0; i < mlirAffineMapGetNumResults(map); i++) {
    results[count++] = mlirAffineMapGetResult(map, i);
  }
  return mlirAffineMapGet(context, loop_count, 0, count, results);
}

Value fusable_fill(Builder* b, Value empty, Value scalar) {
  MlirAffineMap map = mlirAffineMapMultiDimIdentityGet(
      b->context, shape_of(type_of(empty)).rank);
  Builder body;
  Op fill = build_generic(
      b, (GenericSpec){.outputs = VALUES(empty), .maps = &map}, &body);
  linalg_yield(&body, VALUES(scalar));
  return result(fill, 0);
}

static Value identities(Builder* b, const Cut* cut, int i) {
  Extents own = extents_of(b, init_of(cut, i));
  Extents extents = {own.rank + 1,
                     {int_constant(b, index_type(b), cut->parts)}};
  memcpy(extents.dims + 1, own.dims, own.rank * sizeof(Value));
  Shape shape = shape_of(type_of(init_of(cut, i)));
  memmove(shape.dims + 1, shape.dims, shape.rank++ * sizeof(int64_t));
  shape.dims[0] = cut->parts;
  Type element = element_of(type_of(init_of(cut, i)));
  Value identity = identity_of(b, cut->combiners[i], element);
  return fusable_fill(b, sized_empty(b, tensor_type(shape, element), &extents),
                      identity);
}

static void copy_body(Builder* body, const Cut* cut) {
  const Generic* generic = cut->generic;
  PointerMap copies = {0};
  Value yielded[MAX_REDUCED_RESULTS];
  for (int i = 0; i < generic->input_count; i++) {
    map_value(&copies, argument(body_of(generic->op), i),
              argument(body->block, i));
  }
  for (int i = 0; i < cut->count; i++) {
    map_value(&copies, accumulator_for(generic, cut->results[i]),
              argument(body->block, generic->input_count + i));
    yielded[i] = yielded_for(generic, cut->results[i]);
  }
  PointerMap needed = find_needed(generic, (Values){cut->count, yielded});
  FOR_EACH_OP(op, body_of(generic->op)) {
    bool is_needed = false;
    for (int i = 0; i < result_count(op); i++) {
      is_needed |= map_find(&needed, result(op, i).ptr) != NULL;
    }
    if (is_needed) clone_op(body, op, &copies);
  }
  for (int i = 0; i < cut->count; i++) {
    yielded[i] = mapped_value(&copies, yielded[i]);
  }
  linalg_yield(body, (Values){cut->count, yielded});
  map_free(&needed);
  map_free(&copies);
}

static Op reduce_each_part(Builder* b, const Cut* cut) {
  const Generic* generic = cut->generic;
  int inputs = generic->input_count;
  int part = generic->loops.rank;
  ValueArray operands = operands_of(generic->op);
  MlirAffineMap* maps = NEW(MlirAffineMap, operands.count);
  for (int i = 0; i < inputs; i++) {
    maps[i] = extended_map(indexing_map(generic->op, i), part + 1, NO_LOOP);
  }
  for (int i = 0; i < cut->count; i++) {
    operands.items[inputs + i] = identities(b, cut, i);
    maps[inputs + i] = extended_map(
        indexing_map(generic->op, inputs + cut->results[i]), part + 1, part);
  }
  Builder body;
  Op op = build_generic(b,
                        (GenericSpec){{inputs, operands.items},
                                      {cut->count, operands.items + inputs},
                                      maps,
                                      generic->is_reduction},
                        &body);
  copy_body(&body, cut);
  set_attr(op, IN_PARTS_ATTR, mlirUnitAttrGet(b->context));
  free(maps);
  free(operands.items);
  return op;
}

Value combine_parts(Builder* b, const char* combiner, Value parts, Value init) {
  int loop_count = shape_of(type_of(parts)).rank;
  Projection kept = {.rank = loop_count - 1};
  for (int dim = 0; dim < kept.rank; dim++) kept.loop[dim] = dim + 1;
  MlirAffineMap maps[] = {
      mlirAffineMapMultiDimIdentityGet(b->context, loop_count),
      projection_map(b->context, loop_count, kept)};
  bool is_reduction[MAX_DIMS] = {true};
  Builder body;
  Op total = build_generic(
      b, (GenericSpec){VALUES(parts), VALUES(init), maps, is_reduction}, &body);
  linalg_yield(&body, VALUES(binary(&body, combiner, argument(body.block, 1),
                                    argument(body.block, 0))));
  return result(total, 0);
}

bool can_reduce_in_parts(const Generic* reduction, const Combining* combining) {
  for (int i = 0; i < result_count(reduction->op); i++) {
    if (shape_of(type_of(result(reduction->op, i))).rank == MAX_DIMS)
      return false;
  }
  return combining->selection.count == 0 && reduction->loops.rank < MAX_DIMS;
}

Op reduce_in_parts(const Generic* reduction, const Combining* combining,
                   int64_t parts) {
  Cut cut = {.generic = reduction, .parts = parts};
  for (int i = 0; i < result_count(reduction->op); i++) {
    if (!combining->combiners[i]) continue;
    cut.results[cut.count] = i;
    cut.combiners[cut.count++] = combining->combiners[i];
  }
  Builder b = builder_before(reduction->op);
  Op partial = reduce_each_part(&b, &cut);
  for (int i = 0; i < cut.count; i++) {
    mlirValueReplaceAllUsesOfWith(
        result(reduction->op, cut.results[i]),
        combine_parts(&b, cut.combiners[i]->name, result(partial, i),
                      init_of(&cut, i)));
  }
  return partial;
}

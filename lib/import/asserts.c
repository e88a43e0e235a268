// Turns cf.assert into tc.require. A kernel cannot stop the call, so an assert
// in a linalg body becomes a reduction of its condition, which the host reads.
#include "import/regions.h"

static Value truth(Builder* b, Type type) { return int_constant(b, type, -1); }

static void require_assert(Builder* b, Value condition, Attr message) {
  BUILD(b, "tc.require", .operands = VALUES(condition),
        .attrs = ATTRS({"message", message}));
}

Value lift_condition(Op check, Op outer) {
  Value holds = operand(check, 0);
  MlirBlock block = mlirOperationGetBlock(check);
  for (Op parent;
       !same_op(parent = mlirBlockGetParentOperation(block), outer);) {
    Builder b = builder_before(parent);
    parent = carry_through(parent, truth(&b, type_of(holds)));
    Op last = mlirBlockGetTerminator(block);
    int slot = operand_count(last) - 1;
    b = builder_before(last);
    mlirOperationSetOperand(last, slot, both(&b, operand(last, slot), holds));
    if (op_is(parent, "scf.while")) {
      // Only the assert may have ended the loop.
      Op test = terminator_of(parent);
      b = builder_before(test);
      mlirOperationSetOperand(
          test, 0,
          both(&b, operand(test, 0), operand(test, operand_count(test) - 1)));
    }
    holds = result(parent, result_count(parent) - 1);
    block = mlirOperationGetBlock(parent);
  }
  return holds;
}

// What a value in a generic's body is computed from.
typedef struct {
  PointerMap values;  // a set: the body's arguments, and its ops' first results
  bool loops[MAX_DIMS];
  bool has_accumulator;
} Slice;

static bool in_slice(const Slice* slice, Value value) {
  return map_find(&slice->values, value.ptr) != NULL;
}

static bool feeds_slice(const Slice* slice, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    if (in_slice(slice, result(op, i))) return true;
  }
  return false;
}

static void add_operands(Slice* slice, Op root) {
  OpArray ops = collect_ops(root, NULL);
  PUSH(ops, root);
  for (int i = 0; i < ops.count; i++) {
    for (int j = 0; j < operand_count(ops.items[i]); j++) {
      map_insert(&slice->values, operand(ops.items[i], j).ptr);
    }
  }
  free(ops.items);
}

static bool map_uses_loop(MlirAffineMap map, int loop) {
  for (int i = 0; i < mlirAffineMapGetNumResults(map); i++) {
    if (mlirAffineExprIsFunctionOfDim(mlirAffineMapGetResult(map, i), loop)) {
      return true;
    }
  }
  return false;
}

static Slice slice_of(const Generic* generic, Value value) {
  Slice slice = {0};
  map_insert(&slice.values, value.ptr);
  MlirBlock body = body_of(generic->op);
  OpArray ops = ops_in(body);
  for (int i = ops.count - 1; i >= 0; i--) {
    Op op = ops.items[i];
    if (!feeds_slice(&slice, op)) continue;
    add_operands(&slice, op);
    if (op_is(op, "linalg.index")) slice.loops[indexed_loop(op)] = true;
  }
  free(ops.items);
  Projection unused;
  for (int i = 0; i < argument_count(body); i++) {
    if (!in_slice(&slice, argument(body, i))) continue;
    slice.has_accumulator |=
        i >= generic->input_count &&
        (generic->has_reduction || !match_one_to_one(generic, i, &unused));
    for (int loop = 0; loop < generic->loops.rank; loop++) {
      slice.loops[loop] |= map_uses_loop(indexing_map(generic->op, i), loop);
    }
  }
  return slice;
}

static Value loop_extent(Builder* b, Op generic, int loop) {
  LoopSource source = loop_source(generic, loop);
  return extent_of(b, source.tensor, source.dim);
}

// A generic under construction, over some of another's loops.
typedef struct {
  int loop_count;
  MlirAffineExpr loops[MAX_DIMS];  // what stands for each of the other's
  ValueArray inputs;
  ARRAY(MlirAffineMap) maps;
} Check;

static MlirAffineMap renumbered(const Check* check, MlirAffineMap map) {
  MlirAffineMap loops = mlirAffineMapGet(
      mlirAffineMapGetContext(map), check->loop_count, 0,
      mlirAffineMapGetNumDims(map), (MlirAffineExpr*)check->loops);
  MlirAffineExpr results[MAX_DIMS];
  int count = (int)mlirAffineMapGetNumResults(map);
  for (int i = 0; i < count; i++) {
    results[i] = mlirAffineExprCompose(mlirAffineMapGetResult(map, i), loops);
  }
  return mlirAffineMapGet(mlirAffineMapGetContext(map), check->loop_count, 0,
                          count, results);
}

static bool gives_extent(const Check* check, MlirAffineExpr loop) {
  for (int i = 0; i < check->maps.count; i++) {
    MlirAffineMap map = check->maps.items[i];
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      if (mlirAffineExprEqual(mlirAffineMapGetResult(map, dim), loop)) {
        return true;
      }
    }
  }
  return false;
}

// The operands that the slice reads, then one that is never read for each loop
// whose extent those do not give.
static Check plan_check(Builder* b, const Generic* generic,
                        const Slice* slice) {
  Op op = generic->op;
  Check check = {0};
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    check.loops[loop] =
        slice->loops[loop]
            ? mlirAffineDimExprGet(b->context, check.loop_count++)
            : mlirAffineConstantExprGet(b->context, 0);
  }
  for (int i = 0; i < operand_count(op); i++) {
    if (!in_slice(slice, argument(body_of(op), i))) continue;
    PUSH(check.inputs, operand(op, i));
    PUSH(check.maps, renumbered(&check, indexing_map(op, i)));
  }
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    if (!slice->loops[loop] || gives_extent(&check, check.loops[loop]))
      continue;
    Extents extents = {1, {loop_extent(b, op, loop)}};
    PUSH(check.inputs,
         sized_empty(b, tensor_type(shape_with(&extents), int_type(b, 8)),
                     &extents));
    PUSH(check.maps, mlirAffineMapGet(b->context, check.loop_count, 0, 1,
                                      &check.loops[loop]));
  }
  return check;
}

// Begins a generic that reduces all its loops to one `type`. Frees `check`'s
// lists.
static Op begin_conjunction(Builder* b, Check* check, Type type,
                            Builder* body) {
  bool is_reduction[MAX_DIMS];
  memset(is_reduction, true, sizeof is_reduction);
  PUSH(check->maps,
       mlirAffineMapZeroResultGet(b->context, check->loop_count, 0));
  Value all = as_tensor(b, truth(b, type));
  Op op = build_generic(b,
                        (GenericSpec){VALUES_IN(check->inputs), VALUES(all),
                                      check->maps.items, is_reduction},
                        body);
  free(check->inputs.items);
  free(check->maps.items);
  return op;
}

static void yield_conjunction(Builder* body, ValueArray others, Value term) {
  Value all = argument(body->block, argument_count(body->block) - 1);
  PUSH(others, both(body, all, term));
  linalg_yield(body, VALUES_IN(others));
  free(others.items);
}

static Value end_conjunction(Builder* b, Op op, Builder* body, Value term) {
  yield_conjunction(body, (ValueArray){0}, term);
  return BUILD_VALUE(b, type_of(term), "tensor.extract",
                     .operands = VALUES(result(op, 0)));
}

static Value reduce_slice(Builder* b, const Generic* generic,
                          const Slice* slice, Value holds) {
  Check check = plan_check(b, generic, slice);
  Builder body;
  Op reduction = begin_conjunction(b, &check, type_of(holds), &body);
  MlirBlock original = body_of(generic->op);
  PointerMap copies = {0};
  for (int i = 0, next = 0; i < argument_count(original); i++) {
    if (!in_slice(slice, argument(original, i))) continue;
    map_value(&copies, argument(original, i), argument(body.block, next++));
  }
  FOR_EACH_OP(op, original) {
    if (!feeds_slice(slice, op)) continue;
    Op copy = clone_op(&body, op, &copies);
    if (!op_is(op, "linalg.index")) continue;
    intptr_t loop = mlirAffineDimExprGetPosition(check.loops[indexed_loop(op)]);
    set_attr(copy, "dim", i64_attr(b->context, loop));
  }
  holds = end_conjunction(b, reduction, &body, mapped_value(&copies, holds));
  map_free(&copies);
  return holds;
}

// The condition depends on what earlier iterations left, so the whole op runs
// once more, with a flag beside each element of its first result.
static Value reduce_with_results(Builder* b, const Generic* generic,
                                 Value holds) {
  Op op = generic->op;
  int count = operand_count(op);
  ValueArray operands = operands_of(op);
  Value flags = fill_tensor(
      b, empty_like(b, operands.items[generic->input_count], type_of(holds)),
      truth(b, type_of(holds)));
  PUSH(operands, flags);
  MlirAffineMap* maps = NEW(MlirAffineMap, count + 1);
  for (int i = 0; i <= count; i++) {
    maps[i] = indexing_map(op, i < count ? i : generic->input_count);
  }
  GenericSpec spec = {
      {generic->input_count, operands.items},
      {result_count(op) + 1, operands.items + generic->input_count},
      maps,
      generic->is_reduction};
  Builder body;
  flags = result(build_generic(b, spec, &body), result_count(op));
  free(operands.items);
  free(maps);

  PointerMap copies = {0};
  for (int i = 0; i < count; i++) {
    map_value(&copies, argument(body_of(op), i), argument(body.block, i));
  }
  Op last = {0};
  FOR_EACH_OP(each, body_of(op)) { last = clone_op(&body, each, &copies); }
  yield_conjunction(&body, operands_of(last), mapped_value(&copies, holds));
  mlirOperationDestroy(last);
  map_free(&copies);

  Check check = {.loop_count = shape_of(type_of(flags)).rank};
  PUSH(check.inputs, flags);
  PUSH(check.maps,
       mlirAffineMapMultiDimIdentityGet(b->context, check.loop_count));
  Op reduction = begin_conjunction(b, &check, type_of(holds), &body);
  return end_conjunction(b, reduction, &body, argument(body.block, 0));
}

// The bits of `holds` that are set in each iteration, as a scalar on the host.
static Value holds_everywhere(Builder* b, const Generic* generic, Value holds) {
  Slice slice = slice_of(generic, holds);
  if (slice.has_accumulator) {
    holds = reduce_with_results(b, generic, holds);
  } else if (defined_inside(holds, generic->op)) {
    holds = reduce_slice(b, generic, &slice, holds);
  }
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    if (slice.loops[loop] || generic->loops.dims[loop] > 0) continue;
    Value is_empty =
        compare_const(b, EQUAL, loop_extent(b, generic->op, loop), 0);
    holds = choose(b, is_empty, truth(b, type_of(holds)), holds);
  }
  map_free(&slice.values);
  return holds;
}

static bool is_under_scf_only(Op op, Op outer) {
  do {
    op = parent_op(op);
  } while (op_in_dialect(op, "scf"));
  return same_op(op, outer);
}

// Takes the asserts out of the body, each with a condition in the body's own
// block. The caller destroys them, and frees the items.
static OpArray detach_asserts(Op generic) {
  OpArray asserts = collect_ops(generic, "cf.assert");
  int count = 0;
  for (int i = 0; i < asserts.count; i++) {
    Op check = asserts.items[i];
    if (!is_under_scf_only(check, generic)) continue;
    mlirOperationSetOperand(check, 0, lift_condition(check, generic));
    mlirOperationRemoveFromParent(check);
    asserts.items[count++] = check;
  }
  asserts.count = count;
  return asserts;
}

// A bit for each condition, so that one pass over the operands checks them all.
static Value pack_conditions(Op generic, const Op* asserts, int count) {
  Builder b = builder_before(terminator_of(generic));
  Type type = int_type(&b, 32);
  Value bits = truth(&b, type);
  for (int i = 0; i < count; i++) {
    bits = both(&b, bits,
                choose(&b, operand(asserts[i], 0), truth(&b, type),
                       int_constant(&b, type, ~(1 << i))));
  }
  return bits;
}

static void require_together(const Generic* generic, const Op* asserts,
                             int count) {
  Builder b = builder_before(generic->op);
  b.loc = location_of(asserts[0]);
  Value bits = holds_everywhere(
      &b, generic,
      count == 1 ? operand(asserts[0], 0)
                 : pack_conditions(generic->op, asserts, count));
  for (int i = 0; i < count; i++) {
    b.loc = location_of(asserts[i]);
    Value holds = count == 1
                      ? bits
                      : convert(&b,
                                binary(&b, "arith.shrui", bits,
                                       int_constant(&b, type_of(bits), i)),
                                int_type(&b, 1));
    require_assert(&b, holds, get_attr(asserts[i], "msg"));
    mlirOperationDestroy(asserts[i]);
  }
}

static void split_off_asserts(Op op) {
  Generic generic;
  if (mlirAffineMapGetNumDims(structured_map(op, 0)) > MAX_DIMS ||
      !match_generic(op = generalize(op), &generic)) {
    return;
  }
  OpArray asserts = detach_asserts(op);
  enum { MAX_TOGETHER = 31 };
  for (int i = 0; i < asserts.count; i += MAX_TOGETHER) {
    require_together(&generic, asserts.items + i,
                     (int)min64(MAX_TOGETHER, asserts.count - i));
  }
  free(asserts.items);
  erase_unused_ops(body_of(op));
  if (result_count(op) == 0 && !has_effects(op)) mlirOperationDestroy(op);
}

void convert_asserts(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (op_is(op, "cf.assert")) {
      Builder b = builder_before(op);
      require_assert(&b, operand(op, 0), get_attr(op, "msg"));
      mlirOperationDestroy(op);
    } else if (is_structured(op) && operand_count(op) > 0 && has_effects(op)) {
      split_off_asserts(op);
    }
  }
}

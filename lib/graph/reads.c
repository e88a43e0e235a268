// Settles how each generic reads memory that its indexing maps cannot reach
// evenly. A map that divides becomes a tensor.extract, so that the op can fuse
// and run in parallel; and an extract from a slice, broadcast or fill reads
// what that copies, so that a roll or a padded crop makes one pass.
#include "graph/reads.h"

#include "emit/window.h"
#include "graph/graph.h"
#include "ir/extents.h"
#include "passes.h"

// A copy that strides further along its rows is better made by itself.
enum { MAX_INLINED_STRIDE = 4, MAX_INLINED_OPS = 64 };

// lower-affine turns this into arithmetic.
static Value apply_expression(Builder* b, MlirAffineExpr expr, Values loops) {
  MlirAffineMap map = mlirAffineMapGet(b->context, loops.count, 0, 1, &expr);
  return BUILD_VALUE(b, index_type(b), "affine.apply", .operands = loops,
                     .attrs = ATTRS({"map", mlirAffineMapAttrGet(map)}));
}

// The element of an operand at these values of the generic's loops. `last`, if
// not null, bounds the indices.
static Value read_operand(Builder* b, Op generic, int index, Values loops,
                          const Extents* last) {
  Value tensor = operand(generic, index);
  if (!is_tensor(tensor)) return tensor;
  MlirAffineMap map = indexing_map(generic, index);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    at[dim] = apply_expression(b, mlirAffineMapGetResult(map, dim), loops);
    if (last) at[dim] = minimum(b, max_const(b, at[dim], 0), last->dims[dim]);
  }
  return element_at(b, tensor, at);
}

// The operand stays, unread, since it may be what gives a loop its extent.
static void unmap_input(const Generic* generic, int input) {
  Op op = generic->op;
  Builder b = builder_before(mlirBlockGetFirstOperation(body_of(op)));
  Value loops[MAX_DIMS];
  int rank = generic->loops.rank;
  for (int i = 0; i < rank; i++) loops[i] = iteration_index(&b, i);
  mlirValueReplaceAllUsesOfWith(
      argument(body_of(op), input),
      read_operand(&b, op, input, (Values){rank, loops}, NULL));

  MlirAffineMap map = indexing_map(op, input);
  Projection kept = {.rank = (int)mlirAffineMapGetNumResults(map)};
  for (int dim = 0; dim < kept.rank; dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    kept.loop[dim] = mlirAffineExprIsADim(expr)
                         ? (int)mlirAffineDimExprGetPosition(expr)
                         : NO_LOOP;
  }
  set_indexing_map(op, input, projection_map(b.context, rank, kept));
}

static bool unmap_divisions(const Generic* generic) {
  Coordinates loops = axis_coordinates(generic->loops);
  bool changed = false;
  for (int i = 0; i < generic->input_count; i++) {
    Coordinates element;
    if (apply_map(indexing_map(generic->op, i), &loops, &element)) continue;
    unmap_input(generic, i);
    changed = true;
  }
  return changed;
}

static bool keeps_rows(const Generic* copy, int input) {
  Projection written;
  match_projection(copy, copy->input_count, &written);
  int inner = written.rank - 1;
  while (inner >= 0 && written.loop[inner] == NO_LOOP) inner--;
  if (inner < 0) return true;
  Coordinates loops = axis_coordinates(copy->loops);
  Coordinates element = operand_coordinates(copy, input, &loops);
  Offset offset = row_major_offset(type_of(operand(copy->op, input)), &element);
  Size stride = axis_stride(&offset, written.loop[inner]);
  return is_known(stride) && llabs(stride.factor) <= MAX_INLINED_STRIDE;
}

// Whether the op only picks an element: by a map, or by an extract at indices
// that it works out from its position.
static bool is_copy(const Generic* generic) {
  if (generic->has_reduction || result_count(generic->op) != 1 ||
      !is_fusable(generic)) {
    return false;
  }
  Value yielded = operand(terminator_of(generic->op), 0);
  MlirBlock body = body_of(generic->op);
  for (int i = 0; i < argument_count(body); i++) {
    if (has_uses(argument(body, i)) &&
        (!same_value(argument(body, i), yielded) || !keeps_rows(generic, i))) {
      return false;
    }
  }
  int count = 0;
  FOR_EACH_OP(op, body) {
    if (result_count(op) == 0) continue;
    Value made = result(op, 0);
    bool is_allowed = op_is(op, "tensor.extract")
                          ? same_value(made, yielded)
                          : mlirTypeIsAIndex(type_of(made));
    if (!is_allowed || ++count > MAX_INLINED_OPS) return false;
  }
  return true;
}

Value inline_body(Builder* b, Op generic, const Value* loops,
                  PointerMap* values) {
  Op yield = terminator_of(generic);
  FOR_EACH_OP(op, body_of(generic)) {
    if (op_is(op, "linalg.index")) {
      map_value(values, result(op, 0), loops[indexed_loop(op)]);
    } else if (!same_op(op, yield)) {
      clone_op(b, op, values);
    }
  }
  Value yielded = mapped_value(values, operand(yield, 0));
  map_free(values);
  return yielded;
}

void inline_copy(Op reader, Op extract, const Generic* copy) {
  Builder b = builder_before(extract);
  Projection written;
  match_projection(copy, copy->input_count, &written);
  Value loops[MAX_DIMS];
  for (int i = 0; i < copy->loops.rank; i++)
    loops[i] = zero(&b, index_type(&b));
  for (int dim = 0; dim < written.rank; dim++) {
    if (written.loop[dim] == NO_LOOP) continue;
    loops[written.loop[dim]] = operand(extract, 1 + dim);
  }
  PointerMap values = {0};
  MlirBlock body = body_of(copy->op);
  for (int i = 0; i < argument_count(body); i++) {
    if (!has_uses(argument(body, i))) continue;
    // An empty copy is still read at 0, which its map may take anywhere.
    bool may_be_empty = !is_static(type_of(result(copy->op, 0)));
    Builder host = builder_before(reader);
    Extents last = {0};
    if (may_be_empty) last = last_indices(&host, operand(copy->op, i));
    map_value(&values, argument(body, i),
              read_operand(&b, copy->op, i, (Values){copy->loops.rank, loops},
                           may_be_empty ? &last : NULL));
  }
  replace_op(extract, inline_body(&b, copy->op, loops, &values));
}

// A window reads a pad's source by PADDING_ATTR, and not by the pad's body.
static bool inline_copies(Op reader) {
  if (pads_only_windows(reader)) return false;
  bool changed = false;
  FOR_EACH_OP(op, body_of(reader)) {
    Generic copy;
    if (op_is(op, "tensor.extract") &&
        match_generic(defining_op(operand(op, 0)), &copy) && is_copy(&copy)) {
      inline_copy(reader, op, &copy);
      mlirOperationRemoveAttributeByName(reader, string_ref(PADDING_ATTR));
      changed = true;
    }
  }
  return changed;
}

static bool run(Op module, RunningPass* pass) {
  OpArray ops = collect_ops(module, "linalg.generic");
  bool changed = false;
  for (int i = 0; i < ops.count; i++) {
    Generic generic;
    if (!match_generic(ops.items[i], &generic)) continue;
    changed |= unmap_divisions(&generic);
    changed |= inline_copies(generic.op);
  }
  free(ops.items);
  return !changed || bridge_run_nested(pass, module, "lower-affine");
}

const PassDefinition direct_reads_pass = {
    .name = "tc-direct-reads",
    .summary = "Extract where maps divide, and from the sources of copies",
    .run = run,
    .dialects = "affine arith tensor"};

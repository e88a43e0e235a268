// Where only one index of a dimension is ever read, computes only that. A
// classifier reads one token, and so needs no other from most of its last
// layer.
#include "graph/fold.h"
#include "graph/graph.h"
#include "graph/split_loops.h"
#include "ir/extents.h"
#include "passes.h"

enum { NOT_YET_READ = -1 };

static int dim_of_loop(const Generic* generic, int result_index, int loop) {
  Projection written;
  match_projection(generic, generic->input_count + result_index, &written);
  int dim = 0;
  while (written.loop[dim] != loop) dim++;
  return dim;
}

static bool reads_one_index(MlirOpOperand use, int dim, int64_t* index) {
  Generic user;
  int input = (int)mlirOpOperandGetOperandNumber(use);
  if (!match_generic(mlirOpOperandGetOwner(use), &user) ||
      input >= user.input_count || !has_free_loops(&user)) {
    return false;
  }
  Coordinates loops = axis_coordinates(user.loops);
  Index read = operand_coordinates(&user, input, &loops).dims[dim];
  for (int loop = 0; loop < loops.rank; loop++) {
    if (read.per_axis[loop] != 0) return false;
  }
  if (*index == NOT_YET_READ) *index = read.constant;
  return *index == read.constant;
}

// A part of a contraction's weight would not be packed.
static bool can_fix(const Generic* generic, int loop) {
  for (int i = 0; i < operand_count(generic->op); i++) {
    MlirAffineMap map = indexing_map(generic->op, i);
    Value tensor = operand(generic->op, i);
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (mlirAffineExprIsFunctionOfDim(expr, loop) &&
          (!mlirAffineExprIsADim(expr) ||
           shape_of(type_of(tensor)).dims[dim] == DYNAMIC ||
           (generic->has_reduction && is_prepared(tensor)))) {
        return false;
      }
    }
  }
  return true;
}

static bool match_only_index(const Generic* generic, int loop, int64_t* out) {
  if (generic->is_reduction[loop] || generic->loops.dims[loop] <= 1) {
    return false;
  }
  *out = NOT_YET_READ;
  for (int i = 0; i < result_count(generic->op); i++) {
    FOR_EACH_USE(use, result(generic->op, i)) {
      if (!reads_one_index(use, dim_of_loop(generic, i, loop), out))
        return false;
    }
  }
  return *out >= 0 && *out < generic->loops.dims[loop] &&
         can_fix(generic, loop);
}

static MlirAffineMap with_index(MlirAffineMap map, int dim, int64_t index) {
  MlirContext context = mlirAffineMapGetContext(map);
  MlirAffineExpr results[MAX_DIMS];
  intptr_t rank = mlirAffineMapGetNumResults(map);
  for (int i = 0; i < rank; i++) {
    results[i] = i == dim ? mlirAffineConstantExprGet(context, index)
                          : mlirAffineMapGetResult(map, i);
  }
  return mlirAffineMapGet(context, mlirAffineMapGetNumDims(map), 0, rank,
                          results);
}

static Value slice_at(Builder* b, Value tensor, int dim, int64_t index) {
  Extents extents = extents_of(b, tensor);
  Shape shape = shape_of(type_of(tensor));
  shape.dims[dim] = 1;
  Value empty =
      sized_empty(b, tensor_type(shape, element_of(type_of(tensor))), &extents);
  if (op_is(defining_op(tensor), "tensor.empty")) return empty;
  MlirAffineMap same = mlirAffineMapMultiDimIdentityGet(b->context, shape.rank);
  MlirAffineMap maps[] = {with_index(same, dim, index), same};
  Generic copy;
  Op op = build_copy(b, tensor, empty, maps);
  match_generic(op, &copy);
  simplify_reads(&copy);
  return result(op, 0);
}

static void compute_only(Generic* generic, int loop, int64_t index) {
  Op op = generic->op;
  Builder b = builder_before(op);
  for (int i = 0; i < result_count(op); i++) {
    int output = generic->input_count + i;
    int dim = dim_of_loop(generic, i, loop);
    FOR_EACH_USE(use, result(op, i)) {
      Op user = mlirOpOperandGetOwner(use);
      int input = (int)mlirOpOperandGetOperandNumber(use);
      set_indexing_map(user, input,
                       with_index(indexing_map(user, input), dim, 0));
    }
    Value init = slice_at(&b, operand(op, output), dim, index);
    mlirOperationSetOperand(op, output, init);
    mlirValueSetType(result(op, i), type_of(init));
    set_indexing_map(op, output, with_index(indexing_map(op, output), dim, 0));
  }
  fix_loop(generic, loop, index);
}

static void narrow_in(MlirBlock block) {
  OpArray ops = ops_in(block);
  for (int i = ops.count - 1; i >= 0; i--) {
    Generic generic;
    if (!match_generic(ops.items[i], &generic) || !has_free_loops(&generic)) {
      continue;
    }
    for (int loop = generic.loops.rank - 1; loop >= 0; loop--) {
      int64_t index = 0;
      if (match_only_index(&generic, loop, &index)) {
        compute_only(&generic, loop, index);
      }
    }
  }
  free(ops.items);
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, narrow_in);
}

const PassDefinition skip_unread_pass = {
    .name = "tc-skip-unread",
    .summary = "Compute only the one index of a dimension that is read",
    .run = run,
    .dialects = "arith linalg tensor"};

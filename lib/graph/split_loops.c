#include "graph/split_loops.h"

#include "emit/window.h"
#include "graph/fold.h"
#include "graph/graph.h"
#include "ir/control.h"
#include "ir/extents.h"

static int width_of(Parts parts) { return parts.count > 1 ? parts.count : 1; }

static int64_t static_extent(const Product* part) {
  return part->count > 0 ? DYNAMIC : part->factor;
}

static int loop_of(MlirAffineExpr expr) {
  return mlirAffineExprIsADim(expr) ? (int)mlirAffineDimExprGetPosition(expr)
                                    : NO_LOOP;
}

bool has_free_loops(const Generic* generic) {
  Window window;
  return is_fusable(generic) && !get_attr(generic->op, PADDING_ATTR).ptr &&
         !match_window(generic, &window);
}

static bool is_static_from(Parts parts, int first) {
  for (int i = first; i < parts.count; i++) {
    if (parts.items[i].count > 0) return false;
  }
  return true;
}

// A dimension that is no single loop stays whole, and needs constant strides.
static bool can_split_operand(Op op, int index, const Parts* loops) {
  MlirAffineMap map = indexing_map(op, index);
  Shape shape = shape_of(type_of(operand(op, index)));
  int rank = 0;
  for (int dim = 0; dim < shape.rank; dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    rank += loop_of(expr) == NO_LOOP ? 1 : width_of(loops[loop_of(expr)]);
    for (int loop = 0; loop < mlirAffineMapGetNumDims(map); loop++) {
      if (loops[loop].count < 2 || !mlirAffineExprIsFunctionOfDim(expr, loop))
        continue;
      bool fits = loop_of(expr) == NO_LOOP ? is_static_from(loops[loop], 1)
                                           : is_static_from(loops[loop], 0) ==
                                                 (shape.dims[dim] != DYNAMIC);
      if (!fits) return false;
    }
  }
  return rank <= MAX_SPLIT_RANK;
}

bool plan_split(const Generic* generic, int operand_index, const Parts* dims,
                Parts loops[MAX_DIMS]) {
  Op op = generic->op;
  MlirAffineMap map = indexing_map(op, operand_index);
  memset(loops, 0, MAX_DIMS * sizeof *loops);
  int rank = generic->loops.rank;
  for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    if (dims[dim].count < 2) continue;
    int loop = loop_of(mlirAffineMapGetResult(map, dim));
    if (loop == NO_LOOP || loops[loop].count > 0) return false;
    loops[loop] = dims[dim];
    rank += dims[dim].count - 1;
  }
  // An argmax or a gather would lose the position that its emitter knows.
  FOR_EACH_OP(nested, body_of(op)) {
    if (op_is(nested, "linalg.index") && loops[indexed_loop(nested)].count > 0)
      return false;
  }
  bool can = rank > generic->loops.rank && rank <= MAX_SPLIT_RANK;
  for (int i = 0; can && i < operand_count(op); i++) {
    can = can_split_operand(op, i, loops);
  }
  return can;
}

// Loop `old` becomes those from begin[old] up to begin[old + 1]. Where that is
// none, its index becomes `fixed`.
static void renumber_loops(const Generic* generic, const int* begin,
                           int64_t fixed) {
  Op op = generic->op;
  Attr old_iterators = get_attr(op, "iterator_types");
  Attr iterators[MAX_DIMS];
  for (int old = 0; old < generic->loops.rank; old++) {
    for (int loop = begin[old]; loop < begin[old + 1]; loop++) {
      iterators[loop] = mlirArrayAttrGetElement(old_iterators, old);
    }
  }
  set_attr(
      op, "iterator_types",
      mlirArrayAttrGet(context_of(op), begin[generic->loops.rank], iterators));
  FOR_EACH_OP(nested, body_of(op)) {
    if (!op_is(nested, "linalg.index")) continue;
    int old = indexed_loop(nested);
    if (begin[old] < begin[old + 1]) {
      set_attr(nested, "dim", i64_attr(context_of(op), begin[old]));
    } else {
      Builder b = builder_before(nested);
      replace_op(nested, int_constant(&b, index_type(&b), fixed));
    }
  }
}

// The old loops in terms of the new. `loops` may be null where none is split.
static MlirAffineMap old_loops(const Generic* generic, const int* begin,
                               const Parts* loops, int64_t fixed) {
  MlirContext context = context_of(generic->op);
  MlirAffineExpr sums[MAX_DIMS];
  for (int old = 0; old < generic->loops.rank; old++) {
    sums[old] = mlirAffineConstantExprGet(
        context, begin[old] == begin[old + 1] ? fixed : 0);
    for (int loop = begin[old]; loop < begin[old + 1]; loop++) {
      if (loop > begin[old]) {
        int64_t extent = loops[old].items[loop - begin[old]].factor;
        sums[old] = mlirAffineMulExprGet(
            sums[old], mlirAffineConstantExprGet(context, extent));
      }
      sums[old] =
          mlirAffineAddExprGet(sums[old], mlirAffineDimExprGet(context, loop));
    }
  }
  return mlirAffineMapGet(context, begin[generic->loops.rank], 0,
                          generic->loops.rank, sums);
}

static Value expand(Builder* b, Value tensor, const Parts* dims) {
  Shape shape = shape_of(type_of(tensor));
  Shape split = {0};
  Extents extents = {0};
  int widths[MAX_DIMS];
  for (int dim = 0; dim < shape.rank; dim++) {
    widths[dim] = width_of(dims[dim]);
    for (int i = 0; i < widths[dim]; i++, split.rank++) {
      bool is_whole = widths[dim] == 1;
      split.dims[split.rank] =
          is_whole ? shape.dims[dim] : static_extent(&dims[dim].items[i]);
      if (split.dims[split.rank] != DYNAMIC) continue;
      extents.dims[split.rank] = is_whole
                                     ? extent_of(b, tensor, dim)
                                     : build_product(b, &dims[dim].items[i]);
    }
  }
  if (split.rank == shape.rank) return tensor;
  Type type = tensor_type(split, element_of(type_of(tensor)));
  return op_is(defining_op(tensor), "tensor.empty")
             ? sized_empty(b, type, &extents)
             : expand_dims(b, tensor, type, widths, &extents);
}

// Leaves the results in their new shape.
static void split_operands(Generic* generic, const Parts* loops) {
  Op op = generic->op;
  Builder b = builder_before(op);
  int begin[MAX_DIMS + 1] = {0};
  for (int old = 0; old < generic->loops.rank; old++) {
    begin[old + 1] = begin[old] + width_of(loops[old]);
  }
  MlirAffineMap joined = old_loops(generic, begin, loops, 0);
  for (int i = 0; i < operand_count(op); i++) {
    MlirAffineMap map = indexing_map(op, i);
    MlirAffineExpr results[MAX_DIMS];
    Parts dims[MAX_DIMS] = {0};
    int rank = 0;
    for (int dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      int old = loop_of(expr);
      if (old == NO_LOOP) {
        results[rank++] = mlirAffineExprCompose(expr, joined);
        continue;
      }
      dims[dim] = loops[old];
      for (int loop = begin[old]; loop < begin[old + 1]; loop++) {
        results[rank++] = mlirAffineDimExprGet(b.context, loop);
      }
    }
    set_indexing_map(op, i,
                     mlirAffineMapGet(b.context, begin[generic->loops.rank], 0,
                                      rank, results));
    if (rank == mlirAffineMapGetNumResults(map)) continue;
    mlirOperationSetOperand(op, i, split_dims(&b, operand(op, i), dims));
    if (i >= generic->input_count) {
      mlirValueSetType(result(op, i - generic->input_count),
                       type_of(operand(op, i)));
    }
  }
  renumber_loops(generic, begin, 0);
  match_generic(op, generic);
}

bool plan_split_copy(Value tensor, const Parts* dims, Generic* copy,
                     Parts loops[MAX_DIMS]) {
  return match_generic(defining_op(tensor), copy) &&
         result_count(copy->op) == 1 && is_free_to_repeat(copy) &&
         plan_split(copy, copy->input_count, dims, loops);
}

Value split_dims(Builder* b, Value tensor, const Parts* dims) {
  Generic copy;
  Parts loops[MAX_DIMS];
  if (!plan_split_copy(tensor, dims, &copy, loops)) {
    return expand(b, tensor, dims);
  }
  copy.op = mlirOperationClone(copy.op);
  insert_op(b, copy.op);
  split_operands(&copy, loops);
  simplify_reads(&copy);
  return result(copy.op, 0);
}

void split_loops(Generic* generic, const Parts* loops) {
  Op op = generic->op;
  struct {
    Type type;
    MlirAffineMap map;
  }* before = allocate(result_count(op), sizeof *before);
  for (int i = 0; i < result_count(op); i++) {
    before[i].type = type_of(result(op, i));
    before[i].map = indexing_map(op, generic->input_count + i);
  }
  split_operands(generic, loops);
  Builder b = builder_before(mlirOperationGetNextInBlock(op));
  b.loc = location_of(op);
  for (int i = 0; i < result_count(op); i++) {
    Value made = result(op, i);
    if (same_type(type_of(made), before[i].type) || !has_uses(made)) continue;
    int widths[MAX_DIMS];
    for (int dim = 0; dim < shape_of(before[i].type).rank; dim++) {
      int old = loop_of(mlirAffineMapGetResult(before[i].map, dim));
      widths[dim] = old == NO_LOOP ? 1 : width_of(loops[old]);
    }
    Op collapse = defining_op(collapse_dims(&b, made, before[i].type, widths));
    mlirValueReplaceAllUsesExcept(made, result(collapse, 0), 1, &collapse);
  }
  free(before);
}

static void drop_loops(const Generic* generic, const int* begin,
                       int64_t fixed) {
  Op op = generic->op;
  MlirAffineMap joined = old_loops(generic, begin, NULL, fixed);
  for (int i = 0; i < operand_count(op); i++) {
    set_indexing_map(op, i, compose_maps(indexing_map(op, i), joined));
  }
  renumber_loops(generic, begin, fixed);
}

void fix_loop(Generic* generic, int loop, int64_t index) {
  int begin[MAX_DIMS + 1] = {0};
  for (int old = 0; old < generic->loops.rank; old++) {
    begin[old + 1] = begin[old] + (old != loop);
  }
  drop_loops(generic, begin, index);
  match_generic(generic->op, generic);
}

// linalg takes a loop's extent from an operand that it indexes alone.
static unsigned indexed_loops(MlirAffineMap map) {
  unsigned loops = 0;
  for (intptr_t dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    int loop = loop_of(mlirAffineMapGetResult(map, dim));
    if (loop != NO_LOOP) loops |= 1U << loop;
  }
  return loops;
}

static unsigned mixed_loops(MlirAffineMap map) {
  unsigned loops = 0;
  for (intptr_t dim = 0; dim < mlirAffineMapGetNumResults(map); dim++) {
    for (int loop = 0; loop < mlirAffineMapGetNumDims(map); loop++) {
      MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
      if (!mlirAffineExprIsADim(expr) &&
          mlirAffineExprIsFunctionOfDim(expr, loop)) {
        loops |= 1U << loop;
      }
    }
  }
  return loops;
}

bool replace_input(Generic* generic, int input, Value tensor,
                   MlirAffineMap map) {
  Op op = generic->op;
  unsigned indexed = 0;
  // A sum with a loop of extent 1 is how a map reads the start of a dimension.
  unsigned needed = 0;
  for (int i = 0; i < operand_count(op); i++) {
    indexed |= indexed_loops(i == input ? map : indexing_map(op, i));
    needed |= mixed_loops(i == input ? map : indexing_map(op, i));
  }
  int rank = generic->loops.rank;
  int begin[MAX_DIMS + 1] = {0};
  for (int loop = 0; loop < rank; loop++) {
    int stays = (int)(indexed >> loop & 1);
    if (!stays && (generic->loops.dims[loop] != 1 || needed >> loop & 1)) {
      return false;
    }
    begin[loop + 1] = begin[loop] + stays;
  }
  mlirOperationSetOperand(op, input, tensor);
  set_indexing_map(op, input, map);
  if (begin[rank] < rank) drop_loops(generic, begin, 0);
  match_generic(op, generic);
  return true;
}

// Makes one kernel of a reduction and all that walks the same rows with it.
// Working forwards, it takes in ops until one that it cannot take needs a
// result, and then the producers that nothing else reads.
#include "emit/contraction.h"
#include "emit/row_config.h"
#include "graph/graph.h"
#include "graph/row_axes.h"
#include "graph/row_parts.h"
#include "graph/softmax.h"
#include "ir/extents.h"
#include "passes.h"

// How many unrelated ops are looked past.
enum { MAX_SKIPPED_OPS = 256 };
enum { MAX_EPILOGUE_DEPTH = 8 };

typedef struct {
  Placement placement;
  MlirBlock block;
  int reducer_count;
  Op last;  // of the ops that depend on a reduction
} Fusion;

// Whether the map adds a reduction loop to another, as a convolution's does.
static bool slides(const Generic* generic, int input) {
  Coordinates loops = axis_coordinates(generic->loops);
  Coordinates element = operand_coordinates(generic, input, &loops);
  for (int dim = 0; dim < element.rank; dim++) {
    bool moves[2] = {false, false};
    for (int loop = 0; loop < loops.rank; loop++) {
      moves[generic->is_reduction[loop]] |= element.dims[dim].per_axis[loop];
    }
    if (moves[false] && moves[true]) return true;
  }
  return false;
}

// Whether a contraction's emitter could use one load in several sums.
static bool reuses_terms(const Generic* generic) {
  if (!is_contraction(generic)) return false;
  Contraction c = view_contraction(generic);
  unsigned reduced = 0;
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    reduced |= (unsigned)generic->is_reduction[loop] << loop;
  }
  return (c.lhs.axes & reduced) && (c.rhs.axes & reduced) &&
         !(size_is(c.m, 1) && size_is(c.n, 1));
}

static bool match_row_reduction(const Generic* generic, Combining* out) {
  bool has_terms = false;
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    if (generic->loops.dims[loop] == 0) return false;
    has_terms |= generic->is_reduction[loop] && generic->loops.dims[loop] != 1;
  }
  if (!has_terms || !is_fusable(generic)) return false;
  for (int i = 0; i < generic->input_count; i++) {
    if (slides(generic, i)) return false;
  }
  return !reuses_terms(generic) && match_combining(generic, out);
}

bool is_row_reduction(const Generic* generic) {
  Combining combining;
  return match_row_reduction(generic, &combining);
}

// Growing a group.

static bool is_read_by_kernel(Value tensor) {
  // Kernels take copies of these, which may have a user in every layer.
  Generic producer;
  if (op_is(defining_op(tensor), "tensor.empty") ||
      (match_generic(defining_op(tensor), &producer) &&
       is_free_to_repeat(&producer))) {
    return false;
  }
  FOR_EACH_USE(use, tensor) {
    if (op_is(mlirOpOperandGetOwner(use), "tc.kernel")) return true;
  }
  return false;
}

// Half the places are left for consumers.
static void place_producers(Fusion* fusion, const Placed* user) {
  Op op = user->generic.op;
  for (int i = 0; i < operand_count(op); i++) {
    Op producer = defining_op(operand(op, i));
    if (!producer.ptr || !is_tensor(operand(op, i)) ||
        mlirOperationGetBlock(producer).ptr != fusion->block.ptr ||
        find_placed(&fusion->placement, producer) ||
        is_read_by_kernel(operand(op, i)) ||
        fusion->placement.count >= MAX_STEPS / 2) {
      continue;
    }
    const Placed* placed = place_producer(&fusion->placement, user, i);
    if (placed) place_producers(fusion, placed);
  }
}

static bool is_dependent(Fusion* fusion, Value value) {
  const Placed* placed = find_placed(&fusion->placement, defining_op(value));
  return placed && placed->is_dependent;
}

static bool has_dependent_operand(Fusion* fusion, Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (is_dependent(fusion, operand(op, i))) return true;
  }
  return false;
}

static bool needs_result_inside(Fusion* fusion, Op op) {
  if (!body_of(op).ptr || op_is(op, "tc.kernel")) return false;
  OpArray nested = collect_ops(op, NULL);
  bool needs = false;
  for (int i = 0; i + 1 < nested.count; i++) {
    needs |= has_dependent_operand(fusion, nested.items[i]);
  }
  free(nested.items);
  return needs;
}

// The axis along which the first reduction's largest input is contiguous, or
// -1.
static int contiguous_axis(const Placement* p) {
  const Placed* first = &p->ops[0];
  AxisList largest = {0};
  for (int i = 0; i < first->generic.input_count; i++) {
    AxisList layout;
    if (operand_layout(first, i, &layout) && layout.count > largest.count) {
      largest = layout;
    }
  }
  return largest.count > 0 ? largest.axes[largest.count - 1] : -1;
}

// A transposed result is better left to a kernel of its own.
static bool stores_in_order(const Placement* p, const Placed* placed) {
  AxisList layout;
  return placed->is_reshape || placed->generic.has_reduction ||
         !walks_terms(p, placed) || contiguous_axis(p) < 0 ||
         (operand_layout(placed, placed->generic.input_count, &layout) &&
          layout.axes[layout.count - 1] == contiguous_axis(p));
}

static bool take_op(Fusion* fusion, Op op) {
  Placement* p = &fusion->placement;
  Generic generic;
  int reducers = fusion->reducer_count;
  if (match_generic(op, &generic) && generic.has_reduction) {
    reducers += result_count(op);
    if (reducers > MAX_REDUCED_RESULTS || !is_row_reduction(&generic)) {
      return false;
    }
  }
  const Placed* placed = is_used(op) ? place_consumer(p, op) : NULL;
  if (!placed) return false;
  if (placed->is_dependent && !stores_in_order(p, placed)) {
    p->count--;
    return false;
  }
  fusion->reducer_count = reducers;
  if (!placed->is_dependent) return true;
  fusion->last = op;
  place_producers(fusion, placed);
  return true;
}

static void take_consumers(Fusion* fusion) {
  int skipped = 0;
  for (Op op = mlirOperationGetNextInBlock(fusion->last);
       op.ptr && skipped < MAX_SKIPPED_OPS;
       op = mlirOperationGetNextInBlock(op)) {
    if (needs_result_inside(fusion, op)) return;
    if (take_op(fusion, op)) continue;
    if (has_dependent_operand(fusion, op)) return;
    skipped++;
  }
}

static bool is_only_read_in_place(Placement* p, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    FOR_EACH_USE(use, result(op, i)) {
      const Placed* user = find_placed(p, mlirOpOperandGetOwner(use));
      if (!user ||
          !reads_in_place(p, user, (int)mlirOpOperandGetOperandNumber(use))) {
        return false;
      }
    }
  }
  return true;
}

// Whether the op can finish a contraction's results as they are stored. Here it
// would be repeated in every pass.
static bool is_epilogue(const Generic* generic, int depth) {
  if (generic->has_reduction || depth == 0) return false;
  for (int i = 0; i < generic->input_count; i++) {
    Value input = operand(generic->op, i);
    Generic producer;
    Projection read;
    if (has_one_use(input) && match_generic(defining_op(input), &producer) &&
        match_one_to_one(generic, i, &read) &&
        element_bytes(type_of(result(generic->op, 0))) <=
            element_bytes(type_of(input)) &&
        (reuses_terms(&producer) || is_epilogue(&producer, depth - 1))) {
      return true;
    }
  }
  return false;
}

// Ops that depend on no reduction stay outside if anything there reads them. So
// do an epilogue, and a reshape of what stays outside.
static void drop_outsiders(Placement* p) {
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < p->count; i++) {
      Placed* placed = &p->ops[i];
      Op op = placed->generic.op;
      if (placed->is_dependent || placed->is_dropped) continue;
      placed->is_dropped =
          !is_only_read_in_place(p, op) ||
          (placed->is_reshape
               ? !find_placed(p, defining_op(operand(op, 0))) ||
                     !reads_in_place(p, placed, 0)
               : is_epilogue(&placed->generic, MAX_EPILOGUE_DEPTH));
      changed |= placed->is_dropped;
    }
  }
}

static void grow(Fusion* fusion, const Generic* reduction) {
  Placement* p = &fusion->placement;
  begin_placement(p, reduction);
  fusion->last = reduction->op;
  fusion->reducer_count = result_count(reduction->op);
  place_producers(fusion, &p->ops[0]);
  if (!p->parts) take_consumers(fusion);
  drop_outsiders(p);
}

static int64_t wanted_parts(const Fusion* fusion, const Target* target) {
  const Placement* p = &fusion->placement;
  Size sizes[2] = {known_size(1), known_size(1)};
  for (int axis = 0; axis < p->axis_count; axis++) {
    Size* size = &sizes[p->reduced >> axis & 1];
    *size = size_times(*size, p->extents[axis] == DYNAMIC
                                  ? (Size){1, {UNNAMED_SYMBOL}}
                                  : known_size(p->extents[axis]));
  }
  bool chain = false;
  for (int i = 1; i < p->count; i++) {
    chain |= p->ops[i].is_dependent && walks_terms(p, &p->ops[i]);
  }
  int axis = contiguous_axis(p);
  return wanted_row_parts(target, sizes[false], sizes[true],
                          axis >= 0 && !(p->reduced >> axis & 1), chain);
}

// Building the kernel.

// Fills and copies are repeated wherever they are read.
static void add_free_producers(const Fusion* fusion, OpArray* ops) {
  for (int i = 0; i < ops->count && ops->count < 2 * MAX_STEPS; i++) {
    Op user = ops->items[i];
    for (int j = 0; j < operand_count(user); j++) {
      Generic producer;
      if (match_generic(defining_op(operand(user, j)), &producer) &&
          mlirOperationGetBlock(producer.op).ptr == fusion->block.ptr &&
          is_free_to_repeat(&producer) && !has_op(*ops, producer.op)) {
        PUSH(*ops, producer.op);
      }
    }
  }
}

static bool is_read_outside(Placement* p, Value tensor) {
  FOR_EACH_USE(use, tensor) {
    if (!find_placed(p, mlirOpOperandGetOwner(use))) return true;
  }
  return false;
}

static void build_row_kernel(Fusion* fusion) {
  Placement* p = &fusion->placement;
  OpArray ops = {0};
  ValueArray results = {0};
  for (int i = 0; i < p->count; i++) {
    const Placed* placed = &p->ops[i];
    Op op = placed->generic.op;
    if (placed->is_dropped) continue;
    PUSH(ops, op);
    if (!placed->is_reshape) mark_axes(p, placed, op);
    for (int j = 0; j < result_count(op); j++) {
      if (is_read_outside(p, result(op, j))) PUSH(results, result(op, j));
    }
  }
  add_free_producers(fusion, &ops);
  sort_by_place(ops);
  Builder b = builder_before(fusion->last);
  b.loc = location_of(p->ops[0].generic.op);
  simplify_softmax(build_kernel(&b, ops, VALUES_IN(results), HERO_ROWS));
  for (int i = ops.count - 1; i >= 0; i--) {
    if (!is_used(ops.items[i])) mlirOperationDestroy(ops.items[i]);
  }
  free(results.items);
  free(ops.items);
}

// Returns the op to go on after. A marker keeps the place, since the kernel
// replaces ops on both sides of it.
static Op fuse_reduction(Fusion* fusion, Generic reduction,
                         const Combining* combining, const Target* target) {
  grow(fusion, &reduction);
  int64_t parts = wanted_parts(fusion, target);
  if (parts > 1 && can_reduce_in_parts(&reduction, combining)) {
    Op whole = reduction.op;
    match_generic(reduce_in_parts(&reduction, combining, parts), &reduction);
    mlirOperationDestroy(whole);
    grow(fusion, &reduction);
  }
  Builder b = builder_before(reduction.op);
  Op marker = defining_op(zero(&b, index_type(&b)));
  build_row_kernel(fusion);
  return marker;
}

static void fuse_block(MlirBlock block) {
  Target target;
  target_of(mlirBlockGetParentOperation(block), &target);
  resolve_extents(block);
  erase_unused_ops(block);
  Fusion* fusion = NEW(Fusion, 1);
  fusion->block = block;
  for (Op op = mlirBlockGetFirstOperation(block); op.ptr;
       op = mlirOperationGetNextInBlock(op)) {
    Generic generic;
    Combining combining;
    if (match_generic(op, &generic) &&
        match_row_reduction(&generic, &combining)) {
      op = fuse_reduction(fusion, generic, &combining, &target);
    }
  }
  free(fusion);
  erase_unused_ops(block);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  return target_of(module, &target) && on_each_block(module, fuse_block);
}

const PassDefinition fuse_rows_pass = {
    .name = "tc-fuse-rows",
    .summary = "Make one kernel of the ops that reduce and map the same rows",
    .run = run,
    .dialects = "arith linalg tc tensor"};

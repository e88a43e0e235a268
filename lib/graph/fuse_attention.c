// Makes one kernel of each attention, with the elementwise ops around it that
// nothing else needs.
#include "emit/gpu_attention_config.h"
#include "graph/graph.h"
#include "ir/extents.h"
#include "passes.h"
#include "target/target.h"

// The emitter repeats a producer's code for many vectors. A mask's is also run
// again for each head.
enum { MAX_FACTOR_STEPS = 48, MAX_MASK_STEPS = 16, MAX_KERNEL_OPS = 192 };
enum { MAX_MASK_DEPTH = 8 };

static int step_count(Op generic) {
  int count = 0;
  FOR_EACH_OP(op, body_of(generic)) { count += result_count(op); }
  return count;
}

static bool is_cheap(Op generic) {
  FOR_EACH_OP(op, body_of(generic)) {
    if (op_in_dialect(op, "math") || op_is(op, "tensor.extract") ||
        strstr(op_name(op), "div") || strstr(op_name(op), "rem")) {
      return false;
    }
  }
  return true;
}

static bool is_used_only_by(Op op, OpArray users) {
  FOR_EACH_USE(use, result(op, 0)) {
    if (!has_op(users, mlirOpOperandGetOwner(use))) return false;
  }
  return true;
}

// A projection's bias costs nothing in the projection's own kernel.
static bool is_epilogue(const Generic* generic) {
  MlirAffineMap stored = indexing_map(generic->op, generic->input_count);
  for (int i = 0; i < generic->input_count; i++) {
    Value input = operand(generic->op, i);
    Generic producer;
    if (match_generic(defining_op(input), &producer) &&
        producer.has_reduction && has_one_use(input) &&
        mlirAffineMapEqual(indexing_map(generic->op, i), stored)) {
      return true;
    }
  }
  return false;
}

typedef struct {
  bool feeds_scores;
  int steps_left;
  // Whether to repeat what follows from indices alone, though others read it
  // too. A GPU skips the keys of a causal mask only if it sees the comparison.
  bool repeats_indices;
} Budget;

static bool reads_only_indices(Op op, int depth) {
  Generic generic;
  if (!match_generic(op, &generic) || depth == 0 || generic.has_reduction ||
      !is_cheap(op)) {
    return false;
  }
  for (int i = 0; i < operand_count(op); i++) {
    Value input = operand(op, i);
    // A vector of positions is as cheap to read as it is to compute.
    if (shape_of(type_of(input)).rank > 1 &&
        has_uses(argument(body_of(op), i)) &&
        !reads_only_indices(defining_op(input), depth - 1)) {
      return false;
    }
  }
  return true;
}

static bool should_take(const Generic* producer, OpArray ops, Budget* budget) {
  Op op = producer->op;
  if (is_free_to_repeat(producer)) return true;
  if (producer->has_reduction || !is_fusable(producer) ||
      result_count(op) != 1 ||
      !(is_used_only_by(op, ops) ||
        (budget->repeats_indices && reads_only_indices(op, MAX_MASK_DEPTH))) ||
      is_epilogue(producer) || step_count(op) > budget->steps_left ||
      (budget->feeds_scores && !is_cheap(op))) {
    return false;
  }
  budget->steps_left -= step_count(op);
  return true;
}

static void take_producers(Op user, OpArray* ops, Budget* budget) {
  for (int i = 0; i < operand_count(user) && ops->count < MAX_KERNEL_OPS; i++) {
    Generic producer;
    if (match_generic(defining_op(operand(user, i)), &producer) &&
        mlirBlockEqual(mlirOperationGetBlock(producer.op),
                       mlirOperationGetBlock(user)) &&
        !has_op(*ops, producer.op) && should_take(&producer, *ops, budget)) {
      PUSH(*ops, producer.op);
      take_producers(producer.op, ops, budget);
    }
  }
}

// `form` is null for a CPU.
static OpArray kernel_ops(const Attention* a, const AttentionForm* form) {
  OpArray ops = {0};
  for (int i = 0; i < a->ops.count; i++) PUSH(ops, a->ops.items[i]);
  for (int i = 0; i < a->softmax.ops.count; i++) {
    add_op_once(&ops, a->softmax.ops.items[i]);
  }
  for (int i = 0; form && i < form->factor_ops.count; i++) {
    add_op_once(&ops, form->factor_ops.items[i]);
  }
  Budget factors = {.steps_left = MAX_FACTOR_STEPS};
  Budget masks = {true, MAX_MASK_STEPS, form != NULL};
  // A GPU would compute keys and values again for each tile of queries.
  Budget none = {0};
  Budget* operands = form && !has_few_queries(form) ? &none : &factors;
  for (int i = 0; form && i < form->factor_ops.count; i++) {
    take_producers(form->factor_ops.items[i], &ops, operands);
  }
  for (int i = 0; i < a->ops.count; i++) {
    Op op = a->ops.items[i];
    bool is_product = same_op(op, a->scoring.op) || same_op(op, a->mixing.op);
    Budget* budget = has_op(a->softmax.ops, op) ? &masks : &factors;
    take_producers(op, &ops, is_product ? operands : budget);
  }
  sort_by_place(ops);
  return ops;
}

// The dimensions of an operand in the order of the op's loops, parallel ones
// first. Those of extent 1 lead.
static Projection reading_order(const Generic* reader, Projection read) {
  Projection order = {0};
  for (int place = NO_LOOP; place < 2 * MAX_DIMS; place++) {
    for (int dim = 0; dim < read.rank; dim++) {
      int loop = read.loop[dim];
      bool is_late = loop != NO_LOOP && reader->is_reduction[loop];
      if (place == loop + is_late * MAX_DIMS) order.loop[order.rank++] = dim;
    }
  }
  return order;
}

// The transpose that joins the heads has been folded into the projection that
// follows. Doing it as the result is stored costs nothing, and gives that
// projection contiguous rows. Returns the op that makes the kernel's result.
static Op transpose_for_reader(Op root) {
  Value made = result(root, 0);
  MlirOpOperand use = mlirValueGetFirstUse(made);
  if (!has_one_use(made)) return root;
  int position = (int)mlirOpOperandGetOperandNumber(use);
  Generic reader;
  Projection read;
  if (!match_generic(mlirOpOperandGetOwner(use), &reader) ||
      position >= reader.input_count ||
      !match_projection(&reader, position, &read)) {
    return root;
  }
  Projection order = reading_order(&reader, read);
  int rank = order.rank;
  bool moves = false;
  for (int dim = 0; dim < rank; dim++) moves |= order.loop[dim] != dim;
  if (!moves || order.loop[rank - 1] != rank - 1) return root;

  Builder b = builder_before(mlirOperationGetNextInBlock(root));
  Shape shape = {.rank = rank};
  Extents extents = {.rank = rank};
  for (int dim = 0; dim < rank; dim++) {
    shape.dims[dim] = shape_of(type_of(made)).dims[order.loop[dim]];
    extents.dims[dim] = extent_of(&b, made, order.loop[dim]);
  }
  MlirAffineMap turn = projection_map(b.context, rank, order);
  MlirAffineMap maps[] = {mlirAffineMapMultiDimIdentityGet(b.context, rank),
                          turn};
  Value empty =
      sized_empty(&b, tensor_type(shape, element_of(type_of(made))), &extents);
  Op copy = build_copy(&b, made, empty, maps);
  mlirOperationSetOperand(reader.op, position, result(copy, 0));
  set_indexing_map(reader.op, position,
                   compose_maps(turn, indexing_map(reader.op, position)));
  return copy;
}

static void build_attention_kernel(const Attention* a,
                                   const AttentionForm* form,
                                   PointerMap* taken) {
  OpArray ops = kernel_ops(a, form);
  Op root = transpose_for_reader(a->kernel.root.op);
  add_op_once(&ops, root);
  Builder b = builder_before(root);
  b.loc = location_of(a->scoring.op);
  build_kernel(&b, ops, VALUES(result(root, 0)), HERO_ATTENTION);
  for (int i = ops.count - 1; i >= 0; i--) {
    map_insert(taken, ops.items[i].ptr);
    if (!is_used(ops.items[i])) mlirOperationDestroy(ops.items[i]);
  }
  free(ops.items);
}

static void fuse_for(const Attention* a, const GpuModel* gpu,
                     PointerMap* taken) {
  AttentionForm* form = gpu ? find_attention_form(a) : NULL;
  if (!gpu || gpu_takes_attention(form, gpu)) {
    build_attention_kernel(a, form, taken);
  }
  free_attention_form(form);
}

static void fuse_block(MlirBlock block) {
  Target target;
  target_of(mlirBlockGetParentOperation(block), &target);
  resolve_extents(block);
  erase_unused_ops(block);
  PointerMap taken = {0};
  OpArray reductions = {0};
  FOR_EACH_OP(op, block) {
    Generic generic;
    if (match_generic(op, &generic) && generic.has_reduction) {
      PUSH(reductions, op);
    }
  }
  for (int i = 0; i < reductions.count; i++) {
    if (map_find(&taken, reductions.items[i].ptr)) continue;
    Attention* a = match_attention(reductions.items[i]);
    if (a) fuse_for(a, target.gpu, &taken);
    free_attention(a);
  }
  map_free(&taken);
  free(reductions.items);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  return target_of(module, &target) && on_each_block(module, fuse_block);
}

const PassDefinition fuse_attention_pass = {
    .name = "tc-fuse-attention",
    .summary = "Make one kernel of two products and the softmax between them",
    .run = run,
    .dialects = "arith linalg tc tensor"};

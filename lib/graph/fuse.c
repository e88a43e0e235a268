// Groups generics into kernels. Working backwards, each op that is still needed
// becomes a kernel's root, and takes in every producer that it can compute
// exactly once for each of its own elements, up to and including one hero.
#include "emit/contraction.h"
#include "emit/window.h"
#include "graph/graph.h"
#include "ir/control.h"
#include "passes.h"

// Bounds the evaluator's recursion, and a kernel's compile time.
enum { MAX_FUSED_OPS = 64 };

typedef struct {
  Generic generic;
  // Whether each iteration belongs to one of the root's, and then which of the
  // root's loops each of its own is.
  bool in_step;
  int root_loop[MAX_DIMS];
} Member;

typedef struct {
  const PointerMap* order;  // of the block's ops
  Member members[MAX_FUSED_OPS];
  int count;
  const char* hero;
  OpArray candidates;
} Fusion;

static const Member* find_member(const Fusion* fusion, Op op) {
  for (int i = 0; i < fusion->count; i++) {
    if (same_op(fusion->members[i].generic.op, op)) return &fusion->members[i];
  }
  return NULL;
}

static const char* hero_for(const Generic* generic) {
  if (!has_independent_results(generic)) return HERO_LOOPS;
  if (!is_fusable(generic)) return HERO_POINTS;
  if (is_lanewise_window(generic)) return HERO_WINDOW;
  if (is_contraction(generic)) return HERO_CONTRACT;
  return generic->has_reduction ? HERO_REDUCE : HERO_NONE;
}

static void add_member(Fusion* fusion, const Member* member) {
  Op op = member->generic.op;
  fusion->members[fusion->count++] = *member;
  if (fusion->count == 1 || member->generic.has_reduction) {
    fusion->hero = hero_for(&member->generic);
  }
  for (int i = 0; i < operand_count(op); i++) {
    Op producer = defining_op(operand(op, i));
    if (op_is(producer, "linalg.generic") &&
        map_find(fusion->order, producer.ptr)) {
      PUSH(fusion->candidates, producer);
    }
  }
}

// Records which root loops this use gives the producer. False if it reads some
// elements twice or not at all, or disagrees with an earlier use.
static bool follow_use(const Fusion* fusion, MlirOpOperand use, int output,
                       Member* producer) {
  const Member* user = find_member(fusion, mlirOpOperandGetOwner(use));
  Projection read;
  Projection written;
  if (!user || !user->in_step || user->generic.has_reduction ||
      !match_one_to_one(&user->generic, (int)mlirOpOperandGetOperandNumber(use),
                        &read)) {
    return false;
  }
  match_projection(&producer->generic, output, &written);
  for (int dim = 0; dim < written.rank; dim++) {
    if (written.loop[dim] == NO_LOOP || read.loop[dim] == NO_LOOP) continue;
    int* root_loop = &producer->root_loop[written.loop[dim]];
    int wanted = user->root_loop[read.loop[dim]];
    if (*root_loop != NO_LOOP && *root_loop != wanted) return false;
    *root_loop = wanted;
  }
  return true;
}

static bool runs_in_step(const Fusion* fusion, Member* producer) {
  const Generic* generic = &producer->generic;
  if (generic->has_reduction && strcmp(fusion->hero, HERO_NONE) != 0) {
    return false;
  }
  for (int i = 0; i < MAX_DIMS; i++) producer->root_loop[i] = NO_LOOP;
  for (int i = 0; i < result_count(generic->op); i++) {
    FOR_EACH_USE(use, result(generic->op, i)) {
      if (!follow_use(fusion, use, generic->input_count + i, producer)) {
        return false;
      }
    }
  }
  return true;
}

// tensor.extract reads memory, so what it reads must be there.
static bool is_extracted_from(Op op) {
  for (int i = 0; i < result_count(op); i++) {
    FOR_EACH_USE(use, result(op, i)) {
      if (op_is(mlirOpOperandGetOwner(use), "tensor.extract")) return true;
    }
  }
  return false;
}

bool is_free_to_repeat(const Generic* generic) {
  return !generic->has_reduction && is_fusable(generic) &&
         same_op(mlirBlockGetFirstOperation(body_of(generic->op)),
                 terminator_of(generic->op)) &&
         !is_extracted_from(generic->op);
}

// Such as the bias that a half-precision convolution's sums start from.
static bool is_widened_broadcast(const Generic* generic) {
  Op op = generic->op;
  Op first = mlirBlockGetFirstOperation(body_of(op));
  Projection read;
  return generic->input_count == 1 && !generic->has_reduction &&
         op_is(first, "arith.extf") &&
         same_op(mlirOperationGetNextInBlock(first), terminator_of(op)) &&
         match_projection(generic, 0, &read) &&
         !match_one_to_one(generic, 0, &read) && !is_extracted_from(op);
}

static int64_t order_of(const Fusion* fusion, Op op) {
  return map_find(fusion->order, op.ptr)->number;
}

// The latest first, so that all of a producer's users have been decided.
static Op take_candidate(Fusion* fusion) {
  OpArray* candidates = &fusion->candidates;
  int latest = 0;
  for (int i = 1; i < candidates->count; i++) {
    if (order_of(fusion, candidates->items[i]) >
        order_of(fusion, candidates->items[latest])) {
      latest = i;
    }
  }
  Op op = candidates->items[latest];
  candidates->items[latest] = candidates->items[--candidates->count];
  return op;
}

// Asks the members, since a fill may have a user in every layer.
static bool feeds_a_convolution(const Fusion* fusion, Op op) {
  for (int i = 0; i < fusion->count; i++) {
    if (feeds_convolution(op, &fusion->members[i].generic)) return true;
  }
  return false;
}

// A slice of a weight is made when the module is prepared, and so can be
// packed.
static bool slices_weight_for_product(const Fusion* fusion,
                                      const Generic* copy) {
  Value part = result(copy->op, 0);
  Projection projection;
  if (copy->input_count == 0 || !is_tensor(operand(copy->op, 0)) ||
      !is_prepared(operand(copy->op, 0)) ||
      match_projection(copy, 0, &projection)) {
    return false;
  }
  FOR_EACH_USE(use, part) {
    const Member* user = find_member(fusion, mlirOpOperandGetOwner(use));
    if (user && is_contraction(&user->generic) &&
        (int)mlirOpOperandGetOperandNumber(use) < user->generic.input_count) {
      return true;
    }
  }
  return false;
}

static void gather_producers(Fusion* fusion) {
  while (fusion->candidates.count > 0 && fusion->count < MAX_FUSED_OPS) {
    Op op = take_candidate(fusion);
    Member producer;
    if (find_member(fusion, op) || !match_generic(op, &producer.generic) ||
        !is_fusable(&producer.generic)) {
      continue;
    }
    producer.in_step = runs_in_step(fusion, &producer);
    if (producer.in_step || pads_only_windows(op) ||
        ((is_free_to_repeat(&producer.generic) ||
          is_widened_broadcast(&producer.generic)) &&
         !feeds_a_convolution(fusion, op) &&
         !slices_weight_for_product(fusion, &producer.generic))) {
      add_member(fusion, &producer);
    }
  }
}

static void fuse_at(const Generic* root, const PointerMap* order) {
  Fusion fusion = {.order = order};
  Member member = {.generic = *root, .in_step = true};
  for (int i = 0; i < MAX_DIMS; i++) member.root_loop[i] = i;
  add_member(&fusion, &member);
  if (is_fusable(root)) gather_producers(&fusion);

  OpArray ops = {0};
  Builder b = builder_before(root->op);
  for (int i = fusion.count - 1; i >= 0; i--) {
    const Generic* generic = &fusion.members[i].generic;
    PUSH(ops, generic->op);
    if (generic->has_reduction) b.loc = location_of(generic->op);
  }
  ValueArray results = results_of(root->op);
  build_kernel(&b, ops, VALUES_IN(results), fusion.hero);
  free(results.items);
  free(ops.items);
  free(fusion.candidates.items);
}

static void fuse_block(MlirBlock block) {
  OpArray ops = {0};
  PointerMap order = {0};
  FOR_EACH_OP(op, block) {
    map_insert(&order, op.ptr)->number = ops.count;
    PUSH(ops, op);
  }
  for (int i = ops.count - 1; i >= 0; i--) {
    if (op_is(ops.items[i], "tc.serial")) {
      wrap_serial(ops.items[i]);
      continue;
    }
    Generic generic;
    if (!match_generic(ops.items[i], &generic)) continue;
    if (is_used(generic.op)) fuse_at(&generic, &order);
    mlirOperationDestroy(generic.op);
  }
  erase_unused_ops(block);
  map_free(&order);
  free(ops.items);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return on_each_block(module, fuse_block);
}

const PassDefinition fuse_pass = {
    .name = "tc-fuse",
    .summary = "Group linalg.generic ops into kernels, each with one hero",
    .run = run,
    .dialects = "tc"};

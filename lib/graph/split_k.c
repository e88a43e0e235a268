// A contraction with few results and a long K has too little for the threads to
// share. This cuts K into parts, which become a batch, and adds up their sums
// in a second op. The cut does not depend on the thread count, so neither do
// the results.
#include "emit/prepack.h"
#include "graph/graph.h"
#include "graph/row_parts.h"
#include "ir/extents.h"
#include "passes.h"

typedef struct {
  const Generic* generic;
  int loop;  // the one that is cut; the parts' loop comes after all others
  int64_t parts;
} Cut;

// Puts the parts' dimension before `dim`.
static void insert_parts(const Cut* cut, int dim, Shape* shape,
                         Projection* projection) {
  for (int i = shape->rank; i > dim; i--) {
    shape->dims[i] = shape->dims[i - 1];
    projection->loop[i] = projection->loop[i - 1];
  }
  shape->dims[dim] = cut->parts;
  projection->loop[dim] = cut->generic->loops.rank;
  projection->rank = ++shape->rank;
}

static Value cut_input(Builder* b, const Cut* cut, Value input,
                       Projection* projection) {
  for (int dim = 0; dim < projection->rank; dim++) {
    if (projection->loop[dim] != cut->loop) continue;
    Shape shape = shape_of(type_of(input));
    int cut_dim = dim++;
    shape.dims[cut_dim] /= cut->parts;
    insert_parts(cut, cut_dim, &shape, projection);
    input = regroup(b, input, tensor_type(shape, element_of(type_of(input))),
                    cut_dim, (Values){0});
  }
  return input;
}

// A unit loop needs an operand to index too, which Projection leaves out.
static Projection literal_projection(Op op, int operand_index) {
  MlirAffineMap map = indexing_map(op, operand_index);
  Projection projection = {.rank = (int)mlirAffineMapGetNumResults(map)};
  for (int dim = 0; dim < projection.rank; dim++) {
    MlirAffineExpr expr = mlirAffineMapGetResult(map, dim);
    projection.loop[dim] = mlirAffineExprIsADim(expr)
                               ? (int)mlirAffineDimExprGetPosition(expr)
                               : NO_LOOP;
  }
  return projection;
}

static Value sum_each_part(Builder* b, const Cut* cut) {
  const Generic* generic = cut->generic;
  Op op = generic->op;
  Type element = element_of(type_of(result(op, 0)));
  Value operands[3];
  MlirAffineMap maps[3];
  for (int i = 0; i < 3; i++) {
    Projection projection = literal_projection(op, i);
    if (i < 2) {
      operands[i] = cut_input(b, cut, operand(op, i), &projection);
    } else {
      Shape shape = shape_of(type_of(operand(op, i)));
      insert_parts(cut, 0, &shape, &projection);
      Value nothing = zero(b, element);
      operands[i] = fusable_fill(
          b, empty_tensor(b, tensor_type(shape, element)), nothing);
    }
    maps[i] = projection_map(b->context, generic->loops.rank + 1, projection);
  }
  Builder body;
  Op sums = build_generic(
      b,
      (GenericSpec){
          {2, operands}, {1, operands + 2}, maps, generic->is_reduction},
      &body);
  mlirRegionTakeBody(mlirOperationGetRegion(sums, 0),
                     mlirOperationGetRegion(op, 0));
  return result(sums, 0);
}

static bool can_cut(const Contraction* c) {
  const Generic* generic = &c->kernel.hero;
  bool can = generic->input_count == 2 && generic->loops.rank < MAX_DIMS &&
             !c->lhs.reads_more && !c->rhs.reads_more &&
             c->space.groups[GROUP_K].count > 0;
  for (int i = 0; can && i < operand_count(generic->op); i++) {
    Projection projection;
    can = match_projection(generic, i, &projection) &&
          projection.rank <= MAX_DIMS / 2 &&
          is_static(type_of(operand(generic->op, i)));
  }
  return can;
}

static void split(const Generic* generic, const CpuModel* cpu) {
  Op op = generic->op;
  Contraction c = view_contraction(generic);
  if (!can_cut(&c)) return;
  bool prepacked = can_prepack(&c) && is_prepared(operand(op, c.rhs.input));
  Cut cut = {generic, c.space.groups[GROUP_K].axes[0],
             wanted_k_parts(&c, cpu, prepacked)};
  while (cut.parts > 1 && generic->loops.dims[cut.loop] % cut.parts != 0) {
    cut.parts--;
  }
  if (cut.parts <= 1) return;
  Builder b = builder_before(op);
  const char* sum = is_float(c.sum_type) ? "arith.addf" : "arith.addi";
  replace_op(op,
             combine_parts(&b, sum, sum_each_part(&b, &cut), operand(op, 2)));
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  if (!target_of(module, &target)) return false;
  if (!target.cpu) return true;
  OpArray ops = collect_ops(module, "linalg.generic");
  for (int i = 0; i < ops.count; i++) {
    Generic generic;
    if (!op_is(mlirOperationGetParentOperation(ops.items[i]), "tc.kernel") &&
        match_generic(ops.items[i], &generic) && is_contraction(&generic) &&
        !is_row_reduction(&generic)) {
      split(&generic, target.cpu);
    }
  }
  free(ops.items);
  return true;
}

const PassDefinition split_k_pass = {
    .name = "tc-split-k",
    .summary = "Cut long, narrow contractions along K, for a CPU's threads",
    .run = run,
    .dialects = "arith linalg tensor"};

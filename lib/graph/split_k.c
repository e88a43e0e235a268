// A contraction with few results and a long K has too little for a CPU's
// threads, or a GPU's multiprocessors, to share. This cuts K into parts, which
// become a batch, and adds up their sums in a second op. The cut does not
// depend on the thread count, so neither do the results.
#include "emit/gpu_choice.h"
#include "emit/prepack.h"
#include "emit/window.h"
#include "graph/graph.h"
#include "graph/row_parts.h"
#include "ir/extents.h"
#include "passes.h"

// On a module for a GPU: how many parts to cut every such K into, whatever the
// cost model says.
#define K_PARTS_ATTR "tc.k_parts"

enum { MAX_ADDED_PARTS = 16 };

typedef struct {
  const Generic* generic;
  int loop;  // the one that is cut; the parts' loop comes after all others
  int64_t parts;
} Cut;

// An operand's indexing map. A unit loop needs an operand to index too, which a
// Projection would leave out.
typedef struct {
  int rank;
  MlirAffineExpr dims[MAX_DIMS];
} Indexing;

static Indexing indexing_of(Op op, int operand_index) {
  MlirAffineMap map = indexing_map(op, operand_index);
  Indexing indexing = {.rank = (int)mlirAffineMapGetNumResults(map)};
  for (int dim = 0; dim < indexing.rank; dim++) {
    indexing.dims[dim] = mlirAffineMapGetResult(map, dim);
  }
  return indexing;
}

// Puts the parts' dimension before `dim`.
static void insert_parts(Builder* b, const Cut* cut, int dim, Shape* shape,
                         Indexing* indexing) {
  for (int i = shape->rank; i > dim; i--) {
    shape->dims[i] = shape->dims[i - 1];
    indexing->dims[i] = indexing->dims[i - 1];
  }
  shape->dims[dim] = cut->parts;
  indexing->dims[dim] =
      mlirAffineDimExprGet(b->context, cut->generic->loops.rank);
  indexing->rank = ++shape->rank;
}

static Value cut_input(Builder* b, const Cut* cut, Value input,
                       Indexing* indexing) {
  for (int dim = 0; dim < indexing->rank; dim++) {
    if (!mlirAffineExprIsFunctionOfDim(indexing->dims[dim], cut->loop))
      continue;
    Shape shape = shape_of(type_of(input));
    int cut_dim = dim++;
    shape.dims[cut_dim] /= cut->parts;
    insert_parts(b, cut, cut_dim, &shape, indexing);
    input = regroup(b, input, tensor_type(shape, element_of(type_of(input))),
                    cut_dim, (Values){0});
  }
  return input;
}

static Value sum_each_part(Builder* b, const Cut* cut) {
  const Generic* generic = cut->generic;
  Op op = generic->op;
  int inputs = generic->input_count;
  Type element = element_of(type_of(result(op, 0)));
  Value* operands = NEW(Value, inputs + 1);
  MlirAffineMap* maps = NEW(MlirAffineMap, inputs + 1);
  for (int i = 0; i <= inputs; i++) {
    Indexing indexing = indexing_of(op, i);
    if (i < inputs) {
      operands[i] = cut_input(b, cut, operand(op, i), &indexing);
    } else {
      Shape shape = shape_of(type_of(operand(op, i)));
      insert_parts(b, cut, 0, &shape, &indexing);
      Value nothing = zero(b, element);
      operands[i] = fusable_fill(
          b, empty_tensor(b, tensor_type(shape, element)), nothing);
    }
    maps[i] = mlirAffineMapGet(b->context, generic->loops.rank + 1, 0,
                               indexing.rank, indexing.dims);
  }
  Builder body;
  Op sums = build_generic(b,
                          (GenericSpec){{inputs, operands},
                                        {1, operands + inputs},
                                        maps,
                                        generic->is_reduction},
                          &body);
  mlirRegionTakeBody(mlirOperationGetRegion(sums, 0),
                     mlirOperationGetRegion(op, 0));
  free(operands);
  free(maps);
  return result(sums, 0);
}

// As an elementwise op, whose loads are wide and all in flight at once.
static Value add_parts(Builder* b, Value parts, int count, Value init) {
  int rank = shape_of(type_of(init)).rank;
  Value inputs[1 + MAX_ADDED_PARTS] = {init};
  MlirAffineMap maps[2 + MAX_ADDED_PARTS];
  maps[0] = maps[1 + count] =
      mlirAffineMapMultiDimIdentityGet(b->context, rank);
  MlirAffineExpr dims[MAX_DIMS];
  for (int i = 0; i < rank; i++)
    dims[1 + i] = mlirAffineDimExprGet(b->context, i);
  for (int part = 0; part < count; part++) {
    dims[0] = mlirAffineConstantExprGet(b->context, part);
    inputs[1 + part] = parts;
    maps[1 + part] = mlirAffineMapGet(b->context, rank, 0, 1 + rank, dims);
  }
  Builder body;
  Value empty = empty_tensor(b, type_of(init));
  Op total = build_generic(
      b, (GenericSpec){{1 + count, inputs}, VALUES(empty), maps, NULL}, &body);
  Value sum = argument(body.block, 0);
  for (int i = 1; i <= count; i++)
    sum = add(&body, sum, argument(body.block, i));
  linalg_yield(&body, VALUES(sum));
  return result(total, 0);
}

// Whether each dimension that the loop indexes is that loop alone.
static bool can_cut(const Generic* generic, int loop) {
  Op op = generic->op;
  bool can = generic->loops.rank < MAX_DIMS;
  for (int i = 0; can && i < operand_count(op); i++) {
    Indexing indexing = indexing_of(op, i);
    can = indexing.rank <= MAX_DIMS / 2 && is_static(type_of(operand(op, i)));
    for (int dim = 0; dim < indexing.rank; dim++) {
      can &= mlirAffineExprIsADim(indexing.dims[dim]) ||
             !mlirAffineExprIsFunctionOfDim(indexing.dims[dim], loop);
    }
  }
  FOR_EACH_OP(nested, body_of(op)) can &= !op_is(nested, "linalg.index");
  return can;
}

static Cut cut_for_cpu(const Generic* generic, const Contraction* c,
                       const CpuModel* cpu) {
  Cut cut = {generic, c->space.groups[GROUP_K].axes[0], 1};
  bool is_plain = generic->input_count == 2 && !c->lhs.reads_more &&
                  !c->rhs.reads_more && can_cut(generic, cut.loop);
  for (int i = 0; is_plain && i < operand_count(generic->op); i++) {
    Projection projection;
    is_plain = match_projection(generic, i, &projection);
  }
  if (!is_plain) return cut;
  bool prepacked =
      can_prepack(c) && is_prepared(operand(generic->op, c->rhs.input));
  cut.parts = wanted_k_parts(c, cpu, prepacked);
  return cut;
}

// What the cost model goes by, as a key. A model's layers mostly have equal
// ones.
static Attr signature_of(const Contraction* c) {
  Op op = c->kernel.op;
  MlirContext context = context_of(op);
  ARRAY(Attr) parts = {0};
  PUSH(parts, get_attr(op, "indexing_maps"));
  for (int i = 0; i < operand_count(op); i++) {
    PUSH(parts, mlirTypeAttrGet(type_of(operand(op, i))));
  }
  const Factor* factors[] = {&c->lhs, &c->rhs};
  for (int i = 0; i < COUNT_OF(factors); i++) {
    PUSH(parts, mlirTypeAttrGet(factors[i]->exact_type));
    PUSH(parts, mlirBoolAttrGet(context, factors[i]->reads_more));
  }
  Attr signature = mlirArrayAttrGet(context, parts.count, parts.items);
  free(parts.items);
  return signature;
}

// It cuts the outermost loop that it can: a weight's groups, or a convolution's
// channels.
static Cut cut_for_gpu(const Generic* generic, const Contraction* c,
                       const GpuModel* gpu, PointerMap* chosen) {
  const Group* k = &c->space.groups[GROUP_K];
  Attr given = inherited_attr(generic->op, K_PARTS_ATTR);
  for (int i = 0; i < k->count; i++) {
    if (!can_cut(generic, k->axes[i])) continue;
    MapItem* parts = map_insert(chosen, signature_of(c).ptr);
    if (parts->number == 0) {
      parts->number = given.ptr ? mlirIntegerAttrGetValueInt(given)
                                : choose_gpu_k_parts(c, gpu, k->axes[i]);
    }
    return (Cut){generic, k->axes[i], parts->number};
  }
  return (Cut){.parts = 1};
}

// Returns whether it did.
static bool split(const Generic* generic, const Target* target,
                  PointerMap* chosen) {
  Op op = generic->op;
  Contraction c = view_contraction(generic);
  if (c.space.groups[GROUP_K].count == 0) return false;
  Cut cut = target->gpu ? cut_for_gpu(generic, &c, target->gpu, chosen)
                        : cut_for_cpu(generic, &c, target->cpu);
  while (cut.parts > 1 && generic->loops.dims[cut.loop] % cut.parts != 0) {
    cut.parts--;
  }
  if (cut.parts <= 1) return false;
  Builder b = builder_before(op);
  Value parts = sum_each_part(&b, &cut);
  Value init = operand(op, generic->input_count);
  const char* sum = is_float(c.sum_type) ? "arith.addf" : "arith.addi";
  replace_op(op, target->gpu && cut.parts <= MAX_ADDED_PARTS
                     ? add_parts(&b, parts, (int)cut.parts, init)
                     : combine_parts(&b, sum, parts, init));
  return true;
}

static bool check_given_parts(Op module) {
  Attr given = inherited_attr(module, K_PARTS_ATTR);
  return !given.ptr ||
         (mlirAttributeIsAInteger(given) &&
          mlirIntegerTypeIsSignless(mlirAttributeGetType(given)) &&
          mlirIntegerAttrGetValueInt(given) >= 1 &&
          mlirIntegerAttrGetValueInt(given) <= MAX_GPU_K_PARTS) ||
         error_at(location_of(module), "%s must be an integer from 1 to %d",
                  K_PARTS_ATTR, MAX_GPU_K_PARTS);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  if (!target_of(module, &target) || !check_given_parts(module)) return false;
  OpArray ops = collect_ops(module, "linalg.generic");
  bool has_cut = false;
  PointerMap chosen = {0};
  for (int i = 0; i < ops.count; i++) {
    Generic generic;
    if (!op_is(mlirOperationGetParentOperation(ops.items[i]), "tc.kernel") &&
        match_generic(ops.items[i], &generic) && is_contraction(&generic) &&
        !is_row_reduction(&generic) && !is_lanewise_window(&generic)) {
      has_cut |= split(&generic, &target, &chosen);
    }
  }
  map_free(&chosen);
  free(ops.items);
  // A convolution that is cut has groups, and must still read through its pad.
  return !has_cut || on_each_block(module, expand_window_operands);
}

const PassDefinition split_k_pass = {
    .name = "tc-split-k",
    .summary = "Cut long, narrow contractions along K, into parallel parts",
    .run = run,
    .dialects = "arith linalg tensor"};

// Turns IREE's and torch-mlir's scan, sort, topk and scatter, and
// tensor.scatter, into tc's.
#include "import/comparators.h"
#include "import/decompose.h"
#include "import/iree.h"
#include "ir/control.h"
#include "ir/extents.h"

static int rank_of(Value tensor) { return shape_of(type_of(tensor)).rank; }
static Type element_type(Value tensor) { return element_of(type_of(tensor)); }

static bool flag_of(Op op, const char* name) {
  return mlirIntegerAttrGetValueInt(get_attr(op, name)) != 0;
}

static bool read_axis(Op op, int* axis) {
  int64_t given = mlirIntegerAttrGetValueInt(get_attr(op, "dimension"));
  if (given < 0 || given >= rank_of(operand(op, 0))) {
    error_at(blame(op), "%s: dimension %lld is out of range", op_name(op),
             (long long)given);
    return false;
  }
  *axis = (int)given;
  return true;
}

// MLIR does not know IREE's yield for a terminator, so tc's replaces it.
static bool replace_yield(MlirBlock block, Type yielded) {
  Op last = {0};
  FOR_EACH_OP(op, block) { last = op; }
  if ((!op_is(last, "iree_linalg_ext.yield") &&
       !op_is(last, "tm_tensor.yield")) ||
      operand_count(last) != 1 ||
      !same_type(type_of(operand(last, 0)), yielded)) {
    return false;
  }
  Builder b = builder_before(last);
  order_yield(&b, VALUES(operand(last, 0)));
  mlirOperationDestroy(last);
  return true;
}

// The region takes two elements of each of the first `count` operands.
static bool accept_region(Op op, int count, Type yielded) {
  MlirBlock block = body_of(op);
  bool fits = block.ptr && !mlirBlockGetNextInRegion(block).ptr &&
              argument_count(block) == 2 * count;
  for (int i = 0; fits && i < 2 * count; i++) {
    fits = same_type(type_of(argument(block, i)),
                     element_type(operand(op, i / 2)));
  }
  return (fits && replace_yield(block, yielded)) ||
         error_at(blame(op),
                  "%s: the region must take two elements of each tensor and "
                  "yield %s",
                  op_name(op), type_name(yielded).text);
}

static void copy_region(Builder* body, Op op) {
  Value pairs[2][MAX_ORDERED];
  for (int i = 0; i < argument_count(body->block); i++) {
    pairs[i % 2][i / 2] = argument(body->block, i);
  }
  Value yielded;
  inline_region(body, op, pairs[0], pairs[1], &yielded);
  order_yield(body, VALUES(yielded));
}

// Extents that are dynamic on either side are checked later, where they matter.
static bool check_like(Op op, Value outs, Shape wanted, Type element) {
  return may_fit(outs, wanted, element) ||
         error_at(blame(op), "%s: expected %s, got %s", op_name(op),
                  type_name(tensor_type(wanted, element)).text,
                  type_name(type_of(outs)).text);
}

// A generic over a new tensor like `model`. Each input has the model's first
// dimensions.
static Op map_over(Builder* b, Values inputs, Value model, Types elements,
                   Builder* body) {
  enum { MAX_OPERANDS = 6 };
  int rank = rank_of(model);
  Value outputs[MAX_OPERANDS];
  MlirAffineMap maps[MAX_OPERANDS];
  for (int i = 0; i < elements.count; i++) {
    outputs[i] = empty_like(b, model, elements.items[i]);
  }
  for (int i = 0; i < inputs.count + elements.count; i++) {
    maps[i] =
        projection_map(b->context, rank,
                       identity_projection(
                           i < inputs.count ? rank_of(inputs.items[i]) : rank));
  }
  return build_generic(
      b, (GenericSpec){inputs, {elements.count, outputs}, maps, NULL}, body);
}

// Scan.

// The last of `totals` along the axis, or `first` where there is none.
static Value last_total(Builder* b, Value totals, Value first, int axis) {
  Value extent = extent_of(b, totals, axis);
  Builder body;
  Op generic =
      map_over(b, VALUES(first), first, TYPES(element_type(first)), &body);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < rank_of(totals); dim++) {
    at[dim] = dim == axis ? add_const(&body, extent, -1)
                          : iteration_index(&body, dim - (dim > axis));
  }
  linalg_yield(
      &body,
      VALUES(choose(&body, compare_const(&body, EQUAL, extent, 0),
                    argument(body.block, 0), element_at(&body, totals, at))));
  return result(generic, 0);
}

bool convert_scan(Builder* b, Op op) {
  Value input = without_cast(operand(op, 0));
  Value first = without_cast(operand(op, 2));
  int axis;
  if (!read_axis(op, &axis) || !accept_region(op, 1, element_type(input))) {
    return false;
  }
  Shape shape = shape_of(type_of(input));
  Shape rest = {.rank = shape.rank - 1};
  for (int dim = 0; dim < rest.rank; dim++) {
    rest.dims[dim] = shape.dims[dim + (dim >= axis)];
  }
  if (!check_like(op, operand(op, 1), shape, element_type(input)) ||
      !check_like(op, first, rest, element_type(input))) {
    return false;
  }
  Builder body;
  Op scan =
      build_scan(b, VALUES(input), (Values){!flag_of(op, "inclusive"), &first},
                 axis, false, &body);
  copy_region(&body, op);
  return replace_result(b, op, 0, result(scan, 0)) &&
         replace_result(b, op, 1, last_total(b, result(scan, 0), first, axis));
}

// Sort.

bool convert_sort(Builder* b, Op op) {
  // Where there are `ins`, they come first, and the `outs` only give shapes.
  int count = result_count(op);
  if ((operand_count(op) != count && operand_count(op) != 2 * count) ||
      count > MAX_ORDERED) {
    return error_at(blame(op),
                    "%s takes up to %d tensors, with a result for each",
                    op_name(op), MAX_ORDERED);
  }
  Value inputs[MAX_ORDERED];
  SortSpec spec = {.inputs = {count, inputs}};
  if (!read_axis(op, &spec.axis) || !accept_region(op, count, int_type(b, 1))) {
    return false;
  }
  // The key, if there is one, trades places with the first tensor.
  int key = match_key_order(op, &spec.order);
  int from[MAX_ORDERED];
  for (int i = 0; i < count; i++) from[i] = i == key ? 0 : i;
  if (key >= 0) from[0] = key;
  for (int i = 0; i < count; i++)
    inputs[i] = without_cast(operand(op, from[i]));
  Builder body;
  Op sort = build_sort(b, spec, key < 0 ? &body : NULL);
  if (key < 0) copy_region(&body, op);
  bool ok = verify_order_op(sort);
  for (int i = 0; ok && i < count; i++) {
    ok = replace_result(b, op, from[i], result(sort, i));
  }
  return ok;
}

// Top-k. Ties go to the smaller index, and what the `outs` hold takes part.

// Values, and their indices, which may be null.
typedef struct {
  Value value;
  Value index;
} Ranked;

typedef struct {
  Op op;
  SortSpec spec;
  bool has_key;
  Ranked input;
  Ranked held;
} TopK;

static Value precedes(Builder* b, const TopK* top, Value x, Value y) {
  if (top->has_key) return key_precedes(b, top->spec.order, x, y);
  Value forward;
  Value backward;
  inline_region(b, top->op, &x, &y, &forward);
  inline_region(b, top->op, &y, &x, &backward);
  return both(b, forward, compare_const(b, EQUAL, backward, 0));
}

// Without both indices, a tie goes to `x`.
static Value ranks_ahead(Builder* b, const TopK* top, Ranked x, Ranked y) {
  Value not_behind =
      compare_const(b, EQUAL, precedes(b, top, y.value, x.value), 0);
  if (!x.index.ptr || !y.index.ptr) return not_behind;
  return both(b, not_behind,
              binary(b, "arith.ori", precedes(b, top, x.value, y.value),
                     compare(b, LESS, x.index, y.index)));
}

static bool is_undefined(Value tensor) {
  return op_is(defining_op(tensor), "tensor.empty");
}

static bool is_uniform(Value tensor) {
  if (!tensor.ptr || is_undefined(tensor)) return true;
  Op definer = defining_op(tensor);
  if (op_is(definer, "tc.opaque")) return is_uniform(operand(definer, 0));
  Attr literal = constant_attr(tensor);
  return op_is(definer, "linalg.fill") || op_is(definer, "tensor.splat") ||
         (literal.ptr && mlirAttributeIsADenseElements(literal) &&
          mlirDenseElementsAttrIsSplat(literal));
}

static Value positions_like(Builder* b, Value model, int axis, Type element) {
  Builder body;
  Op generic = map_over(b, (Values){0}, model, TYPES(element), &body);
  linalg_yield(&body,
               VALUES(convert(&body, iteration_index(&body, axis), element)));
  return result(generic, 0);
}

static Value joined(Builder* b, Value first, Value second, int axis) {
  Shape shape = shape_of(type_of(first));
  Shape other = shape_of(type_of(second));
  for (int dim = 0; dim < shape.rank; dim++) {
    if (shape.dims[dim] == DYNAMIC || other.dims[dim] == DYNAMIC) {
      shape.dims[dim] = DYNAMIC;
    } else if (dim == axis) {
      shape.dims[dim] += other.dims[dim];
    }
  }
  return BUILD_VALUE(b, tensor_type(shape, element_type(first)),
                     "tensor.concat", .operands = VALUES(first, second),
                     .attrs = ATTRS({"dim", i64_attr(b->context, axis)}));
}

static Ranked ranked_results(Op op) {
  return (Ranked){result(op, 0),
                  result_count(op) > 1 ? result(op, 1) : (Value){0}};
}

static Ranked select_best(Builder* b, const TopK* top, Ranked from) {
  Value inputs[] = {from.value, from.index};
  SortSpec spec = top->spec;
  spec.inputs = (Values){from.index.ptr ? 2 : 1, inputs};
  Builder body;
  if (!from.index.ptr) {
    if (top->held.index.ptr) spec.positions = element_type(top->held.index);
    Op best = build_sort(b, spec, top->has_key ? NULL : &body);
    if (!top->has_key) copy_region(&body, top->op);
    return ranked_results(best);
  }
  spec.order = (KeyOrder){0};
  Op best = build_sort(b, spec, &body);
  Ranked x = {argument(body.block, 0), argument(body.block, 2)};
  Ranked y = {argument(body.block, 1), argument(body.block, 3)};
  order_yield(&body, VALUES(ranks_ahead(&body, top, x, y)));
  return ranked_results(best);
}

// Where all that is held is alike, it replaces whatever does not rank ahead.
static Ranked keep_if_ahead(Builder* b, const TopK* top, Ranked best) {
  int count = best.index.ptr ? 2 : 1;
  Value inputs[] = {best.value, top->held.value, best.index, top->held.index};
  Type elements[] = {element_type(best.value),
                     element_type(count == 2 ? best.index : best.value)};
  Value extent = extent_of(b, top->input.value, top->spec.axis);
  Builder body;
  Op generic = map_over(b, (Values){2 * count, inputs}, best.value,
                        (Types){count, elements}, &body);
  Value at[COUNT_OF(inputs)] = {0};
  for (int i = 0; i < 2 * count; i++) at[i] = argument(body.block, i);
  Value wins =
      compare(&body, LESS, iteration_index(&body, top->spec.axis), extent);
  if (!is_undefined(top->held.value)) {
    bool has_index = count == 2 && !is_undefined(top->held.index);
    wins = both(&body, wins,
                ranks_ahead(&body, top, (Ranked){at[0], at[2]},
                            (Ranked){at[1], has_index ? at[3] : (Value){0}}));
  }
  for (int i = 0; i < 2 * count; i += 2) {
    at[i / 2] = choose(&body, wins, at[i], at[i + 1]);
  }
  linalg_yield(&body, (Values){count, at});
  return ranked_results(generic);
}

static Ranked merge_with_held(Builder* b, const TopK* top, Ranked from) {
  int axis = top->spec.axis;
  Ranked held = top->held;
  if (held.index.ptr) {
    if (!from.index.ptr) {
      from.index =
          positions_like(b, from.value, axis, element_type(held.index));
    }
    from.index = joined(b, held.index, from.index, axis);
  }
  from.value = joined(b, held.value, from.value, axis);
  return select_best(b, top, from);
}

static bool check_top_k(const TopK* top) {
  Op op = top->op;
  Value index = top->held.index;
  if (index.ptr && is_float(type_of(index))) {
    return error_at(blame(op), "%s: indices must be integers", op_name(op));
  }
  Shape shape = shape_of(type_of(top->input.value));
  if (top->input.index.ptr &&
      !check_like(op, top->input.index, shape, element_type(index))) {
    return false;
  }
  shape.dims[top->spec.axis] = DYNAMIC;
  return check_like(op, top->held.value, shape,
                    element_type(top->input.value)) &&
         (!index.ptr ||
          check_like(op, index, shape_of(type_of(top->held.value)),
                     element_type(index)));
}

static Ranked ranked_operands(Op op, int first, int count) {
  return (Ranked){
      without_cast(operand(op, first)),
      count > 1 ? without_cast(operand(op, first + 1)) : (Value){0}};
}

bool convert_top_k(Builder* b, Op op) {
  int inputs = operand_count(op) - result_count(op);
  TopK top = {.op = op,
              .input = ranked_operands(op, 0, inputs),
              .held = ranked_operands(op, inputs, result_count(op))};
  if (!read_axis(op, &top.spec.axis) || !accept_region(op, 1, int_type(b, 1))) {
    return false;
  }
  if (!check_top_k(&top)) return false;
  top.spec.k = extent_of(b, top.held.value, top.spec.axis);
  top.has_key = match_key_order(op, &top.spec.order) == 0;
  Ranked from = top.input;
  if (from.index.ptr && counts_along(from.index, top.spec.axis)) {
    from.index = (Value){0};
  }
  Ranked best = is_uniform(top.held.value) && is_uniform(top.held.index)
                    ? keep_if_ahead(b, &top, select_best(b, &top, from))
                    : merge_with_held(b, &top, from);
  return replace_result(b, op, 0, best.value) &&
         (!best.index.ptr || replace_result(b, op, 1, best.index));
}

// Scatter.

// A negative index is skipped.
static Value masked_indices(Builder* b, Value indices, Value mask) {
  Type element =
      bit_width(type_of(indices)) > 1 ? element_type(indices) : int_type(b, 8);
  Builder body;
  Op generic =
      map_over(b, VALUES(indices, mask), indices, TYPES(element), &body);
  Value is_kept = compare_const(&body, NOT_EQUAL, argument(body.block, 1), 0);
  linalg_yield(&body,
               VALUES(choose(&body, is_kept,
                             convert(&body, argument(body.block, 0), element),
                             int_constant(&body, element, -1))));
  return result(generic, 0);
}

static void read_axes(Attr list, ScatterLayout* layout) {
  layout->depth = (int)min64(mlirDenseArrayGetNumElements(list), MAX_DIMS);
  for (int i = 0; i < layout->depth; i++) {
    layout->index_axes[i] = mlirDenseI64ArrayGetElement(list, i);
  }
}

// The updates' first `batch_rank` dimensions are the indices'. The others run
// along the target's last axes, or with `skips_indexed` its unindexed ones.
static void lay_out_slices(ScatterLayout* layout, Value updates, Value target,
                           int batch_rank, bool skips_indexed) {
  layout->index_rank = batch_rank;
  for (int dim = 0; dim < batch_rank; dim++) layout->index_dims[dim] = dim;
  int axis = rank_of(target);
  for (int dim = rank_of(updates) - 1; dim >= 0; dim--) {
    do {
      axis--;
    } while (skips_indexed && axis >= 0 && is_indexed_axis(layout, axis));
    layout->window_axes[dim] = dim < batch_rank || axis < 0 ? NO_AXIS : axis;
  }
}

// Indices of one component may leave out the dimension that counts them. Where
// either reading fits, both mean the same.
static int find_batch_rank(Op op, int depth) {
  Shape indices = shape_of(type_of(operand(op, 1)));
  int slice_rank = rank_of(operand(op, operand_count(op) - 1)) - 1;
  bool may_lack =
      depth == 1 && indices.rank + slice_rank == rank_of(operand(op, 0));
  if (indices.rank == 0) return 0;
  return indices.rank - (!may_lack || indices.dims[indices.rank - 1] == 1);
}

bool convert_scatter(Builder* b, Op op) {
  Value updates = without_cast(operand(op, 0));
  Value indices = without_cast(operand(op, 1));
  Value target = without_cast(operand(op, operand_count(op) - 1));
  if (!accept_region(op, 1, element_type(updates))) return false;
  ScatterLayout layout = {0};
  Attr map = get_attr(op, "dimension_map");
  if (map.ptr) {
    read_axes(map, &layout);
  } else if (rank_of(indices) == 2) {  // older files index the first axes
    layout.depth =
        (int)min64(max64(shape_of(type_of(indices)).dims[1], 0), MAX_DIMS);
    for (int i = 0; i < layout.depth; i++) layout.index_axes[i] = i;
  }
  int batch_rank = find_batch_rank(op, layout.depth);
  if (operand_count(op) == 4) {
    Value mask = without_cast(operand(op, 2));
    if (is_float(type_of(mask)) || is_float(type_of(indices)) ||
        rank_of(mask) < batch_rank || rank_of(mask) > rank_of(indices)) {
      return error_at(blame(op), "%s: the mask needs an integer for each index",
                      op_name(op));
    }
    indices = masked_indices(b, indices, mask);
  }
  lay_out_slices(&layout, updates, target, batch_rank, false);
  Builder body;
  Op scatter = build_scatter(b, VALUES(updates), indices, VALUES(target),
                             &layout, flag_of(op, "unique_indices"), &body);
  copy_region(&body, op);
  return verify_order_op(scatter) &&
         replace_result(b, op, 0, result(scatter, 0));
}

bool convert_tensor_scatter(Builder* b, Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!check_type(blame(op), type_of(operand(op, i)))) return false;
  }
  Value updates = operand(op, 0);
  Value target = operand(op, 1);
  Value indices = operand(op, 2);
  ScatterLayout layout = {0};
  read_axes(get_attr(op, "scatter_dims"), &layout);
  int batch_rank = rank_of(indices) - 1;
  lay_out_slices(&layout, updates, target, batch_rank,
                 rank_of(updates) < batch_rank + rank_of(target));
  Builder body;
  Op scatter = build_scatter(b, VALUES(updates), indices, VALUES(target),
                             &layout, true, &body);
  order_yield(&body, VALUES(argument(body.block, 0)));
  return replace_result(b, op, 0, result(scatter, 0));
}

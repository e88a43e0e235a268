// Simplifies and legalizes tc.scan, tc.sort, tc.top_k and tc.scatter.
#include "ir/order.h"

#include "import/shapes.h"
#include "import/steps.h"
#include "ir/control.h"
#include "ir/extents.h"

bool counts_along(Value tensor, int axis) {
  Generic generic;
  if (!match_generic(defining_op(tensor), &generic) ||
      result_count(generic.op) != 1 ||
      !mlirAffineMapIsIdentity(indexing_map(generic.op, generic.input_count))) {
    return false;
  }
  Op source = defining_op(operand(terminator_of(generic.op), 0));
  if (op_is(source, "arith.index_cast"))
    source = defining_op(operand(source, 0));
  return op_is(source, "linalg.index") && bit_width(type_of(tensor)) >= 32 &&
         indexed_loop(source) == axis;
}

// How far along the axis a slice reads, if it begins at the start and skips
// nothing; otherwise DYNAMIC.
static int64_t leading_extent(Op slice, int axis) {
  bool leads =
      op_is(slice, "tensor.extract_slice") &&
      mlirDenseI64ArrayGetElement(get_attr(slice, "static_offsets"), axis) ==
          0 &&
      mlirDenseI64ArrayGetElement(get_attr(slice, "static_strides"), axis) == 1;
  return leads ? mlirDenseI64ArrayGetElement(get_attr(slice, "static_sizes"),
                                             axis)
               : DYNAMIC;
}

// How many of the sorted elements are ever read; DYNAMIC where all may be.
static int64_t count_read(const Sort* sort) {
  int64_t most = 0;
  for (int i = 0; i < result_count(sort->op); i++) {
    FOR_EACH_USE(use, result(sort->op, i)) {
      int64_t read = leading_extent(mlirOpOperandGetOwner(use), sort->axis);
      if (read == DYNAMIC) return DYNAMIC;
      most = max64(most, read);
    }
  }
  return most;
}

// Static slices that have become whole are removed.
static void replace_sorted(Builder* b, Value old, Value sorted, bool is_cut) {
  if (!is_cut) sorted = cast_tensor(b, sorted, type_of(old));
  OpArray whole = {0};
  FOR_EACH_USE(use, old) {
    Op user = mlirOpOperandGetOwner(use);
    if (is_cut && is_static(type_of(sorted)) &&
        same_type(type_of(result(user, 0)), type_of(sorted))) {
      PUSH(whole, user);
    }
  }
  mlirValueReplaceAllUsesOfWith(old, sorted);
  for (int i = 0; i < whole.count; i++) replace_op(whole.items[i], sorted);
  free(whole.items);
}

// Exporters spell an argsort as a sort that carries positions along, and a
// top-k as the start of that.
static void simplify_sort(const Sort* sort) {
  Op op = sort->op;
  Builder b = builder_before(op);
  ValueArray inputs = operands_of(op);
  SortSpec spec = {
      {sort->count, inputs.items}, sort->axis, .order = sort->order};
  Value last = inputs.items[sort->count - 1];
  if (sort->has_positions) {
    spec.positions = element_of(type_of(result(op, sort->count)));
  } else if (sort->count > 1 && counts_along(last, sort->axis)) {
    spec.positions = element_of(type_of(last));
    spec.inputs.count--;
  }
  int64_t read = count_read(sort);
  int64_t known = shape_of(type_of(inputs.items[0])).dims[sort->axis];
  if (read != DYNAMIC && (known == DYNAMIC || read < known)) {
    spec.k = int_constant(&b, index_type(&b), read);
    // The slices' own checks will no longer see the length.
    Value length = extent_of(&b, inputs.items[0], sort->axis);
    require_shapes(&b, compare(&b, LESS_EQUAL, spec.k, length),
                   VALUES(spec.k, length),
                   "a slice takes {} of the {} elements that are sorted");
  }
  if (spec.k.ptr || spec.inputs.count < sort->count) {
    Op simpler = build_sort(&b, spec, NULL);
    for (int i = 0; i < result_count(op); i++) {
      replace_sorted(&b, result(op, i), result(simpler, i), spec.k.ptr);
    }
    mlirOperationDestroy(op);
  }
  free(inputs.items);
}

bool simplify_sorts(Op function) {
  OpArray sorts = collect_ops(function, "tc.sort");
  bool ok = true;
  for (int i = 0; ok && i < sorts.count; i++) {
    Op op = sorts.items[i];
    ok = verify_order_op(op);
    if (!ok || body_of(op).ptr) continue;
    Sort sort = read_sort(op);
    simplify_sort(&sort);
  }
  free(sorts.items);
  return ok;
}

static void require_rule(Op op, const ExtentRule* rule) {
  Builder b = builder_before(op);
  Value got = extent_of(&b, rule->tensor, rule->dim);
  Value want = rule->other.ptr
                   ? extent_of(&b, rule->other, rule->other_dim)
                   : int_constant(&b, index_type(&b), rule->other_dim);
  if (same_value(got, want) ||
      (constant_attr(got).ptr && constant_attr(want).ptr))
    return;
  require_shapes(
      &b, compare(&b, rule->may_be_less ? LESS_EQUAL : EQUAL, got, want),
      VALUES(want, got), "%s: expected %s{} in dimension %d of %s, got {}",
      strchr(op_name(op), '.') + 1, rule->may_be_less ? "at most " : "",
      rule->dim, type_name(type_of(rule->tensor)).text);
}

static void widen_running_sum(Op scan, int index) {
  Value sum = operand(terminator_of(scan), index);
  Op addition = defining_op(sum);
  if (!op_is(addition, "arith.addf") || bit_width(type_of(sum)) >= 32 ||
      !has_one_use(sum)) {
    return;
  }
  Value terms[] = {argument(body_of(scan), 2 * index),
                   argument(body_of(scan), (2 * index) + 1)};
  for (int i = 0; i < COUNT_OF(terms); i++) {
    if (!has_one_use(terms[i]) ||
        !same_op(mlirOpOperandGetOwner(mlirValueGetFirstUse(terms[i])),
                 addition)) {
      return;
    }
  }
  Type wide = mlirF32TypeGet(context_of(scan));
  mlirValueSetType(terms[0], wide);
  mlirValueSetType(terms[1], wide);
  mlirValueSetType(sum, wide);
}

void legalize_order_ops(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (!is_order_op(op)) continue;
    ExtentRules rules = extent_rules(op);
    for (int i = 0; i < rules.count; i++) require_rule(op, &rules.items[i]);
    free(rules.items);
    for (int i = 0; op_is(op, "tc.scan") && i < result_count(op); i++) {
      widen_running_sum(op, i);
    }
  }
}

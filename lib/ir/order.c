#include "ir/order.h"

bool is_order_op(Op op) {
  return op_is(op, "tc.scan") || op_is(op, "tc.sort") ||
         op_is(op, "tc.top_k") || op_is(op, "tc.scatter");
}

static int input_count(Op op) { return operand_count(op) - result_count(op); }
static int rank_of(Value tensor) {
  return (int)mlirShapedTypeGetRank(type_of(tensor));
}
static bool has_flag(Op op, const char* name) { return get_attr(op, name).ptr; }
static int64_t axis_of(Op op) {
  return mlirIntegerAttrGetValueInt(get_attr(op, "axis"));
}

Scan read_scan(Op op) {
  return (Scan){op, result_count(op), (int)axis_of(op), has_flag(op, "reverse"),
                input_count(op) > result_count(op)};
}

static bool is_associative_op(Op op) {
  static const char* const names[] = {
      "arith.addf",    "arith.addi",  "arith.andi",  "arith.maximumf",
      "arith.maxnumf", "arith.maxsi", "arith.maxui", "arith.minimumf",
      "arith.minnumf", "arith.minsi", "arith.minui", "arith.mulf",
      "arith.muli",    "arith.ori",   "arith.xori",
  };
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (op_is(op, names[i])) return true;
  }
  return false;
}

bool is_associative(const Scan* scan) {
  for (int i = 0; i < scan->count; i++) {
    Op op = defining_op(operand(terminator_of(scan->op), i));
    if (!is_associative_op(op)) return false;
    Value running = argument(body_of(scan->op), 2 * i);
    Value next = argument(body_of(scan->op), (2 * i) + 1);
    int side = same_value(operand(op, 1), running);
    if (!same_value(operand(op, side), running) ||
        !same_value(operand(op, !side), next)) {
      return false;
    }
  }
  return true;
}

Sort read_sort(Op op) {
  return (Sort){op,
                input_count(op),
                (int)axis_of(op),
                result_count(op) > input_count(op),
                body_of(op).ptr != NULL,
                {has_flag(op, "descending"), has_flag(op, "as_unsigned"),
                 has_flag(op, "nan_first")}};
}

static int length_of(Op op, const char* name) {
  return (int)mlirDenseArrayGetNumElements(get_attr(op, name));
}

static int read_list(Op op, const char* name, int64_t* out) {
  for (int i = 0; i < length_of(op, name); i++) {
    out[i] = mlirDenseI64ArrayGetElement(get_attr(op, name), i);
  }
  return length_of(op, name);
}

Scatter read_scatter(Op op) {
  Scatter scatter = {op, result_count(op), .unique = has_flag(op, "unique")};
  ScatterLayout* layout = &scatter.layout;
  layout->depth = read_list(op, "index_axes", layout->index_axes);
  layout->index_rank = read_list(op, "index_dims", layout->index_dims);
  read_list(op, "window_axes", layout->window_axes);
  return scatter;
}

bool is_indexed_axis(const ScatterLayout* layout, int64_t axis) {
  for (int i = 0; i < layout->depth; i++) {
    if (layout->index_axes[i] == axis) return true;
  }
  return false;
}

// Extents.

// Operands `first` up to `end` have the shape of `model`, but along
// `free_axis`, which they may lack.
static void match_shapes(ExtentRules* rules, Op op, int first, int end,
                         Value model, int free_axis) {
  for (int i = first; i < end; i++) {
    Value tensor = operand(op, i);
    bool lacks_axis = rank_of(tensor) < rank_of(model);
    for (int dim = 0; dim < rank_of(model); dim++) {
      if (dim == free_axis) continue;
      PUSH(*rules, (ExtentRule){tensor, dim - (lacks_axis && dim > free_axis),
                                model, dim, false});
    }
  }
}

static void match_scatter_shapes(ExtentRules* rules, Op op) {
  Scatter scatter = read_scatter(op);
  const ScatterLayout* layout = &scatter.layout;
  Value updates = operand(op, 0);
  Value indices = operand(op, scatter.count);
  Value target = operand(op, scatter.count + 1);
  match_shapes(rules, op, 1, scatter.count, updates, NO_AXIS);
  match_shapes(rules, op, scatter.count + 2, operand_count(op), target,
               NO_AXIS);
  for (int dim = 0; dim < rank_of(indices); dim++) {
    PUSH(*rules, dim < layout->index_rank
                     ? (ExtentRule){indices, dim, updates,
                                    (int)layout->index_dims[dim], false}
                     : (ExtentRule){indices, dim, {0}, layout->depth, false});
  }
  for (int dim = 0; dim < rank_of(updates); dim++) {
    int64_t axis = layout->window_axes[dim];
    if (axis == NO_AXIS || is_indexed_axis(layout, axis)) continue;
    PUSH(*rules, (ExtentRule){updates, dim, target, (int)axis, true});
  }
}

ExtentRules extent_rules(Op op) {
  ExtentRules rules = {0};
  Value first = operand(op, 0);
  int inputs = input_count(op);
  int end = operand_count(op);
  if (op_is(op, "tc.scatter")) {
    match_scatter_shapes(&rules, op);
  } else if (op_is(op, "tc.top_k")) {
    match_shapes(&rules, op, 1, inputs, first, NO_AXIS);
    match_shapes(&rules, op, inputs, inputs + 1, first, (int)axis_of(op));
    match_shapes(&rules, op, inputs + 1, end, operand(op, inputs), NO_AXIS);
  } else {
    int whole = (int)min64(inputs, result_count(op));
    match_shapes(&rules, op, 1, whole, first, NO_AXIS);
    match_shapes(&rules, op, whole, inputs, first, (int)axis_of(op));
    match_shapes(&rules, op, inputs, end, first, NO_AXIS);
  }
  return rules;
}

// Verifying. Messages leave the dialect out, since the op may stand for one of
// IREE's.

static bool expect(Op op, bool holds, const char* rule) {
  return holds || error_at(location_of(op), "%s: %s",
                           strchr(op_name(op), '.') + 1, rule);
}

static bool verify_extent(Op op, const ExtentRule* rule) {
  int64_t got = shape_of(type_of(rule->tensor)).dims[rule->dim];
  int64_t want = rule->other.ptr
                     ? shape_of(type_of(rule->other)).dims[rule->other_dim]
                     : rule->other_dim;
  return got < 0 || want < 0 || got == want ||
         (rule->may_be_less && got < want) ||
         error_at(location_of(op),
                  "%s: expected %s%lld in dimension %d of %s, got %lld",
                  strchr(op_name(op), '.') + 1,
                  rule->may_be_less ? "at most " : "", (long long)want,
                  rule->dim, type_name(type_of(rule->tensor)).text,
                  (long long)got);
}

static bool verify_extents(Op op) {
  ExtentRules rules = extent_rules(op);
  bool ok = true;
  for (int i = 0; ok && i < rules.count; i++) {
    ok = verify_extent(op, &rules.items[i]);
  }
  free(rules.items);
  return ok;
}

static Type element_at(Op op, int index) {
  return element_of(type_of(operand(op, index)));
}

// Whether `count` operands from `first` on have this rank, and the elements of
// the op's first `count`.
static bool are_alike(Op op, int first, int count, int rank) {
  bool alike = true;
  for (int i = 0; i < count; i++) {
    alike &= rank_of(operand(op, first + i)) == rank &&
             same_type(element_at(op, first + i), element_at(op, i));
  }
  return expect(op, alike, "its operands differ in rank or element type");
}

static bool takes_pairs(Op op, int count) {
  MlirBlock block = body_of(op);
  if (!block.ptr || argument_count(block) != 2 * count) return false;
  for (int i = 0; i < 2 * count; i++) {
    Type type = type_of(argument(block, i));
    Type stored = element_at(op, i / 2);
    bool is_wider = op_is(op, "tc.scan") && is_float(stored) &&
                    mlirTypeIsAF32(type) && bit_width(stored) < 32;
    if (!same_type(type, type_of(argument(block, i ^ 1))) ||
        (!same_type(type, stored) && !is_wider)) {
      return false;
    }
  }
  return true;
}

static bool verify_region(Op op, int count, bool compares) {
  if (!expect(op, takes_pairs(op, count),
              "its region must take two elements of each tensor")) {
    return false;
  }
  bool has_index = false;
  FOR_EACH_OP(nested, body_of(op)) {
    has_index |= op_is(nested, "linalg.index");
  }
  Op yield = terminator_of(op);
  bool fits = op_is(yield, "tc.yield") && !has_index &&
              operand_count(yield) == (compares ? 1 : count);
  for (int i = 0; fits && i < operand_count(yield); i++) {
    fits = same_type(type_of(operand(yield, i)),
                     compares ? mlirIntegerTypeGet(context_of(op), 1)
                              : type_of(argument(body_of(op), 2 * i)));
  }
  return expect(op, fits,
                compares ? "its region must yield an i1"
                         : "its region must yield an element of each tensor");
}

static bool verify_axis(Op op) {
  return expect(op, axis_of(op) >= 0 && axis_of(op) < rank_of(operand(op, 0)),
                "the dimension is out of range");
}

static bool verify_scan(Op op) {
  int count = result_count(op);
  int inputs = input_count(op);
  int rank = rank_of(operand(op, 0));
  return expect(op, inputs == count || inputs == 2 * count,
                "it takes one or two inputs for each result") &&
         verify_axis(op) && are_alike(op, 0, count, rank) &&
         are_alike(op, inputs, count, rank) &&
         (inputs == count || are_alike(op, count, count, rank - 1)) &&
         verify_region(op, count, false);
}

static bool verify_sort(Op op) {
  int count = input_count(op);
  int rank = rank_of(operand(op, 0));
  Value last = operand(op, operand_count(op) - 1);
  return expect(op,
                result_count(op) == count ||
                    (result_count(op) == count + 1 && rank_of(last) == rank &&
                     !is_float(type_of(last))),
                "it gives a result for each input, and maybe positions") &&
         verify_axis(op) && are_alike(op, 0, count, rank) &&
         are_alike(op, count, count, rank) &&
         (!body_of(op).ptr || verify_region(op, count, true));
}

// Adds to the set `marked` each number of the list, which must be below `end`
// and come once.
static bool mark_distinct(Op op, const char* name, int least, int end,
                          unsigned* marked) {
  unsigned seen = 0;
  if (length_of(op, name) > MAX_DIMS) return false;
  for (int i = 0; i < length_of(op, name); i++) {
    int64_t number = mlirDenseI64ArrayGetElement(get_attr(op, name), i);
    if (number < least || number >= end) return false;
    if (number == NO_AXIS) continue;
    if (seen & (1U << number)) return false;
    seen |= 1U << number;
  }
  *marked |= seen;
  return true;
}

static bool verify_scatter(Op op) {
  int count = result_count(op);
  if (!expect(op, input_count(op) == count + 1,
              "it takes updates for each result, then indices")) {
    return false;
  }
  int update_rank = rank_of(operand(op, 0));
  int rank = rank_of(operand(op, count + 1));
  int extra = rank_of(operand(op, count)) - length_of(op, "index_dims");
  unsigned axes = 0;
  unsigned dims = 0;
  return are_alike(op, 0, count, update_rank) &&
         are_alike(op, count + 1, count, rank) &&
         expect(op, !is_float(element_at(op, count)),
                "indices must be integers") &&
         expect(op,
                mark_distinct(op, "index_axes", 0, rank, &axes) &&
                    mark_distinct(op, "window_axes", NO_AXIS, rank, &axes),
                "a dimension is out of range or repeated") &&
         expect(op,
                mark_distinct(op, "index_dims", 0, update_rank, &dims) &&
                    length_of(op, "window_axes") == update_rank &&
                    axes == (1U << rank) - 1 &&
                    (extra == 1 ||
                     (extra == 0 && length_of(op, "index_axes") == 1)),
                "the ranks of updates, indices and outs do not fit") &&
         verify_region(op, count, false);
}

static bool has_result_for_each_output(Op op) {
  Attr segments = get_attr(op, "operandSegmentSizes");
  bool fits = result_count(op) > 0 && input_count(op) > 0 &&
              mlirDenseI32ArrayGetElement(segments, 1) == result_count(op);
  for (int i = 0; fits && i < result_count(op); i++) {
    fits = same_type(type_of(result(op, i)),
                     type_of(operand(op, input_count(op) + i)));
  }
  return fits;
}

static bool has_low_ranks(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (rank_of(operand(op, i)) > MAX_DIMS) return false;
  }
  return true;
}

bool verify_order_op(Op op) {
  if (!expect(op, has_low_ranks(op), "a tensor's rank is too high") ||
      !expect(op, has_result_for_each_output(op),
              "it needs inputs, and a result like each of its outs") ||
      !expect(op, result_count(op) <= MAX_ORDERED, "it has too many tensors")) {
    return false;
  }
  bool (*verify)(Op op) = verify_sort;
  if (op_is(op, "tc.scan")) verify = verify_scan;
  if (op_is(op, "tc.scatter")) verify = verify_scatter;
  return verify(op) && verify_extents(op);
}

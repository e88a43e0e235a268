#include "graph/split_rows.h"

#include <math.h>

#include "ir/extents.h"
#include "ir/generic.h"
#include "ir/order.h"

enum {
  LEAST_PARTS = 8,
  BLOCKS_PER_MULTIPROCESSOR = 2,
  // A scan's parts cost two more passes over memory; a top-k's, at most one.
  LEAST_SCANNED_PART = 8192,
  LEAST_RANKED_PART = 2048,
  // How many times smaller a part becomes in a top-k.
  LEAST_SHRINKING = 16,
};

typedef struct {
  Builder b;
  int64_t rows, length;
  int64_t parts, part_length;
} Split;

// False where splitting does not pay.
static bool plan_split(Op op, int axis, int64_t least_part, const GpuModel* gpu,
                       Split* out) {
  for (int i = 0; i < operand_count(op); i++) {
    if (element_count(type_of(operand(op, i))) <= 0) return false;
  }
  Type type = type_of(operand(op, 0));
  Shape shape = shape_of(type);
  *out = (Split){.b = builder_before(op), .length = shape.dims[axis]};
  out->rows = element_count(type) / out->length;
  out->parts = min64(
      (int64_t)BLOCKS_PER_MULTIPROCESSOR * gpu->multiprocessors / out->rows,
      out->length / least_part);
  if (axis != shape.rank - 1 || out->parts < LEAST_PARTS) return false;
  out->part_length =
      round_up(ceil_div(out->length, out->parts), gpu->warp_size);
  out->parts = ceil_div(out->length, out->part_length);
  return true;
}

static Value reshaped(Builder* b, Value tensor, Shape shape) {
  return sized_view(b, tensor, tensor_type(shape, element_of(type_of(tensor))),
                    &(Extents){0});
}

// A generic with no inputs, and the position of the element that it computes.
typedef struct {
  Op op;
  Builder body;
  Value row, first, second;
} Map;

static Map begin_map(Builder* b, Shape shape, Type element) {
  Map map = {0};
  MlirAffineMap identity =
      mlirAffineMapMultiDimIdentityGet(b->context, shape.rank);
  Value empty = empty_tensor(b, tensor_type(shape, element));
  map.op = build_generic(
      b, (GenericSpec){.outputs = VALUES(empty), .maps = &identity}, &map.body);
  Value* at[] = {&map.row, &map.first, &map.second};
  for (int dim = 0; dim < shape.rank; dim++) {
    *at[dim] = BUILD_VALUE(&map.body, index_type(b), "linalg.index",
                           .attrs = ATTRS({"dim", i64_attr(b->context, dim)}));
  }
  return map;
}

static Value end_map(Map* map, Value element) {
  Type type = element_of(type_of(result(map->op, 0)));
  linalg_yield(&map->body, VALUES(convert(&map->body, element, type)));
  return result(map->op, 0);
}

// The tensor comes first, then indices that are in range.
static Value extract(Builder* b, Values operands) {
  return BUILD_VALUE(b, element_of(type_of(operands.items[0])),
                     "tensor.extract", .operands = operands);
}

static Shape whole_shape(const Split* s) {
  return (Shape){2, {s->rows, s->length}};
}
static Shape parted_shape(const Split* s, int64_t part_length) {
  return (Shape){3, {s->rows, s->parts, part_length}};
}

static Value step_in_row(const Split* s, Map* map) {
  return add(&map->body, mul_const(&map->body, map->first, s->part_length),
             map->second);
}

static void replace_result(Split* s, Op op, int index, Value rows) {
  Value old = result(op, index);
  mlirValueReplaceAllUsesOfWith(old,
                                reshaped(&s->b, rows, shape_of(type_of(old))));
}

// Scans.

static Value in_scan_order(const Split* s, const Scan* scan, Builder* b,
                           Value step) {
  return scan->reverse
             ? sub(b, int_constant(b, index_type(b), s->length - 1), step)
             : step;
}

// The terms of a plain, inclusive scan that has the same totals.
static Value parted_terms(Split* s, const Scan* scan, Type element) {
  Value input = operand(scan->op, 0);
  if (!scan->exclusive && !scan->reverse && s->length % s->part_length == 0 &&
      same_type(element, element_of(type_of(input)))) {
    return reshaped(&s->b, input, parted_shape(s, s->part_length));
  }
  input = reshaped(&s->b, input, whole_shape(s));
  Value firsts = scan->exclusive ? reshaped(&s->b, operand(scan->op, 1),
                                            (Shape){1, {s->rows}})
                                 : (Value){0};
  Map map = begin_map(&s->b, parted_shape(s, s->part_length), element);
  Builder* b = &map.body;
  Value step = step_in_row(s, &map);
  Value source =
      min_const(b, max_const(b, add_const(b, step, -(int)scan->exclusive), 0),
                s->length - 1);
  Value term =
      extract(b, VALUES(input, map.row, in_scan_order(s, scan, b, source)));
  if (firsts.ptr) {
    term = choose(b, compare_const(b, EQUAL, step, 0),
                  extract(b, VALUES(firsts, map.row)), term);
  }
  return end_map(&map, term);
}

static Value scan_last_axis(Builder* b, const Scan* scan, Value terms) {
  Builder body;
  Op op = build_scan(b, VALUES(terms), (Values){0},
                     shape_of(type_of(terms)).rank - 1, false, &body);
  Value pair[] = {argument(body.block, 0), argument(body.block, 1)};
  inline_region(&body, scan->op, &pair[0], &pair[1], pair);
  order_yield(&body, VALUES(pair[0]));
  return result(op, 0);
}

static void split_scan(Split* s, const Scan* scan) {
  Type element = type_of(argument(body_of(scan->op), 0));
  Value local = scan_last_axis(&s->b, scan, parted_terms(s, scan, element));
  Map ends = begin_map(&s->b, (Shape){2, {s->rows, s->parts}}, element);
  Value last = int_constant(&ends.body, index_type(&s->b), s->part_length - 1);
  Value carries = scan_last_axis(
      &s->b, scan,
      end_map(&ends,
              extract(&ends.body, VALUES(local, ends.row, ends.first, last))));

  local =
      reshaped(&s->b, local, (Shape){2, {s->rows, s->parts * s->part_length}});
  Map map = begin_map(&s->b, whole_shape(s),
                      element_of(type_of(result(scan->op, 0))));
  Builder* b = &map.body;
  Value step = in_scan_order(s, scan, b, map.first);
  Value part = div_const(b, step, s->part_length);
  Value carry = extract(
      b, VALUES(carries, map.row, max_const(b, add_const(b, part, -1), 0)));
  Value own = extract(b, VALUES(local, map.row, step));
  Value total;
  inline_region(b, scan->op, &carry, &own, &total);
  replace_result(
      s, scan->op, 0,
      end_map(&map, choose(b, compare_const(b, EQUAL, part, 0), own, total)));
}

// Top-k.

// No key goes after this one.
static Value last_key(Builder* b, Type type, KeyOrder order) {
  if (is_float(type)) {
    double infinity = order.descending ? -INFINITY : INFINITY;
    return float_constant(b, type, order.nan_first ? infinity : NAN);
  }
  int64_t least = order.as_unsigned ? 0 : INT64_MIN >> (64 - bit_width(type));
  return int_constant(b, type, order.descending ? least : ~least);
}

// What fills the last part loses every tie, since it comes last.
static Value parted_keys(Split* s, const Sort* sort) {
  Value input = operand(sort->op, 0);
  Shape parted = parted_shape(s, s->part_length);
  if (s->length % s->part_length == 0) return reshaped(&s->b, input, parted);
  Type element = element_of(type_of(input));
  input = reshaped(&s->b, input, whole_shape(s));
  Map map = begin_map(&s->b, parted, element);
  Builder* b = &map.body;
  Value step = step_in_row(s, &map);
  Value key =
      extract(b, VALUES(input, map.row, min_const(b, step, s->length - 1)));
  Value filler = last_key(b, element, sort->order);
  return end_map(
      &map, choose(b, compare_const(b, LESS, step, s->length), key, filler));
}

static void split_top_k(Split* s, const Sort* sort, int64_t k) {
  Builder* b = &s->b;
  Value keys = parted_keys(s, sort);
  SortSpec spec = {
      {1, &keys}, 2, int_constant(b, index_type(b), k), .order = sort->order};
  if (sort->has_positions) spec.positions = int_type(b, 64);
  Op local = build_sort(b, spec, NULL);

  Shape joined = {2, {s->rows, s->parts * k}};
  Value candidates[] = {reshaped(b, result(local, 0), joined), {0}};
  if (sort->has_positions) {
    Map map = begin_map(b, parted_shape(s, k),
                        element_of(type_of(result(sort->op, 1))));
    Value position = extract(
        &map.body, VALUES(result(local, 1), map.row, map.first, map.second));
    map.second = convert(&map.body, position, index_type(b));
    candidates[1] = reshaped(b, end_map(&map, step_in_row(s, &map)), joined);
  }
  Op best = build_sort(b,
                       (SortSpec){{result_count(sort->op), candidates},
                                  1,
                                  spec.k,
                                  .order = sort->order},
                       NULL);
  for (int i = 0; i < result_count(best); i++) {
    replace_result(s, sort->op, i, result(best, i));
  }
}

void split_rows(Op op, const GpuModel* gpu) {
  Split split;
  if (op_is(op, "tc.scan")) {
    Scan scan = read_scan(op);
    if (scan.count == 1 && is_associative(&scan) &&
        plan_split(op, scan.axis, LEAST_SCANNED_PART, gpu, &split)) {
      split_scan(&split, &scan);
    }
  } else if (op_is(op, "tc.top_k")) {
    Sort sort = read_sort(op);
    int64_t k = shape_of(type_of(result(op, 0))).dims[sort.axis];
    if (sort.count == 1 && !sort.has_comparator && k != DYNAMIC &&
        plan_split(op, sort.axis, max64(LEAST_RANKED_PART, k * LEAST_SHRINKING),
                   gpu, &split)) {
      split_top_k(&split, &sort, k);
    }
  }
}

#include "replay/tensor_bounds.h"

#include "ir/control.h"
#include "ir/extents.h"
#include "ir/generic.h"
#include "ir/order.h"

Type plain_type(Type type) {
  return is_static(type) ? type : tensor_type(shape_of(type), element_of(type));
}

static Value no_errors(Builder* b, Value like) {
  return fill_tensor(b, empty_like(b, like, bound_type(b)),
                     zero(b, bound_type(b)));
}

static Value extent_as_bound(Builder* b, Value tensor, int dim) {
  return cast(b, "arith.sitofp",
              convert(b, extent_of(b, tensor, dim), int_type(b, 64)),
              bound_type(b));
}

static Value count_terms(Builder* b, const Generic* generic) {
  Value count = {0};
  for (int loop = 0; loop < generic->loops.rank; loop++) {
    if (!generic->is_reduction[loop]) continue;
    LoopSource source = loop_source(generic->op, loop);
    Value extent = extent_as_bound(b, source.tensor, source.dim);
    count = count.ptr ? mul(b, count, extent) : extent;
  }
  return count;
}

static bool reads_inexact(const Bounds* bounds, Op op) {
  OpArray ops = collect_ops(op, NULL);
  PUSH(ops, op);
  bool found = false;
  for (int i = 0; i < ops.count; i++) {
    for (int j = 0; j < operand_count(ops.items[i]); j++) {
      found |= error_of(bounds, operand(ops.items[i], j)).ptr != NULL;
    }
  }
  free(ops.items);
  return found;
}

// The operands of a generic that makes errors beside its results: each that has
// errors is followed by them.
typedef struct {
  ValueArray values;
  ARRAY(MlirAffineMap) maps;
  int input_count;
} Paired;

static Paired pair_operands(Builder* b, const Bounds* bounds,
                            const Generic* generic) {
  Paired paired = {0};
  for (int i = 0; i < operand_count(generic->op); i++) {
    Value value = operand(generic->op, i);
    Value errors = error_of(bounds, value);
    if (i == generic->input_count) paired.input_count = paired.values.count;
    if (i >= generic->input_count && !errors.ptr) errors = no_errors(b, value);
    PUSH(paired.values, value);
    PUSH(paired.maps, indexing_map(generic->op, i));
    if (!errors.ptr) continue;
    PUSH(paired.values, errors);
    PUSH(paired.maps, indexing_map(generic->op, i));
  }
  return paired;
}

static void fill_paired_body(Builder* body, Bounds* bounds,
                             const Generic* generic, Summation summation) {
  PointerMap copies = {0};
  for (int i = 0, next = 0; i < operand_count(generic->op); i++) {
    Value element = argument(body->block, next++);
    map_value(&copies, argument(body_of(generic->op), i), element);
    if (i >= generic->input_count ||
        error_of(bounds, operand(generic->op, i)).ptr) {
      set_error(bounds, element, argument(body->block, next++));
    }
  }
  Op yield = terminator_of(generic->op);
  FOR_EACH_OP(op, body_of(generic->op)) {
    if (!same_op(op, yield))
      bound_scalar_op(body, bounds, clone_op(body, op, &copies), summation);
  }
  ValueArray results = {0};
  for (int i = 0; i < operand_count(yield); i++) {
    Value made = mapped_value(&copies, operand(yield, i));
    Value error = error_of(bounds, made);
    PUSH(results, made);
    PUSH(results, error.ptr ? error : zero(body, bound_type(body)));
  }
  linalg_yield(body, VALUES_IN(results));
  free(results.items);
  map_free(&copies);
}

static Op build_paired(Builder* b, Bounds* bounds, const Generic* generic) {
  Paired paired = pair_operands(b, bounds, generic);
  Summation summation = {count_terms(b, generic), paired.input_count};
  GenericSpec spec = {{paired.input_count, paired.values.items},
                      {paired.values.count - paired.input_count,
                       paired.values.items + paired.input_count},
                      paired.maps.items,
                      generic->is_reduction};
  Builder body;
  Op op = build_generic(b, spec, &body);
  fill_paired_body(&body, bounds, generic, summation);
  free(paired.values.items);
  free(paired.maps.items);
  return op;
}

// An elementwise generic, whose body the caller fills.
static Value map_elements(Builder* b, Value tensor, Type element,
                          Builder* body) {
  int rank = shape_of(type_of(tensor)).rank;
  MlirAffineMap same = mlirAffineMapMultiDimIdentityGet(b->context, rank);
  MlirAffineMap maps[] = {same, same};
  Value into = empty_like(b, tensor, element);
  return result(
      build_generic(b, (GenericSpec){VALUES(tensor), VALUES(into), maps, NULL},
                    body),
      0);
}

// The scan of its terms' magnitudes takes the place of a sum's.
static void bound_scan(Builder* b, Bounds* bounds, Op op) {
  Scan scan = read_scan(op);
  PointerMap sizes = {0};
  Builder body;
  for (int i = 0; i < operand_count(op) - result_count(op); i++) {
    Value terms = operand(op, i);
    if (!is_float(type_of(terms))) continue;
    map_value(&sizes, terms,
              map_elements(b, terms, element_of(type_of(terms)), &body));
    linalg_yield(&body,
                 VALUES(unary(&body, "math.absf", argument(body.block, 0))));
  }
  Op totals = clone_op(b, op, &sizes);
  map_free(&sizes);
  Value count = extent_as_bound(b, operand(op, 0), scan.axis);
  for (int i = 0; i < result_count(op); i++) {
    Type type = type_of(result(op, i));
    if (!is_float(type)) continue;
    set_error(bounds, result(op, i),
              map_elements(b, result(totals, i), bound_type(b), &body));
    Value size = wide_magnitude(&body, argument(body.block, 0));
    Value summing = rounding_error(&body, type_of(argument(body_of(op), 2 * i)),
                                   mul(&body, size, count), 1);
    linalg_yield(&body, VALUES(add(&body, summing,
                                   rounding_error(&body, type, size, 1))));
  }
}

static void bound_unanalysed(Builder* b, Bounds* bounds, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    if (!is_tensor(result(op, i)) || !is_float(type_of(result(op, i))))
      continue;
    Builder body;
    set_error(bounds, result(op, i),
              map_elements(b, result(op, i), bound_type(b), &body));
    linalg_yield(&body,
                 VALUES(unanalysed_error(&body, argument(body.block, 0))));
  }
}

static void reshape_errors(Builder* b, Bounds* bounds, Op op) {
  PointerMap source = {0};
  map_value(&source, operand(op, 0), error_of(bounds, operand(op, 0)));
  Value errors = result(clone_op(b, op, &source), 0);
  mlirValueSetType(errors,
                   tensor_type(shape_of(type_of(errors)), bound_type(b)));
  set_error(bounds, result(op, 0), errors);
  map_free(&source);
}

void clone_with_bounds(Builder* b, Bounds* bounds, Op op, PointerMap* copies) {
  Op copy = clone_op(b, op, copies);
  for (int i = 0; i < result_count(copy); i++) {
    mlirValueSetType(result(copy, i), plain_type(type_of(result(copy, i))));
  }
  if (!rounds(copy) && !reads_inexact(bounds, copy)) return;
  Generic generic;
  if (match_generic(copy, &generic)) {
    Op paired = build_paired(b, bounds, &generic);
    for (int i = 0; i < result_count(op); i++) {
      map_value(copies, result(op, i), result(paired, 2 * i));
      set_error(bounds, result(paired, 2 * i), result(paired, (2 * i) + 1));
    }
    mlirOperationDestroy(copy);
  } else if (only_reshapes(copy)) {
    reshape_errors(b, bounds, copy);
  } else if (op_is(copy, "tc.scan")) {
    bound_scan(b, bounds, copy);
  } else {
    bound_unanalysed(b, bounds, copy);
  }
}

void blur(Builder* b, Bounds* bounds, Value tensor, double roundings) {
  int rank = shape_of(type_of(tensor)).rank;
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(b->context, rank);
  MlirAffineMap one = projection_map(b->context, rank, (Projection){0});
  bool all[MAX_DIMS];
  for (int i = 0; i < rank; i++) all[i] = true;
  Value start = filled_tensor(b, tensor_type((Shape){0}, bound_type(b)),
                              zero(b, bound_type(b)));
  Builder body;
  Op largest = build_generic(b,
                             (GenericSpec){VALUES(tensor), VALUES(start),
                                           (MlirAffineMap[]){each, one}, all},
                             &body);
  Value error =
      rounding_error(&body, type_of(tensor),
                     wide_magnitude(&body, argument(body.block, 0)), roundings);
  linalg_yield(&body, VALUES(binary(&body, "arith.maximumf", error,
                                    argument(body.block, 1))));
  Value into = empty_like(b, tensor, bound_type(b));
  set_error(bounds, tensor,
            result(build_copy(b, result(largest, 0), into,
                              (MlirAffineMap[]){one, each}),
                   0));
}

// Reductions of the mps dialect, and the ops that are made of them. Sums and
// products of half types are f32 until the end.
#include <math.h>

#include "import/mps.h"
#include "import/small_floats.h"

// Until the last step, a reduced axis stays with an extent of 1.
typedef struct {
  Builder* b;
  Value x;
  unsigned axes;
  Extents kept;
  Value terms;
  Type working;
} Reduction;

static Reduction reduction_over(Builder* b, Value x, unsigned axes) {
  Reduction r = {b,
                 x,
                 axes,
                 extents_of(b, x),
                 index_value(b, 1),
                 working_type(b, elements_of(x))};
  for (int dim = 0; dim < r.kept.rank; dim++) {
    if (!has_axis(axes, dim)) continue;
    r.terms = mul(b, r.terms, r.kept.dims[dim]);
    r.kept.dims[dim] = index_value(b, 1);
  }
  return r;
}

static Reduction read_reduction(Call* c) {
  unsigned axes =
      operand_count(c->op) > 1 ? read_axis_set(c, 1, c->extents.rank) : ~0U;
  return reduction_over(c->b, c->x, axes);
}

// The body gets the element, that of `statistic` unless it is null, and then an
// accumulator for each of `starts`.
static Body begin_reduction(const Reduction* r, Value statistic,
                            Values starts) {
  int rank = r->kept.rank;
  bool is_reduction[MAX_DIMS] = {0};
  Projection kept = identity_projection(rank);
  for (int dim = 0; dim < rank; dim++) {
    is_reduction[dim] = has_axis(r->axes, dim);
    if (is_reduction[dim]) kept.loop[dim] = NO_LOOP;
  }
  MlirAffineMap kept_map = projection_map(r->b->context, rank, kept);
  MlirAffineMap maps[] = {
      projection_map(r->b->context, rank, identity_projection(rank)), kept_map,
      kept_map};
  Value inputs[] = {r->x, statistic};
  Value outputs[2];
  for (int i = 0; i < starts.count; i++) {
    outputs[i] = filled(r->b, r->kept, starts.items[i]);
  }
  return begin_generic(r->b, (GenericSpec){{statistic.ptr ? 2 : 1, inputs},
                                           {starts.count, outputs},
                                           maps,
                                           is_reduction});
}

// Combines the elements, as the type of `start`.
static Value fold_elements(const Reduction* r, ScalarOps ops, Value start) {
  Body e = begin_reduction(r, NO_VALUE, VALUES(start));
  Value term = astype(&e.b, e.x[0], type_of(start));
  return end_body(&e, apply_scalar_op(&e.b, ops, VALUES(e.x[1], term)));
}

static Value finish_reduction(Call* c, const Reduction* r, Value kept) {
  if (flag_attribute(c, "keep_dims")) return kept;
  return reshaped(c->b, kept, without_axes(r->kept, r->axes));
}

// The variant is the value to start from.
static Value fold_as(Call* c, Type element) {
  Reduction r = read_reduction(c);
  Value start = number_of(c->b, element, c->row->variant);
  Value folded = fold_elements(&r, *c->row->ops, start);
  return finish_reduction(c, &r, tensor_astype(c->b, folded, c->element));
}

static Value convert_arithmetic(Call* c) {
  return fold_as(c, working_type(c->b, c->element));
}

static Value convert_truth(Call* c) { return fold_as(c, int_type(c->b, 1)); }

static bool require_terms(Call* c, const Reduction* r) {
  return expect(c, test_const(c->b, r->terms, GREATER, 0), NO_VALUES,
                "a reduced axis of %s is empty", type_name(type_of(c->x)).text);
}

// Where NaNs are skipped, starting from one gives NaN if there is nothing else.
static Value convert_min_max(Call* c) {
  Reduction r = read_reduction(c);
  bool seeks_least = c->row->variant == LESS;
  bool skips_nans = !flag_attribute(c, "propagate_nans") && has_nan(c->element);
  if (!require_terms(c, &r)) return NO_VALUE;
  ScalarOps ops = *c->row->ops;
  if (skips_nans) {
    ops.for_floats = seeks_least ? "arith.minnumf" : "arith.maxnumf";
  }
  Value start = skips_nans ? float_constant(c->b, c->element, NAN)
                           : extreme_value(c->b, c->element, seeks_least);
  return finish_reduction(c, &r, fold_elements(&r, ops, start));
}

// As in NumPy, the first of equals wins, and a NaN beats any number.
static Value convert_arg_min_max(Call* c) {
  Reduction r = read_reduction(c);
  if (operand_count(c->op) > 1) read_int(c, 1, "an axis");
  Type integer = declared_integer(c, 0);
  expect_fits(c, add_const(c->b, r.terms, -1), integer);
  if (!require_terms(c, &r)) return NO_VALUE;
  Comparison better = c->row->variant;
  Value worst = extreme_value(c->b, c->element, better == LESS);
  Body e = begin_reduction(&r, NO_VALUE, VALUES(worst, zero(c->b, integer)));
  Builder* b = &e.b;
  Value place = zero(b, index_type(b));
  for (int dim = 0; dim < c->extents.rank; dim++) {
    if (!has_axis(r.axes, dim)) continue;
    place =
        add(b, mul(b, place, c->extents.dims[dim]), iteration_index(b, dim));
  }
  Value x = e.x[0];
  Value best = e.x[1];
  Value wins = compare_by_sign(b, better, x, best);
  if (is_float(c->element)) {
    Value is_first_nan =
        both(b, compare(b, NOT_EQUAL, x, x), compare(b, EQUAL, best, best));
    wins = binary(b, "arith.ori", wins, is_first_nan);
  }
  linalg_yield(b, VALUES(choose(b, wins, x, best),
                         choose(b, wins, astype(b, place, integer), e.x[2])));
  return finish_reduction(c, &r, result(defining_op(e.tensor), 1));
}

// Statistics.

static Value divided_by_terms(const Reduction* r, Value sums, Type element) {
  Body e = begin_map(r->b, VALUES(sums), r->kept, element);
  Value terms = astype(&e.b, r->terms, r->working);
  return end_body(&e,
                  apply_scalar_op(&e.b, quotient_ops, VALUES(e.x[0], terms)));
}

static Value mean_of(const Reduction* r, Type element) {
  return divided_by_terms(r, fold_elements(r, sum_ops, zero(r->b, r->working)),
                          element);
}

static Value deviation(Body* e) {
  return sub(&e->b, to_working_type(&e->b, e->x[0]), e->x[1]);
}

static Value variance_of(const Reduction* r, Value mean, Type element) {
  Body e = begin_reduction(r, mean, VALUES(zero(r->b, r->working)));
  Value distance = deviation(&e);
  Value sums = end_body(&e, add(&e.b, e.x[2], mul(&e.b, distance, distance)));
  return divided_by_terms(r, sums, element);
}

static Value convert_mean(Call* c) {
  Reduction r = read_reduction(c);
  return finish_reduction(c, &r, mean_of(&r, c->element));
}

static Value convert_variance(Call* c) {
  Reduction r = read_reduction(c);
  return finish_reduction(c, &r,
                          variance_of(&r, mean_of(&r, r.working), c->element));
}

static Value convert_instance_norm(Call* c) {
  Reduction r = read_reduction(c);
  double epsilon = float_attribute(c, "epsilon");
  Value mean = mean_of(&r, r.working);
  Body e = begin_map(c->b, VALUES(c->x, mean, variance_of(&r, mean, r.working)),
                     c->extents, c->element);
  Value spread = add(&e.b, e.x[2], float_constant(&e.b, r.working, epsilon));
  Value scale = unary(&e.b, "math.rsqrt", spread);
  return end_body(&e, mul(&e.b, deviation(&e), scale));
}

// Subtracts the largest element, if finite, so that exp cannot overflow.
static Value convert_logsumexp(Call* c) {
  Reduction r = read_reduction(c);
  Value largest =
      fold_elements(&r, maximum_ops, extreme_value(c->b, r.working, false));
  Body e = begin_map(c->b, VALUES(largest), r.kept, r.working);
  Value is_finite = cast(&e.b, "math.isfinite", e.x[0], int_type(c->b, 1));
  Value shift =
      end_body(&e, choose(&e.b, is_finite, e.x[0], zero(&e.b, r.working)));
  e = begin_reduction(&r, shift, VALUES(zero(c->b, r.working)));
  Value sums =
      end_body(&e, add(&e.b, e.x[2], unary(&e.b, "math.exp", deviation(&e))));
  e = begin_map(c->b, VALUES(sums, shift), r.kept, c->element);
  Value logs = end_body(&e, add(&e.b, unary(&e.b, "math.log", e.x[0]), e.x[1]));
  return finish_reduction(c, &r, logs);
}

Value softmax_along(Builder* b, Value x, int axis) {
  return BUILD_VALUE(b, type_of(x), "linalg.softmax",
                     .operands = VALUES(x, empty_like(b, x, elements_of(x))),
                     .attrs = ATTRS({"dimension", i64_attr(b->context, axis)}));
}

static Value convert_softmax(Call* c) {
  return softmax_along(c->b, c->x, read_axis(c, 1, c->extents.rank));
}

#define MIN_MAX(name, comparison) \
  MPS_OP(name, convert_min_max, NUMBERS), .variant = (comparison)

const MpsOp mps_reduce_ops[] = {
    {MPS_OP("mps.reduction_sum", convert_arithmetic, NUMBERS | COMPLEX),
     .variant = 0, .ops = &sum_ops},
    {MPS_OP("mps.reduction_prod", convert_arithmetic, NUMBERS | COMPLEX),
     .variant = 1, .ops = &product_ops},
    {MPS_OP("mps.reduction_or", convert_truth, ANY), .variant = 0,
     .ops = OPS(.for_unsigned = "arith.ori")},
    {MPS_OP("mps.reduction_and", convert_truth, ANY), .variant = 1,
     .ops = OPS(.for_unsigned = "arith.andi")},
    {MIN_MAX("mps.reduction_min", LESS), .ops = &minimum_ops},
    {MIN_MAX("mps.reduction_max", GREATER), .ops = &maximum_ops},
    {MPS_OP("mps.reduction_argmin", convert_arg_min_max, NUMBERS),
     .variant = LESS},
    {MPS_OP("mps.reduction_argmax", convert_arg_min_max, NUMBERS),
     .variant = GREATER},
    {MPS_OP("mps.reduction_mean", convert_mean, FLOATS | COMPLEX)},
    {MPS_OP("mps.reduction_variance", convert_variance, FLOATS)},
    {MPS_OP("mps.reduction_logsumexp", convert_logsumexp, FLOATS)},
    {MPS_OP("mps.instance_norm", convert_instance_norm, FLOATS)},
    {MPS_OP("mps.softmax", convert_softmax, FLOATS)},
    {0},
};

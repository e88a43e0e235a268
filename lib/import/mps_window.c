#include "import/mps_window.h"

typedef enum {
  EXPLICIT,
  EXPLICIT_OFFSET,
  VALID,
  SAME_UPPER,
  SAME_LOWER
} PaddingStyle;

int64_t window_span(const Sliding* w, int dim) {
  return extent_product(w->size.dims[dim] - 1, w->dilations[dim]) + 1;
}

bool is_still(const Sliding* w, int dim) {
  return w->size.dims[dim] == 1 && w->strides[dim] == 1 &&
         w->before[dim] + w->after[dim] == 0;
}

Ints per_axis_attribute(Call* c, const char* name, int rank, unsigned moving,
                        int each, int64_t still) {
  int count = each * __builtin_popcount(moving & ~(~0U << rank));
  Type type = mlirAttributeGetType(get_attr(c->op, name));
  if (element_count(type) == (int64_t)each * rank) {
    return ints_attribute(c, name, each * rank);
  }
  Ints given = ints_attribute(c, name, count);
  Ints all = {.count = each * rank};
  for (int i = 0, next = 0; i < all.count; i++) {
    all.at[i] = has_axis(moving, i / each) ? given.at[next++] : still;
  }
  return all;
}

// What is left of the extent after whole strides. Padding is static, so it
// cannot depend on a dynamic extent.
static int64_t leftover(Call* c, const Sliding* w, int dim) {
  int64_t extent = 0;
  REQUIRE(c, match_int(w->input.dims[dim], &extent) || w->strides[dim] == 1,
          "axis %d is dynamic, so with a stride it needs EXPLICIT or TF_VALID "
          "padding and no ceil_mode",
          dim);
  return extent % w->strides[dim];
}

static void pad_to_same(Call* c, Sliding* w, int dim, PaddingStyle style) {
  int64_t rest = leftover(c, w, dim);
  int64_t total =
      max64(window_span(w, dim) - (rest ? rest : w->strides[dim]), 0);
  w->before[dim] = (total + (style == SAME_LOWER)) / 2;
  w->after[dim] = total - w->before[dim];
}

// Frameworks differ on a last window that starts past the input.
static void pad_last_window(Call* c, Sliding* w, int dim) {
  int64_t stride = w->strides[dim];
  int64_t span = window_span(w, dim);
  int64_t rest = (leftover(c, w, dim) + w->before[dim] + w->after[dim] +
                  round_up(span, stride) - span) %
                 stride;
  if (rest == 0) return;
  w->overhangs = true;
  w->after[dim] += stride - rest;
  REQUIRE(c, w->after[dim] < span,
          "with ceil_mode, a window starts past the end of axis %d", dim);
}

static Value count_positions(Call* c, Sliding* w, int dim) {
  Builder* b = c->b;
  if (is_still(w, dim)) return w->input.dims[dim];
  int64_t span = window_span(w, dim);
  Value padded =
      add_const(b, w->input.dims[dim], w->before[dim] + w->after[dim]);
  // An empty axis has no positions.
  if (is_known_as(padded, 0)) return padded;
  expect(c, test_const(b, padded, GREATER_EQUAL, span), NO_VALUES,
         "the window is larger than axis %d with its padding", dim);
  if (flag_attribute(c, "ceil_mode")) pad_last_window(c, w, dim);
  padded = add_const(b, w->input.dims[dim], w->before[dim] + w->after[dim]);
  return add_const(
      b, div_const(b, add_const(b, padded, -span), w->strides[dim]), 1);
}

// The API gives offsets only to stencils. Read as padding, they move the last
// window too, which a declared result can confirm.
static void require_confirmation(Call* c, const Sliding* w) {
  Type declared = type_of(result(c->op, 0));
  bool confirms = mlirTypeIsARankedTensor(declared) &&
                  mlirShapedTypeGetRank(declared) == w->size.rank;
  for (int dim = 0; confirms && dim < w->size.rank; dim++) {
    confirms = is_still(w, dim) || mlirShapedTypeIsStaticDim(declared, dim);
  }
  REQUIRE(c, confirms,
          "EXPLICIT_OFFSET is read as EXPLICIT only where the result's type "
          "gives its extents");
}

Sliding read_sliding(Call* c, Extents input, Shape size, unsigned moving) {
  static const char* const styles[] = {"EXPLICIT",        "EXPLICIT_OFFSET",
                                       "TF_VALID",        "TF_SAME",
                                       "ONNX_SAME_LOWER", NULL};
  int rank = input.rank;
  Sliding w = {.size = size, .input = input, .positions = input};
  Ints strides = per_axis_attribute(c, "strides", rank, moving, 1, 1);
  Ints dilations = per_axis_attribute(c, "dilation_rates", rank, moving, 1, 1);
  PaddingStyle style =
      has_attribute(c, "padding_style")
          ? enum_attribute(c, "padding_style", "padding_style", styles)
          : EXPLICIT;
  Ints padding =
      style < VALID && has_attribute(c, "explicit_padding")
          ? per_axis_attribute(c, "explicit_padding", rank, moving, 2, 0)
          : (Ints){0};
  Extents padded = input;
  for (int dim = 0, i = 0; dim < rank; dim++) {
    w.strides[dim] = strides.at[dim];
    w.dilations[dim] = dilations.at[dim];
    w.before[dim] = padding.at[i++];
    w.after[dim] = padding.at[i++];
    REQUIRE(c, min64(w.before[dim], w.after[dim]) >= 0,
            "a padding is negative");
    if (!REQUIRE(
            c, size.dims[dim] > 0 && w.strides[dim] > 0 && w.dilations[dim] > 0,
            "window sizes, strides and dilations must be positive")) {
      break;
    }
    if (style >= SAME_UPPER) pad_to_same(c, &w, dim, style);
    w.positions.dims[dim] = count_positions(c, &w, dim);
    padded.dims[dim] =
        add_const(c->b, input.dims[dim], w.before[dim] + w.after[dim]);
  }
  if (style == EXPLICIT_OFFSET) require_confirmation(c, &w);
  expect_valid(c, padded);
  return w;
}

void require_spatial(Call* c, const Sliding* w, const char* layout) {
  for (int dim = 0; layout[dim]; dim++) {
    REQUIRE(c,
            strchr("DHW", layout[dim]) ||
                (is_still(w, dim) && w->dilations[dim] == 1),
            "axis %c of %s cannot have a stride, dilation or padding",
            layout[dim], layout);
  }
}

Value window_starting_at(Builder* b, const Sliding* w, int dim, Value start,
                         Value* is_hit) {
  Value rest = mod_const(b, start, w->strides[dim]);
  Value position = div_const(b, start, w->strides[dim]);
  *is_hit = both(b, *is_hit, compare_const(b, GREATER_EQUAL, start, 0));
  *is_hit = both(b, *is_hit, compare_const(b, EQUAL, rest, 0));
  *is_hit =
      both(b, *is_hit, compare(b, LESS, position, w->positions.dims[dim]));
  return position;
}

MlirAffineExpr add_nest_loop(Nest* nest, bool is_reduction) {
  nest->is_reduction[nest->count] = is_reduction;
  return mlirAffineDimExprGet(nest->context, nest->count++);
}

MlirAffineExpr weighted_sum(MlirAffineExpr x, int64_t x_weight,
                            MlirAffineExpr y, int64_t y_weight) {
  MlirContext context = mlirAffineExprGetContext(x);
  return mlirAffineAddExprGet(
      mlirAffineMulExprGet(x, mlirAffineConstantExprGet(context, x_weight)),
      mlirAffineMulExprGet(y, mlirAffineConstantExprGet(context, y_weight)));
}

MlirAffineExpr tap_place(const Sliding* w, int dim, MlirAffineExpr position,
                         MlirAffineExpr tap) {
  return weighted_sum(position, w->strides[dim], tap, w->dilations[dim]);
}

MlirAffineMap nest_map(const Nest* nest, int rank, MlirAffineExpr* at) {
  return mlirAffineMapGet(nest->context, nest->count, 0, rank, at);
}

MlirAffineMap leading_loops(const Nest* nest, int rank) {
  return projection_map(nest->context, nest->count, identity_projection(rank));
}

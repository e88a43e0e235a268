// Matrix products of the mps and mpsx dialects, and attention.
#include "import/mps.h"
#include "mlir-c/Dialect/Linalg.h"

// One side of a matmul. As in NumPy, a vector has only the inner dimension.
typedef struct {
  Value tensor;
  Extents batch;
  bool is_matrix;
  bool inner_is_last;
  Value inner;
  Value outer;
} Factor;

typedef enum { LEFT, RIGHT } Side;

static Factor read_factor(Call* c, Value tensor, Side side, bool transposed) {
  Extents shape = extents_of(c->b, tensor);
  Factor f = {.tensor = tensor, .batch = shape, .is_matrix = shape.rank > 1};
  if (!REQUIRE(c, shape.rank > transposed, "%s has too few dimensions to be %s",
               type_name(type_of(tensor)).text,
               transposed ? "transposed" : "multiplied")) {
    return f;
  }
  f.inner_is_last = !f.is_matrix || transposed == (side == RIGHT);
  f.batch.rank -= 1 + f.is_matrix;
  f.inner = shape.dims[shape.rank - 1 - !f.inner_is_last];
  if (f.is_matrix) f.outer = shape.dims[shape.rank - 1 - f.inner_is_last];
  return f;
}

static Projection factor_projection(const Factor* factor, Extents batch,
                                    int outer_loop, int inner_loop) {
  Projection projection =
      broadcast_projection(shape_with(&factor->batch), shape_with(&batch));
  if (!factor->inner_is_last) projection.loop[projection.rank++] = inner_loop;
  if (factor->is_matrix) projection.loop[projection.rank++] = outer_loop;
  if (factor->inner_is_last) projection.loop[projection.rank++] = inner_loop;
  return projection;
}

static Value build_plain_matmul(Builder* b, Value lhs, Value rhs, Value init) {
  static const int32_t segments[] = {2, 1};
  Op matmul = BUILD(b, "linalg.matmul", .operands = VALUES(lhs, rhs, init),
                    .results = TYPES(type_of(init)), .regions = 1,
                    .attrs = ATTRS({"operandSegmentSizes",
                                    i32_array_attr(b->context, 2, segments)}));
  mlirLinalgFillBuiltinNamedOpRegion(matmul);
  return result(matmul, 0);
}

// The loops are those of the result, then the inner dimension.
static Value multiply_factors(Call* c, Factor lhs, Factor rhs, Type element) {
  if (c->failed) return NO_VALUE;
  expect(c, test_extent(c->b, lhs.inner, EQUAL, rhs.inner),
         VALUES(lhs.inner, rhs.inner),
         "the inner sizes {} and {} differ: %s and %s",
         type_name(type_of(lhs.tensor)).text,
         type_name(type_of(rhs.tensor)).text);
  Extents batch = broadcast_extents(c, lhs.batch, rhs.batch,
                                    "the batch dimensions do not broadcast",
                                    lhs.tensor, rhs.tensor);
  int inner = batch.rank + lhs.is_matrix + rhs.is_matrix;
  if (!REQUIRE(c, inner < MAX_DIMS, "more than %d loops are not supported",
               MAX_DIMS)) {
    return NO_VALUE;
  }
  Builder* b = c->b;
  Extents shape = batch;
  if (lhs.is_matrix) shape.dims[shape.rank++] = lhs.outer;
  if (rhs.is_matrix) shape.dims[shape.rank++] = rhs.outer;
  Value init = filled(b, shape, zero(b, element));
  if (batch.rank == 0 && inner == 2 && lhs.inner_is_last &&
      !rhs.inner_is_last) {
    return build_plain_matmul(b, lhs.tensor, rhs.tensor, init);
  }
  MlirAffineMap maps[] = {
      projection_map(b->context, inner + 1,
                     factor_projection(&lhs, batch, batch.rank, inner)),
      projection_map(b->context, inner + 1,
                     factor_projection(&rhs, batch, inner - 1, inner)),
      projection_map(b->context, inner + 1, identity_projection(inner))};
  bool is_reduction[MAX_DIMS] = {0};
  is_reduction[inner] = true;
  return sum_of_products(b, (GenericSpec){VALUES(lhs.tensor, rhs.tensor),
                                          VALUES(init), maps, is_reduction});
}

static Value multiply_by_flags(Call* c, Value lhs, Value rhs) {
  Factor left = read_factor(c, lhs, LEFT, flag_attribute(c, "transpose_lhs"));
  Factor right = read_factor(c, rhs, RIGHT, flag_attribute(c, "transpose_rhs"));
  return multiply_factors(c, left, right, elements_of(lhs));
}

static Value convert_matmul(Call* c) {
  require_same_elements(c, c->x, operand(c->op, 1));
  return multiply_by_flags(c, c->x, operand(c->op, 1));
}

// The roles of the three optional operands are unknown.
static Value convert_quantized_matmul(Call* c) {
  static const int32_t segments[] = {1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0};
  require_segments(c, COUNT_OF(segments), segments);
  Type element = type_attribute(c, "output_type", FLOATS);
  Value lhs = dequantize_operands(c, 0, "input_quant_params_axis", element);
  Value rhs = dequantize_operands(c, 4, "weights_quant_params_axis", element);
  return c->failed ? NO_VALUE : multiply_by_flags(c, lhs, rhs);
}

// Scores and probabilities of half types are f32.
static Value convert_attention(Call* c) {
  enum { QUERY, KEY, VALUE, MASK, SCALE, COUNT };
  Value x[COUNT];
  for (int i = 0; i < COUNT; i++) {
    x[i] = operand(c->op, i);
    if (i <= VALUE) require_rank(c, x[i], 2, MAX_DIMS);
    if (i <= MASK) require_same_elements(c, c->x, x[i]);
  }
  require_kind(c, x[SCALE], FLOATS);
  REQUIRE(c, element_count(type_of(x[SCALE])) == 1,
          "the scale must have one element");
  Type real = working_type(c->b, c->element);
  Value scores = multiply_factors(c, read_factor(c, x[QUERY], LEFT, false),
                                  read_factor(c, x[KEY], RIGHT, true), real);
  if (c->failed) return NO_VALUE;
  Extents shape = common_extents(c, VALUES(scores, x[MASK]));
  if (!expect_same(c, shape, extents_of(c->b, scores),
                   "the mask is larger than the scores", x[MASK], scores)) {
    return NO_VALUE;
  }
  Value scale = with_shape(c->b, x[SCALE], (Shape){0});
  Body e = begin_map(c->b, VALUES(scores, scale, x[MASK]), shape, real);
  Value scaled = mul(&e.b, e.x[0], astype(&e.b, e.x[1], real));
  Value masked = end_body(&e, add(&e.b, scaled, astype(&e.b, e.x[2], real)));
  Value weights = softmax_along(c->b, masked, shape.rank - 1);
  Value mixed = multiply_factors(c, read_factor(c, weights, LEFT, false),
                                 read_factor(c, x[VALUE], RIGHT, false), real);
  return c->failed ? NO_VALUE : tensor_astype(c->b, mixed, c->element);
}

const MpsOp mps_matmul_ops[] = {
    {MPS_OP("mps.matmul", convert_matmul, FLOATS | COMPLEX)},
    {MPS_OP("mpsx.quantized_matmul", convert_quantized_matmul, NUMBERS)},
    {MPS_OP("mpsx.sdpa", convert_attention, FLOATS)},
    {0},
};

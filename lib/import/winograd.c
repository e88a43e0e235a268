// linalg's Winograd transforms. Each multiplies square tiles by a matrix on
// both sides, which is one contraction with that matrix's Kronecker square.
#include "import/decompose.h"

enum { MAX_SIDE = 6 };

typedef struct {
  int rows, columns;
  double divisor;
  int entries[MAX_SIDE][MAX_SIDE];
} Matrix;

// The tiles of F(m, r) are m + r - 1 wide and lie m apart. Any scaling of the
// rows gives the same convolution, but each op's own result shows it, so it is
// that of upstream's decomposition.
typedef struct {
  Matrix filter, input, output;
} Scheme;

// In the order of linalg's enum: F(2, 3), F(4, 3), F(2, 5).
static const Scheme schemes[] = {
    {{4, 3, 2, {{-2, 0, 0}, {1, -1, 1}, {1, 1, 1}, {0, 0, 2}}},
     {4, 4, 1, {{-1, 0, 1, 0}, {0, -1, 1, 0}, {0, 1, 1, 0}, {0, -1, 0, 1}}},
     {2, 4, 1, {{1, 1, 1, 0}, {0, -1, 1, 1}}}},
    {{6,
      3,
      12,
      {{12, 0, 0},
       {-4, 4, -4},
       {-4, -4, -4},
       {1, -2, 4},
       {1, 2, 4},
       {0, 0, 12}}},
     {6,
      6,
      16,
      {{4, 0, -5, 0, 1, 0},
       {0, 4, -4, -1, 1, 0},
       {0, -4, -4, 1, 1, 0},
       {0, 4, -2, -4, 2, 0},
       {0, -4, -2, 4, 2, 0},
       {0, 4, 0, -5, 0, 1}}},
     {4,
      6,
      0.25,
      {{1, 2, 2, 1, 1, 0},
       {0, -2, 2, -2, 2, 0},
       {0, 2, 2, 4, 4, 0},
       {0, -2, 2, -8, 8, 4}}}},
    {{6,
      5,
      60,
      {{60, 0, 0, 0, 0},
       {10, -10, 10, -10, 10},
       {-10, -10, -10, -10, -10},
       {-16, 8, -4, 2, -1},
       {1, 2, 4, 8, 16},
       {0, 0, 0, 0, 60}}},
     {6,
      6,
      16,
      {{2, 3, -4, -3, 2, 0},
       {0, 2, 1, -5, 2, 0},
       {0, -2, -5, -1, 2, 0},
       {0, 4, -2, -4, 2, 0},
       {0, -2, -4, 2, 4, 0},
       {0, 2, 3, -4, -3, 2}}},
     {2, 6, 0.125, {{1, 2, 2, 4, 2, 0}, {0, -2, 2, -2, 4, 1}}}},
};

static const Scheme* scheme_of(Op op) {
  return &schemes[mlirIntegerAttrGetValueInt(get_attr(op, "fmr"))];
}

// The transform's loops. The first two run along a new tile, and the last two
// along an old one.
enum { ROW, COLUMN, TILE_ROW, TILE_COLUMN, BATCH, CHANNEL, I, J, LOOP_COUNT };

typedef struct {
  const Matrix* sides[2];  // for height and width
  Value source;
  MlirAffineMap source_map;
  Extents extents;  // of the result
  Projection axes;  // likewise
} Transform;

// An axis on which tiles have extent 1 is left as it is.
static Transform begin_transform(Op op, const Matrix* matrix, Value tiles,
                                 int first_dim) {
  static const Matrix identity = {1, 1, 1, {{1}}};
  Transform t = {.source = operand(op, 0)};
  for (int i = 0; i < 2; i++) {
    bool is_flat = shape_of(type_of(tiles)).dims[first_dim + i] == 1;
    t.sides[i] = is_flat ? &identity : matrix;
  }
  return t;
}

static Value kronecker_product(Builder* b, const Transform* t, Type real) {
  const Matrix* left = t->sides[0];
  const Matrix* right = t->sides[1];
  Attr entries[MAX_SIDE * MAX_SIDE * MAX_SIDE * MAX_SIDE];
  Shape shape = {4, {left->rows, right->rows, left->columns, right->columns}};
  Type type = tensor_type(shape, real);
  for (int at = 0; at < element_count(type); at++) {
    int from = at % (left->columns * right->columns);
    int to = at / (left->columns * right->columns);
    int product = left->entries[to / right->rows][from / right->columns] *
                  right->entries[to % right->rows][from % right->columns];
    entries[at] = mlirFloatAttrDoubleGet(
        b->context, real, product / (left->divisor * right->divisor));
  }
  return constant(b,
                  mlirDenseElementsAttrGet(type, element_count(type), entries));
}

// The result is f32, or f64 for a source of that type. A filter has no tile
// loops, so its maps give theirs to the last two.
static Value contract(Builder* b, const Transform* t, int first_reduction) {
  Type element = element_of(type_of(t->source));
  Type real = mlirTypeIsAF64(element) ? element : f32_type(b);
  int loops = first_reduction + 2;
  Projection matrix_axes = {4, {ROW, COLUMN, loops - 2, loops - 1}};
  MlirAffineMap maps[] = {projection_map(b->context, loops, matrix_axes),
                          t->source_map,
                          projection_map(b->context, loops, t->axes)};
  bool is_reduction[LOOP_COUNT] = {0};
  is_reduction[loops - 2] = is_reduction[loops - 1] = true;
  Value matrix = kronecker_product(b, t, real);
  Value empty = empty_of(b, &t->extents, real);
  Value zeros = fill_tensor(b, empty, zero(b, real));
  Builder body;
  Op generic = build_generic(b,
                             (GenericSpec){VALUES(matrix, t->source),
                                           VALUES(zeros), maps, is_reduction},
                             &body);
  Value product = mul(&body, argument(body.block, 0),
                      convert(&body, argument(body.block, 1), real));
  linalg_yield(&body, VALUES(add(&body, argument(body.block, 2), product)));
  return result(generic, 0);
}

// Rounds to the op's type, after adding its `outs` if they count.
static Value finish(Builder* b, Op op, Value sums, bool adds_outs) {
  Value outs = operand(op, 1);
  Type element = element_of(type_of(outs));
  Value inputs[] = {sums, outs};
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(
      b->context, shape_of(type_of(outs)).rank);
  MlirAffineMap maps[] = {each, each, each};
  Builder body;
  Op generic = build_generic(b,
                             (GenericSpec){{1 + adds_outs, inputs},
                                           VALUES(empty_like(b, outs, element)),
                                           maps,
                                           NULL},
                             &body);
  Value sum = argument(body.block, 0);
  if (adds_outs) {
    sum =
        add(&body, sum, convert(&body, argument(body.block, 1), type_of(sum)));
  }
  linalg_yield(&body, VALUES(convert(&body, sum, element)));
  return cast_tensor(b, result(generic, 0), type_of(result(op, 0)));
}

// F x r x r x C becomes a x a x C x F.
static Value transform_filter(Builder* b, Op op) {
  enum { C = 2, F, FIRST_REDUCTION };
  Transform t = begin_transform(op, &scheme_of(op)->filter, operand(op, 0), 1);
  t.source_map = projection_map(
      b->context, FIRST_REDUCTION + 2,
      (Projection){4, {F, FIRST_REDUCTION, FIRST_REDUCTION + 1, C}});
  t.extents = extents_of(b, operand(op, 1));
  t.axes = identity_projection(t.extents.rank);
  return finish(b, op, contract(b, &t, FIRST_REDUCTION), false);
}

// N x H x W x C becomes a x a x tiles x tiles x N x C.
static Value transform_input(Builder* b, Op op) {
  const Scheme* scheme = scheme_of(op);
  MlirContext context = b->context;
  Transform t = begin_transform(op, &scheme->input, operand(op, 1), 0);
  MlirAffineExpr at[] = {mlirAffineDimExprGet(context, BATCH),
                         {0},
                         {0},
                         mlirAffineDimExprGet(context, CHANNEL)};
  for (int i = 0; i < 2; i++) {
    int step = t.sides[i]->rows == 1 ? 1 : scheme->output.rows;
    at[1 + i] = mlirAffineAddExprGet(
        mlirAffineMulExprGet(mlirAffineDimExprGet(context, TILE_ROW + i),
                             mlirAffineConstantExprGet(context, step)),
        mlirAffineDimExprGet(context, I + i));
  }
  t.source_map = mlirAffineMapGet(context, LOOP_COUNT, 0, COUNT_OF(at), at);
  t.extents = extents_of(b, operand(op, 1));
  t.axes = identity_projection(t.extents.rank);
  return finish(b, op, contract(b, &t, I), false);
}

// a x a x tiles x tiles x N x F is added to N x H x W x F.
static Value transform_output(Builder* b, Op op) {
  Transform t = begin_transform(op, &scheme_of(op)->output, operand(op, 0), 0);
  t.source_map = projection_map(
      b->context, LOOP_COUNT,
      (Projection){6, {I, J, TILE_ROW, TILE_COLUMN, BATCH, CHANNEL}});
  Extents loops = extents_of(b, t.source);
  loops.dims[ROW] = int_constant(b, index_type(b), t.sides[0]->rows);
  loops.dims[COLUMN] = int_constant(b, index_type(b), t.sides[1]->rows);
  t.axes =
      (Projection){6, {BATCH, TILE_ROW, ROW, TILE_COLUMN, COLUMN, CHANNEL}};
  t.extents.rank = t.axes.rank;
  for (int i = 0; i < t.axes.rank; i++) {
    t.extents.dims[i] = loops.dims[t.axes.loop[i]];
  }
  Value tiles = contract(b, &t, I);
  Extents image = {4, {loops.dims[BATCH]}};
  image.dims[1] = mul(b, loops.dims[TILE_ROW], loops.dims[ROW]);
  image.dims[2] = mul(b, loops.dims[TILE_COLUMN], loops.dims[COLUMN]);
  image.dims[3] = loops.dims[CHANNEL];
  Type type = tensor_type(shape_with(&image), element_of(type_of(tiles)));
  return finish(b, op, sized_view(b, tiles, type, &image), true);
}

Value decompose_winograd(Builder* b, Op op) {
  Type element = element_of(type_of(operand(op, 0)));
  if (!mlirTypeIsAFloat(element) ||
      !same_type(element, element_of(type_of(result(op, 0))))) {
    error_at(blame(op), "%s: expected floats of one type", op_name(op));
    return (Value){0};
  }
  if (op_is(op, "linalg.winograd_filter_transform")) {
    return transform_filter(b, op);
  }
  return op_is(op, "linalg.winograd_input_transform") ? transform_input(b, op)
                                                      : transform_output(b, op);
}

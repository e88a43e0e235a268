// Converts iree_linalg_ext's fft, map_load, map_store, pack and unpack.
#include <math.h>

#include "import/decompose.h"
#include "import/iree.h"
#include "ir/order.h"

// One radix-2 pass along the last axis.

typedef struct {
  Value parts[2];   // real and imaginary
  Value tables[2];  // cosines and sines; null where they are to be computed
  Value half;       // of a block's length
  Type real;        // of the arithmetic
} Butterflies;

static bool check_fft(Op op, const Butterflies* f) {
  Type type = type_of(f->parts[0]);
  if (!mlirTypeIsAFloat(element_of(type)) || shape_of(type).rank == 0) {
    return error_at(blame(op), "%s: expected rows of floats", op_name(op));
  }
  bool ok =
      check_operand(op, "outs", f->parts[1], shape_of(type), element_of(type));
  for (int i = 0; ok && i < 2 && f->tables[i].ptr; i++) {
    ok = check_operand(op, "a table", f->tables[i], (Shape){1, {DYNAMIC}},
                       element_of(type));
  }
  return ok;
}

static Value checked_half(Builder* b, const Butterflies* f, Value stage) {
  enum { LAST_STAGE = 46 };
  Extents extents = extents_of(b, f->parts[0]);
  Value length = extents.dims[extents.rank - 1];
  Value known = min_const(b, max_const(b, stage, 1), LAST_STAGE);
  Value half = binary(b, "arith.shli", int_constant(b, index_type(b), 1),
                      add_const(b, known, -1));
  Value rest = modulo(b, length, mul_const(b, half, 2));
  Value is_stage = compare(b, EQUAL, stage, known);
  require_shapes(b, both(b, is_stage, compare_const(b, EQUAL, rest, 0)),
                 VALUES(length, stage), "fft: a row of {} has no stage {}");
  require_extents(b, f->parts[1], &extents, "fft, imaginary parts");
  for (int i = 0; i < 2 && f->tables[i].ptr; i++) {
    Value size = extent_of(b, f->tables[i], 0);
    require_shapes(b, compare(b, GREATER_EQUAL, size, half), VALUES(half, size),
                   "fft: expected {} entries in a table, got {}");
  }
  return half;
}

static void find_twiddle(Builder* body, const Butterflies* f, Value position,
                         Value twiddle[2]) {
  Value j = binary(body, "arith.andi", position, add_const(body, f->half, -1));
  if (f->tables[0].ptr) {
    for (int i = 0; i < 2; i++) {
      twiddle[i] = convert(body, element_at(body, f->tables[i], &j), f->real);
    }
    return;
  }
  Type i64 = int_type(body, 64);
  Value steps = cast(body, "arith.sitofp", convert(body, j, i64), f->real);
  Value all = cast(body, "arith.sitofp", convert(body, f->half, i64), f->real);
  Value fraction = binary(body, "arith.divf", steps, all);
  Value angle = mul(body, fraction, float_constant(body, f->real, -M_PI));
  twiddle[0] = unary(body, "math.cos", angle);
  twiddle[1] = unary(body, "math.sin", angle);
}

static void yield_butterfly(Builder* body, const Butterflies* f) {
  int last = (int)max64(shape_of(type_of(f->parts[0])).rank - 1, 0);
  Value at[MAX_DIMS];
  for (int dim = 0; dim < last; dim++) at[dim] = iteration_index(body, dim);
  Value position = iteration_index(body, last);
  Value high = binary(body, "arith.ori", position, f->half);
  Value low = sub(body, high, f->half);
  Value x[2];
  Value y[2];
  for (int i = 0; i < 2; i++) {
    at[last] = low;
    x[i] = convert(body, element_at(body, f->parts[i], at), f->real);
    at[last] = high;
    y[i] = convert(body, element_at(body, f->parts[i], at), f->real);
  }
  Value w[2];
  find_twiddle(body, f, position, w);
  Value is_low = compare(body, EQUAL, position, low);
  for (int i = 0; i < 2; i++) {
    Value straight = mul(body, w[0], y[i]);
    Value crossed = mul(body, w[1], y[1 - i]);
    Value turned = (i == 0 ? sub : add)(body, straight, crossed);
    Value sum = add(body, x[i], turned);
    Value made = choose(body, is_low, sum, sub(body, x[i], turned));
    x[i] = convert(body, made, element_of(type_of(f->parts[i])));
  }
  linalg_yield(body, (Values){2, x});
}

bool convert_fft(Builder* b, Op op) {
  drop_operand_casts(op);
  int count = operand_count(op);
  Butterflies f = {.parts = {operand(op, count - 2), operand(op, count - 1)}};
  for (int i = 0; i < count - 3; i++) f.tables[i] = operand(op, 1 + i);
  if (!check_fft(op, &f)) return false;
  Type element = element_of(type_of(f.parts[0]));
  f.real = mlirTypeIsAF64(element) ? element : f32_type(b);
  f.half = checked_half(b, &f, operand(op, 0));
  Value empty = empty_like(b, f.parts[0], element);
  MlirAffineMap each = mlirAffineMapMultiDimIdentityGet(
      b->context, shape_of(type_of(empty)).rank);
  MlirAffineMap maps[] = {each, each};
  Builder body;
  Op generic = build_generic(
      b, (GenericSpec){.outputs = VALUES(empty, empty), .maps = maps}, &body);
  yield_butterfly(&body, &f);
  return replace_result(b, op, 0, result(generic, 0)) &&
         replace_result(b, op, 1, result(generic, 1));
}

// map_load and map_store.

static bool check_mapping(Op op) {
  drop_operand_casts(op);
  Type source = type_of(operand(op, 0));
  Type target = type_of(operand(op, 1));
  if (shape_of(source).rank == 0 || shape_of(target).rank == 0 ||
      shape_of(source).rank == MAX_DIMS) {
    return error_at(blame(op), "%s: expected tensors of rank 1 to %d",
                    op_name(op), MAX_DIMS - 1);
  }
  return check_operand(op, "a destination", operand(op, 1), shape_of(target),
                       element_of(source));
}

// The region turns a position in `from` into one in `to`, and a `last` value.
static Op map_position(Indexed* out, Op op, Value from, Value to, Type last) {
  int count = shape_of(type_of(to)).rank;
  Type yielded[MAX_DIMS + 1];
  for (int i = 0; i < count; i++) yielded[i] = index_type(&out->body);
  yielded[count] = last;
  Values position = {shape_of(type_of(from)).rank, out->at};
  return move_region_to_yield(&out->body, op, position,
                              (Types){count + 1, yielded});
}

bool convert_map_load(Builder* b, Op op) {
  if (!check_mapping(op)) return false;
  Value source = operand(op, 0);
  Type element = element_of(type_of(source));
  Extents extents = extents_of(b, source);
  Indexed out = begin_indexed_into(b, (Values){0},
                                   empty_like(b, operand(op, 1), element));
  Op yield = map_position(&out, op, out.tensor, source, element);
  if (!yield.ptr) return false;
  Builder* body = &out.body;
  Value at[MAX_DIMS];
  Value inside = {0};
  for (int dim = 0; dim < extents.rank; dim++) {
    at[dim] = operand(yield, dim);
    inside = both(body, inside, compare_const(body, GREATER_EQUAL, at[dim], 0));
    inside =
        both(body, inside, compare(body, LESS, at[dim], extents.dims[dim]));
  }
  Value chosen = choose(body, inside, element_at(body, source, at),
                        operand(yield, extents.rank));
  return replace_result(b, op, 0, end_indexed(&out, chosen));
}

// A scatter, which skips the negative index that a masked element gets.
bool convert_map_store(Builder* b, Op op) {
  if (!check_mapping(op)) return false;
  Value source = operand(op, 0);
  Value target = operand(op, 1);
  Extents extents = extents_of(b, source);
  ScatterLayout layout = {.depth = shape_of(type_of(target)).rank,
                          .index_rank = extents.rank};
  for (int dim = 0; dim < MAX_DIMS; dim++) {
    layout.index_axes[dim] = layout.index_dims[dim] = dim;
    layout.window_axes[dim] = NO_AXIS;
  }
  extents.dims[extents.rank++] = int_constant(b, index_type(b), layout.depth);
  Type i64 = int_type(b, 64);
  Indexed out = begin_indexed_into(b, (Values){0}, empty_of(b, &extents, i64));
  Op yield = map_position(&out, op, source, target, int_type(b, 1));
  if (!yield.ptr) return false;
  Builder* body = &out.body;
  Value index = operand(yield, 0);
  for (int i = 1; i < layout.depth; i++) {
    index =
        choose(body, compare_const(body, EQUAL, out.at[layout.index_rank], i),
               operand(yield, i), index);
  }
  index = convert(body, index, i64);
  Value indices = end_indexed(&out, choose(body, operand(yield, layout.depth),
                                           index, int_constant(body, i64, -1)));
  Builder region;
  Op scatter = build_scatter(b, VALUES(source), indices, VALUES(target),
                             &layout, false, &region);
  order_yield(&region, VALUES(argument(region.block, 0)));
  return replace_result(b, op, 0, result(scatter, 0));
}

// The destination, which comes last in the text, is second in linalg's ops.
bool convert_pack(Builder* b, Op op) {
  Attr tiles = get_attr(op, "static_inner_tiles");
  int32_t segments[] = {1, 1, operand_count(op) - 2, 0};
  for (int i = 0; i < mlirDenseArrayGetNumElements(tiles); i++) {
    bool is_operand = mlirDenseI64ArrayGetElement(tiles, i) == DYNAMIC;
    segments[2] -= is_operand;
    segments[3] += is_operand;
  }
  ValueArray operands = {0};
  PUSH(operands, operand(op, 0));
  PUSH(operands, operand(op, operand_count(op) - 1));
  for (int i = 1; i < operand_count(op) - 1; i++) {
    PUSH(operands, operand(op, i));
  }
  bool packs = op_is(op, "iree_linalg_ext.pack");
  Attr sizes = i32_array_attr(b->context, COUNT_OF(segments), segments);
  Op made = BUILD(
      b, packs ? "linalg.pack" : "linalg.unpack",
      .operands = VALUES_IN(operands), .results = TYPES(type_of(result(op, 0))),
      .attrs = ATTRS({"outer_dims_perm", get_attr(op, "outer_dims_perm")},
                     {"inner_dims_pos", get_attr(op, "inner_dims_pos")},
                     {"static_inner_tiles", tiles},
                     {"operandSegmentSizes", packs ? sizes : (Attr){0}}));
  free(operands.items);
  return mlirOperationVerify(made) && replace_result(b, op, 0, result(made, 0));
}

// The mps ops that compute with positions: gathers, masks and the like.
#include "import/mps.h"

// A read of operand 0 at a position that may lie outside it, which gives 0.
typedef struct {
  Body e;
  bool wraps;
  Value at[MAX_DIMS];
  Value is_inside;
} Lookup;

static Lookup begin_lookup(Call* c, Shape shape) {
  bool wraps = flag_attribute(c, "allow_negative_indices") &&
               kind_of(type_of(operand(c->op, 1))) == SIGNED;
  return (Lookup){.e = begin_map(c->b, (Values){0}, shape, c->element),
                  .wraps = wraps};
}

// Returns the end of what it wrote.
static Value* take_loops(Builder* b, Value* at, int first_loop, int count) {
  for (int i = 0; i < count; i++) *at++ = iteration_index(b, first_loop + i);
  return at;
}

// Sets the position along `axis` to the element of operand 1 at `where`.
static void look_up_index(Call* c, Lookup* l, int axis, const Value* where) {
  Builder* b = &l->e.b;
  int64_t extent = c->shape.dims[axis];
  Value at = astype(b, element_at(b, operand(c->op, 1), where), index_type(b));
  if (l->wraps) {
    at = choose(b, compare_const(b, LESS, at, 0), add_const(b, at, extent), at);
  }
  l->at[axis] = at;
  l->is_inside = both(b, l->is_inside, compare_const(b, GREATER_EQUAL, at, 0));
  l->is_inside = both(b, l->is_inside, compare_const(b, LESS, at, extent));
}

static Value end_lookup(Call* c, Lookup* l) {
  Builder* b = &l->e.b;
  Value found = element_at(b, c->x, l->at);
  return end_body(&l->e, choose(b, l->is_inside, found, zero(b, c->element)));
}

// The leading dimensions that operand 0 and the indices share.
static int read_batch_dims(Call* c, int most) {
  Value indices = operand(c->op, 1);
  int64_t count = int_attribute_or(c, "batch_dims", 0);
  require_kind(c, indices, INTEGERS);
  if (!REQUIRE(c, count >= 0 && count <= most,
               "expected batch_dims from 0 to %d, got %lld", most,
               (long long)count)) {
    return 0;
  }
  require_of(c,
             same_dims(sub_shape(c->shape, 0, (int)count),
                       sub_shape(dims_of(indices), 0, (int)count)),
             "the batch dimensions differ", c->x, indices);
  return (int)count;
}

// Gathers along `count` axes from `axis` on. `picks` is the shape of the
// indices without their batch dimensions or their axis of coordinates.
static Value gather_slices(Call* c, int batch, int axis, int count,
                           Shape picks) {
  if (!REQUIRE(c, c->shape.rank - count + picks.rank <= MAX_DIMS,
               "more than %d dimensions are not supported", MAX_DIMS)) {
    return NO_VALUE;
  }
  Lookup l = begin_lookup(c, spliced(c->shape, axis, count, picks));
  Builder* b = &l.e.b;
  Value where[MAX_DIMS + 1];
  take_loops(b, where, 0, batch);
  take_loops(b, where + batch, axis, picks.rank);
  take_loops(b, l.at, 0, axis);
  take_loops(b, l.at + axis + count, axis + picks.rank,
             c->shape.rank - axis - count);
  for (int i = 0; i < count; i++) {
    where[batch + picks.rank] = int_constant(b, index_type(b), i);
    look_up_index(c, &l, axis + i, where);
  }
  return end_lookup(c, &l);
}

static Value convert_gather(Call* c) {
  Shape indices = dims_of(operand(c->op, 1));
  int axis = read_axis(c, 2, c->shape.rank);
  int batch = read_batch_dims(c, (int)min64(axis, indices.rank));
  return gather_slices(c, batch, axis, 1,
                       sub_shape(indices, batch, indices.rank - batch));
}

static Value convert_gather_nd(Call* c) {
  Shape indices = dims_of(operand(c->op, 1));
  if (!require_rank(c, operand(c->op, 1), 1, MAX_DIMS)) return NO_VALUE;
  int last = indices.rank - 1;
  int batch = read_batch_dims(c, (int)min64(c->shape.rank, last));
  int64_t count = indices.dims[last];
  if (!require_of(c, count > 0 && count <= c->shape.rank - batch,
                  "the coordinates do not fit the input's rank", c->x,
                  operand(c->op, 1))) {
    return NO_VALUE;
  }
  return gather_slices(c, batch, batch, (int)count,
                       sub_shape(indices, batch, last - batch));
}

static Value convert_gather_along_axis(Call* c) {
  Value indices = operand(c->op, 1);
  int axis = read_axis(c, 2, c->shape.rank);
  Shape shape = c->shape;
  shape.dims[axis] = dims_of(indices).dims[axis];
  require_kind(c, indices, INTEGERS);
  if (!require_of(c, same_dims(shape, dims_of(indices)),
                  "the shapes differ outside the axis", c->x, indices)) {
    return NO_VALUE;
  }
  Lookup l = begin_lookup(c, shape);
  take_loops(&l.e.b, l.at, 0, shape.rank);
  look_up_index(c, &l, axis, l.at);
  return end_lookup(c, &l);
}

static Value convert_one_hot(Call* c) {
  if (!require_rank(c, c->x, 0, MAX_DIMS - 1)) return NO_VALUE;
  int64_t depth = read_int(c, 1, "the depth");
  int axis = read_axis(c, 2, c->shape.rank + 1);
  Type element = type_attribute(c, "resultElementType", ANY);
  Shape shape = spliced(c->shape, axis, 0, (Shape){1, {depth}});
  if (!require_shape(c, shape)) return NO_VALUE;
  Value indices =
      with_shape(c->b, c->x, spliced(c->shape, axis, 0, (Shape){1, {1}}));
  Body e = begin_map(c->b, VALUES(indices), shape, element);
  Value hot = astype(&e.b, e.x[0], index_type(&e.b));
  return end_body(&e, compare(&e.b, EQUAL, hot, iteration_index(&e.b, axis)));
}

static Value convert_coordinates(Call* c) {
  Shape shape = read_shape(c, 0);
  int axis = read_axis(c, 1, shape.rank);
  Type element = has_attribute(c, "resultElementType")
                     ? type_attribute(c, "resultElementType", NUMBERS)
                     : mlirIntegerTypeSignedGet(c->b->context, 32);
  if (!require_shape(c, shape)) return NO_VALUE;
  Body e = begin_map(c->b, (Values){0}, shape, element);
  return end_body(&e, iteration_index(&e.b, axis));
}

static Value convert_band_part(Call* c) {
  int64_t below = read_int(c, 1, "the lower count");
  int64_t above = read_int(c, 2, "the upper count");
  if (!require_rank(c, c->x, 2, MAX_DIMS)) return NO_VALUE;
  int rank = c->shape.rank;
  if (below < 0) below = c->shape.dims[rank - 2];
  if (above < 0) above = c->shape.dims[rank - 1];
  Body e = begin_map(c->b, VALUES(c->x), c->shape, c->element);
  Builder* b = &e.b;
  Value column = iteration_index(b, rank - 1);
  Value diagonal = sub(b, column, iteration_index(b, rank - 2));
  Value is_kept = compare_const(b, GREATER_EQUAL, diagonal, -below);
  is_kept = both(b, is_kept, compare_const(b, LESS_EQUAL, diagonal, above));
  return end_body(&e, choose(b, is_kept, e.x[0], zero(b, c->element)));
}

// Little-endian, with the parts of a wide element along the last axis.
static Value reinterpret_element(Builder* b, Value x, Type element) {
  int last = dims_of(x).rank - 1;
  int from = bit_width(type_of(x));
  int to = bit_width(element);
  Type word = int_type(b, (int)max64(from, to));
  Value at[MAX_DIMS];
  Value* along_row = take_loops(b, at, 0, last);
  Value column = iteration_index(b, last);
  Value bits = zero(b, word);
  for (int part = 0; part < ceil_div(to, from); part++) {
    *along_row = from > to
                     ? div_const(b, column, from / to)
                     : add_const(b, mul_const(b, column, to / from), part);
    Value piece = bitcast(b, element_at(b, x, at), int_type(b, from));
    piece = binary(b, "arith.shli", cast(b, "arith.extui", piece, word),
                   int_constant(b, word, (int64_t)part * from));
    bits = binary(b, "arith.ori", bits, piece);
  }
  if (from > to) {
    Value skipped = mul_const(b, mod_const(b, column, from / to), to);
    bits = binary(b, "arith.shrui", bits, convert(b, skipped, word));
  }
  return bitcast(b, convert(b, bits, int_type(b, to)), element);
}

static Value convert_reinterpret(Call* c) {
  Type element = type_attribute(c, "resultElementType", NUMBERS);
  if (bit_width(element) == bit_width(c->element)) {
    Body e = begin_map(c->b, VALUES(c->x), c->shape, element);
    return end_body(&e, bitcast(&e.b, e.x[0], element));
  }
  if (!require_rank(c, c->x, 1, MAX_DIMS)) return NO_VALUE;
  REQUIRE(c,
          is_power_of_two(bit_width(element)) &&
              is_power_of_two(bit_width(c->element)),
          "elements of different widths must each have a power of two of bits");
  Shape shape = c->shape;
  int64_t row_bits = shape.dims[shape.rank - 1] * bit_width(c->element);
  shape.dims[shape.rank - 1] = row_bits / bit_width(element);
  REQUIRE(c, row_bits % bit_width(element) == 0,
          "a row of %s is not a whole number of %s",
          type_name(type_of(c->x)).text, type_name(element).text);
  Body e = begin_map(c->b, (Values){0}, shape, element);
  return end_body(&e, reinterpret_element(&e.b, c->x, element));
}

const MpsOp mps_index_ops[] = {
    {MPS_OP("mps.reinterpret_cast", convert_reinterpret, NUMBERS)},
    {MPS_OP("mps.gather", convert_gather, ANY)},
    {MPS_OP("mps.gather_nd", convert_gather_nd, ANY)},
    {MPS_OP("mps.gather_along_axis", convert_gather_along_axis, ANY)},
    {MPS_OP("mps.one_hot", convert_one_hot, INTEGERS)},
    {MPS_OP("mps.get_coordinates", convert_coordinates, INTEGERS)},
    {MPS_OP("mps.band_part", convert_band_part, ANY)},
    {0},
};

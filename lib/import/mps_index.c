// The mps ops that compute with positions: gathers, masks and the like.
#include "import/mps.h"

// A read of operand 0 at a position that may lie outside it, which gives 0.
typedef struct {
  Body e;
  bool wraps;
  Value at[MAX_DIMS];
  Value is_inside;
} Lookup;

static Lookup begin_lookup(Call* c, Extents extents) {
  bool wraps = flag_attribute(c, "allow_negative_indices") &&
               kind_of(type_of(operand(c->op, 1))) == SIGNED;
  return (Lookup){.e = begin_map(c->b, NO_VALUES, extents, c->element),
                  .wraps = wraps};
}

// Sets the position along `axis` to the element of operand 1 at `where`.
static void look_up_index(Call* c, Lookup* l, int axis, const Value* where) {
  Builder* b = &l->e.b;
  Value extent = c->extents.dims[axis];
  Value at = astype(b, element_at(b, operand(c->op, 1), where), index_type(b));
  if (l->wraps) {
    at = choose(b, compare_const(b, LESS, at, 0), add(b, at, extent), at);
  }
  l->at[axis] = at;
  l->is_inside = both(b, l->is_inside, is_index_of(b, at, extent));
}

static Value end_lookup(Call* c, Lookup* l) {
  Builder* b = &l->e.b;
  Value found = element_at(b, c->x, l->at);
  return end_body(&l->e, choose(b, l->is_inside, found, zero(b, c->element)));
}

// The leading dimensions that operand 0 and the indices share.
static int read_batch_dims(Call* c, Value indices, int most) {
  int64_t count = int_attribute_or(c, "batch_dims", 0);
  require_kind(c, indices, INTEGERS);
  if (!REQUIRE(c, count >= 0 && count <= most,
               "expected batch_dims from 0 to %d, got %lld", most,
               (long long)count)) {
    return 0;
  }
  expect_same(c, sub_extents(c->extents, 0, (int)count),
              sub_extents(extents_of(c->b, indices), 0, (int)count),
              "the batch dimensions differ", c->x, indices);
  return (int)count;
}

static bool require_room(Call* c, const Picks* picks) {
  return REQUIRE(
      c, c->extents.rank - picks->depth + picks->extents.rank <= MAX_DIMS,
      "more than %d dimensions are not supported", MAX_DIMS);
}

Picks read_coordinates(Call* c, Value indices) {
  if (!require_rank(c, indices, 1, MAX_DIMS)) return (Picks){0};
  Extents extents = extents_of(c->b, indices);
  int last = extents.rank - 1;
  int batch = read_batch_dims(c, indices, (int)min64(c->extents.rank, last));
  int64_t depth = dims_of(indices).dims[last];
  REQUIRE(c, depth != DYNAMIC, "the number of coordinates must be static");
  if (!require_of(c, depth > 0 && depth <= c->extents.rank - batch,
                  "the coordinates do not fit the input's rank", c->x,
                  indices)) {
    return (Picks){0};
  }
  Picks picks = {batch, batch, (int)depth,
                 sub_extents(extents, batch, last - batch)};
  require_room(c, &picks);
  return picks;
}

Extents indices_along(Call* c, Value indices, int axis) {
  Extents extents = extents_of(c->b, indices);
  require_kind(c, indices, INTEGERS);
  require_rank(c, indices, c->extents.rank, c->extents.rank);
  expect_same(c, without_axes(c->extents, 1U << axis),
              without_axes(extents, 1U << axis),
              "the shapes differ outside the axis", c->x, indices);
  return extents;
}

static Value gather_slices(Call* c, Picks picks) {
  if (!require_room(c, &picks)) return NO_VALUE;
  int axis = picks.axis;
  int rank = picks.extents.rank;
  Lookup l =
      begin_lookup(c, spliced(c->extents, axis, picks.depth, picks.extents));
  Builder* b = &l.e.b;
  Value where[MAX_DIMS + 1];
  Value* component =
      take_loops(b, take_loops(b, where, 0, picks.batch), axis, rank);
  take_loops(b, l.at, 0, axis);
  take_loops(b, l.at + axis + picks.depth, axis + rank,
             c->extents.rank - axis - picks.depth);
  for (int i = 0; i < picks.depth; i++) {
    *component = index_value(b, i);
    look_up_index(c, &l, axis + i, where);
  }
  return end_lookup(c, &l);
}

static Value convert_gather(Call* c) {
  Value indices = operand(c->op, 1);
  Extents extents = extents_of(c->b, indices);
  int axis = read_axis(c, 2, c->extents.rank);
  int batch = read_batch_dims(c, indices, (int)min64(axis, extents.rank));
  return gather_slices(
      c, (Picks){batch, axis, 1,
                 sub_extents(extents, batch, extents.rank - batch)});
}

static Value convert_gather_nd(Call* c) {
  return gather_slices(c, read_coordinates(c, operand(c->op, 1)));
}

static Value convert_gather_along_axis(Call* c) {
  int axis = read_axis(c, 2, c->extents.rank);
  Extents extents = indices_along(c, operand(c->op, 1), axis);
  if (c->failed) return NO_VALUE;
  Lookup l = begin_lookup(c, extents);
  take_loops(&l.e.b, l.at, 0, extents.rank);
  look_up_index(c, &l, axis, l.at);
  return end_lookup(c, &l);
}

static Value convert_one_hot(Call* c) {
  if (!require_rank(c, c->x, 0, MAX_DIMS - 1)) return NO_VALUE;
  Value depth = read_number(c, 1, "the depth");
  int axis = read_axis(c, 2, c->extents.rank + 1);
  Type element = type_attribute(c, "resultElementType", ANY);
  Extents extents = spliced(c->extents, axis, 0, (Extents){1, {depth}});
  if (!expect_valid(c, extents)) return NO_VALUE;
  Extents column = extents;
  column.dims[axis] = index_value(c->b, 1);
  Body e =
      begin_map(c->b, VALUES(reshaped(c->b, c->x, column)), extents, element);
  Value hot = astype(&e.b, e.x[0], index_type(&e.b));
  return end_body(&e, compare(&e.b, EQUAL, hot, iteration_index(&e.b, axis)));
}

static Value convert_coordinates(Call* c) {
  Extents extents = read_extents(c, 0);
  int axis = read_axis(c, 1, extents.rank);
  Type element = has_attribute(c, "resultElementType")
                     ? type_attribute(c, "resultElementType", NUMBERS)
                     : declared_integer(c, 0);
  if (!expect_valid(c, extents)) return NO_VALUE;
  Body e = begin_map(c->b, NO_VALUES, extents, element);
  return end_body(&e, iteration_index(&e.b, axis));
}

// Whether `distance` is within `count`, which is no limit where negative.
static Value is_in_band(Builder* b, Value distance, Value count) {
  Value is_unlimited = test_const(b, count, LESS, 0);
  return either_holds(b, is_unlimited, compare(b, LESS_EQUAL, distance, count));
}

static Value convert_band_part(Call* c) {
  Value below = read_number(c, 1, "the lower count");
  Value above = read_number(c, 2, "the upper count");
  if (!require_rank(c, c->x, 2, MAX_DIMS)) return NO_VALUE;
  Body e = begin_map(c->b, VALUES(c->x), c->extents, c->element);
  Builder* b = &e.b;
  Value row = iteration_index(b, c->extents.rank - 2);
  Value column = iteration_index(b, c->extents.rank - 1);
  Value is_kept = is_in_band(b, sub(b, row, column), below);
  is_kept = both(b, is_kept, is_in_band(b, sub(b, column, row), above));
  return end_body(&e, choose(b, is_kept, e.x[0], zero(b, c->element)));
}

static Value reinterpreted(Builder* b, Value x, Type type) {
  return is_complex(type) || is_complex(type_of(x))
             ? cast(b, "complex.bitcast", x, type)
             : bitcast(b, x, type);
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
    Value piece = reinterpreted(b, element_at(b, x, at), int_type(b, from));
    piece = binary(b, "arith.shli", cast(b, "arith.extui", piece, word),
                   int_constant(b, word, (int64_t)part * from));
    bits = binary(b, "arith.ori", bits, piece);
  }
  if (from > to) {
    Value skipped = mul_const(b, mod_const(b, column, from / to), to);
    bits = binary(b, "arith.shrui", bits, convert(b, skipped, word));
  }
  return reinterpreted(b, convert(b, bits, int_type(b, to)), element);
}

static Value convert_reinterpret(Call* c) {
  Type element = type_attribute(c, "resultElementType", NUMBERS | COMPLEX);
  if (!REQUIRE(c, max64(bit_width(element), bit_width(c->element)) <= 64,
               "an element has at most 64 bits")) {
    return NO_VALUE;
  }
  if (bit_width(element) == bit_width(c->element)) {
    Body e = begin_map(c->b, VALUES(c->x), c->extents, element);
    return end_body(&e, reinterpreted(&e.b, e.x[0], element));
  }
  if (!require_rank(c, c->x, 1, MAX_DIMS)) return NO_VALUE;
  REQUIRE(c,
          is_power_of_two(bit_width(element)) &&
              is_power_of_two(bit_width(c->element)),
          "elements of different widths must each have a power of two of bits");
  Extents extents = c->extents;
  Value row_bits =
      mul_const(c->b, extents.dims[extents.rank - 1], bit_width(c->element));
  extents.dims[extents.rank - 1] =
      div_const(c->b, row_bits, bit_width(element));
  expect(
      c,
      test_const(c->b, mod_const(c->b, row_bits, bit_width(element)), EQUAL, 0),
      NO_VALUES, "a row of %s is not a whole number of %s",
      type_name(type_of(c->x)).text, type_name(element).text);
  Body e = begin_map(c->b, NO_VALUES, extents, element);
  return end_body(&e, reinterpret_element(&e.b, c->x, element));
}

const MpsOp mps_index_ops[] = {
    {MPS_OP("mps.reinterpret_cast", convert_reinterpret, NUMBERS | COMPLEX)},
    {MPS_OP("mps.gather", convert_gather, ANY)},
    {MPS_OP("mps.gather_nd", convert_gather_nd, ANY)},
    {MPS_OP("mps.gather_along_axis", convert_gather_along_axis, ANY)},
    {MPS_OP("mps.one_hot", convert_one_hot, INTEGERS)},
    {MPS_OP("mps.get_coordinates", convert_coordinates, INTEGERS)},
    {MPS_OP("mps.band_part", convert_band_part, ANY)},
    {0},
};

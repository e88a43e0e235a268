// Reads and checks an mps op's operands and attributes.
#include <stdarg.h>

#include "import/mps.h"

void refuse_call(Call* c, const char* format, ...) {
  if (c->failed) return;
  char message[512];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  c->failed = true;
  error_at(blame(c->op), "%s: %s", op_name(c->op), message);
}

bool require_of(Call* c, bool holds, const char* reason, Value x, Value y) {
  return REQUIRE(c, holds, "%s: %s and %s", reason, type_name(type_of(x)).text,
                 type_name(type_of(y)).text);
}

static bool require_type_kind(Call* c, Type type, int kinds) {
  static const char* const names[ANY + 1] = {
      [FLOATS] = "floating-point",
      [UNSIGNED] = "unsigned integer",
      [INTEGERS] = "integer",
      [NUMBERS] = "numeric",
      [ORDERED] = "numeric or i1",
      [FLOATS | COMPLEX] = "floating-point",
      [FLOATS | SIGNED | COMPLEX] = "floating-point or signed integer",
      [NUMBERS | COMPLEX] = "numeric",
      [ANY] = "numeric or i1",
  };
  return REQUIRE(c, kind_of(type) & kinds, "expected %s elements, got %s",
                 is_complex(type) ? "real" : names[kinds],
                 type_name(type).text);
}

bool require_kind(Call* c, Value x, int kinds) {
  return require_type_kind(c, type_of(x), kinds);
}

bool require_same_elements(Call* c, Value x, Value y) {
  return require_of(c, same_element(type_of(x), type_of(y)),
                    "the element types differ", x, y);
}

bool require_rank(Call* c, Value x, int fewest, int most) {
  int rank = dims_of(x).rank;
  return REQUIRE(c, rank >= fewest && rank <= most,
                 "expected %s%d dimensions, got %s",
                 fewest == most  ? ""
                 : rank < fewest ? "at least "
                                 : "at most ",
                 rank < fewest ? fewest : most, type_name(type_of(x)).text);
}

bool require_static_extents(Call* c, Extents extents, const char* what) {
  Shape shape = shape_with(&extents);
  for (int dim = 0; dim < shape.rank; dim++) {
    REQUIRE(c, shape.dims[dim] != DYNAMIC,
            "%s must have a static shape, and axis %d is dynamic", what, dim);
  }
  return !c->failed;
}

bool expect_fits(Call* c, Value most, Type element) {
  int bits = bit_width(element) - (kind_of(element) == SIGNED);
  if (bits >= 63) return !c->failed;
  return expect(c, test_const(c->b, most, LESS, INT64_C(1) << bits),
                VALUES(most), "{} does not fit in %s", type_name(element).text);
}

Type declared_integer(const Call* c, int index) {
  Type declared = type_of(result(c->op, index));
  bool is_usable = (kind_of(declared) & INTEGERS) &&
                   (bit_width(declared) == 32 || bit_width(declared) == 64);
  return is_usable ? element_of(declared)
                   : mlirIntegerTypeSignedGet(c->b->context, 32);
}

// Constant operands.

static int64_t saturate(int64_t bits, Type type) {
  if (bits < 0 && kind_of(type) == UNSIGNED) return SATURATED;
  return extent_product(bits, 1);
}

static int64_t dense_int(Attr dense, int at) {
  Type type = mlirAttributeGetType(dense);
  if (kind_of(type) == UNSIGNED) {
    return bit_width(type) == 32
               ? mlirDenseElementsAttrGetUInt32Value(dense, at)
               : (int64_t)mlirDenseElementsAttrGetUInt64Value(dense, at);
  }
  return bit_width(type) == 32 ? mlirDenseElementsAttrGetInt32Value(dense, at)
                               : mlirDenseElementsAttrGetInt64Value(dense, at);
}

bool is_int_list(Type type) {
  return (kind_of(type) & INTEGERS) &&
         (bit_width(type) == 32 || bit_width(type) == 64) && is_static(type) &&
         element_count(type) <= MAX_INTS;
}

bool append_dense_ints(Ints* out, Attr dense) {
  if (!dense.ptr || !mlirAttributeIsADenseElements(dense)) return false;
  Type type = mlirAttributeGetType(dense);
  if (!is_int_list(type)) return false;
  for (int i = 0; i < element_count(type); i++) {
    out->at[out->count++] = saturate(dense_int(dense, i), type);
  }
  return true;
}

Ints read_ints(Call* c, int index, const char* what) {
  Ints ints = {0};
  Value value = operand(c->op, index);
  REQUIRE(c, append_dense_ints(&ints, constant_attr(value)),
          "%s must be a constant of at most %d si32 or si64, and operand %d "
          "(%s) is not",
          what, MAX_INTS, index, type_name(type_of(value)).text);
  return ints;
}

Ints read_n_ints(Call* c, int index, const char* what, int count) {
  Ints ints = read_ints(c, index, what);
  REQUIRE(c, ints.count == count, "expected %d values for %s, got %d", count,
          what, ints.count);
  return ints;
}

int64_t read_int(Call* c, int index, const char* what) {
  return read_n_ints(c, index, what, 1).at[0];
}

int checked_axis(Call* c, int64_t axis, int rank) {
  if (!REQUIRE(c, axis >= -rank && axis < rank,
               "axis %lld is out of range for %d dimensions", (long long)axis,
               rank)) {
    return 0;
  }
  return (int)(axis < 0 ? axis + rank : axis);
}

int read_axis(Call* c, int index, int rank) {
  return checked_axis(c, read_int(c, index, "an axis"), rank);
}

unsigned read_axis_set(Call* c, int index, int rank) {
  Ints axes = read_ints(c, index, "the axes");
  REQUIRE(c, axes.count > 0, "an empty list of axes may mean none or all");
  unsigned set = 0;
  for (int i = 0; i < axes.count; i++) {
    int axis = checked_axis(c, axes.at[i], rank);
    REQUIRE(c, !has_axis(set, axis), "axis %d is given twice", axis);
    set |= 1U << axis;
  }
  return set;
}

// Operands that may be computed.

// What the host does not have already, it reads from the device.
static List read_numbers(Call* c, int index, const char* what) {
  List list = {0};
  Value x = operand(c->op, index);
  if (!REQUIRE(c, is_int_list(type_of(x)),
               "%s must be a static number of si32 or si64, at most %d, and "
               "operand %d (%s) is not",
               what, MAX_INTS, index, type_name(type_of(x)).text) ||
      append_host_list(c->b, &list, x)) {
    return list;
  }
  x = with_shape(c->b, x, (Shape){1, {element_count(type_of(x))}});
  for (; list.count < element_count(type_of(x)); list.count++) {
    Value at = index_value(c->b, list.count);
    Value number = astype(c->b, element_at(c->b, x, &at), index_type(c->b));
    if (kind_of(type_of(x)) == UNSIGNED) {
      number =
          binary(c->b, "arith.minui", number, index_value(c->b, SATURATED));
    }
    list.at[list.count] =
        max_const(c->b, min_const(c->b, number, SATURATED), -SATURATED);
  }
  return list;
}

List read_n_numbers(Call* c, int index, const char* what, int count) {
  List list = read_numbers(c, index, what);
  REQUIRE(c, list.count == count, "expected %d values for %s, got %d", count,
          what, list.count);
  while (list.count < min64(count, MAX_INTS))
    list.at[list.count++] = index_value(c->b, 0);
  return list;
}

Value read_number(Call* c, int index, const char* what) {
  return read_n_numbers(c, index, what, 1).at[0];
}

Extents read_extents(Call* c, int index) {
  List list = read_numbers(c, index, "a shape");
  Extents extents = {0};
  if (require_rank(c, operand(c->op, index), 0, 1) &&
      REQUIRE(c, list.count <= MAX_DIMS, "a shape has at most %d extents",
              MAX_DIMS)) {
    extents.rank = list.count;
    memcpy(extents.dims, list.at, list.count * sizeof list.at[0]);
  }
  return extents;
}

// Attributes.

bool has_attribute(const Call* c, const char* name) {
  return get_attr(c->op, name).ptr != NULL;
}

bool flag_attribute(const Call* c, const char* name) {
  Attr flag = get_attr(c->op, name);
  return flag.ptr && (mlirAttributeIsAUnit(flag) || mlirBoolAttrGetValue(flag));
}

int64_t int_attribute(const Call* c, const char* name) {
  Attr attr = get_attr(c->op, name);
  Type type = mlirAttributeGetType(attr);
  return saturate(kind_of(type) == UNSIGNED
                      ? (int64_t)mlirIntegerAttrGetValueUInt(attr)
                      : mlirIntegerAttrGetValueSInt(attr),
                  type);
}

int64_t int_attribute_or(const Call* c, const char* name, int64_t fallback) {
  return has_attribute(c, name) ? int_attribute(c, name) : fallback;
}

double float_attribute(const Call* c, const char* name) {
  return mlirFloatAttrGetValueDouble(get_attr(c->op, name));
}

Type type_attribute(Call* c, const char* name, int kinds) {
  Type type = mlirTypeAttrGetValue(get_attr(c->op, name));
  REQUIRE(c, is_supported_type(type), "%s elements are not supported",
          type_name(type).text);
  return require_type_kind(c, type, kinds) ? type : f32_type(c->b);
}

Ints ints_attribute(Call* c, const char* name, int count) {
  Ints ints = {0};
  Attr dense = get_attr(c->op, name);
  REQUIRE(c, append_dense_ints(&ints, dense) && ints.count == count,
          "the attribute '%s' must hold %d integers of 32 or 64 bits", name,
          count);
  return ints;
}

int enum_attribute(Call* c, const char* name, const char* mnemonic,
                   const char* const* keywords) {
  Attr attr = get_attr(c->op, name);
  Text choices = {0};
  int found = -1;
  for (int i = 0; keywords[i]; i++) {
    char* spelling = format_string("%s<%s>", mnemonic, keywords[i]);
    if (string_is(mlirOpaqueAttrGetDialectNamespace(attr), "mps") &&
        string_is(mlirOpaqueAttrGetData(attr), spelling)) {
      found = i;
    }
    free(spelling);
    append_format(&choices, "%s%s", i ? ", " : "", keywords[i]);
  }
  REQUIRE(c, found >= 0, "the attribute '%s' must be #mps.%s<...> of %s", name,
          mnemonic, choices.data);
  free(choices.data);
  return (int)max64(found, 0);
}

const char* read_image_layout(Call* c, const char* name) {
  static const char* const layouts[] = {"NCHW", "NHWC", NULL};
  return layouts[enum_attribute(c, name, "tensor_data_layout", layouts)];
}

void require_segments(Call* c, int count, const int32_t* wanted) {
  Attr given = get_attr(c->op, "operandSegmentSizes");
  REQUIRE(
      c,
      !given.ptr || mlirAttributeEqual(
                        given, i32_array_attr(c->b->context, count, wanted)),
      "operandSegmentSizes must have %d entries: 1 for each operand, then "
      "zeros",
      count);
}

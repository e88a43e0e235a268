// Reads and checks an mps op's operands and attributes.
#include <stdarg.h>

#include "import/mps.h"

static const int64_t saturated = INT64_C(1) << 47;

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
      [FLOATS | SIGNED] = "floating-point or signed integer",
      [NUMBERS] = "numeric",
      [ANY] = "numeric or i1",
  };
  return REQUIRE(c, kind_of(type) & kinds, "expected %s elements, got %s",
                 names[kinds], type_name(type).text);
}

bool require_kind(Call* c, Value x, int kinds) {
  return require_type_kind(c, type_of(x), kinds);
}

bool require_same_elements(Call* c, Value x, Value y) {
  return require_of(c, same_type(elements_of(x), elements_of(y)),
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

int64_t extent_product(int64_t x, int64_t y) {
  int64_t product;
  return __builtin_mul_overflow(x, y, &product)
             ? saturated
             : max64(min64(product, saturated), -saturated);
}

bool require_shape(Call* c, Shape shape) {
  int64_t count = 1;
  for (int dim = 0; dim < shape.rank; dim++) {
    REQUIRE(c, shape.dims[dim] >= 0, "the extent %lld is negative",
            (long long)shape.dims[dim]);
    count = extent_product(count, max64(shape.dims[dim], 1));
  }
  return REQUIRE(c, count < saturated, "the result is too large");
}

bool broadcast_into(Shape* full, Shape shape) {
  Shape longer = full->rank >= shape.rank ? *full : shape;
  Shape shorter = full->rank >= shape.rank ? shape : *full;
  for (int dim = 0; dim < shorter.rank; dim++) {
    int64_t* extent = &longer.dims[longer.rank - shorter.rank + dim];
    if (*extent == 1) *extent = shorter.dims[dim];
    if (shorter.dims[dim] != 1 && shorter.dims[dim] != *extent) return false;
  }
  *full = longer;
  return true;
}

Shape common_shape(Call* c, Values values) {
  Shape full = {0};
  for (int i = 0; i < values.count; i++) {
    for (int earlier = 0; earlier < i; earlier++) {
      Shape pair = dims_of(values.items[earlier]);
      require_of(c, broadcast_into(&pair, dims_of(values.items[i])),
                 "the shapes do not broadcast", values.items[earlier],
                 values.items[i]);
    }
    broadcast_into(&full, dims_of(values.items[i]));
  }
  return full;
}

// Constant operands.

static int64_t saturate(int64_t bits, Type type) {
  if (bits < 0 && kind_of(type) == UNSIGNED) return saturated;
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
         (bit_width(type) == 32 || bit_width(type) == 64) &&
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

Shape read_shape(Call* c, int index) {
  Ints ints = read_ints(c, index, "a shape");
  Shape shape = {0};
  if (require_rank(c, operand(c->op, index), 0, 1) &&
      REQUIRE(c, ints.count <= MAX_DIMS, "a shape has at most %d extents",
              MAX_DIMS)) {
    shape.rank = ints.count;
    memcpy(shape.dims, ints.at, ints.count * sizeof ints.at[0]);
  }
  return shape;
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
  REQUIRE(c, is_supported_type(type) && !is_complex(type),
          "%s elements are not supported", type_name(type).text);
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

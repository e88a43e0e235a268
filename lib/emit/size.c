#include "emit/size.h"

enum { TYPICAL_EXTENT = 1024, TYPICAL_MULTIPLIER = 16 };

Size size_times(Size x, Size y) {
  Size product = known_size(x.factor * y.factor);
  for (int i = 0, j = 0; product.factor != 0 && i + j < MAX_DIMS;) {
    int at = i + j;
    product.symbols[at] =
        x.symbols[i] > y.symbols[j] ? x.symbols[i++] : y.symbols[j++];
  }
  return product;
}

bool same_size(Size x, Size y) {
  return x.symbols[0] != UNNAMED_SYMBOL && memcmp(&x, &y, sizeof x) == 0;
}

int64_t estimate(Size size) {
  int64_t value = size.factor;
  // Where there are many dynamic extents, most are small.
  for (int i = 0; i < MAX_DIMS && size.symbols[i]; i++) {
    if (llabs(value) > INT32_MAX) break;
    value *= i < 2 ? TYPICAL_EXTENT : TYPICAL_MULTIPLIER;
  }
  return value;
}

static uint16_t symbol_in(Attr encoding, int position) {
  if (!encoding.ptr || !mlirAttributeIsAArray(encoding) ||
      position >= mlirArrayAttrGetNumElements(encoding)) {
    return UNNAMED_SYMBOL;
  }
  Attr entry = mlirArrayAttrGetElement(encoding, position);
  int64_t number =
      mlirAttributeIsAInteger(entry) ? mlirIntegerAttrGetValueInt(entry) : -1;
  return number >= 0 && number < UNNAMED_SYMBOL ? number + 1 : UNNAMED_SYMBOL;
}

Sizes sizes_of(Type type) {
  Shape shape = shape_of(type);
  Sizes sizes = {.rank = shape.rank};
  for (int dim = 0, dynamic = 0; dim < shape.rank; dim++) {
    sizes.dims[dim] =
        shape.dims[dim] != DYNAMIC
            ? known_size(shape.dims[dim])
            : (Size){1,
                     {symbol_in(mlirRankedTensorTypeGetEncoding(type),
                                dynamic++)}};
  }
  return sizes;
}

Size total_size(Type type) {
  Sizes sizes = sizes_of(type);
  Size total = known_size(1);
  for (int dim = 0; dim < sizes.rank; dim++) {
    total = size_times(total, sizes.dims[dim]);
  }
  return total;
}

Sizes loop_sizes(const Generic* generic) {
  Sizes sizes = {.rank = generic->loops.rank};
  for (int loop = 0; loop < sizes.rank; loop++) {
    LoopSource source = loop_source(generic->op, loop);
    sizes.dims[loop] = sizes_of(type_of(source.tensor)).dims[source.dim];
  }
  return sizes;
}

void append_size(Text* text, Size size) {
  if (is_known(size)) {
    append_format(text, "%lld", (long long)size.factor);
  } else {
    append_format(text, "D");
  }
}

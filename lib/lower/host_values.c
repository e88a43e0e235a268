#include "lower/host_values.h"

void free_host_values(HostValues* values) {
  map_free(&values->scalars);
  map_free(&values->first_extent);
  free(values->extents.items);
}

int dynamic_extent_count(Type type) {
  Shape shape = shape_of(type);
  int count = 0;
  for (int i = 0; i < shape.rank; i++) count += shape.dims[i] < 0;
  return count;
}

bool is_host_arithmetic(Op op) {
  if (!op_in_dialect(op, "arith") && !op_in_dialect(op, "math")) return false;
  return result_count(op) > 0 && !is_tensor(result(op, 0));
}

bool fits_word(Type scalar) {
  bool is_number = mlirTypeIsAInteger(scalar) || mlirTypeIsAIndex(scalar) ||
                   mlirTypeIsAFloat(scalar);
  return is_number && bit_width(scalar) <= 64 && storage_bits(scalar) >= 8;
}

// The prepare step goes through no function, and so has mapped no constant.
static Value scalar_of(HostValues* values, Value scalar) {
  const MapItem* known = map_find(&values->scalars, scalar.ptr);
  return known ? known->value : constant(&values->f->b, constant_attr(scalar));
}

Value scalar_word(HostValues* values, Value scalar) {
  Builder* b = &values->f->b;
  Type type = type_of(scalar);
  Value value = scalar_of(values, scalar);
  if (!is_float(type) && bit_width(type) > 1) {
    return convert(b, value, int_type(b, 64));
  }
  return cast(b, "arith.extui", bitcast(b, value, int_type(b, bit_width(type))),
              int_type(b, 64));
}

static Value scalar_from_word(Builder* b, Value word, Type type) {
  if (!is_float(type)) return convert(b, word, type);
  return bitcast(b, convert(b, word, int_type(b, bit_width(type))), type);
}

void define_dynamic_extents(HostValues* values, Value tensor,
                            const Value* extents) {
  map_insert(&values->first_extent, tensor.ptr)->number = values->extents.count;
  int count = dynamic_extent_count(type_of(tensor));
  for (int i = 0; i < count; i++) PUSH(values->extents, extents[i]);
}

// `all` has one for each dimension.
static void define_extents(HostValues* values, Value tensor, const Value* all) {
  Shape shape = shape_of(type_of(tensor));
  map_insert(&values->first_extent, tensor.ptr)->number = values->extents.count;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0) PUSH(values->extents, all[i]);
  }
}

void append_dynamic_extents(HostValues* values, Value tensor, ValueArray* out) {
  int count = dynamic_extent_count(type_of(tensor));
  for (int i = 0; i < count; i++) {
    int64_t first = map_find(&values->first_extent, tensor.ptr)->number;
    PUSH(*out, values->extents.items[first + i]);
  }
}

HostTensor host_tensor(HostValues* values, Value tensor, Value address) {
  Shape shape = shape_of(type_of(tensor));
  HostTensor described = {.address = address, .rank = shape.rank};
  const MapItem* first = map_find(&values->first_extent, tensor.ptr);
  int64_t next = first ? first->number : 0;
  for (int i = 0; i < shape.rank; i++) {
    described.extents[i] = shape.dims[i] < 0
                               ? values->extents.items[next++]
                               : host_int(values->f, shape.dims[i]);
  }
  return described;
}

static HostTensor extents_only(HostValues* values, Value tensor) {
  return host_tensor(values, tensor, (Value){0});
}

Value define_from_record(HostValues* values, Value tensor, Value record) {
  Shape shape = shape_of(type_of(tensor));
  Value extents[MAX_DIMS] = {0};
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] < 0) extents[i] = record_extent(values->f, record, i);
  }
  define_extents(values, tensor, extents);
  return record_address(values->f, record);
}

static void collapse_extents(HostValues* values, Op collapse, Value* out) {
  HostTensor source = extents_only(values, operand(collapse, 0));
  Attr groups = get_attr(collapse, "reassociation");
  int next = 0;
  for (intptr_t i = 0; i < mlirArrayAttrGetNumElements(groups); i++) {
    intptr_t size =
        mlirArrayAttrGetNumElements(mlirArrayAttrGetElement(groups, i));
    out[i] = source.extents[next++];
    for (intptr_t j = 1; j < size; j++) {
      out[i] = mul(&values->f->b, out[i], source.extents[next++]);
    }
  }
}

// `shape` is dynamic wherever the next operand, from `first` on, gives the
// extent.
static void listed_extents(HostValues* values, Op op, int first, Shape shape,
                           Value* out) {
  for (int i = 0; i < shape.rank; i++) {
    out[i] = shape.dims[i] < 0 && first < operand_count(op)
                 ? scalar_word(values, operand(op, first++))
                 : host_int(values->f, shape.dims[i]);
  }
}

void define_extents_of(HostValues* values, Op op) {
  Value tensor = result(op, 0);
  if (dynamic_extent_count(type_of(tensor)) == 0) return;
  Shape shape = shape_of(type_of(tensor));
  HostTensor made = {0};
  if (op_is(op, "tensor.collapse_shape")) {
    collapse_extents(values, op, made.extents);
  } else if (op_is(op, "tensor.expand_shape")) {
    Attr listed = get_attr(op, "static_output_shape");
    for (int i = 0; i < shape.rank; i++) {
      shape.dims[i] = mlirDenseI64ArrayGetElement(listed, i);
    }
    listed_extents(values, op, 1, shape, made.extents);
  } else if (op_is(op, "tc.view") || op_is(op, "tensor.empty")) {
    listed_extents(values, op, op_is(op, "tc.view"), shape, made.extents);
  } else {
    made = extents_only(values, operand(op, 0));
  }
  define_extents(values, tensor, made.extents);
}

Value bytes_of(HostValues* values, Value tensor) {
  Type type = type_of(tensor);
  if (dynamic_extent_count(type) == 0) {
    return host_int(values->f, byte_size(type));
  }
  HostTensor measured = extents_only(values, tensor);
  return call_measure(values->f, storage_bits(type), &measured);
}

// A dimension that the tensor lacks has the extent 0.
void compile_dim(HostValues* values, Op dim) {
  Builder* b = &values->f->b;
  HostTensor source = extents_only(values, operand(dim, 0));
  Value extent = host_int(values->f, 0);
  int64_t known;
  bool is_known = match_int(operand(dim, 1), &known);
  for (int i = 0; i < source.rank; i++) {
    if (!is_known) {
      Value asked = scalar_of(values, operand(dim, 1));
      extent = choose(b, compare_const(b, EQUAL, asked, i), source.extents[i],
                      extent);
    } else if (known == i) {
      extent = source.extents[i];
    }
  }
  map_value(&values->scalars, result(dim, 0),
            convert(b, extent, index_type(b)));
}

void compile_extract(HostValues* values, Op extract, Value address) {
  HostFunction* f = values->f;
  Builder* b = &f->b;
  HostTensor source = extents_only(values, operand(extract, 0));
  Value offset = host_int(f, 0);
  for (int i = 0; i < source.rank; i++) {
    offset = mul_add(b, offset, source.extents[i],
                     scalar_word(values, operand(extract, 1 + i)));
  }
  Type type = type_of(result(extract, 0));
  int bytes = element_bytes(type);
  Value word =
      ASK_RUNTIME(f, read, add(b, address, mul_const(b, offset, bytes)),
                  host_int(f, bytes));
  map_value(&values->scalars, result(extract, 0),
            scalar_from_word(b, word, type));
}

void compile_require(HostValues* values, Op require) {
  Builder* b = &values->f->b;
  Branch holds = begin_if(b, scalar_of(values, operand(require, 0)));
  begin_else(b, &holds);
  ValueArray numbers = {0};
  for (int i = 1; i < operand_count(require); i++) {
    PUSH(numbers, scalar_word(values, operand(require, i)));
  }
  call_fail(values->f, require, VALUES_IN(numbers));
  free(numbers.items);
  end_if(b, &holds);
}

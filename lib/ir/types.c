#include "ir/types.h"

#include "mlir-c/Dialect/LLVM.h"

Type vector_type(int64_t lanes, Type element) {
  return mlirVectorTypeGet(1, &lanes, element);
}

Type tensor_type(Shape shape, Type element) {
  return mlirRankedTensorTypeGet(shape.rank, shape.dims, element,
                                 mlirAttributeGetNull());
}

Type memref_for(Type tensor) {
  Shape shape = shape_of(tensor);
  return mlirMemRefTypeContiguousGet(element_of(tensor), shape.rank, shape.dims,
                                     mlirAttributeGetNull());
}

Type pointer_type(MlirContext context, unsigned address_space) {
  return mlirLLVMPointerTypeGet(context, address_space);
}

Type element_of(Type type) {
  return mlirTypeIsAShaped(type) ? mlirShapedTypeGetElementType(type) : type;
}

Type with_element(Type type, Type element) {
  if (!mlirTypeIsAVector(type)) return element;
  Shape shape = shape_of(type);
  return mlirVectorTypeGet(shape.rank, shape.dims, element);
}

Shape shape_of(Type type) {
  Shape shape = {0};
  if (!mlirTypeIsAShaped(type)) return shape;
  shape.rank = (int)min64(mlirShapedTypeGetRank(type), MAX_DIMS);
  for (int i = 0; i < shape.rank; i++) {
    shape.dims[i] = mlirShapedTypeGetDimSize(type, i);
  }
  return shape;
}

bool is_static(Type type) {
  return !mlirTypeIsAShaped(type) || mlirShapedTypeHasStaticShape(type);
}

int64_t element_count(Type type) {
  Shape shape = shape_of(type);
  int64_t count = 1;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.dims[i] != DYNAMIC) count *= shape.dims[i];
  }
  return count == 0 || is_static(type) ? count : DYNAMIC;
}

bool is_float(Type type) { return mlirTypeIsAFloat(element_of(type)); }

bool has_unsigned_elements(Type type) {
  Type element = element_of(type);
  return mlirTypeIsAInteger(element) && mlirIntegerTypeIsUnsigned(element);
}

bool is_complex(Type type) { return mlirTypeIsAComplex(element_of(type)); }

int bit_width(Type type) {
  Type element = element_of(type);
  if (mlirTypeIsAFloat(element)) return (int)mlirFloatTypeGetWidth(element);
  if (mlirTypeIsAInteger(element)) return (int)mlirIntegerTypeGetWidth(element);
  if (is_complex(element)) {
    return 2 * bit_width(mlirComplexTypeGetElementType(element));
  }
  return 64;
}

Type storage_type(Type type) {
  Type element = element_of(type);
  if (is_float(element)) return element;
  return mlirIntegerTypeGet(mlirTypeGetContext(type), 8 * element_bytes(type));
}

int element_bytes(Type type) { return (int)ceil_div(bit_width(type), 8); }

int storage_bits(Type type) {
  int bits = bit_width(type);
  return bits == 2 || bits == 4 ? bits : 8 * element_bytes(type);
}

int64_t byte_size(Type type) {
  int64_t count = element_count(type);
  return count == DYNAMIC ? DYNAMIC : ceil_div(count * storage_bits(type), 8);
}

tc_element_type buffer_element_type(Type type) {
  Type element = element_of(type);
  if (mlirTypeIsAIndex(element)) return TC_I64;
  ShortText printed = type_name(element);
  const char* name = printed.text + (strncmp(printed.text, "si", 2) == 0);
#define MATCH(enumerator, number, spelling, bits) \
  if (strcmp(name, spelling) == 0) return enumerator;
  TC_ELEMENT_TYPES(MATCH)
#undef MATCH
  return TC_NO_ELEMENT_TYPE;
}

ShortText type_name(Type type) {
  Text printed = {0};
  mlirTypePrint(type, append_callback, &printed);
  ShortText name;
  (void)snprintf(name.text, sizeof name.text, "%s", printed.data);
  free(printed.data);
  return name;
}

Attr i32_attr(MlirContext context, int32_t value) {
  return mlirIntegerAttrGet(mlirIntegerTypeGet(context, 32), value);
}

Attr i64_attr(MlirContext context, int64_t value) {
  return mlirIntegerAttrGet(mlirIntegerTypeGet(context, 64), value);
}

Attr string_attr(MlirContext context, const char* text) {
  return mlirStringAttrGet(context, string_ref(text));
}

Attr i32_array_attr(MlirContext context, int count, const int32_t* values) {
  return mlirDenseI32ArrayGet(context, count, values);
}

Attr i64_array_attr(MlirContext context, int count, const int64_t* values) {
  return mlirDenseI64ArrayGet(context, count, values);
}

Attr parse_attr(MlirContext context, const char* text) {
  return mlirAttributeParseGet(context, string_ref(text));
}

const char* attr_string(Attr attr) {
  if (!attr.ptr || !mlirAttributeIsAString(attr)) return "";
  MlirStringRef text = mlirStringAttrGetValue(attr);
  return text.length ? text.data : "";
}

Attr dictionary_entry(Attr dictionary, const char* name) {
  if (!dictionary.ptr || !mlirAttributeIsADictionary(dictionary)) {
    return mlirAttributeGetNull();
  }
  return mlirDictionaryAttrGetElementByName(dictionary, string_ref(name));
}

int64_t dictionary_int(Attr dictionary, const char* name, int64_t fallback) {
  Attr entry = dictionary_entry(dictionary, name);
  if (!entry.ptr || !mlirAttributeIsAInteger(entry)) return fallback;
  return mlirAttributeIsABool(entry) ? mlirBoolAttrGetValue(entry)
                                     : mlirIntegerAttrGetValueInt(entry);
}

Attr dictionary_attr(MlirContext context, NamedAttrs entries) {
  MlirNamedAttribute* named = NEW(MlirNamedAttribute, entries.count);
  int count = 0;
  for (int i = 0; i < entries.count; i++) {
    const NamedAttr* entry = &entries.items[i];
    if (!entry->value.ptr) continue;
    named[count++] = mlirNamedAttributeGet(
        mlirIdentifierGet(context, string_ref(entry->name)), entry->value);
  }
  Attr dictionary = mlirDictionaryAttrGet(context, count, named);
  free(named);
  return dictionary;
}

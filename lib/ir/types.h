// Short ways to make and inspect types and attributes.
#ifndef TC_IR_TYPES_H_
#define TC_IR_TYPES_H_

#include "ir/support.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"
#include "mlir-c/IR.h"
#include "tc/element_type.h"

typedef MlirValue Value;
typedef MlirType Type;
typedef MlirAttribute Attr;
typedef MlirOperation Op;

// The most dimensions of a tensor, or loops of an op, inside the compiler.
enum { MAX_DIMS = 16 };

// An extent that only a call knows. It is MLIR's own mark.
#define DYNAMIC INT64_MIN

typedef struct {
  int rank;
  int64_t dims[MAX_DIMS];
} Shape;

static inline Type type_of(Value value) { return mlirValueGetType(value); }
static inline bool same_type(Type x, Type y) { return x.ptr == y.ptr; }
static inline bool same_value(Value x, Value y) { return x.ptr == y.ptr; }
static inline bool is_tensor(Value value) {
  return mlirTypeIsATensor(type_of(value));
}

Type vector_type(int64_t lanes, Type element);
Type tensor_type(Shape shape, Type element);
// A dense memref of the same shape and element.
Type memref_for(Type tensor);
Type pointer_type(MlirContext context, unsigned address_space);
// A scalar is its own element.
Type element_of(Type type);
// The same scalar or vector shape, of another element.
Type with_element(Type type, Type element);
// Of a ranked type with at most MAX_DIMS dimensions; rank 0 for a scalar.
Shape shape_of(Type type);
// True for a scalar.
bool is_static(Type type);
// 1 for a scalar. It and byte_size are DYNAMIC where only a call knows them.
int64_t element_count(Type type);

// These look at the element.
bool is_float(Type type);
bool is_complex(Type type);
bool has_unsigned_elements(Type type);
int bit_width(Type type);
// An i1 takes a byte, and an index eight.
Type storage_type(Type type);
int element_bytes(Type type);
// In a buffer, which packs elements of 2 and 4 bits.
int storage_bits(Type type);
static inline bool is_sub_byte(Type type) { return storage_bits(type) < 8; }
// TC_NO_ELEMENT_TYPE where buffers cannot hold it.
tc_element_type buffer_element_type(Type type);

int64_t byte_size(Type type);

// For messages, cut short where long: type_name(type).text lasts until the end
// of the statement.
typedef struct {
  char text[128];
} ShortText;
ShortText type_name(Type type);

Attr i32_attr(MlirContext context, int32_t value);
Attr i64_attr(MlirContext context, int64_t value);
Attr string_attr(MlirContext context, const char* text);
Attr i32_array_attr(MlirContext context, int count, const int32_t* values);
Attr i64_array_attr(MlirContext context, int count, const int64_t* values);
// For dialects' enums, which the C API cannot make: "#gpu<dim x>".
Attr parse_attr(MlirContext context, const char* text);
// MLIR ends its strings with a NUL. "" for anything but a string attribute.
const char* attr_string(Attr attr);
// `fallback` where the dictionary, which may be null, has no such integer.
int64_t dictionary_int(Attr dictionary, const char* name, int64_t fallback);
// Null where the dictionary, which may be null, has no such entry.
Attr dictionary_entry(Attr dictionary, const char* name);

typedef struct {
  const char* name;
  Attr value;  // left out where null
} NamedAttr;
typedef struct {
  int count;
  const NamedAttr* items;
} NamedAttrs;
#define LIST_OF(list, item, ...) \
  ((list){COUNT_OF(((const item[]){__VA_ARGS__})), (const item[]){__VA_ARGS__}})
#define ATTRS(...) LIST_OF(NamedAttrs, NamedAttr, __VA_ARGS__)

Attr dictionary_attr(MlirContext context, NamedAttrs entries);

#endif  // TC_IR_TYPES_H_

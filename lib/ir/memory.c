#include "ir/memory.h"

Value element_address(Builder* b, Value base, Type type, Value index) {
  static const int32_t one_dynamic_index[] = {INT32_MIN};
  return BUILD_VALUE(
      b, type_of(base), "llvm.getelementptr", .operands = VALUES(base, index),
      .attrs = ATTRS({"elem_type", mlirTypeAttrGet(element_of(type))},
                     {"rawConstantIndices",
                      i32_array_attr(b->context, 1, one_dynamic_index)}));
}

Value byte_address(Builder* b, Value base, int64_t bytes) {
  if (bytes == 0) return base;
  return element_address(b, base, int_type(b, 8),
                         int_constant(b, int_type(b, 64), bytes));
}

Value load(Builder* b, Type type, Value address, int64_t alignment) {
  return BUILD_VALUE(
      b, type, "llvm.load", .operands = VALUES(address),
      .attrs = ATTRS({"alignment", i64_attr(b->context, alignment)}));
}

void store(Builder* b, Value value, Value address, int64_t alignment) {
  BUILD(b, "llvm.store", .operands = VALUES(value, address),
        .attrs = ATTRS({"alignment", i64_attr(b->context, alignment)}));
}

Value masked_load(Builder* b, Type type, Value address, int64_t alignment,
                  Value mask) {
  if (!mask.ptr) return load(b, type, address, alignment);
  Value off = zero(b, type);
  return BUILD_VALUE(
      b, type, "llvm.intr.masked.load", .operands = VALUES(address, mask, off),
      .attrs = ATTRS({"alignment", i32_attr(b->context, (int32_t)alignment)}));
}

void masked_store(Builder* b, Value value, Value address, int64_t alignment,
                  Value mask) {
  if (!mask.ptr) {
    store(b, value, address, alignment);
    return;
  }
  BUILD(
      b, "llvm.intr.masked.store", .operands = VALUES(value, address, mask),
      .attrs = ATTRS({"alignment", i32_attr(b->context, (int32_t)alignment)}));
}

Value load_at(Builder* b, Type type, Value base, Value index) {
  return load(b, type, element_address(b, base, type, index), byte_size(type));
}

void store_at(Builder* b, Value value, Value base, Value index) {
  Type type = type_of(value);
  store(b, value, element_address(b, base, type, index), byte_size(type));
}

void prefetch(Builder* b, Value address) {
  enum { READ = 0, INTO_L2 = 2, DATA = 1 };
  BUILD(b, "llvm.intr.prefetch", .operands = VALUES(address),
        .attrs = ATTRS({"rw", i32_attr(b->context, READ)},
                       {"hint", i32_attr(b->context, INTO_L2)},
                       {"cache", i32_attr(b->context, DATA)}));
}

Op build_global(Builder* module, const char* name, Type type, Attr value,
                unsigned address_space, bool exported) {
  MlirContext context = module->context;
  Attr linkage = parse_attr(context, exported ? "#llvm.linkage<external>"
                                              : "#llvm.linkage<internal>");
  return BUILD(module, "llvm.mlir.global", .regions = 1,
               .attrs = ATTRS(
                   {"sym_name", string_attr(context, name)},
                   {"global_type", mlirTypeAttrGet(type)}, {"value", value},
                   {"constant", value.ptr ? mlirUnitAttrGet(context) : value},
                   {"linkage", linkage}, {"alignment", i64_attr(context, 16)},
                   {"addr_space", i32_attr(context, (int32_t)address_space)}));
}

Value global_address(Builder* b, Op global) {
  int64_t space = mlirIntegerAttrGetValueInt(get_attr(global, "addr_space"));
  Attr symbol = mlirFlatSymbolRefAttrGet(
      b->context, mlirStringAttrGetValue(get_attr(global, "sym_name")));
  return BUILD_VALUE(b, pointer_type(b->context, (unsigned)space),
                     "llvm.mlir.addressof",
                     .attrs = ATTRS({"global_name", symbol}));
}

#include "emit/hopper_wgmma.h"

#include "ir/control.h"

// "Matrix Descriptor Format" in the PTX manual. Distances count 16 bytes.
enum {
  UNIT_BYTES = 16,
  ADDRESS_RANGE = 1 << 18,
  LEADING_SHIFT = 16,
  STRIDE_SHIFT = 32,
  SWIZZLE_SHIFT = 62,
};

// The leading distance is that between panels along M or N. A K-major operand
// stays within one panel, and does not use it.
Descriptor tile_descriptor(Builder* b, const SharedTile* tile, Value address,
                           bool k_major) {
  Value bits = BUILD_VALUE(b, int_type(b, 32), "llvm.ptrtoint",
                           .operands = VALUES(address));
  Value start = div_const(b, mod_const(b, bits, ADDRESS_RANGE), UNIT_BYTES);
  int64_t leading = k_major ? 1 : panel_stride(tile) / UNIT_BYTES;
  return (Descriptor){*tile, k_major,
                      add_const(b, start, leading << LEADING_SHIFT)};
}

Descriptor moved_descriptor(Builder* b, Descriptor from, Value count,
                            int64_t bytes) {
  from.low = add(b, from.low, mul_const(b, count, bytes / UNIT_BYTES));
  return from;
}

int64_t operand_offset(const Descriptor* descriptor, int64_t mn, int64_t k) {
  const SharedTile* tile = &descriptor->tile;
  int64_t row = descriptor->k_major ? mn : k;
  int64_t byte = (descriptor->k_major ? k : mn) * tile->element_bytes;
  return byte / tile->panel_bytes * panel_stride(tile) +
         row * tile->panel_bytes + byte % tile->panel_bytes;
}

// The stride is that between groups of 8 rows, in either orientation.
Value descriptor_at(Builder* b, const Descriptor* descriptor, int64_t mn,
                    int64_t k) {
  uint64_t width = (uint64_t)descriptor->tile.panel_bytes;
  uint64_t swizzle = width == 128 ? 1 : width == 64 ? 2 : 3;
  uint64_t high = swizzle << SWIZZLE_SHIFT | 8 * width / UNIT_BYTES
                                                 << STRIDE_SHIFT;
  Value low = add_const(b, descriptor->low,
                        operand_offset(descriptor, mn, k) / UNIT_BYTES);
  Type i64 = int_type(b, 64);
  return binary(b, "arith.ori", cast(b, "arith.extui", low, i64),
                int_constant(b, i64, (int64_t)high));
}

const char* wgmma_type(Type element) {
  switch (buffer_element_type(element)) {
    case TC_F16:
      return "f16";
    case TC_BF16:
      return "bf16";
    case TC_F32:
      return "tf32";
    default:
      return "s8";
  }
}

static Attr flag(const Builder* b, bool set) {
  return set ? mlirUnitAttrGet(b->context) : mlirAttributeGetNull();
}

Value wgmma(Builder* b, const Wgmma* product) {
  Value accumulates = product->accumulates.ptr
                          ? product->accumulates
                          : int_constant(b, int_type(b, 1), 1);
  return BUILD_VALUE(
      b, type_of(product->sums), "tc.wgmma",
      .operands = VALUES(product->a, product->b, product->sums, accumulates),
      .attrs = ATTRS({"lhs_type", string_attr(b->context, product->a_type)},
                     {"rhs_type", string_attr(b->context, product->b_type)},
                     {"lhs_transposed", flag(b, product->a_transposed)},
                     {"rhs_transposed", flag(b, product->b_transposed)}));
}

static void pass_through(Builder* b, const char* name, NamedAttrs attrs,
                         int count, Value* registers) {
  TypeArray types = types_of((Values){count, registers});
  Op op = BUILD(b, name, .operands = {count, registers},
                .results = TYPES_IN(types), .attrs = attrs);
  for (int i = 0; i < count; i++) registers[i] = result(op, i);
  free(types.items);
}

void wgmma_fence(Builder* b, int count, Value* registers) {
  pass_through(b, "tc.wgmma_fence", (NamedAttrs){0}, count, registers);
}

void wgmma_wait(Builder* b, int pending, int count, Value* registers) {
  pass_through(b, "tc.wgmma_wait",
               ATTRS({"pending", i32_attr(b->context, pending)}), count,
               registers);
}

void wgmma_commit(Builder* b) {
  call_intrinsic(b, "llvm.nvvm.wgmma.commit_group.sync.aligned", (Type){0},
                 (Values){0});
}

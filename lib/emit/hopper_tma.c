#include "emit/hopper_tma.h"

void prefetch_tensor_map(Builder* b, Value map) {
  call_intrinsic(b, "llvm.nvvm.prefetch.tensormap", (Type){0}, VALUES(map));
}

static Value integer(Builder* b, int bits, int64_t value) {
  return int_constant(b, int_type(b, bits), value);
}

static void copy_box(Builder* b, const char* direction, Values addresses,
                     Values coordinates, Values options) {
  ValueArray operands = {0};
  for (int i = 0; i < addresses.count; i++) PUSH(operands, addresses.items[i]);
  for (int i = 0; i < coordinates.count; i++) {
    PUSH(operands, convert(b, coordinates.items[i], int_type(b, 32)));
  }
  for (int i = 0; i < options.count; i++) PUSH(operands, options.items[i]);
  char* name = format_string("llvm.nvvm.cp.async.bulk.tensor.%s.tile.%dd",
                             direction, coordinates.count);
  call_intrinsic(b, name, (Type){0}, VALUES_IN(operands));
  free(name);
  free(operands.items);
}

void tma_load(Builder* b, Value map, Values coordinates, Value to,
              Value barrier, int blocks) {
  Value in_cluster = BUILD_VALUE(b, pointer_type(b->context, CLUSTER_MEMORY),
                                 "llvm.addrspacecast", .operands = VALUES(to));
  Value multicasts = integer(b, 1, blocks != 0);
  Value cache_hint = integer(b, 64, 0);
  Value has_hint = integer(b, 1, 0);
  Value block_group = integer(b, 32, 0);
  copy_box(b, "g2s", VALUES(in_cluster, barrier, map), coordinates,
           VALUES(integer(b, 16, blocks), cache_hint, multicasts, has_hint,
                  block_group));
}

void tma_store(Builder* b, Value map, Values coordinates, Value from) {
  Value cache_hint = integer(b, 64, 0);
  Value has_hint = integer(b, 1, 0);
  copy_box(b, "s2g", VALUES(from, map), coordinates,
           VALUES(cache_hint, has_hint));
}

void commit_tma_stores(Builder* b) {
  call_intrinsic(b, "llvm.nvvm.cp.async.bulk.commit.group", (Type){0},
                 (Values){0});
}

void wait_for_tma_stores(Builder* b, int pending) {
  call_intrinsic(b, "llvm.nvvm.cp.async.bulk.wait.group.read", (Type){0},
                 VALUES(integer(b, 32, pending)));
}

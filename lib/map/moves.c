#include "map/moves.h"

#include "ir/memory.h"

static int64_t number(Op op, const char* name) {
  return mlirIntegerAttrGetValueInt(get_attr(op, name));
}

static bool is_pointer_into(Value value, unsigned address_space) {
  Type type = type_of(value);
  return same_type(type, pointer_type(mlirTypeGetContext(type), address_space));
}

// Only 16 bytes may bypass the L1 cache.
static bool map_copy(Builder* b, Op op, const GpuModel* gpu) {
  int64_t bytes = number(op, "bytes");
  if (!gpu->has_async_copies || (bytes != 4 && bytes != 8 && bytes != 16) ||
      !is_pointer_into(operand(op, 0), SHARED_MEMORY) ||
      !is_pointer_into(operand(op, 1), GLOBAL_MEMORY)) {
    return false;
  }
  bool fills = operand_count(op) == 3;
  Value operands[3] = {operand(op, 0), operand(op, 1)};
  if (fills)
    operands[2] =
        choose(b, operand(op, 2), i32_constant(b, bytes), i32_constant(b, 0));
  char* name =
      format_string("llvm.nvvm.cp.async.%s.shared.global.%d%s",
                    bytes == 16 ? "cg" : "ca", (int)bytes, fills ? ".s" : "");
  call_intrinsic(b, name, (Type){0}, (Values){operand_count(op), operands});
  free(name);
  return true;
}

static bool map_commit(Builder* b, Op op, const GpuModel* gpu) {
  (void)op;
  BUILD(b, "nvvm.cp.async.commit.group");
  return gpu->has_async_copies;
}

static bool map_wait(Builder* b, Op op, const GpuModel* gpu) {
  BUILD(b, "nvvm.cp.async.wait.group",
        .attrs = ATTRS({"n", get_attr(op, "pending")}));
  return gpu->has_async_copies;
}

static bool give(Op op, Value value) {
  mlirValueReplaceAllUsesOfWith(result(op, 0), value);
  return true;
}

static bool map_buffer(Builder* b, Op op, const GpuModel* gpu) {
  // The descriptor's last word. Raw loads ignore the format, but take a format
  // of 0 to mean that there is no buffer.
  enum { FLOATS_OF_32_BITS = 7 << 12 | 4 << 15 };
  Value stride = zero(b, int_type(b, 16));
  return gpu->has_buffer_loads &&
         give(op, BUILD_VALUE(
                      b, type_of(result(op, 0)), "rocdl.make.buffer.rsrc",
                      .operands = VALUES(operand(op, 0), stride, operand(op, 1),
                                         i32_constant(b, FLOATS_OF_32_BITS))));
}

static bool map_buffer_load(Builder* b, Op op, const GpuModel* gpu) {
  Value cache_policy = i32_constant(b, 0);
  return gpu->has_buffer_loads &&
         give(op, BUILD_VALUE(
                      b, type_of(result(op, 0)), "rocdl.raw.ptr.buffer.load",
                      .operands = VALUES(operand(op, 0), operand(op, 1),
                                         operand(op, 2), cache_policy)));
}

// v_perm_b32 takes the high word first, and a whole byte for each choice.
static bool map_pick_bytes(Builder* b, Op op, const GpuModel* gpu) {
  int64_t selector = number(op, "selector") & 0x7777;
  Value low = operand(op, 0);
  Value high = operand(op, 1);
  if (gpu->vendor == NVIDIA) {
    return give(op,
                call_intrinsic(b, "llvm.nvvm.prmt", type_of(low),
                               VALUES(low, high, i32_constant(b, selector))));
  }
  int64_t spread = 0;
  for (int i = 0; i < 4; i++) spread |= (selector >> 4 * i & 7) << 8 * i;
  return give(op, call_intrinsic(b, "llvm.amdgcn.perm", type_of(low),
                                 VALUES(high, low, i32_constant(b, spread))));
}

// ptxas takes no hints, and issues loads early by itself.
static bool map_fence(Builder* b, Op op, const GpuModel* gpu) {
  (void)op;
  if (gpu->vendor == AMD) {
    BUILD(b, "rocdl.sched.barrier",
          .attrs = ATTRS({"mask", i32_attr(b->context, 0)}));
  }
  return true;
}

static bool map_group(Builder* b, Op op, const GpuModel* gpu) {
  static const struct {
    const char* kind;
    int mask;
  } masks[] = {{"matrix", 0x8}, {"shared_store", 0x200}};
  for (int i = 0; i < COUNT_OF(masks); i++) {
    if (strcmp(masks[i].kind, attr_string(get_attr(op, "kind"))) != 0) continue;
    if (gpu->vendor != AMD) return true;
    BUILD(b, "rocdl.sched.group.barrier",
          .attrs = ATTRS({"mask", i32_attr(b->context, masks[i].mask)},
                         {"size", get_attr(op, "count")},
                         {"groupId", i32_attr(b->context, 0)}));
    return true;
  }
  return false;
}

typedef struct {
  const char* name;
  bool (*map)(Builder* b, Op op, const GpuModel* gpu);
} Move;

static const Move* find_move(Op op) {
  static const Move moves[] = {
      {"tc.copy_async", map_copy},         {"tc.commit_copies", map_commit},
      {"tc.wait_for_copies", map_wait},    {"tc.buffer", map_buffer},
      {"tc.buffer_load", map_buffer_load}, {"tc.pick_bytes", map_pick_bytes},
      {"tc.schedule_fence", map_fence},    {"tc.schedule_group", map_group}};
  if (!op_in_dialect(op, "tc")) return NULL;
  for (int i = 0; i < COUNT_OF(moves); i++) {
    if (op_is(op, moves[i].name)) return &moves[i];
  }
  return NULL;
}

bool is_move(Op op) { return find_move(op) != NULL; }

bool map_move(Op op, const GpuModel* gpu) {
  Builder b = builder_before(op);
  if (!find_move(op)->map(&b, op, gpu)) {
    return error_at(location_of(op), "%s has no such '%s'", gpu->arch,
                    op_name(op));
  }
  mlirOperationDestroy(op);
  return true;
}

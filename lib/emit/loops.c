// The emitter of last resort, and all of -O0: upstream bufferization and
// linalg-to-loops, on one thread. It shares no logic with the other emitters,
// which makes it the oracle that they are tested against.
#include "emit/emitter.h"
#include "mlir-c/Dialect/LLVM.h"
#include "mlir-c/Dialect/Linalg.h"
#include "passes.h"

static Value insert_field(Builder* b, Value descriptor, Value field, int depth,
                          const int64_t* position) {
  return BUILD_VALUE(
      b, type_of(descriptor), "llvm.insertvalue",
      .operands = VALUES(descriptor, field),
      .attrs =
          ATTRS({"position", i64_array_attr(b->context, depth, position)}));
}

// Builds the descriptor that upstream's lowering makes of such a memref.
static Value as_memref(Builder* b, Value address, Type shaped) {
  enum { ALLOCATED, ALIGNED, OFFSET, SIZES, STRIDES, FIELDS };
  Shape shape = shape_of(shaped);
  Type i64 = int_type(b, 64);
  Type pointer = pointer_type(b->context, HOST_MEMORY);
  Type extents = mlirLLVMArrayTypeGet(i64, shape.rank);
  Type fields[FIELDS] = {pointer, pointer, i64, extents, extents};
  address = cast(b, "llvm.addrspacecast", address, pointer);
  Value descriptor =
      BUILD_VALUE(b,
                  mlirLLVMStructTypeLiteralGet(
                      b->context, shape.rank ? FIELDS : SIZES, fields, false),
                  "llvm.mlir.zero");
  descriptor = insert_field(b, descriptor, address, 1, (int64_t[]){ALLOCATED});
  descriptor = insert_field(b, descriptor, address, 1, (int64_t[]){ALIGNED});
  int64_t stride = 1;
  for (int dim = shape.rank - 1; dim >= 0; stride *= shape.dims[dim--]) {
    descriptor =
        insert_field(b, descriptor, int_constant(b, i64, shape.dims[dim]), 2,
                     (int64_t[]){SIZES, dim});
    descriptor = insert_field(b, descriptor, int_constant(b, i64, stride), 2,
                              (int64_t[]){STRIDES, dim});
  }
  Type memref = mlirMemRefTypeContiguousGet(element_of(shaped), shape.rank,
                                            shape.dims, mlirAttributeGetNull());
  return BUILD_VALUE(b, memref, "builtin.unrealized_conversion_cast",
                     .operands = VALUES(descriptor));
}

// Bufferization does not copy an `outs` that the body never reads, though the
// loops may leave some of it, or all, unwritten.
static void keep_initial_values(Op op) {
  if (!op_is(op, "linalg.generic") && !op_is(op, "linalg.reduce")) return;
  Op yield = terminator_of(op);
  Builder b = builder_before(yield);
  int inputs = operand_count(op) - result_count(op);
  for (int i = 0; i < result_count(op); i++) {
    Value initial = argument(body_of(op), inputs + i);
    if (op_is(defining_op(operand(op, inputs + i)), "tensor.empty")) continue;
    Value always = int_constant(&b, int_type(&b, 1), -1);
    mlirOperationSetOperand(yield, i,
                            choose(&b, always, operand(yield, i), initial));
  }
}

static void emit_on_tensors(Emitter* e) {
  Builder* b = &e->b;
  Attr unit = mlirUnitAttrGet(b->context);
  MlirBlock body = body_of(e->kernel);
  PointerMap copies = {0};
  for (int i = 0; i < argument_count(body); i++) {
    Value tensor = argument(body, i);
    Value memref = as_memref(b, address_of(e, tensor), type_of(tensor));
    map_value(&copies, tensor,
              BUILD_VALUE(b, type_of(tensor), "bufferization.to_tensor",
                          .operands = VALUES(memref),
                          .attrs = ATTRS({"restrict", unit})));
  }
  Op yield = terminator_of(e->kernel);
  FOR_EACH_OP(op, body) {
    if (!same_op(op, yield)) keep_initial_values(clone_op(b, op, &copies));
  }
  for (int i = 0; i < operand_count(yield); i++) {
    Value tensor = result(e->kernel, i);
    Value memref = as_memref(b, address_of(e, tensor), type_of(tensor));
    BUILD(b, "bufferization.materialize_in_destination",
          .operands = VALUES(mapped_value(&copies, operand(yield, i)), memref),
          .attrs = ATTRS({"writable", unit}));
  }
  map_free(&copies);
}

// Kernels allocate nothing: each temporary gets its own part of the workspace.
static void place_temporaries(Emitter* e, Op function) {
  OpArray allocations = collect_ops(function, "memref.alloc");
  if (allocations.count == 0) return;
  e->b = builder_before(mlirBlockGetFirstOperation(body_of(function)));
  Value workspace = add_workspace(e);
  e->launch.workspace_bytes = 64;  // zero would mean that there is none
  for (int i = 0; i < allocations.count; i++) {
    if (!is_used(allocations.items[i])) {
      mlirOperationDestroy(allocations.items[i]);
      continue;
    }
    Builder b = builder_before(allocations.items[i]);
    Type type = type_of(result(allocations.items[i], 0));
    Value address = byte_address(&b, workspace, e->launch.workspace_bytes);
    replace_op(allocations.items[i], as_memref(&b, address, type));
    e->launch.workspace_bytes += round_up(byte_size(type), 64);
  }
  free(allocations.items);
}

// memref.copy would become a call to a library that a GPU lacks.
static void copy_with_linalg(Op function) {
  static const int32_t segments[] = {1, 1};
  OpArray copies = collect_ops(function, "memref.copy");
  for (int i = 0; i < copies.count; i++) {
    Op copy = copies.items[i];
    Builder b = builder_before(copy);
    mlirLinalgFillBuiltinNamedOpRegion(
        BUILD(&b, "linalg.copy", .regions = 1,
              .operands = VALUES(operand(copy, 0), operand(copy, 1)),
              .attrs = ATTRS({"operandSegmentSizes",
                              i32_array_attr(b.context, 2, segments)})));
    mlirOperationDestroy(copy);
  }
  free(copies.items);
}

static bool emit_loops(Emitter* e) {
  e->launch.tasks = 1;
  e->launch.block_size = e->target.gpu ? 1 : 0;
  emit_on_tensors(e);
  Op function = parent_of(&e->b);
  Op module = mlirOperationGetParentOperation(function);
  finish_function(e);
  // The analysis that would spare some copies takes cubic time.
  if (!bridge_run_nested(e->pass, module,
                         "one-shot-bufferize{copy-before-write=true}")) {
    return false;
  }
  place_temporaries(e, function);
  copy_with_linalg(function);
  // On the CPU even the math functions are independent: they are libm's.
  return bridge_run_nested(
             e->pass, module,
             "convert-linalg-to-loops,expand-strided-metadata,lower-affine") &&
         (e->target.gpu ||
          bridge_run_nested(
              e->pass, module,
              "tc-expand-math{leave-libm=true},convert-math-to-libm"));
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_LOOPS, emit_loops);
}

const PassDefinition emit_loops_pass = {
    .name = "tc-emit-loops",
    .summary = "Emit plain loops, on one thread, with upstream's passes",
    .run = run,
    .dialects = EMITTER_DIALECTS " affine bufferization memref"};

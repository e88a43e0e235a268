// The emitter of last resort, and all of -O0: upstream bufferization and
// linalg-to-loops, on one thread. It shares no logic with the other emitters,
// which makes it the oracle that they are tested against.
#include "emit/emitter.h"
#include "emit/order_loops.h"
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

// The fields of the descriptor that upstream's lowering makes of a memref.
enum { ALLOCATED, ALIGNED, OFFSET, SIZES, STRIDES, FIELDS };

// `extents` are i64.
static Value as_memref(Builder* b, Value address, Type shaped,
                       const Value* extents) {
  Shape shape = shape_of(shaped);
  Type i64 = int_type(b, 64);
  Type pointer = pointer_type(b->context, HOST_MEMORY);
  Type list = mlirLLVMArrayTypeGet(i64, shape.rank);
  Type fields[FIELDS] = {pointer, pointer, i64, list, list};
  address = cast(b, "llvm.addrspacecast", address, pointer);
  Value descriptor =
      BUILD_VALUE(b,
                  mlirLLVMStructTypeLiteralGet(
                      b->context, shape.rank ? FIELDS : SIZES, fields, false),
                  "llvm.mlir.zero");
  descriptor = insert_field(b, descriptor, address, 1, (int64_t[]){ALLOCATED});
  descriptor = insert_field(b, descriptor, address, 1, (int64_t[]){ALIGNED});
  Value stride = int_constant(b, i64, 1);
  for (int dim = shape.rank - 1; dim >= 0;
       stride = mul(b, stride, extents[dim--])) {
    descriptor =
        insert_field(b, descriptor, extents[dim], 2, (int64_t[]){SIZES, dim});
    descriptor =
        insert_field(b, descriptor, stride, 2, (int64_t[]){STRIDES, dim});
  }
  return BUILD_VALUE(b, memref_for(shaped),
                     "builtin.unrealized_conversion_cast",
                     .operands = VALUES(descriptor));
}

// An extent that as_memref was given.
static Value extent_in(Value memref, int64_t dim) {
  Op insertion = defining_op(operand(defining_op(memref), 0));
  Attr wanted =
      i64_array_attr(context_of(insertion), 2, (int64_t[]){SIZES, dim});
  while (get_attr(insertion, "position").ptr != wanted.ptr) {
    insertion = defining_op(operand(insertion, 0));
  }
  return operand(insertion, 1);
}

static Value kernel_memref(Emitter* e, Value tensor, Type type) {
  Sizes sizes = sizes_of(type);
  Value extents[MAX_DIMS];
  for (int dim = 0; dim < sizes.rank; dim++) {
    extents[dim] = size_value(e, sizes.dims[dim]);
  }
  return as_memref(&e->b, address_of(e, tensor), type, extents);
}

static Type without_symbols(Type type) {
  return is_static(type) ? type : tensor_type(shape_of(type), element_of(type));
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

static void copy_into(Builder* b, Value tensor, Value memref) {
  BUILD(b, "bufferization.materialize_in_destination",
        .operands = VALUES(tensor, memref),
        .attrs = ATTRS({"writable", mlirUnitAttrGet(b->context)}));
}

// A tc.serial's results are its kernel's, and it works in their memory.
static void emit_serial(Emitter* e, Op serial, PointerMap* copies) {
  Builder* b = &e->b;
  int first_result = operand_count(serial) - result_count(serial);
  for (int i = 0; i < operand_count(serial); i++) {
    Value given = operand(serial, i);
    Value tensor = mapped_value(copies, given);
    Value memref;
    if (i < first_result) {
      memref = BUILD_VALUE(
          b, memref_for(type_of(tensor)), "bufferization.to_buffer",
          .operands = VALUES(tensor),
          .attrs = ATTRS({"read_only", mlirUnitAttrGet(b->context)}));
    } else {
      memref =
          kernel_memref(e, result(e->kernel, i - first_result), type_of(given));
      if (!defining_op(given).ptr) copy_into(b, tensor, memref);
    }
    map_value(copies, argument(body_of(serial), i), memref);
  }
  FOR_EACH_OP(op, body_of(serial)) {
    if (!op_is(op, "tc.yield")) clone_op(b, op, copies);
  }
}

static void emit_on_tensors(Emitter* e) {
  Builder* b = &e->b;
  Attr unit = mlirUnitAttrGet(b->context);
  MlirBlock body = body_of(e->kernel);
  PointerMap copies = {0};
  for (int i = 0; i < argument_count(body); i++) {
    Value tensor = argument(body, i);
    if (!is_tensor(tensor)) {
      map_value(&copies, tensor, address_of(e, tensor));
      continue;
    }
    Value memref = kernel_memref(e, tensor, type_of(tensor));
    map_value(&copies, tensor,
              BUILD_VALUE(b, without_symbols(type_of(tensor)),
                          "bufferization.to_tensor", .operands = VALUES(memref),
                          .attrs = ATTRS({"restrict", unit})));
  }
  Op yield = terminator_of(e->kernel);
  FOR_EACH_OP(op, body) {
    if (same_op(op, yield)) continue;
    if (op_is(op, "tc.serial")) {
      emit_serial(e, op, &copies);
      continue;
    }
    Op copy = clone_op(b, op, &copies);
    for (int i = 0; i < result_count(copy); i++) {
      mlirValueSetType(result(copy, i),
                       without_symbols(type_of(result(op, i))));
    }
    keep_initial_values(copy);
  }
  for (int i = 0; i < operand_count(yield); i++) {
    Value made = operand(yield, i);
    if (op_is(defining_op(made), "tc.serial")) continue;
    copy_into(b, mapped_value(&copies, made),
              kernel_memref(e, result(e->kernel, i), type_of(made)));
  }
  map_free(&copies);
}

// In terms of the kernel's scalars, so that the host can compute it too.
static Value allocated_extent(Builder* b, Value extent) {
  Op op = defining_op(extent);
  int64_t dim = 0;
  if (op_is(op, "memref.dim") && match_int(operand(op, 1), &dim)) {
    return extent_in(operand(op, 0), dim);
  }
  return convert(b, extent, int_type(b, 64));
}

static void place_temporary(Emitter* e, Op allocation, Value workspace) {
  Op outermost = allocation;
  while (!same_op(mlirOperationGetParentOperation(outermost), e->function)) {
    outermost = mlirOperationGetParentOperation(outermost);
  }
  Builder b = builder_before(outermost);
  Type type = type_of(result(allocation, 0));
  Shape shape = shape_of(type);
  Value extents[MAX_DIMS];
  Value bytes = int_constant(&b, e->index, element_bytes(type));
  for (int dim = 0, next = 0; dim < shape.rank; dim++) {
    extents[dim] = shape.dims[dim] == DYNAMIC
                       ? allocated_extent(&b, operand(allocation, next++))
                       : int_constant(&b, e->index, shape.dims[dim]);
    bytes = mul(&b, bytes, extents[dim]);
  }
  Value address =
      element_address(&b, workspace, int_type(&b, 8), e->workspace_bytes);
  e->workspace_bytes =
      add(&b, e->workspace_bytes, round_up_const(&b, bytes, 64));
  replace_op(allocation, as_memref(&b, address, type, extents));
}

// Kernels allocate nothing: each temporary gets its own part of the workspace.
static void place_temporaries(Emitter* e, Op function) {
  OpArray allocations = collect_ops(function, "memref.alloc");
  if (allocations.count == 0) return;
  Value workspace = add_workspace(e);
  e->workspace_bytes = index_constant(e, 64);  // 0 would mean none
  for (int i = 0; i < allocations.count; i++) {
    if (is_used(allocations.items[i])) {
      place_temporary(e, allocations.items[i], workspace);
    } else {
      mlirOperationDestroy(allocations.items[i]);
    }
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
  e->index = int_type(&e->b, 64);
  e->block_size = e->target.gpu ? 1 : 0;
  emit_on_tensors(e);
  Op function = e->function;
  Op module = mlirOperationGetParentOperation(function);
  finish_function(e);
  // The analysis that would spare some copies takes cubic time.
  if (!lower_order_ops(function) ||
      !bridge_run_nested(e->pass, module,
                         "one-shot-bufferize{copy-before-write=true}")) {
    return false;
  }
  e->b = builder_before(mlirBlockGetFirstOperation(body_of(function)));
  e->tasks = index_constant(e, 1);
  place_temporaries(e, function);
  describe_launch(e);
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

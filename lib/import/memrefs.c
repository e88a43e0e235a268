// Turns a function on memrefs into one on tensors. Each buffer is a variable
// whose value is a tensor: a write gives it a new one, scf ops carry those that
// they write, and arguments and globals get theirs back at the return.
#include "import/memrefs.h"

#include "import/shapes.h"
#include "passes.h"

typedef struct {
  Value contents;  // at the op being converted
  Value initial;
  Op global;
  // The op that picked among memrefs, this being one of them or the pick. Only
  // their values were taken, which is right until one is written.
  MlirLocation choice;
} Buffer;

typedef struct {
  Op function;
  MlirSymbolTable symbols;
  ARRAY(Buffer) buffers;
  PointerMap numbers;  // of root memrefs, in `buffers`
  OpArray leftovers;   // views and roots, in the order of the text
} Converter;

static Buffer* buffer_of(const Converter* c, Value memref) {
  return &c->buffers.items[map_find(&c->numbers, root_of(memref).ptr)->number];
}

static Buffer* add_buffer(Converter* c, Value root, Value contents) {
  map_insert(&c->numbers, root.ptr)->number = c->buffers.count;
  PUSH(c->buffers, (Buffer){.contents = contents, .initial = contents});
  PUSH(c->leftovers, defining_op(root));
  return &c->buffers.items[c->buffers.count - 1];
}

static Value stand_in(Builder* b, Value tensor, Type memref) {
  return BUILD_VALUE(b, memref, "builtin.unrealized_conversion_cast",
                     .operands = VALUES(tensor));
}

// Makes `memref` a tensor. Its users get a new root, which holds that tensor.
static Buffer* retype(Converter* c, Builder* b, Value memref) {
  Value root = stand_in(b, memref, type_of(memref));
  Op cast_op = defining_op(root);
  mlirValueReplaceAllUsesExcept(memref, root, 1, &cast_op);
  mlirValueSetType(memref, tensor_for(type_of(memref)));
  return add_buffer(c, root, memref);
}

static Value read_memref(const Converter* c, Builder* b, Value memref) {
  return read_view(b, memref, buffer_of(c, memref)->contents);
}

static bool write_memref(const Converter* c, Builder* b, Value memref,
                         Value elements) {
  Buffer* buffer = buffer_of(c, memref);
  if (buffer->choice.ptr) {
    Text where = {0};
    append_format(&where, "run time, at ");
    append_location(&where, buffer->choice);
    error_at(b->loc,
             "this write is not supported: a memref is chosen at %s, so it is "
             "not known which memrefs see it",
             where.data);
    free(where.data);
    return false;
  }
  if (buffer->global.ptr && get_attr(buffer->global, "constant").ptr) {
    return error_at(b->loc, "this writes to the constant global @%s",
                    symbol_name(buffer->global));
  }
  buffer->contents = write_view(b, memref, buffer->contents, elements);
  return true;
}

// Types.

static bool check_memref_type(MlirLocation loc, Type type) {
  if (!mlirTypeIsAMemRef(type)) {
    return error_at(loc, "%s is not supported: it has no rank",
                    type_name(type).text);
  }
  Type element = mlirShapedTypeGetElementType(type);
  if (mlirTypeIsAShaped(element)) {
    return error_at(loc, "%s is not supported: its elements are not numbers",
                    type_name(type).text);
  }
  return mlirShapedTypeGetRank(type) <= MAX_DIMS ||
         check_type(loc, tensor_for(type));
}

// A dense, row-major buffer must fit the layout. One with `?` takes any.
static bool check_layout(MlirLocation loc, Type type) {
  if (!check_memref_type(loc, type)) return false;
  Shape shape = shape_of(tensor_for(type));
  int64_t strides[MAX_DIMS];
  int64_t offset = 0;
  bool fits = mlirLogicalResultIsSuccess(
                  mlirMemRefTypeGetStridesAndOffset(type, strides, &offset)) &&
              (offset == 0 || mlirShapedTypeIsDynamicStrideOrOffset(offset));
  int64_t dense = 1;  // 0 once it is not known
  for (int dim = shape.rank - 1; fits && dim >= 0; dim--) {
    fits = strides[dim] == dense || shape.dims[dim] == 1 ||
           mlirShapedTypeIsDynamicStrideOrOffset(strides[dim]);
    if (shape.dims[dim] == DYNAMIC ||
        __builtin_mul_overflow(dense, shape.dims[dim], &dense)) {
      dense = 0;
    }
  }
  return fits || error_at(loc,
                          "%s is not supported: the caller's buffers are dense "
                          "and row-major; take a memref.subview of one",
                          type_name(type).text);
}

// Ops. Each builds before `op` what it stands for.

typedef bool Conversion(Converter* c, Builder* b, Op op);

// The operands of `op`, each memref being read. The caller frees the items.
static ValueArray read_operands(const Converter* c, Builder* b, Op op) {
  ValueArray operands = operands_of(op);
  for (int i = 0; i < operands.count; i++) {
    if (is_memref(operands.items[i])) {
      operands.items[i] = read_memref(c, b, operands.items[i]);
    }
  }
  return operands;
}

static Value on_tensors(const Converter* c, Builder* b, Op op, const char* name,
                        Type type) {
  ValueArray operands = read_operands(c, b, op);
  Value value = BUILD_VALUE(b, type, name, .operands = VALUES_IN(operands));
  free(operands.items);
  return value;
}

// `tensor` is the result, or the contents of the new buffer that is the result.
static bool define(Converter* c, Op op, Value tensor) {
  if (is_memref(result(op, 0))) {
    add_buffer(c, result(op, 0), tensor);
  } else {
    replace_op(op, tensor);
  }
  return true;
}

static Type result_type(Op op) {
  Type type = type_of(result(op, 0));
  return is_memref(result(op, 0)) ? tensor_for(type) : type;
}

static bool convert_alloc(Converter* c, Builder* b, Op op) {
  Attr segments = get_attr(op, "operandSegmentSizes");
  ValueArray extents = operands_of(op);
  extents.count = mlirDenseI32ArrayGetElement(segments, 0);
  bool is_copy =
      is_tensor(result(op, 0)) && mlirDenseI32ArrayGetElement(segments, 1) > 0;
  Value tensor = is_copy ? operand(op, extents.count)
                         : BUILD_VALUE(b, result_type(op), "tensor.empty",
                                       .operands = VALUES_IN(extents));
  free(extents.items);
  return define(c, op, tensor);
}

static bool convert_snapshot(Converter* c, Builder* b, Op op) {
  Value source = operand(op, 0);
  if (is_memref(source)) source = read_memref(c, b, source);
  return define(c, op,
                BUILD_VALUE(b, result_type(op), "tensor.cast",
                            .operands = VALUES(source)));
}

static bool convert_query(Converter* c, Builder* b, Op op) {
  const char* name = op_is(op, "memref.load")  ? "tensor.extract"
                     : op_is(op, "memref.dim") ? "tensor.dim"
                                               : "tensor.rank";
  return define(c, op, on_tensors(c, b, op, name, result_type(op)));
}

static bool drop(Converter* c, Builder* b, Op op) {
  (void)c;
  (void)b;
  mlirOperationDestroy(op);
  return true;
}

static bool convert_store(Converter* c, Builder* b, Op op) {
  Value target = operand(op, 1);
  return write_memref(c, b, target,
                      on_tensors(c, b, op, "tensor.insert",
                                 tensor_for(type_of(target)))) &&
         drop(c, b, op);
}

static bool convert_copy(Converter* c, Builder* b, Op op) {
  if (is_tensor(operand(op, 1))) return define(c, op, operand(op, 0));
  ValueArray tensors = read_operands(c, b, op);
  Value source = tensors.items[0];
  Value target = tensors.items[1];
  free(tensors.items);
  Extents extents = extents_of(b, target);
  require_extents(b, source, &extents, "the source of a copy");
  source = cast_tensor(b, source, type_of(target));
  return write_memref(c, b, operand(op, 1), source) && drop(c, b, op);
}

static bool convert_view(Converter* c, Builder* b, Op op) {
  if (op_is(op, "memref.reshape")) {
    Value shape = operand(op, 1);
    shape = stand_in(b, read_memref(c, b, shape), type_of(shape));
    mlirOperationSetOperand(op, 1, shape);
    PUSH(c->leftovers, defining_op(shape));
  }
  PUSH(c->leftovers, op);
  return true;
}

static bool convert_select(Converter* c, Builder* b, Op op) {
  define(c, op, on_tensors(c, b, op, "arith.select", result_type(op)));
  buffer_of(c, result(op, 0))->choice = b->loc;
  buffer_of(c, operand(op, 1))->choice = b->loc;
  buffer_of(c, operand(op, 2))->choice = b->loc;
  return true;
}

// All uses of a global share the buffer that the function's start loaded.
static bool convert_get_global(Converter* c, Builder* b, Op op) {
  Attr name = get_attr(op, "name");
  Op global =
      mlirSymbolTableLookup(c->symbols, mlirFlatSymbolRefAttrGetValue(name));
  const MapItem* known = map_find(&c->numbers, global.ptr);
  if (known) {
    int64_t number = known->number;
    map_insert(&c->numbers, result(op, 0).ptr)->number = number;
    PUSH(c->leftovers, op);
    return true;
  }
  map_insert(&c->numbers, global.ptr)->number = c->buffers.count;
  Value contents = BUILD_VALUE(b, result_type(op), "ml_program.global_load",
                               .attrs = ATTRS({"global", name}));
  add_buffer(c, result(op, 0), contents)->global = global;
  return true;
}

// Writes.

static bool is_linalg_on_memrefs(Op op) {
  return op_in_dialect(op, "linalg") && result_count(op) == 0 &&
         operand_count(op) > 0 &&
         is_memref(operand(op, operand_count(op) - 1)) &&
         !op_is(op, "linalg.yield");
}

// The memrefs that `op` writes are its operands from here to `*end`.
static int first_written(Op op, int* end) {
  *end = operand_count(op);
  if (is_linalg_on_memrefs(op)) {
    Attr segments = get_attr(op, "operandSegmentSizes");
    if (segments.ptr) return mlirDenseI32ArrayGetElement(segments, 0);
    return op_is(op, "linalg.reduce") ? *end / 2 : *end - 1;
  }
  bool writes_second = op_is(op, "memref.store") || op_is(op, "memref.copy") ||
                       op_is(op, "bufferization.materialize_in_destination");
  *end = writes_second && is_memref(operand(op, 1)) ? 2 : 1;
  return 1;
}

static bool convert_ops_from(Converter* c, Op first);

static bool convert_block(Converter* c, MlirBlock block) {
  return convert_ops_from(c, mlirBlockGetFirstOperation(block));
}

static bool convert_regions(Converter* c, Op op) {
  for (int i = 0; i < region_count(op); i++) {
    MlirBlock block = region_block(op, i);
    if (block.ptr && !convert_block(c, block)) return false;
  }
  return true;
}

static bool convert_linalg(Converter* c, Builder* b, Op op) {
  int end;
  int first = first_written(op, &end);
  ValueArray operands = read_operands(c, b, op);
  TypeArray types = types_of((Values){end - first, operands.items + first});
  Op on_values = rebuild_op(op, VALUES_IN(operands), TYPES_IN(types));
  free(operands.items);
  free(types.items);
  bool ok = convert_regions(c, on_values);
  for (int i = first; ok && i < end; i++) {
    ok = write_memref(c, b, operand(op, i), result(on_values, i - first));
  }
  return drop(c, b, op) && ok;
}

// Control flow.

typedef ARRAY(int) Numbers;

// The buffers from outside `outer` that are written in it.
static Numbers find_written(const Converter* c, Op outer) {
  Numbers written = {0};
  bool* seen = NEW(bool, c->buffers.count);
  OpArray ops = collect_ops(outer, NULL);
  for (int i = 0; i < ops.count; i++) {
    int end;
    for (int j = first_written(ops.items[i], &end); j < end; j++) {
      Value root = root_of(operand(ops.items[i], j));
      const MapItem* found = map_find(&c->numbers, root.ptr);
      if (!found || seen[found->number]) continue;
      seen[found->number] = true;
      PUSH(written, (int)found->number);
    }
  }
  free(ops.items);
  free(seen);
  return written;
}

// A branch that yields a memref of its own hands it over, with no choice left.
static void yield_values(Converter* c, Op branch, Op yield, bool* is_choice) {
  Builder b = builder_before(yield);
  for (int i = 0; i < operand_count(yield); i++) {
    Value memref = operand(yield, i);
    if (!is_memref(memref)) continue;
    Buffer* buffer = buffer_of(c, memref);
    *is_choice |=
        buffer->choice.ptr || !defined_inside(root_of(memref), branch);
    mlirOperationSetOperand(yield, i, read_memref(c, &b, memref));
    buffer->choice = location_of(branch);
  }
}

static bool convert_scf(Converter* c, Builder* b, Op op) {
  b->before = mlirOperationGetNextInBlock(op);
  Numbers written = find_written(c, op);
  for (int i = 0; i < written.count; i++) {
    op = carry_through(op, c->buffers.items[written.items[i]].contents);
  }
  bool is_choice = false;
  bool ok = true;
  for (int r = 0; ok && r < region_count(op) && region_block(op, r).ptr; r++) {
    Op last = mlirBlockGetTerminator(region_block(op, r));
    int first = operand_count(last) - written.count;
    for (int i = 0; i < written.count; i++) {
      c->buffers.items[written.items[i]].contents = operand(last, first + i);
    }
    ok = convert_block(c, region_block(op, r));
    for (int i = 0; i < written.count; i++) {
      mlirOperationSetOperand(last, first + i,
                              c->buffers.items[written.items[i]].contents);
    }
    if (ok) yield_values(c, op, last, &is_choice);
  }
  int first = result_count(op) - written.count;
  for (int i = 0; i < written.count; i++) {
    c->buffers.items[written.items[i]].contents = result(op, first + i);
  }
  free(written.items);
  for (int i = 0; ok && i < first; i++) {
    if (!is_memref(result(op, i))) continue;
    Buffer* buffer = retype(c, b, result(op, i));
    if (is_choice) buffer->choice = location_of(op);
  }
  return ok;
}

// The walk.

static Conversion* conversion_for(Op op) {
  static const struct {
    const char* name;
    Conversion* convert;
  } conversions[] = {
      {"arith.select", convert_select},
      {"bufferization.alloc_tensor", convert_alloc},
      {"bufferization.clone", convert_snapshot},
      {"bufferization.dealloc_tensor", drop},
      {"bufferization.materialize_in_destination", convert_copy},
      {"bufferization.to_buffer", convert_snapshot},
      {"bufferization.to_tensor", convert_snapshot},
      {"memref.alloc", convert_alloc},
      {"memref.alloca", convert_alloc},
      {"memref.copy", convert_copy},
      {"memref.dealloc", drop},
      {"memref.dim", convert_query},
      {"memref.get_global", convert_get_global},
      {"memref.load", convert_query},
      {"memref.prefetch", drop},
      {"memref.rank", convert_query},
      {"memref.store", convert_store},
  };
  for (int i = 0; i < COUNT_OF(conversions); i++) {
    if (op_is(op, conversions[i].name)) return conversions[i].convert;
  }
  if (is_view(op)) return convert_view;
  return is_linalg_on_memrefs(op) ? convert_linalg : NULL;
}

static bool touches_memory(Op op) {
  bool found = op_in_dialect(op, "bufferization");
  for (int i = 0; i < operand_count(op); i++)
    found |= is_memref(operand(op, i));
  for (int i = 0; i < result_count(op); i++) found |= is_memref(result(op, i));
  return found;
}

static bool knows_operands(const Converter* c, Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    Value used = operand(op, i);
    if (is_memref(used) && !map_find(&c->numbers, root_of(used).ptr)) {
      return false;
    }
  }
  return true;
}

static bool check_op(const Converter* c, Op op) {
  if (is_loop(op)) {
    return error_at(blame(op),
                    "a loop that carries a memref is not supported: which "
                    "buffer that is changes at run time");
  }
  if (op_is(op, "memref.view") || op_is(op, "memref.reinterpret_cast") ||
      strstr(op_name(op), "memref.extract_")) {
    return error_at(blame(op),
                    "'%s' is not supported: it depends on where elements lie "
                    "in memory, which tc decides",
                    op_name(op));
  }
  if ((!conversion_for(op) && !op_is(op, "scf.if")) || !knows_operands(c, op)) {
    return error_at(blame(op), "'%s' is not supported on memrefs", op_name(op));
  }
  int end;
  if (first_written(op, &end) < end && !is_host_level(op)) {
    return error_at(blame(op), "'%s' is not supported inside '%s'", op_name(op),
                    op_name(host_ancestor(op)));
  }
  for (int i = 0; i < result_count(op); i++) {
    if (is_memref(result(op, i)) &&
        !check_memref_type(blame(op), type_of(result(op, i)))) {
      return false;
    }
  }
  return true;
}

// What ends a function or an scf op is for their own conversion.
static bool is_left_to_parent(Op op) {
  return op_is(op, "func.return") || op_is(op, "scf.yield");
}

static bool convert_ops_from(Converter* c, Op first) {
  for (Op op = first, next; op.ptr && !is_left_to_parent(op); op = next) {
    next = mlirOperationGetNextInBlock(op);
    bool is_memory_op = touches_memory(op);
    if (is_memory_op && !check_op(c, op)) return false;
    Builder b = builder_before(op);
    bool ok = is_loop(op) || op_is(op, "scf.if") ? convert_scf(c, &b, op)
              : is_memory_op                     ? conversion_for(op)(c, &b, op)
                                                 : convert_regions(c, op);
    if (!ok) return false;
  }
  return true;
}

static bool convert_arguments(Converter* c) {
  MlirBlock body = body_of(c->function);
  Builder entry = builder_before(mlirBlockGetFirstOperation(body));
  entry.loc = location_of(c->function);
  for (int i = 0; i < argument_count(body); i++) {
    if (!is_memref(argument(body, i))) continue;
    if (!check_layout(entry.loc, type_of(argument(body, i)))) return false;
    retype(c, &entry, argument(body, i));
  }
  return true;
}

static void convert_return(const Converter* c) {
  Op last = terminator_of(c->function);
  Builder b = builder_before(last);
  ValueArray results = read_operands(c, &b, last);
  mlirOperationSetOperands(last, results.count, results.items);
  free(results.items);
  for (int i = 0; i < c->buffers.count; i++) {
    const Buffer* buffer = &c->buffers.items[i];
    if (same_value(buffer->contents, buffer->initial)) continue;
    if (buffer->global.ptr) {
      Attr name = get_attr(defining_op(buffer->initial), "global");
      BUILD(&b, "ml_program.global_store", .operands = VALUES(buffer->contents),
            .attrs = ATTRS({"global", name}));
    } else if (mlirValueIsABlockArgument(buffer->initial)) {
      return_in_place(c->function, buffer->initial, buffer->contents);
    }
  }
}

static bool convert_function(Op function, MlirSymbolTable symbols) {
  Converter c = {.function = function, .symbols = symbols};
  MlirBlock body = body_of(function);
  OpArray globals = collect_ops(function, "memref.get_global");
  for (int i = globals.count - 1; i >= 0; i--) {
    mlirOperationRemoveFromParent(globals.items[i]);
    mlirBlockInsertOwnedOperation(body, 0, globals.items[i]);
  }
  free(globals.items);
  Op first = mlirBlockGetFirstOperation(body);
  bool ok = convert_arguments(&c) && convert_ops_from(&c, first);
  if (ok) {
    convert_return(&c);
    for (int i = c.leftovers.count - 1; i >= 0; i--) {
      mlirOperationDestroy(c.leftovers.items[i]);
    }
    update_signature(function);
  }
  free(c.buffers.items);
  free(c.leftovers.items);
  map_free(&c.numbers);
  return ok;
}

static bool uses_memory(Op function) {
  MlirBlock body = body_of(function);
  bool found = false;
  for (int i = 0; i < argument_count(body); i++) {
    found |= is_memref(argument(body, i));
  }
  OpArray ops = collect_ops(function, NULL);
  for (int i = 0; i < ops.count; i++) found |= touches_memory(ops.items[i]);
  free(ops.items);
  return found;
}

// Upstream makes loads and stores index the root, and takes the memrefs that
// never change out of loops' arguments.
static bool simplify(Op function, RunningPass* pass) {
  protect_partial_copies(function);
  return bridge_run_nested(pass, function,
                           "fold-memref-alias-ops,lower-affine") &&
         canonicalize_with_checks(function) && mlirOperationVerify(function);
}

static bool convert_global(Op global) {
  Type type = mlirTypeAttrGetValue(get_attr(global, "type"));
  if (!check_memref_type(blame(global), type)) return false;
  type = tensor_for(type);
  Attr value = get_attr(global, "initial_value");
  if (value.ptr && mlirAttributeIsAUnit(value)) {
    value = mlirOpaqueAttrGet(context_of(global), string_ref("util"),
                              strlen("uninitialized"), "uninitialized", type);
  }
  build_mutable_global(global, type, value);
  mlirOperationDestroy(global);
  return true;
}

static bool run(Op module, RunningPass* pass) {
  if (!op_is(module, "builtin.module")) {
    return error_at(location_of(module), "import runs on a module");
  }
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  OpArray functions = {0};
  bool ok = true;
  FOR_EACH_OP(op, body_of(module)) {
    if (!ok || !op_is(op, "func.func")) continue;
    ok = check_function(op);
    if (!ok || !uses_memory(op)) continue;
    PUSH(functions, op);
    ok = simplify(op, pass);
  }
  for (int i = 0; ok && i < functions.count; i++) {
    ok = convert_function(functions.items[i], symbols);
  }
  free(functions.items);
  mlirSymbolTableDestroy(symbols);
  FOR_EACH_OP(op, body_of(module)) {
    if (ok && op_is(op, "memref.global")) ok = convert_global(op);
  }
  return ok;
}

const PassDefinition convert_memrefs_pass = {
    .name = "tc-convert-memrefs",
    .summary = "Turn functions on memrefs into functions on tensors",
    .run = run,
    .dialects = "affine arith linalg memref ml_program scf tc tensor ub",
};

#include "lower/host_calls.h"

#include "mlir-c/Dialect/LLVM.h"

enum { WORD = sizeof(int64_t) };
_Static_assert(MAX_DIMS <= TC_HOST_MAX_RANK, "a global must hold any tensor");

static Type host_pointer(const Builder* b) {
  return pointer_type(b->context, HOST_MEMORY);
}

Value host_int(HostFunction* f, int64_t value) {
  return int_constant(&f->b, int_type(&f->b, 64), value);
}

HostFunction begin_host_function(HostModule* module, const char* name,
                                 bool takes_arguments) {
  Type pointer = host_pointer(&module->b);
  Type parameters[] = {pointer, pointer, pointer, pointer};
  HostFunction f = {.module = module};
  f.b =
      build_function(&module->b, name,
                     (Types){takes_arguments ? 4 : 3, parameters}, (Types){0});
  f.api = argument(f.b.block, 0);
  f.call = argument(f.b.block, 1);
  f.constants = argument(f.b.block, 2);
  if (takes_arguments) f.arguments = argument(f.b.block, 3);
  Value count = host_int(&f, 1);
  f.word_count = defining_op(count);
  f.words = BUILD_VALUE(
      &f.b, pointer, "llvm.alloca", .operands = VALUES(count),
      .attrs = ATTRS({"elem_type", mlirTypeAttrGet(int_type(&f.b, 64))}));
  return f;
}

void end_host_function(HostFunction* f) { BUILD(&f->b, "func.return"); }

static void continue_in_new_block(Builder* b) {
  Builder next = add_block(parent_of(b), 0, (Types){0});
  MlirOperationState jump = mlirOperationStateGet(string_ref("cf.br"), b->loc);
  mlirOperationStateAddSuccessors(&jump, 1, &next.block);
  insert_op(b, mlirOperationCreate(&jump));
  b->block = next.block;
}

void keep_block_short(HostFunction* f) {
  if (!op_is(parent_of(&f->b), "func.func")) return;
  for (Op op = f->last_examined.ptr
                   ? mlirOperationGetNextInBlock(f->last_examined)
                   : mlirBlockGetFirstOperation(f->b.block);
       op.ptr; op = mlirOperationGetNextInBlock(op)) {
    f->last_examined = op;
    if (!op_in_dialect(op, "scf")) continue;
    continue_in_new_block(&f->b);
    f->last_examined = (Op){0};
    return;
  }
}

// Stores a value at this byte of the stack memory, which grows to hold it.
static void put(HostFunction* f, size_t byte, Value value) {
  int64_t words = 0;
  match_int(result(f->word_count, 0), &words);
  set_attr(f->word_count, "value",
           i64_attr(f->b.context, max64(words, (int64_t)byte / WORD + 1)));
  store(&f->b, value, byte_address(&f->b, f->words, (int64_t)byte), WORD);
}

static Value put_all(HostFunction* f, size_t byte, Values values) {
  for (int i = 0; i < values.count; i++) {
    put(f, byte + (size_t)i * WORD, values.items[i]);
  }
  return byte_address(&f->b, f->words, (int64_t)byte);
}

static Value put_extents(HostFunction* f, size_t byte,
                         const HostTensor* tensor) {
  return put_all(f, byte, (Values){tensor->rank, tensor->extents});
}

static Value load_word(HostFunction* f, Value base, size_t byte) {
  Builder* b = &f->b;
  return load(b, int_type(b, 64), byte_address(b, base, (int64_t)byte), WORD);
}

static Value load_pointer(HostFunction* f, Value base, size_t byte) {
  Builder* b = &f->b;
  return load(b, host_pointer(b), byte_address(b, base, (int64_t)byte), WORD);
}

Value argument_record(HostFunction* f, int index) {
  return byte_address(&f->b, f->arguments,
                      index * (int64_t)sizeof(tc_host_tensor));
}

Value record_address(HostFunction* f, Value record) {
  return load_word(f, record, offsetof(tc_host_tensor, data));
}

Value record_extent(HostFunction* f, Value record, int dim) {
  return load_word(f, load_pointer(f, record, offsetof(tc_host_tensor, dims)),
                   (size_t)dim * WORD);
}

Value load_constant(HostFunction* f, int slot) {
  return load_word(f, f->constants, slot * sizeof(tc_device_address));
}

void store_constant(HostFunction* f, int slot, Value address) {
  store_at(&f->b, address, f->constants, host_int(f, slot));
}

Value call_entry(HostFunction* f, size_t entry, Values operands,
                 Type result_type) {
  Builder* b = &f->b;
  ValueArray all = {0};
  PUSH(all, load_pointer(f, f->api, entry));
  PUSH(all, f->call);
  for (int i = 0; i < operands.count; i++) PUSH(all, operands.items[i]);
  int32_t segments[] = {all.count, 0};
  bool returns = result_type.ptr != NULL;
  Op call = BUILD(
      b, "llvm.call", .operands = VALUES_IN(all),
      .results = {returns, &result_type},
      .attrs = ATTRS(
          {"op_bundle_sizes", i32_array_attr(b->context, 0, NULL)},
          {"operandSegmentSizes", i32_array_attr(b->context, 2, segments)}));
  free(all.items);
  return returns ? result(call, 0) : (Value){0};
}

void call_launch(HostFunction* f, int64_t kernel, int64_t site, Value tasks,
                 Values arguments) {
  Value one = host_int(f, 1);
  Values extents = VALUES(tasks, one, one, host_int(f, site));
  Value grid = put_all(f, 0, extents);
  Value slots = put_all(f, (size_t)extents.count * WORD, arguments);
  CALL_RUNTIME(f, launch, host_int(f, kernel), grid, slots);
}

Value call_measure(HostFunction* f, int element_bits,
                   const HostTensor* tensor) {
  return ASK_RUNTIME(f, measure, host_int(f, element_bits),
                     host_int(f, tensor->rank), put_extents(f, 0, tensor));
}

void call_deliver(HostFunction* f, int count, const HostTensor* outputs) {
  size_t next_extents = count * sizeof(tc_host_tensor);
  for (int i = 0; i < count; i++) {
    size_t record = i * sizeof(tc_host_tensor);
    put(f, record + offsetof(tc_host_tensor, data), outputs[i].address);
    put(f, record + offsetof(tc_host_tensor, dims),
        put_extents(f, next_extents, &outputs[i]));
    next_extents += (size_t)outputs[i].rank * WORD;
  }
  CALL_RUNTIME(f, deliver, f->words);
}

Value call_load_global(HostFunction* f, int64_t index) {
  return call_entry(f, offsetof(tc_host_api, load_global),
                    VALUES(host_int(f, index)), host_pointer(&f->b));
}

void call_store_global(HostFunction* f, int64_t index, const HostTensor* value,
                       Value bytes) {
  CALL_RUNTIME(f, store_global, host_int(f, index), value->address, bytes,
               host_int(f, value->rank), put_extents(f, 0, value));
}

static Value text_address(HostFunction* f, const char* text) {
  char* name = format_string("tc_text_%d", f->module->text_count++);
  MlirStringRef bytes = mlirStringRefCreate(text, strlen(text) + 1);
  Op global =
      build_global(&f->module->b, name,
                   mlirLLVMArrayTypeGet(int_type(&f->b, 8), bytes.length),
                   mlirStringAttrGet(f->b.context, bytes), HOST_MEMORY, false);
  free(name);
  return global_address(&f->b, global);
}

static Value location_text(HostFunction* f, Op op) {
  Text text = {0};
  append_location(&text, location_of(op));
  Value address = text_address(f, text.data ? text.data : "");
  free(text.data);
  return address;
}

static Value flag(HostFunction* f, Op op, const char* name) {
  return host_int(f, get_attr(op, name).ptr != NULL);
}

void call_fail(HostFunction* f, Op require, Values numbers) {
#define FIELD(name, value) put(f, offsetof(tc_host_failure, name), value)
  FIELD(location, location_text(f, require));
  FIELD(message, text_address(f, attr_string(get_attr(require, "message"))));
  FIELD(value_count, host_int(f, numbers.count));
  FIELD(values, put_all(f, sizeof(tc_host_failure), numbers));
  FIELD(about_shapes, flag(f, require, "about_shapes"));
#undef FIELD
  CALL_RUNTIME(f, fail, f->words);
}

static Value tolerance(Builder* b, Op check, const char* name) {
  Attr given = get_attr(check, name);
  return given.ptr ? constant(b, given) : zero(b, mlirF64TypeGet(b->context));
}

void call_check(HostFunction* f, Op check, const HostTensor* got,
                const HostTensor* want) {
  Type type = type_of(operand(check, 0));
#define FIELD(name, value) put(f, offsetof(tc_host_check, name), value)
  FIELD(location, location_text(f, check));
  FIELD(element_type, host_int(f, buffer_element_type(type)));
  FIELD(rank, host_int(f, got->rank));
  FIELD(dims, put_extents(f, sizeof(tc_host_check), got));
  FIELD(exact, flag(f, check, "exact"));
  FIELD(atol, tolerance(&f->b, check, "atol"));
  FIELD(rtol, tolerance(&f->b, check, "rtol"));
#undef FIELD
  size_t after_got = sizeof(tc_host_check) + ((size_t)got->rank * WORD);
  CALL_RUNTIME(f, check_dynamic, f->words, got->address, want->address,
               put_extents(f, after_got, want));
}

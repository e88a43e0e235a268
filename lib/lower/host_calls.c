#include "lower/host_calls.h"

#include "mlir-c/Dialect/LLVM.h"

enum { WORD = sizeof(int64_t) };

static Type host_pointer(const Builder* b) {
  return pointer_type(b->context, HOST_MEMORY);
}

Value host_int(HostFunction* f, int64_t value) {
  return int_constant(&f->b, int_type(&f->b, 64), value);
}

HostFunction begin_host_function(Builder* module, const char* name,
                                 bool takes_arguments) {
  Type pointer = host_pointer(module);
  Type parameters[] = {pointer, pointer, pointer, pointer};
  HostFunction f = {.module = module};
  f.b = build_function(
      module, name, (Types){takes_arguments ? 4 : 3, parameters}, (Types){0});
  f.api = argument(f.b.block, 0);
  f.call = argument(f.b.block, 1);
  f.constants = argument(f.b.block, 2);
  if (takes_arguments) f.arguments = argument(f.b.block, 3);
  Value count = host_int(&f, 1);
  f.word_count = defining_op(count);
  f.words = BUILD_VALUE(
      &f.b, pointer, "llvm.alloca", .operands = VALUES(count),
      .attrs = ATTRS({"elem_type", mlirTypeAttrGet(int_type(module, 64))}));
  return f;
}

void end_host_function(HostFunction* f) { BUILD(&f->b, "func.return"); }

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

static Value put_dims(HostFunction* f, size_t byte, Type type) {
  Shape shape = shape_of(type);
  Value dims[MAX_DIMS];
  for (int i = 0; i < shape.rank; i++) dims[i] = host_int(f, shape.dims[i]);
  return put_all(f, byte, (Values){shape.rank, dims});
}

static Value load_word(HostFunction* f, Value base, size_t byte) {
  Builder* b = &f->b;
  return load(b, int_type(b, 64), byte_address(b, base, (int64_t)byte), WORD);
}

Value argument_address(HostFunction* f, int index) {
  return load_word(
      f, f->arguments,
      index * sizeof(tc_host_tensor) + offsetof(tc_host_tensor, data));
}

Value load_constant(HostFunction* f, int slot) {
  return load_word(f, f->constants, slot * sizeof(tc_device_address));
}

void store_constant(HostFunction* f, int slot, Value address) {
  store_at(&f->b, address, f->constants, host_int(f, slot));
}

Value call_entry(HostFunction* f, size_t entry, Values operands, bool returns) {
  Builder* b = &f->b;
  ValueArray all = {0};
  PUSH(all,
       load(b, host_pointer(b), byte_address(b, f->api, (int64_t)entry), WORD));
  PUSH(all, f->call);
  for (int i = 0; i < operands.count; i++) PUSH(all, operands.items[i]);
  int32_t segments[] = {all.count, 0};
  Type address = int_type(b, 64);
  Op call = BUILD(
      b, "llvm.call", .operands = VALUES_IN(all),
      .results = {returns, &address},
      .attrs = ATTRS(
          {"op_bundle_sizes", i32_array_attr(b->context, 0, NULL)},
          {"operandSegmentSizes", i32_array_attr(b->context, 2, segments)}));
  free(all.items);
  return returns ? result(call, 0) : (Value){0};
}

void call_launch(HostFunction* f, int64_t kernel, int64_t tasks,
                 Values arguments) {
  Value one = host_int(f, 1);
  Values extents = VALUES(host_int(f, tasks), one, one);
  Value grid = put_all(f, 0, extents);
  Value slots = put_all(f, (size_t)extents.count * WORD, arguments);
  CALL_RUNTIME(f, launch, host_int(f, kernel), grid, slots);
}

Value call_result(HostFunction* f, int index, Type type) {
  return ASK_RUNTIME(f, result, host_int(f, index), put_dims(f, 0, type));
}

static Value location_text(HostFunction* f, Op op, int number) {
  Text text = {0};
  append_location(&text, location_of(op));
  append_bytes(&text, "", 1);
  char* name = format_string("tc_check_%d", number);
  Op global = build_global(
      f->module, name, mlirLLVMArrayTypeGet(int_type(&f->b, 8), text.length),
      mlirStringAttrGet(f->b.context,
                        mlirStringRefCreate(text.data, text.length)),
      HOST_MEMORY, false);
  free(name);
  free(text.data);
  return global_address(&f->b, global);
}

static Value tolerance(Builder* b, Op check, const char* name) {
  Attr given = get_attr(check, name);
  return given.ptr ? constant(b, given) : zero(b, mlirF64TypeGet(b->context));
}

void call_check(HostFunction* f, Op check, int number, Value got, Value want) {
  Type type = type_of(operand(check, 0));
#define FIELD(name, value) put(f, offsetof(tc_host_check, name), value)
  FIELD(location, location_text(f, check, number));
  FIELD(element_type, host_int(f, buffer_element_type(type)));
  FIELD(rank, host_int(f, shape_of(type).rank));
  FIELD(dims, put_dims(f, sizeof(tc_host_check), type));
  FIELD(exact, host_int(f, get_attr(check, "exact").ptr != NULL));
  FIELD(atol, tolerance(&f->b, check, "atol"));
  FIELD(rtol, tolerance(&f->b, check, "rtol"));
#undef FIELD
  CALL_RUNTIME(f, check, f->words, got, want);
}

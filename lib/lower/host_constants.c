// The prepare step: fetches weights, runs the launches that read nothing else,
// and fills the table that calls find their constants in.
#include "lower/arena.h"
#include "lower/host_program.h"

// Valid until the next constant is added.
static Constant* find_or_add(Host* host, const void* key, Op source) {
  MapItem* number = map_insert(&host->constant_number, key);
  if (number->number == 0) {
    PUSH(host->constants, (Constant){.source = source, .slot = -1});
    number->number = host->constants.count;
  }
  return &host->constants.items[number->number - 1];
}

// The same weight in two functions is one constant.
static Constant* weight_constant(Host* host, Op holder) {
  return find_or_add(host, get_attr(holder, "value").ptr, holder);
}

static Constant* constant_for(Host* host, Value tensor) {
  Value storage = storage_of(tensor);
  Op source = defining_op(storage);
  return op_is(source, "arith.constant")
             ? weight_constant(host, source)
             : find_or_add(host, storage.ptr, source);
}

static Value address_in_call(Host* host, HostFunction* f, Constant* constant) {
  if (constant->slot < 0) constant->slot = host->slot_count++;
  return load_constant(f, constant->slot);
}

Value constant_address(Host* host, HostFunction* f, Value storage) {
  return address_in_call(host, f, constant_for(host, storage));
}

Value weight_address(Host* host, HostFunction* f, Op holder) {
  return address_in_call(host, f, weight_constant(host, holder));
}

// A weight is fetched when it is first needed.
static Value address_in_prepare(HostFunction* f, Constant* constant) {
  if (constant->address.ptr) return constant->address;
  Attr number = get_attr(constant->source, WEIGHT_ATTR);
  constant->address =
      ASK_RUNTIME(f, weight, host_int(f, mlirIntegerAttrGetValueInt(number)));
  return constant->address;
}

static void release_if_done(HostFunction* f, const Constant* constant) {
  if (constant->prepare_uses == 0 && constant->slot < 0) {
    CALL_RUNTIME(f, release_constant, constant->address);
  }
}

// What calls will read lies in one block, which wastes no part of a huge page.
typedef struct {
  Value start;
  int64_t used_bytes;
} KeptBlock;

// 0 for a tensor that is not in the block.
static int64_t kept_bytes(Host* host, Value made) {
  bool is_kept =
      constant_for(host, made)->slot >= 0 && is_static(type_of(made));
  return is_kept ? placed_bytes(byte_size(type_of(made))) : 0;
}

static KeptBlock allocate_kept(Host* host, HostFunction* f, OpArray launches) {
  int64_t bytes = 0;
  for (int i = 0; i < launches.count; i++) {
    for (int j = 0; j < result_count(launches.items[i]); j++) {
      bytes += kept_bytes(host, result(launches.items[i], j));
    }
  }
  if (bytes == 0) return (KeptBlock){0};
  return (KeptBlock){.start =
                         ASK_RUNTIME(f, allocate_constant, host_int(f, bytes))};
}

static Value place_constant(Host* host, HostValues* values, KeptBlock* kept,
                            Value made) {
  int64_t bytes = kept_bytes(host, made);
  if (bytes == 0) {
    return ASK_RUNTIME(values->f, allocate_constant, bytes_of(values, made));
  }
  kept->used_bytes += bytes;
  return add_const(&values->f->b, kept->start, kept->used_bytes - bytes);
}

static ValueArray launch_words(Host* host, HostValues* values, KeptBlock* kept,
                               Op launch) {
  HostFunction* f = values->f;
  ValueArray words = {0};
  for (int i = 0; i < operand_count(launch); i++) {
    Value value = operand(launch, i);
    PUSH(words, is_tensor(value)
                    ? address_in_prepare(f, constant_for(host, value))
                    : scalar_word(values, value));
  }
  define_result_extents(values, launch);
  for (int i = 0; i < result_count(launch); i++) {
    Value address = place_constant(host, values, kept, result(launch, i));
    int updated = updated_operand(launch, i);
    if (updated >= 0 && updated < words.count) {
      CALL_RUNTIME(f, copy, address, words.items[updated],
                   bytes_of(values, result(launch, i)));
    }
    constant_for(host, result(launch, i))->address = address;
    PUSH(words, address);
  }
  return words;
}

static void launch_in_prepare(Host* host, HostValues* values, KeptBlock* kept,
                              Op launch) {
  HostFunction* f = values->f;
  ValueArray words = launch_words(host, values, kept, launch);
  LaunchSize size = size_launch(host, f, launch, VALUES_IN(words));
  Value workspace = {0};
  if (size.workspace_bytes.ptr) {
    workspace = ASK_RUNTIME(f, allocate_constant, size.workspace_bytes);
    PUSH(words, workspace);
  }
  start_launch(host, f, launch, &size, &words);
  free(words.items);
  if (workspace.ptr) CALL_RUNTIME(f, release_constant, workspace);
  for (int i = 0; i < operand_count(launch); i++) {
    if (!is_tensor(operand(launch, i))) continue;
    Constant* constant = constant_for(host, operand(launch, i));
    constant->prepare_uses--;
    release_if_done(f, constant);
  }
  for (int i = 0; i < result_count(launch); i++) {
    release_if_done(f, constant_for(host, result(launch, i)));
  }
}

static void count_uses(Host* host, Op launch) {
  for (int i = 0; i < operand_count(launch); i++) {
    Value value = operand(launch, i);
    if (is_tensor(value)) constant_for(host, value)->prepare_uses++;
  }
}

void build_prepare(Host* host, OpArray host_ops) {
  HostFunction f = begin_host_function(&host->module, TC_PREPARE_SYMBOL, false);
  HostValues values = {.f = &f};
  OpArray launches = order_prepare_launches(host_ops);
  for (int i = 0; i < launches.count; i++) count_uses(host, launches.items[i]);
  KeptBlock kept = allocate_kept(host, &f, launches);
  for (int i = 0; i < launches.count; i++) {
    launch_in_prepare(host, &values, &kept, launches.items[i]);
  }
  free(launches.items);
  for (int i = 0; i < host->constants.count; i++) {
    Constant* constant = &host->constants.items[i];
    if (constant->slot < 0) continue;
    store_constant(&f, constant->slot, address_in_prepare(&f, constant));
  }
  end_host_function(&f);
  free_host_values(&values);
}

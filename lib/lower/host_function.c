// Compiles one function on tensors into host code.
//
// Each block holds one reference to every piece of counted memory that it makes
// or is given, and releases it after its last use there. Whatever goes into or
// out of a region is retained for the receiver. So a kernel can write in place
// exactly when the runtime finds no reference but the asker's.
#include "lower/host_program.h"

typedef struct {
  Host* host;
  Op function;
  Outputs outputs;
  MemoryPlan plan;
  HostFunction f;
  HostValues values;
  PointerMap addresses;  // by storage, for all but constants
  Value arena;
} Call;

typedef struct {
  Value storage;
  LastUse last;
} Reference;

typedef struct {
  Call* call;
  MlirBlock block;
  ARRAY(Reference) references;
  PointerMap required;  // the conditions that have been tested
} Scope;

static void compile_block(Scope* scope);

static Value address_in(Call* call, Value tensor) {
  Value storage = storage_of(tensor);
  const MapItem* known = map_find(&call->addresses, storage.ptr);
  return known ? known->value : constant_address(call->host, &call->f, storage);
}

static HostTensor describe(Call* call, Value tensor) {
  return host_tensor(&call->values, tensor, address_in(call, tensor));
}

static void hold(Scope* scope, Value storage) {
  PUSH(scope->references,
       (Reference){storage, last_use(storage, scope->block)});
}

static void hold_at(Scope* scope, Value storage, Value address) {
  map_value(&scope->call->addresses, storage, address);
  hold(scope, storage);
}

static bool holds(const Scope* scope, Value tensor) {
  Value storage = storage_of(tensor);
  for (int i = 0; i < scope->references.count; i++) {
    if (same_value(scope->references.items[i].storage, storage)) return true;
  }
  return false;
}

// Takes out of the scope the references that `op` is the last to use, or that
// nothing uses. The caller frees the items.
static ValueArray take_dead(Scope* scope, Op op, bool nested_too) {
  ValueArray dead = {0};
  int kept = 0;
  for (int i = 0; i < scope->references.count; i++) {
    Reference reference = scope->references.items[i];
    LastUse last = reference.last;
    if (!last.op.ptr ||
        (same_op(last.op, op) && (nested_too || !last.is_nested))) {
      PUSH(dead, reference.storage);
    } else {
      scope->references.items[kept++] = reference;
    }
  }
  scope->references.count = kept;
  return dead;
}

static void release_dead(Scope* scope, Op op, bool nested_too) {
  Call* call = scope->call;
  ValueArray dead = take_dead(scope, op, nested_too);
  for (int i = 0; i < dead.count; i++) {
    CALL_RUNTIME(&call->f, release, address_in(call, dead.items[i]));
  }
  free(dead.items);
}

// Null for what is not in the arena.
static Value arena_address(Call* call, const void* key) {
  const MapItem* offset = map_find(&call->plan.arena_offset, key);
  return offset ? add_const(&call->f.b, call->arena, offset->number)
                : (Value){0};
}

static Value counted_memory(Scope* scope, Op op, int index, Value bytes) {
  Call* call = scope->call;
  HostFunction* f = &call->f;
  const MapItem* output =
      map_find(&call->plan.output_number, result(op, index).ptr);
  if (output && output->number < call->outputs.result_count) {
    return ASK_RUNTIME(f, reserve_result, host_int(f, output->number), bytes);
  }
  int donor = donor_operand(op, index);
  if (donor >= 0 && holds(scope, operand(op, donor)) && dies_at(op, donor)) {
    return ASK_RUNTIME(f, claim, address_in(call, operand(op, donor)), bytes,
                       host_int(f, 1));
  }
  if (!output) return ASK_RUNTIME(f, allocate, bytes);
  // The argument's own memory, if its old contents are done with by now.
  int updated = in_place_argument(
      call->function, call->outputs.positions.items[output->number]);
  return ASK_RUNTIME(
      f, claim, address_in(call, argument(body_of(call->function), updated)),
      bytes, host_int(f, 0));
}

// Finds memory for a result of a launch or tensor.empty.
static Value place_result(Scope* scope, Op op, int index) {
  Call* call = scope->call;
  Value made = result(op, index);
  Value address = arena_address(call, made.ptr);
  if (address.ptr) {
    map_value(&call->addresses, made, address);
    return address;
  }
  Value bytes = bytes_of(&call->values, made);
  address = counted_memory(scope, op, index, bytes);
  hold_at(scope, made, address);
  int updated = updated_operand(op, index);
  if (updated >= 0) {
    CALL_RUNTIME(&call->f, copy, address,
                 address_in(call, operand(op, updated)), bytes);
  }
  return address;
}

static void compile_launch(Scope* scope, Op launch) {
  Call* call = scope->call;
  HostFunction* f = &call->f;
  define_result_extents(&call->values, launch);
  if (runs_in_prepare(launch)) return;
  ValueArray words = {0};
  for (int i = 0; i < operand_count(launch); i++) {
    Value value = operand(launch, i);
    PUSH(words, is_tensor(value) ? address_in(call, value)
                                 : scalar_word(&call->values, value));
  }
  for (int i = 0; i < result_count(launch); i++) {
    PUSH(words, place_result(scope, launch, i));
  }
  LaunchSize size = size_launch(call->host, f, launch, VALUES_IN(words));
  Value workspace = arena_address(call, launch.ptr);
  bool allocates = size.workspace_bytes.ptr && !workspace.ptr;
  if (allocates) workspace = ASK_RUNTIME(f, allocate, size.workspace_bytes);
  if (workspace.ptr) PUSH(words, workspace);
  start_launch(call->host, f, launch, &size, &words);
  if (allocates) CALL_RUNTIME(f, release, workspace);
  free(words.items);
}

// Across regions, a tensor travels as its address and its dynamic extents.
static void append_words(Call* call, Value value, ValueArray* words) {
  if (!is_tensor(value)) {
    PUSH(*words, mapped_value(&call->values.scalars, value));
    return;
  }
  PUSH(*words, address_in(call, value));
  append_dynamic_extents(&call->values, value, words);
}

// The caller frees the items of these two.
static TypeArray word_types(const Call* call, ValueArray values) {
  TypeArray types = {0};
  for (int i = 0; i < values.count; i++) {
    Type type = type_of(values.items[i]);
    bool travels = is_tensor(values.items[i]);
    for (int j = 0; j <= dynamic_extent_count(type); j++) {
      PUSH(types, travels ? int_type(&call->f.b, 64) : type);
    }
  }
  return types;
}

static ValueArray send_operands(Call* call, Op op) {
  ValueArray words = {0};
  for (int i = 0; i < operand_count(op); i++) {
    Value value = operand(op, i);
    append_words(call, value, &words);
    if (is_tensor(value)) {
      CALL_RUNTIME(&call->f, retain, address_in(call, value));
    }
  }
  return words;
}

static void receive(Scope* scope, Values values, const Value* words) {
  HostValues* known = &scope->call->values;
  for (int i = 0; i < values.count; i++) {
    Value value = values.items[i];
    if (is_tensor(value)) {
      hold_at(scope, value, words[0]);
      define_dynamic_extents(known, value, words + 1);
    } else {
      map_value(&known->scalars, value, words[0]);
    }
    words += 1 + dynamic_extent_count(type_of(value));
  }
}

// `inherited` are references that the region takes over.
static void compile_region(Call* call, Op op, Op copy, int region,
                           Values inherited) {
  MlirBlock block = mlirRegionGetFirstBlock(mlirOperationGetRegion(op, region));
  ValueArray arguments = block.ptr ? arguments_of(block) : (ValueArray){0};
  TypeArray types = word_types(call, arguments);
  Builder outside = call->f.b;
  call->f.b = add_block(copy, region, TYPES_IN(types));
  Scope scope = {.call = call, .block = block};
  for (int i = 0; i < inherited.count; i++) hold(&scope, inherited.items[i]);
  ValueArray words = arguments_of(call->f.b.block);
  receive(&scope, VALUES_IN(arguments), words.items);
  release_dead(&scope, (Op){0}, true);
  if (block.ptr) {
    compile_block(&scope);
  } else {
    BUILD(&call->f.b, "scf.yield");
  }
  call->f.b = outside;
  free(scope.references.items);
  free(words.items);
  free(types.items);
  free(arguments.items);
}

// Any op of scf, the terminators too. Only one branch of an scf.if runs, once,
// so each takes over the references that die there.
static void compile_control(Scope* scope, Op op) {
  Call* call = scope->call;
  ValueArray operands = send_operands(call, op);
  release_dead(scope, op, false);
  ValueArray inherited =
      op_is(op, "scf.if") ? take_dead(scope, op, true) : (ValueArray){0};
  ValueArray results = results_of(op);
  TypeArray types = word_types(call, results);
  int regions = (int)mlirOperationGetNumRegions(op);
  Op copy = BUILD(&call->f.b, op_name(op), .operands = VALUES_IN(operands),
                  .results = TYPES_IN(types), .regions = regions,
                  .attrs = ATTRS({"unsignedCmp", get_attr(op, "unsignedCmp")}));
  for (int i = 0; i < regions; i++) {
    compile_region(call, op, copy, i, VALUES_IN(inherited));
  }
  ValueArray words = results_of(copy);
  receive(scope, VALUES_IN(results), words.items);
  free(words.items);
  free(types.items);
  free(results.items);
  free(inherited.items);
  free(operands.items);
}

static void compile_select(Scope* scope, Op select) {
  Call* call = scope->call;
  ValueArray words = {0};
  for (int i = 0; i < operand_count(select); i++) {
    append_words(call, operand(select, i), &words);
  }
  Value chosen[1 + MAX_DIMS] = {0};
  int count = words.count / 2;
  for (int i = 0; i < count; i++) {
    chosen[i] = choose(&call->f.b, words.items[0], words.items[1 + i],
                       words.items[1 + count + i]);
  }
  CALL_RUNTIME(&call->f, retain, chosen[0]);
  receive(scope, VALUES(result(select, 0)), chosen);
  free(words.items);
}

static void compile_return(Call* call, Op end) {
  int count = call->outputs.positions.count;
  HostTensor* outputs = NEW(HostTensor, count);
  for (int i = 0; i < count; i++) {
    outputs[i] = describe(call, operand(end, call->outputs.positions.items[i]));
  }
  if (count > 0) call_deliver(&call->f, count, outputs);
  end_host_function(&call->f);
  free(outputs);
}

// A constant tensor needs no code.
static void compile_op(Scope* scope, Op op) {
  Call* call = scope->call;
  HostValues* values = &call->values;
  if (is_host_arithmetic(op)) {
    clone_op(&call->f.b, op, &values->scalars);
  } else if (op_is(op, "tc.launch")) {
    compile_launch(scope, op);
  } else if (op_in_dialect(op, "scf")) {
    compile_control(scope, op);
  } else if (only_reshapes(op) || op_is(op, "tc.opaque")) {
    define_extents_of(values, op);
  } else if (op_is(op, "tensor.empty")) {
    define_extents_of(values, op);
    place_result(scope, op, 0);
  } else if (op_is(op, "arith.select")) {
    compile_select(scope, op);
  } else if (op_is(op, "tensor.dim")) {
    compile_dim(values, op);
  } else if (op_is(op, "tensor.extract")) {
    compile_extract(values, op, address_in(call, operand(op, 0)));
  } else if (op_is(op, "tc.require")) {
    if (map_find(&scope->required, operand(op, 0).ptr)) return;
    map_insert(&scope->required, operand(op, 0).ptr);
    compile_require(values, op);
  } else if (op_is(op, "tc.check")) {
    HostTensor got = describe(call, operand(op, 0));
    HostTensor want = describe(call, operand(op, 1));
    call_check(&call->f, op, &got, &want);
  } else if (op_is(op, "ml_program.global_load")) {
    hold_at(scope, result(op, 0), load_global(call->host, values, op));
  } else if (op_is(op, "ml_program.global_store")) {
    store_global(call->host, values, op, address_in(call, operand(op, 0)));
  }
}

static void abandon_globals(HostFunction* f, AbandonmentArray all, Op after) {
  for (int i = 0; i < all.count; i++) {
    if (!same_op(all.items[i].after, after)) continue;
    CALL_RUNTIME(f, abandon_global, host_int(f, all.items[i].global));
  }
}

static void compile_block(Scope* scope) {
  Call* call = scope->call;
  AbandonmentArray abandonments = find_abandonments(call->host, scope->block);
  abandon_globals(&call->f, abandonments, (Op){0});
  FOR_EACH_OP(op, scope->block) {
    call->f.b.loc = location_of(op);
    // The runtime drops the references that are left at the end.
    if (op_is(op, "func.return")) {
      compile_return(call, op);
      break;
    }
    compile_op(scope, op);
    release_dead(scope, op, true);
    abandon_globals(&call->f, abandonments, op);
    keep_block_short(&call->f);
  }
  free(abandonments.items);
  map_free(&scope->required);
}

static void receive_arguments(Scope* scope) {
  Call* call = scope->call;
  for (int i = 0; i < argument_count(scope->block); i++) {
    Value tensor = argument(scope->block, i);
    map_value(&call->addresses, tensor,
              define_from_record(&call->values, tensor,
                                 argument_record(&call->f, i)));
  }
  const Outputs* outputs = &call->outputs;
  for (int i = outputs->result_count; i < outputs->positions.count; i++) {
    int updated =
        in_place_argument(call->function, outputs->positions.items[i]);
    hold(scope, argument(scope->block, updated));
  }
  release_dead(scope, (Op){0}, true);
}

void build_call(Host* host, Op function, const char* name) {
  Call call = {.host = host,
               .function = function,
               .outputs = outputs_of(function),
               .f = begin_host_function(&host->module, name, true)};
  call.values.f = &call.f;
  call.plan = plan_memory(host, function, &call.outputs);
  if (call.plan.arena_bytes >= 0) {
    call.arena =
        ASK_RUNTIME(&call.f, arena, host_int(&call.f, call.plan.arena_bytes));
  }
  Scope scope = {.call = &call, .block = body_of(function)};
  receive_arguments(&scope);
  compile_block(&scope);
  free(scope.references.items);
  free(call.outputs.positions.items);
  map_free(&call.plan.arena_offset);
  map_free(&call.plan.output_number);
  map_free(&call.addresses);
  free_host_values(&call.values);
}

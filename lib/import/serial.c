// A nest of loops that only moves single elements becomes one tc.serial, and so
// one kernel, where the host would launch one for each element. That updates
// its tensors in place, so nothing may read one after an insertion into it.
#include "import/regions.h"

typedef struct {
  ValueArray
      initial;  // of each buffer: a tensor, or a tensor.empty in the nest
  PointerMap numbers;  // of the buffer that holds each tensor made in the nest
  Value* current;      // what each buffer holds at the op being followed
} Buffers;

static bool is_scf_op(Op op) { return is_loop(op) || op_is(op, "scf.if"); }

static bool has_supported_types(Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    if (!is_supported_type(type_of(operand(op, i)))) return false;
  }
  return result_count(op) == 0 || is_supported_type(type_of(result(op, 0)));
}

static bool is_extent_query(Op op) {
  int64_t dim = 0;
  return op_is(op, "tensor.dim") && match_int(operand(op, 1), &dim) &&
         dim >= 0 && dim < shape_of(type_of(operand(op, 0))).rank;
}

static bool moves_only_elements(Op loop) {
  OpArray ops = collect_ops(loop, NULL);
  bool ok = has_supported_types(loop);
  bool moves = false;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    moves |= op_is(op, "tensor.insert") || op_is(op, "tensor.extract");
    ok = has_supported_types(op) &&
         (is_scalar_op(op) || op_in_dialect(op, "scf") || is_extent_query(op) ||
          op_is(op, "tensor.insert") || op_is(op, "cf.assert") ||
          (op_is(op, "tensor.empty") && operand_count(op) == 0));
  }
  free(ops.items);
  return ok && moves;
}

// Following the buffers.

// -1 for a tensor from outside the nest.
static int buffer_of(const Buffers* buffers, Value tensor) {
  const MapItem* found = map_find(&buffers->numbers, tensor.ptr);
  return found ? (int)found->number : -1;
}

static bool is_current(const Buffers* buffers, Value tensor) {
  int buffer = buffer_of(buffers, tensor);
  return buffer >= 0 && same_value(buffers->current[buffer], tensor);
}

static void hold(Buffers* buffers, int buffer, Value tensor) {
  map_insert(&buffers->numbers, tensor.ptr)->number = buffer;
  buffers->current[buffer] = tensor;
}

// The buffer of each operand of an op, or -1 for a scalar. What the op passes
// on are the last of them.
typedef ARRAY(int) Passed;

// Frees `receivers`.
static void receive(Buffers* buffers, ValueArray receivers, Passed passed) {
  for (int i = receivers.count, j = passed.count; i-- > 0 && j-- > 0;) {
    if (is_tensor(receivers.items[i]))
      hold(buffers, passed.items[j], receivers.items[i]);
  }
  free(receivers.items);
}

static bool pass_on(const Buffers* buffers, Op op, Passed* out) {
  for (int i = 0; i < operand_count(op); i++) {
    Value value = operand(op, i);
    if (is_tensor(value) && !is_current(buffers, value)) return false;
    PUSH(*out, buffer_of(buffers, value));
  }
  return true;
}

static bool same_buffers(Passed x, Passed y) {
  for (int i = x.count, j = y.count; i-- > 0 && j-- > 0;) {
    if (x.items[i] != y.items[j]) return false;
  }
  return true;
}

// Whatever a block changed, it must pass on.
static bool passes_all_changes(const Buffers* buffers, const Value* before,
                               Passed passed) {
  for (int buffer = 0; buffer < buffers->initial.count; buffer++) {
    bool ok = !before[buffer].ptr ||
              same_value(before[buffer], buffers->current[buffer]);
    for (int i = 0; i < passed.count; i++) ok |= passed.items[i] == buffer;
    if (!ok) return false;
  }
  return true;
}

static bool follow_block(Buffers* buffers, MlirBlock block);

static bool follow_regions(Buffers* buffers, Op op, Passed entering) {
  size_t bytes = buffers->initial.count * sizeof(Value);
  Value* before = memcpy(allocate(1, bytes), buffers->current, bytes);
  Passed leaving[2] = {0};
  bool ok = true;
  for (int r = 0; ok && r < region_count(op) && region_block(op, r).ptr; r++) {
    MlirBlock block = region_block(op, r);
    Passed from = r == 0 ? entering : leaving[0];
    receive(buffers, arguments_of(block), from);
    Op last = mlirBlockGetTerminator(block);
    ok = follow_block(buffers, block) && pass_on(buffers, last, &leaving[r]) &&
         passes_all_changes(buffers, before, leaving[r]) &&
         (op_is(last, "scf.condition") ||
          same_buffers(leaving[r], is_loop(op) ? entering : leaving[0]));
    memcpy(buffers->current, before, bytes);
  }
  if (ok) receive(buffers, results_of(op), leaving[0]);
  free(leaving[0].items);
  free(leaving[1].items);
  free(before);
  return ok;
}

static bool follow_op(Buffers* buffers, Op op) {
  if (op_is(op, "tensor.extract")) {
    return buffer_of(buffers, operand(op, 0)) < 0 ||
           is_current(buffers, operand(op, 0));
  }
  if (op_is(op, "tensor.empty")) {
    hold(buffers, buffer_of(buffers, result(op, 0)), result(op, 0));
  } else if (op_is(op, "tensor.insert")) {
    if (!is_current(buffers, operand(op, 1))) return false;
    hold(buffers, buffer_of(buffers, operand(op, 1)), result(op, 0));
  } else if (is_scf_op(op)) {
    Passed entering = {0};
    bool ok = pass_on(buffers, op, &entering) &&
              follow_regions(buffers, op, entering);
    free(entering.items);
    return ok;
  }
  return true;
}

static bool follow_block(Buffers* buffers, MlirBlock block) {
  FOR_EACH_OP(op, block) {
    if (!follow_op(buffers, op)) return false;
  }
  return true;
}

// False where the nest needs two values of a tensor at once.
static bool find_buffers(Op loop, Buffers* out) {
  *out = (Buffers){0};
  Passed entering = {0};
  for (int i = 0; i < operand_count(loop); i++) {
    PUSH(entering, is_tensor(operand(loop, i)) ? out->initial.count : -1);
    if (is_tensor(operand(loop, i))) PUSH(out->initial, operand(loop, i));
  }
  OpArray locals = collect_ops(loop, "tensor.empty");
  for (int i = 0; i < locals.count; i++) {
    Value local = result(locals.items[i], 0);
    map_insert(&out->numbers, local.ptr)->number = out->initial.count;
    PUSH(out->initial, local);
  }
  free(locals.items);
  out->current = NEW(Value, out->initial.count);
  bool ok = follow_regions(out, loop, entering);
  free(entering.items);
  return ok;
}

static void free_buffers(Buffers* buffers) {
  free(buffers->initial.items);
  free(buffers->current);
  map_free(&buffers->numbers);
}

// Rewriting.

typedef struct {
  Buffers buffers;
  Builder outside;
  ValueArray
      tensors;  // the operands: those only read, the buffers, the scalars
  int first_buffer;
  PointerMap inputs;  // positions in `tensors`
  MlirBlock body;
} Serial;

static int position_of(const Serial* s, Value tensor) {
  int buffer = buffer_of(&s->buffers, tensor);
  return buffer >= 0 ? s->first_buffer + buffer
                     : (int)map_find(&s->inputs, tensor.ptr)->number;
}

static Value extent_in(Serial* s, Value tensor, int dim) {
  return extent_of(&s->outside, s->tensors.items[position_of(s, tensor)], dim);
}

// As elsewhere, indices are clamped and an empty tensor gives 0.
static void convert_extract(Serial* s, Op op) {
  Builder b = builder_before(op);
  ValueArray operands = operands_of(op);
  Value exists = {0};
  for (int dim = 0; dim < operands.count - 1; dim++) {
    Value extent = extent_in(s, operand(op, 0), dim);
    Value* index = &operands.items[1 + dim];
    *index = binary(&b, "arith.minsi", *index, add_const(&b, extent, -1));
    *index = binary(&b, "arith.maxsi", *index, zero(&b, index_type(&b)));
    int64_t known = 0;
    if (match_int(extent, &known) && known > 0) continue;
    exists = both(&b, exists, compare_const(&b, GREATER, extent, 0));
  }
  operands.items[0] = argument(s->body, position_of(s, operand(op, 0)));
  Type type = type_of(result(op, 0));
  Builder otherwise;
  Op branch =
      exists.ptr ? build_if(&b, exists, TYPES(type), &b, &otherwise) : (Op){0};
  Value element =
      BUILD_VALUE(&b, type, "memref.load", .operands = VALUES_IN(operands));
  if (branch.ptr) {
    BUILD(&b, "scf.yield", .operands = VALUES(element));
    BUILD(&otherwise, "scf.yield", .operands = VALUES(zero(&otherwise, type)));
  }
  replace_op(op, branch.ptr ? result(branch, 0) : element);
  free(operands.items);
}

// As elsewhere, an element out of range is dropped. The op is left.
static void convert_insert(Serial* s, Op op) {
  Builder b = builder_before(op);
  ValueArray operands = operands_of(op);
  Value inside = {0};
  for (int dim = 0; dim < operands.count - 2; dim++) {
    Value index = operands.items[2 + dim];
    inside = both(&b, inside, compare_const(&b, GREATER_EQUAL, index, 0));
    inside = both(&b, inside,
                  compare(&b, LESS, index, extent_in(s, operand(op, 1), dim)));
  }
  operands.items[1] = argument(s->body, position_of(s, operand(op, 1)));
  Branch branch = begin_if(&b, inside);
  BUILD(&b, "memref.store", .operands = VALUES_IN(operands));
  end_if(&b, &branch);
  free(operands.items);
}

static ValueArray only_scalars(ValueArray values) {
  int kept = 0;
  for (int i = 0; i < values.count; i++) {
    if (!is_tensor(values.items[i])) values.items[kept++] = values.items[i];
  }
  values.count = kept;
  return values;
}

// Nothing uses the tensors that `op` carried any more.
static void drop_carried_tensors(Op op) {
  for (int r = 0; r < region_count(op) && region_block(op, r).ptr; r++) {
    MlirBlock block = region_block(op, r);
    for (int i = argument_count(block) - 1; i >= 0; i--) {
      if (is_tensor(argument(block, i))) mlirBlockEraseArgument(block, i);
    }
  }
  ValueArray operands = operands_of(op);
  ValueArray results = only_scalars(results_of(op));
  TypeArray types = types_of(VALUES_IN(results));
  Op narrower = rebuild_op(op, VALUES_IN(operands), TYPES_IN(types));
  for (int i = 0; i < results.count; i++) {
    mlirValueReplaceAllUsesOfWith(results.items[i], result(narrower, i));
  }
  mlirOperationDestroy(op);
  free(operands.items);
  free(results.items);
  free(types.items);
}

static void convert_body(Serial* s, Op serial) {
  OpArray ops = collect_ops(serial, NULL);
  OpArray insertions = {0};
  OpArray carriers = {0};
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    int64_t dim = 0;
    if (op_is(op, "tensor.extract")) {
      convert_extract(s, op);
    } else if (op_is(op, "tensor.dim") && match_int(operand(op, 1), &dim)) {
      replace_op(op, extent_in(s, operand(op, 0), (int)dim));
    } else if (op_is(op, "tensor.insert")) {
      convert_insert(s, op);
      PUSH(insertions, op);
    } else if (op_in_dialect(op, "scf")) {
      ValueArray scalars = only_scalars(operands_of(op));
      mlirOperationSetOperands(op, scalars.count, scalars.items);
      free(scalars.items);
      if (is_scf_op(op)) PUSH(carriers, op);
    }
  }
  for (int i = insertions.count - 1; i >= 0; i--) {
    mlirOperationDestroy(insertions.items[i]);
  }
  for (int i = 0; i < carriers.count; i++) {
    drop_carried_tensors(carriers.items[i]);
  }
  free(ops.items);
  free(insertions.items);
  free(carriers.items);
}

static void list_operands(Serial* s, Op loop) {
  OpArray ops = collect_ops(loop, NULL);
  for (int i = 0; i < ops.count; i++) {
    Op op = ops.items[i];
    if (op_is(op, "tensor.empty")) mlirOperationMoveBefore(op, loop);
    if (!op_is(op, "tensor.extract") && !op_is(op, "tensor.dim")) continue;
    Value source = operand(op, 0);
    if (buffer_of(&s->buffers, source) >= 0 ||
        map_find(&s->inputs, source.ptr)) {
      continue;
    }
    map_insert(&s->inputs, source.ptr)->number = s->tensors.count;
    PUSH(s->tensors, source);
  }
  free(ops.items);
  s->first_buffer = s->tensors.count;
  for (int i = 0; i < s->buffers.initial.count; i++) {
    PUSH(s->tensors, s->buffers.initial.items[i]);
  }
  for (int i = 0; i < result_count(loop); i++) {
    Value scalar = result(loop, i);
    if (is_tensor(scalar) || !has_uses(scalar)) continue;
    PUSH(s->tensors,
         empty_tensor(&s->outside, tensor_type((Shape){0}, type_of(scalar))));
  }
}

static Op build_serial(Serial* s) {
  TypeArray types = types_of(VALUES_IN(s->tensors));
  Op serial = BUILD(
      &s->outside, "tc.serial", .operands = VALUES_IN(s->tensors),
      .results = {types.count - s->first_buffer, types.items + s->first_buffer},
      .regions = 1);
  for (int i = 0; i < types.count; i++) {
    types.items[i] = memref_for(types.items[i]);
  }
  s->body = add_block(serial, 0, TYPES_IN(types)).block;
  free(types.items);
  return serial;
}

static void replace_loop(Op loop) {
  Serial s = {.outside = builder_before(loop)};
  find_buffers(loop, &s.buffers);
  list_operands(&s, loop);
  Op serial = build_serial(&s);
  Builder inside = builder_at_end(s.body, location_of(loop));
  mlirOperationRemoveFromParent(loop);
  insert_op(&inside, loop);
  s.outside.before = serial;
  Builder after = builder_before(mlirOperationGetNextInBlock(serial));
  for (int i = 0, next = s.buffers.initial.count; i < result_count(loop); i++) {
    Value value = result(loop, i);
    if (is_tensor(value)) {
      mlirValueReplaceAllUsesOfWith(
          value, result(serial, buffer_of(&s.buffers, value)));
    } else if (has_uses(value)) {
      mlirValueReplaceAllUsesOfWith(
          value, BUILD_VALUE(&after, type_of(value), "tensor.extract",
                             .operands = VALUES(result(serial, next))));
      BUILD(
          &inside, "memref.store",
          .operands = VALUES(value, argument(s.body, s.first_buffer + next++)));
    }
  }
  BUILD(&inside, "tc.yield");
  convert_body(&s, serial);
  if (result_count(serial) == 0) mlirOperationDestroy(serial);
  free_buffers(&s.buffers);
  free(s.tensors.items);
  map_free(&s.inputs);
}

// Returns the loop, which now has a result for each assert.
static Op move_asserts_after(Op loop) {
  OpArray asserts = collect_ops(loop, "cf.assert");
  Op outer = parent_op(loop);
  Op next = mlirOperationGetNextInBlock(loop);
  for (int i = 0; i < asserts.count; i++) {
    Value holds = lift_condition(asserts.items[i], outer);
    mlirOperationSetOperand(asserts.items[i], 0, holds);
    mlirOperationMoveBefore(asserts.items[i], next);
    loop = defining_op(holds);
  }
  free(asserts.items);
  return loop;
}

static bool can_be_serial(Op loop) {
  if (!moves_only_elements(loop)) return false;
  Buffers buffers;
  bool ok = find_buffers(loop, &buffers);
  free_buffers(&buffers);
  return ok;
}

static void serialize_block(MlirBlock block) {
  FOR_EACH_OP(op, block) {
    if (is_loop(op) && can_be_serial(op)) {
      replace_loop(move_asserts_after(op));
      continue;
    }
    for (int r = 0; is_scf_op(op) && r < region_count(op); r++) {
      if (region_block(op, r).ptr) serialize_block(region_block(op, r));
    }
  }
}

void serialize_scalar_loops(Op function) { serialize_block(body_of(function)); }

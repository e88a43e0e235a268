#include "emit/order.h"

#include "emit/lanes.h"
#include "emit/shuffles.h"
#include "passes.h"

// Enough work to be worth handing to another thread.
enum { CPU_TASK_ELEMENTS = 1 << 14, GPU_BLOCK_SIZE = 256 };

Rows rows_along(Value tensor, int axis) {
  Sizes sizes = sizes_of(type_of(tensor));
  Rows rows = {known_size(1), sizes.dims[axis], known_size(1)};
  for (int dim = 0; dim < sizes.rank; dim++) {
    if (dim != axis) rows.count = size_times(rows.count, sizes.dims[dim]);
    if (dim > axis) rows.stride = size_times(rows.stride, sizes.dims[dim]);
  }
  return rows;
}

Value row_start(Emitter* e, const Rows* rows, Value row) {
  Builder* b = &e->b;
  Value column = take_dynamic_digit(b, &row, size_value(e, rows->stride));
  Value plane = size_value(e, size_times(rows->length, rows->stride));
  return add(b, mul(b, row, plane), column);
}

Value offset_in(Emitter* e, const Sizes* sizes, const Value* at) {
  Value offset = index_constant(e, 0);
  for (int dim = 0; dim < sizes->rank; dim++) {
    offset = add(&e->b, mul(&e->b, offset, size_value(e, sizes->dims[dim])),
                 at[dim]);
  }
  return offset;
}

static Type lanes_of(Type element, int lanes) {
  return lanes == 1 ? element : vector_type(lanes, element);
}

Value load_array(Builder* b, Type element, Value base, Value offset,
                 int lanes) {
  Type stored = storage_type(element);
  Value address = element_address(b, base, stored, offset);
  return convert(
      b, load(b, lanes_of(stored, lanes), address, element_bytes(stored)),
      element);
}

void store_array(Builder* b, Value base, Value offset, Value elements) {
  Type stored = storage_type(type_of(elements));
  store(b, to_storage(b, elements), element_address(b, base, stored, offset),
        element_bytes(stored));
}

// Null for a tensor.empty.
static Value memory_of(const Emitter* e, Value tensor) {
  if (is_order_op(defining_op(tensor))) {
    return address_of(
        e, result(e->kernel, (int)mlirOpResultGetResultNumber(tensor)));
  }
  return mlirValueIsABlockArgument(tensor) ? address_of(e, tensor) : (Value){0};
}

Value load_elements(Emitter* e, Value tensor, Value offset, int lanes) {
  Type element = element_of(type_of(tensor));
  Value base = memory_of(e, tensor);
  return base.ptr ? load_array(&e->b, element, base, offset, lanes)
                  : zero(&e->b, lanes_of(element, lanes));
}

void store_elements(Emitter* e, Value tensor, Value offset, Value elements) {
  store_array(&e->b, memory_of(e, tensor), offset, elements);
}

typedef struct {
  Emitter* e;
  PointerMap values;
  int lanes;
} Application;

// What the region does not make itself is a constant or a kernel's scalar.
static Value applied_value(Application* a, Value scalar) {
  if (!map_find(&a->values, scalar.ptr)) {
    Builder* b = &a->e->b;
    Attr known = constant_attr(scalar);
    Value made = known.ptr ? constant(b, known) : address_of(a->e, scalar);
    map_value(&a->values, scalar,
              a->lanes == 1 ? made : splat(b, made, a->lanes));
  }
  return mapped_value(&a->values, scalar);
}

// Import has clamped the indices.
static Value apply_extract(Application* a, Op extract) {
  Builder* b = &a->e->b;
  Value tensor = operand(extract, 0);
  Sizes sizes = sizes_of(type_of(tensor));
  Value elements[MAX_LANES];
  for (int lane = 0; lane < a->lanes; lane++) {
    Value at[MAX_DIMS];
    for (int dim = 0; dim < sizes.rank; dim++) {
      Value index = applied_value(a, operand(extract, 1 + dim));
      at[dim] = convert(b, a->lanes == 1 ? index : extract_lane(b, index, lane),
                        a->e->index);
    }
    elements[lane] =
        load_elements(a->e, tensor, offset_in(a->e, &sizes, at), 1);
  }
  return a->lanes == 1 ? elements[0]
                       : from_lanes(b, (Values){a->lanes, elements});
}

static void apply_op(Application* a, Op op) {
  if (op_is(op, "tensor.extract")) {
    map_value(&a->values, result(op, 0), apply_extract(a, op));
    return;
  }
  for (int i = 0; i < operand_count(op); i++) applied_value(a, operand(op, i));
  Op copy = clone_op(&a->e->b, op, &a->values);
  for (int i = 0; i < result_count(copy); i++) {
    mlirValueSetType(result(copy, i),
                     lanes_of(type_of(result(op, i)), a->lanes));
  }
}

void apply_region(Emitter* e, Op op, const Value* first, const Value* second,
                  Value* results) {
  MlirBlock block = body_of(op);
  Op yield = terminator_of(op);
  Application a = {.e = e, .lanes = 1};
  for (int i = 0; i < argument_count(block); i++) {
    Value given = (i % 2 ? second : first)[i / 2];
    if (!given.ptr) continue;
    map_value(&a.values, argument(block, i), given);
    a.lanes = (int)element_count(type_of(given));
  }
  FOR_EACH_OP(nested, block) {
    if (!same_op(nested, yield) && !op_is(nested, "arith.constant"))
      apply_op(&a, nested);
  }
  for (int i = 0; i < operand_count(yield); i++) {
    results[i] = applied_value(&a, operand(yield, i));
  }
  map_free(&a.values);
}

Strips strips(Value begin, Value end, int lanes) {
  return (Strips){.position = begin, .lanes = lanes, .end = end};
}

bool next_strips(Builder* b, Strips* s) {
  Value begin = s->position;
  if (s->whole_end.ptr) {
    end_for(b, &s->loop);
    if (s->lanes == 1) return false;
    s->lanes = 1;
    begin = s->whole_end;
  }
  s->whole_end = sub(b, s->end, mod_const(b, sub(b, s->end, begin), s->lanes));
  s->loop = begin_for_carrying(b, begin, s->whole_end, s->lanes,
                               s->carried_count, s->carried);
  s->position = s->loop.index;
  return true;
}

int vector_lanes(const Emitter* e, Type element) {
  return e->target.cpu->vector_bytes / element_bytes(element);
}

Loop begin_cpu_share(Emitter* e, Value count, Value work) {
  Builder* b = &e->b;
  Value share = max_const(
      b, divide(b, index_constant(e, CPU_TASK_ELEMENTS), max_const(b, work, 1)),
      1);
  e->tasks = divide(b, add(b, count, add_const(b, share, -1)), share);
  Value first = mul(b, e->task, share);
  return begin_for(b, first, minimum(b, add(b, first, share), count), 1);
}

Loop begin_block_share(Emitter* e, Value count, int64_t most_blocks) {
  e->tasks = min_const(&e->b, count, most_blocks);
  return begin_for(&e->b, e->task, count, most_blocks);
}

Loop begin_thread_share(Emitter* e, Value count) {
  Builder* b = &e->b;
  e->block_size = GPU_BLOCK_SIZE;
  e->tasks =
      min_const(b, ceil_div_const(b, count, GPU_BLOCK_SIZE), MOST_BLOCKS);
  return begin_for(b, add(b, mul_const(b, e->task, GPU_BLOCK_SIZE), e->thread),
                   count, (int64_t)MOST_BLOCKS * GPU_BLOCK_SIZE);
}

Value reserve_shared(Emitter* e, int64_t bytes) {
  Builder* b = &e->b;
  Value start = BUILD_VALUE(b, pointer_type(b->context, SHARED_MEMORY),
                            "tc.shared_memory");
  Value address = byte_address(b, start, e->shared_bytes);
  e->shared_bytes += round_up(bytes, 16);
  return address;
}

// Null where the region is anything but one such op and its tensor.empty ops.
static Op lone_order_op(Op kernel) {
  Op yield = terminator_of(kernel);
  Op op = operand_count(yield) > 0 ? defining_op(operand(yield, 0)) : (Op){0};
  bool fits = is_order_op(op) && has_hero(kernel, order_hero(op)) &&
              result_count(op) == operand_count(yield);
  for (int i = 0; fits && i < result_count(op); i++) {
    fits = same_value(operand(yield, i), result(op, i));
  }
  FOR_EACH_OP(other, body_of(kernel)) {
    fits &= same_op(other, op) || same_op(other, yield) ||
            op_is(other, "tensor.empty") ||
            (op_is(other, "arith.constant") && !is_tensor(result(other, 0)));
  }
  return fits ? op : (Op){0};
}

static bool emit_order_kernel(Emitter* e) {
  Op op = lone_order_op(e->kernel);
  if (!op.ptr) {
    return error_at(location_of(e->kernel),
                    "this kernel must hold one op, which its hero names");
  }
  if (!verify_order_op(op)) return false;
  if (size_is(total_size(type_of(operand(op, 0))), 0) ||
      size_is(total_size(type_of(result(op, 0))), 0)) {
    e->tasks = index_constant(e, 0);
    e->block_size = e->target.gpu ? 1 : 0;
  } else if (op_is(op, "tc.scan")) {
    emit_scan(e, op);
  } else if (op_is(op, "tc.scatter")) {
    emit_scatter(e, op);
  } else {
    (e->target.gpu ? emit_gpu_sort : emit_cpu_sort)(e, op);
  }
  return true;
}

static bool run(Op root, RunningPass* pass) {
  static const char* const heroes[] = {"scan", "sort", "top_k", "scatter"};
  for (int i = 0; i < COUNT_OF(heroes); i++) {
    if (!emit_kernels(root, pass, heroes[i], emit_order_kernel)) return false;
  }
  return true;
}

const PassDefinition emit_order_pass = {
    .name = "tc-emit-order",
    .summary = "Emit scans, sorts, top-k and scatters",
    .run = run,
    .dialects = EMITTER_DIALECTS};

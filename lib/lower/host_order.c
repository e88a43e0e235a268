// Orders the prepare step. While a weight is packed it is in memory twice, so
// the largest go first, when little else is there. Each chain of launches runs
// to its end before the next begins.
#include "lower/host_program.h"

typedef struct {
  Op launch;
  int64_t bytes;
  int position;
} Chain;

// Null where a weight or a scalar is read.
static Op source_of(Op launch, int index) {
  if (!is_tensor(operand(launch, index))) return (Op){0};
  Op source = defining_op(storage_of(operand(launch, index)));
  return source.ptr && runs_in_prepare(source) ? source : (Op){0};
}

static int64_t tensor_bytes(Value value) {
  bool has_size = is_tensor(value) && is_static(type_of(value));
  return has_size ? byte_size(type_of(value)) : 0;
}

// Gives each launch the size of the largest tensor that leads up to it or that
// it makes, and notes the launches that others read.
static void weigh(Op launch, PointerMap* largest, PointerMap* is_read) {
  int64_t bytes = 0;
  for (int i = 0; i < operand_count(launch); i++) {
    bytes = max64(bytes, tensor_bytes(operand(launch, i)));
    Op source = source_of(launch, i);
    if (!source.ptr) continue;
    bytes = max64(bytes, map_insert(largest, source.ptr)->number);
    map_insert(is_read, source.ptr);
  }
  for (int i = 0; i < result_count(launch); i++) {
    bytes = max64(bytes, tensor_bytes(result(launch, i)));
  }
  map_insert(largest, launch.ptr)->number = bytes;
}

static int largest_first(const void* left, const void* right) {
  const Chain* a = left;
  const Chain* b = right;
  if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
  return a->position - b->position;
}

// Appends `last` after whatever it needs. `visited` counts the operands that
// have been looked at, of each launch that has been reached.
static void append_chain(Op last, PointerMap* visited, OpArray* order) {
  OpArray path = {0};
  PUSH(path, last);
  while (path.count > 0) {
    Op launch = path.items[path.count - 1];
    int next = (int)map_insert(visited, launch.ptr)->number++;
    if (next == operand_count(launch)) {
      PUSH(*order, launch);
      path.count--;
      continue;
    }
    Op source = source_of(launch, next);
    if (source.ptr && !map_find(visited, source.ptr)) PUSH(path, source);
  }
  free(path.items);
}

OpArray order_prepare_launches(OpArray host_ops) {
  PointerMap largest = {0};
  PointerMap is_read = {0};
  for (int i = 0; i < host_ops.count; i++) {
    Op op = host_ops.items[i];
    if (runs_in_prepare(op)) weigh(op, &largest, &is_read);
  }
  Chain* chains = NEW(Chain, largest.count);
  int count = 0;
  for (int i = 0; i < host_ops.count; i++) {
    Op op = host_ops.items[i];
    if (!runs_in_prepare(op) || map_find(&is_read, op.ptr)) continue;
    chains[count++] = (Chain){op, map_find(&largest, op.ptr)->number, i};
  }
  qsort(chains, count, sizeof *chains, largest_first);
  OpArray order = {0};
  PointerMap visited = {0};
  for (int i = 0; i < count; i++) {
    append_chain(chains[i].launch, &visited, &order);
  }
  map_free(&visited);
  map_free(&is_read);
  map_free(&largest);
  free(chains);
  return order;
}

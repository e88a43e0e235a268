// Mutable globals, of which each context has its own.
#include "lower/host_program.h"

static bool is_zero_splat(Attr literal) {
  if (!mlirAttributeIsADenseElements(literal) ||
      !mlirDenseElementsAttrIsSplat(literal)) {
    return false;
  }
  const char* bytes = mlirDenseElementsAttrGetRawData(literal);
  for (int i = 0; i < element_bytes(mlirAttributeGetType(literal)); i++) {
    if (bytes[i]) return false;
  }
  return true;
}

Attr first_value(Op global) {
  Attr literal = get_attr(global, "value");
  bool is_given = literal.ptr && mlirAttributeIsAElements(literal);
  return is_given && !is_zero_splat(literal) ? literal : mlirAttributeGetNull();
}

// Without a literal, dynamic extents start at 0.
static Type first_type(Op global) {
  Attr literal = get_attr(global, "value");
  if (literal.ptr && mlirAttributeIsAElements(literal)) {
    return mlirAttributeGetType(literal);
  }
  Type type = mlirTypeAttrGetValue(get_attr(global, "type"));
  Shape shape = shape_of(type);
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = max64(shape.dims[i], 0);
  return tensor_type(shape, element_of(type));
}

void build_global_initializer(Host* host, const char* name) {
  HostFunction f = begin_host_function(&host->module, name, true);
  for (int i = 0; i < host->globals.count; i++) {
    Op global = host->globals.items[i];
    Type type = first_type(global);
    Shape shape = shape_of(type);
    HostTensor value = {.rank = shape.rank};
    value.address = first_value(global).ptr ? weight_address(host, &f, global)
                                            : host_int(&f, 0);
    for (int d = 0; d < shape.rank; d++) {
      value.extents[d] = host_int(&f, shape.dims[d]);
    }
    call_store_global(&f, i, &value, host_int(&f, byte_size(type)));
  }
  end_host_function(&f);
}

static int64_t global_of(const Host* host, Op access) {
  return symbol_number(&host->global_number, access, "global");
}

Value load_global(const Host* host, HostValues* values, Op load) {
  Value record = call_load_global(values->f, global_of(host, load));
  return define_from_record(values, result(load, 0), record);
}

void store_global(const Host* host, HostValues* values, Op store,
                  Value address) {
  Value tensor = operand(store, 0);
  HostTensor value = host_tensor(values, tensor, address);
  call_store_global(values->f, global_of(host, store), &value,
                    bytes_of(values, tensor));
}

// The ops of a block that last saw each global. A failed assert shows them all
// to the next call.
typedef struct {
  Op* last_access;
  Op last_assert;
} Observers;

static void observe(const Host* host, Observers* observers, Op op, Op outer) {
  if (op_is(op, "ml_program.global_load") ||
      op_is(op, "ml_program.global_store")) {
    observers->last_access[global_of(host, op)] = outer;
  } else if (op_is(op, "tc.require") && !get_attr(op, "about_shapes").ptr) {
    observers->last_assert = outer;
  }
}

static Op later_of(Op x, Op y) {
  return !x.ptr || (y.ptr && mlirOperationIsBeforeInBlock(x, y)) ? y : x;
}

AbandonmentArray find_abandonments(const Host* host, MlirBlock block) {
  AbandonmentArray found = {0};
  if (host->globals.count == 0) return found;
  Observers observers = {.last_access = NEW(Op, host->globals.count)};
  FOR_EACH_OP(op, block) {
    if (op_is(op, "ml_program.global_store")) {
      int64_t global = global_of(host, op);
      Op after = later_of(observers.last_access[global], observers.last_assert);
      PUSH(found, (Abandonment){after, global});
    }
    observe(host, &observers, op, op);
    OpArray nested = collect_ops(op, NULL);
    for (int i = 0; i < nested.count; i++) {
      observe(host, &observers, nested.items[i], op);
    }
    free(nested.items);
  }
  free(observers.last_access);
  return found;
}

// A global that nothing stores to becomes a constant. Any other becomes a
// mutable ml_program.global of a tensor.
#include <math.h>

#include "import/iree.h"
#include "import/regions.h"
#include "ir/parameters.h"

bool is_global(Op op) {
  return op_is(op, "util.global") || op_is(op, "ml_program.global");
}

static bool is_load(Op op) {
  return op_is(op, "util.global.load") || op_is(op, "ml_program.global_load") ||
         op_is(op, "ml_program.global_load_const");
}

static bool is_store(Op op) {
  return op_is(op, "util.global.store") || op_is(op, "ml_program.global_store");
}

// Null after an error.
static Op global_named_by(MlirSymbolTable symbols, Op op) {
  Attr symbol = get_attr(op, "global");
  MlirStringRef name = mlirAttributeIsASymbolRef(symbol)
                           ? mlirSymbolRefAttrGetRootReference(symbol)
                           : mlirStringAttrGetValue(symbol);
  Op global = mlirSymbolTableLookup(symbols, name);
  if (is_global(global)) return global;
  error_at(blame(op), "there is no global @%s", name.data);
  return (Op){0};
}

static bool inline_load(Op load, Op global) {
  if (!get_attr(global, "value").ptr) {
    return error_at(blame(global), "the global @%s has no value",
                    symbol_name(global));
  }
  Attr literal = literal_of(global);
  Builder b = builder_before(load);
  return literal.ptr &&
         replace_result(&b, load, 0, constant_or_fill(&b, literal));
}

// Null where the global gives neither a type nor a typed value.
static Type declared_type(Op global) {
  Attr type = get_attr(global, "type");
  if (type.ptr) return mlirTypeAttrGetValue(type);
  Attr value = get_attr(global, "value");
  return value.ptr && (is_literal(value) || mlirAttributeIsAOpaque(value))
             ? mlirAttributeGetType(value)
             : (Type){0};
}

static Type stored_type(Op global) {
  Type type = declared_type(global);
  return mlirTypeIsATensor(type) ? type : tensor_type((Shape){0}, type);
}

static bool check_access(Op op, Op global) {
  Type declared = declared_type(global);
  Type used = type_of(is_load(op) ? result(op, 0) : operand(op, 0));
  if (!declared.ptr) {
    return error_at(blame(global), "the global @%s has no type",
                    symbol_name(global));
  }
  if (!same_type(declared, used)) {
    return error_at(blame(op), "%s: @%s is %s, not %s", op_name(op),
                    symbol_name(global), type_name(declared).text,
                    type_name(used).text);
  }
  if (is_store(op) && !is_host_level(op)) {
    return error_at(blame(op), "'%s' is not supported inside '%s'", op_name(op),
                    op_name(host_ancestor(op)));
  }
  return check_type(blame(global), declared);
}

static bool convert_access(Op op, Op global) {
  if (!check_access(op, global)) return false;
  Builder b = builder_before(host_ancestor(op));
  b.loc = location_of(op);
  NamedAttr name = {
      "global",
      mlirFlatSymbolRefAttrGet(
          b.context, mlirStringAttrGetValue(get_attr(global, "sym_name")))};
  if (is_store(op)) {
    BUILD(&b, "ml_program.global_store",
          .operands = VALUES(as_tensor(&b, operand(op, 0))),
          .attrs = ATTRS(name));
    return true;
  }
  Value value = BUILD_VALUE(&b, stored_type(global), "ml_program.global_load",
                            .attrs = ATTRS(name));
  if (!is_tensor(result(op, 0))) {
    value = BUILD_VALUE(&b, type_of(result(op, 0)), "tensor.extract",
                        .operands = VALUES(value));
  }
  return replace_result(&b, op, 0, value);
}

Op build_mutable_global(Op old, Type type, Attr value) {
  Builder b = builder_before(old);
  return BUILD(
      &b, "ml_program.global",
      .attrs = ATTRS({"sym_name", get_attr(old, "sym_name")},
                     {"sym_visibility", string_attr(b.context, "private")},
                     {"is_mutable", mlirUnitAttrGet(b.context)},
                     {"type", mlirTypeAttrGet(type)}, {"value", value}));
}

static bool is_all_zeros(Attr value) {
  if (!mlirAttributeIsADenseElements(value) ||
      !mlirDenseElementsAttrIsSplat(value)) {
    return false;
  }
  Attr element = mlirDenseElementsAttrGetSplatValue(value);
  Type type = mlirAttributeGetType(element);
  if (mlirAttributeIsAInteger(element)) {
    return mlirAttributeEqual(element, mlirIntegerAttrGet(type, 0));
  }
  return mlirAttributeIsAFloat(element) &&
         mlirFloatAttrGetValueDouble(element) == 0 &&
         !signbit(mlirFloatAttrGetValueDouble(element));
}

static bool is_instance_of(Type known, Type type) {
  Shape actual = shape_of(known);
  Shape declared = shape_of(type);
  bool fits = actual.rank == declared.rank &&
              same_type(element_of(known), element_of(type));
  for (int dim = 0; fits && dim < actual.rank; dim++) {
    fits =
        declared.dims[dim] == DYNAMIC || declared.dims[dim] == actual.dims[dim];
  }
  return fits;
}

// Zeros are left out, so that they take no room in the module.
static bool declare_variable(Op global) {
  Type type = stored_type(global);
  Attr value = get_attr(global, "value");
  if (value.ptr) {
    value = literal_of(global);
    if (!value.ptr) return false;
    Parameter parameter;
    if (match_parameter(value, &parameter) && storage_bits(type) < 8) {
      return error_at(blame(global),
                      "a parameter of %s is not supported in a global that is "
                      "stored to; store it there in a util.initializer",
                      type_name(type).text);
    }
    if (!mlirTypeIsATensor(mlirAttributeGetType(value))) {
      value = mlirDenseElementsAttrSplatGet(
          tensor_type((Shape){0}, mlirAttributeGetType(value)), value);
    }
    if (!is_instance_of(mlirAttributeGetType(value), type)) {
      return error_at(blame(global),
                      "the global @%s is %s, but its value is %s",
                      symbol_name(global), type_name(type).text,
                      type_name(mlirAttributeGetType(value)).text);
    }
    bool is_implied =
        is_all_zeros(value) && same_type(mlirAttributeGetType(value), type);
    value = is_implied ? mlirAttributeGetNull() : signless_literal(value);
  }
  build_mutable_global(global, signless_type(type), value);
  return true;
}

// Puts the globals that are stored to in the set `variables`.
static bool convert_accesses(Op module, MlirSymbolTable symbols,
                             PointerMap* variables) {
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    if (!is_store(ops.items[i])) continue;
    Op global = global_named_by(symbols, ops.items[i]);
    ok = global.ptr != NULL;
    if (ok) map_insert(variables, global.ptr);
  }
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    if (!is_load(op) && !is_store(op)) continue;
    if (is_store(op) || is_used(op)) {
      Op global = global_named_by(symbols, op);
      ok = global.ptr &&
           (map_find(variables, global.ptr) ? convert_access(op, global)
                                            : inline_load(op, global));
    }
    if (ok) mlirOperationDestroy(op);
  }
  free(ops.items);
  return ok;
}

bool convert_globals(Op module) {
  MlirSymbolTable symbols = mlirSymbolTableCreate(module);
  PointerMap variables = {0};
  bool ok = convert_accesses(module, symbols, &variables);
  mlirSymbolTableDestroy(symbols);
  FOR_EACH_OP(op, body_of(module)) {
    if (!ok || !is_global(op)) continue;
    ok = !map_find(&variables, op.ptr) || declare_variable(op);
    mlirOperationDestroy(op);
  }
  map_free(&variables);
  return ok;
}

void return_in_place(Op function, Value target, Value contents) {
  MlirContext context = context_of(function);
  Op last = terminator_of(function);
  int count = operand_count(last);
  Attr old = get_attr(function, "res_attrs");
  Attr* entries = NEW(Attr, count + 1);
  for (int i = 0; i < count; i++) {
    entries[i] = old.ptr && i < mlirArrayAttrGetNumElements(old)
                     ? mlirArrayAttrGetElement(old, i)
                     : dictionary_attr(context, (NamedAttrs){0});
  }
  entries[count] = dictionary_attr(
      context,
      ATTRS({"tc.in_place",
             i64_attr(context, mlirBlockArgumentGetArgNumber(target))}));
  set_attr(function, "res_attrs",
           mlirArrayAttrGet(context, count + 1, entries));
  free(entries);
  append_operand(last, contents);
}

int64_t annotation_of(Op function, const char* list, int index,
                      const char* name) {
  Attr entries = get_attr(function, list);
  if (!entries.ptr || index >= mlirArrayAttrGetNumElements(entries)) return -1;
  return dictionary_int(mlirArrayAttrGetElement(entries, index), name, -1);
}

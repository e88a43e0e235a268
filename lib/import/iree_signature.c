// Recovers a function's tensor arguments and results from the handles of IREE's
// calling convention, and from the bindings of a dispatch function.
#include <fnmatch.h>

#include "import/decompose.h"
#include "import/iree.h"
#include "ir/control.h"
#include "ir/extents.h"

bool is_opaque(Type type, const char* text) {
  return mlirTypeIsAOpaque(type) &&
         string_is(mlirOpaqueTypeGetData(type), text);
}

// The calling convention.

static bool is_import(Op op) {
  return op_is(op, "hal.tensor.import") ||
         op_is(op, "iree_input.cast.buffer_view_to_tensor");
}

static bool is_export(Op op) {
  return op_is(op, "hal.tensor.export") ||
         op_is(op, "iree_input.cast.tensor_to_buffer_view");
}

// The type that the caller sees, where the program sees `tensor`.
static Type outer_type(Op op, Value tensor) {
  Attr encoding = get_attr(op, "encoding");
  return encoding.ptr ? mlirTypeAttrGetValue(encoding) : type_of(tensor);
}

static bool check_outer_type(Op op, Type type) {
  return check_type(blame(op), type) &&
         (mlirTypeIsATensor(type) ||
          error_at(blame(op), "%s: expected a tensor type", op_name(op)));
}

// The dynamic extents of `type`: those of `tensor` where the shapes are written
// alike, or else the one that makes the sizes equal. The caller frees the
// items.
static ValueArray implied_extents(Builder* b, Value tensor, Type type) {
  Shape from = shape_of(type_of(tensor));
  Shape to = shape_of(type);
  bool alike = from.rank == to.rank &&
               bit_width(type_of(tensor)) == bit_width(type) &&
               memcmp(from.dims, to.dims, to.rank * sizeof to.dims[0]) == 0;
  ValueArray extents = {0};
  int64_t known_bits = bit_width(type);
  for (int dim = 0; dim < to.rank; dim++) {
    if (to.dims[dim] != DYNAMIC) {
      known_bits *= max64(to.dims[dim], 1);
    } else if (alike) {
      PUSH(extents, extent_of(b, tensor, dim));
    }
  }
  if (!alike && !is_static(type)) {
    Extents all = extents_of(b, tensor);
    Value bits =
        mul_const(b, total_extent(b, &all), bit_width(type_of(tensor)));
    PUSH(extents, div_const(b, bits, known_bits));
  }
  return extents;
}

static Value as_type(Builder* b, Value tensor, Type type) {
  if (same_type(type_of(tensor), type)) return tensor;
  ValueArray extents = implied_extents(b, tensor, type);
  Value converted = reinterpret(b, tensor, type, VALUES_IN(extents));
  free(extents.items);
  return converted;
}

static bool has_offset(Op import) {
  int64_t offset = 0;
  return operand_count(import) > 1 &&
         (!match_int(operand(import, 1), &offset) || offset != 0);
}

// A handle that is imported at an offset holds more than one tensor.
static bool is_read_in_parts(Value handle) {
  FOR_EACH_USE(use, handle) {
    Op user = mlirOpOperandGetOwner(use);
    if (is_import(user) && has_offset(user)) return true;
  }
  return false;
}

static Value import_part(Builder* b, Op op, Value bytes) {
  Type type = type_of(result(op, 0));
  if (!check_static_type(blame(op), type)) return (Value){0};
  Value start = has_offset(op) ? operand(op, 1) : zero(b, index_type(b));
  Value size = extent_of(b, bytes, 0);
  Value fits =
      compare(b, LESS_EQUAL, start, add_const(b, size, -byte_size(type)));
  require_shapes(b, both(b, fits, compare_const(b, GREATER_EQUAL, start, 0)),
                 VALUES(start, size),
                 "%s at byte {} leaves a buffer of {} bytes",
                 type_name(type).text);
  Indexed part =
      begin_indexed(b, (Values){0},
                    tensor_type((Shape){1, {byte_size(type)}}, int_type(b, 8)));
  Value at = add(&part.body, start, part.at[0]);
  return as_type(b, end_indexed(&part, element_at(&part.body, bytes, &at)),
                 type);
}

// `divided` is the set of the handles that have become tensors of bytes.
static Value import_tensor(Builder* b, Op op, PointerMap* divided) {
  Value handle = operand(op, 0);
  Type outer = outer_type(op, result(op, 0));
  if (!is_tensor(handle) && defining_op(handle).ptr) {
    error_at(blame(op), "%s: the handle must be an argument", op_name(op));
    return (Value){0};
  }
  if (!check_outer_type(op, outer)) return (Value){0};
  Type bytes = tensor_type((Shape){1, {DYNAMIC}}, int_type(b, 8));
  if (is_read_in_parts(handle)) map_insert(divided, handle.ptr);
  bool is_part = map_find(divided, handle.ptr);
  if (!is_tensor(handle)) mlirValueSetType(handle, is_part ? bytes : outer);
  Value whole = as_type(b, handle, is_part ? bytes : type_of(result(op, 0)));
  return is_part && whole.ptr ? import_part(b, op, whole) : whole;
}

static Value export_tensor(Builder* b, Op op) {
  Value tensor = operand(op, 0);
  Type outer = outer_type(op, tensor);
  if (same_type(outer, type_of(tensor))) return tensor;
  return check_outer_type(op, outer) ? as_type(b, tensor, outer) : (Value){0};
}

// A !hal.buffer is storage for a result, which tc's caller provides anyway. A
// view is an argument: `updates` maps it to what the call leaves in it.
static Value alias_tensor(Builder* b, Op op, PointerMap* updates) {
  Value tensor = operand(op, 0);
  Value target = operand(op, 1);
  if (is_opaque(type_of(target), "buffer")) return tensor;
  if (defining_op(target).ptr || !op_is(parent_of(b), "func.func")) {
    error_at(blame(op),
             "hal.tensor.alias must be to an argument, outside any scf op");
    return (Value){0};
  }
  if (!is_tensor(target)) mlirValueSetType(target, type_of(tensor));
  Value contents = as_type(b, tensor, type_of(target));
  map_value(updates, target, contents);
  return contents.ptr ? tensor : contents;
}

// A result that is tied to an argument of its type, or has one for storage, is
// also left in that argument.
static void find_shared_storage(Op function, PointerMap* updates) {
  MlirBlock body = body_of(function);
  Op last = terminator_of(function);
  for (int i = 0; i < argument_count(body); i++) {
    Value target = argument(body, i);
    for (int j = 0; is_tensor(target) && j < operand_count(last); j++) {
      if ((annotation_of(function, "res_attrs", j, "tc.tied") == i ||
           annotation_of(function, "arg_attrs", i, "iree.abi.output") == j) &&
          same_type(type_of(target), type_of(operand(last, j)))) {
        map_value(updates, target, operand(last, j));
      }
    }
  }
}

static bool unwrap_tensors(Op function, PointerMap* updates,
                           PointerMap* divided) {
  FOR_EACH_HOST_OP(op, function) {
    Builder b = builder_before(op);
    Value tensor;
    if (is_import(op)) {
      tensor = import_tensor(&b, op, divided);
    } else if (is_export(op)) {
      tensor = export_tensor(&b, op);
    } else if (op_is(op, "hal.tensor.alias")) {
      tensor = alias_tensor(&b, op, updates);
    } else {
      continue;
    }
    if (!tensor.ptr) return false;
    replace_op(op, tensor);
  }
  FOR_EACH_HOST_OP(op, function) {
    if (!op_is(op, "hal.buffer_view.dim") || !is_tensor(operand(op, 0))) {
      continue;
    }
    Builder b = builder_before(op);
    Value axis = int_constant(
        &b, index_type(&b), mlirIntegerAttrGetValueInt(get_attr(op, "index")));
    replace_op(op, BUILD_VALUE(&b, index_type(&b), "tensor.dim",
                               .operands = VALUES(operand(op, 0), axis)));
  }
  return true;
}

static void drop_handle_arguments(Op function) {
  MlirBlock body = body_of(function);
  for (int i = argument_count(body) - 1; i >= 0; i--) {
    Type type = type_of(argument(body, i));
    bool is_view = is_opaque(type, "buffer_view");
    if (has_uses(argument(body, i)) ||
        !(is_view || is_opaque(type, "fence") || is_opaque(type, "buffer"))) {
      continue;
    }
    if (is_view) {
      warning_at(
          location_of(function),
          "argument %d is never imported, so it has no type; it is left out",
          i);
    }
    mlirBlockEraseArgument(body, i);
    mlirOperationRemoveAttributeByName(function, string_ref("arg_attrs"));
  }
}

// Bindings.

#define UNKNOWN_OFFSET INT64_MAX

typedef struct {
  Op subspan;
  int64_t place[3];  // set, binding, offset in bytes
  int order;         // in the text
  Type type;
  bool is_read;
  bool is_written;
  Value contents;  // at the op being converted
} Binding;
typedef ARRAY(Binding) BindingArray;

static int count_dynamic(Type type) {
  Shape shape = shape_of(type);
  int count = 0;
  for (int dim = 0; dim < shape.rank; dim++)
    count += shape.dims[dim] == DYNAMIC;
  return count;
}

// The subspan's last operands are the dynamic ones.
static Extents declared_extents(Builder* b, const Binding* binding) {
  Shape shape = shape_of(binding->type);
  Extents extents = {.rank = shape.rank};
  int next = operand_count(binding->subspan) - count_dynamic(binding->type);
  for (int dim = 0; dim < shape.rank; dim++) {
    extents.dims[dim] = shape.dims[dim] == DYNAMIC
                            ? operand(binding->subspan, next++)
                            : int_constant(b, index_type(b), shape.dims[dim]);
  }
  return extents;
}

static bool read_binding(Op op, Binding* out) {
  Type pair = type_of(result(op, 0));
  Type access = mlirTupleTypeGetType(pair, 0);
  Attr set = get_attr(op, "set");
  *out =
      (Binding){.subspan = op,
                .place = {set.ptr ? mlirIntegerAttrGetValueInt(set) : 0,
                          mlirIntegerAttrGetValueInt(get_attr(op, "binding"))},
                .type = mlirTupleTypeGetType(pair, 1),
                .is_read = !is_opaque(access, "writeonly"),
                .is_written = !is_opaque(access, "readonly")};
  if (out->is_read && out->is_written && !is_opaque(access, "readwrite")) {
    return error_at(blame(op), "a binding is readonly, writeonly or readwrite");
  }
  if (!check_outer_type(op, out->type)) return false;
  int offsets = operand_count(op) - count_dynamic(out->type);
  if (offsets != 0 && offsets != 1) {
    return error_at(blame(op), "%s needs one extent for each ?",
                    type_name(out->type).text);
  }
  int64_t* offset = &out->place[2];
  if (offsets == 1 && !match_int(operand(op, 0), offset)) {
    *offset = UNKNOWN_OFFSET;
  }
  return *offset >= 0 ||
         error_at(blame(op), "a binding's offset must not be negative");
}

static int compare_bindings(const void* first, const void* second) {
  const Binding* x = first;
  const Binding* y = second;
  for (int i = 0; i < COUNT_OF(x->place); i++) {
    if (x->place[i] != y->place[i]) return x->place[i] < y->place[i] ? -1 : 1;
  }
  return x->order - y->order;
}

// Separate tensors cannot show one binding's writes through another.
static bool check_apart(BindingArray bindings) {
  for (int i = 0; i < bindings.count; i++) {
    const Binding* x = &bindings.items[i];
    for (const Binding* y = x + 1; y < bindings.items + bindings.count; y++) {
      if (x->place[0] != y->place[0] || x->place[1] != y->place[1] ||
          y->place[2] == UNKNOWN_OFFSET ||
          y->place[2] - x->place[2] >=
              (is_static(x->type) ? byte_size(x->type) : 1)) {
        break;
      }
      if (x->is_written || y->is_written) {
        return error_at(
            blame(y->subspan),
            "bindings that overlap are not supported where one is written");
      }
    }
  }
  return true;
}

// Builds the slice op `name` on `tensors`, with the offsets, sizes and strides
// of `access`, whose index operands also follow its tensors.
static Value copy_slice(Builder* b, const char* name, Op access, Values tensors,
                        Type type) {
  static const char* const lists[] = {"static_offsets", "static_sizes",
                                      "static_strides"};
  int32_t segments[2 + COUNT_OF(lists)] = {1, 1};
  NamedAttr attrs[COUNT_OF(lists) + 1];
  for (int i = 0; i < COUNT_OF(lists); i++) {
    attrs[i] = (NamedAttr){lists[i], get_attr(access, lists[i])};
    int32_t* dynamic = &segments[tensors.count + i];
    *dynamic = 0;
    for (int k = 0; k < mlirDenseArrayGetNumElements(attrs[i].value); k++) {
      *dynamic += mlirShapedTypeIsDynamicSize(
          mlirDenseI64ArrayGetElement(attrs[i].value, k));
    }
  }
  attrs[COUNT_OF(lists)] = (NamedAttr){
      "operandSegmentSizes",
      i32_array_attr(b->context, tensors.count + COUNT_OF(lists), segments)};
  ValueArray operands = {0};
  for (int i = 0; i < operand_count(access); i++) {
    PUSH(operands, i < tensors.count ? tensors.items[i] : operand(access, i));
  }
  Value slice = BUILD_VALUE(b, type, name, .operands = VALUES_IN(operands),
                            .attrs = {COUNT_OF(attrs), attrs});
  free(operands.items);
  return slice;
}

static bool is_all(Attr list, int64_t value) {
  for (int i = 0; i < mlirDenseArrayGetNumElements(list); i++) {
    if (mlirDenseI64ArrayGetElement(list, i) != value) return false;
  }
  return true;
}

// Empty lists mean the whole tensor too.
static bool covers_binding(Builder* b, Op access, const Binding* binding) {
  intptr_t rank =
      mlirDenseArrayGetNumElements(get_attr(access, "static_sizes"));
  if (rank == 0) return true;
  Extents whole = declared_extents(b, binding);
  int next = 2 - result_count(access);
  if (rank != whole.rank || !is_all(get_attr(access, "static_offsets"), 0) ||
      !is_all(get_attr(access, "static_strides"), 1)) {
    return false;
  }
  Shape shape = shape_of(binding->type);
  for (int dim = 0; dim < rank; dim++) {
    int64_t size =
        mlirDenseI64ArrayGetElement(get_attr(access, "static_sizes"), dim);
    if (size != shape.dims[dim]) return false;
    if (size != DYNAMIC) continue;
    if (next == operand_count(access) ||
        !same_value(operand(access, next), whole.dims[dim])) {
      return false;
    }
    next++;
  }
  return true;
}

static bool convert_access(Op op, Binding* binding) {
  Builder b = builder_before(op);
  bool is_load = result_count(op) == 1;
  Value part = is_load ? result(op, 0) : operand(op, 0);
  bool is_whole = same_type(type_of(part), binding->type) &&
                  covers_binding(&b, op, binding);
  if (is_load) {
    replace_op(op, is_whole
                       ? binding->contents
                       : copy_slice(&b, "tensor.extract_slice", op,
                                    VALUES(binding->contents), type_of(part)));
    return true;
  }
  if (!binding->is_written) {
    return error_at(blame(op), "%s: the binding is readonly", op_name(op));
  }
  if (is_whole && !is_static(binding->type)) {
    Extents extents = declared_extents(&b, binding);
    require_extents(&b, part, &extents, "a stored tensor");
  }
  binding->contents =
      is_whole ? part
               : copy_slice(&b, "tensor.insert_slice", op,
                            VALUES(part, binding->contents), binding->type);
  mlirOperationDestroy(op);
  return true;
}

static bool is_access(Op op) {
  return fnmatch("@(flow|iree_tensor_ext).dispatch.tensor.@(load|store)",
                 op_name(op), FNM_EXTMATCH) == 0;
}

static bool convert_accesses(Op function, BindingArray bindings) {
  PointerMap numbers = {0};
  for (int i = 0; i < bindings.count; i++) {
    map_insert(&numbers, result(bindings.items[i].subspan, 0).ptr)->number = i;
  }
  bool ok = true;
  FOR_EACH_OP(op, body_of(function)) {
    if (!ok || !is_access(op)) continue;
    const MapItem* found =
        map_find(&numbers, operand(op, 1 - result_count(op)).ptr);
    if (found) ok = convert_access(op, &bindings.items[found->number]);
  }
  map_free(&numbers);
  return ok;
}

// The argument supplies the extents that push constants did, unless an earlier
// one has.
static void bind_argument(Op function, Binding* binding) {
  MlirBlock body = body_of(function);
  Builder start = builder_before(mlirBlockGetFirstOperation(body));
  Builder b = builder_before(binding->subspan);
  start.loc = b.loc;
  binding->contents = mlirBlockAddArgument(body, binding->type, b.loc);
  for (int dim = 0; dim < shape_of(binding->type).rank; dim++) {
    Value extent = declared_extents(&b, binding).dims[dim];
    if (constant_attr(extent).ptr || op_is(defining_op(extent), "tensor.dim")) {
      continue;
    }
    mlirValueReplaceAllUsesOfWith(extent,
                                  extent_of(&start, binding->contents, dim));
  }
  Extents extents = declared_extents(&b, binding);
  char* what = format_string("argument %d", argument_count(body) - 1);
  require_extents(&b, binding->contents, &extents, what);
  free(what);
}

static void bind_zeros(Binding* binding) {
  Builder b = builder_before(binding->subspan);
  Extents extents = declared_extents(&b, binding);
  Value empty = sized_empty(&b, binding->type, &extents);
  binding->contents =
      fill_tensor(&b, empty, zero(&b, element_of(binding->type)));
}

static bool bind(Op function, BindingArray bindings) {
  qsort(bindings.items, bindings.count, sizeof(Binding), compare_bindings);
  if (!check_apart(bindings)) return false;
  for (int i = 0; i < bindings.count; i++) {
    Binding* binding = &bindings.items[i];
    if (binding->is_read) {
      bind_argument(function, binding);
    } else {
      bind_zeros(binding);
    }
  }
  if (!convert_accesses(function, bindings)) return false;
  Op last = terminator_of(function);
  ValueArray results = {0};
  for (int i = 0; i < operand_count(last); i++) PUSH(results, operand(last, i));
  bool ok = true;
  for (int i = 0; ok && i < bindings.count; i++) {
    Op subspan = bindings.items[i].subspan;
    if (bindings.items[i].is_written) PUSH(results, bindings.items[i].contents);
    if (is_used(subspan)) {
      ok = error_at(blame(mlirOpOperandGetOwner(
                        mlirValueGetFirstUse(result(subspan, 0)))),
                    "a binding may only be loaded and stored, outside any "
                    "loop; use a dump from before tiling");
    } else {
      mlirOperationDestroy(subspan);
    }
  }
  mlirOperationSetOperands(last, results.count, results.items);
  free(results.items);
  return ok;
}

// Most push constants only give offsets, and go with the subspans.
static void take_push_constants(Op function) {
  MlirBlock body = body_of(function);
  erase_unused_ops(body);
  FOR_EACH_OP(op, body) {
    if (!op_is(op, "hal.interface.constant.load")) continue;
    replace_op(op, mlirBlockAddArgument(body, type_of(result(op, 0)),
                                        location_of(op)));
  }
}

static bool convert_bindings(Op function) {
  BindingArray bindings = {0};
  bool ok = true;
  FOR_EACH_OP(op, body_of(function)) {
    if (!ok || !op_is(op, "hal.interface.binding.subspan")) continue;
    Binding binding;
    ok = read_binding(op, &binding);
    binding.order = bindings.count;
    PUSH(bindings, binding);
  }
  if (ok && bindings.count > 0) {
    ok = remove_identities(function) && bind(function, bindings);
    take_push_constants(function);
    mlirOperationRemoveAttributeByName(function, string_ref("arg_attrs"));
    mlirOperationRemoveAttributeByName(function, string_ref("res_attrs"));
  }
  free(bindings.items);
  return ok;
}

bool recover_signature(Op function) {
  PointerMap updates = {0};
  PointerMap divided = {0};
  bool ok = unwrap_tensors(function, &updates, &divided);
  map_free(&divided);
  if (ok) {
    find_shared_storage(function, &updates);
    drop_handle_arguments(function);
  }
  for (int i = 0; ok && i < argument_count(body_of(function)); i++) {
    Value target = argument(body_of(function), i);
    Value contents = mapped_value(&updates, target);
    if (!same_value(contents, target)) {
      return_in_place(function, target, contents);
    }
  }
  map_free(&updates);
  return ok && convert_bindings(function);
}

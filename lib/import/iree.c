// The table of IREE's and torch-mlir's ops, and the conversion of its checks.
#include "import/iree.h"

#include <fnmatch.h>

#include "ir/extents.h"

static const double default_atol = 1e-4;

bool replace_result(Builder* b, Op op, int index, Value value) {
  if (!value.ptr) return false;
  Type type = type_of(result(op, index));
  if (!same_type(type, type_of(value))) {
    if (!is_tensor(value) || !mlirTypeIsATensor(type)) {
      return error_at(blame(op), "%s: expected a result of %s, got %s",
                      op_name(op), type_name(type_of(value)).text,
                      type_name(type).text);
    }
    value = BUILD_VALUE(b, type, "tensor.cast", .operands = VALUES(value));
  }
  mlirValueReplaceAllUsesOfWith(result(op, index), value);
  return true;
}

static Attr repeated_byte(Type type, unsigned byte) {
  Type tensor = tensor_type(shape_of(type), element_of(type));
  int bits = storage_bits(type);
  if (bit_width(type) == 1) byte = byte & 1 ? UINT8_MAX : 0;
  // Packed elements may differ within a byte; any others are a splat.
  int64_t size =
      bits < 8 && byte != 0 ? element_count(type) : element_bytes(type);
  uint8_t* bytes = NEW(uint8_t, size);
  for (int64_t i = 0; i < size; i++) {
    bytes[i] = bits < 8 ? (byte >> (i * bits % 8)) & ((1 << bits) - 1) : byte;
  }
  Attr dense = mlirDenseElementsAttrRawBufferGet(tensor, size, bytes);
  free(bytes);
  return same_type(tensor, type) ? dense
                                 : mlirDenseElementsAttrGetSplatValue(dense);
}

// The byte that a stand-in for stripped weights repeats; -1 for anything else.
static int stand_in_byte(const char* text) {
  if (strcmp(text, "uninitialized") == 0) return 0;
  if (fnmatch("byte_pattern<+([0-9])>", text, FNM_EXTMATCH) != 0) return -1;
  unsigned long byte = strtoul(strchr(text, '<') + 1, NULL, 10);
  return byte <= UINT8_MAX ? (int)byte : -1;
}

Attr literal_of(Op holder) {
  Attr value = get_attr(holder, "value");
  Attr none = {0};
  if (!mlirAttributeIsAOpaque(value)) {
    return check_literal(holder) &&
                   check_type(blame(holder), mlirAttributeGetType(value))
               ? value
               : none;
  }
  MlirStringRef data = mlirOpaqueAttrGetData(value);
  char* text = format_string("%.*s", (int)data.length, data.data);
  int byte = stand_in_byte(text);
  Attr literal = none;
  if (byte < 0) {
    error_at(blame(holder),
             "%s: the value %s is not supported; the data must be in the file",
             op_name(holder), text);
  } else if (check_type(blame(holder), mlirAttributeGetType(value))) {
    literal = repeated_byte(mlirAttributeGetType(value), byte);
  }
  free(text);
  return literal;
}

// Checks.

static bool check_exactly(Builder* b, Value got, Value want) {
  BUILD(b, "tc.check", .operands = VALUES(got, want),
        .attrs = ATTRS({"exact", mlirUnitAttrGet(b->context)}));
  return true;
}

static bool convert_truth_check(Builder* b, Op op) {
  if (!check_type(blame(op), type_of(operand(op, 0)))) return false;
  Value got = as_tensor(b, without_cast(operand(op, 0)));
  Type bit = int_type(b, 1);
  Type type = tensor_type(shape_of(type_of(got)), bit);
  Builder body;
  Value truths = build_elementwise(b, VALUES(got), type, &body);
  linalg_yield(&body, VALUES(compare_const(&body, NOT_EQUAL,
                                           argument(body.block, 0), 0)));
  Value wanted = int_constant(b, bit, !op_is(op, "check.expect_false"));
  return check_exactly(b, truths,
                       fill_tensor(b, empty_like(b, truths, bit), wanted));
}

static Attr tolerance(Op op, const char* name, double fallback) {
  MlirContext context = context_of(op);
  Attr given = get_attr(op, name);
  return mlirFloatAttrDoubleGet(
      context, mlirF64TypeGet(context),
      given.ptr ? mlirFloatAttrGetValueDouble(given) : fallback);
}

static bool convert_comparison(Builder* b, Op op) {
  if (!check_type(blame(op), type_of(operand(op, 0))) || !check_literal(op)) {
    return false;
  }
  Attr literal = get_attr(op, "value");
  Value got = as_tensor(b, operand(op, 0));
  Value want =
      as_tensor(b, literal.ptr ? constant_or_fill(b, literal) : operand(op, 1));
  if (!strstr(op_name(op), "almost_eq")) return check_exactly(b, got, want);
  BUILD(b, "tc.check", .operands = VALUES(got, want),
        .attrs = ATTRS({"atol", tolerance(op, "atol", default_atol)},
                       {"rtol", tolerance(op, "rtol", 0)}));
  return true;
}

bool settle_check_shapes(Op function) {
  FOR_EACH_HOST_OP(op, function) {
    if (!op_is(op, "tc.check") ||
        !is_static(type_of(without_cast(operand(op, 0)))) ||
        !is_static(type_of(without_cast(operand(op, 1))))) {
      continue;
    }
    for (int i = 0; i < operand_count(op); i++) {
      Value given = operand(op, i);
      mlirOperationSetOperand(op, i, without_cast(given));
      if (!has_uses(given)) mlirOperationDestroy(defining_op(given));
    }
    Type got = type_of(operand(op, 0));
    Type want = type_of(operand(op, 1));
    if (!same_type(got, want) && is_supported_type(got) &&
        is_supported_type(want)) {
      return error_at(blame(op), "this check cannot pass: expected %s, got %s",
                      type_name(want).text, type_name(got).text);
    }
  }
  return true;
}

// Ops that mean nothing on one device that runs in order.

static bool convert_identity(Builder* b, Op op) {
  for (int i = 0; i < result_count(op); i++) {
    if (i >= operand_count(op)) {
      return error_at(blame(op), "%s has more results than operands",
                      op_name(op));
    }
    if (!replace_result(b, op, i, operand(op, i))) return false;
  }
  return true;
}

static bool drop_handle(Builder* b, Op op) {
  (void)b;
  return !is_used(op) ||
         error_at(blame(op),
                  "the result of %s is used as a value: not supported",
                  op_name(op));
}

static bool drop_trace(Builder* b, Op op) {
  warning_at(b->loc, "%s prints nothing; return a tensor to see it",
             op_name(op));
  return true;
}

static bool convert_await(Builder* b, Op op) {
  return replace_result(b, op, 0, zero(b, type_of(result(op, 0))));
}

// The table.

// `form` is a ksh pattern for the operands, `>`, the results, and R for a
// region, by type_letter. It is null for an op that MLIR has verified. In
// `attributes`, NAME:KIND is required and NAME?KIND optional, by kind_letter.
// `convert` is null where an earlier step, or the op's parent, takes care of
// it.
typedef struct {
  const char* names;  // a ksh pattern
  Conversion* convert;
  const char* form;
  const char* attributes;
} Row;

#define SLICE " static_offsets:a static_sizes:a static_strides:a"
static const Row rows[] = {
    {"check.expect_@(all_true|false|true)", convert_truth_check, NULL, NULL},
    {"check.expect_?(almost_)eq?(_const)", convert_comparison, NULL, NULL},
    {"util.unfoldable_constant", convert_hidden_constant, NULL, NULL},
    {"util.optimization_barrier", convert_barrier, "+([Tsi])>+([Tsi])", ""},
    {"util.assume.int", convert_identity, "+([si])>+([si])", ""},
    {"util.global", NULL, ">", " sym_name:s type?t value?* noinline?*"},
    {"util.global.load", NULL, ">?", " global:s"},
    {"util.global.store", NULL, "?>", " global:s"},
    {"@(util.null|hal.devices.get|hal.ex.shared_device|hal.fence.@(create|"
     "signal))",
     drop_handle, ">?(h)", ""},
    {"hal.fence.await", convert_await, ">s", ""},
    {"hal.tensor.import", NULL, "h?(i)>T", " encoding:t"},
    {"hal.tensor.export", NULL, "T>h", " encoding:t"},
    {"iree_input.cast.buffer_view_to_tensor", NULL, "h>T", ""},
    {"iree_input.cast.tensor_to_buffer_view", NULL, "T>h", ""},
    {"hal.tensor.alias", NULL, "Th>T", ""},
    {"hal.buffer_view.dim", NULL, "h>i", " index:n"},
    {"hal.interface.binding.subspan", NULL, "*(i)>b", " set?n binding:n"},
    {"@(flow|iree_tensor_ext).dispatch.workload.ordinal", convert_identity,
     "i>i", " ordinal:n"},
    {"flow.dispatch.tie_shape", convert_identity, "b>b", ""},
    {"hal.interface.constant.load", NULL, ">[si]", ""},
    {"@(flow|iree_tensor_ext).dispatch.tensor.load", NULL, "b*(i)>T", SLICE},
    {"@(flow|iree_tensor_ext).dispatch.tensor.store", NULL, "Tb*(i)>", SLICE},
    {"@(hal.tensor.@(barrier|transients)|iree_tensor_ext.compute_barrier?(."
     "start|.end)|"
     "flow.tensor.@(barrier|clone|tie_shape|transfer))",
     convert_identity, "+(T)>+(T)", ""},
    {"flow.tensor.constant", convert_constant, ">T", " value:*"},
    {"flow.tensor.dynamic_constant", convert_hidden_constant, ">T", " value:*"},
    {"@(flow.tensor.@(bitcast|reshape)|iree_tensor_ext.bitcast)",
     convert_reshape, "T*(i)>T", ""},
    {"flow.tensor.@(alloca|empty)", convert_empty, "*(i)>T", ""},
    {"flow.tensor.splat", convert_splat, "[si]*(i)>T", ""},
    {"flow.tensor.load", convert_element_load, "T*(i)>[si]", ""},
    {"flow.tensor.store", convert_element_store, "[si]T*(i)>T", ""},
    {"flow.tensor.slice", convert_slice, "T*(i)>T", ""},
    {"flow.tensor.update", convert_update, "TT*(i)>T", ""},
    {"flow.tensor.trace", drop_trace, "*(T)>", ""},
    {"iree_linalg_ext.fft", convert_fft, "i?(TT)TT>TT", ""},
    {"iree_linalg_ext.map_@(gather|load)", convert_map_load, "TT>TR", ""},
    {"iree_linalg_ext.map_@(scatter|store)", convert_map_store, "TT>TR", ""},
    {"iree_linalg_ext.?(un)pack", convert_pack, "T?(s)*(i)T>T",
     " outer_dims_perm?a inner_dims_pos:a static_inner_tiles:a"},
    {"iree_linalg_ext.reverse", convert_reverse, "TT>T", " dimensions:e"},
    {"iree_linalg_ext.gather", convert_gather, "TT?(T)T>T?(R)",
     " dimension_map:a"},
    {"iree_linalg_ext.arg_compare", convert_arg_compare, "T?(T)TT?(i)>TTR",
     " dimension:n"},
    {"iree_linalg_ext.attention", convert_attention, "TTT?(s?(T))T>T?(R)",
     " indexing_maps?m decomposition_config?d"},
    {"iree_linalg_ext.online_attention", convert_attention,
     "TTTs?(T)TTT>TTT?(R)", " indexing_maps:m decomposition_config?d"},
    {"tm_tensor.attention", convert_attention, "TTT?(T)T>T", " scale?f"},
    {"iree_linalg_ext.index", NULL, ">i", " dim:n"},
    {"@(iree_linalg_ext|tm_tensor).scan", convert_scan, "TTT>TTR",
     " dimension:n inclusive:n"},
    {"@(iree_linalg_ext|tm_tensor).sort", convert_sort, "+(T)>+(T)R",
     " dimension:n"},
    {"@(iree_linalg_ext.topk?(_v2)|tm_tensor.topk)", convert_top_k,
     "@(TT>T|TTT?(T)>TT)R", " dimension:n"},
    {"@(iree_linalg_ext|tm_tensor).scatter", convert_scatter, "TT?(T)T>TR",
     " dimension_map?a unique_indices:n"},
    {"tensor.scatter", convert_tensor_scatter, NULL, NULL},
    {"@(iree_linalg_ext|tm_tensor).yield", NULL, "+([si])>", ""},
};
#undef SLICE

static const Row* find_row(Op op) {
  if (op_in_dialect(op, "arith") || op_in_dialect(op, "linalg")) return NULL;
  for (int i = 0; i < COUNT_OF(rows); i++) {
    if (fnmatch(rows[i].names, op_name(op), FNM_EXTMATCH) == 0) return &rows[i];
  }
  return NULL;
}

static char type_letter(Type type) {
  if (mlirTypeIsATensor(type)) return 'T';
  if (mlirTypeIsAIndex(type)) return 'i';
  if (mlirTypeIsAOpaque(type)) return 'h';
  bool is_binding = mlirTypeIsATuple(type) &&
                    mlirTupleTypeGetNumTypes(type) == 2 &&
                    mlirTypeIsAOpaque(mlirTupleTypeGetType(type, 0));
  return is_binding ? 'b' : 's';
}

static char kind_letter(Attr value) {
  static const struct {
    bool (*test)(Attr value);
    char letter;
  } kinds[] = {
      {mlirAttributeIsADenseI64Array, 'a'},
      {mlirAttributeIsADictionary, 'd'},
      {mlirAttributeIsADenseIntElements, 'e'},
      {mlirAttributeIsAFloat, 'f'},
      {mlirAttributeIsAArray, 'm'},
      {mlirAttributeIsAString, 's'},
      {mlirAttributeIsAType, 't'},
  };
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    if (kinds[i].test(value)) return kinds[i].letter;
  }
  return mlirAttributeIsAInteger(value) &&
                 is_supported_type(mlirAttributeGetType(value))
             ? 'n'
             : '*';
}

static bool append_letter(Text* form, Op op, Value value) {
  char letter = type_letter(type_of(value));
  append_bytes(form, &letter, 1);
  return letter == 'h' || letter == 'b' ||
         check_type(blame(op), type_of(value));
}

static bool check_form(Op op, const char* pattern) {
  Text form = {0};
  bool ok = true;
  for (int i = 0; ok && i < operand_count(op); i++) {
    ok = append_letter(&form, op, operand(op, i));
  }
  append_format(&form, ">");
  for (int i = 0; ok && i < result_count(op); i++) {
    ok = append_letter(&form, op, result(op, i));
  }
  for (int i = 0; i < mlirOperationGetNumRegions(op); i++) {
    append_format(&form, "R");
  }
  ok = ok && (fnmatch(pattern, form.data, FNM_EXTMATCH) == 0 ||
              error_at(blame(op),
                       "%s: the number or kind of its operands, results or "
                       "regions is wrong",
                       op_name(op)));
  free(form.data);
  return ok;
}

// Newer IREE prints array<i64: 0, 1> as [0, 1].
static void make_list_an_array(Op op, MlirNamedAttribute* given) {
  Attr list = given->attribute;
  if (!mlirAttributeIsAArray(list)) return;
  int64_t values[MAX_DIMS];
  intptr_t count = mlirArrayAttrGetNumElements(list);
  for (intptr_t i = 0; i < count; i++) {
    Attr value = mlirArrayAttrGetElement(list, i);
    if (i == MAX_DIMS || kind_letter(value) != 'n') return;
    values[i] = mlirIntegerAttrGetValueInt(value);
  }
  given->attribute =
      i64_array_attr(mlirOperationGetContext(op), (int)count, values);
  mlirOperationSetAttributeByName(op, mlirIdentifierStr(given->name),
                                  given->attribute);
}

// As in mps, a name with a dot is an annotation, and any other may be a flag.
static bool check_listed_attributes(Op op, const char* list) {
  int missing = 0;
  for (const char* at = list; *at; at++) missing += *at == ':';
  for (int i = 0; i < mlirOperationGetNumAttributes(op); i++) {
    MlirNamedAttribute given = mlirOperationGetAttribute(op, i);
    const char* name = mlirIdentifierStr(given.name).data;
    if (strchr(name, '.') || strcmp(name, "operandSegmentSizes") == 0) continue;
    const char* entry = list;
    size_t length = 0;
    while ((entry = strchr(entry, ' '))) {
      length = strcspn(++entry, ":?");
      if (string_is(mlirStringRefCreate(entry, length), name)) break;
    }
    if (!entry) {
      return error_at(blame(op), "%s: unknown attribute '%s'", op_name(op),
                      name);
    }
    char kind = entry[length + 1];
    if (kind == 'a') make_list_an_array(op, &given);
    if (kind != '*' && kind != kind_letter(given.attribute)) {
      return error_at(blame(op), "%s: '%s' is the wrong kind of attribute",
                      op_name(op), name);
    }
    missing -= entry[length] == ':';
  }
  return missing == 0 ||
         error_at(blame(op),
                  "%s lacks an attribute; write it in its custom form",
                  op_name(op));
}

bool check_iree_op(Op op) {
  const Row* row = find_row(op);
  return !row || !row->form ||
         (check_form(op, row->form) &&
          check_listed_attributes(op, row->attributes));
}

bool remove_identities(Op function) {
  FOR_EACH_OP(op, body_of(function)) {
    const Row* row = find_row(op);
    if (!row || row->convert != convert_identity) continue;
    Builder b = builder_before(op);
    if (!convert_identity(&b, op)) return false;
    mlirOperationDestroy(op);
  }
  return true;
}

bool convert_iree_ops(Op function) {
  OpArray ops = collect_ops(function, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    const Row* row = find_row(ops.items[i]);
    if (!row || !row->convert) continue;
    Builder b = builder_before(ops.items[i]);
    ok = row->convert(&b, ops.items[i]);
    if (ok) mlirOperationDestroy(ops.items[i]);
  }
  free(ops.items);
  return ok;
}

// What later stages may assume of an imported program, as a pass that refuses
// anything else.
#include "bridge/ir.h"
#include "import/steps.h"
#include "ir/order.h"
#include "ir/parameters.h"
#include "passes.h"

enum { MAX_SIGNATURE_RANK = 8, MAX_BYTES_LOG2 = 46, MAX_BODY_BITS = 128 };

// Legalizing removes splats and scalar arguments, so before it they are
// allowed.
typedef enum { BEFORE_LEGALIZING, AFTER_LEGALIZING } Phase;

static bool is_tensor_element(Type type) {
  if (mlirTypeIsAShaped(type)) return false;
  if (is_emulated(type)) return true;
  if (mlirTypeIsAInteger(type)) {
    int bits = bit_width(type);
    return bits == 1 || bits == 8 || bits == 16 || bits == 32 || bits == 64;
  }
  return mlirTypeIsAIndex(type) || mlirTypeIsAF16(type) ||
         mlirTypeIsABF16(type) || mlirTypeIsAF32(type) || mlirTypeIsAF64(type);
}

// An extent of 0 counts as 1, since strides must not overflow either.
static bool is_too_large(Type type) {
  Shape shape = shape_of(type);
  int64_t bytes = element_bytes(type);
  for (int dim = 0; dim < shape.rank; dim++) {
    if (__builtin_mul_overflow(bytes, max64(shape.dims[dim], 1), &bytes)) {
      return true;
    }
  }
  return bytes >> MAX_BYTES_LOG2 != 0;
}

// Null where the type is supported.
static const char* objection_to(Type type) {
  if (mlirTypeIsAMemRef(type) || mlirTypeIsAUnrankedMemRef(type)) {
    return "this op cannot take a memref";
  }
  if (!mlirTypeIsATensor(type)) {
    return is_tensor_element(type)
               ? NULL
               : "expected a tensor, or one of its elements";
  }
  if (!mlirTypeIsARankedTensor(type)) return "its rank must be known";
  if (!is_tensor_element(element_of(type))) {
    return "elements must be index, or integers, floats or complex floats of "
           "up to 64 bits";
  }
  if (mlirRankedTensorTypeGetEncoding(type).ptr) return "it has an encoding";
  if (mlirShapedTypeGetRank(type) + is_emulated(type) > MAX_DIMS) {
    return "its rank is too high (at most 16, or 15 for emulated elements)";
  }
  return is_too_large(type) ? "it takes 64 TiB or more" : NULL;
}

bool is_supported_type(Type type) { return !objection_to(type); }

bool check_type(MlirLocation loc, Type type) {
  const char* objection = objection_to(type);
  return !objection || error_at(loc, "%s is not supported: %s",
                                type_name(type).text, objection);
}

bool check_static_type(MlirLocation loc, Type type) {
  return check_type(loc, type) &&
         (is_static(type) ||
          error_at(loc, "%s is not supported here: its shape must be static",
                   type_name(type).text));
}

static bool check_signless_type(Op op, Type type) {
  Type element = element_of(type);
  if (is_supported_type(type) &&
      (!mlirTypeIsAInteger(element) || mlirIntegerTypeIsSignless(element))) {
    return true;
  }
  return check_type(blame(op), type) &&
         error_at(blame(op), "%s is not supported here: it has a sign",
                  type_name(type).text);
}

static bool check_body_type(Op op, Type type) {
  if (mlirTypeIsAShaped(type)) {
    return error_at(blame(op), "%s is not supported inside a linalg op",
                    type_name(type).text);
  }
  return (mlirTypeIsAInteger(type) && mlirIntegerTypeIsSignless(type) &&
          bit_width(type) > 0 && bit_width(type) <= MAX_BODY_BITS) ||
         check_signless_type(op, type);
}

static bool is_control_op(Op op) {
  return op_is(op, "scf.for") || op_is(op, "scf.if") ||
         op_is(op, "scf.while") || op_is(op, "scf.yield") ||
         op_is(op, "scf.condition");
}

static bool check_body_op(Op op) {
  if (!is_scalar_op(op) && !is_control_op(op) && !op_is(op, "linalg.index") &&
      !op_is(op, "linalg.yield") && !op_is(op, "tc.yield")) {
    return error_at(blame(op), "'%s' is not supported inside a linalg op",
                    op_name(op));
  }
  for (int i = 0; i < result_count(op); i++) {
    if (!check_body_type(op, type_of(result(op, i)))) return false;
  }
  return true;
}

static bool check_body(Op op) {
  OpArray nested = collect_ops(op, NULL);
  bool ok = true;
  for (int i = 0; ok && i < nested.count; i++) {
    Op each = nested.items[i];
    ok = (op_is(op, "tc.serial") && op_in_dialect(each, "memref")) ||
         check_body_op(each);
  }
  free(nested.items);
  return ok;
}

static bool check_structured(Op op) {
  if (result_count(op) == 0) {
    return error_at(blame(op), "'%s' with no result is not supported",
                    op_name(op));
  }
  if (mlirAffineMapGetNumDims(structured_map(op, 0)) > MAX_DIMS) {
    return error_at(blame(op), "more than %d loops are not supported",
                    MAX_DIMS);
  }
  return check_body(op) && check_bounds(op);
}

static bool check_order_op(Op op) {
  if (!verify_order_op(op)) return false;
  if (!body_of(op).ptr) return true;
  FOR_EACH_OP(nested, body_of(op)) {
    if (is_control_op(nested)) {
      return error_at(blame(nested), "a loop is not supported inside '%s'",
                      op_name(op));
    }
    if (!check_body_op(nested)) return false;
  }
  return true;
}

static bool check_resource(Op op, Attr value) {
  MlirStringRef name = bridge_resource_name(value);
  MlirStringRef data = bridge_resource_data(value);
  Type type = mlirAttributeGetType(value);
  if (resource_size(value) == byte_size(type)) return true;
  if (!data.data) {
    return error_at(
        blame(op),
        "dense_resource<%.*s> has no data: the file's dialect_resources "
        "section is missing or lacks it",
        (int)name.length, name.data);
  }
  bool has_byte_each =
      storage_bits(type) < 8 && (int64_t)data.length == element_count(type);
  return has_byte_each ||
         error_at(blame(op),
                  "dense_resource<%.*s>: expected %lld bytes for %s, got %zu",
                  (int)name.length, name.data, (long long)byte_size(type),
                  type_name(type).text, data.length);
}

static bool check_constant(Op op, Phase phase) {
  Attr value = get_attr(op, "value");
  Type type = type_of(result(op, 0));
  if (!mlirTypeIsAShaped(type)) {
    return check_body_type(op, type) && check_literal(op);
  }
  if (!check_signless_type(op, type) || !check_literal(op)) return false;
  if (mlirAttributeIsADenseResourceElements(value)) {
    return check_resource(op, value);
  }
  return phase == BEFORE_LEGALIZING || !mlirDenseElementsAttrIsSplat(value) ||
         error_at(blame(op), "a splat constant is not supported after import");
}

static bool is_supported_op(Op op, Phase phase) {
  static const char* const names[] = {
      "func.return",
      "ml_program.global_load",
      "ml_program.global_store",
      "tc.check",
      "tc.opaque",
      "tc.require",
      "tc.serial",
      "tc.user_kernel",
      "tc.view",
      "tensor.cast",
      "tensor.collapse_shape",
      "tensor.dim",
      "tensor.empty",
      "tensor.expand_shape",
  };
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (op_is(op, names[i])) return true;
  }
  return is_structured(op) || is_order_op(op) || is_scalar_op(op) ||
         is_control_op(op) ||
         (phase == BEFORE_LEGALIZING && op_is(op, "tensor.splat"));
}

// Only a view may make a tensor of what kernels lack.
static bool check_not_emulated(Op op) {
  for (int i = 0; !op_is(op, "tc.view") && i < result_count(op); i++) {
    Type type = type_of(result(op, i));
    if (is_emulated(type)) {
      return error_at(blame(op), "%s is not supported after import",
                      type_name(type).text);
    }
  }
  return true;
}

// Emulation would change what the function sees.
static bool check_user_types(Op call) {
  int count = operand_count(call);
  for (int i = 0; i < count + result_count(call); i++) {
    Type type = type_of(i < count ? operand(call, i) : result(call, i - count));
    if (is_emulated(type)) {
      return error_at(blame(call),
                      "a user's kernel cannot take %s; bitcast it to whole "
                      "bytes",
                      type_name(type).text);
    }
  }
  return true;
}

static bool check_op(Op op, Phase phase) {
  if (op_is(op, "tc.user_kernel") && !check_user_types(op)) return false;
  if (phase == AFTER_LEGALIZING && !check_not_emulated(op)) return false;
  if (op_is(op, "arith.constant")) return check_constant(op, phase);
  if (!is_supported_op(op, phase)) {
    return error_at(blame(op), "'%s' is not supported", op_name(op));
  }
  for (int i = 0; i < result_count(op); i++) {
    if (!check_signless_type(op, type_of(result(op, i)))) return false;
  }
  if (is_order_op(op)) return check_order_op(op);
  if (op_is(op, "tc.serial")) return check_body(op);
  return !is_structured(op) || check_structured(op);
}

static bool check_signature_type(Op op, Type type, Phase phase) {
  if (!check_signless_type(op, type)) return false;
  if (buffer_element_type(type) == TC_NO_ELEMENT_TYPE) {
    return error_at(blame(op),
                    "%s is not supported as an argument or result: no buffer "
                    "holds such elements",
                    type_name(type).text);
  }
  if (phase == AFTER_LEGALIZING && !mlirTypeIsATensor(type)) {
    return error_at(
        blame(op), "a scalar argument or result is not supported after import");
  }
  return shape_of(type).rank <= MAX_SIGNATURE_RANK ||
         error_at(blame(op),
                  "%s is not supported: arguments and results have at most %d "
                  "dimensions",
                  type_name(type).text, MAX_SIGNATURE_RANK);
}

// The results that update arguments come last, one to an argument.
static bool check_in_place_results(Op function) {
  MlirBlock body = body_of(function);
  Op last = terminator_of(function);
  int64_t previous = -1;
  for (int i = 0; i < operand_count(last); i++) {
    int64_t target = annotation_of(function, "res_attrs", i, "tc.in_place");
    if (target == -1 && previous == -1) continue;
    if (target <= previous || target >= argument_count(body) ||
        !same_type(type_of(argument(body, (int)target)),
                   type_of(operand(last, i)))) {
      return error_at(blame(function),
                      "result %d: tc.in_place results come last, and name "
                      "arguments of their own types in rising order",
                      i);
    }
    previous = target;
  }
  return true;
}

static bool check_contents(Op function, Phase phase) {
  MlirStringRef name = mlirStringAttrGetValue(get_attr(function, "sym_name"));
  if (memchr(name.data, '\0', name.length)) {
    return error_at(blame(function), "a function's name cannot hold a NUL");
  }
  MlirBlock body = body_of(function);
  for (int i = 0; i < argument_count(body); i++) {
    if (!check_signature_type(function, type_of(argument(body, i)), phase)) {
      return false;
    }
  }
  FOR_EACH_HOST_OP(op, function) {
    if (!check_op(op, phase)) return false;
  }
  Op last = terminator_of(function);
  for (int i = 0; i < operand_count(last); i++) {
    if (!check_signature_type(last, type_of(operand(last, i)), phase)) {
      return false;
    }
  }
  if (get_attr(function, "tc.initializer").ptr &&
      argument_count(body) + operand_count(last) > 0) {
    return error_at(blame(function),
                    "an initializer has no arguments or results");
  }
  return check_in_place_results(function);
}

bool check_before_legalizing(Op function) {
  return check_contents(function, BEFORE_LEGALIZING);
}

static bool check_imported(Op function) {
  return is_public(function)
             ? check_contents(function, AFTER_LEGALIZING)
             : error_at(blame(function),
                        "a private function is not supported after import");
}

static bool has_entry_point(Op module) {
  FOR_EACH_OP(op, body_of(module)) {
    if (op_is(op, "func.func") && !get_attr(op, "tc.initializer").ptr) {
      return true;
    }
  }
  return false;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return for_each_function(module, check_imported) &&
         (has_entry_point(module) ||
          error_at(location_of(module), "the program has no public function"));
}

const PassDefinition check_imported_pass = {
    .name = "tc-check-imported",
    .summary = "Refuse what the stages after import cannot compile",
    .run = run,
    .dialects = "",
};

// tc-expand-math: replaces the ops that would otherwise become calls into libm,
// libdevice or ocml, and those that upstream expands wrongly.
#include "lower/math_functions.h"
#include "passes.h"

enum { MAX_OPERANDS = 3 };

// One of the ways to expand the op is set.
typedef struct {
  const char* op;
  const char* intrinsic;
  Value (*unary)(Builder* b, Value x);
  Value (*binary)(Builder* b, Value x, Value y);
  Value (*ternary)(Builder* b, Value x, Value y, Value z);
  SinCos (*two_results)(Builder* b, Value x);
  bool takes_half_types;
  bool beyond_libm;  // missing from convert-math-to-libm, or from glibc
} Expansion;

static const Expansion expansions[] = {
    {"arith.maximumf", .binary = emit_maximumf},
    {"arith.minimumf", .binary = emit_minimumf},
    {"arith.remf", .binary = emit_remf},
    {"math.absf", .unary = magnitude},
    {"math.absi", .unary = emit_absi, .beyond_libm = true},
    {"math.acos", .unary = emit_acos},
    {"math.acosh", .unary = emit_acosh},
    {"math.asin", .unary = emit_asin},
    {"math.asinh", .unary = emit_asinh},
    {"math.atan", .unary = emit_atan},
    {"math.atan2", .binary = emit_atan2},
    {"math.atanh", .unary = emit_atanh},
    {"math.cbrt", .unary = emit_cbrt},
    {"math.ceil", .intrinsic = "llvm.ceil"},
    {"math.clampf", .ternary = emit_clampf, .beyond_libm = true},
    {"math.copysign", .binary = with_sign_of, .beyond_libm = true},
    {"math.cos", .unary = emit_cos},
    {"math.cosh", .unary = emit_cosh},
    {"math.ctlz", .unary = emit_ctlz, .beyond_libm = true},
    {"math.ctpop", .intrinsic = "llvm.ctpop", .beyond_libm = true},
    {"math.cttz", .unary = emit_cttz, .beyond_libm = true},
    {"math.erf", .unary = emit_erf},
    {"math.erfc", .unary = emit_erfc},
    {"math.exp", .unary = emit_exp},
    {"math.exp2", .unary = emit_exp2},
    {"math.expm1", .unary = emit_expm1},
    {"math.floor", .intrinsic = "llvm.floor"},
    {"math.fma", .ternary = emit_fma, .takes_half_types = true},
    {"math.fpowi", .binary = emit_fpowi, .beyond_libm = true},
    {"math.ipowi", .binary = emit_ipowi, .beyond_libm = true},
    {"math.isfinite", .unary = emit_isfinite, .beyond_libm = true},
    {"math.isinf", .unary = emit_isinf, .beyond_libm = true},
    {"math.isnan", .unary = emit_isnan, .beyond_libm = true},
    {"math.isnormal", .unary = emit_isnormal, .takes_half_types = true,
     .beyond_libm = true},
    {"math.log", .unary = emit_log},
    {"math.log10", .unary = emit_log10},
    {"math.log1p", .unary = emit_log1p},
    {"math.log2", .unary = emit_log2},
    {"math.powf", .binary = emit_powf},
    {"math.round", .unary = emit_round},
    {"math.roundeven", .intrinsic = "llvm.roundeven"},
    {"math.rsqrt", .unary = emit_rsqrt, .beyond_libm = true},
    {"math.sin", .unary = emit_sin},
    {"math.sincos", .two_results = emit_sincos, .beyond_libm = true},
    {"math.sinh", .unary = emit_sinh},
    {"math.sqrt", .unary = square_root},
    {"math.tan", .unary = emit_tan},
    {"math.tanh", .unary = emit_tanh},
    {"math.trunc", .intrinsic = "llvm.trunc"},
};

static const Expansion* find_expansion(Op op) {
  static const Expansion decay = {"math.exp", .unary = emit_decay};
  if (op_is(op, decay.op) && get_attr(op, NEVER_POSITIVE_ATTR).ptr)
    return &decay;
  const char* name = op_name(op);
  for (int i = 0; i < COUNT_OF(expansions); i++) {
    if (strcmp(name, expansions[i].op) == 0) return &expansions[i];
  }
  return NULL;
}

static bool is_supported(Type type) {
  if (mlirTypeIsAShaped(type) &&
      (!mlirTypeIsAVector(type) || mlirShapedTypeGetRank(type) != 1)) {
    return false;
  }
  Type element = element_of(type);
  return !is_float(element) || mlirTypeIsAF16(element) ||
         mlirTypeIsABF16(element) || mlirTypeIsAF32(element) ||
         mlirTypeIsAF64(element);
}

// Half types compute in f32, and intrinsics do not take an index.
static Value widened(Builder* b, Value x) {
  Type element = element_of(type_of(x));
  if (mlirTypeIsAIndex(element)) return convert(b, x, int_type(b, 64));
  bool is_half = is_float(element) && bit_width(element) < 32;
  return is_half ? convert(b, x, f32_type(b)) : x;
}

static void replace_result(Builder* b, Value old, Value wide) {
  mlirValueReplaceAllUsesOfWith(old,
                                convert(b, wide, element_of(type_of(old))));
}

static Value emit_one_result(Builder* b, const Expansion* how, const Value* x) {
  if (how->intrinsic) return unary_intrinsic(b, how->intrinsic, x[0]);
  if (how->unary) return how->unary(b, x[0]);
  if (how->binary) return how->binary(b, x[0], x[1]);
  return how->ternary(b, x[0], x[1], x[2]);
}

static bool expand(Op op, const Expansion* how) {
  Type type = type_of(operand(op, 0));
  if (!is_supported(type)) {
    return error_at(location_of(op),
                    "cannot compute %s on %s: expected a scalar or 1-D vector "
                    "of integers, f16, bf16, f32 or f64",
                    how->op, type_name(type).text);
  }
  Builder b = builder_before(op);
  Value x[MAX_OPERANDS] = {0};
  for (int i = 0; i < operand_count(op); i++) {
    x[i] = how->takes_half_types ? operand(op, i) : widened(&b, operand(op, i));
  }
  if (how->two_results) {
    SinCos y = how->two_results(&b, x[0]);
    replace_result(&b, result(op, 0), y.sin);
    replace_result(&b, result(op, 1), y.cos);
  } else {
    replace_result(&b, result(op, 0), emit_one_result(&b, how, x));
  }
  mlirOperationDestroy(op);
  return true;
}

static bool converts_to_half(Op op) {
  return (op_is(op, "arith.sitofp") || op_is(op, "arith.uitofp")) &&
         bit_width(type_of(result(op, 0))) < 32;
}

// Half arithmetic is widened later, and may then skip roundings. A truncf of
// its own keeps this one, which the program asked for.
static void round_explicitly(Op op) {
  Builder b = builder_before(op);
  replace_result(&b, result(op, 0),
                 cast(&b, op_name(op), operand(op, 0), f32_type(&b)));
  mlirOperationDestroy(op);
}

// AMDGPU cannot select some conversions of a half type to a narrow integer.
static void convert_from_f32(Op op) {
  Builder b = builder_before(op);
  Value x = widened(&b, operand(op, 0));
  Type integer = element_of(type_of(result(op, 0)));
  Type wide = int_type(&b, (int)max64(bit_width(integer), 32));
  replace_op(op, convert(&b, cast(&b, op_name(op), x, wide), integer));
}

static bool expand_math(Op root, RunningPass* pass) {
  bool leave_libm = strcmp(bridge_pass_option(pass, 0), "true") == 0;
  if (!leave_libm) replace_gelus(root);
  OpArray ops = collect_ops(root, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    Op op = ops.items[i];
    const Expansion* how = find_expansion(op);
    if (converts_to_half(op)) {
      round_explicitly(op);
    } else if (op_is(op, "arith.fptosi") || op_is(op, "arith.fptoui")) {
      convert_from_f32(op);
    } else if (op_is(op, "arith.truncf")) {
      // Import lets in only the default mode, which arith-expand refuses by
      // name.
      mlirOperationRemoveAttributeByName(op, string_ref("roundingmode"));
    } else if (how && (how->beyond_libm || !leave_libm)) {
      ok = expand(op, how);
    }
  }
  free(ops.items);
  return ok;
}

const PassDefinition expand_math_pass = {
    .name = "tc-expand-math",
    .summary = "Turn math ops into arithmetic that needs no library",
    .run = expand_math,
    .dialects = "arith llvm scf vector",
    .options = {{"leave-libm",
                 "If true, leave what convert-math-to-libm takes"}},
};

#include "map/wgmma.h"

#include "ir/builder.h"
#include "mlir-c/Dialect/LLVM.h"

typedef struct {
  const char* name;
  const char* family;  // the two operands' must be the same
  int k;
  bool sums_floats, transposes;
} InputType;

static const InputType input_types[] = {
    {"f16", "f16", 16, true, true},   {"bf16", "bf16", 16, true, true},
    {"tf32", "tf32", 8, true, false}, {"e4m3", "f8", 32, true, false},
    {"e5m2", "f8", 32, true, false},  {"s8", "i8", 32, false, false},
    {"u8", "i8", 32, false, false},
};

// Null where there is none of that name.
static const InputType* input_type(Op op, const char* attribute) {
  const char* name = attr_string(get_attr(op, attribute));
  for (int i = 0; i < COUNT_OF(input_types); i++) {
    if (strcmp(input_types[i].name, name) == 0) return &input_types[i];
  }
  return NULL;
}

static Type as_registers(const Builder* b, Type vector) {
  return bit_width(vector) == 32
             ? vector
             : vector_type(byte_size(vector) / 4, int_type(b, 32));
}

static void push_registers(Builder* b, ValueArray* operands, Value vector) {
  vector = bitcast(b, vector, as_registers(b, type_of(vector)));
  for (int64_t i = 0; i < element_count(type_of(vector)); i++) {
    PUSH(*operands, extract_lane(b, vector, i));
  }
}

static char constraint_for(Value operand) {
  Type type = type_of(operand);
  return is_float(type) ? 'f' : bit_width(type) == 64 ? 'l' : 'r';
}

// The first `tied` operands are also its results, which it returns as a struct.
static Value build_assembly(Builder* b, const char* code, ValueArray operands,
                            int tied) {
  Text constraints = {0};
  TypeArray fields = {0};
  for (int i = 0; i < tied; i++) {
    append_format(&constraints, "=%c,", constraint_for(operands.items[i]));
    PUSH(fields, type_of(operands.items[i]));
  }
  for (int i = 0; i < operands.count; i++) {
    if (i < tied) {
      append_format(&constraints, "%d,", i);
    } else {
      append_format(&constraints, "%c,", constraint_for(operands.items[i]));
    }
  }
  append_format(&constraints, "~{memory}");
  Type type =
      mlirLLVMStructTypeLiteralGet(b->context, tied, fields.items, false);
  Op op = BUILD(
      b, "llvm.inline_asm", .operands = VALUES_IN(operands),
      .results = {tied > 0, &type},
      .attrs = ATTRS({"asm_string", string_attr(b->context, code)},
                     {"constraints", string_attr(b->context, constraints.data)},
                     {"has_side_effects", mlirUnitAttrGet(b->context)}));
  free(constraints.data);
  free(fields.items);
  return tied > 0 ? result(op, 0) : (Value){0};
}

// Replaces the op's results, in order, by the fields of `registers`.
static void replace_results(Builder* b, Op op, Value registers) {
  int64_t field = 0;
  for (int i = 0; i < result_count(op); i++) {
    Type type = type_of(result(op, i));
    Type words = as_registers(b, type);
    ValueArray lanes = {0};
    for (; lanes.count < element_count(words); field++) {
      Attr position = i64_array_attr(b->context, 1, &field);
      PUSH(lanes, BUILD_VALUE(b, element_of(words), "llvm.extractvalue",
                              .operands = VALUES(registers),
                              .attrs = ATTRS({"position", position})));
    }
    mlirValueReplaceAllUsesOfWith(
        result(op, i), bitcast(b, from_lanes(b, VALUES_IN(lanes)), type));
    free(lanes.items);
  }
  mlirOperationDestroy(op);
}

static bool is_transposed(Op op, const char* attribute) {
  return get_attr(op, attribute).ptr != NULL;
}

static bool has_lhs_in_registers(Op op) {
  return mlirTypeIsAVector(type_of(operand(op, 0)));
}

static bool is_instruction(Op op, const InputType* lhs, const InputType* rhs) {
  if (!lhs || !rhs || strcmp(lhs->family, rhs->family) != 0) return false;
  Type sums = type_of(result(op, 0));
  int64_t n = 2 * element_count(sums);
  bool lhs_transposed = is_transposed(op, "lhs_transposed");
  return is_float(sums) == lhs->sums_floats && n <= 256 &&
         n % (lhs->sums_floats || n <= 24 ? 8 : 16) == 0 &&
         (lhs->transposes ||
          (!lhs_transposed && !is_transposed(op, "rhs_transposed"))) &&
         (!has_lhs_in_registers(op) ||
          (byte_size(type_of(operand(op, 0))) == 16 && !lhs_transposed));
}

static void append_list(Text* code, int first, int end) {
  for (int i = first; i < end; i++) {
    append_format(code, "%s$%d", i == first ? "{" : ", ", i);
  }
  append_format(code, "}");
}

static bool map_product(Builder* b, Op op) {
  const InputType* lhs = input_type(op, "lhs_type");
  const InputType* rhs = input_type(op, "rhs_type");
  if (!is_instruction(op, lhs, rhs)) {
    return error_at(location_of(op), "no wgmma takes these operands");
  }
  ValueArray operands = {0};
  push_registers(b, &operands, operand(op, 2));
  int sums = operands.count;
  if (has_lhs_in_registers(op)) {
    Type words = vector_type(4, int_type(b, 32));
    push_registers(b, &operands, bitcast(b, operand(op, 0), words));
  } else {
    PUSH(operands, operand(op, 0));
  }
  int rhs_at = operands.count;
  PUSH(operands, operand(op, 1));
  PUSH(operands, cast(b, "arith.extui", operand(op, 3), int_type(b, 32)));

  // Inline assembly numbers its results first, and then all its operands.
  Text code = {0};
  append_format(&code,
                "{ .reg .pred p; setp.ne.b32 p, $%d, 0; "
                "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ",
                sums + rhs_at + 1, 2 * sums, lhs->k,
                lhs->sums_floats ? "f32" : "s32", lhs->name, rhs->name);
  append_list(&code, 0, sums);
  append_format(&code, ", ");
  if (has_lhs_in_registers(op)) {
    append_list(&code, 2 * sums, sums + rhs_at);
  } else {
    append_format(&code, "$%d", 2 * sums);
  }
  append_format(&code, ", $%d, p%s", sums + rhs_at,
                lhs->sums_floats ? ", 1, 1" : "");
  if (lhs->transposes && !has_lhs_in_registers(op)) {
    append_format(&code, ", %d", is_transposed(op, "lhs_transposed"));
  }
  if (lhs->transposes) {
    append_format(&code, ", %d", is_transposed(op, "rhs_transposed"));
  }
  append_format(&code, "; }");
  replace_results(b, op, build_assembly(b, code.data, operands, sums));
  free(code.data);
  free(operands.items);
  return true;
}

// For a fence or a wait, whose results are its operands.
static bool map_ordering(Builder* b, Op op) {
  for (int i = 0; i < operand_count(op); i++) {
    int64_t bytes = byte_size(type_of(operand(op, i)));
    if (bytes < 8 || bytes % 4 != 0) {
      return error_at(location_of(op),
                      "each operand must fill two or more "
                      "whole registers");
    }
  }
  ValueArray operands = {0};
  for (int i = 0; i < operand_count(op); i++) {
    push_registers(b, &operands, operand(op, i));
  }
  Value registers = {0};
  if (op_is(op, "tc.wgmma_wait")) {
    char* code =
        format_string("wgmma.wait_group.sync.aligned %d;",
                      (int)mlirIntegerAttrGetValueInt(get_attr(op, "pending")));
    registers = build_assembly(b, code, operands, operands.count);
    free(code);
  } else {
    if (operands.count > 0) {
      registers = build_assembly(b, "", operands, operands.count);
    }
    call_intrinsic(b, "llvm.nvvm.wgmma.fence.sync.aligned", (Type){0},
                   (Values){0});
  }
  replace_results(b, op, registers);
  free(operands.items);
  return true;
}

bool is_wgmma_op(Op op) {
  return op_is(op, "tc.wgmma") || op_is(op, "tc.wgmma_fence") ||
         op_is(op, "tc.wgmma_wait");
}

bool map_wgmma_op(Op op, const GpuModel* gpu) {
  if (!gpu->has_warpgroup_mma) {
    return error_at(location_of(op), "%s has no wgmma", gpu->arch);
  }
  Builder b = builder_before(op);
  return op_is(op, "tc.wgmma") ? map_product(&b, op) : map_ordering(&b, op);
}

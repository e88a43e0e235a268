#include "map/instructions.h"

#include "ir/builder.h"
#include "mlir-c/Dialect/LLVM.h"

enum { MAX_REGISTERS = 4 };

// NVVM returns several registers as a struct.
static Type register_struct(MlirContext context, Type vector) {
  Type fields[MAX_REGISTERS];
  for (int i = 0; i < MAX_REGISTERS; i++) fields[i] = element_of(vector);
  return mlirLLVMStructTypeLiteralGet(context, element_count(vector), fields,
                                      false);
}

static Value registers_as_vector(Builder* b, Value registers, Type vector) {
  Value lanes[MAX_REGISTERS];
  int count = (int)element_count(vector);
  for (int64_t i = 0; i < count; i++) {
    lanes[i] = BUILD_VALUE(
        b, element_of(vector), "llvm.extractvalue",
        .operands = VALUES(registers),
        .attrs = ATTRS({"position", i64_array_attr(b->context, 1, &i)}));
  }
  return from_lanes(b, (Values){count, lanes});
}

// mma.sync takes f16 in pairs, and every other input as i32. Returns how many.
static int32_t push_input(Builder* b, ValueArray* registers, Value fragment,
                          const MatrixInstruction* instruction) {
  Type i32 = int_type(b, 32);
  int count = (int)(byte_size(type_of(fragment)) / 4);
  for (int i = 0; i < count; i++) {
    Value word;
    if (instruction->input == TC_F16) {
      word = slice_lanes(b, fragment, 2 * i, 2);
    } else if (instruction->rounds_to_tf32) {
      word = call_intrinsic(b, "llvm.nvvm.f2tf32.rna", i32,
                            VALUES(extract_lane(b, fragment, i)));
    } else {
      word = extract_lane(b, bitcast(b, fragment, vector_type(count, i32)), i);
    }
    PUSH(*registers, word);
  }
  return count;
}

static Attr formatted_attr(MlirContext context, char* text) {
  Attr attr = parse_attr(context, text);
  free(text);
  return attr;
}

// As the intrinsics have it.
static const char* f8_name(tc_element_type type) {
  if (type == TC_F8E4M3FN) return "e4m3";
  if (type == TC_F8E5M2) return "e5m2";
  return type == TC_F8E4M3FNUZ ? "fp8" : "bf8";
}

static Value build_mma_sync(Builder* b, Op op,
                            const MatrixInstruction* instruction) {
  MlirContext context = b->context;
  Type sums = type_of(result(op, 0));
  ValueArray registers = {0};
  int32_t segments[3];
  segments[0] = push_input(b, &registers, operand(op, 0), instruction);
  segments[1] = push_input(b, &registers, operand(op, 1), instruction);
  segments[2] = (int32_t)element_count(sums);
  for (int i = 0; i < segments[2]; i++) {
    PUSH(registers, extract_lane(b, operand(op, 2), i));
  }
  if (is_f8(instruction->input)) {  // which nvvm.mma.sync refuses
    char* name = format_string("llvm.nvvm.mma.m16n8k32.row.col.f32.%s.%s.f32",
                               f8_name(instruction->input),
                               f8_name(rhs_input_of(instruction)));
    Value summed = call_intrinsic(b, name, register_struct(context, sums),
                                  VALUES_IN(registers));
    free(name);
    free(registers.items);
    return registers_as_vector(b, summed, sums);
  }
  Attr input = formatted_attr(
      context,
      format_string("#nvvm.mma_type<%s>", strrchr(instruction->name, '.') + 1));
  Attr shape = formatted_attr(
      context, format_string("#nvvm.shape<m = %d, n = %d, k = %d>",
                             instruction->m, instruction->n, instruction->k));
  Attr overflow = is_float(sums)
                      ? mlirAttributeGetNull()
                      : parse_attr(context, "#nvvm.mma_int_overflow<wrapped>");
  Value summed = BUILD_VALUE(
      b, register_struct(context, sums), "nvvm.mma.sync",
      .operands = VALUES_IN(registers),
      .attrs = ATTRS(
          {"shape", shape}, {"intOverflowBehavior", overflow},
          {"layoutA", parse_attr(context, "#nvvm.mma_layout<row>")},
          {"layoutB", parse_attr(context, "#nvvm.mma_layout<col>")},
          {"multiplicandAPtxType", input}, {"multiplicandBPtxType", input},
          {"operandSegmentSizes", i32_array_attr(context, 3, segments)}));
  free(registers.items);
  return registers_as_vector(b, summed, sums);
}

static Value build_f8_mfma(Builder* b, Op op,
                           const MatrixInstruction* instruction) {
  char* name =
      format_string("llvm.amdgcn.mfma.f32.%dx%dx%d.%s.%s", instruction->m,
                    instruction->n, instruction->k, f8_name(instruction->input),
                    f8_name(rhs_input_of(instruction)));
  Value lhs = bitcast(b, operand(op, 0), int_type(b, 64));
  Value rhs = bitcast(b, operand(op, 1), int_type(b, 64));
  Value none = zero(b, int_type(b, 32));  // no broadcasts between lanes
  Value sums =
      call_intrinsic(b, name, type_of(result(op, 0)),
                     VALUES(lhs, rhs, operand(op, 2), none, none, none));
  free(name);
  return sums;
}

static Value build_mfma(Builder* b, Op op,
                        const MatrixInstruction* instruction) {
  if (is_f8(instruction->input)) return build_f8_mfma(b, op, instruction);
  Value inputs[2];
  for (int i = 0; i < 2; i++) {
    inputs[i] = operand(op, i);
    if (element_count(type_of(inputs[i])) == 1) {
      inputs[i] = extract_lane(b, inputs[i], 0);
    }
  }
  return BUILD_VALUE(
      b, type_of(result(op, 0)), "amdgpu.mfma",
      .operands = VALUES(inputs[0], inputs[1], operand(op, 2)),
      .attrs = ATTRS({"m", i32_attr(b->context, instruction->m)},
                     {"n", i32_attr(b->context, instruction->n)},
                     {"k", i32_attr(b->context, instruction->k)}));
}

static bool takes_operands(Op op, const MatrixInstruction* instruction) {
  const Fragment* fragments[] = {instruction->lhs, instruction->rhs,
                                 instruction->acc};
  tc_element_type input =
      is_f8(instruction->input) ? TC_I8 : instruction->input;
  for (int i = 0; i < COUNT_OF(fragments); i++) {
    Type type = type_of(operand(op, i));
    if (element_count(type) != 1 << fragments[i]->element_bits ||
        (i < 2 && buffer_element_type(type) != input)) {
      return false;
    }
  }
  return true;
}

bool map_mma(Op op, const GpuModel* gpu) {
  const char* name = attr_string(get_attr(op, "instruction"));
  const MatrixInstruction* instruction = find_instruction(gpu, name);
  if (!instruction || !takes_operands(op, instruction)) {
    return error_at(location_of(op), "%s has no '%s' for these operands",
                    gpu->arch, name);
  }
  Builder b = builder_before(op);
  replace_op(op, gpu->vendor == NVIDIA ? build_mma_sync(&b, op, instruction)
                                       : build_mfma(&b, op, instruction));
  return true;
}

bool map_load_matrices(Op op, const GpuModel* gpu) {
  if (!gpu->has_load_matrices) {
    return error_at(location_of(op), "%s cannot load matrices", gpu->arch);
  }
  Builder b = builder_before(op);
  MlirContext context = b.context;
  Type words = type_of(result(op, 0));
  const char* layout = get_attr(op, "transposed").ptr ? "#nvvm.mma_layout<col>"
                                                      : "#nvvm.mma_layout<row>";
  Value loaded = BUILD_VALUE(
      &b, register_struct(context, words), "nvvm.ldmatrix",
      .operands = VALUES(operand(op, 0)),
      .attrs =
          ATTRS({"num", i32_attr(context, (int32_t)element_count(words))},
                {"layout", parse_attr(context, layout)},
                {"shape",
                 parse_attr(context, "#nvvm.ld_st_matrix_shape<m = 8, n = 8>")},
                {"eltType",
                 parse_attr(context, "#nvvm.ld_st_matrix_elt_type<b16>")}));
  replace_op(op, registers_as_vector(&b, loaded, words));
  return true;
}

#include "import/old_ops.h"

#include <fnmatch.h>

#include "import/regions.h"
#include "import/steps.h"

typedef struct {
  const char* pattern;  // as in ksh
  const char* advice;
} Advice;

static const char* find_advice(const Advice* table, int count,
                               const char* text) {
  for (int i = 0; i < count; i++) {
    if (fnmatch(table[i].pattern, text, FNM_EXTMATCH) == 0) {
      return table[i].advice;
    }
  }
  return NULL;
}

const char* advice_on_error(const char* message) {
  static const Advice errors[] = {
      {"'linalg.fill' op expected fill value type*",
       "linalg.fill no longer casts, so convert the scalar first"},
      {"'linalg.map' op expects number of operands to match the arity*",
       "the body now takes one more argument, for the output"},
      {"custom op 'tensor.from_elements' invalid kind of type*",
       "the type is now the result's, as in tensor<1xf32>"},
      {"custom op 'bufferization.to_@(buffer|tensor)' @(expected 'to'|invalid "
       "kind of type*)",
       "these now give both types: bufferization.to_buffer %t : T to M, and "
       "bufferization.to_tensor %m : M to T"},
      {"elements hex data size is invalid*[x<]i1>'",
       "a hex string of i1 now packs 8 elements to a byte; write the values "
       "out"},
      {"custom op 'mps?(x).*' has no custom assembly form",
       "this dialect has only the generic form, as in `\"mps.add\"(%a, %b)`"},
  };
  return find_advice(errors, COUNT_OF(errors), message);
}

bool refuse_unknown_op(MlirLocation loc, const char* name, int length) {
  static const Advice ops[] = {

      {"linalg.elemwise_@(binary|unary)",
       "it is now linalg.elementwise, or a named op such as linalg.mul; these "
       "neither cast nor take scalars"},
      {"linalg.init_tensor", "it is now tensor.empty() : T"},
      {"linalg.?(batch_)matmul_transpose_[ab]",
       "it is now linalg.matmul or linalg.batch_matmul with indexing_maps"},
      {"linalg.matmul_unsigned",
       "it is now linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}"},
      {"torch?(_c).*",
       "turn the file into linalg first, with `iree-compile --compile-to=input "
       "IN -o OUT` or `torch-mlir-opt "
       "--torchdynamo-export-to-torch-backend-pipeline "
       "--torch-backend-to-linalg-on-tensors-backend-pipeline IN -o OUT`"},
      {"@(stablehlo|chlo).*",
       "turn the file into linalg first, with `iree-compile --compile-to=input "
       "IN -o OUT` or `stablehlo-opt --chlo-legalize-to-stablehlo "
       "--stablehlo-legalize-to-linalg IN -o OUT`"},
  };
  char* op = format_string("%.*s", length, name);
  const char* advice = find_advice(ops, COUNT_OF(ops), op);
  if (advice) {
    error_at(loc, "unknown op '%s': %s", op, advice);
  } else if (fnmatch("@(flow|hal|iree_*|mps?(x)|stream|tm_tensor|util).*", op,
                     FNM_EXTMATCH) == 0) {
    error_at(loc, "tc does not support the op '%s'", op);
  } else {
    error_at(loc, "unknown op '%s'", op);
  }
  free(op);
  return false;
}

// Appends the one dynamic extent, if any, of those into which `dim` is split.
// What is malformed is left to the verifier.
static bool infer_extent(Op op, int dim, Attr group, int* next) {
  Shape shape = shape_of(type_of(result(op, 0)));
  int unknowns = 0;
  int64_t known = 1;
  intptr_t count =
      mlirAttributeIsAArray(group) ? mlirArrayAttrGetNumElements(group) : 0;
  for (; count > 0 && *next < shape.rank; count--, ++*next) {
    unknowns += shape.dims[*next] == DYNAMIC;
    known *= max64(shape.dims[*next], 1);
  }
  if (unknowns != 1) {
    return unknowns == 0 ||
           error_at(
               location_of(op),
               "tensor.expand_shape now needs output_shape [...] before "
               "the colon; with several ? in a group it cannot be derived");
  }
  Builder b = builder_before(op);
  mlirContextGetOrLoadDialect(b.context, string_ref("arith"));
  Value whole =
      BUILD_VALUE(&b, index_type(&b), "tensor.dim",
                  .operands = VALUES(operand(op, 0),
                                     int_constant(&b, index_type(&b), dim)));
  append_operand(op, div_const(&b, whole, known));
  return true;
}

static bool infer_output_shape(Op op) {
  Attr given = get_attr(op, "static_output_shape");
  if (result_count(op) != 1 || operand_count(op) != 1 ||
      (given.ptr && mlirAttributeIsADenseI64Array(given) &&
       mlirDenseArrayGetNumElements(given) > 0)) {
    return true;
  }
  Type type = type_of(result(op, 0));
  if (!check_type(location_of(op), type)) return false;
  Shape shape = shape_of(type);
  set_attr(op, "static_output_shape",
           i64_array_attr(context_of(op), shape.rank, shape.dims));
  Attr groups = get_attr(op, "reassociation");
  if (!groups.ptr || !mlirAttributeIsAArray(groups)) return true;
  for (int dim = 0, next = 0; dim < mlirArrayAttrGetNumElements(groups);
       dim++) {
    if (!infer_extent(op, dim, mlirArrayAttrGetElement(groups, dim), &next)) {
      return false;
    }
  }
  return true;
}

static void update_pad_terminator(Op yield) {
  if (!op_is(mlirOperationGetParentOperation(yield), "tensor.pad") ||
      operand_count(yield) != 1) {
    return;
  }
  Builder b = builder_before(yield);
  BUILD(&b, "tensor.yield", .operands = VALUES(operand(yield, 0)));
  mlirOperationDestroy(yield);
}

bool update_old_ops(Op module) {
  OpArray ops = collect_ops(module, NULL);
  bool ok = true;
  for (int i = 0; ok && i < ops.count; i++) {
    if (op_is(ops.items[i], "tensor.expand_shape")) {
      ok = infer_output_shape(ops.items[i]);
    } else if (op_is(ops.items[i], "linalg.yield")) {
      update_pad_terminator(ops.items[i]);
    }
  }
  free(ops.items);
  return ok;
}

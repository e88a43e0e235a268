#include "graph/isolate.h"

#include "emit/outline.h"
#include "import/steps.h"

static Op outermost(Op op) {
  Op parent = mlirOperationGetParentOperation(op);
  return parent.ptr ? outermost(parent) : op;
}

// A function takes a scalar as a tensor of rank 0.
static void box_scalars(Op kernel) {
  Builder b = builder_before(kernel);
  for (int i = 0; i < operand_count(kernel); i++) {
    Value scalar = operand(kernel, i);
    Type type = type_of(scalar);
    if (is_tensor(scalar)) continue;
    mlirValueSetType(scalar, tensor_type((Shape){0}, type));
    mlirOperationSetOperand(
        kernel, i,
        BUILD_VALUE(&b, type, "tensor.extract", .operands = VALUES(scalar)));
  }
  update_signature(mlirOperationGetParentOperation(kernel));
}

Op isolate_kernel(Op kernel) {
  Op program = outermost(kernel);
  Op module =
      mlirModuleGetOperation(mlirModuleCreateEmpty(location_of(kernel)));
  for (intptr_t i = 0; i < mlirOperationGetNumDiscardableAttributes(program);
       i++) {
    MlirNamedAttribute each = mlirOperationGetDiscardableAttribute(program, i);
    set_attr(module, mlirIdentifierStr(each.name).data, each.attribute);
  }
  Builder top = builder_at_end(body_of(module), location_of(kernel));
  box_scalars(build_kernel_function(&top, "main", kernel));
  return module;
}

Op isolate_launch(Op launch, Op code) {
  Op module = isolate_kernel(launch);
  mlirBlockAppendOwnedOperation(body_of(module), mlirOperationClone(code));
  return module;
}

#include "graph/isolate.h"

#include "emit/outline.h"

static Op outermost(Op op) {
  Op parent = mlirOperationGetParentOperation(op);
  return parent.ptr ? outermost(parent) : op;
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
  build_kernel_function(&top, "main", kernel);
  return module;
}

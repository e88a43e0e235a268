#include "lower/grid_constants.h"

#include "emit/emitter.h"
#include "mlir-c/Dialect/LLVM.h"

enum { MAP_BYTES = 128, MAP_ALIGNMENT = 64 };

// Without grid_constant, each thread would copy the map to its local memory,
// where the copy engine cannot read it.
static Attr map_attributes(MlirContext context) {
  Type bytes = mlirLLVMArrayTypeGet(mlirIntegerTypeGet(context, 8), MAP_BYTES);
  return dictionary_attr(
      context, ATTRS({"llvm.align", i64_attr(context, MAP_ALIGNMENT)},
                     {"llvm.byval", mlirTypeAttrGet(bytes)},
                     {"nvvm.grid_constant", mlirUnitAttrGet(context)}));
}

static void mark_last_parameters(Op function, int64_t map_count) {
  MlirContext context = context_of(function);
  Attr old = get_attr(function, "arg_attrs");
  int count = argument_count(body_of(function));
  Attr* attrs = NEW(Attr, count);
  for (int i = 0; i < count; i++) {
    attrs[i] = old.ptr ? mlirArrayAttrGetElement(old, i)
                       : dictionary_attr(context, (NamedAttrs){0});
    if (i >= count - map_count) attrs[i] = map_attributes(context);
  }
  set_attr(function, "arg_attrs", mlirArrayAttrGet(context, count, attrs));
  free(attrs);
}

void pass_maps_by_value(Op module) {
  FOR_EACH_OP(kernel, body_of(module)) {
    LaunchInfo launch;
    if (!read_launch_info(kernel, &launch) || !launch.tensor_maps) continue;
    FOR_EACH_OP(op, body_of(kernel)) {
      if (op_is(op, "llvm.func") && get_attr(op, "gpu.kernel").ptr) {
        mark_last_parameters(op, launch.tensor_maps);
      }
    }
  }
}

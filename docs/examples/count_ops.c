// A pass plugin for tc-opt: count-ops notes how many ops the module holds.
#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/BuiltinTypes.h>
#include <tc/compiler_mlir.h>

static MlirWalkResult count_one(MlirOperation op, void* count) {
  (void)op;
  ++*(int*)count;
  return MlirWalkResultAdvance;
}

static bool count_ops(MlirOperation module) {
  int count = 0;
  mlirOperationWalk(module, count_one, &count, MlirWalkPostOrder);
  MlirType i32 = mlirIntegerTypeGet(mlirOperationGetContext(module), 32);
  mlirOperationSetAttributeByName(module,
                                  mlirStringRefCreateFromCString("example.ops"),
                                  mlirIntegerAttrGet(i32, count));
  return true;
}

static void register_passes(void) {
  tc_register_pass("count-ops", "Count the ops", NULL, count_ops);
}

// What MLIR asks of every plugin, laid out as its PassPluginLibraryInfo.
typedef struct {
  uint32_t api_version;
  const char *name, *version;
  void (*register_passes)(void);
} plugin_info;

plugin_info mlirGetPassPluginInfo(void);
plugin_info mlirGetPassPluginInfo(void) {
  return (plugin_info){1, "count-ops", "1", register_passes};
}

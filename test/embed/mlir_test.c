// tc/compiler_mlir.h, from a program that uses MLIR itself.
#include "embed/compiling.h"
#include "llvm-c/Core.h"
#include "llvm-c/Support.h"
#include "mlir-c/AffineExpr.h"
#include "mlir-c/BuiltinAttributes.h"
#include "mlir-c/BuiltinTypes.h"
#include "mlir-c/Diagnostics.h"
#include "mlir-c/RegisterEverything.h"
#include "tc/compiler_mlir.h"

#define REF(text) mlirStringRefCreateFromCString(text)

static MlirModule parsed(MlirContext context, const char* text) {
  MlirModule module = mlirModuleCreateParse(context, REF(text));
  REQUIRE(module.ptr);
  return module;
}

static void write_to_stream(MlirStringRef piece, void* stream) {
  fwrite(piece.data, 1, piece.length, stream);
}

// One byte in, so that nothing in it is aligned.
static size_t write_bytecode(MlirModule module, char (*out)[4096]) {
  FILE* stream = fmemopen(*out + 1, sizeof *out - 1, "w");
  REQUIRE(stream);
  mlirOperationWriteBytecode(mlirModuleGetOperation(module), write_to_stream,
                             stream);
  size_t size = ftell(stream);
  fclose(stream);
  return size;
}

static void* compile_and_run(void* module) {
  tc_compile_output output;
  Heard heard;
  tc_compile_options options = listening(&heard);
  tc_compile_result result =
      tc_compile_mlir(&options, *(MlirModule*)module, &output);
  require(result == TC_COMPILE_OK, heard.first, __FILE__, __LINE__);
  require_scaling(output);
  return NULL;
}

static void the_module_is_shared_and_unchanged(MlirContext context) {
  MlirModule module = parsed(context, scaling);
  static char before[4096], after[4096];
  size_t size = write_bytecode(module, &before);
  pthread_t other;
  REQUIRE(!pthread_create(&other, NULL, compile_and_run, &module));
  compile_and_run(&module);
  pthread_join(other, NULL);
  REQUIRE(write_bytecode(module, &after) == size);
  REQUIRE(!memcmp(before, after, sizeof before));
  mlirModuleDestroy(module);

  tc_compile_output output;
  REQUIRE(tc_compile_source(NULL, before + 1, size, NULL, &output) ==
          TC_COMPILE_OK);
  require_scaling(output);
}

static MlirLogicalResult never_called(MlirDiagnostic diagnostic, void* data) {
  (void)diagnostic;
  REQUIRE(data);
  return mlirLogicalResultSuccess();
}

static void require_refusal(MlirModule module, const char* error) {
  Heard heard;
  tc_compile_options options = listening(&heard);
  tc_compile_output output;
  REQUIRE(tc_compile_mlir(&options, module, &output) == TC_COMPILE_FAILED);
  require_error(&heard, error);
  mlirModuleDestroy(module);
}

// Returns the block of the one region that it gives the op, if any.
static MlirBlock append_op(MlirBlock block, const char* name, MlirLocation loc,
                           bool has_region) {
  MlirOperationState state = mlirOperationStateGet(REF(name), loc);
  MlirBlock body = {0};
  if (has_region) {
    MlirRegion region = mlirRegionCreate();
    body = mlirBlockCreate(0, NULL, NULL);
    mlirRegionAppendOwnedBlock(region, body);
    mlirOperationStateAddOwnedRegions(&state, 1, &region);
  }
  mlirBlockAppendOwnedOperation(block, mlirOperationCreate(&state));
  return body;
}

static void errors_have_the_callers_locations(MlirContext context) {
  require_refusal(parsed(context,
                         "func.func @main() { \"gpu.barrier\"() : () -> () "
                         "loc(\"layer\"(\"model.py\":12:5))\n return }"),
                  "model.py:12:5: 'gpu.barrier' is not supported");

  // Among several functions, MLIR verifies on its own threads.
  MlirModule invalid =
      parsed(context, "func.func @f() { return } func.func @g() { return }");
  MlirOperation first = mlirBlockGetFirstOperation(mlirModuleGetBody(invalid));
  MlirBlock body = mlirRegionGetFirstBlock(mlirOperationGetFirstRegion(first));
  MlirOperation last = mlirBlockGetTerminator(body);
  mlirOperationRemoveFromParent(last);
  append_op(body, "arith.constant",
            mlirLocationFileLineColGet(context, REF("model.py"), 3, 1), false);
  mlirBlockAppendOwnedOperation(body, last);
  require_refusal(invalid, "model.py:3:1: 'arith.constant' op");
}

static void limits_hold_for_what_no_parser_has_seen(MlirContext context) {
  enum { DEPTH = 501 };
  MlirLocation loc = mlirLocationFileLineColGet(context, REF("deep.py"), 1, 2);
  MlirModule module = mlirModuleCreateEmpty(loc);
  MlirBlock block = mlirModuleGetBody(module);
  for (int i = 0; i < DEPTH; i++) {
    block = append_op(block, "builtin.module", loc, true);
  }
  require_refusal(module, "deep.py:1:2: regions nest more than 500 deep");

  MlirType type = mlirF32TypeGet(context);
  MlirLocation deep = loc;
  MlirAffineExpr sum = mlirAffineDimExprGet(context, 0);
  for (int i = 0; i < 100 * DEPTH; i++) {
    type = mlirTupleTypeGet(context, 1, &type);
    deep = mlirLocationCallSiteGet(deep, loc);
    if (i > DEPTH) continue;
    sum = mlirAffineAddExprGet(sum, mlirAffineDimExprGet(context, 1 + i % 2));
  }
  const MlirAttribute attributes[] = {
      mlirTypeAttrGet(type), mlirLocationGetAttribute(deep),
      mlirAffineMapAttrGet(mlirAffineMapGet(context, 3, 0, 1, &sum))};
  for (size_t i = 0; i < sizeof attributes / sizeof *attributes; i++) {
    module = mlirModuleCreateEmpty(loc);
    mlirOperationSetAttributeByName(mlirModuleGetOperation(module), REF("a.b"),
                                    attributes[i]);
    require_refusal(module,
                    "deep.py:1:2: an attribute, type or location nests more");
  }
}

static void mps_ops_compile(MlirContext context) {
  MlirModule module =
      parsed(context,
             "func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {\n"
             "  %w = \"mps.constant\"() <{value = dense<[1., 2., 3., 4.]> :\n"
             "      tensor<4xf32>}> : () -> tensor<4xf32>\n"
             "  %y = \"mps.multiply\"(%x, %w) :\n"
             "      (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>\n"
             "  return %y : tensor<4xf32>\n}");
  compile_and_run(&module);
  mlirModuleDestroy(module);
}

static void llvms_options_keep_their_values(void) {
  const char* argv[] = {"host", "-non-global-value-max-name-size=3"};
  LLVMParseCommandLineOptions(2, argv, NULL);
  require_scaling(compiled(NULL, scaling));
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = LLVMModuleCreateWithNameInContext("m", context);
  LLVMValueRef function = LLVMAddFunction(
      module, "f",
      LLVMFunctionType(LLVMVoidTypeInContext(context), NULL, 0, 0));
  REQUIRE(!strcmp(LLVMGetBasicBlockName(LLVMAppendBasicBlockInContext(
                      context, function, "abcdef")),
                  "abc"));
  LLVMContextDispose(context);
}

static bool fail_pass(MlirOperation op) { return !op.ptr; }

static void a_pass_cannot_take_anothers_name(void) {
  REQUIRE(tc_register_pass("mine", "", "", fail_pass));
  REQUIRE(!tc_register_pass("mine", "", "", fail_pass));
  REQUIRE(!tc_register_pass("tc-import", "", "", fail_pass));
}

int main(void) {
  // One that has never heard of tc.
  mlirRegisterAllPasses();
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, true);
  mlirDialectRegistryDestroy(registry);
  mlirContextAttachDiagnosticHandler(context, never_called, NULL, NULL);
  the_module_is_shared_and_unchanged(context);
  errors_have_the_callers_locations(context);
  limits_hold_for_what_no_parser_has_seen(context);
  mlirContextSetAllowUnregisteredDialects(context, true);
  mps_ops_compile(context);
  mlirContextDestroy(context);

  context = mlirContextCreateWithThreading(false);
  tc_register_dialects(context);
  mps_ops_compile(context);
  mlirContextDestroy(context);

  a_pass_cannot_take_anothers_name();
  llvms_options_keep_their_values();
  return 0;
}

#include "link/codegen.h"

#include <pthread.h>

#include "link/builtins.h"
#include "link/simulator_rewrite.h"
#include "llvm-c/Linker.h"
#include "llvm-c/Transforms/PassBuilder.h"
#include "mlir-c/Target/LLVMIR.h"

// The emitters have tiled, unrolled and vectorized already, so CPU kernels need
// only tidying, which takes a fraction of the time of default<O3>.
#define CPU_KERNEL_PASSES                                                  \
  "function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"        \
  "loop-mssa(loop-rotate,licm),early-cse,instcombine<no-verify-fixpoint>," \
  "simplifycfg)"
#define GPU_KERNEL_PASSES "default<O3>"

// Version 6 would need ROCm 6.3 or later.
enum { AMD_CODE_OBJECT_VERSION = 500 };

static void initialize_back_ends(void) {
#define INITIALIZE(name)              \
  LLVMInitialize##name##TargetInfo(); \
  LLVMInitialize##name##Target();     \
  LLVMInitialize##name##TargetMC();   \
  LLVMInitialize##name##AsmPrinter()
  INITIALIZE(X86);
  INITIALIZE(AArch64);
  INITIALIZE(NVPTX);
  INITIALIZE(AMDGPU);
#undef INITIALIZE
}

static LLVMTargetMachineRef create_machine(const char* triple, const char* cpu,
                                           const char* features,
                                           LLVMCodeGenOptLevel level) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_back_ends);
  LLVMTargetRef back_end = NULL;
  if (LLVMGetTargetFromTriple(triple, &back_end, NULL)) abort();
  return LLVMCreateTargetMachine(back_end, triple, cpu, features, level,
                                 LLVMRelocPIC, LLVMCodeModelDefault);
}

static LLVMTargetMachineRef host_machine(const Target* target,
                                         LLVMCodeGenOptLevel level) {
  char* triple = format_string("%s-unknown-linux-gnu", target->host->name);
  LLVMTargetMachineRef machine =
      create_machine(triple, target->host_cpu, target->host_features, level);
  free(triple);
  return machine;
}

static LLVMTargetMachineRef kernel_machine(const Target* target) {
  if (!target->gpu) return host_machine(target, LLVMCodeGenLevelDefault);
  bool nvidia = target->gpu->vendor == NVIDIA;
  return create_machine(nvidia ? "nvptx64-nvidia-cuda" : "amdgcn-amd-amdhsa",
                        target->arch, nvidia ? target->gpu->ptx_version : "",
                        LLVMCodeGenLevelAggressive);
}

static bool fail(Unit* unit, const char* message) {
  unit->failed = true;
  return error_at(unit->loc, "cannot compile for %s: %s", unit->target->name,
                  message);
}

// Without a handler, LLVM would end the process on an error.
static void on_diagnostic(LLVMDiagnosticInfoRef info, void* unit) {
  if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
  char* message = LLVMGetDiagInfoDescription(info);
  fail(unit, message);
  LLVMDisposeMessage(message);
}

static void adopt_machine(LLVMModuleRef module, LLVMTargetMachineRef machine) {
  char* triple = LLVMGetTargetMachineTriple(machine);
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
  LLVMSetTarget(module, triple);
  LLVMSetModuleDataLayout(module, layout);
  LLVMDisposeTargetData(layout);
  LLVMDisposeMessage(triple);
}

static bool optimize(Unit* unit, const char* passes) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMPassBuilderOptionsSetLoopUnrolling(options, false);
  LLVMErrorRef error =
      LLVMRunPasses(unit->module, passes, unit->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return !unit->failed;
  char* message = LLVMGetErrorMessage(error);
  fail(unit, message);
  LLVMDisposeErrorMessage(message);
  return false;
}

static void set_code_object_version(Unit* unit) {
  static const char key[] = "amdhsa_code_object_version";
  LLVMValueRef version = LLVMConstInt(LLVMInt32TypeInContext(unit->context),
                                      AMD_CODE_OBJECT_VERSION, false);
  LLVMAddModuleFlag(unit->module, LLVMModuleFlagBehaviorError, key,
                    sizeof key - 1, LLVMValueAsMetadata(version));
}

static void tune_functions(Unit* unit, const char* cpu) {
  for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
       function = LLVMGetNextFunction(function)) {
    if (LLVMIsDeclaration(function)) continue;
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", cpu);
  }
}

bool open_unit(Unit* unit, const Target* target, UnitKind kind, OpArray modules,
               MlirLocation loc) {
  *unit = (Unit){.target = target, .loc = loc, .context = LLVMContextCreate()};
  LLVMContextSetDiagnosticHandler(unit->context, on_diagnostic, unit);
  unit->machine = kind == KERNELS ? kernel_machine(target)
                                  : host_machine(target, LLVMCodeGenLevelNone);
  unit->module = LLVMModuleCreateWithNameInContext("tc", unit->context);
  adopt_machine(unit->module, unit->machine);
  for (int i = 0; i < modules.count; i++) {
    LLVMModuleRef part =
        mlirTranslateModuleToLLVMIR(modules.items[i], unit->context);
    if (!part) return false;
    adopt_machine(part, unit->machine);
    if (LLVMLinkModules2(unit->module, part)) return false;
  }
  if (target->tuned_cpu[0]) tune_functions(unit, target->tuned_cpu);
  return true;
}

bool optimize_unit(Unit* unit) {
  const Target* target = unit->target;
  if (target->gpu && target->gpu->vendor == AMD) set_code_object_version(unit);
  unit->simulated = target->driver == TC_DRIVER_SIM;
  return optimize(unit, target->gpu ? GPU_KERNEL_PASSES : CPU_KERNEL_PASSES);
}

void close_unit(Unit* unit) {
  LLVMDisposeModule(unit->module);
  LLVMDisposeTargetMachine(unit->machine);
  LLVMContextDispose(unit->context);
}

void append_llvm_ir(const Unit* unit, Text* out) {
  char* text = LLVMPrintModuleToString(unit->module);
  append_bytes(out, text, strlen(text));
  LLVMDisposeMessage(text);
}

static bool move_to_simulator(Unit* unit) {
  LLVMDisposeTargetMachine(unit->machine);
  unit->machine = host_machine(unit->target, LLVMCodeGenLevelNone);
  char* message = NULL;
  if (tc_rewrite_for_simulator(unit->module, unit->machine, unit->target->arch,
                               &message)) {
    return true;
  }
  fail(unit, message);
  free(message);
  return false;
}

static bool generate(Unit* unit, LLVMCodeGenFileType type, Text* out) {
  if (unit->simulated && !move_to_simulator(unit)) return false;
  if (unit->target->cpu && unit->target->host != &x86_64)
    avoid_builtins(unit->module);
  char* message = NULL;
  LLVMMemoryBufferRef code = NULL;
  if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type,
                                          &message, &code)) {
    fail(unit, message);
    LLVMDisposeMessage(message);
    return false;
  }
  append_bytes(out, LLVMGetBufferStart(code), LLVMGetBufferSize(code));
  LLVMDisposeMemoryBuffer(code);
  return !unit->failed;
}

// ptxas ends a string, such as a source file's name, even at an escaped quote.
static void append_ptx(const char* ptx, Text* out) {
  for (const char* escape; (escape = strchr(ptx, '\\')) && escape[1];
       ptx = escape + 2) {
    bool is_quote = escape[1] == '"';
    append_bytes(out, ptx, escape - ptx + (is_quote ? 0 : 2));
    if (is_quote) append_format(out, "\\042");
  }
  append_bytes(out, ptx, strlen(ptx));
}

bool append_assembly(Unit* unit, Text* out) {
  if (unit->target->driver != TC_DRIVER_CUDA) {
    return generate(unit, LLVMAssemblyFile, out);
  }
  Text ptx = {0};
  bool ok = generate(unit, LLVMAssemblyFile, &ptx);
  if (ok) append_ptx(ptx.data, out);
  free(ptx.data);
  return ok;
}

bool append_object(Unit* unit, Text* out) {
  return generate(unit, LLVMObjectFile, out);
}

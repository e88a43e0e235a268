// sim-compile IN.ll ARCH OUT.o: compiles GPU LLVM IR for the simulator.
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>

#include "link/simulator_rewrite.h"

static LLVMTargetMachineRef create_host_machine(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  char* triple = LLVMGetDefaultTargetTriple();
  char* cpu = LLVMGetHostCPUName();
  char* features = LLVMGetHostCPUFeatures();
  LLVMTargetRef target;
  LLVMGetTargetFromTriple(triple, &target, NULL);
  LLVMTargetMachineRef host = LLVMCreateTargetMachine(
      target, triple, cpu, features, LLVMCodeGenLevelNone, LLVMRelocPIC,
      LLVMCodeModelDefault);
  LLVMDisposeMessage(features);
  LLVMDisposeMessage(cpu);
  LLVMDisposeMessage(triple);
  return host;
}

static bool is_invalid(LLVMModuleRef module) {
  return LLVMVerifyModule(module, LLVMPrintMessageAction, NULL);
}

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: sim-compile IN.ll ARCH OUT.o\n", stderr);
    return 2;
  }
  LLVMTargetMachineRef host = create_host_machine();
  LLVMContextRef context = LLVMContextCreate();
  LLVMMemoryBufferRef text = NULL;
  LLVMModuleRef module;
  char* error = NULL;
  bool failed =
      LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &text, &error) ||
      LLVMParseIRInContext2(context, text, &module, &error) ||
      is_invalid(module) ||
      !tc_rewrite_for_simulator(module, host, argv[2], &error) ||
      is_invalid(module) ||
      LLVMTargetMachineEmitToFile(host, module, argv[3], LLVMObjectFile,
                                  &error);
  if (error) fprintf(stderr, "error: %s\n", error);
  LLVMDisposeMessage(error);
  LLVMDisposeMemoryBuffer(text);
  LLVMContextDispose(context);
  LLVMDisposeTargetMachine(host);
  return failed;
}

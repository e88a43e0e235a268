// sim-compile IN.ll ARCH OUT.o: compiles GPU LLVM IR for the simulator.
#include <llvm-c/Analysis.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>

#include "link/simulator_rewrite.h"

int main(int argc, char** argv) {
  if (argc != 4) {
    fputs("usage: sim-compile IN.ll ARCH OUT.o\n", stderr);
    return 2;
  }
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
  char* triple = LLVMGetDefaultTargetTriple();
  char* error = NULL;
  LLVMTargetRef target;
  LLVMGetTargetFromTriple(triple, &target, &error);
  LLVMTargetMachineRef host = LLVMCreateTargetMachine(
      target, triple, LLVMGetHostCPUName(), LLVMGetHostCPUFeatures(),
      LLVMCodeGenLevelNone, LLVMRelocPIC, LLVMCodeModelDefault);

  LLVMMemoryBufferRef text;
  LLVMModuleRef module;
  if (LLVMCreateMemoryBufferWithContentsOfFile(argv[1], &text, &error) ||
      LLVMParseIRInContext2(LLVMContextCreate(), text, &module, &error) ||
      LLVMVerifyModule(module, LLVMReturnStatusAction, &error) ||
      !tc_rewrite_for_simulator(module, host, argv[2], &error) ||
      LLVMVerifyModule(module, LLVMReturnStatusAction, &error) ||
      LLVMTargetMachineEmitToFile(host, module, argv[3], LLVMObjectFile,
                                  &error)) {
    fprintf(stderr, "error: %s\n", error);
    return 1;
  }
  return 0;
}

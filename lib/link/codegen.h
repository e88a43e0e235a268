// From the LLVM dialect to machine code. Separate units may be compiled on
// separate threads.
#ifndef TC_LINK_CODEGEN_H_
#define TC_LINK_CODEGEN_H_

#include "llvm-c/Core.h"
#include "llvm-c/TargetMachine.h"
#include "target/target.h"

typedef enum { HOST_PROGRAM, KERNELS } UnitKind;

typedef struct {
  const Target* target;
  MlirLocation loc;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
  bool simulated;
  bool failed;
} Unit;

// All of these return false after an error.

// Translates the modules into one. Close the unit either way.
bool open_unit(Unit* unit, const Target* target, UnitKind kind, OpArray modules,
               MlirLocation loc);
void close_unit(Unit* unit);
// For kernels, before any of the rest.
bool optimize_unit(Unit* unit);

void append_llvm_ir(const Unit* unit, Text* out);
// Each of these ends the unit's use. A simulated GPU's code is the host's; a
// CUDA target has only assembly, which is PTX.
bool append_assembly(Unit* unit, Text* out);
bool append_object(Unit* unit, Text* out);

#endif  // TC_LINK_CODEGEN_H_

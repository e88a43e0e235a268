// Lowers the kernels and the host program with the passes that their target
// needs, nearly all of them upstream's.
#include "lower/grid_constants.h"
#include "passes.h"
#include "target/target.h"

// Half-precision arithmetic is done in f32 on every target: most have none, and
// would otherwise round after each op.
#define SCALAR_OPS                      \
  "tc-freeze-undefined,tc-expand-math," \
  "arith-emulate-unsupported-floats{source-types=f16,bf16 target-type=f32}"
#define NO_ROLLBACK "{allow-pattern-rollback=false}"
#define STRUCTURE "convert-scf-to-cf" NO_ROLLBACK ",convert-vector-to-llvm"

// On a CPU, LLVM would round to bf16 through a library call for each lane. For
// gfx942 it moves ops past the rounding, and then cannot select them.
#define EXPAND_BF16 "arith-expand{include-bf16=true}"
#define CPU_PASSES                                                        \
  "builtin.module(tc-lower-dot," SCALAR_OPS "," EXPAND_BF16 "," STRUCTURE \
  ",convert-to-llvm,reconcile-unrealized-casts)"
#define GPU_PASSES(expansion, conversion)                             \
  "gpu.module(" SCALAR_OPS "," expansion "," STRUCTURE "," conversion \
  ",reconcile-unrealized-casts),"

static bool run(Op module, RunningPass* pass) {
  Target target;
  if (!target_of(module, &target)) return false;
  char* passes;
  if (!target.gpu) {
    passes = format_string(CPU_PASSES);
  } else if (target.gpu->vendor == NVIDIA) {
    passes = format_string(GPU_PASSES("arith-expand", "convert-gpu-to-nvvm")
                               CPU_PASSES);
  } else {
    passes = format_string(
        GPU_PASSES(EXPAND_BF16, "convert-gpu-to-rocdl{chipset=%s runtime=HIP}")
            CPU_PASSES,
        target.gpu->arch);
  }
  bool ok = bridge_run_nested(pass, module, passes);
  free(passes);
  if (ok) pass_maps_by_value(module);
  return ok;
}

const PassDefinition lower_to_llvm_pass = {
    .name = "tc-lower-to-llvm",
    .summary = "Lower kernels and the host program to LLVM, NVVM and ROCDL",
    .run = run,
    .dialects =
        "amdgpu arith cf llvm math memref nvvm rocdl scf tensor ub vector"};

#include "emit/contract.h"

#include "emit/gpu_matvec.h"
#include "emit/hopper_config.h"
#include "emit/prepack.h"
#include "passes.h"

static bool emit_contraction(Emitter* e) {
  Contraction c;
  if (!read_contraction(e->kernel, &c)) return false;
  if (e->target.gpu && is_matvec_config(e->config)) {
    return emit_gpu_matvec(e, &c);
  }
  if (e->target.gpu && is_hopper_config(e->config)) {
    return emit_hopper_contraction(e, &c);
  }
  return e->target.gpu ? emit_gpu_contraction(e, &c)
                       : emit_cpu_contraction(e, &c);
}

static bool run(Op root, RunningPass* pass) {
  return emit_kernels(root, pass, HERO_CONTRACT, emit_contraction) &&
         emit_kernels(root, pass, HERO_PACK, emit_pack_kernel);
}

const PassDefinition emit_contraction_pass = {
    .name = "tc-emit-contraction",
    .summary =
        "Emit tiled code for contractions, and for packing their weights",
    .run = run,
    .dialects = EMITTER_DIALECTS};

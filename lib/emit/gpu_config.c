#include "emit/gpu_config.h"

#include "emit/config.h"

static const ConfigField fields[] = {
    CONFIG_FIELD(GpuConfig, tile_m, 8, 256),
    CONFIG_FIELD(GpuConfig, tile_n, 8, 256),
    CONFIG_FIELD(GpuConfig, tile_k, 4, 256),
    CONFIG_FIELD(GpuConfig, warps_m, 1, 16),
    CONFIG_FIELD(GpuConfig, warps_n, 1, 16),
    OPTIONAL_FIELD(GpuConfig, stages, 1, 8, 2),
    OPTIONAL_FIELD(GpuConfig, group_m, 1, 64, 1),
    {0}};

Attr write_gpu_config(MlirContext context, const GpuConfig* config) {
  return write_config(
      context, fields, config,
      (NamedAttr){"instruction",
                  string_attr(context, config->instruction->name)});
}

bool read_gpu_config(const Contraction* c, const GpuModel* gpu,
                     GpuConfig* out) {
  Op op = c->kernel.op;
  if (!read_config(op, fields, out)) return false;
  const MatrixInstruction* instruction = find_instruction(
      gpu,
      attr_string(dictionary_entry(get_attr(op, "config"), "instruction")));
  if (!instruction || !can_multiply(instruction, c)) {
    return require(op, false,
                   "the target has no such instruction for these types");
  }
  out->instruction = instruction;
  int64_t threads = out->warps_m * out->warps_n * gpu->warp_size;
  return require(op, is_power_of_two(out->tile_k * threads),
                 "tile_k and the warps must be powers of two") &&
         require(op, threads <= 1024, "a block has at most 1024 threads") &&
         require(op,
                 out->tile_m % (out->warps_m * instruction->m) == 0 &&
                     out->tile_n % (out->warps_n * instruction->n) == 0 &&
                     out->tile_k >= instruction->k,
                 "each warp needs room for whole instructions");
}

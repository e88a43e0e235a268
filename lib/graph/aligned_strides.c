// TMA and wide loads take only strides that are multiples of 16 bytes. Where
// dynamic extents leave that open, the host program tests it, and picks one of
// two kernels.
#include "emit/gpu_guard.h"
#include "emit/hopper_cost.h"
#include "graph/variants.h"
#include "passes.h"

static void offer_wide_loads(const Contraction* c, const GpuModel* gpu) {
  Op kernel = c->kernel.op;
  Contraction guarded = with_guard(c);
  Attr config = choose_guarded_config(&guarded, gpu);
  if (!config.ptr) return;
  Builder b = builder_before(kernel);
  Value aligned = {0};
  for (int symbol = 1; symbol < MAX_ALIGNED_SYMBOLS; symbol++) {
    if (!is_aligned_symbol(&guarded.space, symbol)) continue;
    Size size = {1, {(uint16_t)symbol}};
    if (!has_named_symbols(kernel, size)) return;
    Value extent = host_size(&b, kernel, size);
    Value excess = mod_const(&b, extent, guarded.space.aligned.unit);
    aligned = both(&b, aligned, compare_const(&b, EQUAL, excess, 0));
    aligned = both(&b, aligned,
                   compare_const(&b, LESS_EQUAL, extent, MAX_GUARDED_EXTENT));
  }
  branch_on_config(kernel, aligned, config);
}

static void offer_aligned(Contraction* c, const GpuModel* gpu) {
  Op kernel = c->kernel.op;
  if (is_known(size_times(size_times(c->batch, c->m), size_times(c->n, c->k))))
    return;
  SizeArray doubts = {0};
  Attr config = choose_guarded_hopper_config(
      c, gpu, inherited_attr(kernel, "tc.allow_tf32").ptr != NULL, &doubts);
  Builder b = builder_before(kernel);
  Value aligned = {0};
  bool is_named = true;
  for (int i = 0; i < doubts.count; i++) {
    is_named &= has_named_symbols(kernel, doubts.items[i]);
  }
  for (int i = 0; is_named && i < doubts.count; i++) {
    Value bytes = host_size(&b, kernel, doubts.items[i]);
    Value excess = mod_const(&b, bytes, MAP_ALIGNMENT);
    aligned = both(&b, aligned, compare_const(&b, EQUAL, excess, 0));
  }
  if (aligned.ptr) branch_on_config(kernel, aligned, config);
  if (!config.ptr) offer_wide_loads(c, gpu);
  free(doubts.items);
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return offer_gpu_variants(module, offer_aligned);
}

const PassDefinition branch_on_strides_pass = {
    .name = "tc-branch-on-strides",
    .summary = "Give products with dynamic strides a kernel for aligned ones",
    .run = run,
    .dialects = "arith scf tc"};

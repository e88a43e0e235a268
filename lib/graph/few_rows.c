// A model with a dynamic number of tokens multiplies its weights by many rows
// for a prompt, and by one for each token after that. No GPU kernel suits both,
// so the host program picks one of two.
#include "emit/gpu_matvec.h"
#include "graph/variants.h"
#include "passes.h"

enum {
  FEW_ROWS = 4,
  // A smaller matrix takes about as long as a launch, whatever the kernel.
  LEAST_MATRIX_ELEMENTS = 1 << 18,
};

static void offer_matvec(Contraction* c, const GpuModel* gpu) {
  Op kernel = c->kernel.op;
  Size* dynamic = is_known(c->m) ? &c->n : &c->m;
  Size rows = *dynamic;
  *dynamic = known_size(1);
  Size matrix = size_times(size_times(c->m, c->n), c->k);
  // A single column would pass for the vector.
  if (estimate(size_times(c->m, c->n)) > 1 && !is_known(rows) &&
      rows.factor <= FEW_ROWS && is_known(matrix) &&
      matrix.factor >= LEAST_MATRIX_ELEMENTS &&
      has_named_symbols(kernel, rows)) {
    Builder b = builder_before(kernel);
    Value is_few =
        compare_const(&b, LESS_EQUAL, host_size(&b, kernel, rows), FEW_ROWS);
    branch_on_config(kernel, is_few, choose_matvec(c, gpu).config);
  }
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  return offer_gpu_variants(module, offer_matvec);
}

const PassDefinition branch_on_rows_pass = {
    .name = "tc-branch-on-rows",
    .summary =
        "Give a GPU's products of dynamic height a kernel for a few rows",
    .run = run,
    .dialects = "arith scf tc"};

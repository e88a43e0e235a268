// A model with a dynamic number of tokens multiplies its weights by many rows
// for a prompt, and by one for each token after that. No GPU kernel suits both,
// so the host program picks one of two.
#include "emit/gpu_matvec.h"
#include "ir/control.h"
#include "passes.h"

enum {
  FEW_ROWS = 4,
  // A smaller matrix takes about as long as a launch, whatever the kernel.
  LEAST_MATRIX_ELEMENTS = 1 << 18,
};

static Value host_size(Builder* b, Op kernel, Size size) {
  Value product = int_constant(b, index_type(b), size.factor);
  for (int i = 0; i < MAX_DIMS && size.symbols[i]; i++) {
    product = mul(b, product, operand(kernel, size.symbols[i] - 1));
  }
  return product;
}

static void yield_copy(Op branch, int side, Op kernel, Attr config) {
  Builder b = add_block(branch, side, (Types){0});
  Op copy = mlirOperationClone(kernel);
  insert_op(&b, copy);
  if (config.ptr) set_attr(copy, "config", config);
  ValueArray results = results_of(copy);
  BUILD(&b, "scf.yield", .operands = VALUES_IN(results));
  free(results.items);
}

static void branch_on(Op kernel, Size rows, Attr config) {
  Builder b = builder_before(kernel);
  Value is_few =
      compare_const(&b, LESS_EQUAL, host_size(&b, kernel, rows), FEW_ROWS);
  ValueArray results = results_of(kernel);
  TypeArray types = types_of(VALUES_IN(results));
  Op branch = BUILD(&b, "scf.if", .operands = VALUES(is_few),
                    .results = TYPES_IN(types), .regions = 2);
  yield_copy(branch, 0, kernel, config);
  yield_copy(branch, 1, kernel, (Attr){0});
  for (int i = 0; i < results.count; i++) {
    mlirValueReplaceAllUsesOfWith(results.items[i], result(branch, i));
  }
  mlirOperationDestroy(kernel);
  free(results.items);
  free(types.items);
}

static bool has_named_symbols(Op kernel, Size size) {
  return size.symbols[0] <= operand_count(kernel);
}

// False after an error.
static bool offer_matvec(Op kernel, const GpuModel* gpu) {
  Contraction c;
  if (!read_contraction(kernel, &c)) return false;
  Size* dynamic = is_known(c.m) ? &c.n : &c.m;
  Size rows = *dynamic;
  *dynamic = known_size(1);
  Size matrix = size_times(size_times(c.m, c.n), c.k);
  // A single column would pass for the vector.
  if (estimate(size_times(c.m, c.n)) > 1 && !is_known(rows) &&
      rows.factor <= FEW_ROWS && is_known(matrix) &&
      matrix.factor >= LEAST_MATRIX_ELEMENTS &&
      has_named_symbols(kernel, rows)) {
    branch_on(kernel, rows, choose_matvec(&c, gpu).config);
  }
  return true;
}

static bool run(Op module, RunningPass* pass) {
  (void)pass;
  Target target;
  bool ok = target_of(module, &target);
  if (!ok || !target.gpu) return ok;
  OpArray kernels = collect_ops(module, "tc.kernel");
  for (int i = 0; ok && i < kernels.count; i++) {
    Op kernel = kernels.items[i];
    if (has_hero(kernel, HERO_CONTRACT) && !get_attr(kernel, "config").ptr) {
      ok = offer_matvec(kernel, target.gpu);
    }
  }
  free(kernels.items);
  return ok;
}

const PassDefinition branch_on_rows_pass = {
    .name = "tc-branch-on-rows",
    .summary =
        "Give a GPU's products of dynamic height a kernel for a few rows",
    .run = run,
    .dialects = "arith scf tc"};

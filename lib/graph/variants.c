#include "graph/variants.h"

#include "ir/control.h"

Value host_size(Builder* b, Op kernel, Size size) {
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

void branch_on_config(Op kernel, Value condition, Attr config) {
  Builder b = builder_before(kernel);
  ValueArray results = results_of(kernel);
  TypeArray types = types_of(VALUES_IN(results));
  Op branch = BUILD(&b, "scf.if", .operands = VALUES(condition),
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

bool has_named_symbols(Op kernel, Size size) {
  return size.symbols[0] <= operand_count(kernel);
}

bool offer_gpu_variants(Op module,
                        void (*offer)(Contraction* c, const GpuModel* gpu)) {
  Target target;
  bool ok = target_of(module, &target);
  if (!ok || !target.gpu) return ok;
  OpArray kernels = collect_ops(module, "tc.kernel");
  for (int i = 0; ok && i < kernels.count; i++) {
    Op kernel = kernels.items[i];
    if (has_hero(kernel, HERO_CONTRACT) && !get_attr(kernel, "config").ptr) {
      Contraction c;
      ok = read_contraction(kernel, &c);
      if (ok) offer(&c, target.gpu);
    }
  }
  free(kernels.items);
  return ok;
}

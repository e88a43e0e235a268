#include "passes.h"

#include <pthread.h>

#include "bridge/dialects.h"
#include "ir/support.h"
#include "mlir-c/RegisterEverything.h"
#include "steer/spec.h"

static const PassDefinition* const passes[] = {
    &name_parameters_pass,
    &inline_calls_pass,
    &convert_tosa_pass,
    &convert_input_pass,
    &decompose_pass,
    &convert_index_pass,
    &simplify_pass,
    &legalize_pass,
    &check_imported_pass,

    // Those that follow import are in no particular order.
    &set_target_pass,
    &set_stage_pass,
    &apply_spec_pass,
    &apply_pins_pass,
    &wrap_user_kernels_pass,
    &emit_user_kernels_pass,
    &drop_unused_results_pass,
    &fold_copies_pass,
    &skip_unread_pass,
    &unify_extents_pass,
    &merge_siblings_pass,
    &fold_reshapes_pass,
    &respell_products_pass,
    &inline_dequantization_pass,
    &scatter_into_state_pass,
    &inline_initializers_pass,
    &split_k_pass,
    &fuse_pass,
    &fuse_rows_pass,
    &emit_rows_pass,
    &fuse_attention_pass,
    &emit_attention_pass,
    &hoist_constants_pass,
    &cse_pass,
    &configure_kernels_pass,
    &wrap_functions_pass,
    &remark_kernels_pass,
    &plan_in_place_pass,
    &outline_kernels_pass,
    &emit_elementwise_pass,
    &emit_contraction_pass,
    &emit_points_pass,
    &emit_loops_pass,
    &map_to_gpu_pass,
    &build_host_pass,
    &lower_dot_pass,
    &freeze_undefined_pass,
    &expand_math_pass,
    &lower_to_llvm_pass,
    &structure_control_pass,
    &convert_memrefs_pass,
    &wrap_order_ops_pass,
    &emit_order_pass,
    &sink_into_branches_pass,
    &expand_complex_pass,
    &emulate_types_pass,
    &expand_windows_pass,
    &channels_last_pass,
    &turn_convolutions_pass,
    &branch_on_rows_pass,
    &branch_on_strides_pass,
    &fold_batch_norms_pass,
    &emit_windows_pass,
    &direct_reads_pass,
    &tabulate_indices_pass,
    &emit_transpose_pass,
    &prevent_folds_pass,
};

static const struct {
  const char* name;
  const char* summary;
  const char* passes;
} pipelines[] = {
    {"tc-import", "Turn the input into legal linalg on tensors",
     "tc-name-parameters,tc-prevent-folds,tc-convert-index,tc-expand-complex,"
     "lower-affine,tc-structure-control,tc-inline-calls,symbol-dce,"
     "tc-convert-memrefs,tc-convert-tosa,tc-convert-input,tc-expand-complex,"
     "convert-elementwise-to-linalg,lower-affine,tc-simplify,lower-affine,"
     "tc-decompose,tc-legalize,tc-emulate-types,"
     "tc-check-imported,tc-set-stage{stage=linalg}"},
    {"tc-graph", "Fold and fuse linalg ops into configured kernels",
     "linalg-generalize-named-ops,tc-inline-initializers,"
     "tc-cse,tc-unify-extents,tc-cse,"
     "tc-drop-unused-results,"
     "tc-scatter-into-state,tc-fold-copies,"
     "tc-fold-batch-norms,tc-respell-products,tc-inline-dequantization,"
     "tc-fold-reshapes,tc-skip-unread,"
     "tc-cse,tc-merge-siblings,tc-fold-reshapes,"
     "tc-direct-reads,tc-tabulate-indices,"
     "tc-expand-window-operands,tc-channels-last,tc-turn-convolutions,"
     "tc-cse,tc-fuse-attention,"
     "tc-split-k,tc-wrap-order-ops,tc-wrap-user-kernels,tc-fuse-rows,tc-fuse,"
     "tc-hoist-constants,tc-apply-pins,tc-branch-on-rows,tc-branch-on-strides,"
     "tc-configure-kernels,cse,tc-plan-in-place,"
     "tc-set-stage{stage=kernels}"},
    {"tc-graph-O0", "Make each function one kernel of plain loops",
     "tc-wrap-user-kernels,tc-wrap-functions,tc-apply-pins,"
     "tc-set-stage{stage=kernels}"},
    {"tc-emit", "Write each kernel as loops over vectors",
     "tc-outline-kernels,builtin.module(tc-emit-elementwise,"
     "tc-emit-transpose,tc-emit-user-kernels,"
     "tc-emit-windows,tc-emit-rows,tc-emit-attention,"
     "tc-emit-contraction,tc-emit-order,tc-emit-points,tc-emit-loops,cse,"
     "canonicalize,"
     "tc-sink-into-branches),"
     "tc-set-stage{stage=vector}"},
    {"tc-map", "Put a GPU's kernels on its blocks and matrix instructions",
     "tc-map-to-gpu,tc-set-stage{stage=gpu}"},
    {"tc-lower", "Build the host program, and lower all to LLVM's dialect",
     "tc-build-host,tc-lower-to-llvm,tc-set-stage{stage=llvm}"},
};

static void register_once(void) {
  mlirRegisterAllPasses();
  for (int i = 0; i < COUNT_OF(passes); i++) {
    bridge_register_pass(passes[i]);
  }
  for (int i = 0; i < COUNT_OF(pipelines); i++) {
    bridge_register_pipeline(pipelines[i].name, pipelines[i].summary,
                             pipelines[i].passes);
  }
}

void register_passes(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_once);
}

MlirDialectRegistry create_registry(void) {
  register_passes();
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirRegisterAllDialects(registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__tc__(), registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__mps__(), registry);
  mlirDialectHandleInsertDialect(mlirGetDialectHandle__mpsx__(), registry);
  bridge_insert_iree_dialects(registry);
  bridge_insert_spec_ops(registry, apply_spec_op);
  return registry;
}

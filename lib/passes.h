// Every pass of the compiler. passes.c strings them into the stages' pipelines.
#ifndef TC_PASSES_H_
#define TC_PASSES_H_

#include "bridge/passes.h"

// import/
extern const PassDefinition name_parameters_pass;
extern const PassDefinition structure_control_pass;
extern const PassDefinition prevent_folds_pass;
extern const PassDefinition inline_calls_pass;
extern const PassDefinition convert_memrefs_pass;
extern const PassDefinition convert_tosa_pass;
extern const PassDefinition convert_input_pass;
extern const PassDefinition expand_complex_pass;
extern const PassDefinition convert_index_pass;
extern const PassDefinition simplify_pass;
extern const PassDefinition decompose_pass;
extern const PassDefinition legalize_pass;
extern const PassDefinition emulate_types_pass;
extern const PassDefinition check_imported_pass;

// target/
extern const PassDefinition set_target_pass;
extern const PassDefinition set_stage_pass;

// graph/
extern const PassDefinition drop_unused_results_pass;
extern const PassDefinition fold_copies_pass;
extern const PassDefinition skip_unread_pass;
extern const PassDefinition unify_extents_pass;
extern const PassDefinition merge_siblings_pass;
extern const PassDefinition fold_reshapes_pass;
extern const PassDefinition direct_reads_pass;
extern const PassDefinition tabulate_indices_pass;
extern const PassDefinition expand_windows_pass;
extern const PassDefinition channels_last_pass;
extern const PassDefinition turn_convolutions_pass;
extern const PassDefinition branch_on_rows_pass;
extern const PassDefinition branch_on_strides_pass;
extern const PassDefinition fold_batch_norms_pass;
extern const PassDefinition respell_products_pass;
extern const PassDefinition inline_dequantization_pass;
extern const PassDefinition scatter_into_state_pass;
extern const PassDefinition inline_initializers_pass;
extern const PassDefinition split_k_pass;
extern const PassDefinition wrap_order_ops_pass;
extern const PassDefinition fuse_attention_pass;
extern const PassDefinition fuse_rows_pass;
extern const PassDefinition fuse_pass;
extern const PassDefinition hoist_constants_pass;
extern const PassDefinition cse_pass;
extern const PassDefinition configure_kernels_pass;
extern const PassDefinition plan_in_place_pass;
extern const PassDefinition wrap_functions_pass;
extern const PassDefinition remark_kernels_pass;

// steer/
extern const PassDefinition apply_spec_pass;
extern const PassDefinition apply_pins_pass;
extern const PassDefinition wrap_user_kernels_pass;
extern const PassDefinition emit_user_kernels_pass;

// emit/
#define EMITTER_DIALECTS "arith func gpu llvm math scf tc vector"
extern const PassDefinition outline_kernels_pass;
extern const PassDefinition emit_elementwise_pass;
extern const PassDefinition emit_transpose_pass;
extern const PassDefinition emit_attention_pass;
extern const PassDefinition emit_rows_pass;
extern const PassDefinition emit_contraction_pass;
extern const PassDefinition emit_order_pass;
extern const PassDefinition emit_points_pass;
extern const PassDefinition emit_windows_pass;
extern const PassDefinition emit_loops_pass;
extern const PassDefinition sink_into_branches_pass;

// map/
extern const PassDefinition map_to_gpu_pass;

// lower/
extern const PassDefinition build_host_pass;
extern const PassDefinition lower_dot_pass;
extern const PassDefinition freeze_undefined_pass;
extern const PassDefinition expand_math_pass;
extern const PassDefinition lower_to_llvm_pass;

// Registers upstream's passes and ours, the first time that it is called.
void register_passes(void);

// A registry of upstream's dialects and ours, which the caller destroys. Also
// registers the passes.
MlirDialectRegistry create_registry(void);

#endif  // TC_PASSES_H_

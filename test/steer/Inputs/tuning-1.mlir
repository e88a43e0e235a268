// Written by tc-tune. Compile with --transform-spec.
module attributes {transform.with_named_sequence, tc.spec_version = 1} {
  transform.named_sequence @__transform_main(%program: !transform.any_op) {
    transform.tc.pin_kernel "matmul_70x96x40_f32" for "cpu:x86-64-v3" {along_k = 0, k_per_word = 1, pack_lhs = 0, pack_rhs = 0, panel_n = 16, prefetch = 0, register_m = 5, register_n = 16, tile_k = 40, tile_m = 20, tile_n = 96}
    transform.yield
  }
}

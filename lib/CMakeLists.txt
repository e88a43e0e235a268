add_library(tc_compiler STATIC
  compile.c
  diagnostics.c
  opt.c
  passes.c

  ir/builder.c
  ir/control.c
  ir/extents.c
  ir/generic.c
  ir/memory.c
  ir/ops.c
  ir/order.c
  ir/order_build.c
  ir/pointer_map.c
  ir/support.c
  ir/types.c

  target/annotate.c
  target/cpus.c
  target/gpus.c
  target/target.c

  import/arith_forms.c
  import/asserts.c
  import/bounds.c
  import/common.c
  import/comparators.c
  import/complete.c
  import/complex.c
  import/contract.c
  import/convert.c
  import/decompose.c
  import/emulate.c
  import/emulate_reads.c
  import/emulate_scalars.c
  import/emulate_storage.c
  import/guards.c
  import/indexed.c
  import/inline.c
  import/insertions.c
  import/iree.c
  import/iree_attention.c
  import/iree_linalg.c
  import/iree_module.c
  import/iree_order.c
  import/iree_signature.c
  import/iree_tensor.c
  import/legalize.c
  import/memref_views.c
  import/memrefs.c
  import/mps.c
  import/mps_build.c
  import/mps_elementwise.c
  import/mps_fold.c
  import/mps_index.c
  import/mps_matmul.c
  import/mps_quantize.c
  import/mps_read.c
  import/mps_reduce.c
  import/mps_shape.c
  import/mps_slice.c
  import/mps_window.c
  import/order.c
  import/packs.c
  import/partial_copies.c
  import/read.c
  import/regions.c
  import/scalars.c
  import/scan.c
  import/serial.c
  import/shapes.c
  import/signs.c
  import/slices.c
  import/small_floats.c
  import/softmax.c
  import/spellings.c
  import/state.c
  import/structure.c
  import/tosa.c
  import/widen.c

  graph/configure.c
  graph/fold.c
  graph/fuse.c
  graph/graph.c
  graph/hoist.c
  graph/in_place.c
  graph/label.c
  graph/lifetime.c
  graph/oracle.c
  graph/order.c
  graph/products.c
  graph/remarks.c
  graph/split_k.c
  graph/symbols.c

  emit/body.c
  emit/config.c
  emit/contract.c
  emit/contraction.c
  emit/cpu_config.c
  emit/cpu_contract.c
  emit/cpu_pack.c
  emit/cpu_sort.c
  emit/cpu_tiles.c
  emit/elementwise.c
  emit/emitter.c
  emit/evaluate.c
  emit/facts.c
  emit/footprint.c
  emit/gpu_config.c
  emit/gpu_contract.c
  emit/gpu_slab.c
  emit/gpu_sort.c
  emit/kernel.c
  emit/lanes.c
  emit/loops.c
  emit/order.c
  emit/order_loops.c
  emit/outline.c
  emit/points.c
  emit/prepack.c
  emit/records.c
  emit/scan.c
  emit/scatter.c
  emit/shuffles.c
  emit/size.c
  emit/space.c
  emit/warp.c

  map/instructions.c
  map/map.c

  lower/arena.c
  lower/dot.c
  lower/freeze.c
  lower/host.c
  lower/host_calls.c
  lower/host_constants.c
  lower/host_function.c
  lower/host_globals.c
  lower/host_launch.c
  lower/host_plan.c
  lower/host_values.c
  lower/lower.c
  lower/math.c
  lower/math_builder.c
  lower/math_exact.c
  lower/math_exp.c
  lower/math_log.c
  lower/math_power.c
  lower/math_tables.c
  lower/math_trig.c

  link/binary.c
  link/codegen.c
  link/describe.c
  link/file_writer.c
  link/link.c
  link/scratch_folder.c
  link/simulator_instrument.c
  link/simulator_intrinsics.c
  link/simulator_rewrite.c
)
target_include_directories(tc_compiler PUBLIC include PRIVATE .)
# The linker keeps the first copy of each template, and the C API's are optimized.
target_link_libraries(tc_compiler PRIVATE -lMLIRCAPIIR tc_dialects tc_format_headers m)

find_file(TC_BUILTINS_ARCHIVE libclang_rt.builtins-x86_64.a REQUIRED
          HINTS ${TC_LLVM_ROOT}/lib/clang/22/lib/linux
          DOC "compiler-rt's builtins, which host code is linked against")
target_compile_definitions(tc_compiler PRIVATE
                           TC_BUILTINS_ARCHIVE="${TC_BUILTINS_ARCHIVE}")

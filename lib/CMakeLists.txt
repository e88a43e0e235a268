add_library(tc_compiler STATIC
  opt.c
  passes.c

  import/bounds.c
  import/common.c
  import/complete.c
  import/contract.c
  import/convert.c
  import/guards.c
  import/inline.c
  import/iree.c
  import/legalize.c
  import/mps.c
  import/read.c
  import/scalars.c
  import/scan.c
  import/signs.c
  import/widen.c

  ir/builder.c
  ir/generic.c
  ir/ops.c
  ir/pointer_map.c
  ir/support.c
  ir/types.c

  lower/math.c
  lower/math_builder.c
  lower/math_exact.c
  lower/math_exp.c
  lower/math_log.c
  lower/math_power.c
  lower/math_tables.c
  lower/math_trig.c

  link/simulator_instrument.c
  link/simulator_intrinsics.c
  link/simulator_rewrite.c
)
target_include_directories(tc_compiler PUBLIC include PRIVATE .)
target_link_libraries(tc_compiler PRIVATE tc_dialects tc_format_headers m)

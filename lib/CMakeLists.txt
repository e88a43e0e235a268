add_library(tc_compiler STATIC
  opt.c
  passes.c

  ir/builder.c
  ir/generic.c
  ir/ops.c
  ir/pointer_map.c
  ir/support.c
  ir/types.c
)
target_include_directories(tc_compiler PUBLIC include PRIVATE .)
target_link_libraries(tc_compiler PRIVATE tc_dialects tc_format_headers m)

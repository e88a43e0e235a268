add_library(tc_tool_common STATIC common/flags.c common/output_file.c)
target_include_directories(tc_tool_common PUBLIC .)

if(TC_BUILD_COMPILER)
  add_executable(tc-opt tc-opt.c)
  target_link_libraries(tc-opt PRIVATE tc_compiler)
endif()

add_library(tc_tool_common STATIC common/flags.c common/output_file.c)
target_include_directories(tc_tool_common PUBLIC .)

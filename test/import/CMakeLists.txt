add_executable(cut-anywhere cut_anywhere.c)
target_include_directories(cut-anywhere PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(cut-anywhere PRIVATE tc_compiler tc_dialects tc_format_headers)

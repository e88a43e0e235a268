add_executable(cut-anywhere cut_anywhere.c)
target_link_libraries(cut-anywhere PRIVATE tc_compiler_core)

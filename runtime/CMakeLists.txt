add_library(tc_format_headers INTERFACE)
target_include_directories(tc_format_headers INTERFACE include)

add_subdirectory(sim)

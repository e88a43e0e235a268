if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(fma-peak fma_peak.c)
  target_compile_options(fma-peak PRIVATE -O3)
  target_link_libraries(fma-peak PRIVATE Threads::Threads)
endif()

add_library(parallel-copy MODULE parallel_copy.c)
set_target_properties(parallel-copy PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(parallel-copy PRIVATE Threads::Threads)

add_executable(call-cost call_cost.c)
target_link_libraries(call-cost PRIVATE tc_runtime)

add_library(tc_format_headers INTERFACE)
target_include_directories(tc_format_headers INTERFACE include)

add_library(
  tc_runtime SHARED
  core/block_pool.c
  core/buffer.c
  core/constant_pool.c
  core/context.c
  core/device.c
  core/failure.c
  core/float_format.c
  core/host_call.c
  core/host_checks.c
  core/host_code.c
  core/host_ownership.c
  core/host_results.c
  core/memory_file.c
  core/module.c
  core/module_validate.c
  core/prepared_module.c
  core/tensor.c
  cpu/cpu_driver.c
  cpu/cpu_features.c
  cpu/host_memory.c
  cpu/processors.c
  cpu/thread_pool.c
  gpu/gpu_api.c
  gpu/gpu_driver.c)
target_include_directories(tc_runtime PRIVATE .)
target_link_libraries(
  tc_runtime
  PUBLIC tc_format_headers
  PRIVATE m Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tc_runtime PRIVATE LINKER:-Bsymbolic-functions)

add_subdirectory(sim)

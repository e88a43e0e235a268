add_library(tc_format_headers INTERFACE)
target_include_directories(tc_format_headers INTERFACE include)

# What reading parameters takes, which the compiler does too.
add_library(
  tc_runtime_base OBJECT core/failure.c core/float_format.c core/mapped_file.c
                         core/memory_file.c core/parameter_files.c
                         core/safetensors.c core/tensor.c)
target_include_directories(tc_runtime_base PUBLIC .)
target_link_libraries(tc_runtime_base PUBLIC tc_format_headers)

add_library(
  tc_runtime SHARED
  core/async.c
  core/block_pool.c
  core/buffer.c
  core/buffer_copy.c
  core/constant_pool.c
  core/context.c
  core/device.c
  core/dlpack.c
  core/event.c
  core/heap.c
  core/host_call.c
  core/host_checks.c
  core/host_code.c
  core/host_ownership.c
  core/host_results.c
  core/memory_parameters.c
  core/module.c
  core/module_validate.c
  core/observer.c
  core/operands.c
  core/operation.c
  core/prepared_module.c
  core/regions.c
  core/streams.c
  core/threads.c
  core/turns.c
  core/workers.c
  cpu/cpu_driver.c
  cpu/cpu_features.c
  cpu/host_memory.c
  cpu/processors.c
  cpu/quota.c
  cpu/thread_pool.c
  gpu/gpu_api.c
  gpu/gpu_device.c
  gpu/gpu_driver.c
  gpu/gpu_kernels.c
  gpu/gpu_launcher.c
  gpu/gpu_markers.c
  gpu/gpu_queue.c
  gpu/gpu_recording.c
  gpu/gpu_replay.c
  gpu/gpu_tensor_maps.c
  gpu/gpu_transfers.c)
target_include_directories(tc_runtime PRIVATE .)
target_link_libraries(
  tc_runtime
  PUBLIC tc_format_headers
  PRIVATE tc_runtime_base m Threads::Threads ${CMAKE_DL_LIBS})
# Idle workers outlast every object, so dlclose must leave their code in place.
target_link_options(tc_runtime PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
if(TC_SANITIZE)
  # It calls every driver through one table, whose handles are opaque to it.
  target_compile_options(tc_runtime PRIVATE -fno-sanitize=function)
endif()

if(TC_ON_X86_64)
  add_subdirectory(sim)
endif()

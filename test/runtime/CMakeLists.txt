set(runtime_source ${PROJECT_SOURCE_DIR}/runtime)

add_executable(
  thread-pool-test thread_pool_test.c ${runtime_source}/core/failure.c
  ${runtime_source}/core/threads.c
  ${runtime_source}/cpu/host_memory.c ${runtime_source}/cpu/processors.c
  ${runtime_source}/cpu/quota.c ${runtime_source}/cpu/thread_pool.c)
target_include_directories(thread-pool-test PRIVATE ${runtime_source})
target_link_libraries(thread-pool-test PRIVATE tc_format_headers Threads::Threads)

add_executable(print-quota print_quota.c ${runtime_source}/cpu/quota.c)
target_include_directories(print-quota PRIVATE ${runtime_source})

add_executable(runtime-api-test api_test.c)
target_link_libraries(runtime-api-test PRIVATE tc_runtime Threads::Threads
                                               ${CMAKE_DL_LIBS})

add_executable(runtime-damage-test damage_test.c)
target_link_libraries(runtime-damage-test PRIVATE tc_runtime)

add_executable(runtime-memory-test memory_test.c)
target_link_libraries(runtime-memory-test PRIVATE tc_runtime ${CMAKE_DL_LIBS})

add_executable(memory-parameters-test memory_parameters_test.c)
target_link_libraries(memory-parameters-test PRIVATE tc_runtime)

add_executable(runtime-buffers-test buffers/allocators.c buffers/dlpack.c
                                    buffers/main.c buffers/wrapping.c)
target_link_libraries(runtime-buffers-test PRIVATE tc_runtime)

add_executable(own-memory-example ${PROJECT_SOURCE_DIR}/docs/examples/own_memory.c)
target_link_libraries(own-memory-example PRIVATE tc_runtime)

foreach(name async fork stream stress)
  add_executable(${name}-test ${name}_test.c)
  target_link_libraries(${name}-test PRIVATE tc_runtime Threads::Threads)
endforeach()
# It plays the caller's part through the same table of entry points.
target_sources(stream-test PRIVATE ${runtime_source}/core/failure.c
                                   ${runtime_source}/gpu/gpu_api.c)
target_include_directories(stream-test PRIVATE ${runtime_source})
target_link_libraries(stream-test PRIVATE ${CMAKE_DL_LIBS})
if(TC_SANITIZE)
  target_compile_options(stream-test PRIVATE -fno-sanitize=function)
endif()
# It finds the simulator beside itself.
set_target_properties(stream-test PROPERTIES RUNTIME_OUTPUT_DIRECTORY
                                             ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
add_executable(failing-test failing/faults.c failing/main.c failing/tour.c)
target_include_directories(failing-test PRIVATE ${runtime_source})
target_link_libraries(failing-test PRIVATE tc_runtime ${CMAKE_DL_LIBS})
# A sanitizer calls its malloc while it is still starting.
set_source_files_properties(failing/faults.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
set_target_properties(failing-test PROPERTIES ENABLE_EXPORTS ON)

add_executable(call-module-example ${PROJECT_SOURCE_DIR}/docs/examples/call_module.c)
target_link_libraries(call-module-example PRIVATE tc_runtime)

add_executable(call-async-example ${PROJECT_SOURCE_DIR}/docs/examples/call_async.c)
target_link_libraries(call-async-example PRIVATE tc_runtime)

# Tests put this folder on LD_LIBRARY_PATH.
function(add_stand_in_driver vendor file_name)
  add_library(stand_in_${vendor} MODULE stand_in_driver.c stand_in_streams.c
                                        ${runtime_source}/sim/work.c)
  target_compile_definitions(stand_in_${vendor} PRIVATE STAND_IN_FOR_${vendor})
  target_compile_options(stand_in_${vendor} PRIVATE -ftls-model=initial-exec)
  target_include_directories(stand_in_${vendor} PRIVATE ${runtime_source})
  target_link_libraries(stand_in_${vendor} PRIVATE tc_format_headers)
  set_target_properties(
    stand_in_${vendor}
    PROPERTIES OUTPUT_NAME ${file_name} PREFIX "" SUFFIX ""
               LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/stand-ins)
endfunction()
add_stand_in_driver(CUDA libcuda.so.1)
add_stand_in_driver(HIP libamdhip64.so.7)

# The header tests compile this themselves. The target gives clang-tidy its flags.
add_library(vendor-api OBJECT EXCLUDE_FROM_ALL Inputs/vendor_api.c)
target_include_directories(vendor-api PRIVATE ${runtime_source})
target_compile_definitions(vendor-api PRIVATE __HIP_PLATFORM_AMD__)
target_compile_options(vendor-api PRIVATE -w)
target_link_libraries(vendor-api PRIVATE tc_format_headers)

add_library(
  tc_tool_common STATIC
  common/compiling.c
  common/flags.c
  common/input_file.c
  common/output_file.c
  common/progress_bar.c
  common/temporary_name.c
  common/timing.c
  common/utf8.c)
target_include_directories(tc_tool_common PUBLIC .)

add_library(tc_tool_module_file STATIC common/module_file.c)
target_link_libraries(tc_tool_module_file PUBLIC tc_tool_common tc_runtime)

add_library(
  tc_tool_run STATIC
  run/benchmark.c
  run/file_kind.c
  run/host_tensor.c
  run/invocation.c
  run/json.c
  run/launch.c
  run/literal.c
  run/npy.c
  run/npy_header.c
  run/profile.c
  run/run.c
  run/tensor_spec.c
  run/trace.c
  run/watch.c)
target_link_libraries(tc_tool_run PUBLIC tc_tool_module_file)

add_executable(tc-run tc-run.c)
target_link_libraries(tc-run PRIVATE tc_tool_run)

add_library(tc_tool_dump STATIC dump/dot.c dump/listing.c)
target_link_libraries(tc_tool_dump PUBLIC tc_tool_module_file)

add_executable(tc-dump tc-dump.c)
target_link_libraries(tc-dump PRIVATE tc_tool_dump)

if(TC_BUILD_COMPILER)
  add_executable(tc-opt tc-opt.c)
  target_link_libraries(tc-opt PRIVATE tc_compiler)

  add_executable(tc-compile tc-compile.c)
  find_library(TC_MIMALLOC mimalloc DOC "An allocator that makes MLIR a sixth faster")
  if(TC_MIMALLOC)
    target_link_libraries(tc-compile PRIVATE ${TC_MIMALLOC})
  endif()
  target_link_libraries(tc-compile PRIVATE tc_compiler tc_tool_common)

  add_library(tc_tool_compiled_module STATIC common/compiled_module.c)
  target_link_libraries(tc_tool_compiled_module PUBLIC tc_compiler tc_tool_run)

  add_executable(tc-bisect tc-bisect.c bisect/checker.c bisect/compare.c
                           bisect/crash.c bisect/replays.c bisect/reproducer.c)
  target_link_libraries(tc-bisect PRIVATE tc_tool_compiled_module m)

  add_executable(tc-tune tc-tune.c tune/config.c tune/contender.c tune/race.c
                         tune/search.c)
  target_link_libraries(tc-tune PRIVATE tc_tool_compiled_module)
endif()

add_subdirectory(tc)

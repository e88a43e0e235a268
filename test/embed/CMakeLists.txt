add_executable(compiler-api-test api_test.c)
add_executable(compiler-host-test host_test.c)
# It has a copy of MLIR's C API of its own, as a user's program would.
add_executable(compiler-mlir-test mlir_test.c)
target_link_libraries(compiler-mlir-test PRIVATE tc_mlir)
set_target_properties(compiler-mlir-test PROPERTIES LINKER_LANGUAGE CXX)
add_executable(compile-source-example
               ${PROJECT_SOURCE_DIR}/docs/examples/compile_source.c)

foreach(program compiler-api-test compiler-host-test compiler-mlir-test
                compile-source-example)
  target_include_directories(${program} PRIVATE ..)
  target_link_libraries(${program} PRIVATE tc_compiler tc_runtime m Threads::Threads)
endforeach()

# For the linter. The guide's own command builds it.
add_library(count-ops-example OBJECT EXCLUDE_FROM_ALL
            ${PROJECT_SOURCE_DIR}/docs/examples/count_ops.c)
target_link_libraries(count-ops-example PRIVATE tc_compiler tc_mlir)

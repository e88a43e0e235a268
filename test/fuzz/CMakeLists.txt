# tools/fuzz.sh builds these with libFuzzer. Otherwise they replay the files named.
add_library(fuzz_replay OBJECT replay.c)
target_include_directories(fuzz_replay PRIVATE ..)

function(add_fuzzer name)
  add_executable(fuzz-${name} fuzz_${name}.c)
  target_include_directories(fuzz-${name} PRIVATE ..)
  target_link_libraries(fuzz-${name} PRIVATE ${ARGN} m)
  if(TC_SANITIZE MATCHES fuzzer)
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(fuzz-${name} PRIVATE fuzz_replay)
  endif()
endfunction()

add_fuzzer(npy tc_tool_run)
add_fuzzer(input tc_tool_run -Wl,--wrap=fopen)
add_fuzzer(safetensors tc_runtime_base)
add_fuzzer(module tc_tool_dump)

if(TC_BUILD_COMPILER)
  # These few files again, so that fuzzing builds no more of the compiler.
  set(sources import/hex_resources.c import/repair.c import/scan.c
              import/scan_resources.c import/spellings.c ir/pointer_map.c ir/support.c)
  list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/lib/)
  add_library(text_repair OBJECT ${sources})
  set_target_properties(text_repair PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(text_repair PUBLIC ${PROJECT_SOURCE_DIR}/lib
                                                ${PROJECT_SOURCE_DIR}/dialects)
  target_link_libraries(text_repair PUBLIC MLIRCAPIArith MLIRCAPIMath tc_mlir tc_format_headers)
  add_fuzzer(repair text_repair)
  set_target_properties(fuzz-repair PROPERTIES LINKER_LANGUAGE CXX)

  add_library(bytecode_survey OBJECT ${PROJECT_SOURCE_DIR}/lib/import/bytecode.c)
  set_target_properties(bytecode_survey PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(bytecode_survey PUBLIC ${PROJECT_SOURCE_DIR}/lib)
  target_include_directories(bytecode_survey SYSTEM PUBLIC ${TC_LLVM_ROOT}/include)
  target_link_libraries(bytecode_survey PUBLIC tc_format_headers)
  add_fuzzer(bytecode bytecode_survey)
endif()

if(TARGET tc_compiler)
  add_executable(sim-compile sim_compile.c)
  target_link_libraries(sim-compile PRIVATE tc_compiler_core)
endif()

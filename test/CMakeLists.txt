# Each folder that builds test programs. lit.cfg.py finds them in bin/.
add_subdirectory(benchmarks)
add_subdirectory(runtime/sim)
if(TARGET tc-compile)
  add_subdirectory(bundle)
endif()
if(TC_BUILD_COMPILER)
  add_subdirectory(import)
endif()

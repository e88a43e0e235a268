add_library(tc_sim SHARED
  access.c access_reports.c arithmetic.c async_copy.c barriers.c block.c
  buffers.c bulk_copy.c clocks.c counters.c driver.c fiber.c graphs.c history.c
  instructions.c launch.c matrix.c mbarrier.c memory.c module.c numbers.c
  registers.c scheduler.c shuffle.c stamps.c status.c streams.c
  tensor_map.c wgmma.c work.c)
# Its loops must be vectorized, or simulation takes most of the tests' time.
target_compile_options(tc_sim PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O3>)
# Otherwise a thread's variables are allocated at first use, and failing that aborts.
target_compile_options(tc_sim PRIVATE -ftls-model=initial-exec)
target_link_libraries(tc_sim PRIVATE tc_format_headers Threads::Threads m
                                     ${CMAKE_DL_LIBS})
if(TC_SANITIZE MATCHES thread)
  # Fibers never return, and would overflow its record of each thread's calls.
  target_compile_options(tc_sim PRIVATE -fno-sanitize-thread-func-entry-exit)
endif()
if(TC_SANITIZE MATCHES address)
  target_compile_definitions(tc_sim PRIVATE TC_ADDRESS_SANITIZER)
endif()

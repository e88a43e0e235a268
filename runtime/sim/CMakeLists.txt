add_library(tc_sim MODULE
  access.c async_copy.c block.c counters.c driver.c fiber.c instructions.c
  launch.c matrix.c memory.c module.c shuffle.c status.c)
target_sources(tc_sim PRIVATE graphs.c streams.c)
target_link_libraries(tc_sim PRIVATE tc_format_headers Threads::Threads m
                                     ${CMAKE_DL_LIBS})

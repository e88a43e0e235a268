add_library(interrupter MODULE interrupter.c)
set_target_properties(interrupter PROPERTIES C_VISIBILITY_PRESET default)
target_link_libraries(interrupter PRIVATE ${CMAKE_DL_LIBS})

# The tests build this against an installed tc. The target gives clang-tidy its flags.
add_library(app-example OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/docs/examples/app/app.c)
target_link_libraries(app-example PRIVATE tc_runtime)

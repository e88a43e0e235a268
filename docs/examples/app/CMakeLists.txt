cmake_minimum_required(VERSION 3.25)
project(app C)
find_package(tc 0.1 REQUIRED COMPONENTS runtime tools)

add_executable(app app.c)
target_link_libraries(app PRIVATE tc::runtime)

set(program ${CMAKE_CURRENT_SOURCE_DIR}/square.mlir)
add_custom_command(OUTPUT square.tcm DEPENDS ${program} VERBATIM
                   COMMAND tc::tc-compile ${program} -o square.tcm)
add_custom_target(module ALL DEPENDS square.tcm)

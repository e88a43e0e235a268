cmake_minimum_required(VERSION 3.25)
project(tc VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "Tensor compiler for CPUs and for NVIDIA and AMD GPUs")

# Inside another project, or under pip, only what was asked for is built.
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(is_developer_build ON)
else()
  set(is_developer_build OFF)
endif()

# On AArch64 there are the runtime and its tools, with no simulator.
include(CheckSymbolExists)
check_symbol_exists(__x86_64__ "" TC_ON_X86_64)

option(TC_BUILD_COMPILER "Build the compiler, which needs MLIR 22" ${TC_ON_X86_64})
option(TC_BUILD_TOOLS "Build the tc-* commands" ON)
option(TC_BUILD_TESTS "Build the tests' programs" ${is_developer_build})
option(TC_WARNINGS_AS_ERRORS "Fail the build on a warning" OFF)
set(TC_SANITIZE "" CACHE STRING "Clang's sanitizers, such as address,undefined or thread")

if(TC_BUILD_COMPILER)
  if(NOT TC_ON_X86_64)
    message(FATAL_ERROR "The compiler runs on x86-64, and compiles for AArch64 from "
                        "there. Build the runtime alone with -DTC_BUILD_COMPILER=OFF.")
  endif()
  find_path(TC_LLVM_ROOT include/mlir-c/IR.h HINTS /usr/lib/llvm-22
            DOC "Where LLVM and MLIR 22 are installed")
  if(NOT EXISTS "${TC_LLVM_ROOT}/include/mlir-c/IR.h")
    message(FATAL_ERROR
      "The compiler needs MLIR 22: install the packages that docs/install.md lists, "
      "or set TC_LLVM_ROOT. The runtime builds without it: pass "
      "-DTC_BUILD_COMPILER=OFF to cmake, or to pip "
      "--config-settings=cmake.define.TC_BUILD_COMPILER=OFF.")
  endif()
  # MLIR tells op traits apart by the names that the C++ compiler gives them, and
  # GCC's differ from Clang's. So the bridge needs the kind of compiler that built
  # MLIR, which on Debian is Clang.
  find_program(CMAKE_CXX_COMPILER clang++ REQUIRED HINTS ${TC_LLVM_ROOT}/bin)
  enable_language(CXX)
  if(TC_LLVM_ROOT MATCHES "^/usr/lib/llvm" AND NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
    message(FATAL_ERROR "Debian's MLIR needs clang++. Delete the build folder, and "
                        "configure again with -DCMAKE_CXX_COMPILER=clang++-22.")
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
if(is_developer_build)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_COMPILE_WARNING_AS_ERROR ${TC_WARNINGS_AS_ERRORS})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_definitions(_GNU_SOURCE TC_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra
                    "$<$<COMPILE_LANGUAGE:C>:-Wshadow;-Wmissing-prototypes>")

if(TC_SANITIZE)
  # Not the bridge: MLIR's inline allocators would poison what libMLIR then uses.
  set(sanitize -fsanitize=${TC_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:${sanitize}>")
  # A shared runtime, so that Python can load the libraries too.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-resource-dir OUTPUT_VARIABLE clang_folder
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  add_link_options(-fsanitize=${TC_SANITIZE})
  if(NOT TC_SANITIZE MATCHES fuzzer) # whose libraries would be loaded before it
    add_link_options(-shared-libsan LINKER:-rpath,${clang_folder}/lib/linux)
  endif()
  set(TC_MIMALLOC OFF)
endif()

find_package(Threads REQUIRED)

add_subdirectory(runtime)
if(TC_BUILD_COMPILER)
  add_subdirectory(dialects)
  add_subdirectory(lib)
endif()
if(TC_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
include(tools/package/install.cmake)
if(TC_BUILD_TOOLS AND TC_BUILD_TESTS AND TC_ON_X86_64)
  add_subdirectory(test)
endif()
if(is_developer_build)
  include(tools/package/deb.cmake)
endif()

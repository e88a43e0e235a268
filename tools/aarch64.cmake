# Cross-builds the runtime, tc-run and tc-dump for AArch64 Linux. On Debian it needs
# clang-22, lld-22, libc6-dev-arm64-cross and libgcc-12-dev-arm64-cross.
#   cmake -S . -B build/aarch64 --toolchain tools/aarch64.cmake
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER clang-22)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -fuse-ld=lld)
endforeach()
set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)

#!/usr/bin/env bash
# Runs the tests on a build with AddressSanitizer and UndefinedBehaviorSanitizer.
source "$(dirname "$0")/setup.sh"
install_toolchain
export TC_BUILD_DIR=$root/build/sanitized
# Naming the compiler with -D again would make CMake drop the other settings.
CC=clang-22 cmake -S . -B "$TC_BUILD_DIR" --log-level=WARNING \
  -DCMAKE_C_FLAGS_RELEASE=-O1 -DTC_SANITIZE=address,undefined
exec tools/test.sh build lit pytest

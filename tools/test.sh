#!/usr/bin/env bash
# Installs and builds tc, then runs every test and lint. See --help.
source "$(dirname "$0")/setup.sh"
install_toolchain clang-format-22 clang-tidy-22 dpkg-dev file pkgconf libamdhip64-dev \
  qemu-user libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
install_python_packages test
install_nvdisasm
# Large downloads, which the build hides. The tests that need them wait for them.
if [[ " ${*:-pytest} " == *" pytest "* ]]; then
  (install_triton && install_python_packages export) &
  trap wait EXIT
fi
.venv/bin/python test/suite.py "$@"

#!/usr/bin/env bash
# Installs and builds tc, then times it on the CPU beside other libraries.
#
#   tools/benchmark.sh                    every matmul, then every other kernel
#   tools/benchmark.sh [matmul] FLAG...   see --help
#   tools/benchmark.sh kernels [FLAG...]  see kernels --help
case "${1-}" in
  "") suites=(matmul kernels) ;;
  matmul | kernels) suites=("$1") && shift ;;
  *) suites=(matmul) ;;
esac
{
  source "$(dirname "$0")/setup.sh"
  install_toolchain
  install_python_packages benchmark
  [[ ${suites[-1]} == matmul ]] || install_python_packages torch
  build tc-compile tc-run fma-peak parallel-copy
} >&2
# These would hold NumPy to kernels for an older CPU.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
for suite in "${suites[@]}"; do
  PYTHONPATH=test .venv/bin/python "test/benchmarks/$suite.py" "$@"
done

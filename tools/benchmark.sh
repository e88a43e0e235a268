#!/usr/bin/env bash
# Installs and builds tc, then times its CPU matmuls beside ONNX Runtime's and
# NumPy's. See --help.
{
  source "$(dirname "$0")/setup.sh"
  install_toolchain
  install_python_packages benchmark
  build tc-compile tc-run fma-peak
} >&2
# These would hold NumPy to kernels for an older CPU.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
PYTHONPATH=test exec .venv/bin/python test/benchmarks/matmul.py "$@"

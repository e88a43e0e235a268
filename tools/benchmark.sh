#!/usr/bin/env bash
# Installs and builds tc, then times it on the CPU beside other libraries.
#
#   tools/benchmark.sh                    every matmul, then every other kernel
#   tools/benchmark.sh [matmul] FLAG...   see --help
#   tools/benchmark.sh kernels [FLAG...]  see kernels --help
#   tools/benchmark.sh models [FLAG...]   whole models; see models --help
#   tools/benchmark.sh torch [FLAG...]    the torch.compile back end, beside Inductor
#   tools/benchmark.sh gpu [FLAG...]      GPU kernels' machine code; needs no GPU
#   tools/benchmark.sh calls              the cost of a call, and of opening a module
#   tools/benchmark.sh compile [FLAG...]  the time to compile the SDXL UNet
case "${1-}" in
  "") suites=(matmul kernels) ;;
  matmul | kernels | models | torch | gpu | calls | compile) suites=("$1") && shift ;;
  *) suites=(matmul) ;;
esac
{
  source "$(dirname "$0")/setup.sh"
  install_toolchain
  install_python_packages benchmark
  case ${suites[-1]} in
    kernels | calls) install_python_packages torch ;;
    models) install_model_packages && install_python_packages peers ;;
    torch) install_python_packages export ;;
    compile) install_model_packages && install_python_packages iree ;;
    gpu) install_triton && install_nvdisasm && install_python_packages iree ;;
  esac
  build tc-compile tc-dump tc-run tc_sim fma-peak parallel-copy call-cost \
    tc_python_{compiler,runtime}
} >&2
# These would hold NumPy to kernels for an older CPU.
unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE
# A script named kernels.py would hide a package that Transformers imports.
declare -A scripts=(
  [matmul]=matmul [kernels]=kernel_kinds [models]=whole_models [gpu]=gpu_report
  [calls]=calls [compile]=compile_time [torch]=torch_backend
)
for suite in "${suites[@]}"; do
  PYTHONPATH=build/python:test:tools .venv/bin/python "test/benchmarks/${scripts[$suite]}.py" "$@"
done

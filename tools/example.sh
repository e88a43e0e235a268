#!/usr/bin/env bash
# Installs and builds tc, compiles an example for every target whose toolchain
# is here, and runs it on the best device.
source "$(dirname "$0")/setup.sh"
install_toolchain
build tc-compile tc-dump tc-run

targets=cpu,rocm:gfx942
cuda_path=${CUDA_HOME:+$CUDA_HOME/bin:}${CUDA_PATH:+$CUDA_PATH/bin:}$PATH:/usr/local/cuda/bin
if PATH=$cuda_path command -v ptxas >/dev/null; then
  targets+=,cuda:sm_80,cuda:sm_90a
else
  echo "Leaving out CUDA: ptxas, from the CUDA Toolkit, is not installed."
fi

show_and_run() {
  printf '\n$ %s\n' "$*"
  "$@"
}
module=build/time-embedding.tcm
show_and_run build/bin/tc-compile docs/examples/time-embedding.mlir \
  --target=$targets -o $module
show_and_run build/bin/tc-dump $module
show_and_run build/bin/tc-run $module --input=random

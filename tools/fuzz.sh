#!/usr/bin/env bash
# Builds the fuzzers with libFuzzer, ASan and UBSan, and runs them in turn.
#
#   tools/fuzz.sh [SECONDS] [NAME...]    by default all of them, for 600 s each
#
# Stops at the first finding, which it saves in test/fuzz/Inputs.
seconds=600
[[ ${1-} =~ ^[0-9]+$ ]] && seconds=$1 && shift
source "$(dirname "$0")/setup.sh"
(($#)) || set -- safetensors module npy input repair bytecode
for name; do
  [[ -f test/fuzz/fuzz_$name.c ]] || { echo "error: no fuzzer is named '$name'" >&2 && exit 2; }
done
install_toolchain
install_python_packages test
build tc-compile tc-opt
CC=clang-22 cmake -S . -B build/fuzz --log-level=WARNING \
  -DCMAKE_C_FLAGS_RELEASE=-O1 -DTC_SANITIZE=address,undefined,fuzzer-no-link
cmake --build build/fuzz --target "${@/#/fuzz-}"
export PATH=/usr/lib/llvm-22/bin:$PATH # for the symbolizer
corpus=build/fuzz/corpus
for name; do
  PYTHONPATH=test .venv/bin/python -m fuzz.seeds "$name" $corpus
  "build/fuzz/bin/fuzz-$name" "$corpus/$name" -dict="$corpus/$name.dict" \
    -max_total_time="$seconds" -max_len=8192 -timeout=10 -malloc_limit_mb=64 \
    -artifact_prefix="test/fuzz/Inputs/$name-" -print_final_stats=1
done

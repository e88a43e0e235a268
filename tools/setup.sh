# shellcheck shell=bash
# Sourced by the other scripts here. Each function installs only what is missing.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cd "$root"

# A build folder that was configured for Make stays that way.
export CMAKE_GENERATOR=Ninja

install_debian_packages() {
  local missing=() as_root=() package
  for package in "$@"; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ! command -v apt-get >/dev/null; then
    echo "error: this script needs Debian. Install the equivalents of" \
      "${missing[*]}, then build with CMake." >&2
    exit 1
  fi
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  # One unreachable source fails the update; the install says if that matters.
  "${as_root[@]}" apt-get -qq update || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

# Takes the names of further packages.
install_toolchain() {
  install_debian_packages cmake g++ ninja-build clang-22 libclang-rt-22-dev \
    liblld-22-dev libmimalloc-dev libmlir-22-dev libzstd-dev lld-22 llvm-22-dev \
    llvm-22-tools mlir-22-tools zlib1g-dev "$@"
}

# Takes the name of a dependency group in pyproject.toml, then flags for uv, which
# unpacks PyTorch's gigabytes in parallel. A second install waits for the first.
install_python_packages() {
  install_debian_packages python3-dev python3-venv
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  [[ -x .venv/bin/uv ]] ||
    .venv/bin/pip install --quiet --disable-pip-version-check uv
  .venv/bin/uv pip install --quiet --python .venv/bin/python --group "$@"
}

# In a folder of its own, where PyTorch does not find it, and without the
# settings that keep it out of PyTorch's dependencies.
install_triton() {
  install_python_packages triton --no-config --target .venv/triton
}

install_nvdisasm() {
  install_python_packages disassembler
  ln -sfr .venv/lib/python3*/site-packages/nvidia/cu*/bin/nvdisasm .venv/bin/
}

# What exports the models in test/models, and makes their inputs.
install_model_packages() {
  install_debian_packages espeak-ng
  install_python_packages models
}

# Takes the names of CMake targets.
build() {
  cmake -S . -B build --log-level=WARNING
  cmake --build build --parallel "$(nproc)" --target "$@"
}

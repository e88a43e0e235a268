#!/usr/bin/env bash
# Builds the last commit from its git URL, installs it to a prefix and with pip,
# moves the clone away, and uses what was installed. With --deb, also installs
# the Debian packages on this machine, uses them and removes them.
source "$(dirname "$0")/setup.sh"
if (($# > 1)) || [[ ${1:---deb} != --deb ]]; then
  echo "usage: $0 [--deb]" >&2
  exit 2
fi
with_deb=${1:-}
install_toolchain dpkg-dev file git pkgconf python3-dev python3-venv

as_root=()
((EUID == 0)) || as_root=(sudo)
installed_packages=()
work=$(mktemp -d)
clean_up() {
  ((${#installed_packages[@]} == 0)) ||
    "${as_root[@]}" dpkg --purge "${installed_packages[@]}"
  rm -rf "$work"
}
trap clean_up EXIT
export TC_CACHE_DIR=$work/cache

# Prints the shell blocks of a page that lie under the headings that match.
commands_under() {
  awk -v heading="$2" '/^```/ { is_shell = $0 == "```sh"; next }
    !is_shell && /^#+ / { is_wanted = $0 ~ heading }
    is_shell && is_wanted' "$1"
}

run_script() { bash -euxo pipefail -c "$1"; }

# Takes a prefix, and uses only what is under it.
use_installation() (
  export prefix=$1 PATH=$1/bin:$PATH
  manual=$prefix/share/doc/tc
  cd "$(mktemp -d -p "$work")"
  ln -s "$manual/docs" docs
  example=$(commands_under "$manual/README.md" . | grep -E '^tc-(compile|run|dump) ')
  PATH=$PATH:/usr/local/cuda/bin command -v ptxas >/dev/null ||
    example=${example//,cuda:sm_90a/}
  run_script "$example"
  run_script "$(commands_under "$manual/docs/install.md" 'Using it')" | tee printed
  [[ $(grep -cx '1 4 9 16' printed) == 2 ]]
)

install_package() {
  installed_packages+=("$1")
  "${as_root[@]}" apt-get -qq install --no-install-recommends "$work/$1"_*.deb
}

for package in tc tc-runtime; do
  if [[ $with_deb ]] && dpkg --status $package &>/dev/null; then
    echo "error: $package is installed, and this would remove it" >&2
    exit 1
  fi
done

git clone --quiet "file://$root" "$work/clone"
cd "$work/clone"
prefix="$work/first place" run_script \
  "$(commands_under docs/install.md 'From source|Debian package')"
cmake -S . -B build/runtime-only -DTC_BUILD_COMPILER=OFF -DTC_BUILD_TESTS=OFF
cmake --build build/runtime-only --target package
mv build/*.deb build/runtime-only/*.deb "$work"
[[ $(dpkg-deb --field "$work"/tc-runtime_*.deb Depends) =~ ^libc6[^,]*$ ]]
[[ $(dpkg-deb --field "$work"/tc_*.deb Depends) == *libmlir-22* ]]
python3 -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet "git+file://$work/clone"
python3 -m venv "$work/runtime venv"
"$work/runtime venv/bin/pip" install --quiet . \
  --config-settings=cmake.define.TC_BUILD_COMPILER=OFF

cd "$work"
mv clone moved-away
mv "first place" "second place"
use_installation "$work/second place"

square="$work/second place/share/doc/tc/docs/examples/app/square.mlir"
venv/bin/python -I - "$square" <<'END'
import pathlib, sys, numpy, tc
module = tc.compile(pathlib.Path(sys.argv[1]).read_text())
assert numpy.from_dlpack(module(numpy.float32([1, 2, 3, 4]))).tolist() == [1, 4, 9, 16]
END
venv/bin/tc-compile "$square" --target=sim:sm_80 -o wheel.tcm
"runtime venv/bin/tc-run" wheel.tcm --input=4xf32=3 --expect=4xf32=9
"runtime venv/bin/python" -Ic 'import numpy, tc
assert tc.load("wheel.tcm")(numpy.float32([1, 2, 3, 4])).numpy()[3] == 16'

if [[ $with_deb ]]; then
  "second place/bin/tc-compile" "$square" --target=cpu,sim:sm_80 -o square.tcm
  install_package tc-runtime
  /usr/bin/tc-run square.tcm --device=sim --input=4xf32=3 --expect=4xf32=9
  install_package tc
  use_installation /usr
fi
echo "Every installation works."

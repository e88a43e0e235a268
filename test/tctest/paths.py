"""Where the tools are. lit imports this too, so it uses the standard library only."""

import os
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TC_BUILD_DIR", ROOT / "build")).resolve()
PYTHON_PACKAGES = BUILD / "python"
STAND_INS = BUILD / "test/runtime/stand-ins"
SHARED = ROOT.parent / "shared"
LLVM_BIN = Path(os.environ.get("TC_LLVM_BIN", "/usr/lib/llvm-22/bin"))
# Off Python's path, where PyTorch would find it and import it.
TRITON = ROOT / ".venv/triton"
PEER_CACHE = ROOT / ".venv/peer-builds"

_CUDA_HOMES = [
    Path(os.environ[name]) for name in ("CUDA_HOME", "CUDA_PATH") if name in os.environ
]
_DEFAULT_CUDA_HOME = Path("/usr/local/cuda")

# The CUDA folders come in the order in which tc-compile searches them.
SEARCH_PATH = os.pathsep.join(
    str(folder)
    for folder in [
        BUILD / "bin",
        LLVM_BIN,
        ROOT / ".venv/bin",
        *(home / "bin" for home in _CUDA_HOMES),
        os.environ["PATH"],
        _DEFAULT_CUDA_HOME / "bin",
    ]
)


def find_program(name: str) -> str | None:
    return shutil.which(name, path=SEARCH_PATH)


def _include_folder(header: str, prefixes: list[Path]) -> Path | None:
    folders = (prefix / "include" for prefix in prefixes)
    return next((folder for folder in folders if (folder / header).exists()), None)


CUDA_INCLUDE = _include_folder(
    "cuda.h", [*_CUDA_HOMES, _DEFAULT_CUDA_HOME, Path("/usr")]
)
HIP_INCLUDE = _include_folder(
    "hip/hip_runtime_api.h", [Path("/opt/rocm"), Path("/usr")]
)


def _is_sanitized() -> bool:
    cache = BUILD / "CMakeCache.txt"
    return cache.exists() and "\nTC_SANITIZE:STRING=address" in cache.read_text()


# Reports go to files, so that a test which expects a failure cannot hide one.
SANITIZER_REPORTS = BUILD / "sanitizer-reports"
_REPORTING = f"log_path='{SANITIZER_REPORTS}/report':log_exe_name=1:exitcode=99"
SANITIZER_SETTINGS = (
    {
        "ASAN_OPTIONS": f"{_REPORTING}:allocator_may_return_null=1"
        ":verify_asan_link_order=0:use_sigaltstack=0",
        "UBSAN_OPTIONS": f"{_REPORTING}:print_stacktrace=1",
    }
    if _is_sanitized()
    else {}
)


def _python_command() -> list[str]:
    if not SANITIZER_SETTINGS:
        return [sys.executable]
    (asan,) = LLVM_BIN.parent.glob("lib/clang/22/lib/*/libclang_rt.asan-x86_64.so")
    settings = SANITIZER_SETTINGS | {"LD_PRELOAD": str(asan)}
    settings["ASAN_OPTIONS"] += ":detect_leaks=0"  # Python leaks by design.
    return ["/usr/bin/env", *map("=".join, settings.items()), sys.executable]


# Starts a Python that can load the build's libraries.
PYTHON = _python_command()

# What a test may require, and whether this machine has it.
FEATURES = {
    "ptxas": find_program("ptxas") is not None,
    "nvdisasm": find_program("nvdisasm") is not None,
    "cuda-header": CUDA_INCLUDE is not None,
    "hip-header": HIP_INCLUDE is not None,
    "qemu": find_program("qemu-aarch64") is not None
    and Path("/usr/aarch64-linux-gnu/include").is_dir()
    and not SANITIZER_SETTINGS,
    "shared": SHARED.is_dir(),
    # For tests of memory use and of what is linked, which a sanitizer changes.
    "no-sanitizer": not SANITIZER_SETTINGS,
}

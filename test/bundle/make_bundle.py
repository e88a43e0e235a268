"""Makes a folder that checks and times tc on a machine with a GPU and no MLIR."""

import argparse
import itertools
import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tctest import compare, paths
from tctest.builder import Case, module_text, plain_matmul
from tctest.cases import make_case
from tctest.kinds import KINDS
from tctest.tensors import TensorType
from tctest.tools import compile_program

MAX_BUNDLE_BYTES = 40 << 20
# The timed matmuls cover large sizes, with data made where they run.
_MAX_CASE_ELEMENTS = 100_000

_DEFAULT_TARGETS = ["rocm:gfx942", "cpu:x86-64-v3"]
_CUDA_TARGETS = ["cuda:sm_80", "cuda:sm_90a"]
_DEFAULT_SHAPES = [
    "1024x1024x1024",
    "4096x4096x4096",
    "1025x1023x1027",
    "128x3072x768",
    "197x768x768",
    "1x4096x4096",
]
_MATMUL_TYPES = [("f16", "f16"), ("bf16", "bf16"), ("f32", "f32"), ("i8", "i32")]
# If this does not run, the device is missing: no kernel can be at fault.
_PROBE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
"""


def _small_cases(seed: int) -> Iterator[Case]:
    for index in itertools.count():
        case = make_case(seed, index)
        arrays = [*case.inputs, *(result.exact for result in case.results)]
        elements = sum(array.size for array in arrays)
        if elements <= _MAX_CASE_ELEMENTS and len(module_text([case])) < 100_000:
            yield case


def _save_case(case: Case, folder: Path) -> dict[str, Any]:
    """Inputs are raw bytes, because NumPy alone has no bf16."""
    arrays: dict[str, Any] = {}
    for i, array in enumerate(case.inputs):
        arrays[f"input{i}"] = np.frombuffer(array.tobytes(), np.uint8)
    for i, result in enumerate(case.results):
        arrays |= {f"exact{i}": result.exact, f"error{i}": result.error}
    np.savez_compressed(folder / f"{case.name}.npz", **arrays)
    return {
        "name": case.name,
        "summary": case.summary,
        "inputs": [TensorType.of(array).short for array in case.inputs],
        "results": [result.element for result in case.results],
    }


def _matmuls(shapes: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "name": f"matmul_{shape}_{element}",
            "shape": [int(extent) for extent in shape.split("x")],
            "element": element,
            "result_element": result_element,
        }
        for element, result_element in _MATMUL_TYPES
        for shape in shapes
    ]


def _copy_programs(bundle: Path) -> None:
    libraries = [f"lib/{x.name}" for x in paths.BUILD.glob("lib/libtc_runtime.so*")]
    for name in ["bin/tc-run", "lib/libtc_sim.so", *libraries]:
        shutil.copy(paths.BUILD / name, bundle / name)
    shutil.copy(Path(__file__).with_name("run_bundle.py"), bundle / "run.py")
    shutil.copy(compare.__file__, bundle / "tctest")


def make_bundle(
    bundle: Path, targets: Sequence[str], cases: Sequence[Case], shapes: Sequence[str]
) -> None:
    for folder in ["bin", "lib", "tctest", "cases", "modules"]:
        (bundle / folder).mkdir(parents=True)
    _copy_programs(bundle)
    matmuls = _matmuls(shapes)
    programs = {
        "probe": _PROBE,
        "cases": module_text(cases),
        "matmuls": "\n".join(plain_matmul(**matmul) for matmul in matmuls),
    }
    for target, (name, text) in itertools.product(targets, programs.items()):
        with tempfile.TemporaryDirectory() as scratch:
            module = compile_program(text, Path(scratch), target).path
            destination = f"modules/{name}-{target.replace(':', '-')}.tcm"
            shutil.copy(module, bundle / destination)
    manifest = {
        "targets": targets,
        "cases": [_save_case(case, bundle / "cases") for case in cases],
        "matmuls": matmuls,
    }
    (bundle / "manifest.json").write_text(json.dumps(manifest, indent=1))


def main() -> int:
    targets = _CUDA_TARGETS * paths.FEATURES["ptxas"] + _DEFAULT_TARGETS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="an earlier bundle here is replaced")
    parser.add_argument("--targets", nargs="+", default=targets)
    parser.add_argument("--shapes", nargs="+", default=_DEFAULT_SHAPES, metavar="MxNxK")
    parser.add_argument("--cases", type=int, default=60, help="how many, of the sweep")
    parser.add_argument(
        "--kinds", nargs="*", choices=KINDS, default=[*KINDS], metavar="KIND"
    )
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    bundle = options.folder
    if bundle.exists() and not (bundle / "manifest.json").exists():
        parser.error(f"{bundle} exists, and is not a bundle")

    cases = list(itertools.islice(_small_cases(options.seed), options.cases))
    cases += [KINDS[name].case() for name in options.kinds]
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / "bundle"
        make_bundle(draft, options.targets, cases, options.shapes)
        size = sum(file.stat().st_size for file in draft.rglob("*"))
        if size > MAX_BUNDLE_BYTES:
            print(f"error: {size >> 20} MiB is too large; use fewer --cases")
            return 1
        shutil.rmtree(bundle, ignore_errors=True)
        shutil.move(draft, bundle)
    print(f"{bundle}: {size / 2**20:.1f} MiB, for {', '.join(options.targets)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

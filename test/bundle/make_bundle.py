"""Makes a folder that checks and times tc on a machine with a GPU and no MLIR."""

import argparse
import concurrent.futures
import fnmatch
import gzip
import itertools
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import bundle_programs
from bundle_programs import Program
from bundle_session import Record, module_path
from candidates import candidates_for
from tctest import compare, paths
from tctest.builder import Case, module_text
from tctest.cases import make_case
from tctest.gpu_problems import PROBLEMS, Problem, configured
from tctest.kinds import KINDS
from tctest.runtime import identity
from tctest.tensors import TensorType
from tctest.tools import ToolError, call, compile_program

MAX_BUNDLE_BYTES = 40 << 20
_MAX_CASE_ELEMENTS = 100_000
_REFERENCE = "cpu:x86-64-v3"
# A GPU tunes the first of these that it runs.
_CUDA_TARGETS = ["cuda:sm_90a", "cuda:sm_80"]
_OTHER_TARGETS = ["rocm:gfx942", _REFERENCE]
_SHIPPED_SCRIPTS = ["checks", "data", "peer", "session", "timing"]


def _small_cases(seed: int) -> Iterator[Case]:
    for index in itertools.count():
        case = make_case(seed, index)
        arrays = [*case.inputs, *(result.exact for result in case.results)]
        elements = sum(array.size for array in arrays)
        if elements <= _MAX_CASE_ELEMENTS and len(module_text([case])) < 100_000:
            yield case


def _save_case(case: Case, folder: Path) -> Record:
    """Inputs are raw bytes, because NumPy alone has no bf16."""
    arrays: Record = {}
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


def _describe(program: Program) -> Record:
    inputs = [
        {
            "type": tensor.short,
            "width": tensor.dtype.itemsize,
            "values": values.astype(np.float32).astype(tensor.dtype).tobytes().hex(),
        }
        for tensor, values in program.inputs
    ]
    return {
        "name": program.name,
        "summary": ", ".join(tensor.short for tensor, _ in program.inputs),
        "inputs": inputs,
        "results": [tensor.short for tensor in program.results],
        **{key: getattr(program, key) for key in ("atol", "rtol", "calls")},
    }


def _label(listing: str) -> str:
    """Where K is split, only the kernels' names say into how many parts."""
    names = re.findall(r"^  kernel (.*)", listing, re.MULTILINE)
    configs = "; ".join(re.findall("config: (.*)", listing))
    return configs if len(names) < 2 else f"{names[0]}: {configs}"


class _Maker:
    """Each program has a module of its own, so one that cannot load spoils no other."""

    def __init__(self, bundle: Path, targets: Sequence[str]) -> None:
        self.bundle = bundle
        self.targets = list(dict.fromkeys([*targets, _REFERENCE]))
        self.pool = concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0)))
        self.jobs: list[concurrent.futures.Future[Any]] = []

    def compile(
        self, name: str, text: str, target: str, flags: Sequence[str] = ()
    ) -> str:
        """Returns tc-dump's listing."""
        destination = self.bundle / module_path(name, target)
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            module = compile_program(text, Path(scratch), target, flags).path
            destination.write_bytes(gzip.compress(module.read_bytes(), 6, mtime=0))
            return call("tc-dump", module).stdout

    def add(self, name: str, text: str, flags: Sequence[str] = ()) -> None:
        for target in self.targets:
            self.jobs.append(self.pool.submit(self.compile, name, text, target, flags))

    def add_check(self, check: Case | Program) -> Record:
        if isinstance(check, Case):
            self.add(check.name, module_text([check]))
            return _save_case(check, self.bundle / "cases")
        self.add(check.name, check.text, check.flags)
        return _describe(check)

    def compile_variants(
        self, problem: Problem, program: Program, target: str, out: list[Record]
    ) -> None:
        """The cost model's config, then each other candidate that can work."""
        for config in [None, *candidates_for(problem, target)]:
            name = program.name + (f"_candidate{len(out)}" if config else "")
            try:
                text = configured(problem, target, config) if config else program.text
                listing = self.compile(name, text, target)
            except ToolError as error:
                if not config:
                    raise
                reason = re.findall("error: (.*)", str(error)) or [error]
                print(f"note: {name} on {target} leaves out {config}: {reason[0]}")
                continue
            label = _label(listing)
            if any(variant["config"] == label for variant in out):
                (self.bundle / module_path(name, target)).unlink()
            else:
                out.append({"name": name, "config": label})

    def add_problem(self, problem: Problem) -> Record:
        program = bundle_programs.of_problem(problem)
        variants: dict[str, list[Record]] = {target: [] for target in self.targets}
        for target, out in variants.items():
            job = self.pool.submit(self.compile_variants, problem, program, target, out)
            self.jobs.append(job)
        figures = {"kind": problem.kind, "flops": problem.flops, "bytes": problem.bytes}
        return {**_describe(program), **figures, "variants": variants}

    def wait(self) -> None:
        try:
            for job in self.jobs:
                job.result()
        finally:
            self.pool.shutdown(cancel_futures=True)


def _copy_programs(bundle: Path) -> None:
    for name in ["bin/tc-run", "lib/libtc_runtime.so.0", "lib/libtc_sim.so"]:
        shutil.copy(paths.BUILD / name, bundle / name)
    here = Path(__file__).parent
    shutil.copy(here / "run_bundle.py", bundle / "run.py")
    for script in _SHIPPED_SCRIPTS:
        shutil.copy(here / f"bundle_{script}.py", bundle)
    shutil.copy(compare.__file__, bundle / "tctest")


def make_bundle(
    bundle: Path,
    targets: Sequence[str],
    checks: Sequence[Case | Program],
    problems: Sequence[Problem],
) -> None:
    for folder in ["bin", "lib", "tctest", "cases"]:
        (bundle / folder).mkdir(parents=True)
    _copy_programs(bundle)
    maker = _Maker(bundle, targets)
    maker.add("copy", identity("main", ["?xi8"]))
    manifest = {
        "targets": targets,
        "reference": _REFERENCE,
        "checks": list(map(maker.add_check, checks)),
        "problems": list(map(maker.add_problem, problems)),
    }
    maker.wait()
    (bundle / "manifest.json").write_text(json.dumps(manifest, indent=1))


def _chosen_checks(options: argparse.Namespace) -> list[Case | Program]:
    """Those that are likeliest to differ on hardware come first."""

    def is_chosen(name: str) -> bool:
        return any(fnmatch.fnmatch(name, pattern) for pattern in options.kinds)

    programs: list[Case | Program] = [
        bundle_programs.model(),
        *map(bundle_programs.of_problem, bundle_programs.ODD_PROBLEMS),
        *bundle_programs.products(),
        *bundle_programs.planar_convolutions(),
        *bundle_programs.attention_cases(),
    ]
    return [
        *(program for program in programs if is_chosen(program.name)),
        *(kind.case() for name, kind in KINDS.items() if is_chosen(name)),
        *itertools.islice(_small_cases(options.seed), options.cases),
    ]


def _problem(name: str) -> Problem:
    kind, _, shape = name.rpartition("_")
    if kind not in {problem.kind for problem in PROBLEMS}:
        raise ValueError(kind)
    return Problem(kind, tuple(map(int, shape.split("x"))))


def main() -> int:
    targets = _CUDA_TARGETS * paths.FEATURES["ptxas"] + _OTHER_TARGETS
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="an earlier bundle here is replaced")
    add("--targets", nargs="+", default=targets)
    help_ = "to time, named like matmul_64x64x64"
    add("--problems", nargs="*", type=_problem, default=PROBLEMS, help=help_)
    add("--kinds", nargs="*", default=["*"], help="patterns for the programs to check")
    add("--cases", type=int, default=40, help="how many more to check, of the sweep")
    add("--seed", type=int, default=1)
    options = parser.parse_args()
    bundle = options.folder
    if bundle.exists() and not (bundle / "manifest.json").exists():
        parser.error(f"{bundle} exists, and is not a bundle")

    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch) / "bundle"
        make_bundle(draft, options.targets, _chosen_checks(options), options.problems)
        size = sum(file.stat().st_size for file in draft.rglob("*"))
        if size > MAX_BUNDLE_BYTES:
            print(f"error: {size >> 20} MiB is too large; use fewer --targets")
            return 1
        shutil.rmtree(bundle, ignore_errors=True)
        shutil.move(draft, bundle)
    print(f"{bundle}: {size / 2**20:.1f} MiB, for {', '.join(options.targets)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())

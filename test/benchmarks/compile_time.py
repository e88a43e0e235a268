"""Times compiling the SDXL UNet beside iree-compile, and two deep encoders.

It prints Markdown. docs/performance.md describes the method.
"""

import argparse
import collections
import dataclasses
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import model_cache
import racing
from gpu_peers import iree_peer
from models import catalog
from racing import positive, print_row
from tctest import paths
from tctest.tools import call, launches

TARGETS = ["rocm:gfx942", "cuda:sm_90a", "cpu"]
DEPTHS = [20, 200]
# Writes a cubin with no sections at once.
IDLE_PTXAS = """#!/bin/sh
while [ "$1" != -o ]; do shift; done
head -c 64 /dev/zero >"$2"
"""


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float
    processor_seconds: float
    mebibytes: float


def measure(command: Sequence[str | Path], **variables: str) -> Cost:
    environment = {**os.environ, "PATH": paths.SEARCH_PATH, **variables}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"error: {command[0]} failed")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _export(stem: Path, layers: int) -> None:
    from models import architectures  # This imports PyTorch.

    if layers:
        architectures.export_encoder(stem, layers)
    else:
        architectures.export_unet(stem)


def exported(folder: Path, layers: int = 0) -> Path:
    """The UNet, or an encoder of so many layers."""
    source = folder / (f"encoder{layers}.mlir" if layers else "sdxl_unet.mlir")
    if not source.exists():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"exporting {source.stem}", file=sys.stderr)
        model_cache.in_new_process(_export, source.with_suffix(""), layers)
    return source


def compile_in_each_way(source: Path, target: str, module: Path) -> dict[str, Cost]:
    command: list[str | Path] = ["tc-compile", source, f"--target={target}"]
    command += ["-o", module]
    costs = {}
    with tempfile.TemporaryDirectory() as scratch:
        if target.startswith("cuda"):
            ptxas = Path(scratch, "bin/ptxas")
            ptxas.parent.mkdir()
            ptxas.write_text(IDLE_PTXAS)
            ptxas.chmod(0o700)
            costs["cold, without `ptxas`"] = measure(
                command, TC_CACHE_DIR=f"{scratch}/other", CUDA_HOME=scratch
            )
        cache = f"{scratch}/cache"
        costs["cold"] = measure(command, TC_CACHE_DIR=cache)
        costs["warm, the same input"] = measure(command, TC_CACHE_DIR=cache)
        command[1] = edited = Path(scratch, source.name)
        edited.write_text(f"{source.read_text()}// edited\n")
        costs["warm, the same kernels"] = measure(command, TC_CACHE_DIR=cache)
    return costs


def describe_kernels(module: Path) -> str:
    listing = call("tc-dump", module).stdout
    configs = dict(re.findall(r"  kernel (\S+)\n.*\n    config: (.*)", listing))
    names = launches(module)
    products = [x for x in names if re.match("matmul|conv|attention", x)]
    on_matrices = sum(
        bool(re.search(r"instruction=\w*m[mf]*a", configs[x])) for x in products
    )
    return (
        f"{len(names)} launches of {len(set(names))} kernels; {on_matrices} of the "
        f"{len(products)} matmuls, convolutions and attentions use matrix instructions"
    )


def run_iree(source: Path, folder: Path) -> tuple[Cost, str]:
    report = folder / "statistics.txt"
    cost = measure(
        [
            paths.find_program("iree-compile") or "iree-compile",
            source,
            *iree_peer.FLAGS,
            "--iree-scheduling-dump-statistics-format=pretty",
            f"--iree-scheduling-dump-statistics-file={report}",
            f"-o={folder}/unet.vmfb",
        ]
    )
    counts = re.findall(r"Dispatches: (\d+)", report.read_text())
    return cost, f"{counts[0]} dispatches, those that run once included"


def main() -> int:
    parser = argparse.ArgumentParser("tools/benchmark.sh compile", description=__doc__)
    add = parser.add_argument
    add("--targets", nargs="+", default=TARGETS)
    add("--rounds", type=positive, default=3, help="of tc; IREE compiles once")
    add("--no-iree", action="store_true")
    add("--folder", type=Path, default=catalog.FOLDER, help="of the exported models")
    options = parser.parse_args()
    unet = exported(options.folder)
    jobs = [("UNet", unet, target) for target in options.targets]
    jobs += [(f"{x} layers", exported(options.folder, x), "cpu") for x in DEPTHS]

    costs = collections.defaultdict(list)
    notes = {}
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, "m.tcm")
        for number in range(options.rounds):
            for title, source, target in jobs:
                for way, cost in compile_in_each_way(source, target, module).items():
                    costs[title, f"tc, `{target}`", way].append(cost)
                if source == unet and target != "cpu":
                    notes[f"`{target}`"] = describe_kernels(module)
            if number == (options.rounds - 1) // 2 and not options.no_iree:
                name = f"IREE {iree_peer.iree_version()}"
                cost, notes[name] = run_iree(unet, Path(scratch))
                costs["UNet", f"{name}, gfx942", "none"].append(cost)

    print(f"{racing.describe_processor()}.\n")
    print_row("model", "compiler", "cache", "seconds", "processor seconds", "MiB")
    print_row(*["---"] * 3, *["---:"] * 3)
    for key, rounds in costs.items():
        wall, processor, memory = map(
            statistics.median, zip(*map(dataclasses.astuple, rounds), strict=True)
        )
        print_row(*key, f"{wall:.1f}", f"{processor:.1f}", f"{memory:.0f}")
    print("", *(f"- {name}: {note}." for name, note in notes.items()), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Times torch.compile(backend="tc") beside eager mode and Inductor, as Markdown.

docs/pytorch.md describes the method.
"""

import argparse
import functools
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

import racing
from model_contenders import torch_contender
from models import catalog
from racing import Contender, positive, print_row
from tctest.tensors import Array

MODELS = ["mlp", "resnet18", "resnet50", "minilm", "bert", "vit", "whisper"]
COMPILERS = ["tc", "inductor"]


def load(name: str) -> Any:
    import torch

    from tc_export import hub

    if name != "mlp":
        return hub.load(hub.Request(**catalog.REQUESTS[name]))
    torch.manual_seed(0)
    layers = torch.nn.Linear(64, 128), torch.nn.GELU(), torch.nn.Linear(128, 10)
    return hub.Example(torch.nn.Sequential(*layers), [torch.randn(8, 64)])


def set_up(name: str, backend: str, threads: int, folder: Path) -> Contender:
    """Its caches are in `folder`, and it leaves there the first call's seconds."""
    os.environ["TC_CACHE_DIR"] = str(folder / "tc")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "inductor")
    os.environ["TORCHINDUCTOR_FREEZING"] = "1"
    # A pool of compilers would go on running while this process is stopped.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    import torch

    torch.set_grad_enabled(False)
    torch.set_num_threads(threads)
    example = load(name)
    if backend == "eager":
        return torch_contender(example, torch.inference_mode()(example.model))
    options = {"fallback": False} if backend == "tc" else None
    start = time.perf_counter()
    compiled = torch.compile(example.model, backend=backend, options=options)
    contender = torch_contender(example, compiled)
    contender.calls[0]()
    (folder / f"{backend}.seconds").write_text(str(time.perf_counter() - start))
    return contender


def measure(name: str, threads: int, rounds: int, folder: Path) -> list[str]:
    want: list[Array] = []

    def mismatch(got: Sequence[Array]) -> str:
        want[:] = want or got  # Eager mode enters first.
        error = catalog.relative_error(got, want)
        return "" if error <= catalog.TOLERANCE else f"off by {error:.2g}"

    def enter(worker: racing.Worker, backend: str) -> None:
        worker.enter(
            functools.partial(set_up, name, backend, threads, folder), mismatch
        )

    def first_calls() -> list[float]:
        return [float((folder / f"{x}.seconds").read_text()) for x in COMPILERS]

    with racing.workers(1 + len(COMPILERS)) as everyone:
        enter(everyone[0], "eager")
        for backend in COMPILERS:
            with racing.workers(1) as (passing,):
                enter(passing, backend)
        cold = first_calls()
        for worker, backend in zip(everyone[1:], COMPILERS, strict=True):
            enter(worker, backend)
        race = racing.Race(everyone)
        for _ in range(rounds):
            race.run_round()
        eager, ours, inductor = race.seconds()
    return [
        *(f"{np.median(x) * 1e3:.3g}" for x in (ours, eager, inductor)),
        *(f"{racing.speedup(ours, x):.2f}" for x in (eager, inductor)),
        *(f"{x:.1f} ({y:.1f})" for x, y in zip(cold, first_calls(), strict=True)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser("tools/benchmark.sh torch", description=__doc__)
    add = parser.add_argument
    add("--models", nargs="+", choices=MODELS, default=["mlp", "resnet18", "minilm"])
    add("--threads", nargs="+", type=positive, default=[len(os.sched_getaffinity(0))])
    add("--rounds", type=positive, default=12)
    flags = parser.parse_args()
    print(f"{racing.describe_processor()}. First calls: empty caches (filled ones).\n")
    titles = ["model", "threads", "tc, ms", "eager, ms", "Inductor, ms"]
    titles += [
        "speedup over eager",
        "over Inductor",
        "tc's first call, s",
        "Inductor's, s",
    ]
    print_row(*titles)
    print_row("---", *["---:"] * (len(titles) - 1))
    for name in flags.models:
        for threads in flags.threads:
            with tempfile.TemporaryDirectory() as folder:
                print_row(
                    name, threads, *measure(name, threads, flags.rounds, Path(folder))
                )
    return 0


if __name__ == "__main__":
    sys.exit(main())

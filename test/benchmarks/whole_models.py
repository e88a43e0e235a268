"""Times whole models in tc beside five other ways to run them, as Markdown.

docs/models.md describes the method.
"""

import argparse
import concurrent.futures
import functools
import os
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import model_cache
import model_report
import racing
from model_cache import Built
from model_contenders import LIBRARIES
from model_report import Figures, Heat
from models import catalog
from racing import positive
from tctest.tensors import Array
from tctest.tools import call

MODELS = ["resnet50", "minilm", "bert", "vit", "whisper", "gpt2_prefill", "gpt2_decode"]
NARROW = ["gpt2_decode_bf16", "gpt2_decode_i8", "gpt2_decode_i4"]
# After this many rounds, a form that is this far behind its library's best stops.
TRIAL_ROUNDS, SLOWER_BY = 2, 1.1


def mismatch(files: catalog.Files, got: Sequence[Array]) -> str:
    """A KV cache may lack the positions that are still empty."""
    want = files.arrays("out")
    for i, (cache, whole) in enumerate(zip(got[1:], want[1:], strict=False), 1):
        if cache.ndim == whole.ndim and not whole[:, :, cache.shape[2] :].any():
            want[i] = whole[:, :, : cache.shape[2]]
    error = catalog.relative_error(got, want)
    return "" if error <= catalog.TOLERANCE else f"off by {error:.2g} of the largest"


def forms(library: str, name: str) -> Sequence[str]:
    request, each = catalog.REQUESTS[name], LIBRARIES[library]
    if request.get("decode"):
        return each.decode
    return each.convolutional if "resnet" in request["name"] else each.transformer


def build_all(name: str, options: argparse.Namespace) -> list[Built]:
    again = "export" in options.rebuild
    files = model_cache.exported(name, options.folder, again)
    return [
        model_cache.build(x, files, form, options.cache, again or x in options.rebuild)
        for x in (["tc"] if name in NARROW else options.contenders)
        if x in options.contenders
        for form in forms(x, name)
    ]


def enter(built: Built, worker: racing.Worker, threads: int) -> Figures:
    figures = Figures(built, error=built.error)
    if not built.error:
        try:
            worker.enter(
                functools.partial(LIBRARIES[built.library].run, built.job, threads),
                functools.partial(mismatch, built.job.files),
            )
            figures.loading_bytes = worker.take_peak_memory()
        except racing.Failure as failure:
            figures.error = str(failure)
    return figures


def take_turn(figures: Figures, worker: racing.Worker) -> None:
    try:
        figures.seconds += worker.take_turn().values()
        figures.running_bytes = max(figures.running_bytes, worker.take_peak_memory())
    except racing.Failure as failure:
        figures.error = str(failure)


def is_behind(figures: Figures, everyone: Sequence[Figures]) -> bool:
    best = min(
        min(x.seconds) for x in everyone if x.name == figures.name and not x.error
    )
    return min(figures.seconds) > SLOWER_BY * best


def race(
    entries: Sequence[Built], threads: int, rounds: int
) -> tuple[list[Figures], float]:
    """Everyone's figures, and the rounds' FMA peak in FLOP/s."""
    cores, peaks = len(os.sched_getaffinity(0)), []
    with racing.workers(len(entries)) as workers:
        with concurrent.futures.ThreadPoolExecutor(cores) as pool:
            everyone = list(pool.map(enter, entries, workers, [threads] * len(entries)))
        running = list(zip(everyone, workers, strict=True))
        generator = np.random.default_rng(0)
        for number in range(rounds):
            running = [pair for pair in running if not pair[0].error]
            if number == TRIAL_ROUNDS:
                running = [x for x in running if not is_behind(x[0], everyone)]
            for i in generator.permutation(len(running)):
                take_turn(*running[i])
            peaks.append(float(call("fma-peak", str(threads)).stdout.split()[0]) * 1e9)
    finished = [x for x in everyone if x.error or len(x.seconds) == rounds]
    return finished, statistics.median(peaks)


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser("tools/benchmark.sh models", description=__doc__)
    add = parser.add_argument
    static = [x for x, y in catalog.REQUESTS.items() if not {"dynamic", "dtype"} & {*y}]
    add(
        "--models",
        nargs="+",
        choices=static,
        default=MODELS + NARROW,
        metavar="NAME",
        help=f"of {', '.join(static)}",
    )
    add("--contenders", nargs="+", choices=LIBRARIES, default=[*LIBRARIES])
    add("--threads", nargs="+", type=positive, default=[1, 2])
    add("--rounds", type=positive, default=7)
    add("--folder", type=Path, default=catalog.FOLDER, help="of the exported models")
    add(
        "--cache", type=Path, help="of what the libraries build (default: FOLDER/cache)"
    )
    add(
        "--rebuild",
        nargs="+",
        choices=["export", *LIBRARIES],
        default=[],
        help="build these again, and time that again",
    )
    add("--build-only", action="store_true", help="fill the cache, and time no calls")
    add("--write", type=Path, metavar="STEM", help="also write STEM.md and STEM.svg")
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    options.cache = (options.cache or options.folder / "cache").resolve()
    return options


def main() -> int:
    options = parse_flags()
    builds = {name: build_all(name, options) for name in options.models}
    if "gpt2_decode" in builds:
        builds["gpt2_decode"] += [x for name in NARROW for x in builds.pop(name, [])]
    heats = []
    for name, entries in builds.items():
        flops = model_cache.flops(catalog.Files(options.folder, name), options.cache)
        for threads in [] if options.build_only else options.threads:
            start = time.monotonic()
            everyone, peak = race(entries, threads, options.rounds)
            heats.append(Heat(name, threads, flops, peak, everyone))
            took = time.monotonic() - start
            print(f"{heats[-1].summary()} ({took:.0f} s)", file=sys.stderr)
    if options.build_only:
        return 0
    report = model_report.markdown(heats)
    print(report)
    if options.write:
        chart = Path(f"{options.write}.svg")
        model_report.draw_chart(heats, chart)
        Path(f"{options.write}.md").write_text(
            f"# Speed of whole models\n\nFrom `tools/benchmark.sh models`.\n\n"
            f"![Speed against the fastest peer]({chart.name})\n\n{report}\n"
        )
    return any(x.error and x.built.library == "tc" for y in heats for x in y.everyone)


if __name__ == "__main__":
    sys.exit(main())

"""The model benchmark's tables and chart."""

import dataclasses
import importlib.metadata
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import racing
from model_cache import Built
from model_contenders import LIBRARIES
from models import catalog

ENCODERS = ["minilm", "bert", "vit", "whisper"]
BLANK = "n/a"
# A build whose wall time is this many times its processor time was kept waiting.
_DISTURBED = 1.25


@dataclasses.dataclass
class Figures:
    built: Built
    error: str = ""
    seconds: list[float] = dataclasses.field(default_factory=list)  # by round
    loading_bytes: int = 0
    running_bytes: int = 0

    @property
    def name(self) -> tuple[str, str]:
        return self.built.job.files.name, self.built.library

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    def against(self, other: "Figures") -> float:
        return racing.speedup(np.array(self.seconds), np.array(other.seconds))


@dataclasses.dataclass(frozen=True)
class Heat:
    """One model on one number of threads."""

    model: str
    threads: int
    flops: int
    peak: float  # FLOP/s
    everyone: list[Figures]

    def best(self, library: str, model: str = "") -> Figures | None:
        name = (model or self.model, library)
        forms = [x for x in self.everyone if x.name == name and not x.error]
        return min(forms, key=lambda x: x.median, default=None)

    def speedup(self, peers: Sequence[str]) -> float | None:
        """tc's, over the fastest of `peers`."""
        ours, theirs = self.best("tc"), filter(None, map(self.best, peers))
        return min(map(ours.against, theirs), default=None) if ours else None

    def summary(self) -> str:
        times = (
            f"{x.built.job.folder.name}{x.name[0].removeprefix(self.model)} "
            + (BLANK if x.error else f"{x.median * 1e3:.1f}")
            for x in self.everyone
        )
        return f"{self.model} on {self.threads}, ms: {', '.join(times)}"


def _libraries(heats: Sequence[Heat]) -> list[str]:
    entered = {x.built.library for heat in heats for x in heat.everyone}
    return [x for x in LIBRARIES if x in entered]


def _table(title: str, heading: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [heading, ["---", *["---:"] * (len(heading) - 1)], *rows]
    return f"{title}\n\n" + "\n".join(f"| {' | '.join(map(str, x))} |" for x in lines)


def _cells(
    heat: Heat, libraries: Sequence[str], show: Callable[[Figures], str]
) -> list[str]:
    return [show(x) if x else BLANK for x in map(heat.best, libraries)]


def _ratio(value: float | None) -> str:
    return BLANK if value is None else f"{value:.2f}"


def _rivals(libraries: Sequence[str]) -> dict[str, list[str]]:
    peers = [x for x in libraries if x != "tc"]
    return {"ONNX Runtime": ["onnxruntime"], "fastest peer": peers}


def _latency(heats: Sequence[Heat], libraries: Sequence[str]) -> str:
    rivals = _rivals(libraries)

    def row(heat: Heat) -> list[object]:
        def show(x: Figures) -> str:
            return f"{x.median * 1e3:.1f} ({heat.flops / x.median / heat.peak:.0%})"

        ratios = (_ratio(heat.speedup(peers)) for peers in rivals.values())
        work = f"{heat.flops / 1e9:.3g}", f"{heat.peak / 1e9:.0f}"
        return [
            heat.model,
            heat.threads,
            *work,
            *_cells(heat, libraries, show),
            *ratios,
        ]

    heading = ["model", "threads", "GFLOP", "peak GFLOP/s", *_titles(libraries)]
    heading += [f"speedup over {x}" for x in rivals]
    title = "Latency in ms, and the share of the FMA peak:"
    return _table(title, heading, list(map(row, heats)))


def _titles(libraries: Sequence[str]) -> list[str]:
    return [LIBRARIES[x].title for x in libraries]


def _means(heats: Sequence[Heat], libraries: Sequence[str]) -> str:
    def mean(chosen: Sequence[Heat], peers: Sequence[str]) -> str:
        """Blank unless it covers every model."""
        ratios = [x for heat in chosen if (x := heat.speedup(peers))]
        is_whole = ratios and len(ratios) == len(chosen)
        return _ratio(statistics.geometric_mean(ratios) if is_whole else None)

    rivals, counts = _rivals(libraries), sorted({x.threads for x in heats})
    rows = []
    for threads in [[x] for x in counts] + [counts] * (len(counts) > 1):
        chosen = [x for x in heats if x.threads in threads]
        groups = chosen, [x for x in chosen if x.model in ENCODERS]
        cells = (mean(x, peers) for peers in rivals.values() for x in groups)
        rows.append([" and ".join(map(str, threads)), *cells])
    heading = [f"over {x}, {group}" for x in rivals for group in ("all", "encoders")]
    return _table("tc's speedup in geometric mean:", ["threads", *heading], rows)


def _narrow_weights(heats: Sequence[Heat]) -> Iterator[str]:
    rows = [
        [
            catalog.REQUESTS[x.name[0]]["weights"],
            heat.threads,
            f"{x.median * 1e3:.1f}",
            _ratio(x.against(wide)),
            _memory(x),
        ]
        for heat in heats
        if (wide := heat.best("tc"))
        for x in heat.everyone
        if x.name[0] != heat.model and not x.error
    ]
    if rows:
        heading = ["weights", "threads", "ms", "speedup over f32", "MiB"]
        yield _table("tc's GPT-2 decode step with narrow weights:", heading, rows)


def _memory(x: Figures) -> str:
    return f"{x.running_bytes >> 20} ({x.loading_bytes >> 20})"


def _build_time(x: Figures) -> str:
    took = x.built.took
    wall = BLANK if took.wall > _DISTURBED * took.processor else f"{took.wall:.1f}"
    return f"{wall} ({took.processor:.1f})"


def _by_model(
    title: str,
    heats: Sequence[Heat],
    libraries: Sequence[str],
    show: Callable[[Figures], str],
) -> str:
    last = {heat.model: heat for heat in heats}
    rows = [[name, *_cells(heat, libraries, show)] for name, heat in last.items()]
    return _table(title, ["model", *_titles(libraries)], rows)


def markdown(heats: Sequence[Heat]) -> str:
    libraries = _libraries(heats)
    packages = dict.fromkeys(filter(None, (LIBRARIES[x].package for x in libraries)))
    versions = (f"{x} {importlib.metadata.version(x)}" for x in packages)
    failures = dict.fromkeys(
        f"- {x.name[0]} in {LIBRARIES[x.name[1]].title} ({x.built.job.form}): "
        + x.error.partition("\n")[0]
        for heat in heats
        for x in heat.everyone
        if x.error
    )
    parts = [
        f"{'; '.join([racing.describe_processor(), *versions])}.",
        _latency(heats, libraries),
        _means(heats, libraries),
        *_narrow_weights(heats),
        _by_model(
            "Seconds to compile, or to make a session, and processor seconds:",
            heats,
            [x for x in libraries if LIBRARIES[x].build],
            _build_time,
        ),
        _by_model(
            "Peak resident MiB while running, and while loading, Python included:",
            heats,
            libraries,
            _memory,
        ),
    ]
    return "\n\n".join(parts + ["Failed:", "\n".join(failures)] * bool(failures))


def draw_chart(heats: Sequence[Heat], path: Path) -> None:
    """Bars of each library's speed, with that of the model's fastest peer as 1."""
    import matplotlib
    from matplotlib.figure import Figure

    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tc"})
    libraries, counts = _libraries(heats), sorted({x.threads for x in heats})
    figure = Figure(figsize=(10, 0.6 + 2.6 * len(counts)), layout="constrained")
    width = 0.84 / len(libraries)
    for number, threads in enumerate(counts):
        axes = figure.add_subplot(len(counts), 1, number + 1)
        chosen = [x for x in heats if x.threads == threads]
        best = [[heat.best(x) for heat in chosen] for x in libraries]
        speeds = np.array([[1 / x.median if x else np.nan for x in y] for y in best])
        peers = speeds[[x != "tc" or len(libraries) == 1 for x in libraries]]
        for i, heights in enumerate(speeds / np.fmax.reduce(peers)):
            places = np.arange(len(chosen)) + (i - (len(libraries) - 1) / 2) * width
            title = LIBRARIES[libraries[i]].title if number == 0 else None
            bars = axes.bar(places, heights, width, label=title)
            axes.bar_label(bars, fmt="%.2f", fontsize=6)
        axes.axhline(1, color="grey", linewidth=0.6, zorder=0)
        axes.set_xticks(range(len(chosen)), [x.model for x in chosen])
        axes.set_ylabel("speed / fastest peer's")
        axes.set_title(f"{threads} thread{'s' * (threads > 1)}", loc="left")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(libraries), frameon=False)
    figure.savefig(path, metadata={"Date": None})

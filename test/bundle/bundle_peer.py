"""Times the bundle's problems in PyTorch, and prints a line of JSON for each.

A call is timed as `tc-run --benchmark --device-clock` times one: between two of the
device's events, behind a flush of its caches that lets the host get ahead.
"""

from __future__ import annotations

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

from bundle_data import input_bits, sample_positions, split_type
from bundle_session import BUNDLE, Record
from bundle_timing import FLUSH_MEBIBYTES

Way = Callable[[], Any]

WARM_UP_SECONDS, MEASURING_SECONDS, LEAST_SAMPLES = 0.1, 0.5, 5
TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def matmul(a: Any, b: Any) -> dict[str, Way]:
    out = a.new_empty(len(a), b.shape[1])
    return {"mm": lambda: torch.mm(a, b, out=out)}


def matmul_bias_gelu(a: Any, b: Any, bias: Any) -> dict[str, Way]:
    return {
        "addmm, gelu": lambda: functional.gelu(torch.addmm(bias, a, b)),
        "fused tanh gelu": lambda: torch._addmm_activation(bias, a, b, use_gelu=True),
    }


def attention(q: Any, k: Any, v: Any, is_causal: bool = False) -> dict[str, Way]:
    # The programs hold their scale in the tensors' type.
    scale = torch.tensor(q.shape[-1] ** -0.5, dtype=q.dtype).item()

    def attend() -> Any:
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=is_causal, scale=scale
        )

    def attend_by(backend: str) -> Any:
        from torch.nn.attention import SDPBackend, sdpa_kernel

        with sdpa_kernel(getattr(SDPBackend, f"{backend.upper()}_ATTENTION")):
            return attend()

    ways = {x: functools.partial(attend_by, x) for x in ("flash", "cudnn")}
    return {**ways, "default": attend}


def convolution(image: Any, filters: Any) -> dict[str, Way]:
    """The tensors stay channels-last under NCHW views."""
    image, filters = (x.permute(0, 3, 1, 2) for x in (image, filters))
    convolve = functools.partial(functional.conv2d, image, filters, padding=1)
    return {"conv2d": lambda: convolve().permute(0, 2, 3, 1)}


def transpose(x: Any) -> dict[str, Way]:
    out = x.new_empty(x.shape[::-1])
    return {"copy_": lambda: out.copy_(x.T)}


KINDS: dict[str, Callable[..., dict[str, Way]]] = {
    "matmul": matmul,
    "matmul_bias_gelu": matmul_bias_gelu,
    "attention": attention,
    "causal_attention": functools.partial(attention, is_causal=True),
    "convolution": convolution,
    "softmax": lambda x: {"softmax": lambda: torch.softmax(x, 1)},
    "layer_norm": lambda x, gain, bias: {
        "layer_norm": lambda: functional.layer_norm(x, gain.shape, gain, bias)
    },
    "transpose": transpose,
}


@functools.cache
def flush_memory() -> Any:
    return torch.empty(FLUSH_MEBIBYTES << 20, dtype=torch.uint8, device="cuda")


def time_on_device(way: Way) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    flush_memory().zero_()
    start.record()
    way()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end))


def time_on_host(way: Way) -> float:
    start = time.perf_counter()
    way()
    return 1e3 * (time.perf_counter() - start)


def median_ms(time_once: Callable[[Way], float], way: Way) -> float:
    for seconds in (WARM_UP_SECONDS, MEASURING_SECONDS):
        samples: list[float] = []
        end = time.monotonic() + seconds
        while len(samples) < LEAST_SAMPLES or time.monotonic() < end:
            samples.append(time_once(way))
    return statistics.median(samples)


def time_as_graph(way: Way) -> float:
    """Without Python's time, in case the flush does not hide it all."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        way()
    return median_ms(time_on_device, graph.replay)


def measure(way: Way, device: str) -> Record:
    figures: Record = {}
    try:
        result = way().reshape(-1)
        positions = torch.from_numpy(sample_positions(len(result))).to(device)
        figures["samples"] = result[positions].float().tolist()
        time_once = time_on_device if device == "cuda" else time_on_host
        figures["ms"] = median_ms(time_once, way)
        if device == "cuda":
            figures["ms"] = min(figures["ms"], time_as_graph(way))
    except Exception as error:
        if "ms" not in figures:
            figures = {"error": repr(error)[:200]}
    return figures


def inputs_of(problem: Record, device: str) -> list[Any]:
    return [
        torch.from_numpy(input_bits(problem, i))
        .view(TYPES[split_type(tensor["type"])[1]])
        .to(device)
        for i, tensor in enumerate(problem["inputs"])
    ]


def main(device: str) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("it sees no GPU")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    name = torch.cuda.get_device_name() if device == "cuda" else "the CPU"
    print(json.dumps({"version": str(torch.__version__), "device": name}), flush=True)
    for problem in json.loads((BUNDLE / "manifest.json").read_text())["problems"]:
        ways = KINDS[problem["kind"]](*inputs_of(problem, device))
        figures = {name: measure(way, device) for name, way in ways.items()}
        print("\n" + json.dumps({"name": problem["name"], "ways": figures}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

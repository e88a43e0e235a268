"""The problems on which GPU kernels are measured: programs, without data.

A matmul is MxNxK, with row-major operands. Attention is BxHxLxD. A convolution is
NxCxHxW, though its tensors are channels-last: 3x3, padded, with C filters.
"""

import dataclasses
import math
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from tctest.exporter import Exporter, Tensor, typed
from tctest.row_kinds import normalize
from tctest.tensors import DTYPES, Shape, TensorType
from tctest.tools import Module, call, compile_program

# Each value is spelled as in MLIR.
Config = Mapping[str, object]

_MATRIX_KERNEL_CONFIG = re.compile(r" config \{([^{}]*\binstruction = [^{}]*)\}")
_KERNEL_CONFIG = re.compile(r"config \{([^{}]*)\}")


def _summed(f: Exporter, op: str, a: Tensor, b: Tensor, shape: Shape) -> Tensor:
    return f.named(op, [a, b], f.fill(shape, 0))


def gelu(f: Exporter, x: Tensor) -> Tensor:
    erf = f.op("math.erf", f.op("arith.mulf", x, math.sqrt(0.5)))
    return f.op("arith.mulf", x, f.op("arith.mulf", f.op("arith.addf", erf, 1), 0.5))


def _matmul(f: Exporter, a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    x = _summed(f, "matmul", a, b, (a.shape[0], b.shape[1]))
    if bias:
        x = gelu(f, f.op("arith.addf", x, f.cast("arith.extf", bias, "f32")))
    return f.cast("arith.truncf", x, a.element)


def attention(
    f: Exporter, q: Tensor, k: Tensor, v: Tensor, causal: bool = False
) -> Tensor:
    *_, length, depth = q.shape
    # The loops are over batch, heads, queries, depth, keys and the values' columns.
    maps = ["d0, d1, d2, d3", "d0, d1, d4, d3", "d0, d1, d4, d5", ""]
    names = [q.name, k.name, v.name, f.scalar(depth**-0.5, q.element)]
    types = [q.type, k.type, v.type, q.element]
    if causal:
        body = """%i = linalg.index 0 : index; %j = linalg.index 1 : index;
            %r = arith.cmpi sle, %j, %i : index; %r : i1"""
        seen = f.map(body, out=f.empty((length, length), "i1"))
        maps, names, types = [*maps, "d2, d4"], [*names, seen.name], [*types, seen.type]
    loops = "(d0, d1, d2, d3, d4, d5)"
    spelled = (f"affine_map<{loops} -> ({x})>" for x in [*maps, "d0, d1, d2, d5"])
    out = f.empty(q.shape, q.element)
    op = f"""iree_linalg_ext.attention <indexing_maps = [{", ".join(spelled)}]>
      ins({", ".join(names)} : {", ".join(types)}) outs({typed(out)})
      {f.region(["f32"], "%a : f32", "iree_linalg_ext")} -> {out.type}"""
    return f.like([out], op)[0]


def _causal_attention(f: Exporter, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attention(f, q, k, v, causal=True)


def _convolution(f: Exporter, image: Tensor, filters: Tensor) -> Tensor:
    padded = f.pad(image, [0, 1, 1, 0])
    sums = _summed(f, "conv_2d_nhwc_fhwc", padded, filters, image.shape)
    return f.cast("arith.truncf", sums, image.element)


def _softmax(f: Exporter, x: Tensor) -> Tensor:
    wide, out = f.cast("arith.extf", x, "f32"), f.empty(x.shape)
    op = f"linalg.softmax dimension(1) ins({typed(wide)}) outs({typed(out)})"
    return f.cast("arith.truncf", f.like([out], f"{op} -> {out.type}")[0], x.element)


def _layer_norm(f: Exporter, *operands: Tensor) -> Tensor:
    x, gain, bias = (f.cast("arith.extf", each, "f32") for each in operands)
    scaled = f.op("arith.addf", f.op("arith.mulf", normalize(f, x, 1), gain), bias)
    return f.cast("arith.truncf", scaled, operands[0].element)


def _transpose(f: Exporter, x: Tensor) -> Tensor:
    out = f.empty(x.shape[::-1], x.element)
    op = f"linalg.transpose ins({typed(x)}) outs({typed(out)}) permutation = [1, 0]"
    return f.like([out], op)[0]


@dataclasses.dataclass(frozen=True)
class _Kind:
    write: Callable[..., Tensor]
    # These take the problem's extents.
    shapes: Callable[..., list[Shape]]  # of the arguments, then the result
    flops: Callable[..., int] = lambda *_: 0


_KINDS = {
    "matmul": _Kind(
        _matmul, lambda m, n, k: [(m, k), (k, n), (m, n)], lambda m, n, k: 2 * m * n * k
    ),
    "matmul_bias_gelu": _Kind(
        _matmul,
        lambda m, n, k: [(m, k), (k, n), (n,), (m, n)],
        lambda m, n, k: 2 * m * n * k,
    ),
    "attention": _Kind(
        attention, lambda *x: [x] * 4, lambda b, h, n, d: 4 * b * h * n * n * d
    ),
    "causal_attention": _Kind(
        _causal_attention, lambda *x: [x] * 4, lambda b, h, n, d: 2 * b * h * n * n * d
    ),
    "convolution": _Kind(
        _convolution,
        lambda n, c, h, w: [(n, h, w, c), (c, 3, 3, c), (n, h, w, c)],
        lambda n, c, h, w: 18 * n * h * w * c * c,
    ),
    "softmax": _Kind(_softmax, lambda m, n: [(m, n)] * 2),
    "layer_norm": _Kind(_layer_norm, lambda m, n: [(m, n), (n,), (n,), (m, n)]),
    "transpose": _Kind(_transpose, lambda m, n: [(m, n), (n, m)]),
}


@dataclasses.dataclass(frozen=True)
class Problem:
    kind: str
    shape: Shape
    element: str = "bf16"

    @property
    def name(self) -> str:
        return f"{self.kind}_{'x'.join(map(str, self.shape))}"

    @property
    def tensors(self) -> list[TensorType]:
        """The arguments, then the result."""
        shapes = _KINDS[self.kind].shapes(*self.shape)
        return [TensorType(shape, self.element) for shape in shapes]

    @property
    def flops(self) -> int:
        """Of matrix products; half of them in causal attention."""
        return _KINDS[self.kind].flops(*self.shape)

    @property
    def bytes(self) -> int:
        elements = sum(math.prod(tensor.shape) for tensor in self.tensors)
        return elements * DTYPES[self.element].itemsize

    def mlir(self) -> str:
        f, zero = Exporter("main"), np.zeros((), DTYPES[self.element])
        blanks = [np.broadcast_to(zero, tensor.shape) for tensor in self.tensors[:-1]]
        result = _KINDS[self.kind].write(f, *map(f.argument, blanks))
        return f.finish([result], []).text


PROBLEMS = [
    Problem("matmul", (8192, 8192, 8192)),
    Problem("matmul", (4096, 4096, 4096)),
    Problem("matmul", (2048, 10240, 1280)),
    Problem("matmul", (2048, 1280, 5120)),
    Problem("matmul", (16, 4096, 4096)),
    Problem("matmul", (1, 4096, 4096)),
    Problem("matmul_bias_gelu", (4096, 4096, 4096)),
    Problem("attention", (2, 10, 4096, 64)),
    Problem("causal_attention", (4, 32, 4096, 128)),
    Problem("convolution", (2, 320, 128, 128)),
    Problem("convolution", (2, 1280, 32, 32)),
    Problem("softmax", (16384, 4096)),
    Problem("layer_norm", (16384, 4096)),
    Problem("transpose", (8192, 8192)),
]


def read_config(text: str) -> dict[str, object]:
    return dict(re.findall(r"(\w+) = ((?:[^,<\[{}]|<[^>]*>|\[[^\]]*\])+)", text))


def matrix_config(kernels: str) -> dict[str, object]:
    """Of the first kernel of a dump that multiplies matrices."""
    found = _MATRIX_KERNEL_CONFIG.search(kernels)
    return read_config(found[1]) if found else {}


def configured(problem: Problem, target: str, config: Config | None = None) -> str:
    """The problem's kernels, with `config` on the one that multiplies, or the first.

    A config that names an instruction is whole. Any other amends the cost model's.
    Its `k_parts` says into how many parts K is split first.
    """
    config, program = dict(config or {}), problem.mlir()
    if parts := config.pop("k_parts", None):
        program = f"module attributes {{tc.k_parts = {parts}}} {{\n{program}}}"
    with tempfile.NamedTemporaryFile("w", suffix=".mlir") as source:
        source.write(program)
        source.flush()
        flags = [f"--target={target}", "--emit=kernels"]
        kernels = call("tc-compile", source.name, *flags).stdout
    if not config:
        return kernels
    chosen = _MATRIX_KERNEL_CONFIG.search(kernels) or _KERNEL_CONFIG.search(kernels)
    if not chosen:
        raise ValueError(f"no kernel of {problem.name} takes a config on {target}")
    entries = {**({} if "instruction" in config else read_config(chosen[1])), **config}
    text = ", ".join(f"{key} = {value}" for key, value in entries.items())
    return kernels[: chosen.start(1)] + text + kernels[chosen.end(1) :]


def compile_problem(
    problem: Problem, target: str, folder: Path, config: Config | None = None
) -> Module:
    program = configured(problem, target, config) if config else problem.mlir()
    return compile_program(program, folder, target)

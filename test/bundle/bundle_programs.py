"""The bundle's programs that are too large to ship with their data.

The CPU target gives their results where the bundle runs. Factors have so few bits that
every sum of their products is exact in f32, in any order, so most must match exactly.
"""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from tctest import reference
from tctest.attention import Attention
from tctest.builder import Case, module_text
from tctest.exporter import Dynamic, Exporter, Tensor, typed
from tctest.gpu_problems import Problem, attention, gelu
from tctest.row_kinds import UNIT, Data, normalize
from tctest.tensors import ALL_DTYPES, Array, TensorType

_FRACTIONS = np.arange(-32, 33) / 32
# Hopper sums products of f8 in about 14 bits.
_WHOLE_NUMBERS = np.arange(-3, 4)
# Scores then spread so far that a few keys decide each result, and one that is lost
# shows.
_QUERY_SCALE = 16
_ULP = {"f16": 2.0**-10, "bf16": 2.0**-7}


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    text: str
    # Each input's type, and the values that its elements are drawn from.
    inputs: list[tuple[TensorType, Array]]
    results: list[TensorType]
    atol: float = 0
    rtol: float = 0
    calls: int = 1
    flags: Sequence[str] = ()


def _tolerance(problem: Problem) -> tuple[float, float]:
    """How far two results may be apart, each within half as much of the exact one."""
    ulp, length = _ULP[problem.element], problem.shape[-1]
    if problem.kind == "matmul_bias_gelu":
        # 1 + erf cancels, up to where erf is -1.
        return 2 * 6 * (2 * reference.documented_ulps()["erf"] + 5) * UNIT, ulp
    if problem.kind.endswith("attention"):
        # The weights are rounded to the element type, and no value exceeds 1.
        return ulp, ulp
    if problem.kind == "softmax":
        tiny = float(np.finfo(np.float16).smallest_subnormal)
        return tiny * (problem.element == "f16"), ulp + 2 * (length + 12) * UNIT
    if problem.kind == "layer_norm":
        # No term of the result exceeds 2.
        return 2 * 4 * (length + 8) * UNIT, ulp
    return 0, 0


def of_problem(problem: Problem) -> Program:
    *arguments, result = problem.tensors
    values = [_FRACTIONS] * len(arguments)
    if problem.kind.endswith("attention"):
        values[0] = _QUERY_SCALE * _FRACTIONS
    inputs = list(zip(arguments, values, strict=True))
    name = problem.name + ("" if problem.element == "bf16" else f"_{problem.element}")
    return Program(name, problem.mlir(), inputs, [result], *_tolerance(problem))


def _blank(tensor: TensorType) -> Array:
    return np.broadcast_to(np.zeros((), tensor.dtype), tensor.shape)


def _product(spec: str, element: str, extents: str, dynamic: str = "") -> Program:
    """`spec` is as for np.einsum, with a result of bmn, and `extents` is BxMxNxK."""
    sizes = dict(zip("bmnk", map(int, extents.split("x")), strict=True))
    flags = ["--allow-tf32"] * (element == "tf32")
    stored, is_integer = ("f32" if flags else element), element == "i8"
    total = "i32" if is_integer else "f32"
    f, layouts = Exporter("main"), [*spec.split(","), "bmn"]
    types = [TensorType(tuple(sizes[c] for c in x), stored) for x in layouts[:2]]
    factors = []
    for layout, tensor in zip(layouts, types, strict=False):
        shape = tuple(Dynamic(sizes[c]) if c in dynamic else sizes[c] for c in layout)
        type_ = Tensor("", shape, stored).type
        name = f.parameter(_blank(tensor), type_)
        for axis, c in enumerate(layout):
            if c in dynamic:
                index = f.scalar(axis, "index")
                size = f.emit(f"tensor.dim {name}, {index} : {type_}")
                sizes[c] = Dynamic.of(sizes[c], size)
        factors.append(Tensor(name, tuple(sizes[c] for c in layout), stored))
    kind = "i" if is_integer else "f"
    if stored != total:
        widen = "arith.extsi" if is_integer else "arith.extf"
        factors = [f.cast(widen, x, total) for x in factors]
    body = f"""%p = arith.mul{kind} %a, %b : {total};
        %r = arith.add{kind} %c, %p : {total}; %r : {total}"""
    maps = [", ".join(f"d{'bmnk'.index(c)}" for c in x) for x in layouts]
    out = f.fill(tuple(sizes[c] for c in "bmn"), 0, total)
    results = f.generic(f.loops(maps, 4, [3]), factors, [out], body)
    values = _WHOLE_NUMBERS if stored.startswith("f8") else _FRACTIONS
    return Program(
        "_".join(["product", *layouts[:2], extents, element, *dynamic]),
        f.finish(results, []).text,
        [(x, np.arange(-128, 128) if is_integer else values) for x in types],
        [TensorType(tuple(map(int, out.shape)), total)],
        flags=flags,
    )


def products() -> list[Program]:
    """Each type and layout that has instructions of its own. Edges are ragged."""
    layouts = ["bmk,bkn", "bmk,bnk", "bkm,bkn", "bkm,bnk"]
    types = ["f16", "f32", "tf32", "i8"]
    types += ["f8E4M3FN", "f8E5M2", "f8E4M3FNUZ", "f8E5M2FNUZ"]
    return [
        *(_product(x, "bf16", "3x1000x1048x328") for x in layouts),
        *(_product(x, y, "2x1008x1040x336") for x in layouts[:2] for y in types),
        _product("bmk,bkn", "bf16", "2x515x517x519"),
        _product("bmk,kn", "bf16", "2x1001x1024x512", dynamic="m"),
        _product("bmk,bkn", "f16", "2x520x528x264", dynamic="bmnk"),
        _product("bmk,bkn", "f16", "2x521x523x265", dynamic="bmnk"),
        # Split along K, or matrix by vector.
        _product("bmk,bkn", "bf16", "1x128x136x8192"),
        *(
            _product(x, y, f"1x{rows}x2056x2048")
            for x in layouts[:2]
            for y, rows in [("bf16", 1), ("f32", 3), ("i8", 1), ("f16", 16)]
        ),
    ]


def _planar_convolution(side: int, stride: int, channels: int) -> Program:
    """NCHW, which a first layer's emitter reads as it lies."""
    f, image = Exporter("main"), TensorType((3, channels, 57, 61), "bf16")
    filters = TensorType((96, channels, side, side), "bf16")
    padded = f.pad(f.argument(_blank(image)), [0, 0, side // 2, side // 2])
    shape = (3, 96, *((n - 1) // stride + 1 for n in image.shape[2:]))
    strides = f"{{strides = dense<{stride}> : tensor<2xi64>}}"
    operands = [padded, f.argument(_blank(filters))]
    result = f.named("conv_2d_nchw_fchw", operands, f.fill(shape, 0), strides)
    return Program(
        f"convolution_nchw_{side}x{side}_by_{stride}",
        f.finish([result], []).text,
        [(image, _FRACTIONS), (filters, _FRACTIONS)],
        [TensorType(shape, "f32")],
    )


def planar_convolutions() -> list[Program]:
    return [_planar_convolution(*x) for x in [(7, 2, 3), (3, 1, 64), (1, 2, 64)]]


def attention_cases() -> list[Case]:
    """Masks, grouped heads and decoding, which are small enough to bring their data."""
    half = functools.partial(Attention, element="f16", on_gpu=True, d=64, v=64)
    turned = "bhgdq bhdk bhvk bhgvq"
    specs = {
        "grouped": half(q=70, k=200, h=1, g=4, steps="scale causal"),
        "masked": half(q=130, k=300, h=1, steps="scale bool:qk", softmax="safe"),
        "biased": half(q=40, k=270, h=1, steps="scale cap bias:qk", element="bf16"),
        "windowed": half(q=300, k=300, h=1, steps="scale alibi causal window"),
        "decoding": half(q=1, k=2100, h=1, g=4, d=32, v=32, steps="scale length:b"),
        "dynamic": half(q=65, k=257, h=1, dynamic="bqk", steps="scale causal"),
        "turned": half(q=72, k=136, h=1, layouts=turned),
        "f32": half(q=67, k=131, h=1, element="f32"),
    }
    return [spec.case(f"attention_{name}") for name, spec in specs.items()]


# With more tiles than a GPU holds at once.
ODD_PROBLEMS = [
    Problem("matmul", (3001, 3080, 520)),
    Problem("matmul_bias_gelu", (2050, 2568, 264), "f16"),
    Problem("attention", (2, 20, 1000, 64), "f16"),
    Problem("attention", (1, 3, 517, 80)),
    Problem("causal_attention", (2, 12, 1100, 128)),
    Problem("convolution", (3, 128, 45, 51), "f16"),
    Problem("convolution", (2, 72, 17, 19)),
    Problem("softmax", (1001, 5003)),
    Problem("layer_norm", (2001, 768), "f16"),
    Problem("transpose", (1001, 2003)),
    Problem("transpose", (1000, 2008), "f16"),
]


class _Model:
    """A vision transformer whose weights and activations are bf16."""

    SIDE, CHANNELS, WIDTH, HEADS, LAYERS, CLASSES = 12, 16, 128, 2, 2, 10
    TOKENS = SIDE * SIDE

    def __init__(self) -> None:
        self.f, self.data = Exporter("main"), Data()

    def weight(self, shape: tuple[int, ...], terms: int) -> Tensor:
        values = self.data.reals(shape, -1, 1) * np.sqrt(3 / terms)
        return self.f.weight(values.astype(ALL_DTYPES["bf16"]))

    def narrow(self, x: Tensor) -> Tensor:
        return self.f.cast("arith.truncf", x, "bf16")

    def linear(self, x: Tensor, width: int) -> Tensor:
        f, terms = self.f, x.shape[1]
        weights = self.weight((terms, width), terms)
        y = f.named("matmul", [x, weights], f.fill((x.shape[0], width), 0))
        bias = f.weight(self.data.reals((width,), -0.1, 0.1))
        return f.op("arith.addf", y, bias)

    def swap(self, x: Tensor) -> Tensor:
        """Tokens and heads."""
        order = [0, 2, 1, 3]
        out = self.f.empty(tuple(x.shape[i] for i in order), x.element)
        operands = f"ins({typed(x)}) outs({typed(out)}) permutation = {order}"
        return self.f.like([out], f"linalg.transpose {operands}")[0]

    def layer(self, x: Tensor) -> Tensor:
        f, groups = self.f, [[0, 1], [2, 3]]
        heads = (1, self.TOKENS, self.HEADS, self.WIDTH // self.HEADS)
        normal = self.narrow(normalize(f, x, 1))
        q, k, v = (
            self.swap(f.reshape(self.narrow(y), heads, groups))
            for y in [self.linear(normal, self.WIDTH) for _ in range(3)]
        )
        mixed = f.reshape(self.swap(attention(f, q, k, v)), x.shape, groups)
        x = f.op("arith.addf", x, self.linear(mixed, self.WIDTH))
        hidden = gelu(f, self.linear(self.narrow(normalize(f, x, 1)), 2 * self.WIDTH))
        return f.op("arith.addf", x, self.linear(self.narrow(hidden), self.WIDTH))

    def program(self) -> Program:
        f, state_type = self.f, f"tensor<1x{self.WIDTH}xf32>"
        image_type = TensorType((1, self.SIDE, self.SIDE, self.CHANNELS), "bf16")
        image = f.pad(f.argument(_blank(image_type)), [0, 1, 1, 0])
        filters = self.weight((self.WIDTH, 3, 3, self.CHANNELS), 3 * self.CHANNELS)
        out = f.fill((1, self.SIDE, self.SIDE, self.WIDTH), 0)
        x = f.named("conv_2d_nhwc_fhwc", [image, filters], out)
        x = f.reshape(x, (self.TOKENS, self.WIDTH), [[0, 1, 2], [3]])
        state = f.emit(f"ml_program.global_load @state : {state_type}")
        x = f.op("arith.addf", x, Tensor(state, (1, self.WIDTH)))
        for _ in range(self.LAYERS):
            x = self.layer(x)
        pooled = f.mean(normalize(f, x, 1), 0)
        f.statement(f"ml_program.global_store @state = {typed(pooled)}")
        logits = self.linear(self.narrow(pooled), self.CLASSES)
        zeros = f"(dense<0.0> : {state_type}) : {state_type}"
        text = f"ml_program.global private mutable @state{zeros}\n"
        text += module_text([f.finish([pooled, logits], [])])
        results = [TensorType(y.shape, "f32") for y in (pooled, logits)]
        # Each call starts from the last one's result, so a graph that is replayed
        # wrongly shows. Results are near 1, and the tolerance is tc-run's for bf16.
        inputs = [(image_type, _FRACTIONS)]
        return Program("model", text, inputs, results, 1e-2, 1e-2, calls=4)


def model() -> Program:
    return _Model().program()

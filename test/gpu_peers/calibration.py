"""The Triton kernels that the simulator must get right, and what each must return."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np

from gpu_peers import launches
from gpu_peers.launches import Tiling
from gpu_peers.triton_build import Launch, Tiled
from tctest import reference
from tctest.reference import Bounded
from tctest.row_kinds import UNIT, normalized, within
from tctest.tensors import Array, TensorType

Inputs = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class Trial:
    name: str
    launch: Launch
    result: str  # the argument that is written
    reference: Callable[[Inputs], Bounded]
    # Patterns in the LLVM IR. Without them, the trial does not show what it is for.
    uses: tuple[str, ...]
    scale: float = 1

    def inputs(self) -> Inputs:
        """Small whole numbers, times a power of 2: sums of products are exact."""
        random = np.random.default_rng(0)
        inputs = {}
        for name, argument in self.launch.arguments.items():
            tensor = argument.tensor if isinstance(argument, Tiled) else argument
            if isinstance(tensor, TensorType) and name != self.result:
                numbers = self.scale * random.integers(-7, 8, tensor.shape)
                inputs[name] = numbers.astype(tensor.dtype)
        return inputs


def _product(orders: str, element: str, inputs: Inputs) -> Bounded:
    a, b = (
        (inputs[name].T if order == "t" else inputs[name]).astype(np.float64)
        for name, order in zip("ab", orders, strict=True)
    )
    return reference.cast(Bounded.of(a @ b), element)


def _convolution(inputs: Inputs) -> Bounded:
    image, filters = (inputs[name].astype(np.float64) for name in ("image", "filters"))
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    exact = np.einsum("nhwcyx,fyxc->nhwf", windows, filters)
    return reference.cast(Bounded.of(exact), TensorType.of(inputs["image"]).element)


def _attention(heads: int, causal: bool, inputs: Inputs) -> Bounded:
    tensor = TensorType.of(inputs["q"])
    depth = tensor.shape[1]
    q, k, v = (inputs[x].astype(np.float64).reshape(heads, -1, depth) for x in "qkv")
    scores = q @ k.transpose(0, 2, 1) / np.sqrt(depth)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights = np.tril(weights) if causal else weights
    weights /= weights.sum(-1, keepdims=True)
    # Each weight is rounded to the element type, after a few roundings of its exponent;
    # then two sums run over the keys.
    limits, keys = ml_dtypes.finfo(tensor.dtype), k.shape[1]
    relative = float(limits.eps) / 2 + (16 * np.abs(scores).max() + 4 * keys) * UNIT
    error = (relative * weights + float(limits.smallest_subnormal)) @ np.abs(v)
    result = within(weights @ v, error).moved(lambda x: x.reshape(tensor.shape))
    return reference.cast(result, tensor.element)


def _softmax(inputs: Inputs) -> Bounded:
    x = inputs["x"].astype(np.float64)
    powers = np.exp(x)
    exact = powers / powers.sum(1, keepdims=True)
    return within(exact, exact * (x.shape[1] + 16 * np.abs(x).max()) * UNIT)


def _layer_norm(inputs: Inputs) -> Bounded:
    return normalized(inputs["x"], (1,), inputs["gain"], inputs["bias"])


def _sum_type(element: str) -> str:
    return "i32" if element == "i8" else "f32"


def _matmul(
    arch: str, element: str, orders: str, tiling: Tiling, *uses: str, result: str = ""
) -> Trial:
    """Two tiles each way and several trips round the stages, all with ragged ends."""
    result = result or _sum_type(element)
    shape = (tiling.m + 16, tiling.n + 16, 5 * tiling.k + 16)
    launch = launches.matmul(arch, shape, (element, result), tiling, orders, blocks=2)
    name = f"{arch}-{'tma-' * tiling.tma}matmul-{element}-{orders}"
    name += f"-{tiling.m}x{tiling.n}x{tiling.k}" + f"-{tiling.mfma}" * bool(tiling.mfma)
    return Trial(name, launch, "c", functools.partial(_product, orders, result), uses)


def _specialized(
    element: str, orders: str, swizzle: int, in_registers: bool, cluster: int
) -> Trial:
    """The tile is several swizzle spans wide, whichever way it is stored."""
    depth = 256 // TensorType((), element).dtype.itemsize
    tiling = Tiling(128 * cluster, 128, depth, 8, 2)
    shape, result = (tiling.m - 16, 112, 4 * depth + 16), _sum_type(element)
    launch = launches.specialized_matmul(
        shape, (element, result), tiling, orders, swizzle, in_registers, cluster
    )
    name = f"sm_90a-specialized-{element}-{orders}-swizzle{swizzle}"
    name += "-registers" * in_registers + "-multicast" * (cluster > 1)
    uses = ["setmaxnreg", _wgmma(element, orders, in_registers)]
    uses += ["multicast::cluster"] * (cluster > 1)
    product = functools.partial(_product, orders, result)
    return Trial(name, launch, "c", product, tuple(uses))


def _flash(
    arch: str, element: str, depth: int, causal: bool, tiling: Tiling, *uses: str
) -> Trial:
    heads = 2
    launch = launches.attention(arch, (heads, 256, depth), element, tiling, causal)
    name = f"{arch}-{'tma-' * tiling.tma}{'causal-' * causal}attention"
    wanted = functools.partial(_attention, heads, causal)
    return Trial(f"{name}-{element}-{depth}", launch, "o", wanted, uses, scale=0.25)


def _conv(arch: str, tiling: Tiling, *uses: str) -> Trial:
    launch = launches.convolution(arch, (2, 64, 7, 9), "bf16", tiling)
    return Trial(f"{arch}-convolution", launch, "out", _convolution, uses)


def _row_trials(arch: str) -> Iterator[Trial]:
    """These pass values between lanes and between warps."""
    shape = (3, 2000)
    for kind, wanted in [("softmax", _softmax), ("layer_norm", _layer_norm)]:
        launch = launches.rows(arch, kind, shape, "f32")
        yield Trial(f"{arch}-{kind}", launch, "y", wanted, (r"shfl\.sync|update\.dpp",))
    launch = launches.transpose(arch, (80, 112), "f16")
    yield Trial(f"{arch}-transpose", launch, "y", lambda x: Bounded.of(x["x"].T), ())


_ORDERS = ["nn", "nt", "tn", "tt"]
_PTX_TYPES = {"f32": "tf32", "i8": "s8", "f8E4M3FN": "e4m3", "f8E5M2": "e5m2"}


def _wgmma(element: str, orders: str, in_registers: bool = False) -> str:
    """Only 16-bit operands can be MN-major, which the last immediates say."""
    pattern = rf"wgmma\.mma_async\S*\.{_PTX_TYPES.get(element, element)}\b[^}}]*\}}, "
    pattern += r"\{" if in_registers else r"\$"
    if element not in ("f16", "bf16"):
        return pattern
    lhs = "" if in_registers else f", {int(orders[0] == 't')}"
    return f"{pattern}[^;]*, 1, 1{lhs}, {int(orders[1] == 'n')};"


def _ampere() -> Iterator[Trial]:
    def trial(element: str, orders: str, depth: int, arch: str = "sm_80") -> Trial:
        mma = rf"mma\.sync\S*\.{_PTX_TYPES.get(element, element)}\."
        tiling = Tiling(64, 64, depth, 4, 3)
        return _matmul(arch, element, orders, tiling, mma, r"cp\.async\.c", "ldmatrix")

    for orders in _ORDERS:
        yield trial("f16", orders, 32)
    yield trial("bf16", "nn", 64)
    yield trial("i8", "nt", 64)
    yield trial("i8", "nn", 64)
    yield trial("f32", "nt", 32)
    yield trial("f8E4M3FN", "nt", 64, "sm_89")
    yield trial("f8E5M2", "nt", 64, "sm_89")
    yield _flash("sm_80", "f16", 64, False, Tiling(64, 32, 0, 4, 3), r"mma\.sync")
    yield _flash("sm_80", "bf16", 128, True, Tiling(64, 32, 0, 4, 2), r"mma\.sync")
    yield _conv("sm_80", Tiling(64, 64, 32, 4, 3), r"mma\.sync", r"cp\.async\.c")
    yield from _row_trials("sm_80")


def _hopper() -> Iterator[Trial]:
    arch = "sm_90a"
    # The width of a tile's rows selects the swizzle: 32, 64 or 128 bytes.
    for tma in (False, True):
        loads = r"cp\.async\.bulk\.tensor" if tma else r"cp\.async\.c"
        for orders, side in itertools.product(_ORDERS, (16, 32, 128)):
            tiling = Tiling(max(side, 64), side, side, 4, 3, tma)
            uses = (loads, _wgmma("bf16", orders))
            yield _matmul(arch, "bf16", orders, tiling, *uses, result="bf16")
        for element, depth in zip(
            ["f16", *_PTX_TYPES], [64, 32, 128, 64, 32], strict=True
        ):
            tiling = Tiling(128, 64, depth, 8, 3, tma)
            yield _matmul(arch, element, "nt", tiling, loads, _wgmma(element, "nt"))
        tiling = Tiling(128, 256, 64, 8, 3, tma)
        yield _matmul(arch, "f16", "nn", tiling, loads, "m64n256k16", result="f16")
        for element, depth, causal in [("f16", 64, False), ("bf16", 128, True)]:
            uses = (loads, _wgmma(element, "nn", in_registers=True))
            tiling = Tiling(128, 64, 0, 8, 2, tma)
            yield _flash(arch, element, depth, causal, tiling, *uses)
    yield _conv(arch, Tiling(64, 64, 64, 4, 3), _wgmma("bf16", "nt"))
    launch = launches.tma_convolution((2, 64, 7, 9), "bf16")
    yield Trial(
        f"{arch}-tma-convolution", launch, "out", _convolution, (r"tensor\.4d",)
    )
    for orders, swizzle in itertools.product(_ORDERS, (32, 64, 128)):
        yield _specialized("f16", orders, swizzle, False, 1)
    for element in _PTX_TYPES:
        yield _specialized(element, "nt", 128, True, 1)
    for orders in ("nn", "nt"):
        yield _specialized("bf16", orders, 64, True, 1)
        yield _specialized("bf16", orders, 128, False, 2)


def _cdna3() -> Iterator[Trial]:
    arch = "gfx942"
    names = {"f8E4M3FNUZ": "fp8", "f8E5M2FNUZ": "bf8"}
    elements = ["f16", "bf16", "f32", "i8", *names]
    for element, side in itertools.product(elements, (16, 32)):
        mfma = rf"mfma\.\w+\.{side}x{side}x\d+\.?{names.get(element, element)}"
        tiling = Tiling(64, 64, 64, 4, 2, mfma=side, packed=32 // side)
        for orders in _ORDERS if element == "bf16" else ["nt"]:
            yield _matmul(arch, element, orders, tiling, mfma, r"buffer\.load")
    yield _flash(arch, "f16", 64, False, Tiling(128, 32, 0, 4, 1, mfma=32), "mfma")
    yield _flash(arch, "bf16", 128, True, Tiling(64, 32, 0, 4, 2, mfma=16), "mfma")
    yield _conv(arch, Tiling(64, 64, 32, 4, 2, mfma=16), "mfma", r"buffer\.load")
    yield from _row_trials(arch)


def _cdna2() -> Iterator[Trial]:
    for element, side in itertools.product(["bf16", "i8"], (16, 32)):
        mfma = rf"mfma\.\w+\.{side}x{side}x{256 // side}{element}"
        yield _matmul(
            "gfx90a", element, "nt", Tiling(64, 64, 64, 4, 2, mfma=side), mfma
        )


TRIALS = {x.name: x for x in (*_ampere(), *_hopper(), *_cdna3(), *_cdna2())}

"""Launches of the Triton kernels, from a problem and a choice of tiles."""

import dataclasses

from gpu_peers.triton_build import Argument, Launch, Tiled
from tctest.tensors import Shape, TensorType


@dataclasses.dataclass(frozen=True)
class Tiling:
    m: int
    n: int  # for attention, keys
    k: int  # unused by attention
    warps: int
    stages: int
    tma: bool = False
    mfma: int = 0  # the side of AMD's matrix instruction
    packed: int = 1  # how many of that instruction's operands one LDS read takes

    @property
    def options(self) -> dict[str, int]:
        options = {"num_warps": self.warps, "num_stages": self.stages}
        if self.mfma:
            options |= {"matrix_instr_nonkdim": self.mfma, "kpack": self.packed}
        return options

    def count(self, m: int, n: int) -> int:
        return -(-m // self.m) * -(-n // self.n)

    def __str__(self) -> str:
        tile = "x".join(str(side) for side in (self.m, self.n, self.k) if side)
        words = [tile, f"{self.stages}-stage"]
        words += ["TMA"] * self.tma
        words += [f"MFMA {self.mfma}", f"kpack {self.packed}"] * bool(self.mfma)
        return ", ".join(words)


def _stored(rows: int, columns: int, order: str) -> Shape:
    return (columns, rows) if order == "t" else (rows, columns)


def matmul(
    arch: str,
    shape: Shape,
    elements: tuple[str, str],
    tiling: Tiling,
    orders: str = "nn",
    gelu: bool = False,
    blocks: int = 132,
) -> Launch:
    """MxNxK. `orders` has a t for each operand that is stored transposed.

    `blocks` bounds a persistent grid. f32 runs as tf32 on NVIDIA.
    """
    (m, n, k), (element, result_element), t = shape, elements, tiling
    a = TensorType(_stored(m, k, orders[0]), element)
    b = TensorType(_stored(k, n, orders[1]), element)
    c = TensorType((m, n), result_element)
    arguments: dict[str, Argument] = {"m": m, "n": n, "k": k, "tile_k": t.k}
    arguments["bias"] = TensorType((n,), result_element) if gelu else None
    if t.tma:
        arguments |= {
            "a": Tiled(a, _stored(t.m, t.k, orders[0])),
            "b": Tiled(b, _stored(t.k, t.n, orders[1])),
            "c": Tiled(c, (t.m, t.n)),
            "a_transposed": orders[0] == "t",
            "b_transposed": orders[1] == "t",
        }
        grid = (min(t.count(m, n), blocks),)
        return Launch(arch, "triton_kernels.tma_matmul", grid, arguments, t.options)
    a_row, a_column = _stored(a.shape[1], 1, orders[0])
    b_row, b_column = _stored(b.shape[1], 1, orders[1])
    arguments |= {"a": a, "a_row": a_row, "a_column": a_column, "c": c}
    arguments |= {"b": b, "b_row": b_row, "b_column": b_column}
    arguments |= {"tile_m": t.m, "tile_n": t.n, "whole_slabs": k % t.k == 0}
    arguments["precision"] = "ieee" if arch.startswith("gfx") else "tf32"
    return Launch(arch, "triton_kernels.matmul", (t.count(m, n),), arguments, t.options)


def specialized_matmul(
    shape: Shape,
    elements: tuple[str, str],
    tiling: Tiling,
    orders: str,
    swizzle: int,
    in_registers: bool = False,
    cluster: int = 1,
) -> Launch:
    """On sm_90a, within one tile, whose rows a cluster's blocks share out."""
    (m, n, k), (element, result_element), t = shape, elements, tiling

    def tiled(tensor: TensorType, box: Shape, split: Shape) -> Tiled:
        bits = 8 * tensor.dtype.itemsize
        blocks = [list(split)] * (cluster > 1)
        layout = f"NVMMASharedLayout({swizzle}, {bits}, 2, cga_layout={blocks})"
        return Tiled(tensor, box, layout)

    a = TensorType(_stored(m, k, orders[0]), element)
    b = TensorType(_stored(k, n, orders[1]), element)
    arguments: dict[str, Argument] = {
        "a": tiled(a, _stored(t.m, t.k, orders[0]), _stored(1, 0, orders[0])),
        "b": tiled(b, _stored(t.k, t.n, orders[1]), (0, 0)),
        "c": tiled(TensorType((m, n), result_element), (t.m, t.n), (1, 0)),
        "slabs": -(-k // t.k),
        "orders": orders,
        "in_registers": in_registers,
    }
    options = {"num_warps": t.warps, "num_ctas": cluster}
    return Launch(
        "sm_90a", "gluon_kernels.specialized_matmul", (1,), arguments, options
    )


def attention(
    arch: str, shape: Shape, element: str, tiling: Tiling, causal: bool
) -> Launch:
    """Heads x length x depth."""
    (heads, length, depth), t = shape, tiling
    tensor = TensorType((heads * length, depth), element)
    rows = {"q": t.m, "k": t.n, "v": t.n, "o": t.m}
    arguments: dict[str, Argument] = {
        name: Tiled(tensor, (count, depth)) if t.tma else tensor
        for name, count in rows.items()
    }
    arguments |= {"length": length, "depth": depth, "scale": float(depth**-0.5)}
    arguments |= {"tile_m": t.m, "tile_k": t.n, "causal": causal, "tma": t.tma}
    grid = (length // t.m, heads)
    return Launch(arch, "triton_kernels.attention", grid, arguments, t.options)


def convolution(arch: str, shape: Shape, element: str, tiling: Tiling) -> Launch:
    """NxCxHxW, with as many filters as channels. The tensors are channels-last."""
    (images, channels, height, width), t = shape, tiling
    pixels = images * height * width
    image = TensorType((images, height, width, channels), element)
    filters = TensorType((channels, 3, 3, channels), element)
    arguments: dict[str, Argument] = {"image": image, "filters": filters, "out": image}
    arguments |= {"pixel_count": pixels, "height": height, "width": width}
    arguments |= {"channels": channels, "filter_count": channels}
    arguments |= {"tile_m": t.m, "tile_n": t.n, "tile_k": t.k}
    grid = (t.count(pixels, channels),)
    return Launch(arch, "triton_kernels.convolution", grid, arguments, t.options)


def tma_convolution(shape: Shape, element: str) -> Launch:
    """The same on sm_90a, through four-dimensional boxes. C is at most 256."""
    images, channels, height, width = shape
    image = Tiled(
        TensorType((images, height, width, channels), element), (1, 8, 8, channels)
    )
    filters = Tiled(
        TensorType((channels, 3, 3, channels), element), (channels, 1, 1, channels)
    )
    arguments = {"image": image, "filters": filters, "out": image}
    grid = (images, -(-height // 8), -(-width // 8))
    return Launch(
        "sm_90a", "triton_kernels.tma_convolution", grid, arguments, {"num_warps": 4}
    )


def rows(arch: str, kind: str, shape: Shape, element: str) -> Launch:
    """A softmax or a layer norm, with a block for each row."""
    m, n = shape
    x, line = TensorType(shape, element), TensorType((n,), element)
    tile = 1 << (n - 1).bit_length()
    arguments: dict[str, Argument] = {"x": x, "y": x, "n": n, "tile": tile}
    arguments |= {"gain": line, "bias": line}
    options = {"num_warps": min(max(tile // 512, 1), 8)}
    return Launch(arch, f"triton_kernels.{kind}", (m,), arguments, options)


def transpose(arch: str, shape: Shape, element: str) -> Launch:
    (m, n), tile = shape, 64
    x, y = TensorType((m, n), element), TensorType((n, m), element)
    arguments: dict[str, Argument] = {"x": x, "y": y, "m": m, "n": n, "tile": tile}
    grid = (-(-m // tile), -(-n // tile))
    return Launch(arch, "triton_kernels.transpose", grid, arguments, {"num_warps": 4})

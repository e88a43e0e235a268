"""How a weight is stored, and the IR that turns it into what the model reads."""

import dataclasses
import math

import torch

FORMATS = ["f32", "bf16", "i8", "i4"]
# This many 4-bit values share a scale, or the largest divisor that K allows.
GROUP = 32

# For each op that multiplies by a matrix: that operand, and its dimension K.
_PRODUCTS = {
    torch.ops.aten.linear.default: (1, 1),
    torch.ops.aten.addmm.default: (2, 0),
    torch.ops.aten.mm.default: (1, 0),
    torch.ops.aten.matmul.default: (1, 0),
}


@dataclasses.dataclass(frozen=True)
class Parameter:
    key: str
    type: str
    data: torch.Tensor


@dataclasses.dataclass(frozen=True)
class Narrowed:
    """An f32 matrix in fewer bits."""

    parameters: list[Parameter]  # the elements, then any scales
    rounded: torch.Tensor  # what they stand for
    shape: tuple[int, ...]  # of the elements
    element: str
    k: int  # the matrix's dimension that is summed over

    def widen(self, result: str, operands: list[str]) -> list[str]:
        """Lines of IR that define `result` from the values of `parameters`."""
        rank = len(self.shape)
        loops = [f"d{i}" for i in range(rank)]
        shared = self.k + rank - 2
        of_scales = loops[:shared] + loops[shared + 1 :]
        maps = [loops, loops] if self.element == "bf16" else [loops, of_scales, loops]
        spelled = (
            f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in maps
        )
        iterators = ", ".join(['"parallel"'] * rank)
        wide = tensor_type(self.shape, "f32")
        if self.element == "bf16":
            body = ["^bb0(%q: bf16, %out: f32):", "  %w = arith.extf %q : bf16 to f32"]
        else:
            body = [
                f"^bb0(%q: {self.element}, %scale: f32, %out: f32):",
                f"  %whole = arith.sitofp %q : {self.element} to f32",
                "  %w = arith.mulf %whole, %scale : f32",
            ]
        grouped = f"{result}.grouped" if rank == 3 else result
        lines = [
            f"{result}.empty = tensor.empty() : {wide}",
            f"{grouped} = linalg.generic {{indexing_maps = [{', '.join(spelled)}], "
            f"iterator_types = [{iterators}]}} ins({', '.join(operands)} : "
            f"{', '.join(x.type for x in self.parameters)}) "
            f"outs({result}.empty : {wide}) {{",
            *body,
            "  linalg.yield %w : f32",
            f"}} -> {wide}",
        ]
        if rank == 3:
            groups = [[0], [1, 2]] if self.k else [[0, 1], [2]]
            lines.append(
                f"{result} = tensor.collapse_shape {grouped} {groups} : {wide} "
                f"into {tensor_type(self.rounded.shape, 'f32')}"
            )
        return lines


def tensor_type(shape: tuple[int, ...], element: str) -> str:
    return f"tensor<{'x'.join([*map(str, shape), element])}>"


def summed_dimension(weight: torch.fx.Node) -> int | None:
    """K, if `weight` is an f32 matrix that the model multiplies by."""
    value = weight.meta["val"]
    if value.dtype != torch.float32 or value.ndim != 2 or value.numel() == 0:
        return None
    for user in weight.users:
        position, k = _PRODUCTS.get(user.target, (0, None))
        if k is not None and user.args[position] is weight:
            return k
    return None


def _pack_nibbles(values: torch.Tensor) -> torch.Tensor:
    nibbles = (values.flatten() & 15).to(torch.uint8)
    nibbles = torch.nn.functional.pad(nibbles, (0, len(nibbles) % 2))
    return nibbles[0::2] | nibbles[1::2] << 4


def narrow(key: str, matrix: torch.Tensor, k: int, element: str) -> Narrowed:
    """Rounds to nearest. Integers are symmetric about zero."""
    shape = tuple(matrix.shape)
    if element == "bf16":
        data = matrix.bfloat16()
        stored = Parameter(key, tensor_type(shape, element), data)
        return Narrowed([stored], data.float(), shape, element, k)
    blocks, shared, largest = matrix, k, 127
    if element == "i4":
        blocks = matrix.unflatten(k, (-1, math.gcd(shape[k], GROUP)))
        shape, shared, largest = tuple(blocks.shape), k + 1, 7
    scales = blocks.abs().amax(shared, keepdim=True) / largest
    whole = (blocks / scales).nan_to_num(0, 0, 0).round().clamp(-largest, largest)
    rounded = (whole * scales).reshape(matrix.shape)
    data, scales = whole.to(torch.int8), scales.squeeze(shared)
    parameters = [
        Parameter(
            key,
            tensor_type(shape, element),
            _pack_nibbles(data) if element == "i4" else data,
        ),
        Parameter(f"{key}.scale", tensor_type(scales.shape, "f32"), scales),
    ]
    return Narrowed(parameters, rounded, shape, element, k)

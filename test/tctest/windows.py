"""Sliding windows of any layout, as linalg.generic, beside NumPy's results.

In a layout, n is the batch, g the group, c the channel, f the filter, and d, h and w
are the spatial axes.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from tctest.compare import unequal_values
from tctest.tensors import DTYPES, Array, TensorType

SPATIAL = "dhw"
TAPS = dict(zip(SPATIAL, "xyz", strict=True))


@dataclasses.dataclass(frozen=True)
class Sliding:
    """`layouts` is as in "nchw,fchw->nfhw"; pooling has no second operand."""

    layouts: str
    extents: dict[str, int]  # Of the unpadded image, and f.
    size: tuple[int, ...] = (3, 3)
    stride: int = 1
    dilation: int = 1
    padding: tuple[int, int] = (1, 1)
    element: str = "f32"
    pool: str = ""  # The arith op.
    outside: float = 0
    constant: bool = True  # The filters.
    dynamic: str = ""  # Axes of the image.
    special: bool = False  # NaN and infinity lie beside the padding.

    @functools.cached_property
    def _operands(self) -> list[str]:
        inputs, result = self.layouts.split("->")
        image, _, filters = inputs.partition(",")
        return [image, filters or "".join(x for x in image if x in SPATIAL), result]

    @functools.cached_property
    def _sizes(self) -> dict[str, int]:
        spatial = (x for x in SPATIAL if x in self._operands[0])
        return dict(zip(spatial, self.size, strict=True))

    @property
    def _is_float(self) -> bool:
        return "f" in self.element

    @property
    def _sum_element(self) -> str:
        if self.pool or self.element == "f64":
            return self.element
        return "f32" if self._is_float else "i32"

    def _result_extent(self, axis: str) -> int:
        if axis not in SPATIAL:
            return self.extents[axis]
        reach = (self._sizes[axis] - 1) * self.dilation + 1
        return (self.extents[axis] + sum(self.padding) - reach) // self.stride + 1

    def _random(self, shape: list[int]) -> Array:
        limit = 128 if self.element == "i8" else 5
        values = np.random.default_rng(shape).integers(-limit, limit, shape)
        return np.asarray(values).astype(DTYPES[self.element])

    @functools.cached_property
    def image(self) -> Array:
        x = self._random([self.extents[axis] for axis in self._operands[0]])
        if self.special:
            x.flat[[0, x.size // 3, x.size - 1]] = np.inf, np.nan, -np.inf
        return x

    @functools.cached_property
    def filters(self) -> Array:
        extents = self.extents | self._sizes
        return self._random([extents[axis] for axis in self._operands[1]])

    @functools.cached_property
    def start(self) -> Array:
        """What the results start as."""
        shape = [self._result_extent(axis) for axis in self._operands[2]]
        return self._random(shape).astype(DTYPES[self._sum_element])

    @property
    def inputs(self) -> list[Array]:
        given = [] if self.pool or self.constant else [self.filters]
        return [self.image, self.start, *given]

    def _taps(self) -> Iterator[tuple[Array, Array]]:
        """The image and the filters at each position of the window."""
        image, filters, _ = self._operands
        low, high = self.padding
        widths = [(max(low, 0), high) if x in SPATIAL else (0, 0) for x in image]
        padded = np.pad(self.image.astype(float), widths, constant_values=self.outside)
        for tap in itertools.product(*map(range, self._sizes.values())):
            at = dict(zip(self._sizes, tap, strict=True))
            seen = padded
            for axis, step in at.items():
                positions = np.arange(self._result_extent(axis)) * self.stride
                first = step * self.dilation - min(low, 0)
                seen = seen.take(first + positions, image.index(axis))
            weights = self.filters[tuple(at.get(x, slice(None)) for x in filters)]
            yield seen, np.asarray(weights, float)

    @functools.cached_property
    def want(self) -> Array:
        image, filters, result = self._operands
        channels = "".join(x for x in filters if x not in SPATIAL)
        folds = {"max": np.maximum, "min": np.minimum}
        fold = folds.get(self.pool[:3], np.add)
        total = self.start.astype(float)
        with np.errstate(invalid="ignore"):
            for seen, weights in self._taps():
                if self.pool:
                    term = np.einsum(f"{image}->{result}", seen)
                else:
                    term = np.einsum(f"{image},{channels}->{result}", seen, weights)
                total = fold(total, term)
        return np.asarray(total + total).astype(self.start.dtype)

    def _type(self, layout: str, shape: tuple[int, ...], element: str) -> str:
        extents = zip(layout, shape, strict=True)
        dims = ("?" if axis in self.dynamic else str(n) for axis, n in extents)
        return f"tensor<{'x'.join(dims)}x{element}>"

    def _literal(self, number: float) -> str:
        if math.isfinite(number):
            return repr(float(number) if self._is_float else int(number))
        bits = np.array(number, DTYPES[self.element]).tobytes()
        return f"0x{bits[::-1].hex()}"

    def _loops(self) -> str:
        image, filters, result = self._operands
        taps = [TAPS.get(x, x) for x in filters]
        reduced = [x for x in taps if x not in result]
        read = [
            f"{x} * {self.stride} + {TAPS[x]} * {self.dilation}" if x in SPATIAL else x
            for x in image
        ]
        loops = ", ".join([*result, *reduced])
        maps = (
            f"affine_map<({loops}) -> ({', '.join(x)})>" for x in (read, taps, result)
        )
        kinds = ['"parallel"'] * len(result) + ['"reduction"'] * len(reduced)
        return (
            f"{{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}}"
        )

    def _body(self) -> str:
        narrow, wide = self.element, self._sum_element
        if self.pool:
            return f"%t = arith.{self.pool} %s, %a : {wide}"
        cast, kind = ("extf", "f") if self._is_float else ("extsi", "i")
        casts = [f"%{x}2 = arith.{cast} %{x} : {narrow} to {wide}" for x in "ab"]
        factors = "%a, %b" if narrow == wide else "%a2, %b2"
        return "\n".join(casts * (narrow != wide)) + (
            f"\n%p = arith.mul{kind} {factors} : {wide}"
            f"\n%t = arith.add{kind} %s, %p : {wide}"
        )

    def function(self, name: str) -> str:
        """Pads, slides the window, and doubles the result."""
        image, _, result = self._operands
        narrow, wide = self.element, self._sum_element
        low, high = ([n * (x in SPATIAL) for x in image] for n in self.padding)
        x = self._type(image, self.image.shape, narrow)
        padded = self._type(image, tuple(np.add(low, high) + self.image.shape), narrow)
        r = self._type(result, self.start.shape, wide)
        w = TensorType.of(self.filters)
        given, made = "", f"%w = tensor.empty() : {w}"
        if not self.pool and self.constant:
            made = (
                f'%w = arith.constant dense<"0x{self.filters.tobytes().hex()}"> : {w}'
            )
        elif not self.pool:
            given, made = f", %w: {w}", ""
        indices = ", ".join(f"%i{axis}: index" for axis in image)
        return f"""func.func @{name}(%x: {x}, %start: {r}{given}) -> {r} {{
          {made}
          %outside = arith.constant {self._literal(self.outside)} : {narrow}
          %padded = tensor.pad %x low{low} high{high} {{
          ^bb0({indices}):
            tensor.yield %outside : {narrow}
          }} : {x} to {padded}
          %y = linalg.generic {self._loops()}
              ins(%padded, %w : {padded}, {w}) outs(%start : {r}) {{
          ^bb0(%a: {narrow}, %b: {narrow}, %s: {wide}):
            {self._body()}
            linalg.yield %t : {wide}
          }} -> {r}
          %r = arith.add{"f" if self._is_float else "i"} %y, %y : {r}
          return %r : {r}
        }}\n"""

    def mismatch(self, got: Array) -> str:
        """Sums of small whole numbers are exact in any order."""
        return unequal_values(got, self.want)

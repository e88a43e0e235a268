"""Contractions of any layout and type, with epilogues, beside NumPy's results.

All their numbers are small and whole, so that results must match exactly.
"""

import dataclasses
import functools

import numpy as np

from tctest.compare import unequal_values
from tctest.tensors import ALL_DTYPES, Array

# Scalar ops from the sum %y and one more element %e to %z; and the same in NumPy.
_EPILOGUES = {
    "": ("%z = arith.add{t} %y, %zero : {s}", lambda y, e: y),
    "bias": ("%z = arith.add{t} %y, %e : {s}", lambda y, e: y + e),
    "residual": ("%z = arith.sub{t} %y, %e : {s}", lambda y, e: y - e),
    "long": (
        """%a = arith.mulf %y, %e : f32
        %b = math.absf %a : f32
        %z = arith.addf %b, %y : f32""",
        lambda y, e: abs(y * e) + y,
    ),
}


@dataclasses.dataclass(frozen=True)
class FusedProduct:
    """`layouts` is as in "mk,kn->mn". "ui8" is an i8 that is widened as unsigned."""

    layouts: str
    extents: dict[str, int]
    elements: tuple[str, str] = ("bf16", "bf16")
    result: str = ""  # The sum's type, unless given.
    epilogue: str = ""
    dynamic: str = ""  # Axes.
    constant: bool = False  # The second operand.
    special: bool = False  # NaN and infinity lie at the operands' ends.

    @functools.cached_property
    def _axes(self) -> list[str]:
        """Of the two operands, the result, and what the epilogue reads."""
        lhs, rhs, result = self.layouts.replace("->", ",").split(",")
        return [lhs, rhs, result, result if self.epilogue == "residual" else result[-1]]

    @property
    def _sum(self) -> str:
        return "f32" if "f" in self.elements[0] else "i32"

    def _random(self, operand: int, element: str) -> Array:
        shape = [self.extents[axis] for axis in self._axes[operand]]
        limit = 128 if element.endswith("i8") else 5
        values = np.random.default_rng([operand, *shape]).integers(-limit, limit, shape)
        array: Array = values.astype(ALL_DTYPES[element])
        if self.special and operand < len(self.elements):
            array.flat[-1 if operand else 0] = np.nan if operand else np.inf
        return array

    @functools.cached_property
    def _arrays(self) -> list[Array]:
        lhs, rhs = (self._random(i, x) for i, x in enumerate(self.elements))
        return [lhs, rhs, self._random(3, self._sum)]

    @property
    def inputs(self) -> list[Array]:
        """The last only gives the result's extents."""
        lhs, rhs, extra = (
            x.view(np.int8) if x.dtype == np.uint8 else x for x in self._arrays
        )
        like = np.zeros(self.want.shape, ALL_DTYPES[self._sum])
        return [lhs, *[rhs] * (not self.constant), extra, like]

    @functools.cached_property
    def want(self) -> Array:
        lhs, rhs, extra = (x.astype(float) for x in self._arrays)
        with np.errstate(invalid="ignore", over="ignore"):
            total = np.einsum(self.layouts, lhs, rhs, optimize=True)
            finished = _EPILOGUES[self.epilogue][1](total, extra)  # type: ignore[no-untyped-call]
            wide = np.asarray(finished).astype(ALL_DTYPES[self._sum])
            return wide.astype(ALL_DTYPES[self.result or self._sum])

    def _type(self, operand: int, element: str) -> str:
        axes = self._axes[operand]
        dims = ["?" if x in self.dynamic else str(self.extents[x]) for x in axes]
        return f"tensor<{'x'.join([*dims, element.removeprefix('u')])}>"

    def _generic(self, loops: str, operands: list[int]) -> str:
        maps = (
            f"affine_map<({', '.join(loops)}) -> ({', '.join(self._axes[i])})>"
            for i in operands
        )
        kinds = ('"parallel"' if x in self._axes[2] else '"reduction"' for x in loops)
        return (
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}}"
        )

    def _converted(self, name: str, source: str, target: str) -> str:
        """Defines the name with a 2 after it."""
        widens = ALL_DTYPES[source].itemsize < ALL_DTYPES[target].itemsize
        if source == target:
            op = "bitcast"
        elif "f" in source:
            op = "extf" if widens else "truncf"
        else:
            op = ("extui" if source == "ui8" else "extsi") if widens else "trunci"
        return f"{name}2 = arith.{op} {name} : {source.removeprefix('u')} to {target}"

    def function(self, name: str) -> str:
        s, r = self._sum, self.result or self._sum
        t, axes = s[0], self._axes
        x, w = (self._type(i, element) for i, element in enumerate(self.elements))
        a, b = (element.removeprefix("u") for element in self.elements)
        sums, extra, result = self._type(2, s), self._type(3, s), self._type(2, r)
        loops = "".join(dict.fromkeys(axes[2] + axes[0]))
        data = self._arrays[1].tobytes().hex() if self.constant else ""
        dynamic = [i for i, axis in enumerate(axes[2]) if axis in self.dynamic]
        extents = "".join(
            f"%c{i} = arith.constant {i} : index\n"
            f"%d{i} = tensor.dim %like, %c{i} : {sums}\n"
            for i in dynamic
        )
        given = "" if self.constant else f"%w: {w}, "
        return f"""func.func @{name}(%x: {x}, {given}%extra: {extra}, %like: {sums})
            -> {result} {{
          {f'%w = arith.constant dense<"0x{data}"> : {w}' if self.constant else ""}
          {extents}
          %zero = arith.constant {"0.0" if t == "f" else "0"} : {s}
          %zeros = linalg.fill ins(%zero : {s}) outs(%like : {sums}) -> {sums}
          %sums = {self._generic(loops, [0, 1, 2])}
              ins(%x, %w : {x}, {w}) outs(%zeros : {sums}) {{
          ^bb0(%a: {a}, %b: {b}, %s: {s}):
            {self._converted("%a", self.elements[0], s)}
            {self._converted("%b", self.elements[1], s)}
            %p = arith.mul{t} %a2, %b2 : {s}
            %t = arith.add{t} %s, %p : {s}
            linalg.yield %t : {s}
          }} -> {sums}
          %empty = tensor.empty({", ".join(f"%d{i}" for i in dynamic)}) : {result}
          %r = {self._generic(axes[2], [2, 3, 2])}
              ins(%sums, %extra : {sums}, {extra}) outs(%empty : {result}) {{
          ^bb0(%y: {s}, %e: {s}, %unused: {r}):
            {_EPILOGUES[self.epilogue][0].format(t=t, s=s)}
            {self._converted("%z", s, r)}
            linalg.yield %z2 : {r}
          }} -> {result}
          return %r : {result}
        }}\n"""

    def mismatch(self, got: Array) -> str:
        return unequal_values(got, self.want)

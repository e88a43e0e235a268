"""Contractions of any layout, as linalg.generic, beside NumPy's results."""

import dataclasses
import functools

import numpy as np

from tctest.tensors import ALL_DTYPES, Array, TensorType, is_float


@dataclasses.dataclass(frozen=True)
class Product:
    """`spec` is as for einsum. A third operand scales the second.

    The function returns twice the sum of `start` and the product.
    """

    spec: str
    extents: dict[str, int]
    element: str = "bf16"
    weight: str = ""  # The second operand's element, where that is narrower.
    dynamic: str = ""  # Axes.
    special: bool = False  # The second operand ends on an infinity.

    @functools.cached_property
    def _layouts(self) -> list[str]:
        """Of the operands, and then of the result."""
        return self.spec.replace("->", ",").split(",")

    @property
    def _sum_element(self) -> str:
        if self.element == "f64":
            return "f64"
        return "f32" if is_float(self.element) else "i32"

    @functools.cached_property
    def _elements(self) -> list[str]:
        operands = [self.element, self.weight or self.element, self.element]
        return [*operands[: len(self._layouts) - 1], self._sum_element]

    @functools.cached_property
    def inputs(self) -> list[Array]:
        generator = np.random.default_rng(list(self.extents.values()))
        arrays = [
            generator.integers(-4, 5, [self.extents[x] for x in layout]).astype(
                ALL_DTYPES[element]
            )
            for layout, element in zip(self._layouts, self._elements, strict=True)
        ]
        if self.special:
            arrays[1].flat[-1] = np.inf
        return arrays

    @functools.cached_property
    def want(self) -> Array:
        *operands, start = (x.astype(float) for x in self.inputs)
        with np.errstate(invalid="ignore"):
            return np.asarray(2 * (start + np.einsum(self.spec, *operands)))

    def _type(self, position: int) -> str:
        dims = (
            "?" if x in self.dynamic else str(self.extents[x])
            for x in self._layouts[position]
        )
        return f"tensor<{'x'.join([*dims, self._elements[position]])}>"

    def _body(self) -> str:
        wide = self._sum_element
        kind = "f" if is_float(wide) else "i"
        lines, terms = [], []
        for i, element in enumerate(self._elements[:-1]):
            cast = "extf" if is_float(element) else "sitofp" if kind == "f" else "extsi"
            terms.append(f"%x{i}" if element == wide else f"%wide{i}")
            if element != wide:
                lines.append(f"%wide{i} = arith.{cast} %x{i} : {element} to {wide}")
        if len(terms) == 3:
            lines.append(f"%scaled = arith.mul{kind} {terms[1]}, {terms[2]} : {wide}")
            terms[1] = "%scaled"
        lines.append(f"%p = arith.mul{kind} {terms[0]}, {terms[1]} : {wide}")
        lines.append(f"%sum = arith.add{kind} %x{len(terms)}, %p : {wide}")
        return "\n".join([*lines, f"linalg.yield %sum : {wide}"])

    def function(self, name: str) -> str:
        last = len(self._layouts) - 1
        types = [self._type(i) for i in range(last + 1)]
        loops = ", ".join(self.extents)
        maps = (f"affine_map<({loops}) -> ({', '.join(x)})>" for x in self._layouts)
        kinds = (
            '"parallel"' if x in self._layouts[last] else '"reduction"'
            for x in self.extents
        )
        arguments = ", ".join(f"%a{i}: {each}" for i, each in enumerate(types))
        elements = ", ".join(f"%x{i}: {each}" for i, each in enumerate(self._elements))
        operands = ", ".join(f"%a{i}" for i in range(last))
        add = "addf" if is_float(self.element) else "addi"
        return f"""func.func @{name}({arguments}) -> {types[last]} {{
          %y = linalg.generic {{indexing_maps = [{", ".join(maps)}],
              iterator_types = [{", ".join(kinds)}]}}
              ins({operands} : {", ".join(types[:last])})
              outs(%a{last} : {types[last]}) {{
          ^bb0({elements}):
            {self._body()}
          }} -> {types[last]}
          %r = arith.{add} %y, %y : {types[last]}
          return %r : {types[last]}
        }}\n"""

    def mismatch(self, got: Array) -> str:
        """Sums of small whole numbers are exact in any order."""
        if TensorType.of(got) != TensorType(self.want.shape, self._sum_element):
            return f"the result is a {TensorType.of(got)}"
        wrong = np.argwhere(~np.isclose(got.astype(float), self.want, 0, 0, True))
        return f"{len(wrong)} wrong, first at {wrong[0]}" if len(wrong) else ""

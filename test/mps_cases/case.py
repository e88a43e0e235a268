"""A use of one mps op, with what NumPy makes of it.

An operand that is an array becomes an argument, a number or list an si32
constant, and a Literal a constant of its type. Half of the cases leave their
results unranked, and the two attribute spellings alternate too.
"""

import dataclasses
import itertools
import math
import re

import ml_dtypes
import numpy as np

from tctest import compare
from tctest.tensors import ALL_DTYPES, TensorType, is_float

# No math function errs by more than 4 ULP, which is 8 roundings.
MATH = 8
INF, NAN = math.inf, math.nan
RANDOM = np.random.default_rng(1)


def array(values, element="f32"):
    return np.array(values).astype(ALL_DTYPES[element])


def whole(*shape, element="f32", low=-4, high=5):
    """Small whole numbers, whose sums and products are exact."""
    return array(RANDOM.integers(low, high, shape), element)


def reals(*shape, element="f32", low=-3, high=3):
    return array(RANDOM.uniform(low, high, shape), element)


def counting(*shape, element="f32"):
    return array(np.arange(math.prod(shape)).reshape(shape), element)


def element_of(x):
    return TensorType.of(x).element


def wide(x):
    if np.iscomplexobj(x):
        return x.astype(np.complex128)
    return x.astype(np.float64) if is_float(element_of(x)) else x


def mps_type(shape, element):
    return str(TensorType(shape, re.sub(r"^i(?!1$)", "si", element)))


@dataclasses.dataclass
class Literal:
    values: np.ndarray


@dataclasses.dataclass
class Case:
    """A result may be `roundings` of the working type, times `size`, from `want`."""

    op: str
    operands: list
    want: object  # an array, or a list of them; None for a result left unused
    attributes: str = ""
    element: object = ""  # of each result or of all, if not that of the first array
    roundings: float = 0
    size: object = None  # abs(want) by default
    # The axes of each argument that stay static when the others are dynamic.
    static: object = ()
    needs_type: bool = False  # whether the results must be declared

    def __post_init__(self):
        self.op = self.op if "." in self.op else f"mps.{self.op}"
        self.inputs = [x for x in self.operands if isinstance(x, np.ndarray)]
        self.all_wants = self.want if isinstance(self.want, list) else [self.want]
        self.wants = [np.asarray(x) for x in self.all_wants if x is not None]
        self.elements = self.element or element_of(self.inputs[0])
        if isinstance(self.elements, str):
            self.elements = [self.elements] * len(self.all_wants)

    def argument_types(self, dynamic):
        """An extent of 1 stays static, since only that broadcasts."""
        for x, kept in itertools.zip_longest(self.inputs, self.static, fillvalue=()):
            shape = [
                "?" if dynamic and extent != 1 and axis not in kept else extent
                for axis, extent in enumerate(x.shape)
            ]
            yield mps_type(shape, element_of(x))

    def function(self, number, dynamic=False):
        lines, names, types = [], [], []
        arguments = self.argument_types(dynamic)
        for i, x in enumerate(self.operands):
            names.append(f"%x{i}")
            if isinstance(x, np.ndarray):
                types.append(next(arguments))
                made = '"mps.placeholder"()'
            else:
                x = x.values if isinstance(x, Literal) else array(x, "i32")
                types.append(mps_type(x.shape, element_of(x)))
                made = (
                    f'"mps.constant"() <{{value = dense<{x.tolist()}> : {types[-1]}}}>'
                )
            lines.append(f"%x{i} = {made} : () -> {types[-1]}")
        is_declared = self.needs_type or (number % 2 and not dynamic)
        results = [
            mps_type(np.shape(x), element)
            if is_declared and x is not None
            else "tensor<*xf32>"
            for x, element in zip(self.all_wants, self.elements, strict=True)
        ]
        attributes = f"{{{self.attributes}}}"
        if number % 4 < 2:
            attributes = f"<{attributes}>"
        lines.append(
            f'%y:{len(results)} = "{self.op}"({", ".join(names)}) {attributes}'
            f" : ({', '.join(types)}) -> ({', '.join(results)})"
        )
        values = ", ".join(f"%y#{i}" for i in range(len(self.wants)))
        returned = ", ".join(results[: len(self.wants)])
        lines.append(f"return {values} : {returned}")
        return "\n  ".join(
            [f"func.func @f{number}() -> ({returned}) {{", *lines, "}\n"]
        )

    def error(self, want, element):
        if not self.roundings or not is_float(element):
            return np.zeros(want.shape)
        info = ml_dtypes.finfo(ALL_DTYPES[element])
        unit = float(min(info.eps, np.finfo(np.float32).eps)) / 2
        size = np.abs(want) if self.size is None else self.size
        storing = float(info.eps) / 2 * np.abs(want) + float(info.smallest_subnormal)
        return np.asarray(self.roundings * unit * size + storing)

    def mismatch(self, results):
        for i, (got, want) in enumerate(zip(results, self.wants, strict=True)):
            element = self.elements[i]
            if got.dtype != ALL_DTYPES[element]:
                return f"expected {element}, got {got.dtype}"
            error = self.error(want, element)
            parts = [np.real, np.imag] if np.iscomplexobj(got) else [np.asarray]
            for part in parts:
                exact = part(want).astype(
                    np.float64 if is_float(element) else got.dtype
                )
                if problem := compare.mismatch(part(got), exact, error):
                    return problem
        return ""


def mapped(op, function, *operands, **fields):
    return Case(op, list(operands), function(*map(wide, operands)), **fields)


SPECIAL = array([0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 0.3, -7, 9, INF, -INF, NAN])
SIGNED = array([0, 1, -1, 2, 7, -7, 100, 127, -127], "i8")
UNSIGNED = array([0, 1, 2, 7, 100, 127, 128, 200, 255], "ui8")
FINITE = SPECIAL[:-3]


COMPLEX = array([1 + 2j, -0.5 + 0.25j, 3, -1j], "complex<f32>")


def keyword(name, word, mnemonic=""):
    return f"{name} = #mps.{mnemonic or name}<{word}>"


def layout_attribute(which, layout):
    return keyword(f"{which}_layout", layout, "tensor_data_layout")

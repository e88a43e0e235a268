"""Scalar ops, for a linalg body or the host: their text, and their values."""

import dataclasses
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from generator.choices import Choices, Reject, require
from generator.known import (
    COMPLEX,
    FLOATS,
    POWERS_OF_TWO,
    Known,
    bits,
    computed,
    is_integer,
    joined,
    limits,
    magnitude,
)
from tctest import reference
from tctest.tensors import ALL_DTYPES, Array

# At -O0 the functions are libm's, whose errors are up to this much larger.
_LIBM_ULPS = 2
_F32_NEIGHBOURS = (1 - 2.0**-23, 1 + 2.0**-23)


def _maximum(a: Array, b: Array) -> Array:
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def _round_away(x: Array) -> Array:
    return np.asarray(np.copysign(np.floor(np.abs(x) + 0.5), x))


def _erf(x: Array) -> Array:
    return reference.erf(x.astype(np.float64)).astype(np.longdouble)


def _truncated_quotient(a: Array, b: Array) -> Array:
    return np.asarray((a - np.fmod(a, b)) // b)


@dataclasses.dataclass(frozen=True)
class _Op:
    arity: int
    function: Callable[..., Any]
    jumps: bool = False  # On floats: it takes only exact operands.
    unsigned: bool = False


FLOAT_OPS = {
    "arith.addf": _Op(2, operator.add),
    "arith.subf": _Op(2, operator.sub),
    "arith.mulf": _Op(2, operator.mul),
    "arith.divf": _Op(2, operator.truediv),
    "arith.negf": _Op(1, operator.neg),
    "arith.maximumf": _Op(2, _maximum),
    "arith.minimumf": _Op(2, lambda a, b: -_maximum(-a, -b)),
    "arith.maxnumf": _Op(2, np.fmax),
    "arith.minnumf": _Op(2, np.fmin),
    "arith.remf": _Op(2, np.fmod, jumps=True),
    "math.absf": _Op(1, np.abs),
    "math.sqrt": _Op(1, np.sqrt),
    "math.fma": _Op(3, lambda a, b, c: a * b + c),
    "math.copysign": _Op(2, np.copysign, jumps=True),
    "math.floor": _Op(1, np.floor, jumps=True),
    "math.ceil": _Op(1, np.ceil, jumps=True),
    "math.trunc": _Op(1, np.trunc, jumps=True),
    "math.round": _Op(1, _round_away, jumps=True),
    "math.roundeven": _Op(1, np.rint, jumps=True),
}
MATH_FUNCTIONS = {
    **{
        f"math.{op}": _Op(1, getattr(np, op)) for op in ("exp", "exp2", "expm1", "tanh")
    },
    **{
        f"math.{op}": _Op(1, getattr(np, op)) for op in ("log", "log2", "log1p", "cbrt")
    },
    **{f"math.{op}": _Op(1, getattr(np, op), jumps=True) for op in ("sin", "cos")},
    "math.atan": _Op(1, np.arctan),
    "math.erf": _Op(1, _erf),
    "math.rsqrt": _Op(1, lambda x: 1 / np.sqrt(x), jumps=True),
    "math.powf": _Op(2, np.power, jumps=True),
}
INTEGER_OPS = {
    "arith.addi": _Op(2, np.add),
    "arith.subi": _Op(2, np.subtract),
    "arith.muli": _Op(2, np.multiply),
    "arith.andi": _Op(2, np.bitwise_and),
    "arith.ori": _Op(2, np.bitwise_or),
    "arith.xori": _Op(2, np.bitwise_xor),
    "arith.maxsi": _Op(2, np.maximum),
    "arith.minsi": _Op(2, np.minimum),
    "arith.maxui": _Op(2, np.maximum, unsigned=True),
    "arith.minui": _Op(2, np.minimum, unsigned=True),
    "math.absi": _Op(1, np.abs),
    "math.ctpop": _Op(1, np.bitwise_count, unsigned=True),
}
_DIVISIONS = {
    "arith.divsi": _Op(2, _truncated_quotient),
    "arith.remsi": _Op(2, np.fmod),
    "arith.floordivsi": _Op(2, np.floor_divide),
    "arith.ceildivsi": _Op(2, lambda a, b: a // b + (a % b != 0)),
    "arith.divui": _Op(2, np.floor_divide, unsigned=True),
    "arith.remui": _Op(2, np.remainder, unsigned=True),
}
_SHIFTS = {
    "arith.shli": _Op(2, np.left_shift),
    "arith.shrsi": _Op(2, np.right_shift),
    "arith.shrui": _Op(2, np.right_shift, unsigned=True),
}
_COMPLEX_OPS = {
    "complex.add": _Op(2, operator.add),
    "complex.sub": _Op(2, operator.sub),
    "complex.mul": _Op(2, operator.mul),
    "complex.neg": _Op(1, operator.neg),
    "complex.conj": _Op(1, np.conj),
}
_OPS = FLOAT_OPS | MATH_FUNCTIONS | INTEGER_OPS | _DIVISIONS | _SHIFTS | _COMPLEX_OPS
RELATIONS = ("lt", "le", "gt", "ge", "eq", "ne")


def _has_known_signs(x: Known) -> bool:
    return x.signed_zeros or bool(np.all(x.exact != 0))


def _evaluate_floats(name: str, operands: Sequence[Known]) -> Known:
    op, last = _OPS[name], operands[-1]
    require(not op.jumps or all(x.is_exact for x in operands))
    if name in ("arith.divf", "math.copysign", "math.rsqrt", "math.powf"):
        signed = operands[0] if name == "math.powf" else last
        require(_has_known_signs(signed))
        require(np.all((signed.error == 0) | (signed.error < np.abs(signed.exact))))
    require(name != "math.copysign" or not np.isnan(last.exact).any())
    ulps = 0.5
    if name in MATH_FUNCTIONS:
        ulps = reference.documented_ulps()[name.removeprefix("math.")] + _LIBM_ULPS
        # A long double overflows too, far beyond every other type.
        require(magnitude(last.exact).max(initial=0) < 10**4)
    result = computed(last.element, op.function, *operands, ulps=ulps)
    either_zero = name.endswith("numf")
    return dataclasses.replace(result, signed_zeros=False) if either_zero else result


def _complex(element: str, exact: Array) -> Known:
    """Only small multiples of 1/16, on which every formula gives the same."""
    parts = np.stack([exact.real, exact.imag]) * 16
    require(np.all((np.abs(parts) < 2**11) & (parts == np.rint(parts))))
    return dataclasses.replace(Known.exactly(element, exact), signed_zeros=False)


def evaluate(name: str, *operands: Known) -> Known:
    op, element = _OPS[name], operands[0].element
    if element in FLOATS:
        return _evaluate_floats(name, operands)
    numbers = [x.unsigned if op.unsigned else x.exact for x in operands]
    if element in COMPLEX:
        return _complex(element, np.asarray(op.function(*numbers)))
    lowest = -(2 ** (bits(element) - 1))
    if name in _DIVISIONS:
        a, b = numbers
        require(
            np.all(b != 0) and (op.unsigned or not np.any((a == lowest) & (b == -1)))
        )
    if name in _SHIFTS:
        require(np.all(operands[1].unsigned < bits(element)))
    return Known.exactly(element, op.function(*numbers))


def spell_number(number: Any, element: str) -> str:
    if element == "i1":
        return "true" if number else "false"
    if is_integer(element):
        return str(int(number))
    if element in COMPLEX:
        return f"({float(number.real):e}, {float(number.imag):e})"
    if math.isfinite(number):
        return np.format_float_scientific(float(number), trim="0")
    return (
        "0x"
        + np.asarray(float(number)).astype(ALL_DTYPES[element]).tobytes()[::-1].hex()
    )


@dataclasses.dataclass(frozen=True)
class Scalar:
    """In a body, it has a value for each point of the loops."""

    name: str
    known: Known

    @property
    def element(self) -> str:
        return self.known.element


class Block:
    def __init__(self, prefix: str = "%s") -> None:
        self.lines: list[str] = []
        self._prefix = prefix
        self._count = 0

    def argument(self, known: Known) -> Scalar:
        self._count += 1
        return Scalar(f"{self._prefix}{self._count}", known)

    def emit(self, op: str, known: Known) -> Scalar:
        scalar = self.argument(known)
        self.lines.append(f"{scalar.name} = {op}")
        return scalar

    def constant(self, number: Any, element: str) -> Scalar:
        if element in COMPLEX:
            return self.cast(self.constant(number.real, COMPLEX[element]), element)
        known = Known.exactly(element, number)
        suffix = "" if element == "i1" else f" : {element}"
        text = spell_number(known.exact, element)
        return self.emit(f"arith.constant {text}{suffix}", known)

    def apply(self, op: str, *operands: Scalar) -> Scalar:
        names = ", ".join(x.name for x in operands)
        known = evaluate(op, *(x.known for x in operands))
        return self.emit(f"{op} {names} : {known.element}", known)

    def arithmetic(self, op: str, a: Scalar, b: Scalar) -> Scalar:
        """`op` is add, sub, mul, max or min, on either kind of number."""
        require(is_integer(a.element) or a.element in FLOATS)
        return self.apply(arithmetic_name(op, a.element), a, b)

    def compare(self, predicate: str, a: Scalar, b: Scalar) -> Scalar:
        x, y = a.known, b.known
        require(x.is_exact and y.is_exact)
        holds = getattr(operator, predicate[-2:])
        if is_integer(a.element):
            unsigned = predicate[0] == "u"
            truth = (
                holds(x.unsigned, y.unsigned) if unsigned else holds(x.exact, y.exact)
            )
        else:
            unordered = np.isnan(x.exact) | np.isnan(y.exact)
            truth = np.where(unordered, predicate[0] == "u", holds(x.exact, y.exact))
        op = "arith.cmpi" if is_integer(a.element) else "arith.cmpf"
        text = f"{op} {predicate}, {a.name}, {b.name} : {a.element}"
        return self.emit(text, Known.exactly("i1", truth))

    def select(
        self, condition: Scalar, a: Scalar, b: Scalar, branches: bool = False
    ) -> Scalar:
        truth = condition.known.exact != 0
        known = joined(lambda x, y: np.where(truth, x, y), a.known, b.known)
        text = f"arith.select {condition.name}, {a.name}, {b.name} : {a.element}"
        if branches:
            sides = (f"{{ scf.yield {x.name} : {x.element} }}" for x in (a, b))
            text = f"scf.if {condition.name} -> ({a.element}) {' else '.join(sides)}"
        return self.emit(text, known)

    def _convert(self, op: str, x: Scalar, known: Known) -> Scalar:
        return self.emit(f"arith.{op} {x.name} : {x.element} to {known.element}", known)

    def cast(self, x: Scalar, element: str, unsigned: bool = False) -> Scalar:
        """By way of other types where no one op does it."""
        if element == x.element:
            return x
        if x.element in COMPLEX:
            return self.cast(self._part(x, imaginary=unsigned), element)
        if element in COMPLEX:
            part = self.cast(x, COMPLEX[element], unsigned)
            return self.complex(part, part)
        if is_integer(x.element) and is_integer(element):
            return self._resize(x, element, unsigned)
        if "index" in (x.element, element):
            return self.cast(self.cast(x, "i64", unsigned), element, unsigned)
        if is_integer(element):
            return self._to_integer(x, element, unsigned)
        if not is_integer(x.element) and bits(x.element) == bits(element):
            return self.cast(self.cast(x, "f32"), element)
        return self._to_float(x, element, unsigned)

    def _part(self, x: Scalar, imaginary: bool) -> Scalar:
        exact = x.known.exact.imag if imaginary else x.known.exact.real
        known = Known(COMPLEX[x.element], exact, x.known.error, signed_zeros=False)
        op = "im" if imaginary else "re"
        return self.emit(f"complex.{op} {x.name} : {x.element}", known)

    def complex(self, real: Scalar, imaginary: Scalar) -> Scalar:
        element = f"complex<{real.element}>"
        require(element in COMPLEX and real.known.is_exact and imaginary.known.is_exact)
        known = _complex(
            element, np.asarray(real.known.exact + 1j * imaginary.known.exact)
        )
        op = f"complex.create {real.name}, {imaginary.name} : {element}"
        return self.emit(op, known)

    def _resize(self, x: Scalar, element: str, unsigned: bool) -> Scalar:
        op = "extui" if unsigned else "extsi"
        if "index" in (x.element, element):
            op = "index_castui" if unsigned else "index_cast"
        elif bits(element) < bits(x.element):
            op = "trunci"
        numbers = x.known.unsigned if unsigned else x.known.exact
        return self._convert(op, x, Known.exactly(element, numbers))

    def _to_integer(self, x: Scalar, element: str, unsigned: bool) -> Scalar:
        whole, count = np.trunc(x.known.exact), 2.0 ** bits(element)
        low = 0 if unsigned else -count / 2
        require(x.known.is_exact and np.all((low <= whole) & (whole < low + count)))
        numbers = whole.astype(np.uint64 if unsigned else np.int64)
        op = "fptoui" if unsigned else "fptosi"
        return self._convert(op, x, Known.exactly(element, numbers))

    def _to_float(self, x: Scalar, element: str, unsigned: bool) -> Scalar:
        """A cast must round, so it takes an exact value to an exact one."""
        source = x.known
        if is_integer(x.element):
            op = "uitofp" if unsigned else "sitofp"
            numbers = (source.unsigned if unsigned else source.exact).astype(
                np.longdouble
            )
        else:
            op = "extf" if bits(element) > bits(x.element) else "truncf"
            numbers = source.exact
        if not source.is_exact:
            require(element in FLOATS)
            return self._convert(op, x, computed(element, np.positive, source))
        rounded = Known.exactly(element, numbers)
        require(element != POWERS_OF_TWO or np.all(rounded.exact == numbers))
        if element not in FLOATS:
            require(np.all(np.abs(numbers) <= float(limits(element).max)))
        if bits(element) < 32:
            # The reference rounds by way of f32, which must not matter.
            below, above = (
                Known.exactly(element, numbers * x).exact for x in _F32_NEIGHBOURS
            )
            fits = numbers.astype(np.float32) == numbers
            require(np.all(fits | (below == above) | np.isnan(numbers)))
        known = dataclasses.replace(rounded, signed_zeros=source.signed_zeros)
        return self._convert(op, x, known)

    def bitcast(self, x: Scalar) -> Scalar:
        known = x.known
        require(x.element in FLOATS and known.is_exact and _has_known_signs(known))
        require(not np.isnan(known.exact).any())
        pattern = known.to_array().view(f"int{bits(x.element)}")
        return self._convert(
            "bitcast", x, Known.exactly(f"i{bits(x.element)}", pattern)
        )


def arithmetic_name(op: str, element: str) -> str:
    if op in ("max", "min"):
        return f"arith.{op}{'si' if is_integer(element) else 'imumf'}"
    return f"arith.{op}{'i' if is_integer(element) else 'f'}"


def choose_predicate(choose: Choices, element: str, relations: Sequence[str]) -> str:
    relation = choose.one_of(relations)
    if is_integer(element):
        return relation if relation in ("eq", "ne") else choose.one_of("su") + relation
    return choose.one_of("ou") + relation


def choose_number(choose: Choices, element: str) -> Any:
    if is_integer(element):
        top = 2 ** (bits(element) - 1)
        return choose.one_of([1, 0, 2, -1, 3, 7, -5, top - 1, -top])
    special = [0.1, np.inf, -np.inf, np.nan, -0.0] if element in FLOATS else []
    return choose.one_of([1, 0, 2, -1, 0.5, 3, -1.5, 4] * 2 + special)


class Expression:
    """Grows at random from some scalars, with casts to any of `elements`."""

    def __init__(
        self,
        block: Block,
        choose: Choices,
        leaves: Sequence[Scalar],
        elements: Sequence[str],
    ) -> None:
        self._block, self._choose, self._elements = block, choose, elements
        self.scalars = list(leaves)

    def grow(self, extra_ops: int) -> Scalar:
        """Takes in each leaf in turn, then adds further ops."""
        first, *others = self.scalars
        self.scalars = [*others, first]
        for other in [*others, *[None] * extra_ops]:
            for _ in range(3):
                try:
                    self.scalars.append(self._step(self.scalars[-1], other))
                    break
                except Reject:
                    continue
        return self.scalars[-1]

    def _like(self, x: Scalar, other: Scalar | None = None) -> Scalar:
        choose = self._choose
        if other is None and not choose.chance(0.5):
            return self._block.constant(choose_number(choose, x.element), x.element)
        other = other or choose.one_of(self.scalars)
        return self._block.cast(other, x.element, unsigned=choose.chance(0.2))

    def _step(self, x: Scalar, other: Scalar | None) -> Scalar:
        block, choose = self._block, self._choose
        if x.element not in (*FLOATS, *COMPLEX) and not is_integer(x.element):
            x = block.cast(x, choose.one_of(FLOATS))
        forms = {"arithmetic": 4, "op": 4, "select": 2, "compare": 0.3, "complex": 0.1}
        form = choose.weighted(forms if other else forms | {"cast": 3, "bitcast": 0.2})
        if form == "cast":
            return block.cast(x, choose.one_of(self._elements), choose.chance(0.3))
        if form == "bitcast":
            return block.bitcast(x)
        if form == "op" or x.element in COMPLEX:
            return self._any_op(x, other)
        a, b = choose.shuffled([x, self._like(x, other)])
        if form == "arithmetic":
            return block.arithmetic(choose.one_of(["add", "mul", "sub", "max"]), a, b)
        if form == "complex":
            require(f"complex<{x.element}>" in self._elements)
            return block.complex(a, b)
        truth = block.compare(choose_predicate(choose, x.element, RELATIONS), a, b)
        if form == "compare":
            return truth
        return block.select(truth, a, self._like(x), branches=choose.chance(0.15))

    def _any_op(self, x: Scalar, other: Scalar | None) -> Scalar:
        block, choose = self._block, self._choose
        if x.element in COMPLEX:
            table = _COMPLEX_OPS
        elif x.element in FLOATS:
            table = MATH_FUNCTIONS if choose.chance(0.25) else FLOAT_OPS
        else:
            table = choose.one_of([INTEGER_OPS, INTEGER_OPS, _DIVISIONS, _SHIFTS])
        name = choose.one_of([op for op in table if table[op].arity > 1 or not other])
        require(x.element != "index" or name.startswith("arith."))
        rest = [self._like(x, other) for _ in range(table[name].arity - 1)]
        if table is _DIVISIONS and not rest[0].known.exact.all():
            rest = [block.apply("arith.ori", *rest, block.constant(1, x.element))]
        if table is _SHIFTS:
            mask = block.constant(bits(x.element) - 1, x.element)
            rest = [block.apply("arith.andi", *rest, mask)]
        return block.apply(name, x, *rest)

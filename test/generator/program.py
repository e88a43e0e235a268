"""A function that is being written, with the values that its next op may use."""

import contextlib
import copy
import dataclasses
import math
import re
import textwrap
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from generator.choices import Choices, Reject, require
from generator.known import (
    COMPLEX,
    FLOATS,
    INTEGERS,
    POWERS_OF_TWO,
    SMALL_FLOATS,
    Known,
    bits,
    is_integer,
    limits,
)
from generator.scalars import Block, Scalar, spell_number
from tctest.exporter import Dynamic
from tctest.tensors import Array, Shape, TensorType

# 0, 1, primes, and the widths of vectors, warps and tiles, with their neighbours.
_EXTENTS = {
    **dict.fromkeys([2, 1, 3], 8.0),
    **dict.fromkeys([4, 5, 7, 8, 9], 3.0),
    **dict.fromkeys([13, 15, 16, 17, 31, 32, 33], 2.0),
    **dict.fromkeys([49, 63, 64, 65, 127, 128, 129], 1.0),
    **dict.fromkeys([255, 256, 257, 1023, 1025, 4099, 20011], 0.6),
    0: 1.0,
}
_ELEMENTS = {
    "f32": 16.0,
    **dict.fromkeys(FLOATS[1:], 2.0),
    "i32": 5.0,
    **dict.fromkeys(INTEGERS[1:], 1.2),
    **dict.fromkeys([*SMALL_FLOATS, POWERS_OF_TWO, *COMPLEX], 0.4),
}
_MAX_CONSTANT_ELEMENTS = 700
MAX_RANK = 5


@dataclasses.dataclass(frozen=True)
class Value:
    name: str
    shape: Shape  # of which some extents may be Dynamic
    known: Known
    kind: str = "tensor"

    @property
    def element(self) -> str:
        return self.known.element

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return not any(isinstance(n, Dynamic) for n in self.shape)

    @property
    def type(self) -> str:
        return f"{self.kind}<{TensorType(self.shape, self.element).short}>"


def names(values: Sequence[Value | Scalar]) -> str:
    return ", ".join(x.name for x in values)


def types(values: Sequence[Value | Scalar]) -> str:
    return ", ".join(x.type if isinstance(x, Value) else x.element for x in values)


def typed(*values: Value | Scalar) -> str:
    return f"{names(values)} : {types(values)}" if values else ""


def braced(lines: Sequence[str], arguments: Sequence[Scalar] = ()) -> str:
    listed = ", ".join(f"{x.name}: {x.element}" for x in arguments)
    label = f"^bb0({listed}):\n" if arguments else ""
    return "{\n" + label + textwrap.indent("\n".join(lines), "  ") + "\n}"


def dense(known: Known) -> str:
    def spell(x: Array) -> str:
        if x.ndim == 0:
            return spell_number(x, known.element)
        return f"[{', '.join(spell(np.asarray(row)) for row in x)}]"

    return f"dense<{spell(known.exact) if known.exact.size else ''}>"


def _random_numbers(choose: Choices, shape: Shape, element: str) -> Array:
    """Mostly ones on which arithmetic is exact, at times among special values."""
    style = choose.weighted({"count": 1, "whole": 8, "quarters": 3, "any": 2})
    generator = np.random.default_rng(choose.below(1000))
    numbers: Array = generator.integers(-4, 5, shape)
    if style == "count":
        numbers = np.arange(1, math.prod(shape) + 1).reshape(shape) % 7
    if element in COMPLEX:
        return np.asarray(numbers + 1j * generator.integers(-4, 5, shape))
    if element == POWERS_OF_TWO:
        return np.asarray(2.0**numbers)
    special: list[float]
    if is_integer(element):
        top = 2 ** (bits(element) - 1)
        special = [-top, top - 1, -1, 1 - top]
        numbers = generator.integers(-top, top, shape) if style == "any" else numbers
    else:
        special = [-0.0, float(limits(element).smallest_subnormal)]
        special += [np.nan, np.inf, -np.inf, -0.0] * 2 if element in FLOATS else []
        numbers = generator.uniform(-4, 4, shape) if style == "any" else numbers
        numbers = numbers / 4 if style == "quarters" else numbers
    # Few enough, at times, that most rows stay finite.
    rate = choose.weighted({0.0: 7, 0.01: 1, 0.15: 1.5, 0.8: 0.3})
    chosen = generator.random(shape) < rate
    return np.where(chosen, generator.choice(special, shape), numbers)


@dataclasses.dataclass
class State:
    lines: list[str] = dataclasses.field(default_factory=list)
    symbols: list[str] = dataclasses.field(default_factory=list)  # beside the function
    arguments: list[Value | Scalar] = dataclasses.field(default_factory=list)
    pool: list[Value] = dataclasses.field(default_factory=list)
    scalars: list[Scalar] = dataclasses.field(default_factory=list)
    kept: list[Value | Scalar] = dataclasses.field(default_factory=list)
    name_count: int = 0
    depth: int = 0
    sealed: bool = False  # No argument may be added.

    def copy(self) -> "State":
        return State(**{key: copy.copy(x) for key, x in vars(self).items()})


@dataclasses.dataclass(frozen=True)
class Sample:
    """A finished program. A call must leave its arguments as `arguments_after`."""

    name: str
    text: str
    inputs: list[Array]
    results: list[Known]
    arguments_after: list[Known]

    @property
    def has_state(self) -> bool:
        return "global_store" in self.text

    def mismatch(self, got: Sequence[Array]) -> str:
        """Takes the results, then the arguments."""
        wants = {f"result {i}": x for i, x in enumerate(self.results)}
        wants |= {f"argument {i}": x for i, x in enumerate(self.arguments_after)}
        pairs = zip(wants.items(), got, strict=True)
        faults = ((title, want.mismatch(x)) for (title, want), x in pairs)
        return next((f"{title}: {fault}" for title, fault in faults if fault), "")


class Program:
    def __init__(self, name: str, choose: Choices) -> None:
        self.name, self.choose, self.state = name, choose, State()
        self.dynamic = choose.chance(0.3)
        self.kind = "memref" if choose.chance(0.08) else "tensor"
        self.max_size = choose.weighted({300: 5, 4000: 5, 25000: 1, 150000: 0.15})
        self.elements = list(_ELEMENTS)

    def attempt(self, step: Callable[["Program"], object]) -> bool:
        before = self.state.copy()
        try:
            step(self)
        except Reject:
            self.state = before
            return False
        return True

    @contextlib.contextmanager
    def region(self) -> Iterator[list[str]]:
        """Collects the lines written meanwhile, whose values do not outlive it."""
        outer, lines = self.state.copy(), list[str]()
        self.state.lines, self.state.depth = [], outer.depth + 1
        yield lines
        inner = self.state
        lines += inner.lines
        outer.symbols, outer.arguments = inner.symbols, inner.arguments
        outer.name_count, outer.pool = inner.name_count, inner.pool[: len(outer.pool)]
        self.state = outer

    def fresh_name(self) -> str:
        self.state.name_count += 1
        return f"%v{self.state.name_count}"

    def write(self, line: str) -> None:
        self.state.lines.append(line)

    def host(self) -> Block:
        """For scalar ops outside any body."""
        block = Block(f"{self.fresh_name()}_")
        block.lines = self.state.lines
        return block

    def value(self, shape: Sequence[int], known: Known) -> Value:
        require(len(shape) <= MAX_RANK and math.prod(shape) <= 4 * self.max_size)
        return Value(
            self.fresh_name(), tuple(shape), known.spread(tuple(shape)), self.kind
        )

    def define(self, op: str, *results: Value) -> None:
        self.write(f"{names(results)} = {op}")
        self.state.pool += results

    def emit(self, op: str, shape: Sequence[int], known: Known) -> Value:
        """In `op`, {} stands for the result's type."""
        result = self.value(shape, known)
        self.define(op.replace("{}", result.type), result)
        return result

    def choose_element(self, allowed: Callable[[str], object] = bool) -> str:
        weights = {x: _ELEMENTS[x] for x in self.elements if allowed(x)}
        return self.choose.weighted(weights)

    def choose_extent(self, others: Sequence[int] = ()) -> int:
        room = max(2, self.max_size // math.prod(max(n, 1) for n in others))
        return self.choose.weighted({n: w for n, w in _EXTENTS.items() if n <= room})

    def choose_shape(self, rank: int) -> Shape:
        shape: list[int] = []
        for _ in range(rank):
            shape.append(self.choose_extent([*shape, *[2] * (rank - len(shape) - 1)]))
        return tuple(self.choose.shuffled(shape))

    def scalar_argument(self, known: Known) -> Scalar:
        require(not self.state.sealed)
        scalar = Scalar(self.fresh_name(), known)
        self.state.arguments.append(scalar)
        return scalar

    def index(self, number: int, like: int = 0) -> int:
        """The number; as one known only at run time, if `like` is or by chance."""
        if isinstance(like, Dynamic):
            host = self.host()
            base = Scalar(like.name, Known.exactly("index", int(like)))
            name = host.apply(
                "arith.addi", base, host.constant(number - like, "index")
            ).name
        elif self.dynamic and not self.state.sealed and self.choose.chance(0.2):
            given = self.scalar_argument(Known.exactly("i64", int(number)))
            name = self.host().cast(given, "index").name
        else:
            return int(number)
        return Dynamic.of(number, name)

    def with_dimensions(self, x: Value, axes: Sequence[int]) -> Value:
        """The same with `?` for these axes, whose extents are then asked of it."""
        host, shape = self.host(), list(x.shape)
        for axis in axes:
            shape[axis] = Dynamic.of(shape[axis], self.fresh_name())
        x = dataclasses.replace(x, shape=tuple(shape))
        for axis in axes:
            extent, index = x.shape[axis], host.constant(axis, "index").name
            assert isinstance(extent, Dynamic)
            self.write(f"{extent.name} = {x.kind}.dim {x.name}, {index} : {x.type}")
        return x

    def given(self, known: Known, constant: float = 0.25) -> Value:
        """An argument, or with that probability a constant."""
        choose, x = self.choose, self.value(known.shape, known)
        may_be_constant = x.kind == "tensor" and x.size <= _MAX_CONSTANT_ELEMENTS
        if may_be_constant and (choose.chance(constant) or self.state.sealed):
            self.write(f"{x.name} = arith.constant {dense(known)} : {x.type}")
            return x
        require(not self.state.sealed)
        x = self.with_dimensions(x, choose.subset(range(x.rank * self.dynamic), 0.6))
        self.state.arguments.append(x)
        if x.kind == "memref":
            self.state.pool.append(x)
        return x

    def random(self, shape: Sequence[int], element: str) -> Known:
        require(math.prod(shape) <= 4 * self.max_size)
        numbers = _random_numbers(self.choose, tuple(map(int, shape)), element)
        return Known.exactly(element, numbers)

    def fresh(
        self, shape: Sequence[int], element: str, constant: float = 0.25
    ) -> Value:
        x = self.given(self.random(shape, element), constant)
        if x.kind == "tensor":
            self.state.pool.append(x)
        return x

    def pick(
        self,
        ranks: Sequence[int] = range(MAX_RANK + 1),
        allowed: Callable[[str], object] = bool,
    ) -> Value:
        """A value that there is, or else a new one."""
        found = [x for x in self.state.pool if x.rank in ranks and allowed(x.element)]
        if found and not self.choose.chance(0.1):
            return self.choose.recent(found)
        weights = {2: 8, 1: 4, 3: 4, 4: 2, 0: 0.7, 5: 0.3}
        rank = self.choose.weighted({n: w for n, w in weights.items() if n in ranks})
        return self.fresh(self.choose_shape(rank), self.choose_element(allowed), 0.05)

    def exactly_like(self, shape: Sequence[int], element: str) -> Value:
        wanted = (tuple(shape), element)
        found = [x for x in self.state.pool if (x.shape, x.element) == wanted]
        if found and self.choose.chance(0.7):
            return self.choose.recent(found)
        return self.fresh(shape, element)

    def empty(self, shape: Sequence[int], element: str) -> Value:
        """It joins the pool only once it is written."""
        x = self.value(shape, Known.exactly(element, 0))
        sizes = ", ".join(n.name for n in shape if isinstance(n, Dynamic))
        op = "tensor.empty" if self.kind == "tensor" else "memref.alloc"
        self.write(f"{x.name} = {op}({sizes}) : {x.type}")
        return x

    def overwrite(
        self,
        op: str,
        outs: Sequence[Value],
        knowns: Sequence[Known],
        arrow: bool = True,
    ) -> list[Value]:
        """Writes an op that has `outs`. Memrefs change in place."""
        pairs = list(zip(outs, knowns, strict=True))
        if self.kind == "tensor":
            results = [self.value(x.shape, known) for x, known in pairs]
            listed = types(results) if len(results) == 1 else f"({types(results)})"
            self.define(f"{op} -> {listed}" if arrow else op, *results)
            return results
        require(len({x.name for x in outs}) == len(outs))
        self.write(op)
        results = [dataclasses.replace(x, known=k.spread(x.shape)) for x, k in pairs]
        pool = {x.name: x for x in (*self.state.pool, *results)}
        self.state.pool = list(pool.values())
        return results

    def fill(self, shape: Sequence[int], scalar: Scalar) -> Value:
        out = self.empty(shape, scalar.element)
        op = f"linalg.fill ins({typed(scalar)}) outs({typed(out)})"
        return self.overwrite(op, [out], [scalar.known])[0]

    def _unused(self) -> list[Value | Scalar]:
        text = "\n".join(x for x in self.state.lines if ".dim " not in x or "\n" in x)
        mentions = re.findall(r"%\w+", text)
        given = {x.name for x in self.state.arguments}
        values: list[Value | Scalar] = [*self.state.pool, *self.state.scalars]
        return [
            x for x in values if mentions.count(x.name) == 1 and x.name not in given
        ]

    def _copy_out_allocations(self) -> None:
        """The last ones, into arguments where they can be seen."""
        given = {x.name for x in self.state.arguments}
        for x in [x for x in self.state.pool if x.name not in given][-2:]:
            out = self.value(x.shape, Known.exactly(x.element, 1))
            self.state.arguments.append(out)
            op = f"memref.copy {x.name}, {out.name} : {x.type} to {out.type}"
            self.overwrite(op, [out], [x.known])

    def finish(self) -> Sample:
        state, results = self.state, []
        if self.kind == "tensor":
            results = [*self._unused(), *state.kept]
        else:
            self._copy_out_allocations()
        latest = {x.name: x.known for x in state.pool}
        arguments = ", ".join(f"{x.name}: {types([x])}" for x in state.arguments)
        head = f"func.func @{self.name}({arguments}) -> ({types(results)}) "
        function = head + braced([*state.lines, f"return {typed(*results)}".strip()])
        return Sample(
            self.name,
            "\n".join([*state.symbols, function, ""]),
            [x.known.to_array() for x in state.arguments],
            [x.known for x in results],
            [latest.get(x.name, x.known) for x in state.arguments],
        )

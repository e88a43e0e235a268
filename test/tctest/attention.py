"""Attention, spelled out in generics in many ways, and what it must return.

A layout has a letter for each axis: batch, heads, the group of heads that share keys,
queries, keys, features (d) and the values' columns (v).
"""

import dataclasses

import ml_dtypes
import numpy as np

from tctest.builder import Case
from tctest.exporter import Dynamic, Exporter, Tensor, listed, typed
from tctest.reference import Bounded, cast, documented_ulps
from tctest.row_kinds import UNIT, Data, within
from tctest.tensors import DTYPES, Array

SCORES = "bhgqk"
ROWS = "bhgq"
LOWEST = float(np.finfo(np.float32).min)
CAP = 4.0
SLOPE = 2.0**-4
# A key is kept if this holds of how far it is ahead of the query, and a number.
# Otherwise its score is the third.
LIMITS = {
    "causal": ("sle", 0, -np.inf),
    "window": ("sgt", -150, -np.inf),
    "causal_lowest": ("slt", -3, LOWEST),
    "future_lowest": ("sge", 2, LOWEST),
}
ORDERS = {
    "sle": np.less_equal,
    "slt": np.less,
    "sge": np.greater_equal,
    "sgt": np.greater,
}


@dataclasses.dataclass(frozen=True)
class Attention:
    q: int
    k: int
    d: int = 8
    v: int = 8
    b: int = 1
    h: int = 2
    g: int = 1
    # Of the queries, keys, values and result.
    layouts: str = "bqhgd bkhd bkhv bqhgv"
    element: str = "f32"
    dynamic: str = ""
    # Changes to the scores, in order: scale, cap, alibi, one of LIMITS, or a kind
    # of mask (bias, inf, lowest, bool) with its layout, as in bool:bk. The mask of
    # length:bq is a tensor that says how many keys are kept.
    steps: str = "scale"
    # op, plain, safe, reciprocal, late for a division after the second product, or
    # guarded for such a one in which the maximum and the sum have floors.
    softmax: str = "plain"
    # What keeps it from being one kernel: scores or weights, which are returned too.
    returns: str = ""
    # So does this: the second product takes all but so many keys, a dynamic slice.
    dropped: int = 0
    # Queries and keys are each multiplied by this once widened, as PyTorch has it.
    factor_scale: float = 1
    # Whether the result stays f32.
    is_wide: bool = False
    # Whether the bound allows for a GPU's matrix instructions.
    on_gpu: bool = False

    def case(self, name: str) -> Case:
        return _Writer(self, name).write()


def _spread(x: Array, layout: str, wanted: str) -> Array:
    present = "".join(c for c in wanted if c in layout)
    missing = tuple(i for i, c in enumerate(wanted) if c not in layout)
    return np.expand_dims(np.einsum(f"{layout}->{present}", x), missing)


class _Writer:
    def __init__(self, spec: Attention, name: str) -> None:
        self.spec, self.f, self.data = spec, Exporter(name), Data()
        self.extents: dict[str, int] = {c: getattr(spec, c) for c in "bhgqkdv"}

    def shape(self, layout: str) -> tuple[int, ...]:
        return tuple(self.extents[c] for c in layout)

    def argument(self, x: Array, layout: str, element: str = "f32") -> Tensor:
        f, dynamic = self.f, self.spec.dynamic
        shape = tuple(Dynamic(n) if c in dynamic else n for c, n in self.sizes(layout))
        type_ = Tensor("", shape, element).type
        name = f.parameter(x.astype(DTYPES[element]), type_)
        for axis, c in enumerate(layout):
            if c in dynamic and not isinstance(self.extents[c], Dynamic):
                size = f.emit(f"tensor.dim {name}, {f.scalar(axis, 'index')} : {type_}")
                self.extents[c] = Dynamic.of(self.extents[c], size)
        return Tensor(name, self.shape(layout), element)

    def sizes(self, layout: str) -> list[tuple[str, int]]:
        return [(c, int(self.extents[c])) for c in layout]

    def generic(self, spec: str, body: str, *ins: Tensor, out: Tensor) -> Tensor:
        """`spec` is as for np.einsum."""
        layouts = spec.replace("->", ",").split(",")
        loops = [c for c in "bhgqkvd" if c in spec]
        maps = [", ".join(f"d{loops.index(c)}" for c in each) for each in layouts]
        reduced = [i for i, c in enumerate(loops) if c not in layouts[-1]]
        attributes = self.f.loops(maps, len(loops), reduced)
        return self.f.generic(attributes, ins, [out], body)[0]

    def apply(self, op: str, x: Tensor, y: Tensor, layouts: str) -> Tensor:
        body = f"%r = arith.{op} %a, %b : f32; %r : f32"
        spec = f"{layouts}->{layouts.split(',')[0]}"
        return self.generic(spec, body, x, y, out=self.f.empty(x.shape))

    def contract(self, spec: str, x: Tensor, y: Tensor) -> Tensor:
        body = "%p = arith.mulf %a, %b : f32; %r = arith.addf %c, %p : f32; %r : f32"
        zeros = self.f.fill(self.shape(spec.split("->")[1]), 0)
        return self.generic(spec, body, x, y, out=zeros)

    def fold(self, op: str, x: Tensor, start: float) -> Tensor:
        body = f"%r = arith.{op} %a, %b : {x.element}; %r : {x.element}"
        out = self.f.fill(self.shape(ROWS), start, x.element)
        return self.generic(f"{SCORES}->{ROWS}", body, x, out=out)

    def factor(self, layout: str, scale: float) -> tuple[Tensor, Array]:
        element = self.spec.element
        x = self.data.reals(tuple(map(int, self.shape(layout))), -1, 1)
        tensor = self.argument(x, layout, element)
        if element != "f32":
            tensor = self.f.cast("arith.extf", tensor, "f32")
        if scale != 1:
            tensor = self.f.op("arith.mulf", tensor, scale)
        return tensor, x.astype(DTYPES[element]).astype(np.float64) * scale

    def kept_keys(self, layout: str) -> Array:
        """Rows keep some of their first keys. The second of several keeps none."""
        shape = tuple(map(int, self.shape(layout)))
        lengths = self.data.reals((*shape[:-1], 1), 0, 0.8) * shape[-1]
        kept = (np.arange(shape[-1]) <= lengths) & (self.data.reals(shape) < 3)
        kept[..., :1] = True
        if kept[..., :1].size > 2:
            kept.reshape(-1, shape[-1])[1] = False
        return kept

    def shorten(self, layout: str, x: Tensor, exact: Array) -> tuple[Tensor, Array]:
        shape = tuple(map(int, self.shape(layout)))
        lengths = (self.data.reals(shape, -0.1, 0.9) * self.spec.k).astype(np.int32)
        body = f"""%j = linalg.index 4 : index; %n = arith.index_cast %j : index to i32;
            %m = arith.cmpi sle, %b, %n : i32;
            %r = arith.select %m, {self.f.scalar(-np.inf)}, %a : f32; %r : f32"""
        spec, out = f"{SCORES},{layout}->{SCORES}", self.f.empty(x.shape)
        x = self.generic(spec, body, x, self.argument(lengths, layout, "i32"), out=out)
        kept = np.arange(self.spec.k) < _spread(lengths, layout, SCORES)
        return x, np.where(kept, exact, -np.inf)

    def mask(self, step: str, x: Tensor, exact: Array) -> tuple[Tensor, Array]:
        kind, layout = step.split(":")
        if kind == "length":
            return self.shorten(layout, x, exact)
        kept = self.kept_keys(layout)
        if kind == "bool":
            body = f"%r = arith.select %b, %a, {self.f.scalar(-np.inf)} : f32; %r : f32"
            mask, spec = (
                self.argument(kept, layout, "i1"),
                f"{SCORES},{layout}->{SCORES}",
            )
            x = self.generic(spec, body, x, mask, out=self.f.empty(x.shape))
            return x, np.where(_spread(kept, layout, SCORES), exact, -np.inf)
        bias = self.data.reals(kept.shape)
        if kind != "bias":
            bias[~kept] = -np.inf if kind == "inf" else LOWEST
        x = self.apply("addf", x, self.argument(bias, layout), f"{SCORES},{layout}")
        return x, exact + _spread(bias, layout, SCORES)

    def change(self, step: str, x: Tensor, exact: Array) -> tuple[Tensor, Array]:
        f = self.f
        if ":" in step:
            return self.mask(step, x, exact)
        if step == "scale":
            return f.op("arith.mulf", x, 0.25), exact / 4
        if step == "cap":
            x = f.op("math.tanh", f.op("arith.divf", x, CAP))
            return f.op("arith.mulf", x, CAP), CAP * np.tanh(exact / CAP)
        # The last query stands at the last key, less 20 unused ones if there are many.
        past = self.spec.k - self.spec.q - 20 * (self.spec.k > self.spec.q + 20)
        ahead = np.arange(self.spec.k) - np.arange(self.spec.q)[:, None] - past
        body = f"""%i = linalg.index 3 : index; %j = linalg.index 4 : index;
            %p = arith.addi %i, {f.scalar(past, "index")} : index;"""
        if step in LIMITS:
            order, number, masked = LIMITS[step]
            body += f"""%n = arith.addi %p, {f.scalar(number, "index")} : index;
                %m = arith.cmpi {order}, %j, %n : index;
                %r = arith.select %m, %a, {f.scalar(masked)} : f32; %r : f32"""
            return f.map(body, x), np.where(ORDERS[order](ahead, number), exact, masked)
        body += f"""%n = arith.subi %j, %p : index;
            %w = arith.index_cast %n : index to i32; %x = arith.sitofp %w : i32 to f32;
            %y = arith.mulf %x, {f.scalar(SLOPE)} : f32;
            %r = arith.addf %a, %y : f32; %r : f32"""
        return f.map(body, x), exact + SLOPE * ahead

    def softmax(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, and the sums of the powers."""
        f, kind, layouts = self.f, self.spec.softmax, f"{SCORES},{ROWS}"
        if kind == "op":
            operands = f"ins({typed(x)}) outs({typed(f.empty(x.shape))})"
            op = f"linalg.softmax dimension(4) {operands} -> {x.type}"
            return f.like([x], op)[0], x
        peaks = self.fold("maximumf", x, LOWEST if kind == "guarded" else -np.inf)
        powers = f.op("math.exp", self.apply("subf", x, peaks, layouts))
        sums = self.fold("addf", powers, 0)
        if kind in ("late", "guarded"):
            return powers, sums
        if kind == "reciprocal":
            inverses = f.op("arith.divf", 1, sums)
            return self.apply("mulf", powers, inverses, layouts), sums
        weights = self.apply("divf", powers, sums, layouts)
        if kind == "safe":
            body = f"%r = arith.cmpf oeq, %a, {f.scalar(-np.inf)} : f32; %r : i1"
            empty = self.fold("andi", f.map(body, x, out=f.empty(x.shape, "i1")), 1)
            body = f"%r = arith.select %b, {f.scalar(0)}, %a : f32; %r : f32"
            spec, out = f"{layouts}->{SCORES}", f.empty(x.shape)
            weights = self.generic(spec, body, weights, empty, out=out)
        return weights, sums

    def drop_keys(self, *tensors: tuple[Tensor, str]) -> list[Tensor]:
        f, keys, dropped = self.f, self.extents["k"], self.spec.dropped
        assert isinstance(keys, Dynamic)
        left = f.emit(f"arith.subi {keys.name}, {f.scalar(dropped, 'index')} : index")
        self.extents["k"] = Dynamic.of(keys - dropped, left)
        parts = []
        for x, layout in tensors:
            rank = len(layout)
            window = f"{[0] * rank} {listed(self.shape(layout))} {[1] * rank}"
            op = f"tensor.extract_slice {x.name}{window} : {x.type} to {x.type}"
            parts += f.like([x], op)
        return parts

    def bounded_weights(self, scores: Array, error: Array) -> Bounded:
        shifted = scores - scores.max(-1, keepdims=True, initial=-np.inf)
        powers = np.exp(shifted)
        exact = powers / powers.sum(-1, keepdims=True)
        if self.spec.softmax in ("safe", "guarded"):
            exact[np.isneginf(scores).all(-1)] = 0
        # An error in an exponent is a relative one in its power, and then in the sum.
        counts = (exact > 0) & (scores != LOWEST)
        drift = np.where(counts, error - 2 * UNIT * shifted, 0)
        drift = drift + (exact * drift).sum(-1, keepdims=True)
        roundings = self.spec.k + 4 * documented_ulps()["exp"] + 16
        tiny = float(np.finfo(np.float32).smallest_normal)
        if self.spec.on_gpu and self.spec.element != "f32":
            halves = ml_dtypes.finfo(DTYPES[self.spec.element])
            queries = self.spec.g * self.spec.q
            rounds = not self.spec.is_wide and (
                queries > 16 or "q" in self.spec.dynamic
            )
            drift += float(halves.eps) / 2 if rounds else 4 * UNIT
            tiny += float(halves.smallest_subnormal)
        return within(exact, exact * (drift + roundings * UNIT) + 2 * tiny)

    @np.errstate(all="ignore")
    def write(self) -> Case:
        f, spec = self.f, self.spec
        layouts = spec.layouts.split()
        (q, queries), (k, keys), (v, values) = map(
            self.factor, layouts[:3], (spec.factor_scale, spec.factor_scale, 1)
        )
        # Matrix instructions may truncate their sums.
        unit = 2 * UNIT if spec.on_gpu else UNIT
        scoring = f"{layouts[0]},{layouts[1]}->{SCORES}"
        x, exact = self.contract(scoring, q, k), np.einsum(scoring, queries, keys)
        error = (spec.d + 1) * unit * np.einsum(scoring, abs(queries), abs(keys))
        for step in spec.steps.split():
            x, exact = self.change(step, x, exact)
            error = error + (2 * documented_ulps()["tanh"] + 2) * UNIT * abs(exact)
        weights, sums = self.softmax(x)
        shares = self.bounded_weights(exact, error)
        if spec.dropped:
            weights, v = self.drop_keys((weights, SCORES), (v, layouts[2]))
            kept = np.arange(spec.k) < self.extents["k"]
            values = values * _spread(kept, "k", layouts[2])

        mixing = f"{SCORES},{layouts[2]}->{layouts[3]}"
        result = self.contract(mixing, weights, v)
        if spec.softmax == "late":
            result = self.apply("divf", result, sums, f"{layouts[3]},{ROWS}")
        if spec.softmax == "guarded":
            body = f"""%m = arith.maximumf %b, {f.scalar(0.5)} : f32;
                %r = arith.divf %a, %m : f32; %r : f32"""
            maps = f"{layouts[3]},{ROWS}->{layouts[3]}"
            result = self.generic(maps, body, result, sums, out=f.empty(result.shape))
        slack = shares.error + (spec.k + 1) * unit * shares.exact
        want = within(
            np.einsum(mixing, shares.exact, values),
            np.einsum(mixing, slack, abs(values)),
        )
        if spec.element != "f32" and not spec.is_wide:
            result = f.cast("arith.truncf", result, spec.element)
            want = cast(want, spec.element)
        others = {"scores": (x, within(exact, error)), "weights": (weights, shares)}
        results = [(result, want), *(others[each] for each in spec.returns.split())]
        return f.finish([x for x, _ in results], [x for _, x in results])

"""Fusion across reshapes and slices, and merged products. All values are whole."""

import dataclasses
import itertools
import math
import os
import random
import re

import numpy as np
import pytest

from tctest.builder import module_text
from tctest.exporter import Dynamic, Exporter, Tensor, listed
from tctest.in_process import CallError, Context, Device
from tctest.row_kinds import exactly
from tctest.tools import call, compile_program, device_of

FIRST_SEED = int(os.environ.get("TC_RESHAPES_SEED", "0"))
STEPS = ["regroup"] * 4 + ["transpose", "slice", "bias", "position", "sum"]
STEPS += ["linear", "residual"]


@dataclasses.dataclass(frozen=True)
class Known:
    tensor: Tensor
    array: np.ndarray

    @property
    def shape(self):
        return self.tensor.shape


def is_dynamic(extent):
    return isinstance(extent, Dynamic)


class Program:
    def __init__(self, name, seed=0):
        self.e = Exporter(name)
        self.random = random.Random(seed)

    def whole(self, shape):
        values = np.random.default_rng(self.random.randrange(1 << 30))
        return values.integers(-1, 3, shape).astype(np.float32)

    def argument(self, shape, dynamic=()):
        array = self.whole(shape)
        shape = [Dynamic(n) if i in dynamic else n for i, n in enumerate(shape)]
        type_ = Tensor("", tuple(shape)).type
        name = self.e.parameter(array, type_)
        for i in dynamic:
            index = self.e.scalar(i, "index")
            shape[i].name = self.e.emit(f"tensor.dim {name}, {index} : {type_}")
        return Known(Tensor(name, tuple(shape)), array)

    def weight(self, shape):
        array = self.whole(shape)
        return Known(self.e.weight(array), array)

    def word(self, extent):
        if not is_dynamic(extent):
            return self.e.scalar(extent, "i64")
        return self.e.emit(f"arith.index_cast {extent.name} : index to i64")

    def product(self, factors):
        if not any(map(is_dynamic, factors)):
            return math.prod(factors)
        word = self.word(factors[0])
        for factor in factors[1:]:
            word = self.e.emit(f"arith.muli {word}, {self.word(factor)} : i64")
        index = self.e.emit(f"arith.index_cast {word} : i64 to index")
        return Dynamic.of(math.prod(factors), index)

    def reshape(self, x, shape):
        sizes = f"tensor<{len(shape)}xi64>"
        words = ", ".join(map(self.word, shape))
        operand = self.e.emit(f"tensor.from_elements {words} : {sizes}")
        out = Tensor("", tuple(shape))
        types = f"({x.tensor.type}, {sizes}) -> {out.type}"
        op = f"tensor.reshape {x.tensor.name}({operand}) : {types}"
        return Known(self.e.like([out], op)[0], x.array.reshape(shape))

    def transpose(self, x, order):
        return Known(self.e.transpose(x.tensor, order), x.array.transpose(order))

    def slice(self, x, axis, start, size):
        shape = (*x.shape[:axis], size, *x.shape[axis + 1 :])
        starts = [start if i == axis else 0 for i in range(len(shape))]
        out = Tensor("", shape)
        window = f"{starts} {listed(shape)} {[1] * len(shape)}"
        op = f"tensor.extract_slice {x.tensor.name}{window}"
        part = self.e.like([out], f"{op} : {x.tensor.type} to {out.type}")[0]
        return Known(part, x.array.take(range(start, start + size), axis))

    def binary(self, name, x, y):
        if not isinstance(y, Known):
            y = Known(y, x.array.dtype.type(y))
        function = {"addf": np.add, "mulf": np.multiply, "maximumf": np.maximum}[name]
        tensor = self.e.op(f"arith.{name}", x.tensor, y.tensor)
        return Known(tensor, function(x.array, y.array))

    def halved(self, x):
        tensor = self.e.cast("arith.truncf", x.tensor, "f16")
        return Known(tensor, x.array.astype(np.float16))

    def add_position(self, x, axis):
        body = f"""%i = linalg.index {axis} : index;
            %j = arith.index_cast %i : index to i32; %k = arith.sitofp %j : i32 to f32;
            %r = arith.addf %a, %k : f32; %r : f32"""
        positions = np.indices(x.array.shape, np.float32)[axis]
        return Known(self.e.map(body, x.tensor), x.array + positions)

    def sum(self, x, axis):
        shape = x.shape[:axis] + x.shape[axis + 1 :]
        loops = [f"d{i}" for i in range(len(x.shape))]
        maps = [", ".join(loops), ", ".join(loops[:axis] + loops[axis + 1 :])]
        tensor = self.e.generic(
            self.e.loops(maps, len(loops), [axis]),
            [x.tensor],
            [self.e.fill(shape, 0)],
            "%r = arith.addf %a, %b : f32; %r : f32",
        )[0]
        return Known(tensor, x.array.sum(axis))

    def times(self, x, y):
        zeros = self.e.fill((x.shape[0], y.shape[1]), 0)
        tensor = self.e.named("matmul", [x.tensor, y.tensor], zeros)
        return Known(tensor, x.array @ y.array)

    def linear(self, x, width, bias=True):
        """As torch-mlir writes it: on rows, with the weight transposed."""
        rows = self.product(x.shape[:-1])
        weight = self.transpose(self.weight((width, x.shape[-1])), [1, 0])
        y = self.times(self.reshape(x, (rows, x.shape[-1])), weight)
        if bias:
            y = self.binary("addf", y, self.weight((width,)))
        return self.reshape(y, (*x.shape[:-1], width))

    def finish(self, *results):
        wants = [exactly(x.array) for x in results]
        return self.e.finish([x.tensor for x in results], wants)

    def regroup(self, x):
        """Cuts static extents into primes in any order, and joins runs of them."""
        factors = []
        for extent in x.shape:
            primes = [extent] if is_dynamic(extent) else prime_factors(extent)
            factors += self.random.sample(primes, len(primes))
        cuts = sorted(self.random.choices(range(len(factors) + 1), k=3))
        cuts = [0, *cuts[: self.random.randint(1, 3)], len(factors)]
        runs = [factors[i:j] for i, j in itertools.pairwise(cuts)]
        return self.reshape(x, [self.product(run) for run in runs])

    def step(self, x):
        rank, pick = len(x.shape), self.random.choice
        axis = self.random.randrange(rank)
        kind = pick(STEPS)
        last_is_static = not is_dynamic(x.shape[-1])
        if kind == "transpose":
            return self.transpose(x, self.random.sample(range(rank), rank))
        if kind == "slice" and not is_dynamic(x.shape[axis]):
            size = max(1, x.shape[axis] // pick([2, 3]))
            return self.slice(x, axis, pick([0, x.shape[axis] - size]), size)
        if kind == "bias" and last_is_static:
            return self.binary("addf", x, self.weight(x.shape[-1:]))
        if kind == "position":
            return self.add_position(x, axis)
        if kind == "sum" and rank > 1:
            return self.sum(x, axis)
        if kind == "linear" and rank > 1 and last_is_static:
            return self.linear(x, pick([4, 6, 24]))
        if kind == "residual":
            other = self.binary("maximumf", self.regroup(x), 0)
            return self.binary("addf", x, self.reshape(other, x.shape))
        return self.binary("mulf", self.regroup(x), pick([1, -1, 2]))


def prime_factors(n):
    for prime in range(2, n + 1):
        if n % prime == 0:
            return [prime, *prime_factors(n // prime)]
    return []


def random_chain(seed):
    p = Program(f"chain{seed}", seed)
    x = p.argument((2, 3, 4, 6), p.random.choice([(), (), (0,), (0, 1), (1, 3)]))
    made = []
    for _ in range(7):
        x = p.step(x)
        made.append(x)
    return p.finish(x, *p.random.sample(made[:-1], p.random.choice([0, 0, 1])))


def feed_forward(name, dynamic, batch=2):
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic)
    hidden = p.binary("maximumf", p.linear(x, 24), 0)
    return p.finish(p.binary("addf", p.linear(hidden, 8), x))


def projections(name, dynamic, batch=2):
    """Three products that differ in bias and scale, each read by heads."""
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic)

    def heads(y, order):
        return p.transpose(p.reshape(y, (*y.shape[:2], 3, 4)), order)

    q = p.binary("mulf", heads(p.linear(x, 12), [0, 2, 1, 3]), 2)
    k = p.binary("mulf", heads(p.linear(x, 12, bias=False), [0, 2, 3, 1]), -3)
    v = heads(p.linear(x, 12), [0, 2, 1, 3])
    return p.finish(p.sum(q, 3), p.sum(k, 2), p.sum(v, 3))


def plain_projections(name, dynamic, batch=2):
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic)
    return p.finish(*(p.sum(p.linear(x, 12, bias=False), 2) for _ in range(2)))


def rounded_projections(name, dynamic, batch=2):
    """The scales make the roundings matter. The last product has none."""
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic)
    q = p.halved(p.binary("mulf", p.linear(x, 12), 1025))
    k = p.binary("mulf", p.halved(p.linear(x, 12, bias=False)), 1025)
    v = p.binary("mulf", p.linear(x, 12), 1025)
    return p.finish(q, k, v)


def gated(name, dynamic, batch=2):
    """Merging these would leave the activation a kernel of its own."""
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic)
    gate = p.binary("maximumf", p.linear(x, 12), 0)
    return p.finish(p.binary("mulf", gate, p.linear(x, 12)))


def thirds(name, dynamic, batch=2):
    p = Program(name)
    y = p.linear(p.argument((batch, 5, 8), dynamic), 36)
    parts = [p.reshape(p.slice(y, 2, i, 12), (*y.shape[:2], 3, 4)) for i in (0, 12, 24)]
    return p.finish(p.binary("addf", p.binary("mulf", *parts[:2]), parts[2]))


def last_token(name, dynamic, batch=2):
    p = Program(name)
    x = p.argument((batch, 5, 8), dynamic[:1])
    y = p.binary("addf", p.linear(p.add_position(p.linear(x, 24), 1), 8), x)
    return p.finish(p.slice(y, 1, 4, 1))


HEROES = {
    last_token: ["contract", "contract"],
    feed_forward: ["contract", "contract"],
    projections: ["contract", "rows", "rows", "rows"],
    plain_projections: ["contract", "rows", "rows"],
    rounded_projections: ["contract", "none", "none", "contract"],
    gated: ["contract", "contract"],
    thirds: ["contract", "none"],
}
LAYERS = {
    f"{build.__name__}{len(dynamic)}": (build, dynamic)
    for build in HEROES
    for dynamic in [(), (0, 1)]
}


def layers(batch=2):
    return [build(name, dynamic, batch) for name, (build, dynamic) in LAYERS.items()]


@pytest.mark.parametrize(("target", "chains"), [("cpu", 24), ("sim:sm_80", 6)])
def test_values(target, chains, tmp_path):
    cases = layers() + [random_chain(FIRST_SEED + i) for i in range(chains)]
    module = compile_program(module_text(cases), tmp_path, target)
    context = Context(module.path, Device(device_of(target)))
    cases += [x for x in layers(1) + layers(0) if LAYERS[x.name][1]]
    faults = [(x.name, x.mismatch(context.run(x.name, *x.inputs))) for x in cases]
    assert [each for each in faults if each[1]] == []


def sums_as_outs():
    """Each bias is added to its product in that product's own tensor."""
    p = Program("sums_as_outs")
    x = p.argument((5, 8), [0])
    results = []
    for _ in range(2):
        y, bias = p.times(x, p.weight((8, 12))), p.weight((12,))
        body = "%r = arith.addf %a, %b : f32; %r : f32"
        tensor = p.e.map(body, bias.tensor, out=y.tensor)
        results.append(Known(tensor, y.array + bias.array))
    return p.finish(*results)


def weights_shaped_by_a_call():
    p = Program("weights_shaped_by_a_call")
    x, other = p.argument((5, 8)), p.argument((8,), [0])
    results = []
    for _ in range(2):
        w = p.reshape(p.weight((96,)), (*other.shape, 12))
        fixed = Tensor("", (8, 12))
        cast = f"tensor.cast {w.tensor.name} : {w.tensor.type} to {fixed.type}"
        results.append(p.times(x, Known(p.e.like([fixed], cast)[0], w.array)))
    return p.finish(*results)


def weights_of_the_highest_rank():
    p = Program("weights_of_the_highest_rank")
    x, zeros = p.argument((5, 8)), p.e.fill((5, 12), 0)
    loops = p.e.loops(["d0, d2", "0, " * 14 + "d2, d1", "d0, d1"], 3, [2])
    body = "%p = arith.mulf %a, %b : f32; %r = arith.addf %c, %p : f32; %r : f32"
    results = []
    for _ in range(2):
        w = p.weight((1,) * 14 + (8, 12))
        (y,) = p.e.generic(loops, [x.tensor, w.tensor], [zeros], body)
        results.append(Known(y, x.array @ w.array.squeeze()))
    return p.finish(*results)


def wrapped_extent():
    p = Program("wrapped_extent")
    (five,), large = p.argument((5,), [0]).shape, p.e.scalar(1 << 62, "index")
    wrapped = p.e.emit(f"arith.muli {five.name}, {large} : index")
    one = Dynamic.of(1, p.e.emit(f"arith.divsi {wrapped}, {large} : index"))
    return p.finish(Known(p.e.fill((one,), 1), np.ones(1, np.float32)))


def test_near_misses(tmp_path):
    cases = [sums_as_outs(), weights_shaped_by_a_call(), wrapped_extent()]
    cases.append(weights_of_the_highest_rank())
    module = compile_program(module_text(cases), tmp_path)
    context = Context(module.path, Device("cpu"))
    assert [x.mismatch(context.run(x.name, *x.inputs)) for x in cases] == [""] * 4


def test_every_pass_leaves_valid_ir(tmp_path):
    source = tmp_path / "chains.mlir"
    chains = [random_chain(FIRST_SEED + i) for i in range(100)]
    source.write_text(module_text(layers() + chains))
    dump = call("tc-compile", source, "--emit=linalg").stdout
    source.write_text(dump)
    passes = ["--tc-set-target=target=cpu", "--tc-graph"]
    assert 'tc.stage = "kernels"' in call("tc-opt", source, *passes).stdout


def test_no_kernel_only_moves_data(tmp_path):
    source = tmp_path / "layers.mlir"
    source.write_text(module_text(layers()))
    functions = call("tc-compile", source, "--emit=kernels").stdout.split("func.func @")
    got = {
        text.split("(")[0]: re.findall(r'hero "(\w+)"(?!.*tc.prepare)', text)
        for text in functions[1:]
    }
    assert got == {name: HEROES[build] for name, (build, _) in LAYERS.items()}


def test_a_wrong_extent_is_still_reported(tmp_path):
    p = Program("main")
    x, other = p.argument((2, 3, 4), (0, 1)), p.argument((2, 3), (0, 1))
    y = p.reshape(p.linear(x, 6), (*other.shape, 6))
    case = p.finish(p.binary("maximumf", y, 0))
    module = compile_program(module_text([case]), tmp_path, "cpu")
    context = Context(module.path, Device("cpu"))
    swapped = context.run("main", x.array, other.array.T.copy())[0]
    assert swapped.tolist() == np.maximum(y.array, 0).reshape(3, 2, 6).tolist()
    with pytest.raises(CallError, match="expected 36 elements"):
        context.run("main", x.array, np.zeros((3, 3), np.float32))

"""Reductions, softmax and norms: every combiner, direction and way to share a row."""

import dataclasses
import functools
import json
import re
from collections.abc import Callable

import numpy as np
import pytest

from tctest import row_kinds
from tctest.builder import module_text
from tctest.exporter import Exporter
from tctest.in_process import Context, Device
from tctest.kinds import KINDS
from tctest.row_kinds import UNIT, exactly, normalize, normalized, within
from tctest.tensors import DTYPES, TensorType
from tctest.tools import call, compile_program, device_of

NAN, INF = np.nan, np.inf


def whole(shape, element="f32", low=-9, high=10):
    values = np.random.default_rng([2, *shape]).integers(low, high, shape)
    return np.asarray(values).astype(DTYPES[element])


def specials(shape, element="f32"):
    """Ties everywhere. Rows 1 to 7 have NaNs, infinities, or zeros of both signs."""
    x = whole(shape, element)
    x[1, 0] = x[2, shape[1] // 2] = x[2, -1] = NAN
    x[3], x[4], x[5] = -NAN, -INF, INF
    x[6], x[7] = -0.0, 0.0
    x[6, -2], x[7, -2] = 0.0, -0.0
    return x


@dataclasses.dataclass(frozen=True)
class Body:
    """Of the term %a, and what is held: %b, and for an argmax its index %c."""

    text: str
    step: Callable
    indexed: bool = False


def op(name, step):
    return Body(f"%r = {name} %b, %a : T; %r : T", step)


def picks(condition, wins, value="arith.select %p, %a, %b", keep=None):
    text = f"""{condition}; %j = linalg.index AXIS : index;
        %k = arith.index_cast %j : index to i64; %m = {value} : T;
        %w = arith.select %p, %k, %c : i64; %m, %w : T, i64"""

    def step(a, b, c, k):
        p = wins(a, b)
        return keep(a, b) if keep else np.where(p, a, b), np.where(p, k, c)

    return Body(text, step, indexed=True)


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def unsigned(x):
    return x.view(f"u{x.itemsize}")


SUM = op("arith.addf", np.add)
MAXIMUM = op("arith.maximumf", maximum)
TORCH_ARGMAX = picks(
    "%p = arith.cmpf ogt, %a, %b : T", np.greater, "arith.maximumf %a, %b", maximum
)
NUMPY_ARGMAX = picks(
    """%g = arith.cmpf ogt, %a, %b : T; %n = arith.cmpf une, %a, %a : T;
    %o = arith.cmpf oeq, %b, %b : T; %f = arith.andi %n, %o : i1;
    %p = arith.ori %g, %f : i1""",
    lambda a, b: (a > b) | (np.isnan(a) & ~np.isnan(b)),
)
LAST_ARGMIN = picks("%p = arith.cmpf uge, %b, %a : T", lambda a, b: ~(b < a))


def reduction(f, body, x, axis, start, dynamic=False):
    """The reference takes the terms in order. Zeros show their signs as 1 / x."""
    element = TensorType.of(x).element
    terms = np.moveaxis(x, axis, 0)
    held = [np.broadcast_to(start, terms.shape[1:]).astype(x.dtype)]
    if body.indexed:
        held.append(np.full(terms.shape[1:], -7))
    ins, *outs = (f.argument(each, dynamic) for each in (x, *held))
    with np.errstate(all="ignore"):
        for k, a in enumerate(terms):
            held = body.step(a, *held, k) if body.indexed else [body.step(a, *held)]
        held = list(map(np.asarray, held))
        loops = [f"d{i}" for i in range(x.ndim)]
        kept = ", ".join(loops[:axis] + loops[axis + 1 :])
        maps = f.loops([", ".join(loops), *[kept] * len(outs)], x.ndim, [axis])
        text = body.text.replace("AXIS", str(axis)).replace("T", element)
        results = f.generic(maps, [ins], outs, text)
        if element == "f32" and body is not SUM:
            inverse = f"%r = arith.divf {f.scalar(1)}, %a : f32; %r : f32"
            results.append(f.map(inverse, results[0]))
            held.append(1 / held[0])
    return f.finish(results, [exactly(np.asarray(each)) for each in held])


def dots(f, shape):
    x, y = whole(shape), whole(shape[::-1]).T.copy()
    left, right = f.argument(x), f.argument(y)
    results = [f.sum(f.op("arith.mulf", left, each), 1) for each in (left, right)]
    wants = [exactly((x * each).sum(1, keepdims=True)) for each in (x, y)]
    return f.finish(results, wants)


def softmax(f, shape, axis, dynamic=False, logarithm=False):
    """One row is masked in part, one wholly, and one has an infinity."""
    x = whole(shape)
    if x.size > 8:
        rows = np.moveaxis(x, axis, -1).reshape(-1, shape[axis])
        rows[0, :-1], rows[1], rows[2, 1] = -INF, -INF, INF
    given = f.argument(x, dynamic)
    kept = tuple(1 if i == axis else n for i, n in enumerate(given.shape))
    loops = [f"d{i}" for i in range(x.ndim)]
    maps = [", ".join(loops), ", ".join([*loops[:axis], "0", *loops[axis + 1 :]])]

    def fold(terms, name, start):
        body = f"%r = {name} %a, %b : f32; %r : f32"
        out = [f.fill(kept, start)]
        return f.generic(f.loops(maps, x.ndim, [axis]), [terms], out, body)[0]

    def combine(name, wide, narrow):
        body = f"%r = {name} %a, %b : f32; %r : f32"
        each = f.loops([*maps, maps[0]], x.ndim)
        return f.generic(each, [wide, narrow], [f.empty(wide.shape)], body)[0]

    shifted = combine("arith.subf", given, fold(given, "arith.maximumf", -INF))
    powers = f.op("math.exp", shifted)
    sums = fold(powers, "arith.addf", 0)
    with np.errstate(all="ignore"):
        gaps = x - x.max(axis, keepdims=True, initial=-INF).astype(np.float64)
        total = np.exp(gaps).sum(axis, keepdims=True)
        exact = gaps - np.log(total) if logarithm else np.exp(gaps) / total
    error = (shape[axis] + 8) * UNIT
    if logarithm:
        result = combine("arith.subf", shifted, f.op("math.log", sums))
        want = within(exact, error * (1 + np.abs(np.nan_to_num(exact))))
    else:
        result = combine("arith.divf", powers, sums)
        want = within(exact, error * exact)
    return f.finish([result, sums], [want, within(total, error * total)])


def norm(f, shape, axes):
    """Far from zero, where a sum of squares less a squared sum would fail."""
    x = whole(shape) + 1000
    one, zero = np.ones(1), np.zeros(1)
    result = normalize(f, f.argument(x), *axes)
    return f.finish([result], [normalized(x, axes, one, zero)])


def rms_norm(f, shape):
    x = whole(shape)
    given = f.argument(x)
    scale = f.op("math.rsqrt", f.mean(f.op("arith.mulf", given, given), 1))
    exact = x / np.sqrt(np.square(x, dtype=np.float64).mean(1, keepdims=True))
    want = within(exact, 8 * UNIT * np.abs(exact))
    return f.finish([f.op("arith.mulf", given, scale)], [want])


STARTS = np.array([0, 0, 0, 0, -INF, 3, -1, -1, NAN, 9, 100], np.float32)
FLOATS, COLUMNS = specials((11, 37)), specials((11, 37)).T.copy()
BYTES = whole((5, 70), "i8", -128, 128)
SIGNS = np.where(whole((3, 21)) > 0, 2, -0.5).astype(np.float32)
# Each is one kernel.
FUSED = {
    "sum": (reduction, SUM, whole((11, 49)), 1, 5),
    "sum_of_pairs": (reduction, SUM, whole((37, 2)), 1, 5),
    "sum_of_middle": (reduction, SUM, whole((3, 23, 35), "f64"), 1, 5),
    "sum_of_halves": (reduction, SUM, whole((3, 72), "f16"), 1, 5),
    "difference": (reduction, op("arith.subf", lambda a, b: b - a), SIGNS, 1, 5),
    "product": (reduction, op("arith.mulf", np.multiply), SIGNS, 1, 3),
    "maximum": (reduction, MAXIMUM, FLOATS, 1, STARTS),
    "minimum": (
        reduction,
        op("arith.minimumf", lambda a, b: -maximum(-a, -b)),
        COLUMNS,
        0,
        -STARTS,
    ),
    "maxnum": (
        reduction,
        op("arith.maxnumf", np.fmax),
        specials((8, 9), "f16"),
        1,
        NAN,
    ),
    "minnum": (
        reduction,
        op("arith.minnumf", np.fmin),
        specials((8, 9), "f64"),
        1,
        NAN,
    ),
    "minsi": (reduction, op("arith.minsi", np.minimum), BYTES, 1, 0),
    "maxui": (
        reduction,
        op("arith.maxui", lambda a, b: np.where(unsigned(a) > unsigned(b), a, b)),
        BYTES,
        0,
        3,
    ),
    "xor": (reduction, op("arith.xori", np.bitwise_xor), whole((3, 99), "i64"), 1, 5),
    "all": (reduction, op("arith.andi", np.logical_and), whole((9, 13), "i1"), 1, 1),
    "torch_argmax": (reduction, TORCH_ARGMAX, FLOATS, 1, STARTS),
    "numpy_argmax": (reduction, NUMPY_ARGMAX, COLUMNS, 0, STARTS),
    "last_argmin": (reduction, LAST_ARGMIN, specials((11, 1100)), 1, STARTS),
    "unsigned_argmin": (
        reduction,
        picks(
            "%p = arith.cmpi ult, %a, %b : T", lambda a, b: unsigned(a) < unsigned(b)
        ),
        BYTES,
        1,
        -1,
    ),
    "dynamic_argmax": (reduction, TORCH_ARGMAX, FLOATS, 1, STARTS, True),
    "dots": (dots, (9, 20)),
    "softmax": (softmax, (9, 49), 1),
    "softmax_of_columns": (softmax, (21, 19), 0),
    "log_softmax": (softmax, (3, 1028), 1, False, True),
    "long_softmax": (softmax, (4, 17001), 1),
    "layer_norm": (row_kinds.layer_norm, (3, 300)),
    "rms_norm": (rms_norm, (5, 40)),
    "long_norm": (norm, (1, 270001), (1,)),
    "batch_norm": (norm, (3, 5, 14), (0, 2)),
    "channel_norm": (norm, (2, 30, 13), (1,)),
    "group_norm": (KINDS["group_norm"].build, (2, 12, 5, 6)),
}
# Each is cut into parts, which a second kernel combines.
SPLIT = {
    "full_sum": (reduction, SUM, whole((140001,)), 0, 5),
    "column_maxima": (reduction, MAXIMUM, specials((11, 13001)).T.copy(), 0, STARTS),
    "dynamic_column_sums": (reduction, SUM, whole((70, 11)), 0, 5, True),
}
# The order of the terms matters to each.
ORDERED = {
    "alternating": (
        reduction,
        Body("%r = arith.subf %a, %b : T; %r : T", np.subtract),
        whole((3, 20), "f64"),
        1,
        5,
    ),
    "clamped_sum": (
        reduction,
        Body(
            "%s = arith.addi %a, %b : T; %r = arith.maxsi %s, %a : T; %r : T",
            lambda a, b: np.maximum(a + b, a),
        ),
        whole((3, 20), "i32"),
        1,
        0,
    ),
    "last_rise": (
        reduction,
        picks(
            "%p = arith.cmpf ogt, %a, %b : T",
            np.greater,
            "arith.minimumf %a, %b",
            np.minimum,
        ),
        whole((3, 20), "f64"),
        1,
        0,
    ),
}
# Each is compiled once, and called with every shape.
SHAPES = [(9, 49), (3, 1300), (4, 3), (1, 1), (0, 5), (5, 0), (16, 32)]
DYNAMIC = {
    "any_softmax": lambda f, shape: softmax(f, shape, 1, True),
    "any_softmax_of_columns": lambda f, shape: softmax(f, shape[::-1], 0, True),
    "any_sum": lambda f, shape: reduction(f, SUM, whole(shape), 1, 5, True),
}


@functools.cache
def case(name):
    build, *arguments = (FUSED | SPLIT | ORDERED)[name]
    return build(Exporter(name), *arguments)


def program():
    cases = [case(name) for name in FUSED | SPLIT | ORDERED]
    return module_text(cases + [x(Exporter(k), SHAPES[0]) for k, x in DYNAMIC.items()])


@pytest.mark.parametrize("target", ["cpu", "cpu -O0", "sim:sm_80", "sim:gfx942"])
def test_values(target, tmp_path):
    name, *flags = target.split()
    module = compile_program(program(), tmp_path, name, flags)
    context = Context(module.path, Device(device_of(name)))
    calls = {name: case(name) for name in FUSED | SPLIT | ORDERED}
    for name, build in DYNAMIC.items():
        calls |= {(name, shape): build(Exporter(name), shape) for shape in SHAPES}
    faults = {k: x.mismatch(context.run(x.name, *x.inputs)) for k, x in calls.items()}
    assert {key: fault for key, fault in faults.items() if fault} == {}


def kernels_of(cases, target, folder):
    """The heroes of each function's kernels."""
    source = folder / "rows.mlir"
    source.write_text(module_text(cases))
    dump = call("tc-compile", source, f"--target={target}", "--emit=kernels").stdout
    functions = dump.split("func.func @")[1:]
    return {x.split("(")[0]: re.findall(r' hero "(\w+)"', x) for x in functions}


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80"])
def test_kernel_counts(target, tmp_path):
    want = {name: ["rows"] for name in FUSED}
    want |= {name: ["rows", "rows"] for name in SPLIT}
    want |= {name: ["reduce"] for name in ORDERED}
    assert kernels_of(list(map(case, want)), target, tmp_path) == want


@pytest.mark.parametrize("target", ["sim:sm_80", "sim:gfx942"])
def test_rows_too_long_for_registers_are_read_twice(target, tmp_path, monkeypatch):
    shapes = {"softmax": (2, 20000), "group_norm": (1, 8, 96, 96)}
    cases = [KINDS[name].case(shape) for name, shape in shapes.items()]
    module = compile_program(module_text(cases), tmp_path, target)
    context = Context(module.path, Device("sim"))
    for each in cases:
        counters = tmp_path / f"{each.name}.jsonl"
        monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
        assert each.mismatch(context.run(each.name, *each.inputs)) == ""
        (launch,) = map(json.loads, counters.read_text().splitlines())
        # A thread reads each weight once for its vector of four elements.
        reads = 2 + len(each.weights) / 4
        assert launch["global_bytes_read"] == reads * each.inputs[0].nbytes
        assert launch["uncoalesced_requests"] == 0


def test_large_results_are_streamed(tmp_path):
    large = row_kinds.layer_norm(Exporter("large"), (3100, 1024))
    module = compile_program(module_text([large]), tmp_path, "cpu")
    context = Context(module.path, Device("cpu", threads=2))
    assert large.mismatch(context.run("large", *large.inputs)) == ""


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
def test_gpu_code_assembles(target, tmp_path):
    names = ["maxnum", "all", "dynamic_argmax", "long_softmax", "group_norm", "minsi"]
    module = compile_program(module_text(list(map(case, names))), tmp_path, target)
    assert module.path.read_bytes().count(b"\x7fELF") > 1

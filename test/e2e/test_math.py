"""Every math op against a more precise reference. See docs/numerics.md."""

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable

import ml_dtypes
import mpmath
import numpy as np
import pytest

from tctest.reference import documented_ulps
from tctest.tensors import DTYPES, TensorType
from tctest.tools import compile_program, device_of

CPU_SAMPLES = int(os.environ.get("TC_MATH_SAMPLES", "4000"))
OTHER_SAMPLES = 400
FLOATS = ["f32", "f64", "f16", "bf16"]
INTEGERS = ["i8", "i32", "i64"]
# Rounding an f32 result, plus that result's own error.
HALF_BOUND = 0.501
WIDE = np.longdouble

pytestmark = pytest.mark.skipif(
    np.finfo(WIDE).nmant < 63, reason="needs a long double wider than f64"
)


def refined(rough, precise):
    """mpmath has no signed zeros, so `rough` decides the special cases."""

    def reference(*operands):
        want = rough(*operands)
        ordinary = np.isfinite(operands).all(axis=0) & (want != 0)
        with mpmath.workprec(128):
            for i in np.flatnonzero(ordinary):
                fraction, power = mpmath.frexp(
                    precise(*(float(x[i]) for x in operands))
                )
                high = float(fraction)
                want[i] = np.ldexp(WIDE(high) + float(fraction - high), power)
        return want

    return reference


def from_math(function):
    return lambda x: np.array([function(float(each)) for each in x], WIDE)


def round_half_away(x):
    return np.copysign(np.floor(np.abs(x) + 0.5), x)


def fused_multiply_add(x, y, z):
    return mpmath.fmul(x, y, exact=True) + z


def maximum(x, y):
    """With +0 above -0."""
    return np.where((x == 0) & (y == 0), x + y, np.maximum(x, y))


def minimum(x, y):
    return -maximum(-x, -y)


NAMED_AS_IN_NUMPY = """acos acosh asin asinh atan atanh cbrt ceil cos cosh exp exp2
    expm1 floor log log10 log1p log2 sin sinh sqrt tan tanh trunc"""
# Each op's reference, and the number of its operands.
FLOAT_OPS = {
    **{name: (getattr(np, name), 1) for name in NAMED_AS_IN_NUMPY.split()},
    "absf": (np.abs, 1),
    "atan2": (np.atan2, 2),
    "clampf": (lambda x, low, high: maximum(minimum(x, high), low), 3),
    "copysign": (np.copysign, 2),
    "erf": (refined(from_math(math.erf), mpmath.erf), 1),
    "erfc": (refined(from_math(math.erfc), lambda x: mpmath.erfc(max(x, -9))), 1),
    "fma": (refined(lambda x, y, z: x * y + z, fused_multiply_add), 3),
    "fpowi": (np.power, 2),
    "maximumf": (maximum, 2),
    "minimumf": (minimum, 2),
    "powf": (np.power, 2),
    "remf": (np.fmod, 2),
    "round": (round_half_away, 1),
    "roundeven": (np.rint, 1),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 1),
}


def ulp_bound(op, element):
    bound = documented_ulps()[op]
    return min(bound, HALF_BOUND) if DTYPES[element].itemsize == 2 else bound


def ulp_errors(got, want):
    """Infinite where a sign, a NaN, or an exact zero or infinity is missed."""
    info = ml_dtypes.finfo(got.dtype)
    got = widen(got)
    overflow = np.ldexp(WIDE(1), info.maxexp)
    near_got, near_want = (np.clip(x, -overflow, overflow) for x in (got, want))
    binade = np.clip(np.frexp(near_want)[1] - 1, info.minexp, info.maxexp - 1)
    errors = np.ldexp(np.abs(near_got - near_want), info.nmant - binade)
    wrong = np.isnan(got) | (np.signbit(got) != np.signbit(want))
    wrong |= ((want == 0) | np.isinf(want)) & (got != want)
    errors = np.where(wrong, np.inf, errors)
    return np.where(np.isnan(want), np.where(np.isnan(got), 0, np.inf), errors)


def widen(x):
    return (x if x.dtype.kind in "iu" else x.astype(np.float64)).astype(WIDE)


def narrow(x, dtype):
    return np.asarray(x, np.float64).astype(dtype)


def bits_type(dtype):
    return np.dtype(f"u{dtype.itemsize}")


def random_bits(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype)


def special_values(dtype):
    info = ml_dtypes.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, info.max]
    values = narrow([0, 0.5, 1, 2, 3, 2.5, *limits, np.inf, np.nan], dtype)
    return np.concatenate([values, -values])


def edge_values(dtype):
    """Where results overflow, underflow or cancel, and where methods change."""
    info = ml_dtypes.finfo(dtype)
    powers = np.array([info.maxexp, info.maxexp + 1, info.minexp, info.nmant + 1])
    powers = np.append(powers, info.minexp - info.nmant - np.arange(2))
    # The f32 and the f64 that come closest to a multiple of pi/2.
    hardest_angles = [16367173 * 2.0**72, 6381956970095103 * 2.0**797]
    edges = [
        *special_values(dtype)[1:9],
        *np.abs(powers),
        *np.abs(powers) * math.log(2),
        *np.arange(1, 9) * math.pi / 4,
        *2.0 ** (info.nmant + np.array([-6, -1, 0, 1])),
        *hardest_angles,
        math.sqrt(0.5),
        math.sqrt(2),
    ]
    bits = narrow(edges, dtype).view(bits_type(dtype))
    values = np.concatenate([bits - 1, bits, bits + 1]).view(dtype)
    return np.concatenate([values, -values])


def samples(rng, dtype, count):
    """Any bits; moderate magnitudes; around 0 and 1; the range of exp; angles."""
    info = ml_dtypes.finfo(dtype)
    part = count // 8
    signs = rng.choice([-1, 1], part)
    spreads = [
        signs * 2 ** rng.uniform(-12, info.nmant + 4, part),
        rng.uniform(-1, 1, part),
        rng.uniform(-4, 4, part),
        rng.uniform(-30, 30, part),
        1 + signs * 2 ** rng.uniform(-info.nmant, 0, part),
        rng.uniform(-1, 1, part) * (info.maxexp + info.nmant),
        np.rint(2 ** rng.uniform(0, info.nmant, part)) * (math.pi / 2),
    ]
    parts = [random_bits(rng, dtype, part), *(narrow(x, dtype) for x in spreads)]
    return rng.permutation(np.concatenate(parts))


def powers_in_range(rng, x):
    """Exponents that spread |x|^y over all that the type can hold."""
    info = ml_dtypes.finfo(x.dtype)
    binades = rng.uniform(info.minexp - info.nmant, info.maxexp, x.size)
    return binades / np.log2(np.abs(x.astype(np.float64)))


def float_inputs(op, dtype, count):
    rng = np.random.default_rng(1)
    arity = FLOAT_OPS[op][1]
    specials = special_values(dtype)
    if arity == 1:
        return [
            np.concatenate([specials, edge_values(dtype), samples(rng, dtype, count)])
        ]
    if arity == 3:
        specials = narrow([0, -0.0, 1, -1, 3, np.inf, -np.inf, np.nan], dtype)
    grid = np.meshgrid(*[specials] * arity)
    operands = [samples(rng, dtype, count) for _ in range(arity)]
    if op in ("powf", "fpowi"):
        operands[1][::2] = narrow(powers_in_range(rng, operands[0][::2]), dtype)
    operands = [np.append(g, x) for g, x in zip(grid, operands, strict=True)]
    if op == "fma":
        # A product that is a tie, which only the addend breaks.
        info = ml_dtypes.finfo(dtype)
        tie = [1.5, 1 + 3 * float(info.eps), float(info.smallest_subnormal)]
        operands = list(map(np.append, operands, narrow(tie, dtype)))
    if op == "fpowi":
        n = np.nan_to_num(operands[1].astype(np.float64)).clip(-(2**31), 2**31 - 2)
        operands[1] = n.astype(np.int32) + rng.integers(0, 2, n.size, np.int32)
    return operands


@dataclasses.dataclass
class Kernel:
    """`body` computes %y from %x0, %x1 ...; `errors` judges each element of it."""

    name: str
    body: str
    inputs: list[np.ndarray]
    result: str
    errors: Callable[[np.ndarray], np.ndarray]
    bound: float = 0

    @property
    def text(self):
        elements = [TensorType.of(x).element for x in self.inputs]
        size = self.inputs[0].size
        tensors = [f"tensor<{size}x{element}>" for element in elements]
        out = f"tensor<{size}x{self.result}>"
        names = [f"%in{i}" for i in range(len(tensors))]
        arguments = ", ".join(map("{}: {}".format, names, tensors))
        scalars = "".join(f"%x{i}: {element}, " for i, element in enumerate(elements))
        maps = ", ".join(["affine_map<(i) -> (i)>"] * (len(tensors) + 1))
        return f"""
func.func @{self.name}({arguments}) -> {out} {{
  %empty = tensor.empty() : {out}
  %out = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
      ins({", ".join(names)} : {", ".join(tensors)}) outs(%empty : {out}) {{
  ^bb0({scalars}%unused: {self.result}):
    {self.body}
    linalg.yield %y : {self.result}
  }} -> {out}
  return %out : {out}
}}"""


def applied(op, inputs):
    dialect = "math" if op not in ARITH_OPS else "arith"
    types = [TensorType.of(x).element for x in inputs]
    operands = ", ".join(f"%x{i}" for i in range(len(inputs)))
    if op == "clampf":
        operands = "%x0 to [%x1, %x2]"
    signature = ", ".join(types if op == "fpowi" else types[:1])
    return f"%y = {dialect}.{op} {operands} : {signature}"


def float_kernel(op, element, count):
    inputs = float_inputs(op, DTYPES[element], count)

    def errors(got):
        return ulp_errors(got, FLOAT_OPS[op][0](*map(widen, inputs)))

    body = applied(op, inputs)
    return Kernel(op, body, inputs, element, errors, ulp_bound(op, element))


def exact_kernel(name, body, inputs, want):
    return Kernel(name, body, inputs, TensorType.of(want).element, lambda y: y != want)


def float_kernels(element, count):
    kernels = {op: float_kernel(op, element, count) for op in FLOAT_OPS}
    yield from kernels.values()
    yield from exact_case_kernels(element)
    for op, results in {"sin": "%y, %cos", "cos": "%sin, %y"}.items():
        body = f"{results} = math.sincos %x0 : {element}"
        yield dataclasses.replace(kernels[op], name=f"{op}_of_sincos", body=body)

    (x,) = kernels["exp"].inputs
    wide = widen(x)
    for n in (2, 3, 4):
        body = f"%n = arith.constant {n}.0 : {element}\n"
        body += f"%y = math.powf %x0, %n : {element}"
        errors = functools.partial(ulp_errors, want=wide**n)
        yield Kernel(f"power{n}", body, [x], element, errors, kernels["powf"].bound)

    normal = np.abs(wide) >= float(ml_dtypes.finfo(x.dtype).smallest_normal)
    for op, want in {
        "isnan": np.isnan(wide),
        "isinf": np.isinf(wide),
        "isfinite": np.isfinite(wide),
        "isnormal": np.isfinite(wide) & normal,
    }.items():
        yield exact_kernel(op, applied(op, [x]), [x], want)


def exact_case_kernels(element):
    """Results that the type can hold, which programs truncate or compare."""
    dtype = DTYPES[element]
    info = ml_dtypes.finfo(dtype)
    grid = itertools.product(range(1, 200), range(1, 17))
    powers = [(x, n, x**n) for x, n in grid if x**n < 2 ** (info.nmant + 1)]
    x, n, power = narrow(np.transpose(powers), dtype)
    binades = np.arange(info.minexp - info.nmant, info.maxexp)
    binades, twos = narrow([binades, np.ldexp(1.0, binades)], dtype)
    for op, (*inputs, want) in {
        "powf": (x, n, power),
        "exp2": (binades, twos),
        "log2": (twos, binades),
        "log10": (power[x == 10], n[x == 10]),
        "cbrt": (power[n == 3], x[n == 3]),
    }.items():
        yield exact_kernel(f"exact_{op}", applied(op, inputs), inputs, want)


def integer_power(x, n, bits):
    return pow(x, abs(n), 2**bits) if n >= 0 or abs(x) == 1 else 0


# On Python's integers, given the type's width.
INTEGER_OPS = {
    "absi": lambda x, bits: abs(x),
    "ctlz": lambda x, bits: bits - (x % 2**bits).bit_length(),
    "cttz": lambda x, bits: (x & -x).bit_length() - 1 if x else bits,
    "ctpop": lambda x, bits: (x % 2**bits).bit_count(),
    "ipowi": integer_power,
    "ceildivsi": lambda x, y, bits: -(-x // y),
    "ceildivui": lambda x, y, bits: -(-(x % 2**bits) // (y % 2**bits)),
    "floordivsi": lambda x, y, bits: x // y,
}
ARITH_OPS = {"maximumf", "minimumf", "remf", "ceildivsi", "ceildivui", "floordivsi"}


def integer_kernels(element, count):
    rng = np.random.default_rng(1)
    dtype = DTYPES[element]
    info = np.iinfo(dtype)
    specials = np.array([info.min, info.min + 1, *range(-3, 4), info.max], dtype)
    shifts = rng.integers(0, info.bits, (2, count), dtype)
    drawn = random_bits(rng, dtype, 2 * count).reshape(2, count) >> shifts
    pairs = np.hstack([np.transpose([*itertools.product(specials, specials)]), drawn])
    for op, reference in INTEGER_OPS.items():
        operands = pairs[: reference.__code__.co_argcount - 1]
        if "div" in op:
            operands = operands[:, operands[1] != 0]
        want = [reference(*x, info.bits) % 2**info.bits for x in operands.T.tolist()]
        inputs = list(operands)
        want = np.array(want, bits_type(dtype)).view(dtype)
        yield exact_kernel(op, applied(op, inputs), inputs, want)


def kernels_for(element, count):
    with np.errstate(all="ignore"):
        make = float_kernels if element in FLOATS else integer_kernels
        return list(make(element, count))


def compile_kernels(kernels, folder, target, flags=()):
    return compile_program("".join(k.text for k in kernels), folder, target, flags)


def judge(kernel, got):
    """Prints the largest error, and describes it if it is out of bounds."""
    with np.errstate(all="ignore"):
        errors = kernel.errors(got)
    worst = np.argmax(errors)
    operands = ", ".join(repr(x[worst].item()) for x in kernel.inputs)
    line = f"{errors[worst]:.3f} ULP: {kernel.name}({operands}) = {got[worst].item()!r}"
    print(line)
    return None if errors[worst] <= kernel.bound else f"{line}, bound {kernel.bound}"


def check_results(kernels, module, target):
    run = functools.partial(module.run, device=device_of(target))
    faults = [judge(k, *run(*k.inputs, function=k.name)) for k in kernels]
    assert not any(faults), "\n".join(filter(None, faults))


@pytest.mark.parametrize("element", FLOATS + INTEGERS)
@pytest.mark.parametrize("target", ["cpu", "sim:sm_80", "sim:gfx942"])
def test_within_bounds(target, element, tmp_path):
    kernels = kernels_for(element, CPU_SAMPLES if target == "cpu" else OTHER_SAMPLES)
    check_results(kernels, compile_kernels(kernels, tmp_path, target), target)


@pytest.mark.parametrize("element", ["f32", "i8"])
def test_plain_loops_take_every_op(element, tmp_path):
    """libm's own accuracy is not tc's to promise, so only exact ops are judged."""
    kernels = kernels_for(element, OTHER_SAMPLES)
    module = compile_kernels(kernels, tmp_path, "cpu", ["-O0"])
    exact = [k for k in kernels if k.bound == 0 and not k.name.startswith("exact_")]
    check_results(exact, module, "cpu")


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
@pytest.mark.parametrize("element", ["f32", "f64", "i64"])
def test_needs_no_device_library(element, target, tmp_path):
    """ptxas and lld refuse a call to a function that the kernel's file lacks."""
    compile_kernels(kernels_for(element, OTHER_SAMPLES), tmp_path, target)

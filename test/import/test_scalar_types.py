"""Each op of arith and complex, on the types and in the forms that kernels lack."""

import re
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from tctest.exact import MODES, elementwise, program_of, run_cases
from tctest.snippets import ops_of_dialect
from tctest.tensors import EMULATED_DTYPES
from tctest.tools import compile_program

SMALL_FLOATS = {
    **{name: dtype for name, dtype in EMULATED_DTYPES.items() if name[0] == "f"},
    "f6E2M3FN": ml_dtypes.float6_e2m3fn,
    "f6E3M2FN": ml_dtypes.float6_e3m2fn,
    "f8E3M4": ml_dtypes.float8_e3m4,
    "f8E4M3": ml_dtypes.float8_e4m3,
    "f8E4M3B11FNUZ": ml_dtypes.float8_e4m3b11fnuz,
}
HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}
ROUNDINGS = ["to_nearest_even", "to_nearest_away", "toward_zero", "upward", "downward"]
POWERS = "f8E8M0FNU"
F8, F4 = SMALL_FLOATS["f8E4M3FN"], SMALL_FLOATS["f4E2M1FN"]


def width(name):
    return 19 if name == "tf32" else ml_dtypes.finfo((SMALL_FLOATS | HALVES)[name]).bits


def decode(name, codes):
    if name == "tf32":
        return (np.uint32(codes) << 13).view(np.float32).astype(np.float64)
    dtype = np.dtype((SMALL_FLOATS | HALVES)[name])
    return codes.astype(f"u{dtype.itemsize}").view(dtype).astype(np.float64)


def ladder(name):
    """The finite magnitudes, and the one that would follow them."""
    values = decode(name, np.arange(2 ** width(name)))
    steps = np.unique(np.abs(values[np.isfinite(values)]))
    after = 2 * steps[-1] - (0 if name == POWERS else steps[-2])
    return np.append(steps, after), values


@np.errstate(all="ignore")
def rounded(name, x, rounding="to_nearest_even"):
    """By search among the type's values."""
    steps, values = ladder(name)
    x = x.astype(np.float64)
    size = np.clip(np.nan_to_num(np.abs(x)), steps[0], steps[-1])
    below = np.searchsorted(steps[:-1], size, "right") - 1
    middle = (steps[below] + steps[below + 1]) / 2
    inexact = size > steps[below]
    is_odd = (below % 2 == 1) | (name == POWERS)
    goes_out = {
        "to_nearest_even": (size > middle) | ((size == middle) & is_odd),
        "to_nearest_away": size >= middle,
        "toward_zero": False,
        "upward": inexact & (x > 0),
        "downward": inexact & (x < 0),
    }[rounding]
    has_nan = np.isnan(values).any()
    steps[-1] = np.inf if np.isinf(values).any() else np.nan if has_nan else steps[-2]
    result = steps[below + (goes_out | np.isinf(x))]
    result[np.isnan(x)] = np.nan if has_nan else 0
    if name == POWERS:
        return np.where(x < 0, np.nan, result)
    result = np.copysign(result, x)
    return result + 0.0 if name.endswith("UZ") else result


@np.errstate(all="ignore")
def boundaries(name, dtype):
    """Each value and each tie, with the numbers next to them."""
    steps, _ = ladder(name)
    points = np.sort(np.concatenate([steps, (steps[1:] + steps[:-1]) / 2]))
    if len(points) > 512:
        points = np.concatenate(
            [points[:99], points[:: len(points) // 300 | 1], points[-99:]]
        )
    extremes = [0, np.inf, np.nan, np.finfo(dtype).max, steps[1] / 4, steps[1] / 2**40]
    points = np.concatenate([points, extremes]).astype(dtype)
    near = [points, np.nextafter(points, dtype(np.inf)), np.nextafter(points, dtype(0))]
    return np.resize(np.concatenate([*near, *(-each for each in near)]), 3101)


def decoding():
    codes = np.append(np.arange(256), np.arange(0, 2**19, 512)).astype(np.int32)
    lines, results = [], {}
    for name in [*SMALL_FLOATS, "tf32"]:
        bits = width(name)
        lines += [
            f"%{name}.0 = arith.trunci %x : i32 to i{bits}",
            f"%{name}.1 = arith.bitcast %{name}.0 : i{bits} to {name}",
            f"%{name} = arith.extf %{name}.1 : {name} to f32",
        ]
        results[name] = np.float32(decode(name, codes % 2**bits))
    return elementwise(lines, {"x": codes}, results)


def narrowing(dtype, names, roundings):
    lines, arguments, results = [], {}, {}
    for name in names:
        arguments[name] = boundaries(name, dtype)
        for rounding in roundings:
            key = f"{name}_{rounding}"
            lines += [
                f"%{key}.0 = arith.truncf %{name} {rounding} : !{name} to {name}",
                f"%{key} = arith.extf %{key}.0 : {name} to f32",
            ]
            results[key] = np.float32(rounded(name, arguments[name], rounding))
    return elementwise(lines, arguments, results)


def narrowing_to_f32():
    x = np.float64([0, 1, 1e-45, 2**-126, np.finfo("f4").max, 1e300, np.inf, 1e-300])
    x = np.outer(x, [1, -1, 1 + 2**-40, -1 - 2**-40, 1 - 2**-40, 2**-40 - 1]).ravel()
    near = np.float32(x)
    down = np.where(near > x, np.nextafter(near, np.float32(-np.inf)), near)
    up = np.where(near < x, np.nextafter(near, np.float32(np.inf)), near)
    results = {"downward": down, "upward": up, "toward_zero": np.where(x < 0, up, down)}
    lines = [f"%{name} = arith.truncf %x {name} : f64 to f32" for name in results]
    return elementwise(lines, {"x": x}, results)


def table(rows, arguments, rtol=0):
    """Each row is an op with no result's name, and its expected result."""
    lines = [f"%r{i} = {op}" for i, op in enumerate(rows)]
    results = {f"r{i}": want for i, want in enumerate(rows.values())}
    return elementwise(lines, arguments, results, rtol)


def integer_ops(bits):
    dtype = EMULATED_DTYPES[f"i{bits}"]
    half = 2 ** (bits - 1)
    x, y = (each.ravel() for each in np.mgrid[-half:half, -half:half])
    d, s = np.where(y == 0, 1, y), y % bits
    ux, uy, ud = x % 2**bits, y % 2**bits, d % 2**bits
    length = np.array([int(each).bit_length() for each in ux])
    same_type = {
        "arith.addi %x, %y": x + y,
        "arith.subi %x, %y": x - y,
        "arith.muli %x, %y": x * y,
        "arith.andi %x, %y": x & y,
        "arith.ori %x, %y": x | y,
        "arith.xori %x, %y": x ^ y,
        "arith.divsi %x, %d": np.trunc(x / d).astype(int),
        "arith.divui %x, %d": ux // ud,
        "arith.ceildivsi %x, %d": -(-x // d),
        "arith.ceildivui %x, %d": -(-ux // ud),
        "arith.floordivsi %x, %d": x // d,
        "arith.remsi %x, %d": np.fmod(x, d),
        "arith.remui %x, %d": ux % ud,
        "arith.shli %x, %s": x << s,
        "arith.shrsi %x, %s": x >> s,
        "arith.shrui %x, %s": ux >> s,
        "arith.maxsi %x, %y": np.maximum(x, y),
        "arith.minsi %x, %y": np.minimum(x, y),
        "arith.maxui %x, %y": np.maximum(ux, uy),
        "arith.minui %x, %y": np.minimum(ux, uy),
        "arith.select %less, %x, %y": np.minimum(x, y),
        "math.absi %x": abs(x),
        "math.ctlz %x": bits - length,
        "math.cttz %x": np.bitwise_count((ux - 1) & ~ux & (2**bits - 1)),
        "math.ctpop %x": np.bitwise_count(ux),
    }
    lines = [f"%less = arith.cmpi slt, %x, %y : i{bits}"]
    lines += [f"%r{i} = {op} : i{bits}" for i, op in enumerate(same_type)]
    wants = {f"r{i}": want for i, want in enumerate(same_type.values())}
    lines += [
        f"%sum, %carry = arith.addui_extended %x, %y : i{bits}, i1",
        f"%low, %high = arith.mulsi_extended %x, %y : i{bits}",
        f"%ulow, %uhigh = arith.mului_extended %x, %y : i{bits}",
        f"%below = arith.cmpi ult, %x, %y : i{bits}",
        f"%signed = arith.extsi %x : i{bits} to i32",
        f"%unsigned = arith.extui %x : i{bits} to i8",
        f"%odd = arith.trunci %x : i{bits} to i1",
        f"%at = arith.index_cast %x : i{bits} to index",
        f"%uat = arith.index_castui %x : i{bits} to index",
        f"%back = arith.index_cast %uat : index to i{bits}",
        "%both = arith.addi %at, %uat : index",
        "%total = arith.index_cast %both : index to i64",
        f"%real = arith.sitofp %x : i{bits} to f32",
        f"%ureal = arith.uitofp %x : i{bits} to f8E4M3FN",
        f"%whole = arith.fptosi %real : f32 to i{bits}",
        f"%uwhole = arith.fptoui %ureal : f8E4M3FN to i{bits}",
        f"%one = arith.constant 1 : i{bits}",
        f"%next = arith.addi %x, %one : i{bits}",
    ]
    wants |= {"sum": x + y, "low": x * y, "high": x * y >> bits, "next": x + 1}
    wants |= {"uhigh": ux * uy >> bits, "back": x, "whole": x, "uwhole": x}
    # Bytes, so that the test is of the ops and not of packing.
    lines += [f"%w{name} = arith.extsi %{name} : i{bits} to i8" for name in wants]
    results = {
        f"w{name}": np.int8((want + half) % 2**bits - half)
        for name, want in wants.items()
    }
    results |= {"carry": ux + uy >= 2**bits, "below": ux < uy, "odd": x % 2 == 1}
    results |= {"signed": np.int32(x), "unsigned": np.int8(ux), "total": x + ux}
    arguments = {"x": x, "y": y, "d": d, "s": s}
    return elementwise(
        lines, {k: v.astype(dtype) for k, v in arguments.items()}, results
    )


def float_ops():
    codes = np.random.default_rng(1).integers(0, 256, (3, 1500), np.uint8)
    codes[0, :256] = np.arange(256)
    small = dict(zip("xyz", codes.view(F8), strict=True))
    x, y, z = codes.view(F8).astype(np.float64)
    has_nan, tie = np.isnan(x + y), x == y
    highest = np.where(tie, np.where(np.signbit(x), y, x), np.maximum(x, y))
    lowest = np.where(tie, np.where(np.signbit(x), x, y), np.minimum(x, y))
    rows = {
        "arith.addf %x, %y": x + y,
        "arith.subf %x, %y": x - y,
        "arith.mulf %x, %y": x * y,
        "arith.divf %x, %y": x / y,
        "arith.remf %x, %y": np.fmod(x, y),
        "arith.negf %x": -x,
        "arith.maximumf %x, %y": highest,
        "arith.minimumf %x, %y": lowest,
        "arith.maxnumf %x, %y": np.where(has_nan, np.fmax(x, y), highest),
        "arith.minnumf %x, %y": np.where(has_nan, np.fmin(x, y), lowest),
        "math.fma %x, %y, %z": x * y + z,
        "math.sqrt %x": np.sqrt(x),
        "math.exp %x": np.exp(x),
    }
    rows = {f"{op} : !x": rounded("f8E4M3FN", r).astype(F8) for op, r in rows.items()}
    rows["arith.cmpf ult, %x, %y : !x"] = has_nan | (x < y)
    rows["math.isnormal %x : !x"] = np.abs(x) >= 2**-6
    rows["arith.constant -1.5 : !x"] = np.full(len(x), -1.5, F8)
    rows["arith.extf %x : !x to bf16"] = x.astype(ml_dtypes.bfloat16)
    rows["arith.truncf %x : !x to f4E2M1FN"] = rounded("f4E2M1FN", x).astype(F4)
    return table(rows, small)


def scaling():
    x = np.resize(np.arange(16, dtype=np.uint8), 256).view(F4)
    s = np.arange(256, dtype=np.uint8).view(SMALL_FLOATS[POWERS])
    y = np.float32(np.linspace(-7, 7, 256) * 2.0 ** (np.arange(256) % 5))
    t = np.float32(2.0 ** (np.arange(256) % 5) * 1.25)
    product = x.astype("f8") * s.astype("f8")
    unscaled = y / (t / 1.25)
    rows = {
        "arith.scaling_extf %x, %s : !x, !s to f32": np.float32(product),
        "arith.scaling_extf %x, %s : !x, !s to f16": np.float16(product),
        "arith.scaling_extf %x, %t : !x, !t to f64": x.astype("f8") * (t / 1.25),
        "arith.scaling_truncf %y, %t : !y, !t to !x": unscaled.astype(F4),
        "arith.scaling_truncf %y, %t upward : !y, !t to !x": rounded(
            "f4E2M1FN", unscaled, "upward"
        ).astype(F4),
    }
    return table(rows, {"x": x, "s": s, "y": y, "t": t})


def nearest(number, precision):
    unit = 2 ** max(abs(number).bit_length() - precision, 0)
    return float(round(Fraction(number, unit)) * unit)


def words(numbers, shift=0):
    return np.uint64([each >> shift & (2**64 - 1) for each in numbers]).view(np.int64)


def wide_integers():
    ties = [2**top + 2 ** (top - p) for top in (62, 100, 126) for p in (11, 24, 53)]
    numbers = [0, 1, 2**64 - 1, *(tie + step for tie in ties for step in (-1, 0, 1))]
    numbers += [-each for each in numbers] + [-(2**127)]
    unsigned = [each % 2**128 for each in numbers]
    reals = np.float64([nearest(each, 53) for each in numbers])
    low, high = words(numbers), words(numbers, 64)
    pairs = list(zip(low.view("u8").tolist(), high.view("u8").tolist(), strict=True))
    lines = [
        "%c64 = arith.constant 64 : i128",
        "%0 = arith.extui %low : i64 to i128",
        "%1 = arith.extui %high : i64 to i128",
        "%2 = arith.shli %1, %c64 : i128",
        "%n = arith.ori %0, %2 : i128",
        "%single = arith.sitofp %n : i128 to f32",
        "%double = arith.sitofp %n : i128 to f64",
        "%positive = arith.uitofp %n : i128 to f64",
        "%3 = arith.sitofp %low : i64 to tf32",
        "%short = arith.extf %3 : tf32 to f32",
        "%4 = arith.fptosi %real : f64 to i128",
        "%5 = arith.shrui %4, %c64 : i128",
        "%bottom = arith.trunci %4 : i128 to i64",
        "%top = arith.trunci %5 : i128 to i64",
        "%i = arith.index_cast %low : i64 to index",
        "%j = arith.index_cast %high : i64 to index",
        "%6, %carry = arith.addui_extended %i, %j : index, i1",
        "%7, %8 = arith.mului_extended %i, %j : index",
        "%upper = arith.index_cast %8 : index to i64",
    ]
    results = {
        "single": np.float32([nearest(each, 24) for each in numbers]),
        "double": reals,
        "positive": np.float64([nearest(each, 53) for each in unsigned]),
        "short": np.float32([nearest(each, 11) for each in low.tolist()]),
        "bottom": words(map(int, reals)),
        "top": words(map(int, reals), 64),
        "carry": np.array([i + j >= 2**64 for i, j in pairs]),
        "upper": words([i * j for i, j in pairs], 64),
    }
    return elementwise(lines, {"low": low, "high": high, "real": reals}, results)


def complex_points(dtype):
    parts = [-3.25, -1, -0.4, -1e-6, 0.0, 1e-6, 0.3, 1.5, 4]
    z = np.array([complex(re, im) for re in parts for im in parts if re or im], dtype)
    return z[z != -1], np.roll(z[z != -1], 17) + dtype(0.5)


def complex_ops(dtype):
    """Within a few roundings of the larger component."""
    small = dict(zip("zw", complex_points(dtype), strict=True))
    small["v"] = small["z"] + dtype(7)
    z, w, v = (each.astype(np.clongdouble) for each in small.values())
    n = np.arange(len(z), dtype=np.int32) % 5 - 2
    rows = {
        "complex.add %z, %w": z + w,
        "complex.sub %z, %w": z - w,
        "complex.mul %z, %w": z * w,
        "complex.div %z, %w": z / w,
        "complex.neg %z": -z,
        "complex.conj %z": z.conj(),
        "complex.sign %z": z / abs(z),
        "complex.exp %z": np.exp(z),
        "complex.expm1 %z": 2 * np.exp(z / 2) * np.sinh(z / 2),
        "complex.log %z": np.log(z),
        "complex.log1p %z": np.where(
            abs(z) < 0.5, 2 * np.arctanh(z / (2 + z)), np.log(1 + z)
        ),
        "complex.sqrt %z": np.sqrt(z),
        "complex.rsqrt %z": 1 / np.sqrt(z),
        "complex.sin %z": np.sin(z),
        "complex.cos %z": np.cos(z),
        "complex.tan %z": np.tan(z),
        "complex.tanh %z": np.tanh(z),
        "complex.pow %z, %w": z**w,
        "complex.atan2 %v, %w": -1j * np.log((w + 1j * v) / np.sqrt(v * v + w * w)),
    }
    rows = {f"{op} : !z": want.astype(dtype) for op, want in rows.items()}
    rows["complex.powi %z, %n : !z, i32"] = (z**n).astype(dtype)
    real = small["z"].real.dtype
    rows["complex.abs %z : !z"] = abs(z).astype(real)
    rows["complex.angle %z : !z"] = np.angle(z).astype(real)
    return table(rows, small | {"n": n}, 64 * np.finfo(real).eps)


def complex_exactly():
    z = np.complex64(
        [-4, complex(-4, -0.0), 0, 3 + 4j, complex(1, np.inf), 2**126 + 0j]
    )
    w = np.complex64([-4, 1, 0, 3 - 4j, 2j, 7j])
    lines = [
        "%re = complex.re %z : !z",
        "%im = complex.im %z : !z",
        "%swapped = complex.create %im, %re : !z",
        "%fixed = complex.constant [1.5 : f32, -2.0 : f32] : !z",
        "%same = complex.eq %z, %w : !z",
        "%other = complex.neq %z, %w : !z",
        "%bits = complex.bitcast %z : !z to i64",
        "%back = complex.bitcast %word : i64 to !z",
        "%root = complex.sqrt %z : !z",
        "%sum = complex.add %w, %z : !z",
        "%rest = complex.sub %sum, %z : !z",
    ]
    results = {"re": z.real, "im": z.imag, "same": z == w, "other": z != w}
    results["swapped"] = np.stack([z.imag, z.real], 1).view(np.complex64).ravel()
    results |= {"fixed": np.full_like(z, 1.5 - 2j), "bits": z.view(np.int64), "back": w}
    results |= {"root": np.sqrt(z), "rest": w + z - z}
    return elementwise(lines, {"z": z, "w": w, "word": w.view(np.int64)}, results)


def complex_halves():
    x, y = np.float16([300, -2, 0.1]), np.float16([400, 3, 7])
    lines = [
        "%z = complex.create %x, %y : complex<f16>",
        "%size = complex.abs %z : complex<f16>",
        "%square = complex.mul %z, %z : complex<f16>",
        "%re = complex.re %square : complex<f16>",
    ]
    z = np.float64(x) + 1j * np.float64(y)
    results = {"size": np.float16(abs(z)), "re": np.float16((z * z).real)}
    return elementwise(lines, {"x": x, "y": y}, results)


DIRECTED = ["f4E2M1FN", "f8E4M3FN", "f8E5M2FNUZ", POWERS, "bf16"]
with np.errstate(all="ignore"):
    CASES = {
        "decoding": decoding(),
        "from_f32": narrowing(np.float32, [*SMALL_FLOATS, "tf32"], ROUNDINGS[:1]),
        "from_f64": narrowing(np.float64, [*SMALL_FLOATS, "tf32"], ROUNDINGS[:1]),
        "directed_from_f32": narrowing(np.float32, DIRECTED, ROUNDINGS[1:]),
        "directed_from_f64": narrowing(np.float64, ["f16"], ROUNDINGS[1:]),
        "directed_to_f32": narrowing_to_f32(),
        "i4": integer_ops(4),
        "floats": float_ops(),
        "scaling": scaling(),
        "wide": wide_integers(),
        "complex64": complex_ops(np.complex64),
        "complex_exactly": complex_exactly(),
        "complex_halves": complex_halves(),
        "i2": integer_ops(2),
        "complex128": complex_ops(np.complex128),
    }


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    run_cases(CASES, tmp_path, mode)


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
def test_compiles_for(target, tmp_path):
    some = {name: CASES[name] for name in ("i4", "scaling", "wide", "complex_exactly")}
    assert compile_program(program_of(some), tmp_path, target).path.exists()


@pytest.mark.parametrize("name", SMALL_FLOATS)
def test_the_reference_agrees_with_ml_dtypes(name):
    x = boundaries(name, np.float32)
    if name == POWERS:
        x = x[x >= 2**-126]
    elif not np.isnan(ladder(name)[1]).any():
        x = x[~np.isnan(x)]
    want = x.astype(SMALL_FLOATS[name]).astype(np.float64)
    got = rounded(name, x)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]))


@pytest.mark.parametrize("dialect", ["arith", "complex"])
def test_every_op_is_run(dialect):
    declared = ops_of_dialect(dialect)
    assert len(declared) > 20
    assert declared - set(re.findall(r"= (\w+\.\w+)", program_of(CASES))) == set()

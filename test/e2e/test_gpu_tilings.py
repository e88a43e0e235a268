"""The general GPU contraction emitter, under configs that replace tc's own.

TC_TILING_COUNT=N adds N random tilings for each GPU, from TC_TILING_SEED.
"""

import json
import math
import os
import random

import numpy as np
import pytest

from tctest.gpu_tilings import INSTRUCTIONS, Tiling, configured
from tctest.tools import Module, ToolError, call, compile_program


def fault(tiling, arch, folder, monkeypatch):
    """What goes wrong; "" if nothing."""
    binary, counters = folder / "m.tcm", folder / "counters.jsonl"
    counters.write_text("")
    if not tiling.conflicts:
        monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    try:
        call("tc-compile", configured(tiling, arch, folder), "-o", binary)
        (got,) = Module(binary).run(*tiling.arrays(), device="sim")
    except ToolError as error:
        return str(error)
    if not np.array_equal(got, tiling.want()):
        return f"{np.count_nonzero(got != tiling.want())} wrong results"
    lines = map(json.loads, counters.read_text().splitlines())
    conflicts = sum(line["bank_conflicts"] for line in lines)
    return f"{conflicts} bank conflicts" if conflicts else ""


CASES = {
    "sm_80": [
        Tiling("bf16", "mk,kn", "m130 n264 k168", (128, 256, 32, 2, 4, 4)),
        Tiling("f16", "km,nk", "m72 n168 k200", (64, 160, 64, 2, 2, 3)),
        Tiling("f16", "mk,kn", "m?70 n96 k128", (32, 48, 32, 2, 2, 2), offset=True),
        # The host picks the kernel for aligned rows, and then the other.
        Tiling("f16", "mk,kn", "m?35 n?72 k?104", (32, 64, 32, 2, 2, 3)),
        Tiling("f16", "mk,kn", "m?35 n?68 k?104", (32, 64, 32, 2, 2, 3), False, True),
        Tiling("i8", "mk,kn", "m65 n80 k208", (64, 64, 64, 2, 2, 3)),
        Tiling("tf32", "km,kn", "m36 n68 k?50", (32, 64, 16, 1, 2, 3)),
        Tiling("f32", "mk,kn", "m70 n68 k44", (64, 64, 16, 2, 2, 3)),
        Tiling("f8E4M3FN,bf16", "mk,nk", "m20 n24 k48", (32, 32, 64, 1, 2, 2)),
        Tiling(
            "f16", "bmlk,bknl", "b2 m19 n21 l3 k?7", (16, 16, 16, 1, 1, 1), False, True
        ),
    ],
    "sm_89": [
        Tiling("f8E4M3FN,f8E5M2", "mk,nk", "m40 n40 k144", (32, 32, 64, 1, 2, 3)),
    ],
    "gfx90a": [Tiling("i8", "mk,kn", "m40 n80 k144", (64, 64, 64, 2, 1, 2))],
    "gfx942": [
        Tiling("bf16", "mk,kn", "m258 n264 k136", (256, 256, 64, 2, 4, 1)),
        Tiling("f16", "km,nk", "m136 n168 k?72", (64, 160, 32, 2, 2, 2), False, True),
        Tiling("f16", "mk,nk", "m?170 n96 k200", (32, 32, 64, 2, 1, 2), offset=True),
        Tiling("f16", "mk,nk", "m?35 n?72 k?104", (32, 64, 64, 1, 2, 1)),
        Tiling("i8", "km,kn", "m144 n80 k272", (128, 128, 128, 2, 2, 1)),
        Tiling("f32", "mk,kn", "m70 n68 k76", (64, 64, 32, 2, 2, 2)),
        Tiling("f8E4M3FNUZ,f8E5M2FNUZ", "mk,nk", "m40 n40 k144", (32, 32, 64, 1, 2, 2)),
    ],
}


@pytest.mark.parametrize(
    ("arch", "tiling"),
    [
        pytest.param(arch, tiling, id=f"{arch}-{tiling.types}-{tiling.layouts}")
        for arch, tilings in CASES.items()
        for tiling in tilings
    ],
)
def test_tiling(arch, tiling, tmp_path, monkeypatch):
    assert fault(tiling, arch, tmp_path, monkeypatch) == ""


def random_tiling(arch, rng):
    types = rng.choice([*INSTRUCTIONS[arch]])
    _, m, n, k = INSTRUCTIONS[arch][types]
    warps_m, warps_n = rng.choice([1, 1, 2, 4]), rng.choice([1, 2])
    tile_m = min(256, m * warps_m * rng.choice([1, 2, 3]))
    tile_n = n * warps_n * rng.choice([1, 2, 3, 4])
    tile_k = max(4, k) * rng.choice([1, 2, 4])
    more = rng.choice(["", "", "b", "l", "p"])
    sizes = {"m": 2 * tile_m, "n": 2 * tile_n, "k": 5 * tile_k}
    words = [f"{more}{rng.randint(2, 3)}"] if more else []
    dynamic_share = rng.choice([0, 0.2, 0.9])
    for loop, most in sizes.items():
        unit = rng.choice([1, 2, 16, 16, math.gcd(most, 64)])
        size = unit * rng.randint(1, most // unit + 1) + (unit == 1)
        is_dynamic = rng.random() < dynamic_share
        size *= not is_dynamic or rng.random() > 0.15
        words.append(f"{loop}{'?' * is_dynamic}{size}")
    lhs, rhs = [*"mk", *more], [*"nk", *more.strip("p")]
    rng.shuffle(lhs)
    rng.shuffle(rhs)
    return Tiling(
        types,
        f"{''.join(lhs)},{''.join(rhs)}",
        " ".join(words),
        (tile_m, tile_n, tile_k, warps_m, warps_n, rng.randint(1, 4)),
        offset="f8" not in types and rng.random() < 0.25,
        conflicts=True,
    )


@pytest.mark.skipif("TC_TILING_COUNT" not in os.environ, reason="a long run")
@pytest.mark.parametrize("arch", INSTRUCTIONS)
def test_random_tilings(arch, tmp_path, monkeypatch):
    rng = random.Random(os.environ.get("TC_TILING_SEED", "0") + arch)
    count = int(os.environ["TC_TILING_COUNT"])
    tilings = (random_tiling(arch, rng) for _ in range(count))
    faults = ((t, fault(t, arch, tmp_path, monkeypatch)) for t in tilings)
    lines = [f"{t}: {f}" for t, f in faults if f and "more shared memory" not in f]
    assert not lines, "\n".join(lines)


@pytest.mark.parametrize(
    ("arch", "element", "instruction"),
    [
        ("sm_80", "f8E5M2FNUZ", "m16n8k16.f16"),
        ("sm_89", "f8E5M2", "e5m2.e5m2"),
        ("gfx942", "f8E4M3FNUZ", "fp8_fp8"),
    ],
)
def test_every_f8(arch, element, instruction, tmp_path):
    """Each row holds one code, subnormals, infinities and NaN included."""
    tiling = Tiling(element, "mk,nk", "m256 n32 k32", ())
    lhs, rhs, start, unused = tiling.arrays()
    lhs[:], rhs[:], start[:] = 0, 1, 0
    lhs[:, 5] = np.arange(256, dtype=np.uint8).view(lhs.dtype)
    module = compile_program(tiling.program(), tmp_path, f"sim:{arch}")
    assert instruction in call("tc-dump", module.path).stdout
    (got,) = module.run(lhs, rhs, start, unused, device="sim")
    np.testing.assert_array_equal(got, start + lhs[:, 5:6].astype(np.float32))

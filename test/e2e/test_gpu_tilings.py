"""The general GPU contraction emitter, under configs that are set by hand.

TC_TILING_COUNT=N adds N random tilings for each GPU, from TC_TILING_SEED.
"""

import dataclasses
import json
import math
import os
import random
import re

import numpy as np
import pytest

from tctest.tensors import ALL_DTYPES
from tctest.tools import Module, ToolError, call

# The operands' types, and the instruction's name, M, N and K.
NVIDIA = {
    "f16": ("mma.m16n8k16.f16", 16, 8, 16),
    "bf16": ("mma.m16n8k16.bf16", 16, 8, 16),
    "i8": ("mma.m16n8k32.s8", 16, 8, 32),
    "tf32": ("mma.m16n8k8.tf32", 16, 8, 8),
    "f32": ("fma", 16, 32, 1),
    "f64": ("fma", 16, 32, 1),
    "f8E4M3FN,bf16": ("mma.m16n8k16.bf16", 16, 8, 16),
}
AMD = {
    "f16": ("v_mfma_f32_16x16x16_f16", 16, 16, 16),
    "bf16": ("v_mfma_f32_16x16x16_bf16", 16, 16, 16),
    "f16,f16": ("v_mfma_f32_32x32x8_f16", 32, 32, 8),
    "f32": ("v_mfma_f32_16x16x4_f32", 16, 16, 4),
    "f64": ("fma", 32, 32, 1),
}
INSTRUCTIONS = {
    "sm_80": NVIDIA,
    "sm_89": {
        "f8E4M3FN": ("mma.m16n8k32.e4m3.e4m3", 16, 8, 32),
        "f8E4M3FN,f8E5M2": ("mma.m16n8k32.e4m3.e5m2", 16, 8, 32),
        "f8E5M2,f8E4M3FN": ("mma.m16n8k32.e5m2.e4m3", 16, 8, 32),
        "f8E5M2": ("mma.m16n8k32.e5m2.e5m2", 16, 8, 32),
    },
    "gfx90a": {**AMD, "i8": ("v_mfma_i32_16x16x16_i8", 16, 16, 16)},
    "gfx942": {
        **AMD,
        "i8": ("v_mfma_i32_16x16x32_i8", 16, 16, 32),
        "f8E4M3FNUZ": ("v_mfma_f32_16x16x32_fp8_fp8", 16, 16, 32),
        "f8E4M3FNUZ,f8E5M2FNUZ": ("v_mfma_f32_16x16x32_fp8_bf8", 16, 16, 32),
        "f8E5M2FNUZ,f8E4M3FNUZ": ("v_mfma_f32_16x16x32_bf8_fp8", 16, 16, 32),
        "f8E5M2FNUZ": ("v_mfma_f32_16x16x32_bf8_bf8", 16, 16, 32),
    },
}
FIELDS = ["tile_m", "tile_n", "tile_k", "warps_m", "warps_n", "stages"]


@dataclasses.dataclass(frozen=True)
class Tiling:
    """start + lhs @ rhs, in whole numbers that every type holds."""

    types: str
    layouts: str  # as in np.einsum; l is a second reduction, and p a second M
    extents: str  # "m40 n8 k?64": ? marks a dynamic one
    config: tuple[int, ...]  # FIELDS
    offset: bool = False  # rhs has a number added for each column, as it is read
    conflicts: bool = False  # whether its main loop may have any in the banks

    @property
    def elements(self):
        lhs, _, rhs = self.types.replace("tf32", "f32").partition(",")
        return lhs, rhs or lhs, {"i8": "i32", "f64": "f64"}.get(lhs, "f32")

    @property
    def indices(self):
        lhs, rhs = self.layouts.split(",")
        return lhs, rhs, "".join(loop for loop in "bpmn" if loop in lhs + rhs)

    def arrays(self):
        sizes = {word[0]: int(word[1:].lstrip("?")) for word in self.extents.split()}
        generator = np.random.default_rng(0)
        shapes = [*self.indices, "n"]
        elements = [*self.elements, self.elements[1]]
        return [
            generator.integers(-4, 4, [sizes[i] for i in shape]).astype(ALL_DTYPES[e])
            for shape, e in zip(shapes, elements, strict=True)
        ]

    def want(self):
        lhs, rhs, start, offsets = (x.astype(np.float64) for x in self.arrays())
        if self.offset:
            rhs += offsets.reshape([-1 if i == "n" else 1 for i in self.indices[1]])
        return start + np.einsum("{},{}->{}".format(*self.indices), lhs, rhs)

    def function(self, name):
        dims = {w[0]: "?" if "?" in w else w[1:] for w in self.extents.split()}
        lhs, rhs, total = self.elements
        indices = dict(zip("abco", [*self.indices, "n"], strict=True))
        elements = dict(zip("abco", [lhs, rhs, total, rhs], strict=True))
        types = {
            x: f"tensor<{''.join(dims[i] + 'x' for i in indices[x])}{elements[x]}>"
            for x in indices
        }
        inputs = "abo" if self.offset else "ab"
        maps = (
            f"affine_map<({','.join(dims)}) -> ({','.join(indices[x])})>"
            for x in inputs + "c"
        )
        iterators = ('"reduction"' if i in "kl" else '"parallel"' for i in dims)
        kind, extend = ("i", "extsi") if total == "i32" else ("f", "extf")
        body, factors = [], ["%xa", "%xb"]
        if self.offset:
            body.append(f"%moved = arith.add{kind} %xb, %xo : {rhs}")
            factors[1] = "%moved"
        for i, element in enumerate([lhs, rhs]):
            if element != total:
                body.append(f"%w{i} = arith.{extend} {factors[i]} : {element} to {total}")
                factors[i] = f"%w{i}"
        arguments = ", ".join(f"%{x}: {types[x]}" for x in types)
        return f"""func.func @{name}({arguments}) -> {types["c"]} {{
  %r = linalg.generic {{indexing_maps = [{", ".join(maps)}],
      iterator_types = [{", ".join(iterators)}]}}
      ins({", ".join("%" + x for x in inputs)} : {", ".join(types[x] for x in inputs)})
      outs(%c : {types["c"]}) {{
  ^bb0({", ".join(f"%x{x}: {elements[x]}" for x in inputs + "c")}):
    {" ".join(body)}
    %product = arith.mul{kind} {", ".join(factors)} : {total}
    %sum = arith.add{kind} %xc, %product : {total}
    linalg.yield %sum : {total}
  }} -> {types["c"]}
  return %r : {types["c"]}
}}
"""


def configured(tiling, arch, name, folder, driver="sim"):
    """The dump of its kernels, with its config in place of the cost model's."""
    source = folder / f"{name}.mlir"
    source.write_text(
        f"module attributes {{tc.k_parts = 1 : i64}} {{{tiling.function('main')}}}"
    )
    dump = call("tc-compile", source, f"--target={driver}:{arch}", "--emit=kernels")
    entries = (f"{key} = {n}" for key, n in zip(FIELDS, tiling.config, strict=True))
    instruction = INSTRUCTIONS[arch][tiling.types][0]
    config = f'config {{instruction = "{instruction}", group_m = 2, {", ".join(entries)}}}'
    chosen = r'(hero "contract".*?)config \{.*?\}'
    source.write_text(re.sub(chosen, rf"\1{config}", dump.stdout))
    return source


def fault(tiling, arch, folder, monkeypatch):
    """What goes wrong; "" if nothing."""
    binary, counters = folder / "m.tcm", folder / "counters.jsonl"
    counters.write_text("")
    if not tiling.conflicts:
        monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    try:
        call("tc-compile", configured(tiling, arch, "case", folder), "-o", binary)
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
        Tiling("i8", "mk,kn", "m65 n80 k208", (64, 64, 64, 2, 2, 3)),
        Tiling("tf32", "km,kn", "m36 n68 k?50", (32, 64, 16, 1, 2, 3)),
        Tiling("f32", "mk,kn", "m70 n68 k44", (64, 64, 16, 2, 2, 3)),
        Tiling("f8E4M3FN,bf16", "mk,nk", "m20 n24 k48", (32, 32, 64, 1, 2, 2)),
        Tiling("f16", "bmlk,bknl", "b2 m19 n21 l3 k?7", (16, 16, 16, 1, 1, 1), False, True),
    ],
    "sm_89": [
        Tiling("f8E4M3FN,f8E5M2", "mk,nk", "m40 n40 k144", (32, 32, 64, 1, 2, 3)),
    ],
    "gfx90a": [Tiling("i8", "mk,kn", "m40 n80 k144", (64, 64, 64, 2, 1, 2))],
    "gfx942": [
        Tiling("bf16", "mk,kn", "m258 n264 k136", (256, 256, 64, 2, 4, 1)),
        Tiling("f16", "km,nk", "m136 n168 k?72", (64, 160, 32, 2, 2, 2), False, True),
        Tiling("f16", "mk,nk", "m?170 n96 k200", (32, 32, 64, 2, 1, 2), offset=True),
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
    for loop, most in sizes.items():
        unit = rng.choice([1, 2, 16, 16, math.gcd(most, 64)])
        size = unit * rng.randint(1, most // unit + 1) + (unit == 1)
        is_dynamic = rng.random() < 0.2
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

"""Contractions for the general GPU emitter, with configs that replace tc's own."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from tctest.tensors import ALL_DTYPES, Array
from tctest.tools import call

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
    def elements(self) -> tuple[str, str, str]:
        lhs, _, rhs = self.types.replace("tf32", "f32").partition(",")
        return lhs, rhs or lhs, {"i8": "i32", "f64": "f64"}.get(lhs, "f32")

    @property
    def indices(self) -> tuple[str, str, str]:
        lhs, rhs = self.layouts.split(",")
        return lhs, rhs, "".join(loop for loop in "bpmn" if loop in lhs + rhs)

    def arrays(self) -> list[Array]:
        sizes = {word[0]: int(word[1:].lstrip("?")) for word in self.extents.split()}
        generator = np.random.default_rng(0)
        shapes = [*self.indices, "n"]
        elements = [*self.elements, self.elements[1]]
        return [
            generator.integers(-4, 4, [sizes[i] for i in shape]).astype(ALL_DTYPES[e])
            for shape, e in zip(shapes, elements, strict=True)
        ]

    def want(self) -> Array:
        lhs, rhs, start, offsets = (x.astype(np.float64) for x in self.arrays())
        if self.offset:
            rhs += offsets.reshape([-1 if i == "n" else 1 for i in self.indices[1]])
        spec = "{},{}->{}".format(*self.indices)
        return np.asarray(start + np.einsum(spec, lhs, rhs, optimize=True))

    def program(self) -> str:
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
                body.append(
                    f"%w{i} = arith.{extend} {factors[i]} : {element} to {total}"
                )
                factors[i] = f"%w{i}"
        arguments = ", ".join(f"%{x}: {types[x]}" for x in types)
        return f"""func.func @main({arguments}) -> {types["c"]} {{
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


def configured(tiling: Tiling, arch: str, folder: Path) -> Path:
    """The dump of its kernels, with its config in place of the cost model's."""
    source = folder / "case.mlir"
    source.write_text(
        f"module attributes {{tc.k_parts = 1 : i64}} {{{tiling.program()}}}"
    )
    dump = call("tc-compile", source, f"--target=sim:{arch}", "--emit=kernels")
    entries = (f"{key} = {n}" for key, n in zip(FIELDS, tiling.config, strict=True))
    instruction = INSTRUCTIONS[arch][tiling.types][0]
    config = f'instruction = "{instruction}", group_m = 2, {", ".join(entries)}'

    def replace(match: re.Match[str]) -> str:
        guard = ", guarded = true" if "guarded" in match[2] else ""
        return f"{match[1]}config {{{config}{guard}}}"

    chosen = r'(hero "contract".*?)config \{(.*?)\}'
    source.write_text(re.sub(chosen, replace, dump.stdout))
    return source

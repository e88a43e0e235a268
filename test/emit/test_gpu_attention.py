"""Attention is one kernel on the simulated GPUs too, and gives NumPy's values.

TC_ATTENTION_COUNT adds so many random cases, from the seed TC_ATTENTION_SEED.
"""

import dataclasses
import functools
import os
import random
import re

import numpy as np
import pytest

from tctest.attention import Attention
from tctest.builder import module_text
from tctest.in_process import Context, Device
from tctest.tools import call, compile_program

ARCHITECTURES = ("sm_80", "sm_90a", "gfx942")
TOKENS_FIRST = "bqhgd bkhd bkhv bqhgv"
HEADS_FIRST = "bhgqd bhkd bhkv bhgqv"
TURNED = "bhgdq bhdk bhvk bhgvq"

Half = functools.partial(Attention, element="f16", on_gpu=True)


@dataclasses.dataclass(frozen=True)
class Trial:
    spec: Attention
    # Entries of the config, in place of the cost model's.
    config: str = ""
    attributes: str = ""

    def kernels(self, folder, architecture):
        text = module_text([self.spec.case("main")])
        if self.attributes:
            text = f"module attributes {{{self.attributes}}} {{\n{text}\n}}"
        program = folder / "attention.mlir"
        program.write_text(text)
        target = f"--target=sim:{architecture}"
        dump = call("tc-compile", program, target, "--emit=kernels").stdout
        for entry in self.config.split():
            name, value = entry.split("=")
            dump = re.sub(rf"\b{name} = \w+", f"{name} = {value}", dump)
        return dump

    def context(self, folder, architecture):
        dump = self.kernels(folder, architecture)
        heroes = re.findall(r'hero "(\w+)"', dump)
        assert heroes in (["attention"], ["attention", "attention_merge"])
        module = compile_program(dump, folder, f"sim:{architecture}")
        return Context(module.path, Device("sim"))


def assert_right(context, spec):
    case = spec.case("main")
    assert case.mismatch(context.run("main", *case.inputs)) == "", spec


def as_case(architectures, spec, config="", attributes=""):
    return [(each, Trial(spec, config, attributes)) for each in architectures.split()]


ALL = " ".join(ARCHITECTURES)
WIDE_TILE = "tile_m=128 warps=4 tile_k=32 holds_queries=false"
TRIALS = {
    "causal": as_case(
        ALL,
        Half(300, 330, 32, 32, h=3, steps="scale causal", factor_scale=0.75),
        "tile_m=128 warps=4 tile_k=32 head_group=2 is_persistent=false",
    ),
    "pairs_of_tiles": as_case(
        "sm_90a",
        Half(290, 290, 16, 16, h=5, steps="scale causal window", element="bf16"),
        "tile_m=64 tile_k=32 stages=2 is_persistent=true",
    ),
    "three_warpgroups": as_case(
        "sm_90a",
        Half(70, 100, 40, 80, g=3, steps="length:bq", softmax="guarded"),
        "tile_m=192 tile_k=32 is_persistent=true",
    ),
    "masks": as_case(
        "sm_80 gfx90a",
        Half(40, 70, 40, 24, b=3, steps="scale bool:bk causal", softmax="late"),
        WIDE_TILE,
    ),
    "finite_mask": as_case(
        "sm_80", Half(70, 70, 16, 16, h=1, steps="scale causal_lowest"), "tile_k=16"
    ),
    "turned": as_case(ALL, Half(72, 40, 16, 8, layouts=TURNED, steps="bias:hqk")),
    "wide_result": as_case(
        "gfx942", Half(20, 50, 5, 7, element="bf16", is_wide=True, softmax="op")
    ),
    "f32": as_case("gfx942", Half(70, 45, 20, 12, element="f32", steps="alibi")),
    "decode": as_case(
        "sm_80 gfx942",
        Half(1, 1100, 32, 32, b=2, g=4, element="bf16", steps="scale length:b"),
    ),
}


def random_trial(seed, architecture):
    pick = random.Random(seed).choice
    element = pick(["f16", "f16", "bf16", "f32" if "gfx" in architecture else "f16"])
    d = pick([16, 32, 40, 64, 64, 80, 96, 128, 128, 192, 256, 5, 34])
    masks = ["", "", "bias:hqk", "bool:bk", "inf:qk", "lowest:bk", "alibi", "cap"]
    limits = ["", "causal", "causal", "causal window", "window", "causal_lowest"]
    limits += ["future_lowest", "length:b", "length:bq", "causal length:h"]
    spec = Attention(
        q=pick([1, 1, 3, 16, 33, 64, 128, 129, 200, 256, 300]),
        k=pick([2, 7, 64, 100, 128, 255, 256, 384, 600]),
        d=d,
        v=pick([d, d, d, 24, 64, 7]),
        b=pick([1, 1, 2]),
        h=pick([1, 2, 3]),
        g=pick([1, 1, 1, 3, 4]),
        layouts=pick([TOKENS_FIRST, HEADS_FIRST, HEADS_FIRST, TURNED]),
        element=element,
        dynamic=pick(["", "", "", "k", "bqk", "bh"]),
        steps=f"scale {pick(masks)} {pick(limits)}",
        softmax=pick(["op", "plain", "safe", "late", "guarded"]),
        factor_scale=pick([1, 1, 0.75]),
        is_wide=pick([False] * 5 + [True]),
        on_gpu=True,
    )
    config = pick(
        ["", "", "tile_m=128 warps=4", "head_group=2", "is_persistent=true tile_k=32"]
    )
    parts = pick(["", "", "", "tc.k_parts = 3"])
    return Trial(spec, config, parts)


FIRST_SEED = int(os.environ.get("TC_ATTENTION_SEED", "0"))
SEEDS = range(FIRST_SEED, FIRST_SEED + int(os.environ.get("TC_ATTENTION_COUNT", "0")))


RANDOM = {
    f"seed_{seed}": [(each, random_trial(seed, each)) for each in ARCHITECTURES]
    for seed in SEEDS
}


@pytest.mark.parametrize(
    ("architecture", "trial"),
    [
        pytest.param(*each, id=f"{name}-{each[0]}")
        for name, cases in (TRIALS | RANDOM).items()
        for each in cases
    ],
)
def test_values(tmp_path, architecture, trial):
    assert_right(trial.context(tmp_path, architecture), trial.spec)


DYNAMIC = Half(70, 200, 16, 16, h=1, dynamic="bqk", steps="scale length:bq")


@pytest.fixture(scope="module", params=ARCHITECTURES)
def dynamic(request, tmp_path_factory):
    """On sm_80 the keys are cut into parts."""
    parts = "tc.k_parts = 3" if request.param == "sm_80" else ""
    trial = Trial(DYNAMIC, "tile_m=64 warps=2 tile_k=32", parts)
    return trial.context(tmp_path_factory.mktemp("dynamic"), request.param)


@pytest.mark.parametrize("sizes", [{}, {"q": 1, "k": 2, "b": 7}, {"q": 0}, {"k": 0}])
def test_dynamic_sizes(dynamic, sizes):
    assert_right(dynamic, dataclasses.replace(DYNAMIC, **sizes))


def test_masked_tiles_are_not_read(dynamic):
    q, k, v, lengths = DYNAMIC.case("main").inputs
    lengths = np.clip(lengths, 1, 96)
    (before,) = dynamic.run("main", q, k, v, lengths)
    k[:, 96:] = v[:, 96:] = np.nan
    assert np.array_equal(before, dynamic.run("main", q, k, v, lengths)[0])


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_score_spoils_only_its_row(dynamic, special):
    q, k, v, lengths = DYNAMIC.case("main").inputs
    q[0, 4, 0, 0, 3] = special
    (got,) = dynamic.run("main", q, k, v, np.maximum(lengths, 50))
    assert np.isnan(got[:, 4]).all()
    assert not np.isnan(np.delete(got, 4, 1)).any()


def test_huge_scores_pick_one_value(dynamic):
    q, k, v, lengths = DYNAMIC.case("main").inputs
    q, k = q * np.float16(6e4), k * np.float16(6e4)
    (got,) = dynamic.run("main", q, k, v, np.full_like(lengths, DYNAMIC.k))
    best = np.einsum("qd,kd->qk", *(x.reshape(-1, 16).astype(float) for x in (q, k)))
    assert np.array_equal(got.reshape(-1, 16), v.reshape(-1, 16)[best.argmax(1)])


def test_tf32_is_close_to_f32(tmp_path):
    """It keeps as many bits as f16, in which these inputs are exact."""
    spec = Half(40, 50, 24, 16, steps="scale causal")
    wide = dataclasses.replace(spec, element="f32")
    context = Trial(wide, attributes="tc.allow_tf32").context(tmp_path, "sm_80")
    case = spec.case("main")
    (got,) = context.run("main", *(x.astype(np.float32) for x in case.inputs))
    assert case.mismatch([got.astype(np.float16)]) == ""

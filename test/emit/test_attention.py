"""Attention is one kernel on a CPU, however it is spelled, and gives NumPy's values."""

import dataclasses
import re

import numpy as np
import pytest

from tctest.attention import Attention
from tctest.builder import module_text
from tctest.in_process import Context, Device
from tctest.tools import call, compile_program

TURNED = "bhgdq bhdk bhvk bhgvq"
HEADS_FIRST = "bhgqd bhkd bhkv bhgqv"

FUSED = {
    "bare": Attention(12, 32, steps="", softmax="op"),
    "odd": Attention(23, 37, 5, 19, b=2, steps="scale bias:hqk", softmax="reciprocal"),
    "blocks": Attention(100, 601, 32, 24, h=1, steps="alibi", softmax="late"),
    "causal": Attention(41, 570, g=2, steps="scale cap causal"),
    "safe": Attention(13, 600, steps="inf:qk", softmax="safe"),
    "guarded": Attention(5, 9, steps="inf:qk", softmax="guarded"),
    "empty_row": Attention(9, 21, b=3, steps="bool:bk"),
    "lowest": Attention(12, 700, steps="lowest:qk scale"),
    "turned": Attention(11, 19, 9, 10, layouts=TURNED, element="bf16"),
    "decode": Attention(1, 1100, 20, 44, layouts=HEADS_FIRST, steps="causal"),
    "grouped_decode": Attention(1, 45, 16, 16, g=7, element="f16"),
    "turned_decode": Attention(2, 77, 3, 11, layouts=TURNED, steps="inf:k"),
    "one_channel": Attention(12, 9, 1, 1),
    "dynamic": Attention(17, 50, 16, dynamic="bqk", steps="lowest:bk", softmax="safe"),
    "all_dynamic": Attention(7, 13, 6, 21, g=2, dynamic="bhgqkdv"),
}
APART = {
    "returns_scores": Attention(5, 9, returns="scores"),
    "returns_weights": Attention(5, 9, returns="weights"),
    "sliced_weights": Attention(5, 9, dynamic="k", dropped=4),
}
SPECS = FUSED | APART
OTHER_SIZES = [
    (name, dataclasses.replace(FUSED[name], **sizes))
    for name in ("dynamic", "all_dynamic")
    for sizes in (
        {"q": 1, "k": 1},
        {"q": 1, "k": 1030, "b": 3},
        {"q": 530, "k": 512},
        {"q": 0},
        {"k": 0},
    )
] + [("all_dynamic", dataclasses.replace(FUSED["all_dynamic"], d=0))]


@pytest.fixture(scope="module")
def kernels(tmp_path_factory):
    """The dump from which compiling resumes."""
    program = tmp_path_factory.mktemp("attention") / "program.mlir"
    program.write_text(module_text([spec.case(name) for name, spec in SPECS.items()]))
    return call("tc-compile", program, "--emit=kernels").stdout


@pytest.fixture(scope="module")
def module(kernels, tmp_path_factory):
    return compile_program(kernels, tmp_path_factory.mktemp("attention"))


@pytest.fixture(scope="module")
def context(module):
    return Context(module.path, Device("cpu", threads=2))


def test_each_is_one_kernel_unless_its_scores_are_needed(kernels):
    for text in kernels.split("func.func @")[1:]:
        name, heroes = text.split("(")[0], re.findall(r'hero "(\w+)"', text)
        if name in FUSED:
            assert heroes == ["attention"], name
        else:
            assert "attention" not in heroes, name


@pytest.mark.parametrize(("name", "spec"), [*SPECS.items(), *OTHER_SIZES])
def test_values(context, name, spec):
    case = spec.case(name)
    assert case.mismatch(context.run(name, *case.inputs)) == ""


def test_threads_do_not_change_the_bits(module, context):
    inputs = FUSED["blocks"].case("blocks").inputs
    (alone,) = Context(module.path, Device("cpu", threads=1)).run("blocks", *inputs)
    assert np.array_equal(alone, context.run("blocks", *inputs)[0])


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_special_score_spoils_only_its_row(context, special):
    q, k, v, mask = FUSED["safe"].case("safe").inputs
    mask[4, 590] = special
    (got,) = context.run("safe", q, k, v, mask)
    assert np.isnan(got[:, 4]).all()
    assert not np.isnan(np.delete(got, 4, 1)).any()


def test_a_masked_key_has_no_weight_at_all(context):
    q, k, v, mask = FUSED["lowest"].case("lowest").inputs
    mask[:, :2] = 0, np.finfo(np.float32).min
    (before,) = context.run("lowest", q, k, v, mask)
    v[:, 1] = np.finfo(np.float32).max
    assert np.array_equal(before, context.run("lowest", q, k, v, mask)[0])


def test_the_unused_end_of_a_cache_is_not_read(context):
    case = FUSED["decode"].case("decode")
    for cache in case.inputs[1:]:
        cache[:, :, -12:] = np.nan
    assert case.mismatch(context.run("decode", *case.inputs)) == ""


@pytest.mark.parametrize("target", ["cpu:x86-64", "cpu:znver4"])
def test_other_vector_widths(tmp_path, target):
    """The code is emitted for `target`, and then lowered for this machine."""
    cases = [FUSED[name].case(name) for name in ("odd", "turned_decode")]
    program = tmp_path / "program.mlir"
    program.write_text(module_text(cases))
    dump = call("tc-compile", program, f"--target={target}", "--emit=vector").stdout
    module = compile_program(dump.replace(target, "cpu"), tmp_path)
    for case in cases:
        assert case.mismatch(module.run(*case.inputs, function=case.name)) == ""

"""Contractions on wgmma, in each way that their emitter can take.

TC_HOPPER_COUNT=N adds N random products and convolutions with random configs, from
TC_HOPPER_SEED.
"""

import json
import os
import random
import re

import numpy as np
import pytest

from tctest.fused_products import FusedProduct
from tctest.tools import Module, call, compile_program
from tctest.windows import Sliding

RANDOM_COUNT = int(os.environ.get("TC_HOPPER_COUNT", "0"))
F8 = ("f8E4M3FN", "f8E5M2")
PLAINEST = {
    "tile_m": 64,
    "tile_n": 32,
    "stages": 2,
    "warpgroups": 1,
    "take_turns": False,
    "cluster_m": 1,
    "cluster_n": 1,
    "group_m": 2,
    "tma_stores": True,
}
TURNS = {"warpgroups": 2, "take_turns": True}
THREADS = {"tma_stores": False}


def product(layouts, *sizes, **options):
    """The sizes are those of the axes in alphabetical order."""
    axes = sorted(set(re.findall(r"\w", layouts)))
    return FusedProduct(layouts, dict(zip(axes, sizes, strict=True)), **options)


def convolution(layouts, shape, filters, element="bf16", **options):
    extents = dict(zip(layouts.partition(",")[0], shape, strict=True))
    return Sliding(layouts, extents | {"f": filters}, element=element, **options)


# Each problem, and how its config differs from the plainest.
CASES = {
    "widest": (
        product("mk,kn->mn", 200, 131, 264, result="bf16", epilogue="bias"),
        {"tile_m": 128, "tile_n": 256, "warpgroups": 2, "cluster_m": 2},
    ),
    "odd_cluster": (
        product("km,nk->mn", 72, 136, 72, elements=("f16", "f16"), special=True),
        {"cluster_n": 2, "stages": 3},
    ),
    "turns": (
        product("bmk,bkn->bmn", 5, 136, 130, 40, result="bf16", epilogue="long"),
        {"tile_m": 128, "cluster_m": 2, "stages": 5} | TURNS,
    ),
    "narrow_panels": (
        product("mk,kn->mn", 40, 70, 168, result="f16"),
        {"tile_n": 160, "tile_k": 32, "cluster_m": 2},
    ),
    "odd_rows": (
        product("mk,nk->mn", 24, 257, 67, epilogue="residual"),
        {"tile_m": 256, "tile_k": 16, "warpgroups": 2} | THREADS,
    ),
    "vectors": (
        product("km,kn->nm", 131, 72, 72, result="bf16", epilogue="residual"),
        {"tile_n": 64, "tile_k": 128} | THREADS | TURNS,
    ),
    "heads": (
        product("bhmk,hkn->bmn", 3, 2, 24, 20, 40),
        {"tile_k": 32},
    ),
    "dynamic": (
        product("bkm,bkn->bmn", 2, 77, 72, 40, dynamic="bk", epilogue="bias"),
        TURNS,
    ),
    "dynamic_rows": (product("mk,nk->mn", 72, 200, 33, dynamic="mn"), THREADS),
    "no_terms": (product("km,kn->mn", 0, 72, 40, dynamic="k", epilogue="bias"), {}),
    "no_rows": (product("mk,kn->mn", 64, 0, 40, dynamic="m"), {"cluster_m": 2}),
    "bytes": (
        product("mk,nk->mn", 272, 70, 52, elements=("ui8", "i8"), epilogue="bias"),
        {"tile_n": 64},
    ),
    "f8": (
        product("mk,nk->mn", 272, 130, 40, elements=F8, result="bf16"),
        {"tile_m": 128, "warpgroups": 2},
    ),
    "tf32": (product("mk,nk->mn", 44, 70, 36, elements=("f32", "f32")), {}),
    "padded": (
        convolution("nhwc,fhwc->nhwf", (3, 7, 6, 24), 40, special=True),
        {"cluster_n": 2},
    ),
    "strided": (
        convolution("nhwc,hwcf->nhwf", (1, 21, 30, 16), 24, stride=2, dilation=2),
        THREADS,
    ),
    "to_planar": (
        convolution("nhwc,fhwc->nfhw", (2, 5, 12, 16), 20, "i8", dynamic="n"),
        THREADS,
    ),
}


def configured(function, case):
    """Gives the contraction in a function of a dump that config, on wgmma."""
    problem, config = case
    depth = 128 // problem.inputs[0].itemsize
    entries = {"instruction": "wgmma", "tile_k": depth} | PLAINEST | config
    text = ", ".join(f"{key} = {json.dumps(value)}" for key, value in entries.items())
    pattern = r'(hero "contract" .*? config \{).*?\}'
    function, count = re.subn(pattern, rf"\1{text}}}", function)
    assert count > 0
    return function


def uncut(functions):
    return f"module attributes {{tc.k_parts = 1}} {{ {functions} }}"


def dump_cases(cases, target, folder):
    source, dump = folder / "cases.mlir", folder / "kernels.mlir"
    functions = "".join(problem.function(name) for name, (problem, _) in cases.items())
    source.write_text(uncut(functions))
    text = call("tc-compile", source, f"--target={target}", "--emit=kernels").stdout
    head, *functions = re.split(r"(?=func\.func @)", text)
    names = (re.match(r"func.func @(\w+)", function)[1] for function in functions)
    dump.write_text("".join([head, *map(configured, functions, map(cases.get, names))]))
    return dump


def compile_cases(cases, folder):
    dump = dump_cases(cases, "sim:sm_90a", folder)
    call("tc-compile", dump, "-o", folder / "cases.tcm")
    return Module(folder / "cases.tcm")


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return compile_cases(CASES, tmp_path_factory.mktemp("hopper"))


@pytest.fixture(autouse=True)
def few_multiprocessors(monkeypatch):
    """So that each block makes several tiles."""
    monkeypatch.setenv("TC_SIM_MULTIPROCESSORS", "2")


@pytest.mark.parametrize("name", CASES)
def test_config(name, module, tmp_path, monkeypatch):
    problem, _ = CASES[name]
    counters = tmp_path / "counters.jsonl"
    monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    (got,) = module.run(*problem.inputs, device="sim", function=name)
    assert problem.mismatch(got) == ""
    if got.size:
        assert json.loads(counters.read_text().splitlines()[-1])["bank_conflicts"] == 0


@pytest.mark.requires("ptxas")
def test_products_stay_asynchronous(tmp_path):
    """ptxas reports with a code from C7500 on what it serializes or ignores."""
    names = CASES if RANDOM_COUNT else ["widest", "turns", "no_terms", "bytes", "f8"]
    dump = dump_cases({name: CASES[name] for name in names}, "cuda:sm_90a", tmp_path)
    ptx = tmp_path / "cases.ptx"
    call("tc-compile", dump, "--emit=asm", "-o", ptx)
    log = call("ptxas", "-v", "-arch=sm_90a", ptx, "-o", tmp_path / "cubin").stderr
    assert re.findall(r".*C75\d\d.*", log) == []
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    # setmaxnreg would wait for ever for registers that the block never had.
    assert log.count("Used 168 registers") == ptx.read_text().count("setmaxnreg.inc")


@pytest.mark.parametrize(("element", "n"), [("i8", 1040), ("f16", 1031)])
def test_weight_is_transposed_once(element, n, tmp_path):
    """wgmma cannot transpose bytes, nor TMA fetch rows of 1031 halves."""
    options = {"elements": (element, element), "constant": True, "dynamic": "m"}
    problem = product("mk,kn->mn", 256, 9, n, **options)
    source = tmp_path / "weight.mlir"
    source.write_text(problem.function("main"))
    flags = ["--target=sim:sm_90a", "--remarks", "-o", tmp_path / "weight.tcm"]
    remarks = call("tc-compile", source, *flags).stderr
    assert re.search("kernel transpose.* runs once.*\n.*instruction=wgmma", remarks)
    (got,) = Module(tmp_path / "weight.tcm").run(*problem.inputs, device="sim")
    assert problem.mismatch(got) == ""


def test_host_checks_dynamic_strides(tmp_path, monkeypatch):
    def problem(k, n):
        return product("mk,kn->mn", k, 70, n, epilogue="residual", dynamic="mnk")

    module = compile_program(problem(8, 8).function("main"), tmp_path, "sim:sm_90a")
    listing = call("tc-dump", module.path).stdout
    (guarded,) = re.findall(r"(matmul\w+)(?:(?!matmul).)*guarded=1", listing, re.DOTALL)
    counters = tmp_path / "counters.jsonl"
    monkeypatch.setenv("TC_SIM_COUNTERS", str(counters))
    for k, n in [(72, 40), (0, 40), (68, 40), (72, 44)]:
        (got,) = module.run(*problem(k, n).inputs, device="sim")
        assert problem(k, n).mismatch(got) == ""
    kernels = (json.loads(line)["kernel"] for line in counters.read_text().splitlines())
    assert [kernel == guarded for kernel in kernels] == [True, True, False, False]


def test_tf32_is_rounded_not_truncated(tmp_path):
    problem = product("mk,nk->mn", 32, 64, 64, elements=("f32", "f32"))
    program = problem.function("main")
    module = compile_program(program, tmp_path, "sim:sm_90a", ["--allow-tf32"])
    assert "instruction=wgmma" in call("tc-dump", module.path).stdout
    a = np.full((64, 32), 1 + 3 / 4096, np.float32)
    (got,) = module.run(a, a, *problem.inputs[2:], device="sim")
    assert np.all(got == 32 * (1 + 1 / 1024) ** 2)


def random_product(choices):
    def extent(unit):
        return unit * choices.randint(1, 300 // unit)

    elements = choices.choice(
        [("bf16", "bf16"), ("f16", "f16")] * 2 + [("i8", "ui8"), F8, ("f32", "f32")]
    )
    floats, is_half = "f" in elements[0], "16" in elements[0]
    lhs, rhs = (x[:: choices.choice([1, -1]) if is_half else 1] for x in ("mk", "nk"))
    out = choices.choice(["mn", "mn", "nm"])
    stores = choices.random() < 0.5
    aligned = lhs[-1] + rhs[-1] + out[-1] * stores
    extents = {x: extent(16 if x in aligned else 1) for x in "mnk"}
    extents["b"] = choices.randint(1, 3)
    lhs, rhs = (choices.choice([x, "b" + x, f"{x[0]}b{x[1]}"]) for x in (lhs, rhs))
    problem = FusedProduct(
        f"{lhs},{rhs}->{'b' * ('b' in lhs + rhs)}{out}",
        extents,
        elements,
        choices.choice(["", "bf16" if floats else "i16"]),
        choices.choice(["", "bias", "residual"] + ["long"] * floats),
        "".join(x for x in "mnk" if x not in aligned and choices.random() < 0.2),
    )
    roles = choices.choice([{}, {"warpgroups": 2}, TURNS])
    rows = choices.choice([64, 128])
    registers = 96 if elements == F8 else 192
    config = roles | {
        "tile_m": rows * (2 if roles and roles != TURNS else 1),
        "tile_n": 32 * choices.randint(1, min(8, registers * 4 // rows)),
        "stages": choices.randint(2, 3),
        choices.choice(["cluster_m", "cluster_n"]): choices.randint(1, 2),
        "group_m": choices.randint(1, 3),
        "tma_stores": stores and ("b" in lhs) == ("b" in rhs),
    }
    return problem, config | choices.choice([{}, {"tile_k": 32}])


def random_convolution(choices):
    element = choices.choice(["f16", "bf16", "i8"])
    spatial = choices.choice(["w", "hw", "hw", "hw", "dhw"])
    group = choices.choice(["", "", "g"]) if spatial == "hw" else ""
    filters = choices.choice([f"f{spatial}c"] + [f"{spatial}cf"] * (element != "i8"))
    result = choices.choice([f"n{spatial}{group}f", f"n{group}f{spatial}"])
    shape = [choices.randint(1, 3), *(choices.randint(5, 18) for _ in spatial)]
    problem = convolution(
        f"n{spatial}{group}c,{group}{filters}->{result}",
        [*shape, *[2] * len(group), 16 * choices.randint(1, 5)],
        8 * choices.randint(1, 9),
        element,
        size=tuple(choices.randint(1, 3) for _ in spatial),
        stride=choices.choice([1, 1, 2, 3]),
        dilation=choices.choice([1, 1, 2]),
        padding=(choices.randint(1, 2), choices.randint(0, 2)),
        dynamic=choices.choice(["", "", "n", "nhw"]),
    )
    config = choices.choice([{}, {"tile_m": 128, "warpgroups": 2}, TURNS]) | {
        "tile_n": choices.choice([32, 64]),
        "tile_k": choices.choice([32, 64]),
        choices.choice(["cluster_m", "cluster_n"]): choices.randint(1, 2),
        "tma_stores": result.endswith("f") and choices.random() < 0.5,
    }
    return problem, config


@pytest.mark.parametrize("make", [random_product, random_convolution])
@pytest.mark.parametrize("index", range(RANDOM_COUNT))
def test_random_config(index, make, tmp_path):
    case = make(random.Random(f"{os.environ.get('TC_HOPPER_SEED')} {index}"))
    print(case)
    (got,) = compile_cases({"main": case}, tmp_path).run(*case[0].inputs, device="sim")
    assert case[0].mismatch(got) == ""

"""Each way to tile a contraction, at a size that the cost model picks it for."""

import re

import numpy as np
import pytest

from tctest import reference, sweep
from tctest.builder import module_text, plain_matmul
from tctest.cases import make_case
from tctest.reference import Bounded
from tctest.tensors import DTYPES
from tctest.tilings import CPU_TILINGS, contraction
from tctest.tools import call, compile_program

AVX512 = "cpu:znver4"


@pytest.mark.parametrize("name", CPU_TILINGS)
def test_cost_model_picks(name, tmp_path):
    source = tmp_path / "case.mlir"
    source.write_text(module_text([contraction(name, "f32")]))
    flags = ["--target=cpu:x86-64-v3", "--remarks", "--emit=kernels"]
    assert re.search(CPU_TILINGS[name][-1], call("tc-compile", source, *flags).stderr)


@pytest.mark.parametrize("element", ["f32", "bf16", "i8"])
def test_cpu_tilings(element, tmp_path):
    cases = [contraction(name, element) for name in CPU_TILINGS]
    assert sweep.check_cases(cases, "cpu", tmp_path) == []


def for_this_machine(text):
    """Keeps the tiles. LLVM splits their vectors, and tc.dot is spelled out."""
    return re.sub(r'tc\.target = "[^"]*"', 'tc.target = "cpu"', text)


@pytest.mark.parametrize("target", [AVX512, "cpu:alderlake"])
def test_vnni_tilings_on_any_machine(target, tmp_path):
    cases = [contraction(name, "i8") for name in CPU_TILINGS]
    assert sweep.check_edited(cases, target, "vector", for_this_machine, tmp_path) == []


def test_avx512_tilings_on_any_machine(tmp_path):
    cases = [contraction(name, "f32") for name in CPU_TILINGS]
    cases += [make_case(2, index) for index in range(24)]
    assert sweep.check_edited(cases, AVX512, "vector", for_this_machine, tmp_path) == []


@pytest.mark.parametrize(
    ("target", "types", "instruction", "count"),
    [
        ("cpu:x86-64-v3", ("f32", "f32"), r"vfmadd231ps.*%ymm", 96),
        ("cpu:x86-64-v3", ("i8", "i32"), r"vpmaddwd.*%ymm", 12),
        ("cpu:alderlake", ("i8", "i32"), r"vpdpbusd.*%ymm", 48),
        (AVX512, ("f32", "f32"), r"vfmadd231ps.*%zmm", 96),
        (AVX512, ("i8", "i32"), r"vpdpbusd.*%zmm", 96),
        ("cpu:icelake-server", ("f16", "f32"), r"vfmadd231ps.*%zmm", 96),
        ("cpu:icelake-server", ("i8", "i32"), r"vpdpbusd.*%zmm", 96),
    ],
)
def test_inner_loop_stays_in_registers(target, types, instruction, count, tmp_path):
    source = tmp_path / "matmul.mlir"
    source.write_text(plain_matmul((1024, 1024, 1024), *types))
    assembly = call("tc-compile", source, f"--target={target}", "--emit=asm").stdout
    blocks = re.split(r"^\.LBB\w+:|^\tj\w+\t", assembly, flags=re.MULTILINE)
    loops = [block for block in blocks if len(re.findall(instruction, block)) == count]
    assert len(loops) > 0
    assert [loop for loop in loops if "%rsp" in loop] == []


@pytest.mark.parametrize("target", ["sim:sm_80", "sim:gfx942"])
@pytest.mark.parametrize("element", ["f32", "f16", "i8"])
def test_largest_gpu_tile(target, element, tmp_path):
    shape = (301, 264, 72)
    source = tmp_path / "product.mlir"
    source.write_text(plain_matmul(shape, element, "i32" if element == "i8" else "f32"))
    dump = call("tc-compile", source, f"--target={target}", "--emit=kernels").stdout
    dump = re.sub(r"(tile_[mn]) = \d+", r"\1 = 128", dump)
    dump = re.sub(r"(warps_[mn]) = \d+", r"\1 = 2", dump)
    depth = {"f32": 16, "f16": 32, "i8": 64}[element]
    dump = re.sub(r"tile_k = \d+", f"tile_k = {depth}", dump)
    module = compile_program(dump, tmp_path, target)
    assert re.search("tile_m=128 tile_n=128", call("tc-dump", module.path).stdout)
    generator = np.random.default_rng(0)
    a, b = (
        generator.integers(-4, 4, size).astype(DTYPES[element])
        for size in [(shape[0], shape[2]), (shape[2], shape[1])]
    )
    (got,) = module.run(a, b, device="sim")
    assert np.array_equal(got, a.astype(np.float32) @ b.astype(np.float32))


def test_tf32_only_on_request(tmp_path):
    generator = np.random.default_rng(0)
    a, b = (generator.uniform(1, 2, s).astype(np.float32) for s in [(37, 72), (72, 40)])

    def rounded(x):
        """To TF32's 10 bits of fraction, ties away from zero."""
        return Bounded.of(((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32))

    def product(*flags):
        program = plain_matmul((37, 40, 72), "f32", "f32")
        module = compile_program(program, tmp_path, "sim:sm_80", flags)
        return module.run(a, b, device="sim")[0]

    in_f32 = reference.matmul(Bounded.of(a), Bounded.of(b))
    in_tf32 = reference.matmul(rounded(a), rounded(b))
    assert in_f32.mismatch(product()) == ""
    assert in_tf32.mismatch(product("--allow-tf32")) == ""
    assert in_f32.mismatch(product("--allow-tf32")) != ""

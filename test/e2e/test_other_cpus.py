"""Modules for CPUs other than this one: their code, and their results under qemu."""

import re

import numpy as np
import pytest

from generator import campaign
from tctest import emulator, paths, sweep
from tctest.attention import Attention
from tctest.builder import module_text, plain_matmul
from tctest.kinds import KINDS
from tctest.module_file import ModuleFile
from tctest.runtime import ADD_WEIGHT, refusal
from tctest.tilings import contraction
from tctest.tools import call, compile_program

needs_qemu = pytest.mark.requires("qemu")
# Each level, and a CPU of qemu's with nothing more that a compiler could use.
X86_LEVELS = {"x86-64": "Opteron_G1", "x86-64-v2": "Nehalem", "x86-64-v3": "Haswell"}

ONE_KIND_TO_AN_EMITTER = [
    "gelu",
    "sin",
    "argmax",
    "column_sum",
    "softmax",
    "layer_norm",
    "transpose",
    "pad",
    "sgd",
    "gather",
    "scatter_add",
    "scan",
    "sort",
    "top_k",
    "max_pool",
    "resize_bilinear",
    "conv_3x3_nchw",
    "conv_1x1_nhwc",
    "conv_depthwise_nhwc",
    "dynamic_softmax",
    "dynamic_matmul",
]


def faults_of(cases, module):
    outcomes = ((x, sweep.run_case(x, module, "cpu", ["--threads=3"])) for x in cases)
    return {case.name: fault for case, fault in outcomes if fault}


@needs_qemu
def test_kinds_of_kernel_on_aarch64(tmp_path):
    cases = [KINDS[name].case() for name in ONE_KIND_TO_AN_EMITTER]
    cases.append(Attention(23, 37, 5, 19, steps="scale causal").case("attention"))
    module = compile_program(module_text(cases), tmp_path, "cpu:aarch64")
    assert faults_of(cases, module) == {}


@needs_qemu
@pytest.mark.parametrize(
    ("cpu", "element", "tilings"),
    [
        ("cortex-a72", "f32", ["streamed rows", "several panels", "packed rows"]),
        ("cortex-a72", "i8", ["dot products", "shallow blocks"]),
        ("apple-m1", "bf16", ["shallow blocks"]),
        ("neoverse-v2", "i8", ["dot products", "several panels", "packed rows"]),
    ],
)
def test_products_on_aarch64(cpu, element, tilings, tmp_path):
    cases = [contraction(name, element) for name in tilings]
    module = compile_program(module_text(cases), tmp_path, f"cpu:{cpu}")
    assert faults_of(cases, module) == {}


@needs_qemu
@pytest.mark.parametrize("level", X86_LEVELS)
def test_a_level_of_x86_uses_nothing_more(level, tmp_path):
    cases = [KINDS[name].case() for name in ("gelu", "gather", "dynamic_softmax")]
    cases += [contraction("shallow blocks", element) for element in ("f16", "i8")]
    module = compile_program(module_text(cases), tmp_path, f"cpu:{level}")
    module.runner = emulator.x86_64(X86_LEVELS[level])
    assert faults_of(cases, module) == {}


def truncated(x, y):
    return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


def through(element, there, back):
    return (
        f"%f = arith.{there} %x : i128 to {element}\n"
        f"%z = arith.{back} %f : {element} to i128"
    )


# What LLVM would call a library for: from %x and %y to %z, and on Python's integers.
WIDE_OPS = {
    "%z = arith.divsi %x, %y : i128": truncated,
    "%z = arith.remsi %x, %y : i128": lambda x, y: x - y * truncated(x, y),
    "%z = arith.divui %x, %y : i128": lambda x, y: x % 2**128 // (y % 2**128),
    "%z = arith.remui %x, %y : i128": lambda x, y: x % 2**128 % (y % 2**128),
    through("f64", "sitofp", "fptosi"): lambda x, _: int(float(x)),
    through("f64", "uitofp", "fptoui"): lambda x, _: int(float(x % 2**128)),
}


def wide_program(count):
    lines = ["%half = arith.constant 64 : i128"]
    for x in "xy":
        lines += [
            f"%{x}h = arith.extui %{x}_high : i64 to i128",
            f"%{x}l = arith.extui %{x}_low : i64 to i128",
            f"%{x}s = arith.shli %{x}h, %half : i128",
            f"%{x} = arith.ori %{x}s, %{x}l : i128",
        ]
    lines.append("%sum0 = arith.constant 0 : i64")
    for i, op in enumerate(WIDE_OPS):
        lines += [
            re.sub("%([fz])", rf"%\g<1>{i}", op),
            f"%top{i} = arith.shrui %z{i}, %half : i128",
            f"%both{i} = arith.addi %top{i}, %z{i} : i128",
            f"%word{i} = arith.trunci %both{i} : i128 to i64",
            f"%sum{i + 1} = arith.xori %sum{i}, %word{i} : i64",
        ]
    body, total = "\n".join(lines), f"%sum{len(WIDE_OPS)}"
    names, tensor = ["x_high", "x_low", "y_high", "y_low"], f"tensor<{count}xi64>"
    return f"""
func.func @main({", ".join(f"%{x}s: {tensor}" for x in names)}) -> {tensor} {{
  %empty = tensor.empty() : {tensor}
  %all = linalg.map ins({", ".join(f"%{x}s" for x in names)}
      : {", ".join([tensor] * 4)})
      outs(%empty : {tensor}) ({", ".join(f"%{x}: i64" for x in [*names, "old"])}) {{
    {body}
    linalg.yield {total} : i64
  }}
  return %all : {tensor}
}}"""


@needs_qemu
@pytest.mark.parametrize("target", ["cpu:aarch64", "cpu:x86-64"])
def test_wide_integers_need_no_library(target, tmp_path):
    generator = np.random.default_rng(0)
    words = generator.integers(-(2**63), 2**63, (4, 50))
    words[::2] >>= generator.integers(1, 64, (2, 50))
    # As unsigned, a small negative number would round up to 2¹²⁸.
    words[0] = np.where(words[0] > -(2**12), abs(words[0]), words[0])
    want = []
    for x_high, x_low, y_high, y_low in words.T.tolist():
        x, y = (x_high << 64) + x_low % 2**64, (y_high << 64) + y_low % 2**64
        results = [op(x, y) % 2**128 for op in WIDE_OPS.values()]
        sums = np.array([(z + (z >> 64)) % 2**64 for z in results], np.uint64)
        want.append(np.bitwise_xor.reduce(sums))
    module = compile_program(wide_program(len(want)), tmp_path, target)
    (got,) = module.run(*words)
    assert got.view(np.uint64).tolist() == want


def inner_loops(program, target, folder):
    source = folder / "program.mlir"
    source.write_text(program)
    assembly = call("tc-compile", source, f"--target={target}", "--emit=asm").stdout
    assert not re.search(r"\bz\d+\.", assembly), "SVE"
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tb\.\w+\t\1$", assembly, re.M)
    return [body for _, body in loops]


@pytest.mark.parametrize(
    ("cpu", "types", "instruction"),
    [
        ("aarch64", ("f32", "f32"), r"fmla\t.*\.s\[\d\]"),
        ("neoverse-v2", ("f16", "f32"), r"fmla\t.*\.s\[\d\]"),
        ("neoverse-n1", ("i8", "i32"), r"sdot\t.*\.4b\[\d\]"),
    ],
)
def test_a_neon_matmul_multiplies_by_lane(cpu, types, instruction, tmp_path):
    loops = inner_loops(
        plain_matmul((1000, 1024, 1024), *types), f"cpu:{cpu}", tmp_path
    )
    (loop,) = (x for x in loops if len(re.findall(instruction, x)) == 5 * 4 * 4)
    assert "[sp" not in loop
    assert loop.count("\n") <= 100


def test_a_neon_convolution_stays_in_registers(tmp_path):
    case = KINDS["conv_strided_nchw"].case((1, 64, 24, 24))
    loops = inner_loops(module_text([case]), "cpu:neoverse-n1", tmp_path)
    (loop,) = (x for x in loops if x.count("fmla") >= 9 * 16)
    assert not re.search(r"\bq\d+, \[sp", loop)


@pytest.mark.parametrize(
    ("typed", "name", "arch", "features"),
    [
        ("cpu:arm64", "cpu:aarch64", "aarch64", {"neon"}),
        ("cpu:armv8-a", "cpu:armv8-a", "aarch64", {"neon"}),
        (
            "cpu:armv8.2-a+dotprod",
            "cpu:armv8.2-a+dotprod",
            "aarch64",
            {"neon", "dotprod"},
        ),
        ("cpu:grace", "cpu:grace", "aarch64", {"neon", "dotprod"}),
        ("rocm:gfx942@aarch64", "rocm:gfx942@aarch64", "aarch64", set()),
    ],
)
def test_what_a_name_means(typed, name, arch, features, tmp_path):
    module = ModuleFile(compile_program(ADD_WEIGHT, tmp_path, typed).path)
    assert [*module.kernel_counts()] == [name]
    assert module.hosts() == [(arch, features)]


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("cpu:neoverse_n1", "did you mean cpu:neoverse-n1?"),
        ("cpu:x86_64-v3", "did you mean cpu:x86-64-v3?"),
        ("aarch64", "did you mean cpu:aarch64?"),
        ("cpu:generic", "; the targets are"),
        ("cpu:armv8-a+nosimd", "; the targets are"),
        ("cpu:armv8-a+nothing", "; the targets are"),
        ("sim:sm_80@aarch64", "; the targets are"),
    ],
)
def test_an_unknown_name(typed, hint):
    command = ["tc-compile", ADD_WEIGHT, f"--target={typed}", "--emit=asm"]
    assert hint in refusal(*command, status=2)


@needs_qemu
def test_each_machine_picks_its_own_target(tmp_path):
    targets = "cpu:aarch64,cpu:x86-64-v3,cpu:neoverse-n1,cpu:x86-64,cpu:x86-64-v4"
    module = compile_program(ADD_WEIGHT, tmp_path, targets).path
    for runner, target in [
        (emulator.aarch64("cortex-a57"), "cpu:aarch64"),
        (emulator.aarch64("max"), "cpu:neoverse-n1"),
        (emulator.x86_64("IvyBridge"), "cpu:x86-64"),
        (emulator.x86_64("Haswell"), "cpu:x86-64-v3"),
    ]:
        printed = call(
            *runner,
            module,
            "--input=4xf32=1",
            "--benchmark",
            "--threads=1",
            "--expect=4xf32=11,21,31,41",
        ).stdout
        assert re.findall(r"cpu:[\w-]+", printed) == [target]
    listing = call(*emulator.aarch64("cortex-a53", tool="tc-dump"), module).stdout
    assert listing == call("tc-dump", module).stdout


@needs_qemu
@pytest.mark.parametrize(
    ("target", "cpu", "words"),
    [
        ("neoverse-n1", "cortex-a72", "needs dotprod, which this CPU lacks"),
        ("x86-64", "cortex-a72", "(recompile with --target=cpu:aarch64"),
        ("aarch64", "Haswell", "is x86_64 (recompile with --target=cpu or"),
        ("x86-64-v2", "Penryn", "needs sse4.2, popcnt, which"),
        ("x86-64-v3", "Haswell,-fma", "needs fma, which"),
        ("x86-64-v3", "Haswell,-xsave", "needs fma, avx, f16c, avx2, which"),
        ("x86-64-v4", "Haswell", "needs avx512f, avx512dq, avx512cd, avx512bw, "),
    ],
)
def test_a_cpu_that_lacks_an_instruction(target, cpu, words, tmp_path):
    module = compile_program(ADD_WEIGHT, tmp_path, f"cpu:{target}").path
    runner = emulator.aarch64(cpu) if "cortex" in cpu else emulator.x86_64(cpu)
    assert words in refusal(*runner, module, "--input=random")


@needs_qemu
@pytest.mark.parametrize("page", ["16384", "65536"])
def test_larger_pages(page, tmp_path):
    """The weight is mapped and dropped, and the result is a mapping of its own."""
    generator = np.random.default_rng(0)
    x, w = (generator.integers(-4, 4, s).astype("f4") for s in [(301, 9), (9, 2053)])
    program = plain_matmul((301, 2053, 9), "f32", "f32", weights=w)
    module = compile_program(program, tmp_path, "cpu:aarch64")
    log = tmp_path / "system-calls"
    module.runner = emulator.aarch64(
        "cortex-a53", "-p", page, "-strace", "-D", str(log)
    )
    assert np.array_equal(*module.run(x, flags=["--threads=1"]), x @ w)
    starts = re.findall(r"(?:munmap|madvise)\((0x\w+)", log.read_text())
    assert len(starts) > 0
    assert [start for start in starts if int(start, 16) % int(page)] == []


@needs_qemu
def test_a_gpu_with_an_aarch64_host(tmp_path):
    """The stand-in driver only logs its launches."""
    runtime = paths.ROOT / "runtime"
    call(
        *("clang", "--target=aarch64-linux-gnu", "-fuse-ld=lld", "-shared", "-fPIC"),
        *(
            f"-I{runtime}",
            f"-I{runtime}/include",
            "-DSTAND_IN_FOR_HIP",
            "-D_GNU_SOURCE",
        ),
        *paths.ROOT.glob("test/runtime/stand_in_*.c"),
        runtime / "sim/work.c",
        f"-o{tmp_path}/libamdhip64.so.7",
    )
    settings = ["-E", f"LD_LIBRARY_PATH={tmp_path}", "-E", "STAND_IN_ARCH=gfx942"]
    runner = emulator.aarch64("cortex-a53", *settings)
    both = compile_program(ADD_WEIGHT, tmp_path, "rocm:gfx942,rocm:gfx942@aarch64")
    assert "elementwise_4_f32_add" in call(*runner, both.path, "--input=random").stderr
    other = compile_program(ADD_WEIGHT, tmp_path, "rocm:gfx942")
    assert "with @aarch64" in refusal(*runner, other.path, "--input=random")


@needs_qemu
def test_the_guide(tmp_path):
    emulator.aarch64("max")
    (script,) = re.findall(
        r"```sh\n(.*?)```", (paths.ROOT / "docs/cpus.md").read_text(), re.S
    )
    (tmp_path / "docs").symlink_to(paths.ROOT / "docs")
    (tmp_path / "build").symlink_to(paths.BUILD)
    call("bash", "-ec", f'cd "$0"\n{script}', tmp_path)


@needs_qemu
def test_the_generator_on_aarch64():
    assert campaign.check_seeds(range(25, 33), ["cpu:neoverse-n1"]) == []

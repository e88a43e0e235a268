"""The CUDA and HIP paths, against stand_in_driver.c. No kernel runs here."""

import functools
import json
import os
import re

import pytest

from tctest import paths
from tctest.gpu_problems import PROBLEMS
from tctest.module_editor import ModuleEditor, Section
from tctest.runtime import ADD_WEIGHT, identity, refusal
from tctest.tools import call, compile_program

needs_ptxas = pytest.mark.requires("ptxas")
VENDORS = [
    pytest.param("cuda:sm_80", "80", marks=needs_ptxas),
    ("rocm:gfx942", "gfx942:sramecc+:xnack-"),
]
# Offsets in tc_file_kernel.
ARGUMENT_COUNT, BLOCK_SIZE, DYNAMIC_SHARED_BYTES, FLAGS = 20, 24, 28, 52

TWO_KERNELS = """func.func @pair(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = arith.negf %x : tensor<4xf32>
  %b = util.optimization_barrier %a : tensor<4xf32>
  %y = arith.negf %b : tensor<4xf32>
  return %y : tensor<4xf32>
}
"""
TENSOR_MAP = paths.ROOT / "test/runtime/Inputs/tensor_map.mlir"


@pytest.fixture(scope="module")
def module_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modules")
    text = ADD_WEIGHT.read_text() + identity("copy", ["3xi32", "0xf32"])
    text += TWO_KERNELS
    return functools.cache(lambda targets: compile_program(text, folder, targets).path)


def tc_run(module, *flags, **settings):
    """A command that runs the module on the stand-ins."""
    return [
        "env",
        f"LD_LIBRARY_PATH={paths.STAND_INS}",
        *(f"STAND_IN_{name.upper()}={value}" for name, value in settings.items()),
        *("tc-run", module, *(flags or ["--input=random"])),
    ]


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_data_goes_there_and_back(target, arch, module_for):
    flags = ["--function=copy", "--input=3xi32=7,8,9", "--input=0xf32"]
    done = call(*tc_run(module_for(target), *flags, arch=arch))
    assert done.stdout == "result 0: 3xi32=7,8,9\nresult 1: 0xf32=\n"
    assert ", 0 leaks" in done.stderr


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_launch_and_error_word(target, arch, module_for, tmp_path):
    editor = ModuleEditor(module_for(target))
    kernel = editor.records(Section.KERNELS)[0]
    editor.set("II", kernel + BLOCK_SIZE, 192, 50000)
    editor.set("H", kernel + FLAGS, 0)
    last = editor.get("I", kernel + ARGUMENT_COUNT)
    command = tc_run(editor.save(tmp_path / "m.tcm"), arch=arch, **{"assert": last})
    log = call(*command, check=False).stderr
    assert "grid 1,1,1 block 192,1,1 shared 50000" in log
    assert bool(re.search(r"attribute 8 of \w+ is 50000", log)) == ("cuda" in target)
    assert "error: a kernel failed assert number 7" in log


def test_enqueuing_kernels_that_set_the_error_word(tmp_path):
    program = paths.ROOT / "test/runtime/Inputs/async.mlir"
    editor = ModuleEditor(compile_program(program, tmp_path, "rocm:gfx942").path)
    for kernel in editor.records(Section.KERNELS):
        editor.set("H", kernel + FLAGS, 0)
    done = call(
        *("env", f"LD_LIBRARY_PATH={paths.STAND_INS}"),
        *("STAND_IN_ARCH=gfx942", "STAND_IN_NULL_STREAM=1", "STAND_IN_ASSERT=2"),
        *(paths.BUILD / "lib/stream-test", editor.save(tmp_path / "m.tcm"), "rocm:1"),
    )
    assert ", 0 leaks" in done.stderr


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_each_driver_call_failing(target, arch, module_for):
    module = module_for(target)
    log = call(*tc_run(module, arch=arch)).stderr
    calls = int(re.search(r"(\d+) calls", log)[1])
    survived = 0
    for failing in range(1, calls + 1):
        done = call(*tc_run(module, arch=arch, fail=f"{failing}:999"), check=False)
        assert ", 0 leaks" in done.stderr
        survived += done.returncode == 0
        if done.returncode != 0:
            assert done.returncode == 1
            assert "error 999: made to fail" in done.stderr
    # Nothing reports the waits before freeing two queues, three tensors and the
    # device. Each of two cubins has its PTX.
    assert survived == 6 + 2 * ("cuda" in target)


@pytest.mark.parametrize(("target", "arch"), VENDORS)
def test_replay_without_reading_the_error_word(target, arch, module_for):
    flags = ["--function=pair", "--input=random", "--calls=4"]
    log = call(*tc_run(module_for(target), *flags, arch=arch)).stderr
    events = re.findall(r"stand-in: (launch|capture 2|replay 2|read \d+)", log)
    assert events == ["launch", "launch", "capture 2", *["replay 2"] * 3, "read 16"]
    assert ", 0 leaks" in log


def test_a_refused_capture_falls_back(module_for):
    flags = ["--function=pair", "--input=random", "--calls=2"]
    command = functools.partial(
        tc_run, module_for("rocm:gfx942"), *flags, arch="gfx942"
    )
    calls = int(re.search(r"(\d+) calls", call(*command()).stderr)[1])
    fell_back = 0
    for failing in range(calls - 20, calls + 1):
        done = call(*command(fail=f"{failing}:999"), check=False)
        assert ", 0 leaks" in done.stderr
        if done.returncode == 0 and "replay" not in done.stderr:
            assert done.stderr.count("stand-in: launch") == 4
            fell_back += 1
    # Making a stream, beginning, each launch, ending and instantiating.
    assert fell_back == 6


def test_the_device_clock(module_for):
    flags = ["--input=random", "--benchmark", "--device-clock=8"]
    done = call(*tc_run(module_for("rocm:gfx942"), *flags, "--json", arch="gfx942"))
    assert json.loads(done.stdout)["median_ms"] == 12.5
    assert "only a GPU" in refusal("tc-run", module_for("cpu"), *flags)


def chosen_target(module, **settings):
    """A failure to load the code names it."""
    done = call(*tc_run(module, no_code=1, **settings), check=False)
    return re.search(r"preparing (\S+):", done.stderr)[1]


EVERY_CUDA_TARGET = "cuda,cuda:sm_86,cuda:sm_89"


@pytest.mark.parametrize(
    ("targets", "arch", "target"),
    [
        *(
            pytest.param(*row, marks=needs_ptxas)
            for row in [
                ("cuda", "86", "cuda:sm_80"),
                ("cuda", "90", "cuda:sm_90a"),
                ("cuda", "120", "cuda:sm_80"),
                (EVERY_CUDA_TARGET, "80", "cuda:sm_80"),
                (EVERY_CUDA_TARGET, "87", "cuda:sm_86"),
                (EVERY_CUDA_TARGET, "89", "cuda:sm_89"),
                (EVERY_CUDA_TARGET, "100", "cuda:sm_89"),
            ]
        ),
        ("rocm:gfx942,rocm:gfx90a", "gfx90a:xnack-", "rocm:gfx90a"),
    ],
)
def test_the_target_that_fits(targets, arch, target, module_for):
    assert chosen_target(module_for(targets), arch=arch) == target


@needs_ptxas
def test_the_cpu_serves_a_gpu_that_is_too_old(module_for):
    done = call(*tc_run(module_for("cpu,cuda:sm_80"), "--input=4xf32=1", arch="75"))
    assert done.stdout == "result 0: 4xf32=11,21,31,41\n"


@needs_ptxas
def test_a_target_that_needs_too_much_shared_memory(module_for, tmp_path):
    editor = ModuleEditor(module_for("cuda"))
    editor.set("I", editor.records(Section.KERNELS)[0] + DYNAMIC_SHARED_BYTES, 150000)
    module = editor.save(tmp_path / "m.tcm")
    message = refusal(*tc_run(module, arch="120", shared=101376))
    assert "cuda:sm_80 needs 150000 bytes of shared memory" in message
    assert "cuda:sm_90a does not run on sm_120" in message
    assert chosen_target(module, arch="100") == "cuda:sm_80"


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    text = TENSOR_MAP.read_text().replace("sim:sm_90a", "cuda:sm_90a")
    return compile_program(text, tmp_path_factory.mktemp("mapped"), "cuda:sm_90a").path


@needs_ptxas
@pytest.mark.parametrize(
    ("shape", "encoded"),
    [
        ("20x36", "[36 by 0, box 32 by 1] [20 by 144, box 8 by 1]"),
        ("0x36", "[1 by 0, box 32 by 1] [1 by 16, box 8 by 1]"),
        ("1x5", "[5 by 0, box 32 by 1] [1 by 32, box 8 by 1]"),
    ],
)
def test_a_tensor_map_is_encoded_once(shape, encoded, mapped):
    log = call(*tc_run(mapped, f"--input={shape}xf32=1", "--calls=3", arch="90")).stderr
    assert re.findall("map (.*)", log) == [f"type 2 swizzle 0 {encoded}"]
    assert "attribute 8 of sum_tiles is 102400" in log
    # The stand-in holds four clusters of two.
    assert log.count("grid 8,1,1 block 32,1,1 shared 102400") == 3


@needs_ptxas
def test_refusals_of_hopper_code(mapped):
    message = refusal(*tc_run(mapped, "--input=3x5xf32=1", arch="90"))
    assert "'sum_tiles': a tensor map's start and strides must be multiples" in message
    message = refusal(*tc_run(mapped, "--input=3x4xf32=1", arch="100"))
    assert "cuda:sm_90a does not run on sm_100 (cuda:sm_80 is the portable" in message


@needs_ptxas
def test_an_extent_that_coordinates_cannot_reach(tmp_path):
    text = TENSOR_MAP.read_text().replace("sim:sm_90a", "cuda:sm_90a")
    text = text.replace(
        "tc.yield %tiles, %zero, %zero, %zero, %columns, %rows,",
        f"""%many = arith.constant {2**31} : i64
        tc.yield %tiles, %zero, %zero, %zero, %columns, %many,""",
    )
    module = compile_program(text, tmp_path, "cuda:sm_90a").path
    message = refusal(*tc_run(module, "--input=3x4xf32=1", arch="90"))
    assert "a tensor map's extents must be less than 2^31" in message


@needs_ptxas
def test_ptx_when_the_cubin_is_refused(module_for):
    done = call(*tc_run(module_for("cuda:sm_80"), arch="90", no_elf=1))
    assert "load PTX" in done.stderr


@pytest.mark.parametrize(
    ("device", "settings", "words"),
    [
        ("rocm", {"arch": "gfx90a:xnack-"}, "rocm:gfx942 does not run on gfx90a"),
        ("rocm", {"arch": "gfx942", "no_elf": 1}, "ROCm error 209: no binary"),
        ("rocm:2", {}, "no ROCm device 2: the driver finds 2"),
        ("rocm", {"fail": "1:100"}, "the ROCm driver finds no device"),
        ("cuda", {"fail": "1:34"}, "no CUDA driver (libcuda.so.1 is the toolkit's"),
        ("cuda:1", {"arch": "90"}, "no target for device 'Stand-in 1'"),
    ],
)
def test_refusals(device, settings, words, module_for):
    flags = [f"--device={device}", "--input=random"]
    assert words in refusal(*tc_run(module_for("rocm:gfx942"), *flags, **settings))


@pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="has a CUDA driver")
def test_no_cuda_driver(module_for):
    message = refusal("tc-run", module_for("cpu"), "--device=cuda", "--input=random")
    assert "no CUDA driver" in message


@pytest.mark.parametrize(
    "problem",
    [x for x in PROBLEMS if x.kind in ("matmul_bias_gelu", "causal_attention")],
    ids=lambda problem: problem.kind,
)
def test_sm_80_fits_the_shared_memory_of_later_gpus(problem, tmp_path):
    source = tmp_path / "problem.mlir"
    source.write_text(problem.mlir())
    dump = call("tc-compile", source, "--target=cuda:sm_80", "--emit=vector").stdout
    assert 0 < max(map(int, re.findall(r"shared_bytes = (\d+)", dump))) <= 99 << 10

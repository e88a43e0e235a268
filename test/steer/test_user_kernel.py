"""Users' own kernels: run on the CPU, and carried into the module for a GPU."""

import re

import numpy as np
import pytest

from tctest import paths
from tctest.tools import ToolError, call, compile_program

KERNELS = """
#include <stdint.h>
// Unlike the op that it replaces, it adds 1000 times its task's number.
void product(const float* a, const float* b, const float* start, int64_t a_rows,
             int64_t start_rows, int64_t rows, float* c, int64_t task) {
  for (int64_t i = 4 * task; i < 4 * task + 4 && i < rows; i++)
    for (int j = 0; j < 5; j++) {
      float sum = start[i * 5 + j] + 1000 * task + a_rows - start_rows;
      for (int k = 0; k < 3; k++) sum += a[i * 3 + k] * b[k * 5 + j];
      c[i * 5 + j] = sum;
    }
}
void both(const float* x, const float* y, float* sum, int32_t* tasks, int64_t task) {
  for (int i = 0; i < 2; i++) sum[2 * task + i] = x[2 * task + i] + y[2 * task + i];
  tasks[task] = task;
}
"""
PRODUCT = """
func.func @main(%a: tensor<?x3xf32>, %b: tensor<3x5xf32>, %c: tensor<?x5xf32>)
    -> tensor<?x5xf32> {
  %p = linalg.matmul ins(%a, %b : tensor<?x3xf32>, tensor<3x5xf32>)
      outs(%c : tensor<?x5xf32>) -> tensor<?x5xf32>
  %y = arith.negf %p : tensor<?x5xf32>
  return %y : tensor<?x5xf32>
}
"""


def held(files, symbol="both", sizes="grid = 3, block_size = 2"):
    """A program that holds the op itself, on line 3."""
    names = ", ".join(f'"{file}"' for file in files)
    return f"""
func.func @main(%x: tensor<6xf32>) -> (tensor<6xf32>, tensor<3xi32>) {{
  %s, %t = tc.user_kernel "{symbol}" from [{names}] (%x, %x) {{{sizes}}}
      : (tensor<6xf32>, tensor<6xf32>) -> (tensor<6xf32>, tensor<3xi32>)
  %y = arith.mulf %s, %x : tensor<6xf32>
  return %y, %t : tensor<6xf32>, tensor<3xi32>
}}
"""


def build(folder, name, source, *command):
    (folder / name).write_text(source)
    output = folder / f"{name}.bin"
    call(*command, folder / name, "-o", output)
    return output


@pytest.fixture(scope="module")
def host_object(tmp_path_factory):
    folder = tmp_path_factory.mktemp("object")
    return build(folder, "k.c", KERNELS, paths.find_program("cc"), "-fPIC", "-c")


@pytest.fixture(scope="module")
def hsaco(tmp_path_factory):
    source = """
__attribute__((amdgpu_kernel, visibility("protected")))
void both(const float* x, const float* y, float* sum, int* tasks) {
  int task = __builtin_amdgcn_workgroup_id_x();
  int i = 2 * task + __builtin_amdgcn_workitem_id_x();
  sum[i] = x[i] + y[i];
  tasks[task] = task;
}
"""
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib", "-O1"]
    return build(tmp_path_factory.mktemp("hsaco"), "k.c", source, "clang", *flags)


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    source = """
.version 7.0
.target sm_80
.address_size 64
.visible .entry both(.param .u64 x, .param .u64 y, .param .u64 s, .param .u64 t) {
  ret;
}
"""
    return build(
        tmp_path_factory.mktemp("cubin"), "k.ptx", source, "ptxas", "-arch=sm_80"
    )


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_spec_swaps_in_c(tmp_path, host_object, flags):
    spec = tmp_path / "spec.mlir"
    spec.write_text(f"""
transform.named_sequence @__transform_main(%p: !transform.any_op) {{
  %m = transform.tc.match "matmul" in %p
  transform.tc.use_kernel "product" from ["{host_object}"] for %m {{tile = [4, 5]}}
  transform.yield
}}
""")
    flags = [*flags, f"--transform-spec={spec}"]
    module = compile_program(PRODUCT, tmp_path, "cpu", flags)
    b = np.arange(15, dtype=np.float32).reshape(3, 5)
    for rows in (11, 0):
        a = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        c = np.full((rows, 5), 7, np.float32)
        tasks = np.arange(rows)[:, None] // 4
        np.testing.assert_array_equal(
            module.run(a, b, c)[0], -(c + a @ b + 1000 * tasks)
        )


def test_program_holds_it_and_dumps_carry_it(tmp_path, host_object, hsaco):
    copy = tmp_path / "copy.o"
    copy.write_bytes(host_object.read_bytes())
    program = tmp_path / "program.mlir"
    program.write_text(held([hsaco, copy]))
    for stage in ("kernels", "vector"):
        call("tc-compile", program, f"--emit={stage}", "-o", tmp_path / stage)
    copy.unlink()
    x = np.arange(6, dtype=np.float32)
    for stage in ("kernels", "vector"):
        y, tasks = compile_program(tmp_path / stage, tmp_path).run(x)
        np.testing.assert_array_equal(y, 2 * x * x)
        np.testing.assert_array_equal(tasks, [0, 1, 2])


def check_carried(folder, files, target, wanted):
    sizes = "grid = 3, block_size = 2, shared_bytes = 512"
    module = compile_program(held(files, sizes=sizes), folder, target)
    assert wanted.read_bytes() in module.path.read_bytes()
    listing = call("tc-dump", module.path).stdout
    assert re.search(r"kernel both\n.*\n.* 2 threads\n.*\n.*\n.* 512 bytes", listing)


def test_hsaco_is_carried(tmp_path, host_object, hsaco):
    check_carried(tmp_path, [host_object, hsaco], "rocm:gfx942", hsaco)


def refusal(folder, program, target):
    (folder / "p.mlir").write_text(program)
    flags = [f"--target={target}", "-o", folder / "p.tcm"]
    done = call("tc-compile", folder / "p.mlir", *flags, check=False)
    assert done.returncode == 1 and "p.mlir:3:12: error: " in done.stderr, done.stderr
    return done.stderr


@pytest.mark.requires("ptxas")
def test_cubin_is_carried(tmp_path, hsaco, cubin):
    check_carried(tmp_path, [hsaco, cubin], "cuda:sm_86", cubin)
    assert "is a cubin for sm_80" in refusal(tmp_path, held([cubin]), "cuda:sm_90a")


def test_refusals(tmp_path, host_object, hsaco):
    cut = tmp_path / "cut.o"
    cut.write_bytes(host_object.read_bytes()[:200])
    for program, target, message in [
        (held([tmp_path / "none.o"]), "cpu", "cannot read .*none.o: No such file"),
        (held([tmp_path]), "cpu", "not a regular file"),
        (held([__file__]), "cpu", "is not a 64-bit ELF file"),
        (held([cut]), "cpu", "no function 'both'; it has none"),
        (
            held([host_object], "bot"),
            "cpu",
            "no function 'bot'; it has 'product', 'both'",
        ),
        (held([host_object]).replace("f32", "f8E5M2"), "cpu", "cannot take tensor"),
        (held([hsaco]), "cpu", "no file is for cpu.* is an hsaco for gfx942"),
        (held([hsaco]), "rocm:gfx90a", "no file is for rocm:gfx90a"),
        (held([host_object]), "rocm:gfx942", "is an x86-64 object"),
        (held([hsaco]), "sim:gfx942", "the simulator cannot run"),
        (held([hsaco], sizes=""), "rocm:gfx942", "'block_size' must be from 1"),
        (held([host_object], sizes="tile = [1, 1]"), "cpu", "'tile' needs a size"),
        (held([host_object], sizes="grids = 1"), "cpu", "no attribute 'grids'"),
    ]:
        assert re.search(message, refusal(tmp_path, program, target))


@pytest.mark.requires("no-sanitizer")  # lld jumps out of a fatal error, and leaks.
def test_the_linker_reports_a_damaged_object(tmp_path, host_object):
    damaged = bytearray(host_object.read_bytes())
    damaged[62:64] = (999).to_bytes(2, "little")  # The section of the sections' names.
    (tmp_path / "damaged.o").write_bytes(damaged)
    with pytest.raises(ToolError, match=r"status 1: .*\n.*linking failed: .*999"):
        compile_program(held([tmp_path / "damaged.o"]), tmp_path)


@pytest.mark.requires("qemu")
def test_each_architecture_takes_its_own_object(tmp_path, host_object):
    flags = ["--target=aarch64-linux-gnu", "-fPIC", "-c"]
    files = [host_object, build(tmp_path, "k.c", KERNELS, "clang", *flags)]
    x = np.arange(6, dtype=np.float32)
    for target, order in [("cpu:aarch64", files), ("cpu", files[::-1])]:
        y, _ = compile_program(held(order), tmp_path, target).run(x)
        assert np.array_equal(y, 2 * x * x)

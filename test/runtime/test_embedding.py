"""The public headers beside others, and modules in the caller's memory."""

import ctypes
import importlib.util
import mmap
from pathlib import Path

import numpy as np
import pytest

from tctest import paths
from tctest.builder import plain_matmul
from tctest.in_process import Context, Device
from tctest.module_file import ELEMENT_NAMES
from tctest.runtime import library
from tctest.tools import call, compile_program

FIELDS = {
    ("tc_dlpack_device", "DLDevice"): "device_type device_id",
    ("tc_dlpack_data_type", "DLDataType"): "code bits lanes",
    (
        "tc_dlpack_tensor",
        "DLTensor",
    ): "data device ndim dtype shape strides byte_offset",
    ("tc_dlpack_legacy", "DLManagedTensor"): "dl_tensor manager_ctx deleter",
    ("tc_dlpack_versioned", "DLManagedTensorVersioned"): (
        "version.major version.minor manager_ctx deleter flags dl_tensor"
    ),
}
CONSTANTS = {
    "MAJOR_VERSION": "DLPACK_MAJOR_VERSION",
    "CPU": "kDLCPU",
    "CUDA": "kDLCUDA",
    "CUDA_HOST": "kDLCUDAHost",
    "CUDA_MANAGED": "kDLCUDAManaged",
    "ROCM": "kDLROCM",
    "ROCM_HOST": "kDLROCMHost",
    "EXTENSION": "kDLExtDev",
    "READ_ONLY": "DLPACK_FLAG_BITMASK_READ_ONLY",
    "COPIED": "DLPACK_FLAG_BITMASK_IS_COPIED",
    "PADDED": "DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED",
}
TYPES = {
    "i1": "kDLBool, 8",
    "bf16": "kDLBfloat, 16",
    "f4E2M1FN": "kDLFloat4_e2m1fn, 4",
    "complex<f32>": "kDLComplex, 64",
    "complex<f64>": "kDLComplex, 128",
    **{f"i{n}": f"kDLInt, {n}" for n in (2, 4, 8, 16, 32, 64)},
    **{f"ui{n}": f"kDLUInt, {n}" for n in (2, 4, 8, 16, 32, 64)},
    **{f"f{n}": f"kDLFloat, {n}" for n in (16, 32, 64)},
    **{
        f"f8{x.upper()}": f"kDLFloat8_{x}, 8"
        for x in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
    },
}


def compile_c(text, folder, *flags, compiler="clang"):
    source = folder / "program.c"
    source.write_text(text)
    strict = ["-Wall", "-Wextra", "-Werror", f"-I{paths.ROOT}/runtime/include"]
    call(compiler, *strict, *flags, source)


@pytest.fixture
def dlpack_h():
    if not (torch := importlib.util.find_spec("torch")):
        pytest.skip("needs the dlpack.h that PyTorch ships")
    return Path(torch.origin).parent / "include/ATen/dlpack.h"


@pytest.mark.parametrize("language", ["c99", "c11", "c++11", "c++20"])
def test_each_header_stands_alone(language):
    headers = ["runtime", "observer", "module_records", "dlpack", "status", "tensor"]
    call(
        "clang",
        *("-x", language.rstrip("0123456789"), f"-std={language}", "-fsyntax-only"),
        *("-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-unused-function"),
        f"-I{paths.ROOT}/runtime/include",
        *(paths.ROOT / f"runtime/include/tc/{name}.h" for name in headers),
    )


@pytest.mark.parametrize("language", ["c", "c++"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_header_takes_the_real_structs(language, order, dlpack_h, tmp_path):
    includes = [f'#include "{dlpack_h}"\n', '#include "tc/runtime.h"\n'][::order]
    text = """tc_status pass(DLManagedTensorVersioned* x, DLManagedTensor** y) {
      tc_buffer* buffer;
      tc_buffer_from_dlpack(NULL, x, &buffer);
      return tc_buffer_to_legacy_dlpack(buffer, y);
    }"""
    compile_c("".join(includes) + text, tmp_path, "-fsyntax-only", "-x", language)


@pytest.mark.requires("no-sanitizer")
def test_dlpack_is_as_its_header_says(dlpack_h, tmp_path):
    facts = [f"(int)TC_DLPACK_{ours} == {real}" for ours, real in CONSTANTS.items()]
    for (ours, real), fields in FIELDS.items():
        facts.append(f"sizeof({ours}) == sizeof({real})")
        for field in fields.split():
            facts.append(f"offsetof({ours}, {field}) == offsetof({real}, {field})")
            facts.append(f"sizeof(({ours}*)0)->{field} == sizeof(({real}*)0)->{field}")
    for number, name in ELEMENT_NAMES.items():
        dtype = f"(tc_dlpack_data_type){{{TYPES[name]}, 1}}"
        facts.append(f"tc_dlpack_element_type({dtype}) == {number}")
    checks = "".join(f'if (!({x})) wrong = puts("{x}");\n' for x in facts)
    compile_c(
        f"""#include <stdio.h>
        #include "{dlpack_h}"
        #include "tc/dlpack.h"
        int main(void) {{ int wrong = 0; {checks} return wrong != 0; }}""",
        tmp_path,
        *("-o", tmp_path / "check", f"-L{paths.BUILD}/lib", "-ltc_runtime"),
        f"-Wl,-rpath,{paths.BUILD}/lib",
    )
    call(tmp_path / "check")


@pytest.mark.parametrize("offset", [0, 8, 3])
def test_a_module_borrows_the_callers_bytes(offset, tmp_path):
    """The weight is large enough that a file's pages would be dropped."""
    weights = np.arange(256 * 128, dtype=np.float32).reshape(256, 128) % 7
    text = plain_matmul((3, 128, 256), "f32", "f32", weights=weights)
    data = compile_program(text, tmp_path).path.read_bytes()
    memory = mmap.mmap(-1, offset + len(data), flags=mmap.MAP_PRIVATE)
    memory[offset:] = data
    borrowed = memoryview(memory)[offset:]
    context = Context(borrowed, Device("cpu", threads=1))
    x = np.ones((3, 256), np.float32)
    np.testing.assert_array_equal(context.run("main", x), [x @ weights])
    assert memory[offset:] == data

    module_bytes, size = library()["tc_module_bytes"], ctypes.c_size_t()
    module_bytes.restype = ctypes.c_void_p
    address = module_bytes(context.module, ctypes.byref(size))
    assert ctypes.string_at(address, size.value) == data
    assert (address == np.asarray(borrowed).ctypes.data) == (offset % 8 == 0)

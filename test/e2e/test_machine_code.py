"""A 1024x1024x1024 matmul uses each GPU's matrix instructions, without spills."""

import re

import pytest

from tctest.builder import plain_matmul
from tctest.tools import call

# Types of the inputs and the result; NVIDIA's instruction; AMD's.
INSTRUCTIONS = [
    ("f16", "f16", r"HG?MMA\.\w+\.F32 ", r"v_mfma_f32_\w+_f16"),
    ("f16", "f32", r"HG?MMA\.\w+\.F32 ", r"v_mfma_f32_\w+_f16"),
    ("bf16", "bf16", r"HG?MMA\.\w+\.F32\.BF16", r"v_mfma_f32_\w+_bf16"),
    ("bf16", "f32", r"HG?MMA\.\w+\.F32\.BF16", r"v_mfma_f32_\w+_bf16"),
    ("i8", "i32", r"IG?MMA\.\w+\.S8\.S8", r"v_mfma_i32_\w+_i8"),
    ("f32", "f32", r"FFMA", r"v_mfma_f32_\w+_f32"),
]
each_type = pytest.mark.parametrize(
    "row", INSTRUCTIONS, ids=lambda row: "-".join(row[:2])
)


def compile_binary(element, result_element, target, folder):
    source, binary = folder / "matmul.mlir", folder / "matmul.elf"
    source.write_text(plain_matmul((1024, 1024, 1024), element, result_element))
    call("tc-compile", source, f"--target={target}", "--emit=binary", "-o", binary)
    return binary


@pytest.mark.requires("ptxas", "nvdisasm")
@pytest.mark.parametrize("target", ["cuda:sm_80", "cuda:sm_90a"])
@each_type
def test_cuda(row, target, tmp_path):
    element, result_element, instruction, _ = row
    cubin = compile_binary(element, result_element, target, tmp_path)
    assembly = call("nvdisasm", "--print-code", cubin).stdout
    assert len(re.findall(instruction, assembly)) > 0
    assert assembly.count("TF32") == 0
    local_accesses = re.findall(r"\b(?:STL|LDL)\b", assembly)
    assert len(local_accesses) == 0


@each_type
def test_rocm(row, tmp_path):
    element, result_element, _, instruction = row
    hsaco = compile_binary(element, result_element, "rocm:gfx942", tmp_path)
    assembly = call("llvm-objdump", "--disassemble", hsaco).stdout
    assert len(re.findall(instruction, assembly)) > 0
    notes = call("llvm-readelf", "--notes", hsaco).stdout
    for field in ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size"):
        assert set(re.findall(rf"\.{field}: +(\d+)", notes)) == {"0"}, field

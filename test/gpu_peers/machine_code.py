"""Reads each kernel's resources and instructions from a cubin or an hsaco."""

import dataclasses
import math
import re
import tempfile
from pathlib import Path

from tctest.tools import call


@dataclasses.dataclass(frozen=True)
class Instruction:
    text: str
    target: str = ""  # the label that it may branch to
    falls_through: bool = True

    @property
    def matrix_flops(self) -> int:
        """One warp's share."""
        if shape := re.search(r"\bv_mfma_\w+?_(\d+)x(\d+)x(\d+)", self.text):
            return 2 * math.prod(map(int, shape.groups()))
        if shape := re.search(r"\b[HIQ]MMA\.(16|8)(8)(\d+)", self.text):
            return 2 * math.prod(map(int, shape.groups()))
        # One that writes RZ only closes a group.
        shape = re.search(r"\b[HIQ]GMMA\.(\d+)x(\d+)x(\d+)\S* R\d", self.text)
        return 2 * math.prod(map(int, shape.groups())) // 4 if shape else 0


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    registers: int
    spill_bytes: int  # all private memory, whether spilled to or indexed
    instructions: list[Instruction]
    labels: dict[str, int]
    # Only an hsaco is read for these.
    threads: int = 0
    static_shared_bytes: int = 0


def _sass_instruction(text: str) -> Instruction:
    ends = re.match(r"(@!?U?P\d )?(BRA|EXIT|RET|BPT\.TRAP)\b(.*)", text)
    if not ends:
        return Instruction(text)
    guard, _, rest = ends.groups()
    conditional = bool(guard or re.search(r"\bU?P\d|\.DIV|\.CONV", rest))
    target = re.search(r"`\((\.L\w+)\)", rest)
    return Instruction(text, target[1] if target else "", conditional)


def read_sass(listing: str) -> list[Kernel]:
    """Takes what nvdisasm prints."""

    def attribute(key: str, name: str) -> int:
        pattern = rf"{key}\n(?:.*\n){{0,8}}?.*index@\({name}\)\n.*\.word\s+(\w+)"
        return int(re.findall(pattern, listing)[0], 16)

    kernels = []
    sections = re.findall(r"^\.text\.(\w+):\n(.*?)(?=^//--|\Z)", listing, re.M | re.S)
    for name, code in sections:
        instructions: list[Instruction] = []
        labels = {}
        for label, text in re.findall(r"^(\.L\w+):|\*/\s+(.*?) ?;", code, re.M):
            if label:
                labels[label] = len(instructions)
            else:
                instructions.append(_sass_instruction(" ".join(text.split())))
        registers = attribute("EIATTR_REGCOUNT", name)
        frame = attribute("EIATTR_FRAME_SIZE", name)
        kernels.append(Kernel(name, registers, frame, instructions, labels))
    return kernels


def _amd_instruction(text: str) -> Instruction:
    opcode, _, operands = text.partition(" ")
    target = operands if "branch" in opcode else ""
    return Instruction(text, target, opcode not in ("s_branch", "s_endpgm"))


def read_amd_isa(listing: str, notes: str) -> list[Kernel]:
    """Takes what llvm-objdump and llvm-readelf print."""
    kernels = []
    for entry in re.split(r"^  - (?=\.a)", notes, flags=re.M)[1:]:
        fields = dict(re.findall(r"^    \.(\w+): +(\S+)", entry, re.M))
        code = listing.split(f"<{fields['name']}>:\n")[1]
        code = re.split(r"^\w+ <(?!L\d+>)", code, flags=re.M)[0]
        instructions: list[Instruction] = []
        labels = {}
        for label, text in re.findall(r"^\w+ <(L\d+)>:|^\t(.*?) *//", code, re.M):
            if label:
                labels[label] = len(instructions)
            else:
                instructions.append(_amd_instruction(text))
        spilled = 4 * int(fields["vgpr_spill_count"])
        kernels.append(
            Kernel(
                fields["name"],
                int(fields["vgpr_count"]),
                max(spilled, int(fields["private_segment_fixed_size"])),
                instructions,
                labels,
                int(fields["max_flat_workgroup_size"]),
                int(fields["group_segment_fixed_size"]),
            )
        )
    return kernels


def disassemble(binary: bytes, arch: str) -> list[str]:
    """The listings that `read_kernels` takes."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "kernels.elf")
        file.write_bytes(binary)
        if not arch.startswith("gfx"):
            return [call("nvdisasm", file).stdout]
        code = call("llvm-objdump", "--disassemble", "--symbolize-operands", file)
        return [code.stdout, call("llvm-readelf", "--notes", file).stdout]


def read_kernels(listings: list[str]) -> list[Kernel]:
    return read_sass(*listings) if len(listings) == 1 else read_amd_isa(*listings)

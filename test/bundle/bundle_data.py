"""Makes a program's inputs where it runs, and has the CPU say what it must return."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from bundle_session import Record, Session

Array = npt.NDArray[Any]


def split_type(tensor_type: str) -> tuple[tuple[int, ...], str]:
    """The shape and element of "2x3xf32"."""
    *shape, element = tensor_type.split("x")
    return tuple(map(int, shape)), element


def decode(data: bytes | Array, element: str) -> Array:
    """NumPy alone has no bf16."""
    if element == "bf16":
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(data, f"{element[0]}{int(element[1:]) // 8}")


def input_bits(program: Record, position: int) -> Array:
    """Drawn from the values that the manifest lists, as integers of their width."""
    tensor = program["inputs"][position]
    values = np.frombuffer(bytes.fromhex(tensor["values"]), f"i{tensor['width']}")
    shape, _ = split_type(tensor["type"])
    choices = np.random.default_rng(position).integers(
        len(values), size=shape, dtype=np.uint8
    )
    return np.asarray(values[choices])


def sample_positions(size: int) -> Array:
    return np.random.default_rng(0).integers(size, size=256)


def checking_flags(session: Session, program: Record, folder: Path) -> list[str]:
    """Writes the inputs and the CPU's results. With these, tc-run compares."""
    session.seconds_left()
    flags = [f"--calls={program['calls']}"]
    for i, tensor in enumerate(program["inputs"]):
        input_bits(program, i).tofile(folder / f"input{i}.bin")
        flags.append(f"--input={tensor['type']}=@{folder}/input{i}.bin")
    wanted = {folder / f"want{i}.bin": x for i, x in enumerate(program["results"])}
    outputs = [f"--output=@{path}" for path in wanted]
    session.tc_run(program["name"], session.reference, flags + outputs)
    flags += [f"--expect={x}=@{path}" for path, x in wanted.items()]
    return [*flags, f"--atol={program['atol']}", f"--rtol={program['rtol']}"]

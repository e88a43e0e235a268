"""What `options=` takes."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import torch

from tc._errors import ArgumentError

_CUDA_TARGETS = {(8, 6): "sm_86", (8, 9): "sm_89", (9, 0): "sm_90a"}


@dataclasses.dataclass(frozen=True)
class Options:
    fallback: bool = True
    pack_weights: bool = True
    threads: int | None = None
    target: str | None = None
    allow_tf32: bool = False
    cache: bool = True
    dump_dir: str | os.PathLike | None = None  # type: ignore[type-arg]

    @staticmethod
    def of(given: Mapping[str, Any]) -> "Options":
        types: dict[str, Any] = {x.name: x.type for x in dataclasses.fields(Options)}
        for name, value in given.items():
            if name not in types:
                raise ArgumentError(
                    f"tc has no option {name!r}; it has {', '.join(types)}"
                )
            if not isinstance(value, types[name]) or (name == "threads" and value == 0):
                raise ArgumentError(f"tc's option {name!r} cannot be {value!r}")
        return Options(**given)

    def target_for(self, device: torch.device) -> str:
        if self.target or device.type == "cpu":
            return self.target or "cpu"
        gpu = torch.cuda.get_device_properties(device)
        if torch.version.hip:
            return f"rocm:{gpu.gcnArchName.partition(':')[0]}"
        return f"cuda:{_CUDA_TARGETS.get((gpu.major, gpu.minor), 'sm_80')}"


def device_name(device: torch.device) -> str:
    """As `tc.load` takes it."""
    if device.type == "cpu":
        return "cpu"
    return f"{'rocm' if torch.version.hip else 'cuda'}:{device.index}"

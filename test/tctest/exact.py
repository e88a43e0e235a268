"""Functions with several results, each of which must have just the expected bits.

Any NaN stands for any other. Elements may be of every type that buffers hold.
"""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tctest.tensors import Array, TensorType
from tctest.tools import Module, compile_program, device_of

# A target and its flags.
MODES = {
    "cpu": ("cpu", []),
    "O0": ("cpu", ["-O0"]),
    "sm_80": ("sim:sm_80", []),
    "gfx942": ("sim:gfx942", []),
}


@dataclasses.dataclass
class Case:
    """Ops that compute the named results from the named arguments.

    !x is the type of %x, and !x.e its element. With `dynamic`, every extent in those
    types is a `?`. `rtol` allows an error, relative to each element's magnitude.
    """

    ops: str
    arguments: Mapping[str, Array]
    results: Mapping[str, Array]
    dynamic: bool = False
    rtol: float = 0

    def function(self, name: str) -> str:
        def listed(names: Mapping[str, Array], form: str) -> str:
            return ", ".join(form.format(each) for each in names)

        def spelled(found: re.Match[str]) -> str:
            tensor = TensorType.of({**self.arguments, **self.results}[found[1]])
            if found[2]:
                return tensor.element
            if self.dynamic:
                return f"tensor<{'?x' * len(tensor.shape)}{tensor.element}>"
            return str(tensor)

        types = listed(self.results, "!{}")
        arguments = listed(self.arguments, "%{0}: !{0}")
        text = (
            f"func.func @{name}({arguments}) -> ({types}) {{\n"
            f"{self.ops}\nreturn {listed(self.results, '%{}')} : {types}\n}}\n"
        )
        return re.sub(r"!(\w+)(\.e)?", spelled, text)


def elementwise(
    lines: Sequence[str],
    arguments: Mapping[str, Array],
    results: Mapping[str, Array],
    rtol: float = 0,
) -> Case:
    """One generic over vectors, in whose body `lines` make each result's element."""
    names = [*arguments, *results]
    body = re.sub(r"!(\w+)", r"!\1.e", "\n".join(lines)).replace("%", "%e.")

    def operands(group: Mapping[str, Array], prefix: str, suffix: str = "") -> str:
        values = ", ".join(f"%{prefix}{name}" for name in group)
        return f"{values} : {', '.join(f'!{name}{suffix}' for name in group)}"

    block = [f"%e.{name}: !{name}.e" for name in arguments]
    block += [f"%old.{name}: !{name}.e" for name in results]
    ops = "".join(f"%empty.{name} = tensor.empty() : !{name}\n" for name in results)
    ops += f"""{", ".join(f"%{name}" for name in results)} = linalg.generic {{
      indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * len(names))}],
      iterator_types = ["parallel"]}}
      ins({operands(arguments, "")}) outs({operands(results, "empty.")}) {{
    ^bb0({", ".join(block)}):
      {body}
      linalg.yield {operands(results, "e.", ".e")}
    }} -> ({", ".join(f"!{name}" for name in results)})"""
    return Case(ops, arguments, results, rtol=rtol)


def _mismatch(got: Array, want: Array, rtol: float) -> str:
    if TensorType.of(got) != TensorType.of(want):
        return f"expected {TensorType.of(want)}, got {TensorType.of(got)}"
    size = want.dtype.itemsize
    bits = [np.frombuffer(x.tobytes(), np.uint8).reshape(-1, size) for x in (got, want)]
    right = (bits[0] == bits[1]).all(axis=1)
    with np.errstate(all="ignore"):
        x, y = (each.ravel().astype(np.complex128) for each in (got, want))
        right |= np.isnan(x) & np.isnan(y)
        if rtol:
            right |= (x == y) | (np.isfinite(y) & (np.abs(x - y) <= rtol * np.abs(y)))
    wrong = np.flatnonzero(~right)
    if len(wrong) == 0:
        return ""
    return (
        f"{len(wrong)} of {got.size} are wrong; at {wrong[:4]} expected "
        f"{want.ravel()[wrong[:4]]}, got {got.ravel()[wrong[:4]]}"
    )


def program_of(cases: Mapping[str, Case]) -> str:
    return "".join(case.function(name) for name, case in cases.items())


def check_cases(module: Module, cases: Mapping[str, Case], device: str) -> None:
    problems = []
    for name, case in cases.items():
        results = module.run(*case.arguments.values(), device=device, function=name)
        for got, (result, want) in zip(results, case.results.items(), strict=True):
            if problem := _mismatch(got, want, case.rtol):
                problems.append(f"@{name} %{result}: {problem}")
    assert not problems, "\n".join(problems)


def share_of(cases: Mapping[str, Case], mode: str) -> dict[str, Case]:
    """All for the CPU. The other modes split them, unless TC_ALL_MODES is set."""
    if mode == "cpu" or os.environ.get("TC_ALL_MODES"):
        return dict(cases)
    return dict(list(cases.items())[list(MODES).index(mode) - 1 :: len(MODES) - 1])


def run_cases(
    cases: Mapping[str, Case], folder: Path, mode: str, rest: str = ""
) -> None:
    """`rest` is text that follows the functions."""
    target, flags = MODES[mode]
    cases = share_of(cases, mode)
    module = compile_program(program_of(cases) + rest, folder, target, flags)
    check_cases(module, cases, device_of(target))

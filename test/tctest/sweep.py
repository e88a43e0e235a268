"""Runs generated cases on a target, and keeps the files of those that fail."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from tctest import paths
from tctest.builder import Case, module_text
from tctest.tools import Module, ToolError, call, compile_program, device_of, input_flag

FAILURES = paths.BUILD / "sweep-failures"


def compile_cases(
    cases: Sequence[Case], target: str, folder: Path
) -> tuple[list[tuple[Case, Module]], list[tuple[Case, str]]]:
    """Returns the cases that compile, and the errors of those that do not.

    `target` may go on with flags, as in "cpu -O0".
    """
    name, *flags = target.split()
    try:
        module = compile_program(module_text(cases), folder, name, flags)
    except ToolError as error:
        if len(cases) == 1:
            return [], [(cases[0], str(error))]
        alone = [compile_cases([case], target, folder) for case in cases]
        compiled = [pair for pairs, _ in alone for pair in pairs]
        faults = [fault for _, faults in alone for fault in faults]
        return compiled, faults or [(cases[0], f"only among other functions: {error}")]
    return [(case, module) for case in cases], []


def run_case(case: Case, module: Module, target: str, flags: Sequence[str] = ()) -> str:
    """Says what went wrong; "" if nothing."""
    device = device_of(target.split()[0])
    try:
        got = module.run(*case.inputs, device=device, function=case.name, flags=flags)
    except ToolError as error:
        return str(error)
    return case.mismatch(got)


def check_cases(
    cases: Sequence[Case], target: str, folder: Path
) -> list[tuple[Case, str]]:
    """Returns the cases that fail, each with the reason."""
    compiled, faults = compile_cases(cases, target, folder)
    for i, (case, module) in enumerate(compiled):
        flags = [f"--threads={i % 5 + 1}"] if target.startswith("cpu") else []
        if fault := run_case(case, module, target, flags):
            faults.append((case, " ".join([fault, *flags])))
    return faults


def check_edited(
    cases: Sequence[Case],
    target: str,
    stage: str,
    edit: Callable[[str], str],
    folder: Path,
) -> list[tuple[Case, str]]:
    """As check_cases, but compiling goes on from an edited dump of `stage`."""
    source, dump, binary = (folder / name for name in ("in.mlir", "dump.mlir", "m.tcm"))
    source.write_text(module_text(cases))
    text = call("tc-compile", source, f"--target={target}", f"--emit={stage}").stdout
    dump.write_text(edit(text))
    resumed_target = [f"--target={target}"] if stage == "linalg" else []
    call("tc-compile", dump, *resumed_target, "-o", binary)
    outcomes = ((case, run_case(case, Module(binary), target)) for case in cases)
    return [(case, fault) for case, fault in outcomes if fault]


def keep_failure(case: Case, target: str, fault: str) -> str:
    """Saves the case by itself, and describes how to repeat the failure."""
    folder = FAILURES / f"{case.name}-{target.replace(' ', '')}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "case.mlir").write_text(module_text([case]))
    inputs = (input_flag(x, folder / f"input{i}") for i, x in enumerate(case.inputs))
    return (
        f"{case.name} ({case.summary})\n  {fault.strip()}\n"
        f"  tc-compile {folder}/case.mlir --target={target} -o case.tcm\n"
        f"  tc-run case.tcm {' '.join(inputs)}"
    )

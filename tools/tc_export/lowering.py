"""From a graph of ATen ops to linalg, by torch-mlir."""

import contextlib
import dataclasses
import re
import resource
import subprocess
from pathlib import Path
from typing import Any

import torch
from torch_mlir import _mlir_libs, fx, ir

from tc_export.entry import CALLEE, Entry
from tc_export.views import KEPT_OPS, respell_dynamic_views

# Its passes abort or loop on some programs, so they get a process of their own, with
# many times the processor time that they need.
_OPT = Path(_mlir_libs.__file__).with_name("torch-mlir-opt")
_LEAST_SECONDS, _BYTES_A_SECOND = 30, 5000


class ExportError(Exception):
    pass


def _refusal(reason: object) -> ExportError:
    return ExportError(f"torch-mlir cannot lower the model: {reason}")


def _run_passes(text: str, kept_ops: list[str], with_locations: bool) -> str:
    options = f"{{backend-legal-ops={','.join(kept_ops)}}}" if kept_ops else ""
    passes = [
        "func.func(torch-match-quantized-custom-ops)",
        f"torchdynamo-export-to-torch-backend-pipeline{options}",
        "torch-backend-to-linalg-on-tensors-backend-pipeline",
    ]
    command = [
        str(_OPT),
        f"--pass-pipeline=builtin.module({','.join(passes)})",
        f"--mlir-print-debuginfo={with_locations}",
        "--mlir-print-op-on-diagnostic=false",
    ]
    pipes: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, encoding="utf-8", errors="replace", **pipes) as opt:
        seconds = _LEAST_SECONDS + len(text) // _BYTES_A_SECOND
        # It may already be under a lower limit.
        with contextlib.suppress(PermissionError):
            resource.prlimit(opt.pid, resource.RLIMIT_CPU, (seconds, seconds))
        lowered, messages = opt.communicate(text)
    if opt.returncode != 0:
        error = re.search("error: (.{,200})", messages)
        raise _refusal(error[1] if error else "it crashed or did not finish")
    return str(lowered)


@dataclasses.dataclass(frozen=True)
class Signature:
    inputs: list[str]
    results: list[str]

    def __str__(self) -> str:
        return f"({', '.join(self.inputs)}) -> ({', '.join(self.results)})"


def _read_signature(text: str) -> Signature:
    (line,) = re.findall(rf"func\.func @{CALLEE}(\(.*?)(?: attributes .*)? \{{\n", text)
    inputs, _, results = re.sub(r'"(\\.|[^"])*"', "", line).rpartition(") -> ")
    return Signature(
        re.findall(r"%arg\d+: ([^ ,]+)", inputs), results.strip("()").split(", ")
    )


class Lowered:
    """The function that an `Entry` calls. Making it changes the graph.

    Its locations, if it has any, are lines of the model's Python source. If it
    `is_strict`, no dynamic extent of 1 is ever broadcast.
    """

    def __init__(
        self,
        module: torch.fx.GraphModule,
        with_locations: bool = False,
        is_strict: bool = False,
    ) -> None:
        kept_ops = KEPT_OPS if respell_dynamic_views(module.graph) else []
        try:
            imported = fx.stateless_fx_import(module, model_name=CALLEE)
        except Exception as error:  # It refuses with errors of many kinds.
            raise _refusal(error) from error
        if is_strict:
            strict = ir.UnitAttr.get(imported.context)
            callee = ir.SymbolTable(imported.operation)[CALLEE]
            callee.attributes["torch.assume_strict_symbolic_shapes"] = strict
        raw = imported.operation.get_asm(enable_debug_info=True)
        self._text = _run_passes(raw, kept_ops, with_locations)
        self.signature = _read_signature(self._text)

    def text(self, entry: Entry) -> str:
        """The whole program."""
        # IREE reads a scatter's attribute only in this spelling.
        printed = re.sub(
            r"tm_tensor\.scatter \{dimension_map = array<i64: ([\d, ]*)>\}",
            r"tm_tensor.scatter <dimension_map = [\1]>",
            self._text.replace(f"func.func @{CALLEE}", f"func.func private @{CALLEE}"),
        )
        body, _, rest = printed.rpartition("\n}")
        return f"{body}\n{entry.text()}}}{rest}"

"""From a torch.nn.Module to the two files. Weights never pass through MLIR."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from tc_export.entry import Entry
from tc_export.lowering import ExportError, Lowered, Signature
from tc_export.weights import FORMATS, Narrowed, Parameter, narrow, summed_dimension


def _placeholders(program: ExportedProgram) -> list[tuple[Any, torch.fx.Node]]:
    nodes = program.graph.find_nodes(op="placeholder")
    return list(zip(program.graph_signature.input_specs, nodes, strict=True))


def _first_names(tensors: dict[str, torch.Tensor]) -> dict[str, str]:
    """For each name, the first of those that are tied to it."""
    seen: dict[object, str] = {}
    return {
        name: seen.setdefault(
            (x.untyped_storage(), x.storage_offset(), x.shape, x.stride(), x.dtype),
            name,
        )
        for name, x in tensors.items()
    }


def _matrices(program: ExportedProgram, keys: dict[str, str]) -> dict[str, int]:
    """The weights that the model multiplies by, and the dimension K of each."""
    return {
        keys[spec.target]: k
        for spec, node in _placeholders(program)
        if spec.kind == InputKind.PARAMETER
        and (k := summed_dimension(node)) is not None
    }


def _lower(program: ExportedProgram) -> tuple[list[Any], list[Any], Lowered]:
    """The specs of what is left of the inputs and outputs, and the function."""
    graph, signature = program.graph, program.graph_signature
    (output,) = graph.find_nodes(op="output")
    outputs = zip(signature.output_specs, output.args[0], strict=True)
    kept = [(spec, node) for spec, node in outputs if node is not None]
    if not kept or not all(isinstance(node, torch.fx.Node) for _, node in kept):
        raise ExportError("the model must return or update tensors, and only tensors")
    output.args = (tuple(node for _, node in kept),)
    updated = {spec.target for spec, _ in kept} - {None}
    inputs = []
    for spec, node in _placeholders(program):
        if node.users or spec.kind == InputKind.USER_INPUT or spec.target in updated:
            inputs.append(spec)
        else:
            graph.erase_node(node)
    return inputs, [spec for spec, _ in kept], Lowered(program.graph_module)


def _write_entry(
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    signature: Signature,
    keys: dict[str, str],
    stored: dict[str, torch.Tensor | Narrowed],
) -> Entry:
    def name_of(spec: Any) -> object:
        if spec.kind in (InputKind.USER_INPUT, OutputKind.USER_INPUT_MUTATION):
            return "input", spec.target or spec.arg.name
        return keys.get(spec.target)

    entry, updated = Entry(), set(map(name_of, outputs))
    values: dict[object, str] = {}
    for spec, tensor in zip(inputs, signature.inputs, strict=True):
        name = name_of(spec)
        if name in values:
            continue
        if not isinstance(name, str):
            values[name] = entry.argument(tensor, name in updated)
        elif isinstance(weight := stored[name], Narrowed):
            values[name] = entry.widen(weight)
        else:
            values[name] = entry.load(Parameter(name, tensor, weight), name in updated)
    operands = [values[name_of(spec)] for spec in inputs]
    results = entry.call(operands, str(signature), len(outputs))
    for spec, result, tensor in zip(outputs, results, signature.results, strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            entry.give(result, tensor)
        else:
            entry.update(values[name_of(spec)], result, tensor)
    return entry


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """A module that is running may have the older file mapped."""
    partial = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _save(stem: Path, lowered: Lowered, entry: Entry) -> None:
    import safetensors.torch  # The torch.compile back end runs without it.

    data = {x.key: x.data.detach().contiguous().clone() for x in entry.parameters}
    with _replacing(Path(f"{stem}.mlir")) as text:
        text.write_text(lowered.text(entry))
        if not any(x.is_meta for x in data.values()):
            with _replacing(Path(f"{stem}.safetensors")) as weights:
                weights.write_bytes(safetensors.torch.save(data))


def export(
    model: torch.nn.Module,
    inputs: Sequence[torch.Tensor],
    stem: str | Path,
    *,
    dynamic_shapes: Any = None,
    weights: str = "f32",
) -> dict[str, torch.Tensor]:
    """Writes STEM.mlir and STEM.safetensors. Neither model nor inputs change.

    A model on the meta device has no weights, and gives only STEM.mlir.
    `inputs` and `dynamic_shapes` are as for torch.export.export. `weights` is the
    format of the f32 matrices that the model multiplies by. Returns those that
    were rounded, by name, as torch.func.functional_call takes them.
    """
    if weights not in FORMATS:
        raise ExportError(f"weights are one of {', '.join(FORMATS)}, not {weights!r}")
    if not all(isinstance(x, torch.Tensor) for x in inputs):
        raise ExportError("every input must be a tensor; wrap the model to fix others")
    # As copies, since tracing takes a tensor that is given twice for one input.
    examples = tuple(x.clone(memory_format=torch.contiguous_format) for x in inputs)
    with torch.no_grad():
        program = torch.export.export(model, examples, dynamic_shapes=dynamic_shapes)
    tensors = {
        k: x.detach() for k, x in (program.state_dict | program.constants).items()
    }
    matrices = {} if weights == "f32" else _matrices(program, _first_names(tensors))
    narrowed = {x: narrow(x, tensors[x], k, weights) for x, k in matrices.items()}

    with torch.no_grad():
        program = program.run_decompositions(get_decomposition_table())
    tensors |= program.constants
    input_specs, output_specs, lowered = _lower(program)
    keys, stored = _first_names(tensors), tensors | narrowed
    entry = _write_entry(input_specs, output_specs, lowered.signature, keys, stored)
    _save(Path(stem), lowered, entry)
    return {name: matrix.rounded for name, matrix in narrowed.items()}

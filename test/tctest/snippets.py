"""Small functions that are compiled as one module, and checked against NumPy.

Snippet("%r = linalg.abs ins(%x : !x) outs(%empty : !r) -> !r", np.abs(x), x=x)
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tctest import paths
from tctest.reference import Bounded
from tctest.tensors import DTYPES, Array, TensorType
from tctest.tools import compile_program, device_of

# A target and its flags.
MODES = {"cpu": ("cpu", []), "O0": ("cpu", ["-O0"]), "sim": ("sim:sm_80", [])}


class Snippet:
    """Ops that compute %r from the named arguments, where !x is the type of %x.

    %empty is a tensor.empty like %r. An argument that is a Python int is an index,
    and one that is a NumPy scalar is a scalar.
    """

    def __init__(self, ops: str, want: Array | Bounded, **arguments: Array | int):
        self.ops = ops
        self.want = want if isinstance(want, Bounded) else Bounded.of(np.asarray(want))
        self.arguments = arguments

    def function(self, name: str) -> str:
        types = {key: _type(value) for key, value in self.arguments.items()}
        signature = ", ".join(f"%{key}: {each}" for key, each in types.items())
        types["r"] = str(self.want.type)
        text = (
            f"func.func @{name}({signature}) -> !r {{\n"
            f"%empty = tensor.empty() : !r\n{self.ops}\nreturn %r : !r\n}}\n"
        )
        return re.sub(r"!(\w+)\b(?!\.)", lambda found: types[found[1]], text)


class DynamicSnippet(Snippet):
    """The same, with a ? for every extent. %empty is an argument."""

    def __init__(self, static: Snippet):
        empty = np.zeros(static.want.type.shape, static.want.type.dtype)
        super().__init__(static.ops, static.want, **static.arguments, empty=empty)

    def function(self, name: str) -> str:
        text = re.sub("%empty = .*", "", super().function(name))
        return re.sub(r"(?<!> : tensor<)(?<=[<x])\d+(?=x)", "?", text)


def _type(value: Array | int) -> str:
    if isinstance(value, int):
        return "index"
    tensor = TensorType.of(value)
    return str(tensor) if isinstance(value, np.ndarray) else tensor.element


def integers(*shape: int, element: str = "f32") -> Array:
    """Whole numbers so small that sums of their products are exact in f32."""
    values = np.random.default_rng([1, *shape]).integers(-9, 10, shape)
    return np.asarray(values).astype(DTYPES[element])


def ops_of_dialect(dialect: str) -> set[str]:
    """According to the headers of the MLIR that tc is built on."""
    folder = paths.LLVM_BIN.parent / "include/mlir/Dialect" / dialect.title() / "IR"
    text = "".join(header.read_text() for header in folder.glob("*.h.inc"))
    return set(re.findall(r'getOperationName\(\) {\s*return [\w:]+\("(.+?)"', text))


def ops_used_by(snippets: Mapping[str, Snippet], dialect: str) -> set[str]:
    text = "\n".join(each.function(name) for name, each in snippets.items())
    return set(re.findall(rf"(?<![#\w]){dialect}\.\w+", text))


def mismatches(
    snippets: Mapping[str, Snippet], folder: Path, mode: str
) -> dict[str, str]:
    """What is wrong with each snippet that fails in one of the MODES."""
    target, flags = MODES[mode]
    program = "".join(each.function(name) for name, each in snippets.items())
    module = compile_program(program, folder, target, flags)
    found = {}
    for name, snippet in snippets.items():
        inputs = map(np.asarray, snippet.arguments.values())
        (got,) = module.run(*inputs, device=device_of(target), function=name)
        found[name] = snippet.want.mismatch(got)
    return {name: message for name, message in found.items() if message}

"""What a call of a tiny function costs, and opening a large module."""

import argparse
import statistics
import tempfile
import timeit
from pathlib import Path

import numpy as np
import torch

import tc
from tctest import paths
from tctest.runtime import write_zeros
from tctest.tools import call, compile_program

TABLES, ROWS, COLUMNS = 125, 250_000, 4  # 500 MB


def sum_of(name: str, count: int, tensor: str) -> str:
    arguments = ", ".join(f"%x{i}: {tensor}" for i in range(count))
    adds = "".join(
        f"%s{i} = arith.addf %{'s' if i > 1 else 'x'}{i - 1}, %x{i} : {tensor}\n"
        for i in range(1, count)
    )
    return f"""func.func @{name}({arguments}) -> {tensor} {{
      {adds} return %s{count - 1} : {tensor}
    }}"""


TINY = "\n".join(
    [
        sum_of("add", 2, "tensor<4xf32>"),
        sum_of("dynamic_add", 2, "tensor<?xf32>"),
        sum_of("add_of_8", 8, "tensor<4xf32>"),
    ]
)


def lookups() -> str:
    """Adds a row of each table, so that calls read the weights where they lie."""
    table, row = f"tensor<{ROWS}x{COLUMNS}xf32>", f"tensor<{COLUMNS}xf32>"
    steps = "".join(
        f"""%t{i} = flow.tensor.constant #flow.parameter.named<"t{i}"> : {table}
        %r{i} = tensor.extract_slice %t{i}[%at, 0] [1, {COLUMNS}] [1, 1]
          : {table} to {row}
        %x{i + 1} = arith.addf %x{i}, %r{i} : {row}
        """
        for i in range(TABLES)
    )
    return f"""func.func @main(%x0: {row}) -> {row} {{
      %zero = arith.constant 0 : index
      %first = tensor.extract %x0[%zero] : {row}
      %whole = arith.fptosi %first : f32 to i32
      %at = arith.index_cast %whole : i32 to index
      {steps} return %x{TABLES} : {row}
    }}"""


def print_table(heads: list[str], rows: str) -> None:
    print(f"| {' | '.join(heads)} |\n| --- |{' ---: |' * (len(heads) - 1)}\n{rows}")


def from_c(mode: str, module: Path) -> str:
    return call("call-cost", mode, module).stdout


def from_python(tiny: Path) -> str:
    module = tc.load(tiny)
    rows = ""
    for name in module:
        rows += f"| `{name}` |"
        count = len(module[name].arguments)
        for make in np.asarray, torch.from_numpy:
            y, *xs = (make(np.ones(4, np.float32)) for _ in range(count + 1))
            for statement in "f(*xs)", "f(*xs, out=y)":
                names = {"f": module[name], "xs": xs, "y": y}
                rounds = timeit.repeat(statement, globals=names, repeat=101, number=200)
                rows += f" {statistics.median(rounds) / 200 * 1e6:.1f} µs |"
        rows += "\n"
    return rows


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory(dir=paths.BUILD) as name:
        folder = Path(name)
        tiny = compile_program(TINY, folder).path
        heads = ["from C", "kept buffers", "a new result", "all wrapped anew", "async"]
        print_table(heads, from_c("calls", tiny))
        heads = ["from Python", "NumPy", "with `out`", "PyTorch", "with `out`"]
        print_table(heads, from_python(tiny))

        weights = folder / "weights.safetensors"
        write_zeros(weights, {f"t{i}": (ROWS, COLUMNS) for i in range(TABLES)})
        large = compile_program(lookups(), folder, flags=[f"--params={weights}"]).path
        size = f"{large.stat().st_size / 1e6:.0f} MB"
        print_table([size, "in the page cache", "evicted"], from_c("open", large))


if __name__ == "__main__":
    main()

"""Peak memory while a module is prepared and run."""

import itertools
import json

import pytest

from tctest.runtime import write_zeros
from tctest.tools import call, compile_program

MIB = 1 << 20
# A layer's weight is just over a huge page, and the table is most of the model.
LAYERS, WIDTH, WORDS = 12, 736, 20000
ROWS = f"tensor<16x{WIDTH}xf32>"
SQUARE = f"tensor<{WIDTH}x{WIDTH}xf32>"
TABLE = f"tensor<{WORDS}x{WIDTH}xf32>"
SCORES = f"tensor<16x{WORDS}xf32>"


def layer(i):
    """Its weight is scaled and then packed, which leaves an intermediate."""
    return f"""
      %w{i} = flow.tensor.constant #flow.parameter.named<"w{i}"> : {SQUARE}
      %squared{i} = arith.mulf %w{i}, %w{i} : {SQUARE}
      %x{i + 1} = "mps.matmul"(%x{i}, %squared{i}) : ({ROWS}, {SQUARE}) -> {ROWS}"""


# The table is read by every call, and is also packed for the last product.
PROGRAM = f"""func.func @main(%first: index) -> {SCORES} {{
      %table = flow.tensor.constant #flow.parameter.named<"table"> : {TABLE}
      %x0 = tensor.extract_slice %table[%first, 0] [16, {WIDTH}] [1, 1]
        : {TABLE} to {ROWS}
      {"".join(map(layer, range(LAYERS)))}
      %y = "mps.matmul"(%x{LAYERS}, %table) {{transpose_rhs = true}}
        : ({ROWS}, {TABLE}) -> {SCORES}
      return %y : {SCORES}
    }}"""


@pytest.mark.parametrize("embedded", [False, True])
def test_the_peak_is_the_largest_weight_twice(embedded, tmp_path):
    file = tmp_path / "w.safetensors"
    shapes = {f"w{i}": (WIDTH, WIDTH) for i in range(LAYERS)}
    weights = write_zeros(file, shapes | {"table": (WORDS, WIDTH)})
    table = 4 * WORDS * WIDTH
    params = [f"--params={file}"]
    module = compile_program(PROGRAM, tmp_path, "cpu", params * embedded)
    flags = ["--input=i64=5", "--threads=1", "--benchmark", "--json"]
    printed = call("tc-run", module.path, *flags, *params * (not embedded)).stdout
    module.path.unlink()
    figures = json.loads(printed.splitlines()[-1])
    assert weights <= figures["prepared_bytes"] < 1.05 * weights
    assert figures["mapped_bytes"] == table
    assert 0 < figures["working_bytes"] <= 4 * MIB
    assert weights < figures["peak_resident_bytes"] < 2 * table + 16 * MIB


def test_dynamic_tensors_of_different_sizes_share_memory(tmp_path):
    widths = [8, 256, 8, 192, 8, 160, 8, 128, 8]
    types = [f"tensor<?x{width}xf32>" for width in widths]
    lines = []
    for i, shape in enumerate(itertools.pairwise(widths)):
        matrix = "tensor<{}x{}xf32>".format(*shape)
        lines.append(f"""%w{i} = arith.constant dense<{1 / shape[0] * 15}> : {matrix}
          %x{i + 1} = "mps.matmul"(%x{i}, %w{i})
            : ({types[i]}, {matrix}) -> {types[i + 1]}""")
    module = compile_program(
        f"""func.func @main(%x0: {types[0]}) -> {types[0]} {{
          {" ".join(lines)}
          return %x8 : {types[0]}
        }}""",
        tmp_path,
    )
    rows = 4099
    flags = [f"--input={rows}x8xf32=1", f"--expect={rows}x8xf32={15**8}"]
    printed = call("tc-run", module.path, *flags, "--benchmark", "--json").stdout
    widest = 4 * rows * max(widths)
    assert widest <= json.loads(printed)["working_bytes"] < 1.15 * widest


@pytest.mark.requires("no-sanitizer")
@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_spare_room_does_not_use_up_a_limit(limit, tmp_path):
    """32 times the 2 MiB intermediate would fit, and leave no room for the result."""
    module = compile_program(
        """!x = tensor<?x2xf32>
        !y = tensor<?x64xf32>
        func.func @main(%x: !x, %v: tensor<2x2xf32>, %w: tensor<2x64xf32>) -> !y {
          %t = "mps.matmul"(%x, %v) : (!x, tensor<2x2xf32>) -> !x
          %y = "mps.matmul"(%t, %w) : (!x, tensor<2x64xf32>) -> !y
          return %y : !y
        }""",
        tmp_path,
    )
    inputs = [f"--input={shape}xf32=1" for shape in ["262144x2", "2x2", "2x64"]]
    script = f'ulimit {limit} {180 << 10} && exec tc-run --threads=1 "$@"'
    printed = call("sh", "-c", script, "sh", module.path, *inputs).stdout
    assert printed.startswith("result 0: 262144x64xf32=4,4,")

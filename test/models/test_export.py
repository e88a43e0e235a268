"""The export script, on one real model and on small ones with awkward parts."""

import json
import re
import struct

import numpy as np
import pytest

from models import catalog
from tctest import paths
from tctest.in_process import Context, Device
from tctest.tools import call, compile_program


def test_a_real_model_runs_by_the_documented_commands(tmp_path):
    manual = (paths.ROOT / "docs/models.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", manual, re.DOTALL)[1]
    assert len(commands.replace("\\\n", "").splitlines()) == 3
    script = f'cd "$0"\n"$1"/{commands.rstrip()} --output=@got.npy'
    call("bash", "-ec", script, tmp_path, paths.ROOT)
    got, want = (np.load(tmp_path / x) for x in ("got.npy", "minilm.out0.npy"))
    assert got.shape == (1, 128, 384)
    assert catalog.relative_error([got], [want]) <= catalog.TOLERANCE
    assert (tmp_path / "minilm.mlir").stat().st_size < 1 << 20


@pytest.fixture(scope="module")
def torch():
    script = 'source "$0" && install_python_packages export'
    call("bash", "-c", script, paths.ROOT / "tools/setup.sh")
    import torch

    torch.set_num_threads(1)
    return torch


def module_of(torch, forward, **members):
    model = type("Model", (torch.nn.Module,), {"forward": forward})()
    for name, member in members.items():
        setattr(model, name, member)
    return model


def exported(model, inputs, folder, **options):
    """A context, the table of the .safetensors file, and the rounded weights."""
    from tc_export import export

    rounded = export(model, inputs, folder / "m", **options)
    weights = folder / "m.safetensors"
    data = weights.read_bytes()
    table = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
    module = compile_program(folder / "m.mlir", folder)
    return Context(module.path, Device("cpu", 1), [weights]), table, rounded


def assert_close(got, want):
    assert catalog.relative_error(got, [x.detach().numpy() for x in want]) < 1e-5


@pytest.mark.parametrize(
    ("weights", "table_bytes", "steps"),
    [("bf16", 7 * 64 * 2, 256), ("i8", 7 * 64, 254), ("i4", 7 * 64 // 2, 14)],
)
def test_narrow_weights(torch, tmp_path, weights, table_bytes, steps):
    """Tied, [N, K] and [K, N], with an odd number of nibbles and a row of zeros."""

    def forward(self, tokens):
        hidden = torch.addmm(self.bias, self.head(self.table(tokens)), self.odd)
        return self.last(hidden @ self.mixer)

    torch.manual_seed(0)
    shapes = {"bias": (64,), "odd": (7, 64), "mixer": (64, 5)}
    model = module_of(
        torch,
        forward,
        table=torch.nn.Embedding(7, 64),
        head=torch.nn.Linear(64, 7, bias=False),
        last=torch.nn.Linear(5, 3),
        **{name: torch.nn.Parameter(torch.randn(x)) for name, x in shapes.items()},
    )
    model.head.weight = model.table.weight
    model.table.weight.data[2] = 0
    tokens = torch.tensor([6, 2, 0])
    context, table, rounded = exported(model, [tokens], tmp_path, weights=weights)

    assert sorted(rounded) == ["last.weight", "mixer", "odd", "table.weight"]
    assert "head.weight" not in table
    start, end = table["table.weight"]["data_offsets"]
    assert end - start == table_bytes
    for name, matrix in rounded.items():
        exact = model.get_parameter(name)
        assert 0 < (matrix - exact).abs().max() <= exact.abs().max() / steps * 1.001
    want = torch.func.functional_call(model, rounded, tokens)
    assert_close(context.run("main", tokens.numpy()), [want])


def test_state_dynamic_extents_and_awkward_names(torch, tmp_path):
    from tc_export.entry import quote

    # torch.export itself cannot take a quotation mark in a name.
    assert quote('"\\\n') == r'"\22\5C\0A"'
    key = "a\t'b' %0 é"

    def forward(self, x, total):
        self.calls.add_(1)
        total.add_(x * self.get_parameter(key) * self.calls)
        return {"none": None, "sum": total.sum(0) + torch.tensor([1.0, 2.0, 3.0])}

    model = module_of(
        torch,
        forward,
        calls=torch.nn.Buffer(torch.ones(1)),
        unused=torch.nn.Linear(2, 2),
        **{key: torch.nn.Parameter(torch.randn(3))},
    )
    x, rows = torch.randn(4, 3), {0: torch.export.Dim("rows")}
    context, table, _ = exported(model, [x, x], tmp_path, dynamic_shapes=[rows, rows])
    assert {key, "calls"} <= set(table)
    assert not any(name.startswith("unused") for name in table)
    for count in 5, 2:
        x, total = torch.randn(2, count, 3)
        got = context.run("main", x.numpy(), total.numpy(), updated=[1])
        with torch.no_grad():
            assert_close(got, [model(x, total)["sum"], total])


def test_dynamic_views(torch, tmp_path):
    def forward(_, x):
        rows, columns, _ = x.shape
        merged = x.view(rows * columns, 6).exp()
        split = merged.view(rows, columns, 2, -1).sin()
        return merged, split, split.view(-1, 1, 3), x.view(rows, -1), x.view(1, -1, 6)

    model, free = module_of(torch, forward), torch.export.Dim.DYNAMIC
    shapes = [{0: free, 1: free}]
    context, *_ = exported(
        model, [torch.ones(2, 3, 6)], tmp_path, dynamic_shapes=shapes
    )
    for x in torch.randn(4, 5, 6), torch.randn(1, 1, 6):
        assert_close(context.run("main", x.numpy()), model(x))


def test_a_scatter_is_spelled_for_iree(torch, tmp_path):
    model = module_of(torch, lambda _, x, at, rows: x.index_copy(0, at, rows))
    inputs = [torch.randn(5, 3), torch.tensor([4, 1]), torch.randn(2, 3)]
    context, *_ = exported(model, inputs, tmp_path)
    assert "scatter <dimension_map = [0" in (tmp_path / "m.mlir").read_text()
    assert_close(context.run("main", *(x.numpy() for x in inputs)), [model(*inputs)])


def test_a_refused_model_leaves_no_files(torch, tmp_path):
    from tc_export import ExportError, export

    x = torch.ones(2, 2)
    for forward, inputs, message in [
        (lambda _, x, n: x * n, [x, 2], "every input must be a tensor"),
        (lambda _, x: 3, [x], "only tensors"),
        (lambda _, x: torch.linalg.eigvalsh(x), [x], "torch-mlir cannot lower"),
    ]:
        with pytest.raises(ExportError, match=message):
            export(module_of(torch, forward), inputs, tmp_path / "m")
    assert not any(tmp_path.iterdir())

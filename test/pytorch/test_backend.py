"""torch.compile(backend="tc") as its users meet it. A fallback fails a test."""

import concurrent.futures
import copy
import gc
import os
import re
import warnings
import weakref
from contextlib import nullcontext

import pytest

from tctest import paths

pytestmark = pytest.mark.filterwarnings("error:tc leaves to PyTorch")
long = pytest.mark.skipif(
    not os.environ.get("TC_ALL_MODES"), reason="set TC_ALL_MODES=1"
)


@pytest.fixture
def tc(torch):
    import tc

    return tc


@pytest.fixture
def events(tc, monkeypatch):
    """Weak references to what each call of tc.compile and tc.load gave."""
    seen = {"compile": [], "load": []}

    def watch(name, real):
        def noting(*arguments, **keywords):
            seen[name].append(weakref.ref(module := real(*arguments, **keywords)))
            return module

        monkeypatch.setattr(tc, name, noting)

    watch("compile", tc.compile)
    watch("load", tc.load)
    return seen


def assert_same(torch, compiled, eager, *arguments, **keywords):
    got, want = compiled(*arguments), eager(*arguments)
    torch.testing.assert_close(got, want, **keywords)
    return got


def ops_in_pytorch(torch, function):
    """The result, and the ops with arithmetic that PyTorch ran for it."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU]
    ) as run:
        result = function()
    names = {x.name for x in run.events() if x.name.startswith("aten::")}
    plumbing = "empty_strided|view|_unsafe_view|as_strided|permute|detach|alias"
    return result, {x for x in names if not re.fullmatch(f"aten::({plumbing})", x)}


def assert_runs_on_tc(torch, compiled, eager):
    """Both are functions of nothing that give a list of tensors."""
    compiled()
    got, left = ops_in_pytorch(torch, compiled)
    want, all_ops = ops_in_pytorch(torch, eager)
    assert left == set() and "aten::addmm" in all_ops
    for x, y in zip(got, want, strict=True):
        assert x.shape == y.shape and (x - y).abs().max() <= 1e-4 * y.abs().max()


@pytest.mark.parametrize("library", ["timm", pytest.param("torchvision", marks=long)])
def test_resnet18(torch, library):
    import timm
    import torchvision

    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    if library == "torchvision":
        weights, model = model.state_dict(), torchvision.models.resnet18().eval()
        model.load_state_dict(weights)
    compiled = torch.compile(model, backend="tc")
    for batch in [1] if library == "timm" else [1, 2, 3]:
        x = torch.randn(batch, 3, 224, 224)
        with torch.set_grad_enabled(library == "torchvision"):
            assert_runs_on_tc(torch, lambda x=x: [compiled(x)], lambda x=x: [model(x)])


def test_minilm_with_padding_at_two_lengths(torch):
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    compiled = torch.compile(model, backend="tc")
    for repeats in 1, 4:
        texts = ["The ferry is late again today. " * repeats, "Seals."]
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        assert not inputs["attention_mask"].all()
        with torch.no_grad():
            assert_runs_on_tc(
                torch,
                lambda x=inputs: compiled(**x).to_tuple(),
                lambda x=inputs: model(**x).to_tuple(),
            )


@long
def test_gpt2_generates(torch):
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
    prompt = torch.tensor([[464, 26450, 318, 2739]])
    options = {"max_new_tokens": 12, "do_sample": False, "pad_token_id": 0}
    want = model.generate(prompt, **options)
    model.forward = torch.compile(model.forward, backend="tc")
    assert model.generate(prompt, **options).equal(want)


@long
def test_everyday_modules(torch, subtests):
    from pytorch.everyday import CASES

    warnings.filterwarnings("ignore", r"tc leaves.*\s+aten._embedding_bag.*$")
    for name, case in CASES.items():
        torch.compiler.reset()
        function, make = case()
        if isinstance(function, torch.nn.Module):
            function.eval()
        compiled = torch.compile(function, backend="tc", fullgraph=True)
        with (
            subtests.test(name),
            torch.no_grad(),
            torch._dynamo.config.patch(allow_rnn=True),
        ):
            for batch in 2, 3, 4:
                assert_same(
                    torch, compiled, function, *make(batch), atol=1e-4, rtol=1e-4
                )


def test_the_manuals_example(torch):
    manual = (paths.ROOT / "docs/pytorch.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})


def test_weights_that_change(torch, events):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(128, 160), nn.BatchNorm1d(160)).eval()
    other, x = copy.deepcopy(model), torch.randn(4, 128)
    other[0].reset_parameters()
    compiled = torch.compile(lambda model, x: model(x), backend="tc")
    weight = model[0].weight

    def check(*models):
        for each in models:
            torch.testing.assert_close(compiled(each, x), each(x))

    def step(**options):
        weight.grad = torch.ones_like(weight)
        torch.optim.SGD([weight], 0.1, **options).step()

    changes = [
        lambda: weight[77, 3].add_(1),
        lambda: model.load_state_dict(other.state_dict()),
        step,
        lambda: step(fused=True),
        lambda: weight.data.mul_(0.5),
        lambda: weight.data[77, 3].add_(1),
        lambda: model[0].bias.detach().numpy().put(5, 9),
        lambda: (model.train()(x), model.eval()),
        lambda: setattr(weight, "data", torch.randn(160, 128) / 16),
        lambda: model.half().float(),
    ]
    with torch.no_grad():
        check(model, other, model, other)
        assert len(events["load"]) == 2
        for change in changes:
            change()
            check(model, other, model)
    assert len(events["compile"]) == 1
    assert len(events["load"]) == 2 + len(changes)
    assert sum(x() is not None for x in events["load"]) == 2
    other = None
    gc.collect()
    assert sum(x() is not None for x in events["load"]) == 1


def test_weights_as_arguments_and_from_inference_mode(torch):
    x = torch.randn(2, 128)
    with torch.inference_mode():
        model = torch.nn.Linear(128, 1024)
        packed = torch.compile(model, backend="tc")
        assert_same(torch, packed, model, x)
        model.weight.mul_(2)
        assert_same(torch, packed, model, x)
        plain = torch.compile(model, backend="tc", options={"pack_weights": False})
        assert_same(torch, plain, model, x)
        model.weight[5, 7] = 3
        assert_same(torch, plain, model, x)
        cache = model.weight.clone()
        del model.weight
        model.register_buffer("weight", cache)
        for _ in range(2):
            assert_same(torch, packed, model, x)
            cache[5, 7] += 1


@pytest.mark.parametrize("is_training", [False, True])
def test_gradients(torch, tc, is_training):
    nn = torch.nn
    model = nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Dropout(), nn.Tanh())
    twin, x = copy.deepcopy(model.train(is_training)), torch.randn(4, 5)
    compiled = torch.compile(model, backend="tc")
    if is_training:
        warnings.filterwarnings("ignore", r"tc leaves.*\s+aten.native_dropout.*$")
    for expected in pytest.warns(tc.CompileWarning, match="no backward"), nullcontext():
        torch.manual_seed(1)
        got = compiled(x)
        torch.manual_seed(1)
        torch.testing.assert_close(got, want := twin(x))
        with expected:
            (got.square().sum() + want.square().sum()).backward()
        for each in model, twin:
            torch.optim.SGD(each.parameters(), 0.1).step()
        torch.testing.assert_close(model.state_dict(), twin.state_dict())
    left = ops_in_pytorch(torch, lambda: compiled(x))[1]
    assert not left & {"aten::addmm", "aten::tanh"}


def test_dynamic_shapes_and_numbers(torch, events):
    def function(x, count, scale):
        rows = x.reshape(-1, 2).repeat(count, 1) * scale + x.shape[0] ** 0.5
        return rows, rows.shape[0] + 1, None, 2.5, x[1:].sum(0)

    compiled = torch.compile(function, backend="tc")
    for n in range(2, 6):
        assert_same(torch, compiled, function, torch.randn(n + 1, 4), n, n / 8)
    assert len(events["compile"]) == 2


def test_sizes_that_come_from_floats(torch):
    def function(x):
        return x[: int(len(x) * 0.7)] * round(len(x) / 3)

    compiled = torch.compile(function, backend="tc", dynamic=True)
    for n in 5, 9:
        assert_same(torch, compiled, function, torch.randn(n))


def test_pools_and_their_indices(torch):
    def function(x):
        pools = torch.nn.functional
        uneven = pools.max_pool2d_with_indices(x, (2, 3), (1, 2), 1, (2, 1), True)
        return uneven, pools.avg_pool2d(x[0], [2]), pools.max_pool2d(x, [2, 2], [], [1])

    x = torch.randn(2, 3, 5, 6).sign().relu().log()  # ties, at 0 and at -inf
    assert_same(torch, torch.compile(function, backend="tc"), function, x)


def test_inputs_that_come_to_overlap(torch, tc):
    def function(changed, other):
        return changed.add_(1) * other

    compiled, x = torch.compile(function, backend="tc"), torch.zeros(4)
    assert compiled(x[:2], x[2:]).tolist() == [0, 0]
    with pytest.warns(tc.CompileWarning, match="overlaps another"):
        assert compiled(x[:2], x[1:3]).tolist() == [4, 0]


def test_strides_aliases_and_mutation(torch):
    def function(image, wide, total):
        y = image.relu()
        total.add_(wide)
        return y, y[0], image[1], wide.t() * 2, wide[:0] + 1

    def arguments():
        torch.manual_seed(0)
        image = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
        return image, torch.randn(4, 12)[:, 1::2], torch.ones(6, 4).t()

    ours, theirs = arguments(), arguments()
    got, want = torch.compile(function, backend="tc")(*ours), function(*theirs)
    for results in got, want:
        results[1].add_(1), results[2].add_(2)
    torch.testing.assert_close((got, ours), (want, theirs), check_stride=True)


def test_updates_in_place(torch):
    def step(cache, sliced, at, row):
        before = cache.sum(0)
        cache.index_copy_(0, at, row)
        sliced.mul_(2)
        return before, cache @ row.T

    ours = [torch.randn(5, 3), torch.randn(4, 6)]
    theirs, compiled = copy.deepcopy(ours), torch.compile(step, backend="tc")
    for at in torch.tensor([[1], [4]]):
        row, version = torch.randn(1, 3), ours[0]._version
        got, want = (
            function(cache, wide[:, ::2], at, row)
            for function, (cache, wide) in [(compiled, ours), (step, theirs)]
        )
        torch.testing.assert_close((got, ours), (want, theirs))
        assert ours[0]._version > version
    dense = torch.ones(4, 3)
    compiled(ours[0], dense, at, row)
    assert not ops_in_pytorch(torch, lambda: compiled(ours[0], dense, at, row))[1]


def test_element_types(torch):
    def function(half, brain, double, flags, wide, byte):
        floats = half * 1e5, brain + 0.1, brain.mean(), double * 0.1, flags + flags
        return *floats, wide * 3 // 7, byte > 100, byte + 200, byte.sum(), byte / 2

    x = torch.randn(33)
    arguments = [(x / 9).half(), x.bfloat16(), x.double(), x > 0]
    arguments += [(x.double() * 2**55).long(), torch.arange(200, 233).byte()]
    assert_same(torch, torch.compile(function, backend="tc"), function, *arguments)
    model = torch.nn.Linear(33, 4)
    with torch.no_grad(), torch.autocast("cpu"):
        y = assert_same(torch, torch.compile(model, backend="tc"), model, x[None])
    assert y.dtype == torch.bfloat16


def test_nan_ties_and_indices(torch):
    def function(x, at):
        ranks = (
            x.argmax(1),
            x.min(1),
            x.topk(2)[0],
            x.sort(stable=True, descending=True),
        )
        values = x == x, x.clamp(0, 2), x.maximum(x.flip(1)), (x + 1) // 0.1
        return ranks, values, x.index_put([at], x[:1]), torch.cat([torch.tensor([]), x])

    x = torch.tensor([[0, torch.nan, 3, 3], [2, 2, -1, 0]])
    compiled = torch.compile(function, backend="tc")
    assert_same(torch, compiled, function, x, torch.tensor([-1]), equal_nan=True)
    for outside in 2, -3:
        with pytest.raises(RuntimeError, match=r"test_backend.py:\d+.* index must be"):
            compiled(x, torch.tensor([outside]))


def test_graph_breaks_and_fallbacks(torch, tc):
    def function(x):
        y = x.cos() + torch.rand_like(x)
        if y.sum() > 0:
            y = torch.linalg.eigvalsh(y @ y.T).sqrt() * torch.rand(3)
        return y

    x = torch.eye(3)
    torch.manual_seed(1)
    with pytest.warns(tc.CompileWarning) as warned:
        got = torch.compile(function, backend="tc")(x)
    assert re.search(r"linalg_eigh.*test_backend.py, line \d", str(warned[-1].message))
    torch.manual_seed(1)
    torch.testing.assert_close(got, function(x))
    with pytest.raises(
        RuntimeError, match=r"tc cannot run these ops:\s+aten.rand_like"
    ):
        torch.compile(function, backend="tc", options={"fallback": False})(x)
    with pytest.raises(RuntimeError, match="no option 'speed'; it has fallback"):
        torch.compile(function, backend="tc", options={"speed": 3})(x)
    with pytest.raises(RuntimeError, match="nonsense"):
        torch.compile(lambda x: -x, backend="tc", options={"target": "nonsense"})(x)


def test_an_op_that_fails_to_compile_is_found(torch, tc, monkeypatch):
    real = tc.compile

    def without_tanh(text, *arguments, **keywords):
        return real(text.replace("math.tanh", "math.unknown"), *arguments, **keywords)

    def function(x):
        return (x.tanh() + 1).tanh() * x

    monkeypatch.setattr(tc, "compile", without_tanh)
    with pytest.warns(tc.CompileWarning, match=r"ops:\s+aten.tanh.*math.unknown.*$"):
        assert_same(
            torch, torch.compile(function, backend="tc"), function, torch.ones(3)
        )


def test_threads(torch, events):
    model = torch.nn.Embedding(5, 3).requires_grad_(False)
    compiled = torch.compile(model, backend="tc")
    for count in 2, 1:
        torch.set_num_threads(count)
        compiled(torch.tensor([0, 1]))
        assert events["load"][-1]().device.threads == count
    inputs = [torch.randint(0, 5, (2,)) for _ in range(200)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close([*pool.map(compiled, inputs)], [*map(model, inputs)])


def test_tensors_as_a_modules_own_arguments(torch, tc):
    module = tc.compile(
        """func.func @main(%x: tensor<2x3xbf16>) -> tensor<2x3xbf16> {
          %y = arith.addf %x, %x : tensor<2x3xbf16>
          return %y : tensor<2x3xbf16>
        }"""
    )
    x = torch.arange(6).view(3, 2).t().bfloat16()
    assert not x.is_contiguous()
    assert torch.from_dlpack(*module.main.call_for_buffers(x)).equal(x * 2)

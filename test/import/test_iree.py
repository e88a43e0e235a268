"""IREE's and torch-mlir's ops, and older spellings, give NumPy's values."""

import numpy as np
import pytest

from tctest import paths, reference
from tctest.reference import Bounded
from tctest.runtime import refusal
from tctest.snippets import MODES, DynamicSnippet, Snippet, mismatches
from tctest.tensors import DTYPES
from tctest.tools import call, compile_program, device_of

INPUTS = paths.ROOT / "test/import/Inputs"


def whole(*shape, element="f32", seed=0):
    values = np.random.default_rng([seed, *shape]).integers(-9, 10, shape)
    return np.asarray(values).astype(DTYPES[element])


X = whole(5, 3, 37)


def old_spellings():
    a, b = whole(2, 5, 7), whole(2, 7, 3)

    def product(op, a, b, want):
        ops = f"%r = linalg.{op} ins(%a, %b : !a, !b) outs(%c : !r) -> !r"
        return Snippet(ops, want + 1, a=a, b=b, c=np.ones_like(want))

    y = np.where(X > 7, np.float32("nan"), -X)
    return {
        "transpose_a": product("matmul_transpose_a", a[0].T, b[0], a[0] @ b[0]),
        "transpose_b": product("matmul_transpose_b", a[0], b[0].T, a[0] @ b[0]),
        "batch_a": product("batch_matmul_transpose_a", a.swapaxes(1, 2), b, a @ b),
        "batch_b": product("batch_matmul_transpose_b", a, b.swapaxes(1, 2), a @ b),
        "expand": Snippet(
            """%flat = linalg.tensor_collapse_shape %x [[0, 1, 2]]
                : !x into tensor<555xf32>
            %r = tensor.expand_shape %flat [[0, 1]] {a.note = 1 : i8}
                : tensor<555xf32> into !r""",
            X.reshape(37, 15),
            x=X,
        ),
        "renamed": Snippet(
            """%c-2 = constant dense<-2.0> : !x
            %two = negf %c-2 : !x
            %low = "arith.minf"(%x, %two) : (!x, !x) -> !x
            %high = arith.maxf %low, %y : !x
            %size = math.abs %high : !x
            %r = addf %size, %two : !x""",
            np.abs(np.maximum(np.minimum(X, 2), y)) + 2,
            x=X,
            y=y,
        ),
        "foreach": Snippet(
            """%n = arith.constant 37 : index
            %m = bufferization.to_memref %x : !x to memref<37xf32>
            %t = bufferization.to_tensor %m : memref<37xf32> to !x
            %r = scf.foreach_thread (%i) in (%n) shared_outs(%o = %empty) -> (!r) {
              %j = affine.apply affine_map<(i) -> (36 - i)>(%i)
              %s = tensor.extract_slice %t[%j][1][1] : !x to tensor<1xf32>
              scf.foreach_thread.perform_concurrently {
                tensor.parallel_insert_slice %s into %o[%i][1][1]
                    : tensor<1xf32> into !r
            }}""",
            X[0, 0, ::-1],
            x=X[0, 0],
        ),
        "unranked_and_encoded": Snippet(
            """%c = arith.constant dense<[1.0, 2.0]> : tensor<2xf32, "layout">
            %d = math.absf %c : tensor<2xf32, "layout">
            %u = tensor.cast %x : !x to tensor<*xf32>
            %v = tensor.cast %d : tensor<2xf32, "layout"> to tensor<*xf32>
            %w = arith.subf %u, %v : tensor<*xf32>
            %r = tensor.cast %w : tensor<*xf32> to !r""",
            np.float32([6, 3]),
            x=np.float32([7, 5]),
        ),
        "pad": Snippet(
            """%r = linalg.pad_tensor %x low[1, 0, 0] high[0, 0, 2] {
            ^bb0(%i: index, %j: index, %k: index): linalg.yield %v : f32
            } : !x to !r""",
            np.pad(X, [(1, 0), (0, 0), (0, 2)], constant_values=4),
            x=X,
            v=np.float32(4),
        ),
    }


def flow_ops():
    recast = "%r = flow.tensor.bitcast %x : !x -> !r"

    def bitcast(x, element, *shape):
        want = x.reshape(-1).view(DTYPES[element]).reshape(shape)
        return Snippet(recast, want, x=x)

    updated, stored = X.copy(), X.copy()
    updated[3:, 1:2, 4:9] = part = whole(2, 1, 5)
    stored[4, 0, 2] = X[2, 0, 4]
    indices = "".join(f"%c{i} = arith.constant {i} : index\n" for i in range(6))
    small = whole(3, 8, element="i8")
    bits = whole(5, 6) > 0
    packed = np.packbits(bits, bitorder="little").view("i2")
    return {
        "reshape": Snippet(
            "%r = flow.tensor.reshape %x : !x -> !r", X.reshape(37, 15), x=X
        ),
        "to_bits": Snippet(recast, bits, x=packed),
        "from_bits": Snippet(recast, packed, x=bits),
        "to_bools": Snippet(recast, bits, x=bits.view("i2").reshape(-1)),
        "from_bools": Snippet(recast, bits.view("i2"), x=bits),
        "to_no_dims": bitcast(whole(1, 1), "i32"),
        "from_no_dims": bitcast(np.asarray(np.float32(-1.3)), "ui8", 2, 2),
        "same_width": bitcast(X, "i32", 555),
        "narrower": bitcast(X / 7, "i16", 5, 222),
        "wider": bitcast(small, "i64", 3),
        "wider_float": bitcast(whole(3, 8, element="f16"), "f32", 2, 6),
        "slice": Snippet(
            indices + "%r = flow.tensor.slice %x[%i, %c1, %c0 for %c2, %c2, %c5]"
            " : !x -> !r",
            X[3:, 1:, :5],
            x=X,
            i=3,
        ),
        "update": Snippet(
            indices + "%r = flow.tensor.update %u, %x[%i, %c1, %c4] : !u -> %x as !x",
            updated,
            x=X,
            u=part,
            i=3,
        ),
        "load_store": Snippet(
            indices
            + """%v = flow.tensor.load %x[%c2, %c0, %c4] : !x
            %r = flow.tensor.store %v, %x[%c4, %c0, %c2] : !x""",
            stored,
            x=X,
        ),
        "splat": Snippet(
            "%r = flow.tensor.splat %v : !r", np.full((2, 9), 3, "i2"), v=np.int16(3)
        ),
        "identities": Snippet(
            """%0 = flow.tensor.clone %x : !x
            %1 = flow.tensor.tie_shape %0 : !x
            %2 = flow.tensor.transfer %1 : !x to #hal.device.promise<@d>
            %3 = flow.tensor.barrier %2 : !x on #hal.device.affinity<@d>
            %4 = iree_tensor_ext.compute_barrier.start %3 : !x -> !x
            %5 = iree_tensor_ext.compute_barrier<up, "AllowExpand"> %4 : !x -> !x
            %6:2 = util.optimization_barrier %i, %5 : index, !x
            %r = iree_tensor_ext.bitcast %6#1 : !x -> !x""",
            X,
            x=X,
            i=0,
        ),
    }


def gather(axes, want, region="", **inputs):
    values, types = (", ".join(sign + name for name in inputs) for sign in "%!")
    ops = f"""%r = iree_linalg_ext.gather dimension_map = {axes}
        ins({values} : {types}) outs(%init : !r) {region} -> !r"""
    return Snippet(ops, want, **inputs, init=np.full_like(want, 50))


def arg_compare(x, axis, predicate, want, base="", **more):
    inputs = "%x, %at : !x, !at" if "at" in more else "%x : !x"
    start = np.full(want.shape, -np.inf if "g" in predicate else np.inf, "f4")
    ops = f"""%both:2 = iree_linalg_ext.arg_compare dimension({axis}) ins({inputs})
        outs(%start, %zeros : !start, !r) {base} {{
    ^bb0(%new: f32, %held: f32):
      %wins = arith.cmpf {predicate}, %new, %held : f32
      iree_linalg_ext.yield %wins : i1
    }} -> !start, !r
    %best = arith.fptosi %both#0 : !start to !r
    %high = arith.muli %best, %scale : !r
    %r = arith.addi %high, %both#1 : !r"""
    best = x.max(axis) if "g" in predicate else x.min(axis)
    want = np.asarray(best * 10000 + want).astype("i4")
    return Snippet(
        ops,
        want,
        x=x,
        start=start,
        zeros=np.zeros_like(want),
        scale=np.full_like(want, 10000),
        **more,
    )


def indexing_ops():
    rows, pairs = np.int32([[4, 0], [2, 2], [1, 3]]), np.int64([[2, 4], [0, 1]])
    keep = rows > 1
    doubled = """{ ^bb0(%x0: f32, %x1: f32):
        %sum = arith.addf %x0, %x0 : f32
        iree_linalg_ext.yield %sum : f32 }"""
    long, labels = whole(3001), whole(*X.shape, element="i32", seed=1)
    picked = np.take_along_axis(labels, X.argmax(2)[..., None], 2)[..., 0]
    return {
        "reverse": Snippet(
            """%r = iree_linalg_ext.reverse dimensions(dense<[0, 2]> : tensor<2xi64>)
                ins(%x : !x) outs(%empty : !r) : !r""",
            X[::-1, :, ::-1],
            x=X,
        ),
        "sort_into": Snippet(
            """%r = iree_linalg_ext.sort {operandSegmentSizes = array<i32: 1, 1>}
                dimension(2) is_stable(true) ins(%x : !x) outs(%empty : !r) {
            ^bb0(%a: f32, %b: f32):
              %stays = arith.cmpf ole, %a, %b : f32
              iree_linalg_ext.yield %stays : i1 } -> !r""",
            np.sort(X),
            x=X,
        ),
        "rows": gather([0], X[rows], x=X, at=rows),
        "rows_with_axis": gather([0], X[rows], x=X, at=rows[..., None]),
        "one_row": gather([0], X[3], x=X, at=np.int32([3])),
        "permuted": gather([1, 0], X[pairs[:, 1], pairs[:, 0]], x=X, at=pairs),
        "partial": gather([0], X[rows, :2, :9], x=X, at=rows),
        "windows": gather(
            [1, 0], np.stack([X[4, 1:], X[1, :2]]), x=X, at=np.int32([[1, 4], [0, 1]])
        ),
        "masked": gather(
            [0], np.where(keep[..., None, None], X[rows], 50), x=X, at=rows, keep=keep
        ),
        "region": gather([0], 2 * X[rows], doubled, x=X, at=rows),
        "first_max": arg_compare(X, 2, "ogt", X.argmax(2)),
        "last_max": arg_compare(long, 0, "oge", 3000 - long[::-1].argmax()),
        "from_base": arg_compare(
            X, 0, "olt", X.argmin(0) + 100, "index_base(%b : index)", b=100
        ),
        "given_indices": arg_compare(X, 2, "ogt", picked, at=labels),
    }


def attend(q, k, v, scale, bias=0.0, change=lambda scores: scores):
    """Attention in f64, with a bound for f32 scores whose products are exact."""
    element = Bounded.of(v).element
    q, k, v = (x.astype("f8") for x in (q, k, v))
    raw = scale * q @ k.swapaxes(-1, -2)
    scores = change(raw) + bias
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    # A score has at most 12 roundings, and errs in a weight and in their total.
    # Each of the two sums has one for each key, and exp and the quotient 8 in all.
    largest = max(np.abs(raw).max(), np.abs(scores[np.isfinite(scores)]).max())
    roundings = 2 * 12 * largest + 2 * k.shape[-2] + 8
    error = roundings * 2.0**-24 * (weights @ np.abs(v))
    return reference.cast(Bounded("f32", weights @ v, error), element)


def attention(layouts, want, region="", more="", **inputs):
    maps = ", ".join(
        f"affine_map<(b, h, m, f, p, n) -> ({', '.join(layout)})>" for layout in layouts
    )
    attributes = f"{{indexing_maps = [{maps}]{more}}}" if layouts else more
    name = "iree_linalg_ext" if "scale" in inputs else "tm_tensor"
    values, types = (", ".join(sign + each for each in inputs) for sign in "%!")
    ops = f"""%r = {name}.attention {attributes} ins({values} : {types})
        outs(%empty : !r) {region} -> !r"""
    return Snippet(ops, want, **inputs)


def attention_ops():
    q, k, v = whole(2, 3, 5, 4) / 4, whole(2, 3, 19, 4) / 4, whole(2, 3, 19, 6)
    plain = {"q": q, "k": k, "v": v}
    half = {name: x.astype("f2") for name, x in plain.items()}
    scale = np.float32(0.25)
    usual = ["bhmf", "bhpf", "bhpn", "", "bhmn"]
    causal = np.tri(5, 19, dtype=bool)
    hidden = np.where(causal, 0, -np.inf)
    bias = whole(2, 1, 1, 19)

    def region(ops, result):
        return f"{{ ^bb0(%s: f32): {ops}\n iree_linalg_ext.yield {result} : f32 }}"

    by_position = """%row = iree_linalg_ext.index 2 : index
        %key = iree_linalg_ext.index 4 : index
        %is_seen = arith.cmpi ule, %key, %row : index
        %low = arith.constant 0xFF800000 : f32
        %t = arith.select %is_seen, %s, %low : f32"""
    return {
        "attention": attention(
            usual, attend(q, k, v, 0.25), region("", "%s"), **plain, scale=scale
        ),
        "half": attention(
            usual, attend(*half.values(), 0.25), **half, scale=np.float16(0.25)
        ),
        "shared_keys": attention(
            ["bhmf", "bfp", "nbp", "bmhn"],
            attend(q, k[:, :1], v[:, :1], 0.25).moved(lambda x: x.swapaxes(1, 2)),
            q=q,
            k=k[:, 0].swapaxes(1, 2),
            v=v[:, 0].transpose(2, 0, 1),
            scale=scale,
        ),
        "causal_mask": attention(
            [*usual[:4], "mp", "bhmn"],
            attend(q, k, v, 0.25, hidden),
            **plain,
            scale=scale,
            mask=causal,
        ),
        "causal_region": attention(
            usual,
            attend(q, k, v, 0.25, hidden),
            region(by_position, "%t"),
            **plain,
            scale=scale,
        ),
        "capped": attention(
            usual,
            attend(q, k, v, 0.25, 0, lambda s: np.tanh(s / np.log(2)) * np.log(2)),
            region("%t = math.tanh %s : f32", "%t"),
            **plain,
            scale=scale,
        ),
        "capped_in_base_e": attention(
            usual,
            attend(q, k, v, 0.25, 0, np.tanh),
            region("%t = math.tanh %s : f32", "%t"),
            ", decomposition_config = {use_exp2 = false}",
            **plain,
            scale=scale,
        ),
        "torch_scale": attention([], attend(q, k, v, 2), "", "{scale = 2.0}", **plain),
        "no_maps": attention([], attend(q, k, v, 0.25), **plain, scale=scale),
        "torch": attention([], attend(q, k, v, 0.5), **plain),
        "torch_bias": attention([], attend(q, k, v, 0.5, bias), **plain, mask=bias),
    }


def online_attention(power, config):
    """Two blocks of keys in turn. The maxima are a result too, for their units."""
    q, k, v = whole(2, 5, 4) / 4, whole(2, 19, 4) / 4, whole(2, 19, 6)
    maps = ", ".join(
        f"affine_map<(b, m, f, p, n) -> ({', '.join(layout)})>"
        for layout in ["bmf", "bpf", "bpn", "", "bmn", "bm", "mb"]
    )
    block = """%{0}:3 = iree_linalg_ext.online_attention <indexing_maps = [{1}]{2}>
        ins(%q, %k{0}, %v{0}, %scale : !q, !k{0}, !v{0}, f32)
        outs({3} : !acc, !max, !sum) {{
        ^bb0(%s: f32): iree_linalg_ext.yield %s : f32 }} -> !acc, !max, !sum
        """
    ops = block.format("a", maps, config, "%acc, %max, %sum")
    ops += block.format("b", maps, config, "%a#0, %a#1, %a#2")
    arguments = {
        "q": q,
        "ka": k[:, :7],
        "va": v[:, :7],
        "kb": k[:, 7:],
        "vb": v[:, 7:],
        "scale": np.float32(0.25),
        "acc": np.zeros((2, 5, 6), "f4"),
        "max": np.full((2, 5), -np.inf, "f4"),
        "sum": np.zeros((5, 2), "f4"),
    }
    divide = """%r = linalg.elementwise kind=#linalg.elementwise_kind<div>
        indexing_maps = [affine_map<(b, m, n) -> (b, m, n)>,
            affine_map<(b, m, n) -> (m, b)>, affine_map<(b, m, n) -> (b, m, n)>]
        ins(%b#0, %b#2 : !acc, !sum) outs(%empty : !r) -> !r"""
    peaks = Bounded.of(0.25 * (q @ k.swapaxes(1, 2)).max(2))
    unit = Bounded.of(np.full((2, 5), 1 / np.log(power), "f4"))
    return {
        f"online_{power:.0f}": Snippet(
            ops + divide, attend(q, k, v, 0.25), **arguments
        ),
        f"peaks_{power:.0f}": Snippet(
            ops + "%r = tensor.cast %b#1 : !r to !r",
            reference.multiply(peaks, unit),
            **arguments,
        ),
    }


def fft(part, has_tables):
    """Every stage of a transform of 8 points."""
    x = whole(3, 8) + 1j * whole(3, 8, seed=1)
    start = x[:, [0, 4, 2, 6, 1, 5, 3, 7]].astype("c8")
    arguments = {"re": start.real.copy(), "im": start.imag.copy()}
    ops, parts = "", "%re, %im"
    for stage in 1, 2, 3:
        arguments[f"stage{stage}"] = stage
        inputs = f"%stage{stage} : index"
        if has_tables:
            w = np.exp(-2j * np.pi * np.arange(2**stage // 2) / 2**stage).astype("c8")
            arguments |= {f"cos{stage}": w.real.copy(), f"sin{stage}": w.imag.copy()}
            tables = f"%cos{stage}, %sin{stage}"
            inputs = f"%stage{stage}, {tables} : index, {tables.replace('%', '!')}"
        ops += f"""%s{stage}:2 = iree_linalg_ext.fft ins({inputs})
            outs({parts} : !r, !r) : !r, !r
            """
        parts = f"%s{stage}#0, %s{stage}#1"
    want = np.fft.fft(x.astype("c16"))
    # In each stage a term has 3 roundings, and up to 10 in its twiddle.
    error = 3 * 13 * 2.0**-24 * np.abs(x).sum(1, keepdims=True) * np.ones(8)
    return Snippet(
        ops + f"%r = tensor.cast %s3#{part} : !r to !r",
        Bounded("f32", want.imag if part else want.real, error),
        **arguments,
    )


def mapping_ops():
    x, y = whole(5, 7), whole(6, 4, seed=1)
    region = """{{ ^bb0(%i: index, %j: index):
        %one = arith.constant 1 : index
        %row = affine.apply affine_map<(j) -> (j - 1)>(%j)
        %keep = arith.cmpi ne, %i, %one : index
        iree_linalg_ext.yield %row, %i, {} }} : !x into !r -> !r"""
    loaded = np.full((6, 7), 50, "f4")
    loaded[:, 1:6] = x[:, :6].T
    stored = y.copy()
    stored[:, [0, 2, 3]] = x[[0, 2, 3], 1:].T
    packed = np.pad(x, [(0, 1), (0, 1)], constant_values=4).reshape(3, 2, 2, 4)
    packed = packed.transpose(2, 0, 1, 3)
    tiling = "outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4]"
    snippets = {
        name: Snippet(
            f"%r = iree_linalg_ext.{name} %x into %empty "
            + region.format("%pad : index, index, f32"),
            loaded,
            x=x,
            pad=np.float32(50),
        )
        for name in ["map_load", "map_gather"]
    } | {
        name: Snippet(
            f"%r = iree_linalg_ext.{name} %x into %y "
            + region.format("%keep : index, index, i1"),
            stored,
            x=x,
            y=y,
        )
        for name in ["map_store", "map_scatter"]
    }
    return snippets | {
        "pack": Snippet(
            f"""%r = iree_linalg_ext.pack %x padding_value(%pad : f32) {tiling}
                into %empty : (!x !r) -> !r""",
            packed,
            x=x,
            pad=np.float32(4),
        ),
        "unpack": Snippet(
            f"""flow.tensor.trace "packed" = [%x : !x, %empty : !r]
            %r = iree_linalg_ext.unpack %x {tiling} into %empty : (!x !r) -> !r""",
            x,
            x=packed,
        ),
    }


def ops_of_any_shape():
    return {
        **indexing_ops(),
        **attention_ops(),
        **online_attention(2, ""),
        **online_attention(np.e, ", decomposition_config = {use_exp2 = false}"),
        **mapping_ops(),
        "fft": fft(0, has_tables=False),
        "fft_by_tables": fft(1, has_tables=True),
    }


@pytest.mark.parametrize("mode", MODES)
def test_dynamic_values(mode, tmp_path):
    snippets = ops_of_any_shape()
    del snippets["torch_bias"]  # only a static extent of 1 broadcasts
    for name in "pack", "unpack":  # a ? in the type takes a tile size that is a value
        snippets[name].ops = snippets[name].ops.replace("[2, 4]", "[%m, %n]")
        snippets[name].arguments |= {"m": 2, "n": 4}
    chosen = sorted(snippets)[list(MODES).index(mode) :: len(MODES)]
    dynamic = {name: DynamicSnippet(snippets[name]) for name in chosen}
    assert mismatches(dynamic, tmp_path, mode) == {}


@pytest.mark.parametrize("mode", MODES)
def test_dynamic_signatures(mode, tmp_path):
    target, flags = MODES[mode]
    module = compile_program(INPUTS / "iree-dynamic.mlir", tmp_path, target, flags)

    def run(function, *inputs):
        results = module.run(*inputs, device=device_of(target), function=function)
        return [got.tolist() for got in results]

    def error(function, *inputs):
        flags = [f"--input={each}" for each in inputs]
        return refusal("tc-run", module.path, f"--function={function}", *flags)

    a, b = whole(3, 4), whole(4, 5)
    assert run("dispatch", a, b, np.array(2, "i4")) == [(a @ b).tolist(), [3, 0]]
    assert "expected 4x5xf32, got 2x5xf32" in error(
        "dispatch", "3x4xf32", "2x5xf32", "2"
    )
    words = np.int32([1, 2, 30, 40])
    assert run("parts", words.view("i1")) == [[31, 42]]
    assert "at byte 8 leaves a buffer of 15 bytes" in error("parts", "15xi8")
    assert run("expand", whole(6, 2)) == [whole(6, 2).reshape(2, 3, 2, 1).tolist()]
    assert "expected 7 elements, got 2x3" in error("expand", "7x2xf32")
    assert "a row of 6 has no stage 2" in error("fft", "6xf32", "2")


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    snippets = old_spellings() | flow_ops() | ops_of_any_shape()
    assert mismatches(snippets, tmp_path, mode) == {}


@pytest.mark.parametrize("mode", MODES)
def test_signatures(mode, tmp_path):
    target, flags = MODES[mode]
    module = compile_program(INPUTS / "iree-functions.mlir", tmp_path, target, flags)

    def run(function, *inputs):
        results = module.run(*inputs, device=device_of(target), function=function)
        return [(got.dtype.name, got.tolist()) for got in results]

    assert set(module.result_types) == {"run", "alone", "old", "dispatch", "checks"}
    x = np.float32([[1, 2], [3, 4]])
    assert run("run", x) == [
        ("float32", [[11, 22], [13, 24]]),
        ("int16", [0x0505] * 3),
    ]
    assert run("alone", np.uint8([1, 2, 3, 255])) == [("uint32", 0xFF030202)]
    assert run("old", x) == [("float32", (-x).tolist())]
    assert run("dispatch", np.int32([1, 2]), np.int32([10, 20]), np.int32([5] * 4)) == [
        ("int32", [5, -4, 5, -13]),
        ("int32", [[0, 0], [-4, -13]]),
    ]
    done = call("tc-run", module.path, "--check", f"--device={device_of(target)}")
    assert "1 passed, 0 failed" in done.stdout


@pytest.mark.parametrize("cut_lines", [0, 1, 3, 4, 5])
def test_executable(cut_lines, tmp_path):
    text = (INPUTS / "iree-executable.mlir").read_text().rsplit("\n", cut_lines + 1)[0]
    module = compile_program(text, tmp_path)
    (got,) = module.run(np.int32([1, 2]), np.array(3, "i4"), function="scale")
    assert got.tolist() == [3, 6]


@pytest.mark.requires("shared")
def test_reverse_dispatch_dump(tmp_path):
    dump = paths.SHARED / "inputs/reverse-dispatch-dump.mlir"
    module = compile_program(dump, tmp_path)
    (got,) = module.run(np.float32([[1], [2]]), function="_reverse_dim0_dispatch_0")
    assert got.tolist() == [[2], [1]]

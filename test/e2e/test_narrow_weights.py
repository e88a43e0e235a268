"""Products with narrow weights. Scales are powers of two, so results are exact."""

import dataclasses
import re

import numpy as np
import pytest

from tctest.snippets import Snippet, integers, mismatches
from tctest.tensors import ALL_DTYPES, TensorType, is_float
from tctest.tools import call, compile_program


def type_of(array):
    return str(TensorType.of(array)).replace("ui", "i")


class Program:
    """Ops on named tensors, and their values."""

    def __init__(self, constant=True):
        self.constant = constant
        self.lines, self.arguments, self.values = [], {}, {}

    def define(self, op, array):
        name = f"%v{len(self.values)}"
        self.lines.append(f"{name} = {op.replace('TYPE', type_of(array))}")
        self.values[name] = array
        return name

    def argument(self, array):
        name = f"a{len(self.arguments)}"
        signless = TensorType.of(array).element.removeprefix("u")
        self.arguments[name] = array.view(ALL_DTYPES[signless])
        self.values[f"%{name}"] = array
        return f"%{name}"

    def weight(self, array):
        if not self.constant:
            return self.argument(array)
        data = array.tobytes().hex()
        return self.define(f'arith.constant dense<"0x{data}"> : TYPE', array)

    def generic(self, spec, names, body, result, start=None):
        """`spec` is as for einsum. The body computes %y from %x0, %x1... and %out."""
        indices = spec.replace("->", ",").split(",")
        loops = sorted(set("".join(indices)))
        maps = [f"affine_map<({','.join(loops)}) -> ({','.join(x)})>" for x in indices]
        kinds = ['"parallel"' if x in indices[-1] else '"reduction"' for x in loops]
        types = [type_of(self.values[name]) for name in names]
        elements = [re.search(r"[<x]([a-wyz]\w+)>", each)[1] for each in types]
        element = TensorType.of(result).element
        out = start or self.define("tensor.empty() : TYPE", result)
        arguments = "".join(f"%x{i}: {each}, " for i, each in enumerate(elements))
        return self.define(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}], "
            f"iterator_types = [{', '.join(kinds)}]}} "
            f"ins({', '.join(names)} : {', '.join(types)}) outs({out} : TYPE) {{\n"
            f"^bb0({arguments}%out: {element}):\n{body}\n"
            f"linalg.yield %y : {element}\n}} -> TYPE",
            result,
        )

    def widen(self, name, element):
        array = self.values[name]
        own = TensorType.of(array).element
        cast = "extf" if is_float(own) else "uitofp" if own[0] == "u" else "sitofp"
        if own == element:
            return name
        loops = "abcde"[: array.ndim]
        body = f"%y = arith.{cast} %x0 : {own.removeprefix('u')} to {element}"
        wide = array.astype(np.float32).astype(ALL_DTYPES[element])
        return self.generic(f"{loops}->{loops}", [name], body, wide)

    def apply(self, op, name, loops, other, other_loops):
        array = self.values[name]
        spec = f"{loops},{other_loops}->{loops}"
        spread = np.einsum(spec, np.ones(array.shape), self.values[other].astype(float))
        wide = array.astype(float)
        result = (wide * spread if op == "mulf" else wide - spread).astype(array.dtype)
        body = f"%y = arith.{op} %x0, %x1 : {TensorType.of(array).element}"
        return self.generic(spec, [name, other], body, result)

    def reshape(self, name, shape):
        array = self.values[name]
        if array.shape == shape:
            return name
        flat = self.define(
            f"tensor.collapse_shape {name} [{list(range(array.ndim))}] : "
            f"{type_of(array)} into TYPE",
            array.ravel(),
        )
        return self.define(
            f"tensor.expand_shape {flat} [{list(range(len(shape)))}] output_shape "
            f"{list(shape)} : {type_of(array.ravel())} into TYPE",
            array.reshape(shape),
        )

    def transpose(self, name):
        array = self.values[name].T
        empty = self.define("tensor.empty() : TYPE", array)
        return self.define(
            f"linalg.transpose ins({name} : {type_of(array.T)}) outs({empty} : TYPE) "
            "permutation = [1, 0]",
            array,
        )

    def product(self, spec, x, w, start=None):
        sums = np.einsum(spec, self.values[x], self.values[w])
        start = start or self.argument(integers(*sums.shape))
        body = "%p = arith.mulf %x0, %x1 : f32\n%y = arith.addf %out, %p : f32"
        return self.generic(spec, [x, w], body, sums + self.values[start], start)

    def snippet(self, name):
        text = re.sub(rf"{name}\b", "%r", "\n".join(self.lines))
        return Snippet(text, self.values[name], **self.arguments)


def levels(shape, element, seed=0):
    """Over the whole range of an integer type."""
    bits = 4 if is_float(element) else int(element.lstrip("ui"))
    low = 0 if element[0] == "u" else -(1 << bits - 1)
    whole = np.random.default_rng(seed).integers(low, low + (1 << bits), shape)
    return np.asarray(whole).astype(ALL_DTYPES[element])


def powers_of_two(shape, element="f32"):
    powers = 2.0 ** np.random.default_rng(1).integers(-2, 2, shape)
    return np.asarray(powers).astype(ALL_DTYPES[element])


@dataclasses.dataclass
class Case:
    """K is `g` groups of `k`. N is `n`, or `p` blocks of it."""

    m: int
    element: str
    loops: str  # of the stored weight
    extents: tuple[int, ...]
    scale: str | None = None  # its loops
    zero_point: str | None = None
    real: str = "f32"  # the type that it is dequantized in
    constant: bool = True
    seed: int = 0

    def dequantized(self, p):
        extents = dict(zip(self.loops, self.extents, strict=True))
        w = p.widen(p.weight(levels(self.extents, self.element, self.seed)), self.real)
        if self.zero_point is not None:
            zeros = levels([extents[x] for x in self.zero_point], self.element, 2)
            zeros = p.widen(p.weight(zeros), self.real)
            w = p.apply("subf", w, self.loops, zeros, self.zero_point)
        if self.scale is not None:
            scales = powers_of_two([extents[x] for x in self.scale], self.real)
            w = p.apply("mulf", w, self.loops, p.weight(scales), self.scale)
        return p.widen(w, "f32")

    def matrix(self, p):
        """K by N, through the reshapes and the transpose that an exporter writes."""
        k = np.prod(
            [x for x, i in zip(self.extents, self.loops, strict=True) if i in "gk"]
        )
        k, n = int(k), int(np.prod(self.extents) // k)
        if self.loops[0] in "gk":
            return p.reshape(self.dequantized(p), (k, n))
        return p.transpose(p.reshape(self.dequantized(p), (n, k)))

    def snippet(self):
        p = Program(self.constant)
        w = self.matrix(p)
        x = p.argument(integers(self.m, len(p.values[w])))
        return p.snippet(p.product("mk,kn->mn", x, w))


def two_reduction_loops():
    p = Program()
    w = Case(1, "ui4", "ngk", (43, 3, 16), "ng", "ng").dequantized(p)
    return p.snippet(p.product("mgk,ngk->mn", p.argument(integers(1, 3, 16)), w))


def batched():
    p = Program()
    w = Case(2, "i4", "bgkn", (3, 2, 8, 22), "bgn").dequantized(p)
    return p.snippet(p.product("bmgk,bgkn->bmn", p.argument(integers(3, 2, 2, 8)), w))


def weight_on_the_left():
    p = Program()
    w = Case(0, "i4", "nk", (21, 34), "n").dequantized(p)
    return p.snippet(p.product("nk,km->nm", w, p.argument(integers(34, 19))))


def split_into_heads():
    p = Program()
    w = p.reshape(Case(0, "i8", "kn", (13, 24), "n").dequantized(p), (13, 3, 8))
    return p.snippet(p.product("mk,khn->mhn", p.argument(integers(1, 13)), w))


def siblings(element):
    p = Program()
    x = p.argument(integers(2, 32))
    start = p.argument(integers(2, 48))
    sums = [
        p.product(
            "mk,kn->mn",
            x,
            Case(0, element, "nk", (48, 32), "n", seed=i).matrix(p),
            start,
        )
        for i in range(2)
    ]
    return p.snippet(p.apply("subf", sums[0], "mn", sums[1], "mn"))


def unpacked_by_hand(low, high, offset):
    """Two halves, as PyTorch would take them out of bytes."""
    p = Program()
    stored = levels((21, 16), "ui8")
    w = p.weight(stored)
    halves = []
    for op, number in (low, high):
        if op == "andi":
            half = stored & number
        else:
            half = (stored if op == "shrui" else stored.view(np.int8)) >> number
        body = (
            f"%c = arith.constant {number} : i8\n%d = arith.constant {offset} : i8\n"
            f"%h = arith.{op} %x0, %c : i8\n%y = arith.subi %h, %d : i8"
        )
        halves.append(p.generic("ab->ab", [w], body, half.astype(np.int8) - offset))
    both = p.define(
        f"tensor.concat dim(1) {', '.join(halves)} : "
        "(tensor<21x16xi8>, tensor<21x16xi8>) -> TYPE",
        np.concatenate([p.values[each] for each in halves], 1),
    )
    x = p.argument(integers(1, 32))
    return p.snippet(p.product("mk,nk->mn", x, p.widen(both, "f32")))


def gathered(element, extents):
    p = Program()
    groups = Case(0, element, "ngk", extents, "ng").dequantized(p)
    table = p.reshape(groups, (extents[0], extents[1] * extents[2]))
    array = p.values[table]
    rows = np.array([0, len(array) - 1, 7], np.int64)
    body = (
        "%i = arith.index_cast %x0 : i64 to index\n%j = linalg.index 1 : index\n"
        f"%y = tensor.extract {table}[%i, %j] : {type_of(array)}"
    )
    return p.snippet(p.generic("a->ab", [p.argument(rows)], body, array[rows]))


def in_mps(m, fused):
    p = Program()
    q, scales = levels((37, 32), "i8"), powers_of_two((37, 4))
    one, none = np.array(1, np.float32), np.array(0, np.float32)
    x = p.argument(integers(m, 32))
    weight = [p.weight(each) for each in (q, scales, np.array(3, np.int8), none)]
    real = (q - np.float32(3)) * scales.repeat(8, 1)

    def op(name, operands, attributes, result):
        types = ", ".join(type_of(p.values[each]) for each in operands)
        return p.define(
            f'"{name}"({", ".join(operands)}) {{{attributes}}} : ({types}) -> TYPE',
            result,
        )

    want = p.values[x] @ real.T
    if not fused:
        w = op("mps.dequantize", weight, "dtype = f32", real)
        return p.snippet(op("mps.matmul", [x, w], "transpose_rhs = true", want))
    attributes = (
        "output_type = f32, transpose_rhs = true, "
        "operandSegmentSizes = array<i32: 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0>"
    )
    left = [x, *(p.weight(each) for each in (one, none, none))]
    return p.snippet(op("mpsx.quantized_matmul", left + weight, attributes, want))


CASES = {
    "bf16": Case(1, "bf16", "kn", (35, 131)),
    "f16_scaled": Case(4, "f16", "nk", (29, 18), "n"),
    "f8": Case(1, "f8E4M3FN", "nk", (19, 9), ""),
    "per_channel": Case(1, "i8", "nk", (203, 37), "n"),
    "per_tensor": Case(3, "ui8", "kn", (22, 45), "", ""),
    "per_step": Case(2, "i8", "kn", (23, 41), "k", "n"),
    "blocks": Case(1, "i8", "pngk", (3, 8, 2, 8), "pg"),
    "groups_along_rows": Case(1, "i4", "ngk", (77, 3, 32), "ng"),
    "groups_across_rows": Case(2, "ui4", "gkn", (3, 8, 70), "gn", "gn"),
    "odd_groups": Case(1, "i4", "gkn", (3, 7, 19), "gn"),
    "two_bits": Case(1, "ui2", "nk", (33, 28), "n", ""),
    "in_halves": Case(1, "i4", "ngk", (18, 2, 8), "ng", real="f16"),
    "many_rows": Case(53, "ui8", "nk", (67, 45), "n", "n"),
    "many_rows_in_groups": Case(7, "ui4", "ngk", (35, 33, 32), "ng", "ng"),
    "many_rows_in_odd_groups": Case(5, "i4", "gkn", (5, 3, 26), "gn"),
    "argument": Case(1, "i4", "ngk", (21, 3, 16), "ng", constant=False),
    "argument_across_rows": Case(9, "ui4", "gkn", (3, 4, 46), "gn", constant=False),
}
SNIPPETS = {name: case.snippet() for name, case in CASES.items()} | {
    "two_reduction_loops": two_reduction_loops(),
    "batched": batched(),
    "weight_on_the_left": weight_on_the_left(),
    "split_into_heads": split_into_heads(),
    "gathered_bytes": gathered("i8", (301, 7, 9)),
    "gathered_nibbles": gathered("i4", (301, 4, 16)),
    "mps_dequantize": in_mps(1, fused=False),
    "mps_quantized_matmul": in_mps(6, fused=True),
}
BY_HAND = {
    "unsigned_nibbles": unpacked_by_hand(("andi", 15), ("shrui", 4), 0),
    "signed_nibbles": unpacked_by_hand(("shrui", 4), ("andi", 15), 8),
    "mixed_signs": unpacked_by_hand(("andi", 15), ("shrsi", 4), 0),
    "five_bits": unpacked_by_hand(("andi", 15), ("shrui", 3), 0),
}
PROGRAM = "".join(each.function(name) for name, each in SNIPPETS.items())


def test_on_cpu(tmp_path):
    pairs = {f"siblings_{each}": siblings(each) for each in ("i8", "i4")}
    assert mismatches(SNIPPETS | BY_HAND | pairs, tmp_path, "cpu") == {}


def test_nibbles_are_packed_again(tmp_path):
    source = tmp_path / "program.mlir"
    source.write_text("".join(each.function(name) for name, each in BY_HAND.items()))
    text = call("tc-compile", source, "--emit=kernels").stdout
    assert re.findall(r'"pack_[\dx]+_(\w+)"', text) == ["i4", "i4", "i8", "i8"]


def test_on_simulator(tmp_path):
    names = ["per_channel", "groups_along_rows", "groups_across_rows", "odd_groups"]
    names += ["in_halves", "gathered_nibbles"]
    assert mismatches({x: SNIPPETS[x] for x in names}, tmp_path, "sim") == {}


@pytest.mark.parametrize("target", ["cpu:x86-64-v3", "cuda:sm_80"])
def test_no_wide_copy_is_made(target, tmp_path):
    source = tmp_path / "program.mlir"
    source.write_text(PROGRAM)
    text = call("tc-compile", source, f"--target={target}", "--emit=kernels").stdout
    for function in text.split("func.func @")[1:]:
        name = function.partition("(")[0]
        stored = re.findall(r"tensor<([\dx]+)x\w+>", SNIPPETS[name].function(name))
        largest = max(np.prod([int(x) for x in each.split("x")]) for each in stored)
        kernels = re.findall(r'tc.kernel "([a-z]+)_([\dx]+)', function)
        assert kernels, name
        for kind, dims in kernels:
            size = np.prod([int(x) for x in dims.split("x")])
            assert kind in ("matmul", "pack") or size < largest / 2, name


@pytest.mark.parametrize("target", ["cpu", "cpu:znver4"])
def test_dynamic_rows(target, tmp_path):
    """All variants read one packed weight. LLVM splits vectors that are too wide."""
    p = Program()
    w = Case(0, "i4", "ngk", (523, 16, 32), "ng").matrix(p)
    x = p.argument(integers(9, 512))
    text = p.snippet(p.product("mk,kn->mn", x, w)).function("main")
    text = re.sub("%empty = .*", "", text).replace("tensor<9x", "tensor<?x")
    source = tmp_path / "program.mlir"
    source.write_text(text)
    dump = call("tc-compile", source, f"--target={target}", "--emit=vector").stdout
    module = compile_program(dump.replace(f'"{target}"', '"cpu"'), tmp_path)
    for m in (0, 1, 2, 50):
        rows, start = integers(m, 512), integers(m, 523)
        (got,) = module.run(rows, start)
        np.testing.assert_array_equal(got, rows @ p.values[w] + start)

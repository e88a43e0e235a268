"""Tensors of the elements that kernels lack, wherever a tensor can be."""

import numpy as np
import pytest

from tctest.exact import MODES, Case, program_of, run_cases
from tctest.tensors import EMULATED_DTYPES, TensorType, from_bytes, to_bytes
from tctest.tools import call, compile_program

I2, I4, U4 = (EMULATED_DTYPES[name] for name in ("i2", "i4", "ui4"))
F4, F8, C64 = (
    EMULATED_DTYPES[name] for name in ("f4E2M1FN", "f8E4M3FN", "complex<f32>")
)


def sample(dtype, *shape):
    """Small whole numbers, whose sums and products are exact."""
    re, im = np.random.default_rng([2, *shape]).integers(-4, 5, (2, *shape))
    return np.asarray(re + 1j * im if np.dtype(dtype).kind == "c" else re).astype(dtype)


def widened(x):
    return x.astype(np.complex128 if x.dtype.kind == "c" else np.int64)


def like(name, *extents):
    """Defines %NAME.empty, from the extents of other tensors: ("x", 1)."""
    lines = [f"%{name}.c{i} = arith.constant {dim} : index\n"
             f"%{name}.{i} = tensor.dim %{x}, %{name}.c{i} : !{x}\n"
             for i, (x, dim) in enumerate(extents)]  # fmt: skip
    sizes = ", ".join(f"%{name}.{i}" for i in range(len(extents)))
    return f"{''.join(lines)}%{name}.empty = tensor.empty({sizes}) : !{name}\n"


def every_element():
    """Arbitrary bits, in rows of odd length."""
    random = np.random.default_rng(3)
    arguments = {}
    for i, dtype in enumerate(EMULATED_DTYPES.values()):
        arguments[f"x{i}"] = sample(dtype, 3, 5)
        if dtype.itemsize == 1:
            bits = len(to_bytes(np.zeros(8, dtype)))
            arguments[f"x{i}"] = random.integers(0, 2**bits, (3, 5), "u1").view(dtype)
    ops = "".join(
        f"%e{i} = tensor.empty() : !y{i}\n%y{i} = linalg.transpose ins(%x{i} : !x{i}) "
        f"outs(%e{i} : !y{i}) permutation = [1, 0]\n"
        for i in range(len(arguments))
    )
    return Case(
        ops, arguments, {f"y{i}": x.T for i, x in enumerate(arguments.values())}
    )


def doubled(dtype, *shape, dynamic=False):
    x = sample(dtype, *shape)
    dims = [("x", dim) for dim in range(len(shape))] if dynamic else []
    ops = (
        like("y", *dims)
        + "%y = linalg.add ins(%x, %x : !x, !x) outs(%y.empty : !y) -> !y"
    )
    want = np.asarray(2 * widened(x)).astype(dtype)
    return Case(ops, {"x": x}, {"y": want}, dynamic)


def matmul(dtype, result, attributes=""):
    x, w, start = sample(dtype, 5, 35), sample(dtype, 35, 8), sample(result, 5, 8)
    left, right = widened(x), widened(w)
    if attributes:
        left, right = left % 16, right % 16
    ops = (
        f"%y = linalg.matmul {attributes} ins(%x, %w : !x, !w) outs(%start : !y) -> !y"
    )
    want = (left @ right + widened(start)).astype(result)
    return Case(ops, {"x": x, "w": w, "start": start}, {"y": want})


def blob(name, data):
    return f'{name}: "0x04000000{data.hex()}"'


NIBBLES, CRUMBS = sample(I4, 3, 3), sample(I2, 2, 8)
FLOATS, PAIRS = sample(F8, 7), sample(C64, 3)
RESOURCES = f"""{{-# dialect_resources: {{ builtin: {{
  {blob("packed", to_bytes(NIBBLES))}, {blob("spread", NIBBLES.tobytes())},
  {blob("crumbs", to_bytes(CRUMBS))}, {blob("floats", FLOATS.tobytes())},
  {blob("pairs", PAIRS.tobytes())} }} }} #-}}"""


def weights():
    literals = {
        f"dense<{NIBBLES.astype(int).tolist()}>": NIBBLES,
        f'dense<"0x{NIBBLES.tobytes().hex()}">': NIBBLES,
        "dense_resource<packed>": NIBBLES,
        "dense_resource<spread>": NIBBLES,
        "dense_resource<crumbs>": CRUMBS,
        "dense_resource<floats>": FLOATS,
        "dense_resource<pairs>": PAIRS,
        "dense<[15, 1, 15, 1]>": np.array([15, 1, 15, 1], U4),
        "dense<[0.5, -6.0, 3.0]>": np.array([0.5, -6, 3], F4),
        "#util.byte_pattern<33>": np.array([1, 2, 1], I4),
        "dense<-3>": np.full(5, -3, I4),
        "dense<0.25>": np.full(3, 0.25, F8),
        "dense<(1.0, -2.0)>": np.full(3, 1 - 2j, np.complex128),
        "dense<[(1.0, 2.0), (3.0, 4.0)]>": np.complex64([1 + 2j, 3 + 4j]),
    }
    ops = [
        f"%y{i} = flow.tensor.constant {literal} : !y{i}"
        for i, literal in enumerate(literals)
    ]
    return Case(
        "\n".join(ops), {}, {f"y{i}": y for i, y in enumerate(literals.values())}
    )


def odd_widths():
    ops = """%0 = arith.constant dense<[-8388608, 5, 8388607]> : tensor<3xi24>
      %1 = arith.trunci %x : !x to tensor<3xi24>
      %2 = arith.addi %0, %1 : tensor<3xi24>
      %y = arith.extsi %2 : tensor<3xi24> to !y
      %3 = arith.constant dense<[1.5, -2.0, 7.0]> : tensor<3xtf32>
      %4 = util.optimization_barrier %3 : tensor<3xtf32>
      %z = arith.extf %4 : tensor<3xtf32> to !z"""
    results = {"y": np.int32([2**23 - 1, 7, -(2**23)]), "z": np.float32([1.5, -2, 7])}
    return Case(ops, {"x": np.int32([-1, 2, 1])}, results)


def rearranged(dtype, padding):
    x = sample(dtype, 3, 5)
    flat = x.ravel()
    ops = f"""%flat = tensor.collapse_shape %x [[0, 1]] : !x into !flat
      %part = tensor.extract_slice %flat[1] [5] [3] : !flat to !part
      %none = {padding} : !x.e
      %padded = tensor.pad %part low[2] high[0] {{
        ^bb0(%i: index): tensor.yield %none : !x.e
      }} : !part to !padded
      %joined = tensor.concat dim(0) %part, %flat : (!part, !flat) -> !joined"""
    results = {
        "flat": flat,
        "part": flat[1::3],
        "joined": np.concatenate([flat[1::3], flat]),
    }
    results["padded"] = np.concatenate([np.ones(2, dtype), flat[1::3]])
    return Case(ops, {"x": x}, results)


def bitcast(x, element, *shape):
    want = from_bytes(to_bytes(x), TensorType(shape, element))
    return Case("%y = flow.tensor.bitcast %x : !x -> !y", {"x": x}, {"y": want})


def looped(dtype, add):
    """A scalar and a tensor are carried, and the loop counts in i4 from -2."""
    x, s = sample(dtype, 5), np.ones((), dtype)
    ops = f"""%0 = tensor.extract %s[] : !s
      %first = tensor.extract %range[] : !range
      %last = arith.constant 1 : i4
      %y, %1 = scf.for %i = %first to %last step %last
          iter_args(%sum = %x, %term = %0) -> (!x, !s.e) : i4 {{
        %2 = tensor.splat %term : !x
        %3 = linalg.add ins(%sum, %2 : !x, !x) outs(%sum : !x) -> !x
        %4 = {add} %term, %term : !s.e
        scf.yield %3, %4 : !x, !s.e
      }}
      %t = tensor.from_elements %1 : !t"""
    results = {"y": x + np.array(7).astype(dtype), "t": np.array(8).astype(dtype)}
    return Case(ops, {"x": x, "s": s, "range": np.array(-2, I4)}, results)


def in_memory(dtype, add):
    """A named op on a memref, and then a loop of loads and stores."""
    x = sample(dtype, 5)
    ops = f"""%m = memref.alloc() : memref<5x!x.e>
      bufferization.materialize_in_destination %x in writable %m
          : (!x, memref<5x!x.e>) -> ()
      linalg.mul ins(%m, %m : memref<5x!x.e>, memref<5x!x.e>) outs(%m : memref<5x!x.e>)
      affine.for %i = 1 to 5 {{
        %0 = affine.load %m[%i - 1] : memref<5x!x.e>
        %1 = affine.load %m[%i] : memref<5x!x.e>
        %2 = {add} %0, %1 : !x.e
        affine.store %2, %m[%i] : memref<5x!x.e>
      }}
      %y = bufferization.to_tensor %m restrict : memref<5x!x.e> to !y"""
    return Case(ops, {"x": x}, {"y": np.cumsum(widened(x) ** 2).astype(dtype)})


def sorted_by(dtype, comparison):
    keys, payload = sample(dtype, 9), sample(C64, 9)
    order = np.argsort(keys.astype(int), kind="stable")
    ops = f"""%k, %p = iree_linalg_ext.sort dimension(0)
          outs(%keys, %payload : !k, !p) {{
      ^bb0(%a: !k.e, %b: !k.e, %c: !p.e, %d: !p.e):
        %0 = {comparison}, %a, %b : !k.e
        iree_linalg_ext.yield %0 : i1
      }} -> !k, !p"""
    return Case(
        ops, {"keys": keys, "payload": payload}, {"k": keys[order], "p": payload[order]}
    )


def scanned(x, combine, want):
    ops = f"""%0 = tensor.empty() : !y
      %1 = tensor.empty() : tensor<!y.e>
      %y, %2 = iree_linalg_ext.scan dimension(0) inclusive(true) ins(%x : !x)
          outs(%0, %1 : !y, tensor<!y.e>) {{
      ^bb0(%a: !y.e, %b: !y.e):
        %3 = {combine} %a, %b : !y.e
        iree_linalg_ext.yield %3 : !y.e
      }} -> !y, tensor<!y.e>"""
    return Case(ops, {"x": x}, {"y": want.astype(x.dtype)})


def scattered():
    table, updates, at = (
        sample(C64, 6),
        sample(C64, 4),
        np.array([[5], [2], [5], [0]], I4),
    )
    want = table.copy()
    np.multiply.at(want, at.astype(int).ravel(), updates)
    ops = """%y = iree_linalg_ext.scatter dimension_map = [0] unique_indices(false)
          ins(%updates, %at : !updates, !at) outs(%table : !y) {
      ^bb0(%a: !y.e, %b: !y.e):
        %0 = complex.mul %a, %b : !y.e
        iree_linalg_ext.yield %0 : !y.e
      } -> !y"""
    return Case(
        ops, {"table": table, "updates": updates, "at": at}, {"y": want}, rtol=1e-9
    )


CASES = {
    "every_element": every_element(),
    "whole_rows": doubled(I2, 3, 68),
    "rank_0": doubled(I4),
    "empty": doubled(I4, 0, 3),
    "dynamic_packed": doubled(I2, 3, 7, dynamic=True),
    "dynamic_empty": doubled(F4, 0, dynamic=True),
    "dynamic_complex": doubled(C64, 2, 5, dynamic=True),
    "i4_to_i32": matmul(I4, np.int32),
    "u4_to_i32": matmul(I4, np.int32, "{cast = #linalg.type_fn<cast_unsigned>}"),
    "i4_to_i4": matmul(I4, I4),
    "f8_to_f32": matmul(F8, np.float32),
    "f8_to_f8": matmul(F8, F8),
    "complex_matmul": matmul(C64, C64),
    "weights": weights(),
    "odd_widths": odd_widths(),
    "rearranged_i4": rearranged(I4, "arith.constant 1"),
    "rearranged_complex": rearranged(C64, "complex.constant [1.0 : f32, 0.0 : f32]"),
    "words_to_i2": bitcast(sample(np.int32, 3), "i2", 6, 8),
    "f4_to_bytes": bitcast(sample(F4, 2, 3), "i8", 3),
    "complex_to_f64": bitcast(sample(C64, 3), "f64", 3),
    "looped_i4": looped(I4, "arith.addi"),
    "looped_f8": looped(F8, "arith.addf"),
    "looped_complex": looped(C64, "complex.add"),
    "memref_i4": in_memory(I4, "arith.addi"),
    "memref_complex": in_memory(C64, "complex.add"),
    "sorted_i4": sorted_by(I4, "arith.cmpi sle"),
    "sorted_f8": sorted_by(F8, "arith.cmpf ole"),
    "scanned_f8": scanned(np.ones(40, F8), "arith.addf", np.arange(1.0, 41)),
    "scanned_complex": scanned(PAIRS, "complex.sub", np.subtract.accumulate(PAIRS)),
    "scattered": scattered(),
}


@pytest.mark.parametrize("mode", MODES)
def test_values(mode, tmp_path):
    run_cases(CASES, tmp_path, mode, RESOURCES)


@pytest.mark.parametrize(
    "target",
    [pytest.param("cuda:sm_80", marks=pytest.mark.requires("ptxas")), "rocm:gfx942"],
)
def test_compiles_for(target, tmp_path):
    some = {name: CASES[name] for name in ("dynamic_packed", "i4_to_i32", "f8_to_f8")}
    assert compile_program(program_of(some), tmp_path, target).path.exists()


def test_weights_stay_packed(tmp_path):
    values = sample(I4, 64, 64)
    ops = f'%y = arith.constant dense<"0x{values.tobytes().hex()}"> : !y'
    module = compile_program(Case(ops, {}, {"y": values}).function("main"), tmp_path)
    assert module.path.read_bytes().endswith(to_bytes(values))


def test_scalars_and_state(tmp_path):
    program = """
      ml_program.global private mutable @counts(dense<[1, -8, 7]> : tensor<3xi4>)
          : tensor<3xi4>
      ml_program.global private mutable
          @phase(dense<(0.0, 2.0)> : tensor<complex<f32>>)
          : tensor<complex<f32>>
      func.func private @step(%n: i4, %z: complex<f32>)
          -> (tensor<3xi4>, complex<f32>) {
        %0 = ml_program.global_load @counts : tensor<3xi4>
        %1 = tensor.splat %n : tensor<3xi4>
        %2 = arith.addi %0, %1 : tensor<3xi4>
        ml_program.global_store @counts = %2 : tensor<3xi4>
        %3 = ml_program.global_load @phase : tensor<complex<f32>>
        %4 = tensor.extract %3[] : tensor<complex<f32>>
        %5 = complex.mul %4, %z : complex<f32>
        %6 = tensor.from_elements %5 : tensor<complex<f32>>
        ml_program.global_store @phase = %6 : tensor<complex<f32>>
        return %2, %5 : tensor<3xi4>, complex<f32>
      }
      func.func @main(%n: i4, %z: complex<f32>) -> (tensor<3xi4>, complex<f32>) {
        %0:2 = call @step(%n, %z) : (i4, complex<f32>) -> (tensor<3xi4>, complex<f32>)
        %1:2 = call @step(%n, %z) : (i4, complex<f32>) -> (tensor<3xi4>, complex<f32>)
        return %1#0, %1#1 : tensor<3xi4>, complex<f32>
      }"""
    module = compile_program(program, tmp_path)
    done = call("tc-run", module.path, "--input=3", "--input=complex<f32>=(1,1)")
    assert "3xi4=7,-2,-3" in done.stdout
    assert "complex<f32>=(-4,0)" in done.stdout


def test_checks(tmp_path):
    literals = {
        "i4": ("[1, -8, 7]", "[1, -8, 6]"),
        "i3": ("[1, -4, 3]", "[1, -4, 2]"),
        "f8E5M2": ("[1.0, 2.0, 3.0]", "[1.0, 2.0, 3.5]"),
        "f6E2M3FN": ("[1.0, 2.0, 3.0]", "[1.0, 2.0, 3.5]"),
        "complex<f32>": ("(1.0, 2.0)", "(1.0, 3.0)"),
        "complex<f16>": ("(1.0, 2.0)", "(1.0, 3.0)"),
    }
    program = "".join(
        f"""func.func @"{outcome} {element}"() {{
          %0 = util.unfoldable_constant dense<{pair[0]}> : tensor<3x{element}>
          check.expect_eq_const(%0, dense<{want}> : tensor<3x{element}>)
              : tensor<3x{element}>
          return
        }}\n"""
        for element, pair in literals.items()
        for outcome, want in zip(("same", "other"), pair, strict=True)
    )
    done = call(
        "tc-run", compile_program(program, tmp_path).path, "--check", check=False
    )
    assert "6 passed, 6 failed" in done.stdout
    assert "expected 6, got 7" in done.stdout + done.stderr


def test_a_dynamic_bitcast_checks_its_size(tmp_path):
    program = """func.func @main(%x: tensor<?xi8>, %n: index) -> tensor<?xi4> {
      %c0 = arith.constant 0 : index
      %0 = tensor.dim %x, %c0 : tensor<?xi8>
      %1 = iree_tensor_ext.bitcast %x : tensor<?xi8>{%0} -> tensor<?xi4>{%n}
      return %1 : tensor<?xi4>
    }"""
    run = ["tc-run", compile_program(program, tmp_path).path, "--input=2xi8=33,15"]
    assert "4xi4=1,2,-1,0" in call(*run, "--input=4").stdout
    assert "expected 3 bytes, got 2" in call(*run, "--input=5", check=False).stderr

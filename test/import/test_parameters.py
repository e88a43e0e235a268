"""Named parameters come from safetensors files, when compiling or when running."""

import ctypes
import struct

import ml_dtypes
import numpy as np
import pytest

from tctest.parameter_file import framed, save
from tctest.runtime import library, refusal
from tctest.snippets import MODES, integers
from tctest.tools import call, compile_program, device_of

PROGRAM = r"""
util.global private @w = #flow.parameter.named<"net"::"fc.weight"> : tensor<8x5xf32>
util.global private mutable @count
    = #stream.parameter.named<"net"::"count", {note = 1}> : tensor<2xi8>
util.global private @unused = #stream.parameter.named<"absent"> : tensor<2xf32>
func.func @main(%x: tensor<3x8xf32>)
    -> (tensor<3x5xf32>, tensor<2xi8>, tensor<2x3xi8>, tensor<3xf32>) {
  %w = util.global.load @w : tensor<8x5xf32>
  %b = flow.tensor.constant #flow.parameter.named<"b \"é😀\""> : tensor<3x5xf32>
  %y = linalg.matmul ins(%x, %w : tensor<3x8xf32>, tensor<8x5xf32>)
      outs(%b : tensor<3x5xf32>) -> tensor<3x5xf32>
  %old = util.global.load @count : tensor<2xi8>
  %new = arith.addi %old, %old : tensor<2xi8>
  util.global.store %new, @count : tensor<2xi8>
  %q = flow.tensor.constant #flow.parameter.named<"net"::"q"> : tensor<2x3xi4>
  %wide = arith.extui %q : tensor<2x3xi4> to tensor<2x3xi8>
  %s = flow.tensor.constant #flow.parameter.named<"net"::"s"> : tensor<3xf8E4M3FN>
  %real = arith.extf %s : tensor<3xf8E4M3FN> to tensor<3xf32>
  return %y, %new, %wide, %real
      : tensor<3x5xf32>, tensor<2xi8>, tensor<2x3xi8>, tensor<3xf32>
}"""
X, BIAS = integers(3, 8), 'b "é😀"'
# In this order, the floats lie at an odd address.
WEIGHTS = {
    "q": np.uint8([0x21, 0x43, 0xF5]),
    "fc.weight": integers(8, 5),
    BIAS: integers(3, 5),
    "count": np.uint8([1, 20]),
    "s": np.array([0.5, -3, 448], ml_dtypes.float8_e4m3fn),
}
WANT = [
    (X @ WEIGHTS["fc.weight"] + WEIGHTS[BIAS]).tolist(),
    [2, 40],
    [[1, 2, 3], [4, 5, 15]],
    [0.5, -3, 448],
]


def results(module, *specs, device="cpu"):
    flags = [f"--params={spec}" for spec in specs]
    return [got.tolist() for got in module.run(X, device=device, flags=flags)]


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return compile_program(PROGRAM, tmp_path_factory.mktemp("parameters"))


def run_error(module, *specs):
    flags = [f"--params={spec}" for spec in specs]
    return refusal("tc-run", module.path, "--input=random", *flags)


@pytest.mark.parametrize("mode", MODES)
def test_supplied_at_either_time(mode, tmp_path):
    target, flags = MODES[mode]
    file = save(tmp_path / "w.safetensors", WEIGHTS)
    module = compile_program(PROGRAM, tmp_path, target, flags)
    assert results(module, file, device=device_of(target)) == WANT
    module = compile_program(PROGRAM, tmp_path, target, [*flags, f"--params={file}"])
    file.unlink()
    assert results(module, device=device_of(target)) == WANT
    assert "outside" not in call("tc-dump", module.path).stdout


def test_a_dump_keeps_its_parameters(tmp_path):
    (tmp_path / "in.mlir").write_text(PROGRAM)
    dump = call("tc-compile", tmp_path / "in.mlir", "--emit=kernels").stdout
    file = save(tmp_path / "w.safetensors", WEIGHTS)
    assert results(compile_program(dump, tmp_path), file) == WANT


def test_listing_and_version(outside):
    listing = call("tc-dump", outside.path).stdout
    assert "net::fc.weight: 8x5xf32, 160 bytes, outside the module" in listing
    assert "net::q: 2x3xi4, 3 bytes, outside the module" in listing
    assert "absent" not in listing
    # A runtime that knows only versions 1 and 2 refuses it.
    assert struct.unpack_from("<I", outside.path.read_bytes(), 16) == (3,)


def test_scopes_and_several_files(outside, tmp_path):
    net = save(tmp_path / "net", WEIGHTS | {BIAS: 0 * WEIGHTS[BIAS]})
    rest = save(tmp_path / "a=b", {BIAS: WEIGHTS[BIAS], "count": np.uint8([7, 7])})
    assert results(outside, rest, f"net={net}") == WANT
    assert "was given for the scope 'other'" in run_error(outside, f"other={net}")
    assert f"it is in both {net} and {rest}" in run_error(outside, net, rest)
    assert "expected FILE or SCOPE=FILE" in run_error(outside, "net=")


def test_random_fills_what_is_missing(outside, tmp_path):
    assert "give --params=FILE.safetensors or --params=random" in run_error(outside)
    drawn = results(outside, "random")
    assert drawn == results(outside, "random") and len(set(drawn[0][0])) == 5
    part = save(tmp_path / "part", {"count": WEIGHTS["count"]})
    assert results(outside, part, "random") == [drawn[0], WANT[1], *drawn[2:]]


@pytest.mark.parametrize(
    ("weight", "message"),
    [
        (None, "none of the given files has it"),
        (integers(5, 8), "expected 8x5xf32, got 5x8xf32"),
        (integers(8, 5, element="f16"), "expected 8x5xf32, got 8x5xf16"),
    ],
)
def test_a_wrong_weight_is_named(weight, message, outside, tmp_path):
    tensors = WEIGHTS | {"fc.weight": weight}
    file = save(tmp_path / "w", {k: x for k, x in tensors.items() if x is not None})
    message = f"parameter 'net::fc.weight': {message}"
    assert message in run_error(outside, file)
    source, output = outside.path.with_suffix(".mlir"), tmp_path / "out.tcm"
    error = refusal("tc-compile", source, f"--params={file}", "-o", output)
    assert message in error and error.startswith(str(source)) and not output.exists()


def entry(name="a", dtype='"U8"', shape="[2]", offsets="[0, 2]"):
    return (
        f'"{name}": {{"dtype": {dtype}, "shape": {shape}, "data_offsets": {offsets}}}'
    )


def table(*entries, data=b"xy"):
    return framed(f"{{{', '.join(entries)}}}", data)


DAMAGED = [
    (b"", "it is empty"),
    (b"GGUF\3\0\0\0\1", "it is a GGUF file"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (table(entry())[:20], "truncated safetensors file: expected at least"),
    (table(entry(), data=b"x"), "truncated safetensors file"),
    (table(entry(), data=b"xyz"), "damaged safetensors file: expected 74 bytes"),
    (table(entry(shape="[3]")), "'a' is 3xui8, but has 2 bytes"),
    (table(entry(shape=f"[{2**62}, 4]")), "but has 2 bytes"),
    (table(entry(shape=f"[{2**64}]")), "expected a smaller number"),
    (table(entry(shape="[-2]")), "expected a whole number"),
    (table(entry(shape="[" * 9999)), "expected a whole number"),
    (table(entry(offsets="[2, 0]")), "two offsets in order"),
    (table(entry(), entry("b")), "a gap or an overlap"),
    (table(entry(), entry(offsets="[2, 4]"), data=b"wxyz"), "'a' appears twice"),
    (table(entry(r"\ud800")), "the escape of a character"),
    (table(entry(r"\u0000")), "the escape of a character"),
    (table('"a": {"dtype": "U8"}'), "expected dtype, shape and data_offsets"),
    (framed('{"abcde\\'), "the escape of a character"),
    (framed("{} {}"), "the table's end"),
    (
        table(r'"__metadata__": {"a": "\u0000\ud800\"\\"}', entry(), entry()),
        "an overlap",
    ),
    (table(entry("count", '"F6_E2M3"')), "got F6_E2M3 of rank 1"),
]


def test_damaged_files(outside, tmp_path):
    for contents, message in DAMAGED:
        (tmp_path / "w").write_bytes(contents)
        assert message in run_error(outside, tmp_path / "w", "random")


def test_options_of_the_first_release(outside):
    """They end after their size, so what follows them must not be read."""
    runtime = library()
    module, device, prepared = (ctypes.c_void_p() for _ in range(3))
    assert not runtime.tc_module_open(bytes(outside.path), None, ctypes.byref(module))
    assert not runtime.tc_device_open(b"cpu", None, ctypes.byref(device))
    runtime.tc_module_prepare.restype = ctypes.c_void_p
    specs = (ctypes.c_char_p * 1)(b"random")
    for size, message in [(8, b"it is not in the module"), (24, b"")]:
        options = (ctypes.c_size_t * 3)(size, ctypes.addressof(specs), 1)
        status = ctypes.c_void_p(
            runtime.tc_module_prepare(module, device, options, ctypes.byref(prepared))
        )
        assert message in runtime.tc_status_message(status)
        assert bool(prepared) == (not message)
        runtime.tc_status_free(status)
    runtime.tc_prepared_module_free(prepared)
    runtime.tc_device_free(device)
    runtime.tc_module_free(module)


def test_elided_constants_are_random_and_distinct(tmp_path):
    source, output = tmp_path / "in.mlir", tmp_path / "out.tcm"
    source.write_text("""func.func @main() -> tensor<4xf32> {
      %a = arith.constant dense_resource<__elided__> : tensor<4xf32>
      %b = arith.constant dense_resource<__elided__> : tensor<4xf32>
      %r = arith.subf %a, %b : tensor<4xf32>
      return %r : tensor<4xf32>
    }""")
    warning = call("tc-compile", source, "-o", output).stderr
    assert "2:12: warning: the data of 2 constants was elided" in warning
    assert call("tc-dump", output).stdout.count("16 bytes, elided") == 2
    assert "runs only with --params=random" in refusal("tc-run", output)
    printed = call("tc-run", output, "--params=random").stdout
    assert all(0 < abs(float(x)) <= 2 for x in printed.split("=")[1].split(","))

"""Transform specs: what they match, pin and rewrite, and what they are told."""

import re

import numpy as np
import pytest

from tctest import paths
from tctest.attention import Attention
from tctest.builder import module_text
from tctest.tools import call, compile_program, device_of, launches

RANDOM = np.random.default_rng(5)


def whole(*shape, dtype=np.float32):
    """Small whole numbers, whose sums are exact in any order."""
    return RANDOM.integers(-2, 3, shape).astype(dtype)


def tensor(shape, element="f32"):
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def weight(name, array):
    data = array.tobytes().hex()
    return f'%{name} = arith.constant dense<"0x{data}"> : {tensor(array.shape)}\n'


def accumulate(name, op, operands, shape):
    """A linalg op of two (name, type) operands, which starts from zeros."""
    (x, x_type), (y, y_type) = operands
    out = tensor(shape)
    return (
        f"%{name}_0 = arith.constant dense<0.0> : {out}\n"
        f"%{name} = linalg.{op} ins(%{x}, %{y} : {x_type}, {y_type}) "
        f"outs(%{name}_0 : {out}) -> {out}\n"
    )


def matmul(name, x, y, m, n, k, element="f32"):
    operands = [(x, tensor((m, k), element)), (y, tensor((k, n), element))]
    return accumulate(name, "matmul", operands, (m, n))


def function(arguments, body, results):
    """`arguments` and `results` map names to types."""
    heading = ", ".join(f"%{name}: {type_}" for name, type_ in arguments.items())
    names = ", ".join(f"%{name}" for name in results)
    types = ", ".join(results.values())
    return (
        f"func.func @main({heading}) -> ({types}) {{\n"
        f"{body}return {names} : {types}\n}}\n"
    )


TWO_PRODUCTS = function(
    {"x": tensor((70, 40)), "v": tensor((40, 96)), "w": tensor((96, 48))},
    matmul("h", "x", "v", 70, 96, 40) + matmul("y", "h", "w", 70, 48, 96),
    {"y": tensor((70, 48))},
)


def spec_flag(folder, body, heading=""):
    path = folder / "spec.mlir"
    path.write_text(
        f"{heading}transform.named_sequence @__transform_main"
        f"(%p: !transform.any_op) {{\n{body}\ntransform.yield\n}}\n"
    )
    return f"--transform-spec={path}"


def pin(kind, where, config, name="m"):
    return (
        f'%{name} = transform.tc.match "{kind}" in %p {{{where}}}\n'
        f"transform.tc.pin %{name} {{{config}}}\n"
    )


def steer(folder, program, body, *flags):
    """Compiles as far as the kernels, whether or not that succeeds."""
    (folder / "program.mlir").write_text(program)
    return call(
        "tc-compile",
        folder / "program.mlir",
        "--emit=kernels",
        spec_flag(folder, body),
        *flags,
        check=False,
    )


def configs(folder, program, body, *flags):
    """The label and config of each kernel that has one, where nothing is warned of."""
    done = steer(folder, program, body, *flags)
    assert (done.returncode, done.stderr) == (0, "")
    return re.findall(r'tc.kernel "(\w+)".* config \{([^}]*)\}', done.stdout)


def having(kernels, entry):
    return [label for label, config in kernels if f"{entry} : i64" in config]


def dumped(module, kernel):
    """What tc-dump says of the kernel."""
    listing = call("tc-dump", module.path).stdout
    return re.search(rf"{kernel}\b.*?(tile_k=.*?)$", listing, re.DOTALL | re.M)[1]


@pytest.mark.parametrize(
    ("target", "config"),
    [("cpu", "tile_m=20"), ("sim:sm_80", "tile_m=128"), ("sim:gfx942", "tile_n=128")],
)
def test_changes_one_matmul(tmp_path, target, config):
    flag = spec_flag(
        tmp_path, pin("matmul", "sizes = [70, 96, -1], type = f32", config)
    )
    plain = compile_program(TWO_PRODUCTS, tmp_path, target)
    pinned = compile_program(TWO_PRODUCTS, tmp_path, target, [flag])
    first, second = "matmul_70x96x40_f32", "matmul_70x48x96_f32"
    assert config in dumped(pinned, first).split()
    assert config not in dumped(plain, first).split()
    assert dumped(pinned, second) == dumped(plain, second)
    x, v, w = whole(70, 40), whole(40, 96), whole(96, 48)
    (y,) = pinned.run(x, v, w, device=device_of(target))
    np.testing.assert_array_equal(y, x @ v @ w)


def test_other_keys_give_way_and_weights_are_packed_to_match(tmp_path):
    x, w = whole(50, 24), whole(24, 160)
    body = weight("w", w) + matmul("y", "x", "w", 50, 160, 24)
    program = function({"x": tensor(x.shape)}, body, {"y": tensor((50, 160))})
    flag = spec_flag(tmp_path, pin("matmul", "", "register_n = 80, tile_m = 7"))
    module = compile_program(program, tmp_path, "cpu", [flag])
    assert {"tile_m=7", "tile_n=160"} <= set(
        dumped(module, "matmul_50x160x24_f32").split()
    )
    np.testing.assert_array_equal(module.run(x)[0], x @ w)


def test_applies_to_its_target_alone(tmp_path):
    body = pin("matmul", 'target = "cpu", line = 3', "tile_m = 20") + pin(
        "matmul", 'target = "rocm:gfx942", line = 5', "tile_n = 128", "g"
    )
    kernels = configs(tmp_path, TWO_PRODUCTS, body, "--target=cpu,sim:gfx942")
    assert having(kernels[:2], "tile_m = 20") == ["matmul_70x96x40_f32"]
    assert having(kernels[2:], "tile_n = 128") == ["matmul_70x48x96_f32"]


def test_whole_config_of_another_method(tmp_path):
    program = function(
        {"x": tensor((256, 64), "f16"), "w": tensor((64, 256), "f16")},
        matmul("y", "x", "w", 256, 256, 64, "f16"),
        {"y": tensor((256, 256))},
    )
    body = pin("matmul", "", "tile_m = 64")
    ((_, wgmma),) = configs(tmp_path, program, body, "--target=sim:sm_90a")
    ((_, mma),) = configs(tmp_path, program, body, "--target=sim:sm_80")
    assert "wgmma" in wgmma and "wgmma" not in mma
    body = pin("matmul", "", mma)
    assert configs(tmp_path, program, body, "--target=sim:sm_90a")[0][1] == mma


def siblings():
    body = "".join(
        weight(f"w{i}", whole(16, 64)) + matmul(f"y{i}", "x", f"w{i}", 40, 64, 16)
        for i in range(3)
    )
    results = {f"y{i}": tensor((40, 64)) for i in range(3)}
    return function({"x": tensor((40, 16))}, body, results)


def test_siblings_with_one_pin_merge(tmp_path):
    kernels = configs(tmp_path, siblings(), pin("matmul", "", "tile_m = 20"))
    assert having(kernels, "tile_m = 20") == ["matmul_40x192x16_f32"]


def test_sibling_with_its_own_pin_stays_apart(tmp_path):
    kernels = configs(tmp_path, siblings(), pin("matmul", "line = 7", "tile_m = 20"))
    assert having(kernels, "tile_m = 20") == ["matmul_40x64x16_f32"]
    assert "matmul_40x128x16_f32" in dict(kernels)


@pytest.mark.parametrize("target", ["cpu", "sim:gfx942"])
def test_survives_split_k(tmp_path, target):
    program = function(
        {"x": tensor((32, 32768)), "w": tensor((32768, 32))},
        matmul("y", "x", "w", 32, 32, 32768),
        {"y": tensor((32, 32))},
    )
    body = pin("matmul", "sizes = [32, 32, 32768]", "tile_k = 16")
    kernels = configs(tmp_path, program, body, f"--target={target}")
    (label,) = having(kernels, "tile_k = 16")
    assert re.match(r"matmul_\d+x32x32x\d+_", label)


def test_survives_reshapes(tmp_path):
    body = (
        "%r = tensor.collapse_shape %x [[0, 1], [2]]"
        " : tensor<4x10x16xf32> into tensor<40x16xf32>\n"
        "%e = math.exp %x : tensor<4x10x16xf32>\n"
        "%f = tensor.collapse_shape %e [[0, 1], [2]]"
        " : tensor<4x10x16xf32> into tensor<40x16xf32>\n"
        + matmul("h", "f", "w", 40, 64, 16)
        + "%s = tensor.expand_shape %h [[0, 1], [2]] output_shape [4, 10, 64]"
        " : tensor<40x64xf32> into tensor<4x10x64xf32>\n"
        "%y = math.tanh %s : tensor<4x10x64xf32>\n"
    )
    program = function(
        {"x": tensor((4, 10, 16)), "w": tensor((16, 64))},
        body,
        {"y": tensor((4, 10, 64))},
    )
    kernels = configs(tmp_path, program, pin("matmul", "", "tile_m = 20"))
    assert having(kernels, "tile_m = 20") == ["matmul_40x64x16_f32_tanh"]


def test_survives_channels_last_and_batch_norms(tmp_path):
    def conv(name, x, size, window):
        filters = whole(32, 32, window, window)
        operands = [
            (x, tensor((1, 32, size, size))),
            (f"{name}_w", tensor(filters.shape)),
        ]
        shape = (1, 32, size - window + 1, size - window + 1)
        return weight(f"{name}_w", filters) + accumulate(
            name, "conv_2d_nchw_fchw", operands, shape
        )

    middle = tensor((1, 32, 10, 10))
    norm = "".join(weight(name, whole(32) + 3) for name in "abc") + (
        f"%n = linalg.generic {{indexing_maps = [#all, #c, #c, #c, #all], "
        'iterator_types = ["parallel", "parallel", "parallel", "parallel"]} '
        f"ins(%h, %a, %b, %c : {middle}, {', '.join([tensor((32,))] * 3)}) "
        f"outs(%h : {middle}) {{\n"
        "^bb0(%v: f32, %mean: f32, %scale: f32, %shift: f32, %o: f32):\n"
        "%0 = arith.subf %v, %mean : f32\n%1 = arith.divf %0, %scale : f32\n"
        f"%2 = arith.addf %1, %shift : f32\nlinalg.yield %2 : f32\n}} -> {middle}\n"
    )
    program = (
        "#all = affine_map<(n, c, h, w) -> (n, c, h, w)>\n"
        "#c = affine_map<(n, c, h, w) -> (c)>\n"
    ) + function(
        {"x": tensor((1, 32, 12, 12))},
        conv("h", "x", 12, 3) + norm + conv("y", "n", 10, 1),
        {"y": tensor((1, 32, 10, 10))},
    )
    body = pin("convolution", "window = [3, 3], sizes = [1, 32, 10, 10]", "tile_k = 8")
    body += pin("convolution", "window = [1, 1]", "tile_k = 12", "last")
    kernels = configs(tmp_path, program, body)
    assert having(kernels, "tile_k = 8") == ["conv_3x3_1x10x10x32_f32_mul_add"]
    assert len(having(kernels, "tile_k = 12")) == 1


def softmax(name, x, shape):
    t = tensor(shape)
    return (
        f"%{name}_e = tensor.empty() : {t}\n%{name} = linalg.softmax "
        f"dimension({len(shape) - 1}) ins(%{x} : {t}) outs(%{name}_e : {t}) -> {t}\n"
    )


def test_attention_and_reduction(tmp_path):
    q, k, s = tensor((2, 48, 16)), tensor((2, 16, 48)), tensor((2, 48, 48))
    body = (
        accumulate("s", "batch_matmul", [("q", q), ("k", k)], (2, 48, 48))
        + softmax("p", "s", (2, 48, 48))
        + accumulate("y", "batch_matmul", [("p", s), ("v", q)], (2, 48, 16))
        + softmax("z", "r", (64, 200))
    )
    program = function(
        {"q": q, "k": k, "v": q, "r": tensor((64, 200))},
        body,
        {"y": q, "z": tensor((64, 200))},
    )
    body = pin("attention", "sizes = [2, 48, 48, 16]", "tile_m = 24") + pin(
        "reduction", "sizes = [64, 200]", "batch = 1", "r"
    )
    kernels = configs(tmp_path, program, body)
    assert having(kernels, "tile_m = 24") == ["attention_2x48x48x16_f32"]
    assert having(kernels, "batch = 1") == ["softmax_64x200_f32"]


@pytest.mark.parametrize(
    "body",
    [
        pin("attention", "", "tile_k = 16"),
        'transform.tc.pin_kernel "attention_2x1x1024x16_f16" {tile_k = 16}',
    ],
)
def test_attention_whose_keys_are_cut(tmp_path, body):
    case = Attention(1, 1024, 16, 16, element="f16", on_gpu=True).case("main")
    flags = [spec_flag(tmp_path, body)]
    module = compile_program(module_text([case]), tmp_path, "sim:sm_80", flags)
    assert "attention_2x1x1024x16_f16_merge" in launches(module.path)
    assert "tile_k=16 " in dumped(module, "attention_2x1x1024x16_f16")
    assert case.mismatch(module.run(*case.inputs, device="sim")) == ""


@pytest.mark.parametrize("target", ["cpu", "sim:sm_80"])
def test_dynamic_shapes(tmp_path, target):
    a, b, c = tensor("??"), tensor(("?", 96)), tensor(("?", 96))
    product = f"%y = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}\n"
    program = function({"a": a, "b": b, "c": c}, product, {"y": c})
    flags = [spec_flag(tmp_path, pin("matmul", "sizes = [-1, 96, -1]", "tile_m = 32"))]
    module = compile_program(program, tmp_path, target, flags)
    assert "tile_m=32" in dumped(module, "matmul_Dx96xD_f32")
    for rows in (1, 37):
        x, w, start = whole(rows, 21), whole(21, 96), whole(rows, 96)
        (y,) = module.run(x, w, start, device=device_of(target))
        np.testing.assert_array_equal(y, start + x @ w)


MATCH = (
    '%m = transform.structured.match ops{["linalg.matmul"]} in %p'
    " : (!transform.any_op) -> !transform.any_op\n"
)
ANNOTATE = (
    "%c = transform.param.constant {tile_m = 20} -> !transform.any_param\n"
    'transform.annotate %m "tc.config" = %c : !transform.any_op, !transform.any_param\n'
)
TILE = (
    "%t, %loop = transform.structured.tile_using_for %m tile_sizes [35]"
    " : (!transform.any_op) -> (!transform.any_op, !transform.any_op)\n"
)


def test_upstream_annotation(tmp_path):
    kernels = configs(tmp_path, TWO_PRODUCTS, MATCH + ANNOTATE)
    assert len(having(kernels, "tile_m = 20")) == 2


def test_upstream_rewrite_keeps_the_pin(tmp_path):
    flag = spec_flag(tmp_path, MATCH + "transform.tc.pin %m {tile_m = 7}\n" + TILE)
    module = compile_program(TWO_PRODUCTS, tmp_path, "cpu", [flag])
    assert "tile_m=7" in dumped(module, "matmul_35x96x40_f32").split()
    x, v, w = whole(70, 40), whole(40, 96), whole(96, 48)
    np.testing.assert_array_equal(module.run(x, v, w)[0], x @ v @ w)


VECTORIZE = "transform.structured.vectorize %m : !transform.any_op\n"
BREAK = 'transform.annotate %p "unprefixed" : !transform.any_op\n'
ERRORS = [
    (pin("matmul", "", "tile_mm = 32"), "spec.mlir:3:1: .*no key 'tile_mm'.* tile_m="),
    (pin("matmul", "", "tile_m = 0"), "spec.mlir:3:1: .*'tile_m', from 1 to"),
    (pin("matmul", "", "tile_m = 1.5"), "spec.mlir:3:1: .*whole number"),
    (pin("matmul", "", 'tile_m = "x"'), "spec.mlir:3:1: .*needs 'tile_m'"),
    (pin("matmul", "", ""), "spec.mlir:3:1: .*expected a config"),
    (
        pin("matmul", "", "tile_m = 20, register_m = 7"),
        "spec.mlir:3:1: .*cannot work for matmul_70x96x40_f32.*whole register tiles",
    ),
    (pin("gemm", "", "tile_m = 20"), "spec.mlir:2:6: .*unknown kind 'gemm'"),
    (pin("matmul", "size = [1]", "tile_m = 20"), "spec.mlir:2:6: .*attribute 'size'"),
    (pin("matmul", 'target = "gpu"', "tile_m = 20"), "spec.mlir:2:6: .*target 'gpu'"),
    ("transform.tc.pinn %p", "spec.mlir:2:1: .*unknown"),
    (MATCH + VECTORIZE, r"program.mlir:\d+:\d+: .*not supported"),
    (BREAK, "program.mlir: .*unprefixed"),
    (MATCH + TILE + "transform.tc.pin %m {tile_m = 7}", "spec.mlir:4:1: .*invalidated"),
]


@pytest.mark.parametrize(("body", "message"), ERRORS)
def test_errors(tmp_path, body, message):
    done = steer(tmp_path, TWO_PRODUCTS, body)
    assert done.returncode == 1
    assert re.search(message.replace(": .*", ": error: .*", 1), done.stderr), (
        done.stderr
    )


def test_the_target_cannot_change(tmp_path):
    body = """%t = transform.param.constant "rocm:gfx942" -> !transform.any_param
      transform.annotate %p "tc.target" = %t
        : !transform.any_op, !transform.any_param"""
    done = steer(tmp_path, TWO_PRODUCTS, body)
    assert done.returncode == 1
    assert "spec.mlir:1:1: error: a spec cannot change the target" in done.stderr


def test_a_spec_may_be_a_module_beside_the_program(tmp_path):
    flag = spec_flag(tmp_path, pin("matmul", "", "tile_m = 20"))
    path = tmp_path / "spec.mlir"
    heading = "module attributes {transform.with_named_sequence}"
    path.write_text(f"{TWO_PRODUCTS}{heading} {{{path.read_text()}}}")
    module = compile_program(TWO_PRODUCTS, tmp_path, "cpu", [flag])
    assert "tile_m=20" in call("tc-dump", module.path).stdout


def test_gpu_emitter_refuses_at_the_pin(tmp_path):
    body = pin("matmul", "", "tile_k = 24")
    done = steer(tmp_path, TWO_PRODUCTS, body, "--target=sim:sm_80")
    assert done.returncode == 1
    assert re.search("spec.mlir:3:1: error: .*sim:sm_80: .*power", done.stderr)


GENERALIZE = (
    "%g = transform.structured.generalize %m"
    " : (!transform.any_op) -> !transform.any_op\n"
)
WARNINGS = [
    (
        pin("matmul", "sizes = [1, 2, 3]", "tile_m = 20"),
        r"matches no matmul; the program has \{sizes = \[70, 96, 40\], type = f32\}",
        [],
    ),
    (pin("attention", "", "tile_m = 20"), "matches no attention.* none", []),
    (pin("matmul", 'target = "cuda"', "tile_m = 20"), "changes nothing", []),
    (MATCH, "changes nothing", []),
    (MATCH + ANNOTATE + GENERALIZE, "a rewrite dropped it", []),
    (
        'transform.tc.pin_kernel "matmul_1x2x3_f32" {tile_m = 20}',
        "no kernel.* named",
        [],
    ),
    (pin("matmul", "line = 3", "tile_m = 20"), "no effect.*program.mlir:3", ["-O0"]),
]


@pytest.mark.parametrize(("body", "message", "flags"), WARNINGS)
def test_warnings(tmp_path, body, message, flags):
    done = steer(tmp_path, TWO_PRODUCTS, body, *flags)
    assert done.returncode == 0
    assert re.fullmatch(rf".*spec.mlir:\d+:\d+: warning: .*{message}.*\n", done.stderr)


def test_pin_on_an_op_that_is_folded_away_warns(tmp_path):
    program = function(
        {"x": tensor((40, 16)), "w": tensor((16, 64))},
        matmul("y", "x", "w", 40, 64, 16) + matmul("z", "x", "w", 40, 64, 16),
        {"y": tensor((40, 64)), "z": tensor((40, 64))},
    )
    done = steer(tmp_path, program, pin("matmul", "line = 5", "tile_m = 20"))
    assert re.search("warning: .*no effect.*program.mlir:5", done.stderr)


def test_stored_tuning_file(tmp_path):
    """Never regenerate tuning-1.mlir: users keep such files."""
    stored = (paths.ROOT / "test/steer/Inputs/tuning-1.mlir").read_text()
    spec = tmp_path / "tuning.mlir"
    spec.write_bytes(b"\xef\xbb\xbf" + stored.replace("\n", "\r\n").encode())
    flags = [f"--transform-spec={spec}"]
    module = compile_program(TWO_PRODUCTS, tmp_path, "cpu:x86-64-v3", flags)
    assert "tile_m=20" in dumped(module, "matmul_70x96x40_f32").split()

    spec.write_text(stored.replace("spec_version = 1", "spec_version = 2"))
    program = module.path.with_suffix(".mlir")
    done = call("tc-compile", program, "--emit=kernels", *flags, check=False)
    assert done.returncode == 1
    assert re.search(r"tuning.mlir:\d+:1: error: .*spec_version is 1", done.stderr)


def test_stages(tmp_path):
    """A spec applies to a linalg dump and in tc-opt, and to no later dump."""
    direct = steer(tmp_path, TWO_PRODUCTS, pin("matmul", "", "tile_m = 20")).stdout
    program, spec = tmp_path / "program.mlir", tmp_path / "spec.mlir"
    flags = ["--emit=kernels", f"--transform-spec={spec}"]
    call("tc-compile", program, "--emit=linalg", "-o", tmp_path / "linalg.mlir")
    assert call("tc-compile", tmp_path / "linalg.mlir", *flags).stdout == direct
    passes = ["--tc-import", f"--tc-apply-spec=file={spec}", "--tc-graph"]
    assert call("tc-opt", program, *passes).stdout.count("tile_m = 20") == 2
    (tmp_path / "kernels.mlir").write_text(direct)
    done = call("tc-compile", tmp_path / "kernels.mlir", *flags, check=False)
    assert done.returncode == 1 and "between the linalg and kernels" in done.stderr


@pytest.mark.parametrize(
    ("text", "message"), [(None, "cannot read"), ("", ":1:1: error: the spec has no")]
)
def test_unusable_file(tmp_path, text, message):
    program, spec = tmp_path / "program.mlir", tmp_path / "spec.mlir"
    program.write_text(TWO_PRODUCTS)
    if text is not None:
        spec.write_text(text)
    flags = ["--emit=kernels", f"--transform-spec={spec}"]
    done = call("tc-compile", program, *flags, check=False)
    assert done.returncode == 1 and message in done.stderr

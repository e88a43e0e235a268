"""Each limit of docs/limits.md: input at it compiles, and input past it is refused.

mlir_test.c has those on an MlirModule.
"""

import re

import pytest

from tctest.tools import call


def function(body: str = "", arguments: str = "", attribute: str = "unit") -> str:
    return (
        f"func.func @main({arguments}) attributes {{a.b = {attribute}}} {{\n"
        f"{body}\nreturn }}"
    )


def ones(rank: int, kind: str = "tensor") -> str:
    return f"{kind}<{'1x' * rank}f32>"


def inner_rank(rank: int) -> str:
    wide, narrow = ones(rank), ones(1)
    group = list(range(rank))
    return f"""func.func @main(%x: {narrow}) -> {narrow} {{
      %w = tensor.expand_shape %x [{group}] output_shape {[1] * rank}
          : {narrow} into {wide}
      %e = math.exp %w : {wide}
      %y = tensor.collapse_shape %e [{group}] : {wide} into {narrow}
      return %y : {narrow} }}"""


def splat(size: int) -> str:
    tensor = f"tensor<{size}xi8>"
    return f"""func.func @main() -> {tensor} {{
      %c = arith.constant dense<1> : {tensor}
      %y = arith.addi %c, %c : {tensor}
      return %y : {tensor} }}"""


def branches(depth: int) -> str:
    """The innermost op is within `depth` regions, the module's and function's too."""
    check = 'cf.assert %c, "no"\n'
    return function(
        "scf.if %c {\n" * (depth - 2) + check + "}\n" * (depth - 2), "%c: i1"
    )


def arrays(depth: int) -> str:
    return function(attribute="[" * depth + "unit" + "]" * depth)


def doubled(times: int) -> str:
    aliases = "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(times))
    return "#a0 = unit\n" + aliases + function(attribute=f"#a{times}")


def calls(depth: int) -> str:
    inner = "".join(
        f"func.func private @f{i + 1}() {{ call @f{i}() : () -> () return }}\n"
        for i in range(1, depth - 1)
    )
    call_them = function(f"call @f{depth - 1}() : () -> ()")
    return "func.func private @f1() { return }\n" + inner + call_them


def inlined(times: int) -> str:
    """Each call of @many adds 999 ops, nearly all within a region."""
    many = "func.call @none() : () -> ()\n" * 498
    return (
        "func.func private @none() { return }\n"
        f"func.func private @many(%c: i1) {{ scf.if %c {{ {many} }} return }}\n"
        + function("call @many(%c) : (i1) -> ()\n" * times, "%c: i1")
    )


def sum_of_tensors(count: int) -> str:
    """One op that reads and writes `count` tensors in all."""
    tensor, inputs = "tensor<4xi32>", range(count - 1)
    maps = ", ".join(["affine_map<(i) -> (i)>"] * count)
    sums = "".join(f"%s{i + 1} = arith.addi %s{i}, %e{i} : i32\n" for i in inputs)
    return f"""func.func @main({", ".join(f"%x{i}: {tensor}" for i in inputs)})
        -> {tensor} {{
      %out = tensor.empty() : {tensor}
      %s0 = arith.constant 0 : i32
      %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = ["parallel"]}}
          ins({", ".join(f"%x{i}" for i in inputs)}
              : {", ".join([tensor] * len(inputs))})
          outs(%out : {tensor}) {{
        ^body({"".join(f"%e{i}: i32, " for i in inputs)} %o: i32):
          {sums} linalg.yield %s{count - 1} : i32
      }} -> {tensor}
      return %y : {tensor} }}"""


def unused(type_: str) -> str:
    return f"func.func private @unused({type_})\n" + function()


# The program for a size, the largest size that is allowed, and the error.
IN_TEXT = {
    "signature": (lambda n: function("", f"%x: {ones(n)}"), 8, "at most 8 dimensions"),
    "rank": (inner_rank, 16, "its rank is too high"),
    "bytes": (splat, 2**46 - 1, "it takes 64 TiB or more"),
    "brackets": (lambda n: branches(n + 1), 499, "more than 500 deep"),
    "aliases": (doubled, 18, "more than 1000000 parts"),
    "calls": (calls, 256, "calls nest more than 256 deep"),
    "inlining": (inlined, 1001, "calls expand to more than 1000000 ops"),
}
IN_BYTECODE = {
    "regions": (branches, 500, "regions nest more than 500 deep"),
    "attributes": (arrays, 500, "location nests more than 500 deep"),
    "parts": (doubled, 18, "expands to more than 1000000 parts"),
    "any rank": (lambda n: unused(ones(n, "memref")), 256, "more than 256 dimensions"),
    "integer": (lambda n: unused(f"i{n}"), 4096, "wider than 4096 bits"),
    "vector": (lambda n: unused(f"vector<{n}xi8>"), 2**20, "more than 1048576"),
}


def as_bytecode(text: str, path) -> bytearray:
    path.write_text(text)
    call("tc-opt", path, "--emit-bytecode", "-o", f"{path}bc")
    return bytearray(path.with_suffix(".mlirbc").read_bytes())


def refusal(path, *flags: str) -> str:
    done = call("tc-compile", path, "-o", f"{path}.tcm", *flags, check=False)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("name", [*IN_TEXT, *IN_BYTECODE])
def test_limit(name, tmp_path):
    program, most, error = (IN_TEXT | IN_BYTECODE)[name]
    within, past = tmp_path / "within.mlir", tmp_path / "past.mlir"
    for path, text in (within, program(most)), (past, program(most + 1)):
        path.write_bytes(text.encode() if name in IN_TEXT else as_bytecode(text, path))
    call("tc-compile", within, "-o", tmp_path / "out.tcm")
    assert error in refusal(past)


def test_tensors_of_a_gpu_kernel(tmp_path):
    path, flags = tmp_path / "sum.mlir", ["--target=sim:sm_80", "--emit=gpu"]
    path.write_text(sum_of_tensors(510))
    call("tc-compile", path, *flags)
    path.write_text(sum_of_tensors(511))
    assert "at most 510 tensors" in refusal(path, *flags)


def test_a_spec_has_the_same_limits(tmp_path):
    program, spec = tmp_path / "program.mlir", tmp_path / "spec.mlir"
    program.write_text(function())
    spec.write_text("module {" * 1_000_000)
    error = refusal(program, f"--transform-spec={spec}")
    assert "spec.mlir:1:4008: error: the text nests more than 500 deep" in error


def number(value: int) -> bytes:
    return bytes([value << 1 | 1])


@pytest.mark.parametrize("version", range(7))
def test_every_version_of_bytecode(version, tmp_path):
    path = tmp_path / "blocks.mlir"
    # The order of the blocks makes the writer record orders of uses.
    path.write_text("""func.func @main(%x: i32, %y: i32, %c: i1) -> i32 {
        cf.br ^loop(%x, %y : i32, i32)
      ^end:
        %u = arith.addi %p, %q : i32
        %v = arith.addi %u, %m#0 : i32
        return %v : i32
      ^loop(%p: i32, %q: i32):
        %m:2 = arith.mului_extended %p, %q : i32
        %n = arith.addi %m#0, %m#1 : i32
        cf.cond_br %c, ^end, ^loop(%n, %p : i32, i32) }""")
    flags = ["--emit-bytecode", f"--emit-bytecode-version={version}"]
    call("tc-opt", path, *flags, "-o", tmp_path / "bytecode")
    assert (
        "scf.while" in call("tc-compile", tmp_path / "bytecode", "--emit=linalg").stdout
    )


def test_damaged_bytecode(tmp_path):
    path = tmp_path / "damaged.mlir"
    whole = as_bytecode(function(attribute="array<i8: 85, 85, 85>"), path)
    dialect_count = whole.index(0) + 3  # After the producer and a section's header.
    length = whole.index(number(3) + number(3) + b"UUU")
    for place, new, error in [
        (dialect_count, b"\x10\xff\xff\xff\x0f", "cut short or damaged"),
        (length, number(100), "a literal's data does not fit its type"),
    ]:
        path.write_bytes(whole[:place] + new + whole[place + len(new) :])
        assert error in refusal(path)

    # Kind 0 (an array), length 1, the element; then that element, of kind 7.
    # The array's own number is the one before its element's.
    whole = as_bytecode(function(attribute="[unit]"), path)
    element = re.search(rb"\x01\x03[\x05-\x0d]\x0f", whole).start() + 2
    path.write_bytes(
        whole[:element] + bytes([whole[element] - 2]) + whole[element + 1 :]
    )
    assert "holds itself" in refusal(path)


def test_bytecode_of_a_later_mlir(tmp_path):
    path = tmp_path / "later.mlir"
    whole = as_bytecode(function(attribute="[unit]"), path)
    # The unit becomes of a kind that this MLIR does not have.
    unknown = re.sub(rb"(\x01\x03[\x05-\x0d])\x0f", rb"\1" + b"\x7f", whole)
    path.write_bytes(unknown)
    assert refusal(path).rstrip().endswith("unknown attribute code: 63")
    path.write_bytes(unknown.replace(b"MLIR22", b"MLIR24"))
    assert "63; MLIR 24 wrote this bytecode" in refusal(path)
    path.write_bytes(whole.replace(b"MLIR22", b"MLIR24"))
    call("tc-compile", path, "--emit=linalg")

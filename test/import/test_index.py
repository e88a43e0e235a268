"""Every op of the index dialect, against Python's integers."""

import operator

import numpy as np

from tctest.in_process import Context, Device
from tctest.tools import compile_program

X, Y = -1234567, 5
UNSIGNED_X = X % 2**64
BINARY = {
    "add": X + Y,
    "sub": X - Y,
    "mul": X * Y,
    "divs": -(-X // Y),
    "divu": UNSIGNED_X // Y,
    "ceildivs": -(-X // Y),
    "ceildivu": -(-UNSIGNED_X // Y),
    "floordivs": X // Y,
    "rems": -(-X % Y),
    "remu": UNSIGNED_X % Y,
    "maxs": Y,
    "maxu": X,
    "mins": X,
    "minu": Y,
    "shl": X << Y,
    "shrs": X >> Y,
    "shru": UNSIGNED_X >> Y,
    "and": X & Y,
    "or": X | Y,
    "xor": X ^ Y,
}
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


def holds(predicate, x, y):
    if predicate[0] == "u":
        x, y = x % 2**64, y % 2**64
    return getattr(operator, predicate[-2:])(x, y)


# An op, its result's type, and that result.
CASES = [
    *((f"index.{name} %x, %y", "index", want) for name, want in BINARY.items()),
    *((f"index.cmp {p}(%x, %y)", "i1", holds(p, X, Y)) for p in PREDICATES),
    *((f"index.cmp {p}(%y, %five)", "i1", holds(p, Y, 5)) for p in PREDICATES),
    ("index.constant -7", "index", -7),
    ("index.bool.constant true", "i1", True),
    ("index.sizeof", "index", 64),
    ("index.casts %byte : ui8 to index", "index", -56),
    ("index.castu %byte : ui8 to index", "index", 200),
    ("index.casts %x : index to i32", "i32", X),
    ("index.castu %x : index to ui16", "ui16", X % 2**16),
]


def test_ops(tmp_path):
    ops, types, wanted = zip(*CASES, strict=True)
    results = ", ".join(types)
    program = (
        f"func.func @main(%x: index, %y: index, %byte: ui8) -> ({results}) {{\n"
        "%five = index.constant 5\n"
        + "".join(f"%{i} = {op}\n" for i, op in enumerate(ops))
        + f"return {', '.join(f'%{i}' for i in range(len(ops)))} : {results}\n}}\n"
    )
    context = Context(compile_program(program, tmp_path).path, Device("cpu"))
    got = context.run("main", *map(np.asarray, (X, Y, np.uint8(200))))
    assert [each.item() for each in got] == list(wanted)

"""Random programs that share, carry, store and overwrite tensors, against Python.

A count of references that is off by one shows as a value that has changed, or in
the simulator as an access to freed memory.
"""

import itertools
import os
import random

import numpy as np
import pytest

from tctest.in_process import Context, Device
from tctest.tools import compile_program, device_of

SEED = int(os.environ.get("TC_OWNERSHIP_SEED", "1"))
LENGTH, FUNCTIONS, ARGUMENTS, GLOBALS = 19, 10, 3, 2
PRELUDE = """
#same = affine_map<(i) -> (i)>
#mix = {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
"""


class Program:
    """Writes each op both as MLIR and as a line of Python."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()
        self.mlir, self.python, self.depth = [], [], 1

    def line(self, mlir, python="pass"):
        self.mlir.append(mlir)
        self.python.append("  " * self.depth + python)

    def names(self, count=1):
        return [f"v{next(self.numbers)}" for _ in range(count)]

    def pick(self, known, count):
        # Recent values make chains, in which each dies at the next.
        pools = [known[-2:] if self.rng.random() < 0.6 else known for _ in range(count)]
        return [self.rng.choice(pool) for pool in pools]

    def mix(self, known):
        (x, y), (r,) = self.pick(known, 2), self.names()
        self.line(
            f"""%{r} = linalg.generic #mix ins(%{x}, %{y} : !t, !t) outs(%empty : !t) {{
            ^bb0(%x: i32, %y: i32, %out: i32):
              %scaled = arith.muli %x, %three : i32
              %sum = arith.addi %scaled, %y : i32
              linalg.yield %sum : i32
            }} -> !t""",
            f"{r} = {x} * 3 + {y}",
        )
        return [r]

    def move_element(self, known):
        (x, y), (e, r) = self.pick(known, 2), self.names(2)
        source, target = self.rng.randrange(4), self.rng.randrange(4)
        self.line(f"%{e} = tensor.extract %{y}[%c{source}] : !t", f"{r} = {x}.copy()")
        self.line(
            f"%{r} = tensor.insert %{e} into %{x}[%c{target}] : !t",
            f"{r}[{target}] = {y}[{source}]",
        )
        return [r]

    def load(self, _):
        (r,), at = self.names(), self.rng.randrange(GLOBALS)
        self.line(f"%{r} = ml_program.global_load @g{at} : !t", f"{r} = state[{at}]")
        return [r]

    def store(self, known):
        (x,), at = self.pick(known, 1), self.rng.randrange(GLOBALS)
        self.line(f"ml_program.global_store @g{at} = %{x} : !t", f"state[{at}] = {x}")
        return []

    def region(self, known, targets):
        self.depth += 1
        values = self.pick(self.ops(known, self.rng.randrange(4)), len(targets))
        self.line(
            f"scf.yield {listed(values)} : {types(values)} }}",
            f"{', '.join(targets)} = {', '.join(values)}",
        )
        self.depth -= 1

    def loop(self, known):
        count, trips = self.rng.randint(1, 2), self.rng.randrange(4)
        first, now, last = self.pick(known, count), self.names(count), self.names(count)
        carried = ", ".join(f"%{x} = %{y}" for x, y in zip(now, first, strict=True))
        self.line("", f"{', '.join(now)} = {', '.join(first)}")
        self.line(
            f"{listed(last)} = scf.for %i{last[0]} = %c0 to %n{trips} step %c1"
            f" iter_args({carried}) -> ({types(now)}) {{",
            f"for _ in range({trips}):",
        )
        self.region(known + now, now)
        self.line("", f"{', '.join(last)} = {', '.join(now)}")
        return last

    def branch(self, known):
        results, taken = self.names(self.rng.randint(1, 2)), self.rng.randrange(2)
        self.line(
            f"{listed(results)} = scf.if %flag{taken} -> ({types(results)}) {{",
            f"if {taken}:",
        )
        self.region(known, results)
        self.line("else {", "else:")
        self.region(known, results)
        return results

    def ops(self, known, count):
        kinds = [self.mix] * 3 + [self.move_element, self.load, self.store]
        kinds += [self.loop, self.branch] * (self.depth < 3)
        for _ in range(count):
            known = known + self.rng.choice(kinds)(known)
        return known


def listed(names):
    return ", ".join(f"%{name}" for name in names)


def types(names):
    return ", ".join(["!t"] * len(names))


def make_function(name, rng, extents):
    """Returns its text, its model, and the arguments that it updates."""
    program = Program(rng)
    arguments = program.names(ARGUMENTS)
    updated = sorted(rng.sample(range(ARGUMENTS), rng.randrange(ARGUMENTS + 1)))
    known = program.ops(arguments, rng.randint(2, 9))
    returned = program.pick(known, 2 + len(updated))
    results = ["!t", "!t", *(f"!t {{tc.in_place = {at}}}" for at in updated)]
    # Trip counts and conditions come from an argument, so that none folds.
    numbers = "".join(
        f"%c{i} = arith.constant {i} : index\n"
        f"%n{i} = arith.addi %zero, %c{i} : index\n"
        f"%flag{i} = arith.cmpi ne, %n{i}, %c0 : index\n"
        for i in range(4)
    )
    signature = "".join(f"%{each}: !t, " for each in arguments)
    body = "\n".join(program.mlir)
    text = f"""func.func @{name}({signature}%zero: index) -> ({", ".join(results)}) {{
      {numbers}
      %three = arith.constant 3 : i32
      %length = tensor.dim %{arguments[0]}, %c0 : !t
      %empty = tensor.empty({extents}) : !t
      {body}
      return {listed(returned)} : {types(returned)}
    }}\n"""
    lines = [f"def model(state, {', '.join(arguments)}):", *program.python]
    scope = {}
    exec("\n".join([*lines, f"  return {', '.join(returned)}"]), scope)
    return text, scope["model"], updated


@pytest.mark.parametrize(
    ("target", "flags", "extent"),
    [
        ("cpu", [], LENGTH),
        ("cpu", [], "?"),
        ("cpu", ["-O0"], "?"),
        ("sim:sm_80", [], LENGTH),
        ("sim:gfx942", [], "?"),
    ],
)
def test_values_keep_their_meaning(target, flags, extent, tmp_path):
    rng = random.Random(f"{SEED} {target} {flags} {extent}")
    extents = "%length" if extent == "?" else ""
    functions = [make_function(f"f{i}", rng, extents) for i in range(FUNCTIONS)]
    state = [np.full(LENGTH, i, np.int32) for i in range(GLOBALS)]
    text = f"!t = tensor<{extent}xi32>{PRELUDE}" + "".join(
        f"ml_program.global private mutable @g{i}"
        f"(dense<{i}> : tensor<{LENGTH}xi32>) : !t\n"
        for i in range(GLOBALS)
    )
    text += "".join(function for function, _, _ in functions)
    module = compile_program(text, tmp_path, target, flags)
    context = Context(module.path, Device(device_of(target)))
    values = np.random.default_rng(SEED)
    for i, (_, model, updated) in [*enumerate(functions)] * 2:
        inputs = values.integers(-99, 99, (ARGUMENTS, LENGTH), np.int32)
        got = context.run(f"f{i}", *inputs, np.array(0), updated=updated)
        np.testing.assert_array_equal(
            got, model(state, *inputs), f"@f{i} of {module.path.parent}"
        )

"""linalg's Winograd transforms convolve, and each gives what upstream's does."""

import re

import numpy as np
import pytest

from tctest import winograd
from tctest.snippets import MODES, Snippet, integers, mismatches
from tctest.tools import call, compile_program

DECOMPOSE = """module attributes {transform.with_named_sequence} {
transform.named_sequence @__transform_main(%root: !transform.any_op) {
  %ops = transform.structured.match ops{["linalg.winograd_filter_transform",
      "linalg.winograd_input_transform", "linalg.winograd_output_transform"]}
      in %root : (!transform.any_op) -> !transform.any_op
  %made = transform.structured.decompose_winograd_op %ops
      : (!transform.any_op) -> !transform.any_op
  transform.yield
}}"""


class AnyBatch(Snippet):
    def function(self, name):
        return re.sub("%empty = .*", "", super().function(name)).replace("7x", "?x")


@pytest.mark.parametrize("mode", MODES)
def test_convolutions(mode, tmp_path):
    turn = list(MODES).index(mode)
    forms = [winograd.FORMS[3 * i + (i + turn) % 3] for i in range(3)]
    snippets = {f"f{i}": winograd.convolution(*form) for i, form in enumerate(forms)}
    static = winograd.convolution(4, 3, "hw", "f64")
    snippets["dynamic"] = AnyBatch(static.ops, static.want, **static.arguments)
    assert mismatches(snippets, tmp_path, mode) == {}


def test_each_transform_is_upstreams(tmp_path):
    snippets = {}
    for m, r, axes in winograd.FORMS[::3]:
        for part, (given, made) in winograd.transform_shapes(m, r, axes).items():
            # A multiple of every denominator makes each result a whole number.
            x = integers(*given) * np.float32(
                {"filter": 3600, "input": 256}.get(part, 1)
            )
            snippets[f"{part}_{m}_{r}"] = Snippet(
                f"""%t = linalg.winograd_{part}_transform fmr(F_{m}_{r})
                    ins(%x : !x) outs(%y : !r) -> !r
                %r = math.roundeven %t : !r""",
                integers(*made),
                x=x,
                y=integers(*made),
            )
    source, script = tmp_path / "source.mlir", tmp_path / "script.mlir"
    source.write_text("".join(each.function(name) for name, each in snippets.items()))
    script.write_text(DECOMPOSE)
    loops = call(
        "tc-opt",
        source,
        f"--transform-preload-library=transform-library-paths={script}",
        "--transform-interpreter",
    ).stdout
    assert not re.search(r"linalg\.winograd", loops)
    ours = compile_program(source, tmp_path, flags=["-O0"])
    theirs = compile_program(loops, tmp_path, flags=["-O0"])
    for name, snippet in snippets.items():
        np.testing.assert_array_equal(
            ours.run(*snippet.arguments.values(), function=name),
            theirs.run(*snippet.arguments.values(), function=name),
            name,
        )

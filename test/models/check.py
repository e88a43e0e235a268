"""Checks whole models against PyTorch, and prints a line for each check.

docs/models.md lists the checks.
"""

import argparse
import dataclasses
import functools
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from models import catalog
from models.catalog import Files
from tctest import paths
from tctest.in_process import Call, CallError, Context, Device
from tctest.tensors import Array
from tctest.tools import Module, ToolError, call, compile_program, device_of, launches

GREEDY_TOKENS = 20
# Batch and tokens.
DYNAMIC_SHAPES = [(1, 128), (1, 1), (2, 7), (3, 33), (5, 64), (2, 200)]
GPU_TARGETS = ["cuda:sm_90a", "rocm:gfx942"]
SIMULATED = ["resnet18_small", "minilm_small", "unet_small", "unet_small_f16"]
SIM_TARGETS = ["sim:sm_90a", "sim:gfx942"]
MAX_KERNELS_PER_LAYER = 8
# For a model that rounds each op's result to f16, against PyTorch in f32: 8 ULP.
HALF_TOLERANCE = 2**-7

Verdict = tuple[bool, str]


def compare(got: Sequence[Array], want: Sequence[Array], has_classes: bool) -> Verdict:
    error = catalog.relative_error(got, want)
    tolerance = HALF_TOLERANCE if want[0].dtype == np.float16 else catalog.TOLERANCE
    text = f"largest error {error:.1e} of the largest value"
    if has_classes and error < np.inf:
        ours, theirs = int(got[0].argmax()), int(want[0].argmax())
        text += f"; top-1 {ours}, PyTorch's {theirs}"
        return error <= tolerance and ours == theirs, text
    return error <= tolerance, text


@dataclasses.dataclass
class Checker:
    folder: Path
    scratch: Path
    modules: dict[tuple[str, str], Module] = dataclasses.field(default_factory=dict)

    def files(self, name: str) -> Files:
        return catalog.exported(name, self.folder)

    def module(self, name: str, target: str = "cpu") -> Module:
        if (name, target) not in self.modules:
            program = self.files(name).path("mlir")
            self.modules[name, target] = compile_program(program, self.scratch, target)
        return self.modules[name, target]

    def context(self, name: str) -> Context:
        weights = [self.files(name).path("safetensors")]
        return Context(self.module(name).path, Device("cpu"), weights)

    def example(self, name: str) -> Any:
        from tc_export import hub  # This imports PyTorch.

        return hub.load(catalog.request(name, self.folder))

    def matches(self, name: str, target: str) -> Verdict:
        files = self.files(name)
        got = self.module(name, target).run(
            *files.arrays("in"),
            device=device_of(target),
            flags=[f"--params=={files.path('safetensors')}"],
        )
        has_classes = name in catalog.CLASSIFIERS or name.startswith("gpt2")
        return compare(got, files.arrays("out"), has_classes)

    def compiles(self, name: str, target: str) -> Verdict:
        listing = call("tc-dump", self.module(name, target).path).stdout
        (count,) = re.findall(rf"^target {target}: (\d+) kernels", listing, re.M)
        return int(count) > 0, f"{count} kernels"

    def greedy_tokens(self) -> Verdict:
        """Against Transformers' own generate()."""
        prompt, *empty = self.files("gpt2_prefill").arrays("in")
        logits, *cache = self.context("gpt2_prefill").run(
            "main", prompt, *empty, updated=range(1, len(empty) + 1)
        )
        ours = [int(logits.argmax())]
        start = [np.array([ours]), np.array(prompt.size)]
        step = Call(self.context("gpt2_decode"), "main", [*start, *cache])
        for position in range(prompt.size, prompt.size + GREEDY_TOKENS - 1):
            step.write(0, np.array([ours[-1:]]))
            step.write(1, np.array(position))
            step()
            ours.append(int(step.read()[0].argmax()))
        example = self.example("gpt2_prefill")
        text = example.model.model.generate(
            example.inputs[0], do_sample=False, max_new_tokens=GREEDY_TOKENS
        )
        theirs = text[0, prompt.size :].tolist()
        return ours == theirs, f"{ours}" + f", PyTorch's {theirs}" * (ours != theirs)

    def dynamic_shapes(self) -> Verdict:
        """One context takes them all. Each row is masked from another point on."""
        import torch

        example, context = (
            self.example("minilm_dynamic"),
            self.context("minilm_dynamic"),
        )
        ids, mask = example.inputs
        got, want = [], []
        for batch, tokens in DYNAMIC_SHAPES:
            lengths = np.maximum(tokens - 3 * np.arange(batch)[:, None], 1)
            inputs = [
                np.resize(ids[mask == 1].numpy(), (batch, tokens)),
                (np.arange(tokens) < lengths).astype(np.int64),
            ]
            got += context.run("main", *inputs)
            want.append(example.model(*map(torch.from_numpy, inputs)).detach().numpy())
        passed, text = compare(got, want, False)
        return passed, f"{text} over {' '.join(f'{b}x{t}' for b, t in DYNAMIC_SHAPES)}"

    def kernels_per_layer(self) -> Verdict:
        """What is outside the layers counts too, but is fewer than one for each."""
        layers = self.example("bert").model.model.config.num_hidden_layers
        count = len(launches(self.module("bert").path))
        text = f"{count // layers} ({count} launches, {layers} layers)"
        return 0 < count // layers <= MAX_KERNELS_PER_LAYER, text

    def checks(self, name: str) -> Iterator[tuple[str, str, Callable[[], Verdict]]]:
        """Each with its kind and its title."""
        yield "cpu", "on cpu", functools.partial(self.matches, name, "cpu")
        if name == "gpt2_decode":
            yield "cpu", f"{GREEDY_TOKENS} greedy tokens", self.greedy_tokens
        if name == "minilm_dynamic":
            yield "cpu", "other shapes", self.dynamic_shapes
        if name == "bert":
            yield "kernels", "kernels in a layer", self.kernels_per_layer
        for target in SIM_TARGETS if name in SIMULATED else []:
            yield "sim", f"on {target}", functools.partial(self.matches, name, target)
        for target in GPU_TARGETS:
            check = functools.partial(self.compiles, name, target)
            yield device_of(target), f"compiles for {target}", check


def outcome(kind: str, check: Callable[[], Verdict]) -> tuple[str, str]:
    if kind == "cuda" and not paths.FEATURES["ptxas"]:
        return "SKIP", "needs ptxas"
    try:
        passed, text = check()
    except (ToolError, CallError) as error:
        passed, text = False, str(error)
    return "PASS" if passed else "FAIL", text


def main() -> int:
    names, kinds = [*catalog.REQUESTS], ["cpu", "kernels", "sim", "cuda", "rocm"]
    parser = argparse.ArgumentParser("tools/check_models.sh", description=__doc__)
    add = parser.add_argument
    add(
        "--models",
        nargs="+",
        choices=names,
        default=names,
        metavar="NAME",
        help=f"of {', '.join(names)}",
    )
    add("--checks", nargs="+", choices=kinds, default=kinds)
    add("--folder", type=Path, default=catalog.FOLDER, help="of the exported models")
    add("--export", action="store_true", help="again, even those that are there")
    options = parser.parse_args()
    words = []
    for name in options.models:
        catalog.exported(name, options.folder, options.export)
        with tempfile.TemporaryDirectory() as scratch:
            for kind, title, check in Checker(options.folder, Path(scratch)).checks(
                name
            ):
                if kind in options.checks:
                    word, text = outcome(kind, check)
                    print(f"{word} {name}, {title}: {text}", flush=True)
                    words.append(word)
    passed, failed, skipped = map(words.count, ["PASS", "FAIL", "SKIP"])
    print(f"{passed} passed, {failed} failed" + f", {skipped} skipped" * bool(skipped))
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())

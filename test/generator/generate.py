"""From a seed to a recipe, and from a recipe to a program."""

import random
from functools import partial

import numpy as np

from generator import control, movement, rows, structured
from generator.choices import Choices
from generator.control import Step
from generator.program import Program, Sample

# The choices for the program as a whole, then those of each step.
Recipe = list[list[int]]

_STEP_COUNTS = {1: 3, 2: 5, 3: 4, 4: 2, 5: 1, 7: 0.3, 10: 0.1}


def _any_step(p: Program) -> None:
    steps = _STEPS | (_TENSOR_STEPS if p.kind == "tensor" else _MEMREF_STEPS)
    p.choose.weighted(steps)(p)


# How often each is tried.
_STEPS: dict[Step, float] = {
    structured.elementwise: 24,
    structured.named_elementwise: 3,
    structured.reduction: 12,
    structured.arg_reduction: 3,
    structured.lookalike: 4,
    structured.contraction: 5,
    structured.window: 6,
    movement.transpose: 4,
    movement.broadcast: 2,
    movement.fill: 0.5,
    movement.host_scalar: 2,
    movement.insert: 1,
    partial(control.loop, any_step=_any_step): 4,
    partial(control.branch, any_step=_any_step): 2.5,
    control.true_assert: 0.5,
}
_TENSOR_STEPS: dict[Step, float] = {
    movement.pad: 6,
    movement.extract_slice: 4,
    movement.insert_slice: 3,
    movement.concat: 4,
    movement.collapse: 2.5,
    movement.expand: 2.5,
    movement.cast_shape: 2,
    movement.reshape: 1,
    movement.gather: 1,
    movement.pack: 1,
    movement.keep_unsigned: 0.5,
    movement.generate: 0.7,
    movement.keep: 4,
    rows.softmax: 2.5,
    rows.norm: 2,
    rows.scan: 2,
    rows.sort: 1.5,
    rows.top_k: 1.5,
    rows.scatter: 2,
    partial(control.call, any_step=_any_step): 1,
    control.swap_with_global: 1,
}
_MEMREF_STEPS: dict[Step, float] = {movement.copy_to_subview: 8}


def _take_step(program: Program, choices: Choices, recipe: Recipe) -> None:
    program.choose = choices
    if program.attempt(_any_step):
        recipe.append(choices.drawn[: choices.position])


@np.errstate(all="ignore")
def generate(seed: int) -> tuple[Sample, Recipe]:
    source = random.Random(seed)
    choices = Choices(source=source)
    program, recipe = Program(f"seed{seed}", choices), [choices.drawn]
    count = Choices(source=source).weighted(_STEP_COUNTS)
    while len(recipe) <= count:
        _take_step(program, Choices(source=source), recipe)
    return program.finish(), recipe


@np.errstate(all="ignore")
def follow(name: str, recipe: Recipe) -> tuple[Sample, Recipe]:
    """Also returns as much of the recipe as had an effect."""
    choices = Choices(recipe[0])
    program, used = Program(name, choices), [choices.drawn]
    for drawn in recipe[1:]:
        _take_step(program, Choices(drawn), used)
    return program.finish(), used

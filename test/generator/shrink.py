"""Makes a failing program small, by leaving out steps and simplifying choices."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path

from generator.check import Fault, Target, check
from generator.generate import Recipe, follow
from generator.program import Sample
from tctest.tools import input_flag


def _cost(sample: Sample) -> tuple[int, int, int]:
    arrays = [*sample.inputs, *(x.exact for x in sample.results)]
    elements = sum(x.size for x in arrays)
    return (
        sample.text.count("\n") + 2 * elements.bit_length(),
        elements,
        len(sample.text),
    )


def _without_steps(recipe: Recipe) -> Iterator[Recipe]:
    steps = range(1, len(recipe))
    yield from (recipe[:i] for i in steps[1:])
    for count in (1, 2):
        for dropped in itertools.combinations(reversed(steps), count):
            yield [step for i, step in enumerate(recipe) if i not in dropped]


def _simpler_choices(recipe: Recipe, step: int, place: int) -> Iterator[Recipe]:
    """A choice that becomes 0 may make those right after it needless."""
    drawn = recipe[step]
    number = drawn[place]
    options = [(0, 0), (0, 1), (0, 2), (0, 3), (number // 2, 0), (number - 1, 0)]
    for simpler, dropped in dict.fromkeys(options if number else []):
        changed = [*drawn[:place], simpler, *drawn[place + 1 + dropped :]]
        yield [*recipe[:step], changed, *recipe[step + 1 :]]


class Shrinker:
    def __init__(self, name: str, recipe: Recipe, target: Target, fault: Fault) -> None:
        self.sample, self._recipe = follow(name, recipe)
        self.fault, self._target = fault, target
        self._seen = {self.sample.text}

    def _try(self, recipes: Iterator[Recipe]) -> bool:
        """Moves to the first that is smaller and fails in the same way."""
        for recipe in recipes:
            sample, used = follow(self.sample.name, recipe)
            if sample.text in self._seen or _cost(sample) >= _cost(self.sample):
                continue
            self._seen.add(sample.text)
            (fault,) = check([sample], self._target)
            if fault and fault.kind == self.fault.kind:
                self.sample, self._recipe, self.fault = sample, used, fault
                return True
        return False

    def run(self, seconds: float) -> None:
        deadline, last = time.monotonic() + seconds, None
        while last is not self.sample and time.monotonic() < deadline:
            last = self.sample
            while self._try(_without_steps(self._recipe)):
                pass
            step = place = 0
            while step < len(self._recipe) and time.monotonic() < deadline:
                if place >= len(self._recipe[step]):
                    step, place = step + 1, 0
                elif not self._try(_simpler_choices(self._recipe, step, place)):
                    place += 1

    def save(self, folder: Path) -> Path:
        """The file begins with the fault, and with the commands that show it."""
        folder.mkdir(parents=True, exist_ok=True)
        path, target = folder / "program.mlir", self._target
        module = path.with_suffix(".tcm")
        inputs = [
            input_flag(x, folder / f"input{i}")
            for i, x in enumerate(self.sample.inputs)
        ]
        notes = [
            *str(self.fault).splitlines(),
            f"tc-compile {path} --target={target.spelling} -o {module}",
        ]
        if target.runs:
            flags = [f"--device={target.device}", *inputs]
            flags += [f"--threads={target.threads}"] if target.device == "cpu" else []
            notes.append(f"tc-run {module} {' '.join(flags)}")
        path.write_text("".join(f"// {note}\n" for note in notes) + self.sample.text)
        return path

"""Checks a range of seeds on some targets, and reports what fails."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from generator.check import Fault, Target, check
from generator.generate import generate
from generator.shrink import Shrinker
from tctest import paths

FAILURES = paths.BUILD / "generator-failures"
PROGRAMS_PER_MODULE = 25
CPU_TARGETS = ["cpu -O0", "cpu"]
ASSEMBLED_TARGETS = ["cuda:sm_80", "rocm:gfx942"]


@dataclasses.dataclass(frozen=True)
class Failure:
    seed: int
    target: Target
    fault: Fault

    def __str__(self) -> str:
        return f"seed {self.seed} on {self.target.spelling}: {self.fault}"

    def shrink(self, seconds: float, folder: Path = FAILURES) -> Path:
        """Returns the small file, which has its inputs beside it."""
        sample, recipe = generate(self.seed)
        shrinker = Shrinker(sample.name, recipe, self.target, self.fault)
        shrinker.run(seconds)
        target = re.sub(r"\W+", "-", self.target.spelling)
        return shrinker.save(folder / f"{sample.name}-{target}")


def batches(seeds: range) -> list[range]:
    step = PROGRAMS_PER_MODULE
    return [seeds[i : i + step] for i in range(0, len(seeds), step)]


def check_seeds(seeds: range, targets: Sequence[str]) -> list[Failure]:
    """The seeds share a module, which on a CPU runs on 1 to 3 threads."""
    samples, failures = [generate(seed)[0] for seed in seeds], []
    for spelling in targets:
        target = Target(spelling, threads=seeds[0] // PROGRAMS_PER_MODULE % 3 + 1)
        faults = zip(seeds, check(samples, target), strict=True)
        failures += [Failure(seed, target, fault) for seed, fault in faults if fault]
    return failures

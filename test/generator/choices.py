"""The numbers that decide a program, recorded so that it can be made again simpler.

Any list of numbers gives a valid program, and 0 always stands for the simplest choice.
"""

import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

T = TypeVar("T")


class Reject(Exception):
    """What was chosen is ill-typed, undefined, or has no single right answer."""


def require(condition: object) -> None:
    if not condition:
        raise Reject


class Choices:
    """Repeats `drawn`, and then goes on at random or, without a source, with zeros."""

    def __init__(
        self, drawn: Sequence[int] = (), source: random.Random | None = None
    ) -> None:
        self.drawn = list(drawn)
        self.position = 0
        self._source = source

    def _draw(self, count: int, weights: Sequence[float] | None = None) -> int:
        if self.position == len(self.drawn):
            source = self._source
            self.drawn += source.choices(range(count), weights) if source else [0]
        self.drawn[self.position] %= count
        self.position += 1
        return self.drawn[self.position - 1]

    def below(self, count: int) -> int:
        require(count > 0)
        return self._draw(count)

    def between(self, low: int, high: int) -> int:
        return low + self.below(high - low + 1)

    def chance(self, probability: float) -> bool:
        return self._draw(2, [1 - probability, probability]) == 1

    def one_of(self, items: Sequence[T]) -> T:
        return items[self.below(len(items))]

    def weighted(self, weights: Mapping[T, float]) -> T:
        require(weights)
        return list(weights)[self._draw(len(weights), list(weights.values()))]

    def recent(self, items: Sequence[T]) -> T:
        """Most likely the last, so that ops form chains."""
        require(items)
        return items[-1 - self._draw(len(items), [0.4**i for i in range(len(items))])]

    def shuffled(self, items: Sequence[T]) -> list[T]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]

    def subset(self, items: Sequence[T], probability: float = 0.5) -> list[T]:
        return [item for item in items if self.chance(probability)]

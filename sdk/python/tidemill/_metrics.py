"""A job's own metrics. Each collects what happens during a batch, and is reported when that ends."""

import re
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import inf, isfinite
from typing import ClassVar

_NAME = re.compile(r"[A-Za-z0-9_]{1,64}")
_MOST_BOUNDS = 32

_changed: list["_Metric"] = []


class _Metric:
    __slots__ = ("_has_changed", "_name", "_number")
    _KIND: ClassVar[int]

    def __init__(self, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise ValueError(f"a metric's name is 1 to 64 ASCII letters, digits and underscores, not {name!r}")
        self._name = name.encode()
        self._has_changed = False
        self._number = 0.0

    def _enlist(self) -> None:
        self._has_changed = True
        _changed.append(self)

    def _take(self) -> list[float]:
        number, self._number = self._number, 0.0
        return [number]


class Counter(_Metric):
    """A count that only rises. Each task has its own, which starts at 0 whenever the task does."""

    __slots__ = ()
    _KIND = 0

    def inc(self, amount: float = 1) -> None:
        if not 0 <= amount < inf:
            raise ValueError(f"a counter rises by a finite amount, not {amount!r}. Use a Gauge for what can fall")
        self._number += amount
        if not self._has_changed:
            self._enlist()


class Gauge(_Metric):
    """A number that is set, such as the size of a cache. Each task has its own."""

    __slots__ = ()
    _KIND = 1

    def set(self, value: float) -> None:
        """A value that is not finite is ignored."""
        if isfinite(value):
            self._number = value
            if not self._has_changed:
                self._enlist()


class Histogram(_Metric):
    """Counts numbers in buckets. `bounds` are the greatest values of all but the last, which takes the rest."""

    __slots__ = ("_bounds", "_counts")
    _KIND = 2

    def __init__(self, name: str, bounds: Iterable[float]) -> None:
        super().__init__(name)
        self._bounds = [float(bound) for bound in bounds]
        rises = all(low < high for low, high in pairwise([-inf, *self._bounds, inf]))
        if not (rises and 0 < len(self._bounds) <= _MOST_BOUNDS):
            raise ValueError(f"the histogram {name} needs 1 to {_MOST_BOUNDS} finite bounds, in rising order")
        self._counts = [0] * (len(self._bounds) + 1)

    def observe(self, value: float) -> None:
        """A value that is not finite is ignored."""
        if isfinite(value):
            self._counts[bisect_left(self._bounds, value)] += 1
            self._number += value
            if not self._has_changed:
                self._enlist()

    def _take(self) -> list[float]:
        counts, self._counts = self._counts, [0] * len(self._counts)
        return [*super()._take(), *self._bounds, *counts]


def take_changes() -> Iterator[tuple[int, bytes, bytes]]:
    """The kind, the numbers and the name of each metric that has changed since the last time."""
    for metric in _changed:
        metric._has_changed = False
        numbers = metric._take()
        yield metric._KIND, struct.pack(f"<{len(numbers)}d", *numbers), metric._name
    _changed.clear()

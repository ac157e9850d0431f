"""Windows, and what they hold."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, Self, TypeVar

from ._codecs.copies import snapshot
from ._time import Duration, span, to_datetime

K_co = TypeVar("K_co", covariant=True)
V_co = TypeVar("V_co", covariant=True)
Row_contra = TypeVar("Row_contra", contravariant=True)


class Assigner:
    """Decides which windows a record belongs to."""

    _plan: dict[str, dict[str, int]]


class Tumbling(Assigner):
    """Windows of one size, end to end, that start `offset` after 1970."""

    def __init__(self, size: Duration, *, offset: Duration = 0) -> None:
        self._plan = {"tumbling": {"size": span(size), "offset": span(offset)}}


class Sliding(Assigner):
    """Windows of one size, of which one starts every `slide`."""

    def __init__(self, size: Duration, slide: Duration, *, offset: Duration = 0) -> None:
        self._plan = {"sliding": {"size": span(size), "slide": span(slide), "offset": span(offset)}}


class Session(Assigner):
    """A window for each run of a key's records that are at most `gap` apart."""

    def __init__(self, gap: Duration) -> None:
        self._plan = {"session": {"gap": span(gap)}}


class Count(Assigner):
    """After every `slide` records of a key (by default `size`), its last `size`."""

    def __init__(self, size: int, *, slide: int | None = None) -> None:
        self._plan = {"count": {"size": size, "slide": size if slide is None else slide}}


class EndOfInput(Assigner):
    """One window for each key, which fires when the input ends."""

    def __init__(self) -> None:
        self._plan = {"end-of-input": {}}


class _Bounds:
    __slots__ = ()
    start: int
    end: int

    @property
    def start_time(self) -> datetime:
        return to_datetime(self.start)

    @property
    def end_time(self) -> datetime:
        return to_datetime(self.end)


@dataclass(slots=True)
class Window(_Bounds):
    """From `start` up to but not including `end`: milliseconds since 1970, or row numbers in a count window."""

    start: int
    end: int


@dataclass(slots=True)
class Windowed(_Bounds, Generic[K_co, V_co]):
    """The result of one key's window. Its bounds are those of a `Window`."""

    key: K_co
    start: int
    end: int
    value: V_co


class Aggregate(ABC, Generic[Row_contra]):
    """What a window keeps in place of its rows. Extend it with a dataclass whose fields all have defaults."""

    __slots__ = ()

    ANY_ORDER: ClassVar[bool] = False
    """Whether adding and merging in any order gives the same result. If so, rows are combined before the shuffle."""

    @abstractmethod
    def add(self, row: Row_contra, /) -> None:
        """Takes in a row."""

    @abstractmethod
    def merge(self, later: Self, /) -> None:
        """Takes in all that another aggregate has."""


@dataclass(frozen=True)
class Aggregation:
    """How the runtime makes accumulators, and gets to and from the values that they stand for."""

    create: Callable[[], Any]
    value_of: Callable[[Any], Any] = lambda accumulator: accumulator
    holding: Callable[[Any], Any] = lambda value: value


class Counter:
    __slots__ = ("value",)

    def __init__(self, value: int = 0) -> None:
        self.value = value

    def add(self, _row: object) -> None:
        self.value += 1

    def merge(self, later: Self) -> None:
        self.value += later.value


_NOTHING = object()


class Reducer:
    __slots__ = ("function", "value")

    def __init__(self, function: Callable[[Any, Any], Any], value: Any = _NOTHING) -> None:
        self.function = function
        self.value = value

    def add(self, row: Any) -> None:
        # Overlapping windows share a row, and the function may change its first argument.
        self.value = snapshot(row) if self.value is _NOTHING else self.function(self.value, row)

    def merge(self, later: Self) -> None:
        self.add(later.value)

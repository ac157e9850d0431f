"""The classes that a job's own functions extend, and the contexts that they are given."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, NamedTuple, Protocol, TypeVar

from ._time import Time

T = TypeVar("T")
K = TypeVar("K")
K_co = TypeVar("K_co", covariant=True)
In_contra = TypeVar("In_contra", contravariant=True)
Other_contra = TypeVar("Other_contra", contravariant=True)
Out_co = TypeVar("Out_co", covariant=True)


class SideOutput(Generic[T]):
    """Names a further output of an operator: `SideOutput[Row]("late")`. Read it with `Stream.side_output`."""

    def __init__(self, name: str) -> None:
        self.name = name


class Timer(NamedTuple):
    """A timer that is firing."""

    time: int
    """In milliseconds since 1970."""
    processing: bool
    """Whether it follows the wall clock, and not event time."""


class Context(Protocol):
    """What a function knows about the record in hand. Times are milliseconds since 1970."""

    @property
    def timestamp(self) -> int | None:
        """The event time of the record or timer, or None if it has none."""

    @property
    def watermark(self) -> int:
        """No more records are expected at or before this time. It starts at -2**63."""

    @property
    def processing_time(self) -> int:
        """The wall clock, as it was read for this batch."""

    @property
    def subtask(self) -> int:
        """Which of the operator's parallel instances this is, from 0."""

    @property
    def parallelism(self) -> int:
        """How many of them there are."""

    def emit_to(self, tag: SideOutput[T], record: T) -> None:
        """Sends a record to a side output. It is dropped if nothing reads that."""


class KeyedContext(Context, Protocol[K_co]):
    @property
    def key(self) -> K_co:
        """The key of the record or timer."""

    def set_timer(self, time: Time, *, processing: bool = False) -> None:
        """Asks for `on_timer` when the watermark, or else the wall clock, reaches `time`. A key's timers are a set."""

    def delete_timer(self, time: Time, *, processing: bool = False) -> None:
        """Removes the key's timer at `time`, if it has one."""


class BroadcastContext(Context, Protocol):
    def ready(self) -> None:
        """Lets the keyed input flow, after `wait_until_ready`."""


class Function(ABC, Generic[In_contra, Out_co]):
    """A function without keys, or a sink written in the job. Its attributes may be `OperatorState`s."""

    @abstractmethod
    def on_record(self, record: In_contra, ctx: Context, /) -> Iterable[Out_co] | None:
        """Yields the record's results."""

    def on_checkpoint(self, checkpoint: int, ctx: Context, /) -> Iterable[Out_co] | None:
        """Called just before the states are saved."""
        return None

    def on_commit(self, checkpoint: int, /) -> None:
        """Called when all checkpoints up to this one are complete."""

    def on_end(self, ctx: Context, /) -> Iterable[Out_co] | None:
        """Called when the input has ended."""
        return None


class _Timed(Generic[K, Out_co]):
    def on_timer(self, timer: Timer, ctx: KeyedContext[K], /) -> Iterable[Out_co] | None:
        """Yields the results of a timer that was set with `ctx.set_timer`."""
        raise NotImplementedError(f"{type(self).__name__} set a timer, but has no on_timer method")


class KeyedProcess(_Timed[K, Out_co], ABC, Generic[K, In_contra, Out_co]):
    """A function with timers. Its attributes may be `ValueState`s, `ListState`s and `MapState`s."""

    @abstractmethod
    def on_record(self, record: In_contra, ctx: KeyedContext[K], /) -> Iterable[Out_co] | None:
        """Yields the record's results."""


class KeyedCoProcess(_Timed[K, Out_co], ABC, Generic[K, In_contra, Other_contra, Out_co]):
    """As `KeyedProcess`, for two inputs that share each key's state and timers."""

    @abstractmethod
    def on_left(self, record: In_contra, ctx: KeyedContext[K], /) -> Iterable[Out_co] | None:
        """Yields the results of a record of the first input."""

    @abstractmethod
    def on_right(self, record: Other_contra, ctx: KeyedContext[K], /) -> Iterable[Out_co] | None:
        """Yields the results of a record of the second input."""


class BroadcastProcess(_Timed[K, Out_co], ABC, Generic[K, In_contra, Other_contra, Out_co]):
    """As `KeyedProcess`, with a second input that every subtask sees whole and keeps in `BroadcastState`s."""

    @abstractmethod
    def on_record(self, record: In_contra, ctx: KeyedContext[K], /) -> Iterable[Out_co] | None:
        """Yields the results of a keyed record."""

    @abstractmethod
    def on_broadcast(self, record: Other_contra, ctx: BroadcastContext, /) -> Iterable[Out_co] | None:
        """Yields the results of a broadcast record. There is no key, so no keyed state."""

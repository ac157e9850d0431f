"""Keyed streams: process functions, windows and joins."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import is_dataclass
from functools import partial
from operator import attrgetter
from typing import Any, Generic, Self, TypeVar

from ._codecs.shapes import ANY, Field, Shape, describe, shape_of
from ._codecs.stored import Codec
from ._functions import BroadcastProcess, Context, KeyedContext, KeyedCoProcess, KeyedProcess, SideOutput
from ._plan import Edge, Job, Node, element_shape, result_shape
from ._state import BroadcastState, ListState, MapState, State, ValueState, declared_states
from ._stream import Stream, expect, output_of, second_input
from ._time import Duration, span
from ._windows import Aggregate, Aggregation, Assigner, Counter, Reducer, Window, Windowed

K = TypeVar("K")
T = TypeVar("T")
R = TypeVar("R")
U = TypeVar("U")
A = TypeVar("A", bound=Aggregate[Any])

_KEYED_STATES = (ValueState, ListState, MapState)


class KeyedStream(Generic[K, T]):
    """A stream whose records with equal keys meet in one subtask."""

    def __init__(self, job: Job, edges: list[Edge], shape: Shape, key: Shape) -> None:
        self._job = job
        self._edges = edges
        self._shape = shape
        self._key = key

    def _add(self, name: str, more: list[Edge], kind: str, options: dict[str, Any], runner: str, **parts: Any) -> Node:
        options = {"key": describe(self._key), **options}
        return self._job.add(name, self._edges + second_input(more), kind, options, runner, key=self._key, **parts)

    def _process(
        self, function: Any, handlers: list[Any], more: list[Edge], *extra: type[State], wait: str | None = None
    ) -> Stream[Any]:
        states = declared_states(function, *_KEYED_STATES, *extra)
        options = {"states": [state._plan() for state in states], "wait-for-broadcast": wait}
        node = self._add(
            "process", more, "process", options, "process", handlers=handlers, on_timer=function.on_timer, states=states
        )
        return output_of(self._job, node, element_shape(handlers[0]))

    def reduce(self, function: Callable[[T, T], T]) -> Stream[T]:
        """For each record, the result of all its key's records so far."""
        stream = self.process(_Reduce(function, self._shape)).name("reduce")
        stream._shape = self._shape
        return stream

    def process(self, function: KeyedProcess[K, T, U]) -> Stream[U]:
        expect(function, KeyedProcess)
        return self._process(function, [function.on_record], [])

    def window(self, assigner: Assigner) -> "WindowedStream[K, T]":
        return WindowedStream(self, assigner)

    def connect(self, other: "KeyedStream[K, R]") -> "KeyedConnected[K, T, R]":
        return KeyedConnected(self, other)

    def connect_broadcast(self, other: Stream[R]) -> "BroadcastConnected[K, T, R]":
        return BroadcastConnected(self, other.broadcast())

    def window_join(self, other: "KeyedStream[K, R]", assigner: Assigner) -> "Joined[T, R]":
        """Pairs the records that have the same key and window."""
        return Joined(self, other, "window", {"assigner": assigner._plan})

    def interval_join(self, other: "KeyedStream[K, R]", lower: Duration, upper: Duration) -> "Joined[T, R]":
        """Pairs each record `a` with those `b` of its key whose time is from `a + lower` to `a + upper`, inclusive."""
        return Joined(self, other, "interval-join", {"lower": span(lower), "upper": span(upper)})


class _Reduce(KeyedProcess[Any, Any, Any]):
    def __init__(self, function: Callable[[Any, Any], Any], shape: Shape) -> None:
        self.function = function
        self.value = ValueState[Any]("value", Any)
        self.value._codec = Codec(shape)

    def on_record(self, record: Any, ctx: KeyedContext[Any]) -> tuple[Any]:
        value = self.value.get(self)
        value = record if value is self else self.function(value, record)
        self.value.set(value)
        return (value,)


class KeyedConnected(Generic[K, T, R]):
    """Two keyed streams on their way into one operator."""

    def __init__(self, left: KeyedStream[K, T], right: KeyedStream[K, R]) -> None:
        self._left = left
        self._right = right

    def process(self, function: KeyedCoProcess[K, T, R, U]) -> Stream[U]:
        expect(function, KeyedCoProcess)
        return self._left._process(function, [function.on_left, function.on_right], self._right._edges)


class BroadcastConnected(Generic[K, T, R]):
    """A keyed stream and a broadcast one on their way into one operator."""

    def __init__(self, keyed: KeyedStream[K, T], broadcast: Stream[R]) -> None:
        self._keyed = keyed
        self._broadcast = broadcast
        self._wait: str | None = None

    def wait_until_end(self) -> Self:
        """Holds back the keyed input until the broadcast input has ended."""
        self._wait = "end"
        return self

    def wait_until_ready(self) -> Self:
        """Holds back the keyed input until `on_broadcast` calls `ctx.ready()`, or its input ends."""
        self._wait = "ready"
        return self

    def process(self, function: BroadcastProcess[K, T, R, U]) -> Stream[U]:
        expect(function, BroadcastProcess)
        handlers = [function.on_record, function.on_broadcast]
        return self._keyed._process(function, handlers, self._broadcast._edges, BroadcastState, wait=self._wait)


class WindowedStream(Generic[K, T]):
    """A keyed stream cut into windows."""

    def __init__(self, keyed: KeyedStream[K, T], assigner: Assigner) -> None:
        self._keyed = keyed
        self._options: dict[str, Any] = {"assigner": assigner._plan}
        self._tags: dict[str, int] = {}

    def allowed_lateness(self, lateness: Duration) -> Self:
        """Keeps a window for this long after it has fired, and fires it again for each row that comes meanwhile."""
        self._options["lateness"] = span(lateness)
        return self

    def late_to(self, tag: SideOutput[T]) -> Self:
        """Sends rows that come too late to a side output, where otherwise they are counted and dropped."""
        self._tags = {tag.name: 1}
        return self

    def _add(self, contents: dict[str, Any], result: Shape, runner: str, **parts: Any) -> Stream[Any]:
        node = self._keyed._add("window", [], "window", {**self._options, "contents": contents}, runner, **parts)
        node.tags.update(self._tags)
        return output_of(self._keyed._job, node, result)

    def _aggregate(self, aggregation: Aggregation, shape: Shape, any_order: bool) -> Stream[Any]:
        codec = Codec(shape)
        shapes = {"key": self._keyed._key, "start": shape_of(int), "end": shape_of(int), "value": shape}
        result = Shape("record", Windowed, fields=tuple(Field(*pair, (), None, True) for pair in shapes.items()))
        contents = {"aggregate": {**codec.plan(), "any-order": any_order}}
        return self._add(contents, result, "aggregate", aggregation=aggregation, codec=codec)

    def aggregate(self, aggregate: type[A]) -> Stream[Windowed[K, A]]:
        """Keeps one instance of this class for each window, and adds each row to it."""
        if not (isinstance(aggregate, type) and issubclass(aggregate, Aggregate) and is_dataclass(aggregate)):
            raise TypeError(f"expected a dataclass that extends Aggregate, not {aggregate!r}")
        return self._aggregate(Aggregation(aggregate), shape_of(aggregate), aggregate.ANY_ORDER)

    def count(self) -> Stream[Windowed[K, int]]:
        return self._aggregate(Aggregation(Counter, attrgetter("value"), Counter), shape_of(int), any_order=True)

    def reduce(self, function: Callable[[T, T], T], *, any_order: bool = False) -> Stream[Windowed[K, T]]:
        """`any_order` is as `Aggregate.ANY_ORDER`."""
        create = partial(Reducer, function)
        return self._aggregate(Aggregation(create, attrgetter("value"), create), self._keyed._shape, any_order)

    def process(self, function: Callable[[K, Window, Iterator[T], Context], Iterable[U] | None]) -> Stream[U]:
        """Keeps all rows, and hands them over in the order of their times. They can be read once."""
        codec = Codec(self._keyed._shape)
        return self._add({"rows": codec.plan()}, element_shape(function), "rows", function=function, codecs=[codec])


class Joined(Generic[T, R]):
    """Pairs of records from two keyed streams."""

    def __init__(self, left: KeyedStream[Any, T], right: KeyedStream[Any, R], kind: str, options: Any) -> None:
        self._left = left
        self._right = right
        self._kind = kind
        self._options: dict[str, Any] = options
        self._tags: dict[str, int] = {}

    def allowed_lateness(self, lateness: Duration) -> Self:
        """As for a window. An interval join has none."""
        if self._kind != "window":
            raise ValueError("an interval join has no allowed lateness. Give event_time a longer lag")
        self._options["lateness"] = span(lateness)
        return self

    def late_to(self, left: SideOutput[T], right: SideOutput[R]) -> Self:
        """Sends the rows of each input that come too late to a side output."""
        if left.name == right.name:
            raise ValueError(f"both inputs' late rows go to {left.name!r}. Give each a side output of its own")
        self._tags = {left.name: 1, right.name: 2}
        return self

    def map(self, function: Callable[[T, R], U]) -> Stream[U]:
        codecs = [Codec(self._left._shape), Codec(self._right._shape)]
        rows = [codec.plan() for codec in codecs]
        name, stored = (
            ("window-join", {"contents": {"join": rows}}) if self._kind == "window" else (self._kind, {"rows": rows})
        )
        options = {**self._options, **stored}
        node = self._left._add(name, self._right._edges, self._kind, options, "join", function=function, codecs=codecs)
        node.tags.update(self._tags)
        return output_of(self._left._job, node, result_shape(function, ANY))

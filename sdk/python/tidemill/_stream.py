"""Streams, and the operators that need no key."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeGuard, TypeVar, overload

from ._codecs.shapes import ANY, Shape, describe, shape_of
from ._connectors import Print, Writable
from ._functions import Context, Function, SideOutput
from ._lookup import Failure, Lookup
from ._plan import Edge, Job, Node, element_shape, result_shape
from ._state import OperatorState, declared_states
from ._time import Duration, Time, optional_span, span

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from ._keyed import KeyedStream

T_co = TypeVar("T_co", covariant=True)
R_co = TypeVar("R_co", covariant=True)
U = TypeVar("U")
K = TypeVar("K")
A = TypeVar("A")
Q = TypeVar("Q")


class _Settings:
    _node: Node | None

    def _set(self, setting: str, value: object) -> Self:
        if self._node is None:
            raise ValueError(f"set {setting} on an operator, not on a union, a side output or a repartitioned stream")
        self._node.settings[setting] = value
        return self

    def name(self, name: str) -> Self:
        """What plans, metrics and errors call the operator."""
        return self._set("name", name)

    def id(self, id: str) -> Self:
        """What its state follows from one version of the job to the next. Unique in the job."""
        return self._set("id", id)

    def parallelism(self, subtasks: int) -> Self:
        return self._set("parallelism", subtasks)

    def max_parallelism(self, subtasks: int) -> Self:
        return self._set("max-parallelism", subtasks)

    def slot_sharing_group(self, group: str) -> Self:
        return self._set("slot-sharing-group", group)

    def start_new_chain(self) -> Self:
        return self._set("chaining", "new-chain")

    def disable_chaining(self) -> Self:
        return self._set("chaining", "disabled")


class Sink(_Settings):
    """An operator that ends a stream."""

    def __init__(self, node: Node) -> None:
        self._node = node


class Stream(_Settings, Generic[T_co]):
    """Records of one type. Its settings apply to the operator that made it."""

    def __init__(self, job: Job, edges: list[Edge], shape: Shape, node: Node | None = None) -> None:
        self._job = job
        self._edges = edges
        self._shape = shape
        self._node = node

    def _then(self, name: str, shape: Shape, function: Callable[..., Any]) -> "Stream[Any]":
        node = self._job.add(name, self._edges, "function", {}, name, function=function)
        return output_of(self._job, node, shape)

    def map(self, function: Callable[[T_co], U]) -> "Stream[U]":
        return self._then("map", result_shape(function, self._shape), function)

    @overload
    def filter(self, keep: Callable[[T_co], TypeGuard[U]]) -> "Stream[U]": ...
    @overload
    def filter(self, keep: Callable[[T_co], object]) -> "Stream[T_co]": ...
    def filter(self, keep: Callable[[T_co], object]) -> "Stream[Any]":
        return self._then("filter", self._shape, keep)

    def filter_map(self, function: Callable[[T_co], U | None]) -> "Stream[U]":
        """Keeps the results that are not None."""
        shape = result_shape(function, self._shape)
        return self._then("filter-map", shape.members[0] if shape.kind == "optional" else shape, function)

    def flat_map(self, function: Callable[[T_co], Iterable[U]]) -> "Stream[U]":
        return self._then("flat-map", element_shape(function), function)

    def for_each(self, function: Callable[[T_co], object]) -> Sink:
        return Sink(self._job.add("for-each", self._edges, "function", {}, "map", function=function))

    def process(self, function: Callable[[T_co, Context], Iterable[U] | None]) -> "Stream[U]":
        """As `flat_map`, with the record's time and side outputs."""
        node = self._job.add("process", self._edges, "function", {}, "function", function=_Plain(function), states=[])
        return output_of(self._job, node, element_shape(function))

    def apply(self, function: Function[T_co, U]) -> "Stream[U]":
        """Runs a function that has operator state, or that must hear of checkpoints or of the end."""
        expect(function, Function)
        states = declared_states(function, OperatorState)
        options = {"states": [state._plan() for state in states]}
        node = self._job.add("apply", self._edges, "function", options, "function", function=function, states=states)
        return output_of(self._job, node, element_shape(function.on_record))

    def lookup(
        self,
        service: Lookup[Q, A],
        request: Callable[[T_co], Q | None],
        combine: Callable[[T_co, A | None], U],
        *,
        on_failure: Callable[[T_co, Failure], U] | None = None,
    ) -> "Stream[U]":
        """Asks a service about each record, many at once, and turns the record and its answer into another.

        `request` returns None to skip the call. `combine` gets None then, and when the service has no such thing.
        Without `on_failure`, a call that has failed fails the job.
        """
        if not isinstance(service, Lookup):
            raise TypeError("lookup takes a service first, such as Http.json(url, Answer)")
        options = {**service._options, "type": describe(service._shape, read=True)}
        parts = {"request": (request, service._encode), "combine": combine, "on_failure": on_failure}
        node = self._job.add("lookup", self._edges, "lookup", options, "lookup", shape=service._shape, **parts)
        shape = result_shape(combine)
        alike = on_failure is None or describe(result_shape(on_failure)) == describe(shape)
        return output_of(self._job, node, shape if alike else ANY)

    def event_time(
        self,
        timestamp: Callable[[T_co], Time],
        *,
        lag: Duration = 0,
        idle_after: Duration | None = None,
        max_drift: Duration | None = None,
        max_ahead: Duration | None = None,
    ) -> "Stream[T_co]":
        """Gives each record its time. The watermark follows the highest so far, `lag` behind.

        A split that is silent for `idle_after` no longer holds the watermark back. A reader pauses while it is
        `max_drift` ahead of the slowest. A time more than `max_ahead` past the wall clock does not move the watermark.
        """
        options = {
            "lag": span(lag),
            "idle-after": optional_span(idle_after),
            "max-drift": optional_span(max_drift),
            "max-ahead": optional_span(max_ahead),
        }
        node = self._job.add("event-time", self._edges, "event-time", options, "event-time", function=timestamp)
        return output_of(self._job, node, self._shape)

    def key_by(self, key: Callable[[T_co], K], *, type: "TypeForm[K] | None" = None) -> "KeyedStream[K, T_co]":
        """Sends records with equal keys to one subtask.

        A key that holds a datetime, a date, an enum or a dataclass needs a known type. Give `type` unless `key` is
        annotated, or only picks fields from records of a known type.
        """
        from ._keyed import KeyedStream

        shape = result_shape(key, self._shape) if type is None else shape_of(type)
        edges = [replace(edge, partitioning="hash", key=key, key_shape=shape) for edge in self._edges]
        return KeyedStream(self._job, edges, self._shape, shape)

    def union(self, *others: "Stream[U]") -> "Stream[T_co | U]":
        alike = all(describe(other._shape) == describe(self._shape) for other in others)
        edges = [edge for stream in (self, *others) for edge in stream._edges]
        return Stream(self._job, edges, self._shape if alike else ANY)

    def connect(self, other: "Stream[U]") -> "Connected[T_co, U]":
        return Connected(self._job, self._edges + second_input(other._edges))

    def side_output(self, tag: SideOutput[U]) -> "Stream[U]":
        """What the operator that made this stream sends to `tag`: from `emit_to`, late rows or dead letters."""
        node = self._node
        if node is not None and node.runner in ("function", "process", "rows"):
            first = 2 if node.kind == "window" else 1
            node.tags.setdefault(tag.name, max(first, max(node.tags.values(), default=0) + 1))
        if node is None or tag.name not in node.tags:
            raise ValueError(
                f"this stream has no side output {tag.name!r}. "
                "Call side_output on the stream that the source, window, join or process returned"
            )
        hints = getattr(getattr(tag, "__orig_class__", None), "__args__", [Any])
        return Stream(self._job, [Edge(node, node.tags[tag.name])], shape_of(hints[0]))

    def _partition(self, partitioning: str) -> "Stream[T_co]":
        return Stream(self._job, [replace(edge, partitioning=partitioning) for edge in self._edges], self._shape)

    def forward(self) -> "Stream[T_co]":
        """Each subtask sends to the subtask of the same number."""
        return self._partition("forward")

    def rebalance(self) -> "Stream[T_co]":
        """Each subtask sends to all in turn."""
        return self._partition("rebalance")

    def rescale(self) -> "Stream[T_co]":
        """Each subtask sends to its own share of the subtasks in turn."""
        return self._partition("rescale")

    def broadcast(self) -> "Stream[T_co]":
        """Every subtask gets every record."""
        return self._partition("broadcast")

    def global_(self) -> "Stream[T_co]":
        """The first subtask gets every record."""
        return self._partition("global")

    def write(self, connector: Writable) -> Sink:
        if not isinstance(connector, Writable):
            raise TypeError("write takes a connector without a record type, such as Files.csv(folder)")
        options = connector._sink_plan(self._shape)
        return Sink(self._job.add("write", self._edges, "sink", options, "sink", check=connector._check))

    def print(self) -> Sink:
        """Prints a string as it is, and any other record as JSON."""
        return self.write(Print.text()).name("print")


class Connected(Generic[T_co, R_co]):
    """Two streams on their way into one operator."""

    def __init__(self, job: Job, edges: list[Edge]) -> None:
        self._job = job
        self._edges = edges

    def map(self, left: Callable[[T_co], U], right: Callable[[R_co], U]) -> Stream[U]:
        node = self._job.add("co-map", self._edges, "function", {}, "co-map", functions=(left, right))
        return output_of(self._job, node, result_shape(left))


class _Plain(Function[Any, Any]):
    on_record: Any = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self.on_record = function


def output_of(job: Job, node: Node, shape: Shape) -> Stream[Any]:
    return Stream(job, [Edge(node)], shape, node)


def second_input(edges: list[Edge]) -> list[Edge]:
    return [replace(edge, port=1) for edge in edges]


def expect(function: object, base: type) -> None:
    if not isinstance(function, base):
        raise TypeError(f"expected an instance of a class that extends {base.__name__}, not {function!r}")

"""State. A function declares each of its states as an attribute, and the engine saves and restores them."""

import copy
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from dataclasses import dataclass
from inspect import getattr_static
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, Self, TypeVar, overload

from ._codecs import keys
from ._codecs.shapes import Shape, describe, shape_of
from ._codecs.stored import Codec
from ._time import MAX, MIN, Duration, span

if TYPE_CHECKING:
    from typing_extensions import TypeForm

K = TypeVar("K")
T = TypeVar("T")
D = TypeVar("D")

APPEND, PUT, REMOVE, CLEAR = 2, 3, 4, 5
_MISSING: Any = object()


@dataclass(frozen=True)
class Ttl:
    """How long after it was written a value, element or entry expires."""

    duration: int
    processing: bool

    @classmethod
    def event_time(cls, duration: Duration) -> Self:
        return cls(span(duration), processing=False)

    @classmethod
    def processing_time(cls, duration: Duration) -> Self:
        return cls(span(duration), processing=True)


class Scope(Protocol):
    """The running operator, as its states see it."""

    cell: int

    def read_time(self, ttl: Ttl | None) -> int: ...
    def write_time(self, ttl: Ttl | None) -> int: ...
    def change(self, op: int, state: int, ttl: Ttl | None, key: bytes = b"", value: bytes = b"") -> None: ...
    def get(self, state: int, ttl: Ttl | None, key: bytes) -> bytes | None: ...
    def scan(
        self, state: int, ttl: Ttl | None, least: bytes = b"", bound: bytes = b"", reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]: ...
    def check_broadcasting(self) -> None: ...


class _Unbound:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise RuntimeError("a state can be used only while the job runs, and must be an attribute of its function")


class State:
    _kind: ClassVar[str]

    def __init__(self, name: str, shape: Shape, ttl: Ttl | None = None) -> None:
        self._name = name
        self._codec = Codec(shape)
        self._ttl = ttl
        self._place = -1
        self._scope: Scope = _Unbound()

    def _plan(self) -> dict[str, Any]:
        plan = {"name": self._name, "kind": self._kind, **self._codec.plan()}
        if self._ttl:
            plan["ttl"] = {"duration": self._ttl.duration, "time": "processing" if self._ttl.processing else "event"}
        return plan


def declared_states(function: object, *allowed: type[State]) -> list[State]:
    """Numbers the states among the function's attributes."""
    states: list[State] = []
    for name in dir(function):
        state: Any = _attribute(function, name)
        if not isinstance(state, State) or any(state is other for other in states):
            continue
        if not isinstance(state, allowed):
            raise TypeError(
                f"{type(function).__name__}.{name}: this kind of function cannot have a {type(state).__name__}"
            )
        if state._place >= 0:
            raise ValueError(f"the state {state._name!r} belongs to another operator. Make a new function for each")
        if id(getattr(type(function), name, None)) == id(state):
            state = copy.deepcopy(state, {id(state._codec): state._codec})
            object.__setattr__(function, name, state)
        state._place = len(states)
        states.append(state)
    return states


def _attribute(function: object, name: str) -> object:
    """Reads an attribute without running a property."""
    found = getattr_static(function, name, None)
    return getattr(function, name, None) if isinstance(found, MemberDescriptorType) else found


class ValueState(State, Generic[T]):
    """One value for each key. It is kept as the object it is, so a change made to it in place stays."""

    _kind = "value"

    def __init__(self, name: str, type: "TypeForm[T]", *, ttl: Ttl | None = None) -> None:
        super().__init__(name, shape_of(type), ttl)
        self._values: dict[int, T] = {}
        self._written: dict[int, int] = {}

    @overload
    def get(self) -> T | None: ...
    @overload
    def get(self, default: D) -> T | D: ...
    def get(self, default: Any = None) -> Any:
        """The key's value, or else `default`."""
        if self._ttl is not None:
            self._expire(self._scope.cell)
        return self._values.get(self._scope.cell, default)

    def set(self, value: T) -> None:
        self._values[self._scope.cell] = value
        if self._ttl is not None:
            self._written[self._scope.cell] = self._scope.write_time(self._ttl)

    def update(self, function: Callable[[T], T], default: T) -> T:
        """Sets and returns what `function` makes of the value, or else of `default`."""
        value = function(self.get(default))
        self.set(value)
        return value

    def take(self) -> T | None:
        """Clears the value, and returns what it was."""
        value = self.get()
        self.clear()
        return value

    def clear(self) -> None:
        self._drop(self._scope.cell)

    def _drop(self, cell: int) -> None:
        self._values.pop(cell, None)
        if self._ttl is not None:
            self._written.pop(cell, None)

    def _expire(self, cell: int) -> None:
        ttl, written = self._ttl, self._written.get(cell)
        if ttl and written is not None and min(MAX, written + ttl.duration) <= self._scope.read_time(ttl):
            self._drop(cell)

    def _load(self, cell: int, saved: bytes, written: int) -> None:
        self._values[cell] = self._codec.decode(saved)
        if self._ttl:
            self._written[cell] = written

    def _save(self, cell: int) -> tuple[bytes, int]:
        return self._codec.encode(self._values[cell]), self._written.get(cell, MIN)


class ListState(State, Generic[T]):
    """A list for each key, which the host keeps. What is read from it is a copy."""

    _kind = "list"

    def __init__(self, name: str, type: "TypeForm[T]", *, ttl: Ttl | None = None) -> None:
        super().__init__(name, shape_of(type), ttl)

    def append(self, element: T) -> None:
        self._scope.change(APPEND, self._place, self._ttl, value=self._codec.encode(element))

    def __iter__(self) -> Iterator[T]:
        return (self._codec.decode(value) for _, value in self._scope.scan(self._place, self._ttl))

    def __bool__(self) -> bool:
        return any(self._scope.scan(self._place, self._ttl))

    def clear(self) -> None:
        self._scope.change(CLEAR, self._place, self._ttl)


class MapState(State, Generic[K, T]):
    """A sorted map for each key, which the host keeps. What is read from it is a copy."""

    _kind = "map"

    def __init__(self, name: str, key: "TypeForm[K]", value: "TypeForm[T]", *, ttl: Ttl | None = None) -> None:
        super().__init__(name, shape_of(value), ttl)
        self._key = shape_of(key)

    def _plan(self) -> dict[str, Any]:
        return {**super()._plan(), "key": describe(self._key)}

    def _find(self, key: K) -> bytes | None:
        return self._scope.get(self._place, self._ttl, keys.encode(key, self._key))

    @overload
    def get(self, key: K) -> T | None: ...
    @overload
    def get(self, key: K, default: D) -> T | D: ...
    def get(self, key: K, default: Any = None) -> Any:
        found = self._find(key)
        return default if found is None else self._codec.decode(found)

    def __getitem__(self, key: K) -> T:
        value: T = self.get(key, _MISSING)
        if value is _MISSING:
            raise KeyError(key)
        return value

    def __contains__(self, key: K) -> bool:
        return self._find(key) is not None

    def __setitem__(self, key: K, value: T) -> None:
        self._scope.change(PUT, self._place, self._ttl, keys.encode(key, self._key), self._codec.encode(value))

    def __delitem__(self, key: K) -> None:
        """Removes the entry, if there is one."""
        self._scope.change(REMOVE, self._place, self._ttl, keys.encode(key, self._key))

    def __iter__(self) -> Iterator[K]:
        return (keys.decode(key, self._key) for key, _ in self._scope.scan(self._place, self._ttl))

    def __bool__(self) -> bool:
        return any(self._scope.scan(self._place, self._ttl))

    def items(self, start: K | None = None, stop: K | None = None, *, reverse: bool = False) -> Iterator[tuple[K, T]]:
        """The entries from `start` up to but not including `stop`, in the order of their keys."""
        least, bound = (b"" if key is None else keys.encode(key, self._key) for key in (start, stop))
        entries = self._scope.scan(self._place, self._ttl, least, bound, reverse)
        return ((keys.decode(key, self._key), self._codec.decode(value)) for key, value in entries)

    def clear(self) -> None:
        self._scope.change(CLEAR, self._place, self._ttl)


class WholeState(State):
    """A state that belongs to the subtask, and is saved whole at each checkpoint."""

    def _elements(self) -> Iterable[Any]:
        raise NotImplementedError

    def _restore(self, element: Any) -> None:
        raise NotImplementedError


class OperatorState(WholeState, list[T]):
    """A `Function`'s list. When the parallelism changes, the elements of all subtasks are dealt out again."""

    _kind = "operator"

    def __init__(self, name: str, type: "TypeForm[T]") -> None:
        super().__init__(name, shape_of(type))

    def _elements(self) -> Iterable[Any]:
        return self

    def _restore(self, element: Any) -> None:
        self.append(element)


class BroadcastState(WholeState, MutableMapping[K, T]):
    """A `BroadcastProcess`'s dict, the same in every subtask. Only `on_broadcast` may change it or its values."""

    _kind = "broadcast"

    def __init__(self, name: str, key: "TypeForm[K]", value: "TypeForm[T]") -> None:
        super().__init__(name, Shape("tuple", tuple, (shape_of(key), shape_of(value))))
        self._entries: dict[K, T] = {}

    def __getitem__(self, key: K) -> T:
        return self._entries[key]

    def __setitem__(self, key: K, value: T) -> None:
        self._scope.check_broadcasting()
        self._entries[key] = value

    def __delitem__(self, key: K) -> None:
        self._scope.check_broadcasting()
        del self._entries[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        self._scope.check_broadcasting()
        self._entries.clear()

    def _elements(self) -> Iterable[Any]:
        return self._entries.items()

    def _restore(self, element: Any) -> None:
        self._entries[element[0]] = element[1]

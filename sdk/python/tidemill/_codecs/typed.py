"""A source's records, from the columns of a typed frame."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cache
from itertools import repeat
from operator import truediv
from typing import Any, TypeAlias

from .._time import EPOCH, EXACT_SECONDS
from . import frames, stored
from .copies import generate
from .shapes import Shape

Places: TypeAlias = list[int] | None
Pick: TypeAlias = Callable[[Places], list[Any]]
"""Makes the values at these places, or all of them. Absent values and refused records are left out in this way."""

_EPOCH_DAY = EPOCH.toordinal()


class RefusedError(Exception):
    """The user's type does not take a value."""

    def __init__(self, field: str, reason: str) -> None:
        self.field = field
        self.reason = reason


class Reader:
    def __init__(self, frame: memoryview, count: int) -> None:
        self._columns: Iterator[memoryview] = iter(frames.read(frame))
        self._empty = frame[:0]
        self._count = count
        self.moments: list[tuple[list[datetime], list[int]]] = []
        """Each column of datetimes that was made, beside the microseconds that it was made from."""

    def read(self, shape: Shape) -> Pick:
        return self._read(shape, self._count)

    def _next(self) -> memoryview:
        return next(self._columns, self._empty)

    def _read(self, shape: Shape, count: int) -> Pick:
        match shape.kind:
            case "bool":
                return _leaf(frames.numbers(self._next(), "?"))
            case "int":
                return _leaf(frames.numbers(self._next(), "q"))
            case "float":
                return _leaf(frames.numbers(self._next(), "d"))
            case "timestamp":
                return _leaf(frames.numbers(self._next(), "q"), self._datetimes)
            case "date":
                days = frames.numbers(self._next(), "q")
                return _leaf(days, lambda days: [date.fromordinal(day + _EPOCH_DAY) for day in days])
            case "bytes":
                return _leaf(frames.blobs(self._next(), self._next()))
            case "any":
                return _leaf(frames.blobs(self._next(), self._next()), stored.parse_all)
            case "enum":
                return _leaf(self._texts(), lambda labels: [shape.labels[label] for label in labels])
            case "optional":
                return self._sparse(shape.members[0], count, lambda: None)
            case "list" | "map":
                return self._nested(shape)
            case "tuple":
                members = [self._read(member, count) for member in shape.members]
                return lambda places: list(zip(*[member(places) for member in members], strict=True))
            case "record":
                return self._record(shape, count)
            case _:
                return _leaf(self._texts(), None if shape.cls is str else lambda texts: list(map(shape.cls, texts)))

    def _texts(self) -> list[str]:
        return frames.texts(self._next(), self._next())

    def _datetimes(self, micros: list[int]) -> list[datetime]:
        # A datetime is dear to make, and in a busy stream many records have the same one.
        distinct = list(dict.fromkeys(micros))
        if distinct and min(distinct) > -EXACT_SECONDS * 10**6 and max(distinct) < EXACT_SECONDS * 10**6:
            moments = list(map(datetime.fromtimestamp, map(truediv, distinct, repeat(1e6)), repeat(UTC)))
        else:
            moments = [EPOCH + timedelta(microseconds=each) for each in distinct]
        if len(distinct) < len(micros):
            made = dict(zip(distinct, moments, strict=True))
            moments = [made[each] for each in micros]
        self.moments.append((moments, micros))
        return moments

    def _sparse(self, shape: Shape, count: int, absent: Callable[[], Any]) -> Pick:
        flags = bytes(self._next())
        inner = self._read(shape, count)
        if 0 not in flags:
            return inner

        def pick(places: Places) -> list[Any]:
            if places is None and shape.cls in (int, float, bool, str):
                return [value if flag else absent() for flag, value in zip(flags, inner(None), strict=True)]
            wanted = range(count) if places is None else places
            present = iter(inner([place for place in wanted if flags[place]]))
            return [next(present) if flags[place] else absent() for place in wanted]

        return pick

    def _nested(self, shape: Shape) -> Pick:
        starts = [0, *frames.numbers(self._next(), "I")]
        keys = self._texts() if shape.kind == "map" else None
        inner = self._read(shape.members[0], starts[-1])

        def pick(places: Places) -> list[Any]:
            wanted = range(len(starts) - 1) if places is None else places
            runs = [(starts[place], starts[place + 1]) for place in wanted]
            elements = inner(None if places is None else [each for run in runs for each in range(*run)])
            made, at = [], 0
            for start, end in runs:
                part = elements[at : (at := at + end - start)]
                made.append(shape.cls(part) if keys is None else dict(zip(keys[start:end], part, strict=True)))
            return made

        return pick

    def _record(self, shape: Shape, count: int) -> Pick:
        fields = {
            field.name: self._sparse(field.shape, count, field.default)
            if field.default
            else self._read(field.shape, count)
            for field in shape.fields
            if field.init
        }
        make = _constructor(shape)

        def pick(places: Places) -> list[Any]:
            columns = []
            for name, field in fields.items():
                try:
                    columns.append(field(places))
                except RefusedError as refusal:
                    raise RefusedError(f"{name}.{refusal.field}".rstrip("."), refusal.reason) from None
                except (ValueError, ArithmeticError) as error:
                    raise RefusedError(name, str(error)) from None
            try:
                return make(
                    zip(*columns, strict=True) if columns else repeat((), count if places is None else len(places))
                )
            except ValueError as error:
                raise RefusedError("", str(error)) from None

        return pick


def _leaf(column: list[Any], convert: Callable[[list[Any]], list[Any]] | None = None) -> Pick:
    def pick(places: Places) -> list[Any]:
        values = column if places is None else [column[place] for place in places]
        return convert(values) if convert else values

    return pick


@cache
def _constructor(shape: Shape) -> Callable[[Iterable[tuple[Any, ...]]], list[Any]]:
    """A function from rows of fields to records, made by the class's own constructor."""
    names = [field.name for field in shape.fields if field.init]
    places = [f"_{place}" for place in range(len(names))]
    parameters = inspect.signature(shape.cls).parameters.values()
    in_order = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD] == names
    arguments = places if in_order else map("{}={}".format, names, places)
    return generate(shape.cls, f"return [cls({', '.join(arguments)}) for [{', '.join(places)}] in given]")

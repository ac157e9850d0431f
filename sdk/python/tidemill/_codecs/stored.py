"""Stored values: JSON with fields by name.

A value of the declared type is written bare. Any other is written with its type under `TAG`, so that everything
comes back as the type it was.
"""

import builtins
import json
from base64 import b64decode, b64encode
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from math import isfinite
from types import NoneType
from typing import Any, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from .shapes import Shape, class_name, describe, find_class, is_record, label, per_class, shape_of
from .text import dumper, rfc3339

Convert: TypeAlias = Callable[[Any], Any]

TAG = "$py"
_BARE = {NoneType, bool, int, str}
_dumps = dumper(ascii_only=True)


class Codec:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.to_json, self.from_json = converters(shape)

    def plan(self) -> dict[str, Any]:
        return {"codec": "json", "type": describe(self.shape)}

    def encode(self, value: Any) -> bytes:
        return _dumps(self.to_json(value)).encode()

    def decode(self, data: bytes) -> Any:
        return self.from_json(json.loads(data.decode()))

    def encode_all(self, values: Sequence[Any]) -> list[bytes]:
        return [self.encode(value) for value in values]

    def decode_all(self, blobs: list[bytes]) -> list[Any]:
        return [self.from_json(value) for value in parse_all(blobs)]


def parse_all(blobs: list[bytes]) -> list[Any]:
    return json.loads((b"[%b]" % b",".join(blobs)).decode())  # type: ignore[no-any-return]


def _write_datetime(value: datetime) -> str:
    if isinstance(value.tzinfo, ZoneInfo):
        return f"{value.isoformat()}[{value.tzinfo.key}]"
    return rfc3339(value) if value.tzinfo else value.isoformat()


def _read_datetime(text: str) -> datetime:
    moment, _, zone = text.partition("[")
    value = datetime.fromisoformat(moment)
    return value.astimezone(ZoneInfo(zone[:-1])) if zone else value


def _write_all(values: Any) -> list[Any]:
    return [value if type(value) in _BARE else write_any(value) for value in values]


def _read_all(values: list[Any]) -> list[Any]:
    return [value if type(value) in _BARE else read_any(value) for value in values]


def _write_pairs(entries: Any) -> list[Any]:
    return [_write_all(entry) for entry in entries.items()]


def _read_pairs(pairs: list[Any]) -> dict[Any, Any]:
    return dict(map(_read_all, pairs))


def _write_defaultdict(value: defaultdict[Any, Any]) -> list[Any]:
    factory = getattr(value.default_factory, "__name__", "")
    if getattr(builtins, factory, None) is not value.default_factory:
        raise TypeError("a defaultdict can be stored only if its factory is a built-in type. Use a dict")
    return [factory, _write_pairs(value)]


_TAGGED: dict[type, tuple[Convert, Convert]] = {
    float: (repr, float),
    complex: (repr, complex),
    Decimal: (str, Decimal),
    Fraction: (str, Fraction),
    UUID: (str, UUID),
    bytes: (lambda value: b64encode(value).decode(), b64decode),
    bytearray: (lambda value: b64encode(value).decode(), lambda text: bytearray(b64decode(text))),
    datetime: (_write_datetime, _read_datetime),
    date: (date.isoformat, date.fromisoformat),
    time: (time.isoformat, time.fromisoformat),
    timedelta: (lambda value: [value.days, value.seconds, value.microseconds], lambda parts: timedelta(*parts)),
    list: (_write_all, _read_all),
    tuple: (_write_all, lambda values: tuple(_read_all(values))),
    set: (_write_all, lambda values: set(_read_all(values))),
    frozenset: (_write_all, lambda values: frozenset(_read_all(values))),
    deque: (lambda value: [_write_all(value), value.maxlen], lambda parts: deque(_read_all(parts[0]), parts[1])),
    dict: (_write_pairs, _read_pairs),
    Counter: (_write_pairs, lambda pairs: Counter(_read_pairs(pairs))),
    OrderedDict: (_write_pairs, lambda pairs: OrderedDict(_read_pairs(pairs))),
    defaultdict: (_write_defaultdict, lambda parts: defaultdict(vars(builtins).get(parts[0]), _read_pairs(parts[1]))),
}
_READERS: dict[str, Convert] = {cls.__name__: read for cls, (_, read) in _TAGGED.items()}
_READERS["any"] = lambda value: read_any(value)


def write_any(value: Any) -> Any:
    cls = type(value)
    if cls in _BARE or (cls is float and isfinite(value)):
        return value
    if cls is list:
        return _write_all(value)
    if cls is dict and _has_plain_keys(value):
        return dict(zip(value, _write_all(value.values()), strict=True))
    if cls in _TAGGED:
        return {TAG: cls.__name__, "value": _TAGGED[cls][0](value)}
    return {TAG: class_name(cls), "value": _of_class(cls)[0](value)}


def read_any(value: Any) -> Any:
    cls = type(value)
    if cls is list:
        return _read_all(value)
    if cls is not dict:
        return value
    if TAG not in value:
        return dict(zip(value, _read_all(list(value.values())), strict=True))
    tag = value[TAG]
    return (_READERS.get(tag) or _of_class(find_class(tag))[1])(value["value"])


def _has_plain_keys(entries: dict[Any, Any]) -> bool:
    return TAG not in entries and set(map(type, entries)) <= {str}


@per_class
def _of_class(cls: type) -> tuple[Convert, Convert]:
    if issubclass(cls, Enum):
        return lambda member: write_any(member.value), lambda value: cls(read_any(value))
    if not is_record(cls):
        raise TypeError(f"a {cls.__name__} cannot be stored in state, a window or a join. Use a dataclass")
    return converters(shape_of(cls))


def converters(shape: Shape) -> tuple[Convert, Convert]:
    """The functions from a value to what `json` can write, and back."""
    if shape.kind in ("any", "bool", "int", "float") or shape.cls is str:
        return write_any, read_any
    if shape.kind == "optional":
        inner_write, inner_read = converters(shape.members[0])
        return (
            lambda value: None if value is None else inner_write(value),
            lambda value: None if value is None else inner_read(value),
        )
    cls = shape.cls
    write_bare, read_bare = _bare(shape)
    size = len(shape.members) if shape.kind == "tuple" else None

    def write(value: Any) -> Any:
        fits = type(value) is cls and (size is None or len(value) == size)
        if fits and (cls is not dict or _has_plain_keys(value)):
            return write_bare(value)
        return {TAG: "any", "value": write_any(value)}

    def read(value: Any) -> Any:
        return read_any(value) if type(value) is dict and TAG in value else read_bare(value)

    return write, read


def _bare(shape: Shape) -> tuple[Convert, Convert]:
    members = [converters(member) for member in shape.members]
    match shape.kind:
        case "enum":
            return label, shape.labels.__getitem__
        case "list":
            write, read = members[0]
            return lambda values: [write(each) for each in values], lambda values: shape.cls(map(read, values))
        case "map":
            write, read = members[0]
            return (
                lambda entries: {key: write(value) for key, value in entries.items()},
                lambda entries: {key: read(value) for key, value in entries.items()},
            )
        case "tuple":
            return (
                lambda values: [member[0](value) for member, value in zip(members, values, strict=True)],
                lambda values: tuple(member[1](value) for member, value in zip(members, values, strict=True)),
            )
        case "record":
            return _record(shape)
        case _:
            return _TAGGED[shape.cls]


def _record(shape: Shape) -> tuple[Convert, Convert]:
    cls = shape.cls
    fields = [(field, *converters(field.shape)) for field in shape.fields]
    writers = [(field.name, write) for field, write, _ in fields]
    readers = [(field, field.name, read) for field, _, read in fields]
    later = [field.name for field in shape.fields if not field.init]

    def write(value: Any) -> dict[str, Any]:
        return {name: convert(getattr(value, name)) for name, convert in writers}

    def read(stored: dict[str, Any]) -> Any:
        found = {}
        for field, name, convert in readers:
            if name in stored:
                found[name] = convert(stored[name])
            elif alias := next((alias for alias in field.aliases if alias in stored), None):
                found[name] = convert(stored[alias])
            elif field.default is None and field.init:
                if field.shape.kind != "optional":
                    raise ValueError(f"a stored {cls.__name__} has no field {name!r}. Give it a default, or an Alias")
                found[name] = None
        if not later:
            return cls(**found)
        value = cls(**{name: each for name, each in found.items() if name not in later})
        for name in found.keys() & later:
            object.__setattr__(value, name, found[name])
        return value

    return write, read

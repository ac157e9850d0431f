"""Records as the plain JSON that sinks take."""

import json
from base64 import b64encode
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from json.encoder import encode_basestring, encode_basestring_ascii
from math import isfinite
from operator import attrgetter
from types import NoneType
from typing import Any
from uuid import UUID

from .shapes import field_names, is_record, label

_BARE = {NoneType, bool, int, str}
_TWO = [f"{number:02}" for number in range(60)]
_day = lru_cache(maxsize=256)(date.isoformat)


def dumper(*, ascii_only: bool) -> Callable[[Any], str]:
    """As `json.dumps`, which would make its encoder anew for each value."""
    quote = encode_basestring_ascii if ascii_only else encode_basestring
    encode = json.encoder.c_make_encoder(None, None, quote, None, ":", ",", False, False, False)  # type: ignore[attr-defined]
    return lambda value: "".join(encode(value, 0))


_dumps = dumper(ascii_only=False)


def rfc3339(value: datetime) -> str:
    if value.tzinfo is not UTC and value.tzinfo is not None:
        return value.isoformat()
    # `isoformat` goes through the C library's printf, which takes several times as long.
    fraction = f".{value.microsecond:06}" if value.microsecond else ""
    return f"{_day(value.date())}T{_TWO[value.hour]}:{_TWO[value.minute]}:{_TWO[value.second]}{fraction}Z"


def plain(value: Any, typed: bool) -> Any:
    """The value in terms of what JSON has. A `typed` sink can tell that the string "nan" stands for a float."""
    cls = type(value)
    if cls in _BARE:
        return value
    if cls is float:
        return value if isfinite(value) else repr(value) if typed else None
    if isinstance(value, Enum):
        return label(value)
    if isinstance(value, datetime):
        return rfc3339(value)
    if is_record(cls):
        return {name: plain(getattr(value, name), typed) for name in field_names(cls)}
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [each if type(each) in _BARE else plain(each, typed) for each in value]
    if isinstance(value, Mapping):
        return {plain(key, typed): plain(each, typed) for key, each in value.items()}
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, UUID | str):
        return str(value)
    if isinstance(value, bytes | bytearray):
        return b64encode(value).decode()
    if isinstance(value, timedelta):
        return value / timedelta(milliseconds=1)
    raise TypeError(f"a {cls.__name__} cannot be written. Map it to a dataclass, a tuple, a dict or a str first")


def encode(values: Sequence[Any], typed: bool = False) -> list[bytes]:
    return list(map(str.encode, _texts(values, typed)))


def _texts(column: Sequence[Any], typed: bool) -> Any:
    """Each value's JSON. Records of one type are written a field at a time, which leaves the loops to C."""
    kinds = {type(value) for value in column}
    cls: Any = next(iter(kinds)) if len(kinds) == 1 else object
    if cls is str:
        return map(encode_basestring, column)
    if cls is int:
        return map(repr, column)
    if kinds <= {int, NoneType}:
        return ["null" if value is None else repr(value) for value in column]
    if cls is datetime:
        return [f'"{rfc3339(value)}"' for value in column]
    if is_record(cls) and (names := field_names(cls)):
        template = "{" + ",".join(f"{encode_basestring(name)}:%s" for name in names) + "}"
        parts: Any = (list(map(attrgetter(name), column)) for name in names)
    elif cls is tuple and len(set(map(len, column))) == 1 and column[0]:
        template = "[" + ",".join(["%s"] * len(column[0])) + "]"
        parts = zip(*column, strict=True)
    else:
        return [_dumps(plain(value, typed)) for value in column]
    return map(template.__mod__, zip(*(_texts(part, typed) for part in parts), strict=True))

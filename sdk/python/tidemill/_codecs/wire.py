"""Records in flight between tasks.

Each record is a flat tuple in `marshal` form: a layout, then the leaves that the layout puts together. So a batch is
taken apart and rebuilt a column at a time, and is parsed by one call.
"""

import io
import json
import marshal
import pickle
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from functools import cache
from itertools import repeat
from operator import attrgetter
from types import NoneType
from typing import Any

from .._time import EXACT_SECONDS
from .copies import assembler, has_only_fields
from .shapes import class_name, field_names, find_class, is_named_tuple, is_record

# The last version without back-references, so that blobs can be joined.
_VERSION = 2
_SCALARS = {NoneType, bool, int, float, str, bytes}
_CONTAINERS = {list, tuple, dict, set, frozenset}
_WIDEST_TUPLE = 32


class Partial:
    """A combiner's aggregate, on its way to be merged."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def encode(values: Sequence[Any]) -> list[bytes]:
    kinds = {type(value) for value in values}
    if len(kinds) > 1:
        return _by_group(list(map(type, values)), values, encode)
    leaves: list[Sequence[Any]] = []
    layout = json.dumps(_flatten(values, leaves, kinds), separators=(",", ":")).encode()
    return list(map(marshal.dumps, zip(repeat(layout, len(values)), *leaves, strict=True), repeat(_VERSION)))


def decode(count: int, data: memoryview) -> list[Any]:
    return _rebuild(marshal.loads(b"[" + count.to_bytes(4, "little") + data)) if count else []


def _rebuild(rows: Sequence[tuple[Any, ...]]) -> list[Any]:
    layouts = [row[0] for row in rows]
    if layouts.count(layouts[0]) < len(layouts):
        return _by_group(layouts, rows, _rebuild)
    leaves = zip(*rows, strict=True)
    return list(_assemble(_parse(next(leaves)[0]), leaves, len(rows)))


_parse = cache(json.loads)


def _by_group(groups: list[Any], items: Sequence[Any], convert: Any) -> list[Any]:
    members: dict[Any, list[Any]] = {}
    for group, item in zip(groups, items, strict=True):
        members.setdefault(group, []).append(item)
    results = {group: iter(convert(part)) for group, part in members.items()}
    return list(map(next, map(results.__getitem__, groups)))


def _flatten(column: Sequence[Any], leaves: list[Sequence[Any]], kinds: set[type] | None = None) -> Any:
    """Adds the column's leaves, and returns its layout."""
    kinds = kinds or {type(value) for value in column}
    if kinds <= _SCALARS or (kinds <= _SCALARS | _CONTAINERS and _marshals(column)):
        leaves.append(column)
        return 0
    cls: Any = kinds.pop() if len(kinds) == 1 else object
    if cls is Partial:
        return ["partial", _flatten([partial.value for partial in column], leaves)]
    if is_named_tuple(cls):
        return ["named", class_name(cls), *[_flatten(part, leaves) for part in zip(*column, strict=True)]]
    if cls is tuple and len(set(map(len, column))) == 1 and len(column[0]) <= _WIDEST_TUPLE:
        return ["tuple", *[_flatten(part, leaves) for part in zip(*column, strict=True)]]
    if is_record(cls) and _is_whole(cls, column):
        parts = (list(map(attrgetter(name), column)) for name in field_names(cls))
        return ["data", class_name(cls), *[_flatten(part, leaves) for part in parts]]
    if cls is datetime and list(map(attrgetter("tzinfo"), column)).count(UTC) == len(column):
        seconds = list(map(datetime.timestamp, column))
        if min(seconds) > -EXACT_SECONDS and max(seconds) < EXACT_SECONDS:
            leaves.append(seconds)
            return ["utc"]
    if cls is Decimal:
        leaves.append(list(map(str, column)))
        return ["decimal"]
    if cls is date:
        leaves.append(list(map(date.toordinal, column)))
        return ["date"]
    if issubclass(cls, Enum):
        return ["enum", class_name(cls), _flatten([member.value for member in column], leaves)]
    leaves.append(_pickle(column))
    return ["pickle"]


def _is_whole(cls: Any, column: Sequence[Any]) -> bool:
    return has_only_fields(cls) or set(map(len, map(vars, column))) == {len(field_names(cls))}


def _marshals(column: Any) -> bool:
    try:
        marshal.dumps(column, _VERSION)
    except ValueError:
        return False
    return True


def _assemble(layout: Any, leaves: Iterator[Sequence[Any]], count: int) -> Any:
    def parts(layouts: list[Any]) -> list[Any]:
        return [_assemble(part, leaves, count) for part in layouts]

    match layout:
        case 0:
            return next(leaves)
        case ["data", name, *fields]:
            return assembler(find_class(name))(zip(*parts(fields), strict=True) if fields else repeat((), count))
        case ["partial", inner]:
            return map(Partial, *parts([inner]))
        case ["named", name, *fields]:
            rows = zip(*parts(fields), strict=True) if fields else repeat((), count)
            return map(tuple.__new__, repeat(find_class(name)), rows)
        case ["tuple", *members]:
            return zip(*parts(members), strict=True)
        case ["utc"]:
            return map(datetime.fromtimestamp, next(leaves), repeat(UTC))
        case ["decimal"]:
            return map(Decimal, next(leaves))
        case ["date"]:
            return map(date.fromordinal, next(leaves))
        case ["enum", name, inner]:
            return map(find_class(name), *parts([inner]))
        case _:
            return map(pickle.loads, next(leaves))


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type) and "<locals>" in value.__qualname__:
            return find_class, (class_name(value),)
        return NotImplemented


def _pickle(column: Sequence[Any]) -> list[bytes]:
    pickled = []
    for value in column:
        file = io.BytesIO()
        try:
            _Pickler(file, pickle.HIGHEST_PROTOCOL).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TypeError(f"a {type(value).__name__} cannot be sent to another task: {error}") from None
        pickled.append(file.getvalue())
    return pickled

"""Copies of records. Records move in batches, so one that user code may still change is copied as it is emitted."""

import copy
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType
from typing import Any
from uuid import UUID

from .shapes import field_names, is_named_tuple, is_record, per_class

IMMUTABLE = {NoneType, bool, int, float, complex, str, bytes, Decimal, datetime, date, time, timedelta, UUID}


def snapshot(value: Any) -> Any:
    cls = type(value)
    return value if cls in IMMUTABLE else _COPIERS[cls](value)


def _list(values: Any) -> list[Any]:
    return [value if type(value) in IMMUTABLE else snapshot(value) for value in values]


def _tuple(values: tuple[Any, ...]) -> tuple[Any, ...]:
    return values if IMMUTABLE.issuperset(map(type, values)) else tuple(_list(values))


def has_only_fields(cls: type) -> bool:
    """Whether an instance of this dataclass is sure to be made with no attributes but its fields."""
    return not hasattr(cls, "__post_init__") or not cls.__dictoffset__


@per_class
def assembler(cls: Any) -> Callable[..., Any]:
    """A function from the fields of a dataclass to an instance, which runs none of the class's own code."""
    names = field_names(cls)
    places = [f"_{place}" for place in range(len(names))]
    return _compile(cls, ", ".join(places), [(name, "", place) for name, place in zip(names, places, strict=True)])


def _compile(cls: Any, parameters: str, fields: list[tuple[str, str, str]]) -> Callable[..., Any]:
    # Generated, as `dataclasses` does it, because a loop over the fields costs several times as much.
    direct = cls.__setattr__ is object.__setattr__
    lines = [f"def make({parameters}):", "made = new(cls)"]
    for name, first, value in fields:
        lines += [first, f"made.{name} = {value}" if direct else f"put(made, {name!r}, {value})"]
    scope = {"cls": cls, "new": object.__new__, "put": object.__setattr__, "same": IMMUTABLE, "snapshot": snapshot}
    exec(compile("\n    ".join([*lines, "return made"]), __file__, "exec"), scope)
    return scope["make"]  # type: ignore[no-any-return]


class _Copiers(dict[type, Callable[[Any], Any]]):
    def __missing__(self, cls: Any) -> Callable[[Any], Any]:
        def with_attributes(value: Any) -> Any:
            made = fields_only(value)
            vars(made).update({name: snapshot(each) for name, each in vars(value).items() if name not in vars(made)})
            return made

        if issubclass(cls, Enum):
            self[cls] = lambda member: member
        elif is_named_tuple(cls):
            self[cls] = lambda value: cls._make(_list(value))
        elif is_record(cls):
            copied = "field if type(field) in same else snapshot(field)"
            fields_only = _compile(cls, "old", [(name, f"field = old.{name}", copied) for name in field_names(cls)])
            self[cls] = fields_only if has_only_fields(cls) else with_attributes
        else:
            self[cls] = copy.deepcopy
        return self[cls]


_COPIERS = _Copiers(
    {
        list: _list,
        tuple: _tuple,
        set: set,
        frozenset: frozenset,
        dict: lambda entries: dict(zip(entries, _list(entries.values()), strict=True)),
    }
)

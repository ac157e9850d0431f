"""Copies of records. Records move in batches, so one that user code may still change is copied as it is emitted."""

import copy
from collections.abc import Callable, Iterable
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
def assembler(cls: Any) -> Callable[[Iterable[tuple[Any, ...]]], list[Any]]:
    """A function from rows of a dataclass's fields to instances, which runs none of the class's own code."""
    places = {name: f"_{place}" for place, name in enumerate(field_names(cls))}
    body = ["made = new(cls)", *(_assignment(cls, *pair) for pair in places.items()), "every.append(made)"]
    loop = f"for [{', '.join(places.values())}] in given: {'; '.join(body)}"
    return generate(cls, "every = []", loop, "return every")


def _copier(cls: Any) -> Callable[[Any], Any]:
    copied = "field if type(field) in same else snapshot(field)"
    lines = [f"field = given.{name}; {_assignment(cls, name, copied)}" for name in field_names(cls)]
    return generate(cls, "made = new(cls)", *lines, "return made")


def _assignment(cls: Any, name: str, value: str) -> str:
    return f"made.{name} = {value}" if cls.__setattr__ is object.__setattr__ else f"put(made, {name!r}, {value})"


def generate(cls: Any, *lines: str) -> Callable[[Any], Any]:
    """A function of `given`. Generated, as in `dataclasses`, since a loop over fields is several times slower."""
    scope = {"cls": cls, "new": object.__new__, "put": object.__setattr__, "same": IMMUTABLE, "snapshot": snapshot}
    exec(compile("\n    ".join(["def generated(given):", *lines]), __file__, "exec"), scope)
    return scope["generated"]  # type: ignore[no-any-return]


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
            fields_only = _copier(cls)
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

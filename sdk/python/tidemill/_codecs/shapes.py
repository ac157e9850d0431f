"""Type hints, boiled down to what the plan and the codecs need."""

import dataclasses
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum, Flag
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

T = typing.TypeVar("T")


class Alias:
    """Other names under which a field is read, from a source or from stored state: `Annotated[int, Alias("old")]`."""

    def __init__(self, *names: str) -> None:
        self.names = names


@dataclass(frozen=True, eq=False)
class Shape:
    kind: str
    """The name of the type in the plan."""
    cls: Any = None
    members: tuple["Shape", ...] = ()
    fields: tuple["Field", ...] = ()
    labels: dict[str, Any] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class Field:
    name: str
    shape: Shape
    aliases: tuple[str, ...]
    default: Callable[[], Any] | None
    init: bool


ANY = Shape("any")
_SCALARS = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    UUID: "string",
    bytes: "bytes",
    Decimal: "decimal",
    datetime: "timestamp",
    date: "date",
}
_LISTS = {list: list, set: set, frozenset: frozenset, abc.Sequence: list, abc.Set: set}


def per_class(function: Callable[[Any], T]) -> Callable[[Any], T]:
    """`functools.cache`, whose own annotations do not take a class for hashable."""
    return cache(function)


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or is_named_tuple(cls)


@per_class
def field_names(cls: Any) -> tuple[str, ...]:
    return tuple(cls._fields if is_named_tuple(cls) else (field.name for field in dataclasses.fields(cls)))


def label(member: Enum) -> str:
    """What stands for a member in files and keys: its value if that is a string, or else its name."""
    return member.value if isinstance(member.value, str) else member.name


def shape_of(hint: Any, *, strict: bool = False) -> Shape:
    """`strict` refuses annotations that cannot be resolved, where otherwise they are taken as `Any`."""
    return _Reader(strict).shape(hint, {})


class _Reader:
    def __init__(self, strict: bool) -> None:
        self.strict = strict
        self.within: list[Any] = []

    def shape(self, hint: Any, variables: dict[Any, Shape]) -> Shape:
        if hint in self.within:
            return ANY
        self.within.append(hint)
        shape = self._shape(hint, variables)
        self.within.pop()
        return shape

    def _shape(self, hint: Any, variables: dict[Any, Shape]) -> Shape:
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if isinstance(hint, typing.TypeVar):
            return variables.get(hint, ANY)
        if origin is Annotated:
            return self.shape(arguments[0], variables)
        if isinstance(hint, typing.NewType):
            return self.shape(hint.__supertype__, variables)
        if type(hint).__name__ == "TypeAliasType":
            return self.shape(hint.__value__, variables)
        if origin is Literal:
            if all(type(argument) is str for argument in arguments):
                return Shape("enum", str, labels={argument: argument for argument in arguments})
            return ANY
        if origin in (Union, UnionType):
            present = [argument for argument in arguments if argument is not NoneType]
            return Shape("optional", members=(self.shape(present[0], variables),)) if len(present) == 1 else ANY
        if not isinstance(origin, type):
            return ANY
        if origin in _SCALARS:
            return Shape(_SCALARS[origin], origin)
        if issubclass(origin, Enum) and not issubclass(origin, Flag):
            return Shape("enum", origin, labels={label(member): member for member in origin})
        members = tuple(self.shape(argument, variables) for argument in arguments if argument is not ...)
        if origin in _LISTS:
            return Shape("list", _LISTS[origin], members or (ANY,))
        if origin is tuple:
            return Shape("tuple" if members and ... not in arguments else "list", tuple, members or (ANY,))
        if origin in (dict, abc.Mapping) and members and members[0].cls is str:
            return Shape("map", dict, members[1:])
        if is_record(origin):
            bound = dict(zip(getattr(origin, "__parameters__", ()), members, strict=False))
            return Shape("record", origin, fields=tuple(self._fields(origin, bound)))
        return Shape("any", origin)

    def _fields(self, cls: Any, variables: dict[Any, Shape]) -> abc.Iterator[Field]:
        try:
            hints = typing.get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
        except NameError as error:
            if self.strict:
                raise TypeError(f"cannot read the fields of {cls.__name__}: {error}. Define it at top level") from None
            hints = {}
        for name, default, init in _declared(cls):
            hint = hints.get(name, Any)
            notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
            aliases = tuple(alias for note in notes if isinstance(note, Alias) for alias in note.names)
            yield Field(name, self.shape(hint, variables), aliases, default, init)


def _declared(cls: Any) -> abc.Iterator[tuple[str, Callable[[], Any] | None, bool]]:
    def always(value: Any) -> Callable[[], Any] | None:
        return None if value is MISSING else lambda: value

    if is_named_tuple(cls):
        for name in cls._fields:
            yield name, always(cls._field_defaults.get(name, MISSING)), True
    else:
        for field in dataclasses.fields(cls):
            factory = field.default_factory
            yield field.name, always(field.default) if factory is MISSING else factory, field.init


def describe(shape: Shape, *, read: bool = False) -> Any:
    """The type as the plan spells it. A source (`read`) leaves out fields that the constructor does not take."""
    match shape.kind:
        case "int":
            return {"int": {}}
        case "enum":
            return {"enum": list(shape.labels)}
        case "optional" | "list" | "map":
            return {shape.kind: describe(shape.members[0], read=read)}
        case "tuple":
            return {"tuple": [describe(member, read=read) for member in shape.members]}
        case "record":
            return {
                "record": [
                    {
                        "name": field.name,
                        "type": describe(field.shape, read=read),
                        "aliases": field.aliases,
                        "default": field.default is not None,
                    }
                    for field in shape.fields
                    if field.init or not read
                ]
            }
        case _:
            return shape.kind


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}"


@cache
def find_class(name: str) -> Any:
    """The class of that `class_name`, even if it was defined inside a function."""
    module, _, qualified = name.partition(":")
    if "<locals>" not in qualified:
        __import__(module)
    found: set[type] = set()
    seen: set[type] = set()
    pending: list[type] = [object]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for cls in subclasses:
            if cls not in seen:
                seen.add(cls)
                pending.append(cls)
                if cls.__qualname__ == qualified and cls.__module__ == module:
                    found.add(cls)
    # `dataclass(slots=True)` makes a second class of the same name, and leaves the first for the collector.
    found = {cls for cls in found if "__slots__" in vars(cls)} or found
    if len(found) != 1:
        problem = "several classes" if found else "no class"
        raise TypeError(f"the job has {problem} named {qualified} in {module}. Define it once, at top level")
    return found.pop()

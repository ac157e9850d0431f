"""A job in several versions, which keeps one record type in each kind of state."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from shared import LATER_THAN_ALL, Args, joined

from tidemill import (
    Alias,
    EndOfInput,
    KeyedContext,
    KeyedProcess,
    ListState,
    MapState,
    Stream,
    Timer,
    Tumbling,
    ValueState,
)

T = TypeVar("T")


@dataclass
class First:
    key: int
    size: int
    label: str
    gone: bool

    def __str__(self) -> str:
        return f"{self.size}:{self.label}"


@dataclass
class Second:
    key: int
    name: Annotated[str, Alias("label")]
    size: float
    extra: int = 7

    def __str__(self) -> str:
        return f"{self.size:.0f}:{self.name}:{self.extra}"


@dataclass
class Retyped:
    key: int
    size: str


@dataclass
class Unaliased:
    key: int
    name: str


def first(number: int) -> First:
    return First(number % 3, number, f"old{number}", gone=True)


def second(number: int) -> Second:
    return Second(number % 3, f"new{number}", float(number << 32), extra=1)


def retyped(number: int) -> Retyped:
    return Retyped(number % 3, str(number))


def unaliased(number: int) -> Unaliased:
    return Unaliased(number % 3, str(number))


VERSIONS: dict[str, Callable[[int], Any]] = {"fields": second, "retyped": retyped, "unaliased": unaliased}


class Keep(KeyedProcess[int, Any, str]):
    def __init__(self, item: type[Any], *, with_map: bool) -> None:
        self.first = ValueState("first", item)
        self.all = ListState("all", item)
        self.by_time = MapState("by-time", int, item) if with_map else None

    def on_record(self, item: Any, ctx: KeyedContext[int]) -> None:
        self.all.append(item)
        if self.by_time is not None:
            self.by_time[ctx.timestamp or 0] = item
        self.first.set(self.first.get(item))
        ctx.set_timer(LATER_THAN_ALL)

    def on_timer(self, timer: Timer, ctx: KeyedContext[int]) -> Iterator[str]:
        yield f"value {ctx.key} {self.first.get()}"
        yield f"list {ctx.key} {joined(self.all)}"
        if self.by_time is not None:
            yield f"map {ctx.key} {joined(f'{time}={item}' for time, item in self.by_time.items())}"


def describe(numbers: Stream[int], args: Args) -> None:
    changes = set(args.change)

    def named(stream: Stream[T], name: str) -> Stream[T]:
        if "no-ids" not in changes:
            return stream.id(name)
        return stream.name("hoard" if "renamed" in changes and name == "keep" else name)

    def count(name: str) -> None:
        counts = numbers.key_by(lambda number: number % 3, type=int).window(EndOfInput()).count()
        named(counts, name).map(lambda it: f"{name} {it.key} {it.value}").print()

    if "added" in changes:
        numbers = numbers.map(lambda number: number).rebalance()
    if "text-key" in changes:
        numbers.key_by(lambda number: f"{number}", type=str).window(EndOfInput()).count().id("count")
    elif "no-count" not in changes:
        count("count")
    if "new-count" in changes:
        count("new-count")

    make = next((make for change, make in VERSIONS.items() if change in changes), first)
    items = numbers.map(make).key_by(lambda item: item.key)
    named(items.process(Keep(type(make(0)), with_map="no-map" not in changes)), "keep").print()
    windows = items.window(Tumbling(50 if "window" in changes else 40))
    earliest = named(windows.reduce(lambda earlier, _: earlier), "earliest")
    earliest.map(lambda it: f"aggregate {it.key} {it.value}").print()
    named(windows.process(lambda key, _window, rows, _ctx: [f"rows {key} {joined(rows)}"]), "rows").print()

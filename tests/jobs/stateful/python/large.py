"""State of one shape that outgrows a small slot. Each long key comes twice, and the results are added up."""

from collections.abc import Iterator

from shared import LATER_THAN_ALL, Args

from tidemill import (
    Context,
    Function,
    KeyedContext,
    KeyedProcess,
    ListState,
    OperatorState,
    Session,
    Stream,
    Timer,
    Tumbling,
    ValueState,
)

Row = tuple[str, int]


def worth(row: Row) -> int:
    return int(row[0][-9:]) * row[1]


class Keep(KeyedProcess[str, Row, int]):
    def __init__(self, shape: str) -> None:
        self.shape = shape
        self.value = ValueState("value", Row)
        self.list = ListState("list", Row)

    def on_record(self, row: Row, ctx: KeyedContext[str]) -> Iterator[int]:
        if self.shape == "values":
            yield worth(self.value.update(lambda held: (held[0], held[1] + 1), (row[0], 0)))
            return
        if self.shape == "list":
            self.list.append(row)
        ctx.set_timer(LATER_THAN_ALL)

    def on_timer(self, timer: Timer, ctx: KeyedContext[str]) -> Iterator[int]:
        yield worth((ctx.key, 1)) + sum(map(worth, self.list))


class Sum(Function[int, int]):
    def __init__(self) -> None:
        self.sum = OperatorState("sum", int)

    def on_record(self, number: int, ctx: Context) -> None:
        self.sum[:] = [number + sum(self.sum)]

    def on_end(self, ctx: Context) -> Iterator[int]:
        yield sum(self.sum)


def describe(numbers: Stream[int], args: Args) -> None:
    def row_of(number: int) -> Row:
        return str(number % (args.count // 2)).zfill(2000), 1

    rows = numbers.map(row_of).key_by(lambda row: "0" if args.shape in ("list", "rows") else row[0], type=str)
    if args.shape in ("aggregates", "sessions"):
        windows = rows.window(Session(LATER_THAN_ALL) if args.shape == "sessions" else Tumbling(LATER_THAN_ALL))
        results = windows.reduce(lambda a, b: (a[0], a[1] + b[1])).id("large").map(lambda it: worth(it.value))
    elif args.shape == "rows":
        windows = rows.window(Tumbling(LATER_THAN_ALL))
        results = windows.process(lambda _key, _window, rows, _ctx: [sum(map(worth, rows))]).id("large")
    else:
        results = rows.process(Keep(args.shape)).id("large")
    results.apply(Sum()).id("sum").print()

"""The scenarios of the conformance cases in tests/conformance, which pin down what windows, timers and joins do."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

from tidemill import (
    Aggregate,
    Assigner,
    Context,
    Count,
    Env,
    Files,
    Joined,
    KeyedContext,
    KeyedCoProcess,
    KeyedProcess,
    KeyedStream,
    MapState,
    Print,
    Session,
    SideOutput,
    Sliding,
    Stream,
    Timer,
    Tumbling,
    ValueState,
    Window,
    Windowed,
    WindowedStream,
)

END_OF_TIME = 2**63 - 1


@dataclass
class Args:
    """Runs one conformance scenario. Durations are milliseconds."""

    scenario: Literal[
        "tumbling",
        "sliding",
        "session",
        "count",
        "running",
        "timeout",
        "two-stage",
        "interval-join",
        "window-join",
        "co-process",
    ]
    input: str
    output: str | None = None
    rate: float | None = None
    windows: Literal["aggregate", "rows", "any-order"] = "aggregate"
    lag: int = 0
    size: int = 0
    size2: int = 0
    slide: int | None = None
    offset: int = 0
    gap: int = 0
    lateness: int = 0
    timeout: int = 0
    repeat: int = 0
    lower: int = 0
    upper: int = 0


@dataclass(slots=True)
class Row:
    stream: Literal["a", "b"]
    key: str
    ts: int
    value: int


@dataclass(slots=True)
class Sum(Aggregate[Row]):
    count: int = 0
    sum: int = 0

    def add(self, row: Row) -> None:
        self.count += 1
        self.sum += row.value

    def merge(self, later: Self) -> None:
        self.count += later.count
        self.sum += later.sum


@dataclass(slots=True)
class AnyOrderSum(Sum):
    ANY_ORDER = True


def sum_rows(key: str, window: Window, rows: Iterator[Row], _: Context) -> Iterator[Windowed[str, Sum]]:
    total = Sum()
    for row in rows:
        total.add(row)
    yield Windowed(key, window.start, window.end, total)


def sums(windows: WindowedStream[str, Row], args: Args) -> Stream[Windowed[str, Sum]]:
    if args.windows == "rows":
        return windows.process(sum_rows)
    return windows.aggregate(AnyOrderSum if args.windows == "any-order" else Sum)


def time_windows(rows: KeyedStream[str, Row], assigner: Assigner, args: Args) -> Stream[str]:
    late = SideOutput[Row]("late")
    firings = sums(rows.window(assigner).allowed_lateness(args.lateness).late_to(late), args).id("window")
    lines = firings.map(lambda it: f"window,{it.key},{it.start},{it.end},{it.value.count},{it.value.sum}")
    lines = lines.union(firings.side_output(late).map(lambda row: f"late,{row.key},{row.ts},{row.value}"))
    return lines.union(second_stage(firings, args)) if args.scenario == "two-stage" else lines


@dataclass(slots=True)
class Total(Aggregate[Windowed[str, Sum]]):
    windows: int = 0
    count: int = 0
    sum: int = 0

    def add(self, firing: Windowed[str, Sum]) -> None:
        self.windows += 1
        self.count += firing.value.count
        self.sum += firing.value.sum

    def merge(self, later: Self) -> None:
        self.windows += later.windows
        self.count += later.count
        self.sum += later.sum


@dataclass(slots=True)
class AnyOrderTotal(Total):
    ANY_ORDER = True


def second_stage(firings: Stream[Windowed[str, Sum]], args: Args) -> Stream[str]:
    return (
        firings.key_by(lambda firing: firing.value.count % 3)
        .window(Tumbling(args.size2))
        .aggregate(AnyOrderTotal if args.windows == "any-order" else Total)
        .id("second-window")
        .map(lambda it: f"total,{it.key},{it.start},{it.end},{it.value.windows},{it.value.count},{it.value.sum}")
    )


@dataclass(slots=True)
class Run(Aggregate[Row]):
    first_ts: int | None = None
    last_ts: int | None = None
    count: int = 0
    sum: int = 0

    def add(self, row: Row) -> None:
        self.merge(Run(row.ts, row.ts, 1, row.value))

    def merge(self, later: "Run") -> None:
        self.first_ts = self.first_ts if self.count else later.first_ts
        self.last_ts = later.last_ts
        self.count += later.count
        self.sum += later.sum


def run_of_rows(key: str, window: Window, rows: Iterator[Row], _: Context) -> Iterator[Windowed[str, Run]]:
    run = Run()
    for row in rows:
        run.add(row)
    yield Windowed(key, window.start, window.end, run)


def count_windows(rows: KeyedStream[str, Row], args: Args) -> Stream[str]:
    windows = rows.window(Count(args.size, slide=args.slide))
    runs = windows.process(run_of_rows) if args.windows == "rows" else windows.aggregate(Run)
    return runs.id("window").map(
        lambda it: f"count,{it.key},{it.value.first_ts},{it.value.last_ts},{it.value.count},{it.value.sum}"
    )


@dataclass(slots=True)
class Running:
    key: str
    ts: int
    count: int
    sum: int


def running(rows: Stream[Row]) -> Stream[str]:
    def start(row: Row) -> Running:
        return Running(row.key, row.ts, 1, row.value)

    return (
        rows.map(start)
        .parallelism(1)
        .key_by(lambda row: row.key)
        .reduce(lambda total, row: Running(row.key, row.ts, total.count + row.count, total.sum + row.sum))
        .id("running")
        .map(lambda total: f"running,{total.key},{total.ts},{total.count},{total.sum}")
    )


@dataclass(slots=True)
class Watch:
    count: int = 0
    deadline: int | None = None
    left: int = 0


class Timeout(KeyedProcess[str, Row, str]):
    def __init__(self, timeout: int, repeat: int) -> None:
        if timeout <= 0:
            raise SystemExit("--timeout must be positive")
        self.timeout = timeout
        self.repeat = repeat
        self.watch = ValueState("watch", Watch)

    def on_record(self, row: Row, ctx: KeyedContext[str]) -> Iterator[str]:
        if (watch := self.watch.get()) is None:
            self.watch.set(watch := Watch())
        watch.count += 1
        if row.stream == "a":
            if watch.deadline is not None:
                ctx.delete_timer(watch.deadline)
            time = watch.deadline = min(row.ts + self.timeout, END_OF_TIME)
            watch.left = self.repeat
        else:
            time = min((row.ts // self.timeout + 1) * self.timeout, END_OF_TIME)
        ctx.set_timer(time)
        if time <= ctx.watermark:
            yield f"behind,{row.key},{time},{ctx.watermark}"

    def on_timer(self, timer: Timer, ctx: KeyedContext[str]) -> Iterator[str]:
        watch = self.watch.get() or Watch()
        if timer.time != watch.deadline:
            yield f"tick,{ctx.key},{timer.time},{watch.count}"
            return
        yield f"timeout,{ctx.key},{timer.time},{watch.count}"
        watch.deadline = min(timer.time + self.timeout, END_OF_TIME) if watch.left > 0 else None
        if watch.deadline is not None:
            watch.left -= 1
            ctx.set_timer(watch.deadline)


class AsOf(KeyedCoProcess[str, Row, Row, str]):
    """Holds each left row until the watermark shows that all right rows up to its time have come."""

    def __init__(self) -> None:
        self.waiting = MapState("waiting", int, list[int])
        self.versions = MapState("versions", int, int)

    def on_left(self, row: Row, ctx: KeyedContext[str]) -> None:
        self.waiting[row.ts] = [*self.waiting.get(row.ts, []), row.value]
        ctx.set_timer(row.ts)

    def on_right(self, row: Row, ctx: KeyedContext[str]) -> None:
        self.versions[row.ts] = row.value

    def on_timer(self, timer: Timer, ctx: KeyedContext[str]) -> Iterator[str]:
        b_ts, b_value = next(self.versions.items(stop=timer.time + 1, reverse=True), ("", ""))
        for value in self.waiting[timer.time]:
            yield f"asof,{ctx.key},{timer.time},{value},{b_ts},{b_value}"
        del self.waiting[timer.time]


def join_lines(pairs: Joined[Row, Row]) -> Stream[str]:
    lines = pairs.map(lambda a, b: f"join,{a.key},{a.ts},{a.value},{b.ts},{b.value}").id("join")
    return lines.process(lambda line, ctx: [f"{line},{ctx.timestamp}"])


def scenario(rows: Stream[Row], args: Args) -> Stream[str]:
    def keyed(stream: str | None = None) -> KeyedStream[str, Row]:
        chosen = rows if stream is None else rows.filter(lambda row: row.stream == stream).parallelism(1)
        return chosen.key_by(lambda row: row.key)

    match args.scenario:
        case "tumbling" | "two-stage":
            return time_windows(keyed(), Tumbling(args.size, offset=args.offset), args)
        case "sliding":
            return time_windows(keyed(), Sliding(args.size, args.slide or 0, offset=args.offset), args)
        case "session":
            return time_windows(keyed(), Session(args.gap), args)
        case "count":
            return count_windows(keyed(), args)
        case "running":
            return running(rows)
        case "timeout":
            return keyed().process(Timeout(args.timeout, args.repeat)).id("timeout")
        case "interval-join":
            return join_lines(keyed("a").interval_join(keyed("b"), args.lower, args.upper))
        case "window-join":
            return join_lines(keyed("a").window_join(keyed("b"), Tumbling(args.size)))
        case "co-process":
            return keyed("a").connect(keyed("b")).process(AsOf()).id("as-of")


def main(env: Env, args: Args) -> None:
    source = env.read(Files.csv(args.input, Row).rate(args.rate)).id("rows").parallelism(1)
    lines = scenario(source.event_time(lambda row: row.ts, lag=args.lag).id("row-time"), args)
    lines.write(Files.text(args.output) if args.output else Print.text()).id("lines")

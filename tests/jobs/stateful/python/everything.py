"""Every kind of state. The savepoints in tests/fixtures are of this job, so its ids and states must stay."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from shared import Args, joined

from tidemill import (
    BroadcastContext,
    BroadcastProcess,
    BroadcastState,
    Context,
    Count,
    Env,
    Function,
    KeyedContext,
    KeyedStream,
    ListState,
    MapState,
    OperatorState,
    Session,
    Sliding,
    Stream,
    Timer,
    Ttl,
    Tumbling,
    ValueState,
)


@dataclass
class Total:
    sum: int = 0
    last: str | None = None


class Ledger(BroadcastProcess[str, int, tuple[str, int], str]):
    def __init__(self, delay: int) -> None:
        self.factors = BroadcastState("factors", str, int)
        self.total = ValueState("total", Total)
        self.recent = ListState("recent", int, ttl=Ttl.event_time(10))
        self.tens = MapState("tens", tuple[str, int], int)
        self.delay = delay

    def on_broadcast(self, factor: tuple[str, int], ctx: BroadcastContext) -> None:
        self.factors[factor[0]] = factor[1]

    def on_record(self, number: int, ctx: KeyedContext[str]) -> Iterator[str]:
        before = self.total.get(Total())
        total = before.sum + number * self.factors[ctx.key]
        self.total.set(Total(total, f"é{number}"))
        self.recent.append(number)
        self.tens["ten", number // 10] = number
        tens = joined(value for _, value in self.tens.items())
        yield f"ledger {number} {total} {before.last or '-'} {joined(self.recent)} {tens}"
        ctx.set_timer(number + 7)
        if number < 3:
            ctx.set_timer(ctx.processing_time + self.delay, processing=True)

    def on_timer(self, timer: Timer, ctx: KeyedContext[str]) -> Iterator[str]:
        yield f"alarm {ctx.key}" if timer.processing else f"timer {ctx.key} {timer.time}"


class Hold(Function[int, str]):
    def __init__(self) -> None:
        self.held = OperatorState("held", int)

    def on_record(self, number: int, ctx: Context) -> None:
        self.held.append(number)

    def on_end(self, ctx: Context) -> Iterator[str]:
        yield from (f"held {number}" for number in self.held)
        self.held.clear()


def describe(env: Env, numbers: Stream[int], args: Args) -> None:
    def keyed(keep: Callable[[int], bool]) -> KeyedStream[str, int]:
        return numbers.filter(keep).key_by(lambda number: f"k{number % 3}", type=str)

    every, evens, odds = keyed(lambda _: True), keyed(lambda it: it % 2 == 0), keyed(lambda it: it % 2 == 1)
    factors = env.from_iter([(f"k{key}", key + 2) for key in range(3)]).id("factors")
    every.connect_broadcast(factors).wait_until_end().process(Ledger(args.millis)).id("ledger").print()

    tumbling = every.window(Tumbling(16)).count().id("tumbling")
    tumbling.map(lambda it: f"tumbling {it.key} {it.start} {it.value}").print()
    sessions = keyed(lambda it: it % 20 < 14).window(Session(3)).count().id("sessions")
    sessions.map(lambda it: f"session {it.key} {it.start} {it.end} {it.value}").print()
    every.window(Count(4)).reduce(lambda a, b: a + b).id("fours").map(lambda it: f"four {it.key} {it.value}").print()
    sliding = every.window(Sliding(20, 10))
    sliding.process(lambda key, window, rows, _: [f"sliding {key} {window.start} {joined(rows)}"]).id("sliding").print()

    evens.interval_join(odds, 0, 9).map(lambda a, b: f"near {a} {b}").id("near").print()
    evens.window_join(odds, Tumbling(16)).map(lambda a, b: f"pair {a} {b}").id("pairs").print()
    numbers.filter(lambda it: it % 10 == 0).apply(Hold()).id("hold").print()

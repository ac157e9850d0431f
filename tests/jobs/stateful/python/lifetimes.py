"""State that expires, timers, and a sink that commits in two phases."""

from collections.abc import Iterator

from shared import LATER_THAN_ALL, Args, joined, timed

from tidemill import (
    Context,
    Env,
    Function,
    KeyedContext,
    KeyedProcess,
    ListState,
    MapState,
    OperatorState,
    Session,
    Stdin,
    Stream,
    Timer,
    Ttl,
    Tumbling,
    ValueState,
)


class Expiring(KeyedProcess[int, int, str]):
    def __init__(self, args: Args, writes_below: int) -> None:
        ttl = {"event": Ttl.event_time(args.millis), "processing": Ttl.processing_time(args.millis)}.get(args.ttl_in)
        self.value = ValueState("v", int, ttl=ttl)
        self.list = ListState("l", int, ttl=ttl)
        self.map = MapState("m", int, int, ttl=ttl)
        self.writes_below = writes_below

    def on_record(self, number: int, ctx: KeyedContext[int]) -> Iterator[str]:
        value, entry = joined([self.value.get()]), joined([self.map.get(0)])
        entries = joined(each for _, each in self.map.items())
        yield f"{number} value={value} list={joined(self.list)} map={entries} entry={entry}"
        if number < self.writes_below:
            self.value.set(number)
            self.list.append(number)
            self.map[number % 2] = number


def ttl(numbers: Stream[int], args: Args) -> None:
    numbers.key_by(lambda number: number % 3).process(Expiring(args, 30)).id("expiring").print()


def fleeting(env: Env, args: Args) -> None:
    keyed = timed(env.read(Stdin.json_lines(int)).id("numbers")).key_by(lambda number: number)
    keyed.process(Expiring(args, LATER_THAN_ALL)).id("expiring")
    keyed.window(Session(args.millis)).count().id("sessions")
    keyed.window(Tumbling(args.millis)).process(lambda key, *_: [key]).id("rows")


class Timers(KeyedProcess[int, int, str]):
    def __init__(self, delay: int) -> None:
        self.delay = delay

    def on_record(self, number: int, ctx: KeyedContext[int]) -> None:
        ctx.set_timer(number + 15)
        ctx.set_timer(ctx.processing_time + number % 2 * self.delay, processing=True)

    def on_timer(self, timer: Timer, ctx: KeyedContext[int]) -> Iterator[str]:
        yield f"{'processing' if timer.processing else 'event'} {ctx.key}"


def timers(numbers: Stream[int], args: Args) -> None:
    numbers.key_by(lambda number: number).process(Timers(args.millis)).id("timers").print()


class TwoPhases(Function[int, None]):
    def __init__(self) -> None:
        self.open: list[int] = []
        self.prepared = OperatorState("prepared", tuple[int, int])

    def on_record(self, number: int, ctx: Context) -> None:
        self.open.append(number)

    def on_checkpoint(self, checkpoint: int, ctx: Context) -> None:
        self.prepared.extend((checkpoint, number) for number in self.open)
        self.open.clear()

    def on_commit(self, checkpoint: int) -> None:
        for prepared_at, number in self.prepared:
            if prepared_at <= checkpoint:
                print(f"committed {number}")
        self.prepared[:] = [each for each in self.prepared if each[0] > checkpoint]


def hooks(numbers: Stream[int]) -> None:
    numbers.apply(TwoPhases()).id("sink")

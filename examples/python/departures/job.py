"""Hourly delays at New York's airports, from flights that arrive out of order."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from tidemill import Aggregate, Env, Files, Print, SideOutput, Tumbling, Windowed


@dataclass
class Args:
    """Counts each airport's flights and delays by the hour."""

    input: str = field(
        default="examples/departures/data/week.csv",
        metadata={"help": "a CSV file, or a folder of them; Parquet if it ends in .parquet"},
    )
    output: str | None = field(default=None, metadata={"help": "a folder for the results, which are otherwise printed"})
    lag_minutes: int = field(default=60, metadata={"help": "how long to wait for delayed flights"})
    rate: float | None = field(default=None, metadata={"help": "the most records to read a second"})


@dataclass(slots=True)
class Departure:
    scheduled: datetime
    origin: str
    delay: int | None
    """In minutes. A cancelled flight has none."""


@dataclass(slots=True)
class Delays(Aggregate[Departure]):
    ANY_ORDER = True

    flights: int = 0
    cancelled: int = 0
    total_delay: int = 0
    max_delay: int | None = None

    def add(self, departure: Departure) -> None:
        self.flights += 1
        if (delay := departure.delay) is None:
            self.cancelled += 1
        else:
            self.total_delay += delay
            if self.max_delay is None or delay > self.max_delay:
                self.max_delay = delay

    def merge(self, later: Self) -> None:
        self.flights += later.flights
        self.cancelled += later.cancelled
        self.total_delay += later.total_delay
        self.max_delay = max((delay for delay in (self.max_delay, later.max_delay) if delay is not None), default=None)


def hourly_line(hour: Windowed[str, Delays]) -> tuple[str, datetime, int, int, int, int | None]:
    delays = hour.value
    return hour.key, hour.start_time, delays.flights, delays.cancelled, delays.total_delay, delays.max_delay


def main(env: Env, args: Args) -> None:
    late = SideOutput[Departure]("late")
    is_parquet = args.input.rstrip("/").endswith(".parquet")
    files = Files.parquet(args.input, Departure) if is_parquet else Files.csv(args.input, Departure)
    hours = (
        env.read(files.rate(args.rate))
        .id("departures")
        .event_time(lambda departure: departure.scheduled, lag=timedelta(minutes=args.lag_minutes))
        .id("scheduled-time")
        .key_by(lambda departure: departure.origin)
        .window(Tumbling(timedelta(hours=1)))
        .late_to(late)
        .aggregate(Delays)
        .id("hourly-delays")
    )
    hours.map(hourly_line).write(Files.csv(f"{args.output}/hourly") if args.output else Print.csv()).id("hourly")
    if args.output:
        late_lines = hours.side_output(late).map(lambda flight: (flight.origin, flight.scheduled, flight.delay))
        late_lines.write(Files.csv(f"{args.output}/late")).id("late")

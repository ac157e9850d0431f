"""Hourly delays at New York's airports, from one Kafka topic to another, exactly once. See docs/kafka.md."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Self

from tidemill import Aggregate, Env, Kafka, Message, Tumbling, Windowed


@dataclass
class Args:
    """Reads rows of CSV as in examples/departures/data, and writes each airport's hours as JSON under its code."""

    brokers: str = "localhost:9092"
    connection: str | None = field(default=None, metadata={"help": "a named connection, in place of the brokers"})
    input: str = field(default="departures", metadata={"help": "the topic of departures"})
    output: str = field(default="hourly-delays", metadata={"help": "the topic for the results"})
    lag_minutes: int = field(default=60, metadata={"help": "how long to wait for delayed flights"})
    bounded: bool = field(default=False, metadata={"help": "end with the departures that the topic has now"})
    rate: float | None = field(default=None, metadata={"help": "the most records to read a second"})


@dataclass(slots=True)
class Departure:
    """A message has no header, so the fields are in the order of its row."""

    scheduled: datetime
    carrier: str
    flight: int
    origin: str
    dest: str
    delay: int | None
    """In minutes. A cancelled flight has none."""
    distance: int


@dataclass(slots=True)
class Delays(Aggregate[Departure]):
    flights: int = 0
    cancelled: int = 0
    total: int = 0

    def add(self, departure: Departure) -> None:
        self.flights += 1
        if departure.delay is None:
            self.cancelled += 1
        else:
            self.total += departure.delay

    def merge(self, later: Self) -> None:
        self.flights += later.flights
        self.cancelled += later.cancelled
        self.total += later.total


@dataclass(slots=True)
class Hour:
    window_start: datetime
    flights: int
    cancelled: int
    total_delay: int


def message(hour: Windowed[str, Delays]) -> Message[Hour]:
    delays = hour.value
    return Message(Hour(hour.start_time, delays.flights, delays.cancelled, delays.total), key=hour.key)


def main(env: Env, args: Args) -> None:
    kafka = Kafka(connection=args.connection) if args.connection else Kafka(args.brokers)
    departures = kafka.csv(args.input, Departure).group("hourly-delays").rate(args.rate)
    if args.bounded:
        departures = departures.end("latest")
    (
        env.read(departures)
        .id("departures")
        # Without a bound on its silence, one quiet partition would keep every hour open.
        .event_time(lambda it: it.scheduled, lag=timedelta(minutes=args.lag_minutes), idle_after=timedelta(minutes=1))
        .id("scheduled-time")
        .key_by(lambda departure: departure.origin)
        .window(Tumbling(timedelta(hours=1)))
        .aggregate(Delays)
        .id("hourly-delays")
        .map(message)
        .write(kafka.json(args.output).messages().exactly_once())
        .id("hourly")
    )

"""Notices when a device falls silent, looks up where it is, and keeps a table of outages."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from tidemill import Env, Files, KeyedContext, KeyedProcess, Postgres, Timer, ValueState, to_datetime


@dataclass
class Args:
    """Keeps the table `outages` up to date. examples/devices/data/schema.sql makes the tables"""

    database: str = field(metadata={"help": "the database's URL"})
    input: str = field(
        default="examples/devices/data/heartbeats.csv",
        metadata={"help": "a CSV file of heartbeats, in the order of their times"},
    )
    silence_minutes: int = field(default=15, metadata={"help": "a longer silence is an outage"})
    rate: float | None = field(default=None, metadata={"help": "the most heartbeats to read a second"})


@dataclass(slots=True)
class Heartbeat:
    at: datetime
    device: str


@dataclass(slots=True)
class Device:
    site: str


@dataclass(slots=True)
class Outage:
    device: str
    since: datetime
    until: datetime | None = None
    """Without one, the device is still silent."""
    site: str | None = None
    """Without one, the device is not registered."""


class Watchdog(KeyedProcess[str, Heartbeat, Outage]):
    def __init__(self, silence: timedelta) -> None:
        self.silence = silence
        self.last_heard = ValueState("last-heard", datetime)

    def on_record(self, heartbeat: Heartbeat, ctx: KeyedContext[str]) -> Iterator[Outage]:
        if (since := self.last_heard.get()) is not None:
            ctx.delete_timer(since + self.silence)
            if heartbeat.at > since + self.silence:
                yield Outage(ctx.key, since, until=heartbeat.at)
        self.last_heard.set(heartbeat.at)
        ctx.set_timer(heartbeat.at + self.silence)

    def on_timer(self, timer: Timer, ctx: KeyedContext[str]) -> Iterator[Outage]:
        yield Outage(ctx.key, to_datetime(timer.time) - self.silence)


def located(outage: Outage, device: Device | None) -> Outage:
    return replace(outage, site=device.site if device else None)


def main(env: Env, args: Args) -> None:
    database = Postgres(args.database)
    devices = database.query("SELECT site FROM devices WHERE id = $1", Device).cache(timedelta(minutes=5))
    (
        # One reader, since the order of a device's heartbeats matters.
        env.read(Files.csv(args.input, Heartbeat).rate(args.rate))
        .id("heartbeats")
        .parallelism(1)
        .event_time(lambda heartbeat: heartbeat.at)
        .key_by(lambda heartbeat: heartbeat.device)
        .process(Watchdog(timedelta(minutes=args.silence_minutes)))
        .id("watchdog")
        .lookup(devices, lambda outage: (outage.device,), located)
        .write(database.upsert("outages", key=["device", "since"]))
        .id("outages")
    )

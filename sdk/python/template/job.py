"""Counts each user's clicks by the minute."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tidemill import Env, Files, Print, Tumbling


@dataclass
class Args:
    """Reads a CSV file with the columns `at` and `user`, or else a few sample clicks."""

    input: str | None = None
    output: str | None = None


@dataclass
class Click:
    at: datetime
    user: str


@dataclass
class Clicks:
    user: str
    minute: datetime
    count: int


def samples() -> list[Click]:
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    return [Click(noon + timedelta(seconds=25 * n), user) for n, user in enumerate(["ada", "bob", "ada", "ada"])]


def main(env: Env, args: Args) -> None:
    clicks = env.read(Files.csv(args.input, Click)) if args.input else env.from_iter(samples())
    (
        clicks.id("clicks")
        .event_time(lambda click: click.at, lag=timedelta(seconds=10))
        .key_by(lambda click: click.user)
        .window(Tumbling(timedelta(minutes=1)))
        .count()
        .id("clicks-a-minute")
        .map(lambda window: Clicks(window.key, window.start_time, window.value))
        .write(Files.csv(args.output) if args.output else Print.csv())
        .id("counts")
    )

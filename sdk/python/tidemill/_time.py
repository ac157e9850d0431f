"""Times and durations. The engine counts both in milliseconds."""

from datetime import UTC, datetime, timedelta
from operator import index
from typing import TypeAlias

Time: TypeAlias = datetime | int
"""A moment: a `datetime` (UTC if it has no zone), or milliseconds since 1970."""
Duration: TypeAlias = timedelta | int
"""A length of time: a `timedelta`, or milliseconds."""

MIN = -(2**63)
MAX = 2**63 - 1
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EXACT_SECONDS = 2**32
"""Within this many seconds of 1970 a float holds every microsecond, and is the fastest way to a datetime."""
_MILLISECOND = timedelta(milliseconds=1)


def to_millis(time: Time) -> int:
    """The milliseconds since 1970, rounded down and held within 64 bits."""
    if isinstance(time, datetime):
        return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - EPOCH) // _MILLISECOND
    if not isinstance(time, int):
        raise TypeError(f"a time must be a datetime, or an int of milliseconds since 1970, not {time!r}")
    return max(MIN, min(MAX, index(time)))


def to_datetime(millis: int) -> datetime:
    """The moment that many milliseconds after 1970, in UTC."""
    if -EXACT_SECONDS < (seconds := millis / 1000) < EXACT_SECONDS:
        return datetime.fromtimestamp(seconds, UTC)
    return EPOCH + timedelta(milliseconds=millis)


def span(duration: Duration) -> int:
    """A duration in milliseconds."""
    if isinstance(duration, timedelta):
        if duration % _MILLISECOND:
            raise ValueError(f"{duration!r} is not a whole number of milliseconds")
        return duration // _MILLISECOND
    if not isinstance(duration, int):
        raise TypeError(f"a duration must be a timedelta, or an int of milliseconds, not {duration!r}")
    return max(MIN, min(MAX, duration))


def optional_span(duration: Duration | None) -> int | None:
    return None if duration is None else span(duration)

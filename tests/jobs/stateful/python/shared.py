from collections.abc import Iterable
from dataclasses import dataclass, field

from tidemill import Stream

LATER_THAN_ALL = 1_000_000_000


@dataclass
class Args:
    scenario: str
    count: int = 60
    splits: int = 1
    pause_at: int = LATER_THAN_ALL
    change: list[str] = field(default_factory=list)
    shape: str = ""
    ttl_in: str = ""
    millis: int = 3_600_000


def timed(numbers: Stream[int]) -> Stream[int]:
    return numbers.event_time(lambda number: number, lag=0)


def joined(items: Iterable[object]) -> str:
    return ",".join(str(item) for item in items if item is not None)

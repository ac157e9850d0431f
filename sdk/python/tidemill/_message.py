"""A whole Kafka message."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, TypeVar

from ._time import EPOCH

T_co = TypeVar("T_co", covariant=True)


@dataclass(init=False, slots=True)
class Message(Generic[T_co]):
    """What a Kafka connector reads or writes after `messages()`. A key or a header given as a `str` becomes UTF-8."""

    topic: str
    """Where it was read. A sink ignores this, the partition and the offset."""
    partition: int
    offset: int
    timestamp: datetime
    """The start of 1970 if it has none. A sink then gives it the time at which it is sent."""
    key: bytes | None
    """A sink chooses the partition by it, as Kafka's Java client does."""
    headers: list[tuple[str, bytes]]
    value: T_co | None
    """None for a tombstone."""

    def __init__(
        self,
        value: T_co | None,
        *,
        key: bytes | str | None = None,
        headers: Iterable[tuple[str, bytes | str]] | Mapping[str, bytes | str] = (),
        timestamp: datetime = EPOCH,
        topic: str = "",
        partition: int = -1,
        offset: int = -1,
    ) -> None:
        self.topic, self.partition, self.offset, self.timestamp, self.value = topic, partition, offset, timestamp, value
        self.key = key.encode() if isinstance(key, str) else key
        pairs = () if not headers else headers.items() if isinstance(headers, Mapping) else headers
        self.headers = [(name, each.encode() if isinstance(each, str) else each) for name, each in pairs]

    def header(self, name: str) -> bytes | None:
        """The value of its last header with this name."""
        return next((value for each, value in reversed(self.headers) if each == name), None)

"""Where a job starts: its settings and its sources."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Final, Generic, Self, TypeVar

from ._codecs.copies import IMMUTABLE
from ._codecs.shapes import ANY, describe, shape_of
from ._codecs.stored import Codec
from ._connectors import BadRecord, Readable
from ._plan import Edge, Job
from ._stream import Stream
from ._time import Duration

S = TypeVar("S")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@dataclass(frozen=True)
class Wait:
    """From `Source.next`: the split has nothing now, so ask again after this long."""

    duration: Duration


class End(Enum):
    """The type of `END`."""

    END = "end"


END: Final = End.END
"""From `Source.next`: the split has no more."""


class Source(ABC, Generic[S, T_co]):
    """A source written in the job. A split is a dataclass that says what to read and how far it has got."""

    rate: float | None = None
    """The most records a second, over all subtasks."""

    @abstractmethod
    def splits(self) -> Iterable[S]:
        """The splits at their first positions. The engine shares them among the subtasks."""

    @abstractmethod
    def next(self, split: S, /) -> T_co | Wait | End:
        """Returns the split's next record, and changes the split to stand after it."""


class Env:
    """The job that `main` describes."""

    def __init__(self) -> None:
        self._job = Job()
        self._jobs = [self._job]

    def name(self, name: str) -> Self:
        """By default, the package's name."""
        self._job.settings["name"] = name
        return self

    def parallelism(self, subtasks: int) -> Self:
        """For operators that state none."""
        self._job.settings["parallelism"] = subtasks
        return self

    def max_parallelism(self, subtasks: int) -> Self:
        """The number of key groups, which is as far as the job can be scaled."""
        self._job.settings["max-parallelism"] = subtasks
        return self

    def disable_chaining(self) -> Self:
        """Runs each operator in a task of its own."""
        self._job.settings["chaining"] = False
        return self

    def new_job(self, name: str) -> "Env":
        """Another job of the same package. A job without operators is left out."""
        other = Env().name(name)
        other._jobs = self._jobs
        self._jobs.append(other._job)
        return other

    def read(self, connector: Readable[T]) -> Stream[T]:
        """The records of files, Kafka or standard input."""
        if not isinstance(connector, Readable):
            raise TypeError("read takes a connector with the records' type, such as Files.csv(path, Row)")
        shape = shape_of(connector._hint, strict=True)
        options = {**connector._options, "type": describe(shape, read=True)}
        node = self._job.add("read", [], "source", options, "read", shapes=(shape, shape_of(BadRecord)))
        if connector._dead_letters:
            node.tags[connector._dead_letters.name] = 1
        return Stream(self._job, [Edge(node)], shape, node)

    def from_iter(self, items: Iterable[T]) -> Stream[T]:
        """These items, from one subtask. They must be the same each time that `main` runs."""
        node = self._job.add("from-iter", [], "job-source", {"splits": ["0"]}, "items", items=items)
        node.settings["parallelism"] = 1
        kinds = set(map(type, items[:1] if isinstance(items, range) else items)) if isinstance(items, Sequence) else ()
        return Stream(self._job, [Edge(node)], shape_of(*kinds) if len(kinds) == 1 else ANY, node)

    def source(self, source: Source[Any, T]) -> Stream[T]:
        """The records of a source written in the job."""
        splits = list(source.splits())
        for split in splits:
            if type(split) in IMMUTABLE or isinstance(split, tuple):
                raise TypeError(f"`next` could not move the split {split!r} on. Use a dataclass")
        codec = Codec(shape_of(type(splits[0])) if splits else ANY)
        options = {"splits": [codec.encode(split).decode() for split in splits], "rate": source.rate}
        node = self._job.add("source", [], "job-source", options, "source", source=source, codec=codec)
        return Stream(self._job, [Edge(node)], ANY, node)

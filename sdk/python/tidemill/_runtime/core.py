"""What all operators share. Records move through a chain a batch at a time, as parallel lists."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeAlias

from .._codecs import frames, wire
from .._codecs.copies import IMMUTABLE, snapshot
from .._functions import SideOutput
from .._plan import Node
from .._state import WholeState
from .._time import MAX, MIN
from . import host

WATERMARK, RECORD, MERGE, FIRE, FREE, LATE, ROWS, PAIR, ADVANCE, LOAD, SAVE, SWEEP, TYPED, POLL = range(14)
RESTORE, CHECKPOINT, COMMIT, END = range(14, 18)
SET_TIMER, DELETE_TIMER = 0, 1
VALUE, RELEASE, HIGHEST, AHEAD, SPLIT, REJECT, STATE, READY = range(6, 14)
METRIC = 15

Step: TypeAlias = tuple[int, int, int, int, int, int]
"""op, port, cell, value, key, time"""


class Input:
    """An input frame."""

    def __init__(self, frame: bytes) -> None:
        self.columns = columns = frames.read(frame, 19)
        self.now, self.local_until, self.local_domain = frames.numbers(columns[0], "q")[:3]
        self.ops = bytes(columns[2])
        self.ports = bytes(columns[3])
        self.keys = frames.Blobs(*columns[10:12])
        self.saved = frames.Blobs(*columns[12:14])

    def steps(self) -> Iterator[Step]:
        cells, values, keys = (frames.numbers(column, "I") for column in self.columns[4:7])
        return zip(self.ops, self.ports, cells, values, keys, frames.numbers(self.columns[7], "q"), strict=True)

    def records(self) -> list[Any]:
        return wire.decode(len(self.columns[8]) // 4, self.columns[9])

    def blobs(self) -> list[bytes]:
        return frames.blobs(*self.columns[8:10])

    def windows(self) -> Iterator[tuple[int, int]]:
        bounds = frames.numbers(self.columns[14], "q")
        return zip(bounds[::2], bounds[1::2], strict=True)


class Report:
    """The entries that have yet to be reported."""

    def __init__(self, most: int) -> None:
        self.numbers: list[int] = []
        """Each entry's op, port, cell and time. One without key or value, such as a timer, may be added directly."""
        self._blobs: list[tuple[int, bytes, bytes]] = []
        self._most = most
        self._size = 0

    def add(self, op: int, port: int = 0, cell: int = 0, time: int = 0, key: bytes = b"", value: bytes = b"") -> None:
        self._blobs.append((len(self.numbers) // 4, key, value))
        self.numbers += op, port, cell, time
        self._size += len(key) + len(value)
        if len(self._blobs) >= self._most or self._size >= frames.SEND_BYTES:
            self.send()

    def send(self) -> None:
        if not self.numbers:
            return
        ops, ports, cells, times = (self.numbers[column::4] for column in range(4))
        keys, values = [b""] * len(ops), [b""] * len(ops)
        for place, key, value in self._blobs:
            keys[place], values[place] = key, value
        for start in range(0, len(ops), self._most):
            cut = slice(start, start + self._most)
            numbers = bytes(ops[cut]), bytes(ports[cut]), frames.pack("I", cells[cut]), frames.pack("q", times[cut])
            host.report(frames.write(*numbers, *self._pack(keys[cut]), *self._pack(values[cut])))
        self.numbers.clear()
        self._blobs.clear()
        self._size = 0

    def _pack(self, blobs: list[bytes]) -> tuple[bytes, bytes]:
        return frames.pack_blobs(blobs) if self._size else (bytes(4 * len(blobs)), b"")


class Task:
    """What the operators of one chain share."""

    def __init__(self, document: dict[str, Any]) -> None:
        self.subtask: int = document["subtask"]
        self.parallelism: int = document["parallelism"]
        self.batch: int = document["batch-records"]
        self.report = Report(self.batch)
        self.now = 0
        self.moments: list[tuple[list[Any], list[int]]] = []
        """See `typed.Reader.moments`."""


class Clock:
    __slots__ = ("watermark",)

    def __init__(self) -> None:
        self.watermark = MIN


class Receiver(Protocol):
    index: int
    """The operator to blame for an exception."""
    only_encodes: bool

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        """Takes records, their timestamps, and the watermark from before each. There is at least one."""


class Outlet:
    """One output of an operator, and all that read it."""

    def __init__(self, batch: int) -> None:
        self.receivers: list[Receiver] = []
        self._pending: list[tuple[Any, int, int]] = []
        self._batch = batch

    def connect(self, receiver: Receiver) -> None:
        self.receivers.append(receiver)
        self.receivers.sort(key=lambda each: not each.only_encodes)

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        if not values:
            return
        for receiver in self.receivers:
            try:
                # One branch must not see what another does to a record.
                shared = receiver.only_encodes or receiver is self.receivers[-1]
                receiver.push(values if shared else [snapshot(value) for value in values], times, marks)
            except BaseException as error:
                host.fail(receiver.index, error)

    def add(self, value: Any, time: int, mark: int) -> None:
        """Takes a record that nothing else holds."""
        self._pending.append((value, time, mark))
        if len(self._pending) >= self._batch:
            self.flush()

    def add_copies(self, values: Iterable[Any], time: int, mark: int) -> None:
        """Takes what user code yields, and may yet change."""
        if type(values) is str:
            raise TypeError(f"the function returned {values!r}. It must yield its results, or return a list of them")
        pending = self._pending
        for value in values:
            pending.append((value if type(value) in IMMUTABLE else snapshot(value), time, mark))
            if len(pending) >= self._batch:
                self.flush()

    def flush(self) -> None:
        if self._pending:
            columns = tuple(zip(*self._pending, strict=True))
            self._pending.clear()
            self.push(*columns)


class Operator:
    only_encodes = False

    def __init__(self, node: Node, task: Task, clock: Clock) -> None:
        self.index = node.index
        self.task = task
        self.clock = clock
        self.outlets = [Outlet(task.batch) for _ in range(max(3, max(node.tags.values(), default=0) + 1))]
        self.out = self.outlets[0]
        self.tagged = {name: self.outlets[output] for name, output in node.tags.items()}
        self.whole_states: dict[int, WholeState] = {}
        self.records: list[Any] = []

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        raise NotImplementedError

    def start_frame(self, frame: Input) -> None:
        """Decodes what the steps of a frame will need, as the head of its chain."""
        self.records = frame.records()

    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        """Runs steps as the head of its chain."""
        records, mark = self.records, self.clock.watermark
        rows = []
        for op, port, _, value, _, time in steps:
            if op == RECORD:
                rows.append((records[value], time, mark, port))
            elif op == WATERMARK:
                mark = time
            else:
                raise unexpected(op)
        self.clock.watermark = mark
        if rows:
            self.receive(*zip(*rows, strict=True))

    def receive(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int], ports: Sequence[int]) -> None:
        self.push(values, times, marks)

    def flush(self) -> None:
        for outlet in self.outlets:
            outlet.flush()

    def finish_call(self) -> None:
        """Reports what is left to report."""

    def checkpoint(self, number: int) -> None:
        for place, state in self.whole_states.items():
            for element in state._elements():
                self.task.report.add(STATE, place, self.index, value=state._codec.encode(element))

    def commit(self, number: int) -> None:
        pass

    def end(self) -> None:
        pass


class Context:
    """The `Context` that user code is given."""

    def __init__(self, operator: Operator) -> None:
        self._task = operator.task
        self._tagged = operator.tagged
        self.subtask = operator.task.subtask
        self.parallelism = operator.task.parallelism
        self.watermark = MIN
        self.time = MIN
        self.mark = MIN
        """The watermark that emitted records carry, which trails `watermark` while timers fire."""

    @property
    def timestamp(self) -> int | None:
        return None if self.time == MIN else self.time

    @property
    def processing_time(self) -> int:
        return self._task.now

    def emit_to(self, tag: SideOutput[Any], record: Any) -> None:
        if (outlet := self._tagged.get(tag.name)) is not None:
            outlet.add(snapshot(record), self.time, self.mark)


def just_after(watermark: int) -> int:
    """The timestamp of what is emitted with no record or event-time timer in hand."""
    return MIN if watermark == MIN else min(MAX, watermark + 1)


def unexpected(op: int) -> Exception:
    return RuntimeError(f"the host sent step {op}, which this version of the Python SDK does not expect here")

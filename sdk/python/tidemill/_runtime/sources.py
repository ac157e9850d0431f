"""Operators that start a stream."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from .._codecs.copies import IMMUTABLE, snapshot
from .._codecs.shapes import Shape
from .._codecs.stored import Codec
from .._codecs.typed import Pick, Reader, RefusedError
from .._env import END, Source, Wait
from .._plan import Node
from .._time import MIN, span
from .core import POLL, REJECT, SPLIT, TYPED, WATERMARK, Clock, Input, Operator, Step, Task, unexpected

_MORE, _WAITING, _ENDED = range(3)


class _Source(Operator):
    def start_frame(self, frame: Input) -> None:
        pass

    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        for op, port, cell, value, _, time in steps:
            if op == WATERMARK:
                self.clock.watermark = time
            elif op == TYPED:
                self.read(frame, port, value)
            elif op == POLL:
                records, position, status, wait = self.poll(frame.saved[value], cell)
                self.send(0, records)
                self.task.report.add(SPLIT, status, len(records), wait, value=position)
            else:
                raise unexpected(op)

    def send(self, output: int, records: list[Any]) -> None:
        self.outlets[output].push(records, [MIN] * len(records), [self.clock.watermark] * len(records))

    def read(self, frame: Input, output: int, count: int) -> None:
        raise unexpected(TYPED)

    def poll(self, position: bytes, most: int) -> tuple[list[Any], bytes, int, int]:
        """Returns records, the new position, the split's status, and how long to wait."""
        raise unexpected(POLL)


class Read(_Source):
    def __init__(self, node: Node, task: Task, clock: Clock, shapes: tuple[Shape, Shape]) -> None:
        super().__init__(node, task, clock)
        self._shapes = shapes

    def read(self, frame: Input, output: int, count: int) -> None:
        if not count:
            return
        reader = Reader(frame.columns[18], count)
        pick = reader.read(self._shapes[output])
        try:
            records = pick(None)
            self.task.moments = reader.moments
        except (RefusedError, ValueError, ArithmeticError):
            records = self._one_by_one(pick, count)
        self.send(output, records)
        self.task.moments = []

    def _one_by_one(self, pick: Pick, count: int) -> list[Any]:
        records = []
        for place in range(count):
            try:
                records += pick([place])
            except (RefusedError, ValueError, ArithmeticError) as error:
                field, reason = (error.field, error.reason) if isinstance(error, RefusedError) else ("", str(error))
                self.task.report.add(REJECT, 0, place, 0, field.encode(), reason.encode(errors="backslashreplace"))
        return records


class Items(_Source):
    def __init__(self, node: Node, task: Task, clock: Clock, items: Iterable[Any]) -> None:
        super().__init__(node, task, clock)
        self._items = iter(items)
        self._taken = 0

    def poll(self, position: bytes, most: int) -> tuple[list[Any], bytes, int, int]:
        skipped = int(position) - self._taken
        items = islice(self._items, skipped, skipped + most)
        records = [item if type(item) in IMMUTABLE else snapshot(item) for item in items]
        self._taken += skipped + len(records)
        return records, b"%d" % self._taken, _ENDED if len(records) < most else _MORE, 0


class JobSource(_Source):
    def __init__(self, node: Node, task: Task, clock: Clock, source: Source[Any, Any], codec: Codec) -> None:
        super().__init__(node, task, clock)
        self._next = source.next
        self._codec = codec

    def poll(self, position: bytes, most: int) -> tuple[list[Any], bytes, int, int]:
        split = self._codec.decode(position)
        records, status, wait = [], _MORE, 0
        for _ in range(most):
            record = self._next(split)
            if record is END:
                status = _ENDED
                break
            if type(record) is Wait:
                status, wait = _WAITING, max(0, span(record.duration))
                break
            records.append(snapshot(record))
        return records, self._codec.encode(split), status, wait

"""Windows and joins. The host decides what belongs together and when it is due."""

from collections.abc import Callable, Generator, Iterable
from functools import cache
from typing import Any

from .._codecs import keys, stored
from .._codecs.copies import snapshot
from .._codecs.shapes import Shape
from .._codecs.stored import Codec
from .._codecs.wire import Partial
from .._plan import Node
from .._time import MIN
from .._windows import Aggregation, Window, Windowed
from . import host
from .core import (
    FIRE,
    FREE,
    LATE,
    LOAD,
    MERGE,
    PAIR,
    RECORD,
    ROWS,
    SAVE,
    VALUE,
    WATERMARK,
    Clock,
    Context,
    Input,
    Operator,
    Step,
    Task,
    unexpected,
)


class Aggregating(Operator):
    def __init__(
        self, node: Node, task: Task, clock: Clock, key: Shape, aggregation: Aggregation, codec: Codec
    ) -> None:
        super().__init__(node, task, clock)
        self._key = keys.decoder(key)
        self._aggregation = aggregation
        self._codec = codec
        self._cells: dict[int, Any] = {}
        # Overlapping windows are given the same row, which one aggregate might keep and then change.
        self._overlapping = not node.options["assigner"].keys() <= {"tumbling", "session", "end-of-input"}

    def start_frame(self, frame: Input) -> None:
        super().start_frame(frame)
        self._windows = frame.windows()

    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        records, cells, clock = self.records, self._cells, self.clock
        create, value_of, holding = self._aggregation.create, self._aggregation.value_of, self._aggregation.holding
        for op, port, cell, value, key, time in steps:
            if op == RECORD:
                row = records[value]
                if type(row) is Partial:
                    self._merge(cell, holding(row.value))
                else:
                    if (held := cells.get(cell)) is None:
                        held = cells[cell] = create()
                    held.add(row)
            elif op == WATERMARK:
                clock.watermark = time
            elif op == FIRE:
                result = value_of(cells.pop(cell) if port else cells[cell])
                if self._overlapping or not port:
                    result = snapshot(result)
                start, end = next(self._windows)
                self.out.add(Windowed(self._key(frame.keys[key]), start, end, result), time, clock.watermark)
            elif op == LATE:
                self._late(records[value], time)
            elif op == FREE:
                cells.pop(cell, None)
            elif op == MERGE:
                if value in cells:
                    self._merge(cell, cells.pop(value))
            elif op == LOAD:
                cells[cell] = holding(self._codec.decode(frame.saved[value]))
            elif op == SAVE:
                if cell in cells:
                    held = cells.pop(cell) if port else cells[cell]
                    self.task.report.add(VALUE, 0, cell, MIN, value=self._codec.encode(value_of(held)))
            else:
                raise unexpected(op)

    def _merge(self, cell: int, later: Any) -> None:
        if (held := self._cells.setdefault(cell, later)) is not later:
            held.merge(later)

    def _late(self, row: Any, time: int) -> None:
        if type(row) is Partial:
            raise RuntimeError("rows that were combined before the shuffle came too late for their window")
        self.outlets[1].add(row, time, self.clock.watermark)


class _Buffering(Operator):
    """An operator whose rows the host keeps, in their stored form."""

    def __init__(
        self, node: Node, task: Task, clock: Clock, key: Shape, function: Callable[..., Any], codecs: list[Codec]
    ) -> None:
        super().__init__(node, task, clock)
        self.key = keys.decoder(key)
        self.function = function
        self.readers = [codec.from_json for codec in codecs]
        self.ctx = Context(self)

    def start_frame(self, frame: Input) -> None:
        self.records = stored.parse_all(frame.blobs())
        self.windows = frame.windows()

    def other_step(self, op: int, port: int, value: int, time: int) -> None:
        if op == WATERMARK:
            self.clock.watermark = time
        elif op == LATE:
            self.outlets[1 + port].add(self.readers[port](self.records[value]), time, self.clock.watermark)
        else:
            raise unexpected(op)


class AllRows(_Buffering):
    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        ctx = self.ctx
        for op, port, count, value, key, time in steps:
            if op != ROWS:
                self.other_step(op, port, value, time)
                continue
            ctx.time = time
            ctx.watermark = ctx.mark = self.clock.watermark
            rows = self._rows(self.records[value : value + count], more=port == 1)
            results = self.function(self.key(frame.keys[key]), Window(*next(self.windows)), rows, ctx)
            if results is not None:
                self.out.add_copies(results, time, ctx.mark)
            rows.close()

    def _rows(self, page: list[Any], *, more: bool) -> Generator[Any, None, None]:
        read = self.readers[0]
        while True:
            for row in page:
                yield read(row)
            if not more:
                return
            blobs, more = host.more_rows()
            page = stored.parse_all(blobs)


class Join(_Buffering):
    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        read_left, read_right = (cache(lambda place, read=read: read(self.records[place])) for read in self.readers)
        for op, port, left, right, _, time in steps:
            if op == PAIR:
                # A row can be in several pairs, so each call gets copies that it is free to change.
                joined = self.function(snapshot(read_left(left)), snapshot(read_right(right)))
                self.out.add(joined, time, self.clock.watermark)
            else:
                self.other_step(op, port, right, time)

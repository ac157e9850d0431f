"""Keyed functions, with their states and timers."""

from collections.abc import Callable, Iterable, Iterator
from heapq import heapify, heappop, heappush
from operator import index
from typing import Any

from .._codecs import frames, keys
from .._codecs.shapes import Shape
from .._functions import Timer
from .._plan import Node
from .._state import State, Ttl, ValueState, WholeState
from .._time import MAX, MIN, Time, to_millis
from . import host
from .core import (
    ADVANCE,
    DELETE_TIMER,
    LOAD,
    READY,
    RECORD,
    RELEASE,
    SAVE,
    SET_TIMER,
    SWEEP,
    VALUE,
    WATERMARK,
    Clock,
    Context,
    Input,
    Operator,
    Step,
    Task,
    just_after,
    unexpected,
)

# Many scans want only an entry or two, so pages start small.
_FIRST_PAGE, _LARGEST_PAGE = 8, 1024
_NO_BROADCAST = -1
# Timers that set timers can make any number of entries in one call.
_MOST_UNREPORTED = 1 << 16


class _NoKey:
    """Stands for the cell when there is none, so that keyed state needs no check of its own."""

    def __index__(self) -> int:
        raise RuntimeError("there is no key here. Use keyed state and timers in on_record and on_timer")

    __hash__ = __index__


_NO_KEY: Any = _NoKey()


class KeyedContext(Context):
    """The context of user code, and the scope of its states."""

    def __init__(self, operator: Operator, key: Shape) -> None:
        super().__init__(operator)
        self.cell: int = _NO_KEY
        self.key_place = 0
        self._decode_key = keys.decoder(key)
        self._report = operator.task.report
        self._reported = self._report.numbers

    def start_frame(self, frame: Input) -> None:
        self._keys = frame.keys
        self._until, self._domain = frame.local_until, frame.local_domain
        cells, places = (frames.numbers(column, "I") for column in frame.columns[15:17])
        self.lent = cells
        # A deleted timer leaves `timers` at once, and `queue` when it comes to the top.
        self.queue: list[tuple[int, int]] = list(zip(frames.numbers(frame.columns[17], "q"), cells, strict=True))
        self.timers: dict[tuple[int, int], int] = dict(zip(self.queue, places, strict=True))
        heapify(self.queue)

    def return_timers(self) -> None:
        for time, cell in self.timers:
            self._reported += SET_TIMER, self._domain, cell, time

    @property
    def key(self) -> Any:
        index(self.cell)
        return self._decode_key(self._keys[self.key_place])

    def set_timer(self, time: Time, *, processing: bool = False) -> None:
        if type(time) is not int or not MIN <= time <= MAX:
            time = to_millis(time)
        if processing != self._domain:
            self._reported += SET_TIMER, processing, self.cell, time
        elif (timer := (time, self.cell)) not in self.timers:
            if time <= self._until:
                self.timers[timer] = self.key_place
                heappush(self.queue, timer)
            else:
                self._reported += SET_TIMER, processing, self.cell, time

    def delete_timer(self, time: Time, *, processing: bool = False) -> None:
        if type(time) is not int or not MIN <= time <= MAX:
            time = to_millis(time)
        if processing != self._domain or self.timers.pop((time, self.cell), None) is None:
            self._reported += DELETE_TIMER, processing, self.cell, time

    def ready(self) -> None:
        self.check_broadcasting()
        self._report.add(READY)

    def check_broadcasting(self) -> None:
        if self.cell is not _NO_KEY:
            raise RuntimeError("only on_broadcast may change a broadcast state or call ready")

    def read_time(self, ttl: Ttl | None) -> int:
        if ttl is None:
            return MIN
        return self._task.now if ttl.processing else self.watermark

    def write_time(self, ttl: Ttl | None) -> int:
        if ttl is None:
            return MIN
        return self._task.now if ttl.processing else max(self.watermark, self.time)

    def change(self, op: int, state: int, ttl: Ttl | None, key: bytes = b"", value: bytes = b"") -> None:
        self._report.add(op, state, index(self.cell), self.write_time(ttl), key, value)

    def get(self, state: int, ttl: Ttl | None, key: bytes) -> bytes | None:
        self._report.send()
        return host.get(index(self.cell), state, key, self.read_time(ttl))

    def scan(
        self, state: int, ttl: Ttl | None, least: bytes = b"", bound: bytes = b"", reverse: bool = False
    ) -> Iterator[tuple[bytes, bytes]]:
        cell, now = index(self.cell), self.read_time(ttl)
        limit, more = _FIRST_PAGE, True
        while more:
            if self.cell != cell:
                raise RuntimeError("a state's iterator was kept beyond the call that made it. Make a list of it")
            self._report.send()
            found, values, more = host.scan(cell, state, frames.write(least, bound), reverse, limit, now)
            yield from zip(found, values, strict=True)
            if not found:
                return
            least, bound = (least, found[-1]) if reverse else (found[-1] + b"\0", bound)
            limit = min(4 * limit, _LARGEST_PAGE)


class Process(Operator):
    def __init__(
        self,
        node: Node,
        task: Task,
        clock: Clock,
        key: Shape,
        handlers: list[Callable[[Any, Any], Any]],
        on_timer: Callable[[Timer, Any], Any],
        states: list[State],
    ) -> None:
        super().__init__(node, task, clock)
        self._handlers = handlers
        self._on_timer = on_timer
        self._broadcast_port = 1 if node.inputs[-1].partitioning == "broadcast" else _NO_BROADCAST
        self._ctx = KeyedContext(self, key)
        self._values = {state._place: state for state in states if isinstance(state, ValueState)}
        self.whole_states = {state._place: state for state in states if isinstance(state, WholeState)}
        for state in states:
            state._scope = self._ctx

    def start_frame(self, frame: Input) -> None:
        super().start_frame(frame)
        self._ctx.start_frame(frame)
        self._named = set(self._ctx.lent)

    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        ctx, records, handlers, add = self._ctx, self.records, self._handlers, self.out.add_copies
        queue, named, broadcast_port = ctx.queue, self._named, self._broadcast_port
        for op, port, cell, value, key, time in steps:
            if op == RECORD:
                if port == broadcast_port:
                    ctx.cell = _NO_KEY
                else:
                    ctx.cell = cell
                    ctx.key_place = key
                    named.add(cell)
                ctx.time = time
                if (results := handlers[port](records[value], ctx)) is not None:
                    add(results, time, ctx.mark)
            elif op == ADVANCE:
                if port != 2:
                    ctx.watermark = time
                if queue and queue[0][0] <= time:
                    self._fire(time, processing=port == 2)
                if port == 0:
                    ctx.mark = time
            elif op == WATERMARK:
                ctx.watermark = ctx.mark = time
            elif op == LOAD:
                self._values[port]._load(cell, frame.saved[value], time)
            elif op == SAVE:
                self._save(cell, then_empty=port == 1)
            elif op == SWEEP:
                named.add(cell)
                for state in self._values.values():
                    state._expire(cell)
            else:
                raise unexpected(op)
        self.clock.watermark = ctx.mark

    def _fire(self, until: int, *, processing: bool) -> None:
        ctx, on_timer, add, new = self._ctx, self._on_timer, self.out.add_copies, tuple.__new__
        queue, timers, reported = ctx.queue, ctx.timers, self.task.report.numbers
        while queue and queue[0][0] <= until:
            timer = heappop(queue)
            if (key_place := timers.pop(timer, None)) is not None:
                time, ctx.cell = timer
                ctx.key_place = key_place
                ctx.time = just_after(ctx.watermark) if processing else time
                if (results := on_timer(new(Timer, (time, processing)), ctx)) is not None:
                    add(results, ctx.time, ctx.mark)
                if len(reported) > _MOST_UNREPORTED:
                    self.task.report.send()

    def _save(self, cell: int, *, then_empty: bool) -> None:
        for place, state in self._values.items():
            if cell in state._values:
                saved, written = state._save(cell)
                self.task.report.add(VALUE, place, cell, written, value=saved)
                if then_empty:
                    state._drop(cell)
        if then_empty:
            self._named.discard(cell)

    def finish_call(self) -> None:
        self._ctx.return_timers()
        empty = self._named
        for state in self._values.values():
            empty = empty.difference(state._values)
        for cell in empty:
            self.task.report.numbers += RELEASE, 0, cell, 0

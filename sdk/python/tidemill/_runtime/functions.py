"""Operators without keys.

User functions are called from comprehensions and never from `map`, which would take their StopIteration for the end.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any

from .._functions import Function
from .._plan import Node
from .._state import WholeState
from .._time import MAX, MIN, to_millis
from .core import AHEAD, HIGHEST, Clock, Context, Operator, Task, just_after


class _Calling(Operator):
    def __init__(self, node: Node, task: Task, clock: Clock, function: Callable[[Any], Any]) -> None:
        super().__init__(node, task, clock)
        self.function = function

    def results(self, values: Sequence[Any]) -> list[Any]:
        function = self.function
        return [function(value) for value in values]

    def push_some(self, kept: list[bool], *columns: Sequence[Any]) -> None:
        self.out.push(*(columns if all(kept) else [list(compress(column, kept)) for column in columns]))


class Map(_Calling):
    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        self.out.push(self.results(values), times, marks)


class Filter(_Calling):
    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        self.push_some(self.results(values), values, times, marks)


class FilterMap(_Calling):
    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        results = self.results(values)
        self.push_some([result is not None for result in results], results, times, marks)


class FlatMap(_Calling):
    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        function, add = self.function, self.out.add_copies
        for value, time, mark in zip(values, times, marks, strict=True):
            results = function(value)
            add(iter(results), time, mark)


class CoMap(Operator):
    def __init__(self, node: Node, task: Task, clock: Clock, functions: Sequence[Callable[[Any], Any]]) -> None:
        super().__init__(node, task, clock)
        self.functions = functions

    def receive(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int], ports: Sequence[int]) -> None:
        self.out.push([self.functions[port](value) for port, value in zip(ports, values, strict=True)], times, marks)


class Apply(Operator):
    def __init__(
        self, node: Node, task: Task, clock: Clock, function: Function[Any, Any], states: list[WholeState]
    ) -> None:
        super().__init__(node, task, clock)
        self.function = function
        self.whole_states = dict(enumerate(states))
        self.ctx = Context(self)

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        on_record, ctx, add = self.function.on_record, self.ctx, self.out.add_copies
        for value, time, mark in zip(values, times, marks, strict=True):
            ctx.time = time
            ctx.watermark = ctx.mark = mark
            if (results := on_record(value, ctx)) is not None:
                add(results, time, mark)

    def _between_records(self, call: Callable[[Context], Iterable[Any] | None]) -> None:
        ctx = self.ctx
        ctx.watermark = ctx.mark = self.clock.watermark
        ctx.time = just_after(ctx.watermark)
        if (results := call(ctx)) is not None:
            self.out.add_copies(results, ctx.time, ctx.mark)

    def checkpoint(self, number: int) -> None:
        self._between_records(lambda ctx: self.function.on_checkpoint(number, ctx))
        super().checkpoint(number)

    def commit(self, number: int) -> None:
        self.function.on_commit(number)

    def end(self) -> None:
        self._between_records(self.function.on_end)


class EventTime(_Calling):
    def __init__(self, node: Node, task: Task, clock: Clock, function: Callable[[Any], Any]) -> None:
        super().__init__(node, task, clock, function)
        self.own_clock = Clock()
        self._behind = node.options["lag"] + 1

    def start_call(self, place: int, watermark: int, highest: int, cap: int, limit: int) -> None:
        self._place, self._cap, self._limit = place, cap, limit
        self.own_clock.watermark = watermark
        self._highest = self._highest_before = highest
        self._ahead = 0

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        times = self._millis(self.results(values))
        clock, highest, cap, limit, behind = (
            self.own_clock.watermark,
            self._highest,
            self._cap,
            self._limit,
            self._behind,
        )
        # A `limit` below `highest` is rare, and then every record takes the slow branch.
        usual = min(highest, limit)
        marks = []
        for time in times:
            marks.append(clock)
            if time > usual:
                if time > limit:
                    self._ahead += 1
                else:
                    highest = usual = time
                    if (candidate := time - behind) > clock:
                        clock = candidate if candidate < cap else max(clock, cap)
        self.own_clock.watermark, self._highest = clock, highest
        self.out.push(values, times, marks)

    def _millis(self, moments: list[Any]) -> list[int]:
        for column, micros in self.task.moments:
            # Usually these are the very objects that the source made, whose numbers are known.
            if column and moments[0] is column[0] and moments == column:
                return [each // 1000 for each in micros]
        if {type(moment) for moment in moments} == {int} and min(moments) >= MIN and max(moments) <= MAX:
            return moments
        return [to_millis(moment) for moment in moments]

    def finish_call(self) -> None:
        if self._highest != self._highest_before:
            self.task.report.add(HIGHEST, 0, self._place, self._highest)
        if self._ahead:
            self.task.report.add(AHEAD, 0, self._place, self._ahead)

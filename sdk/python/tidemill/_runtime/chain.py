"""Joins up a task's operators, and runs each input frame through them."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

from .._codecs import frames
from .._metrics import take_changes
from .._plan import Job
from . import functions, host, lookup, process, sources, windows
from .core import CHECKPOINT, COMMIT, END, METRIC, RESTORE, Clock, Input, Operator, Step, Task, unexpected
from .outputs import Combiner, Output

_RUNNERS: dict[str, Callable[..., Operator]] = {
    "read": sources.Read,
    "items": sources.Items,
    "source": sources.JobSource,
    "map": functions.Map,
    "filter": functions.Filter,
    "filter-map": functions.FilterMap,
    "flat-map": functions.FlatMap,
    "co-map": functions.CoMap,
    "function": functions.Apply,
    "event-time": functions.EventTime,
    "lookup": lookup.Answered,
    "process": process.Process,
    "aggregate": windows.Aggregating,
    "rows": windows.AllRows,
    "join": windows.Join,
}


class Chain:
    def __init__(self, job: Job, document: dict[str, Any]) -> None:
        self._task = task = Task(document)
        self._operators: dict[int, Operator] = {}
        self._combiners: list[Combiner] = []
        clocks: dict[int, Clock] = {}
        head, *rest = document["operators"]
        for node in (job.nodes[index] for index in (head, *sorted(rest))):
            if node.kind == "sink":
                continue
            clock = clocks[node.inputs[0].origin.index] if clocks else Clock()
            self._operators[node.index] = operator = _RUNNERS[node.runner](node, task, clock, **node.parts)
            clocks[node.index] = operator.own_clock if isinstance(operator, functions.EventTime) else clock
            if node.index != head:
                self._operators[node.inputs[0].origin.index].outlets[node.inputs[0].output].connect(operator)
        for place, entry in enumerate(document["outputs"]):
            target = job.nodes[entry["operator"]]
            edge = target.inputs[entry["input"]]
            output: Output | Combiner = Output(place, target, edge, task)
            if entry.get("combine") and isinstance(output, Output):
                output = Combiner(output, target, clocks[edge.origin.index], entry, document["combiner-entries"])
                self._combiners.append(output)
            self._operators[edge.origin.index].outlets[edge.output].connect(output)
        self._clocks: list[Any] = [self._operators[index] for index in document["clocks"]]

    def process(self, head: int, data: bytes) -> None:
        frame = Input(data)
        self._task.now = frame.now
        numbers = frames.numbers(frame.columns[1], "q")
        for place, event_time in enumerate(self._clocks):
            event_time.start_call(place, *numbers[4 * place : 4 * place + 4])
        operator = self._operators[head]
        operator.start_frame(frame)
        if max(frame.ops, default=0) < RESTORE:
            operator.run(frame, frame.steps())
        else:
            for for_whole_chain, steps in groupby(frame.steps(), lambda step: step[0] >= RESTORE):
                if for_whole_chain:
                    for step in steps:
                        self._whole_chain(frame, step)
                else:
                    operator.run(frame, steps)
        self._each(lambda each: each.finish_call())
        self._each_combiner(Combiner.send_due)
        for kind, packed, name in take_changes():
            self._task.report.add(METRIC, kind, key=packed, value=name)
        self._task.report.send()

    def _whole_chain(self, frame: Input, step: Step) -> None:
        op, port, cell, value, _, time = step
        if op == RESTORE:
            try:
                state = self._operators[cell].whole_states[port]
                state._restore(state._codec.decode(frame.saved[value]))
            except BaseException as error:
                host.fail(cell, error)
        elif op == CHECKPOINT:
            self._each(lambda each: each.checkpoint(time))
            self._each_combiner(Combiner.send_all)
        elif op == COMMIT:
            self._each(lambda each: each.commit(time))
        elif op == END:
            self._each(lambda each: each.end())
            self._each_combiner(Combiner.send_all)
        else:
            raise unexpected(op)

    def _each(self, action: Callable[[Operator], None]) -> None:
        """Acts on each operator once all that those upstream have emitted has reached it."""
        for operator in self._operators.values():
            try:
                action(operator)
                operator.flush()
            except BaseException as error:
                host.fail(operator.index, error)

    def _each_combiner(self, action: Callable[[Combiner], None]) -> None:
        for combiner in self._combiners:
            try:
                action(combiner)
            except BaseException as error:
                host.fail(combiner.index, error)

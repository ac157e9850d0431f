"""Both ends of a lookup: the request that leaves with a record, and the answer that comes back with it."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._codecs import text, wire
from .._codecs.shapes import Shape
from .._codecs.typed import Pick, Reader, RefusedError
from .._lookup import Failure
from .._plan import Node
from .core import RECORD, TYPED, WATERMARK, Clock, Input, Operator, Step, Task, unexpected

_FOUND, _NOTHING = range(2)
_dumps = text.dumper(ascii_only=True)


def with_requests(node: Node) -> Callable[[Sequence[Any]], list[bytes]]:
    """Encodes the records that are sent to a lookup."""
    request, encode = node.parts["request"]

    def line(record: Any) -> bytes:
        made = request(record)
        return b"\n" if made is None else _dumps(encode(made)).encode() + b"\n"

    return lambda records: [line(record) + blob for record, blob in zip(records, wire.encode(records), strict=True)]


class Answered(Operator):
    def __init__(
        self,
        node: Node,
        task: Task,
        clock: Clock,
        shape: Shape,
        request: object,
        combine: Callable[[Any, Any], Any],
        on_failure: Callable[[Any, Failure], Any] | None,
    ) -> None:
        super().__init__(node, task, clock)
        self._shape = shape
        self._combine = combine
        self._on_failure = on_failure

    def run(self, frame: Input, steps: Iterable[Step]) -> None:
        answers: list[Any] = []
        results, times, marks = [], [], []
        for op, port, cell, value, key, time in steps:
            if op == WATERMARK:
                self.clock.watermark = time
            elif op == TYPED:
                answers = self._read(frame, value)
            elif op == RECORD:
                answer = answers[cell] if port == _FOUND else None
                if port > _NOTHING:
                    said = json.loads(frame.keys[key])
                    answer = _Failed(Failure(said["kind"], said["code"], said["message"]))
                results.append(self._result(self.records[value], answer))
                times.append(time)
                marks.append(self.clock.watermark)
            else:
                raise unexpected(op)
        self.out.push(results, times, marks)

    def _result(self, record: Any, answer: Any) -> Any:
        if type(answer) is not _Failed:
            return self._combine(record, answer)
        if self._on_failure is None:
            raise RuntimeError(f"{answer.failure.message}. Give the lookup on_failure to go on without an answer")
        return self._on_failure(record, answer.failure)

    def _read(self, frame: Input, count: int) -> list[Any]:
        if not count:
            return []
        pick = Reader(frame.columns[18], count).read(self._shape)
        try:
            return pick(None)
        except (RefusedError, ValueError, ArithmeticError):
            return [_one(pick, place) for place in range(count)]


class _Failed:
    """Tells a failure from an answer, whatever type that has."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def _one(pick: Pick, place: int) -> Any:
    try:
        return pick([place])[0]
    except (RefusedError, ValueError, ArithmeticError) as error:
        field, reason = (error.field, error.reason) if isinstance(error, RefusedError) else ("", str(error))
        problem = f"field {field}: {reason}" if field else reason
        return _Failed(Failure("bad-answer", None, f"the answer does not fit the job's type: {problem}"))

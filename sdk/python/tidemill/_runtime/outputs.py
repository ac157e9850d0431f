"""Edges that leave the chain."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from .._codecs import frames, keys, text, wire
from .._plan import Edge, Node
from .._time import MAX, MIN
from .._windows import Aggregation
from . import host, lookup
from .core import Clock, Task


class Output:
    only_encodes = True

    def __init__(self, place: int, target: Node, edge: Edge, task: Task) -> None:
        self.index = target.index
        self.batch = task.batch
        self._place = place
        self._key = edge.key if edge.partitioning == "hash" else None
        self._encode_keys = keys.encoder(edge.key_shape)
        self._to_sink = target.kind == "sink"
        self._encode: Callable[[Sequence[Any]], list[bytes]] = text.encode if self._to_sink else wire.encode
        if self._to_sink and "type" in target.options:
            self._encode = lambda values: text.encode(values, typed=True)
        self._check: Callable[[Sequence[Any]], None] | None = target.parts.get("check")
        if target.kind == "lookup":
            self._encode = lookup.with_requests(target)
        if "codecs" in target.parts:
            self._encode = target.parts["codecs"][edge.port].encode_all

    def keys_of(self, values: Sequence[Any]) -> list[bytes]:
        key = self._key
        return [] if key is None else self._encode_keys([key(value) for value in values])

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        self.send(values, times, marks, self.keys_of(values))

    def send(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int], keys: Sequence[bytes]) -> None:
        if self._check:
            self._check(values)
        blobs = self._encode(values)
        for cut in frames.cuts(self.batch, keys, blobs):
            stamps = _times(times[cut]), b"" if self._to_sink else _times(marks[cut])
            keyed = frames.pack_blobs(keys[cut]) if keys else ()
            host.emit(self._place, frames.write(*frames.pack_blobs(blobs[cut]), *stamps, *keyed))


def _times(times: Sequence[int]) -> bytes:
    return b"" if times[-1] == MIN and times.count(MIN) == len(times) else frames.pack("q", times)


@dataclass(slots=True)
class _Window:
    last: int
    """Its last millisecond."""
    time: int
    """The timestamp of one of its rows."""
    partials: dict[bytes, Any]


class Combiner:
    """Adds rows to partial aggregates by window and key, and sends those in their place."""

    only_encodes = False

    def __init__(self, output: Output, target: Node, clock: Clock, entry: dict[str, Any], most: int) -> None:
        self.index = target.index
        self._output = output
        self._aggregation: Aggregation = target.parts["aggregation"]
        # A size of 0 stands for the one window that ends with the input.
        tumbling = target.options["assigner"].get("tumbling", {"size": 0, "offset": 0})
        self._size, self._offset = tumbling["size"], tumbling["offset"]
        self._clock = clock
        self._floor = MIN if entry.get("floor") is None else entry["floor"]
        self._most = most
        self._entries = 0
        self._windows: dict[int, _Window] = {}
        self._order: list[int] = []
        self._ready: list[tuple[Any, int, int, bytes]] = []

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        create, windows, size, offset = self._aggregation.create, self._windows, self._size, self._offset
        if not size:
            numbers = [0] * len(times)
        elif offset:
            numbers = [(time - offset) // size for time in times]
        else:
            numbers = [time // size for time in times]
        keys = self._output.keys_of(values)
        for value, time, mark, key, number in zip(values, times, marks, keys, numbers, strict=True):
            window = windows[number] if number in windows else self._open(number, time, mark)
            if window is None or window.last <= mark:
                self._release(mark, mark)
                self._ready.append((value, time, mark, key))
            elif key in window.partials:
                window.partials[key].add(value)
            else:
                window.partials[key] = partial = create()
                partial.add(value)
                self._entries += 1
                if self._entries >= self._most:
                    self._release(MAX, mark)
        self._send()

    def _open(self, number: int, time: int, mark: int) -> _Window | None:
        """Starts on a row's window, unless its rows must go as they are."""
        first = number * self._size + self._offset
        last = first + self._size - 1 if self._size else MAX - 1
        # The host is left to deal with windows that the ends of time cut short.
        if last <= mark or last <= self._floor or (self._size and (first <= MIN or last >= MAX - 1)):
            return None
        window = self._windows[number] = _Window(last, time, {})
        heappush(self._order, number)
        return window

    def _release(self, until: int, mark: int) -> None:
        value_of = self._aggregation.value_of
        while self._order and self._windows[self._order[0]].last <= until:
            window = self._windows.pop(heappop(self._order))
            self._entries -= len(window.partials)
            before = min(mark, window.last - 1)
            for key, partial in window.partials.items():
                self._ready.append((wire.Partial(value_of(partial)), window.time, before, key))
                if len(self._ready) >= self._output.batch:
                    self._send()

    def _send(self) -> None:
        if self._ready:
            self._output.send(*zip(*self._ready, strict=True))
            self._ready.clear()

    def send_due(self) -> None:
        self._release(self._clock.watermark, self._clock.watermark)
        self._send()

    def send_all(self) -> None:
        self._release(MAX, self._clock.watermark)
        self._send()

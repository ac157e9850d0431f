"""Edges that leave the chain."""

from collections.abc import Callable, Sequence
from heapq import heappop, heappush
from typing import Any

from .._codecs import frames, keys, text, wire
from .._plan import Edge, Node
from .._time import MAX, MIN
from .._windows import Aggregation
from . import host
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
        if "codecs" in target.parts:
            self._encode = target.parts["codecs"][edge.port].encode_all

    def keys_of(self, values: Sequence[Any]) -> list[bytes]:
        key = self._key
        return [] if key is None else self._encode_keys([key(value) for value in values])

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        self.send(values, times, marks, self.keys_of(values))

    def send(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int], keys: Sequence[bytes]) -> None:
        blobs = self._encode(values)
        for cut in frames.cuts(self.batch, keys, blobs):
            stamps = _times(times[cut]), b"" if self._to_sink else _times(marks[cut])
            keyed = frames.pack_blobs(keys[cut]) if keys else ()
            host.emit(self._place, frames.write(*frames.pack_blobs(blobs[cut]), *stamps, *keyed))


def _times(times: Sequence[int]) -> bytes:
    return b"" if times[-1] == MIN and times.count(MIN) == len(times) else frames.pack("q", times)


class Combiner:
    """Adds rows to partial aggregates by window and key, and sends those in their place."""

    only_encodes = False

    def __init__(self, output: Output, target: Node, clock: Clock, entry: dict[str, Any], most: int) -> None:
        self.index = target.index
        self._output = output
        self._aggregation: Aggregation = target.parts["aggregation"]
        self._tumbling = target.options["assigner"].get("tumbling")
        self._clock = clock
        self._floor = MIN if entry.get("floor") is None else entry["floor"]
        self._most = most
        self._entries = 0
        # Windows go by their last millisecond. Each has the timestamp of one of its rows, and a partial for each key.
        self._windows: dict[int, tuple[int, dict[bytes, Any]]] = {}
        self._order: list[int] = []
        self._ready: list[tuple[Any, int, int, bytes]] = []

    def push(self, values: Sequence[Any], times: Sequence[int], marks: Sequence[int]) -> None:
        create = self._aggregation.create
        first, last = 0, -1
        partials: dict[bytes, Any] | None = None
        for value, time, mark, key in zip(values, times, marks, self._output.keys_of(values), strict=True):
            if not first <= time <= last:
                first, last, partials = self._window(time, mark)
            if partials is None or last <= mark:
                self._release(mark, mark)
                self._ready.append((value, time, mark, key))
            elif (partial := partials.get(key)) is not None:
                partial.add(value)
            else:
                partials[key] = partial = create()
                partial.add(value)
                self._entries += 1
                if self._entries >= self._most:
                    self._release(MAX, mark)
                    first, last = 0, -1
        self._send()

    def _window(self, time: int, mark: int) -> tuple[int, int, dict[bytes, Any] | None]:
        """The first and last times of the row's window, and its partials unless its rows must go as they are."""
        if self._tumbling is None:
            first, last = MIN, MAX - 1
        else:
            first = time - (time - self._tumbling["offset"]) % self._tumbling["size"]
            last = first + self._tumbling["size"] - 1
        if (window := self._windows.get(last)) is None:
            # The host is left to deal with windows that the ends of time cut short.
            if last <= mark or last <= self._floor or (self._tumbling and (first <= MIN or last >= MAX - 1)):
                return first, last, None
            window = self._windows[last] = time, {}
            heappush(self._order, last)
        return first, last, window[1]

    def _release(self, until: int, mark: int) -> None:
        value_of = self._aggregation.value_of
        while self._order and self._order[0] <= until:
            last = heappop(self._order)
            time, partials = self._windows.pop(last)
            self._entries -= len(partials)
            before = min(mark, last - 1)
            for key, partial in partials.items():
                self._ready.append((wire.Partial(value_of(partial)), time, before, key))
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

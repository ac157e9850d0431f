"""Frames and their columns."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any, Literal

SEND_BYTES = 256 * 1024
_PADDING = bytes(7)


def read(frame: bytes | memoryview, wanted: int = 0) -> list[memoryview]:
    """The frame's columns, with empty ones added up to `wanted`."""
    view = memoryview(frame)
    (count,) = struct.unpack_from("<I", view)
    end = 4 + 4 * count
    columns = []
    for length in struct.unpack_from(f"<{count}I", view, 4):
        start = end + -end % 8
        end = start + length
        columns.append(view[start:end])
    return columns + [view[:0]] * (wanted - count)


def write(*columns: bytes) -> bytes:
    header = struct.pack(f"<{len(columns) + 1}I", len(columns), *map(len, columns))
    parts: list[bytes] = []
    for column in (header, *columns):
        parts += column, _PADDING[: -len(column) % 8]
    return b"".join(parts)


def numbers(column: memoryview, code: Literal["B", "I", "q", "Q", "d", "?"]) -> list[Any]:
    return column.cast(code).tolist()


def pack(code: str, values: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(values)}{code}", *values)


def blobs(ends: memoryview, data: memoryview) -> list[bytes]:
    whole, start = bytes(data), 0
    return [whole[start : (start := end)] for end in numbers(ends, "I")]


def texts(ends: memoryview, data: memoryview) -> list[str]:
    whole, start = str(data, "utf-8"), 0
    if not whole.isascii():
        return list(map(bytes.decode, blobs(ends, data)))
    return [whole[start : (start := end)] for end in numbers(ends, "I")]


def pack_blobs(values: Sequence[bytes]) -> tuple[bytes, bytes]:
    return array("I", accumulate(map(len, values))).tobytes(), b"".join(values)


def cuts(most: int, keys: Sequence[bytes], values: Sequence[bytes]) -> Iterator[slice]:
    """Parts entries into runs that are small enough to send. `keys` may be empty."""
    count = len(values)
    if count <= most and len(b"".join(values)) + len(b"".join(keys)) <= SEND_BYTES:
        yield slice(0, count)
        return
    sizes = map(int.__add__, map(len, keys), map(len, values)) if keys else map(len, values)
    starts = list(accumulate(sizes, initial=0))
    start = 0
    while start < count:
        end = min(start + most, count, bisect_right(starts, starts[start] + SEND_BYTES))
        yield slice(start, end)
        start = end


class Blobs:
    """Blobs that are cut out only when asked for."""

    __slots__ = ("_data", "_starts")

    def __init__(self, ends: memoryview, data: memoryview) -> None:
        self._starts = memoryview(bytes(4) + ends).cast("I")
        self._data = bytes(data)

    def __getitem__(self, place: int) -> bytes:
        return self._data[self._starts[place] : self._starts[place + 1]]

"""The host's imports. Every payload goes as text, because componentize-py leaks each byte list that leaves."""

from typing import NoReturn

from wit_world.imports import host

from .._codecs import frames
from . import console


def _payload(data: bytes) -> object:
    return host.Payload_Latin1(data.decode("latin-1"))


def emit(output: int, frame: bytes) -> None:
    host.emit(output, _payload(frame))


def report(frame: bytes) -> None:
    host.report(_payload(frame))


def get(cell: int, state: int, key: bytes, now: int) -> bytes | None:
    found: bytes | None = host.get(cell, state, _payload(key), now)
    return found


def scan(
    cell: int, state: int, bounds: bytes, reverse: bool, limit: int, now: int
) -> tuple[list[bytes], list[bytes], bool]:
    return _page(host.scan(cell, state, _payload(bounds), reverse, limit, now))


def more_rows() -> tuple[list[bytes], bool]:
    return _page(host.more_rows())[1:]


def _page(frame: bytes) -> tuple[list[bytes], list[bytes], bool]:
    columns = frames.read(frame, 5)
    return frames.blobs(*columns[0:2]), frames.blobs(*columns[2:4]), any(columns[4])


def files() -> bytes:
    archive: bytes = host.files()
    return archive


def fail(operator: int | None, error: BaseException) -> NoReturn:
    try:
        message = "MemoryError" if isinstance(error, MemoryError) else console.explain(error)
        console.flush()
    except MemoryError:
        message = "MemoryError"
    host.fail(operator, message)
    raise error

"""Sources and sinks that run in the host."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypeVar, overload

from ._codecs.shapes import Shape, describe, shape_of
from ._functions import SideOutput
from ._message import Message
from ._time import Duration, span

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Path: TypeAlias = str | os.PathLike[str]
Compression: TypeAlias = Literal["none", "snappy", "gzip", "lz4", "zstd"]
Decimals: TypeAlias = Mapping[str, tuple[int, int]]
"""The precision and the scale of fields such as `price` or `items.price`."""


@dataclass(frozen=True)
class BadRecord:
    """A record that a source could not read."""

    source: str
    line: int
    field: str | None
    error: str
    raw: str
    message: Message[bytes] | None
    """The whole of it, if it came from Kafka. `source` is then its topic, and `line` its offset."""


class Readable(Generic[T]):
    """What `Env.read` takes."""

    def __init__(self, connector: dict[str, Any], form: dict[str, Any], hint: Any) -> None:
        self._options: dict[str, Any] = {"connector": connector, "format": form}
        self._hint = hint
        self._dead_letters: SideOutput[BadRecord] | None = None

    def rate(self, records_a_second: float | None) -> Self:
        """Reads no faster than this, over all subtasks."""
        self._options["rate"] = records_a_second
        return self

    def max_record_bytes(self, limit: int) -> Self:
        """Takes a longer record for a bad one. By default 1 MiB, and at most 16 MiB."""
        self._options["max-record-bytes"] = limit
        return self

    def skip_bad_records(self) -> Self:
        """Counts bad records and goes on, where otherwise the job fails."""
        self._options["on-bad-record"] = "skip"
        self._dead_letters = None
        return self

    def dead_letters_to(self, tag: SideOutput[BadRecord]) -> Self:
        """Sends bad records to a side output of the source."""
        self._options["on-bad-record"] = "dead-letter"
        self._dead_letters = tag
        return self


class Writable:
    """What `Stream.write` takes."""

    _is_typed = False
    _written: Any = None

    def __init__(self, connector: dict[str, Any], form: dict[str, Any]) -> None:
        self._sink = {"connector": connector, "format": form, "codec": "json"}

    def _check(self, records: Sequence[Any]) -> None:
        """Refuses records that the host would mistake for others."""

    def _needs_type(self, hint: Any) -> None:
        """For output that has types of its own. Without a `hint`, the records' type is the stream's."""
        self._is_typed, self._written = True, hint

    def _sink_plan(self, stream: Shape) -> dict[str, Any]:
        if not self._is_typed:
            return self._sink
        shape = stream if self._written is None else shape_of(self._written, strict=True)
        if shape.kind == "any" and self._written is None:
            raise TypeError(
                "this sink needs the type of its records, and the stream's is not known. "
                "Give the sink the type, or annotate what the function before it returns"
            )
        return {**self._sink, "type": describe(shape)}


def _csv(delimiter: str | None, header: bool | None) -> dict[str, Any]:
    return {"csv": {"delimiter": delimiter, "header": header}}


def decimals_plan(decimals: Decimals | None) -> dict[str, Any]:
    return {field: {"precision": precision, "scale": scale} for field, (precision, scale) in (decimals or {}).items()}


class FileSource(Readable[T]):
    """Files to read."""

    def __init__(self, path: Path, form: dict[str, Any], hint: Any) -> None:
        self._reading: dict[str, Any] = {"path": os.fspath(path)}
        Readable.__init__(self, {"files": self._reading}, form, hint)

    def watch(self, interval: Duration) -> Self:
        """Looks for new files at this interval, and never ends."""
        self._reading["watch-interval"] = span(interval)
        return self

    def skip_missing_files(self) -> Self:
        """Goes on without a file that is gone or has changed since it was listed, where otherwise the job fails."""
        self._reading["skip-missing-files"] = True
        return self


class FileSink(Writable):
    """A folder to write."""

    def __init__(self, path: Path, form: dict[str, Any], gzip: bool) -> None:
        self._writing: dict[str, Any] = {"path": os.fspath(path), "gzip": gzip}
        Writable.__init__(self, {"files": self._writing}, form)

    def partition_by(self, *fields: str) -> Self:
        """Writes into a level of subfolders for each field, such as `origin=EWR`."""
        self._writing["partition-by"] = list(fields)
        return self

    def partition_by_time(self, pattern: str) -> Self:
        """Writes into subfolders by event time in UTC, such as `date=%Y-%m-%d/hour=%H`, above those of fields."""
        self._writing["partition-by-time"] = pattern
        return self

    def max_open_files(self, count: int) -> Self:
        """The most files that each subtask keeps open. By default 64."""
        self._writing["max-open-files"] = count
        return self


def _files(path: Path, form: dict[str, Any], hint: Any, gzip: bool) -> Any:
    return FileSink(path, form, gzip) if hint is None else FileSource(path, form, hint)


class TextFiles(FileSource[str], FileSink):
    """Lines of text, to read or to write."""

    def __init__(self, path: Path, gzip: bool) -> None:
        FileSource.__init__(self, path, {"text": {}}, str)
        FileSink.__init__(self, path, {"text": {}}, gzip)


class ParquetFiles(FileSource[T], FileSink):
    """Parquet, to read or to write."""

    def __init__(self, path: Path, form: dict[str, Any], hint: Any) -> None:
        FileSource.__init__(self, path, form, hint)
        FileSink.__init__(self, path, form, gzip=False)
        self._needs_type(hint)


class Files:
    """To read, give a file, a folder or a glob, and the records' type. To write, give a folder for `part-*` files."""

    @overload
    @staticmethod
    def csv(
        path: Path, type: "TypeForm[T]", *, delimiter: str | None = None, header: bool | None = None
    ) -> FileSource[T]: ...
    @overload
    @staticmethod
    def csv(
        path: Path, *, delimiter: str | None = None, header: bool | None = None, gzip: bool = False
    ) -> FileSink: ...
    @staticmethod
    def csv(
        path: Path, type: Any = None, *, delimiter: str | None = None, header: bool | None = None, gzip: bool = False
    ) -> Any:
        """By default a source expects a header and finds the delimiter in it, and a sink writes commas and none."""
        return _files(path, _csv(delimiter, header), type, gzip)

    @overload
    @staticmethod
    def json_lines(path: Path, type: "TypeForm[T]") -> FileSource[T]: ...
    @overload
    @staticmethod
    def json_lines(path: Path, *, gzip: bool = False) -> FileSink: ...
    @staticmethod
    def json_lines(path: Path, type: Any = None, *, gzip: bool = False) -> Any:
        """A JSON value a line."""
        return _files(path, {"json-lines": {}}, type, gzip)

    @overload
    @staticmethod
    def parquet(
        path: Path, type: "TypeForm[T]", *, compression: Compression | None = None, decimals: Decimals | None = None
    ) -> ParquetFiles[T]: ...
    @overload
    @staticmethod
    def parquet(
        path: Path, *, compression: Compression | None = None, decimals: Decimals | None = None
    ) -> FileSink: ...
    @staticmethod
    def parquet(
        path: Path, type: Any = None, *, compression: Compression | None = None, decimals: Decimals | None = None
    ) -> Any:
        """A source reads only the columns that `type` names. A sink makes its columns from `type`, or the stream's."""
        form = {"parquet": {"compression": compression, "decimals": decimals_plan(decimals)}}
        if type is not None:
            return ParquetFiles(path, form, type)
        sink = FileSink(path, form, gzip=False)
        sink._needs_type(None)
        return sink

    @staticmethod
    def text(path: Path, *, gzip: bool = False) -> TextFiles:
        """A string a line. A record that is not a string is written as JSON."""
        return TextFiles(path, gzip)


class Stdin:
    """Standard input, in the formats of `Files`."""

    @staticmethod
    def csv(type: "TypeForm[T]", *, delimiter: str | None = None, header: bool | None = None) -> Readable[T]:
        return Readable({"stdin": {}}, _csv(delimiter, header), type)

    @staticmethod
    def json_lines(type: "TypeForm[T]") -> Readable[T]:
        return Readable({"stdin": {}}, {"json-lines": {}}, type)

    @staticmethod
    def text() -> Readable[str]:
        return Readable({"stdin": {}}, {"text": {}}, str)


class Print:
    """Standard output, in the formats of `Files`."""

    @staticmethod
    def csv(*, delimiter: str | None = None, header: bool | None = None) -> Writable:
        return Writable({"print": {}}, _csv(delimiter, header))

    @staticmethod
    def json_lines() -> Writable:
        return Writable({"print": {}}, {"json-lines": {}})

    @staticmethod
    def text() -> Writable:
        return Writable({"print": {}}, {"text": {}})

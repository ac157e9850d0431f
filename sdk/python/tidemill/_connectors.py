"""Sources and sinks that run in the host."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Self, TypeAlias, TypeVar, overload

from ._functions import SideOutput

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
Path: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class BadRecord:
    """A record that a source could not read."""

    source: str
    line: int
    field: str | None
    error: str
    raw: str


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

    def __init__(self, connector: dict[str, Any], form: dict[str, Any]) -> None:
        self._sink = {"connector": connector, "format": form, "codec": "json"}


def _csv(delimiter: str | None, header: bool | None) -> dict[str, Any]:
    return {"csv": {"delimiter": delimiter, "header": header}}


def _file_source(path: Path) -> dict[str, Any]:
    return {"files": {"path": os.fspath(path)}}


def _files(path: Path, form: dict[str, Any], hint: Any, gzip: bool) -> Any:
    if hint is None:
        return Writable({"files": {"path": os.fspath(path), "gzip": gzip}}, form)
    return Readable(_file_source(path), form, hint)


class TextFiles(Readable[str], Writable):
    """Lines of text, to read or to write."""

    def __init__(self, path: Path, gzip: bool) -> None:
        Readable.__init__(self, _file_source(path), {"text": {}}, str)
        Writable.__init__(self, {"files": {"path": os.fspath(path), "gzip": gzip}}, {"text": {}})


class Files:
    """To read, give a file, a folder or a glob, and the records' type. To write, give a folder for `part-*` files."""

    @overload
    @staticmethod
    def csv(
        path: Path, type: "TypeForm[T]", *, delimiter: str | None = None, header: bool | None = None
    ) -> Readable[T]: ...
    @overload
    @staticmethod
    def csv(
        path: Path, *, delimiter: str | None = None, header: bool | None = None, gzip: bool = False
    ) -> Writable: ...
    @staticmethod
    def csv(
        path: Path, type: Any = None, *, delimiter: str | None = None, header: bool | None = None, gzip: bool = False
    ) -> Any:
        """By default a source expects a header and finds the delimiter in it, and a sink writes commas and none."""
        return _files(path, _csv(delimiter, header), type, gzip)

    @overload
    @staticmethod
    def json_lines(path: Path, type: "TypeForm[T]") -> Readable[T]: ...
    @overload
    @staticmethod
    def json_lines(path: Path, *, gzip: bool = False) -> Writable: ...
    @staticmethod
    def json_lines(path: Path, type: Any = None, *, gzip: bool = False) -> Any:
        """A JSON value a line."""
        return _files(path, {"json-lines": {}}, type, gzip)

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

"""Runs a job on the real engine, with records given for its sources and those of its sinks collected.

result = TestJob("job.py").input("rows", [Row("a", 1)]).capture("totals").run()
assert result.records("totals", Total) == [Total("a", 1)]
"""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

from ._codecs import stored, text
from ._codecs.shapes import shape_of

if TYPE_CHECKING:
    from typing_extensions import TypeForm

__all__ = ["JobFailedError", "Outputs", "TestJob"]

T = TypeVar("T")


class JobFailedError(Exception):
    """The job did not build or did not finish. The message is what the engine printed."""


@dataclass(frozen=True)
class Outputs:
    """What a finished job wrote."""

    stdout: str
    stderr: str
    _lines: dict[str, list[bytes]]

    @overload
    def records(self, sink: str) -> list[Any]: ...
    @overload
    def records(self, sink: str, type: "TypeForm[T]") -> list[T]: ...
    def records(self, sink: str, type: Any = Any) -> list[Any]:
        """The records of a captured sink, as `type` or else as plain JSON values. One subtask's are in order."""
        if sink not in self._lines:
            raise KeyError(f"the sink {sink!r} was not captured. Call capture({sink!r}) before run")
        return stored.Codec(shape_of(type, strict=True)).decode_all(self._lines[sink])


class TestJob:
    """A job's folder, file or package, run by the `tidemill` that $TIDEMILL names, or else the one on PATH."""

    __test__ = False

    def __init__(self, job: str | os.PathLike[str] = ".") -> None:
        self._job = os.path.abspath(job)
        self._args: list[str] = []
        self._parallelism = 1
        self._settings: dict[str, str] = {}
        self._inputs: dict[str, list[bytes]] = {}
        self._sinks: list[str] = []

    def args(self, *args: object) -> Self:
        """Adds to the job's command line."""
        self._args += map(str, args)
        return self

    def parallelism(self, subtasks: int) -> Self:
        """By default 1, which keeps records in order."""
        self._parallelism = subtasks
        return self

    def config(self, key: str, value: object) -> Self:
        """Sets a configuration key, as `-D` does."""
        self._settings[key] = value if isinstance(value, str) else json.dumps(value)
        return self

    def input(self, source: str, records: Iterable[object]) -> Self:
        """Has the source with this id read these records."""
        self._inputs[source] = text.encode(list(records))
        return self

    def capture(self, *sinks: str) -> Self:
        """Collects the records of the sinks with these ids, in place of writing them."""
        self._sinks += sinks
        return self

    def run(self, *, timeout: float | None = 600) -> Outputs:
        """Builds the job if it has changed, and runs it to its end. `timeout` is in seconds."""
        binary = os.environ.get("TIDEMILL") or shutil.which("tidemill")
        if not binary:
            raise FileNotFoundError("put `tidemill` on PATH, or set TIDEMILL to its path")
        with tempfile.TemporaryDirectory(prefix="tidemill-test-") as scratch:
            settings = dict(self._settings)
            for place, (source, lines) in enumerate(self._inputs.items()):
                file = Path(scratch, f"input-{place}.jsonl")
                file.write_bytes(b"".join(line + b"\n" for line in lines))
                settings[f"pipeline.replace-source.{source}"] = str(file)
            folders = {sink: Path(scratch, f"output-{place}") for place, sink in enumerate(self._sinks)}
            settings |= {f"pipeline.replace-sink.{sink}": str(folder) for sink, folder in folders.items()}
            options = [word for key, value in settings.items() for word in ("-D", f"{key}={value}")]
            command = [binary, "run", "-p", str(self._parallelism), *options, self._job, *self._args]
            done = subprocess.run(
                command, input="", capture_output=True, encoding="utf-8", timeout=timeout, check=False
            )
            if done.returncode:
                raise JobFailedError(done.stderr.strip() or f"tidemill exited with status {done.returncode}")
            return Outputs(done.stdout, done.stderr, {sink: _published(folder) for sink, folder in folders.items()})


def _published(folder: Path) -> list[bytes]:
    parts = sorted(folder.glob("part-*"), key=lambda part: (len(part.name), part.name))
    return [line for part in parts for line in part.read_bytes().splitlines()]

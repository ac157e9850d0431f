"""What the user reads: their own output, and their exceptions."""

import io
import os
import sys
import traceback
from typing import Any

from .files import JOB, PACKAGES

_HIDDEN = (os.path.dirname(os.path.dirname(__file__)) + "/", "<frozen importlib", "/python/importlib/__init__.py")
_LONGEST_LINE = 8192
_FRAMES_SHOWN = 30


class Console(io.TextIOBase):
    """Passes on whole lines, so that those of parallel subtasks do not mix."""

    encoding = "utf-8"

    def __init__(self, stream: Any) -> None:
        self.buffer = stream.buffer
        self.held = False
        self._pending = io.StringIO()

    def writable(self) -> bool:
        return True

    def write(self, text: str) -> int:
        self._pending.write(text)
        if text.endswith("\n") or self._pending.tell() > _LONGEST_LINE:
            self.flush()
        return len(text)

    def flush(self) -> None:
        if not self.held and self._pending.tell():
            self.buffer.write(self.take().encode(errors="backslashreplace"))
            self.buffer.flush()

    def take(self) -> str:
        text, self._pending = self._pending.getvalue(), io.StringIO()
        return text


stdout = Console(sys.stdout)
stderr = Console(sys.stderr)


def flush() -> None:
    stdout.flush()
    stderr.flush()


def explain(error: BaseException) -> str:
    """The exception and where the job's own code met it, then its traceback without the SDK's frames."""
    report = traceback.TracebackException.from_exception(error, limit=-_FRAMES_SHOWN)
    own = [frame for frame in report.stack if frame.filename.startswith(JOB)]
    place = f" ({_short(own[-1].filename)}:{own[-1].lineno})" if own else ""
    _tidy(report)
    headline = f"{type(error).__name__}: {error}".removesuffix(": ") + place
    if isinstance(error, ModuleNotFoundError):
        headline += (
            ". A job can import only its own files, its pure-Python dependencies and most of the standard library"
        )
    text = f"{headline}\n{''.join(report.format())}" if report.stack or isinstance(error, SyntaxError) else headline
    return text.rstrip().encode(errors="backslashreplace").decode()


def _tidy(report: traceback.TracebackException) -> None:
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_HIDDEN)]
    for frame in report.stack:
        frame.filename = _short(frame.filename)
    for other in (report.__cause__, report.__context__, *(report.exceptions or ())):
        if other is not None:
            _tidy(other)


def _short(path: str) -> str:
    return path.removeprefix(JOB + "/").removeprefix(PACKAGES + "/")

"""Where things are, and set-up steps that are done once."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("TIDEMILL_BENCH_DIR") or _USER_CACHE / "tidemill-bench").absolute()

Command = Sequence[str | Path]


class BenchError(Exception):
    """A benchmark could not run, or an engine's output was wrong."""


def prepared(name: str, sources: Iterable[Path], make: Callable[[Path], object]) -> Path:
    """Returns the cache's folder `name`, which `make` fills afresh if any of `sources` has changed."""
    version = hashlib.sha256(b"".join(source.read_bytes() for source in sorted(sources))).hexdigest()
    folder, stamp = CACHE / name, CACHE / f"{name}.done"
    if not (folder.is_dir() and stamp.exists() and stamp.read_text() == version):
        print(f"  preparing {folder}", file=sys.stderr)
        stamp.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        stamp.write_text(version)
    return folder


def call(command: Command, cwd: Path | None = None) -> str:
    """Runs a set-up command, and returns its standard output."""
    try:
        done = subprocess.run(
            command, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, check=False
        )
    except FileNotFoundError:
        raise BenchError(f"this benchmark needs `{command[0]}`, which was not found") from None
    if done.returncode != 0:
        raise BenchError(f"`{' '.join(map(str, command))}` exited with {done.returncode}\n{done.stdout}")
    return done.stdout

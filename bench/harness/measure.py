"""One timed run of one engine."""

import hashlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from harness.cache import CACHE, BenchError, Command


@dataclass(frozen=True)
class Contender:
    """A job on an engine. `command` is given the folder for its output."""

    name: str
    command: Callable[[Path], Command]
    environment: Mapping[str, str] = field(default_factory=dict)
    listen: Callable[[str], None] = lambda _: None
    """Is given each line that it prints, as it comes."""


@dataclass(frozen=True)
class Usage:
    wall: float
    """Seconds from the start of the process to its exit."""
    net: float | None
    """Flink's net job runtime in seconds, which leaves out starting the JVM and the cluster."""
    cpu: float
    rss_mib: float

    @property
    def seconds(self) -> float:
        """The time that a throughput ratio uses."""
        return self.wall if self.net is None else self.net


@dataclass(frozen=True)
class Lines:
    """Lines in any order: how many, and the SHA-256 of what `LC_ALL=C sort` makes of them."""

    count: int
    sha256: str

    @staticmethod
    def of(lines: Iterable[bytes]) -> "Lines":
        ordered = sorted(lines)
        return Lines(len(ordered), hashlib.sha256(b"\n".join([*ordered, b""])).hexdigest())


Output = dict[str, Lines]
"""The lines in each output folder that has any. The folder named by `--output` itself is `.`."""


def measure(contender: Contender) -> tuple[Usage, Output]:
    with finished(contender) as (usage, output):
        return usage, _read(output)


@contextmanager
def finished(contender: Contender) -> Iterator[tuple[Usage, Path]]:
    """Runs it to its end, and gives its output folder, which is then deleted."""
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="run-") as scratch:
        output, report = Path(scratch, "output"), Path(scratch, "usage")
        printed = ""
        with subprocess.Popen(
            [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py"), report, *contender.command(output)],
            env={**os.environ, **contender.environment},
            cwd=scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        ) as done:
            for line in done.stdout or ():
                printed += line
                contender.listen(line)
        if done.returncode != 0:
            raise BenchError(f"{contender.name} exited with {done.returncode}:\n{printed[-6000:]}")
        wall, cpu, rss_kib = map(float, report.read_text().split())
        net = re.search(r"^net-runtime-ms (\d+)$", printed, re.MULTILINE)
        yield Usage(wall, int(net[1]) / 1000 if net else None, cpu, rss_kib / 1024), output


def medians(samples: Sequence[Usage]) -> Usage:
    nets = [sample.net for sample in samples if sample.net is not None]
    return Usage(
        wall=median(sample.wall for sample in samples),
        net=median(nets) if nets else None,
        cpu=median(sample.cpu for sample in samples),
        rss_mib=median(sample.rss_mib for sample in samples),
    )


def _read(output: Path) -> Output:
    folders: dict[str, list[bytes]] = {}
    for part in output.rglob("part-*"):
        folders.setdefault(str(part.parent.relative_to(output)), []).extend(part.read_bytes().splitlines())
    return {folder: Lines.of(lines) for folder, lines in sorted(folders.items()) if lines}

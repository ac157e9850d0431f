"""Nexmark's events, its queries on both engines, and a digest that is cheap on their large outputs."""

import zlib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import engines
from harness.cache import CHECKOUT, Command, call
from harness.inputs import Input, written
from harness.measure import Contender

STATELESS = ("q0", "q1", "q2")
QUERIES = (*STATELESS, "q3", "q4", "q5", "q7", "q8", "q9", "q11", "q15", "q16", "q17", "q18", "q19", "q20")
BACKENDS = ("hashmap", "rocksdb")

_BLOCK_BYTES = 1 << 20


def events(count: int, per_second: int = 10_000) -> Input:
    def write(folder: Path) -> None:
        job = ("--generate", str(count), "--events-per-second", str(per_second), "--output", folder)
        call([engines.binary(), "run", engines.component("Rust", "nexmark"), *job])

    return written(f"nexmark-{count}-at-{per_second}", [CHECKOUT / "examples/nexmark/src/generate.rs"], count, write)


def tidemill(query: str, backend: str, source: Input) -> Contender:
    plain = engines.tidemill("Rust", "nexmark", source.folder, "--query", query)

    def command(output: Path) -> Command:
        binary, run, *rest = plain.command(output / query)
        # The slots hold the hashmap backend's state, so they get as much as Flink's heap.
        memory = "4gb" if backend == "hashmap" else "1gb"
        settings = _settings(backend, output.parent, memory)
        return [binary, run, *(f"-D{setting}" for setting in settings), *rest]

    return Contender("Tidemill", command)


def flink(queries: Sequence[str], backend: str, source: Input) -> Contender:
    """One JVM, which runs the queries one after another."""
    # A heap that starts at its full size spares Flink the full collections by which it grows.
    java = engines.flink_java("nexmark.Nexmark", "-Xms4g")

    def command(output: Path) -> Command:
        settings = _settings(backend, output.parent, "1gb")
        return [*java, engines.PARALLELISM, source.folder, output, ",".join(queries), *settings]

    return Contender("Flink 2.3.0", command)


def _settings(backend: str, scratch: Path, managed_memory: str) -> list[str]:
    """Both engines take these."""
    return [
        f"state.backend.type={backend}",
        f"taskmanager.memory.managed.size={managed_memory}",
        "execution.checkpointing.interval=2s",
        "execution.checkpointing.min-pause=2s",
        f"execution.checkpointing.dir=file://{scratch}/checkpoints",
        f"io.tmp.dirs={scratch}",
        "restart-strategy.type=none",
    ]


@dataclass(frozen=True)
class Digest:
    """Lines in any order: how many, and the sum of their CRC-32s."""

    lines: int
    crc_sum: int

    @staticmethod
    def of(folder: Path) -> "Digest":
        with ProcessPoolExecutor() as pool:
            parts = list(pool.map(_digest_file, folder.glob("part-*")))
        return Digest(sum(part.lines for part in parts), sum(part.crc_sum for part in parts))


def _digest_file(path: Path) -> Digest:
    lines = crc_sum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            found = block.removesuffix(b"\n").split(b"\n")
            lines += len(found)
            crc_sum += sum(map(zlib.crc32, found))
    return Digest(lines, crc_sum)

"""JSON from one Kafka topic to another, at least once, beside Flink's Kafka connector."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import engines
from harness.broker import Broker, broker
from harness.cache import CACHE, CHECKOUT, BenchError, Command, call
from harness.session import Session

RECORDS = 5_000_000
PARTITIONS = 4
RATE = 10_000
# The load generator is a JVM too, and its own warming up would otherwise make the slowest percent.
WARM_UP_SECONDS = 12
SECONDS = 15
PATIENCE_SECONDS = 600


class Figures(NamedTuple):
    a_cpu_second: float
    a_second: float
    median_ms: float
    p99_ms: float


def run(session: Session) -> None:
    job = CACHE / "components/kafka-relay.wasm"
    job.parent.mkdir(parents=True, exist_ok=True)
    call([engines.binary(), "build", CHECKOUT / "tests/jobs/kafka", "-o", job])
    java = engines.flink_java("KafkaDelays")
    with broker() as kafka:

        def flink(output: str, _: Path) -> Command:
            return [*java, engines.PARALLELISM, kafka.address, "input", output]

        def tidemill(output: str, scratch: Path) -> Command:
            checkpoints = [f"-Dexecution.checkpointing.dir={scratch}", "-Dexecution.checkpointing.interval=1s"]
            args = f"--mode delays --brokers {kafka.address} --input input --output {output} --group {output}"
            return [engines.binary(), "run", "-p", engines.PARALLELISM, *checkpoints, job, *args.split()]

        kafka.ask("create", "input", PARTITIONS)
        kafka.load("fill", "input", session.scaled(RECORDS))
        contenders = {"Flink 2.3.0": flink, "Tidemill, Rust": tidemill}
        samples: dict[str, list[Figures]] = {name: [] for name in contenders}
        for number in range(1, session.runs + 1):
            for place, (name, command) in enumerate(contenders.items()):
                samples[name].append(_measure(kafka, f"output-{number}-{place}", command))
                print(f"  run {number} of {session.runs}, {name}: {samples[name][-1]}", file=sys.stderr)

    medians = [Figures(*map(median, zip(*taken, strict=True))) for taken in samples.values()]
    print(f"  {'':20}{'records/CPU-s':>15}{'records/s':>12}{f'median at {RATE:,}/s':>22}{'p99':>11}")
    for name, (a_cpu_second, a_second, median_ms, p99_ms) in zip(samples, medians, strict=True):
        print(f"  {name:20}{a_cpu_second:15,.0f}{a_second:12,.0f}{median_ms:19.1f} ms{p99_ms:8.1f} ms")
    print("  each engine wrote every result once")
    theirs, ours = medians
    session.at_least("Tidemill's records a CPU-second over Flink's", ours.a_cpu_second / theirs.a_cpu_second, 2, "x")
    session.at_most("Tidemill's p99 latency", ours.p99_ms, round(theirs.p99_ms, 2), " ms")


def _measure(kafka: Broker, output: str, command: Callable[[str, Path], Command]) -> Figures:
    kafka.ask("create", output, PARTITIONS)
    backlog = kafka.count("input")
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="run-") as scratch, Path(scratch, "log").open("w+") as log:
        engine = subprocess.Popen(command(output, Path(scratch)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def reach(records: int) -> tuple[int, float, float]:
            deadline = time.monotonic() + PATIENCE_SECONDS
            while (written := kafka.count(output)) < records:
                if engine.poll() is not None or time.monotonic() > deadline:
                    raise BenchError(f"the job stopped at {written} records:\n{Path(log.name).read_text()[-6000:]}")
                time.sleep(0.05)
            return written, _cpu_seconds(engine.pid), time.monotonic()

        try:
            # What comes before pays for starting, and for the JVM's compiler.
            began, ended = reach(backlog * 2 // 5), reach(backlog)
            latencies = kafka.load("latency", "input", output, backlog, RATE, WARM_UP_SECONDS, SECONDS)
        finally:
            engine.kill()
            engine.wait()
    kafka.load("check", output, kafka.count("input"))
    kafka.ask("delete", output)
    records, cpu, wall = (after - before for before, after in zip(began, ended, strict=True))
    if not records or not cpu:
        raise BenchError("the backlog was gone too soon to be timed. Raise --scale")
    median_ms, p99_ms = map(float, latencies.split())
    return Figures(round(records / cpu), round(records / wall), median_ms, p99_ms)


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

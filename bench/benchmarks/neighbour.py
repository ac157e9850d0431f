"""Departures in one slot, alone and beside a job that computes in 32 tasks of another."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from harness import engines, inputs, servers
from harness.cache import BenchError, Command
from harness.measure import Output, measure
from harness.session import Session
from harness.sharing import cpu_seconds, submit, upload_unruly

CROWD = 32


def run(session: Session) -> None:
    flights = inputs.departures(session.scaled(30))
    example = engines.tidemill("Rust", "departures", flights.folder, "--lag-minutes", "1440")

    def in_one_slot(output: Path) -> Command:
        binary, run, _, _, *rest = example.command(output)
        return [binary, run, "-p", "1", *rest]

    alone: list[float] = []
    beside: list[float] = []
    cpu: list[float] = []
    outputs: list[Output] = []
    with servers.cluster() as cluster:
        worker, package = cluster.task_manager("worker", 2), upload_unruly(cluster)
        departures = cluster.attached(replace(example, command=in_one_slot), "departures")

        def take(times: list[float]) -> None:
            usage, output = measure(departures)
            times.append(usage.wall)
            outputs.append(output)

        for _ in range(session.runs):
            before = cpu_seconds(worker)
            take(alone)
            cpu.append(cpu_seconds(worker) - before)
            crowd = submit(cluster, package, "crowd", str(CROWD))
            servers.wait_until("the crowd to run", partial(cluster.is_running, crowd))
            take(beside)
            if not cluster.is_running(crowd):
                raise BenchError("the crowd stopped running")
            cluster.cancel(crowd)
    if not outputs[0] or any(each != outputs[0] for each in outputs):
        raise BenchError(f"outputs differ: {outputs}")

    # With half of the cores it needs this long, unless it does not use that many even alone.
    fair = max(median(alone), median(cpu) / (len(os.sched_getaffinity(0)) / 2))
    print(f"  {flights.records:,} records take {median(alone):.2f} s and {median(cpu):.2f} CPU-s alone")
    print(f"  beside {CROWD} busy tasks they take {median(beside):.2f} s, and a fair share would take {fair:.2f} s")
    session.at_least("Throughput beside the crowd", 100 * fair / median(beside), 80, "% of a fair share")

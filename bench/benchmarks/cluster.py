"""Start-up, failover, idle memory and throughput of a JobManager and TaskManagers in separate processes."""

import json
import os
import signal
import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path
from statistics import median

from harness import engines, inputs
from harness.cache import CACHE, CHECKOUT, BenchError, Command, call
from harness.measure import Contender
from harness.servers import Cluster, cluster, rss_mib, wait_until
from harness.session import Session

SUBMISSIONS = 21
BUSY_SECONDS = 20
"""Well over the default `heartbeat.timeout`."""


def run(session: Session) -> None:
    call([engines.binary(), "plan", _spread(), "--output", CACHE / "unused", "count"])
    session.at_most("Cold start to a running job", median(_cold_start() for _ in range(session.runs)), 0.5, " s")
    with cluster() as servers:
        processes = [servers.job_manager, servers.task_manager("a"), servers.task_manager("b")]
        time.sleep(1)
        session.at_most("Idle RSS of the JobManager", rss_mib(processes[0]), 30, " MiB")
        session.at_most("Idle RSS of a TaskManager", rss_mib(processes[1]), 30, " MiB")
        _submissions(session, servers)
        print("  RSS after those jobs:", ", ".join(f"{rss_mib(process):.0f} MiB" for process in processes))
        _throughput(session, servers)
        _false_alarms(session, servers)
    for what, sent, target in [("kill -9", signal.SIGKILL, 1), ("SIGSTOP", signal.SIGSTOP, 10)]:
        seconds = median(_failover(sent) for _ in range(session.runs))
        session.at_most(f"{what} of a TaskManager to running again", seconds, target, " s")


@cache
def _spread() -> Path:
    return CHECKOUT / call([engines.binary(), "build", CHECKOUT / "tests/jobs/spread"]).strip()


def _counting(servers: Cluster) -> list[str]:
    """The arguments of a keyed job without an end."""
    return ["--output", str(servers.folder / "output"), "--rate", "1000", "count"]


def _start(servers: Cluster, *words: str | Path) -> str:
    """Submits a job with the CLI, and returns its id once all its tasks run."""
    job = call([engines.binary(), "run", "-m", servers.rest, "-d", *words]).split()[-1]
    wait_until("a job to run", lambda: servers.is_running(job))
    return job


def _cold_start() -> float:
    began = time.perf_counter()
    with cluster() as servers:
        servers.task_manager("a")
        servers.task_manager("b")
        _start(servers, "-p", "2", _spread(), *_counting(servers))
        return time.perf_counter() - began


def _submissions(session: Session, servers: Cluster) -> None:
    path = f"/jars/{servers.upload(_spread())}/run"
    request = json.dumps({"parallelism": 2, "programArgsList": _counting(servers)}).encode()

    def millis(by_rest: bool) -> float:
        began = time.perf_counter()
        if by_rest:
            job = servers.call("POST", path, request)["jobid"]
            wait_until("a job to run", lambda: servers.is_running(job))
        else:
            job = _start(servers, "-p", "2", _spread(), *_counting(servers))
        took = time.perf_counter() - began
        servers.cancel(job)
        return took * 1000

    session.at_most("Submit to running, by REST", median(millis(True) for _ in range(SUBMISSIONS)), 40, " ms")
    by_cli = median(millis(False) for _ in range(session.runs))
    print(f"  By the CLI, with its start and the upload: {by_cli:.0f} ms")


def _throughput(session: Session, servers: Cluster) -> None:
    def departures(years: int) -> tuple[Contender, int]:
        flights = inputs.departures(years=session.scaled(years))
        return engines.tidemill("Rust", "departures", flights.folder, "--lag-minutes", "1440"), flights.records

    numbers = session.scaled(20_000_000)
    across = ("--splits", "1", "--records", str(numbers), "across")
    counts = Contender("", lambda output: [engines.binary(), "run", "-p", "1", _spread(), "--output", output, *across])
    for what, (job, records), combiner in [
        ("departures", departures(60), "true"),
        ("departures without the combiner", departures(15), "false"),
        ("a count whose every record crosses the network", (counts, numbers), "false"),
    ]:
        print(f"  {what}")
        embedded = _with_option(replace(job, name="Embedded"), f"-Dpipeline.combiner.enabled={combiner}")
        alone, spread = session.race([embedded, servers.attached(embedded, "Client of two TaskManagers")], records)
        session.at_least("Two TaskManagers' throughput over embedded", 100 * alone.wall / spread.wall, 70, "%")


def _with_option(contender: Contender, option: str) -> Contender:
    def command(output: Path) -> Command:
        binary, verb, *rest = contender.command(output)
        return [binary, verb, option, *rest]

    return replace(contender, command=command)


def _false_alarms(session: Session, servers: Cluster) -> None:
    """A job runs flat out across both TaskManagers, beside two spinning processes for each core."""
    args = ("--output", servers.folder / "output", "across")
    job = _start(servers, "-p", "1", "-Dpipeline.combiner.enabled=false", _spread(), *args)
    spin = [sys.executable, "-c", "while True: pass"]
    spinners = [servers.start("spinner", spin) for _ in range(2 * (os.cpu_count() or 1))]
    time.sleep(BUSY_SECONDS * min(1, session.scale))
    for spinner in spinners:
        spinner.kill()
    failures = servers.call("GET", f"/jobs/{job}/exceptions")["exceptionHistory"]["entries"]
    if not failures and not servers.is_running(job):
        raise BenchError("the job that should keep the cores busy has stopped")
    session.at_most("False alarms while all cores are busy", len(failures), 0, "")


def _failover(sent: signal.Signals) -> float:
    """With default settings and a spare TaskManager."""
    with cluster() as servers:
        servers.task_manager("a")
        victim = servers.task_manager("b")
        folder = f"-Dexecution.checkpointing.dir={servers.folder / 'checkpoints'}"
        job = _start(
            servers, "-p", "2", folder, "-Dexecution.checkpointing.interval=1s", _spread(), *_counting(servers)
        )
        servers.task_manager("spare")
        wait_until("a checkpoint", lambda: servers.call("GET", f"/jobs/{job}/checkpoints")["counts"]["completed"])

        def has_moved() -> bool:
            places = {(each["taskmanager-id"], each["status"]) for each in servers.subtasks(job)}
            return places == {("a", "RUNNING"), ("spare", "RUNNING")}

        began = time.perf_counter()
        victim.send_signal(sent)
        wait_until("the job to run again", has_moved)
        return time.perf_counter() - began

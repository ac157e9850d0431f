"""Runs jobs with a checkpoint every second, and follows those through the REST API."""

import json
import re
import threading
import time
import urllib.request
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from http.client import HTTPException
from pathlib import Path
from typing import Any

from harness import engines
from harness.cache import CACHE, CHECKOUT, Command, call
from harness.measure import Contender, Lines, Output

_POLL_SECONDS = 0.2


def checkpointed(contender: Contender, name: str, settings: Mapping[str, str] | None = None) -> Contender:
    """The same `tidemill run`, with its checkpoints and working files on the disk that has its output."""

    def command(output: Path) -> Command:
        binary, run, *rest = contender.command(output)
        every = {
            "execution.checkpointing.interval": "1s",
            "execution.checkpointing.dir": output.with_name("checkpoints"),
            "io.tmp.dirs": output.with_name("tmp"),
            "restart-strategy.type": "none",
            **(settings or {}),
        }
        return [binary, run, *(f"-D{key}={value}" for key, value in every.items()), *rest]

    return replace(contender, name=name, command=command)


def strain(*args: str | int, parallelism: int = 2) -> Contender:
    """One of the jobs of tests/jobs/strain, with its machine code in the compile cache."""
    binary = engines.binary()
    component = CHECKOUT / call([binary, "build", CHECKOUT / "tests/jobs/strain"]).strip()

    def job(output: Path) -> Command:
        return ["-p", str(parallelism), component, "--output", output, *map(str, args)]

    call([binary, "plan", *job(CACHE / "unused")])
    return Contender("Tidemill", lambda output: [binary, "run", *job(output)])


def numbers(expected: Iterable[int]) -> Output:
    """What a job of tests/jobs/strain has written if it gave these."""
    return {".": Lines.of(b"%d" % number for number in expected)}


@dataclass
class Run:
    checkpoints: dict[int, dict[str, Any]] = field(default_factory=dict)
    """By number, the last that GET /jobs/:id/checkpoints said of each."""
    round_ends: dict[int, int] = field(default_factory=dict)
    """For each round of a job of tests/jobs/strain, the first checkpoint that holds all of it."""

    def with_status(self, status: str) -> dict[int, dict[str, Any]]:
        return {number: each for number, each in self.checkpoints.copy().items() if each["status"] == status}


def watched(contender: Contender, runs: list[Run]) -> Contender:
    """Each run of it is added to `runs`."""

    def command(output: Path) -> Command:
        runs.append(Run())
        binary, run, *rest = contender.command(output)
        return [binary, run, "-Drest.port=0", *rest]

    def listen(line: str) -> None:
        if found := re.match(r"REST: (\S+)", line):
            threading.Thread(target=_poll, args=(found[1], runs[-1]), daemon=True).start()
        elif found := re.search(r"round (\d+) ends in checkpoint (\d+)", line):
            runs[-1].round_ends[int(found[1])] = int(found[2])

    return replace(contender, command=command, listen=listen)


def _poll(url: str, run: Run) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str) -> Any:
        with direct.open(url + path) as reply:
            return json.load(reply)

    try:
        while True:
            for job in get("/jobs/overview")["jobs"]:
                run.checkpoints.update({each["id"]: each for each in get(f"/jobs/{job['jid']}/checkpoints")["history"]})
            time.sleep(_POLL_SECONDS)
    except (OSError, HTTPException):
        # The job has ended. A benchmark fails if that left it too few checkpoints.
        return

"""What it costs wordcount to count each word, put each line in a histogram, and be scraped every second."""

import os
import re
import threading
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from statistics import median

from harness import inputs
from harness.cache import BenchError, Command
from harness.checkpointing import strain
from harness.measure import Contender, Usage, measure
from harness.session import Session


def run(session: Session) -> None:
    text = inputs.words(millions=session.scaled(50))
    runs: list[list[str]] = []
    file = str(min(text.folder.iterdir()))
    plain = strain("words", file, parallelism=1)
    measured = _scraped(strain("words", file, "--metrics", parallelism=1), runs)
    pairs = [_side_by_side(plain, measured) for _ in range(session.runs)]
    losses = sorted(100 * (1 - without.cpu / with_them.cpu) for without, with_them in pairs)
    print("  lost in each run:", ", ".join(f"{loss:.1f}%" for loss in losses))
    fewest = min(sum('name="words"' in page for page in pages) for pages in runs)
    print(f"  at least {fewest} scrapes of each run showed the job's counter")
    if fewest < max(1, int(min(with_them.wall for _, with_them in pairs)) // 2):
        raise BenchError("that is too few for one every second")
    session.at_most("Records a CPU-second lost", median(losses), 2, "%")


def _side_by_side(plain: Contender, measured: Contender) -> tuple[Usage, Usage]:
    """A shared machine drifts by far more than 2% from run to run, but not between two jobs on one core."""
    core = {min(os.sched_getaffinity(0))}
    with ThreadPoolExecutor(initializer=os.sched_setaffinity, initargs=(0, core)) as pool:
        (without, expected), (with_them, output) = pool.map(measure, [plain, measured])
    if not output or output != expected:
        raise BenchError(f"outputs differ\n    with metrics: {output}\n    without: {expected}")
    return without, with_them


def _scraped(contender: Contender, runs: list[list[str]]) -> Contender:
    """The pages of each run are added to `runs`."""

    def command(output: Path) -> Command:
        runs.append([])
        binary, run, *rest = contender.command(output)
        return [binary, run, "-Drest.port=0", *rest]

    def listen(line: str) -> None:
        if found := re.match(r"REST: (\S+)", line):
            threading.Thread(target=_scrape, args=(f"{found[1]}/metrics", runs[-1]), daemon=True).start()

    return replace(contender, name="The same with metrics", command=command, listen=listen)


def _scrape(url: str, pages: list[str]) -> None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        while True:
            with direct.open(url) as reply:
                pages.append(reply.read().decode())
            time.sleep(1)
    except (OSError, HTTPException):
        # The job has ended.
        return

"""What it costs wordcount to count each word, put each line in a histogram, and be scraped every second."""

import re
import threading
import time
import urllib.request
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path

from harness import inputs
from harness.cache import BenchError, Command
from harness.checkpointing import strain
from harness.measure import Contender
from harness.session import Session


def run(session: Session) -> None:
    text = inputs.words(millions=session.scaled(50))
    runs: list[list[str]] = []
    plain = strain("words", str(text.folder))
    measured = _scraped(strain("words", str(text.folder), "--metrics"), runs)
    without, with_them = session.race([plain, measured], text.records)
    fewest = min(sum('name="words"' in page for page in pages) for pages in runs)
    print(f"  at least {fewest} scrapes of each run showed the job's counter")
    if fewest < max(1, int(with_them.wall) // 2):
        raise BenchError("that is too few for one every second")
    session.at_most("Throughput lost", 100 * (1 - without.wall / with_them.wall), 2, "%")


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

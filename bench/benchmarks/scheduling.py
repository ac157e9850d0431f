"""How long the JobManager takes to schedule a wide job on simulated TaskManagers, and in how much memory."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from harness import engines
from harness.cache import CHECKOUT, call
from harness.session import Session

SLOTS_EACH = 4
# A narrower job would not show: a peak RSS is never below that of the Python process that started the program.
WIDTHS = [1000, 2000, 4000]


def run(session: Session) -> None:
    program = engines.built("schedule", "--example", "schedule")
    figures = {}
    for width in WIDTHS:
        runs = [_schedule(program, width) for _ in range(session.runs)]
        figures[width] = seconds, mib = median(run[0] for run in runs), median(run[1] for run in runs)
        print(f"  parallelism {width:5,} on {width // SLOTS_EACH:5,} TaskManagers: {seconds:.3f} s, {mib:.1f} MiB")
    (seconds, single), (_, double), (_, fourfold) = figures.values()
    session.at_most("Scheduling at parallelism 1,000", seconds, 1, " s")
    growth = (fourfold - double) / (double - single)
    session.at_most("Memory that a second doubling adds over the first (a square would give 4)", growth, 2.5, "x")


def _schedule(program: Path, width: int) -> tuple[float, float]:
    """Seconds, and peak RSS in MiB."""
    with tempfile.NamedTemporaryFile("r") as usage:
        stopwatch = CHECKOUT / "bench/harness/stopwatch.py"
        printed = call([sys.executable, "-IS", stopwatch, usage.name, program, str(width), str(width // SLOTS_EACH)])
        return float(printed), float(usage.read().split()[2]) / 1024

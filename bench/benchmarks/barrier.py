"""How long a barrier pauses a task, with 10 million keys of which 1% have changed."""

from statistics import median

from harness.cache import BenchError
from harness.checkpointing import Run, checkpointed, numbers, strain, watched
from harness.session import Session

STRIDE = 100
ROUNDS = 12


def run(session: Session) -> None:
    keys = session.scaled(100_000) * STRIDE
    job = strain("recall", keys, 1, STRIDE, ROUNDS)
    changed = [key for first in range(ROUNDS - 1) for key in range(first, keys, STRIDE)]
    for backend, memory in [("hashmap", "4gb"), ("rocksdb", "1gb")]:
        runs: list[Run] = []
        settings = {"state.backend.type": backend, "taskmanager.memory.managed.size": memory}
        session.race([watched(checkpointed(job, backend, settings), runs)], keys + len(changed), numbers(changed))
        pauses = [pause for each in runs for pause in _pauses(each)]
        print(f"  {len(pauses)} checkpoints held just 1% of the keys, with a median pause of {median(pauses):.1f} ms")
        session.at_most(f"The longest pause on {backend}", max(pauses), 100, " ms")


def _pauses(run: Run) -> list[float]:
    """In milliseconds, of the checkpoints that hold the whole of one round after the first, and nothing else."""
    whole = [number for turn, number in run.round_ends.items() if run.round_ends.get(turn - 1) == number - 1]
    completed = run.with_status("COMPLETED")
    pauses = [completed[number]["max_pause_micros"] / 1000 for number in whole if number in completed]
    if len(pauses) < ROUNDS // 2:
        raise BenchError(f"only {len(pauses)} checkpoints were seen to hold one whole round: {run.round_ends}")
    return pauses

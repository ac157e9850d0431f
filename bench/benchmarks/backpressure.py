"""The longest checkpoint of a job that a slow sink holds back through two shuffles."""

from statistics import median

from harness.cache import BenchError
from harness.checkpointing import Run, checkpointed, numbers, strain, watched
from harness.session import Session

TARGET_SECONDS = 5


def run(session: Session) -> None:
    records = session.scaled(40_000)
    runs: list[Run] = []
    job = watched(checkpointed(strain("trickle", records), "A sink that takes 2 ms"), runs)
    (usage,) = session.race([job], records, numbers(range(records)))
    for each in runs:
        completed, failed = len(each.with_status("COMPLETED")), len(each.with_status("FAILED"))
        # One that lasted until the end of the job would never be seen to complete.
        if failed or completed < max(1, usage.wall // TARGET_SECONDS):
            raise BenchError(f"in {usage.wall:.0f} s, {completed} checkpoints completed and {failed} failed")
    seconds = [one["end_to_end_duration"] / 1000 for each in runs for one in each.with_status("COMPLETED").values()]
    print(f"  {len(seconds)} checkpoints took a median of {median(seconds):.2f} s")
    session.at_most("The longest checkpoint", max(seconds), TARGET_SECONDS, " s")

import json
import os
import subprocess
import time

JOB = """
@dataclass
class Flight:
    at: int
    origin: str | None

def main(env):
    flights = env.read(Files.json_lines("in", Flight).watch(timedelta(milliseconds=50)).skip_missing_files())
    out = Files.json_lines("out").partition_by_time("day=%F").partition_by("origin").max_open_files(1)
    flights.event_time(lambda flight: flight.at, lag=0).write(out)
"""


def test_a_watched_folder_is_written_in_partitions(project):
    project.job(JOB)
    flights = [{"at": 0, "origin": "a/b"}, {"at": 86_400_000, "origin": None}]
    project.write("in/first.jsonl", json.dumps(flights[0]))
    settings = ["-Dexecution.checkpointing.interval=100ms", "-Dexecution.checkpointing.dir=checkpoints"]
    out = project.folder / "out"
    with subprocess.Popen([os.environ.get("TIDEMILL", "tidemill"), "run", *settings, "."], cwd=project.folder) as job:

        def published(count):
            deadline = time.monotonic() + 900
            while len(parts := list(out.glob("*/*/part-*"))) < count:
                assert job.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            return {str(part.parent.relative_to(out)): json.loads(part.read_text()) for part in parts}

        try:
            published(1)
            project.write("in/second.jsonl", json.dumps(flights[1]))
            assert published(2) == {
                "day=1970-01-01/origin=a%2Fb": flights[0],
                "day=1970-01-02/origin=__HIVE_DEFAULT_PARTITION__": flights[1],
            }
        finally:
            job.kill()

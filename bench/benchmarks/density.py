"""500 small jobs on one TaskManager: the memory of each, and the CPU of all while they have no input."""

import time
from functools import partial

from harness import servers
from harness.cache import BenchError
from harness.session import Session
from harness.sharing import cpu_seconds, submit, upload_unruly

IDLE_SECONDS = 20


def run(session: Session) -> None:
    count = session.scaled(500)
    with servers.cluster() as cluster:
        worker, package, folder = cluster.task_manager("worker", count), upload_unruly(cluster), cluster.folder / "in"
        folder.mkdir()
        jobs = [submit(cluster, package, "watch", str(folder)) for _ in range(count)]
        for job in jobs:
            servers.wait_until("a job to run", partial(cluster.is_running, job))

        # Each job works once, so that its memory is that of a job in use.
        (folder / "lines.txt").write_text("".join(f"key {number % 10}\n" for number in range(100)))
        for job in jobs:
            servers.wait_until("a job to read its input", partial(_has_counted, cluster, job, 100))
        (folder / "lines.txt").unlink()
        time.sleep(2)

        processes = (worker, cluster.job_manager)
        began, before = time.perf_counter(), [cpu_seconds(each) for each in processes]
        time.sleep(IDLE_SECONDS)
        elapsed = time.perf_counter() - began
        busy = [100 * (cpu_seconds(each) - was) / elapsed for each, was in zip(processes, before, strict=True)]
        rss = [servers.rss_mib(each) for each in processes]
        if not all(map(cluster.is_running, jobs)):
            raise BenchError("a job stopped running")

    for name, mib, percent in zip(("TaskManager", "JobManager"), rss, busy, strict=True):
        print(f"  {name} with {count} jobs of two tasks: {mib:.0f} MiB, {percent:.1f}% of a core")
    session.at_most("RSS a job, of both processes", sum(rss) / count, 4, " MiB")
    session.at_most("CPU without input, of both processes", sum(busy), 10, "% of a core")


def _has_counted(cluster: servers.Cluster, job: str, lines: int) -> bool:
    return any(each["metrics"]["read-records"] == lines for each in cluster.subtasks(job)[1:])

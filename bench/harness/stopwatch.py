"""Runs a command, and writes its wall seconds, CPU seconds and peak RSS in KiB to a file.

Arguments: FILE COMMAND... This is a small process of its own because Linux starts a child's peak RSS at its parent's.
"""

import ctypes
import os
import resource
import sys
import time

PR_SET_CHILD_SUBREAPER = 36


def main(report: str, *command: str) -> int:
    # Adopt orphans, so that they are counted: PyFlink does not wait for its JVM.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started = time.perf_counter()
    _, status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)
    wall = time.perf_counter() - started
    try:
        while True:
            os.wait()
    except ChildProcessError:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    with open(report, "w") as file:
        print(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

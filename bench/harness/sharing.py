"""What the benchmarks of a shared TaskManager have in common."""

import json
import os
import subprocess
from pathlib import Path

from harness import engines
from harness.cache import CHECKOUT, call
from harness.servers import Cluster


def upload_unruly(cluster: Cluster) -> str:
    """The package tests/jobs/unruly."""
    return cluster.upload(CHECKOUT / call([engines.binary(), "build", CHECKOUT / "tests/jobs/unruly"]).strip())


def submit(cluster: Cluster, package: str, *args: str) -> str:
    request = json.dumps({"programArgsList": args}).encode()
    return str(cluster.call("POST", f"/jars/{package}/run", request)["jobid"])


def cpu_seconds(process: subprocess.Popen[bytes]) -> float:
    user, system = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

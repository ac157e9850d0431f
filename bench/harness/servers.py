"""A JobManager and TaskManagers on loopback, as processes of their own."""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from harness import engines
from harness.cache import CACHE, BenchError, Command
from harness.measure import Contender

_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.001


def wait_until(what: str, holds: Callable[[], object]) -> None:
    began = time.perf_counter()
    while not holds():
        waited = time.perf_counter() - began
        if waited > _PATIENCE_SECONDS:
            raise BenchError(f"waited in vain for {what}")
        time.sleep(max(_POLL_SECONDS, waited / 200))


def rss_mib(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


class Cluster:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=CACHE, prefix="cluster-")))
        self.job_manager = self._server("jobmanager", "jobmanager", "rest.port=0", "jobmanager.rpc.port=0")
        self.rest, self._rpc = self._announced("REST: http://"), self._announced("RPC: ")

    def start(self, name: str, command: Command) -> subprocess.Popen[bytes]:
        """It is killed when the cluster ends."""
        with (self.folder / f"{name}.log").open("w") as log:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def task_manager(self, name: str, slots: int = 1) -> subprocess.Popen[bytes]:
        """Returns once it has registered."""
        settings = (f"jobmanager.rpc.address={self._rpc}", f"taskmanager.resource-id={name}")
        process = self._server(name, "taskmanager", f"taskmanager.numberOfTaskSlots={slots}", *settings)
        wait_until(name, lambda: any(each["id"] == name for each in self.call("GET", "/taskmanagers")["taskmanagers"]))
        return process

    def call(self, method: str, path: str, body: bytes | None = None, kind: str = "application/json") -> Any:
        connection = HTTPConnection(self.rest)
        try:
            connection.request(method, path, body, {"Content-Type": kind})
            response = connection.getresponse()
            text = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise BenchError(f"{method} {path} gave {response.status}: {text.decode()}")
        return json.loads(text)

    def upload(self, component: Path) -> str:
        """Returns its id."""
        boundary = b"tidemill-bench-boundary"
        head = b'--%s\r\nContent-Disposition: form-data; name="jarfile"; filename="job.wasm"\r\n\r\n' % boundary
        body = head + component.read_bytes() + b"\r\n--%s--\r\n" % boundary
        reply = self.call("POST", "/jars/upload", body, f"multipart/form-data; boundary={boundary.decode()}")
        return str(reply["filename"]).rpartition("/")[2]

    def subtasks(self, job: str) -> list[dict[str, Any]]:
        vertices = self.call("GET", f"/jobs/{job}")["vertices"]
        return [each for one in vertices for each in self.call("GET", f"/jobs/{job}/vertices/{one['id']}")["subtasks"]]

    def is_running(self, job: str) -> bool:
        """Whether every task runs."""
        details = self.call("GET", f"/jobs/{job}")
        counts = details["status-counts"]
        return bool(details["state"] == "RUNNING" and counts["RUNNING"] == sum(counts.values()))

    def cancel(self, job: str) -> None:
        self.call("PATCH", f"/jobs/{job}?mode=cancel")
        wait_until("a job to be cancelled", lambda: self.call("GET", f"/jobs/{job}")["state"] == "CANCELED")

    def attached(self, contender: Contender, name: str) -> Contender:
        """The same `tidemill run` on this cluster. Its CPU time and RSS are only the client's."""

        def command(output: Path) -> Command:
            binary, run, *rest = contender.command(output)
            return [binary, run, "-m", self.rest, *rest]

        return replace(contender, name=name, command=command)

    def _server(self, name: str, verb: str, *settings: str) -> subprocess.Popen[bytes]:
        return self.start(name, [engines.binary(), verb, *(f"-D{it}" for it in (f"sandbox.paths={CACHE}", *settings))])

    def _announced(self, prefix: str) -> str:
        def found() -> list[str]:
            log = (self.folder / "jobmanager.log").read_text()
            if self.job_manager.poll() is not None:
                raise BenchError(f"the JobManager has ended:\n{log}")
            return re.findall(rf"{prefix}(\S+)\n", log)

        wait_until("the JobManager", found)
        return found()[0]


@contextmanager
def cluster() -> Iterator[Cluster]:
    """A JobManager, as yet without TaskManagers."""
    with ExitStack() as stack:
        yield Cluster(stack)

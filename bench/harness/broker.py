"""The Apache Kafka broker that the tests use, and the Java program that loads it."""

import json
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.cache import CACHE, CHECKOUT, BenchError, call, prepared

_QUIET = "-Dorg.slf4j.simpleLogger.defaultLogLevel=error"


class Broker:
    def __init__(self, process: "subprocess.Popen[str]", address: str, class_path: str) -> None:
        self._process = process
        self.address = address
        self._class_path = class_path

    def ask(self, do: str, topic: str, number: int = 0) -> Any:
        """See tests/kafka/Client.java."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        print(json.dumps({"do": do, "topic": topic, "number": number}), file=requests, flush=True)
        answer = json.loads(answers.readline() or '{"error": "it has ended"}')
        if "error" in answer:
            raise BenchError(f"the broker could not do `{do}`: {answer['error']}")
        return answer["ok"]

    def count(self, topic: str) -> int:
        return sum(self.ask("ends", topic))

    def load(self, *args: str | int) -> str:
        """See bench/kafka/Load.java."""
        return call(["java", "-Xms512m", _QUIET, "-cp", self._class_path, "Load", self.address, *map(str, args)])


def _free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


@contextmanager
def broker() -> Iterator[Broker]:
    kafka = call(["bash", "-c", '. tests/setup/kafka.sh; echo -n "$TIDEMILL_KAFKA"'], cwd=CHECKOUT)
    if not kafka:
        raise BenchError("tests/setup/kafka.sh could not install Kafka. It needs Maven and a JDK")
    source = CHECKOUT / "bench/kafka/Load.java"
    load = prepared("kafka", [source], lambda folder: call(["javac", "-proc:none", "-cp", kafka, "-d", folder, source]))
    # The broker deletes its folder and exits when its standard input is closed.
    folder, address, controller = Path(tempfile.mkdtemp(dir=CACHE, prefix="broker-")), _free_address(), _free_address()
    own = f"listeners=PLAIN://{address},CONTROLLER://{controller}\ncontroller.quorum.voters=1@{controller}\n"
    settings = (CHECKOUT / "tests/kafka/server.properties").read_text() + own + f"log.dirs={folder}/data\n"
    (folder / "server.properties").write_text(settings)
    command = ["java", "-Xms1g", "-Xmx1g", _QUIET, "-cp", kafka, "Broker", str(folder), address]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        yield Broker(process, address, f"{load}:{kafka}")

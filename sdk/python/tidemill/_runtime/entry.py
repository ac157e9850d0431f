"""The component's exports."""

import importlib
import json
import logging
import os
import random
import sys
import time
from typing import Any

from componentize_py_types import Err
from wit_world.exports.guest import Refusal_Error, Refusal_Help

from .. import __version__
from .._env import Env
from .._plan import Job
from . import arguments, console, files, host
from .chain import Chain
from .collector import Collector


class Guest:
    """componentize-py makes a new one for each call, so what lasts is kept on the class."""

    jobs: list[Job]
    chain: Chain
    collector: Collector

    def plan(self, args: list[str]) -> str:
        # Held, because what argparse prints before it exits is the answer and not output.
        console.stdout.held = console.stderr.held = True
        try:
            Guest.jobs = _run_main(args)
            sdk = {"language": "python", "version": __version__}
            return json.dumps({"version": 1, "sdk": sdk, "jobs": [job.plan() for job in Guest.jobs]}, allow_nan=False)
        except SystemExit as stop:
            if not stop.code:
                raise Err(Refusal_Help(console.stdout.take())) from None
            reason = stop.code if isinstance(stop.code, str) else console.stderr.take().strip()
            raise Err(Refusal_Error(reason or f"main exited with status {stop.code}")) from None
        except MemoryError as error:
            host.fail(None, error)
        except BaseException as error:
            raise Err(Refusal_Error(console.explain(error))) from None
        finally:
            console.stdout.held = console.stderr.held = False
            console.flush()

    def open(self, task: str) -> None:
        try:
            document = json.loads(task)
            Guest.chain = Chain(Guest.jobs[document["job"]], document)
            Guest.collector = Collector()
        except BaseException as error:
            host.fail(None, error)

    def process(self, operator: int, frame: bytes) -> int:
        try:
            Guest.chain.process(operator, frame)
            Guest.collector.between_batches()
            console.flush()
        except BaseException as error:
            host.fail(operator, error)
        return 0


def _run_main(args: list[str]) -> list[Job]:
    manifest = _start()
    module = importlib.import_module(manifest["entry"])
    if not callable(main := getattr(module, "main", None)):
        raise SystemExit(f"{manifest['entry']}.py must define a function main(env) or main(env, args)")
    env = Env()
    main(env, *arguments.for_main(main, args, manifest["name"]))
    return [job for job in env._jobs if job.nodes]


def _start() -> Any:
    """Mounts the job, and renews what the interpreter's snapshot froze."""
    files.mount(host.files())
    with open("/manifest.json") as file:
        manifest = json.load(file)
    sys.path[:] = [files.JOB, f"{files.JOB}/src", "/python", files.PACKAGES]
    sys.argv[:] = [manifest["name"]]
    sys.stdout, sys.stderr = console.stdout, console.stderr
    os.environ.clear()
    random.seed()
    vars(logging)["_startTime"] = time.time_ns()
    return manifest

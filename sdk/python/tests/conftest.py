import os
import subprocess
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PRELUDE = (
    "from dataclasses import dataclass, field; from datetime import *; from typing import *; from tidemill import *\n"
)


class Project:
    """A folder in which a test writes a job and runs the real `tidemill`."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def job(self, source):
        """Writes job.py. Its first line imports what most jobs need."""
        return self.write("job.py", PRELUDE + textwrap.dedent(source).lstrip("\n"))

    def tidemill(self, *words):
        command = [os.environ.get("TIDEMILL", "tidemill"), *map(str, words)]
        return subprocess.run(command, cwd=self.folder, input="", capture_output=True, text=True, timeout=900)

    def _run(self, source, args, parallelism, settings):
        if source:
            self.job(source)
        options = [word for setting in settings for word in ("-D", setting)]
        return self.tidemill("run", "-p", parallelism, *options, ".", *args)

    def run(self, source=None, *args, parallelism=1, settings=()):
        """The lines that the job printed."""
        done = self._run(source, args, parallelism, settings)
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr
        return done.stdout.splitlines()

    def fail(self, source=None, *args, parallelism=1, settings=()):
        """What the failing job's run printed on standard error."""
        done = self._run(source, args, parallelism, settings)
        assert done.returncode in (1, 2), (done.returncode, done.stdout, done.stderr)
        return done.stderr


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)

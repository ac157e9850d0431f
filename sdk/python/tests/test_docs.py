"""Runs what the docs show, and checks what they promise about types."""

import os
import re
import subprocess
import sys

import pytest
from conftest import ROOT

import tidemill
from tidemill.testing import JobFailedError, TestJob

SDK = ROOT / "sdk/python"
# A block with a title is written to that file. The commands of a `console` block are run, and their output compared.
BLOCK = re.compile(r"^```(\w+)(?: title=\"(.+?)\")?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def mypy(project, *files):
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", project.folder.parent / "mypy", *files]
    environment = os.environ | {"MYPYPATH": str(SDK)}
    return subprocess.run(command, cwd=project.folder, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize("page", ["tutorial.md", "api.md"])
def test_the_examples_print_what_the_page_says(project, page):
    tools = project.folder / ".bin"
    tools.mkdir()
    (tools / "tidemill").symlink_to(os.path.abspath(os.environ["TIDEMILL"]))
    path = os.pathsep.join([str(tools), os.path.dirname(sys.executable), os.environ["PATH"]])
    commands, jobs = 0, set()
    for language, title, body in BLOCK.findall((ROOT / "docs/python" / page).read_text()):
        assert title or language != "python", f"this example is never run:\n{body}"
        if title:
            project.write(title, body)
            jobs |= {title} if language == "python" and "test_" not in title else set()
        elif language == "console":
            for session in body.split("$ ")[1:]:
                command, *expected = session.splitlines()
                environment = os.environ | {"PATH": path}
                done = subprocess.run(
                    command, shell=True, cwd=project.folder, env=environment, capture_output=True, text=True
                )
                assert done.returncode == 0, done.stdout + done.stderr
                assert not expected or sorted(done.stdout.splitlines()) == sorted(expected)
                commands += 1
    assert commands
    assert mypy(project, *jobs).startswith("Success")


def test_the_api_page_names_all_that_is_public():
    page = (ROOT / "docs/python/api.md").read_text()
    assert [name for name in tidemill.__all__ if not re.search(rf"`[^`\n]*\b{name}\b", page)] == []


def test_mypy_follows_a_stream(project):
    source = """
        from dataclasses import dataclass
        from tidemill import Env, Files, Tumbling, ValueState

        @dataclass
        class Row:
            user: str

        def main(env: Env) -> None:
            counts = env.read(Files.csv("in", Row)).key_by(lambda row: row.user).window(Tumbling(1)).count()
            counts.map(lambda window: window.key + window.value)
            ValueState("last", int | None).set("one")
    """
    errors = mypy(project, project.write("typed.py", source)).splitlines()
    assert 'typed.py:10: error: Unsupported operand types for + ("str" and "int")' in errors[0]
    assert 'typed.py:11: error: Argument 1 to "set" of "ValueState" has incompatible type "str"' in errors[1]


def test_the_test_kit_reports_a_failure_and_a_sink_that_was_not_captured(project):
    source = (
        'def main(env):\n    env.read(Files.json_lines("in", int)).id("in").map(lambda n: 1 // n).print().id("out")'
    )
    job = TestJob(project.job(source)).capture("out")
    assert job.input("in", []).run().records("out") == []
    outputs = job.input("in", [1, 2]).run()
    assert outputs.records("out", int) == [1, 0]
    with pytest.raises(KeyError, match="was not captured"):
        outputs.records("other")
    with pytest.raises(JobFailedError, match="ZeroDivisionError"):
        job.input("in", [0]).run()

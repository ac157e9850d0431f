"""Installs or builds each engine and its jobs, and says how to run them."""

import json
import os
import shutil
import sys
from functools import cache
from pathlib import Path

from harness.cache import CACHE, CHECKOUT, Command, call, prepared
from harness.measure import Contender

PARALLELISM = "2"
EXAMPLES = {"Rust": "examples", "Python": "examples/python", "TypeScript": "examples/ts"}

_JVM_OPTIONS = ["-Xms1g", "-Xmx4g", "-XX:+UseParallelGC"]


def tidemill(language: str, example: str, source: Path, *args: str) -> Contender:
    """An example, built, with its machine code in the compile cache."""
    job: Command = (component(language, example), "--input", source, *args)
    call([binary(), "plan", *job, "--output", CACHE / "unused"])
    return Contender(
        f"Tidemill, {language}", lambda output: [binary(), "run", "-p", PARALLELISM, *job, "--output", output]
    )


def flink(main_class: str, source: Path, *args: str) -> Contender:
    """One of the Java jobs in bench/flink, on a cluster inside its own JVM."""
    java = flink_java(main_class)
    return Contender("Flink 2.3.0", lambda output: [*java, PARALLELISM, source, output, *args])


def flink_java(main_class: str, *jvm_options: str) -> Command:
    """The command for one of those jobs, without its arguments."""
    project = CHECKOUT / "bench/flink"

    def build(folder: Path) -> None:
        shutil.copytree(project / "src", folder / "src")
        shutil.copy(project / "pom.xml", folder)
        call(["mvn", "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies"], cwd=folder)

    built = prepared("flink", [project / "pom.xml", *project.glob("src/**/*.java")], build) / "target"
    class_path = f"{built}/classes:{built}/dependency/*"
    return ("java", *_JVM_OPTIONS, *jvm_options, "-cp", class_path, f"bench.{main_class}")


def pyflink(script: str, source: Path, *args: str) -> Contender:
    """One of the jobs in bench/pyflink, in the execution mode that $PYFLINK_MODE names."""
    project = CHECKOUT / "bench/pyflink"
    mode = os.environ.get("PYFLINK_MODE", "thread")

    def install(folder: Path) -> None:
        call([sys.executable, "-m", "venv", folder])
        call([folder / "bin/pip", "install", "--quiet", "--requirement", project / "requirements.txt"])

    scripts = prepared("pyflink", [project / "requirements.txt"], install) / "bin"

    def command(output: Path) -> Command:
        return [scripts / "python", project / script, PARALLELISM, source, output, *args, mode]

    environment = {"PATH": f"{scripts}:{os.environ['PATH']}", "JAVA_TOOL_OPTIONS": " ".join(_JVM_OPTIONS)}
    return Contender(f"PyFlink 2.3.0, {mode} mode", command, environment)


@cache
def binary() -> Path:
    """$TIDEMILL, or else a release build of this checkout."""
    if given := os.environ.get("TIDEMILL"):
        return Path(shutil.which(given) or given).absolute()
    return built("tidemill")


def built(name: str, *targets: str) -> Path:
    """A program of this checkout, in a release build."""
    exported = call(["bash", "-c", ". tests/setup/rocksdb.sh >&2 && env -0"], cwd=CHECKOUT)
    os.environ.update(variable.partition("=")[::2] for variable in exported.split("\0") if variable)
    build = ["cargo", "build", "--release", "--workspace", "--features", "full", *targets]
    messages = call([*build, "--message-format", "json-render-diagnostics"], cwd=CHECKOUT)
    programs = (Path(json.loads(line).get("executable") or "") for line in messages.splitlines())
    return next(program for program in programs if program.name == name)


@cache
def component(language: str, example: str) -> Path:
    """An example, built."""
    path = CACHE / "components" / f"{example}-{language.lower()}.wasm"
    path.parent.mkdir(parents=True, exist_ok=True)
    call([binary(), "build", CHECKOUT / EXAMPLES[language] / example, "-o", path])
    return path

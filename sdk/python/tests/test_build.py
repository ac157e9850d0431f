import zipfile

import pytest

PRINTS = "def main(env):\n    env.from_iter([{}]).print()\n"


def wheel(project, name, files, tag="py3-none-any"):
    """Writes a wheel, and a requirements.txt that looks for it nowhere else."""
    info = f"{name}-1.0.dist-info"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/RECORD": "",
    }
    with zipfile.ZipFile(project.folder / f"{name}-1.0-{tag}.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    project.write("requirements.txt", f"--no-index\n--find-links .\n{name}\n")


def test_a_dependency_is_bundled_with_its_data_and_metadata(project):
    module = (
        "from importlib import metadata, resources\n"
        "try:\n    import ctypes\nexcept ImportError:\n    pass\n"
        "WORD = (resources.files('greeter') / 'words/hello.txt').read_text() + metadata.version('greeter')\n"
    )
    wheel(project, "greeter", {"greeter/__init__.py": module, "greeter/words/hello.txt": "hello "})
    assert project.run("import greeter\n" + PRINTS.format("greeter.WORD")) == ["hello 1.0"]


def test_a_single_file_lists_its_dependencies_and_imports_its_neighbours(project):
    project.write("words.py", "WHEN = '3rd of May 2021'")
    project.write("unrelated.py", "this is not Python")
    project.write(
        "parse_dates.py",
        """
        # /// script
        # dependencies = ["python-dateutil==2.9.0.post0", "tidemill"]
        # ///
        import words

        def parse(text):
            from dateutil import parser
            return parser.parse(text).date()

        def main(env, args):
            env.from_iter([words.WHEN, *args]).map(parse).print()
        """,
    )
    done = project.tidemill("run", "-p", 1, "parse_dates.py", "1 Jan 2000")
    assert done.stdout.split() == ["2021-05-03", "2000-01-01"], done.stderr
    assert project.tidemill("build", "parse_dates.py", "-o", "job.wasm").returncode == 0
    assert b"unrelated.py" not in (project.folder / "job.wasm").read_bytes()


def test_a_project_names_its_entry_and_data_files(project):
    project.write("pyproject.toml", '[tool.tidemill]\nentry = "shop.jobs"\ninclude = ["tables"]\n')
    project.write("tables/rates.txt", "rates")
    project.write("input.csv", "not bundled")
    project.write("src/shop/__init__.py", "")
    project.write("src/shop/names.txt", "names")
    project.write("src/shop/paths.py", "from pathlib import Path\nHERE = Path(__file__).parent\n")
    items = (
        "(HERE / 'names.txt').read_text(), *map(Path.read_text, Path('tables').glob('*')), Path('input.csv').exists()"
    )
    project.write("src/shop/jobs.py", "from .paths import HERE, Path\n" + PRINTS.format(items))
    assert project.run() == ["names", "rates", "false"]


def test_a_build_is_skipped_until_a_bundled_file_changes(project):
    assert project.run(PRINTS.format(1)) == ["1"]
    assert "Packing" in project.stderr
    project.write("notes.txt", "")
    assert project.run() == ["1"]
    assert "Packing" not in project.stderr
    assert project.run(PRINTS.format(2)) == ["2"]


def test_the_newest_syntax_works_whichever_python_builds_it(project):
    assert project.run("def same[T](value: T) -> T:\n    return value\n" + PRINTS.format("same(1)")) == ["1"]


def refusal(project):
    done = project.tidemill("build", ".", "-o", "job.wasm")
    assert done.returncode == 1
    assert not (project.folder / "job.wasm").exists()
    return done.stderr


@pytest.mark.parametrize(
    ("source", "messages"),
    [
        ("def main(env):\n    return (1 +\n\nx = = 1", ["job.py:", "x = = 1"]),
        ("def main(env):\n    import numpy", ["job.py:3", "`numpy`", "pyproject.toml"]),
        ("import ssl", ["job.py:2", "`ssl`", "cannot run in WebAssembly"]),
    ],
)
def test_a_job_that_cannot_run_does_not_build(project, source, messages):
    project.job(source)
    error = refusal(project)
    assert all(message in error for message in messages), error


@pytest.mark.parametrize(
    ("files", "tag", "messages"),
    [
        ({"fast.py": ""}, "cp314-cp314-manylinux2014_x86_64", ["no pure-Python wheel of `fast`", "copy its Python"]),
        ({"fast.py": "", "_fast.so": ""}, "py3-none-any", ["_fast.so is native code"]),
        ({"fast.py": "import ctypes"}, "py3-none-any", ["fast.py:1, in a dependency", "`ctypes`"]),
    ],
)
def test_a_dependency_that_cannot_run_is_named(project, files, tag, messages):
    wheel(project, "fast", files, tag)
    project.job("import fast")
    error = refusal(project)
    assert all(message in error for message in messages), error


def test_a_missing_entry_or_data_file_is_explained(project):
    project.write("pyproject.toml", '[tool.tidemill]\ninclude = ["rates.csv"]\n')
    assert "`include` names rates.csv" in refusal(project)
    project.write("rates.csv", "")
    assert "Put `main(env, args)` in job.py" in refusal(project)
    assert "must define a function main" in project.fail("x = 1")

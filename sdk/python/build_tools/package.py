"""Checks a job's sources and imports, and packs them with its dependencies into the archive that the guest mounts.

Takes the path of a JSON request from `tidemill build`. Prints what is wrong, and exits with 1, if the job cannot run.
"""

import ast
import json
import subprocess
import sys
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MOST_BYTES = 64 << 20
NATIVE = {".so", ".pyd", ".dylib", ".dll"}
ROOTS = ("job", "job/src", "packages")
"""Where in the archive modules are looked for."""


@dataclass(frozen=True)
class Import:
    module: str
    names: list[str]
    line: int
    required: bool


class Job:
    def __init__(self, request: dict[str, Any]) -> None:
        self.folder = Path(request["folder"])
        self.files = {f"job/{Path(name).as_posix()}": self.folder / name for name in request["files"]}
        if request["packages"]:
            packages = Path(request["packages"])
            for path in packages.rglob("*"):
                name = path.relative_to(packages).as_posix()
                if path.is_file() and not name.startswith(("bin/", ".")) and path.suffix != ".pyc":
                    self.files[f"packages/{name}"] = path
        self.built_in = set(Path(request["modules"]).read_text().split())
        self.folders = {str(parent) for name in self.files for parent in Path(name).parents}
        self.reached: set[str] = set()

    def find(self, module: str) -> str | None:
        stems = [f"{root}/{module.replace('.', '/')}" for root in ROOTS]
        files = (name for stem in stems for name in (f"{stem}/__init__.py", f"{stem}.py") if name in self.files)
        return next(files, None) or next((stem for stem in stems if stem in self.folders), None)

    def check(self, entry: str) -> None:
        """Follows the job's imports, and those that its dependencies make as they load."""
        pending = [entry]
        while pending:
            module = pending.pop()
            name = self.find(module)
            if name is None or name not in self.files or name in self.reached:
                continue
            self.reached.add(name)
            package = module if name.endswith("/__init__.py") else module.rpartition(".")[0]
            own = name.startswith("job/")
            for each in imports(parse(self.files[name]), package, in_functions=own):
                top = each.module.partition(".")[0]
                if self.find(top) is None:
                    if top not in self.built_in and each.required:
                        sys.exit(self.missing(name, each.line, top))
                elif each.required or own:
                    if own and each.required and self.find(each.module) is None and top in self.own_modules():
                        sys.exit(self.missing(name, each.line, each.module))
                    pending += [top, each.module, *(f"{each.module}.{member}" for member in each.names)]

    def own_modules(self) -> set[str]:
        return {Path(name).name for name in self.folders if str(Path(name).parent) in ROOTS[:2]}

    def missing(self, name: str, line: int, module: str) -> str:
        root, _, path = name.partition("/")
        place = f"{self.folder / path}:{line}" if root == "job" else f"{path}:{line}, in a dependency"
        if module in sys.stdlib_module_names:
            return (
                f"{place}: `{module}` is a part of the standard library that cannot run in WebAssembly. "
                f"Remove the {'import' if root == 'job' else 'dependency'}, or do that work outside the job."
            )
        return (
            f"{place}: no module named `{module}`. If it is a pure-Python package, list it in `dependencies` in "
            "pyproject.toml, in requirements.txt, or in a single file's `# /// script` block."
        )

    def pack(self, manifest: dict[str, str], archive: Path) -> None:
        for name, path in self.files.items():
            if path.suffix in NATIVE:
                sys.exit(f"{name.partition('/')[2]} is native code, which cannot run in WebAssembly. Use pure Python.")
        sizes = {name: path.stat().st_size for name, path in self.files.items()}
        if sum(sizes.values()) > MOST_BYTES:
            largest = self.files[max(sizes, key=sizes.__getitem__)]
            sys.exit(
                f"the job's files exceed {MOST_BYTES >> 20} MiB, and {largest} is the largest. Read data as a source."
            )
        with zipfile.ZipFile(archive, "w") as zipped:
            # ZipInfo's fixed date makes equal sources give equal packages.
            zipped.writestr(zipfile.ZipInfo("manifest.json"), json.dumps(manifest))
            for name, path in sorted(self.files.items()):
                zipped.writestr(zipfile.ZipInfo(name), path.read_bytes(), zipfile.ZIP_DEFLATED)


def parse(path: Path) -> ast.AST:
    try:
        tree = ast.parse(path.read_bytes(), path)
        compile(tree, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        # This Python may be older than the job's, so ruff decides. What it accepts has its imports checked as it loads.
        command = [
            "check",
            "--isolated",
            "--no-cache",
            "--target-version=py314",
            "--select=E9,F7",
            "--quiet",
            str(path),
        ]
        ruff = subprocess.run([sys.executable, "-m", "ruff", *command], capture_output=True, text=True, check=False)
        if ruff.returncode:
            sys.exit((ruff.stdout + ruff.stderr).rstrip())
        return ast.Module([], [])
    return tree


def imports(node: ast.AST, package: str, *, in_functions: bool, required: bool = True) -> Iterator[Import]:
    """An import under `if`, `with`, or a `try` that has a handler, is one that the module may do without."""
    if isinstance(node, ast.Import):
        yield from (Import(alias.name, [], node.lineno, required) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        parents = package.split(".")
        base = parents[: len(parents) - node.level + 1] if node.level else []
        if module := ".".join(filter(None, [*base, node.module])):
            yield Import(module, [alias.name for alias in node.names], node.lineno, required)
    elif in_functions or not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        guarded = isinstance(node, ast.If | ast.With) or (isinstance(node, ast.Try) and bool(node.handlers))
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                yield from imports(child, package, in_functions=in_functions, required=required and not guarded)


def main() -> None:
    warnings.simplefilter("ignore")
    request = json.loads(Path(sys.argv[1]).read_text())
    job = Job(request)
    entries = [request["entry"]] if request["entry"] else ["job", "main"]
    entry = next((entry for entry in entries if job.find(entry) in job.files), None)
    if entry is None:
        sys.exit(
            f"{job.folder} has no module `{entries[0]}`. Put `main(env, args)` in job.py, "
            "or name its module as `entry` under [tool.tidemill] in pyproject.toml."
        )
    job.check(entry)
    if request["single"]:
        job.files = {
            name: path for name, path in job.files.items() if name in job.reached or name.startswith("packages/")
        }
    job.pack({"entry": entry, "name": request["name"]}, Path(request["archive"]))


if __name__ == "__main__":
    main()

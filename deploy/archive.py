#!/usr/bin/env python3
"""Makes the release archive for this machine's processor, and prints its path."""

import argparse
import hashlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
FEATURES = ["--locked", "--features", "full"]
COMPLETIONS = {
    "bash": "bash-completion/completions/tidemill",
    "zsh": "zsh/site-functions/_tidemill",
    "fish": "fish/vendor_completions.d/tidemill.fish",
}
LICENCE_FILE = re.compile(r"(LICEN[CS]ES?|COPYING|COPYRIGHT|NOTICE|UNLICENSE)(?!.*\.(rs|py|sh|c|h)$)", re.IGNORECASE)

# Each part that is shipped, and the files with its terms.
Notices = dict[str, list[Path]]


def run(*command: str | Path) -> str:
    try:
        return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    except FileNotFoundError:
        sys.exit(f"making the archive needs `{command[0]}`: install it, or add it to PATH")
    except subprocess.CalledProcessError as failure:
        sys.exit(f"`{command[0]}` failed with status {failure.returncode}")


def licence_files(folder: Path) -> list[Path]:
    """At any depth, since a crate may carry a C library."""
    return sorted(path for path in folder.rglob("*") if LICENCE_FILE.match(path.name) and path.is_file())


def crate_notices(metadata: dict[str, Any]) -> Notices:
    """Build dependencies count too: OpenSSL is linked through one."""
    tree = run("cargo", "tree", *FEATURES, "--package=tidemill-cli", "--edges=normal,build", "--prefix=none")
    used = {tuple(line.split()[:2]) for line in tree.splitlines()}
    return {
        f"{crate['name']} {crate['version']} ({crate['license']})": licence_files(Path(crate["manifest_path"]).parent)
        for crate in metadata["packages"]
        if crate["source"] and (crate["name"], f"v{crate['version']}") in used
    }


def own_libraries(binary: Path) -> dict[str, Path]:
    """The shared libraries that the binary takes from RocksDB's folder and not from the system, by their names."""
    found = {name: Path(path) for name, path in re.findall(r"(\S+) => (/.*) \(0x", run("ldd", binary))}
    folder = os.environ.get("ROCKSDB_LIB_DIR")
    own = {name: path for name, path in found.items() if folder and (Path(folder) / name).exists()}
    if any(name.startswith("librocksdb") for name in found.keys() - own.keys()):
        sys.exit(f"{binary} links a shared RocksDB. Name its folder in ROCKSDB_LIB_DIR: source tests/setup/rocksdb.sh")
    return own


def library_notices(library: Path) -> Notices:
    """From the record of the conda package that installed it."""
    file = library.resolve()
    prefix = file.parent.parent
    for record in (json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")):
        if str(file.relative_to(prefix)) in record["files"]:
            installed = [prefix / name for name in record["files"] if name.startswith("share/licenses/")]
            packaged = licence_files(Path(record["extracted_package_dir"], "info/licenses"))
            gpl = [Path("/usr/share/common-licenses/GPL-3")] if record["license"].startswith("GPL-3") else []
            if not installed + packaged:
                sys.exit(f"the licence of {record['name']} has left conda's package cache. Delete {prefix} and retry")
            title = f"{record['name']} {record['version']} ({record['license']}), as conda-forge builds it"
            return {title: installed + packaged + [path for path in gpl if path.exists()]}
    sys.exit(f"the licence of {file} is not known, since conda did not install it. Source tests/setup/rocksdb.sh")


def notices_text(notices: Notices) -> str:
    """A text that several parts have is given once."""
    parts_by_text: dict[str, list[str]] = {}
    for part, files in sorted(notices.items()):
        for text in dict.fromkeys(file.read_text(errors="replace").strip() for file in files):
            parts_by_text.setdefault(text, []).append(part)
    sections = ["Tidemill is built with these parts, whose terms follow.\n\n" + "\n".join(sorted(notices))]
    sections += ["\n".join([*parts, "", text]) for text, parts in parts_by_text.items()]
    return f"\n\n{'=' * 80}\n".join(sections) + "\n"


def stage(binary: Path, metadata: dict[str, Any], top: Path) -> None:
    def made(name: str) -> Path:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        return top / name

    notices = crate_notices(metadata)
    notices["The dashboard's libraries"] = list(ROOT.glob("dashboard/dist/licenses.txt"))
    run("strip", "--strip-debug", "-o", made("bin/tidemill"), binary)
    for name, library in own_libraries(binary).items():
        run("strip", "--strip-debug", "-o", made(f"lib/{name}"), library)
        notices |= library_notices(library)
    if (folder := os.environ.get("ROCKSDB_LIB_DIR")) and Path(folder, "librocksdb.a").exists():
        notices |= library_notices(Path(folder, "librocksdb.a"))
    # RocksDB's own libraries look beside themselves already.
    run("patchelf", "--set-rpath", "$ORIGIN/../lib", top / "bin/tidemill")

    for shell, name in COMPLETIONS.items():
        made(f"share/{name}").write_text(run(binary, "completions", shell))
    for name in run("git", "ls-files", "-z", "README.md", "docs", "wit", "deploy").split("\0")[:-1]:
        if ROOT / name != Path(__file__).resolve():
            shutil.copy(ROOT / name, made(f"share/tidemill/{name}"))
    for licence in ROOT.glob("LICENSE*"):
        shutil.copy(licence, top)
    made("NOTICES.txt").write_text(notices_text(notices))
    standard_library = Path(run("rustc", "--print", "sysroot").strip(), "share/doc/rust/COPYRIGHT-library.html")
    shutil.copy(standard_library, made("NOTICES-rust-std.html"))


def pack(top: Path, archive: Path) -> None:
    committed = int(run("git", "log", "-1", "--format=%ct"))

    def impersonal(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname, member.mtime = 0, 0, "", "", committed
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        return member

    with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
        tar.add(top, top.name, filter=impersonal)
    with archive.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    Path(f"{archive}.sha256").write_text(f"{digest}  {archive.name}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, help="a binary of this checkout to pack, in place of building one")
    parser.add_argument("folder", type=Path, nargs="?", help="where it goes, by default Cargo's target folder")
    args = parser.parse_args()

    metadata = json.loads(run("cargo", "metadata", *FEATURES, "--format-version=1", "--filter-platform=host-tuple"))
    target = Path(metadata["target_directory"])
    if args.binary is None:
        run("cargo", "build", *FEATURES, "--release", "--workspace")
    binary = (args.binary or target / "release/tidemill").resolve()
    name = "-".join(run(binary, "--version").split())
    archive = (args.folder or target).resolve() / f"{name}-{platform.machine()}-linux.tar.gz"
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        stage(binary, metadata, Path(scratch, name))
        pack(Path(scratch, name), archive)
    print(archive)


if __name__ == "__main__":
    main()

"""A read-only file system over zip archives, since a guest has no files.

It stands in for the few calls on which `import`, `open`, `pathlib` and `importlib.resources` rest, so that they work
unchanged on the standard library, the job and its dependencies.
"""

import _io
import builtins
import errno
import io
import os
import posix
import stat
import tokenize
from collections.abc import Iterator
from typing import Any, Self
from zipfile import ZipFile, ZipInfo

JOB = "/job"
PACKAGES = "/packages"

_files: dict[str, tuple[ZipFile, ZipInfo]] = {}
_folders: dict[str, set[str]] = {}


def mount(archive: bytes) -> None:
    zipped = ZipFile(io.BytesIO(archive))
    for entry in zipped.infolist():
        path = "/" + entry.filename
        _files[path] = zipped, entry
        while path != "/":
            path, name = os.path.split(path)
            _folders.setdefault(path, set()).add(name)


def _resolve(path: Any) -> str:
    return os.path.normpath(os.path.join(JOB, os.fsdecode(path)))


def _missing(path: Any) -> OSError:
    reason = "No such file in the job's package (see `include` under [tool.tidemill])"
    return FileNotFoundError(errno.ENOENT, reason, os.fspath(path))


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *_: Any,
    **__: Any,
) -> Any:
    if set(mode) - set("rbt"):
        raise PermissionError(errno.EROFS, "A job cannot write files except through a sink", os.fspath(file))
    if (found := _files.get(_resolve(file))) is None:
        raise _missing(file)
    stream = io.BytesIO(found[0].read(found[1]))
    stream.name = os.fspath(file)
    if "b" in mode:
        return stream
    return io.TextIOWrapper(stream, "utf-8" if encoding in (None, "locale") else encoding, errors, newline)


def _stat(path: Any, **_: Any) -> os.stat_result:
    resolved = _resolve(path)
    if resolved in _files:
        mode, size = stat.S_IFREG | 0o444, _files[resolved][1].file_size
    elif resolved in _folders:
        mode, size = stat.S_IFDIR | 0o555, 0
    else:
        raise _missing(path)
    return os.stat_result((mode, hash(resolved), 0, 1, 0, 0, size, 0, 0, 0))


def _listdir(path: Any = ".") -> list[str]:
    if (names := _folders.get(_resolve(path))) is None:
        raise _missing(path)
    return sorted(names)


class _Entry:
    def __init__(self, folder: Any, name: str) -> None:
        self.name = name
        self.path = os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def is_dir(self, **_: Any) -> bool:
        return _resolve(self.path) in _folders

    def is_file(self, **_: Any) -> bool:
        return not self.is_dir()

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink

    def stat(self, **_: Any) -> os.stat_result:
        return _stat(self.path)


class _Scan:
    def __init__(self, path: Any = ".") -> None:
        self._entries = iter([_Entry(path, name) for name in _listdir(path)])

    def __iter__(self) -> Iterator[_Entry]:
        return self

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def close(self, *_: Any) -> None:
        pass

    __exit__ = close


def install() -> None:
    for module in (os, posix):
        vars(module).update(stat=_stat, lstat=_stat, listdir=_listdir, scandir=_Scan, getcwd=lambda: JOB)
    for module in (builtins, io, _io):
        vars(module).update(open=_open)
    for module in (io, _io):
        vars(module).update(open_code=lambda path: _open(path, "rb"))
    vars(tokenize).update(_builtin_open=_open)

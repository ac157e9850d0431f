"""The module that componentize-py runs and then snapshots. The result is the interpreter that every job shares.

No job's code runs here, so none of it can freeze a time or a random number.
"""

import gc
import importlib
import io
import os
import sys
import zipfile
from pathlib import Path

import tzdata

from tidemill._runtime import files
from tidemill._runtime.entry import Guest

__all__ = ["Guest"]

# The rest of the standard library is compiled when a job first imports it.
PRELOADED = """
    __future__ _colorize _strptime ast bisect calendar collections.abc contextlib csv encodings.ascii encodings.cp437
    encodings.latin_1 encodings.utf_8_sig gettext hashlib importlib.readers importlib.resources linecache locale
    shutil statistics string textwrap unicodedata urllib.parse warnings
"""
# These need native code that is not there, or a terminal.
LEFT_OUT = """
    __pycache__ __phello__ _pyrepl antigravity bz2 ctypes curses dbm ensurepip idlelib lzma multiprocessing pty
    pydoc_data site-packages ssl tkinter tty turtle turtledemo venv
"""


def library() -> bytes:
    """The standard library's sources and the time zones, as they are mounted under /python."""
    archive = io.BytesIO()
    left_out = LEFT_OUT.split()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        for root, mounted in ("/python", "python"), (tzdata.__path__[0], "python/tzdata"):
            for folder, folders, names in os.walk(root):
                folders[:] = sorted(name for name in folders if name not in left_out and not name.startswith("config-"))
                for name in sorted(names):
                    if name.removesuffix(".py") not in left_out:
                        entry = zipfile.ZipInfo(f"{mounted}{folder.removeprefix(root)}/{name}")
                        zipped.writestr(entry, Path(folder, name).read_bytes(), zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def prepare() -> None:
    for name in PRELOADED.split():
        importlib.import_module(name)
    files.mount(library())
    del sys.modules["tzdata"]
    with open(Path(__file__).with_name("modules.txt"), "w") as listing:
        files.install()
        names = {name.removesuffix(".py") for name in os.listdir("/python")}
        listing.write("\n".join(sorted({*names, *sys.builtin_module_names, "tidemill", "__main__"})))
    sys.dont_write_bytecode = True
    sys.path_importer_cache.clear()
    sys.set_int_max_str_digits(0)
    gc.collect()
    gc.freeze()


prepare()

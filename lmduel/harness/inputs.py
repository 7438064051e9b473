"""The files that a user's own model depends on, found by watching it run.

A cached row stands only while every one of them is as it was.
"""

import hashlib
import os
import site
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from lmduel._util.bytecode import PACKAGE
from lmduel._util.files import cache_folder
from lmduel.errors import USERS_MODULE

# For all models together, since one may use what another, or an import, has read.
_opened: dict[str, tuple[int, int] | None] = {}
_watching: list[bool] = []


def file_digest(path: Path | str) -> str:
    if Path(path).is_dir():
        files = sorted(file for file in Path(path).rglob("*") if file.is_file())
        listing = [(str(file.relative_to(path)), file_digest(file)) for file in files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    if not Path(path).is_file():
        return "absent"
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def edited_since_start(path: Path) -> bool:
    """If so, the module on disk may not be the one that this process runs."""
    return _started() + 1 < path.stat().st_mtime <= time.time()  # the start is known to a second


@cache
def _started() -> float:
    return psutil.Process().create_time()


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except (OSError, ValueError):
        return None
    return found.st_mtime_ns, found.st_size


@cache
def _watch_opens() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_open = _watching and event == "open" and isinstance(arguments[0], str | os.PathLike)
        if is_open and not arguments[2] & (os.O_WRONLY | os.O_CREAT):
            path = str(Path(arguments[0]).absolute())
            _opened.setdefault(path, _stamp(path))

    sys.addaudithook(hook)


@contextmanager
def recording() -> Iterator[None]:
    _watch_opens()
    _watching.append(True)
    try:
        yield
    finally:
        _watching.pop()


def digests(module: str) -> dict[str, str]:
    """For the files that users' code opened, the module's package, and modules not installed."""
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    places += [str(cache_folder()), str(PACKAGE), "/proc", "/sys", "/dev"]

    def is_users(path: str) -> bool:
        return not any(Path(path).is_relative_to(place) for place in places)

    # What was read before a file changed may still be in memory, so then nothing may be reused.
    found = {
        path: file_digest(path) if _stamp(path) == stamp else "edited"
        for path, stamp in list(_opened.items())
        if is_users(path) and "__pycache__" not in path and not Path(path).is_dir()
    }
    package = module.partition(".")[0]
    for name, loaded in list(sys.modules.items()):
        path = getattr(loaded, "__dict__", {}).get("__file__")
        if not isinstance(path, str) or not Path(path).is_file() or name.startswith(USERS_MODULE):
            continue
        if name.partition(".")[0] == package or (is_users(path) and name != "__main__"):
            found.setdefault(
                path, "edited" if edited_since_start(Path(path)) else file_digest(path)
            )
    return found


def are_unchanged(recorded: dict[str, str]) -> bool:
    return all(file_digest(path) == digest for path, digest in recorded.items())

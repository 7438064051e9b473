"""The files that a user's own model depends on, found by watching it run.

A cached row stands only while every one of them is as it was.
"""

import hashlib
import os
import site
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from lmduel.files import cache_folder

_opened: dict[str, set[str]] = defaultdict(set)
_watched: list[str] = []


def file_digest(path: Path | str) -> str:
    if Path(path).is_dir():
        files = sorted(file for file in Path(path).rglob("*") if file.is_file())
        listing = [(str(file.relative_to(path)), file_digest(file)) for file in files]
        return hashlib.sha256(repr(listing).encode()).hexdigest()
    if not Path(path).is_file():
        return "absent"
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _watch_opens() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        is_open = _watched and event == "open" and isinstance(arguments[0], str | os.PathLike)
        if is_open and not arguments[2] & (os.O_WRONLY | os.O_CREAT):
            _opened[_watched[-1]].add(str(Path(arguments[0]).absolute()))

    sys.addaudithook(hook)


@contextmanager
def recording(family: str) -> Iterator[None]:
    _watch_opens()
    _watched.append(family)
    try:
        yield
    finally:
        _watched.pop()


def digests(family: str, module: str) -> dict[str, str]:
    """For the files that the family opened, its own package, and all modules not installed."""
    places = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    places += [str(cache_folder()), str(Path(__file__).parents[1]), "/proc", "/sys", "/dev"]

    def is_users(path: str) -> bool:
        return not any(Path(path).is_relative_to(place) for place in places)

    data = {path for path in _opened[family] if is_users(path) and "__pycache__" not in path}
    found = {path: file_digest(path) for path in data if not Path(path).is_dir()}
    started, package = psutil.Process().create_time(), module.partition(".")[0]
    for name, loaded in list(sys.modules.items()):
        path = getattr(loaded, "__dict__", {}).get("__file__")
        if not isinstance(path, str) or not Path(path).is_file() or name.startswith("lmduel_user_"):
            continue
        if name.partition(".")[0] == package or (is_users(path) and name != "__main__"):
            # A file edited since this process began may not be the code that ran.
            is_settled = Path(path).stat().st_mtime < started + 1
            found[path] = file_digest(path) if is_settled else "edited"
    return found


def are_unchanged(recorded: dict[str, str]) -> bool:
    return all(file_digest(path) == digest for path, digest in recorded.items())

"""Keeping the cache within its size, by removing the fits that have gone unused for longest."""

import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from lmduel._util.sizes import parse_size

USUAL_SIZE = "2GB"
_ENTRY = re.compile(r"([0-9a-f]{32})(-.+)?\.(row|scores|checkpoint|plot|png)")
_RUNNING = re.compile(r"(\d+)-[0-9a-f]+\.running")
_CLOCK_SLACK = 2  # seconds, by which a file system's clock may be coarser


def size_limit() -> int:
    return parse_size(os.environ.get("LMDUEL_CACHE_SIZE") or USUAL_SIZE, "$LMDUEL_CACHE_SIZE")


def entries(folder: Path) -> dict[str, list[Path]]:
    """The files that lmduel put there, by their keys."""
    found: dict[str, list[Path]] = {}
    for path in folder.glob("*"):
        if name := _ENTRY.fullmatch(path.name):
            found.setdefault(name[1], []).append(path)
    return found


def mark_used(path: Path) -> None:
    with suppress(OSError):  # another user's file is then only the sooner removed
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))


@contextmanager
def kept_within_size(folder: Path) -> Iterator[None]:
    """Around a run. Its lock tells other runs since when entries may be in use."""
    limit, mark = size_limit(), folder / f"{time.time_ns()}-{uuid.uuid4().hex}.running"
    try:
        with FileLock(mark):
            yield
            _trim(folder, limit)
    finally:
        mark.unlink(missing_ok=True)


def _trim(folder: Path, limit: int) -> None:
    sized = []
    for paths in entries(folder).values():
        with suppress(FileNotFoundError):  # another run has removed it
            stats = [path.stat() for path in paths]
            used = max(max(one.st_atime, one.st_mtime) for one in stats)
            sized.append((used, sum(one.st_size for one in stats), paths))
    excess, in_use_since = sum(size for _, size, _ in sized) - limit, _start_of_oldest_run(folder)
    for used, size, paths in sorted(sized):
        if excess <= 0 or used >= in_use_since - _CLOCK_SLACK:
            break
        with suppress(OSError):
            for path in paths:
                path.unlink(missing_ok=True)
            excess -= size


def _start_of_oldest_run(folder: Path) -> float:
    """Of those that still go on. The lock of one that was killed is removed."""
    starts = [time.time()]
    for mark in folder.glob("*.running"):
        if name := _RUNNING.fullmatch(mark.name):
            try:
                with FileLock(mark, blocking=False):
                    pass
                mark.unlink(missing_ok=True)
            except (Timeout, OSError):
                starts.append(int(name[1]) / 1e9)
    return min(starts)

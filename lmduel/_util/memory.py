"""Refuse a job that cannot fit before it starts, instead of being killed part-way."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import psutil

from lmduel._util.sizes import parse_size
from lmduel.errors import InputError

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")  # only Linux has them
_WORKER_BYTES = 300e6  # an idle process with numba and torch
LEAST_ROOM = 32_000_000
_workers: ContextVar[int] = ContextVar("workers", default=1)


def available_bytes() -> int:
    """Free memory, within the caps that a container or `ulimit -v` sets."""
    process = psutil.Process()
    used = process.memory_info()
    room = min([psutil.virtual_memory().available, *(cap - used.rss for cap in _cgroup_caps())])
    if (workers := _workers.get()) > 1:
        room = room / workers - _WORKER_BYTES
    if hasattr(process, "rlimit"):  # this cap is for each process by itself
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room = min(room, address_space - used.vms)
    return max(0, int(room))


def memory_limit(size: str | int | None) -> int | None:
    """`--memory`, in bytes."""
    if size is None:
        return None
    if (limit := parse_size(size, "--memory")) < 1_000_000:
        raise InputError(f"--memory {size} is under a megabyte; write a size like 400M or 8G")
    return limit


def room_within(limit: int) -> int:
    """What a job may take, for the process to stay within `limit` and within the machine.

    Where the process is that large already, the job still gets enough to go on with.
    """
    room = max(limit - psutil.Process().memory_info().rss, limit // 4)
    return max(min(room, available_bytes()), LEAST_ROOM)


def _cgroup_caps() -> list[int]:
    """A container, a scheduler or systemd may cap this process's group or any above it."""
    files = []
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controller, group = line.split(":", 2)
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller):
            own = Path(group.lstrip("/"))
            files += [_CGROUPS / controller / folder / name for folder in (own, *own.parents)]
    caps = (file.read_text().strip() for file in files if file.exists())
    return [int(cap) for cap in caps if cap.isdigit()]


@contextmanager
def shared_among(workers: int) -> Iterator[None]:
    """Inside the block, a job must fit in one worker's share of the memory."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def require_memory(needed: float, job: str, remedy: str) -> None:
    available = available_bytes()
    if needed <= available:
        return
    share = ""
    if (workers := _workers.get()) > 1:
        share, remedy = f" to each of {workers} jobs", f"use fewer --jobs, or {remedy}"
    # Rounded apart, so that the two never read alike.
    raise InputError(
        f"{job} needs about {_size(needed, math.ceil)} of memory and "
        f"{_size(available, math.floor)} is available{share}; {remedy}"
    )


def _size(size: float, rounded: Callable[[float], int]) -> str:
    return f"{rounded(size / 1e6):,} MB" if size < 1e9 else f"{rounded(size / 1e8) / 10:,.1f} GB"

"""Refuse a job that cannot fit before it starts, instead of being killed part-way."""

from pathlib import Path

import psutil

from lmduel.errors import InputError

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Free memory, within the caps that a container or `ulimit -v` sets."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    if _CONTAINER_LIMIT.exists() and (cap := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        room.append(int(cap) - used.rss)
    if hasattr(process, "rlimit"):
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            room.append(address_space - used.vms)
    return max(0, int(min(room)))


def require_memory(needed: float, job: str, remedy: str) -> None:
    available = available_bytes()
    if needed > available:
        raise InputError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory and {available / 1e9:,.1f} GB "
            f"is available; {remedy}"
        )

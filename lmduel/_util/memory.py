"""Refuse a job that cannot fit before it starts, instead of being killed part-way."""

from pathlib import Path

import psutil

from lmduel.errors import InputError

# Only Linux has these, in one of two forms.
_CONTAINER_LIMITS = [
    Path("/sys/fs/cgroup", name) for name in ("memory.max", "memory/memory.limit_in_bytes")
]


def available_bytes() -> int:
    """Free memory, within the caps that a container or `ulimit -v` sets."""
    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available]
    caps = (path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists())
    room += [int(cap) - used.rss for cap in caps if cap.isdigit()]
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

"""Where a run took place: versions, hardware and the git commit."""

import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from lmduel._util.threads import thread_count

_LIBRARIES = ("lmduel", "numpy", "numba", "torch", "nltk")


def describe_environment() -> dict[str, Any]:
    versions = {name: metadata.version(name) for name in _LIBRARIES}
    return {
        "versions": {"python": platform.python_version()} | versions,
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "threads": thread_count(),
        "memory_gb": round(psutil.virtual_memory().total / 1e9, 1),
        "git_commit": _git("rev-parse", "HEAD"),
        "git_dirty": bool(_git("status", "--porcelain", "--untracked-files=no")),
    }


def processor() -> str:
    table = Path("/proc/cpuinfo")
    named = table.exists() and re.search(r"model name\s*: (.+)", table.read_text())
    return named[1] if named else platform.processor()


def _git(*arguments: str) -> str | None:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, timeout=10, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()


def require_device(device: str) -> None:
    if device not in ("auto", "cpu"):
        from lmduel.neural.devices import choose_device

        choose_device(device)

"""Whole processes with their peak memory, and text to feed them."""

import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np

# A small parent, because a child's peak starts from that of the process it was forked from.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
LMDUEL = [sys.executable, "-m", "lmduel"]
ON_ONE_THREAD = ["env", "OMP_NUM_THREADS=1", *LMDUEL]


def peak_megabytes(line, stdin=os.devnull, **environment):
    """Run a command line."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, line)]
    with Path(stdin).open("rb") as source:
        done = subprocess.run(
            launch, stdin=source, capture_output=True, text=True, env=os.environ | environment
        )
    assert done.returncode == 0, done.stderr
    return int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6


def run_processes(benchmark, *lines, rounds=1, **how):
    """Time the command lines, one after another."""
    peaks = []
    benchmark.pedantic(
        lambda: peaks.extend(peak_megabytes(line, **how) for line in lines), rounds=rounds
    )
    benchmark.extra_info["peak_mb"] = max(peaks)


def generate(path, tokens):
    """Zipf's law without an end, so that new words and n-grams keep appearing."""
    chance = np.random.RandomState(0)
    with path.open("wb") as file:
        for _ in range(tokens // 1_000_000):
            ranks = (chance.pareto(0.45, 1_000_000) * 12).clip(0, 1e15).astype(np.int64)
            follows = chance.rand(len(ranks)) < 0.5  # half the words depend on the one before
            ranks = np.where(follows, (np.roll(ranks, 1) * 7 + ranks % 3) % 5000, ranks)
            file.write(_as_lines(ranks, 20))
    return path


@numba.njit
def _as_lines(numbers, per_line):
    """Written from the end, as digits come."""
    text = np.empty(20 * len(numbers), np.uint8)
    at = len(text)
    for place in range(len(numbers), 0, -1):
        at -= 1
        text[at], number = ord(" ") if place % per_line else ord("\n"), numbers[place - 1]
        while True:
            at -= 1
            number, digit = divmod(number, 10)
            text[at] = ord("0") + digit
            if not number:
                break
    return text[at:]

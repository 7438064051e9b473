"""Whole processes with their peak memory, and text to feed them."""

import os
import subprocess
import sys

import numpy as np

# A small parent, because a child's peak starts from that of the process it was forked from.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
LMDUEL = [sys.executable, "-m", "lmduel"]


def run_processes(benchmark, *lines, rounds=1, stdin=os.devnull, **environment):
    """Time the command lines, one after another."""

    def run():
        for line in lines:
            launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, line)]
            with open(stdin, "rb") as source:  # noqa: PTH123
                done = subprocess.run(
                    launch,
                    stdin=source,
                    capture_output=True,
                    text=True,
                    env=os.environ | environment,
                )
            assert done.returncode == 0, done.stderr
            peak = int(done.stdout) * (1 if sys.platform == "darwin" else 1024) / 1e6
            benchmark.extra_info["peak_mb"] = max(peak, benchmark.extra_info.get("peak_mb", 0))

    benchmark.pedantic(run, rounds=rounds)


def generate(path, tokens):
    """Zipf's law without an end, so that new words and n-grams keep appearing."""
    chance = np.random.RandomState(0)
    with path.open("w") as file:
        for _ in range(tokens // 1_000_000):
            ranks = (chance.pareto(0.45, 1_000_000) * 12).clip(0, 1e15).astype(np.int64)
            follows = chance.rand(len(ranks)) < 0.5  # half the words depend on the one before
            ranks = np.where(follows, (np.roll(ranks, 1) * 7 + ranks % 3) % 5000, ranks)
            file.writelines(
                " ".join(map(str, line)) + "\n" for line in ranks.reshape(-1, 20).tolist()
            )
    return path

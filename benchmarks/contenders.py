"""Work that is kept ready in a process of its own, to be timed from here."""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

_work = None


class Contender:
    """`make(*arguments)` gives a function that waits for the GPU, and how many tokens it takes.

    All contenders compile at once.
    """

    def __init__(self, make, *arguments):
        self.process = processes(1)
        self.ready = self.process.submit(_prepare, make, arguments)

    def run(self):
        return self.process.submit(_run).result()


class StockProcess:
    """Its idle threads spin for as long as in stock PyTorch, which lmduel shortens for itself."""

    def __init__(self):
        self.process = processes(1)
        with patch.dict(os.environ, GOMP_SPINCOUNT="300000"):  # OpenMP's default
            self.process.submit(int).result()

    def prepare(self, make, *arguments):
        """`make(*arguments)` gives a function there, and this gives one that calls it."""
        self.process.submit(_keep, make, arguments).result()
        return lambda: self.process.submit(_run).result()


def processes(count):
    return ProcessPoolExecutor(count, get_context("spawn"))  # CUDA does not survive a fork


def _prepare(make, arguments):
    """Its tokens, and the seconds that it took to compile and record."""
    global _work
    began = time.perf_counter()
    _work, tokens = make(*arguments)
    _work()
    _work()
    return tokens, time.perf_counter() - began


def _keep(make, arguments):
    global _work
    _work = make(*arguments)


def _run():
    return _work()

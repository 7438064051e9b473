"""Work that is kept ready in a process of its own: all compile at once, and are timed in turn."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

_work = None


class Contender:
    """`make(*arguments)` gives a function that waits for the GPU, and how many tokens it takes."""

    def __init__(self, make, *arguments):
        self.process = processes(1)
        self.ready = self.process.submit(_prepare, make, arguments)

    def run(self):
        return self.process.submit(_run).result()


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


def _run():
    return _work()

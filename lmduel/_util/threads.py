"""Run kernels side by side."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")

_this_thread = threading.local()


def thread_count() -> int:
    """`$OMP_NUM_THREADS`, as torch and BLAS read it, or else the cores this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdigit() else int(numba.config.NUMBA_NUM_THREADS)


def most_waiting() -> int:
    """How many items or results of `in_threads` can be in memory at once."""
    return 2 * thread_count() + 2


def in_threads(
    work: Callable[[Item], Result],
    items: Iterable[Item],
    workers: Executor | None = None,
    ahead: int | None = None,
) -> Iterator[Result]:
    """`map` on all cores, or on other workers; in order, with at most `ahead` results waiting."""
    with nullcontext(workers) if workers else _pool() as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) == (ahead or most_waiting() - 1):  # the caller holds one more
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _pool() -> Executor:
    """It has all the cores, so its threads start no more."""
    return ThreadPoolExecutor(
        thread_count(), initializer=setattr, initargs=(_this_thread, "is_pooled", True)
    )


def spans(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    return [(low, min(low + size, stop)) for low in range(start, stop, size)]


def over_spans(
    work: Callable[[int, int], Result], start: int, stop: int, size: int = 1 << 16
) -> list[Result]:
    """Call `work(low, high)` on each piece of a range, on all cores."""
    pieces = spans(start, stop, size)
    helpers = min(thread_count(), len(pieces)) - 1
    if helpers < 1 or getattr(_this_thread, "is_pooled", False):
        return [work(*piece) for piece in pieces]
    waiting, results = deque(pieces), {}

    def drain() -> None:
        try:
            while piece := _next(waiting):
                results[piece] = work(*piece)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    # The caller works as well, and nothing is handed over for each piece, so pieces can be small.
    with kept_threads() as pool:
        others = [pool.submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            wait(others)
    for other in others:
        other.result()
    return [results[piece] for piece in pieces]


@contextmanager
def kept_threads() -> Iterator[Executor]:
    """Within it, `over_spans` reuses its threads, since starting one takes 0.1 ms."""
    if kept := getattr(_this_thread, "kept", None):
        yield kept
        return
    with _pool() as pool:
        _this_thread.kept = pool
        try:
            yield pool
        finally:
            _this_thread.kept = None


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None

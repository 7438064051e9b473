"""Run kernels side by side."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """`$OMP_NUM_THREADS`, as torch and BLAS read it, or else the cores this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, int(asked)) if asked.isdigit() else int(numba.config.NUMBA_NUM_THREADS)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on all cores, in order, with few results waiting in memory."""
    threads = thread_count()
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Result]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def spans(start: int, stop: int, size: int) -> list[tuple[int, int]]:
    return [(low, min(low + size, stop)) for low in range(start, stop, size)]


def over_spans(
    work: Callable[[int, int], Result], start: int, stop: int, size: int = 1 << 16
) -> list[Result]:
    """Call `work(low, high)` on each piece of a range, on all cores."""
    pieces = spans(start, stop, size)
    helpers = min(thread_count(), len(pieces)) - 1
    if helpers < 1:
        return [work(*piece) for piece in pieces]
    waiting, results = deque(pieces), {}

    def drain() -> None:
        try:
            while piece := _next(waiting):
                results[piece] = work(*piece)
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop too

    # The caller works as well, and nothing is handed over for each piece, so pieces can be small.
    with ThreadPoolExecutor(helpers) as pool:
        others = [pool.submit(drain) for _ in range(helpers)]
        drain()
    for other in others:
        other.result()
    return [results[piece] for piece in pieces]


def _next(waiting: deque[Item]) -> Item | None:
    try:
        return waiting.popleft()
    except IndexError:
        return None

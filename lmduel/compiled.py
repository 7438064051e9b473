"""Compiled loops, and the threads that run them side by side."""

import os
import sys
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
from llvmlite import binding

Item = TypeVar("Item")
Result = TypeVar("Result")


def _named_for_its_helpers(function: Callable[..., Result]) -> Callable[..., Result]:
    """numba's cache watches only a kernel's own file, so other files' helpers go into its name."""
    helpers = (v for v in function.__globals__.values() if type(v).__module__.startswith("numba."))
    modules = {getattr(helper, "__module__", "") for helper in helpers} - {function.__module__}
    for module in sorted(name for name in modules if name.startswith("lmduel.")):
        source = Path(sys.modules[module].__file__ or "").read_bytes()
        function.__qualname__ += f"_{zlib.crc32(source):x}"
    return function


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compile on first use, keep the code on disk, and release the GIL while it runs."""
    return numba.njit(cache=True, nogil=True, error_model="numpy")(_named_for_its_helpers(function))


def fast_math_kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """A kernel whose sums may be reordered, which lets them use vector instructions."""
    reordering = {"reassoc", "contract", "nsz", "arcp"}
    options = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=reordering)
    return options(_named_for_its_helpers(function))


def bare_kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """A kernel that allocates nothing, and so need not count references to its arrays."""
    options = numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
    return options(_named_for_its_helpers(function))


def inlined(function: Callable[..., Result]) -> Callable[..., Result]:
    """A small helper that is compiled into the kernels that call it."""
    return numba.njit(inline="always", error_model="numpy")(function)


@cache
def processor_has(feature: str) -> bool:
    """Whether this processor has an instruction set, by LLVM's name for it."""
    return bool(binding.get_host_cpu_features().get(feature))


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
    if len(pieces) <= 1:
        return [work(*piece) for piece in pieces]
    return list(in_threads(lambda piece: work(*piece), pieces))

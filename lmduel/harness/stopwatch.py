"""A row's cost, which must not depend on whether it was the first to need a kernel."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event


@contextmanager
def stopwatch() -> Iterator[Callable[[], float]]:
    """Yields a way to read the seconds so far, without those spent compiling or loading kernels."""
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
        began = time.perf_counter()
        yield lambda: time.perf_counter() - began - (compiling.duration if compiling.done else 0)

"""Other processes and other machines. Both get all they need with the job, and share no disk."""

import multiprocessing
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from lmduel.compiled import thread_count
from lmduel.errors import InputError
from lmduel.harness.fitting import Fitter
from lmduel.harness.graph import Data, Node, code_digest
from lmduel.harness.store import Store

Outcome = bytes | str  # the entry's file, or why the node failed
Submit = Callable[[Node, str, dict[str, bytes]], Future[Outcome]]


def work(data: Data, node: Node, code: str, parts: dict[str, bytes]) -> Outcome:
    if code != code_digest(node.spec.family):
        return "the worker has another version of lmduel, NumPy, numba or torch"
    with tempfile.TemporaryDirectory(prefix="lmduel-", ignore_cleanup_errors=True) as folder:
        store = Store(Path(folder))
        for key, entry in parts.items():
            store.write_bytes(key, entry)
        return Fitter(data, store).complete(node) or store.path(node.key).read_bytes()


@contextmanager
def processes(data: Data, jobs: int) -> Iterator[Submit]:
    context, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, context, _begin, (max(1, thread_count() // jobs),))

    def submit(node: Node, code: str, parts: dict[str, bytes]) -> Future[Outcome]:
        try:
            return pool.submit(work, data, node, code, parts)
        except BrokenExecutor:
            refused: Future[Outcome] = Future()
            refused.set_result("a worker was killed, perhaps for memory; run again with fewer jobs")
            return refused

    try:
        yield submit
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.kill()
        pool.shutdown(cancel_futures=True)


def _begin(threads: int) -> None:
    """Take a share of the cores, leave Ctrl-C to the parent, and never outlive it."""
    import signal

    import threadpoolctl

    os.environ["OMP_NUM_THREADS"] = str(threads)
    threadpoolctl.threadpool_limits(threads)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


@contextmanager
def cluster(data: Data, address: str) -> Iterator[Submit]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the dask extra: pip install distributed") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address}") from None
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        # As a task's result, unlike scattered data, it outlives the worker that holds it.
        shared = client.submit(_same, data, key=f"lmduel-data-{data.digest}")
        pool = client.get_executor(pure=False)
        yield lambda *job: pool.submit(work, shared, *job)


def _same(data: Data) -> Data:
    return data

"""Fit nodes in other processes, which share the store, or on other machines, which do not."""

import logging
import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

from lmduel._util import progress
from lmduel._util.threads import thread_count
from lmduel.errors import InputError, LmduelError
from lmduel.harness.cache.fingerprint import code_digest
from lmduel.harness.cache.store import Store
from lmduel.harness.fitting import Fitter
from lmduel.harness.nodes import Data, Node
from lmduel.harness.system_fitting import SystemFitter
from lmduel.tasks.benchmark import TaskData

SCHEDULER_LOST = "the Dask scheduler went away; the same command carries on"
_OTHER_VERSION = "has another version of Python, lmduel, NumPy, numba or torch"
AnyData = Data | TaskData
Outcome = str | dict[str, bytes] | None  # why the node failed, or its files if not stored yet
Submit = Callable[[Node, bool], Future[Outcome]]
"""Takes a node, and whether its fit is in the store already."""


def _complete(
    data: AnyData, store: Store, node: Node, is_fitted: bool, code: str | None
) -> str | None:
    if code and code != code_digest(node.spec.family):
        return f"the worker {_OTHER_VERSION}"
    if isinstance(data, TaskData):
        return SystemFitter({node.data: data}, store).complete(node, is_fitted)
    return Fitter({node.data: data}, store).complete(node, is_fitted)


def chosen(
    data: Mapping[str, AnyData], store: Store, jobs: int, scheduler: str | None
) -> AbstractContextManager[Submit | None]:
    """None where this process is to do all the work."""
    if scheduler:
        return cluster(data, store, scheduler)
    return processes(data, store, jobs) if jobs > 1 else nullcontext()


def _refused(reason: str) -> Future[Outcome]:
    future: Future[Outcome] = Future()
    future.set_result(reason)
    return future


@contextmanager
def processes(data: Mapping[str, AnyData], store: Store, jobs: int) -> Iterator[Submit]:
    context, others = multiprocessing.get_context("spawn"), set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(jobs, context, _begin, (max(1, thread_count() // jobs),))

    def submit(node: Node, is_fitted: bool) -> Future[Outcome]:
        try:
            code = code_digest(node.spec.family)
            return pool.submit(_complete, data[node.data], store, node, is_fitted, code)
        except BrokenExecutor:
            return _refused("a worker was killed, perhaps for memory; run again with fewer jobs")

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
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the dask extra: pip install distributed") from None
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {address}") from None
    with _quiet_dask(), client:
        yield client


@contextmanager
def shard_counters(address: str | None) -> Iterator[Executor | None]:
    """The workers of a Dask cluster, if one is named."""
    if address is None:
        yield None
        return
    with _connected(address) as client:
        from distributed import KilledWorker

        progress.report(f"waiting for a worker at {address}")
        if client.submit(code_digest, "kn", pure=False).result() != code_digest("kn"):
            raise InputError(f"a worker at {address} {_OTHER_VERSION}")
        try:
            yield client.get_executor(pure=False)
        except Exception as error:
            if isinstance(error, CancelledError | KilledWorker) or client.status != "running":
                raise LmduelError(f"the Dask cluster at {address} stopped counting") from None
            raise


@contextmanager
def cluster(data: Mapping[str, AnyData], store: Store, address: str) -> Iterator[Submit]:
    with _connected(address) as client:
        # As a task's result, unlike scattered data, it outlives the worker that holds it.
        share = cache(lambda key: client.submit(_same, data[key], pure=False))
        pool = client.get_executor(pure=False)

        def submit(node: Node, is_fitted: bool) -> Future[Outcome]:
            if client.status != "running":
                return _refused(SCHEDULER_LOST)
            keys = [one.key for one in node.walk() if one is not node or is_fitted]
            files = {path.name: path.read_bytes() for key in keys for path in store.files_of(key)}
            code = code_digest(node.spec.family)
            return pool.submit(_complete_afar, share(node.data), files, node, is_fitted, code)

        yield submit


@contextmanager
def _quiet_dask() -> Iterator[None]:
    """It logs tracebacks for what a row's error says in a line."""
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield
    finally:
        log.setLevel(level)


def _complete_afar(
    data: AnyData, files: dict[str, bytes], node: Node, is_fitted: bool, code: str | None
) -> Outcome:
    with Store.opened(cached=False) as store:
        store.write_files(files)
        if failure := _complete(data, store, node, is_fitted, code):
            return failure
        return {path.name: path.read_bytes() for path in store.files_of(node.key)}


def _same(data: AnyData) -> AnyData:
    return data

"""Fit nodes in other processes, which share the store, or on other machines, which do not."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from lmduel._util.threads import thread_count
from lmduel.harness.cache.fingerprint import code_digest
from lmduel.harness.cache.store import Store
from lmduel.harness.dask_client import OTHER_VERSION, connected
from lmduel.harness.fitting import Fitter
from lmduel.harness.nodes import Data, Node
from lmduel.harness.system_fitting import SystemFitter
from lmduel.tasks.benchmark import TaskData

SCHEDULER_LOST = "the Dask scheduler went away; the same command carries on"
AnyData = Data | TaskData
Outcome = str | dict[str, bytes] | None  # why the node failed, or its files if not stored yet
Submit = Callable[[Node, bool], Future[Outcome]]
"""Takes a node, and whether its fit is in the store already."""


def _complete(
    data: AnyData, store: Store, node: Node, is_fitted: bool, code: str | None
) -> str | None:
    if code and code != code_digest(node.spec.family):
        return f"the worker {OTHER_VERSION}"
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
def cluster(data: Mapping[str, AnyData], store: Store, address: str) -> Iterator[Submit]:
    with connected(address) as client:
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

"""The connection to a Dask cluster, and its workers as counters of shards."""

import logging
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from typing import Any

from lmduel._util import progress
from lmduel.errors import InputError, LmduelError
from lmduel.harness.cache.fingerprint import code_digest

OTHER_VERSION = "has another version of Python, lmduel, NumPy, numba or torch"


@contextmanager
def connected(address: str) -> Iterator[Any]:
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
    with connected(address) as client:
        from distributed import KilledWorker

        progress.report(f"waiting for a worker at {address}")
        if client.submit(code_digest, "kn", pure=False).result() != code_digest("kn"):
            raise InputError(f"a worker at {address} {OTHER_VERSION}")
        try:
            yield client.get_executor(pure=False)
        except Exception as error:
            if isinstance(error, CancelledError | KilledWorker) or client.status != "running":
                raise LmduelError(f"the Dask cluster at {address} stopped counting") from None
            raise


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

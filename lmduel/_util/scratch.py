"""Arrays and text that wait on disk. Their files have no name, so none outlives its process."""

import math
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from lmduel._util.arrays import Array
from lmduel._util.files import cache_folder
from lmduel.errors import InputError

_PAGE_BYTES = 1 << 20
_HELD_IN_MEMORY = 1 << 23  # so that a small job needs no disk


def scratch_folder() -> Path:
    """Not /tmp by default, which is often memory."""
    return Path(os.environ.get("TMPDIR") or cache_folder())


@contextmanager
def _naming_the_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot write temporary files in {scratch_folder()}: {error.strerror}; "
            "make room there, or set TMPDIR to a folder on a larger disk"
        ) from None


class ScratchFile:
    """Bytes at any offset, for any thread."""

    def __init__(self) -> None:
        folder = str(scratch_folder())
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(buffering=0, dir=folder)  # noqa: SIM115
        self._lock, self._is_on_disk = threading.Lock(), False
        self.size = 0
        weakref.finalize(self, self._file.close)

    def write(self, offset: int, data: memoryview) -> None:
        with self._lock, _naming_the_disk():
            self.size = max(self.size, offset + len(data))
            if self.size > _HELD_IN_MEMORY:
                self._move_to_disk()
            self._file.seek(offset)
            while data:  # a disk that is nearly full takes only a part
                data = data[self._file.write(data) :]

    def append(self, data: memoryview) -> None:
        self.write(self.size, data)

    def read_into(self, offset: int, data: memoryview) -> None:
        with self._lock:
            self._file.seek(offset)
            while data and (count := self._file.readinto(data)):  # type: ignore[attr-defined]
                data = data[count:]

    def as_array(self, dtype: DTypeLike) -> Array:
        """The whole file, mapped: the system reads what is used, and `release` gives that back."""
        with _naming_the_disk():
            self._move_to_disk()
        return np.frombuffer(_Map(self._file.fileno(), self.size), dtype)

    def _move_to_disk(self) -> None:
        if not self._is_on_disk:
            scratch_folder().mkdir(parents=True, exist_ok=True)
            self._file.fileno()  # which a spooled file gets by rolling over
            self._is_on_disk = True


def release(array: Array) -> None:
    """If it maps a scratch file, let go of the memory that reading it has taken."""
    if isinstance(base := _owner(array), _Map) and hasattr(mmap, "MADV_DONTNEED"):
        base.madvise(mmap.MADV_DONTNEED)


def is_on_disk(array: Array) -> bool:
    return isinstance(_owner(array), _Map)


def _owner(array: Array) -> object:
    base: object = array
    while isinstance(base, np.ndarray | memoryview):
        base = base.base if isinstance(base, np.ndarray) else base.obj
    return base


class _Map(mmap.mmap):
    """Ours, and so shared with its file: dropping its pages loses nothing."""


def bytes_of(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


class Pages:
    """One file for many arrays. A page that an array has left is the next to be used."""

    def __init__(self) -> None:
        self.file = ScratchFile()
        self.free: list[int] = []
        self._end = 0

    def take(self) -> int:
        if self.free:
            return self.free.pop()
        self._end += _PAGE_BYTES
        return self._end - _PAGE_BYTES


class DiskArray:
    """Read and written by slices of rows, as a NumPy array is. Only one thread may lengthen it."""

    def __init__(self, pages: Pages, dtype: DTypeLike, rows: int = 0, width: int = 0) -> None:
        self.dtype, self._row_shape = np.dtype(dtype), (width,) if width else ()
        self._row_bytes = self.dtype.itemsize * math.prod(self._row_shape)
        self._pages, self._rows = pages, 0
        self._offsets: list[int] = []
        weakref.finalize(self, pages.free.extend, self._offsets)
        self._lengthen(rows)

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, rows: slice) -> Array:
        low, high, _ = rows.indices(self._rows)
        values = np.empty((high - low, *self._row_shape), self.dtype)
        for offset, data in self._by_page(low, bytes_of(values)):
            self._pages.file.read_into(offset, data)
        return values

    def __setitem__(self, rows: slice, values: Array) -> None:
        low, high, _ = rows.indices(self._rows)
        assert values.shape == (high - low, *self._row_shape)
        for offset, data in self._by_page(low, bytes_of(values.astype(self.dtype, copy=False))):
            self._pages.file.write(offset, data)

    def append(self, values: Array) -> None:
        start = self._rows
        self._lengthen(len(values))
        self[start:] = values

    def _lengthen(self, rows: int) -> None:
        self._rows += rows
        while len(self._offsets) * _PAGE_BYTES < self._rows * self._row_bytes:
            self._offsets.append(self._pages.take())

    def _by_page(self, row: int, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        page, inside = divmod(row * self._row_bytes, _PAGE_BYTES)
        while data:
            room = _PAGE_BYTES - inside
            yield self._offsets[page] + inside, data[:room]
            page, inside, data = page + 1, 0, data[room:]


class Spool:
    """The chunks of a text that can be read only once, kept to be read again."""

    def __init__(self, chunks: Iterable[str]) -> None:
        self._file = ScratchFile()
        self._ends = [0]
        for chunk in chunks:
            self._file.append(memoryview(chunk.encode(errors="surrogatepass")))
            self._ends.append(self._file.size)

    def __iter__(self) -> Iterator[str]:
        for start, end in pairwise(self._ends):
            data = bytearray(end - start)
            self._file.read_into(start, memoryview(data))
            yield data.decode(errors="surrogatepass")

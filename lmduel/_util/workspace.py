"""Work on long columns a block at a time, so that one algorithm serves memory and disk alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from lmduel._util.arrays import Array, Ids
from lmduel._util.compiled import kernel
from lmduel._util.scratch import DiskArray, Pages, ScratchFile, bytes_of
from lmduel._util.threads import over_spans, spans

Column = Array | DiskArray

BLOCK = 1 << 16  # rows
_WINDOW_SHARE = 0.6  # of the memory, for a column that is read or written out of order


class Readable(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> Array: ...


class Computed:
    """`function` of the same rows of some columns, worked out as each slice is asked for."""

    def __init__(self, function: Callable[..., Array], *columns: Readable) -> None:
        self.function, self.columns = function, columns

    def __len__(self) -> int:
        return len(self.columns[0])

    def __getitem__(self, rows: slice) -> Array:
        return self.function(*(column[rows] for column in self.columns))


class Workspace:
    """In memory, or with `memory` given, on disk and within so many bytes."""

    def __init__(self, memory: int | None = None) -> None:
        self.memory = memory
        self.pages = None if memory is None else Pages()

    def empty(self, rows: int, dtype: DTypeLike) -> Column:
        return np.empty(rows, dtype) if self.pages is None else DiskArray(self.pages, dtype, rows)

    def growing(self, dtype: DTypeLike) -> "Growing":
        return Growing(np.dtype(dtype), [], None if self.pages is None else ScratchFile())

    def gather(self, source: Column, places: Readable) -> Readable:
        """`source[places]`. A source beyond the memory takes a pass for each part of it."""
        windows = self._windows(len(source), source.dtype.itemsize)
        if len(windows) <= 1:
            return Computed(source[:].take, places)
        found = self.empty(len(places), source.dtype)
        for low, high in windows:
            _fill_from(source[low:high], low, places, found)
        return found

    def tally(self, places: Readable, size: int) -> Column:
        """How often each number below `size` is among the places."""
        totals = self.empty(size, np.int32)
        for low, high in self._windows(size, 4):
            totals[low:high] = _tally_within(places, low, high)
        return totals

    def _windows(self, rows: int, row_bytes: int) -> list[tuple[int, int]]:
        most = rows if self.memory is None else int(_WINDOW_SHARE * self.memory) // row_bytes
        return spans(0, rows, max(most, 1))


@dataclass(frozen=True)
class Growing:
    """An array whose length is known only at the end."""

    dtype: np.dtype[Any]
    parts: list[Array]
    file: ScratchFile | None

    def append(self, values: Array) -> None:
        values = values.astype(self.dtype, copy=False)
        if self.file:
            self.file.append(bytes_of(values))
        else:
            self.parts.append(values)

    def finish(self) -> Array:
        if self.file:
            return self.file.as_array(self.dtype)
        whole = np.concatenate(self.parts)
        self.parts.clear()
        return whole


def _fill_from(window: Array, start: int, places: Readable, found: Column) -> None:
    def work(low: int, high: int) -> None:
        inside = places[low:high] - start
        values = window.take(inside, mode="clip")  # a later window puts its own places right
        found[low:high] = np.where(inside < 0, found[low:high], values) if start else values

    over_spans(work, 0, len(places), BLOCK)


def _tally_within(places: Readable, low: int, high: int) -> Ids:
    totals = np.zeros(high - low + 1, np.int32)
    for span in spans(0, len(places), BLOCK):
        _add_ones(places[slice(*span)], low, totals)
    return totals[:-1]


@kernel
def _add_ones(places: Ids, low: int, totals: Ids) -> None:
    """The last total takes all that fall outside the others."""
    outside = np.uint32(len(totals) - 1)
    for place in places:
        totals[min(np.uint32(place - low), outside)] += 1

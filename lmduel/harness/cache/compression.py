"""A stored fit's arrays in fewer bytes, and exactly back again."""

from typing import Any

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.deflate import zlib
from lmduel._util.scratch import is_on_disk
from lmduel._util.tensorfile import little_endian
from lmduel._util.threads import in_threads
from lmduel.model import State

# Smaller ones gain nothing, and larger ones would cost seconds and the memory of two more copies.
_FEWEST_BYTES, _MOST_BYTES = 1 << 16, 1 << 26
Layouts = dict[str, list[Any]]
"""The type and shape of each array that is compressed."""


def compressed(arrays: State) -> tuple[State, Layouts]:
    chosen = {
        name: little_endian(np.asarray(array))
        for name, array in arrays.items()
        if _FEWEST_BYTES <= np.asarray(array).nbytes <= _MOST_BYTES and not is_on_disk(array)
    }
    layouts = {name: [array.dtype.str, array.shape] for name, array in chosen.items()}
    return arrays | dict(zip(chosen, in_threads(_deflated, chosen.values()), strict=True)), layouts


def decompressed(arrays: State, layouts: Layouts) -> State:
    found = in_threads(lambda name: _inflated(arrays[name], *layouts[name]), layouts)
    return arrays | dict(zip(layouts, found, strict=True))


def _deflated(array: Array) -> Array:
    """Integers mostly rise slowly, and the high bytes of neighbours are alike."""
    values = np.ascontiguousarray(array).reshape(-1)
    if values.dtype.kind == "i":
        values = np.diff(values, prepend=values.dtype.type(0)).astype(array.dtype, copy=False)
    planes = values.view(np.uint8).reshape(len(values), -1).T
    return np.frombuffer(zlib.compress(np.ascontiguousarray(planes).data, 1), np.uint8)


def _inflated(data: Array, dtype: str, shape: list[int]) -> Array:
    values = np.empty(shape, dtype).reshape(-1)
    try:
        planes = np.frombuffer(zlib.decompress(data.data), np.uint8).reshape(values.itemsize, -1)
    except Exception as error:  # each of the two libraries has its own
        raise ValueError(error) from None
    for place, plane in enumerate(planes):
        values.view(np.uint8)[place :: values.itemsize] = plane
    if values.dtype.kind == "i":
        np.cumsum(values, dtype=values.dtype, out=values)
    return values.reshape(shape)

"""Named arrays and JSON metadata in one versioned safetensors file.

Arrays are read into memory, not mapped, since a map changes or vanishes with its file. They are
written piece by piece, which the safetensors library cannot do, since they may exceed the memory.
"""

import json
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.deflate import zlib
from lmduel._util.files import PathLike, replacing
from lmduel._util.memory import require_memory
from lmduel._util.scratch import bytes_of, release
from lmduel.errors import InputError, ModelError, users_line

FORMAT_VERSION = 2
ENTRY_BYTES = 128  # the most that an array adds to the header
_PIECE_BYTES = 1 << 24
_KINDS = {"F": "f", "I": "i", "U": "u"}
_SIGNS_OF_DAMAGE = ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError


def write_tensors(path: PathLike, kind: str, arrays: dict[str, Array], metadata: Any) -> None:
    arrays = {name: little_endian(np.asarray(array)) for name, array in arrays.items()}
    text = json.dumps(metadata)
    about = {"kind": kind, "version": FORMAT_VERSION, "crc32": _checksum(arrays, text)}
    header = _header(arrays, {"lmduel": json.dumps(about | {"facts": text})})
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(header)
        for name in _widest_first(arrays):
            file.writelines(_pieces(arrays[name]))


def size_as_metadata(value: Any) -> int:
    """The header holds it as JSON within JSON within JSON."""
    return len(json.dumps(json.dumps(json.dumps(value))))


def little_endian(array: Array) -> Array:
    if array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ModelError(f"an array of {array.dtype} cannot be saved; give arrays of numbers")
    return array.astype(array.dtype.newbyteorder("<"), order="C", copy=False)


def _header(arrays: dict[str, Array], metadata: dict[str, str]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": metadata}
    offset = 0
    for name in _widest_first(arrays):
        array = arrays[name]
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        span = [offset, offset := offset + array.nbytes]
        entries[name] = {"dtype": kind, "shape": array.shape, "data_offsets": span}
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


def _widest_first(arrays: dict[str, Array]) -> list[str]:
    """So that each is aligned."""
    return sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))


def _pieces(array: Array) -> Iterator[memoryview]:
    """An array that is on disk passes through memory a piece at a time."""
    data = bytes_of(array)
    for start in range(0, len(data), _PIECE_BYTES):
        yield data[start : start + _PIECE_BYTES]
        release(array)


def is_tensor_file(path: PathLike) -> bool:
    with Path(path).open("rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def read_tensors(path: PathLike, kind: str, verify: bool = True) -> tuple[dict[str, Array], Any]:
    with _opened(path, kind) as (file, entries, about):
        start, size = file.tell(), os.fstat(file.fileno()).st_size
        require_memory(size, f"reading {path}", "use a smaller model")
        arrays = {name: _read_array(file, start, size, **entry) for name, entry in entries.items()}
        if verify and about["crc32"] != _checksum(arrays, about["facts"]):
            raise ValueError("wrong checksum")
        return arrays, json.loads(about["facts"])


def read_metadata(path: PathLike, kind: str) -> Any:
    """Without reading the arrays, and so unverified."""
    with _opened(path, kind) as (_, _, about):
        return json.loads(about["facts"])


@contextmanager
def refusing_damage(problem: str) -> Iterator[None]:
    """Around code that trusts stored contents: whatever they make it raise becomes one line."""
    try:
        yield
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        if users_line(error):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(f"{problem}: {' '.join(cause.split())[:200]}") from None


@contextmanager
def _opened(path: PathLike, kind: str) -> Iterator[tuple[BinaryIO, dict[str, Any], Any]]:
    """The file at its first array, where each array is, and what lmduel says of the file."""
    try:
        with Path(path).open("rb") as file:
            before = os.fstat(file.fileno())
            length = int.from_bytes(file.read(8), "little")
            entries = json.loads(file.read(min(length, before.st_size)))
            about = json.loads(entries.pop("__metadata__")["lmduel"])
            if about["version"] > FORMAT_VERSION:
                raise InputError(f"{path} has format version {about['version']}; upgrade lmduel")
            if about["kind"] != kind:
                raise InputError(f"{path} is an lmduel {about['kind']} file, not a {kind}")
            yield file, entries, about
            if os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise InputError(f"{path} changed while it was read; try again")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except _SIGNS_OF_DAMAGE:
        raise InputError(f"{path} is damaged, cut short or not an lmduel {kind}") from None


def _read_array(
    file: BinaryIO, start: int, size: int, dtype: str, shape: list[int], data_offsets: list[int]
) -> Array:
    code = np.dtype("?" if dtype == "BOOL" else f"<{_KINDS[dtype[0]]}{int(dtype[1:]) // 8}")
    low, high = data_offsets
    if not 0 <= low <= high <= size - start or high - low != math.prod(shape) * code.itemsize:
        raise ValueError("the array is not in the file")
    data = np.empty(high - low, np.uint8)
    file.seek(start + low)
    if file.readinto(data) != len(data):  # type: ignore[attr-defined]
        raise ValueError("the file is cut short")
    return data.view(code).reshape(shape)


def _checksum(arrays: dict[str, Array], metadata: str) -> int:
    checksum = zlib.crc32(metadata.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), checksum)
        for piece in _pieces(array):
            checksum = zlib.crc32(piece, checksum)
    return checksum

"""Named arrays and JSON metadata in one versioned safetensors file, read by memory-mapping."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from lmduel._util.arrays import Array
from lmduel._util.files import PathLike, replacing
from lmduel.errors import InputError

FORMAT_VERSION = 2
_MAPS = os.name != "nt"  # Windows can neither replace nor remove a mapped file
_KINDS = {"F": "f", "I": "i", "U": "u"}


def write_tensors(path: PathLike, kind: str, arrays: dict[str, Array], metadata: Any) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    text = json.dumps(metadata)
    about = {"kind": kind, "version": FORMAT_VERSION, "crc32": _checksum(arrays, text)}
    with replacing(path) as scratch:
        scratch.touch()
        permissions = scratch.stat().st_mode  # the library would make the file private
        try:
            save_file(arrays, scratch, {"lmduel": json.dumps(about | {"facts": text})})
        except SafetensorError as error:
            raise OSError(None, str(error).rpartition("I/O error: ")[2]) from None
        scratch.chmod(permissions)


def is_tensor_file(path: PathLike) -> bool:
    with Path(path).open("rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"


def read_tensors(path: PathLike, kind: str, verify: bool = True) -> tuple[dict[str, Array], Any]:
    try:
        # The library would copy every array; a map reads a page when it is first used.
        data = np.asarray(np.memmap(path, np.uint8, "c") if _MAPS else np.fromfile(path, np.uint8))
        start = 8 + int(data[:8].view("<u8")[0])
        header = json.loads(data[8:start].tobytes())
        about = json.loads(header.pop("__metadata__")["lmduel"])
        if about["version"] > FORMAT_VERSION:
            raise InputError(f"{path} has format version {about['version']}; upgrade lmduel")
        arrays = {name: _view(data[start:], **entry) for name, entry in header.items()}
        if about["kind"] != kind:
            raise InputError(f"{path} is an lmduel {about['kind']} file, not a {kind}")
        if not verify or about["crc32"] == _checksum(arrays, about["facts"]):
            return arrays, json.loads(about["facts"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is damaged, cut short or not an lmduel {kind}")


def _view(data: Array, dtype: str, shape: list[int], data_offsets: list[int]) -> Array:
    code = "?" if dtype == "BOOL" else f"<{_KINDS[dtype[0]]}{int(dtype[1:]) // 8}"
    return data[slice(*data_offsets)].view(code).reshape(shape)


def _checksum(arrays: dict[str, Array], metadata: str) -> int:
    checksum = zlib.crc32(metadata.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.shape}{array.dtype}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum

"""Where text comes from: files, standard input and Python strings."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from xopen import xopen

from lmduel._util.files import PathLike
from lmduel.errors import InputError

Source = PathLike | Iterable[str] | Sequence[Path]
"""A file or folder, "-" for standard input, the lines themselves, or a list of `Path`s."""

_COMPRESSED = {".gz", ".xz", ".bz2", ".zst"}
_BUFFER_BYTES = 1 << 16


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def paths_of(source: Source) -> list[Path]:
    """Empty where it is the lines themselves."""
    if isinstance(source, str | os.PathLike):
        return [Path(source)]
    if isinstance(source, Sequence) and all(isinstance(one, os.PathLike) for one in source):
        return list(map(Path, source))
    return []


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return "standard input" if source == "-" else os.fspath(source)
    names = [name_of(str(path)) for path in paths_of(source)] or ["the text"]
    return names[0] + (f" and {len(names) - 1:,} more" if names[1:] else "")


def ending(path: Path) -> str:
    """The suffix that tells the format, behind any that tells the compression."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def is_pipe(path: Path) -> bool:
    return str(path) == "-" or (path.exists() and not path.is_file())


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed, with every way of failing turned into one line."""
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        elif is_pipe(path):
            with path.open("rb") as pipe:
                yield pipe
        else:
            with xopen(path, "rb", threads=0) as stream:
                if isinstance(getattr(stream, "raw", None), io.FileIO):  # not compressed
                    yield stream
                else:
                    with _decompressing(stream, path) as checked:
                        yield checked
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None


@contextmanager
def _decompressing(stream: IO[bytes], path: Path) -> Iterator[IO[bytes]]:
    if not path.stat().st_size:
        raise _damaged(path, "it is empty")
    checked = io.BufferedReader(_Decompressed(stream, path), _BUFFER_BYTES)
    try:
        yield checked
    except (UnicodeError, InputError):
        # Damage garbles the content long before the checksum at the end gives it away.
        while checked.read(_BUFFER_BYTES):
            pass
        raise


class _Decompressed(io.RawIOBase):
    def __init__(self, stream: Any, path: Path) -> None:
        self.stream, self.path = stream, path
        self.damage: InputError | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self.damage is None:
            try:
                return self.stream.readinto(buffer)
            except MemoryError:
                raise
            except Exception as error:  # each decompressor has its own, and they share no base
                self.damage = _damaged(self.path, error)
        raise self.damage


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(f"cannot read {path}, which is damaged or cut short: {cause}")


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    try:
        codecs.lookup(encoding)
        with open_bytes(path) as stream:
            text = io.TextIOWrapper(stream, encoding, newline=newline)
            try:
                yield text
            finally:
                text.detach()
    except UnicodeError:
        raise not_text(path, encoding) from None
    except LookupError:
        raise InputError(f"--encoding {encoding} is not an encoding that Python knows") from None


def not_text(path: Path, encoding: str) -> InputError:
    remedy = "it is a binary file, or needs --encoding (such as cp1252 or utf-16)"
    if encoding == "utf-8-sig":  # a file of ours, which --encoding does not reach
        remedy = "it is damaged, or must be saved again as UTF-8"
    return InputError(
        f"{name_of(str(path))} is not {encoding.upper().removesuffix('-SIG')} text: {remedy}"
    )

"""Where text comes from: files, standard input and Python strings."""

import codecs
import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from xopen import xopen

from lmduel._util.files import PathLike
from lmduel.errors import InputError

Source = PathLike | Iterable[str]
"""A path to a file or folder, "-" for standard input, or the lines themselves."""

_COMPRESSED = {".gz", ".xz", ".bz2", ".zst"}


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source) -> str:
    if not isinstance(source, str | os.PathLike):
        return "the text"
    return "standard input" if source == "-" else os.fspath(source)


def ending(path: Path) -> str:
    """The suffix that tells the format, behind any that tells the compression."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, decompressed, with every way of failing turned into one line."""
    try:
        if str(path) == "-":
            yield sys.stdin.buffer
        elif path.exists() and not path.is_file():
            with path.open("rb") as pipe:
                yield pipe
        else:
            with xopen(path, "rb", threads=0) as stream:
                yield stream
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[IO[str]]:
    try:
        codecs.lookup(encoding)
        with open_bytes(path) as stream:
            text = io.TextIOWrapper(stream, encoding, newline=newline)
            yield text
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

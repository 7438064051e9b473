"""Where text comes from: files, folders, standard input, table columns and Python strings."""

import codecs
import io
import lzma
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from xopen import xopen

from lmduel._util.files import PathLike
from lmduel.errors import InputError

Source = PathLike | Iterable[str]
"""A path to a file or folder, "-" for standard input, or the lines themselves."""

_CHUNK_CHARACTERS = 1 << 22
_COMPRESSED = {".gz", ".xz", ".bz2", ".zst"}
_TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}


@dataclass(frozen=True)
class Document:
    name: str
    chunks: Iterable[str]  # whole lines


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def name_of(source: Source) -> str:
    if not isinstance(source, str | os.PathLike):
        return "the text"
    return "standard input" if source == "-" else os.fspath(source)


def ending(path: Path) -> str:
    """The suffix that tells the format, behind any that tells the compression."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def _joined(lines: list[str]) -> str:
    with suppress(TypeError):
        text = "\n".join(lines) + "\n"
        if "\r" not in text and text.count("\n") == len(lines):  # no line brought an end of its own
            return text
    return "".join(f"{one_line(line)}\n" for line in lines)


def one_line(line: str | Iterable[str]) -> str:
    """A line may also be given as its tokens."""
    try:
        return line.rstrip("\r\n") if isinstance(line, str) else " ".join(line)
    except TypeError:
        raise InputError(f"a line must be a string or a list of them, not {line!r:.40}") from None


def column_if_table(source: Source, column: str | None) -> str | None:
    """A second text need not be in the first one's format."""
    paths = files_in(Path(str(source))) if is_path(source) else []
    return column if any(ending(path) in _TABLES for path in paths) else None


def documents(
    source: Source, encoding: str = "utf-8", column: str | None = None, tables: bool = True
) -> Iterator[Document]:
    """One document for each file, or for each record of a table."""
    if not isinstance(source, str | os.PathLike):
        yield Document(name_of(source), [_joined(list(source))])
        return
    for path in files_in(Path(source)):
        if tables and ending(path) in _TABLES:
            from lmduel.corpora.tables import read_column

            for number, text in enumerate(read_column(path, encoding, column), 1):
                yield Document(f"{path}, record {number}", [text + "\n"])
        elif column:
            raise InputError(
                f"{name_of(source)} has no columns: --column is for files ending in "
                f"{', '.join(sorted(_TABLES))}"
            )
        else:
            yield Document(name_of(str(path)), _chunks(path, encoding))


def files_in(path: Path) -> list[Path]:
    """The file itself, or a folder's files in order of name, without hidden ones or runs."""
    if not path.is_dir():
        return [path]
    if (path / "results.json").exists() and (path / "report.html").exists():
        return []
    entries = sorted(path.iterdir(), key=lambda entry: entry.name)
    return [file for entry in entries if not _is_hidden(entry) for file in files_in(entry)]


def _is_hidden(path: Path) -> bool:
    return path.name.startswith(".") or path.name in ("Thumbs.db", "desktop.ini", "__MACOSX")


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
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    try:
        codecs.lookup(encoding)
        with open_bytes(path) as stream:
            text = io.TextIOWrapper(stream, encoding)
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


def _chunks(path: Path, encoding: str) -> Iterator[str]:
    with open_text(path, encoding) as text:
        while chunk := text.read(_CHUNK_CHARACTERS) + text.readline():
            if "\0" in chunk:
                raise not_text(path, encoding)
            yield chunk if chunk.endswith("\n") else chunk + "\n"

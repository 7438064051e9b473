"""A source as documents: one for each file of a folder, or for each record of a table."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lmduel.corpora.sources import Source, ending, is_path, name_of, not_text, open_text
from lmduel.corpora.tables import TABLES, read_column
from lmduel.errors import InputError

_CHUNK_CHARACTERS = 1 << 22


@dataclass(frozen=True)
class Document:
    name: str
    chunks: Iterable[str]  # whole lines


def documents(
    source: Source,
    encoding: str = "utf-8",
    column: str | None = None,
    *,
    tables: bool = True,
    verbatim: bool = False,
) -> Iterator[Document]:
    if not isinstance(source, str | os.PathLike):
        yield Document(name_of(source), [_joined(list(source))])
        return
    for path in files_in(Path(source)):
        if tables and ending(path) in TABLES:
            for number, text in enumerate(read_column(path, encoding, column), 1):
                yield Document(f"{path}, record {number}", [_ended(text)])
        elif column:
            raise InputError(
                f"{name_of(source)} has no columns: --column is for files ending in "
                f"{', '.join(sorted(TABLES))}"
            )
        else:
            yield Document(name_of(str(path)), _chunks(path, encoding, verbatim))


def one_line(line: str | Iterable[str]) -> str:
    """A line may also be given as its tokens."""
    try:
        return line.rstrip("\r\n") if isinstance(line, str) else " ".join(line)
    except TypeError:
        raise InputError(f"a line must be a string or a list of them, not {line!r:.40}") from None


def column_if_table(source: Source, column: str | None) -> str | None:
    """A second text need not be in the first one's format."""
    paths = files_in(Path(str(source))) if is_path(source) else []
    return column if any(ending(path) in TABLES for path in paths) else None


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


def _joined(lines: list[str]) -> str:
    with suppress(TypeError):
        text = "\n".join(lines) + "\n"
        if "\r" not in text and text.count("\n") == len(lines):  # no line brought an end of its own
            return text
    return "".join(f"{one_line(line)}\n" for line in lines)


def _ended(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"


def _chunks(path: Path, encoding: str, verbatim: bool) -> Iterator[str]:
    with open_text(path, encoding, newline="\n" if verbatim else None) as text:
        while chunk := text.read(_CHUNK_CHARACTERS) + text.readline():
            if "\0" in chunk:
                raise not_text(path, encoding)
            yield _ended(chunk)

"""A source as documents: one for each file of a folder, or for each record of a table."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal, cast

from lmduel._util.memory import require_memory
from lmduel.corpora.folders import files_in, list_texts
from lmduel.corpora.sources import Source, ending, is_pipe, name_of, not_text, open_text, paths_of
from lmduel.corpora.tables import TABLES, Columns, Record, parse_table, read_parquet, table_ending
from lmduel.errors import InputError

LineEnds = Literal["any", "usual", "verbatim"]
"""What a lone CR is: a line's end; a space, unless most lines end so; or a character as any."""

CHUNK_CHARACTERS, _CHUNK_LINES = 1 << 20, 1 << 15
_MOST_NAMED = 5
_MOST_UNREADABLE = 100_000  # records at the start of a table


@dataclass(frozen=True)
class Document:
    name: str
    chunks: Iterable[str]  # whole lines
    holds_records: bool = False  # so that one odd line must not stop the rest
    # Where it is one part of a long text:
    number: int = 0
    first_line: int = 1
    is_wrapped: bool = False  # whether blank lines separate the paragraphs of the whole

    @staticmethod
    def of_record(name: str, text: str) -> "Document":
        return Document(name, [_ended(text)], holds_records=True)


def documents(
    source: Source,
    encoding: str = "utf-8",
    column: str | None = None,
    *,
    tables: bool = True,
    line_ends: LineEnds = "any",
    by_line: bool = False,
) -> Iterator[Document]:
    """With `by_line`, each line is a record."""
    if not (paths := paths_of(source)):
        yield Document(name_of(source), _chunks_of(source, line_ends), by_line)
        return
    is_for_tables = len(paths) > 1 and column_if_table(source, column)
    for path in [path for given in paths for path in _texts_in(given, encoding)]:
        name, file = name_of(str(path)), _File(path, encoding, line_ends)
        columns = Columns(column_if_table(path, column) if is_for_tables else column)
        if tables and (table := file.records(columns, are_expected=False)) is not None:
            for number, record in enumerate(table, 1):
                if record.problem:
                    raise InputError(record.problem)
                yield Document.of_record(f"{name}, record {number}", record.text)
        else:
            yield Document(name, file.lines(), by_line)


def within_memory(texts: Iterable[Document], bytes_per_character: int) -> Iterator[Document]:
    """The same documents, refused as soon as what has been read could not be finished."""
    read = checked = 0

    def counted(document: Document) -> Iterator[str]:
        nonlocal read, checked
        for chunk in document.chunks:
            read += len(chunk)
            if read - checked >= CHUNK_CHARACTERS:
                checked = read
                require_memory(
                    bytes_per_character * read, f"reading {document.name}", "use less text"
                )
            yield chunk

    return (replace(document, chunks=counted(document)) for document in texts)


def records(source: Source, encoding: str, columns: Columns, verbatim: bool) -> Iterator[Record]:
    """Those of a table, or else each line. In a folder, a line's id says where it stands."""
    if not (paths := paths_of(source)):
        if columns != Columns():
            raise _no_columns(name_of(source), columns)
        yield from (Record(one_line(line)) for line in cast(Iterable[str], source))
        return
    for path in [path for given in paths for path in _texts_in(given, encoding)]:
        file = _File(path, encoding, "verbatim" if verbatim else "usual")
        if (table := file.records(columns, are_expected=True)) is not None:
            yield from _unless_all_unreadable(table)
            continue
        lines = (line for chunk in file.lines() for line in chunk[:-1].split("\n"))
        for number, line in enumerate(lines, 1):
            yield Record(line, None if paths == [path] else f"{path}:{number}")


def whole_records(source: Source, encoding: str, columns: Columns) -> Iterator[Record]:
    """The same, where one that cannot be read must stop the work."""
    for record in records(source, encoding, columns, verbatim=False):
        if record.problem:
            raise InputError(record.problem)
        yield record


def _unless_all_unreadable(table: Iterator[Record]) -> Iterator[Record]:
    start = []
    for record in islice(table, _MOST_UNREADABLE):
        start.append(record)
        if not record.problem:
            break
    if start and start[-1].problem:
        raise InputError(str(start[0].problem))
    return chain(start, table)


class _File:
    """Its text can be read once, as a pipe's can."""

    def __init__(self, path: Path, encoding: str, line_ends: LineEnds) -> None:
        self.path, self.encoding, self.line_ends = path, encoding, line_ends
        self.chunks = self._read(newline=None if line_ends == "any" else "\n")

    def lines(self) -> Iterator[str]:
        for chunk in self.chunks:
            yield _ended(_usual_line_ends(chunk) if self.line_ends == "usual" else chunk)

    def records(self, columns: Columns, are_expected: bool) -> Iterator[Record] | None:
        """None if it is no table."""
        name, kind = name_of(str(self.path)), ending(self.path)
        if kind == ".parquet":
            return read_parquet(self.path, columns)
        if kind not in TABLES and is_pipe(self.path):
            start = next(self.chunks, "")
            self.chunks = chain([start] if start else [], self.chunks)
            kind = table_ending(start, columns, are_expected)
        if kind in TABLES:
            return parse_table(name, kind, self.chunks, columns, self.line_ends == "verbatim")
        if columns != Columns():
            raise _no_columns(name, columns)
        return None

    def _read(self, newline: str | None) -> Iterator[str]:
        with open_text(self.path, self.encoding, newline) as text:
            while chunk := text.read(CHUNK_CHARACTERS) + text.readline():
                yield self._without_nul(chunk) if "\0" in chunk else chunk

    def _without_nul(self, chunk: str) -> str:
        """Among records a stray one is a space, but UTF-16 has one in every other byte."""
        holds_records = self.line_ends == "usual" or ending(self.path) in TABLES
        if not holds_records or chunk.count("\0") > len(chunk) / 50:
            raise not_text(self.path, self.encoding)
        return chunk if self.line_ends == "verbatim" else chunk.replace("\0", " ")


def one_line(line: str | Iterable[str]) -> str:
    """A line may also be given as its tokens."""
    try:
        return line.rstrip("\r\n") if isinstance(line, str) else " ".join(line)
    except TypeError:
        raise InputError(f"a line must be a string or a list of them, not {line!r:.40}") from None


def has_several_files(source: Source, encoding: str) -> bool:
    return sum(len(list_texts(path, encoding).read) for path in paths_of(source)) > 1


def column_if_table(source: Source, column: str | None) -> str | None:
    """A second text need not be in the first one's format."""
    paths = [file for path in paths_of(source) for file in files_in(path)]
    return column if any(ending(path) in TABLES for path in paths) else None


def _texts_in(path: Path, encoding: str) -> list[Path]:
    listing = list_texts(path, encoding)
    if left_out := listing.left_out:
        names = ", ".join(str(file.relative_to(path)) for file in left_out[:_MOST_NAMED])
        if len(left_out) > _MOST_NAMED:
            names += f" and {len(left_out) - _MOST_NAMED:,} more, which lmduel corpora lists"
        if not listing.read:
            raise InputError(f"{path} has no text, only {names}")
        logging.getLogger("lmduel").warning("left out of %s, as not its text: %s", path, names)
    return listing.read


def _no_columns(name: str, columns: Columns) -> InputError:
    return InputError(
        f"{name} has no columns: {'--column' if columns.text else '--id'} is for files ending in "
        f"{', '.join(sorted(TABLES))}"
    )


def _chunks_of(source: Source, line_ends: LineEnds) -> Iterator[str]:
    lines = iter(cast(Iterable[str], source))
    while some := list(islice(lines, _CHUNK_LINES)):
        text = _joined(some)
        yield text.replace("\r", " ") if line_ends == "usual" else text


def _joined(lines: list[str]) -> str:
    with suppress(TypeError):
        text = "\n".join(lines) + "\n"
        if "\r" not in text and text.count("\n") == len(lines):  # no line brought an end of its own
            return text
    return "".join(f"{one_line(line)}\n" for line in lines)


def _usual_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    text = text.replace("\r\n", "\n")
    return text.replace("\r", "\n" if text.count("\r") > text.count("\n") else " ")


def _ended(text: str) -> str:
    return text if text.endswith("\n") else text + "\n"

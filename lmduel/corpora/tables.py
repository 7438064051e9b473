"""The records of a CSV, JSON Lines or Parquet file: one column of text, and one of ids."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from lmduel._util.memory import require_memory
from lmduel._util.scratch import Spool
from lmduel.corpora.characters import BOM
from lmduel.errors import InputError

TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}
_SNIFFED_CHARACTERS = 1 << 20
_ARRAY_BYTES = 8  # for each character, while a JSON array is parsed
_PARQUET_ROWS = 1024


class Record(NamedTuple):
    text: str
    id: object = None
    problem: str | None = None  # why it has no text


@dataclass(frozen=True)
class Columns:
    """Their names default to `text` and `id`, in any case. Only a named `id` must be there."""

    text: str | None = None
    id: str | None = None
    is_label: bool = False  # whether `id` names labels, which text alone or JSON may lack

    def text_among(self, names: list[str], where: str) -> str:
        return _choose(where, names, self.text or "text", "--column")

    def id_among(self, names: list[str], where: str) -> str | None:
        if self.id and not (self.is_label and len(names) == 1):
            return _choose(where, names, self.id, None if self.is_label else "--id")
        return next(iter(_matches(names, "id")), None)


def table_ending(start: str, columns: Columns, records_are_expected: bool) -> str:
    """What a text without a name would end in, going by its first line; empty if it is no table."""
    lines = start[:_SNIFFED_CHARACTERS].removeprefix(BOM).lstrip().split("\n")
    line, are_named = lines[0].rstrip(), columns != Columns()
    if re.match(r'(\[\s*)?\{\s*"', "".join(lines[:3])):
        has_text = any(re.search(r'"text"\s*:', one, re.IGNORECASE) for one in lines[:3])
        return ".jsonl" if are_named or records_are_expected or has_text else ""
    names = re.split(r"[,;\t]", line.replace('"', ""))
    is_heading = len(names) > 1 and " " not in line and _matches(names, "text")
    return ".csv" if are_named or is_heading else ""


def parse_table(
    name: str, ending: str, chunks: Iterator[str], columns: Columns, verbatim: bool
) -> Iterator[Record]:
    """From chunks of whole lines, of which few are in memory at once."""
    start = next(chunks, "").removeprefix(BOM)
    if ending in (".csv", ".tsv"):
        return _csv(name, ending, start, chunks, columns, verbatim)
    objects = _json_objects(name, start, chunks)
    return (_from_object(where, found, columns, verbatim) for where, found in objects)


def _record(where: str, cell: object, identifier: object) -> Record:
    if isinstance(cell, list | dict | bytes):
        return Record("", identifier, f"{where} holds a {type(cell).__name__}, not text")
    return Record("" if cell is None else str(cell), identifier)


def _matches(names: list[str], wanted: str) -> list[str]:
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().casefold() == wanted.casefold()]


def _choose(where: str, names: list[str], wanted: str, option: str | None) -> str:
    matches = _matches(names, wanted)
    if len(matches) != 1:
        raise InputError(
            f"{where} has {'more than one' if matches else 'no'} column named {wanted}; "
            f"its columns are {', '.join(names[:20]) or 'missing'}"
            + (f"; choose one with {option}" if option else "")
        )
    return matches[0]


def _csv(
    name: str, ending: str, start: str, rest: Iterator[str], columns: Columns, verbatim: bool
) -> Iterator[Record]:
    csv.field_size_limit(2**31 - 1)
    start = re.sub(r"\A[\r\n]*(sep=.[\r\n]+)?", "", start)  # Excel's way to name the separator
    header = re.split(r"[\r\n]", start, maxsplit=1)[0]

    def names_by(separator: str) -> list[str]:
        return next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])

    separator = max(
        "\t,;|" if ending == ".tsv" else ",;\t|",
        key=lambda one: (bool(_matches(names_by(one), columns.text or "text")), len(names_by(one))),
    )
    names = names_by(separator)
    text_name, id_name = columns.text_among(names, name), columns.id_among(names, name)
    chunks: Iterable[str] = chain([start], rest)
    if separator == "\t":
        chunks = Spool(chunks)  # only the whole tells what its quotation marks are
    rows = csv.reader(
        chain.from_iterable(io.StringIO(chunk, newline="") for chunk in chunks),
        delimiter=separator,
        quotechar=None if separator == "\t" and _is_unquoted(chunks) else '"',
        # Indentation is text, unless the header shows that a space follows each separator.
        skipinitialspace=not verbatim or f"{separator} " in header,
        strict=True,
    )
    try:
        next(rows)
        for row in rows:
            if "".join(row[len(names) :]).strip():
                raise csv.Error(f"{len(row)} cells stand under {len(names)} column names")
            is_blank = len(row) < 2 and not "".join(row).strip()
            if not is_blank or len(names) == 1:  # a lone column writes an empty cell so
                cells: dict[str | None, str] = dict(zip(names, row, strict=False))
                yield Record(cells.get(text_name, ""), cells.get(id_name))
    except csv.Error as error:
        raise InputError(f"{name}, line {rows.line_num}: {error}; check its quoting") from None


def _is_unquoted(chunks: Iterable[str]) -> bool:
    """Plain TSV has a record to a line, and quotation marks in it are text, as in dialogue."""
    lines = (line for chunk in chunks for line in re.split(r"[\r\n]", chunk) if line.strip())
    if '"' in (header := next(lines)):
        return False
    has_bare_quotes = False
    for line in lines:
        if line.count("\t") != header.count("\t"):
            return False
        if '"' in line and not has_bare_quotes:
            with_quotes = (cell for cell in line.split("\t") if '"' in cell)
            has_bare_quotes = not all(re.fullmatch(r'"[^"]*(""[^"]*)+"', c) for c in with_quotes)
    return has_bare_quotes


def _from_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _json_objects(name: str, start: str, rest: Iterator[str]) -> Iterator[tuple[str, object]]:
    """Those of one array, or of each line, with their places."""
    if re.match(r"\s*\[", start):
        start = _whole(name, chain([start], rest))
        if isinstance(array := _from_json(start), list):
            yield from ((f"{name}, record {number}", one) for number, one in enumerate(array, 1))
            return
    lines = (line for chunk in chain([start], rest) for line in _json_lines(chunk))
    for number, line in enumerate(lines, 1):
        if line := line.removeprefix(BOM).strip():
            yield f"{name}, line {number}", _from_json(line)


def _whole(name: str, chunks: Iterable[str]) -> str:
    parts: list[str] = []
    for chunk in chunks:
        parts.append(chunk)
        needed = _ARRAY_BYTES * sum(map(len, parts))
        require_memory(needed, f"reading {name}", "save it as JSON Lines, not as one array")
    return "".join(parts)


def _json_lines(chunk: str) -> list[str]:
    end = "\n" if "\n" in chunk.rstrip() else "\r"
    return chunk.removesuffix("\n").split(end)


def _from_object(where: str, found: object, columns: Columns, verbatim: bool) -> Record:
    if not isinstance(found, dict):
        return Record("", None, f"{where}: each line must be one JSON object")
    names, identifier = list(found), None
    try:
        if not columns.is_label or _matches(names, columns.id or ""):
            identifier = found.get(columns.id_among(names, where))
        cell = found[columns.text_among(names, where)]
    except InputError as error:
        return Record("", identifier, str(error))
    if isinstance(cell, str) and not cell.isascii():
        cell = cell.encode(errors="replace").decode()  # JSON can hold half a surrogate pair
    if isinstance(cell, str) and not verbatim:
        cell = cell.replace("\0", " ")
    return _record(where, cell, identifier)


def read_parquet(path: Path, columns: Columns) -> Iterator[Record]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"reading {path} needs the extra: pip install pyarrow") from None
    try:
        with parquet.ParquetFile(path) as file:
            names, where = file.schema_arrow.names, str(path)
            text, id_name = columns.text_among(names, where), columns.id_among(names, where)
            batches = file.iter_batches(_PARQUET_ROWS, columns=list({text, id_name or text}))
            rows = (row for batch in batches for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield _record(f"{path}, record {number}", row[text], row.get(id_name))
    except (OSError, ArrowException, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None

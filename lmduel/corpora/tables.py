"""The records of a CSV, JSON Lines or Parquet file: one column of text, and one of ids."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lmduel.corpora.characters import BOM
from lmduel.errors import InputError

TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}
_SNIFFED_CHARACTERS = 1 << 20


class Record(NamedTuple):
    text: str
    id: object = None
    problem: str | None = None  # why it has no text


@dataclass(frozen=True)
class Columns:
    """Their names default to `text` and `id`, in any case. Only a named `id` must be there."""

    text: str | None = None
    id: str | None = None

    def text_among(self, names: list[str], where: str) -> str:
        return _choose(where, names, self.text or "text", "--column")

    def id_among(self, names: list[str], where: str) -> str | None:
        if self.id:
            return _choose(where, names, self.id, "--id")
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
    name: str, ending: str, text: str, columns: Columns, verbatim: bool
) -> list[Record]:
    text = text.removeprefix(BOM)
    if ending in (".csv", ".tsv"):
        return _csv(name, ending, text, columns, verbatim)
    records = [_from_object(where, found, columns) for where, found in _json_objects(name, text)]
    if "\\u0000" in text and not verbatim:
        return [record._replace(text=record.text.replace("\0", " ")) for record in records]
    return records


def _record(where: str, cell: object, identifier: object) -> Record:
    if isinstance(cell, list | dict | bytes):
        return Record("", identifier, f"{where} holds a {type(cell).__name__}, not text")
    return Record("" if cell is None else str(cell), identifier)


def _matches(names: list[str], wanted: str) -> list[str]:
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().casefold() == wanted.casefold()]


def _choose(where: str, names: list[str], wanted: str, option: str) -> str:
    matches = _matches(names, wanted)
    if len(matches) != 1:
        raise InputError(
            f"{where} has {'more than one' if matches else 'no'} column named {wanted}; "
            f"its columns are {', '.join(names[:20]) or 'missing'}; choose one with {option}"
        )
    return matches[0]


def _csv(name: str, ending: str, text: str, columns: Columns, verbatim: bool) -> list[Record]:
    csv.field_size_limit(2**31 - 1)
    text = re.sub(r"\A[\r\n]*(sep=.[\r\n]+)?", "", text)  # Excel's way to name the separator
    header = re.split(r"[\r\n]", text, maxsplit=1)[0]

    def names_by(separator: str) -> list[str]:
        return next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])

    separator = max(
        "\t,;|" if ending == ".tsv" else ",;\t|",
        key=lambda one: (bool(_matches(names_by(one), columns.text or "text")), len(names_by(one))),
    )
    names = names_by(separator)
    text_name, id_name = columns.text_among(names, name), columns.id_among(names, name)
    rows = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        quotechar=None if separator == "\t" and _is_unquoted(text) else '"',
        # Indentation is text, unless the header shows that a space follows each separator.
        skipinitialspace=not verbatim or f"{separator} " in header,
        strict=True,
    )
    records = []
    try:
        next(rows)
        for row in rows:
            if "".join(row[len(names) :]).strip():
                raise csv.Error(f"{len(row)} cells stand under {len(names)} column names")
            is_blank = len(row) < 2 and not "".join(row).strip()
            if not is_blank or len(names) == 1:  # a lone column writes an empty cell so
                cells: dict[str | None, str] = dict(zip(names, row, strict=False))
                records.append(Record(cells.get(text_name, ""), cells.get(id_name)))
    except csv.Error as error:
        raise InputError(f"{name}, line {rows.line_num}: {error}; check its quoting") from None
    return records


def _is_unquoted(text: str) -> bool:
    """Plain TSV has a record to a line, and quotation marks in it are text, as in dialogue."""
    header, *lines = (line.split("\t") for line in re.split(r"[\r\n]", text) if line.strip())
    if '"' in "".join(header) or any(len(line) != len(header) for line in lines):
        return False
    with_quotes = (cell for line in lines for cell in line if '"' in cell)
    return not all(re.fullmatch(r'"[^"]*(""[^"]*)+"', cell) for cell in with_quotes)


def _from_json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _json_objects(name: str, text: str) -> Iterator[tuple[str, object]]:
    """Those of one array, or of each line, with their places."""
    if re.match(r"\s*\[", text) and isinstance(array := _from_json(text), list):
        yield from ((f"{name}, record {number}", one) for number, one in enumerate(array, 1))
        return
    for number, line in enumerate(text.split("\n" if "\n" in text.rstrip() else "\r"), 1):
        if line := line.removeprefix(BOM).strip():
            yield f"{name}, line {number}", _from_json(line)


def _from_object(where: str, found: object, columns: Columns) -> Record:
    if not isinstance(found, dict):
        return Record("", None, f"{where}: each line must be one JSON object")
    names, identifier = list(found), None
    try:
        identifier = found.get(columns.id_among(names, where))
        cell = found[columns.text_among(names, where)]
    except InputError as error:
        return Record("", identifier, str(error))
    if isinstance(cell, str) and not cell.isascii():
        cell = cell.encode(errors="replace").decode()  # JSON can hold half a surrogate pair
    return _record(where, cell, identifier)


def read_parquet(path: Path, columns: Columns) -> list[Record]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"reading {path} needs the extra: pip install pyarrow") from None
    try:
        names = parquet.read_schema(path).names
        text, identifier = columns.text_among(names, str(path)), columns.id_among(names, str(path))
        table = parquet.read_table(path, columns=list({text, identifier or text}))
        cells = table[text].to_pylist()
        ids = table[identifier].to_pylist() if identifier else [None] * len(cells)
    except (OSError, ArrowException, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    pairs = enumerate(zip(cells, ids, strict=True), 1)
    return [_record(f"{path}, record {number}", *pair) for number, pair in pairs]

"""One column of text from a CSV, JSON Lines or Parquet file."""

import csv
import io
import json
import re
from pathlib import Path

from lmduel.corpora.sources import ending, not_text, open_text
from lmduel.errors import InputError

TABLES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"}


def read_column(path: Path, encoding: str, column: str | None) -> list[str]:
    """The column's cells, exactly as written. Its name defaults to `text`, in any case."""
    wanted = column or "text"
    if ending(path) == ".parquet":
        cells = _parquet(path, wanted)
    else:
        with open_text(path, encoding) as file:
            text = file.read().removeprefix("\ufeff")
        if "\0" in text:
            raise not_text(path, encoding)
        cells = (_csv if ending(path) in (".csv", ".tsv") else _json_lines)(path, text, wanted)
    for number, cell in enumerate(cells, 1):
        if isinstance(cell, list | dict | bytes):
            raise InputError(f"{path}, record {number}: {wanted} is not text")
    return ["" if cell is None else str(cell) for cell in cells]


def _matches(names: list[str], wanted: str) -> list[str]:
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().casefold() == wanted.casefold()]


def _choose(path: Path, names: list[str], wanted: str) -> str:
    matches = _matches(names, wanted)
    if len(matches) != 1:
        raise InputError(
            f"{path} has {'more than one' if matches else 'no'} column named {wanted}; "
            f"its columns are {', '.join(names[:20]) or 'missing'}; choose one with --column"
        )
    return matches[0]


def _csv(path: Path, text: str, wanted: str) -> list[object]:
    csv.field_size_limit(2**31 - 1)
    text = re.sub(r"\A\n*(sep=.\n+)?", "", text)  # Excel's way to name the separator
    header = text.partition("\n")[0]

    def names(separator: str) -> list[str]:
        return next(csv.reader([header], delimiter=separator, skipinitialspace=True), [])

    separator = max(
        "\t,;|" if ending(path) == ".tsv" else ",;\t|",
        key=lambda one: (bool(_matches(names(one), wanted)), len(names(one))),
    )
    columns = names(separator)
    position = columns.index(_choose(path, columns, wanted))
    quote = None if separator == "\t" and _is_unquoted(text) else '"'
    rows = csv.reader(
        io.StringIO(text), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True
    )
    cells: list[object] = []
    try:
        for row in rows:
            if "".join(row[len(columns) :]).strip():
                raise csv.Error(f"{len(row)} cells stand under {len(columns)} column names")
            cells.append(row[position] if position < len(row) else None)
    except csv.Error as error:
        raise InputError(f"{path}, line {rows.line_num}: {error}; check its quoting") from None
    return cells[1:]


def _is_unquoted(text: str) -> bool:
    """Plain TSV has a record to a line, and quotation marks in it are text, as in dialogue."""
    header, *lines = (line.split("\t") for line in text.split("\n") if line.strip())
    if '"' in "".join(header) or any(len(line) != len(header) for line in lines):
        return False
    with_quotes = (cell for line in lines for cell in line if '"' in cell)
    return not all(re.fullmatch(r'"[^"]*(""[^"]*)+"', cell) for cell in with_quotes)


def _json_lines(path: Path, text: str, wanted: str) -> list[object]:
    cells = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{path}, line {number}: each line must be one JSON object")
        cells.append(record[_choose(Path(f"{path}, line {number}"), list(record), wanted)])
    return cells


def _parquet(path: Path, wanted: str) -> list[object]:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise InputError(f"reading {path} needs the extra: pip install pyarrow") from None
    try:
        name = _choose(path, parquet.read_schema(path).names, wanted)
        return list(parquet.read_table(path, columns=[name])[name].to_pylist())
    except (OSError, ArrowException) as error:
        raise InputError(f"cannot read {path}: {error}") from None

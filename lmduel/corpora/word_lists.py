"""The words of a vocabulary file: a plain list, or the first column of another tool's table."""

import csv
import re
from dataclasses import replace
from pathlib import Path

from lmduel.corpora.characters import BOM
from lmduel.corpora.documents import documents
from lmduel.corpora.sources import ending
from lmduel.corpora.tables import TABLES
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import MARKERS
from lmduel.errors import InputError

Rows = list[list[str]]

_NUMBER = re.compile(r"[-+]?(\d[\d,]*\.?\d*|\.\d+)(e[-+]?\d+)?|-inf", re.IGNORECASE)
_ARPABET = re.compile(
    r"(A[AEHOWXY]|[CDSTZH]H|E[HRY]|I[HXY]|JH|NG|O[WY]|U[HW]|[BDFGKLMNPRSTVWYZ]|SIL|[SN]PN|NSN)"
    r"[012]?(_[BEIS])?",
    re.IGNORECASE,
)
_OTHER_TOOLS_MARKERS = {"<eps>", "<pad>", "<blk>", "<blank>", "<sil>", "!SIL", "<SPOKEN_NOISE>"}
_PHONE = re.compile(r"..?\d?(_[BEIS])?")  # with its stress, and Kaldi's mark of its place
_IPA = re.compile("[\u0250-\u02ff]")
_REMEDY = "write one word to a line"


def read_word_list(path: Path, encoding: str, tokenizer: Tokenizer) -> list[str]:
    """Spelt as `tokenizer` spells the words of a text."""
    words = [word for word in _words(path, _lines(path, encoding)) if word not in MARKERS]
    if tokenizer.pieces or tokenizer.definition:
        speller = Tokenizer(lowercase=tokenizer.lowercase and not tokenizer.definition)
        speller = replace(speller, composes=False)
    else:
        speller = replace(tokenizer, name="whitespace", sentences="lines")
    # After a space, U+FEFF is a word rather than a byte-order mark.
    tokens = speller.read([f" {' '.join(words)}"])
    if not len(tokens):
        raise InputError(f"{path} lists no words")
    return [tokens.words[number] for number in dict.fromkeys(tokens.ids.tolist())]


def _lines(path: Path, encoding: str) -> list[str]:
    """A table gives its column `text`; a CSV file without one, its lines with tabs in them."""

    def read(tables: bool) -> list[str]:
        parts = documents(path, encoding, tables=tables)
        text = "".join(chunk for part in parts for chunk in part.chunks).removeprefix(BOM)
        return [line.strip(" \t") for line in text.split("\n") if line.strip(" \t")]

    if ending(path) not in TABLES:
        return read(tables=path.is_dir())
    try:
        return read(tables=True)
    except InputError:
        if ending(path) not in (".csv", ".tsv"):
            raise InputError(f"--vocab {path} has no column named text; {_REMEDY}") from None
    lines = read(tables=False)
    separator = next((one for one in "\t;," if lines and one in lines[0]), None)
    if separator is None:
        raise InputError(f"--vocab {path} may begin with a heading; call it text, or end in .txt")
    return (
        lines if separator == "\t" else list(map("\t".join, csv.reader(lines, delimiter=separator)))
    )


def _words(path: Path, lines: list[str]) -> list[str]:
    entries = [line for line in lines if not re.match(r";;;|## ", line) or len(line.split()) == 2]
    has_tabs = all("\t" in line for line in entries)
    rows = [re.split(r"[ \t]+", line) for line in entries]
    column = None
    if len(rows) > 1 and sum(len(row) > 1 for row in rows) > len(rows) / 2:
        cells = [re.split(r" *\t[ \t]*", line) for line in entries] if has_tabs else rows
        column = _beside_numbers(path, cells) or _before_pronunciations(path, rows)
        if column is None and has_tabs:
            raise InputError(f"cannot tell which columns of {path} hold its words; {_REMEDY}")
    if column is None:
        return [word for line in lines for word in re.split(r"[ \t]+", line)]
    if "<eps>" in column:  # Kaldi's table, whose #0 and the like are for its graphs
        column = [word for word in column if not re.fullmatch(r"#\d+", word)]
    return [word for word in column if word not in _OTHER_TOOLS_MARKERS]


def _beside_numbers(path: Path, rows: Rows) -> list[str] | None:
    """The words, where all other columns are ids, counts or scores."""

    def are_numbers(cells: list[str]) -> bool:
        return bool(cells) and all(map(_NUMBER.fullmatch, cells))

    if all(map(are_numbers, rows)):
        if {len(row) for row in rows} == {2}:
            raise InputError(f"cannot tell whether {path} lists numbers or counts; {_REMEDY}")
        return None
    for column in (0, 1):  # `uniq -c` puts the count first
        fits = [len(row) > column and are_numbers(row[:column] + row[column + 1 :]) for row in rows]
        # A row of only a number is that of a piece which is itself a space.
        odd = [row for row, fit in zip(rows, fits, strict=True) if not (fit or are_numbers(row))]
        has_heading = len(rows) > 2 and odd == rows[:1] and len(rows[0]) == len(rows[1])
        if not odd or has_heading:
            if column == 0 or all(_NUMBER.fullmatch(row[0]) for row in rows[1:]):
                words = [row[column] for row, fit in zip(rows, fits, strict=True) if fit]
                if not are_numbers(words):
                    return words
        elif len(odd) < len(rows) / 2:
            raise InputError(
                f"{path} has a word and a number on most lines, but not on '{' '.join(odd[0]):.40}'"
            )
    return None


def _before_pronunciations(path: Path, rows: Rows) -> list[str] | None:
    """The words of a dictionary, whose phones are few, short and used again and again."""
    words = [re.sub(r"(?<=.)\(\d+\)$", "", row[0]) for row in rows]
    after = [row[1 : row.index("#", 1)] if "#" in row[1:] else row[1:] for row in rows]
    phones = [cell for cells in after for cell in cells if not _NUMBER.fullmatch(cell)]
    different = set(phones)
    if not phones or len(set(words)) <= len(words) / 4:  # the lines of a text
        return None
    is_arpabet = all(map(_ARPABET.fullmatch, different)) and max(map(len, different)) > 1
    if is_arpabet or sum(bool(_IPA.search("".join(cells))) for cells in after) > len(rows) / 2:
        return words
    is_list = len(different) == len(phones)
    if is_list or len(different.intersection(words)) > len(set(words)) / 2:
        return None
    are_short = sum(bool(_PHONE.fullmatch(one)) for one in different) > 0.75 * len(different)
    if are_short and len(phones) >= 3 * len(different):
        return words
    # Syllables or tags may follow the words too, and unlike a text's lines these all start anew.
    if are_short or len(set(words)) > 0.9 * len(words):
        raise InputError(f"cannot tell whether {path} is a pronouncing dictionary; {_REMEDY}")
    return None

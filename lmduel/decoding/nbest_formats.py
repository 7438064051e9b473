"""N-best lists as decoders write them. A form that cannot be read rightly is refused by name.

Most of a file's first lines decide its form, so that one damaged line is an error, and never
turns the others' ids and scores into words.
"""

import csv
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lmduel.corpora.documents import documents
from lmduel.corpora.sources import Source, ending, name_of
from lmduel.errors import InputError

Hypothesis = dict[str, Any]  # the id of its list, its text, and its score; higher is better
Lines = list[tuple[int, str]]  # those that are not blank, with their numbers

_LINES_THAT_DECIDE = 500
_BLANKS = " \t\r"  # other spaces may be part of a model's words
_WORD = re.compile(f"[^{_BLANKS}\n]+")
_NUMBER = r"(?:[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|-(?i:inf(?:inity)?))"
_LOG_SCORE = r"(?:-\d+\.\d+(?:[eE][-+]?\d+)?|-(?i:inf(?:inity)?))"  # unlike a spoken number

_MOSES_SEGMENT = re.compile(r"(?<!\S)\|\d+-\d+(?:,[^|]*)?\|(?!\S)")
_MOSES_ALIGNMENT = re.compile(r"\s*(?:\d+[-=][-=\d,\s]*)?")
_KALDI_KEY = re.compile(r"\s*(\S+)[-_](\d{1,9})(?:\s|$)", re.ASCII)
_SRILM_HEADERS = "NBestList1.0", "NBestList2.0"
_SRILM_COLUMNS = re.compile(rf"\s*(?=-|\S+\s+-)({_NUMBER})\s+{_NUMBER}\s+\d+(?:\s|$)", re.ASCII)
_SRILM_SCORE = re.compile(rf"\s*\(({_NUMBER})\)")
_SRILM_TIMED = re.compile(rf"(\S+) \( st: ({_NUMBER}) et: ({_NUMBER}) g: \S+ a: \S+ \) ?")
_SRILM_MARKERS = "-pau-", "<s>", "</s>"
_LOG10_PER_BYTELOG = 1024 * math.log10(1.0001)
_COLUMNS = "id", "score", "text"

_OURS = "write each line as 'ID ||| TEXT ||| SCORE'"
_NEEDS_HEADER = "CSV, which needs a first line that names its columns id, score and text"
_REFUSED = {
    rf"^[^\t]*\t\s*{_NUMBER}\s*$": (
        f"NeMo's TEXT<tab>SCORE, which does not say where one list ends; {_OURS}"
    ),
    r"""^\s*(?:\[\s*)?(?:\{\s*["']|\[\s*"|"[^"]*"\s*:|[\[\]{}],?\s*$)""": f"JSON; {_OURS}",
    rf"^[^\s,]+,{_NUMBER},(?!\d\d\d)|(?:^|,){_LOG_SCORE},|,{_LOG_SCORE}\s*$": _NEEDS_HEADER,
    rf"^[^\s,]+,.*\D,{_NUMBER}\s*$": _NEEDS_HEADER,
    rf"^ *(?:\S+ +)?{_LOG_SCORE}(?: |$)| {_LOG_SCORE} *$": (
        f"scores and text with only spaces between them; {_OURS}"
    ),
}


def read_hypotheses(
    source: Source, encoding: str, verbatim: bool
) -> tuple[list[Hypothesis], list[str]]:
    """Those of a file, of each file of a folder, or of some lines; and notes."""
    files = list(documents(source, encoding, tables=False))
    hypotheses: list[Hypothesis] = []
    notes: list[str] = []
    for file in files:
        text = "".join(file.chunks).removeprefix("\ufeff")
        lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(_BLANKS)]
        if lines:
            # SRILM keeps each utterance's list in a file of its own.
            reader = _Reader(file.name, Path(file.name).name if len(files) > 1 else "1", lines)
            hypotheses += reader.hypotheses()
            notes += reader.notes
    if not hypotheses:
        raise InputError(f"{name_of(source)} has no hypotheses")
    if not verbatim:
        for hypothesis in hypotheses:
            hypothesis["text"] = _single_spaced(hypothesis["text"])
    return hypotheses, list(dict.fromkeys(notes))


def spoken_words(text: str) -> list[str]:
    return [word for word in text.split() if word not in ("<s>", "</s>")]


def are_mostly_tabbed(texts: list[str]) -> bool:
    """Then they hold a further column, which must not be taken for words."""
    return 2 * sum("\t" in text.strip() for text in texts) > len(texts)


def _hypothesis(list_id: str, text: str, score: float) -> Hypothesis:
    return {"id": list_id.strip(), "text": text, "score": score}


def _single_spaced(text: str) -> str:
    words = text.split() if text.isprintable() else _WORD.findall(text)  # the first is faster
    return " ".join(words)


class _Reader:
    def __init__(self, name: str, list_id: str, lines: Lines) -> None:
        self.name, self.list_id, self.lines = name, list_id, lines
        self.notes: list[str] = []

    def hypotheses(self) -> Iterator[Hypothesis]:
        if self.lines[0][1].strip() in _SRILM_HEADERS:
            return self._srilm_with_header()
        if any("|||" in line for _, line in self.lines):
            return self._moses()
        if delimiter := self._header_delimiter():
            return self._table(delimiter)
        if self._mostly(re.compile(rf"[^\t]*\t\d+\t *{_NUMBER} *\t").match):
            return self._tabbed(has_ranks=True)
        if self._mostly(re.compile(rf"[^\t]*\t *{_NUMBER} *\t").match):
            return self._tabbed()
        if self._mostly(_SRILM_COLUMNS.match):
            return self._srilm()
        for pattern, form in _REFUSED.items():
            if self._mostly(re.compile(pattern).search):
                raise InputError(f"{self.name} looks like {form}")
        if ending(Path(self.name)) == ".csv":
            raise InputError(f"{self.name} is {_NEEDS_HEADER}")
        if self._mostly(_KALDI_KEY.match) and not self._starts_with_one_word():
            return self._kaldi()
        if any("\t" in line.strip() for _, line in self.lines):
            return self._tabbed()
        return (_hypothesis("1", line, 0.0) for _, line in self.lines)

    def _mostly(self, matches: Callable[[str], object]) -> bool:
        sample = self.lines[:_LINES_THAT_DECIDE]
        return 2 * sum(1 for _, line in sample if matches(line)) > len(sample)

    def _fail(self, number: int, expected: str) -> InputError:
        return InputError(f"{self.name}, line {number}: expected {expected}")

    def _score(self, text: str, number: int, expected: str) -> float:
        """-inf is what a decoder gives a hypothesis that it rules out."""
        try:
            score = float(text)
        except ValueError:
            raise self._fail(number, expected) from None
        if not score < math.inf:
            raise self._fail(number, f"a number or -inf as the score, not {score}")
        return score

    def _moses(self) -> Iterator[Hypothesis]:
        expected = "'ID ||| TEXT ||| SCORE'"
        for number, line in self.lines:
            fields = line.split("|||")
            if len(fields) < 2:
                raise self._fail(number, expected)
            while len(fields) > 4 and _MOSES_ALIGNMENT.fullmatch(fields[-1]):
                fields.pop()
            score = self._score(fields[-1], number, expected) if len(fields) > 2 else 0.0
            text = _MOSES_SEGMENT.sub("", fields[1]) if "|" in fields[1] else fields[1]
            yield _hypothesis(fields[0], text.removeprefix(" ").removesuffix(" "), score)

    def _tabbed(self, has_ranks: bool = False) -> Iterator[Hypothesis]:
        names = "ID, RANK, SCORE" if has_ranks else "ID, SCORE"
        expected = f"'ID ||| TEXT ||| SCORE', or {names} and TEXT with tabs between them"
        sample = self.lines[:_LINES_THAT_DECIDE]
        if are_mostly_tabbed([line.split("\t", 2 + has_ranks)[-1] for _, line in sample]):
            raise InputError(
                f"{self.name} has columns other than ID, RANK, SCORE and TEXT, or scores that are "
                "not plain numbers; give it a first line that names id, score and text"
            )
        for number, line in self.lines:
            if len(fields := line.split("\t", 2 + has_ranks)) < 3 + has_ranks:
                raise self._fail(number, expected)
            yield _hypothesis(fields[0], fields[-1], self._score(fields[-2], number, expected))

    def _header_delimiter(self) -> str | None:
        """A header is names alone, of which one is a column that we know."""
        for delimiter in ",\t;":
            names = [name.strip('" \r').lower() for name in self.lines[0][1].split(delimiter)]
            are_names = len(names) > 1 and all(re.fullmatch(r"[^\W\d]\w*|", n) for n in names)
            if are_names and set(names) & set(_COLUMNS):
                return delimiter
        return None

    def _table(self, delimiter: str) -> Iterator[Hypothesis]:
        texts = (line + "\n" for _, line in self.lines)
        quote = None if delimiter == "\t" else '"'
        rows = csv.reader(texts, delimiter=delimiter, quotechar=quote, strict=True)
        try:
            names = [name.strip('" ').lower() for name in next(rows)]
            self._require_columns(names)
            expected = f"{len(names)} columns, with a number as the score"
            for row in rows:
                number = self.lines[rows.line_num - 1][0]
                if len(row) != len(names):
                    raise self._fail(number, expected)
                cells = dict(zip(names, row, strict=True))
                score = self._score(cells.get("score", "0"), number, expected)
                yield _hypothesis(cells.get("id", "1"), cells["text"], score)
        except csv.Error as error:
            raise self._fail(self.lines[rows.line_num - 1][0], f"CSV, but {error}") from None

    def _require_columns(self, names: list[str]) -> None:
        """An id or a score may be absent, but not where another column could be it."""
        missing = [name for name in _COLUMNS if name not in names]
        if "text" in missing or (missing and set(names) - {*_COLUMNS, ""}):
            raise InputError(
                f"{self.name} is a CSV or TSV table without the column {missing[-1]}; "
                "name its columns id, score and text"
            )

    def _starts_with_one_word(self) -> bool:
        """As where every hypothesis begins with covid-19."""
        firsts = {_WORD.findall(line)[0] for _, line in self.lines}
        key = _KALDI_KEY.match(firsts.pop())
        return not firsts and key is not None and int(key[2]) > 1

    def _kaldi(self) -> Iterator[Hypothesis]:
        ranks: dict[str, list[int]] = {}
        for number, line in self.lines:
            if not (key := _KALDI_KEY.match(line)):
                raise self._fail(number, "Kaldi's 'UTTERANCE-RANK TEXT'")
            ranks.setdefault(key[1], []).append(int(key[2]))
            yield _hypothesis(key[1], line[key.end() :], 0.0)
        if any(min(some) > 1 or len(set(some)) < len(some) for some in ranks.values()):
            raise InputError(
                f"{self.name} looks like Kaldi's 'UTTERANCE-RANK TEXT', but its ranks do not count "
                f"from 1; {_OURS}"
            )
        self.notes.append("Kaldi's lists hold no scores, so the model alone ranks them")

    def _srilm(self) -> Iterator[Hypothesis]:
        expected = "SRILM's 'ACOUSTIC LM COUNT TEXT'"
        for number, line in self.lines:
            if not (columns := _SRILM_COLUMNS.match(line)):
                raise self._fail(number, expected)
            text = _without_markers(_WORD.findall(line, columns.end()))
            yield _hypothesis(self.list_id, text, self._score(columns[1], number, expected))
        self.notes.append("of SRILM's two scores the acoustic one is kept, beside this model's")

    def _srilm_with_header(self) -> Iterator[Hypothesis]:
        """Files that were joined are lists in turn."""
        expected, header, lists = "SRILM's '(SCORE) TEXT'", "", 0
        for number, line in self.lines:
            if line.strip() in _SRILM_HEADERS:
                header, lists = line.strip(), lists + 1
                continue
            if not (score := _SRILM_SCORE.match(line)):
                raise self._fail(number, expected)
            words = _WORD.findall(line, score.end())
            if header == "NBestList2.0":
                words = self._timed_words(" ".join(words), number)
            log10 = self._score(score[1], number, expected) * _LOG10_PER_BYTELOG
            list_id = self.list_id if lists == 1 else f"{self.list_id}.{lists}"
            yield _hypothesis(list_id, _without_markers(words), log10)

    def _timed_words(self, text: str, number: int) -> list[str]:
        """Phones and states lie within the time of the word before them."""
        if _SRILM_TIMED.sub("", text):
            raise self._fail(number, "SRILM's 'WORD ( st: START et: END g: LM a: ACOUSTIC )'")
        words, last_end = [], -math.inf
        for word, _, end in _SRILM_TIMED.findall(text):
            if float(end) > last_end:
                words.append(word)
                last_end = float(end)
        return words


def _without_markers(words: list[str]) -> str:
    return " ".join(word for word in words if word not in _SRILM_MARKERS)

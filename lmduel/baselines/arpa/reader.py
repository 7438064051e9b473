"""Read an ARPA file, as any toolkit writes it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import IO

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel._util.files import PathLike
from lmduel._util.memory import require_memory
from lmduel._util.threads import in_threads
from lmduel.baselines.arpa.lines import LOG_ZERO, PROBLEMS, parse_lines
from lmduel.baselines.arpa.preamble import read_preamble
from lmduel.baselines.arpa.tokenizer_mark import read_mark
from lmduel.baselines.ngrams.assemble import assemble
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.budget import MOST_NGRAMS
from lmduel.corpora.sources import open_bytes
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.wordtable import WordTable
from lmduel.errors import InputError
from lmduel.model import HIGHEST_ORDER

_CHUNK_BYTES = 1 << 22
_HEADING = re.compile(rb"\\(?:(\d{1,9})-grams:|end\\)[^\S\n]*\n")
_SIZE = re.compile(rb"ngram\s+(\d{1,9})\s*=\s*(\d{1,18})")
_END = -1

Section = tuple[Ids, Array]  # (n-grams, length) words and (n-grams, 2) values


def read_arpa(path: PathLike) -> BackoffModel:
    with open_bytes(Path(path)) as file:
        reader = _Reader(str(path))
        sections = reader.sections(file)
    return reader.model(sections)


def read_vocabulary(path: PathLike) -> Vocabulary:
    with open_bytes(Path(path)) as file:
        reader = _Reader(str(path))
        reader.sections(file, stop_after=1)
    return reader.vocabulary


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    """Whole lines, each ending in a newline."""
    while chunk := file.read(_CHUNK_BYTES) + file.readline(1 << 26):
        if not chunk.endswith(b"\n"):
            chunk += b"\n"
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield chunk


def _blocks(chunks: Iterable[bytes]) -> Iterator[tuple[tuple[int, int], bytes]]:
    """Whole lines, each under (headings so far, the length that the last one names, or _END)."""
    heading = (0, 0)
    for chunk in chunks:
        start = 0
        for found in _HEADING.finditer(chunk, max(chunk.find(b"\\"), 0)) if b"\\" in chunk else ():
            line_start = chunk.rfind(b"\n", 0, found.start()) + 1
            if not chunk[line_start : found.start()].strip():
                yield heading, chunk[start:line_start]
                heading, start = (heading[0] + 1, int(found[1] or _END)), found.end()
        yield heading, chunk[start:]


class _Reader:
    def __init__(self, name: str) -> None:
        self.name = name
        self.line = 1
        self.sizes: list[int] = []
        self.notes: list[str] = []

    def fail(self, problem: str, line: int | None = None) -> InputError:
        return InputError(f"{self.name}, line {line or self.line}: {problem}")

    def sections(self, file: IO[bytes], stop_after: int | None = None) -> list[Section]:
        sections: list[Section] = []
        chunks = _chunks(file)
        self.preamble, rest = read_preamble(chunks, self.name)
        self.line += self.preamble.lines
        headed = _blocks(chain([rest], chunks))
        for (number, length), group in groupby(headed, key=lambda block: block[0]):
            blocks: Iterable[bytes] = (block for _, block in group)
            if number == 0:
                self._header(blocks)
                continue
            if length == _END and not any(self.sizes[len(sections) :]) and sections:
                return sections
            if length != len(sections) + 1 or length > len(self.sizes):
                if len(sections) == len(self.sizes):
                    raise self.fail(f"\\end\\ should stand here, after {len(sections)} orders")
                raise self._miscount(len(sections) + 1, 0)
            self.line += 1
            if length == 1:
                blocks = list(blocks)
                self._learn_words(b"".join(blocks))
            sections.append(self._section(length, blocks))
            if length == stop_after:
                return sections
        length = len(sections)
        listed = f"{len(sections[-1][0]):,} of {self.sizes[length - 1]:,}" if sections else "no"
        raise self.fail(f"the file stops before \\end\\, after {listed} {length or 1}-grams")

    def _miscount(self, length: int, listed: int) -> InputError:
        promised = self.sizes[length - 1]
        return self.fail(f"the header says {promised:,} {length}-grams, but {listed:,} are listed")

    def _header(self, blocks: Iterable[bytes]) -> None:
        for line in (line.strip() for block in blocks for line in block.split(b"\n")[:-1]):
            if (size := _SIZE.fullmatch(line)) and int(size[1]) == len(self.sizes) + 1:
                self.sizes.append(int(size[2]))
            elif line:
                raise self.fail(f"expected 'ngram {len(self.sizes) + 1}=COUNT' or \\1-grams:")
            self.line += 1
        if len(self.sizes) > HIGHEST_ORDER or sum(self.sizes) > MOST_NGRAMS:
            raise self.fail(f"the limits are order {HIGHEST_ORDER} and {MOST_NGRAMS:,} n-grams")
        needed = sum(size * (4 * length + 48) for length, size in enumerate(self.sizes, 1))
        require_memory(needed, f"reading {self.name}", "use a pruned model")

    def _learn_words(self, text: bytes) -> None:
        repeated = []
        spelt: dict[str, bytes] = {}
        # A word may hold a form feed or a vertical tab, at which the faster `split` would cut it.
        split = re.compile(rb"[^ \t]+").findall if b"\f" in text or b"\v" in text else bytes.split
        for number, line in enumerate(text.split(b"\n"), self.line):
            if len(fields := split(line)) > 1:
                try:
                    word = fields[1].decode()
                except UnicodeError:
                    raise self.fail("the word is not UTF-8; convert the file", number) from None
                if word in spelt:
                    repeated.append(word)
                else:
                    spelt[word] = fields[0]
        if repeated:
            self.notes.append(
                f"{self.name} lists the unigram {repeated[0]} again ({len(repeated):,} such "
                "lines in all); one line of each word counts, as in KenLM"
            )
        tokenizer = read_mark(spelt.get("<s>", b""), Path(self.name)) or self.preamble.tokenizer
        unknown = "<UNK>" if "<UNK>" in spelt and "<unk>" not in spelt else "<unk>"
        # A model in which no sentence can end is one of a stream of words.
        if re.fullmatch(rb"-(99(\.0*)?|inf\w*)", spelt.get("</s>", b"-99").lower()):
            tokenizer = replace(tokenizer, sentences="none")
        listed = Vocabulary.of((word for word in spelt if word != unknown), tokenizer)
        self.vocabulary = replace(listed, unknown_is="as it stands")
        self.table = WordTable([unknown, *self.vocabulary.words[1:], "<s>", "</s>"])

    def _section(self, length: int, blocks: Iterable[bytes]) -> Section:
        table, promised = self.table, self.sizes[length - 1]

        def parse(block: bytes) -> tuple[Ids, Array, int, int]:
            most = len(block) // (2 * length + 2) + 1
            rows, values = np.empty((most, length), np.int32), np.empty((most, 2), np.float32)
            data = np.frombuffer(block, np.uint8)
            count, *rest = parse_lines(
                data, table.slots, table.starts, table.spelling, rows, values
            )
            return rows[:count], values[:count], *rest  # type: ignore[return-value]

        rows, values = np.empty((promised, length), np.int32), np.empty((promised, 2), np.float32)
        listed = 0
        for some_rows, some_values, lines, problem in in_threads(parse, blocks):
            self.line += lines
            if problem:
                raise self.fail(
                    f"this is not a {length}-gram: {PROBLEMS[problem]} "
                    f"({listed + len(some_rows):,} of {promised:,} were read)"
                )
            if (end := listed + len(some_rows)) <= promised:
                rows[listed:end], values[listed:end] = some_rows, some_values
            listed = end
            progress.report(f"reading {length}-grams", listed / max(promised, 1))
        if listed != promised:
            raise self._miscount(length, listed)
        if self.vocabulary.eos < 0:
            usable = (rows <= self.vocabulary.bos).all(axis=1)
            return rows[usable], values[usable]
        return rows, values

    def model(self, sections: list[Section]) -> BackoffModel:
        trie, suffix, nodes = assemble(len(self.vocabulary), [rows for rows, _ in sections[1:]])
        log_prob = np.full(len(trie), np.nan, np.float32)
        log_backoff = np.zeros(len(trie), np.float32)
        sections[0] = _without_repeats(sections[0])
        for length, listed in enumerate([sections[0][0][:, 0] + 1, *nodes], 1):
            values = sections[length - 1][1]
            log_prob[listed], log_backoff[listed] = values[:, 0], values[:, 1]
            level = log_prob[trie.level(length)]
            gaps = np.flatnonzero(np.isnan(level))
            if len(level) - len(gaps) < len(listed):
                twice = sections[length - 1][0][listed == np.bincount(listed).argmax()][0]
                spelt = " ".join(np.array(self.table.words(), object)[twice])
                raise InputError(f"{self.name} lists the {length}-gram '{spelt}' twice")
            if length == 1:
                level[~(level > LOG_ZERO)] = -np.inf
            elif self.preamble.is_intermediate:
                level[gaps] = -np.inf
                share = log_backoff[trie.parents(length)] + log_prob[suffix[trie.level(length)]]
                level[:] = np.logaddexp(level, share).clip(max=0)
            elif len(gaps):  # an n-gram that was left out scores as backing off does
                shorter = log_prob[suffix[trie.level(length)][gaps]]
                level[gaps] = log_backoff[trie.parents(length)[gaps]] + shorter
        log_prob[0] = 0
        model = BackoffModel(self.vocabulary)
        model.restore(
            trie.state() | {"log_prob": log_prob, "log_backoff": log_backoff[: trie.bounds[-2]]}
        )
        model.notes += self.notes
        return model


def _without_repeats(unigrams: Section) -> Section:
    """As in KenLM, a word's first line counts, but the last one of `<unk>`."""
    rows, values = unigrams
    words, lines = np.unique(rows[:, 0], return_index=True)
    lines[words == UNK] = np.flatnonzero(rows[:, 0] == UNK)[-1:]
    return rows[lines], values[lines]

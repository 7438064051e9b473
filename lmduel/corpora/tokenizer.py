"""How text becomes tokens. A saved model carries its tokeniser, so it reads new text alike.

The corpus's options come first, and what they leave is the text. A row may then cut that text
into pieces of its own.
"""

import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np

from lmduel.corpora import prose
from lmduel.corpora.documents import Document, documents
from lmduel.corpora.names import SPACE
from lmduel.corpora.pieces import Pieces
from lmduel.corpora.scanner import Scanner
from lmduel.corpora.sources import Source
from lmduel.corpora.subwords import open_subwords
from lmduel.corpora.tokens import EOS, MARKERS, NUMBER, Tokens
from lmduel.errors import InputError

Sentences = Literal["lines", "every-line", "prose", "none"]

LONGEST_TOKEN = 10_000
_NUMERIC = re.compile(r"[-+.]?\d[\d.,/:-]*")


@dataclass(frozen=True)
class Tokenizer:
    name: str = "whitespace"  # or words, news, chars, subwords; verbatim leaves all to `pieces`
    lowercase: bool = False
    sentences: Sentences = "lines"
    definition: str = ""  # of the subwords
    pieces: Pieces | None = None

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Tokenizer":
        fields = dict(stored)
        if pieces := fields.get("pieces"):
            fields["pieces"] = Pieces(**pieces)
        return Tokenizer(**fields)

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def is_verbatim(self) -> bool:
        return self.name == "verbatim"

    @property
    def kind(self) -> str:
        """What the tokens that come out are."""
        return self.pieces.kind if self.pieces else self.name

    def every_token(self) -> list[str] | None:
        """None where a text may always bring new ones."""
        if self.pieces:
            return self.pieces.every_piece()
        return open_subwords(self.definition, True).names if self.definition else None

    def read(self, source: Source, encoding: str = "utf-8", column: str | None = None) -> Tokens:
        return self.read_documents(documents(source, encoding, column, verbatim=self.is_verbatim))

    def read_documents(self, texts: Iterable[Document]) -> Tokens:
        if self.is_verbatim:
            return self._read_verbatim(texts)
        tokens = self._apply_options(texts)
        return replace(self, pieces=None).recut(tokens, self.pieces) if self.pieces else tokens

    def recut(self, tokens: Tokens, pieces: Pieces) -> Tokens:
        """The text of this tokeniser's tokens, in other pieces."""
        lines = self.lines_of(tokens)
        if len(lines) != len(tokens.lines):  # a stream, which is one line
            return Tokens(*pieces.cut(lines), np.ones(len(lines), int), np.zeros(len(lines), int))
        return Tokens(*pieces.cut(lines), tokens.lines, tokens.documents)

    def lines_of(self, tokens: Tokens) -> list[str]:
        """The text that the tokens stand for."""
        return self.join(tokens.sentences(as_stream=self.sentences == "none"))

    def join(self, lines: list[list[str]]) -> list[str]:
        if self.pieces:
            return self.pieces.join(lines)
        if self.definition:
            return open_subwords(self.definition, True).join(lines)
        if self.name == "chars":
            return ["".join(line).replace(SPACE, " ") for line in lines]
        return [" ".join(line) for line in lines]

    def unfinished(self, text: str) -> Tokens:
        """The start of a sentence, in which a last space counts if spaces are tokens."""
        if self.is_verbatim:
            return self.read([text]).without_last()
        options = replace(self, sentences="lines", pieces=None)
        tokens = options.read([text])
        ends_in_space = self.kind in ("chars", "bytes") and text[-1:].isspace()
        if ends_in_space and len(tokens):
            pieces = self.pieces or Pieces("chars")
            *before, last = options.lines_of(tokens)
            tokens = Tokens(*pieces.cut([*before, last + " "]), tokens.lines, tokens.documents)
        elif self.pieces:
            tokens = options.recut(tokens, self.pieces)
        return tokens.without_last()

    def _read_verbatim(self, texts: Iterable[Document]) -> Tokens:
        assert self.pieces
        by_document = [_lines("".join(text.chunks)) for text in texts]
        sizes = list(map(len, by_document))
        numbers = np.concatenate([np.empty(0, int), *(np.arange(size) + 1 for size in sizes)])
        words, ids = self.pieces.cut([line for lines in by_document for line in lines])
        return Tokens(words, ids, numbers, np.repeat(np.arange(len(sizes)), sizes))

    def _apply_options(self, texts: Iterable[Document]) -> Tokens:
        scanner = Scanner()
        names, parts = [], []
        for document in texts:
            names.append(document.name)
            chunks = self._subwords(document.chunks) if self.definition else document.chunks
            parts.append(scanner.scan(chunks, document.name, self.sentences == "every-line"))
        words = scanner.table.words()
        if self.sentences == "prose":
            parts = prose.split_sentences(words, parts)
        tokens = self._split_chunks(Tokens.of_documents(words, parts))
        may_be_long = scanner.table.most_bytes() > LONGEST_TOKEN
        if may_be_long and max(map(len, tokens.words)) > LONGEST_TOKEN:
            raise InputError(
                f"{names[0] if len(names) == 1 else 'the text'} has a token of over "
                f"{LONGEST_TOKEN:,} characters; for text without spaces use --tokenizer chars"
            )
        return tokens

    def _split_chunks(self, tokens: Tokens) -> Tokens:
        chunks = tokens.words[len(MARKERS) :]
        if self.name in ("words", "news"):
            pieces = prose.split_words(chunks)
        elif self.name == "chars":
            pieces = [[*(chunk.lower() if self.lowercase else chunk)] for chunk in chunks]
            is_split = SPACE in chunks and all(len(chunk) == 1 for chunk in chunks)  # already
            return tokens.respell(pieces) if is_split else _with_spaces(tokens, pieces)
        elif self.lowercase and not self.definition:
            pieces = [[chunk] for chunk in chunks]
        else:
            return tokens
        return tokens.respell([[self._fold(word) for word in piece] for piece in pieces])

    def _fold(self, word: str) -> str:
        if self.name == "news" and _NUMERIC.fullmatch(word):
            return NUMBER
        lower = word.lower()
        return lower if self.lowercase and lower not in MARKERS[EOS:] else word

    def _subwords(self, chunks: Iterable[str]) -> Iterable[str]:
        subwords = open_subwords(self.definition, True)
        for chunk in chunks:
            text = chunk.lower() if self.lowercase else chunk
            lines = [" ".join(line.split()) for line in text.replace("\ufeff", "").split("\n")]
            yield "\n".join(map(" ".join, subwords.cut(lines)))


def _with_spaces(tokens: Tokens, characters: list[list[str]]) -> Tokens:
    """Characters, with SPACE between each two words of a sentence."""
    in_word = tokens.ids != EOS
    gaps = np.flatnonzero(in_word[:-1] & in_word[1:]) + 1
    spaced = replace(tokens, ids=np.insert(tokens.ids, gaps, len(tokens.words)))
    return spaced.respell([*characters, [SPACE]])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

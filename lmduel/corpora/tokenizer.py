"""How text becomes tokens. A saved model carries its tokeniser, so it reads new text alike.

The corpus's options come first, and what they leave is the text. A row may then cut that text
into pieces of its own.
"""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import model_validator

from lmduel._util.threads import in_threads
from lmduel.corpora import prose
from lmduel.corpora.batches import batches
from lmduel.corpora.characters import BOM, Spaces, are_composed, composed
from lmduel.corpora.documents import Document, LineEnds, documents, within_memory
from lmduel.corpora.languages import rules_of
from lmduel.corpora.names import SPACE
from lmduel.corpora.pieces import Pieces
from lmduel.corpora.scanner import UNESCAPED, Scanner
from lmduel.corpora.sources import Source
from lmduel.corpora.subwords import open_subwords
from lmduel.corpora.tokens import EOS, MARKERS, NAME, NUMBER, Tokens
from lmduel.errors import InputError

Sentences = Literal["lines", "every-line", "prose", "none"]

LONGEST_WORD = 10_000
# The most memory that reading takes, for each character: as words, and as smaller pieces.
WORDS_BYTES, PIECES_BYTES = 5, 16
_BATCHES_AHEAD = 3
_NUMERIC = re.compile(r"[-+.]?\d[\d.,/:-]*")


@dataclass(frozen=True)
class Tokenizer:
    name: str = "whitespace"  # or words, news, chars, subwords; verbatim leaves all to `pieces`
    lowercase: bool = False
    sentences: Sentences = "lines"
    definition: str = ""  # of the subwords
    pieces: Pieces | None = None
    spaces: Spaces = "unicode"
    composes: bool = True  # whether accents are brought to NFC
    common_words: str = (
        ""  # for news, in a row with a vocabulary of its own: those that are no names
    )
    language: str = "en"  # of the prose
    version: int = 2  # version 1 dropped every U+FEFF, and knew only English punctuation

    refuses_unspaced_text: ClassVar[bool] = True

    @staticmethod
    def from_json(stored: dict[str, Any]) -> "Tokenizer":
        fields = _with_version(stored)
        if pieces := fields.get("pieces"):
            fields["pieces"] = Pieces(**pieces)
        return Tokenizer(**fields)

    @model_validator(mode="before")
    @classmethod
    def _from_unchecked_json(cls, stored: Any) -> Any:
        return _with_version(stored) if isinstance(stored, dict) else stored

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}

    @property
    def is_verbatim(self) -> bool:
        return self.name == "verbatim"

    @property
    def kind(self) -> str:
        """What the tokens that come out are."""
        return self.pieces.kind if self.pieces else self.name

    @property
    def gives_words(self) -> bool:
        """Whole words without their spaces, and not pieces that hold the spaces too."""
        return not (self.pieces or self.definition or self.name == "chars")

    def every_token(self) -> list[str] | None:
        """None where a text may always bring new ones."""
        if self.pieces:
            return self.pieces.every_piece()
        return open_subwords(self.definition, True).names if self.definition else None

    def read(
        self,
        source: Source,
        encoding: str = "utf-8",
        column: str | None = None,
        by_line: bool = False,
    ) -> Tokens:
        """With `by_line`, each line is a record that must keep its number."""
        return self.read_documents(self._documents(source, encoding, column, by_line))

    def read_batches(
        self, source: Source, encoding: str, column: str | None, by_line: bool = False
    ) -> Iterator[Tokens]:
        """What `read` gives, some sentences at a time. Each batch numbers its own words."""
        reads = self.batch_reads(source, encoding, column, by_line)
        return in_threads(
            operator.call, reads, ahead=1 if self.works_word_by_word else _BATCHES_AHEAD
        )

    def batch_reads(
        self, source: Source, encoding: str, column: str | None, by_line: bool
    ) -> Iterator[Callable[[], Tokens]]:
        """For each batch, the work of reading it, which any thread may do."""
        texts = self._documents(source, encoding, column, by_line)
        if self.sentences == "none" and self.pieces:  # a stream is cut into pieces as one line
            yield partial(self.read_documents, texts)
            return
        read_documents = None
        for batch in batches(
            texts, self.sentences == "prose", chunks=4 if self.works_word_by_word else 1
        ):
            read_documents = read_documents or self._reader_for(batch)
            yield partial(_read_batch, read_documents, batch)

    @property
    def works_word_by_word(self) -> bool:
        """Python then works on each different word of a batch: size helps, and threads do not."""
        is_plain = self.name == "whitespace" and not self.lowercase and self.sentences != "prose"
        return self.gives_words and not is_plain

    def _reader_for(self, start: Iterable[Document]) -> Callable[[Iterable[Document]], Tokens]:
        return self.read_documents

    def _documents(
        self, source: Source, encoding: str, column: str | None, by_line: bool
    ) -> Iterator[Document]:
        line_ends: LineEnds = "usual" if by_line or self.spaces == "ascii" else "any"
        if self.is_verbatim:
            line_ends = "verbatim"
        return documents(source, encoding, column, line_ends=line_ends, by_line=by_line)

    def read_documents(self, texts: Iterable[Document]) -> Tokens:
        texts = within_memory(texts, WORDS_BYTES if self.gives_words else PIECES_BYTES)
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
        if not self.pieces and not UNESCAPED.keys().isdisjoint(tokens.words):
            tokens = replace(tokens, words=_unescaped(tokens.words))
        return self.join(tokens.sentences(as_stream=self.sentences == "none"))

    def join(self, lines: list[list[str]]) -> list[str]:
        if self.pieces:
            return self.pieces.join(lines)
        if self.definition:
            return open_subwords(self.definition, True).join(lines)
        if self.name == "chars":
            return ["".join(line).replace(SPACE, " ") for line in lines]
        return [" ".join(line) for line in lines]

    @property
    def ignores_case(self) -> bool:
        return self.lowercase or self.name == "news"

    def bytes_of(self, token: str) -> bytes:
        """The text that one token stands for, which may be part of a character."""
        if self.pieces:
            return self.pieces.bytes_of(token)
        if self.definition:
            return open_subwords(self.definition, True).bytes_of(token)
        is_space = self.name == "chars" and token == SPACE
        return b" " if is_space else UNESCAPED.get(token, token).encode()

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
        by_document, numbers = [], [np.empty(0, int)]
        for text in texts:
            by_document.append(_lines("".join(text.chunks)))
            numbers.append(np.arange(len(by_document[-1])) + text.first_line)
        sizes = list(map(len, by_document))
        words, ids = self.pieces.cut([line for lines in by_document for line in lines])
        return Tokens(words, ids, np.concatenate(numbers), np.repeat(np.arange(len(sizes)), sizes))

    def _apply_options(self, texts: Iterable[Document]) -> Tokens:
        scanner = Scanner(self.spaces, self.version > 1, self.sentences == "every-line")
        read, parts = [], []
        for document in texts:
            read.append(document)
            if self.definition:
                document = replace(document, chunks=self._subwords(document.chunks))
            parts.append(scanner.scan(document))
        tokens = Tokens.of_documents(scanner.table.words(), parts)
        if self.composes and not self.definition and not are_composed([scanner.table.text()]):
            tokens = tokens.respell([[composed(word)] for word in tokens.words[len(MARKERS) :]])
        rules = rules_of(self.language, self.version)
        if self.name in ("words", "news"):
            tokens = prose.split_after_marks(tokens, rules)
        if self.sentences == "prose":
            wrapped = [number for number, document in enumerate(read) if document.is_wrapped]
            tokens = prose.split_sentences(tokens, rules, wrapped)
        tokens = self._split_chunks(tokens)
        is_start = read and (read[0].number, read[0].first_line) == (0, 1)
        if self.refuses_unspaced_text and is_start and scanner.table.most_bytes() > LONGEST_WORD:
            _require_spaces(tokens, read[0].name if len(read) == 1 else "the text")
        return tokens

    def _split_chunks(self, tokens: Tokens) -> Tokens:
        chunks = tokens.words[len(MARKERS) :]
        if self.name in ("words", "news"):
            pieces = prose.split_words(_unescaped(chunks), rules_of(self.language, self.version))
        elif self.name == "chars":
            pieces = [[*(c.lower() if self.lowercase else c)] for c in _unescaped(chunks)]
            is_split = SPACE in chunks and all(len(chunk) == 1 for chunk in chunks)  # already
            return tokens.respell(pieces) if is_split else _with_spaces(tokens, pieces)
        elif self.lowercase and not self.definition:
            pieces = [[chunk] for chunk in chunks]
        else:
            return tokens
        return tokens.respell([[self._fold(word) for word in piece] for piece in pieces])

    @cached_property
    def _common(self) -> frozenset[str]:
        return frozenset(self.common_words.split(" "))

    def _fold(self, word: str) -> str:
        if self.name == "news" and _NUMERIC.fullmatch(word):
            return NUMBER
        lower = word.lower()
        if self.common_words and lower != word and not self.lowercase:
            return lower if lower in self._common else NAME
        return lower if self.lowercase and lower not in MARKERS[EOS:] else word

    def _subwords(self, chunks: Iterable[str]) -> Iterable[str]:
        subwords = open_subwords(self.definition, True)
        for chunk in chunks:
            text = composed(chunk) if self.composes else chunk
            text = text.lower() if self.lowercase else text
            lines = [" ".join(line.split()) for line in text.replace(BOM, "").split("\n")]
            yield "\n".join(map(" ".join, subwords.cut(lines)))


def _read_batch(read: Callable[[Iterable[Document]], Tokens], batch: list[Document]) -> Tokens:
    tokens = read(batch)
    return replace(tokens, documents=tokens.documents + batch[0].number)


def _with_version(stored: dict[str, Any]) -> dict[str, Any]:
    """A model must go on reading text as it did when it was trained."""
    return dict(stored) if "version" in stored else stored | {"version": 1, "composes": False}


def _unescaped(words: list[str]) -> list[str]:
    return [UNESCAPED.get(word, word) for word in words]


def _require_spaces(tokens: Tokens, name: str) -> None:
    """A few huge tokens are URLs or encoded data, but many mean that spaces do not part words."""
    is_huge = np.array([len(word) > LONGEST_WORD for word in tokens.words])
    if np.mean(is_huge[tokens.ids[tokens.ids != EOS]]) > 0.1:
        raise InputError(
            f"{name} is made of tokens of over {LONGEST_WORD:,} characters; "
            "for text without spaces use --tokenizer chars"
        )


def _with_spaces(tokens: Tokens, characters: list[list[str]]) -> Tokens:
    """Characters, with SPACE between each two words of a sentence."""
    in_word = tokens.ids != EOS
    gaps = np.flatnonzero(in_word[:-1] & in_word[1:]) + 1
    spaced = replace(tokens, ids=np.insert(tokens.ids, gaps, len(tokens.words)))
    return spaced.respell([*characters, [SPACE]])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []

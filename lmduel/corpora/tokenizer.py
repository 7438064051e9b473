"""How text becomes tokens. A saved model carries its tokeniser, so it reads new text alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lmduel._util.arrays import Array
from lmduel.corpora import prose
from lmduel.corpora.sources import Document
from lmduel.corpora.tokens import EOS, MARKERS, NUMBER, Scanner, Tokens
from lmduel.errors import InputError

Sentences = Literal["lines", "every-line", "prose", "none"]

SPACE = "▁"
LONGEST_TOKEN = 10_000
_NUMERIC = re.compile(r"[-+.]?\d[\d.,/:-]*")


@dataclass(frozen=True)
class Tokenizer:
    name: str = "whitespace"  # or words, news, chars, subwords
    lowercase: bool = False
    sentences: Sentences = "lines"
    definition: str = ""  # for subwords: the text of a Hugging Face tokenizer.json

    def read(self, documents: Iterable[Document]) -> tuple[Tokens, Array]:
        """The tokens of all documents, and how many sentences each has."""
        scanner = Scanner()
        names, parts = [], []
        for document in documents:
            names.append(document.name)
            chunks = self._subwords(document.chunks) if self.definition else document.chunks
            parts.append(scanner.scan(chunks, document.name, self.sentences == "every-line"))
        words = scanner.table.words()
        texts = [Tokens(words, ids, lines) for ids, lines in parts]
        if self.sentences == "prose":
            texts = prose.split_sentences(words, texts)
        tokens = self._split_chunks(Tokens.join(words, texts))
        may_be_long = scanner.table.most_bytes() > LONGEST_TOKEN
        if may_be_long and max(map(len, tokens.words)) > LONGEST_TOKEN:
            raise InputError(
                f"{names[0] if len(names) == 1 else 'the text'} has a token of over "
                f"{LONGEST_TOKEN:,} characters; for text without spaces use --tokenizer chars"
            )
        return tokens, np.array([len(text.lines) for text in texts], np.int64)

    def spell(self, words: Iterable[str]) -> str:
        """Tokens as text, for showing."""
        if self.name == "chars":
            return "".join(words).replace(SPACE, " ")
        return " ".join(words)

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
        try:
            from tokenizers import CompiledTokenizer, Tokenizer
        except ImportError:
            raise InputError("a tokenizer file needs: pip install 'tokenizers>=1'") from None
        try:
            splitter: CompiledTokenizer = Tokenizer.from_str(self.definition).compile()
        except Exception as error:  # the library raises nothing more specific
            raise InputError(f"that is not a Hugging Face tokenizer file: {error}") from None
        whole = {"add_special_tokens": False, "padding": None, "truncation": None}
        for chunk in chunks:
            text = chunk.lower() if self.lowercase else chunk
            lines = [" ".join(line.split()) for line in text.replace("\ufeff", "").split("\n")]
            pieces = map(splitter.decode_tokens, splitter.encode_batch(lines, **whole))
            yield "\n".join(" ".join(p.replace(" ", SPACE) for p in line) for line in pieces)


def _with_spaces(tokens: Tokens, characters: list[list[str]]) -> Tokens:
    """Characters, with SPACE between each two words of a sentence."""
    in_word = tokens.ids != EOS
    gaps = np.flatnonzero(in_word[:-1] & in_word[1:]) + 1
    spaced = replace(tokens, ids=np.insert(tokens.ids, gaps, len(tokens.words)))
    return spaced.respell([*characters, [SPACE]])

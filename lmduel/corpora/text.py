"""A split's text: documents of lines, as the corpus's options leave them."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from lmduel._util.arrays import Floats
from lmduel._util.memory import require_memory
from lmduel.corpora.tokenizer import PIECES_BYTES, Tokenizer
from lmduel.corpora.tokens import EOS, Tokens


@dataclass(frozen=True, eq=False)
class Text:
    """It is held as tokens, which give it back exactly and take less room."""

    tokenizer: Tokenizer
    tokens: Tokens

    def lines(self) -> list[str]:
        return self.tokenizer.lines_of(self.tokens)

    def documents(self) -> list[list[str]]:
        lines = self.lines()
        if len(lines) != len(self.tokens.documents):
            return [lines]
        runs = groupby(zip(self.tokens.documents.tolist(), lines, strict=True), lambda one: one[0])
        return [[line for _, line in run] for _, run in runs]

    def cut(self, tokenizer: Tokenizer) -> "Text":
        """The same text, in the tokens of a row."""
        if tokenizer == self.tokenizer:
            return self
        if tokenizer.pieces == self.tokenizer.pieces:
            return Text(tokenizer, self.tokens)
        assert tokenizer.pieces
        widths = np.array([len(word) + 1 for word in self.tokens.words])
        size = widths[self.tokens.ids[::101]].sum() * 101  # about
        require_memory(
            PIECES_BYTES * size, f"cutting the text into {tokenizer.pieces.name}", "use less text"
        )
        return Text(tokenizer, self.tokenizer.recut(self.tokens, tokenizer.pieces))

    def thinned(self, step: int, blocks: int) -> Tokens:
        """Every `step`-th of so many blocks, so that a small share is not also a narrow one."""
        is_stream = self.tokenizer.sentences == "none"
        count = np.count_nonzero((self.tokens.ids == EOS) != is_stream)
        cuts = np.linspace(0, count, blocks, endpoint=False).astype(int)
        chosen = np.concatenate(np.split(np.arange(count), cuts[1:])[::step])
        return self.tokens.as_stream(chosen) if is_stream else self.tokens.select(chosen)

    @cached_property
    def measure(self) -> "Measure":
        digest, sizes, words = hashlib.sha256(), [], 0
        for line in self.lines():
            data = f"{line}\n".encode()
            digest.update(data)
            sizes.append(len(data))
            words += len(data.split())
        if self.tokenizer.sentences != "none":
            words += len(sizes)
        return Measure(np.array(sizes, float), words, digest.hexdigest())


@dataclass(frozen=True, eq=False)
class Measure:
    line_sizes: Floats  # in UTF-8 bytes, each with its newline
    words: int  # between whitespace, and one for each line's end
    digest: str

    @property
    def size(self) -> int:
        return int(self.line_sizes.sum())

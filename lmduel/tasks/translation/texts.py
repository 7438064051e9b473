"""Lines as a translator's ids, and its ids as lines."""

from dataclasses import dataclass

import numpy as np

from lmduel.corpora.scanner import UNESCAPED
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.tasks.translation.sentences import Sentences, copy_of

LONGEST_LINE = 1000  # tokens


def tokenised(lines: list[str], tokenizer: Tokenizer) -> Tokens:
    """One sentence for each, even if it is empty or holds line breaks."""
    return tokenizer.read([" ".join(line.split()) for line in lines], by_line=True)


def as_sentences(tokens: Tokens, vocabulary: Vocabulary) -> Sentences:
    return Sentences.from_events(vocabulary.events(tokens))


def require_short(sentences: Sentences, name: str) -> None:
    if len(long := np.flatnonzero(sentences.lengths > LONGEST_LINE)):
        raise InputError(
            f"{name}, line {long[0] + 1} has {sentences.lengths[long[0]]:,} tokens, and the limit "
            f"is {LONGEST_LINE:,}; put each sentence on a line of its own"
        )


@dataclass(frozen=True)
class SourceText:
    tokens: Tokens
    vocabulary: Vocabulary

    @property
    def sentences(self) -> Sentences:
        return as_sentences(self.tokens, self.vocabulary)

    def written(self, translations: Sentences) -> list[str]:
        known, lines = self.vocabulary.words, []
        for ids, source in zip(translations, self.tokens.sentences(), strict=True):
            words = [known[at] if at >= 0 else source[copy_of(at)] for at in ids.tolist()]
            lines.append([UNESCAPED.get(word, word) for word in words])
        return self.vocabulary.tokenizer.join(lines)

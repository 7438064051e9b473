"""The corpus as one row sees it: its tokens, its vocabulary and its training text."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel._util.threads import spans
from lmduel.corpora.spelling import Spelling
from lmduel.corpora.text import Text
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import count_words


@dataclass(frozen=True, eq=False)
class View:
    protocol: str
    vocabulary: Vocabulary
    texts: dict[str, Text] = field(repr=False)  # train, valid, test and further test sets
    tokens: str = "corpus"  # what the row calls them
    has_own_text: bool = False  # whether it learns from more than the corpus's training split
    is_capped: bool = False  # whether the vocabulary's size was asked for
    has_seen_test: bool = False  # whether the vocabulary was chosen on all splits
    learned_from: tuple["View", ...] = ()  # the parts of a union
    file_words: list[str] | None = field(default=None, repr=False)  # an ARPA file's

    @cached_property
    def events(self) -> dict[str, Ids]:
        return {split: self.vocabulary.events(text.tokens) for split, text in self.texts.items()}

    @cached_property
    def spelling(self) -> Spelling:
        if self.learned_from:
            return Spelling.pooled([view.spelling for view in self.learned_from])
        spelling = Spelling.of(self.texts["train"].tokens, self.vocabulary)
        return replace(spelling, words=self.file_words) if self.file_words else spelling

    def unknown_words(self, split: str) -> tuple[Array, list[str]]:
        """Where a split's events are `<unk>`, and the words that stand there."""
        tokens = self.texts[split].tokens
        places = np.flatnonzero(self.events[split] == UNK)
        unknown = self.vocabulary.scored(tokens)[places]
        return places, [tokens.words[number] for number in unknown.tolist()]

    def borrowed_words(self, split: str) -> tuple[Array, list[str]]:
        """Where each word first stands that the vocabulary has only from the scored splits."""
        if not self.has_seen_test:
            return np.empty(0, int), []
        ids, firsts = np.unique(self.events[split], return_index=True)
        counts = count_words(self.events["train"], len(self.vocabulary))
        is_borrowed = (counts[ids] == 0) & (ids != UNK)
        return firsts[is_borrowed], [self.vocabulary.words[word] for word in ids[is_borrowed]]

    def unknown_rate(self, split: str = "test") -> float:
        return float(np.mean(self.events[split] == UNK))

    @cached_property
    def seen_only(self) -> "View":
        """With the words that training never saw as `<unk>`."""
        words = self.vocabulary.words
        seen = np.flatnonzero(count_words(self.events["train"], len(words)))
        reduced = Vocabulary.of((words[word] for word in seen), self.vocabulary.tokenizer)
        return self if len(reduced) == len(words) else replace(self, vocabulary=reduced)

    @cached_property
    def signature(self) -> str:
        """`protocol/size-vocabulary/events`. Only perplexities with equal signatures compare."""
        words = _digest("\n".join(sorted(self.vocabulary.words)))
        events = _digest(self.hash_of("valid") + self.hash_of("test"))
        return f"{self.protocol}/{len(self.vocabulary)}-{words[:8]}/{events[:8]}"

    def hash_of(self, split: str) -> str:
        """Depends on the words, not on how the training text happened to number them."""
        digest, ids = hashlib.sha256(), self.events[split]
        for low, high in spans(0, len(ids), 1 << 20):
            digest.update(self._alphabetical_rank[ids[low:high]].data)
        return digest.hexdigest()

    @cached_property
    def train_text_hash(self) -> str:
        """Unlike the hash of its events, it follows the words outside the vocabulary too."""
        tokens = self.texts["train"].tokens
        digest = hashlib.sha256(np.ascontiguousarray(tokens.ids).data)
        digest.update("\n".join(tokens.words[: tokens.ids.max() + 1]).encode())
        return digest.hexdigest()[:16]

    @cached_property
    def _alphabetical_rank(self) -> Array:
        words = self.vocabulary.words
        return np.argsort(sorted(range(len(words)), key=words.__getitem__)).astype("<i4")


def signature_difference(ours: str, theirs: str) -> str:
    """Names the first thing that keeps two signatures from being compared."""
    parts = zip(
        ("protocols", "vocabularies", "scored events"),
        ours.split("/"),
        theirs.split("/"),
        strict=False,
    )
    differing = next((what for what, one, other in parts if one != other), "signatures")
    return f"the {differing} differ ({ours} against {theirs})"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""The translations of each source phrase, with their scores and their reordering model."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import ranges
from lmduel.model import State
from lmduel.tasks.translation.alignment import Alignment
from lmduel.tasks.translation.extraction import Occurrences, extract
from lmduel.tasks.translation.sentences import Pairs, copy_of

PAIR_FEATURES = (
    "p(target | source)",
    "p(source | target)",
    "lex(target | source)",
    "lex(source | target)",
    "rarity",
    "words",
    "phrases",
    "copies",
)
ORIENTATION_FEATURES = tuple(
    f"{kind} {side}" for side in ("before", "after") for kind in ("monotone", "swapped", "apart")
)
_STORED = PAIR_FEATURES.index("words")  # the rest need no table
_DISCOUNT = 0.75
_ORIENTATION_PRIOR = 1.5  # occurrences


class Options(NamedTuple):
    """The ways to translate the spans of one sentence. Those of a span lie together."""

    begin: Array
    end: Array
    words: Ids
    first_word: Array  # and after the last
    features: Floats  # (options, PAIR_FEATURES)
    orientations: Floats  # (options, ORIENTATION_FEATURES): the log-probability of each


@dataclass(frozen=True)
class PhraseTable:
    """Source phrases are numbered from 1 in the order of `keys`; 0 is the empty one."""

    keys: Array  # (its number without the last word) x (vocabulary size) + (that word), rising
    first_entry: Array  # for each source phrase
    target_at: Ids  # for each entry, a place in `text`
    target_length: Array
    scores: Array  # the stored pair features, and then the orientations
    text: Ids

    def state(self) -> State:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @staticmethod
    def from_state(state: State) -> "PhraseTable":
        return PhraseTable(*(state[field.name] for field in fields(PhraseTable)))

    def options(self, source: Ids, vocabulary_size: int) -> Options:
        """A word that has no translation of its own may be copied."""
        begin = np.arange(len(source))
        phrases, end, spans = np.zeros_like(begin), begin, []
        while len(begin) and len(self.keys):
            keys = phrases * vocabulary_size + source[end]
            at = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
            found = np.stack([begin, end + 1, at + 1])[:, self.keys[at] == keys]
            spans.append(found)
            begin, end, phrases = found[:, found[1] < len(source)]
        begin, end, phrases = np.hstack([np.empty((3, 0), np.int64), *spans])
        counts = self.first_entry[phrases + 1] - self.first_entry[phrases]
        entries = ranges(self.first_entry[phrases], counts)
        begin, end = np.repeat(begin, counts), np.repeat(end, counts)
        copied = np.setdiff1d(np.arange(len(source)), begin[end - begin == 1])
        lengths = self.target_length[entries].astype(np.int64)
        words = np.r_[self.text[ranges(self.target_at[entries], lengths)], copy_of(copied)]
        lengths = np.r_[lengths, np.ones_like(copied)]
        scores = np.pad(self.scores[entries].astype(float), ((0, len(copied)), (0, 0)))
        scores[len(entries) :, _STORED:] = np.log(1 / 3)
        is_copy = np.arange(len(lengths)) >= len(entries)
        return Options(
            np.r_[begin, copied],
            np.r_[end, copied + 1],
            words.astype(np.int32),
            np.r_[0, np.cumsum(lengths)],
            np.column_stack([scores[:, :_STORED], lengths, np.ones(len(lengths)), is_copy]),
            np.ascontiguousarray(scores[:, _STORED:]),
        )


def build_table(
    pairs: Pairs, alignment: Alignment, vocabulary_size: int, longest: int, most_options: int
) -> PhraseTable:
    found = extract(pairs, alignment, longest)
    source_ids, target_ids = pairs.source.ids, pairs.target.ids
    keys, sources = _number_phrases(
        source_ids, found.source_at, found.source_length, vocabulary_size
    )
    others, targets = _number_phrases(
        target_ids, found.target_at, found.target_length, vocabulary_size
    )
    _, example, entry, counts = np.unique(
        sources * (len(others) + 1) + targets,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    source, target = sources[example], targets[example]
    scores = np.column_stack(
        [
            _smoothed(counts, source, target),
            _smoothed(counts, target, source),
            *(np.bincount(entry, one) / counts for one in _lexical(pairs, alignment, found)),
            1 / counts,
            _orientations(entry, found.before, counts),
            _orientations(entry, found.after, counts),
        ]
    )
    # Lexical weights decide among the many translations that were seen equally often.
    ranked = np.lexsort((-scores[:, 2], -counts, source))
    kept = ranked[np.arange(len(ranked)) - source.searchsorted(source[ranked]) < most_options]
    return PhraseTable(
        keys,
        source[kept].searchsorted(np.arange(len(keys) + 2)),
        found.target_at[example[kept]],
        found.target_length[example[kept]].astype(np.uint8),
        scores[kept].astype(np.float16),
        target_ids,
    )


def _number_phrases(text: Ids, at: Array, lengths: Array, size: int) -> tuple[Array, Array]:
    """The keys of these phrases and of all their beginnings, and the number of each phrase."""
    keys, numbers = np.empty(0, np.int64), np.zeros(len(at), np.int64)
    for offset in range(lengths.max(initial=0)):
        longer = np.flatnonzero(lengths > offset)
        new, inverse = np.unique(
            numbers[longer] * size + text[at[longer] + offset], return_inverse=True
        )
        numbers[longer] = 1 + len(keys) + inverse
        keys = np.r_[keys, new]
    return keys, numbers


def _smoothed(counts: Array, given: Array, phrase: Array) -> Floats:
    """log p(phrase | given), discounted as in Kneser-Ney (Foster, Kuhn and Johnson, 2006)."""
    partners = np.bincount(given)[given]
    continuation = np.bincount(phrase)[phrase] / len(counts)
    discounted = counts - _DISCOUNT + _DISCOUNT * partners * continuation
    return np.log(discounted / np.bincount(given, counts)[given])


def _orientations(entry: Array, kinds: Array, counts: Array) -> Floats:
    seen = np.bincount(3 * entry + kinds, minlength=3 * len(counts)).reshape(-1, 3)
    prior = (seen.sum(axis=0) + 1) / (seen.sum() + 3)
    return np.log((seen + _ORIENTATION_PRIOR * prior) / (counts[:, None] + _ORIENTATION_PRIOR))


def _lexical(pairs: Pairs, links: Alignment, found: Occurrences) -> tuple[Floats, Floats]:
    """For each occurrence and direction, the log-probability of its words one by one."""
    source, target = (pairs.source.ids, links.source_at), (pairs.target.ids, links.target_at)
    forward, backward = (
        np.r_[0, np.cumsum(_word_log_probs(*given, *wanted))]
        for given, wanted in ((source, target), (target, source))
    )
    return (
        forward[found.target_at + found.target_length] - forward[found.target_at],
        backward[found.source_at + found.source_length] - backward[found.source_at],
    )


def _word_log_probs(given: Ids, given_at: Array, text: Ids, text_at: Array) -> Floats:
    """For each word of `text`, the mean of p(it | a word that it is linked to), or p(it | none)."""
    unlinked, none = np.setdiff1d(np.arange(len(text)), text_at), given.max() + 1
    causes = np.r_[given[given_at], np.full(len(unlinked), none)].astype(np.int64)
    at = np.r_[text_at, unlinked]
    keys = causes * (text.max() + 1) + text[at]
    _, word_pair, counts = np.unique(keys, return_inverse=True, return_counts=True)
    probs = counts[word_pair] / np.bincount(causes)[causes]
    return np.log(np.bincount(at, probs) / np.bincount(at))

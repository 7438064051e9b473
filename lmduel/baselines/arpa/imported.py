"""An ARPA file as a contender: a true distribution over its row's vocabulary.

That is the file's own unless another is asked for. Then its words that the row lacks give their
probability to `<unk>`, and the row's words that it lacks share its `<unk>` equally with `<unk>`.
"""

from pathlib import Path

import numpy as np

from lmduel._util.arrays import Array, Ids
from lmduel.baselines.arpa.reader import read_arpa, read_vocabulary
from lmduel.baselines.arpa.unknown import (
    LOG_ONE_WORDS_SHARE,
    holds_one_words_share,
    lacks_unknown,
    with_unknown_as_rarest_word,
    with_unknown_scaled,
)
from lmduel.baselines.ngrams.assemble import assemble
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.baselines.ngrams.normalise import normalising_backoffs
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import Settings, Training


class ArpaSettings(Settings):
    path: Path

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        read_vocabulary(self.path)


class ImportedArpa(BackoffModel):
    settings: ArpaSettings

    def fit(self, data: Training) -> None:
        source = read_arpa(self.settings.path)
        self.notes += source.notes
        if lacks_unknown(source):
            source = with_unknown_as_rarest_word(source)
            self.notes.append(
                "the file has no <unk>, so it gets the probability of its rarest word"
            )
        elif holds_one_words_share(np.exp(source.log_prob[1 : source.trie.bos], dtype=float)):
            source = with_unknown_scaled(source, -LOG_ONE_WORDS_SHARE)
        model, missing, extra = over_vocabulary(source, self.vocabulary)
        self.restore(model.state())
        self.details["n"] = self.trie.order
        if missing or extra:
            self.notes.append(
                f"its vocabulary differs: {missing:,} words that it lacks share its <unk>, "
                f"and {extra:,} words of its own count as <unk>"
            )


def over_vocabulary(source: BackoffModel, vocabulary: Vocabulary) -> tuple[BackoffModel, int, int]:
    """The model, and how many words `source` lacks and has too many."""
    theirs = vocabulary.match(source.vocabulary.words).tolist()
    new_id = np.array([*theirs, vocabulary.bos], np.int32)
    is_extra = new_id == UNK
    is_extra[UNK] = False
    old, old_suffix = source.trie, source.trie.suffixes()
    old_prob = np.exp(source.log_prob, dtype=np.float64)
    old_backoff = np.exp(source.log_backoff, dtype=np.float64)

    kept, listed = [], []
    for length in range(2, old.order + 1):
        rows = old.rows(length, *old.span(length))
        can_occur = ~is_extra[rows[:, :-1]].any(axis=1) & (rows[:, 1:] != old.bos - 1).all(axis=1)
        kept.append(np.flatnonzero(can_occur))
        listed.append(new_id[rows[can_occur]])
    trie, suffix, nodes = assemble(len(vocabulary), listed)
    del listed

    prob = np.zeros(len(trie))
    prob[1 : trie.bos] = np.bincount(new_id[:-1], old_prob[1 : old.bos], len(vocabulary))
    missing = _share_unknown(prob[1 : trie.bos], old_prob[1 + UNK])
    for length, (places, new) in enumerate(zip(kept, nodes, strict=True), 2):
        # An n-gram is what backing off gives, and a surplus. Those that merge add their surpluses.
        before, weight = places + old.bounds[length], old_backoff[old.parents(length)[places]]
        surplus = old_prob[before] - weight * old_prob[old_suffix[before]]
        prob[new] = weight * prob[suffix[new]]
        np.add.at(prob, new, surplus)
        prob[trie.level(length)] = prob[trie.level(length)].clip(1e-30)
    prob[0] = 1
    model = BackoffModel(vocabulary)
    model.adopt(trie, prob, normalising_backoffs(trie, suffix, prob))
    return model, missing, int(np.count_nonzero(is_extra))


def _share_unknown(unigrams: Array, unknown: float) -> int:
    lacking = np.flatnonzero(unigrams == 0)
    unigrams[lacking] = unknown / (len(lacking) + 1)
    unigrams[UNK] -= unigrams[lacking].sum()
    return len(lacking)

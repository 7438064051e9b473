"""A plain trigram's scores of a view's splits, to hold other scores against. It is never a row.

p(w | h) = (max(c(h w) - D, 0) + D types(h) p(w | shorter h)) / c(h)
"""

import hashlib

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Array, Ids
from lmduel.baselines.ngrams.budget import require_room_to_count
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.evaluation import spread_sample
from lmduel.harness.cache.bytecode import digest_of, modules_behind
from lmduel.harness.cache.store import Scores, Store
from lmduel.harness.nodes import Data

ORDER, _DISCOUNT = 3, 0.75
_FEWEST_TOKENS, _MOST_TOKENS = 10_000, 2_000_000
_BYTES_PER_NGRAM = 40


def reference_scores(data: Data, split: str, store: Store) -> Array:
    """(order, events) log-probabilities, from the unigram up. One count serves every split."""
    about = data.key + digest_of(modules_behind(__name__))
    key = hashlib.sha256(about.encode()).hexdigest()[:32]
    if stored := store.scores(key, data.digests[split]):
        return stored.log_probs
    with progress.silenced():
        seen = Frequencies.of(_sample(data.train, data.vocabulary), data.vocabulary, ORDER)
    held_out = {name: ids for name, ids in data.splits.items() if name != "train"}
    scores = {name: _log_probs(seen, ids, data.vocabulary) for name, ids in held_out.items()}
    for name, log_probs in scores.items():
        store.write_scores(key, data.digests[name], Scores(log_probs, 0.0))
    return scores[split]


def _sample(train: Ids, vocabulary: Vocabulary) -> Ids:
    """A rough reference will do, so where memory is short it counts less instead of refusing."""
    size = min(len(train), _MOST_TOKENS)
    while True:
        sample = train[spread_sample(len(train), size)]
        try:
            if size > _FEWEST_TOKENS:
                require_room_to_count(sample, vocabulary.eos, ORDER, _BYTES_PER_NGRAM)
            return sample
        except InputError:
            size //= 2


def _log_probs(seen: Frequencies, ids: Ids, vocabulary: Vocabulary) -> Array:
    match = seen.match(ids, vocabulary)
    probs = np.full(len(ids), 1 / len(vocabulary))
    log_probs = np.empty((ORDER, len(ids)), np.float32)
    for length, totals in enumerate(seen.context_counts(match)):
        known = np.flatnonzero(totals)
        contexts, ngrams = match.contexts[length, known], match.ngrams[length, known]
        counts = np.where(ngrams >= 0, seen.count[ngrams], 0)
        # Every word is listed after the empty context, whether or not it was seen.
        words = np.count_nonzero(seen.count[seen.trie.level(1)])
        types = seen.trie.child_counts(contexts) if length else words
        kept = np.maximum(counts - _DISCOUNT, 0)
        probs[known] = (kept + _DISCOUNT * types * probs[known]) / totals[known]
        log_probs[length] = np.log(probs)
    return log_probs

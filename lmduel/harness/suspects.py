"""Which events the audit probes. A probe is dear, so it goes where the scores look wrong.

Nothing here fails a model: an honest one stands out in places too, and passes its probes there.
"""

from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary

PROBES = 250  # for each split, besides those made before it is scored
# A model that carries state may read each history from its start, so most places are early.
EARLY_EVENTS, EARLY_READING, LATE_PROBES = 5000, 200_000, 6
_DRAWN = 8
_LONGEST_PERIOD, _PERIOD_EVENTS = 1024, 50_000
_BANDS = 10
_USUAL_ORDERS = (3, 8)  # of models of words, and of bytes
_USUAL_WINDOWS = np.array([16, 20, 32, 35, 50, 64, 100, 128, 256, 500, 512, 1000, 1024, 2048, 4096])


def blind_places(ids: Ids, eos: int) -> Array:
    """Those that need no scores: the start, markers, just after them, and early ones at random."""
    early = ids[:EARLY_EVENTS]
    markers = np.r_[np.flatnonzero(early == eos)[:1], np.flatnonzero(early == UNK)[:1]]
    drawn = np.random.RandomState(0).randint(len(early), size=_DRAWN)
    return np.unique(np.r_[0, 1, markers, markers + 1, drawn].clip(0, len(ids) - 1))


def suspect_places(
    ids: Ids, scores: Floats, reference: Array, vocabulary: Vocabulary, reads_all: bool
) -> Array:
    """In rising order, so that a recurrent model can carry on from one to the next."""
    if len(ids) <= PROBES:
        return np.arange(len(ids))
    rankings = list(_rankings(ids, scores, reference, vocabulary))
    early = _in_turn([places[places < EARLY_EVENTS] for places in rankings])
    anywhere = _in_turn(rankings)
    if reads_all:
        early = early[np.cumsum(early) <= EARLY_READING]
        chosen = np.r_[anywhere[anywhere >= EARLY_EVENTS][:LATE_PROBES], early]
    else:
        chosen = _in_turn([anywhere, early])
    return np.unique(np.r_[len(ids) - 1, chosen[: PROBES - 1]])


def _rankings(
    ids: Ids, scores: Floats, reference: Array, vocabulary: Vocabulary
) -> Iterator[Array]:
    """For each kind of mistake, the events where it would show, the likeliest first."""
    unigram, trigram = reference[0], reference[-1]
    excess = _excess(scores, reference)
    places = np.arange(len(ids))
    bounded = excess.clip(-4, 4)  # so that no group stands out by one event

    yield _highest(_log_odds(scores) - _log_odds(trigram))  # certain where it cannot be
    yield _highest(scores - trigram)
    yield _highest(excess)
    yield _odd_groups(bounded, places * 100 // len(ids))  # a stretch of the text
    yield _highest(-excess)  # context lost
    yield _highest(np.random.RandomState(0).random(len(ids)))
    yield _odd_phases(bounded[:_PERIOD_EVENTS])  # the edges of windows or batches
    yield _odd_groups(bounded, ids)  # a word that is masked, or taken for padding
    yield _odd_groups(bounded, np.r_[0, ids[:-1]])
    yield from (_highest(_unlike_repeats(ids, scores, order)) for order in _USUAL_ORDERS)
    yield _highest(-scores)[::4]  # a floor under the probabilities
    yield _highest(-unigram)[::4]  # rare words
    if vocabulary.eos >= 0:
        yield _odd_groups(bounded, vocabulary.words_before(ids))  # long lines cut short
    edges = np.c_[_USUAL_WINDOWS, _USUAL_WINDOWS - 1].T  # a short text hides a period
    yield from (side[side < len(ids)] for side in edges)


def _log_odds(log_probs: Array) -> Floats:
    return log_probs - np.log(np.maximum(-np.expm1(log_probs), 1e-12))


def _excess(scores: Floats, reference: Array) -> Floats:
    """How far each score lies above what the reference predicts of this model, in deviations.

    Models agree on likely events far more than on unlikely ones, so each band has its own fit.
    """
    excess = np.empty(len(scores))
    bands = min(_BANDS, 1 + len(scores) // 200)
    for band in np.array_split(np.argsort(reference[-1]), bands):
        features = np.c_[np.ones(len(band)), reference[:, band].T]
        moments = features.T @ features, features.T @ scores[band]
        residuals = scores[band] - features @ np.linalg.lstsq(*moments, rcond=None)[0]
        excess[band] = residuals / (np.abs(residuals).mean() + 1e-3)
    return excess


def _unlike_repeats(ids: Ids, scores: Floats, order: int) -> Floats:
    """How far each score lies from the others of its n-gram, which an n-gram model makes equal."""
    hashes = np.zeros(len(ids), np.int64)
    for back in range(order):
        hashes = hashes * 1_000_003 + np.roll(ids, back)
    _, ngrams, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.abs(scores - (np.bincount(ngrams, scores) / counts)[ngrams])


def _highest(values: Array) -> Array:
    """Those of the whole split, and then those of its early events."""
    found = []
    for some in (values, values[:EARLY_EVENTS]):
        top = np.argpartition(-some, PROBES)[:PROBES]
        found.append(top[np.argsort(-some[top])])
    return np.concatenate(found)


def _odd_groups(excess: Floats, groups: Array) -> Array:
    """The most typical event of each group whose mean lies farthest from zero; early if it can."""
    sizes = np.maximum(np.bincount(groups), 1)
    means = np.bincount(groups, excess) / sizes
    found = []
    for group in np.argsort(-np.abs(means) * np.sqrt(sizes))[: PROBES // 8]:
        members = np.flatnonzero(groups == group)
        members = members[: max(members.searchsorted(EARLY_EVENTS), 3)]
        found += members[np.argsort(np.abs(excess[members] - means[group]))[:1]].tolist()
    return np.array(found, np.int64)


def _odd_phases(excess: Floats) -> Array:
    """The first events of the series, evenly spaced, whose means lie farthest from zero."""
    excess, series = excess.astype(np.float32), []
    for period in range(2, min(_LONGEST_PERIOD, len(excess) // 2) + 1):
        count = len(excess) // period
        totals = np.abs(excess[: count * period].reshape(count, period).sum(axis=0))
        phase = int(totals.argmax())
        series.append((totals[phase] / count**0.5, phase, period))
    series.sort(reverse=True)
    return np.array([at for _, first, step in series[:PROBES] for at in (first, first + step)])


def _in_turn(rankings: list[Array]) -> Array:
    """The first of each, then the second of each, without repeats."""
    turns = chain.from_iterable(zip_longest(*(places.tolist() for places in rankings)))
    return np.array([at for at in dict.fromkeys(turns) if at is not None], np.int64)

"""Every row is audited: its scores must come from a distribution that cannot see ahead."""

import copy
from collections.abc import Callable

import numpy as np
import psutil

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.memory import available_bytes
from lmduel.errors import ModelError
from lmduel.evaluation import mix
from lmduel.harness.cache.store import Scores
from lmduel.harness.stopwatch import stopwatch
from lmduel.harness.suspects import PROBES, blind_places, suspect_places
from lmduel.mixtures.linear import Mixture
from lmduel.model import Model

SCORED_AGAIN = 2000  # events, at most
_SUM_TOLERANCE = 1e-4
# In nats. Rounding is small and goes both ways; 0.005 in the mean is 0.5% of a perplexity.
_EACH_TOLERANCE, _SIZE_TOLERANCE, _BIAS_TOLERANCE = 3e-2, 3e-3, 5e-4


def checked(log_probs: Array, model: Model, ids: Ids, split: str) -> Floats:
    scores = np.asarray(log_probs, np.float64)
    if scores.shape != ids.shape:
        raise ModelError(f"it gave {scores.size:,} scores for the {len(ids):,} {split} events")
    for at in np.flatnonzero(~(np.isfinite(scores) & (scores <= 1e-4)))[:1]:
        word = model.vocabulary.words[ids[at]]
        what = "a probability of zero" if scores[at] == -np.inf else f"log p = {scores[at]:.3g}"
        raise ModelError(f"it gave {split} event {at + 1:,} ({word}) {what}")
    return scores


def timed_scores(score: Callable[[Ids], Array], model: Model, ids: Ids, split: str) -> Scores:
    with stopwatch() as elapsed:
        return Scores(checked(score(ids.copy()), model, ids, split), elapsed())


def audited_scores(model: Model, witness: Model, ids: Ids, reference: Array, split: str) -> Scores:
    """`witness` answers the probes that the scores suggest: a copy that scores nothing, or `model`.

    The model itself is probed first, since a copy shares whatever it keeps outside the object.
    """
    blind = blind_places(ids, model.vocabulary.eos)
    before = _probe(model, ids, blind, split)
    scores = timed_scores(model.log_probs, model, ids, split)
    _require_each(scores.log_probs, blind, before, split)

    reads_all = not model.forgets_at_sentence_end()
    suspects = suspect_places(ids, scores.log_probs, reference, model.vocabulary, reads_all)
    probed = _probe(witness, ids, suspects, split)
    _require_each(scores.log_probs, suspects, probed, split)
    _require_no_drift(scores.log_probs[suspects] - probed, split)
    if len(ids) > PROBES:
        _require_same_start(model, ids, scores.log_probs, split)
    return scores


def witness_of(model: Model, ids: Ids, split: str) -> Model:
    """A copy made before the model scores anything, or the model where no true copy can be had."""
    if psutil.Process().memory_info().rss > available_bytes():
        return model
    places = blind_places(ids, model.vocabulary.eos)
    expected = _probe(model, ids, places, split)
    try:
        witness = copy.deepcopy(model, {id(model.vocabulary): model.vocabulary})
        gaps = _probe(witness, ids, places, split) - expected
    except Exception:  # it holds a lock, a connection or most of a GPU, which is no fault
        return model
    return witness if np.abs(gaps).max() <= _BIAS_TOLERANCE else model


def audit_restored(model: Model, ids: Ids, scores: Floats, split: str) -> None:
    """A model from the cache must be the one whose scores are there."""
    places = blind_places(ids, model.vocabulary.eos)
    if np.abs(scores[places] - _probe(model, ids, places, split)).max() > _EACH_TOLERANCE:
        raise ModelError(
            f"the audit: read from the cache, it scores {split} otherwise than when it was fitted; "
            "do state() and restore() keep all of it?"
        )


def audit_weights(
    model: Mixture,
    ids: Ids,
    part_scores: list[Floats],
    scores: Floats,
    split: str,
    lines_alone: bool,
) -> None:
    """Its parts have had their audit, so only a mixture's weights are left to go wrong."""
    for at in [*blind_places(ids, model.vocabulary.eos).tolist(), len(ids) - 1]:
        history = model.vocabulary.line_so_far(ids[:at]) if lines_alone else ids[:at]
        weights = model.weights_after(history)
        expected = mix(np.array([[part[at] for part in part_scores]]), weights)[0]
        is_convex = weights.min() >= 0 and abs(weights.sum() - 1) <= _SUM_TOLERANCE
        if not (is_convex and abs(scores[at] - expected) <= _EACH_TOLERANCE):
            raise ModelError(
                f"the audit, at {split} event {at + 1:,}: its weights look ahead or do not sum to 1"
            )


def _probe(model: Model, ids: Ids, places: Array, split: str) -> Floats:
    """The log-probabilities of some events, each from a copy of its history alone."""
    log_probs = []
    for at in places.tolist():
        where = f"the audit, at {split} event {at + 1:,}"
        probs = np.asarray(model.distribution(ids[:at].copy()), np.float64)
        if probs.shape != (len(model.vocabulary),):
            raise ModelError(f"{where}: {probs.size:,} values for {len(model.vocabulary):,} words")
        if not abs(probs.sum() - 1) <= _SUM_TOLERANCE:
            raise ModelError(
                f"{where}: the next-word distribution sums to {probs.sum():.6g}, not 1"
            )
        if probs.min() <= 0:
            word = model.vocabulary.words[probs.argmin()]
            raise ModelError(f"{where}: the probability of {word} is not above zero")
        log_probs.append(np.log(probs[ids[at]]))
    return np.array(log_probs)


def _require_each(scores: Floats, places: Array, probed: Floats, split: str) -> None:
    gaps = scores[places] - probed
    worst = np.abs(gaps).argmax()
    if abs(gaps[worst]) > _EACH_TOLERANCE:
        at = places[worst]
        hint = "look ahead, learn the text, or use log10"
        if gaps[worst] < 0:
            hint = "lose context, keep state, look ahead, or use log2"
        raise ModelError(
            f"the audit, at {split} event {at + 1:,}: it scored {np.exp(scores[at]):.4g}, but its "
            f"distribution from the history alone gives {np.exp(probed[worst]):.4g}; "
            f"does it {hint}?"
        )


def _require_no_drift(gaps: Floats, split: str) -> None:
    """Gaps that pass one by one may still add up."""
    sampling_error = 4 * gaps.std() / len(gaps) ** 0.5
    if abs(gaps.mean()) > _BIAS_TOLERANCE + sampling_error:
        side = "above" if gaps.mean() > 0 else "below"
        raise ModelError(f"the audit, on {split}: its scores lie {side} its distribution")
    if (size := np.abs(gaps).mean()) > _SIZE_TOLERANCE:
        raise ModelError(
            f"the audit, on {split}: its scores differ from its distribution by {size:.2g} nats "
            "on average; does it look ahead, or round too coarsely?"
        )


def _require_same_start(model: Model, ids: Ids, scores: Floats, split: str) -> None:
    """Thousands of events for one call: neither later text nor an earlier call may change them."""
    end = min(SCORED_AGAIN, len(ids) // 2)
    end = int(model.vocabulary.sentence_starts(ids[:end])[-1]) or end  # whole lines, as in a split
    again = checked(model.log_probs(ids[:end].copy()), model, ids[:end], split)
    gaps = np.abs(again - scores[:end])
    if gaps.max() > _EACH_TOLERANCE or gaps.mean() > _SIZE_TOLERANCE:
        at = gaps.argmax()
        raise ModelError(
            f"the audit, at {split} event {at + 1:,}: it scored {np.exp(scores[at]):.4g}, but "
            f"{np.exp(again[at]):.4g} when given the first {end:,} events again; "
            "does it look ahead, or keep state from one call to the next?"
        )

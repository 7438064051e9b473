"""Every row is audited: its scores must come from a distribution that cannot see ahead."""

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.corpora.tokens import UNK
from lmduel.errors import ModelError
from lmduel.evaluation import mix
from lmduel.mixtures.linear import Mixture
from lmduel.model import Model

# A model that carries state may read each history from its start, so most places are early.
_EARLY_PLACES, _EARLY_EVENTS, _OTHER_PLACES = 12, 5000, 6
_SUM_TOLERANCE = 1e-4
_EACH_TOLERANCE, _MEAN_TOLERANCE = 1e-2, 5e-4  # in nats: rounding is small, and goes both ways


def checked(log_probs: Array, model: Model, ids: Ids, split: str) -> Floats:
    scores = np.asarray(log_probs, np.float64)
    if scores.shape != ids.shape:
        raise ModelError(f"it gave {scores.size:,} scores for the {len(ids):,} {split} events")
    for at in np.flatnonzero(~(np.isfinite(scores) & (scores <= 1e-4)))[:1]:
        word = model.vocabulary.words[ids[at]]
        what = "a probability of zero" if scores[at] == -np.inf else f"log p = {scores[at]:.3g}"
        raise ModelError(f"it gave {split} event {at + 1:,} ({word}) {what}")
    return scores


def audit(model: Model, ids: Ids, scores: Floats, split: str) -> None:
    gaps = []
    for at in _places(ids, model.vocabulary.eos).tolist():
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
        gaps.append(scores[at] - np.log(probs[ids[at]]))
        if abs(gaps[-1]) > _EACH_TOLERANCE:
            raise ModelError(
                f"{where}: it scored {np.exp(scores[at]):.4g}, but its distribution from the "
                f"history alone gives {probs[ids[at]]:.4g}; does it look ahead, or use log2?"
            )
    if np.median(gaps) > _MEAN_TOLERANCE:
        raise ModelError(f"the audit, on {split}: its scores lie above its distribution")


def audit_weights(
    model: Mixture, ids: Ids, part_scores: list[Floats], scores: Floats, split: str
) -> None:
    """Its parts have had their audit, so only a mixture's weights are left to go wrong."""
    for at in _places(ids, model.vocabulary.eos).tolist():
        weights = model.weights_after(ids[:at])
        expected = mix(np.array([[part[at] for part in part_scores]]), weights)[0]
        is_convex = weights.min() >= 0 and abs(weights.sum() - 1) <= _SUM_TOLERANCE
        if not (is_convex and abs(scores[at] - expected) <= _EACH_TOLERANCE):
            raise ModelError(
                f"the audit, at {split} event {at + 1:,}: its weights look ahead or do not sum to 1"
            )


def _places(ids: Ids, eos: int) -> Array:
    """Where mistakes gather (both ends, markers, just after them), and others at random."""
    markers = np.r_[np.flatnonzero(ids == eos)[:1], np.flatnonzero(ids == UNK)[:1]]
    reaches = [min(len(ids), _EARLY_EVENTS)] * _EARLY_PLACES + [len(ids)] * _OTHER_PLACES
    drawn = np.random.RandomState(0).randint(reaches)
    return np.unique(np.r_[0, 1, markers, markers + 1, drawn, len(ids)].clip(0, len(ids) - 1))

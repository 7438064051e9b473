"""A fitted node's scores of one split: audited, and on validation cross-fitted too."""

from dataclasses import replace
from functools import partial

from lmduel._util import progress
from lmduel._util.arrays import Floats
from lmduel.baselines.cross_fitting import FOLDS, TunedOnValidation
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.harness.audit import audit_weights, audited_scores, checked, timed_scores
from lmduel.harness.cache.store import Scores, Store
from lmduel.harness.nodes import Data
from lmduel.harness.reference import reference_scores
from lmduel.mixtures.combination import Combination
from lmduel.mixtures.linear import Mixture
from lmduel.model import Model, Scored


def model_scores(model: Model, witness: Model, data: Data, store: Store, split: str) -> Scores:
    ids, scorer = data.splits[split], data.as_scored(model)
    if split == "train":
        return timed_scores(scorer.log_probs, scorer, ids, split)
    reference = reference_scores(data, split, store)
    scores = audited_scores(scorer, data.as_scored(witness), ids, reference, split)
    if isinstance(model, TunedOnValidation) and data.is_validation(split):
        return _with_folds(scores, model.log_probs_by_fold(ids), model, data)
    return scores


def combined_scores(model: Combination, parts: list[Floats], data: Data, split: str) -> Scores:
    """From the scores of the parts that it kept."""
    ids = data.splits[split]
    combine = partial(model.combine, scores=parts, lines_alone=data.lines_alone)
    scores = timed_scores(combine, model, ids, split)
    if split != "train" and isinstance(model, Mixture):
        audit_weights(model, ids, parts, scores.log_probs, split, data.lines_alone)
    return scores


def cross_fit(
    scores: Scores, model: Combination, parts: list[tuple[Vocabulary, Scores]], data: Data
) -> Scores:
    """Its validation scores, with those by fold. `parts` are all that it was fitted from."""
    progress.report("cross-fitting")
    parts_by_fold = [
        [Scored(vocabulary, part.without_fold(fold)) for vocabulary, part in parts]
        for fold in range(FOLDS)
    ]
    by_fold = model.combine_by_fold(data.valid, parts_by_fold, data.lines_alone)
    return _with_folds(scores, by_fold, model, data)


def _with_folds(scores: Scores, by_fold: Floats, model: Model, data: Data) -> Scores:
    scores = replace(scores, by_fold=by_fold)
    checked(scores.cross_fitted, model, data.valid, "valid")
    return scores

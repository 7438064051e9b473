"""Entropy pruning (Stolcke, 1998), while a model is estimated.

A history weighs as often as it occurs in training. The model's own estimate of that, which the
method first used, is far off under Kneser-Ney.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lmduel._util.arrays import Floats
from lmduel._util.workspace import Computed, Readable, Workspace
from lmduel.baselines.ngrams.levels import Block, Estimates
from lmduel.baselines.ngrams.normalise import normalise


def entropy_losses(block: Block, prob: Floats, lower: Floats) -> Floats:
    """By how much its context's relative entropy would rise, if each n-gram alone were dropped."""
    spare = block.spread(np.maximum(1 - block.sums(prob), 1e-12))
    spare_below = block.spread(np.maximum(1 - block.sums(lower), 1e-12))
    new_backoff = (spare + prob) / (spare_below + lower)
    with np.errstate(divide="ignore", invalid="ignore"):
        loss = prob * np.log(prob / (new_backoff * lower))
    return loss + spare * np.log(spare / spare_below / new_backoff)


def prune(estimates: list[Estimates], threshold: float, space: Workspace) -> Iterator[Estimates]:
    """Drop the n-grams whose loss alone would raise perplexity by less than `threshold`."""
    tokens = int(estimates[0].level.count[:].sum(dtype=np.int64))
    needed = None  # as the prefix or suffix of a longer n-gram that stays
    for below, one in reversed(list(pairwise(estimates))):
        is_prefix = _drop(one, below, needed, tokens, np.log1p(threshold), space)
        as_suffix = space.tally(Computed(np.extract, one.keep, one.level.suffix), len(is_prefix))
        needed = Computed(np.logical_or, is_prefix, as_suffix)
    unigrams = estimates[0].prob[:].astype(np.float64)
    yield (below := replace(estimates.pop(0), prob=unigrams / unigrams.sum()))
    while estimates:
        yield (below := _normalised(estimates.pop(0), below, space))


def _drop(
    one: Estimates,
    below: Estimates,
    needed: Readable | None,
    tokens: int,
    least_loss: float,
    space: Workspace,
) -> Readable:
    """Returns which n-grams of the level below are the prefix of one that stays."""
    level, is_prefix = one.level, space.empty(len(below.level), bool)
    lowers = space.gather(below.prob, level.suffix)

    def work(block: Block) -> None:
        keep = one.keep[block.ngrams]
        prob, lower = (values[block.ngrams].astype(float) * keep for values in (one.prob, lowers))
        history = block.spread(block.sums(level.count[block.ngrams])) / tokens
        stays = entropy_losses(block, prob, lower) * history >= least_loss
        if needed is not None:
            stays |= needed[block.ngrams]
        one.keep[block.ngrams] = keep = keep & stays
        is_prefix[block.contexts] = block.sums(keep) > 0

    list(level.by_block(work))
    return is_prefix


def _normalised(one: Estimates, below: Estimates, space: Workspace) -> Estimates:
    lowers = space.gather(below.prob, one.level.suffix)
    probs, backoff = space.empty(len(one.level), float), space.empty(len(below.level), float)

    def work(block: Block) -> None:
        prob = one.prob[block.ngrams].astype(float)
        backoff[block.contexts] = normalise(
            block, prob, lowers[block.ngrams], one.keep[block.ngrams]
        )
        probs[block.ngrams] = prob

    list(one.level.by_block(work))
    return replace(one, prob=probs, backoff=backoff)

"""From the estimates of each length to a back-off model's arrays, without what was cut."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from lmduel._util.arrays import Array
from lmduel._util.workspace import Column, Workspace
from lmduel.baselines.ngrams.budget import require_within_limit
from lmduel.baselines.ngrams.levels import Block, Estimates
from lmduel.model import State


def join(estimates: Iterable[Estimates], space: Workspace) -> State:
    words, first = space.growing(np.int32), space.growing(np.int32)
    log_prob, log_backoff = space.growing(np.float32), space.growing(np.float32)
    for column, root in ((words, -1), (first, 1), (log_prob, 0)):
        column.append(np.array([root]))
    bounds, keep_contexts = [0, 1], np.ones(1, bool)
    for one in estimates:
        nodes = bounds[-1]
        for kept in one.level.by_block(partial(_kept, one, keep_contexts)):
            kept_words, ends, log_probs, log_backoffs = kept
            require_within_limit(nodes + len(kept_words), "the model")
            words.append(kept_words)
            first.append(ends + nodes)
            log_prob.append(log_probs)
            log_backoff.append(log_backoffs)
            nodes += len(kept_words)
        bounds.append(nodes)
        keep_contexts = one.keep  # type: ignore[assignment]
    arrays = {"words": words, "first": first, "log_prob": log_prob, "log_backoff": log_backoff}
    return {name: array.finish() for name, array in arrays.items()} | {"bounds": np.array(bounds)}


def _kept(one: Estimates, keep_contexts: Column, block: Block) -> tuple[Array, Array, Array, Array]:
    words, ends = one.level.words[block.ngrams], block.first[1:]
    prob, backoff = one.prob[block.ngrams], one.backoff[block.contexts]
    if not (keep := one.keep[block.ngrams]).all():
        words, prob, ends = words[keep], prob[keep], np.r_[0, np.cumsum(keep)][ends]
    if not (keep := keep_contexts[block.contexts]).all():
        ends, backoff = ends[keep], backoff[keep]
    with np.errstate(divide="ignore"):
        return words, ends, np.log(prob), np.log(backoff)

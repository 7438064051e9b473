"""A residual network's exact scores, for little more than a plain network's work.

Outside the words that a context lists, a back-off n-gram is a multiple of the unigram. So the sum
over the vocabulary is a plain softmax's with the unigram in its biases, corrected for those words.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.compiled import fast_math_kernel
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.neural.network import Network
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.residual_priors import priors

_MOST_CANCELLATION = 3  # by how much the corrections may magnify the plain sum's rounding


@torch.no_grad()
def log_probs(network: Network, base: Smoother, ids: Ids, trust: float) -> Floats:
    output, scores, dense = network.output, np.empty(len(ids)), priors(base, ids, trust)
    assert isinstance(output, Softmax)
    sparse = _sparse_scorer(output, base, ids, trust) if network.device.type == "cpu" else None
    for at, top, targets in network.with_targets(ids, network.tops(ids)):
        scores[at] = sparse(at, top, targets) if sparse else np.nan
        if np.isnan(scores[at]).any():
            scores[at] = output.log_probs(top, targets, dense(at))
    return scores


def _sparse_scorer(
    output: Softmax, base: Smoother, ids: Ids, trust: float
) -> Callable[[Array, Tensor, Tensor], Floats]:
    unigram = trust * base.log_prob[1 : base.trie.bos]
    plain = Softmax(output.words, output.vectors).eval()
    plain.bias.weight[:, 0] = output.bias.weight[:, 0] + torch.from_numpy(unigram)
    plain_scores = plain.scorer(len(ids))

    def score(at: Array, top: Tensor, targets: Tensor) -> Floats:
        match = base.trie.match_text(ids, at[0], at[-1] + 1, base.vocabulary.eos)
        found = plain_scores(top, targets)
        log_sums = plain.own(top, targets).numpy() - found
        ratios = _ratios(base, trust, output, match.contexts, top.numpy(), log_sums)
        return found + trust * base.score(match) - unigram[ids[at]] - np.log(ratios)

    return score


def _ratios(
    base: Smoother, trust: float, output: Softmax, contexts: Ids, top: Array, log_sums: Floats
) -> Floats:
    """The true sum over the plain one, or NaN where rounding would matter."""
    ngrams = base.trie.words, base.trie.first, base.log_prob, base.log_backoff, trust
    weights = output.vectors.weight.numpy(), output.bias.weight.numpy()
    contexts, top = np.ascontiguousarray(contexts.T), np.ascontiguousarray(top)

    def work(low: int, high: int) -> Floats:
        return _correct(*ngrams, *weights, contexts[low:high], top[low:high], log_sums[low:high])

    return np.concatenate(over_spans(work, 0, len(top), 512))


@fast_math_kernel
def _correct(
    last_word: Ids,
    first: Ids,
    log_prob: Array,
    log_backoff: Array,
    trust: float,
    vectors: Array,
    bias: Array,
    contexts: Ids,
    top: Array,
    log_sums: Floats,
) -> Floats:
    """Each longer context scales the sum, and replaces the terms of the words that it lists."""
    ratios = np.empty(len(top))
    logits, terms = np.empty(len(bias)), np.empty(len(bias))
    for event in range(len(top)):
        total = magnified = 1.0
        for length in range(1, contexts.shape[1]):
            context = contexts[event, length]
            if context < 0:
                break
            listed = 0.0
            for node in range(first[context], first[context + 1]):
                word = np.uint32(last_word[node])
                if length == 1:  # a longer context lists only words that this one does
                    dot = bias[word, 0]
                    for column in range(top.shape[1]):
                        dot += top[event, column] * vectors[word, column]
                    logits[word] = dot - log_sums[event]
                    terms[word] = np.exp(logits[word] + trust * log_prob[word + 1])
                total -= terms[word]
                terms[word] = np.exp(logits[word] + trust * log_prob[node])
                listed += terms[word]
            backoff = np.exp(trust * log_backoff[context])
            total, magnified = total * backoff + listed, magnified * backoff
        ratios[event] = total if magnified < _MOST_CANCELLATION * total else np.nan
    return ratios

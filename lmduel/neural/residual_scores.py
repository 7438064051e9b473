"""A residual network's exact scores, for little more than a plain network's work.

Outside the words that a context lists, a back-off n-gram is a multiple of the unigram. So the sum
over the vocabulary is a plain softmax's with the unigram in its biases, corrected for those words.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.threads import over_spans
from lmduel.baselines.ngrams.smoother import Smoother
from lmduel.neural.devices import tf32
from lmduel.neural.kernels.residual import partition_ratios
from lmduel.neural.network import Network
from lmduel.neural.output.softmax import Softmax
from lmduel.neural.residual_priors import priors


@torch.no_grad()
@tf32(allowed=False)
def log_probs(network: Network, base: Smoother, ids: Ids, trust: float) -> Floats:
    output, scores, dense = network.output, np.empty(len(ids)), priors(base, ids, trust)
    assert isinstance(output, Softmax)
    sparse = _sparse_scorer(output, base, ids, trust) if network.device.type == "cpu" else None
    for at, hidden, targets in network.with_targets(ids, network.hidden_blocks(ids)):
        scores[at] = sparse(at, hidden, targets) if sparse else np.nan
        if np.isnan(scores[at]).any():
            scores[at] = output.log_probs(hidden, targets, dense(at))
    return scores


def _sparse_scorer(
    output: Softmax, base: Smoother, ids: Ids, trust: float
) -> Callable[[Array, Tensor, Tensor], Floats]:
    unigram = trust * base.log_prob[1 : base.trie.bos]
    plain = Softmax(output.words, output.vectors).eval()
    plain.bias.weight[:, 0] = output.bias.weight[:, 0] + torch.from_numpy(unigram)
    plain_scores = plain.scorer(len(ids))

    def score(at: Array, hidden: Tensor, targets: Tensor) -> Floats:
        match = base.trie.match_text(ids, at[0], at[-1] + 1, base.vocabulary.eos)
        found = plain_scores(hidden, targets)
        log_sums = plain.target_logits(hidden, targets).numpy() - found
        ratios = _ratios(base, trust, output, match.contexts, hidden.numpy(), log_sums)
        return found + trust * base.score(match) - unigram[ids[at]] - np.log(ratios)

    return score


def _ratios(
    base: Smoother, trust: float, output: Softmax, contexts: Ids, hidden: Array, log_sums: Floats
) -> Floats:
    """The true sum over the plain one, or NaN where rounding would matter."""
    ngrams = base.trie.words, base.trie.first, base.log_prob, base.log_backoff, trust
    weights = output.vectors.weight.numpy(), output.bias.weight.numpy()
    contexts, hidden = np.ascontiguousarray(contexts.T), np.ascontiguousarray(hidden)

    def work(low: int, high: int) -> Floats:
        return partition_ratios(
            *ngrams, *weights, contexts[low:high], hidden[low:high], log_sums[low:high]
        )

    return np.concatenate(over_spans(work, 0, len(hidden), 512))

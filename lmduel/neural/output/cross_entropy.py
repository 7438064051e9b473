"""The softmax's training loss in plain torch. The kernels compute the same, faster."""

import torch
from torch import Tensor
from torch.nn import functional

from lmduel.neural.prior import Prior


def sampled_cross_entropy(
    hidden: Tensor,  # (events, width)
    target_logit: Tensor,  # (events,)
    weight: Tensor,  # (candidates, width)
    bias: Tensor,  # (candidates,)
    targets: Tensor,  # (events,)
    words: Tensor,  # (candidates,) in rising order
    prior: Prior | None,
) -> Tensor:
    """The summed -log p(target), with the partition sum over the target and the other candidates.

    A sampled candidate's bias has had the log of its probability of being drawn subtracted, which
    makes that sum unbiased. If every word is a candidate, this is the exact cross-entropy.
    """
    logits = functional.linear(hidden, weight, bias)  # (events, candidates)
    if prior:
        logits = logits + prior(0, len(hidden), words).to(logits).log()
    logits = logits.masked_fill(words == targets[:, None], -torch.inf)
    log_probs = torch.cat([target_logit[:, None], logits], dim=1).log_softmax(dim=1)
    return -log_probs[:, 0].sum()

"""A neural cache (Grave et al., 2017): what followed a like hidden state lately may follow again.

Over the last `size` events i, with h the network's centred output and w the word that came:

    score_i = sharpness cos(h, h_i) - recency log(age_i)
    p(w | history) = (1 - share) network(w) + share Σ softmax(score)_i [w_i = w]
    share = sigmoid(offset + trust log Σ exp(score_i))
"""

import torch
from torch import Tensor
from torch.nn import functional

from lmduel.evaluation import spread_sample

_UNTUNED = 8.0, 0.3, -6.0, 0.5  # sharpness, recency, offset, trust
_LARGEST_SHARE = 0.99  # so that no word's probability is zero
_TUNING_SCORES = 6_000_000
_PENALTY = 1.0  # on the squared change from `_UNTUNED`, so a small text leaves them near it


class NeuralCache:
    """The memory of one reading of one text."""

    def __init__(self, size: int, centre: Tensor, coefficients: Tensor) -> None:
        self.size, self.centre, self.coefficients = size, centre, coefficients
        self.keys = centre.new_empty(0, len(centre))
        self.words = centre.new_empty(0, dtype=torch.int64)

    def log_probs(self, hidden: Tensor, targets: Tensor, network_log_probs: Tensor) -> Tensor:
        """For the next events, which are then remembered."""
        cosines, ages, words = self._look_up(hidden, targets)
        self.keys = torch.cat([self.keys, _keys(hidden, self.centre)])[-self.size :]
        self.words = words[-self.size :]
        added = _added_probs(self.coefficients, cosines, ages, self.size)
        return _mixed(added, words == targets[:, None], network_log_probs)

    def distribution(self, hidden: Tensor, targets: Tensor, network_probs: Tensor) -> Tensor:
        """For the last of the next events. Nothing is remembered."""
        cosines, ages, words = self._look_up(hidden, targets)
        added = _added_probs(self.coefficients, cosines[-1:], ages[-1:], self.size)[0]
        added = added.to(network_probs)
        return (network_probs * (1 - added.sum())).index_add(0, words.cpu(), added)

    def _look_up(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys, words = _keys(hidden, self.centre), torch.cat([self.words, targets])
        places = torch.arange(len(words), device=words.device)
        cosines = torch.cat([keys @ self.keys.T, keys @ keys.T], dim=1)
        return cosines, places[len(self.words) :, None] - places, words


@torch.enable_grad()
def tune(
    size: int, hidden: Tensor, targets: Tensor, network_log_probs: Tensor
) -> tuple[Tensor, Tensor]:
    """The centre and the coefficients under which a text is likeliest."""
    untuned = hidden.new_tensor(_UNTUNED)
    if len(hidden) < 2:
        return hidden.new_zeros(hidden.shape[1]), untuned
    centre, size = hidden.mean(dim=0), min(size, len(hidden))
    keys = _keys(hidden, centre)
    events = torch.from_numpy(spread_sample(len(keys), _TUNING_SCORES // size)).to(keys.device)
    ages = torch.arange(1, size + 1, device=keys.device)
    earlier = events[:, None] - ages  # (events, size)
    ages, earlier = ages * (earlier >= 0), earlier.clamp(min=0)
    cosines = (keys[events] @ keys.T).gather(1, earlier)
    is_target = targets[earlier] == targets[events, None]
    coefficients = untuned.clone().requires_grad_()
    search = torch.optim.LBFGS([coefficients], max_iter=25, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        search.zero_grad()
        added = _added_probs(coefficients, cosines, ages, size)
        total = -_mixed(added, is_target, network_log_probs[events]).sum()
        mean = (total + _PENALTY * (coefficients - untuned).square().sum() / 2) / len(events)
        mean.backward()
        return mean

    search.step(loss)
    return centre, coefficients.detach()


def _keys(hidden: Tensor, centre: Tensor) -> Tensor:
    return functional.normalize(hidden - centre, dim=1)


def _added_probs(coefficients: Tensor, cosines: Tensor, ages: Tensor, size: int) -> Tensor:
    """share x softmax(score), for (events, remembered events). Only earlier ones get any."""
    sharpness, recency, offset, trust = coefficients
    is_remembered = (ages >= 1) & (ages <= size)
    scores = sharpness * cosines - recency * ages.clamp(min=1).log()
    scores = scores.masked_fill(~is_remembered, -1e4)
    log_sums = scores.logsumexp(dim=1, keepdim=True)
    share = _LARGEST_SHARE * torch.sigmoid(offset + trust * log_sums)
    return share * (scores - log_sums).exp() * is_remembered


def _mixed(added: Tensor, is_target: Tensor, network_log_probs: Tensor) -> Tensor:
    share, found = added.sum(dim=1).double(), (added * is_target).sum(dim=1).double()
    return ((1 - share) * network_log_probs.double().exp() + found).log()

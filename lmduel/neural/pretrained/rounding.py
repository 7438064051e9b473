"""Whether a pretrained body may score with fewer digits than float32 has."""

from collections.abc import Callable

from torch import Tensor, nn

_MOST_ERROR = 2e-3  # in nats, on average; the audit allows 3e-3

Read = Callable[[Tensor], Tensor]


def rounds_well(rounded: Read, body: Read, head: nn.Linear, trial: Tensor) -> bool:
    """On the ids of `trial`, which is (1, length)."""

    def scores(read: Read) -> Tensor:
        return head(read(trial)[:-1].float()).log_softmax(dim=1).gather(1, trial[0, 1:, None])

    return bool((scores(body) - scores(rounded)).abs().mean() <= _MOST_ERROR)

"""The learning rate and weight decay of each step, and AdamW's constants."""

from typing import NamedTuple

from lmduel.neural.settings import Plan, TrainingSettings

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class Step(NamedTuple):
    """All that an update needs to know. It travels as one row of a tensor."""

    number: int  # from 1
    learning_rate: float
    shrink: float  # what weight decay multiplies the weights by
    correction1: float  # Adam's bias corrections
    correction2: float

    @classmethod
    def of(cls, number: int, learning_rate: float, weight_decay: float) -> "Step":
        shrink = max(1 - learning_rate * weight_decay, 1e-3)
        return cls(number, learning_rate, shrink, 1 - BETA1**number, 1 - BETA2**number)


def scheduled(settings: TrainingSettings, plan: Plan, done: int, steps: int, left: float) -> Step:
    """The step after `done` of `steps`: a warm-up and a linear decay, or the paper's decay.

    `left` is the share of the decay that is still to come.
    """
    if settings.recipe == "paper":
        # The loss is a sum over the batch, so the paper's figures stay per token.
        learning_rate = plan.rate / (1 + 1e-8 * done * plan.batch)
        return Step.of(done + 1, learning_rate, plan.decay * plan.batch)
    warm_up = min(1, (done + 1) / min(50, steps / 10))
    # Averaging does the work of the end of the decay, and needs weights that still move.
    return Step.of(done + 1, plan.rate * warm_up * max(left, settings.average), plan.decay)

"""The keys that networks share, and what is chosen from the data when they are left out."""

import math
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from lmduel._util.arrays import Ids
from lmduel._util.memory import require_memory
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import Settings

WIDEST = 65_536
Recipe = Literal["muon", "adam", "paper"]

_BYTES_PER_PARAMETER = 24  # the weights, their best copy, gradients and the optimiser's state
_LARGEST_BATCH = 1024
_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 100
_FEWEST_EVENTS = 4000  # over all epochs; after fewer, a network is still little but its biases
_MEMORY_EPOCHS = 0.75


class Plan(Settings):
    epochs: int
    batch: int
    rate: float
    decay: float


class TrainingSettings(Settings):
    recipe: Recipe = "muon"
    epochs: int | None = Field(default=None, ge=1)
    batch: int | None = Field(default=None, ge=1, le=WIDEST)
    rate: float | None = Field(default=None, gt=0)  # the learning rate
    decay: float | None = Field(default=None, ge=0)  # the weight decay
    # The last share of training whose weights are averaged.
    average: float = Field(default=0, ge=0, le=1)
    clip: float = Field(default=1, ge=0)  # the longest mean gradient; 0 for any
    autocast: bool = True  # to bfloat16, where the device has it
    kernels: bool = True  # or else plain torch

    usual_rate: ClassVar[float] = 1.1e-2
    usual_steps: ClassVar[int] = 3000
    most_decay: ClassVar[float] = 0.3  # no weight can grow past 1 / decay

    def planned(self, tokens: int, parameters: int) -> Plan:
        if self.recipe == "paper":
            return Plan(
                epochs=self.epochs or 20,
                batch=self.batch or 256,
                rate=self.rate or 1e-3,
                decay=1e-4 if self.decay is None else self.decay,
            )
        batch = self.batch_for(tokens)
        steps = math.ceil(tokens / batch)  # in an epoch
        epochs = max(min(round(self.usual_steps / steps), self.most_epochs(tokens)), _FEWEST_EPOCHS)
        rate = self.rate or self.usual_rate
        # Under weight decay, weights are a running mean of the last 1 / (rate x decay) updates.
        # That memory is most of an epoch, and longer where there are too few weights to overfit.
        memory = _MEMORY_EPOCHS * steps * math.sqrt(max(1, tokens / parameters))
        decay = min(1 / (rate * memory), self.most_decay) if self.decay is None else self.decay
        return Plan(epochs=self.epochs or epochs, batch=batch, rate=rate, decay=decay)

    def most_epochs(self, tokens: int) -> int:
        return _MOST_EPOCHS

    def batch_for(self, tokens: int) -> int:
        """A power of two that gives an epoch about 500 steps."""
        return self.batch or min(max(2 ** round(math.log2(tokens / 500)), 32), _LARGEST_BATCH)


class LanguageModelSettings(TrainingSettings):
    """For a language model that starts from random weights."""

    def most_epochs(self, tokens: int) -> int:
        """A short text is soon learned by heart: 2,000 tokens get 2 epochs, and 250,000 20."""
        enough_to_start = min(math.ceil(_FEWEST_EVENTS / tokens), _MOST_EPOCHS)
        return max(round(math.sqrt(tokens) / 25), enough_to_start)


class NeuralSettings(LanguageModelSettings):
    """For a network between our embedding and one of our output layers."""

    m: int = Field(default=30, ge=1, le=WIDEST)  # the embedding's width
    tied: bool = False
    dropout: float = Field(default=0, ge=0, lt=1)
    softmax: Literal["sampled", "exact", "tree"] = "sampled"
    negatives: int = Field(default=640, ge=1)

    @model_validator(mode="after")
    def _tree_has_no_word_vectors(self) -> Self:
        if self.tied and self.softmax == "tree":
            raise ValueError("softmax=tree has no output vectors to tie; set tied=no")
        return self

    def builds_on(self) -> list[str]:
        return ["clusters"] if self.softmax == "tree" else []

    def widths(self) -> tuple[int, int, int]:
        """Roughly: the inner weights, their values for one token, and the width of the output."""
        raise NotImplementedError

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        weights, values, width = self.widths()
        weights += len(vocabulary) * (self.m + width * (not self.tied) + 1)
        batch = min(self.batch_for(len(train)), len(train))
        needed = _BYTES_PER_PARAMETER * weights + 16 * values * batch + 16 * len(train)
        require_memory(needed, f"a network of {weights:,} weights", "lower m, h or the vocabulary")

"""The keys of the neural families, and what is chosen from the data when they are left out."""

import math
import re
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from lmduel._util.arrays import Ids
from lmduel._util.memory import require_memory
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.model import HIGHEST_ORDER, Settings

WIDEST = 65_536
_BYTES_PER_PARAMETER = 24  # the weights, their best copy, gradients and the optimiser's state


class NeuralSettings(Settings):
    m: int = Field(default=30, ge=1, le=WIDEST)  # the embedding's width
    tied: bool = False
    dropout: float = Field(default=0, ge=0, lt=1)
    softmax: Literal["sampled", "exact", "tree"] = "sampled"
    negatives: int = Field(default=640, ge=1)
    recipe: Literal["adam", "paper"] = "adam"
    epochs: int | None = Field(default=None, ge=1)
    batch: int | None = Field(default=None, ge=1, le=WIDEST)
    rate: float | None = Field(default=None, gt=0)
    decay: float | None = Field(default=None, ge=0)
    # The last share of training whose weights are averaged.
    average: float = Field(default=0, ge=0, le=1)

    @model_validator(mode="after")
    def _tree_has_no_word_vectors(self) -> Self:
        if self.tied and self.softmax == "tree":
            raise ValueError("softmax=tree has no output vectors to tie; set tied=no")
        return self

    def builds_on(self) -> list[str]:
        return ["clusters"] if self.softmax == "tree" else []

    def widths(self) -> tuple[int, int, int]:
        """Roughly: the body's weights, its values for one token, and the width of its output."""
        raise NotImplementedError

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        weights, values, width = self.widths()
        weights += len(vocabulary) * (self.m + width * (not self.tied) + 1)
        batch = min(self.planned(len(train), len(vocabulary)).batch, len(train))
        needed = _BYTES_PER_PARAMETER * weights + 16 * values * batch + 16 * len(train)
        require_memory(needed, f"a network of {weights:,} weights", "lower m, h or the vocabulary")

    def planned(self, tokens: int, words: int) -> "Plan":
        if self.recipe == "paper":
            decay = 1e-4 if self.decay is None else self.decay
            return Plan(
                epochs=self.epochs or 20,
                batch=self.batch or 256,
                rate=self.rate or 1e-3,
                decay=decay,
            )
        batch = self.batch or 2 ** min(max(round(math.log2(tokens / 500)), 5), 10)
        steps = math.ceil(tokens / batch)
        wanted_steps = 2600 if words > 500 else 6000  # an alphabet's steps are cheap
        fewest = 3 if tokens < 4_000_000 else 2
        epochs = self.epochs or max(fewest, min(round(wanted_steps / steps), 100))
        rate = self.rate or self._usual_rate() * math.sqrt(batch / 1024)
        # What matters is the weight decay of a whole epoch. A small text makes up for less in more
        # epochs, and one with many tokens to a word needs less. A paragraph is learned by heart.
        per_epoch = (1 if self.dropout else 1.4) * min(1, tokens / 800_000) ** 0.3
        per_epoch *= min(1, 100 * words / tokens) ** 0.5 * min(1, tokens / 4000) ** 2
        decay = per_epoch / (rate * steps) if self.decay is None else self.decay
        return Plan(epochs=epochs, batch=batch, rate=rate, decay=decay)

    def _usual_rate(self) -> float:
        return 8e-3


class Plan(Settings):
    epochs: int
    batch: int
    rate: float
    decay: float


class NplmSettings(NeuralSettings):
    n: int = Field(default=5, ge=2, le=HIGHEST_ORDER)
    h: int = Field(default=100, ge=0, le=WIDEST)
    direct: bool = False
    activation: Literal["tanh", "gelu"] = "tanh"
    blocks: int = Field(default=0, ge=0, le=64)
    summaries: int = Field(default=0, ge=0, le=8)  # decaying averages of the longer history

    @model_validator(mode="after")
    def _has_a_path(self) -> Self:
        if not self.h and not self.direct:
            raise ValueError("h=0 leaves no path from the words to the output; add direct=yes")
        if not self.h and self.blocks:
            raise ValueError("residual blocks need a hidden layer; set h")
        return self

    @property
    def as_in_the_paper(self) -> bool:
        extras = self.tied, self.dropout, self.blocks, self.summaries, self.activation != "tanh"
        return not any(extras)

    def widths(self) -> tuple[int, int, int]:
        inputs = (self.n - 1 + self.summaries) * self.m
        joined = self.h + self.direct * inputs
        weights = (inputs + 2 * self.blocks * self.h) * self.h + self.tied * joined * self.m
        values = inputs + (2 + 4 * self.blocks) * self.h + joined
        return weights, values, self.m if self.tied else joined


class LogBilinearSettings(NplmSettings):
    """Mnih and Hinton's model is the tied NPLM without a hidden layer."""

    m: int = Field(default=100, ge=1, le=WIDEST)
    h: int = Field(default=0, ge=0, le=0)
    direct: bool = True
    tied: bool = True


class ResidualSettings(NplmSettings):
    base: str = "kn:n=5"
    trust: float = Field(default=0.5, gt=0, le=1)  # the weight of the base's log-probabilities
    folds: int = Field(default=10, ge=2, le=100)
    softmax: Literal["sampled", "exact"] = "sampled"

    @field_validator("base")
    @classmethod
    def _backs_off(cls, base: str) -> str:
        if not re.fullmatch(r"(katz|kn|wb|abs|add)(:[^+@]*)?", base):
            raise ValueError("it must be one smoothed n-gram, such as kn:n=5")
        return base

    def builds_on(self) -> list[str]:
        return [self.base]


class LstmSettings(NeuralSettings):
    m: int = Field(default=200, ge=1, le=WIDEST)
    h: int = Field(default=200, ge=1, le=WIDEST)
    layers: int = Field(default=1, ge=1, le=16)
    tied: bool = True
    dropout: float = Field(default=0.2, ge=0, lt=1)

    def widths(self) -> tuple[int, int, int]:
        weights = 4 * self.h * (self.m + (2 * self.layers - 1) * self.h) + self.h * self.m
        return weights, self.m + 8 * self.layers * self.h, self.m if self.tied else self.h

    def _usual_rate(self) -> float:
        return 1.2e-2

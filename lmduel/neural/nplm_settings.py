"""The keys of the NPLM and its variants."""

import re
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from lmduel.model import HIGHEST_ORDER
from lmduel.neural.settings import WIDEST, NeuralSettings


class NplmSettings(NeuralSettings):
    n: int = Field(default=5, ge=2, le=HIGHEST_ORDER)
    h: int = Field(default=100, ge=0, le=WIDEST)
    direct: bool = False
    activation: Literal["tanh", "gelu"] = "tanh"
    blocks: int = Field(default=0, ge=0, le=64)
    summaries: int = Field(default=0, ge=0, le=8)  # decaying averages of the longer history
    clip: float = Field(default=0, ge=0)
    autocast: bool = False  # nearly all the work is in the output layer

    usual_steps: ClassVar[int] = 6000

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

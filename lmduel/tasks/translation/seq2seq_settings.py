"""The keys of an encoder-decoder."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from lmduel._util.memory import require_memory
from lmduel.neural.settings import WIDEST, Recipe, TrainingSettings


class Seq2SeqSettings(TrainingSettings):
    m: int = Field(default=192, ge=2, le=WIDEST)  # the embeddings' width
    h: int = Field(default=256, ge=2, le=WIDEST)
    layers: int = Field(default=1, ge=1, le=16)  # of the encoder, and of the decoder
    reverse: bool = True  # whether the source is read from its end
    attention: bool = False
    heads: int = Field(default=4, ge=1)
    dropout: float = Field(default=0.12, ge=0, lt=1)
    smoothing: float = Field(default=0.1, ge=0, lt=1)  # of the labels
    negatives: int = Field(default=640, ge=1)
    min_count: int = Field(default=2, ge=1)
    beam: int = Field(default=5, ge=1, le=1000)
    recipe: Recipe = "adam"  # Muon costs more here, for the same result

    usual_rate: ClassVar[float] = 3e-3
    usual_steps: ClassVar[int] = 3900
    most_decay: ClassVar[float] = 0.8

    @model_validator(mode="after")
    def _can_be_built(self) -> Self:
        if self.attention and (self.h % 2 or self.h % self.heads):
            raise ValueError(f"with attention, h must be even and a multiple of heads={self.heads}")
        return self

    def builds_on(self) -> list[str]:
        return ["word-by-word"]

    def require_room(self, words: int, tokens: int) -> None:
        weights = words * self.m + 8 * self.h * (self.m + 2 * self.layers * self.h)
        values = (self.m + 16 * self.layers * self.h) * min(self.batch_for(tokens), tokens)
        what = f"an encoder-decoder of {weights:,} weights"
        require_memory(24 * weights + 16 * values, what, "lower m, h, layers or batch")

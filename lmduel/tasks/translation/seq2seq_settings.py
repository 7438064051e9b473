from pydantic import Field

from lmduel.neural.settings import WIDEST, TrainingSettings


class Seq2SeqSettings(TrainingSettings):
    m: int = Field(default=256, ge=1, le=WIDEST)
    h: int = Field(default=256, ge=2, le=WIDEST)
    layers: int = Field(default=1, ge=1, le=16)
    reverse: bool = True
    attention: bool = False
    heads: int = 1
    dropout: float = Field(default=0.2, ge=0, lt=1)
    smoothing: float = Field(default=0.1, ge=0, lt=1)
    negatives: int = Field(default=640, ge=1)
    min_count: int = Field(default=2, ge=1)
    beam: int = Field(default=5, ge=1, le=1000)
    x: str = ""

    def builds_on(self) -> list[str]:
        return ["word-by-word"]

    def bytes_to_train(self, words: int) -> int:
        weights = words * self.m + 16 * self.layers * self.h * (self.m + self.h)
        return 24 * weights + 256 * self.layers * self.h * (self.batch or 1024)

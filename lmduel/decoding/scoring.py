"""A text under one model: in total, by line and by token."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.frames import DataFrame, frame
from lmduel.corpora.tokens import UNK, Tokens
from lmduel.evaluation import log10_total, perplexity
from lmduel.model import Model


@dataclass(frozen=True, repr=False)
class Score:
    """A figure is None where it does not exist, as when the model has no probability for <unk>."""

    text: Tokens
    words: Ids  # of each event, in `text.words`
    events: Ids
    closed_log_probs: Floats  # with `<unk>` as a word, for the classical perplexity
    log_probs: Floats
    starts: Array  # of each line's events, then their number

    @staticmethod
    def of(model: Model, text: Tokens, lines_alone: bool) -> "Score":
        events, starts = model.vocabulary.events(text), np.r_[0, text.sentence_ends()]
        if model.vocabulary.eos < 0:
            starts -= np.arange(len(starts))
        if lines_alone and len(events):
            log_probs = model.log_probs_alone(events, starts)
        else:
            log_probs = model.log_probs(events)
        return Score(text, model.vocabulary.scored(text), events, log_probs, log_probs, starts)

    def charged(self, log_share: float, sparing: tuple[str, ...] = ()) -> "Score":
        """With each unknown word given this share of `<unk>`, unless it is one of `sparing`."""
        places = np.flatnonzero(self.events == UNK)
        spared = [self.text.words.index(word) for word in sparing if word in self.text.words]
        log_probs = np.array(self.closed_log_probs, float)
        log_probs[places[~np.isin(self.words[places], spared)]] += log_share
        return replace(self, log_probs=log_probs)

    @property
    def tokens(self) -> int:
        return len(self.events)

    @property
    def oov(self) -> int:
        return int(np.count_nonzero(self.events == UNK))

    @property
    def perplexity(self) -> float | None:
        return _finite(perplexity(self.closed_log_probs))

    @property
    def perplexity_in_vocab(self) -> float | None:
        known = self.log_probs[self.events != UNK]
        return _finite(perplexity(known)) if len(known) else None

    @property
    def log10_prob(self) -> float | None:
        return _finite(log10_total(self.log_probs))

    def totals(self) -> dict[str, Any]:
        keys = "perplexity", "perplexity_in_vocab", "tokens", "oov", "log10_prob"
        return {key: getattr(self, key) for key in keys}

    def line_columns(self) -> dict[str, Array]:
        lengths = np.diff(self.starts)
        line = np.repeat(np.arange(len(lengths)), lengths)
        totals = np.bincount(line, self.log_probs, len(lengths))
        with np.errstate(over="ignore", invalid="ignore"):
            perplexities = np.exp(-totals / lengths)
        return {
            "line": self.text.lines,
            "tokens": lengths,
            "oov": np.bincount(line[self.events == UNK], minlength=len(lengths)),
            "log10_prob": totals / math.log(10),
            "perplexity": perplexities,
        }

    def token_columns(self) -> dict[str, Array]:
        return {
            "line": np.repeat(self.text.lines, np.diff(self.starts)),
            "token": np.array(self.text.words, object)[self.words],
            "oov": self.events == UNK,
            "log10_prob": self.log_probs / math.log(10),
        }

    def by_line(self) -> DataFrame:
        return frame(self.line_columns())

    def by_token(self) -> DataFrame:
        return frame(self.token_columns())

    def __repr__(self) -> str:
        return f"Score({', '.join(f'{key}={value}' for key, value in self.totals().items())})"


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None

"""A text under one model: in total, by line and by token."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel._util.frames import DataFrame, frame
from lmduel._util.html_table import html_table
from lmduel.corpora.tokens import EOS, UNK, Tokens
from lmduel.evaluation import log10_total, perplexity, perplexity_of_total
from lmduel.model import NO_WORDS, Model

_TOTALS = "perplexity", "perplexity_in_vocab", "tokens", "oov", "log10_prob"
Context = Literal["text", "line", "fragment"]
"""What each event follows: all the text before it, its line, or its line without `<s>`."""


@dataclass(frozen=True, repr=False)
class Score:
    """A figure is None where it does not exist, as when the model has no probability for <unk>."""

    text: Tokens
    words: Ids  # of each event, in `text.words`
    events: Ids
    closed_log_probs: Floats  # with `<unk>` as a word, for the classical perplexity
    log_probs: Floats
    starts: Array  # of the events of each part (a line or a document), then their number
    has_documents: bool | None = None  # for a batch: whether its whole text has several

    @staticmethod
    def of(model: Model, text: Tokens, context: Context, before: Ids = NO_WORDS) -> "Score":
        """`before` is the end of the text that came earlier."""
        return Score._of_parts(model, text, np.arange(len(text.lines) + 1), context, before)

    @staticmethod
    def of_documents(model: Model, text: Tokens, count: int, context: Context) -> "Score":
        """Each of so many documents on its own, empty ones too."""
        first_lines = np.searchsorted(text.documents, np.arange(count + 1))
        return Score._of_parts(model, text, first_lines, context, NO_WORDS)

    @staticmethod
    def _of_parts(
        model: Model, text: Tokens, first_lines: Array, context: Context, before: Ids
    ) -> "Score":
        words, starts = text.ids, np.r_[0, text.sentence_ends()][first_lines]
        if model.vocabulary.eos < 0:
            words, starts = words[words != EOS], starts - first_lines
        elif context == "fragment":
            ends = np.unique(starts)[1:]
            words, starts = np.delete(words, ends - 1), starts - ends.searchsorted(starts, "right")
        events = model.vocabulary.match(text.words).take(words)
        if not len(events):
            log_probs = np.empty(0)
        elif context == "text":
            log_probs = model.log_probs(np.concatenate([before, events]))[len(before) :]
        else:
            score = model.log_probs_alone if context == "line" else model.log_probs_of_fragments
            log_probs = score(events, starts[np.diff(starts, prepend=-1) > 0])
        return Score(text, words, events, log_probs, log_probs, starts)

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
        return {key: getattr(self, key) for key in _TOTALS}

    def totals_of_parts(self) -> list[dict[str, Any]]:
        """What `totals` would give for each, but to be ranked by: so `<unk>` is never a word."""
        is_unknown = self.events == UNK
        known = np.where(is_unknown, 0, self.log_probs)
        terms = self.log_probs, known, is_unknown, self.log_probs
        return _figures(np.diff(self.starts), *map(self.sums_of_parts, terms))

    def sums(self) -> Floats:
        """All that the totals of a longer text need of it."""
        known = np.sum(self.log_probs, where=self.events != UNK, dtype=float)
        closed, charged = (
            np.sum(one, dtype=float) for one in (self.closed_log_probs, self.log_probs)
        )
        return np.array([self.tokens, closed, known, self.oov, charged])

    def sums_of_parts(self, values: Array) -> Array:
        lengths = np.diff(self.starts)
        return np.bincount(np.repeat(np.arange(len(lengths)), lengths), values, len(lengths))

    def line_columns(self) -> dict[str, Array]:
        lengths, totals = np.diff(self.starts), self.sums_of_parts(self.log_probs)
        columns = {
            "line": self.text.lines,
            "tokens": lengths,
            "oov": self.sums_of_parts(self.events == UNK).astype(int),
            "log10_prob": totals / math.log(10),
            "perplexity": perplexity_of_total(totals, lengths),
        }
        return columns | self._documents(1)

    def token_columns(self) -> dict[str, Array]:
        columns = {
            "line": np.repeat(self.text.lines, np.diff(self.starts)),
            "token": np.array(self.text.words, object)[self.words],
            "oov": self.events == UNK,
            "log10_prob": self.log_probs / math.log(10),
        }
        return columns | self._documents(np.diff(self.starts))

    def _documents(self, repeats: Array | int) -> dict[str, Array]:
        """Lines are counted anew in each record or file, so where there are several, say which."""
        documents = self.text.documents
        are_several = documents.any() if self.has_documents is None else self.has_documents
        return {"document": np.repeat(documents + 1, repeats)} if are_several else {}

    def by_line(self) -> DataFrame:
        return frame(self.line_columns())

    def by_token(self) -> DataFrame:
        return frame(self.token_columns())

    def __repr__(self) -> str:
        return f"Score({', '.join(f'{key}={value}' for key, value in self.totals().items())})"

    def _repr_html_(self) -> str:
        figures = {key: value for key, value in self.totals().items() if value is not None}
        return html_table(
            {k: f"{v:,}" if isinstance(v, int) else f"{v:,.2f}" for k, v in figures.items()}
        )


def totals_of(batches: Iterable[Score]) -> dict[str, Any]:
    return _figures(*sum((batch.sums() for batch in batches), np.zeros(5))[:, None])[0]


def _figures(
    tokens: Array, closed: Floats, known: Floats, oov: Array, charged: Floats
) -> list[dict[str, Any]]:
    """For each of some texts, from its sums."""
    columns = [
        perplexity_of_total(closed, tokens),
        perplexity_of_total(known, tokens - oov),
        tokens.astype(int),
        oov.astype(int),
        charged / math.log(10),
    ]
    rows = zip(*(map(_finite, column.tolist()) for column in columns), strict=True)
    return [dict(zip(_TOTALS, row, strict=True)) for row in rows]


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None

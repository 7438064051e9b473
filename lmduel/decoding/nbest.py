"""Reorder n-best lists. Each hypothesis is scored on its own."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.frames import Records
from lmduel.baselines.arpa.kenlm_binary import KenlmBinary
from lmduel.baselines.arpa.unknown import lacks_unknown, with_unknown_as_rarest_word
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.documents import Document
from lmduel.corpora.sources import Source
from lmduel.decoding.casing import in_likeliest_case
from lmduel.decoding.nbest_formats import read_hypotheses, spoken_words
from lmduel.decoding.scoring import Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.model import Model


@dataclass(frozen=True)
class Lists:
    """Hypotheses, list by list."""

    ids: list[str]
    starts: Array  # of each list, and then their end
    texts: list[str]
    scores: Floats  # that they came with; higher is better
    notes: list[str]

    @staticmethod
    def read(source: Source, encoding: str, verbatim: bool) -> "Lists":
        hypotheses, notes = read_hypotheses(source, encoding, verbatim)
        by_id: dict[str, Records] = {}
        for one in hypotheses:
            by_id.setdefault(one["id"], []).append(one)
        ordered = [one for some in by_id.values() for one in some]
        starts = np.cumsum([0, *map(len, by_id.values())])
        texts, scores = ([one[key] for one in ordered] for key in ("text", "score"))
        return Lists(list(by_id), starts, texts, np.array(scores, float), notes)

    @cached_property
    def lengths(self) -> Floats:
        return np.array([len(spoken_words(text)) for text in self.texts], float)


@dataclass(frozen=True)
class Weights:
    """total = `score` x the existing score + `model` x log10 p - `word_penalty` x words."""

    score: float = 1
    model: float = 1
    word_penalty: float = 0

    def __post_init__(self) -> None:
        names = "--weight", "--model-weight", "--word-penalty"
        for name, value in zip(names, (self.score, self.model, self.word_penalty), strict=True):
            if not math.isfinite(value):
                raise InputError(f"{name} {value} must be a number")

    def totals(self, lists: Lists, log10_probs: Floats) -> Floats:
        totals = weighted(lists.scores, self.score) + weighted(log10_probs, self.model)
        return totals - self.word_penalty * lists.lengths if self.word_penalty else totals


def weighted(scores: Floats, weight: float) -> Floats:
    """A hypothesis that was ruled out stays so, unless those scores do not count."""
    if not weight:
        return np.zeros(len(scores))
    return np.where(scores == -math.inf, scores, weight * scores)


def log10_probs_of(model: Model, lists: Lists) -> tuple[Floats, list[str]]:
    """Of each hypothesis; and notes."""
    notes, log_share = [], log_share_of_one_word(model)
    lacks = False
    if isinstance(model, BackoffModel) and (lacks := lacks_unknown(model)):
        model = with_unknown_as_rarest_word(model)
    elif isinstance(model, KenlmBinary) and (lacks := model.lacks_unknown):
        model = model.with_unknown_as_rarest_word()
    score = partial(_scored, model, log_share)
    texts, style = in_likeliest_case(
        model, lists.texts, lambda some: score(some).line_columns()["log10_prob"]
    )
    if style:
        notes.append(f"the hypotheses are in capitals, and the model was shown them {style}")
    places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
    found = score(list(places))
    if lacks and found.oov:
        notes.append(
            f"the model has no <unk>, so each of the {found.oov:,} unknown words costs what its "
            "rarest word does"
        )
    return found.line_columns()["log10_prob"][[places[text] for text in texts]], notes


def _scored(model: Model, log_share: float, texts: list[str]) -> Score:
    reader = model.vocabulary.line_reader
    lines = Document.of_record("the hypotheses", "".join(f"{text}\n" for text in texts))
    return Score.of(model, reader.read_documents([lines]), "line").charged(log_share)


def ranked(lists: Lists, log10_probs: Floats, weights: Weights) -> Records:
    totals = weights.totals(lists, log10_probs)
    owners = np.repeat(np.arange(len(lists.ids)), np.diff(lists.starts))
    columns = {
        "id": [lists.ids[owner] for owner in owners.tolist()],
        "text": lists.texts,
        "score": lists.scores.tolist(),
        "log10_prob": log10_probs.tolist(),
        "total": totals.tolist(),
    }
    order = np.lexsort((-totals, owners)).tolist()
    return [{key: values[at] for key, values in columns.items()} for at in order]

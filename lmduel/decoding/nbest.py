"""Reorder n-best lists. Each hypothesis is scored on its own."""

import math
from dataclasses import replace

from lmduel._util.frames import Records
from lmduel.baselines.arpa.unknown import lacks_unknown, with_unknown_as_rarest_word
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.documents import Document
from lmduel.corpora.sources import Source, name_of
from lmduel.decoding.nbest_formats import read_hypotheses
from lmduel.decoding.scoring import Score
from lmduel.decoding.unknown import log_share_of_one_word
from lmduel.errors import InputError
from lmduel.model import Model


def rescore(
    model: Model, source: Source, weight: float, encoding: str
) -> tuple[Records, list[str]]:
    """Each list by log10 p + weight x the score that the hypothesis came with; and notes."""
    if not math.isfinite(weight):
        raise InputError(f"--weight {weight} must be a number")
    records, notes = read_hypotheses(source, encoding, model.vocabulary.tokenizer.is_verbatim)
    lines = "".join(record["text"] + "\n" for record in records)
    tokenizer = replace(model.vocabulary.reader, sentences="every-line")
    text = tokenizer.read_documents([Document.of_record(name_of(source), lines)])
    score = Score.of(model, text, lines_alone=True)
    if score.oov and isinstance(model, BackoffModel) and lacks_unknown(model):
        score = Score.of(with_unknown_as_rarest_word(model), text, lines_alone=True)
        notes.append(
            f"the model has no <unk>, so each of the {score.oov:,} unknown words costs what its "
            "rarest word does"
        )
    elif score.oov:
        score = score.charged(log_share_of_one_word(model))
    lists = {name: place for place, name in enumerate(dict.fromkeys(r["id"] for r in records))}
    for record, value in zip(records, score.line_columns()["log10_prob"].tolist(), strict=True):
        record |= {"log10_prob": value, "total": value + _weighted(record["score"], weight)}
    return sorted(records, key=lambda record: (lists[record["id"]], -record["total"])), notes


def _weighted(score: float, weight: float) -> float:
    """A hypothesis that the decoder ruled out stays so, unless its scores do not count."""
    if not weight:
        return 0.0
    return score if score == -math.inf else weight * score

"""Many small texts under one model. Each starts from nothing, and each gets one result."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from lmduel.corpora.documents import Document
from lmduel.corpora.tables import Record
from lmduel.decoding.scorer import Scorer
from lmduel.decoding.scoring import Context, Score

_BATCH_CHARACTERS, _BATCH_RECORDS = 1 << 21, 1 << 14
Figures = dict[str, Any]


def score_records(
    scorer: Scorer, records: Iterable[Record], context: Context, against: Scorer | None
) -> Iterator[Figures]:
    """A record that cannot be read has an `error`."""
    number = 0
    for batch in _batches(records):
        found = _totals(scorer, batch, context)
        if against:
            found = list(map(_compared, batch, found, _totals(against, batch, context)))
        for record, totals in zip(batch, found, strict=True):
            number += 1
            if record.problem:
                totals = dict.fromkeys(totals) | {"error": record.problem}
            yield {"record": number, "id": record.id} | totals


def _totals(scorer: Scorer, batch: list[Record], context: Context) -> list[Figures]:
    texts = [Document.of_record("a record", record.text) for record in batch]
    tokens = scorer.vocabulary.reader.read_apart(texts)
    score = Score.of_documents(scorer.model, tokens, len(batch), context)
    return scorer.charged(score).totals_of_parts()


def _compared(record: Record, ours: Figures, theirs: Figures) -> Figures:
    """Moore and Lewis's difference of cross-entropies; by the byte, so that tokens may differ."""
    difference = None
    if ours["tokens"] and None not in (ours["log10_prob"], theirs["log10_prob"]):
        size = len(record.text.removesuffix("\n").encode(errors="replace")) + 1
        difference = (theirs["log10_prob"] - ours["log10_prob"]) * math.log2(10) / size
    others = {f"against_{key}": theirs[key] for key in ("perplexity", "log10_prob")}
    return ours | others | {"difference": difference}


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch, size = [], 0
    for record in records:
        batch.append(record)
        size += len(record.text)
        if size >= _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch

"""Many small texts under one model. Each starts from nothing, and each gets one result."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lmduel.corpora.documents import Document
from lmduel.corpora.tables import Record
from lmduel.decoding.scoring import Score
from lmduel.model import Model

_BATCH_CHARACTERS, _BATCH_RECORDS = 1 << 21, 1 << 15


def score_records(
    model: Model, records: Iterable[Record], charge: Callable[[Score], Score]
) -> Iterator[dict[str, Any]]:
    """`charge` sets what unknown words cost. A record that cannot be read has an `error`."""
    number = 0
    for batch in _batches(records):
        texts = [Document.of_record("a record", record.text) for record in batch]
        score = charge(
            Score.of_documents(model, model.vocabulary.reader.read_apart(texts), len(batch))
        )
        for record, totals in zip(batch, score.totals_of_parts(), strict=True):
            number += 1
            if record.problem:
                totals = dict.fromkeys(totals) | {"error": record.problem}
            yield {"record": number, "id": record.id} | totals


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

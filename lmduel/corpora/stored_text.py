"""A training text that waits on disk, so that only its different words take memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from lmduel._util import progress
from lmduel._util.scratch import DiskArray, Pages
from lmduel._util.workspace import Computed, Readable
from lmduel.corpora.tokens import EOS, MARKERS, Tokens
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import WordCounts
from lmduel.corpora.wordtable import WordTable


@dataclass(frozen=True)
class StoredText:
    ids: DiskArray
    counted: WordCounts

    @staticmethod
    def of(batches: Iterable[Tokens], has_sentences: bool) -> "StoredText":
        table, ids = WordTable(MARKERS), DiskArray(Pages(), np.int32)
        for batch in batches:
            numbers = table.scan(" ".join(batch.words).encode(errors="replace"))
            ids.append(numbers.take(batch.ids if has_sentences else batch.ids[batch.ids != EOS]))
            progress.report(f"reading: {len(ids):,} tokens")
        return StoredText(ids, WordCounts.of(table.words(), ids))

    def events(self, vocabulary: Vocabulary) -> Readable:
        return Computed(vocabulary.match(self.counted.words).take, self.ids)

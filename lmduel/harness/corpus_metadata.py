"""What a run records of its corpus."""

from typing import Any

import numpy as np

from lmduel.corpora.corpus import Corpus
from lmduel.corpora.tokens import UNK
from lmduel.corpora.word_counts import count_words
from lmduel.harness.leaks import corpus_leaks
from lmduel.harness.results import CorpusMetadata


def corpus_metadata(corpus: Corpus, options: dict[str, Any]) -> CorpusMetadata:
    counts = count_words(corpus.train, len(corpus.vocabulary))
    measures = {split: corpus.texts[split].measure for split in ("valid", "test")}
    leaks, repeated = corpus_leaks(corpus)
    return CorpusMetadata(
        name=corpus.name,
        options=options,
        signature=corpus.signature,
        text_signature=corpus.text_signature,
        train_hash=corpus.train_hash,
        train_text_hash=corpus.view.train_text_hash,
        vocabulary=len(corpus.vocabulary),
        never_seen_words=int(np.count_nonzero(counts[UNK + 1 :] == 0)),
        tokens={split: len(ids) for split, ids in corpus.splits.items()},
        bytes={split: measure.size for split, measure in measures.items()},
        words={split: measure.words for split, measure in measures.items()},
        unknown_rate=corpus.unknown_rate,
        overlap=next(one.lines for one in leaks if (one.split, one.source) == ("test", "train")),
        leaks=leaks,
        repeated=repeated,
        other_tests={name: corpus.view.unknown_rate(f"test {name}") for name in corpus.other_tests},
    )

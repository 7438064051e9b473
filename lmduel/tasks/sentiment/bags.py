"""A text as the set of its words and of its pairs of neighbouring words."""

import io
from collections import Counter
from collections.abc import Iterable
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import regex
from scipy.sparse import csr_array
from sklearn.datasets import load_svmlight_file

from lmduel._util.arrays import Array
from lmduel.corpora.characters import composed
from lmduel.corpora.names import SPACE
from lmduel.corpora.pieces import WORD
from lmduel.corpora.sources import open_bytes
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import EOS
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.tasks.sentiment.classifier import Records

_NUMBERED = "feature:"  # no word has a colon
_RESERVED = EOS + 1  # the first columns are the vocabulary's markers, and stay empty
_FIND = regex.compile(WORD).findall
_SPEAKS = regex.compile(r"[\p{L}\p{N}\p{So}!?]").match  # other marks say nothing of sentiment


def words_of(text: str) -> list[str]:
    pieces = (piece.lstrip() for piece in _FIND(composed(text).casefold()))
    return list(filter(_SPEAKS, pieces))


def _terms(words: list[str]) -> set[str]:
    return {*words, *map(SPACE.join, pairwise(words))}


def learn_terms(texts: Iterable[list[str]], size: int) -> Vocabulary:
    """Those that the most texts have."""
    counts = Counter(chain.from_iterable(map(_terms, texts)))
    return Vocabulary.of(sorted(counts, key=lambda term: (-counts[term], term))[:size], Tokenizer())


def bags(texts: Iterable[list[str]], vocabulary: Vocabulary) -> Records:
    index = vocabulary.index
    rows = [sorted(index[term] for term in _terms(words) if term in index) for words in texts]
    columns = np.fromiter(chain.from_iterable(rows), np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns), np.float32), columns, starts), (len(rows), len(index)))


def numbered_terms(size: int) -> Vocabulary:
    """For records that come as counts, without their words."""
    return Vocabulary.of((f"{_NUMBERED}{number}" for number in range(size)), Tokenizer())


def reads_text(vocabulary: Vocabulary) -> bool:
    return not vocabulary.words[-1].startswith(_NUMBERED)


def read_counts(path: Path, vocabulary: Vocabulary) -> tuple[Records, Array]:
    """The records and the labels of a file in SVMlight's format."""
    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        counts, labels = load_svmlight_file(
            content, n_features=len(vocabulary) - _RESERVED, zero_based=True
        )
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} is not in SVMlight's format: {error}") from None
    present = (counts > 0).astype(np.float32)
    layout = (present.indices + _RESERVED).astype(np.int32), present.indptr.astype(np.int32)
    return csr_array((present.data, *layout), (len(labels), len(vocabulary))), labels

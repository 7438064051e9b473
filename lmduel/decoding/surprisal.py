"""The surprisal of each word, from a model whose tokens may be parts of words.

Where a token holds the space before its word, a word is only known to have ended when the next
token begins with a space. With B that event (Pimentel and Meister 2024; Oh and Schuler 2024),

    p(word | h) = p(its tokens | h) P(B | h, word) / P(B | h)
"""

import math
from itertools import pairwise

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel.corpora.lossless import KEPT
from lmduel.corpora.names import SPACE
from lmduel.corpora.tokens import EOS, UNK
from lmduel.decoding.scoring import Score
from lmduel.errors import InputError
from lmduel.model import Model
from lmduel.neural.pretrained.model import Pretrained

_BYTE_LEVEL_SPACE = "Ġ"


def word_columns(model: Model, score: Score, lines_alone: bool) -> dict[str, Array]:
    """In bits. A word is what stands between spaces, and the end of a line is none."""
    tokenizer, names = model.vocabulary.tokenizer, score.text.words
    are_words = tokenizer.gives_words
    has_space = _have_space(names, tokenizer.kind)[score.words]
    begins = has_space | are_words | (score.words == EOS)
    begins[score.starts[score.starts < len(begins)]] = True
    edges = np.r_[np.flatnonzero(begins), len(begins)]
    is_word = score.words[edges[:-1]] != EOS
    firsts, ends = edges[:-1][is_word], edges[1:][is_word]
    if not is_word.any():
        raise InputError("the text has no words")

    plain = np.add.reduceat(score.log_probs, edges[:-1])[is_word]
    corrected = plain.copy()
    if not are_words:
        parts = score.starts if lines_alone else score.starts[[0, -1]]
        corrected += _corrections(model, score, parts, firsts, ends, has_space[firsts])
    tokens = [[names[k] for k in score.words[a:b]] for a, b in zip(firsts, ends, strict=True)]
    by_token = score.token_columns()
    columns = {
        "line": by_token["line"][firsts],
        "word": np.array([word.strip(" ") for word in tokenizer.join(tokens)], object),
        "tokens": ends - firsts,
        "surprisal": -corrected / math.log(2),
        "uncorrected": -plain / math.log(2),
    }
    if "document" in by_token:
        columns["document"] = by_token["document"][firsts]
    return columns


def _corrections(
    model: Model, score: Score, parts: Array, firsts: Array, ends: Array, has_space: Array
) -> Floats:
    """A word without a space before it, as at the start of a line, was not chosen among B."""
    boundaries, corrections = _boundaries(model), np.zeros(len(firsts))
    for low, high in pairwise(parts.tolist()):
        words = slice(*firsts.searchsorted([low, high]))
        places = np.union1d(firsts[words], ends[words])
        found = model.distributions(score.events[low:high], places - low)
        log_boundary = np.log([np.asarray(probs)[boundaries].sum() for probs in found])
        before, after = (log_boundary[places.searchsorted(at[words])] for at in (firsts, ends))
        corrections[words] = after - np.where(has_space[words], before, 0)
    return corrections


def _boundaries(model: Model) -> Array:
    """The words of the vocabulary that make up B."""
    vocabulary = model.vocabulary
    is_boundary = _have_space(vocabulary.words, vocabulary.tokenizer.kind)
    if not is_boundary.any():
        raise InputError("word surprisals need tokens that hold the space before a word")
    is_boundary[UNK] = vocabulary.tokenizer.kind == "words"
    # A model that learned from these lines expects no space after a line's last word. To a
    # pretrained one a newline is one more character, which the published correction leaves out.
    if vocabulary.eos >= 0:
        is_boundary[EOS] = not any(isinstance(one, Pretrained) for one in model.walk())
    return np.flatnonzero(is_boundary)


def _have_space(names: list[str], kind: str) -> Array:
    signs = (SPACE, KEPT + SPACE, _BYTE_LEVEL_SPACE) if kind == "subwords" else (SPACE,)
    return np.array([name.startswith(signs) for name in names])

"""Recognisers write in capitals. A model is shown each hypothesis as its own text would have it."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property, partial

import numpy as np

from lmduel._util.arrays import Floats
from lmduel.corpora.tokens import UNK
from lmduel.decoding.nbest_formats import spoken_words
from lmduel.model import Model

Style = Callable[[str], str]
_SAMPLE, _LOOKED_AT = 40, 1000  # hypotheses: to choose a style, and to tell their case
_LONE_I = re.compile(r"(?<!\S)i(?![^\s'’])")


def are_in_capitals(texts: list[str]) -> bool:
    """Nearly all their words, apart from such marks as `<unk>` and `[noise]`."""
    words = " ".join(texts[:: len(texts) // _LOOKED_AT + 1]).split()
    cased = [word for word in words if word.lower() != word.upper() and word[0] not in "<[{"]
    return sum(map(str.isupper, cased)) > 0.9 * len(cased)


def in_likeliest_case(
    model: Model, texts: list[str], log_probs: Callable[[list[str]], Floats]
) -> tuple[list[str], str | None]:
    """The texts in the style under which a sample of them is likeliest, and its name if new."""
    if not are_in_capitals(texts) or model.vocabulary.tokenizer.is_verbatim:
        return texts, None
    texts = [" ".join(spoken_words(text)) for text in texts]
    sample = texts[:: len(texts) // _SAMPLE + 1]
    styles = _styles(_Names(model, " ".join(texts)))
    found = log_probs([style(text) for style in styles.values() for text in sample])
    name = list(styles)[found.reshape(len(styles), -1).sum(axis=1).argmax()]
    return list(map(styles[name], texts)), name or None


def _styles(names: "_Names") -> dict[str, Style]:
    """Of equals the first is taken."""
    cased = partial(_in_sentence_case, names)
    return {
        "": str,
        "in lower case": str.lower,
        "in sentence case": cased,
        "in sentence case, with a full stop": lambda text: text and f"{cased(text)}.",
        "in lower case, with a full stop apart": lambda text: text and f"{text.lower()} .",
        "in sentence case, with a full stop apart": lambda text: text and f"{cased(text)} .",
    }


def _in_sentence_case(names: "_Names", text: str) -> str:
    text = _LONE_I.sub("I", " ".join(names.spelt.get(word, word) for word in text.lower().split()))
    return text[:1].upper() + text[1:]


class _Names:
    """The words that a model knows better with a capital."""

    def __init__(self, model: Model, text: str) -> None:
        self.model, self.words = model, list(dict.fromkeys(text.lower().split()))

    @cached_property
    def spelt(self) -> dict[str, str]:
        capitals = [word.capitalize() for word in self.words]
        costs = zip(self.words, self._costs(self.words), self._costs(capitals), strict=True)
        return {word: word.capitalize() for word, lower, capital in costs if capital < lower}

    def _costs(self, words: Iterable[str]) -> list[tuple[float, ...]]:
        """Known before unknown, in fewer tokens before more, and then likelier as a word."""
        model, vocabulary = self.model, self.model.vocabulary
        reader = vocabulary.line_reader
        # After another word, since a piece may hold the space before it.
        tokens = reader.read([f"a {word}" for word in words], by_line=True)
        ids, starts = vocabulary.match(tokens.words)[tokens.ids], np.r_[0, tokens.sentence_ends()]
        rarity = np.zeros(len(vocabulary))
        if reader.gives_words:
            rarity = -np.asarray(model.distribution_at(model.decoder_start(bos=False)))
        unknown, rare = (np.add.reduceat(one, starts[:-1]) for one in (ids == UNK, rarity[ids]))
        return list(zip(unknown.tolist(), np.diff(starts).tolist(), rare.tolist(), strict=True))

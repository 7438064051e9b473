"""Class-based n-grams (Brown et al., 1992): p(w | h) = p(w | class) p(class | classes of h)."""

import math
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from lmduel._util.arrays import Floats, Ids
from lmduel._util.memory import require_memory
from lmduel.baselines.classes.exchange import Exchange
from lmduel.baselines.classes.files import read_classes
from lmduel.baselines.kneser_ney import KneserNey
from lmduel.baselines.ngrams.budget import require_room_to_count
from lmduel.baselines.ngrams.smoother import SmootherSettings
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.corpora.word_counts import count_words
from lmduel.errors import InputError
from lmduel.model import HIGHEST_ORDER, Model, Settings, State, Training, spec_text


class ClusterSettings(Settings):
    c: PositiveInt | Literal["auto"] = "auto"
    sweeps: int | None = Field(default=None, ge=1)
    classes: Path | None = None  # a file of `word class` lines, instead of clustering

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.classes and (self.c != "auto" or self.sweeps):
            raise ValueError("a file of classes fixes them; leave out c and sweeps")
        return self

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        if self.classes:
            read_classes(self.classes, vocabulary)
        elif self.c != "auto":
            if self.c > len(vocabulary):
                raise InputError(
                    f"c={self.c} is more than the {len(vocabulary):,} words of the vocabulary; "
                    "lower it or use c=auto"
                )
            require_memory(80 * self.c**2 + 40 * len(train), f"c={self.c}", "use fewer classes")


class ClassSettings(ClusterSettings):
    n: int = Field(default=3, ge=1, le=HIGHEST_ORDER)

    def builds_on(self) -> list[str]:
        return [spec_text("clusters", self.model_dump(mode="json", exclude={"n"}))]

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        require_room_to_count(train, vocabulary.eos, self.n, SmootherSettings.bytes_per_ngram)


class ClassModel(Model):
    """Kneser-Ney over classes. `<unk>` is in class 0, and `</s>` is class 1 by itself."""

    settings: ClassSettings

    def fit(self, data: Training) -> None:
        assert isinstance(data.parts[0], Clusters)
        self._fit_over(data.parts[0].classes, data.train, self.settings.n)

    def _fit_over(self, classes: Ids, train: Ids, order: int) -> None:
        counts = count_words(train, len(self.vocabulary)).astype(np.float64)
        if (unseen := counts == 0).any():
            counts[unseen] = max(int(np.sum(counts == 1)), 1) / np.count_nonzero(unseen)
        self.classes, self.share = classes, counts / np.bincount(classes, counts)[classes]
        self.sequence = self._over_classes(order)
        self.sequence.noted_from = 2  # no class is rare, so order 1 always falls back, harmlessly
        self.sequence.fit(Training(classes[train], train[:0]))
        self.notes += self.sequence.notes
        self.details["c"] = len(self.sequence.vocabulary) - (self.vocabulary.eos >= 0)

    def _over_classes(self, order: int) -> KneserNey:
        names = [str(number) for number in range(self.classes.max() + 1)]
        tokenizer = Tokenizer(sentences=self.vocabulary.tokenizer.sentences)
        return KneserNey(Vocabulary(names, tokenizer), SmootherSettings(n=order))

    def log_probs(self, ids: Ids) -> Floats:
        return self.sequence.log_probs(self.classes[ids]) + np.log(self.share)[ids]

    def distribution(self, history: Ids) -> Floats:
        recent = self.classes[history[-self.sequence.trie.order :]]
        return self.sequence.distribution(recent)[self.classes] * self.share

    def state(self) -> State:
        return self.sequence.state() | {"classes": self.classes, "share": self.share}

    def restore(self, state: State) -> None:
        self.classes, self.share = state["classes"], state["share"]
        self.sequence = self._over_classes(len(state["bounds"]) - 2)
        self.sequence.restore(state)

    def parameters(self) -> int:
        return self.sequence.parameters() + len(self.share)

    def longest_context(self) -> int:
        return self.sequence.longest_context()

    def forgets_at_sentence_end(self) -> bool:
        return True


class Clusters(ClassModel):
    """A clustering, which several rows can share. As a model it is the class bigram."""

    settings: ClusterSettings  # type: ignore[assignment]

    def fit(self, data: Training) -> None:
        if self.settings.classes:
            labels = read_classes(self.settings.classes, self.vocabulary)
        else:
            exchange, wanted = Exchange(data.train, self.vocabulary), self.settings.c
            if wanted == "auto":
                wanted = _suitable_count(len(data.train), len(exchange.words))
            labels = np.full(len(self.vocabulary), -1, np.int32)
            labels[exchange.words] = exchange.cluster(wanted, self.settings.sweeps)
        self._fit_over(_numbered(labels, self.vocabulary.eos), data.train, 2)
        self.notes.clear()


def _suitable_count(tokens: int, words: int) -> int:
    """Few enough classes for their pairs to be seen often; an alphabet needs no classes at all."""
    return max(1, min(round(math.sqrt(tokens) / 4), 500, words))


def _numbered(labels: Ids, eos: int) -> Ids:
    """Classes in order of their first word. Words without one (-1) join that of `<unk>`."""
    labels = np.where(labels < 0, labels[UNK], labels)
    if eos >= 0:
        labels[eos] = -2
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts)).astype(np.int32)[inverse]

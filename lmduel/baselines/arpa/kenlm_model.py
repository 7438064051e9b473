"""KenLM as a contender, and as an independent check of our back-off models."""

import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from lmduel._util.arrays import Floats, Ids
from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, holds_one_words_share
from lmduel.baselines.arpa.writer import write_arpa
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.tokens import UNK
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.model import Model, Settings, Training

ORDERS = range(2, 7)  # what KenLM is built for


def import_kenlm() -> Any:
    try:
        import kenlm
    except ImportError:
        raise InputError("this needs the kenlm extra: pip install kenlm") from None
    return kenlm


class KenlmSettings(Settings):
    path: Path

    def check(self, vocabulary: Vocabulary, train: Ids) -> None:
        KenlmModel(vocabulary, self).open()


class KenlmModel(Model):
    """The corpus's words that the file lacks share its `<unk>` equally with `<unk>`."""

    settings: KenlmSettings

    def _load(self) -> None:
        self.kenlm = import_kenlm()
        config = self.kenlm.Config()
        config.show_progress, config.arpa_complain = False, self.kenlm.ARPALoadComplain.NONE
        try:
            self.file = self.kenlm.Model(str(self.settings.path), config)
        except (OSError, UnicodeError):
            raise InputError(f"KenLM cannot read {self.settings.path}") from None

    def open(self) -> None:
        self._load()
        unknown = np.array([word not in self.file for word in self.vocabulary.words])
        self.log_share = np.where(unknown, -math.log(np.count_nonzero(unknown)), 0.0)
        empty = self.kenlm.State()
        self.file.NullContextWrite(empty)
        unigrams = self._after(empty)
        if holds_one_words_share(np.r_[unigrams[unknown].sum(), unigrams[~unknown]]):
            self.log_share[unknown] -= LOG_ONE_WORDS_SHARE
            unigrams = self._after(empty)
        # Quantising leaves the unigrams exact, so only a longer context shows it.
        sums = np.array([unigrams.sum(), self.distribution(np.empty(0, np.int32)).sum()])
        if np.abs(sums - 1).max() > 1e-4 or unigrams[UNK] < 1e-90:
            raise InputError(
                f"{self.settings.path} is no distribution over the corpus's words (it has others, "
                "lacks <unk> or is quantised); give its ARPA file as arpa:path=FILE instead"
            )
        if missing := np.count_nonzero(unknown) - 1:
            self.notes.append(f"{missing:,} words that it lacks share its <unk>")

    def fit(self, data: Training) -> None:
        self.open()
        self.details["n"] = self.file.order

    def _read(self, ids: Ids) -> tuple[list[float], Any]:
        state, spare, scores = self.kenlm.State(), self.kenlm.State(), []
        self.file.BeginSentenceWrite(state)
        words, eos = self.vocabulary.words, self.vocabulary.eos
        for word in ids.tolist():
            if word == len(words):  # before a fragment
                scores.append(0.0)
                self.file.NullContextWrite(state)
                continue
            scores.append(self.file.BaseScore(state, words[word], spare))
            state, spare = spare, state
            if word == eos:
                self.file.BeginSentenceWrite(state)
        return scores, state

    def _after(self, state: Any) -> Floats:
        spare = self.kenlm.State()
        scores = [self.file.BaseScore(state, word, spare) for word in self.vocabulary.words]
        return np.exp(np.array(scores) * math.log(10) + self.log_share[: len(scores)])

    def log_probs(self, ids: Ids) -> Floats:
        return np.array(self._read(ids)[0]) * math.log(10) + self.log_share[ids]

    def distribution(self, history: Ids) -> Floats:
        return self._after(self._read(history[-self.file.order :])[1])

    def longest_context(self) -> int:
        return self.file.order - 1

    def forgets_at_sentence_end(self) -> bool:
        return True


def difference_from_kenlm(model: BackoffModel, ids: Ids) -> float:
    """The most, in log10, by which KenLM scores an event of the model's ARPA file otherwise."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.arpa")
        write_arpa(model, path)
        theirs = KenlmModel(model.vocabulary, KenlmSettings(path=path))
        theirs.open()
        return float(np.abs(theirs.log_probs(ids) - model.log_probs(ids)).max()) / math.log(10)

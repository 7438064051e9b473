"""A phrase-based system: a phrase table, a reordering model and a Kneser-Ney model, with weights
that are tuned on validation."""

import numpy as np
from pydantic import Field

from lmduel._util import progress
from lmduel._util.arrays import Floats
from lmduel._util.threads import in_threads
from lmduel.baselines.kneser_ney import KneserNey
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.model import NO_WORDS, Settings, State, Training
from lmduel.tasks.system import Conditions
from lmduel.tasks.translation.alignment import align
from lmduel.tasks.translation.phrase_decoder import FEATURES, Nbest, PhraseDecoder
from lmduel.tasks.translation.phrase_table import PhraseTable, build_table
from lmduel.tasks.translation.sentences import Pairs, Sentences
from lmduel.tasks.translation.translator import ParallelTraining, Translator
from lmduel.tasks.translation.tuning import JudgedNbest, cross_fitted, tuned_weights

# Log-probabilities start at 0.3, and these otherwise.
_UNTUNED = {
    "n-gram": 0.6,
    "jumps": -0.3,
    "words": 1.0,
    "phrases": 0.0,
    "rarity": 0.0,
    "copies": -1.0,
}
UNTUNED_WEIGHTS = np.array([_UNTUNED.get(name, 0.3) for name in FEATURES])


class PhraseSettings(Settings):
    n: int = Field(default=5, ge=1, le=10)  # the order of the language model
    length: int = Field(default=6, ge=1, le=20)  # of the longest phrase
    options: int = Field(default=20, ge=1, le=1000)  # the translations kept for each phrase
    distortion: int = Field(default=6, ge=0, le=30)  # the longest jump in the source
    beam: int = Field(default=100, ge=1, le=10_000)
    nbest: int = Field(default=100, ge=1, le=10_000)
    rounds: int = Field(default=4, ge=0, le=100)  # of decoding and tuning


class PhraseBased(Translator):
    settings: PhraseSettings
    table: PhraseTable
    ngram: BackoffModel
    weights: Floats

    def fit(self, data: ParallelTraining, conditions: Conditions) -> None:
        settings, size = self.settings, len(self.vocabulary)
        alignment = align(data.train, size)
        progress.report("extracting phrases")
        self.table = build_table(data.train, alignment, size, settings.length, settings.options)
        self.ngram = KneserNey(
            self.vocabulary, KneserNey.settings_type().model_validate({"n": settings.n})
        )
        self.ngram.fit(Training(data.train.target.events(), NO_WORDS))
        self.notes += self.ngram.notes
        self.weights = UNTUNED_WEIGHTS
        if settings.rounds:
            self._tune(data.valid)
        self.details["weights"] = dict(zip(FEATURES, self.weights.tolist(), strict=True))

    def _tune(self, valid: Pairs) -> None:
        """New weights find new translations, so each round adds its lists to the earlier ones."""
        pool: list[JudgedNbest] = []
        for done in range(self.settings.rounds):
            with progress.within(f"tuning, round {done + 1}"):
                lists = self.nbest(valid.source)
            judged = list(map(JudgedNbest.of, lists, valid.target))
            pool = list(map(JudgedNbest.joined, pool, judged)) if pool else judged
            self.weights = tuned_weights(pool, UNTUNED_WEIGHTS)
        self.cross_fitted = cross_fitted(lists, pool, UNTUNED_WEIGHTS)

    def nbest(self, sources: Sentences, count: int | None = None) -> list[Nbest]:
        settings, lists = self.settings, []
        decoder = PhraseDecoder(self.table, self.ngram, settings.distortion, settings.beam)
        count = count or settings.nbest
        for found in in_threads(lambda one: decoder.nbest(one, self.weights, count), sources):
            lists.append(found)
            progress.report("translating", len(lists) / len(sources))
        return lists

    def translate(self, sources: Sentences) -> Sentences:
        return Sentences.of(one.translations[0] for one in self.nbest(sources, 1))

    def state(self) -> State:
        ngram = {f"ngram/{name}": array for name, array in self.ngram.state().items()}
        return super().state() | self.table.state() | ngram | {"weights": self.weights}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.table, self.weights = PhraseTable.from_state(state), state["weights"]
        self.ngram = BackoffModel(self.vocabulary)
        names = [name for name in state if name.startswith("ngram/")]
        self.ngram.restore({name.removeprefix("ngram/"): state[name] for name in names})

    def parameters(self) -> int:
        return self.table.scores.size + self.ngram.parameters() + len(self.weights)

"""Each row's word error rate: tuned on one set of n-best lists, and measured on another."""

import copy
import hashlib
from dataclasses import dataclass

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.decoding.judged_lists import JudgedLists
from lmduel.decoding.nbest import log10_probs_of
from lmduel.decoding.rescoring import WithReferences, tuned_on
from lmduel.harness.cache.fingerprint import digest
from lmduel.harness.cache.store import Scores, Store
from lmduel.harness.fitting import Fitter
from lmduel.harness.nodes import Node
from lmduel.harness.results import Row
from lmduel.model import Model, Training


@dataclass(frozen=True)
class Rescoring:
    valid: JudgedLists
    test: JudgedLists
    files: list[str]  # the lists and references of each, to repeat the run

    @staticmethod
    def read(
        valid: WithReferences, test: WithReferences, encoding: str, verbatim: bool
    ) -> "Rescoring":
        judged = [JudgedLists.read(*pair, encoding, verbatim) for pair in (valid, test)]
        judged[1].require_apart_from(judged[0])
        return Rescoring(judged[0], judged[1], list(map(str, (*valid, *test))))

    @property
    def digest(self) -> str:
        return digest(
            [
                [one.lists.texts, one.lists.scores.tolist(), one.errors.tolist()]
                for one in (self.valid, self.test)
            ]
        )

    def fill_in(self, row: Row, node: Node, fitter: Fitter) -> None:
        model = _with_stored_scores(node, fitter)
        weights, tuning, notes = tuned_on(model, self.valid, 1)
        rates = self.test.rates(log10_probs_of(model, self.test.lists)[0], weights)
        row.valid_wer, row.test_wer = tuning.after, rates.after
        row.rescoring = {"valid": tuning, "test": rates}
        row.notes += [*self.valid.lists.notes, *self.test.lists.notes, *notes]


def _with_stored_scores(node: Node, fitter: Fitter) -> Model:
    """So that a network reads the lists once, for all the mixtures that it is in."""
    model = fitter.load(node)
    if not node.spec.is_combination:
        model.move_to(node.device)
        return model if model.kind == "classical" else _Stored(model, node.key, fitter.store)
    by_key = {part.key: part for part in node.parts}
    model = copy.copy(model)
    uses = fitter.store.metadata(node.key)["uses"]
    model.parts = [_with_stored_scores(by_key[key], fitter) for key in uses]
    return model


class _Stored(Model):
    def __init__(self, model: Model, key: str, store: Store) -> None:
        super().__init__(model.vocabulary)
        self.model, self.key, self.store = model, key, store

    def fit(self, data: Training) -> None:
        self.model.fit(data)

    def log_probs(self, ids: Ids) -> Floats:
        return self.model.log_probs(ids)

    def distribution(self, history: Ids) -> Floats:
        return self.model.distribution(history)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        name = hashlib.sha256(ids.tobytes() + starts.tobytes()).hexdigest()[:16]
        if not (scores := self.store.scores(self.key, name)):
            scores = Scores(self.model.log_probs_alone(ids, starts), 0.0)
            self.store.write_scores(self.key, name, scores)
        return scores.log_probs

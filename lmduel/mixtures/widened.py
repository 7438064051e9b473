"""A model over more words than it knows: those that training never saw, or another model's.

To the model underneath they are `<unk>`. With r(w) the word as that model sees it,

    p(w | h) = share(w) ((1 - escape) p(r(w) | r(h)) + escape [r(w) is <unk>])

The added words divide equally the share of that `<unk>` which they have in the validation text.
The escape, tuned there too, makes up for a model that met fewer unknown words in training.
"""

from collections.abc import Sequence

import numpy as np

from lmduel._util.arrays import Array, Floats, Ids
from lmduel.baselines.cross_fitting import outside_each_fold
from lmduel.baselines.escape import tune_escape, with_escape
from lmduel.corpora.tokens import UNK
from lmduel.mixtures.combination import Combination
from lmduel.model import Scored, Settings, State, Training


class Widened(Combination):
    """A second part, if any, has all the words already, and is kept if it does better."""

    settings: Settings
    kept: Sequence[int]

    def fit(self, data: Training) -> None:
        narrow, *whole = data.scored
        self._tune(narrow, data.valid)
        self.kept = [0]
        if whole and whole[0].valid.sum() > self.combine(data.valid, [narrow.valid]).sum():
            size = len(self.vocabulary)
            self.reduced, self.share = np.arange(size, dtype=np.int32), np.ones(size)
            self.escape, self.kept = 0.0, [1]
            self.notes.append("it does better on validation without the correction, so has none")

    def _tune(self, part: Scored, valid: Ids) -> None:
        self.reduced = part.vocabulary.lookup(self.vocabulary.words)
        is_unknown = self.reduced == UNK
        is_added = is_unknown.copy()
        is_added[UNK] = False
        self.share = np.ones(len(self.vocabulary))
        if added := np.count_nonzero(is_added):
            met = np.count_nonzero(is_added[valid]) + 0.5
            share = met / (np.count_nonzero(is_unknown[valid]) + 1)
            share = share if len(valid) else added / (added + 1)
            self.share[is_added], self.share[UNK] = share / added, 1 - share
        self.escape = tune_escape(part.valid, np.flatnonzero(is_unknown[valid]))

    def as_parts_see(self, ids: Ids) -> Ids:
        return self.reduced[ids]

    def combine(self, ids: Ids, scores: Sequence[Floats], lines_alone: bool = False) -> Floats:
        unknown = np.flatnonzero(self.reduced[ids] == UNK)
        return with_escape(scores[0], unknown, self.escape) + np.log(self.share[ids])

    def combine_by_fold(
        self, valid: Ids, parts_by_fold: Sequence[Sequence[Scored]], lines_alone: bool
    ) -> Floats:
        """The choice between its parts is made on validation, and so is made again too."""
        by_fold = []
        for rest, parts in zip(outside_each_fold(len(valid)), parts_by_fold, strict=True):
            scored = [Scored(part.vocabulary, part.valid[rest]) for part in parts]
            refitted = Widened(self.vocabulary, self.settings)
            refitted.fit(Training(valid[:0], valid[rest], scored=scored))
            by_fold.append(refitted.combine(valid, [parts[at].valid for at in refitted.kept]))
        return np.stack(by_fold)

    def score_each_line(self, ids: Ids, starts: Array) -> Floats:
        return self.combine(ids, [self.parts[0].log_probs_alone(self.reduced[ids], starts)])

    def combine_distributions(self, recent: Ids, probs: Sequence[Floats]) -> Floats:
        narrow = (1 - self.escape) * np.asarray(probs[0])
        narrow[UNK] += self.escape
        return narrow[self.reduced] * self.share

    def state(self) -> State:
        return {"reduced": self.reduced, "share": self.share, "escape": np.array([self.escape])}

    def restore(self, state: State) -> None:
        self.reduced, self.share = state["reduced"], state["share"]
        self.escape = float(state["escape"][0]) if "escape" in state else 0.0  # version 1 has none

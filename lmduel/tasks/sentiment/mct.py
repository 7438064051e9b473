"""Multi-label consensus training (Li and Zong, 2008).

Every domain but the target has an SCL classifier. The target's records on which they all agree
most surely are given that label, each classifier is trained again with them, and so on. At the end
the classifiers vote.
"""

import numpy as np
from pydantic import Field
from scipy import sparse

from lmduel._util import progress
from lmduel._util.arrays import Array, Floats
from lmduel.model import Settings, State
from lmduel.tasks.sentiment.classifier import Classifier, DomainTraining, Records
from lmduel.tasks.sentiment.svm import fit_svm, margins_of, unwarned
from lmduel.tasks.system import Conditions


class MctSettings(Settings):
    rounds: int = Field(default=5, ge=0, le=1000)
    share: float = Field(default=0.5, gt=0, le=1)  # of the agreed records that the last one takes

    def builds_on(self) -> list[str]:
        return ["scl"]


class Mct(Classifier):
    settings: MctSettings
    sees = "others"
    weights: list[Floats]  # for each part's features

    def fit(self, data: DomainTraining, conditions: Conditions) -> None:
        self.details["labels"] = data.labels
        self.weights = [part.weights for part in self.parts]
        self.cross_fitted = self.parts[0].cross_fitted
        if len(data.texts) == 1:  # on its own domain there is nothing to transfer
            return
        self.notes.append("it learns from the labels of every domain but the target")
        targets = [part.features(data.texts[-1]) for part in self.parts]
        sources = [p.features(one.records) for p, one in zip(self.parts, data.sources, strict=True)]
        for done in range(self.settings.rounds):
            progress.report("consensus", done / self.settings.rounds)
            margins = np.array(list(map(margins_of, targets, self.weights)))
            chosen, classes = _agreed(
                margins, self.settings.share * (done + 1) / self.settings.rounds
            )
            for at, part in enumerate(self.parts):
                features = sparse.vstack([sources[at], targets[at][chosen]], format="csr")
                wanted = np.r_[data.sources[at].classes, classes]
                with unwarned():
                    self.weights[at] = fit_svm(features, wanted, part.details["cost"])

    def margins(self, records: Records) -> Floats:
        features = (part.features(records) for part in self.parts)
        return np.mean(list(map(margins_of, features, self.weights)), axis=0)

    def state(self) -> State:
        return super().state() | {f"weights/{at}": one for at, one in enumerate(self.weights)}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.weights = [state[f"weights/{at}"] for at in range(len(self.parts))]

    def parameters(self) -> int:
        return sum(one.size for one in self.weights)


def _agreed(margins: Floats, share: float) -> tuple[Array, Array]:
    """From (classifiers, records, classes): the surest share of each class's unanimous records."""
    votes, chosen = margins.argmax(axis=2), []
    for wanted in range(margins.shape[2]):
        agreed = np.flatnonzero((votes == wanted).all(axis=0))
        surest = np.argsort(-margins[:, agreed, wanted].mean(axis=0), kind="stable")
        chosen.append(agreed[surest[: round(share * len(agreed))]])
    return np.concatenate(chosen), votes[0, np.concatenate(chosen)]

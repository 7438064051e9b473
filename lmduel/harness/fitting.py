"""The work of one node: fit, score, audit, store."""

import importlib
import json
from contextlib import nullcontext
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Floats, Ids
from lmduel.errors import LmduelError, ModelError, in_one_line
from lmduel.evaluation import spread_sample
from lmduel.harness import inputs
from lmduel.harness.audit import audit, checked_scores
from lmduel.harness.cache.saving import UnsavableError, pack, unpack
from lmduel.harness.cache.store import Entry, Store
from lmduel.harness.graph import Data, Node
from lmduel.harness.outside_scores import OutsideSettings, read_scores
from lmduel.harness.specs import registry
from lmduel.harness.stopwatch import stopwatch
from lmduel.model import Model, Training

TRAIN_SAMPLE = 20_000


def scored_splits(data: Data) -> dict[str, Ids]:
    sample = data.train[spread_sample(len(data.train), TRAIN_SAMPLE)]
    return {"valid": data.valid, **data.tests, "train": sample}


class Fitter:
    def __init__(self, data: Data, store: Store) -> None:
        self.data, self.store = data, store
        self._unsavable: dict[str, Model] = {}  # kept, as loading one means fitting it again
        # A part that a mixture reaches twice must be one object, to be counted once.
        self._in_use: WeakValueDictionary[str, Model] = WeakValueDictionary()

    def data_for(self, node: Node) -> Data:
        return self.data.seen_only if node.seen_only else self.data

    def fit(self, node: Node, parts: list[Model]) -> Model:
        data = self.data_for(node)
        model = node.spec.model(data.vocabulary, node.spec.settings)
        # A user's model gets copies, so that it cannot spoil the text for the rows after it.
        given = np.asarray if registry.is_ours(node.spec.family) else np.array
        checkpoint = self.store.checkpoint(node.key)
        model.fit(
            Training(
                given(data.train), given(data.valid), parts, node.seed, node.device, checkpoint
            )
        )
        if not all(isinstance(part, Model) for part in model.parts):
            raise ModelError("self.parts is for the models that this one is made of; rename yours")
        if isinstance(model.settings, OutsideSettings):
            for split, ids in (("valid", data.valid), ("test", data.tests["test"])):
                model.remember(ids, read_scores(model.settings, split, data.vocabulary, ids))
        return model

    def load(self, node: Node) -> Model:
        """A finished node's model, which remembers its scores."""
        if (model := self._in_use.get(node.key) or self._unsavable.get(node.key)) is not None:
            return model
        entry = self.store.read(node.key, verify=False)
        if saved := entry.facts["saved"]:
            parts = {part.key: part for part in node.parts}
            model = unpack(entry.arrays, saved, lambda key: self.load(parts[key]))
        else:
            model = self._unsavable[node.key] = self.fit(node, [self.load(p) for p in node.parts])
        for split, ids in scored_splits(self.data_for(node)).items():
            if (scores := entry.scores(split)) is not None:
                model.remember(ids, scores)
        self._in_use[node.key] = model
        return model

    def complete(self, node: Node) -> str | None:
        """Store the node's entry, or return why it failed. A full disk is not the row's fault."""
        try:
            entry = self._entry(node)
        except LmduelError as error:
            return str(error)
        except Exception as error:  # one broken model must not cost the others
            if isinstance(error, OSError) and registry.is_ours(node.spec.family):
                raise
            return in_one_line(error)
        self.store.write(node.key, entry)
        return None

    def _entry(self, node: Node) -> Entry:
        family, data = node.spec.family, self.data_for(node)
        parts = [self.load(part) for part in node.parts]
        if node.spec.model.__module__.startswith("lmduel.neural"):
            importlib.import_module("lmduel.neural.training")  # not part of the model's cost
        audited = all(spec.model.auditable for spec in node.spec.walk())
        with nullcontext() if registry.is_ours(family) else inputs.recording():
            with stopwatch() as elapsed:
                model = self.fit(node, parts)
                fit_seconds = elapsed()
            scores, score_seconds = _score(model, scored_splits(data), audited)
        read = {} if registry.is_ours(family) else inputs.digests(type(model).__module__)
        for part in node.parts:
            read |= self.store.read(part.key, verify=False).facts["inputs"]
        try:
            arrays, saved = pack(
                model, {id(m): n.key for m, n in zip(parts, node.parts, strict=True)}
            )
        except UnsavableError:
            arrays, saved, self._unsavable[node.key] = {}, None, model
        parameters = sum(int(one.parameters() or 0) for one in model.walk())
        facts: dict[str, Any] = {
            "key": node.key,
            "spec": str(node.spec.parts[0] if family == registry.NEVER_SEEN else node.spec),
            "tokens": len(data.train),
            "inputs": read,
            "saved": saved,
            "audited": audited,
            "notes": model.notes,
            "details": model.details,
            "parameters": parameters or None,
            "fit_seconds": fit_seconds,
            "score_seconds": score_seconds,
        }
        if any(np.asarray(array).dtype.kind not in "biuf" for array in arrays.values()):
            raise ModelError("state() must give arrays of numbers")
        json.dumps(facts)  # so that details which are not JSON fail this row alone
        arrays["events/valid"] = data.valid  # so that an export can tell what ARPA would change
        return Entry(facts, arrays | {f"scores/{split}": s for split, s in scores.items()})


def _score(model: Model, splits: dict[str, Ids], audited: bool) -> tuple[dict[str, Floats], float]:
    """Each split's scores, and the seconds that validation and test took."""
    scores, seconds = {}, 0.0
    for split, ids in splits.items():
        is_main = split in ("valid", "test")
        if not (audited or is_main):
            continue
        with progress.within(split):
            progress.report("scoring")
            with stopwatch() as elapsed:
                scores[split] = checked_scores(model, ids, split)
                seconds += is_main * elapsed()
            if audited and is_main:
                audit(model, ids, scores[split], split)
    return scores, seconds

"""A language model's node: fit it, then score and audit each split."""

import importlib
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Floats
from lmduel.errors import ModelError
from lmduel.harness.audit import audit_restored, witness_of
from lmduel.harness.cache.saving import unpack
from lmduel.harness.cache.store import Fit, Scores, Store
from lmduel.harness.node_scores import combined_scores, cross_fit, model_scores
from lmduel.harness.nodes import Data, Node
from lmduel.harness.outside_scores import OutsideSettings, read_scores
from lmduel.harness.specs import registry
from lmduel.harness.stopwatch import stopwatch
from lmduel.harness.stored_fits import StoredFits
from lmduel.harness.torchrun import fit_together
from lmduel.mixtures.combination import Combination
from lmduel.model import Model, Scored, Training


def fit(
    node: Node,
    data: Data,
    store: Store,
    parts: list[Model],
    scored: list[Scored],
    workers: Executor | None = None,
) -> Model:
    model = node.spec.model(data.vocabulary, node.spec.settings)
    # A user's model gets copies, so that it cannot spoil the text for the rows after it.
    given = np.asarray if registry.is_ours(node.spec.family) else np.array
    train, valid, checkpoint = given(data.train), given(data.valid), store.checkpoint(node.key)
    training = Training(
        train,
        valid,
        parts,
        node.seed,
        node.device,
        checkpoint,
        scored,
        lines_alone=data.lines_alone and node.spec.is_combination,  # other fits serve both ways
        time_budget=node.time_budget,
        memory=node.memory,
        workers=workers,
    )
    fit_together(node.spec.family, model, training)
    if not all(isinstance(part, Model) for part in model.parts):
        raise ModelError("self.parts is for the models that this one is made of; rename yours")
    return model


def kept_parts(node: Node, model: Combination) -> list[Node]:
    return list(node.parts) if model.kept is None else [node.parts[at] for at in model.kept]


def fit_in_memory(
    row: Node, data: Mapping[str, Data], store: Store, workers: Executor | None = None
) -> Model:
    """The whole model, ready for use. Only checkpoints go to the store."""
    models: dict[str, Model] = {}
    valid: dict[str, Floats] = {}

    def scored(part: Node) -> Scored:
        model, ids = models[part.key], data[part.data].valid
        if part.key not in valid and isinstance(model, Combination):
            valid[part.key] = model.combine(ids, [valid[p.key] for p in kept_parts(part, model)])
        elif part.key not in valid:
            valid[part.key] = model.log_probs(ids)
        return Scored(model.vocabulary, valid[part.key])

    for node in row.walk():
        progress.report(f"fitting {node.spec.family}")
        if node.spec.is_combination:
            model = fit(node, data[node.data], store, [], list(map(scored, node.parts)))
            assert isinstance(model, Combination)
            model.parts = [models[part.key] for part in kept_parts(node, model)]
        else:
            parts = [models[part.key] for part in node.parts]
            model = fit(node, data[node.data], store, parts, [], workers)
        models[node.key] = model
    return models[row.key]


class Fitter(StoredFits[Data, Model, Scores]):
    def scores(self, node: Node, split: str) -> Scores | None:
        return self.store.scores(node.key, self.data[node.data].digests[split])

    def _write_scores(self, key: str, split_digest: str, scores: Scores) -> None:
        self.store.write_scores(key, split_digest, scores)

    def _scorer(self, node: Node, is_fitted: bool) -> Callable[[str], Scores]:
        if node.spec.is_outside:
            metadata = self._metadata(node, None, [], 0.0)
            if getattr(node.spec.settings, "lines_alone", None):
                metadata["sees_beyond_sentence"] = False
            self.store.write(node.key, Fit(metadata, {}))
            return partial(self._outside_scores, node)
        if not node.spec.is_combination:
            model = self._load_audited(node) if is_fitted else self._fit_and_store(node)
            data = self.data[node.data]
            witness = model  # ours keep nothing from a call, and may be too large to copy
            if not registry.is_ours(node.spec.family):
                witness = witness_of(model, data.valid, "valid")
            return partial(model_scores, model, witness, data, self.store)
        if not is_fitted:
            self._fit_and_store(node)
        stored = self.store.read(node.key, verify=False)
        alone = unpack(stored.arrays, stored.metadata["saved"])
        assert isinstance(alone, Combination)
        parts = {part.key: part for part in node.parts}
        return partial(
            self._combined_scores, node, alone, [parts[k] for k in stored.metadata["uses"]]
        )

    def _load_audited(self, node: Node) -> Model:
        model = self.load(node)
        model.move_to(node.device)
        if node.key in self._unsavable:
            return model
        for lines_alone in (False, True):  # the run that fitted it may have scored the other way
            data = replace(self.data[node.data], lines_alone=lines_alone)
            if stored := self.store.scores(node.key, data.digests["valid"]):
                audit_restored(data.as_scored(model), data.valid, stored.log_probs, "valid")
                break
        return model

    def _fit(self, node: Node, parts: list[Model]) -> Model:
        scored = [
            Scored(self.data[part.data].vocabulary, self._stored_scores(part, "valid").log_probs)
            for part in (node.parts if node.spec.is_combination else ())
        ]
        return fit(node, self.data[node.data], self.store, parts, scored)

    def _fit_and_store(self, node: Node) -> Model:
        parts = [] if node.spec.is_combination else list(map(self.load, node.parts))
        if node.spec.model.__module__.startswith("lmduel.neural"):
            importlib.import_module("lmduel.neural.training")  # not part of the model's cost
        with stopwatch() as elapsed:
            model = self._fit(node, parts)
            seconds = elapsed()
        absent = [p.key for p in kept_parts(node, model)] if isinstance(model, Combination) else []
        arrays, metadata = self._packed(node, model, parts, seconds, absent)
        metadata["sees_beyond_sentence"] = not model.forgets_at_sentence_end()
        # So that an export can tell what ARPA would change.
        self.store.write(
            node.key, Fit(metadata, arrays | {"events/valid": self.data[node.data].valid})
        )
        return model

    def _stored_scores(self, node: Node, split: str) -> Scores:
        if not (scores := self.scores(node, split)):
            raise ModelError("the scores of a part were removed from the cache; run it again")
        return scores

    def _combined_scores(
        self, node: Node, model: Combination, parts: list[Node], split: str
    ) -> Scores:
        data = self.data[node.data]
        stored = {part: self._stored_scores(part, split) for part in node.parts}
        scores = combined_scores(model, [stored[part].log_probs for part in parts], data, split)
        has_tuned_part = any(one.by_fold is not None for one in stored.values())
        if data.is_validation(split) and (node.spec.needs_valid or has_tuned_part):
            theirs = [(self.data[part.data].vocabulary, stored[part]) for part in node.parts]
            return cross_fit(scores, model, theirs, data)
        return scores

    def _outside_scores(self, node: Node, split: str) -> Scores:
        settings, data = node.spec.settings, self.data[node.data]
        assert isinstance(settings, OutsideSettings)
        return Scores(read_scores(settings, split, data.vocabulary, data.splits[split]), 0.0)

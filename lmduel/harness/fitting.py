"""The work of one node: fit it, then score and audit each split. What is stored is not redone."""

import importlib
import json
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Floats
from lmduel._util.tensorfile import ENTRY_BYTES
from lmduel.errors import LmduelError, ModelError, in_one_line
from lmduel.harness.audit import audit_restored, witness_of
from lmduel.harness.cache.saving import Metadata, UnsavableError, pack, unpack
from lmduel.harness.cache.store import Fit, Scores, Store
from lmduel.harness.environment import processor
from lmduel.harness.node_scores import combined_scores, cross_fit, model_scores
from lmduel.harness.nodes import Data, Node
from lmduel.harness.outside_scores import OutsideSettings, read_scores
from lmduel.harness.specs import registry
from lmduel.harness.stopwatch import stopwatch
from lmduel.harness.time_budget import least_share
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


def _gpu(node: Node, model: Model) -> str | None:
    """The device that a fit took place on, unless that was the processor."""
    if "device" in model.details:
        return None if model.details["device"] == "cpu" else str(model.details["device"])
    torch = sys.modules.get("torch")
    may_have = not registry.is_ours(node.spec.family) and model.kind != "classical"
    if may_have and node.device != "cpu" and torch and torch.cuda.is_initialized():
        return str(torch.cuda.get_device_name())
    return None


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


class Fitter:
    def __init__(self, data: Mapping[str, Data], store: Store) -> None:
        self.data, self.store = data, store
        self._unsavable: dict[str, Model] = {}  # kept, as loading one means fitting it again
        # A part that a mixture reaches twice must be one object, to be counted once.
        self._in_use: WeakValueDictionary[str, Model] = WeakValueDictionary()

    def scores(self, node: Node, split: str) -> Scores | None:
        return self.store.scores(node.key, self.data[node.data].digests[split])

    def load(self, node: Node) -> Model:
        """A stored fit with its parts."""
        if (model := self._in_use.get(node.key) or self._unsavable.get(node.key)) is not None:
            return model
        stored = self.store.read(node.key, verify=False)
        if saved := stored.metadata["saved"]:
            parts = {part.key: part for part in node.parts}
            model = unpack(stored.arrays, saved, lambda key: self.load(parts[key]))
        else:
            loaded = list(map(self.load, node.parts))
            model = self._unsavable[node.key] = self._fit(node, loaded)
        self._in_use[node.key] = model
        return model

    def complete(self, node: Node, is_fitted: bool) -> str | None:
        """Store what the node lacks, or return why it failed. A full disk is not its fault."""
        try:
            self._complete(node, is_fitted)
        except LmduelError as error:
            return str(error)
        except Exception as error:  # one broken model must not cost the others
            is_our_file = str(getattr(error, "filename", "")).startswith(str(self.store.folder))
            if isinstance(error, OSError) and (is_our_file or registry.is_ours(node.spec.family)):
                raise
            return in_one_line(error)
        return None

    def _complete(self, node: Node, is_fitted: bool) -> None:
        data, score = self.data[node.data], self._scorer(node, is_fitted)
        done = set()
        for split in node.splits:
            digest = data.digests[split]
            if digest in done or (is_fitted and self.scores(node, split)):
                continue
            with progress.within(split):
                progress.report("scoring")
                self.store.write_scores(node.key, digest, score(split))
            done.add(digest)

    def _scorer(self, node: Node, is_fitted: bool) -> Callable[[str], Scores]:
        """Fits and stores the node, if that is still to do."""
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
        keys = {id(part): one.key for part, one in zip(parts, node.parts, strict=False)}
        absent = [p.key for p in kept_parts(node, model)] if isinstance(model, Combination) else []
        try:
            arrays, saved = pack(model, keys, absent)
        except UnsavableError:
            arrays, saved, self._unsavable[node.key] = {}, None, model
        if any(np.asarray(array).dtype.kind not in "biuf" for array in arrays.values()):
            raise ModelError("state() must give arrays of numbers")
        uses = absent or [keys[id(one)] for one in model.walk() if id(one) in keys]
        shared = {id(one) for part in parts for one in part.walk()}
        own = [one for one in model.walk() if id(one) not in shared]
        metadata = self._metadata(node, saved, uses, seconds) | {
            "hardware": _gpu(node, model) or processor(),
            "notes": model.notes,
            "details": model.details,
            "cut_short": least_share(one.details for one in own),
            "sees_beyond_sentence": not model.forgets_at_sentence_end(),
            "parameters": sum(int(one.parameters() or 0) for one in own),
            "bytes": sum(
                np.asarray(a).nbytes + ENTRY_BYTES for k, a in arrays.items() if k[0].isdigit()
            ),
        }
        json.dumps(metadata)  # so that details which are not JSON fail this row alone
        # So that an export can tell what ARPA would change.
        self.store.write(
            node.key, Fit(metadata, arrays | {"events/valid": self.data[node.data].valid})
        )
        return model

    def _metadata(
        self, node: Node, saved: Metadata | None, uses: list[str], seconds: float
    ) -> Metadata:
        spec = node.spec
        while spec.family == registry.WIDENED:
            spec = spec.parts[0]
        return {
            "key": node.key,
            "spec": str(spec),
            "tokens": len(self.data[node.data].train),
            "saved": saved,
            "uses": uses,  # the parts that the model keeps
            "fit_seconds": seconds,
            "hardware": "",  # on which those seconds were spent
            "notes": [],
            "details": {},
            "cut_short": None,
            "sees_beyond_sentence": None,  # a combination's is of its own weights alone
            "parameters": 0,
            "bytes": 0,
        }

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

"""The work of one node, whatever its task: fit it, store it, and store what it makes of each split.

What is stored is not redone.
"""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from lmduel._util import progress
from lmduel._util.tensorfile import ENTRY_BYTES
from lmduel.errors import LmduelError, ModelError, in_one_line
from lmduel.harness.cache.saving import Metadata, UnsavableError, pack, unpack
from lmduel.harness.cache.store import Store
from lmduel.harness.environment import processor
from lmduel.harness.nodes import Node
from lmduel.harness.specs import registry
from lmduel.harness.time_budget import least_share
from lmduel.model import Fittable, State


class HasDigests(Protocol):
    @property
    def digests(self) -> dict[str, str]: ...

    @property
    def tokens(self) -> int: ...


NodeData = TypeVar("NodeData", bound=HasDigests)
Fitted = TypeVar("Fitted", bound=Fittable[Any])
Output = TypeVar("Output")


class StoredFits(ABC, Generic[NodeData, Fitted, Output]):
    def __init__(self, data: Mapping[str, NodeData], store: Store) -> None:
        self.data, self.store = data, store
        self._unsavable: dict[str, Fitted] = {}  # kept, as loading one means fitting it again
        # A part that a mixture reaches twice must be one object, to be counted once.
        self._in_use: WeakValueDictionary[str, Fitted] = WeakValueDictionary()

    @abstractmethod
    def scores(self, node: Node, split: str) -> Output | None:
        """From the store."""

    @abstractmethod
    def _write_scores(self, key: str, split_digest: str, scores: Output) -> None: ...

    @abstractmethod
    def _fit(self, node: Node, parts: list[Fitted]) -> Fitted: ...

    @abstractmethod
    def _scorer(self, node: Node, is_fitted: bool) -> Callable[[str], Output]:
        """Fits and stores the node, if that is still to do."""

    def load(self, node: Node) -> Fitted:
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
        except Exception as error:  # one broken model must not cost the others
            return self.failure(node, error)
        return None

    def failure(self, node: Node, error: Exception) -> str:
        """Why its row failed. An error of our own files, such as a full disk, is raised again."""
        is_our_file = str(getattr(error, "filename", "")).startswith(str(self.store.folder))
        if isinstance(error, OSError) and (is_our_file or registry.is_ours(node.spec.family)):
            raise error
        return str(error) if isinstance(error, LmduelError) else in_one_line(error)

    def _complete(self, node: Node, is_fitted: bool) -> None:
        data, score = self.data[node.data], self._scorer(node, is_fitted)
        done = set()
        for split in node.splits:
            digest = data.digests[split]
            if digest in done or (is_fitted and self.scores(node, split)):
                continue
            with progress.within(split):
                progress.report("scoring")
                self._write_scores(node.key, digest, score(split))
            done.add(digest)

    def _packed(
        self, node: Node, model: Fitted, parts: list[Fitted], seconds: float, absent: list[str]
    ) -> tuple[State, Metadata]:
        """`absent` are the keys of parts that it keeps but was not given."""
        keys = {id(part): one.key for part, one in zip(parts, node.parts, strict=False)}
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
            "parameters": sum(int(one.parameters() or 0) for one in own),
            "bytes": sum(
                np.asarray(a).nbytes + ENTRY_BYTES for k, a in arrays.items() if k[0].isdigit()
            ),
        }
        json.dumps(metadata)  # so that details which are not JSON fail this row alone
        return arrays, metadata

    def _metadata(
        self, node: Node, saved: Metadata | None, uses: list[str], seconds: float
    ) -> Metadata:
        spec = node.spec
        while spec.family == registry.WIDENED:
            spec = spec.parts[0]
        return {
            "key": node.key,
            "spec": str(spec),
            "tokens": self.data[node.data].tokens,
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


def _gpu(node: Node, model: Fittable[Any]) -> str | None:
    """The device that a fit took place on, unless that was the processor."""
    if "device" in model.details:
        return None if model.details["device"] == "cpu" else str(model.details["device"])
    torch = sys.modules.get("torch")
    may_have = not registry.is_ours(node.spec.family) and model.kind != "classical"
    if may_have and node.device != "cpu" and torch and torch.cuda.is_initialized():
        return str(torch.cuda.get_device_name())
    return None

"""One fit to be made, and the events that it is trained on and scores."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.harness.lines_alone import LinesAlone
from lmduel.harness.specs import registry
from lmduel.harness.specs.spec import Spec
from lmduel.model import Model


@dataclass(frozen=True, eq=False)
class Data:
    """A view's ids without its text, so that it can go to a worker."""

    vocabulary: Vocabulary
    train: Ids
    splits: dict[str, Ids]  # those that are scored; "train" is a sample
    lines_alone: bool = False  # how they are scored, which is no part of `key`

    @property
    def valid(self) -> Ids:
        return self.splits["valid"]

    @property
    def tokens(self) -> int:
        return len(self.train)

    @cached_property
    def key(self) -> str:
        """Of all that a fit may see, and so of no test split."""
        vocabulary = self.vocabulary
        about = [vocabulary.tokenizer.to_json(), vocabulary.unknown_is, len(self.train)]
        digest = hashlib.sha256(json.dumps(about).encode())
        digest.update("\n".join(vocabulary.words).encode())
        digest.update(np.ascontiguousarray(self.train).data)
        digest.update(np.ascontiguousarray(self.valid).data)
        return digest.hexdigest()[:32]

    @cached_property
    def digests(self) -> dict[str, str]:
        """What each split's scores are stored under, beside the fit's key."""
        how = "-alone" if self.lines_alone else ""
        return {
            split: hashlib.sha256(np.ascontiguousarray(ids).data).hexdigest()[:16] + how
            for split, ids in self.splits.items()
        }

    def is_validation(self, split: str) -> bool:
        """Also true of a split with the same events, since the two share their stored scores."""
        return self.digests[split] == self.digests["valid"]

    def as_scored(self, model: Model) -> Model:
        return LinesAlone(model) if self.lines_alone else model


@dataclass(frozen=True, eq=False)
class Node:
    spec: Spec
    parts: tuple["Node", ...] = field(repr=False)
    data: str  # the key of its `Data`
    splits: tuple[str, ...]  # that it scores
    seed: int
    device: str
    request: str  # a hash of what was asked for
    key: str  # the same, or one for this run alone where the fit must not be kept
    time_budget: float | None = None  # in seconds, if it trains a network
    memory: int | None = None  # in bytes, for counting; it changes no result

    def walk(self) -> list["Node"]:
        """Parts first, each once."""
        found: dict[str, Node] = {}

        def visit(node: Node) -> None:
            if node.key not in found:
                for part in node.parts:
                    visit(part)
                found[node.key] = node

        visit(self)
        return list(found.values())

    def transient_keys(self) -> list[str]:
        """Of it and its parts, those that only this run will ask for."""
        return [node.key for node in self.walk() if node.key != node.request]

    @property
    def is_portable(self) -> bool:
        """Whether it is worth sending to a machine that has none of this one's files."""
        if self.spec.is_combination:
            return False
        return all(registry.is_ours(s.family) and not s.paths() for s in self.spec.walk())

"""A suite as a graph of fits. A node's key covers all that its figures depend on."""

import hashlib
import json
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np

from lmduel._util.arrays import Ids
from lmduel.corpora.vocabulary import Vocabulary
from lmduel.errors import InputError
from lmduel.harness.cache.fingerprint import code_digest
from lmduel.harness.inputs import file_digest
from lmduel.harness.specs import registry
from lmduel.harness.specs.spec import Spec
from lmduel.mixtures.widened import seen_only
from lmduel.model import Settings


@dataclass(frozen=True, eq=False)
class Data:
    vocabulary: Vocabulary
    train: Ids
    valid: Ids
    tests: dict[str, Ids] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        splits = {"train": self.train, "valid": self.valid} | self.tests
        sizes = {name: len(ids) for name, ids in splits.items()}
        digest = hashlib.sha256(json.dumps([sizes, asdict(self.vocabulary.tokenizer)]).encode())
        digest.update("\n".join(self.vocabulary.words).encode())
        for ids in splits.values():
            digest.update(np.ascontiguousarray(ids).data)
        return digest.hexdigest()

    @cached_property
    def seen_only(self) -> "Data":
        """With the words that training never saw as `<unk>`."""
        vocabulary, new_id = seen_only(self.vocabulary, self.train)
        if len(vocabulary) == len(self.vocabulary):
            return self
        tests = {name: new_id[ids] for name, ids in self.tests.items()}
        return Data(vocabulary, new_id[self.train], new_id[self.valid], tests)


@dataclass(frozen=True, eq=False)
class Node:
    spec: Spec
    parts: tuple["Node", ...]
    seed: int
    device: str
    seen_only: bool  # whether it works on `Data.seen_only`
    key: str

    def walk(self) -> Iterator["Node"]:
        """Parts first."""
        for part in self.parts:
            yield from part.walk()
        yield self

    @property
    def is_portable(self) -> bool:
        """Whether another machine could fit it without this one's files."""
        return all(registry.is_ours(s.family) and not s.paths() for s in self.spec.walk())


class Graph:
    """Makes nodes, each only once, and refuses those that cannot be fitted."""

    def __init__(self, data: Data, device: str) -> None:
        self.data, self.device = data, device
        self._nodes: dict[tuple[str, int, int, bool], Node] = {}
        self._run = uuid.uuid4().hex

    def row(self, spec: Spec, seed: int, never_seen: bool = False) -> Node:
        if not never_seen or self.data.seen_only is self.data:
            return self._node(spec, seed, False)
        wrapper = Spec(registry.NEVER_SEEN, Settings(), (spec,))
        return self._keyed(wrapper, (self._node(spec, seed, True),), 0, False)

    def _node(self, spec: Spec, seed: int, seen_only: bool) -> Node:
        seed *= any(one.model.seeded for one in spec.walk())
        name = str(spec), spec.member, seed, seen_only
        if name not in self._nodes:
            parts = tuple(self._node(part, seed, seen_only) for part in spec.parts)
            data = self.data.seen_only if seen_only else self.data
            for path in spec.paths():
                if not path.exists():
                    raise InputError(f"{spec.family}: {path} does not exist")
            spec.settings.check(data.vocabulary, data.train)
            own_seed = (seed + 1_000_003 * spec.member) * spec.model.seeded
            self._nodes[name] = self._keyed(spec, parts, own_seed, seen_only)
        return self._nodes[name]

    def _keyed(self, spec: Spec, parts: tuple[Node, ...], seed: int, seen_only: bool) -> Node:
        settings = spec.settings.model_dump(mode="json")
        device = self.device if spec.model.kind != "classical" else ""
        facts = [spec.family, settings, seed, device, seen_only, self.data.digest]
        facts += [[part.key for part in parts], [file_digest(path) for path in spec.paths()]]
        facts += [self._run if registry.is_registered(spec.family) else code_digest(spec.family)]
        key = hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]
        return Node(spec, parts, seed, self.device, seen_only, key)

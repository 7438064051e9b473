"""A task's specs as a graph of fits, with a node for each source and target that differ to it."""

import uuid
from functools import cache

from lmduel.errors import InputError
from lmduel.harness.cache.fingerprint import code_digest
from lmduel.harness.graph import node_keys
from lmduel.harness.nodes import Node
from lmduel.harness.specs.registry import system_class
from lmduel.harness.specs.spec import Spec
from lmduel.harness.system_fitting import system_family
from lmduel.tasks.benchmark import Benchmark, Cell, TaskData


class SystemGraph:
    def __init__(self, benchmark: Benchmark, device: str, time_budget: float | None) -> None:
        self.benchmark, self.device, self.time_budget = benchmark, device, time_budget
        self.data: dict[str, TaskData] = {}
        self._run, self._node = uuid.uuid4().hex, cache(self._make_node)

    def row(self, spec: Spec, seed: int, cell: Cell) -> Node:
        for one in spec.walk():
            _require_possible(one)
        if any(one.family == "autoencoder" for one in spec.mixed()):
            raise InputError("an autoencoder labels nothing; sda is one under an SVM")
        return self._node(spec, seed, cell)

    def _make_node(self, spec: Spec, seed: int, cell: Cell) -> Node:
        family = system_family(spec)
        kind, code = system_class(family), code_digest(family)
        seed = spec.seed_of_member(seed) if spec.is_seeded else 0
        cells = self.benchmark.cells_of_parts(kind, cell)
        parts = [self._node(part, seed, one) for part in spec.parts for one in cells]
        data = self.benchmark.data(kind, cell)
        self.data[data.key] = data
        kind(data.vocabulary, spec.settings).check(data.training)
        budget = self.time_budget if kind.seeded else None
        asked = [family, spec.settings.model_dump(mode="json"), seed, data.key, code]
        asked += [self.device if kind.seeded else "", budget]
        request, key = node_keys(asked, parts, code is not None, self._run)
        splits = tuple(data.splits)
        return Node(spec, tuple(parts), data.key, splits, seed, self.device, request, key, budget)


def _require_possible(spec: Spec) -> None:
    if keys := list(spec.row.given()):
        raise InputError(f"{keys[0]} is a key of language models, and {spec.family} is none")
    if not spec.is_mixture:
        return
    if spec.family != "@tuned":
        raise InputError(f"weights by {spec.family[1:]} are for language models")
    networks = [one for one in spec.mixed() if one.kind == "neural"]
    if system_family(spec) == "@ensemble":
        if len({dict(one.settings)["min_count"] for one in networks}) > 1:
            raise InputError("the networks of an ensemble need the same words, so one min_count")
    elif system_family(spec) == "@rescored":
        others = [
            part.family
            for part in spec.parts
            if part.family == "phrase" or system_family(part) not in ("seq2seq", "@ensemble")
        ]
        if others != ["phrase"]:
            raise InputError("translators combine as networks alone, or as one phrase and networks")
        if dict(spec.settings)["weights"]:
            raise InputError("the weights of rescoring are tuned on validation; leave them out")

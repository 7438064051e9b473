"""From finished nodes, one for each seed, to a row of the table."""

import math
import statistics
from typing import Any

import numpy as np

from lmduel._util.arrays import Floats
from lmduel.evaluation import perplexity
from lmduel.harness.graph import Node
from lmduel.harness.results import Row, SeedResult
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs.registry import NEVER_SEEN
from lmduel.harness.specs.spec import Spec


class RowMaker:
    def __init__(self, schedule: Schedule, signature: str, names: dict[str, str]) -> None:
        self.schedule, self.entries, self.signature = schedule, schedule.entries, signature
        self.names = names  # of rows, by their specs

    def perplexities(self, nodes: list[Node], split: str) -> list[float]:
        found = (self.entries[node.key].scores(split) for node in nodes if node.key in self.entries)
        return [perplexity(scores) for scores in found if scores is not None]

    def mean_perplexity(self, nodes: list[Node], split: str) -> float | None:
        values = self.perplexities(nodes, split)
        return statistics.mean(values) if len(values) == len(nodes) else None

    def test_scores(self, nodes: list[Node]) -> Floats:
        return np.mean([self.entries[node.key].arrays["scores/test"] for node in nodes], axis=0)

    def row(self, name: str, spec: Spec, by_seed: dict[int, Node], other_tests: list[str]) -> Row:
        seeded = any(one.model.seeded for one in spec.walk())
        by_seed = dict(list(by_seed.items())[: None if seeded else 1])
        nodes = list(by_seed.values())
        row = Row(
            name=name, kind=spec.kind, spec=str(spec), signature=self.signature, seeded=seeded
        )
        row.error = next(filter(None, (self.schedule.failures.get(n.key) for n in nodes)), None)
        if row.error:
            return row
        for split in ("train", "valid", "test"):
            setattr(row, f"{split}_ppl", self.mean_perplexity(nodes, split))
        row.bits_per_token = math.log2(row.test_ppl or 1)
        others = {test: self.mean_perplexity(nodes, f"test {test}") for test in other_tests}
        row.other_tests = {test: value for test, value in others.items() if value}
        valid, test = (self.perplexities(nodes, split) for split in ("valid", "test"))
        row.seeds = [
            SeedResult(seed=seed, valid_ppl=valid[k], test_ppl=test[k], model=node.key)
            for k, (seed, node) in enumerate(by_seed.items())
        ]
        if len(nodes) > 1:
            row.valid_sd, row.test_sd = statistics.stdev(valid), statistics.stdev(test)
            row.spread = self._spread(nodes)
        self._describe(row, nodes[0])
        return row

    def _spread(self, nodes: list[Node]) -> float:
        return max(
            statistics.stdev(values) / statistics.mean(values)
            for alike in zip(*(node.walk() for node in nodes), strict=True)
            for values in (self.perplexities(list(alike), split) for split in ("valid", "test"))
        )

    def _describe(self, row: Row, node: Node) -> None:
        """A row's cost includes that of everything it builds on."""
        facts = {one.key: self.entries[one.key].facts for one in node.walk()}
        row.fit_seconds = sum(fact["fit_seconds"] for fact in facts.values())
        scoring = {one.key for one in _scoring(node)}
        row.score_seconds = sum(facts[key]["score_seconds"] for key in scoring)
        row.test_tokens = len(self.entries[node.key].arrays["scores/test"])
        row.audited, row.parameters = facts[node.key]["audited"], facts[node.key]["parameters"]
        row.cached = node.key not in self.schedule.fitted
        row.notes = list(dict.fromkeys(note for fact in facts.values() for note in fact["notes"]))
        if node.spec.family == NEVER_SEEN:
            node = node.parts[0]
        row.details = dict(facts[node.key]["details"])
        shown: Node | None = node
        if node.spec.is_mixture:
            fixed = getattr(node.spec.settings, "weights", None)
            weights = row.details.pop("weights")
            row.mix = "/".join(f"{w:.2g}" for w in weights) if fixed else node.spec.family[1:]
            for part, weight in zip(node.parts, weights, strict=True):
                label = self.names.get(str(part.spec), str(part.spec))
                row.weights[label] = row.weights.get(label, 0) + weight
            networks = {str(n.spec): n for n in node.walk() if n.spec.model.kind == "neural"}
            shown = networks.popitem()[1] if len(networks) == 1 else None
        if shown:
            values: dict[str, Any] = dict(shown.spec.settings) | facts[shown.key]["details"]
            for column in ("n", "c", "h", "m", "direct"):
                if type(values.get(column)) is (bool if column == "direct" else int):
                    setattr(row, column, values[column])


def _scoring(node: Node) -> list[Node]:
    """The nodes that take part in scoring: a mixture's parts do, a clustering does not."""
    reuses_scores = node.spec.is_mixture or node.spec.family == NEVER_SEEN
    return [node, *(one for part in node.parts if reuses_scores for one in _scoring(part))]

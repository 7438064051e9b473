"""From finished nodes, one for each seed, to a row of the table."""

import math
import statistics
from functools import cache
from typing import Any

import numpy as np

from lmduel._util.arrays import Floats
from lmduel._util.tensorfile import ENTRY_BYTES, size_as_metadata
from lmduel.corpora.tokens import UNK
from lmduel.evaluation import block_means, perplexity, word_perplexity
from lmduel.harness.cache.store import Scores
from lmduel.harness.codes import Code
from lmduel.harness.graph import Graph
from lmduel.harness.nodes import Node
from lmduel.harness.results import Row, SeedResult
from lmduel.harness.run_scores import RowScores
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs.registry import ADAPTED, PRETRAINED, WIDENED
from lmduel.harness.specs.spec import Spec


class RowMaker:
    def __init__(self, schedule: Schedule[Scores], graph: Graph) -> None:
        self.schedule, self.finished = schedule, schedule.finished
        self.graph, self.corpus = graph, graph.views.corpus
        self.names: dict[str, str] = {}  # of rows, by their specs
        self._code = cache(lambda view: Code(view, self.corpus))

    def code(self, node: Node) -> Code:
        return self._code(self.graph.view_of(node))

    def scores(self, nodes: list[Node], split: str, in_sample: bool = False) -> list[Floats]:
        """Empty unless every node has them. Validation is cross-fitted, unless `in_sample`."""
        if not all(node.key in self.finished and split in node.splits for node in nodes):
            return []
        stored = [self.finished[node.key].scores[split] for node in nodes]
        if split == "valid" and not in_sample:
            return [one.cross_fitted for one in stored]
        return [one.log_probs for one in stored]

    def perplexities(self, nodes: list[Node], split: str, in_sample: bool = False) -> list[float]:
        return list(map(perplexity, self.scores(nodes, split, in_sample)))

    def bits_per_byte(self, nodes: list[Node], split: str, in_sample: bool = False) -> list[float]:
        return [
            self.code(node).bits_per_byte(split, self._by_split(node) | {split: scores})
            for node, scores in zip(nodes, self.scores(nodes, split, in_sample), strict=False)
        ]

    def row_scores(self, nodes: list[Node]) -> RowScores:
        bits = np.mean([self.code(node).word_bits(self._by_split(node)) for node in nodes], axis=0)
        return RowScores(bits.astype(np.float32), block_means(self.test_scores(nodes)))

    def _by_split(self, node: Node) -> dict[str, Floats]:
        return {split: one.log_probs for split, one in self.finished[node.key].scores.items()}

    def test_scores(self, nodes: list[Node]) -> Floats:
        return np.mean(self.scores(nodes, "test"), axis=0)

    def row(self, name: str, spec: Spec, by_seed: dict[int, Node], exports: dict[int, Node]) -> Row:
        by_seed = dict(list(by_seed.items())[: None if spec.is_seeded else 1])
        nodes = list(by_seed.values())
        view = self.graph.view_of(nodes[0])
        row = Row(
            name=name,
            kind=spec.kind,
            spec=str(spec),
            seeded=spec.is_seeded,
            pretrained=any(one.family == PRETRAINED for one in spec.walk()),
            signature=view.signature,
            tokens=view.tokens,
            vocabulary=len(view.vocabulary),
            unknown_rate=view.unknown_rate(),
        )
        failures = (self.schedule.failures.get(node.key) for node in (*nodes, *exports.values()))
        row.error = next(filter(None, failures), None)
        if not row.error:
            self._add_figures(row, by_seed, exports)
            self._add_in_sample(row, nodes)
            self._add_costs(row, nodes[0])
            row.size_bytes = self._size(exports[next(iter(by_seed))])
            row.sees_beyond_sentence = self._sees_beyond_sentence(nodes[0])
            row.cut_short = self.schedule.cut_short(nodes)
            self._add_shape(row, nodes[0])
        return row

    def _add_figures(self, row: Row, by_seed: dict[int, Node], exports: dict[int, Node]) -> None:
        nodes = list(by_seed.values())
        ppl = {split: self.perplexities(nodes, split) for split in ("train", "valid", "test")}
        bpb = {split: self.bits_per_byte(nodes, split) for split in ("valid", "test")}
        row.train_ppl, row.valid_ppl, row.test_ppl = map(mean, ppl.values())
        for split, values in bpb.items():
            measure, bits = self.corpus.texts[split].measure, statistics.mean(values)
            setattr(row, f"{split}_bpb", bits)
            setattr(row, f"{split}_word_ppl", word_perplexity(bits, measure.size, measure.words))
        row.bits_per_token = math.log2(row.test_ppl or 1)
        is_known = self.graph.view_of(nodes[0]).events["test"] != UNK
        row.test_tokens = len(is_known)
        if is_known.any():
            row.test_ppl_in_vocab = perplexity(self.test_scores(nodes)[is_known])
        for test in self.corpus.other_tests:
            if values := self.perplexities(nodes, f"test {test}"):
                row.other_tests[test] = statistics.mean(values)
                row.other_tests_bpb[test] = statistics.mean(
                    self.bits_per_byte(nodes, f"test {test}")
                )
        row.seeds = [
            SeedResult(
                seed=seed,
                valid_ppl=ppl["valid"][at],
                test_ppl=ppl["test"][at],
                valid_bpb=bpb["valid"][at],
                test_bpb=bpb["test"][at],
                model=exports[seed].key,
            )
            for at, seed in enumerate(by_seed)
        ]
        if len(nodes) > 1:
            row.valid_sd, row.test_sd = (statistics.stdev(ppl[s]) for s in ("valid", "test"))
            row.valid_bpb_sd, row.test_bpb_sd = map(statistics.stdev, bpb.values())
            row.spread = self._spread(nodes)

    def _add_in_sample(self, row: Row, nodes: list[Node]) -> None:
        if self.finished[nodes[0].key].scores["valid"].by_fold is None:
            return
        by_seed = self.perplexities(nodes, "valid", in_sample=True)
        row.valid_ppl_in_sample = mean(by_seed)
        row.valid_bpb_in_sample = mean(self.bits_per_byte(nodes, "valid", in_sample=True))
        for seed, figure in zip(row.seeds, by_seed, strict=True):
            seed.valid_ppl_in_sample = figure

    def _sees_beyond_sentence(self, node: Node) -> bool | None:
        data = self.graph.data[node.data]
        if data.vocabulary.eos < 0:
            return None
        if data.lines_alone:
            return False
        answers = {
            self.finished[one.key].metadata["sees_beyond_sentence"]
            for one in self.schedule.in_use(node)
        }
        if True in answers:
            return True
        return None if None in answers else False

    def _spread(self, nodes: list[Node]) -> float:
        return max(
            statistics.stdev(values) / statistics.mean(values)
            for alike in zip(*(node.walk() for node in nodes), strict=True)
            for values in (self.perplexities(list(alike), split) for split in ("valid", "test"))
        )

    def _add_costs(self, row: Row, node: Node) -> None:
        self.schedule.add_costs(row, [node])
        used = self.schedule.in_use(node)
        row.audited = not any(one.spec.is_outside for one in used)
        scoring = {node.key} | {p.key for one in used if one.spec.is_combination for p in one.parts}
        row.score_seconds = sum(
            self.finished[one.key].scores[split].seconds
            for one in used
            for split in ("valid", "test")
            if one.key in scoring
        )

    def _size(self, node: Node) -> int | None:
        """Of its native file, with any pretrained weights that the file only names."""
        used = self.schedule.in_use(node)
        kept = [self.finished[one.key].metadata for one in used]
        if not all(metadata["saved"] for metadata in kept):
            return None
        size = sum(
            metadata["bytes"] + size_as_metadata(metadata["saved"]["models"]) for metadata in kept
        )
        for vocabulary in {one.data: self.graph.data[one.data].vocabulary for one in used}.values():
            size += len("\n".join(vocabulary.words).encode()) + ENTRY_BYTES
            size += size_as_metadata(vocabulary.tokenizer.to_json())
        for one, metadata in zip(used, kept, strict=True):
            if one.spec.family == PRETRAINED and not one.spec.learns:
                size += 4 * metadata["parameters"]
        return size + 2 * ENTRY_BYTES

    def _unwidened(self, node: Node) -> Node:
        while node.spec.family == WIDENED:
            (key,) = self.finished[node.key].metadata["uses"]
            node = next(part for part in node.parts if part.key == key)
        return node

    def _add_shape(self, row: Row, node: Node) -> None:
        """The paper's columns, and a mixture's weights."""
        node = self._unwidened(node)
        row.details = dict(self.finished[node.key].metadata["details"])
        shown: Node | None = node.parts[0] if node.spec.family == ADAPTED else node
        if node.spec.is_mixture:
            fixed = getattr(node.spec.settings, "weights", None)
            weights = row.details.pop("weights")
            row.mix = "/".join(f"{w:.2g}" for w in weights) if fixed else node.spec.family[1:]
            for part, weight in zip(node.spec.parts, weights, strict=True):
                label = self.names.get(str(part), str(part))
                row.part_names[label] = self.names.get(str(part)) or part.written(every_key=False)
                row.weights[label] = row.weights.get(label, 0) + weight
            leaves = (one for one in node.walk() if not one.spec.is_combination)
            trained = (one for one in leaves if one.spec.family != ADAPTED)
            networks = {str(one.spec): one for one in trained if one.spec.kind == "neural"}
            shown = networks.popitem()[1] if len(networks) == 1 else None
        if shown:
            details = self.finished[shown.key].metadata["details"]
            values: dict[str, Any] = dict(shown.spec.settings) | details
            for column in ("n", "c", "h", "m", "direct"):
                if type(values.get(column)) is (bool if column == "direct" else int):
                    setattr(row, column, values[column])


def mean(values: list[float]) -> float | None:
    return statistics.mean(values) if values else None

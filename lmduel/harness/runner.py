"""A suite on a corpus, from the first check to the results."""

import hashlib
import math
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import numpy as np

from lmduel._util import progress
from lmduel._util.arrays import Ids
from lmduel.baselines.arpa import kenlm_model
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.tokens import UNK
from lmduel.errors import InputError
from lmduel.harness import analysis, workers
from lmduel.harness.cache.store import Store
from lmduel.harness.environment import describe_environment
from lmduel.harness.fitting import TRAIN_SAMPLE, Fitter
from lmduel.harness.graph import Data, Graph, Node
from lmduel.harness.outside_scores import OutsideSettings, read_scores
from lmduel.harness.results import CorpusFacts, Results, Row
from lmduel.harness.rows import RowMaker
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs import registry
from lmduel.harness.specs.spec import Spec
from lmduel.harness.specs.suite import Suite

KENLM_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Request:
    corpus: Corpus
    suite: Suite
    seeds: list[int] = field(default_factory=lambda: [0])
    device: str = "auto"
    options: dict[str, Any] = field(default_factory=dict)  # that the corpus was read with
    other_tests: dict[str, Ids] = field(default_factory=dict)
    accuracy: bool = False
    verify: bool = False


def require_device(device: str) -> None:
    if device not in ("auto", "cpu"):
        from lmduel.neural.network import choose_device

        choose_device(device)


class Runner:
    """Making one checks the whole request; nothing is trained before `run`."""

    def __init__(self, request: Request, store: Store) -> None:
        self.request, self.store, corpus = request, store, request.corpus
        tests = {f"test {name}": ids for name, ids in request.other_tests.items()}
        self.data = Data(
            corpus.vocabulary, corpus.train, corpus.valid, {"test": corpus.test} | tests
        )
        self.graph = Graph(self.data, request.device)
        require_device(request.device)
        if request.verify:
            kenlm_model.import_kenlm()
        self.sweeps = request.suite.candidates()
        specs = [*request.suite.specs({}).values()]
        specs += [spec for sweep in self.sweeps.values() for spec in sweep.values()]
        rows = [node for spec in specs for node in self._nodes(spec).values()]
        self.planned = {node.key: node for row in rows for node in row.walk()}
        for node in self.planned.values():
            self._check_outside_scores(node)
        facts = [[row.name for row in request.suite.rows], request.seeds, [row.key for row in rows]]
        self.digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
        self.models: set[str] = set()  # the keys of the rows' models and their parts

    def _nodes(self, spec: Spec) -> dict[int, Node]:
        never_seen = self.request.suite.never_seen
        return {seed: self.graph.row(spec, seed, never_seen) for seed in self.request.seeds}

    def _check_outside_scores(self, node: Node) -> None:
        if isinstance(node.spec.settings, OutsideSettings):
            if node.seen_only:
                raise InputError(
                    "a row of scores cannot take the never-seen correction; turn it off"
                )
            for split, ids in (("valid", self.data.valid), ("test", self.data.tests["test"])):
                read_scores(node.spec.settings, split, self.data.vocabulary, ids)

    def repeats(self, earlier: Results, models: Store) -> bool:
        """Whether this run can only give the earlier one's figures again."""
        users = [
            key for key, node in self.planned.items() if not registry.is_ours(node.spec.family)
        ]
        return earlier.request == self.digest and all(map(models.find, users))

    def run(self, jobs: int = 1, scheduler: str | None = None) -> Results:
        request, began = self.request, time.perf_counter()
        with ExitStack() as stack:
            submit = None
            if scheduler:
                submit = stack.enter_context(workers.cluster(self.data, self.store, scheduler))
            elif jobs > 1:
                submit = stack.enter_context(workers.processes(self.data, self.store, jobs))
            schedule = Schedule(Fitter(self.data, self.store), submit)
            maker = RowMaker(schedule, request.corpus.signature, {})
            tried = self._sweep(schedule, maker)
            winners = {
                name: self.sweeps[name][min(found, key=lambda label: found[label] or math.inf)]
                for name, found in tried.items()
            }
            specs = request.suite.specs(winners)
            nodes = {name: self._nodes(spec) for name, spec in specs.items()}
            schedule.finish([(name, node) for name in nodes for node in nodes[name].values()])

        progress.report("comparing")
        maker.names = {str(spec): name for name, spec in reversed(specs.items())}
        breakdown, rows, scores = analysis.Breakdown(request.corpus), [], {}
        for name, spec in specs.items():
            rows.append(row := maker.row(name, spec, nodes[name], list(request.other_tests)))
            row.sweep, by_seed = tried.get(name, {}), list(nodes[name].values())
            if not row.error:
                scores[name] = maker.test_scores(by_seed)
                breakdown.fill_in(row, scores[name])
                self.models |= {part.key for node in by_seed for part in node.walk()}
                if row.audited and not schedule.interrupted:
                    self._examine(row, by_seed[0], schedule.fitter)
        return Results(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=time.perf_counter() - began,
            request=self.digest,
            corpus=self._corpus_facts(breakdown),
            suite=request.suite,
            seeds=request.seeds,
            device=request.device,
            train_sample=min(TRAIN_SAMPLE, len(self.data.train)),
            accuracy_sample=min(analysis.ACCURACY_SAMPLE, len(request.corpus.test))
            if request.accuracy
            else None,
            verified=request.verify,
            interrupted=schedule.interrupted,
            environment=describe_environment(),
            rows=rows,
            comparisons=analysis.compare(rows, scores),
        )

    def _sweep(self, schedule: Schedule, maker: RowMaker) -> dict[str, dict[str, float | None]]:
        """The validation perplexity of each candidate of each row that sweeps."""
        nodes = {
            name: {label: list(self._nodes(spec).values()) for label, spec in sweep.items()}
            for name, sweep in self.sweeps.items()
        }
        schedule.finish(
            [
                (f"{name} {label}", n)
                for name in nodes
                for label, ns in nodes[name].items()
                for n in ns
            ]
        )
        return {
            name: {label: maker.mean_perplexity(ns, "valid") for label, ns in sweep.items()}
            for name, sweep in nodes.items()
        }

    def _examine(self, row: Row, node: Node, fitter: Fitter) -> None:
        """The optional checks, which need the model itself."""
        if self.request.accuracy:
            progress.report(f"{row.name}: accuracy")
            row.top1, row.top5 = analysis.accuracy(fitter.load(node), self.request.corpus.test)
        if node.spec.family == registry.NEVER_SEEN:
            node = node.parts[0]
        if self.request.verify and issubclass(node.spec.model, BackoffModel):
            progress.report(f"{row.name}: scoring again in KenLM")
            model, test = fitter.load(node), fitter.data_for(node).tests["test"]
            if isinstance(model, BackoffModel) and model.trie.order in kenlm_model.ORDERS:
                row.kenlm_difference = kenlm_model.difference_from_kenlm(model, test)
                if not row.kenlm_difference <= KENLM_TOLERANCE:
                    row.error = f"KenLM scores an event {row.kenlm_difference:.2g} apart in log10"

    def _corpus_facts(self, breakdown: analysis.Breakdown) -> CorpusFacts:
        corpus, others = self.request.corpus, self.request.other_tests
        return CorpusFacts(
            name=corpus.name,
            options=self.request.options,
            signature=corpus.signature,
            train_hash=corpus.train_hash,
            vocabulary=len(corpus.vocabulary),
            never_seen_words=breakdown.never_seen_words,
            tokens={split: len(ids) for split, ids in corpus.splits.items()},
            unknown_rate=corpus.unknown_rate,
            overlap=corpus.overlap,
            other_tests={name: float(np.mean(ids == UNK)) for name, ids in others.items()},
            events_by_word_count={name: len(at) for name, at in breakdown.by_word.items()},
            events_by_context_count={name: len(at) for name, at in breakdown.by_context.items()},
        )

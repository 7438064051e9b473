"""A suite on a corpus, from the first check to the results."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lmduel._util import progress
from lmduel._util.memory import shared_among
from lmduel.baselines.arpa import kenlm_model
from lmduel.baselines.arpa.imported import ImportedArpa
from lmduel.baselines.ngrams.backoff import BackoffModel
from lmduel.corpora.corpus import Corpus
from lmduel.corpora.pieces import is_built_in
from lmduel.corpora.views import Views
from lmduel.errors import InputError
from lmduel.harness import analysis, leaks, workers
from lmduel.harness.cache.fingerprint import digest, file_digest, users_files
from lmduel.harness.cache.store import Scores, Store
from lmduel.harness.corpus_metadata import corpus_metadata
from lmduel.harness.environment import require_device
from lmduel.harness.fitting import Fitter
from lmduel.harness.graph import TRAIN_SAMPLE, Graph
from lmduel.harness.log_base import check_scores
from lmduel.harness.nodes import Node
from lmduel.harness.outside_scores import OutsideSettings
from lmduel.harness.rescoring import Rescoring
from lmduel.harness.results import Comparison, CorpusMetadata, Leak, Results, Row, share_tokens
from lmduel.harness.rows import RowMaker
from lmduel.harness.run_metadata import run_metadata
from lmduel.harness.run_scores import RunScores, margins
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs import registry
from lmduel.harness.specs.spec import Spec
from lmduel.harness.specs.suite import Suite
from lmduel.harness.sweeps import Sweep

KENLM_TOLERANCE = 1e-4
_Nodes = dict[str, dict[int, Node]]  # by row and seed


@dataclass(frozen=True)
class Request:
    corpus: Corpus
    suite: Suite
    seeds: list[int] = field(default_factory=lambda: [0])
    device: str = "auto"
    options: dict[str, Any] = field(default_factory=dict)  # that the corpus was read with
    accuracy: bool = False
    verify: bool = False
    jobs: int = 1
    lines_alone: bool = False
    time_budget: float | None = None  # in seconds, for each network
    memory: int | None = None  # in bytes, for the counting of all jobs together
    rescoring: Rescoring | None = None


class Runner:
    """Making one checks the whole request; nothing is trained before `run`."""

    def __init__(self, request: Request, store: Store) -> None:
        self.request, self.store, corpus = request, store, request.corpus
        self.corpus_name = corpus.name
        memory = request.memory and request.memory // request.jobs
        self.graph = Graph(
            Views(corpus), request.device, request.lines_alone, request.time_budget, memory
        )
        require_device(request.device)
        if request.verify:
            kenlm_model.import_kenlm()
        self.sweeps = request.suite.candidates()
        specs = [*request.suite.specs({}).values()]
        specs += [spec for sweep in self.sweeps.values() for spec in sweep.values()]
        for row in (row for row in request.suite.rows if "tokens" in row.sweep):
            for candidate in self.sweeps[row.name].values():  # its mixtures must suit any winner
                specs += request.suite.specs({row.name: candidate}).values()
        with shared_among(min(request.jobs, len(specs) * len(request.seeds))):
            rows = [node for spec in specs for node in self._nodes(spec).values()]
        nodes = {node for row in rows for node in row.walk()}
        for node in nodes:
            self._check_outside_scores(node)
        for view in {self.graph.view_of(node) for node in nodes}:
            analysis.require_room_for_trigram(view)
        self.model_files = {
            path: file_digest(path)
            for path in {path for spec in specs for one in spec.walk() for path in _files_of(one)}
        }
        names = [row.name for row in request.suite.rows]
        tests = {
            split: text.measure.digest for split, text in corpus.texts.items() if split != "train"
        }
        fits = [row.request for row in rows]
        if request.rescoring:
            tests["n-best lists"] = request.rescoring.digest
        if sizes := [row.max_bytes for row in request.suite.rows if row.max_bytes]:
            tests["sizes"] = str(sizes)
        self.digest = digest([names, request.seeds, fits, tests, request.lines_alone])[:16]
        self.models: set[str] = set()  # the keys of the rows' models and their parts
        self.run_scores = RunScores(text_digest=corpus.texts["test"].measure.digest)
        self._leaks: dict[str, list[Leak]] = {}

    def _nodes(self, spec: Spec) -> dict[int, Node]:
        never_seen = self.request.suite.never_seen
        nodes = {seed: self.graph.row(spec, seed, never_seen) for seed in self.request.seeds}
        self.store.transient.update(key for node in nodes.values() for key in node.transient_keys())
        return nodes

    def _check_outside_scores(self, node: Node) -> None:
        if isinstance(settings := node.spec.settings, OutsideSettings):
            if self.request.lines_alone and not settings.lines_alone:
                raise InputError(
                    f"--lines-alone cannot change the scores in {settings.valid}; if each line "
                    "was scored from nothing, give their row lines_alone=yes"
                )
            check_scores(settings, self.graph.data[node.data], self.store)

    def run(self, scheduler: str | None = None) -> Results:
        request, data, began = self.request, self.graph.data, time.perf_counter()
        fitter = Fitter(data, self.store)
        with workers.chosen(data, self.store, request.jobs, scheduler) as submit:
            schedule = Schedule(fitter, submit)
            maker = RowMaker(schedule, self.graph)
            sweeps = self._sweep(schedule, maker)
            winners = {name: self.sweeps[name][one.winner()] for name, one in sweeps.items()}
            specs = request.suite.specs(winners)
            nodes, exports = self._finish(specs, schedule)

        progress.report("comparing")
        maker.names = {str(spec): name for name, spec in reversed(specs.items())}
        rows = [maker.row(name, spec, nodes[name], exports[name]) for name, spec in specs.items()]
        for row in (row for row in rows if row.name in sweeps):
            sweeps[row.name].fill_in(row)
        finished = {row.name: list(nodes[row.name].values()) for row in rows if not row.error}
        for row in (row for row in rows if row.name in finished):
            self._keep(exports[row.name], maker)
            row.leaks = self._own_leaks(maker.schedule.in_use(finished[row.name][0]), fitter)
            if row.audited and not schedule.interrupted:
                self._examine(row, finished[row.name][0], fitter)
                self._rescore(row, exports[row.name][request.seeds[0]], fitter)
        facts = corpus_metadata(request.corpus, request.options)
        comparisons = self._compare(rows, finished, maker, facts)
        sampled = min(analysis.ACCURACY_SAMPLE, max(row.test_tokens for row in rows))
        return Results(
            **run_metadata(request, self.digest, began, schedule.interrupted),
            corpus=facts,
            suite=request.suite.rewritten(self.graph.with_commits),
            lines_alone=request.lines_alone,
            train_sample=min(TRAIN_SAMPLE, len(request.corpus.train)),
            accuracy_sample=sampled if request.accuracy else None,
            verified=request.verify,
            rows=rows,
            comparisons=comparisons,
            settings=[one for name, sweep in sweeps.items() for one in sweep.settings(name, maker)],
            nbest=request.rescoring.files if request.rescoring else [],
            nbest_hash=request.rescoring.digest if request.rescoring else None,
        )

    def _finish(self, specs: dict[str, Spec], schedule: Schedule[Scores]) -> tuple[_Nodes, _Nodes]:
        """The nodes that are ranked, and those that are exported."""
        nodes = {name: self._nodes(spec) for name, spec in specs.items()}
        exports = {name: self._exports(spec, nodes[name]) for name, spec in specs.items()}
        schedule.finish([(name, node) for name in specs for node in exports[name].values()])
        return nodes, exports

    def _sweep(self, schedule: Schedule[Scores], maker: RowMaker) -> dict[str, Sweep]:
        specs = {
            f"{name} {label}": spec
            for name, candidates in self.sweeps.items()
            for label, spec in candidates.items()
        }
        nodes, exports = self._finish(specs, schedule)
        sweeps = {}
        for row in (row for row in self.request.suite.rows if row.sweep):
            sweep = sweeps[row.name] = Sweep({}, {}, row.max_bytes)
            for label in self.sweeps[row.name]:
                name = f"{row.name} {label}"
                sweep.rows[label] = maker.row(name, specs[name], nodes[name], exports[name])
                sweep.nodes[label] = list(nodes[name].values())
                if not sweep.rows[label].error:
                    self._keep(exports[name], maker)
        return sweeps

    def _keep(self, exports: dict[int, Node], maker: RowMaker) -> None:
        self.models |= {
            part.key for node in exports.values() for part in maker.schedule.in_use(node)
        }

    def _exports(self, spec: Spec, nodes: dict[int, Node]) -> dict[int, Node]:
        exports = {seed: self.graph.exported(spec, node) for seed, node in nodes.items()}
        self.store.transient.update(
            key for node in exports.values() for key in node.transient_keys()
        )
        return exports

    def _compare(
        self,
        rows: list[Row],
        finished: dict[str, list[Node]],
        maker: RowMaker,
        facts: CorpusMetadata,
    ) -> list[Comparison]:
        """By perplexity, and broken down, where the rows share their tokens."""
        if not finished:
            return []
        word_sizes = np.diff(self.request.corpus.test_words.ends, prepend=0) + 1
        for row in (row for row in rows if row.name in finished and not row.error):
            self.run_scores.rows[row.name] = own = maker.row_scores(finished[row.name])
            row.margins = margins(row, own, word_sizes)
        if not share_tokens(rows):
            return analysis.compare(rows, "bpb", self.run_scores)
        scores = {name: maker.test_scores(nodes) for name, nodes in finished.items()}
        breakdown = analysis.Breakdown(self.graph.view_of(next(iter(finished.values()))[0]))
        facts.events_by_word_count = {name: len(at) for name, at in breakdown.by_word.items()}
        facts.events_by_context_count = {name: len(at) for name, at in breakdown.by_context.items()}
        for row in (row for row in rows if row.name in scores):
            breakdown.fill_in(row, scores[row.name])
        return analysis.compare(rows, "ppl", self.run_scores)

    def _own_leaks(self, nodes: list[Node], fitter: Fitter) -> list[Leak]:
        for node in (node for node in nodes if node.key not in self._leaks):
            found, spec = [], node.spec
            if spec.row.train:
                found = leaks.own_text_leaks(self.graph.view_of(node), str(spec.row.train))
            elif spec.family == "arpa" and isinstance(model := fitter.load(node), ImportedArpa):
                source = f"the n-grams of {model.settings.path}"
                found = leaks.file_leaks(model, fitter.data[node.data].splits, source)
            self._leaks[node.key] = found
        return [leak for node in nodes for leak in self._leaks[node.key]]

    def _rescore(self, row: Row, node: Node, fitter: Fitter) -> None:
        if not self.request.rescoring:
            return
        try:
            with progress.within(f"{row.name}: rescoring"):
                self.request.rescoring.fill_in(row, node, fitter)
        except Exception as error:  # one broken model must not cost the others
            row.error = fitter.failure(node, error)

    def _examine(self, row: Row, node: Node, fitter: Fitter) -> None:
        """The optional checks, which need the model itself."""
        if self.request.accuracy:
            progress.report(f"{row.name}: accuracy")
            data = fitter.data[node.data]
            scorer = data.as_scored(fitter.load(node))
            row.top1, row.top5 = analysis.accuracy(scorer, data.splits["test"])
        while node.spec.is_combination and not node.spec.is_mixture:
            node = node.parts[0]
        if self.request.verify and issubclass(node.spec.model, BackoffModel):
            progress.report(f"{row.name}: scoring again in KenLM")
            model, test = fitter.load(node), fitter.data[node.data].splits["test"]
            if isinstance(model, BackoffModel) and model.trie.order in kenlm_model.ORDERS:
                row.kenlm_difference = kenlm_model.difference_from_kenlm(model, test)
                if not row.kenlm_difference <= KENLM_TOLERANCE:
                    row.error = f"KenLM scores an event {row.kenlm_difference:.2g} apart in log10"


def _files_of(spec: Spec) -> list[Path]:
    files = [*spec.paths(), *([] if registry.is_ours(spec.family) else users_files(spec.family))]
    if spec.row.tokens and not is_built_in(spec.row.tokens):
        files.append(Path(spec.row.tokens))
    return [path for path in (*files, spec.row.train) if path and path.exists()]

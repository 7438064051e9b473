"""A task's suite on its data, from the first check to the results."""

import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from lmduel._util import progress
from lmduel.errors import InputError
from lmduel.harness import workers
from lmduel.harness.cache.fingerprint import digest
from lmduel.harness.cache.store import Store, SystemOutputs
from lmduel.harness.environment import require_device
from lmduel.harness.results import CorpusMetadata, Leak, Results, Row
from lmduel.harness.run_metadata import run_metadata
from lmduel.harness.run_scores import RunScores
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs.spec import Spec, parse
from lmduel.harness.specs.suite import Suite
from lmduel.harness.system_fitting import SystemFitter
from lmduel.harness.systems.graph import SystemGraph
from lmduel.harness.systems.rows import Fits, SystemRows, nodes_of
from lmduel.harness.systems.sweeps import SystemSweep
from lmduel.tasks.benchmark import Benchmark, Cell


@dataclass(frozen=True)
class SystemRequest:
    benchmark: Benchmark
    suite: Suite
    seeds: list[int] = field(default_factory=lambda: [0])
    device: str = "auto"
    jobs: int = 1
    time_budget: float | None = None  # in seconds, for each network


class SystemRunner:
    """Making one checks the whole request; nothing is trained before `run`."""

    def __init__(self, request: SystemRequest, store: Store) -> None:
        self.request, self.store, self.benchmark = request, store, request.benchmark
        self.corpus_name = self.benchmark.name
        self.models: set[str] = set()  # the keys of the rows' systems and their parts
        self.model_files: dict[Path, str] = {}
        self.run_scores = RunScores()
        require_device(request.device)
        if any(row.max_size for row in request.suite.rows):
            raise InputError("max_size is for language models; leave it out")
        self.graph = SystemGraph(self.benchmark, request.device, request.time_budget)
        self.sweeps = request.suite.candidates()
        specs = [*request.suite.specs({}).values()]
        if any(spec.family == "mct" for own in self.sweeps.values() for spec in own.values()):
            raise InputError("only a target's labels could choose mct's keys; give each a row")
        for name, candidates in self.sweeps.items():  # its mixtures must suit any winner
            specs += [
                one
                for spec in candidates.values()
                for one in request.suite.specs({name: spec}).values()
            ]
        fits = [node.request for spec in specs for node in nodes_of(self._everywhere(spec))]
        self.reference: Fits = {}
        if self.benchmark.needs_reference:
            self.reference = self._everywhere(parse(self.benchmark.reference))
        names = [row.name for row in request.suite.rows]
        self.digest = digest([names, request.seeds, fits, self.benchmark.facts.signature])[:16]

    def _everywhere(self, spec: Spec) -> Fits:
        return self._fits(dict.fromkeys(self.benchmark.cells, spec))

    def _fits(self, specs: dict[Cell, Spec]) -> Fits:
        fits = {
            seed: {cell: self.graph.row(spec, seed, cell) for cell, spec in specs.items()}
            for seed in self.request.seeds
        }
        self.store.transient.update(key for node in nodes_of(fits) for key in node.transient_keys())
        return fits

    def run(self, scheduler: str | None = None) -> Results:
        request, data, began = self.request, self.graph.data, time.perf_counter()
        with workers.chosen(data, self.store, request.jobs, scheduler) as submit:
            schedule = Schedule(SystemFitter(data, self.store), submit)
            maker = SystemRows(schedule, self.benchmark, self.reference)
            _finish(schedule, {self.benchmark.reference: self.reference})
            sweeps = {name: self._sweep(name, maker) for name in self.sweeps}
            specs = {
                cell: request.suite.specs(
                    {name: self.sweeps[name][one.winners[cell]] for name, one in sweeps.items()}
                )
                for cell in self.benchmark.cells
            }
            fits = {
                row.name: self._fits({cell: own[row.name] for cell, own in specs.items()})
                for row in request.suite.rows
            }
            _finish(schedule, fits)
        progress.report("comparing")
        rows = [self._row(name, own, maker) for name, own in fits.items()]
        self.run_scores.rows.update(
            {row.name: maker.row_scores[row.name] for row in rows if not row.error}
        )
        settings = [
            one
            for row in rows
            if row.name in sweeps
            for one in sweeps[row.name].settings(row, partial(self._row, maker=maker))
        ]
        return Results(
            **run_metadata(request, self.digest, began, schedule.interrupted),
            task=self.benchmark.task,
            corpus=_corpus_metadata(self.benchmark),
            suite=request.suite,
            train_sample=0,
            rows=rows,
            comparisons=maker.comparisons(rows, self.run_scores),
            settings=settings,
        )

    def _row(self, name: str, fits: Fits, maker: SystemRows) -> Row:
        row = maker.row(name, fits)
        if not row.error:
            self.models |= {one.key for node in nodes_of(fits) for one in node.walk()}
        return row

    def _sweep(self, name: str, maker: SystemRows) -> SystemSweep:
        fits = {label: self._everywhere(spec) for label, spec in self.sweeps[name].items()}
        _finish(maker.schedule, {f"{name} {label}": own for label, own in fits.items()})
        return SystemSweep(fits, maker)


def _finish(schedule: Schedule[SystemOutputs], rows: dict[str, Fits]) -> None:
    schedule.finish([(name, node) for name, fits in rows.items() for node in nodes_of(fits)])


def _corpus_metadata(benchmark: Benchmark) -> CorpusMetadata:
    facts = benchmark.facts
    return CorpusMetadata(
        name=benchmark.name,
        options=benchmark.options,
        signature=facts.signature,
        train_hash=facts.train_hash,
        vocabulary=len(benchmark.vocabulary),
        never_seen_words=0,
        tokens=facts.sizes,
        unknown_rate=0,
        overlap=None,
        leaks=[
            Leak(split=split, source=other, tokens=share)
            for (split, other), share in facts.shared.items()
        ],
        groups=facts.groups,
        scorers=facts.scorers,
        notes=facts.notes,
    )

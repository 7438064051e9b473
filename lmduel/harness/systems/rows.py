"""From a task's finished nodes to a row of the table, and the differences between rows."""

import statistics
from itertools import combinations
from typing import Any

from lmduel.evaluation import Estimate
from lmduel.harness.cache.store import SystemOutputs
from lmduel.harness.nodes import Node
from lmduel.harness.results import TASK_MEASURES, Comparison, Row, SeedResult, metric_name
from lmduel.harness.run_scores import RowScores, RunScores
from lmduel.harness.schedule import Schedule
from lmduel.harness.specs.registry import system_class
from lmduel.harness.specs.spec import Spec
from lmduel.harness.system_fitting import system_family
from lmduel.model import spec_text
from lmduel.tasks.benchmark import Benchmark, Cell, Figures, Outputs
from lmduel.tasks.system import cell_name

Fits = dict[int, dict[Cell, Node]]
"""A row's nodes, for each seed and cell."""


def nodes_of(fits: Fits) -> list[Node]:
    return [node for cells in fits.values() for node in cells.values()]


class SystemRows:
    def __init__(
        self, schedule: Schedule[SystemOutputs], benchmark: Benchmark, reference: Fits
    ) -> None:
        self.schedule, self.benchmark, self.reference = schedule, benchmark, reference
        self.measure = TASK_MEASURES[benchmark.task]
        self.row_scores: dict[str, RowScores] = {}  # of each finished row and setting
        self._specs: dict[str, Spec] = {}

    def _failure(self, fits: Fits) -> str | None:
        nodes = nodes_of(fits) + nodes_of(self.reference)
        return next(filter(None, (self.schedule.failures.get(node.key) for node in nodes)), None)

    def _outputs(self, cells: dict[Cell, Node]) -> Outputs:
        finished = self.schedule.finished
        return {
            cell: {split: one.arrays for split, one in finished[node.key].scores.items()}
            for cell, node in cells.items()
        }

    def _figures(self, fits: Fits) -> list[Figures]:
        reference = next(map(self._outputs, self.reference.values()), None)
        return [self.benchmark.figures(self._outputs(cells), reference) for cells in fits.values()]

    def valid_by_cell(self, fits: Fits) -> dict[Cell, float]:
        """Empty if any fit failed."""
        if self._failure(fits):
            return {}
        found = [one.valid for one in self._figures(fits)]
        return {cell: statistics.mean(one[cell] for one in found) for cell in found[0]}

    def row(self, name: str, fits: Fits) -> Row:
        first = nodes_of(fits)[0]
        spec, signature = first.spec, self.benchmark.facts.signature
        kind = (
            system_class(system_family(spec)).kind if spec.tasks == {"translation"} else spec.kind
        )
        row = Row(name=name, kind=kind, spec=str(spec), seeded=spec.is_seeded, signature=signature)
        row.error = self._failure(fits)
        if row.error:
            return row
        fits = dict(list(fits.items())[: None if spec.is_seeded else 1])
        self._add_figures(row, fits)
        nodes = list({node.key: node for node in next(iter(fits.values())).values()}.values())
        self.schedule.add_costs(row, nodes)
        finished = [self.schedule.finished[node.key] for node in nodes]
        row.score_seconds = sum(split.seconds for one in finished for split in one.scores.values())
        row.cut_short = self.schedule.cut_short(nodes_of(fits))
        if len(nodes) == 1:
            row.details = dict(finished[0].metadata["details"])
        self._specs[name] = spec
        return row

    def _add_figures(self, row: Row, fits: Fits) -> None:
        by_seed, measure = self._figures(fits), self.measure
        metrics = _mean([one.metrics for one in by_seed])
        breakdown = _mean([one.breakdown for one in by_seed])
        row.metrics, row.breakdown = _values(metrics), _values(breakdown)
        margins = {name: one.margin for name, one in (metrics | breakdown).items()}
        row.margins = {name: margin for name, margin in margins.items() if margin is not None}
        tested = metrics[metric_name("test", measure)]
        self.row_scores[row.name] = RowScores(pseudo_values=tested.pseudo_values)
        for (seed, cells), figures in zip(fits.items(), by_seed, strict=True):
            keys = {cell_name(cell): node.key for cell, node in cells.items()}
            own = _values(figures.metrics)
            row.seeds.append(
                SeedResult(seed=seed, metrics=own, model=min(keys.values()), systems=keys)
            )
        if len(by_seed) > 1:
            names = [metric_name(split, measure) for split in ("valid", "test")]
            deviations = [
                statistics.stdev(one.metrics[name] for one in row.seeds) for name in names
            ]
            row.valid_sd, row.test_sd = deviations
            row.spread = max(
                deviation / (row.metrics[name] or 1)
                for name, deviation in zip(names, deviations, strict=True)
            )

    def comparisons(self, rows: list[Row], scores: RunScores) -> list[Comparison]:
        """Each row against the task's usual one; rows that differ in one key; the two best."""
        named = {row.name: row for row in rows if not row.error}
        specs = {name: self._specs[name] for name in named}
        family = self.benchmark.reference
        if not specs:
            return []
        usual = next(
            (name for name, spec in specs.items() if spec.family == family), next(iter(specs))
        )
        pairs = [(name, usual, ("", "")) for name in specs if name != usual]
        for earlier, later in combinations(specs, 2):
            before, after = _keys(specs[earlier]), _keys(specs[later])
            if before and before.keys() == after.keys():
                changed = [key for key in before if before[key] != after[key]]
                if len(changed) == 1 and changed != ["family"]:
                    ours, theirs = (
                        spec_text("", {changed[0]: one[changed[0]]})[1:] for one in (after, before)
                    )
                    pairs.append((later, earlier, (ours, theirs)))
        best, *others = sorted(
            named, key=lambda one: -(named[one].figure("valid", self.measure) or 0)
        )
        if others and (best, others[0]) not in [pair[:2] for pair in pairs]:
            pairs.append((best, others[0], ("best row", "runner-up")))
        return [scores.compare(named[a], named[b], self.measure, roles) for a, b, roles in pairs]


def _keys(spec: Spec) -> dict[str, Any]:
    """Empty for a mixture of different parts."""
    if spec.is_ensemble:
        return _keys(spec.parts[0]) | {"ensemble": len(spec.parts)}
    return {} if spec.is_mixture else dict(spec.settings) | {"family": spec.family, "ensemble": 1}


def _mean(by_seed: list[dict[str, Estimate]]) -> dict[str, Estimate]:
    weights = [1 / len(by_seed)] * len(by_seed)
    return {
        name: Estimate.weighted_sum([one[name] for one in by_seed], weights) for name in by_seed[0]
    }


def _values(estimates: dict[str, Estimate]) -> dict[str, float]:
    return {name: one.value for name, one in estimates.items()}

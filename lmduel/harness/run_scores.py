"""What a run keeps of each row's scores on test, so that rows can be compared later.

It holds numbers alone, and none of the text.
"""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np

from lmduel._util.arrays import Array, Floats
from lmduel._util.files import SCORES_FILE
from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.errors import InputError
from lmduel.evaluation import Estimate, block_means, margin_of_blocks
from lmduel.harness.results import Comparison, Measure, Results, Row, is_higher_better

_KIND = "test scores"


@dataclass(frozen=True)
class RowScores:
    """Of one row. Of several seeds, the mean."""

    word_bits: Array | None = None  # the surprisal of each word
    event_blocks: Floats | None = None  # the mean log-probability in each block of events
    pseudo_values: Floats | None = None  # of a task's figure

    def blocks(self, measure: Measure) -> Floats:
        """Log-probabilities that pair up with those of any row that the measure compares."""
        assert self.word_bits is not None and self.event_blocks is not None
        if measure == "ppl":
            return self.event_blocks
        return block_means(-math.log(2) * self.word_bits.astype(float))


@dataclass(frozen=True)
class RunScores:
    rows: dict[str, RowScores] = field(default_factory=dict)
    text_digest: str | None = None  # of the test text

    def write(self, folder: Path, results: Results) -> None:
        arrays = {
            f"{number}/{name}": array
            for number, one in enumerate(self.rows.values())
            for name, array in vars(one).items()
            if array is not None
        }
        metadata = {"run": _identity(results), "rows": list(self.rows), "text": self.text_digest}
        write_tensors(folder / SCORES_FILE, _KIND, arrays, metadata)

    @staticmethod
    def read(folder: Path, results: Results) -> "RunScores":
        path = folder / SCORES_FILE
        arrays, metadata = read_tensors(path, _KIND) if path.exists() else ({}, {})
        if metadata.get("run") != _identity(results):
            raise InputError(
                f"{folder} does not hold this run's {SCORES_FILE}; to make it, repeat the run"
            )
        rows = {
            name: RowScores(*(arrays.get(f"{number}/{one.name}") for one in fields(RowScores)))
            for number, name in enumerate(metadata["rows"])
        }
        return RunScores(rows, metadata["text"])

    def of(self, row: Row) -> RowScores:
        if row.error:
            raise InputError(f"{row.name} failed, so the run has no scores of it")
        if row.name not in self.rows:
            raise InputError(
                f"{row.name} is a setting of a sweep; see Sweeps in the report, or make it a row"
            )
        return self.rows[row.name]

    def compare(
        self, contender: Row, baseline: Row, measure: Measure, roles: tuple[str, str] = ("", "")
    ) -> Comparison:
        sides = self.of(contender), self.of(baseline)
        ours, theirs = (row.figure("test", measure) or 0 for row in (contender, baseline))
        ratio, difference = theirs / (ours or 1), None
        if is_higher_better(measure):
            terms = [
                Estimate(ours, sides[0].pseudo_values),
                Estimate(theirs, sides[1].pseudo_values),
            ]
            gain = Estimate.weighted_sum(terms, [1, -1])
            difference, margin = gain.value, gain.margin
            interval = None if margin is None else (difference - margin, difference + margin)
        else:
            interval = interval_of_ratio(ratio, measure, sides[1], sides[0])
        return Comparison(
            contender=contender.name,
            baseline=baseline.name,
            contender_role=roles[0],
            baseline_role=roles[1],
            measure=measure,
            ratio=ratio,
            difference=difference,
            interval=interval,
        )


def interval_of_ratio(
    ratio: float, measure: Measure, baseline: RowScores, contender: RowScores
) -> tuple[float, float] | None:
    theirs, ours = baseline.blocks(measure), contender.blocks(measure)
    if measure == "ppl":
        margin = margin_of_blocks(ours - theirs)
        return (ratio * math.exp(-margin), ratio * math.exp(margin)) if margin < 500 else None
    # A ratio of two means varies as this difference does, to first order.
    margin = margin_of_blocks(theirs - ratio * ours) / abs(ours.mean())
    return (ratio - margin, ratio + margin) if math.isfinite(margin) else None


def margins(row: Row, scores: RowScores, word_sizes: Array) -> dict[str, float]:
    """Half of the 95% interval of each of its test figures. `word_sizes` are in bytes."""
    assert row.test_ppl and row.test_bpb is not None
    bits, sizes = scores.blocks("bpb"), block_means(word_sizes)
    relative = margin_of_blocks(bits / bits.mean() - sizes / sizes.mean())
    with np.errstate(over="ignore"):
        of_perplexity = row.test_ppl * float(np.sinh(margin_of_blocks(scores.blocks("ppl"))))
    found = {"test_ppl": of_perplexity, "test_bpb": row.test_bpb * relative}
    return {name: margin for name, margin in found.items() if math.isfinite(margin)}


def _identity(results: Results) -> str:
    return f"{results.request} {results.created}"

"""The regression gate: a run against a baseline, row by row. Nothing passes by being absent."""

import math
from dataclasses import dataclass

from lmduel.corpora.corpus import signature_difference
from lmduel.errors import InputError
from lmduel.harness.results import Results, Row

DETERMINISTIC = 2e-4
SPREADS, SEEDED_FLOOR = 3, 0.01


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: str  # same, improved, new; regressed, failed, missing
    split: str = "test"
    before: float | None = None
    after: float | None = None
    tolerance: float | None = None
    remark: str = ""

    @property
    def passed(self) -> bool:
        return self.outcome in ("same", "improved", "new")

    @property
    def change(self) -> float | None:
        return self.after / self.before - 1 if self.after and self.before else None


def default_tolerance(seeded: bool, spread: float) -> float:
    return max(SPREADS * spread, SEEDED_FLOOR) if seeded else DETERMINISTIC


def tolerance_of(results: Results, row: Row) -> float:
    stated = next((one.tolerance for one in results.suite.rows if one.name == row.name), None)
    return default_tolerance(row.seeded, row.spread) if stated is None else stated


def has_figures(row: Row) -> bool:
    return not row.error and all(
        1 - 1e-3 <= (v or 0) < math.inf for v in (row.valid_ppl, row.test_ppl)
    )


def judge(run: Results, baseline: Results, tolerances: dict[str, float]) -> list[Verdict]:
    if not baseline.rows:
        raise InputError("the baseline has no rows, so there is nothing to compare")
    theirs = baseline.corpus.signature
    for ours in (run.corpus.signature, *(row.signature for row in (*run.rows, *baseline.rows))):
        if ours != theirs:
            raise InputError(
                f"the run and the baseline cannot be compared: {signature_difference(ours, theirs)}"
            )
    if run.suite.never_seen != baseline.suite.never_seen and run.corpus.never_seen_words:
        raise InputError("only one of the run and the baseline has the never-seen correction")
    for name, tolerance in tolerances.items():
        baseline.row(name)
        if not 0 <= tolerance < math.inf:
            raise InputError(
                f"the tolerance of {name} must be a share such as 0.01, not {tolerance}"
            )
    now, verdicts = {row.name: row for row in run.rows}, []
    for before in baseline.rows:
        if not has_figures(before) or not math.isfinite(before.spread):
            raise InputError(f"the baseline's row {before.name} has no figures; make it again")
        tolerance = tolerances.get(before.name, tolerance_of(baseline, before))
        verdicts.append(_verdict(before, now.pop(before.name, None), tolerance))
    for row in now.values():
        outcome = "new" if has_figures(row) else "failed"
        verdicts.append(Verdict(row.name, outcome, after=row.test_ppl, remark=row.error or ""))
    return verdicts


def _verdict(before: Row, after: Row | None, tolerance: float) -> Verdict:
    if after is None:
        return Verdict(before.name, "missing", before=before.test_ppl)
    if not has_figures(after):
        remark = after.error or "its perplexity is not a number"
        return Verdict(before.name, "failed", before=before.test_ppl, remark=remark)
    pairs = {
        s: (getattr(before, f"{s}_ppl"), getattr(after, f"{s}_ppl")) for s in ("test", "valid")
    }
    changes = {split: new / old - 1 for split, (old, new) in pairs.items()}
    split = next((split for split, change in changes.items() if change > tolerance), "test")
    change = changes[split]
    outcome = "regressed" if change > tolerance else "improved" if change < -tolerance else "same"
    remark = "its settings differ" * (before.spec != after.spec)
    return Verdict(before.name, outcome, split, *pairs[split], tolerance, remark)

"""The regression gate: a run against a baseline, row by row. Nothing passes by being absent."""

import math
from dataclasses import dataclass, replace

from lmduel.corpora.view import signature_difference
from lmduel.errors import InputError
from lmduel.harness.results import Leak, Measure, Results, Row, is_higher_better
from lmduel.harness.time_budget import share_text

DETERMINISTIC = 2e-4
SPREADS, SEEDED_FLOOR = 3, 0.01
NEW_OVERLAP = 0.02  # more training text brings a little by itself


@dataclass(frozen=True)
class Verdict:
    name: str
    outcome: str  # same, improved, new; regressed, failed, missing, leaked
    split: str = "test"
    before: float | None = None
    after: float | None = None
    tolerance: float | None = None
    remark: str = ""
    measure: Measure = "ppl"

    @property
    def passed(self) -> bool:
        return self.outcome in ("same", "improved", "new")

    @property
    def change(self) -> float | None:
        return self.after / self.before - 1 if self.after is not None and self.before else None


def default_tolerance(seeded: bool, spread: float) -> float:
    return max(SPREADS * spread, SEEDED_FLOOR) if seeded else DETERMINISTIC


def tolerance_of(results: Results, row: Row) -> float:
    stated = next((one.tolerance for one in results.suite.rows if one.name == row.name), None)
    return default_tolerance(row.seeded, row.spread) if stated is None else stated


def has_figures(results: Results, row: Row) -> bool:
    least = 0 if results.task else 1 - 1e-3
    measure = results.measure if results.task else "ppl"
    figures = [(row.figure(split, measure), least) for split in ("valid", "test")]
    if results.corpus.text_signature:
        figures += [(row.valid_bpb, 1e-300), (row.test_bpb, 1e-300)]
    return not row.error and all(
        value is not None and least <= value < math.inf for value, least in figures
    )


def judge(run: Results, baseline: Results, tolerances: dict[str, float]) -> list[Verdict]:
    _require_comparable(run, baseline)
    for name, tolerance in tolerances.items():
        baseline.row(name)
        if not 0 <= tolerance < math.inf:
            raise InputError(
                f"the tolerance of {name} must be a share such as 0.01, not {tolerance}"
            )
    now, verdicts = {row.name: row for row in run.rows}, []
    for before in baseline.rows:
        if not has_figures(baseline, before) or not math.isfinite(before.spread):
            raise InputError(f"the baseline's row {before.name} has no figures; make it again")
        tolerance = tolerances.get(before.name, tolerance_of(baseline, before))
        after, shown = now.pop(before.name, None), baseline.measure
        if after is None:
            verdict = Verdict(
                before.name, "missing", "test", before.figure("test", shown), measure=shown
            )
        elif has_figures(run, after):
            allowed = _tolerances(run, baseline, before, after, tolerance)
            if run.folds == baseline.folds:
                verdict = _verdict(before, after, allowed)
            else:  # only the figures that are not cross-fitted mean the same in both
                verdict = _verdict(before.in_sample(), after.in_sample(), allowed)
        else:
            remark = after.error or "its figures are not numbers"
            figure = before.figure("test", shown)
            verdict = Verdict(before.name, "failed", "test", figure, remark=remark, measure=shown)
        verdicts.append(verdict)
    for row in now.values():
        outcome, figure = (
            "new" if has_figures(run, row) else "failed",
            row.figure("test", run.measure),
        )
        verdicts.append(
            Verdict(row.name, outcome, after=figure, remark=row.error or "", measure=run.measure)
        )
    verdicts = [_unless_leaked(verdict, run, baseline) for verdict in verdicts]
    return [_noting_cut_short(verdict, run, baseline) for verdict in verdicts]


def _noting_cut_short(verdict: Verdict, run: Results, baseline: Results) -> Verdict:
    """How far such a network gets depends on the machine and its load."""
    cuts = [
        f"at {share_text(row.cut_short)} {when}"
        for when, results in (("now", run), ("in the baseline", baseline))
        for row in results.rows
        if row.name == verdict.name and row.cut_short is not None
    ]
    if not cuts:
        return verdict
    remark = f"not repeatable: cut short {' and '.join(cuts)}"
    return replace(verdict, remark="; ".join(filter(None, [verdict.remark, remark])))


def _unless_leaked(verdict: Verdict, run: Results, baseline: Results) -> Verdict:
    """A figure that owes anything to a new leak says nothing about the model."""
    now, then = (
        [leak for row in results.rows if row.name == verdict.name for leak in row.leaks]
        for results in (run, baseline)
    )
    leak = _new_corpus_leak(run, baseline)
    if not leak and verdict.outcome != "new":
        leak = _new_leak(now, then)
    return replace(verdict, outcome="leaked", remark=leak) if leak and verdict.passed else verdict


def _new_corpus_leak(run: Results, baseline: Results) -> str | None:
    now, then = run.corpus, baseline.corpus
    if then.leaks:
        return _new_leak([one for one in now.leaks if one.split in ("valid", "test")], then.leaks)
    if now.train_hash == then.train_hash:
        return None
    # Version 1 counted only test sentences, short ones too, and so no fewer than their tokens.
    before = Leak(split="test", source="train", tokens=then.overlap or 0)
    return _new_leak(
        [one for one in now.leaks if (one.split, one.source) == ("test", "train")], [before]
    )


def _new_leak(now: list[Leak], then: list[Leak]) -> str | None:
    shares = {(leak.split, leak.source): leak.tokens for leak in then}
    for leak in sorted(now, key=lambda leak: leak.split != "test"):
        if leak.tokens > (before := shares.get((leak.split, leak.source), 0)) + NEW_OVERLAP:
            return f"new overlap: {leak}, against {before:.0%} in the baseline"
    return None


def _require_comparable(run: Results, baseline: Results) -> None:
    if not baseline.rows:
        raise InputError("the baseline has no rows, so there is nothing to compare")
    if run.task != baseline.task:
        tasks = [one.task or "language modelling" for one in (run, baseline)]
        raise InputError("the run is of {} and the baseline of {}".format(*tasks))
    if run.task and run.corpus.signature != baseline.corpus.signature:
        raise InputError(
            "the run and the baseline cannot be compared: they are scored on other data or in "
            f"another way ({run.corpus.signature} against {baseline.corpus.signature})"
        )
    if run.lines_alone != baseline.lines_alone:
        which = "run" if run.lines_alone else "baseline"
        raise InputError(f"only the {which} scored each line alone, so the two cannot be compared")
    ours, theirs = run.corpus.signature, baseline.corpus.signature
    both_use_them = all(any(row.tokens == "corpus" for row in one.rows) for one in (run, baseline))
    if ours != theirs and both_use_them:
        causes = filter(None, [signature_difference(ours, theirs), _new_corpus_leak(run, baseline)])
        raise InputError(f"the run and the baseline cannot be compared: {'; '.join(causes)}")
    if run.suite.never_seen != baseline.suite.never_seen and run.corpus.never_seen_words:
        raise InputError("only one of the run and the baseline has the never-seen correction")


def _tolerances(
    run: Results, baseline: Results, before: Row, after: Row, tolerance: float
) -> dict[Measure, float]:
    """For each measure under which the two compare. The first is shown where none has regressed."""
    if run.task:
        return {run.measure: tolerance}
    found: dict[Measure, float] = {"ppl": tolerance} if before.signature == after.signature else {}
    text = baseline.corpus.text_signature
    if text and text == run.corpus.text_signature and before.test_bpb:
        # As many bits as would move the baseline's perplexity by the tolerance.
        bits = math.log2(1 + tolerance) * before.test_tokens
        in_bits: dict[Measure, float] = {
            "bpb": bits / baseline.corpus.bytes["test"] / before.test_bpb
        }
        found = in_bits | found if "bpb" in (run.measure, baseline.measure) else found | in_bits
    if not found:
        raise InputError(
            f"the row {before.name} cannot be compared with the baseline's: "
            f"{signature_difference(after.signature, before.signature)}, and "
            + ("so do the texts" if text else "the baseline has no bits per byte; make it again")
        )
    return found


def _verdict(before: Row, after: Row, tolerances: dict[Measure, float]) -> Verdict:
    remark = "its settings differ" if before.spec != after.spec else ""
    if before.signature != after.signature:
        remark = "its tokens or vocabulary differ"
    verdicts = []
    for measure, tolerance in tolerances.items():
        for split in ("test", "valid"):
            old, new = before.figure(split, measure), after.figure(split, measure)
            assert old is not None and new is not None
            outcome = "improved" if (new > old) == is_higher_better(measure) else "regressed"
            outcome = outcome if abs(new - old) > tolerance * old else "same"
            verdicts.append(
                Verdict(before.name, outcome, split, old, new, tolerance, remark, measure)
            )
    return next((verdict for verdict in verdicts if not verdict.passed), verdicts[0])

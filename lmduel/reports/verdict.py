"""A run in three sentences: what won, by how much and how surely, and at what cost."""

from lmduel._util.sizes import size_text
from lmduel.harness.results import Comparison, Results, Row, is_higher_better
from lmduel.reports.document import MEASURE_NAMES, figure_text, interval_text, percent
from lmduel.reports.ranking import best_row, ranked


def verdict(results: Results) -> str:
    if not (best := best_row(results)):
        return "No row finished."
    measure = results.measure
    name = "transfer accuracy" if measure == "accuracy" else f"test {MEASURE_NAMES[measure]}"
    figure = figure_text(best.figure("test", measure), measure)
    result = f"{figure} bits per byte on test" if measure == "bpb" else f"a {name} of {figure}"
    if len(results.finished) == 1:
        return f"{best.name} has {result}.{_choice(results)} It took {_cost(best)}."
    opening = f"{best.name} is best on validation, and has {result}."
    if not (found := _with_nearest_rival(results, best)):
        return f"{opening} It took {_cost(best)}."
    rival = results.row(found.baseline)
    costs = f"It took {_cost(best)}, against {_cost(rival)}."
    return f"{opening} {comparison_text(found, subject='It')} {costs}"


def comparison_text(one: Comparison, subject: str | None = None) -> str:
    """One sentence. `subject` stands for the contender."""
    (gain, ends), subject = _gain(one), subject or one.contender
    if not gain:
        return f"{subject} ties with {one.baseline} on test."
    if gain < 0:
        ends = [-end for end in reversed(ends)]
    if is_higher_better(one.measure):
        scale = 100 if one.measure == "accuracy" else 1
        size, *limits = (f"{scale * value:.1f}" for value in (abs(gain), *ends))
        lead = f"{size} points {'ahead of' if gain > 0 else 'behind'}"
    else:
        digits = 1 if abs(gain) >= 0.01 else 2
        size, *limits = (f"{value:.{digits}%}" for value in (abs(gain), *ends))
        lead = f"{size} {'lower' if gain > 0 else 'higher'} in {MEASURE_NAMES[one.measure]} than"
    claim = f"{subject} is {lead} {one.baseline} on test"
    if not limits:
        return f"{claim}, but the test text gives no interval for that."
    judgement = "more than chance would give" if one.is_significant else "so that may be chance"
    return f"{claim} (95% interval {limits[0]} to {limits[1]}), {judgement}."


def _gain(one: Comparison) -> tuple[float, list[float]]:
    """The contender's, and its interval: in points, or as a share of the baseline's figure."""
    if one.difference is not None:
        return one.difference, list(one.interval or ())
    ends = one.interval if one.interval and one.interval[0] > 0 else ()
    return 1 - 1 / one.ratio, [1 - 1 / end for end in ends]


def _with_nearest_rival(results: Results, best: Row) -> Comparison | None:
    own = {one.baseline: one for one in results.comparisons if one.contender == best.name}
    return next((own[row.name] for row in ranked(results) if row.name in own), None)


def _choice(results: Results) -> str:
    """What a lone row's sweep chose, and the setting that comes nearest on test."""
    chosen = [one.label for one in results.settings if one.is_chosen]
    others = [one for one in results.settings if one.ratio and not one.is_too_large]
    if len(chosen) != 1 or not others or results.task:
        return ""
    nearest = min(others, key=lambda one: one.ratio or 0)
    interval = f" (95% interval {interval_text(nearest.interval)})" if nearest.interval else ""
    return (
        f" Of its {len(results.settings)} settings, {chosen[0]} is best on validation; on test "
        f"the best other, {nearest.label}, is at {percent((nearest.ratio or 1) - 1)}{interval}."
    )


def _cost(row: Row) -> str:
    time = f"{row.seconds:.1f} s" if row.seconds < 10 else f"{row.seconds:,.0f} s"
    return f"{time} and {size_text(row.size_bytes)}" if row.size_bytes else time

"""The settings that a run's sweeps tried."""

from lmduel._util.sizes import size_text
from lmduel.harness.results import Measure, Results, Setting, share_tokens
from lmduel.reports.document import (
    MEASURE_NAMES,
    Section,
    Table,
    figure_text,
    interval_text,
    percent,
)


def sweeps_section(results: Results) -> Section | None:
    if not results.settings:
        return _sweeps_on_validation(results)
    measure: Measure = "ppl" if share_tokens([one.row for one in results.settings]) else "bpb"
    if results.task:
        measure = results.measure

    def cells(one: Setting) -> list[str]:
        figures = [figure_text(one.row.figure(s, measure), measure) for s in ("valid", "test")]
        size = size_text(one.row.size_bytes) if one.row.size_bytes else ""
        behind = [percent(one.ratio - 1) if one.ratio else "", interval_text(one.interval)]
        states = {"failed": one.row.error, "chosen": one.is_chosen, "too large": one.is_too_large}
        state = next((name for name, holds in states.items() if holds), "")
        return [one.sweep, one.label, size, *figures, *behind, state]

    columns = ["row", "settings", "size", "valid", "test", "above chosen", "95% interval", ""]
    table = Table(columns, list(map(cells, results.settings)), frozenset({0, 1, 7}))
    method = (
        f"In {MEASURE_NAMES[measure]}. The choice is made on validation. To export a setting, "
        "give its row and then its settings, with a space between."
    )
    return Section("Sweeps", [table.without_empty_columns(), method])


def _sweeps_on_validation(results: Results) -> Section | None:
    """Results that were stored without their settings."""
    sweeps_tokens = any(row.sweep_bpb and not row.sweep for row in results.rows)
    rows, measure = [], "bpb" if sweeps_tokens else results.measure
    for row in results.finished:
        chosen = row.valid_ppl if measure == "ppl" else row.valid_bpb
        for label, value in (row.sweep if measure == "ppl" else row.sweep_bpb).items():
            cells = figure_text(value, measure) or "failed", "chosen" if value == chosen else ""
            rows.append([row.name, label, *cells])
    columns = ["row", "settings", f"validation {MEASURE_NAMES[measure]}", ""]
    return Section("Sweeps", [Table(columns, rows, frozenset({0, 1, 3}))]) if rows else None

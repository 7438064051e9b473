"""Which rows a time budget cut short, and how far they got."""

from lmduel.harness.results import Results
from lmduel.harness.time_budget import share_text


def cut_short_warnings(results: Results) -> list[str]:
    """One for each share, so that a network and its mixtures are named together."""
    names: dict[str, list[str]] = {}
    for row in results.finished:
        if row.cut_short is not None:
            names.setdefault(share_text(row.cut_short), []).append(row.name)
    return [
        f"The time budget cut short {', '.join(rows)}: a network stopped at {share}, "
        "so the figures may not repeat."
        for share, rows in names.items()
    ]

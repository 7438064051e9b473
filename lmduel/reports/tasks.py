"""What the report of a translation or a sentiment run says."""

from typing import Any

from lmduel.harness.results import Comparison, Results, Row
from lmduel.harness.time_budget import budget_text
from lmduel.reports.alerts import alerts
from lmduel.reports.document import MEASURE_NAMES, Block, Section, Table, figure_text
from lmduel.reports.ranking import best_row, table_of_rows, title
from lmduel.reports.sweeps import sweeps_section
from lmduel.tasks.system import cell_name

_METRICS = {
    "translation": {
        "valid_bleu": "valid BLEU",
        "test_bleu": "test BLEU",
        "valid_chrf": "valid chrF",
        "test_chrf": "test chrF",
    },
    "sentiment": {
        "valid_accuracy": "valid %",
        "in_domain_accuracy": "in-domain %",
        "transfer_accuracy": "transfer %",
        "transfer_ratio": "transfer ratio",
        "in_domain_ratio": "in-domain ratio",
    },
}
_METHODS = {
    "translation": "With tuned weights, valid is cross-fitted.",
    "sentiment": (
        "Valid is cross-validated on each source's own records. A ratio is the mean of the error "
        "over that of an SVM trained on the target's words, so lower is better."
    ),
}
_OTHER_COLUMNS = (
    "valid_sd test_sd parameters fit_seconds score_seconds signature spec cached seeded hardware "
    "cut_short error"
).split()


def task_records(results: Results, rows: list[Row]) -> tuple[list[str], list[dict[str, Any]]]:
    """A margin is half the width of a 95% interval."""
    metrics = list(_METRICS[str(results.task)])
    has_margin = [name for name in metrics if "chrf" not in name and name != "valid_accuracy"]
    cells = list(dict.fromkeys(name for row in rows for name in row.breakdown))
    columns = ["name", "kind", *metrics, *(f"{name}_margin" for name in has_margin)]
    columns += [*_OTHER_COLUMNS, *(f"test_{results.measure} {name}" for name in cells)]
    records = [
        row.model_dump()
        | row.metrics
        | {f"{name}_margin": margin for name, margin in row.margins.items()}
        | {f"test_{results.measure} {name}": value for name, value in row.breakdown.items()}
        for row in rows
    ]
    return columns, [{column: record.get(column) for column in columns} for record in records]


def task_summary(results: Results, notes: list[str]) -> list[Section]:
    task, notes = str(results.task), [*results.corpus.notes, *notes]
    blocks: list[Block] = [
        *alerts(results),
        _facts(results),
        _main_table(results),
        _method(results),
    ]
    if notes:
        blocks.append(notes)
    sections = [Section(title(results), blocks)]
    if results.comparisons:
        sections.append(_gains(results))
    if results.finished:
        sections.append(_by_length(results) if task == "translation" else _by_domain(results))
    return sections


def task_details(results: Results) -> list[Section]:
    sweeps = sweeps_section(results) if results.settings else None
    return [one for one in (_published(results), _weights(results), sweeps) if one]


def _facts(results: Results) -> list[str]:
    corpus = results.corpus
    items = "Sentence pairs" if results.task == "translation" else "Records"
    sizes = " / ".join(f"{size:,}" for size in corpus.tokens.values())
    facts = [f"Signature: {corpus.signature}", *corpus.scorers]
    facts.append(f"{items}: {sizes} ({' / '.join(corpus.tokens)})")
    if results.time_budget:
        facts.append(f"Time budget: {budget_text(results.time_budget)} for each network")
    return facts


def _cell(row: Row, name: str, scale: int = 1, digits: int = 1) -> str:
    if (value := (row.metrics | row.breakdown).get(name)) is None:
        return ""
    margin = f" ± {scale * row.margins[name]:.{digits}f}" if name in row.margins else ""
    return f"{scale * value:.{digits}f}{margin}"


def _main_table(results: Results) -> Table:
    headings = _METRICS[str(results.task)]

    def cells(row: Row) -> dict[str, str]:
        found = {
            heading: _cell(row, name, 100 if "%" in heading else 1, 2 if "ratio" in name else 1)
            for name, heading in headings.items()
        }
        if row.test_sd is not None:
            found["sd"] = figure_text(row.test_sd, results.measure)
        return found

    columns = ["system", *headings.values(), "sd", "parameters", "seconds"]
    rows = [(row, cells(row)) for row in results.rows]
    return table_of_rows(results, columns, rows, frozenset({0}))


def _method(results: Results) -> str:
    best = best_row(results)
    sentences = [_METHODS[str(results.task)], "± is a 95% interval over the scored items."]
    if results.task == "sentiment" and best and "transfer_ratio" not in best.metrics:
        sentences.append("There are no ratios here, since that SVM makes no error on some domain.")
    if len(results.seeds) > 1:
        sentences.append(
            f"Sd is the test figure's standard deviation over {len(results.seeds)} seeds."
        )
    return " ".join([*sentences, "Seconds include a row's parts."])


def _gains(results: Results) -> Section:
    scale = 100 if results.measure == "accuracy" else 1

    def cells(one: Comparison) -> list[str]:
        sides = (one.contender, one.contender_role), (one.baseline, one.baseline_role)
        names = [f"{name} ({role})" if role else name for name, role in sides]
        interval = " to ".join(f"{scale * end:+.1f}" for end in one.interval or ())
        figures = [f"{scale * (one.difference or 0):+.1f}", interval or "none"]
        return [*names, *figures, "" if one.is_significant else "not significant"]

    columns = ["system", "against", "gain", "95% interval", ""]
    table = Table(columns, list(map(cells, results.comparisons)), frozenset({0, 1, 4}))
    unit = "test BLEU" if results.task == "translation" else "transfer accuracy"
    method = f"In points of {unit}. Each interval is paired: both systems are on the same items."
    return Section("Gains", [table.without_empty_columns(), method])


def _by_length(results: Results) -> Section:
    bins = results.corpus.groups
    rows = [["(sentences)", *(f"{count:,}" for count in bins.values())]]
    rows += [[row.name, *(_cell(row, name) for name in bins)] for row in results.finished]
    return Section("Test BLEU by the source's length in tokens", [Table(["system", *bins], rows)])


def _by_domain(results: Results) -> Section:
    domains = list(results.corpus.groups)
    rows = [
        [row.name, source, *(_cell(row, cell_name((source, one)), 100) for one in domains)]
        for row in results.finished
        for source in domains
    ]
    table = Table(["system", "source", *domains], rows, frozenset({0, 1}))
    return Section("Accuracy on each target, in %", [table])


def _published(results: Results) -> Section | None:
    published = {row.name: row.published for row in results.suite.rows if row.published}
    rows = [
        [
            row.name,
            split,
            *(
                figure_text(one, results.measure)
                for one in (theirs, row.figure(split, results.measure))
            ),
        ]
        for row in results.finished
        for split, theirs in published.get(row.name, {}).items()
    ]
    if not rows or results.suite.corpus not in (None, results.corpus.name):
        return None
    columns = ["system", "split", f"published {MEASURE_NAMES[results.measure]}", "here"]
    table = Table(columns, rows, frozenset({0, 1}))
    return Section("Beside the published figures", [table, results.suite.published_note])


def _weights(results: Results) -> Section | None:
    weights = {
        row.name: row.details["weights"] for row in results.finished if "weights" in row.details
    }
    features = dict.fromkeys(name for own in weights.values() for name in own)
    rows = [
        [name, *(f"{own[name]:.2f}" if name in own else "" for own in weights.values())]
        for name in features
    ]
    return Section("Tuned weights", [Table(["feature", *weights], rows)]) if rows else None

"""What a run's report says."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from lmduel.harness.results import Comparison, Results, Row
from lmduel.harness.time_budget import budget_text
from lmduel.reports.alerts import alerts
from lmduel.reports.document import (
    MEASURE_NAMES,
    Block,
    Section,
    Table,
    figure_text,
    interval_text,
    percent,
    perplexity_text,
)
from lmduel.reports.ranking import how_to_read, main_table, title
from lmduel.reports.rescoring import rescoring_section
from lmduel.reports.sweeps import sweeps_section
from lmduel.reports.tasks import task_details, task_summary
from lmduel.reports.verdict import verdict


def summary(results: Results, columns: Sequence[str] = ()) -> list[Section]:
    """What the terminal shows. `columns` are those of the main table."""
    first, *rest = task_summary(results, _notes(results)) if results.task else _summary(results)
    blocks = [
        block.with_columns(columns) if columns and isinstance(block, Table) else block
        for block in first.blocks
    ]
    return [Section(first.title, [verdict(results), *blocks]), *rest]


def _summary(results: Results) -> list[Section]:
    corpus = results.corpus
    blocks: list[Block] = [*alerts(results), _facts(results), main_table(results)]
    blocks.append(how_to_read(results))
    if notes := _notes(results):
        blocks.append(notes)
    sections = [Section(title(results), blocks)]
    if results.comparisons:
        sections.append(_improvement(results.comparisons))
    if corpus.other_tests and results.finished:
        sections.append(_further_tests(results))
    if rescored := [row for row in results.finished if row.rescoring]:
        sections.append(rescoring_section(rescored))
    return sections


def details(results: Results) -> list[Section]:
    if not results.finished:
        return []
    if results.task:
        return task_details(results)
    sections = [_weights(results), sweeps_section(results)]
    if results.measure == "ppl":
        sections[:0] = [_published(results), _breakdowns(results), _other_measures(results)]
    return [section for section in sections if section]


def _facts(results: Results) -> list[str]:
    corpus, facts = results.corpus, []
    if results.has_corpus_tokens:
        sizes = " / ".join(f"{size:,}" for size in corpus.tokens.values())
        facts.append(f"Signature: {corpus.signature}")
        facts.append(
            f"Events: {sizes} (train / valid / test); vocabulary {corpus.vocabulary:,}; "
            f"unknown words {corpus.unknown_rate:.1%} of test"
        )
    elif results.measure == "ppl":
        row = results.rows[0]
        facts.append(f"Signature: {row.signature}")
        facts.append(
            f"Tokens: {row.tokens}; vocabulary {row.vocabulary:,}; "
            f"unknown words {row.unknown_rate:.1%} of test"
        )
    if corpus.text_signature:
        sizes = " / ".join(f"{size:,}" for size in corpus.bytes.values())
        facts.append(f"Text: {sizes} bytes (valid / test); signature {corpus.text_signature}")
    if results.suite.never_seen and corpus.never_seen_words and results.has_corpus_tokens:
        facts.append(f"Rows are corrected for {corpus.never_seen_words:,} never-seen words")
    if results.lines_alone:
        facts.append("Each line is scored alone: no row sees the lines before it")
    if results.time_budget:
        facts.append(f"Time budget: {budget_text(results.time_budget)} for each network")
    return facts


def _further_tests(results: Results) -> Section:
    rates, measure = results.corpus.other_tests, results.measure
    tests = {name: name for name in rates}
    if results.has_corpus_tokens:
        tests = {f"{name} ({rate:.1%} unknown)": name for name, rate in rates.items()}
    table = _by_group(
        results, tests, lambda row: row.other_tests if measure == "ppl" else row.other_tests_bpb
    )
    return Section("Further test sets", [table])


def _notes(results: Results) -> list[str]:
    said: dict[str, list[str]] = {}
    for row in results.rows:
        is_unaudited = not (row.audited or results.task)
        unaudited = ["unaudited: it rests on scores made elsewhere"] if is_unaudited else []
        is_elsewhere = row.hardware not in (None, results.environment.get("processor"))
        hardware = [f"the seconds were spent on {row.hardware}"] if is_elsewhere else []
        for note in [f"failed: {row.error}"] if row.error else [*unaudited, *hardware, *row.notes]:
            said.setdefault(note, []).append(row.name)
    notes = [f"{', '.join(names)}: {note}" for note, names in said.items()]
    checked = {
        r.name: r.kenlm_difference for r in results.finished if r.kenlm_difference is not None
    }
    if checked:
        notes.append(
            f"KenLM agrees with {', '.join(checked)} on every test event, "
            f"within {max(checked.values()):.1e} in log10"
        )
    elif results.verified:
        notes.append("KenLM confirmed no row: it reads only back-off models of order 2 to 6")
    return notes


def _improvement(comparisons: list[Comparison]) -> Section:
    def cells(one: Comparison) -> list[str]:
        interval = interval_text(one.interval) or "too few events"
        sides = [f"{one.contender} ({one.contender_role})", f"{one.baseline} ({one.baseline_role})"]
        figures = [percent(one.ratio - 1), interval, percent(1 - 1 / one.ratio)]
        return [*sides, *figures, "" if one.is_significant else "not significant"]

    columns = ["model", "against", "ratio", "95% interval", "reduction", ""]
    table = Table(columns, list(map(cells, comparisons)), frozenset({0, 1, 5}))
    method = (
        "Sides are chosen on validation and compared by test "
        f"{MEASURE_NAMES[comparisons[0].measure]}. Ratio is the paper's, "
        "other / model - 1; reduction is 1 - model / other. The interval is on the ratio, "
        "from a paired block bootstrap."
    )
    return Section("Relative improvement", [table.without_empty_columns(), method])


def _published(results: Results) -> Section | None:
    published = {row.name: row.published for row in results.suite.rows if row.published}
    rows, splits = [], ("train", "valid", "test")
    for row in (row for row in results.finished if row.name in published):
        pairs = [(published[row.name].get(s), getattr(row, f"{s}_ppl")) for s in splits]  # type: ignore[call-overload]
        cells = [(f"{theirs:g}" if theirs else "", perplexity_text(ours)) for theirs, ours in pairs]
        rows.append([row.name, *(cell for pair in cells for cell in pair)])
    is_as_published = results.suite.corpus in (None, results.corpus.name)
    if not rows or not is_as_published:
        return None
    columns = [
        "model",
        *(f"{split}, {whose}" for split in splits for whose in ("published", "here")),
    ]
    blocks: list[Block] = [Table(columns, rows).without_empty_columns()]
    return Section("Beside the published figures", [*blocks, results.suite.published_note])


def _by_group(
    results: Results, groups: dict[str, str], values: Callable[[Row], dict[str, float]]
) -> Table:
    rows = [
        [r.name, *(figure_text(values(r).get(g), results.measure) for g in groups.values())]
        for r in results.finished
    ]
    return Table(["model", *groups], rows)


def _breakdowns(results: Results) -> Section:
    def table(events: dict[str, int], values: Callable[[Row], dict[str, float]]) -> Table:
        found = _by_group(results, {group: group for group in events}, values)
        shares = [f"{count / sum(events.values()):.1%}" for count in events.values()]
        return Table(found.columns, [["(share of events)", *shares], *found.rows])

    corpus, blocks = results.corpus, list[Block]()
    for counted, found in {
        "the word": table(corpus.events_by_word_count, lambda row: row.by_word_count),
        "the two words before it": table(
            corpus.events_by_context_count, lambda row: row.by_context_count
        ),
    }.items():
        caption = f"Test perplexity by how often training saw {counted}"
        blocks += [f"{caption}:", replace(found, caption=caption)]
    return Section("Where each model wins", blocks)


def _other_measures(results: Results) -> Section:
    def rank(row: Row, key: str) -> int:
        return 1 + sum((getattr(o, key) or 0) < (getattr(row, key) or 0) for o in results.finished)

    rows = []
    for row in results.finished:
        ranks = rank(row, "test_ppl"), rank(row, "test_ppl_in_vocab")
        moved = f"moves from place {ranks[0]} to {ranks[1]}" if ranks[0] != ranks[1] else ""
        known = [perplexity_text(row.test_ppl_in_vocab), moved if row.test_ppl_in_vocab else ""]
        rows.append([row.name, f"{row.bits_per_token:.3f}", *known])
    columns = ["model", "bits per token", "without unknown words", "ranking"]
    return Section(
        "Other measures on test", [Table(columns, rows, frozenset({0, 3})).without_empty_columns()]
    )


def _weights(results: Results) -> Section | None:
    mixtures, lines = [row for row in results.finished if row.weights], []
    for row in mixtures:
        parts = [
            [row.part_names.get(part, part), f"{weight:.3f}"]
            for part, weight in row.weights.items()
        ]
        if len(parts) == 1 and (members := re.search(r"ensemble=(\d+)", row.spec)):
            parts = [[f"{members[1]} seeds of {parts[0][0]}", f"1/{members[1]} each"]]
        lines += [["" if at else row.name, *part] for at, part in enumerate(parts)]
    table = Table(
        ["mixture", "part", "weight"], lines, frozenset({0, 1}), caption="Mixture weights"
    )
    blocks: list[Block] = [table]
    if varying := [row.name for row in mixtures if row.mix in ("bins", "context")]:
        blocks.append(
            f"These vary with the history, and are overall weights: {'; '.join(varying)}."
        )
    return Section("Mixtures", blocks) if lines else None


def provenance(results: Results) -> Section:
    machine, corpus = results.environment, results.corpus
    versions = ", ".join(
        f"{name} {version}" for name, version in machine.get("versions", {}).items()
    )
    used = {str(row.details["device"]) for row in results.rows if "device" in row.details}
    device = ", ".join(sorted(used)) or results.device
    cached = sum(row.cached for row in results.rows)
    facts = [
        f"{results.created}, {results.seconds:.0f} s, with {cached} rows from the cache",
        f"Suite {results.suite.name}; seeds {', '.join(map(str, results.seeds))}",
        f"Training text {corpus.train_hash}",
        f"{machine.get('processor')}, {machine.get('threads')} threads, "
        f"{machine.get('system')}; device {device}",
        versions,
    ]
    if corpus.overlap is not None:
        facts.insert(0, f"{corpus.overlap:.1%} of test sentences are also in the training text")
    if commit := machine.get("git_commit"):
        facts.append(f"Commit {commit}{', with changes' if machine.get('git_dirty') else ''}")
    return Section("This run", [facts])

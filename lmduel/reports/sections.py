"""What a run's report says."""

from collections.abc import Callable

from lmduel.harness.results import Comparison, Results, Row
from lmduel.reports.document import Alert, Block, Section, Table, percent, perplexity_text

MANY_UNKNOWN, MUCH_OVERLAP = 0.2, 0.1


def summary(results: Results) -> list[Section]:
    """What the terminal shows."""
    corpus = results.corpus
    sizes = " / ".join(f"{size:,}" for size in corpus.tokens.values())
    facts = [
        f"Signature: {corpus.signature}",
        f"Events: {sizes} (train / valid / test); vocabulary {corpus.vocabulary:,}; "
        f"unknown words {corpus.unknown_rate:.1%} of test",
    ]
    if results.suite.never_seen and corpus.never_seen_words:
        facts.append(f"Every row is corrected for {corpus.never_seen_words:,} never-seen words")
    blocks: list[Block] = [*_alerts(results), facts, _main_table(results), _how_to_read(results)]
    if notes := _notes(results):
        blocks.append(notes)
    sections = [Section(f"Perplexity on {corpus.name}", blocks)]
    if results.comparisons:
        sections.append(_improvement(results.comparisons))
    if corpus.other_tests and results.finished:
        tests = {f"{name} ({rate:.1%} unknown)": name for name, rate in corpus.other_tests.items()}
        sections.append(
            Section("Further test sets", [_by_group(results, tests, lambda r: r.other_tests)])
        )
    return sections


def details(results: Results) -> list[Section]:
    if not results.finished:
        return []
    sections = [_published(results), _breakdowns(results), _other_measures(results)]
    sections += [_weights(results), _sweeps(results)]
    return [section for section in sections if section]


def _best(results: Results) -> Row | None:
    return min(results.finished, key=lambda row: row.valid_ppl or 0, default=None)


def _alerts(results: Results) -> list[Alert]:
    corpus, best, alerts = results.corpus, _best(results), []
    if corpus.unknown_rate >= MANY_UNKNOWN:
        alerts.append(
            f"Unknown words dominate these figures: {corpus.unknown_rate:.0%} of test events are "
            "<unk>, which is easy to predict. Use more text or --tokenizer chars."
        )
    if (corpus.overlap or 0) >= MUCH_OVERLAP:
        alerts.append(f"{corpus.overlap:.0%} of test sentences are also in the training text.")
    if best and best.test_ppl_in_vocab:
        leader = min(results.finished, key=lambda row: row.test_ppl or 0)
        known = min(results.finished, key=lambda row: row.test_ppl_in_vocab or 0)
        if known.spec != leader.spec:
            alerts.append(f"Without unknown words {known.name} leads on test, not {leader.name}.")
    if results.interrupted:
        alerts.append("The run was interrupted; the same command carries on.")
    return [Alert(text) for text in alerts]


def _main_table(results: Results) -> Table:
    def spread(mean: float | None, deviation: float | None) -> str:
        return perplexity_text(mean) + (f" ± {deviation:.2g}" if deviation is not None else "")

    def cells(row: Row) -> list[str]:
        shape = ["" if value is None else str(value) for value in (row.n, row.c, row.h, row.m)]
        shape += [{None: "", True: "yes", False: "no"}[row.direct], row.mix or ""]
        if row.error:
            return [row.name, *shape, "", "failed", "failed", "", "", *[""] * len(extra)]
        figures = [perplexity_text(row.train_ppl), spread(row.valid_ppl, row.valid_sd)]
        figures += [
            spread(row.test_ppl, row.test_sd),
            f"{row.parameters:,}" if row.parameters else "",
        ]
        figures += [f"{(row.fit_seconds or 0) + (row.score_seconds or 0):.1f}"]
        accuracy = ["" if top is None else f"{top:.1%}" for top in (row.top1, row.top5)]
        return [row.name, *shape, *figures, *accuracy[: len(extra)]]

    extra = ["top 1", "top 5"] if results.accuracy_sample else []
    columns = "model n c h m direct mix train valid test parameters seconds".split() + extra
    best = _best(results)
    return Table(
        columns,
        list(map(cells, results.rows)),
        frozenset({0, 5, 6}),
        results.rows.index(best) if best else None,
    )


def _how_to_read(results: Results) -> str:
    best, sentences = _best(results), []
    if best:
        sentences.append(f"Best on validation: {best.name}.")
    if results.train_sample < results.corpus.tokens["train"]:
        sentences.append(f"Train is a sample of {results.train_sample:,} events.")
    if len(results.seeds) > 1:
        sentences.append(f"± is the standard deviation over {len(results.seeds)} seeds.")
    if results.accuracy_sample:
        sentences.append(f"Accuracy is over {results.accuracy_sample:,} evenly spaced test events.")
    return " ".join([*sentences, "Seconds include a row's parts."])


def _notes(results: Results) -> list[str]:
    said: dict[str, list[str]] = {}
    for row in results.rows:
        unaudited = ["unaudited: it rests on scores made elsewhere"] * (not row.audited)
        for note in [f"failed: {row.error}"] if row.error else [*unaudited, *row.notes]:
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
        interval = " to ".join(percent(end - 1) for end in one.interval or ()) or "too few events"
        sides = [f"{one.contender} ({one.contender_role})", f"{one.baseline} ({one.baseline_role})"]
        figures = [percent(one.ratio - 1), interval, percent(1 - 1 / one.ratio)]
        return [*sides, *figures, "" if one.is_significant else "not significant"]

    columns = ["model", "against", "ratio", "95% interval", "reduction", ""]
    table = Table(columns, list(map(cells, comparisons)), frozenset({0, 1, 5}))
    method = (
        "Sides are chosen on validation and compared on test. Ratio is the paper's, "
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
    if not rows or results.suite.corpus not in (None, results.corpus.name):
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
        [r.name, *(perplexity_text(values(r).get(g)) for g in groups.values())]
        for r in results.finished
    ]
    return Table(["model", *groups], rows)


def _breakdowns(results: Results) -> Section:
    def table(events: dict[str, int], values: Callable[[Row], dict[str, float]]) -> Table:
        found = _by_group(results, {group: group for group in events}, values)
        shares = [f"{count / sum(events.values()):.1%}" for count in events.values()]
        return Table(found.columns, [["(share of events)", *shares], *found.rows])

    blocks: list[Block] = [
        "Test perplexity by how often training saw the word:",
        table(results.corpus.events_by_word_count, lambda row: row.by_word_count),
        "And by how often it saw the two words before it:",
        table(results.corpus.events_by_context_count, lambda row: row.by_context_count),
    ]
    return Section("Where each model wins", blocks)


def _other_measures(results: Results) -> Section:
    def rank(row: Row, key: str) -> int:
        return 1 + sum((getattr(o, key) or 0) < (getattr(row, key) or 0) for o in results.finished)

    rows = []
    for row in results.finished:
        ranks = rank(row, "test_ppl"), rank(row, "test_ppl_in_vocab")
        moved = f"moves from place {ranks[0]} to {ranks[1]}" * (ranks[0] != ranks[1])
        known = [perplexity_text(row.test_ppl_in_vocab), moved * bool(row.test_ppl_in_vocab)]
        rows.append([row.name, f"{row.bits_per_token:.3f}", *known])
    columns = ["model", "bits per token", "without unknown words", "ranking"]
    return Section(
        "Other measures on test", [Table(columns, rows, frozenset({0, 3})).without_empty_columns()]
    )


def _weights(results: Results) -> Section | None:
    lines = [
        f"{row.name}: {', '.join(f'{weight:.3f} {part}' for part, weight in row.weights.items())}"
        + " (overall; they vary with the history)" * (row.mix in ("bins", "context"))
        for row in results.finished
        if row.weights
    ]
    return Section("Mixtures", [lines]) if lines else None


def _sweeps(results: Results) -> Section | None:
    rows = [
        [row.name, label, perplexity_text(value) or "failed", "chosen" * (value == row.valid_ppl)]
        for row in results.finished
        for label, value in row.sweep.items()
    ]
    table = Table(["row", "settings", "valid", ""], rows, frozenset({0, 1, 3}))
    return Section("Sweeps", [table]) if rows else None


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
        facts.append(f"Commit {commit}{', with changes' * bool(machine.get('git_dirty'))}")
    return Section("This run", [facts])

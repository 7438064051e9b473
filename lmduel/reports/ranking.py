"""A run's main table: the paper's where the rows share tokens, and else one in bits per byte."""

import math

from lmduel._util.sizes import size_text
from lmduel.harness.results import Results, Row, is_higher_better
from lmduel.reports.document import MEASURE_NAMES, Table, bits_text, perplexity_text

BEYOND, WER = "beyond sentence", "test WER"


def ranked(results: Results) -> list[Row]:
    """The finished rows, from the best on validation."""
    return sorted(results.finished, key=lambda row: _valid(results, row))


def best_row(results: Results) -> Row | None:
    return next(iter(ranked(results)), None)


def title(results: Results) -> str:
    subject = results.task or MEASURE_NAMES[results.measure]
    return f"{subject[0].upper()}{subject[1:]} on {results.corpus.name}"


def main_table(results: Results) -> Table:
    return _by_perplexity(results) if results.measure == "ppl" else _by_bits(results)


def how_to_read(results: Results) -> str:
    sentences = []
    if results.measure == "bpb":
        sentences.append(
            "Rows differ in their tokens or vocabulary, so they are ranked by bits per byte, with "
            "unknown words spelled. Per word is the test perplexity for each word of the text."
        )
    elif results.train_sample < results.corpus.tokens["train"]:
        sentences.append(f"Train is a sample of {results.train_sample:,} events.")
    if any(row.valid_ppl_in_sample for row in results.finished):
        sentences.append(f"With tuned weights, valid is cross-fitted over {results.folds} folds.")
    if _differ_in_context(results):
        sentences.append(f"{BEYOND.capitalize()}: whether a row may use earlier sentences.")
    if len(results.seeds) > 1:
        sentences.append(f"± is the standard deviation over {len(results.seeds)} seeds.")
    if results.accuracy_sample and results.measure == "ppl":
        sentences.append(f"Accuracy is over {results.accuracy_sample:,} evenly spaced test events.")
    elif results.accuracy_sample:
        sentences.append("Accuracy does not compare across tokens, and is only in results.csv.")
    return " ".join([*sentences, "Seconds include a row's parts."])


def _valid(results: Results, row: Row) -> float:
    figure = row.figure("valid", results.measure) or 0
    return math.inf if row.error else -figure if is_higher_better(results.measure) else figure


def _differ_in_context(results: Results) -> bool:
    return len({row.sees_beyond_sentence for row in results.finished}) > 1


def _context_and_cost_columns(results: Results) -> list[str]:
    context = [BEYOND] if _differ_in_context(results) else []
    error_rate = [WER] if results.nbest else []
    size = ["size"] if any(row.size_bytes for row in results.rows) else []
    return [*error_rate, *context, "parameters", *size, "seconds"]


def _by_perplexity(results: Results) -> Table:
    columns = "model n c h m direct mix train valid test".split()
    columns += ["bits/byte"] if results.corpus.text_signature else []
    columns += _context_and_cost_columns(results)
    columns += ["top 1", "top 5"] if results.accuracy_sample else []

    def cells(row: Row) -> dict[str, str]:
        shape = {key: getattr(row, key) for key in ("n", "c", "h", "m", "mix")}
        found = {key: str(value) for key, value in shape.items() if value is not None}
        found["direct"] = {None: "", True: "yes", False: "no"}[row.direct]
        for column, share in (("top 1", row.top1), ("top 5", row.top5)):
            found[column] = "" if share is None else f"{share:.1%}"
        return found | {
            "train": perplexity_text(row.train_ppl),
            "valid": _with_spread(perplexity_text(row.valid_ppl), row.valid_sd),
            "test": _with_spread(perplexity_text(row.test_ppl), row.test_sd),
            "bits/byte": bits_text(row.test_bpb),
        }

    rows = [(row, cells(row)) for row in results.rows]
    return table_of_rows(results, columns, rows, frozenset({0, 5, 6}))


def _by_bits(results: Results) -> Table:
    def cells(row: Row) -> dict[str, str]:
        return {
            "tokens": row.tokens,
            "vocabulary": f"{row.vocabulary:,}",
            "unknown": f"{row.unknown_rate:.1%}",
            "valid": _with_spread(bits_text(row.valid_bpb), row.valid_bpb_sd),
            "test": _with_spread(bits_text(row.test_bpb), row.test_bpb_sd),
            "per word": perplexity_text(row.test_word_ppl),
        }

    columns = ["model", "tokens", "vocabulary", "unknown", "valid", "test", "per word"]
    columns += _context_and_cost_columns(results)
    rows = [(row, cells(row)) for row in sorted(results.rows, key=lambda r: _valid(results, r))]
    return table_of_rows(results, columns, rows, frozenset({0, 1}))


def table_of_rows(
    results: Results,
    columns: list[str],
    rows: list[tuple[Row, dict[str, str]]],
    text_columns: frozenset[int],
) -> Table:
    lines = []
    for row, cells in rows:
        cells[BEYOND] = {None: "unknown", True: "yes", False: "no"}[row.sees_beyond_sentence]
        cells["parameters"] = f"{row.parameters:,}" if row.parameters else ""
        cells["size"] = size_text(row.size_bytes) if row.size_bytes else ""
        cells[WER] = "" if row.test_wer is None else f"{row.test_wer:.2%}"
        cells["seconds"] = f"{row.seconds:.1f}"
        failed = [columns[1]] if results.task else ["valid", "test"]
        shown = dict.fromkeys(failed, "failed") if row.error else cells
        lines.append([row.name, *(shown.get(column, "") for column in columns[1:])])
    best = best_row(results)
    strong = next((at for at, (row, _) in enumerate(rows) if row is best), None)
    caption = f"{title(results)}. The row in bold is the best on validation."
    return Table(columns, lines, text_columns, strong, caption, "main").without_empty_columns()


def _with_spread(mean: str, deviation: float | None) -> str:
    return mean if deviation is None else f"{mean} ± {deviation:.2g}"

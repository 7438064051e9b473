"""What a reader must know before trusting a run's table."""

from lmduel.harness.results import Leak, Results
from lmduel.reports.cut_short import cut_short_warnings
from lmduel.reports.document import Alert

MANY_UNKNOWN, MUCH_OVERLAP, MANY_REPEATS = 0.2, 0.1, 0.3


def alerts(results: Results) -> list[Alert]:
    texts = _leaks(results) + _pretrained(results)
    if results.corpus.repeated >= MANY_REPEATS:
        texts.append(
            f"{results.corpus.repeated:.0%} of the training text is duplicates of earlier lines. "
            "Smoothing takes them as evidence, so count models expect too little that is new."
        )
    if results.measure == "ppl":
        texts += _unknown_words(results)
    elif results.corpus.options.get("vocab") and results.corpus.never_seen_words:
        texts.append(
            f"Rows over --vocab know {results.corpus.never_seen_words:,} words that training "
            "lacks, and need not spell them. If that list came from the scored text, they gain."
        )
    texts += cut_short_warnings(results)
    if results.interrupted:
        texts.append("The run was interrupted; the same command carries on.")
    return [Alert(text) for text in texts]


def _leaks(results: Results) -> list[str]:
    corpus = results.corpus
    if not corpus.leaks and (corpus.overlap or 0) >= MUCH_OVERLAP:  # all that version 1 measured
        return [f"{corpus.overlap:.0%} of test sentences are also in the training text."]
    leaks: list[Leak] = [*corpus.leaks, *(leak for row in results.rows for leak in row.leaks)]
    return list(dict.fromkeys(f"{leak}." for leak in leaks if leak.tokens >= MUCH_OVERLAP))


def _pretrained(results: Results) -> list[str]:
    if not (names := [row.name for row in results.finished if row.pretrained]):
        return []
    return [
        f"Pretrained: {'; '.join(names)}. Such a model may have seen the test text. Its seconds "
        "leave out its pretraining."
    ]


def _unknown_words(results: Results) -> list[str]:
    texts, rows = [], results.finished
    rate = results.corpus.unknown_rate
    if not results.has_corpus_tokens:
        rate = results.rows[0].unknown_rate or 0
    if rate >= MANY_UNKNOWN:
        texts.append(
            f"Unknown words dominate these perplexities: {rate:.0%} of test events are <unk>, "
            "which is easy to predict. Judge by bits per byte, or use more text or subwords."
        )
    if rows and rows[0].test_ppl_in_vocab:
        leader = min(rows, key=lambda row: row.test_ppl or 0)
        known = min(rows, key=lambda row: row.test_ppl_in_vocab or 0)
        if known.spec != leader.spec:
            texts.append(f"Without unknown words {known.name} leads on test, not {leader.name}.")
    return texts

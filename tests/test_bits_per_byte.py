"""Bits per byte is the length of a real code, whatever the tokens."""

import csv
import math
import re
from pathlib import Path

import numpy as np
import pytest
from arithmetic_coder import Decoder, Encoder
from support import (
    TINY_NPLM,
    english,
    fitted,
    sentences,
    write,
    write_corpus,
    write_sentencepiece,
)

import lmduel
from lmduel.baselines.escape import tune_escape, with_escape
from lmduel.corpora.options import RowOptions
from lmduel.corpora.spelling import letters_of
from lmduel.corpora.tokens import EOS, UNK
from lmduel.corpora.views import Views
from lmduel.harness.codes import Code

pytestmark = pytest.mark.usefixtures("no_plots")
UNSEEN = ["the zyzzyva paid 7,041 € for ﬁne Żółć 語 🐢 .", "a <unk> and a ▁ and <0x41> <UNK> ."]


def choices(model, speller, escape, history):
    """The known words, then each written `<unk>`, and last of all spelling."""
    probs = (1 - escape) * model.distribution(np.array(history, np.int32))
    written = [probs[UNK] * share for share in speller.written.values()]
    return np.r_[probs[1:], written, probs[UNK] * speller.spelled + escape]


def compress(model, speller, escape, words):
    encoder, ids = Encoder(), model.vocabulary.lookup(words)
    names = [*model.vocabulary.words[1:], *speller.written]
    for at, word in enumerate(words):
        chosen = names.index(word) if word in names else len(names)
        encoder.put(choices(model, speller, escape, ids[:at]), chosen)
        letters = letters_of([] if word in names else [word])
        for place, letter in enumerate(letters):
            encoder.put(speller.letters.distribution(letters[:place]), letter)
    return encoder.finish()


def decompress(model, speller, escape, data, line_count):
    def spelled():
        letters = []
        while EOS not in letters:
            letters.append(decoder.get(speller.letters.distribution(np.array(letters, np.int32))))
        word = bytes(letter - 2 for letter in letters[:-1]).replace(b"\xff", b"<unk>")
        return word.decode().replace(" ", "▁")

    decoder, ids, lines = Decoder(data), [], [[]]
    names = [*model.vocabulary.words[1:], *speller.written]
    while len(lines) <= line_count:
        chosen = decoder.get(choices(model, speller, escape, ids))
        word = names[chosen] if chosen < len(names) else spelled()
        ids.append(model.vocabulary.index.get(word, UNK))
        if ids[-1] == EOS:
            lines.append([])
        else:
            lines[-1].append(word)
    return "".join(f"{line}\n" for line in model.vocabulary.tokenizer.join(lines[:-1])).encode()


@pytest.mark.parametrize(
    ("family", "tokens", "verbatim"),
    [
        ("kn:n=3", "corpus", False),
        ("kn:n=3", "words", False),
        ("kn:n=3,min_count=1", "words", False),
        ("kn:n=4", "bpe-400", False),
        ("kn:n=3", "sp.model", False),
        ("kn:n=5", "chars", False),
        ("kn:n=5", "bytes", False),
        (TINY_NPLM, "words", False),
        ("katz+cache:n=2", "bpe-300", False),
        ("kn:n=3", "corpus", True),
        ("kn:n=3", "sp.model", True),
    ],
)
def test_an_arithmetic_coder_reaches_the_reported_length(family, tokens, verbatim):
    lines = english()
    test = [*lines[330:336], *UNSEEN, *(["\tx  = '<s>' \r", "", " </s>"] if verbatim else [])]
    write_corpus([*lines[:300], "it is <unk> ."], lines[300:330], test)
    write_sentencepiece(lines[:300])
    spec, corpus = f"{family},tokens={tokens}", lmduel.load_corpus("c", verbatim=verbatim)
    run, views = lmduel.run(corpus, models=[spec]), Views(corpus)
    model, view = lmduel.export(run, spec).model, views.view(RowOptions(), views.pieces(tokens))
    code, text = Code(view, corpus), view.texts["test"].tokens
    speller, escape = code.speller, code.escape(model.log_probs(view.events["valid"]))

    data = compress(model, speller, escape, [text.words[number] for number in text.ids])
    original = Path("c/test.txt").read_bytes()
    assert decompress(model, speller, escape, data, len(test)) == original
    assert len(data) == pytest.approx(run.table.test_bpb[0] * len(original) / 8, abs=2)
    assert (run.table.unknown_rate[0] == 0) == (tokens == "bytes" or "bpe" in tokens)


def inflected(count):
    """Each word is a stem that the last one favours, a number, a case that agrees, and a clitic."""
    rng = np.random.RandomState(0)
    syllables = [c + v for c in "ptkmnslrvj" for v in "aeiouäö"]
    stems = ["".join(rng.choice(syllables, rng.randint(2, 5))) for _ in range(200)]
    cases, zipf = ["", "n", "ssa", "sta", "lle", "lla", "ksi", "na"], 1 / np.arange(1, 201)
    favoured = rng.choice(200, (200, 4), p=zipf / zipf.sum())
    lines = []
    for _ in range(count):
        stem, case, words = rng.randint(200), rng.choice(cases), []
        for _ in range(rng.randint(4, 10)):
            stem = rng.choice(favoured[stem]) if rng.rand() < 0.8 else rng.randint(200)
            words.append(
                stems[stem] + rng.choice(["", "", "i"]) + case + ("" if stem % 5 else "kin")
            )
        lines.append(" ".join(words))
    return lines


def test_a_smaller_vocabulary_lowers_perplexity_but_costs_bits():
    run = lmduel.run(inflected(4000), models=["kn", "kn:max_vocab=1000", "kn:max_vocab=300"])
    assert run.table.vocabulary[0] > 2000 and run.table.test_ppl.is_monotonic_decreasing
    assert run.table.test_bpb.is_monotonic_increasing
    assert run.verdict.startswith("kn is best on validation")


def test_keeping_every_word_does_not_lose_for_having_met_no_unknown_one():
    limits = ["min_count=1", "min_count=2", "max_vocab=300"]
    run = lmduel.run(english()[:1500], models=[f"kn:{limit}" for limit in limits])
    assert run.table.test_bpb.is_monotonic_increasing


def test_the_escape_is_the_likeliest():
    rng = np.random.RandomState(0)
    log_probs, places = np.log(rng.beta(1, 300, 1000)), np.arange(0, 1000, 10)
    grid = np.linspace(0, 0.3, 3001)
    totals = [with_escape(log_probs, places, escape).sum() for escape in grid]
    assert tune_escape(log_probs, places) == pytest.approx(grid[np.argmax(totals)], abs=2e-4)
    assert tune_escape(np.log(np.full(1000, 0.2)), places) == 0


def test_a_vocabulary_chosen_on_the_test_text_pays_for_those_words(brown):
    row = lmduel.run(brown, models=["kn:n=1"]).results.rows[0]
    scores = {
        split: fitted("kn:n=1", brown).log_probs(brown.splits[split]) for split in brown.splits
    }
    assert row.test_bpb > Code(brown.view, brown).bits_per_byte("test", scores) + 0.005


def test_a_given_vocabulary_is_named_beside_rows_that_must_spell():
    lines = english()[:500]
    write("v.txt", sorted({word for line in lines for word in line.split()}))
    run = lmduel.run(lines, models=["kn", "kn:tokens=bytes"], vocab="v.txt")
    assert "! Rows over --vocab know" in repr(run)


def test_the_reference_figures_on_sotu_raw():
    expected = {
        "kn:n=6,tokens=bytes": (1.624, 1.577),
        "kn:n=6,tokens=bpe-4000": (1.460, 1.405),
        "kn:n=5,tokens=words": (1.452, 1.397),
    }
    run = lmduel.run("sotu-raw", models=list(expected))
    assert run.results.corpus.bytes == {"valid": 473_241, "test": 468_859}
    for row in run.results.rows:
        assert (row.valid_bpb, row.test_bpb) == pytest.approx(expected[row.name], rel=0.01)


def test_without_unknown_words_bits_follow_from_perplexity():
    write_corpus(["a bb", "bb é"] * 9, ["a bb"], ["é a", "bb"])
    row = lmduel.run("c", models=["wb"]).results.rows[0]
    assert row.test_bpb == pytest.approx(5 * math.log2(row.test_ppl) / 8)
    assert row.test_word_ppl == pytest.approx(row.test_ppl)


def test_a_written_unk_costs_next_to_nothing_to_spell(ptb):
    row = lmduel.run(ptb, models=["kn:n=5"]).results.rows[0]
    assert (row.test_ppl, row.test_word_ppl) == pytest.approx((141.186, 141.186), abs=0.02)


@pytest.fixture
def mixed(text_file):
    models = ["kn:n=2,tokens=bytes", "kn", "kn:n=5,tokens=chars", "kn:max_vocab=30"]
    return lmduel.run(text_file, models=models, tests=[write("o.txt", sentences(9, 1))], out="r")


def test_rows_with_different_tokens_are_ranked_by_bits_and_show_no_perplexity_per_token(mixed):
    report, table = Path("r/report.md").read_text("utf-8"), mixed.table.sort_values("valid_bpb")
    under_the_verdict = repr(mixed).partition(mixed.verdict)[2]
    names = [line.split()[0] for line in under_the_verdict.splitlines() if line]
    assert [name for name in names if name in set(table.name)][:4] == list(table.name)
    for row in mixed.results.rows:
        assert f"{row.test_bpb:.3f}" in report and f"{row.other_tests_bpb['o.txt']:.3f}" in report
        if row.signature != mixed.results.corpus.signature:
            assert lmduel.reports.document.perplexity_text(row.test_ppl) not in report
    with Path("r/results.csv").open() as file:
        assert [
            row["tokens"] for row in csv.DictReader(file)
        ] == "bytes corpus chars corpus".split()


def test_rows_that_share_tokens_keep_the_papers_table(text_file):
    for tokens in ("corpus", "bytes"):
        run = lmduel.run(text_file, models=[f"kn:tokens={tokens}", f"wb:tokens={tokens}"])
        heading = next(line for line in repr(run).splitlines() if line.startswith("model"))
        assert heading.split()[-7:-3] == ["train", "valid", "test", "bits/byte"]
        assert run.results.rows[0].signature in repr(run)


def test_size_is_nearly_that_of_the_exported_file(text_file):
    run = lmduel.run(text_file, models=["kn:n=4", "(kn+class)+kn"])
    for row in run.results.rows:
        lmduel.export(run, row.name, "m.lm")
        assert row.size_bytes == pytest.approx(Path("m.lm").stat().st_size, rel=0.05)


@pytest.mark.parametrize("boundaries", ["lines", "none"])
def test_an_interval_across_tokenisers_pairs_the_same_stretches_of_text(boundaries):
    """Spans that did not pair up would give these nearly equal codes a wide interval."""
    plain = (re.sub("[^a-z .]", "", line) for line in english()[:2000])
    lines = [line if k % 90 < 40 else "we must act ." for k, line in enumerate(plain)]
    models = ["kn:n=4,tokens=bytes", "kn:n=4,tokens=chars"]
    run = lmduel.run(lines, models=models, sentences=boundaries)
    (one,) = run.results.comparisons
    bits = run.table.set_index("name").test_bpb
    assert one.measure == "bpb" and one.ratio == bits[one.baseline] / bits[one.contender]
    assert one.interval[0] < one.ratio < one.interval[1] < one.interval[0] + 0.005


def test_the_interval_in_bits_covers_the_ratio_on_a_far_larger_text():
    write_corpus(sentences(300), sentences(30, 1), sentences(8000, 2))
    models = ["kn:n=2", "kn:n=3,tokens=bytes"]
    truth, covered = lmduel.run("c", models=models).results.comparisons[0].ratio, 0
    for seed in range(3, 33):
        write("c/test.txt", sentences(200, seed))
        low, high = lmduel.run("c", models=models).results.comparisons[0].interval
        covered += low <= truth <= high
    assert covered >= 25


def suite_of(tokens):
    return write("s.toml", ["[[row]]", 'name = "A"', f'model = "kn:n=3,tokens={tokens}"'])


def test_the_gate_and_history_follow_a_row_across_tokenisers(text_file, cli):
    for tokens in ("corpus", "bytes"):
        lmduel.add_to_history(
            lmduel.run(text_file, suite=suite_of(tokens), out=tokens), commit=tokens
        )
    words, letters = (lmduel.report(name).results.rows[0] for name in ("corpus", "bytes"))
    assert letters.test_ppl < words.test_ppl and letters.test_bpb > words.test_bpb
    (worse,), (better,) = (
        lmduel.check(*pair).verdicts for pair in [("bytes", "corpus"), ("corpus", "bytes")]
    )
    assert (worse.outcome, worse.after, better.outcome) == (
        "regressed",
        letters.test_bpb,
        "improved",
    )
    assert "bits per byte" in cli("check", "bytes", "--against", "corpus", status=1).out
    assert list(lmduel.history().moves.before_bpb) == [words.test_bpb]
    assert f"bits per byte {words.test_bpb:.3f} to" in cli("history", "show", "--plot=h.png").out


def test_a_tolerance_is_as_strict_in_bits_as_in_perplexity(text_file):
    def run(name, spec):
        rows = ["[[row]]", 'name = "A"', f'model = "{spec}"']
        return lmduel.run(text_file, suite=write("s.toml", rows), out=name)

    size = run("base", "kn").table.vocabulary[0]
    change = run("same words", "wb").table.test_ppl[0] / lmduel.report("base").table.test_ppl[0] - 1
    run("fewer words", f"wb:max_vocab={size - 1}")
    for name in ("same words", "fewer words"):
        passed = [lmduel.check(name, "base", {"A": change * k}).passed for k in (0.7, 1.5)]
        assert passed == [False, True]


def test_more_training_text_is_gated_where_no_row_has_the_corpus_vocabulary():
    for name, count in {"base": 100, "more": 400}.items():
        write_corpus(sentences(count), sentences(50, 1), sentences(50, 2))
        lmduel.run("c", models=["kn:n=5,tokens=bytes"], out=name)
    assert lmduel.check("more", "base") and not lmduel.check("base", "more")


def test_the_gate_notices_dearer_spelling_under_an_equal_perplexity():
    lines = english()[:400]
    write_corpus(lines[:300], lines[300:350], lines[350:])
    lmduel.run("c", models=["kn"], out="before")
    corpus = lmduel.load_corpus("c")
    known = set(corpus.vocabulary.words)
    write(
        "c/train.txt",
        [" ".join(w if w in known else w[::-1] + "q" for w in s.split()) for s in lines[:300]],
    )
    (verdict,) = lmduel.check(lmduel.run("c", models=["kn"]), "before").verdicts
    assert (verdict.outcome, verdict.measure) == ("regressed", "bpb")


def test_a_sweep_over_vocabularies_chooses_by_bits(text_file):
    rows = [
        "[[row]]",
        'model = "kn"',
        'sweep = {max_vocab = [5, 500], tokens = ["corpus", "bytes"]}',
    ]
    run = lmduel.run(text_file, suite=write("s.toml", rows), out="r")
    (row,) = run.results.rows
    assert row.vocabulary > 100 and row.valid_bpb == min(row.sweep_bpb.values()) and not row.sweep
    assert "In bits per byte. The choice is made on validation." in Path("r/report.md").read_text(
        "utf-8"
    )


def test_studies_across_tokens_are_in_bits(text_file):
    models = ["kn", "kn:n=5,tokens=bytes"]
    curve = lmduel.learning_curve(text_file, models=models, points=2)
    assert "Test bits per byte" in repr(curve) and f"{curve.table.test_bpb[1]:.3f}" in repr(curve)
    transfer = lmduel.transfer([text_file, write("e.txt", english()[:200])], models=models)
    assert transfer.table.ratio[5] == transfer.table.test_bpb[5] / transfer.table.test_bpb[7] > 1

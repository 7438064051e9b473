import gzip
import json
import math
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    SMOOTHERS,
    assert_is_distribution,
    fitted,
    require_data,
    require_module,
    require_program,
    sentences,
    write,
)

import lmduel
from lmduel import InputError
from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, with_unknown_scaled
from lmduel.evaluation import perplexity

CLEAN = (
    "\\data\\\nngram 1=5\nngram 2=3\nngram 3=1\n\n"
    "\\1-grams:\n-1.0\t<unk>\t0\n-99\t<s>\t-0.3\n-0.6\t</s>\t0\n-0.5\ta\t-0.2\n-0.7\t1984\t-0.1\n\n"
    "\\2-grams:\n-0.2\t<s> a\t-0.15\n-0.3\ta 1984\t0\n-0.4\t1984 </s>\t0\n\n"
    "\\3-grams:\n-0.1\t<s> a 1984\n\n\\end\\\n"
)
PROBE = ["a 1984", "1984 a z"]
EXPECTED = [-0.2, -0.1, -0.4, -0.3 - 0.7, -0.1 - 0.5, -0.2 - 1.0, -0.6]


def read(text):
    Path("m.arpa").write_bytes(text if isinstance(text, bytes) else text.encode())
    return lmduel.load("m.arpa")


def entries(path):
    lines = (line.split("\t") for line in Path(path).read_text("utf-8").split("\n"))
    return {f[1]: (float(f[0]), float(f[2]) if len(f) > 2 else 0) for f in lines if len(f) > 1}


VARIANTS = {
    "clean": CLEAN,
    "spaces": CLEAN.replace("\t", "  "),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "bom": "\ufeff" + CLEAN,
    "preamble": "Made by some tool\n\n" + CLEAN,
    "the format described": "Marks: \\data\\\nngram 1=nr\n\\1-grams:\np w\n\\end\\\n\n" + CLEAN,
    "the format shown": "\\data\\\nngram 1=n1\n\n\\1-grams:\n\\2-grams:\n\\end\\\n" + CLEAN,
    "trailing spaces": CLEAN.replace("\n", " \n"),
    "no back-off column": CLEAN.replace("\t0\n", "\n"),
    "back-off on top": CLEAN.replace("<s> a 1984", "<s> a 1984\t-0.5"),
    "-inf": CLEAN.replace("-99", "-inf"),
    "<UNK>": CLEAN.replace("<unk>", "<UNK>"),
    "exponents": CLEAN.replace("-0.5", "-5e-1"),
    "empty top": CLEAN.replace("3=1\n", "3=1\nngram 4=0\n").replace("\\end", "\\4-grams:\n\n\\end"),
    "no last newline": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_arpa_as_others_write_it(name):
    assert read(VARIANTS[name]).score(PROBE).log_probs / math.log(10) == pytest.approx(EXPECTED)


def test_unigrams_only():
    text = "\\data\\\nngram 1=4\n\\1-grams:\n-1 <unk>\n-99 <s>\n-0.5 </s>\n-0.25 a\n\\end\\\n"
    assert read(text).score(["a z"]).log10_prob == pytest.approx(-1.75)


def test_a_missing_context():
    text = CLEAN.replace("-0.2\t<s> a\t-0.15\n", "").replace("2=3", "2=2")
    assert read(text).score(["a 1984"]).log10_prob == pytest.approx(-0.3 - 0.5 - 0.1 - 0.4)


def test_without_unk_unknown_words_are_reported(cli):
    read(CLEAN.replace("-1.0\t<unk>\t0\n", "").replace("1=5", "1=4"))
    done = cli("score", "m.arpa", write("t.txt", PROBE), "--json")
    found = json.loads(done.out)
    assert (found["perplexity"], found["oov"]) == (None, 1) and "unknown" in done.err
    assert found["perplexity_in_vocab"] == pytest.approx(10 ** ((-sum(EXPECTED) - 1.2) / 6))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-1.0\t<unk>\t0\n", ""), r"line 12: .* 5 1-grams, but 4"),
        (CLEAN[: CLEAN.index("-0.4")], r"line 16: .* 3 2-grams, but 2"),
        (CLEAN[: CLEAN.index("\\end")], "before .end"),
        (CLEAN.replace("a 1984\t0", "a b\t0"), "line 15: .* not among the unigrams"),
        (CLEAN.replace("-0.3\ta", "0.3\ta"), "line 15: .* above 0"),
        (CLEAN.replace("1984 </s>", "a 1984"), "twice"),
        (CLEAN.replace("2=3", "2=2000000000"), "memory|header says"),
        ("just text\n", "neither"),
        ("\\1-grams:\n\n" + CLEAN.replace("a 1984\t0", "a b\t0"), "line 17"),
        ("qARPA 3 256 256 256\n" + CLEAN, "IRSTLM's quantised"),
        ("blmt 3 5 3 1\n\0", "IRSTLM binary"),
        ("Trie Language Model\3\0", "Sphinx binary"),
    ],
    ids=range(12),
)
def test_broken_arpa(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("order", range(2, 7))
@pytest.mark.parametrize("spec", [*SMOOTHERS, "jm", "kn:prune=1e-4,", "katz:cutoffs=0/1,"])
def test_kenlm_reads_what_we_write_and_agrees(spec, order):
    kenlm, probe = require_module("kenlm"), [*sentences(20, seed=1), "zz b0 zz"]
    model = lmduel.train(f"{spec}{':' * (':' not in spec)}n={order}", sentences(200), "m.arpa")
    theirs = kenlm.Model("m.arpa")
    scores = [score for line in probe for score, _, _ in theirs.full_scores(line)]
    for ours in [lmduel.load("m.arpa"), model][: 1 if spec == "jm" else 2]:
        assert ours.score(probe).log_probs / math.log(10) == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize(("characters", "order"), [(False, 4), (True, 6)])
def test_kneser_ney_matches_lmplz(characters, order):
    lmplz, corpus = require_program("lmplz"), lmduel.load_corpus("sotu", min_count=1)
    words = np.array(["UNK", "\n", *corpus.vocabulary.words[2:]], object)
    lines = [line.strip() for line in " ".join(words[corpus.valid]).splitlines()]
    write("t.txt", [" ".join(line.replace(" ", "_")) for line in lines] if characters else lines)
    options = ["-o", str(order), "-S", "100M", "-T", ".", "--discount_fallback"]
    subprocess.run(
        [lmplz, *options, "--text", "t.txt", "--arpa", "theirs.arpa"],
        check=True,
        capture_output=True,
    )
    lmduel.train(f"kn:n={order}", "t.txt", "ours.arpa")
    ours, theirs = entries("ours.arpa"), entries("theirs.arpa")
    assert ours.keys() == theirs.keys()
    theirs["<s>"] = (-99, theirs["<s>"][1])
    assert np.abs(np.array(list(ours.values())) - [theirs[key] for key in ours]).max() < 1e-4


def test_a_mixture_as_one_arpa_file(ptb, cli):
    require_data("ptb")
    said = cli("train", "kn:n=4+katz:n=3", "ptb", "--out", "m.arpa").err
    assert "static interpolation: validation perplexity goes from" in said
    static, live = lmduel.load("m.arpa").model, fitted("kn:n=4+katz:n=3", ptb)
    assert_is_distribution(static, ptb.test[:40], 1e-4)
    assert perplexity(static.log_probs(ptb.test)) == pytest.approx(
        perplexity(live.log_probs(ptb.test)), rel=0.02
    )


def test_two_arpa_files_mix_over_both_vocabularies():
    lmduel.train("kn", sentences(200), "a.arpa")
    lmduel.train("wb:n=2", [line.replace("b", "x") for line in sentences(200, 1)], "b.arpa.gz")
    tuning = sentences(50, 2)
    live = lmduel.train("arpa:path=a.arpa+arpa:path=b.arpa.gz", tuning, "m.arpa")
    assert live.model.weights[0] > 0.7
    mixed = lmduel.load("m.arpa").model
    assert {"b0", "x0"} <= set(mixed.vocabulary.words)
    ids = mixed.vocabulary.encode(["b0 x0 d0 zz"])
    assert_is_distribution(live.model, ids)
    assert_is_distribution(with_unknown_scaled(mixed, -LOG_ONE_WORDS_SHARE), ids)


@pytest.mark.parametrize("family", SMOOTHERS[:3])
def test_an_arpa_row_with_the_same_words_is_the_model(corpus, family):
    lmduel.LanguageModel(own := fitted(family, corpus)).save("m.arpa")
    imported = fitted("arpa:path=m.arpa", corpus)
    assert imported.log_probs(corpus.test) == pytest.approx(own.log_probs(corpus.test), abs=2e-3)


def test_under_a_fixed_vocabulary_an_arpa_rows_extra_words_become_unknown(corpus):
    theirs = lmduel.train("kn", [line + " extra" for line in sentences(900)], "m.arpa").model
    row = fitted("arpa:path=m.arpa,min_count=2", corpus)
    before, after = (m.distribution(m.vocabulary.history("b0 d0")) for m in (theirs, row))
    expected = np.bincount(corpus.vocabulary.lookup(theirs.vocabulary.words), before)
    assert after == pytest.approx(expected, rel=1e-3)


@pytest.mark.usefixtures("no_plots")
def test_an_arpa_row_cannot_win_by_a_small_vocabulary(corpus, text_file):
    lmduel.train("kn", text_file, "m.arpa", max_vocab=5)
    assert_is_distribution(fitted("arpa:path=m.arpa,min_count=2", corpus), corpus.test[:30])
    models = ["kn", "arpa:path=m.arpa", "arpa:path=m.arpa,min_count=2"]
    fair, own_words, our_words = lmduel.run(corpus, models=models).results.rows
    assert own_words.test_ppl < fair.test_ppl < our_words.test_ppl
    assert fair.test_bpb < min(own_words.test_bpb, our_words.test_bpb)


@pytest.mark.usefixtures("no_plots")
def test_a_kenlm_binary_as_a_row_and_verify(corpus, text_file):
    require_module("kenlm")
    lmduel.LanguageModel(fitted("kn", corpus)).save("m.arpa")
    subprocess.run(
        [require_program("build_binary"), "m.arpa", "m.bin"], check=True, capture_output=True
    )
    run = lmduel.run(
        corpus, models=["kn", "kenlm:path=m.bin", "katz+kenlm:path=m.bin"], verify=True
    )
    assert not run.failed
    assert run.table.test_ppl[1] == pytest.approx(run.table.test_ppl[0], rel=1e-5)
    assert "KenLM agrees with kn on every test event" in (run.folder / "report.md").read_text(
        "utf-8"
    )
    with pytest.raises(InputError, match="no distribution over the corpus's words"):
        lmduel.run(text_file, models=["kenlm:path=m.bin"], max_vocab=20)


def test_a_stream_and_a_tokenizer_survive_arpa():
    options = {"tokenizer": "chars", "sentences": "none", "lowercase": True}
    model = lmduel.train("kn:n=4", sentences(50), "m.arpa", **options)
    probe = ["B0 D1", "f0"]
    assert lmduel.load("m.arpa").score(probe).log_probs == pytest.approx(
        model.score(probe).log_probs, abs=1e-5
    )

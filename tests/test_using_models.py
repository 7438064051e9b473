import itertools
import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import SMOOTHERS, TINY_NPLM, prob, require_module, sentences, write

import lmduel

LINES = ["the cat sat"] * 6 + ["the dog ran"] * 3 + ["a dog sat"]


@pytest.fixture
def model():
    return lmduel.train("wb", write("t.txt", LINES), "m.lm")


@pytest.mark.parametrize(
    "spec", [*SMOOTHERS, "jm", "class", "cache:n=2", "skip", "kn+jm@bins", "(kn+wb)+cache@context"]
)
def test_saving_keeps_every_score(text_file, spec):
    before = lmduel.train(spec, text_file, "m.lm").score(probe := sentences(20, seed=1))
    assert np.array_equal(lmduel.load("m.lm").score(probe).log_probs, before.log_probs)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-5], lambda b: b[:-5] + b"12345", lambda b: b[:40]]
)
def test_a_damaged_model_is_named(cli, model, damage):
    Path("bad.lm").write_bytes(damage(Path("m.lm").read_bytes()))
    assert "bad.lm is damaged" in cli("score", "bad.lm", "t.txt", status=2).err


def test_score_in_total_by_line_and_by_token(cli, model):
    text = "the cat sat\n\nthe zebra\n"
    totals = json.loads(cli("score", "m.lm", "--json", stdin=text).out)
    assert list(totals) == ["perplexity", "perplexity_in_vocab", "tokens", "oov", "log10_prob"]
    assert totals["perplexity"] == pytest.approx(10 ** (-totals["log10_prob"] / 7))
    for flag, key, expected in [
        ("--lines", "line", [1, 3]),
        ("--tokens", "token", "the cat sat </s> the zebra </s>".split()),
    ]:
        rows = [
            json.loads(line)
            for line in cli("score", "m.lm", "-", flag, "--json", stdin=text).out.splitlines()
        ]
        assert [row[key] for row in rows] == expected
        assert sum(row["log10_prob"] for row in rows) == pytest.approx(totals["log10_prob"])
        assert len(cli("score", "m.lm", "-", flag, stdin=text).out.splitlines()) == len(rows) + 1


@pytest.mark.parametrize(("spec", "boundaries"), [("kn+cache", "lines"), ("kn", "none")])
def test_lines_and_hypotheses_start_from_nothing(spec, boundaries):
    model = lmduel.train(spec, LINES, sentences=boundaries)
    alone = model.score(["a dog"]).log10_prob
    assert list(model.score(["a dog"] * 2, lines_alone=True).by_line().log10_prob) == pytest.approx(
        [alone] * 2
    )
    assert list(model.rescore(["a dog"] * 2).log10_prob) == pytest.approx([alone] * 2)
    assert model.score(["a dog"] * 2).log10_prob != pytest.approx(2 * alone)


def test_lines_of_a_prose_model_are_lines():
    model = lmduel.train("kn", LINES, tokenizer="words")
    assert list(
        model.score(["the cat", "sat", "", "A. Dog. Ran"], lines_alone=True).by_line().line
    ) == [1, 2, 4]


def test_lines_may_be_lists_of_tokens():
    model = lmduel.train("wb", [line.split() for line in LINES])
    assert model.next_words(["the", "dog"]) == lmduel.train("wb", LINES).next_words("the dog")
    with pytest.raises(lmduel.InputError, match="must be a string"):
        model.score([1, 2])


def test_no_output_replaces_a_file_of_another_kind(cli, text_file):
    run = lmduel.run(text_file, models=[TINY_NPLM], out="r")
    lmduel.export(run, TINY_NPLM, "m.lm")
    write("docs/a.txt", sentences(50))
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    for arguments in [
        f"export r {TINY_NPLM} --out r/results.json",
        "neighbors m.lm --vectors m.lm",
        "train kn docs --out docs/a.txt",
        "train kn docs --out docs/m.arpa",
        "corpora docs --export docs/splits",
        "run docs --out docs",
        "curve docs --out docs/curve",
    ]:
        cli(*arguments.split(), status=2)
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_holding_out_is_said(cli, text_file):
    assert "held out for validation" in cli("train", "jm", text_file, "--out", "m.lm").err
    assert (
        "held out" not in cli("train", "jm", text_file, "--valid", text_file, "--out", "m.lm").err
    )
    assert "fixed and equal" in cli("train", "jm", "-", "--out", "m.lm", stdin="a b c\n").err


def test_predict(cli, model):
    found = json.loads(cli("predict", "m.lm", "the", "--top", 2, "--json").out)
    assert found == {word: pytest.approx(prob(model.model, word, "the")) for word in ("cat", "dog")}
    assert list(model.predict("the dog", 1).word) == ["ran"]


def test_samples_follow_the_distribution(model):
    drawn = model.sample("the", count=2000, length=1, seed=1)
    share = prob(model.model, "cat", "the") / (1 - prob(model.model, "<unk>", "the"))
    assert Counter(drawn)["the cat"] / 2000 == pytest.approx(share, abs=0.03)
    assert (
        drawn[:50]
        == model.sample("the", count=50, length=1, seed=1)
        != model.sample("the", count=50, length=1)
    )
    assert set(model.sample("the", count=200, length=1, top_k=2, temperature=9)) == {
        "the cat",
        "the dog",
    }
    assert model.sample(temperature=0) == ["the cat sat"]


def test_beam_search_finds_the_likeliest_sentences(model):
    every = [" ".join(words) for words in itertools.product(model.vocabulary.words[2:], repeat=3)]
    assert model.sample(beam=5, count=2) == list(model.rescore(every).text[:2])


@pytest.mark.parametrize("form", ["{} ||| {} ||| lm=1 ||| {}", "{0}\t{2}\t{1}"])
def test_rescore(cli, model, form):
    entries = [("u2", "sat the", 0), ("u2", "the cat sat", -1), ("u1", "", -9), ("u1", "a dog", 0)]
    write("n.tsv", [form.format(*entry) for entry in entries])
    table = model.rescore("n.tsv", weight=0.5)
    assert list(table.text) == ["the cat sat", "sat the", "a dog", ""]
    assert table.total[0] == pytest.approx(model.score(["the cat sat"]).log10_prob - 0.5)
    assert table.log10_prob[3] == pytest.approx(math.log10(prob(model.model, "</s>")))
    best = cli("rescore", "m.lm", "n.tsv", "--weight", 100, "--best").out.splitlines()
    assert [line.split("\t")[-1] for line in best] == ["text", "sat the", "a dog"]


def test_neighbors_are_alike_and_vectors_export(cli):
    model = lmduel.train(
        "kn+nplm:n=2,h=4,m=8,rate=0.03,epochs=4",
        ["cats purr", "kittens purr", "dogs bark", "pups bark"] * 400,
        "m.lm",
    )
    assert [model.neighbors(word, 1).word[0] for word in ("cats", "dogs")] == ["kittens", "pups"]
    cli("neighbors", "m.lm", "cats", "--vectors", "v.txt", "--plot", "v.png")
    heading, *lines = Path("v.txt").read_text().splitlines()
    assert heading == f"{len(lines)} 8" and Path("v.png").exists()
    assert np.array([line.split()[1:] for line in lines], float) == pytest.approx(
        model.embeddings.vectors, rel=1e-5
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score absent.lm t.txt", "absent.lm"),
        ("score m.lm absent.txt", "absent.txt"),
        ("score t.txt m.lm", "neither"),
        ("score m.lm", "no text"),
        ("score . t.txt", "folder"),
        ("neighbors m.lm cat", "neural"),
        ("sample m.lm --top-k 0", "top-k"),
        ("train kn t.txt --out t.txt", "not an lmduel model"),
        ("train nplm t.txt --out m.arpa", "ARPA holds only"),
        ("train kn t.txt --out t.txt/m", "cannot write"),
        ("train kn t.txt --out .", "folder"),
        ("train kn t.txt", "--out"),
        ("train kn t.txt --out m --encoding x", "encoding"),
        ("train kn t.txt --out m --tokenizer x", "tokenizer"),
        ("run t.txt --seeds 0", "seeds"),
        ("train kn t.txt --out m --seed=-1", "--seed must"),
        ("curve t.txt --seed=-1", "--seed must"),
        ("run t.txt --model residual:base='kn:tokens=bytes'", "key of the whole row"),
        ("run t.txt --split 1/2", "three"),
        ("run t.txt --out m.lm", "cannot write"),
        ("run t.txt --suite x", "standard"),
        ("export . KN --out m", "does not exist"),
        ("report t.txt", "damaged"),
        ("rescore m.lm t.txt --weight nan", "weight"),
        ("history show", "no history"),
        ("neighbors m.lm --plot p.xyz", "png"),
        ("train kn . --out m.arpa", "part of the input"),
        ("frobnicate", "frobnicate"),
    ],
)
def test_a_users_error_is_one_line(cli, model, arguments, cause):
    assert cause in cli(*arguments.split(), status=2).err
    assert Path("t.txt").read_text().splitlines() == LINES


@pytest.mark.parametrize("sentences_are", ["lines", "none"])
@pytest.mark.parametrize(
    "spec",
    [
        "kn+cache@context",
        "jm+kn@bins",
        f"cache+{TINY_NPLM}",
        f"{TINY_NPLM},summaries=2",
        f"{TINY_NPLM},softmax=tree",
        "lstm:m=8,h=8,layers=2,epochs=1",
        "residual:n=3,h=8,m=8,epochs=1,folds=2",
    ],
)
def test_lines_scored_together_score_as_each_does_by_itself(spec, sentences_are):
    model = lmduel.train(spec, sentences(150), sentences=sentences_are)
    pool = " ".join(sentences(60, seed=1)).split()
    lines = [" ".join(pool[size : 2 * size]) for size in (3, 1, 31, 70, 32, 3, 33, 2)]
    lines.insert(4, " ".join(pool[:300]))
    expected = np.concatenate([model.score([line]).log_probs for line in lines])
    assert model.score(lines, lines_alone=True).log_probs == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("spec", "request_"),
    [
        ("nplm:softmax=tree", {"out": "m.classes"}),
        ("kn+residual", {"out": "m.arpa"}),
        ("nplm", {"plot": "curve.xyz"}),
        ("kn", {"plot": "curve.png"}),
    ],
)
def test_an_impossible_output_is_refused_before_training(monkeypatch, spec, request_):
    monkeypatch.delattr("lmduel.harness.fitting.fit")
    with pytest.raises(lmduel.InputError):
        lmduel.train(spec, LINES, **request_)


def test_a_loaded_network_outlasts_a_copy_over_its_file():
    expected = lmduel.train(TINY_NPLM, LINES, "m.lm").next_words("the")
    model = lmduel.load("m.lm")
    with Path("m.lm").open("r+b") as file:
        file.write(bytes(Path("m.lm").stat().st_size))
    assert model.next_words("the") == expected


PROSE = [
    '"I don’t know," said Mr. Ames. "It\'s gonna cost $3.50 (or more)." He cannot wait...',
    "'Tis late!",
    "''Well,'' she said; “we'll see.” The U.S. dogs' bowls—all 12—were empty.",
]


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("tokenizer", ["words", "news", "chars", "whitespace"])
def test_a_text_scores_the_same_raw_and_tokenised(cli, tokenizer, lowercase):
    model = lmduel.train("kn", PROSE * 2, "m.arpa", tokenizer=tokenizer, lowercase=lowercase)
    assert ("tokenize" in " ".join(model.notes)) == (lowercase or tokenizer != "whitespace")
    raw = write("raw.txt", [*PROSE, "Zed left."])
    tokenised = cli("tokenize", "m.arpa", raw).out.splitlines()
    assert list(model.score(tokenised).events) == list(model.score(raw).events)


@pytest.mark.parametrize("tokenizer", ["words", "news", "chars"])
def test_kenlm_scores_tokenised_text_as_we_score_it_raw(tokenizer):
    kenlm = require_module("kenlm")
    model = lmduel.train("kn", PROSE * 2, "m.arpa", tokenizer=tokenizer)
    theirs = sum(map(kenlm.Model("m.arpa").score, model.tokenize([*PROSE, "Zed left."])))
    assert theirs == pytest.approx(model.score([*PROSE, "Zed left."]).log10_prob, abs=1e-3)

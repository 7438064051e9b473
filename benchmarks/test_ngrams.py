"""Count models beside KenLM and nltk.lm."""

import pytest
from build_kenlm import kenlm_programs
from measuring import LMDUEL, ON_ONE_THREAD, generate, run_processes

import lmduel

WHO = pytest.mark.parametrize("who", ["KenLM", "lmduel"])


def count_events(lines):
    return sum(len(line.split()) + 1 for line in lines)


@pytest.fixture(scope="module")
def texts(work, lines):
    """The whole text, and the same as 95% to train on and 5% to score."""
    cut = len(lines) * 95 // 100
    for name, part in {"whole": lines, "train": lines[:cut], "held": lines[cut:]}.items():
        (work / f"{name}.txt").write_text("".join(part), encoding="utf-8")
    lmduel.train("kn:n=5", work / "train.txt", work / "train.arpa")
    lmduel.load(work / "train.arpa").score(lines[:9])  # so that nothing is compiled while timed
    return work


def lmplz(texts, name):
    options = ["-o", 5, "-S", "1G", "-T", texts, "--text", texts / name, "--arpa", texts / "m.arpa"]
    return [kenlm_programs() / "lmplz", *options]


@WHO
def test_text_to_arpa(timed, texts, who):
    ours = [*LMDUEL, "train", "kn:n=5", texts / "whole.txt", "--out", texts / "m.arpa"]
    line = ours if who == "lmduel" else lmplz(texts, "whole.txt")
    run_processes(timed("Kneser-Ney 5, text to ARPA", who), line, rounds=2)


@WHO
def test_text_to_perplexity(timed, texts, who):
    if who == "lmduel":
        first = [*LMDUEL, "train", "kn:n=5", texts / "train.txt", "--out", texts / "m.lm"]
        then = [*ON_ONE_THREAD, "score", texts / "m.lm"]
    else:
        first = lmplz(texts, "train.txt")
        then = [kenlm_programs() / "query", "-v", "summary", texts / "m.arpa"]
    job = timed("Kneser-Ney 5, text to held-out perplexity", who)
    run_processes(job, first, then, rounds=2, stdin=texts / "held.txt")


def scoring_duel(duel, job, path, lines):
    ours, theirs = lmduel.load(path), pytest.importorskip("kenlm").Model(str(path))
    sides = {"KenLM": lambda: sum(map(theirs.score, lines)), "lmduel": lambda: ours.score(lines)}
    duel(job, sides, count_events(lines), rounds=60)


def test_reading_arpa(duel, texts, one_thread):
    path, kenlm = str(texts / "train.arpa"), pytest.importorskip("kenlm")
    sides = {"KenLM": lambda: kenlm.Model(path), "lmduel": lambda: lmduel.load(path)}
    duel("Reading the large ARPA file", sides, rounds=2)


def test_scoring_with_the_large_model(duel, texts, one_thread):
    held = (texts / "held.txt").read_text("utf-8").splitlines()
    scoring_duel(duel, "Scoring, large model", texts / "train.arpa", held)


@pytest.fixture(scope="module")
def ptb(work):
    lmduel.load_corpus("ptb").export(work / "ptb")
    lmduel.train("kn:n=5", "ptb", work / "ptb.arpa")
    return {s: (work / f"ptb/{s}.txt").read_text("utf-8").splitlines() for s in ("train", "test")}


def test_scoring_with_the_ptb_model(duel, work, ptb, one_thread):
    scoring_duel(duel, "Scoring, PTB model", work / "ptb.arpa", ptb["test"])


@pytest.mark.parametrize("who", ["nltk.lm", "lmduel"])
def test_fitting_beside_nltk(timed, ptb, one_thread, who):
    from nltk.lm import KneserNeyInterpolated, preprocessing

    def theirs():
        KneserNeyInterpolated(3).fit(
            *preprocessing.padded_everygram_pipeline(3, [s.split() for s in ptb["train"]])
        )

    fit = theirs if who == "nltk.lm" else lambda: lmduel.train("kn:n=3", ptb["train"])
    timed("Kneser-Ney 3 on PTB, fitting", who).pedantic(fit)


@pytest.mark.parametrize("count", [150, 500])
def test_clustering(timed, work, count):
    line = [*LMDUEL, "train", f"clusters:c={count}", "ptb", "--out", work / "ptb.classes"]
    run_processes(timed("Clustering PTB", f"lmduel, {count} classes"), line, rounds=2)


@pytest.mark.parametrize("millions", [10, 100])
def test_scaling(timed, work, millions):
    text = generate(work / "generated.txt", millions * 1_000_000)
    job = timed(
        "Kneser-Ney 5 on generated text", f"lmduel, {millions}M tokens", millions * 1_000_000
    )
    run_processes(job, [*LMDUEL, "train", "kn:n=5", text, "--out", work / "generated.lm"])
    (work / "generated.lm").unlink()

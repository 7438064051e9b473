"""Pruning to a size or a threshold, and sweeps that choose under a size."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import (
    assert_is_distribution,
    english,
    require_lm_file,
    require_module,
    sentences,
    write,
)

import lmduel
from lmduel.baselines.ngrams.marginals import Marginals

LINES, HELD = sentences(3000), sentences(500, seed=1)


@pytest.fixture(scope="module")
def mixture():
    return lmduel.train("kn:n=4+wb:n=2", LINES)


def assert_is_normalised(model):
    assert_is_distribution(model.model, model.vocabulary.encode(HELD[:8]))


@pytest.mark.parametrize("name", ["p.arpa", "p.arpa.gz", "p.lm"])
@pytest.mark.parametrize("size", [8_000, 60_000])
def test_a_file_lands_just_under_its_size(cli, mixture, name, size):
    mixture.save("m.lm")
    assert "kept" in cli("prune", "m.lm", "--size", f"{size // 1000}kB", "--out", name).err
    assert 0.95 * size <= Path(name).stat().st_size <= size
    if name == "p.lm":
        assert_is_normalised(lmduel.load(name))


def test_kenlm_reads_it_and_finds_it_normalised(mixture):
    kenlm = require_module("kenlm")
    words = lmduel.prune(mixture, "p.arpa", size="30kB").vocabulary.words
    theirs, state, spare = kenlm.Model("p.arpa"), kenlm.State(), kenlm.State()
    theirs.BeginSentenceWrite(state)
    for word in " </s> ".join(HELD[:5]).split():
        total = sum(10 ** theirs.BaseScore(state, one, spare) for one in words)
        assert total == pytest.approx(1, abs=2e-4)
        theirs.BaseScore(state, word, spare)
        state, spare = spare, state


@pytest.mark.parametrize(("cutoffs", "most"), [("0/0/1", 1.01), ("0/1/1", 1), ("0/2/4", 0.98)])
def test_beside_cutoffs_of_the_same_size(cutoffs, most):
    """Dropping just the singletons is hard to better without the counts."""
    train, held = english()[:-300], english()[-300:]
    cut = lmduel.train(f"kn:n=4,cutoffs={cutoffs}", train, "cut.arpa")
    pruned = lmduel.prune(
        lmduel.train("kn:n=4", train), "p.arpa", size=Path("cut.arpa").stat().st_size
    )
    assert pruned.score(held).perplexity < most * cut.score(held).perplexity


@pytest.mark.parametrize("spec", ["kn:n=4", "katz", "jm", "kn:n=1", "kn:max_vocab=50+wb"])
@pytest.mark.parametrize("cut", ["lines", "none"])
def test_a_higher_threshold_keeps_less(spec, cut):
    model = lmduel.train(spec, LINES[:600], sentences=cut)
    found = [lmduel.prune(model, threshold=threshold) for threshold in (0, 1e-5, 1e-3, 9)]
    sizes = [len(one.model.trie) for one in found]
    assert sizes == sorted(sizes, reverse=True) and (spec == "kn:n=1" or len(set(sizes)) > 2)
    for one in found:
        assert_is_normalised(one)
        one.save("p.lm")
        assert lmduel.load("p.lm").score(HELD).perplexity == one.score(HELD).perplexity


def test_marginals_are_those_of_the_models_own_text():
    model = lmduel.train("kn:n=3", ["a b a", "b b", "a a b c", "c"], sentences="none").model
    trie, words = model.trie, range(len(model.vocabulary))
    pairs = list(itertools.product(words, words))
    moves = np.zeros((len(pairs), len(pairs)))
    for at, (u, v) in enumerate(pairs):
        moves[at, v * len(words) : (v + 1) * len(words)] = model.distribution(np.int32([u, v]))
    stationary = np.linalg.matrix_power(moves, 200)[0]
    arrays = np.exp(model.log_prob, dtype=float), np.exp(model.log_backoff, dtype=float)
    found = Marginals.of(trie, trie.suffixes(), *arrays, eos=-1)
    nodes = trie.find(np.int32(pairs))
    assert found.ngrams[nodes[nodes > 0]] == pytest.approx(stationary[nodes > 0], abs=0.01)


def test_an_unknown_word_still_costs_what_one_word_costs():
    model = lmduel.train("kn", LINES, "m.arpa", max_vocab=60)
    lmduel.prune("m.arpa", "file.arpa", threshold=1e-4)
    lmduel.prune(model, "live.arpa", threshold=1e-4)
    costs = [lmduel.load(f"{name}.arpa").log10_prob("b0 zz") for name in ("m", "file", "live")]
    assert costs == pytest.approx([costs[0]] * 3, abs=0.5) and costs[0] < -7


@pytest.mark.parametrize("name", ["irstlm-2.arpa", "sphinx-100.lm.gz", "sphinx-turtle.lm"])
def test_other_toolkits_files(name):
    source = lmduel.load(require_lm_file(name)).model
    pruned = lmduel.prune(require_lm_file(name), "p.arpa", threshold=3e-3).model
    assert pruned.trie.bos < len(pruned.trie) < len(source.trie)
    for word in range(2, 12):
        probs = lmduel.load("p.arpa").model.distribution(np.int32([word]))
        assert probs.sum() == pytest.approx(1, abs=1e-4)


def test_a_file_that_fits_but_is_not_normalised():
    pruned = lmduel.prune(require_lm_file("irstlm-2.arpa"), "p.arpa", size="1GB")
    assert "did not sum to 1" in pruned.notes[1]
    assert pruned.model.distribution(np.int32([])).sum() == pytest.approx(1, abs=1e-4)


def test_a_model_that_fits_already_is_left_as_it_is():
    lmduel.train("kn", LINES[:99], "m.arpa")
    lmduel.prune("m.arpa", "p.arpa", size="1GB")
    assert lmduel.load("p.arpa").score(HELD).totals() == lmduel.load("m.arpa").score(HELD).totals()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("m.lm --out p.arpa", "either"),
        ("m.lm --out p.arpa --size 9K --threshold 0", "either"),
        ("m.lm --out p.arpa --size big", "not a size"),
        ("m.lm --out p.arpa --size 20", "words alone"),
        ("m.lm --out p.arpa --threshold nan", "0 or more"),
        ("m.lm --out ./m.lm --size 9K", "would be lost"),
        ("c.lm --out p.arpa --size 9K", "not Cache"),
    ],
)
def test_impossible_requests(cli, arguments, cause):
    lmduel.train("kn", LINES[:99], "m.lm")
    lmduel.train("kn+cache", LINES[:99], "c.lm")
    assert cause in cli("prune", *arguments.split(), status=2).err
    assert not Path("p.arpa").exists()


def swept(text, *keys, **options):
    suite = ["[[row]]", 'name = "KN"', 'model = "kn"', "sweep = {n = [1, 2, 3]}", *keys]
    return lmduel.run(text, suite=write("s.toml", suite), **options)


def test_every_setting_can_be_compared_and_exported(text_file):
    run = swept(text_file)
    alone = lmduel.run(text_file, models=["kn:n=1", "kn:n=2", "kn:n=3"], out="alone").table
    table = pd.read_csv(run.folder / "sweeps.csv")
    assert list(table.test_ppl) == pytest.approx(list(alone.test_ppl))
    assert list(run.sweeps.chosen) == list(table.valid_ppl == table.valid_ppl.min())
    assert 1 < table.ratio_low[0] < table.ratio[0] < table.ratio_high[0]
    lmduel.clear_cache()
    for setting in table.itertuples():
        lmduel.export(run, f"KN {setting.setting}", "m.lm")
        assert setting.size_bytes - 1000 < Path("m.lm").stat().st_size <= setting.size_bytes
    report = (run.folder / "report.md").read_text("utf-8")
    assert "plots/size.png" in report and " kB |" in report and "n=1" in report


@pytest.mark.usefixtures("no_plots")
def test_a_sweep_chooses_the_best_under_a_size(text_file):
    free = swept(text_file).sweeps
    best = free[free.chosen].iloc[0]
    limited = swept(text_file, f"max_size = {best.size_bytes - 1}")
    assert limited.table.n[0] == best.n - 1
    assert list(limited.sweeps.too_large) == list(free.n >= best.n)
    assert "no setting is within 100 B" in swept(text_file, 'max_size = "100B"').table.error[0]

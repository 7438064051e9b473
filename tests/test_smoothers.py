import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMOOTHERS, assert_is_distribution, fitted, prob, sentences, trained, write

import lmduel
from lmduel.baselines.ngrams.budget import estimate_ngrams
from lmduel.baselines.ngrams.counts import count_ngrams
from lmduel.evaluation import perplexity

COUNT_MODELS = [*SMOOTHERS, "jm", "class"]
HARD_TEXTS = [
    "a b c",
    "a b / a b / c d / c d",
    " / ".join(map(" ".join, itertools.product("xyz", repeat=3))),
    "p q r s",
    "a a / a b / a / a <unk>",
]
tiny_lines = st.lists(
    st.lists(st.sampled_from(["a", "b", "c", "d", "<unk>"]), min_size=1, max_size=6).map(" ".join),
    max_size=8,
)


@pytest.mark.parametrize(
    ("spec", "valid", "test"),
    [
        ("kn:n=3", 157.77, 148.281),
        ("kn:n=5", 148.01, 141.186),
        ("katz:n=3", 177.54, 165.231),
        ("katz:n=5", 172.20, 162.254),
        ("katz:n=3,cutoffs=0", 178.91, 166.577),
        ("katz:n=5,cutoffs=0", 183.32, 173.668),
        ("wb:n=3", 200.44, 186.31),
    ],
)
def test_ptb_figures_of_kenlm_and_srilm(ptb, spec, valid, test):
    model = fitted(spec, ptb)
    assert perplexity(model.log_probs(ptb.valid)) == pytest.approx(valid, abs=0.01)
    assert perplexity(model.log_probs(ptb.test)) == pytest.approx(test, abs=0.01)


@pytest.mark.parametrize(
    ("spec", "test", "share"),
    [
        ("kn:n=3", 310.0, 0.002),
        ("kn:n=4", 308.1, 0.002),
        ("kn:n=5", 307.3, 0.002),
        ("jm", 329.8, 0.01),
    ],
)
def test_brown_figures(brown, spec, test, share):
    assert perplexity(fitted(spec, brown).log_probs(brown.test)) == pytest.approx(test, rel=share)


def test_katz_does_not_starve_never_seen_words(brown):
    assert perplexity(fitted("katz", brown).log_probs(brown.test)) < 345


@given(tiny_lines, st.integers(1, 5))
def test_counts_agree_with_a_counter(lines, order):
    model = trained("add:n=1", ["a b", *lines])
    words, expected = [*model.vocabulary.words, "<s>"], Counter()
    for line in ["a b", *lines]:
        padded = ["<s>", *line.split(), "</s>"]
        for end, length in itertools.product(range(2, len(padded) + 1), range(1, order + 1)):
            expected[tuple(padded[end - length : end])] += length <= end
    counts = count_ngrams(model.vocabulary.encode(["a b", *lines]), model.vocabulary, order)
    found = Counter()
    for length in range(1, order + 1):
        rows = counts.trie.rows(length, *counts.trie.span(length))
        for row, count in zip(rows, counts.count[counts.trie.level(length)], strict=True):
            found[tuple(words[k] for k in row)] = count
    assert +found == +expected


def test_the_estimate_of_ngrams_is_close(ptb):
    actual = len(count_ngrams(ptb.train, ptb.vocabulary, 5).trie)
    assert estimate_ngrams(ptb.train, 1, 5) == pytest.approx(actual, rel=0.02)


@settings(max_examples=40)
@given(tiny_lines, tiny_lines, st.integers(1, 5))
@pytest.mark.parametrize("family", [*COUNT_MODELS, "cache"])
def test_every_count_model_is_a_distribution_on_any_tiny_text(family, lines, other, order):
    model = trained(f"{family}:n={order}", ["a b", *lines])
    assert_is_distribution(model, model.vocabulary.encode([*other[:2], "a z b"]))


@settings(max_examples=15)
@given(
    tiny_lines,
    st.sampled_from(["cutoffs=0/1", "cutoffs=0/0/2", "prune=0.01"]),
    st.sampled_from(["lines", "none"]),
)
@pytest.mark.parametrize("family", SMOOTHERS)
def test_cut_offs_and_pruning_keep_distributions(family, lines, key, boundaries):
    model = trained(f"{family}:n=3,{key}", ["a b", *lines], sentences=boundaries)
    assert_is_distribution(model, model.vocabulary.encode([*lines[:2], "a z b"]))


@pytest.mark.parametrize("text", HARD_TEXTS, ids=range(len(HARD_TEXTS)))
@pytest.mark.parametrize("spec", [*COUNT_MODELS, "skip:words=1/3", "class:c=2"])
def test_undefined_discounts(spec, text):
    model = trained(spec, text)
    assert_is_distribution(model, model.vocabulary.encode([*text.split(" / ")[:3], "zz a"]))


def test_a_fallback_is_named_once_and_stored(cli):
    said = cli("train", "kn", write("t.txt", ["a b c"]), "--out", "m.lm").err
    assert said.count("discounts undefined") == 1
    assert "discounts undefined" in lmduel.load("m.lm").notes[0]


def test_duplicated_lines_count_twice():
    assert prob(trained("add:n=1", "a b / a b / c d"), "a") == pytest.approx((2 + 1) / (9 + 6))


def test_witten_bell_by_arithmetic():
    unigram = (1 + 4 / 5) / (6 + 4)  # six events of four types, over a vocabulary of five
    assert prob(trained("wb:n=2", "a b / a c"), "b", "a") == pytest.approx(
        (1 + 2 * unigram) / (2 + 2)
    )


def test_absolute_discounting_by_arithmetic():
    unigram = (1 - 0.5 + 0.5 * 4 / 5) / 6
    expected = (1 - 0.5 + 0.5 * 2 * unigram) / 2
    assert prob(trained("abs:n=2,d=0.5", "a b / a c"), "b", "a") == pytest.approx(expected)


def test_additive_by_arithmetic():
    assert prob(trained("add:n=2,k=0.5", "a b / a c"), "b", "a") == pytest.approx(1.5 / (2 + 2.5))


def test_jelinek_mercer_by_arithmetic():
    expected = (1 / 5 + 1 / 6 + 1 / 2 + 1 / 2) / 4  # without validation the weights are equal
    assert prob(trained("jm", "a b / a c"), "b", "a") == pytest.approx(expected)


@pytest.mark.parametrize("order", range(1, 7))
def test_padding_is_never_scored(order):
    assert lmduel.train(f"kn:n={order}", ["a b"]).score(["a b"]).tokens == 3


def test_an_unknown_word_is_finite_and_counted():
    score = lmduel.train("katz", ["a b", "b a"]).score(["a z"])
    assert (score.tokens, score.oov) == (3, 1) and score.perplexity > 1


@pytest.mark.parametrize("family", SMOOTHERS[:4])
def test_an_unseen_history_backs_off(family):
    model = trained(f"{family}:n=3", "a b c")
    after = [model.distribution(model.vocabulary.history(text)) for text in ("c b", "b b")]
    assert after[0] == pytest.approx(after[1])
    assert after[0].argmax() == model.vocabulary.index["c"]


def test_a_literal_unknown_is_a_word():
    model = trained("wb:n=2", "a <unk> b")
    assert prob(model, "<unk>", "a") > 0.5 > prob(model, "b", "a")


def test_perplexity_is_over_events_not_lines():
    assert perplexity(np.log([0.01] + [0.1] * 9)) == pytest.approx(12.589, abs=1e-3)


def test_entropy_pruning_beats_cut_offs_of_the_same_size(ptb):
    cut, pruned = fitted("katz:cutoffs=0/3", ptb), fitted("katz:cutoffs=0,prune=5e-6", ptb)
    assert len(pruned.trie) < len(cut.trie)
    assert perplexity(pruned.log_probs(ptb.valid)) < perplexity(cut.log_probs(ptb.valid))


def test_a_fixed_vocabulary():
    model = trained("kn", sentences(50), vocab=write("v.txt", ["b0", "d0", "unused"]))
    assert model.vocabulary.words == ["<unk>", "</s>", "b0", "d0", "unused"]
    assert_is_distribution(model, model.vocabulary.encode(["b0 unused x"]))


def test_a_job_beyond_memory_is_refused_with_the_estimate(monkeypatch):
    for module in ("_util.memory", "baselines.ngrams.budget"):
        monkeypatch.setattr(f"lmduel.{module}.available_bytes", lambda: 10_000)
    with pytest.raises(lmduel.InputError, match=r"about [\d,]+ n-grams\) needs about .* lower n"):
        trained("jm:n=5", sentences(100))


def test_the_cache_model_by_arithmetic():
    model = trained("cache:span=2,prior=1", "a b <unk>")
    near, far = np.exp(-1 / 2), np.exp(-2 / 2)
    assert prob(model, "a", "a b") == pytest.approx((far + 1 / 4) / (near + far + 1))


def test_a_skip_ngram_looks_past_the_last_word():
    model = trained("skip:words=2", ["a x b", "a y b", "c x d", "c y d"] * 3)
    assert prob(model, "b", "a x") == prob(model, "b", "a d") > 0.5


def test_a_skip_ngram_without_gaps_is_kneser_ney(corpus):
    skip, plain = (
        fitted(spec, corpus).log_probs(corpus.test) for spec in ("skip:words=1", "kn:n=2")
    )
    assert skip == pytest.approx(plain, abs=1e-5)

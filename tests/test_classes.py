from pathlib import Path

import numpy as np
import pytest
from support import fitted, in_new_process, sentences, trained, write

import lmduel
from lmduel.baselines.classes.exchange import Exchange


def bigram_perplexity(classes, ids):
    def entropy(values):
        counts = np.unique(values, return_counts=True)[1]
        return (counts * np.log(counts)).sum()

    now = classes[ids].astype(np.int64)
    before = np.roll(now, 1)
    return np.exp((2 * entropy(now) - entropy(before * 10_000 + now) - entropy(ids)) / len(ids))


@pytest.mark.parametrize(("count", "target"), [(150, 241.6), (500, 172)])
def test_ptb_clusters_beat_mkcls(ptb, count, target):
    classes = fitted(f"clusters:c={count}", ptb).classes
    assert classes.max() == count  # the sentence boundary has one more
    assert bigram_perplexity(classes, ptb.train) <= target


def test_greedy_sweeps_end_where_no_single_move_helps():
    model = trained("kn", lines := sentences(30, words=24))
    ids = model.vocabulary.encode(lines)
    exchange = Exchange(ids, model.vocabulary)
    found = exchange.sweep(exchange.cluster(4, None), [0.0] * 10, np.random.RandomState(0))
    classes = np.full(len(model.vocabulary), 4)
    classes[exchange.words] = found
    best = bigram_perplexity(classes, ids)
    for word in exchange.words:
        for other in range(4):
            moved = np.where(np.arange(len(classes)) == word, other, classes)
            assert bigram_perplexity(moved, ids) >= best - 1e-6


def test_classes_are_saved_and_supplied(corpus, text_file):
    own = fitted("class:c=6", corpus)
    lmduel.LanguageModel(own).save("six.classes")
    assert Path("six.classes").read_text().startswith("<unk>\t0\n</s>\t1\n")
    given = fitted("class:classes=six.classes", corpus)
    assert np.array_equal(given.log_probs(corpus.test), own.log_probs(corpus.test))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [(["b0 1 2"], "line 1"), (["b0 1", "b0 2"], "line 2"), (["1 b0"], "word must come first")],
)
def test_bad_class_files(corpus, lines, cause):
    with pytest.raises(lmduel.InputError, match=cause):
        fitted(f"class:classes={write('c.txt', lines)}", corpus)


@pytest.mark.parametrize(("spec", "name"), [("clusters:c=9", "m.classes"), ("kn:n=4", "m.arpa")])
def test_files_do_not_drift_with_hash_seed_or_threads(spec, name):
    write("t.txt", sentences(400, words=600) * 50)
    for threads in "12":
        in_new_process(
            "train",
            spec,
            "t.txt",
            "--out",
            threads + name,
            PYTHONHASHSEED=threads,
            OMP_NUM_THREADS=threads,
        )
    assert Path("1" + name).read_bytes() == Path("2" + name).read_bytes()

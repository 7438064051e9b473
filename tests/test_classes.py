from pathlib import Path

import numpy as np
import pytest
from support import fitted, in_new_process, require_lm_file, sentences, trained, write

import lmduel
from lmduel.baselines.classes.exchange import Exchange
from lmduel.baselines.classes.files import read_classes
from lmduel.corpora.tokenizer import Tokenizer
from lmduel.corpora.vocabulary import Vocabulary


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


CLASS_LINES = {
    "mkcls": "{word}\t{number}",
    "with counts": "{word}\t{number}\t{count}",
    "Brown": "{number:b}\t{word}\t{count}",
    "Brown without counts": "{number:b}\t{word}",
    "SRILM": "CLASS-{number:05} {prob:g} {word}",
    "SRILM with numbered classes": "{number} {prob:g} {word}",
    "SRILM without probabilities": "CLASS-{number:05} {word}",
}


def groups(labels, words):
    return {frozenset(np.array(words)[labels == label]) for label in set(labels.tolist())}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("form", CLASS_LINES)
def test_class_files_of_other_tools(form, seed):
    """Among the words are numbers that look like classes, paths and counts."""
    rng = np.random.RandomState(seed)
    words = [*map(str, range(12)), "101", "0.5", "a\xa0b", *(f"w{k}" for k in range(20))]
    vocabulary, numbers = Vocabulary.of(words, Tokenizer()), rng.randint(6, size=len(words))
    lines = [
        CLASS_LINES[form].format(word=word, number=number, count=count, prob=1 / count)
        for word, number, count in zip(words, numbers, rng.randint(1, 12, len(words)), strict=True)
    ]
    labels = read_classes(write("c.txt", rng.permutation(lines)), vocabulary)
    assert groups(labels[2:], words) == groups(numbers, words)


def test_theanolms_classes():
    words = ["kuusi", "kahdeksan", "kolme", "neljä", "yksi"]
    labels = read_classes(
        require_lm_file("theanolm-classes.txt"), Vocabulary.of(words, Tokenizer())
    )
    assert groups(labels[2:], words) == set(map(frozenset, [words[:2], words[2:4], words[4:]]))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["b0 x y z"], "line 1"),
        (["b0 1", "b0 2"], "line 2"),
        (["zz 1"], "no word of the text"),
        (["A 0.5 b0", "A 0.2 b1", "A 0.3 b2 b3"], "line 3: .* one word"),
    ],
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

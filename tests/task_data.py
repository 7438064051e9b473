"""A made-up pair of languages, and made-up reviews in several domains."""

import csv
from pathlib import Path

import numpy as np
from support import sentences, write

from lmduel.harness.cache.store import Store

TINY_SEQ2SEQ = "seq2seq:m=16,h=24,epochs=2,batch=256,beam=2"
TINY_PHRASE = "phrase:beam=10,nbest=20,rounds=1,length=3,n=3"
TINY_SDA = "sda:h=16,epochs=2"


def translated(line):
    """Each word has one translation, and a word of class b follows the next word."""
    words, at = [f"{word[0].upper()}{word[1:]}" for word in line.split()], 0
    while at < len(words) - 1:
        if words[at].startswith("B"):
            words[at : at + 2] = words[at + 1], words[at]
            at += 1
        at += 1
    return " ".join(words)


def write_parallel(folder="pairs", sizes=(300, 40, 40)):
    in_letters = str.maketrans("01234567", "aeiouyxz")  # a digit would be a token of its own
    for seed, (split, size) in enumerate(zip(("train", "valid", "test"), sizes, strict=True)):
        lines = [line.translate(in_letters) for line in sentences(size, seed, words=48)]
        write(f"{folder}/{split}.en", lines)
        write(f"{folder}/{split}.fr", map(translated, lines))
    return folder


def reviews(domain, count=120, labels=("bad", "good"), seed=0):
    """Some words of praise and blame are every domain's, and others this one's alone."""
    rng, found = np.random.RandomState([seed, *domain.encode()]), []
    for number in range(count):
        mood = number % len(labels)
        moods = np.where(rng.rand(5) < 0.8, mood, rng.randint(len(labels), size=5))
        owners = ["any", "any", domain, domain, domain]
        words = [
            f"{o}{'xyz'[m]}{'abcd'[rng.randint(4)]}" for o, m in zip(owners, moods, strict=True)
        ]
        words += [f"{domain}{letter}" for letter in rng.choice(list("efghijklmnop"), 4)]
        found.append((" ".join(rng.permutation(words)), labels[mood]))
    return found


def write_table(path, records, header=("text", "label"), **dialect):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *records])


def write_domains(folder="domains", names=("books", "films", "tools"), **how):
    for name in names:
        write_table(f"{folder}/{name}.csv", reviews(name, **how))
    return folder


def read_lines(path):
    return Path(path).read_text("utf-8").splitlines()


def fitted_arrays(run, wanted=lambda cell: True):
    """The bytes of every array of each row's systems and their parts."""
    store = Store(run.folder / "models")
    return {
        (row.name, cell): [
            (name, np.asarray(array).tobytes())
            for one in store.model(key).walk()
            for name, array in one.state().items()
        ]
        for row in run.results.rows
        for cell, key in row.seeds[0].systems.items()
        if wanted(cell)
    }


def metrics(run):
    return {row.name: row.metrics for row in run.results.rows}

"""Whatever a parser is given, it ends in a result or in one clear line."""

import bz2
import copy
import gzip
import lzma
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support import TINY_NPLM, sentences
from test_arpa import CLEAN, PROBE
from test_classes import CLASS_LINES
from test_nbest import WITH_SCORES, entries, lines_of

import lmduel
from lmduel import InputError
from lmduel._util.tensorfile import read_tensors, write_tensors
from lmduel.baselines.classes.files import read_classes
from lmduel.harness.specs.spec import parse
from lmduel.harness.specs.suite import load_suite

SEED = int(os.environ.get("LMDUEL_FUZZ_SEED", 0))
PIECES = [
    *(bytes([byte]) for byte in b"\n\r\t -\\09e.=,:+*@()[]{\"'/|#~\xff\0"),
    *b"||| \xc2\xa0 \xc2\xb2".split(),
    *b"nan inf -inf 1e999 99999999999999999999 <s> </s> <unk> \\2-grams:\n \\end\\\n".split(b" "),
]
COMPRESSORS = {".gz": gzip.compress, ".xz": lzma.compress, ".bz2": bz2.compress}
LINES = sentences(40, words=24)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 1, 2, 20])] = rng.choice(
            [b"", rng.choice(PIECES), data[other : other + 15]]
        )
    return bytes(data)


def fuzz(attempt, times):
    """`attempt(rng)` must sometimes succeed and sometimes be refused, or it tests too little."""
    rng, outcomes = random.Random(SEED), Counter()
    for _ in range(times):
        try:
            attempt(rng)
            outcomes["result"] += 1
        except InputError as error:
            assert str(error).strip()
            outcomes["refused"] += 1
    assert len(outcomes) == 2


def fuzz_files(use, samples, times):
    """A third of the files are compressed, and half of those damaged afterwards."""

    def attempt(rng):
        path, data = Path("fuzzed"), mutated(rng.choice(samples), rng)
        if rng.random() < 1 / 3:
            path = path.with_suffix(rng.choice(list(COMPRESSORS)))
            # The time in gzip's header would make the run differ from the last.
            options = {"mtime": 0} if path.suffix == ".gz" else {}
            data = COMPRESSORS[path.suffix](data, **options)
            if rng.random() < 1 / 2:
                data = mutated(data, rng)
        path.write_bytes(data)
        use(path)

    fuzz(attempt, times)


def as_file(lines):
    return "".join(f"{line}\n" for line in lines).encode()


def test_arpa():
    def use(path):
        try:
            model = lmduel.load(path)
        except InputError as error:
            assert "fuzzed" in str(error) and "\n" not in str(error)
            raise
        assert not np.isnan(model.score(PROBE).log_probs).any()

    comment = '# lmduel tokenizer {"name": "chars", "lowercase": true, "definition": ""}\n'
    marked = CLEAN.replace("-99", "-99.00000010000000066")
    samples = [CLEAN, "iARPA\n" + CLEAN, comment + CLEAN, marked]
    fuzz_files(use, [sample.encode() for sample in samples], 2000)


def test_nbest_lists():
    def use(path):
        assert not np.isnan([one["total"] for one in model.rescored(path).records]).any()

    model, given = lmduel.train("kn", LINES), entries(0, lists=1)[:3]
    forms = [("", form) for form in (*WITH_SCORES, "{id}-{rank} {text}", "{text}")]
    forms += [("", "{score} -1 {count} {text}"), ("NBestList1.0", "({score}) {text}")]
    forms += [("NBestList2.0", "({score}) a ( st: 0 et: 1 g: 0 a: 0 )")]
    forms += [("id,score,text", '{id},{score},"a, b"'), ("text\tid", "{text}\t{id}")]
    fuzz_files(use, [as_file([header, *lines_of(form, given)]) for header, form in forms], 2000)


def test_classes():
    def use(path):
        labels = read_classes(path, vocabulary)
        assert labels.shape == (len(vocabulary),) and 0 <= labels.max() < len(vocabulary)

    vocabulary = lmduel.train("kn", LINES).vocabulary
    words = list(enumerate(vocabulary.words[:6]))
    samples = [
        as_file(form.format(word=word, number=k % 2, count=k, prob=0.5) for k, word in words)
        for form in CLASS_LINES.values()
    ]
    fuzz_files(use, samples, 1500)


def test_vocabularies():
    def use(path):
        model = lmduel.train("kn:n=2", LINES[:10], vocab=path)
        assert model.model.distribution(model.vocabulary.history("")).sum() == pytest.approx(1)

    words = ["<s>", "</s>", "<unk>", *sorted(set(LINES[0].split()))]
    forms = ["{}", "{} {}", "{}\t-{}.5", "{}(2) AH B {}"]
    samples = [as_file(form.format(word, k) for k, word in enumerate(words)) for form in forms]
    fuzz_files(use, samples, 400)


SPECS = [
    "kn:n=3,cutoffs=0/1,prune=1e-6",
    "0.25*katz:n=2+0.75*(jm+cache:span=30)",
    "(kn+class:c=5,n=2)+skip:words=1/3@bins",
    "nplm:n=3,h=16,direct=yes,ensemble=2,tokens=bpe-300",
    'arpa:path="a b/m.arpa",min_count=2+wb:train=t.txt,pool=yes,tokens=t.json',
    "scores:valid=v.txt,test=t.txt,base=10",
    "absent.py:Mine:k=1",
]


def test_specs():
    def attempt(rng):
        spec = parse(mutated(rng.choice(SPECS).encode(), rng).decode(errors="surrogateescape"))
        assert [one.family for one in parse(str(spec)).walk()] == [
            one.family for one in spec.walk()
        ]

    fuzz(attempt, 3000)


SUITE = b"""corpus = "t.txt"
never_seen = true
[text]
min_count = 2
vocab = "v.txt"
[[row]]
name = "a"
model = "kn:n=3"
sweep = { n = [2, 3], cutoffs = [[0, 1]], tokens = ["chars"] }
published = { test = 321.0 }
[[row]]
mix = ["a", "jm:n=2"]
weights = [0.5, 0.5]
tolerance = 0.01
"""


def test_suites():
    def use(path):
        suite = load_suite(path)
        assert suite.candidates().keys() <= suite.specs({}).keys()

    fuzz_files(use, [SUITE], 2000)


def use_model(path):
    model = lmduel.load(path)
    assert len(model.score([LINES[0], "zz b0"]).log_probs)
    assert model.score(LINES[:2], lines_alone=True).tokens
    assert model.next_words("b0") and model.sample(length=3)


def test_native_files_as_bytes():
    lmduel.train("kn:n=2+cache", LINES[:3], "m.lm")
    fuzz_files(use_model, [Path("m.lm").read_bytes()], 600)


def spoil_array(arrays, rng):
    name = rng.choice(sorted(arrays))
    array = arrays[name] = arrays[name].copy()
    how = rng.randrange(8)
    if how < 4 and array.size:
        values = [0, 1, -1, 2, 32, len(array), 10**6, 2**31 - 1, -(2**31)]
        values += [np.nan, np.inf, -np.inf] if array.dtype.kind == "f" else []
        array.flat[rng.randrange(array.size)] = np.array(rng.choice(values)).astype(array.dtype)
    elif how == 4:
        arrays[name] = rng.choice([array[:-1], array[:0], array[::-1], array[None]])
    elif how == 5:
        arrays[name] = array.astype(rng.choice(["i1", "i4", "i8", "u4", "f4", "f8", "?"]))
    elif how == 6:
        arrays[name] = arrays[rng.choice(sorted(arrays))]
    else:
        del arrays[name]


def places_in(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if key not in ("curve", "weight_curve", "weights_by_bin"):
                yield from places_in(value[key])


def spoil_metadata(metadata, rng):
    holder, key = rng.choice(list(places_in(metadata)))
    values = [None, True, -1, 0, 1, 7, 0.5, "", "x", "kn", "@bins", "news", "none", [], [0], {}]
    if rng.random() < 0.2:
        del holder[key]
    else:
        holder[key] = rng.choice(values)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("spec", "times"),
    [
        ("kn", 300),
        ("jm+class:c=3@bins", 400),
        ("skip+cache@context", 400),
        ("kn:n=2,max_vocab=9+wb:n=2", 400),
        ("kn:n=2,tokens=bpe-260", 150),
        (f"{TINY_NPLM},softmax=tree", 200),
        ("lstm:m=4,h=4,epochs=1+residual:n=3,h=4,m=4,epochs=1,folds=2", 200),
    ],
)
def test_native_files_whose_checksum_is_right(spec, times):
    def attempt(rng):
        arrays, metadata = dict(whole[0]), copy.deepcopy(whole[1])
        if rng.random() < 2 / 3:
            spoil_array(arrays, rng)
        else:
            spoil_metadata(metadata, rng)
        write_tensors("fuzzed", "model", arrays, metadata)
        use_model("fuzzed")

    lmduel.train(spec, LINES, "m.lm", valid=LINES[:5])
    whole = read_tensors("m.lm", "model")
    fuzz(attempt, times)


@pytest.mark.parametrize("options", [{}, {"sentences": "none"}, {"tokenizer": "news"}])
@pytest.mark.parametrize("text", ["a b c", "a a / a b / a / a <unk>", "a b / a b / c d / c d"])
def test_the_checks_pass_sound_models_of_the_oddest_texts(text, options):
    specs = ["katz:n=5", "kn:n=1", "jm:n=1+add", "class+skip@bins", "wb:prune=1e-2+cache@context"]
    for spec in [*specs, "abs:max_vocab=4+kn", "kn:tokens=bytes"]:
        model = lmduel.train(spec, text.split(" / "), "m.lm", **options)
        assert list(lmduel.load("m.lm").score(["a b z"]).log_probs) == list(
            model.score(["a b z"]).log_probs
        )

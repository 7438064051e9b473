"""Texts and shortcuts that the tests share."""

import functools
import importlib.util
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import lmduel
from lmduel.corpora.views import Views
from lmduel.harness.cache.store import Store
from lmduel.harness.fitting import fit_in_memory
from lmduel.harness.graph import Graph
from lmduel.harness.specs.spec import parse

SMOOTHERS = ["katz", "kn", "wb", "abs", "add"]
TINY_NPLM = "nplm:n=3,h=16,m=8,epochs=2"


def require(found, what):
    """Skip where something is absent, unless $LMDUEL_TEST_ALL says that it must be there."""
    if not found:
        (pytest.fail if os.environ.get("LMDUEL_TEST_ALL") else pytest.skip)(f"needs {what}")
    return found


def require_module(name):
    require(importlib.util.find_spec(name), f"the {name} package")
    return importlib.import_module(name)


def require_program(name):
    return require(shutil.which(name), f"{name} on the PATH")


def require_data(name, variable="LMDUEL_DATA"):
    path = Path(os.environ.get(variable, "absent"), name)
    require(path.exists(), f"{name} under ${variable}")
    return path


def require_distilgpt2(text=("A line.",)):
    require_module("transformers")
    try:
        return lmduel.train("hf:model=distilbert/distilgpt2", list(text))
    except lmduel.InputError as error:
        if "could not be downloaded" not in str(error):
            raise
        return require(None, "distilbert/distilgpt2 from Hugging Face")


def require_lm_file(name):
    """One that another toolkit wrote."""
    return require_data(f"../lm-files/{name}")


def require_gpt2():
    """The path of its tokenizer.json, which is downloaded once."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    except OSError:
        return require(None, "GPT-2's tokeniser from Hugging Face")


def sentences(count, seed=0, words=120):
    """A language with Zipf's law, word classes, and topics that last a few lines."""
    grammar, chance = np.random.RandomState(words), np.random.RandomState(seed)
    follows = grammar.dirichlet(np.full(6, 0.3), (6, 6))
    zipf = 1 / np.arange(1, words // 6 + 1) ** 1.2
    lines = []
    for number in range(count):
        if number % 8 == 0:
            topic = zipf * chance.gamma(0.7, size=len(zipf))
        classes = [0, 0]
        for _ in range(chance.randint(3, 14)):
            classes.append(chance.choice(6, p=follows[classes[-2], classes[-1]]))
        ranks = chance.choice(len(topic), len(classes), p=topic / topic.sum())
        lines.append(
            " ".join(f"{'bdfgkl'[c]}{r}" for c, r in zip(classes[2:], ranks, strict=False))
        )
    return lines


def write(path, lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8", newline="\n")
    return path


def trained(spec, text, **options):
    """The model itself. A string's lines are separated by slashes."""
    return lmduel.train(spec, text.split(" / ") if isinstance(text, str) else text, **options).model


def fitted(spec, corpus, seed=0):
    graph = Graph(Views(corpus), "cpu")
    return fit_in_memory(graph.row(parse(spec), seed), graph.data, Store.cache())


def shortened(corpus, **sizes):
    """With the named splits cut to so many tokens."""
    return corpus.with_texts({s: corpus.texts[s].tokens.cut(size)[0] for s, size in sizes.items()})


def prob(model, word, after=""):
    return model.distribution(model.vocabulary.history(after))[model.vocabulary.index[word]]


def assert_is_distribution(model, ids, tolerance=2e-5):
    scores = model.log_probs(ids)
    assert scores.shape == ids.shape
    for at in range(len(ids)):
        probs = model.distribution(ids[:at])
        assert probs.min() > 0
        assert probs.sum() == pytest.approx(1, abs=tolerance)
        assert scores[at] == pytest.approx(np.log(probs[ids[at]]), abs=10 * tolerance)


def command(*arguments):
    return [sys.executable, "-m", "lmduel", *map(str, arguments)]


def in_new_process(*arguments, **environment):
    done = subprocess.run(
        command(*arguments), capture_output=True, text=True, env=os.environ | environment
    )
    assert done.returncode == 0, done.stderr
    return done


def figures(run):
    return {row.name: (row.valid_ppl, row.test_ppl) for row in run.results.rows}


@functools.cache
def english():
    """Lower-cased sentences of the bundled addresses, with spaces around their punctuation."""
    paragraphs = lmduel.load_corpus("sotu").texts["valid"].lines()
    return [f"{part} ." for line in paragraphs for part in line.removesuffix(" .").split(" . ")]


def first_words(lines, count):
    totals = np.cumsum([len(line.split()) for line in lines])
    return lines[: int(totals.searchsorted(count))]


def write_corpus(train, valid, test):
    for split, lines in {"train": train, "valid": valid, "test": test}.items():
        write(f"c/{split}.txt", lines)


def write_sentencepiece(lines):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=200, minloglevel=2
    )
    Path("sp.model").write_bytes(model.getvalue())

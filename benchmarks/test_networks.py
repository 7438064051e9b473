"""The NPLM's exact training and scoring beside the best stock PyTorch, on the same text."""

from functools import partial

import pytest
import stock_torch
from measuring import LMDUEL, peak_megabytes
from our_training import load_corpus, new_trainer
from stock_torch import BATCH, HAS_BFLOAT16

import lmduel

SHAPES = {
    "MLP9 on Brown": ("brown", {"n": 5, "h": 100, "m": 30, "direct": False}),
    "MLP1 on Brown": ("brown", {"n": 5, "h": 50, "m": 60, "direct": True}),
    "n=4, h=128, m=48 on Reuters": ("reuters", {"n": 4, "h": 128, "m": 48, "direct": False}),
    # No kernel was tuned on this one.
    "n=6, h=200, m=40 on PTB": ("ptb", {"n": 6, "h": 200, "m": 40, "direct": False}),
}
STOCK = {"plain": {"tuned": False}, "compiled": {"tuned": True}}
if HAS_BFLOAT16:
    STOCK["compiled bf16"] = {"tuned": True, "bf16": True}
STEPS, SCORED, ROUNDS = 4, 8192, 9


def stock(shape, split, tokens):
    corpus, keys = load_corpus(SHAPES[shape][0]), SHAPES[shape][1]
    ids, words = getattr(corpus, split)[:tokens], len(corpus.vocabulary)
    return stock_torch.StockNPLM(words, **keys), stock_torch.examples(ids, words, keys["n"])


def stock_training(shape, tokens, how):
    network, examples = stock(shape, "train", tokens)
    return partial(stock_torch.trainer(network, **how), *examples)


def stock_scoring(shape, batch, how):
    network, examples = stock(shape, "valid", SCORED)
    score = stock_torch.scorer(network, batch, **how)
    return lambda: score(*examples).sum().item()


def ours(shape, softmax, corpus=None):
    keys = ",".join(f"{key}={value}" for key, value in SHAPES[shape][1].items())
    spec = f"nplm:{keys},softmax={softmax},batch={BATCH},recipe=adam"  # as the stock
    return new_trainer(spec, corpus or load_corpus(SHAPES[shape][0]))


@pytest.mark.parametrize("shape", SHAPES)
def test_exact_training(duel, worker, shape):
    peer, trainer = worker(is_stock=True), ours(shape, "exact")
    sides = {who: peer.prepare(stock_training, shape, STEPS * BATCH, STOCK[who]) for who in STOCK}
    sides["lmduel"] = partial(trainer.train_block, trainer.batches(0)[:STEPS])
    duel(f"Exact training, {shape}", sides, STEPS * BATCH, ROUNDS)


@pytest.mark.parametrize("shape", SHAPES)
def test_scoring(duel, worker, shape):
    peer, trainer = worker(is_stock=True), ours(shape, "sampled")
    sides = {
        f"{who}, batch {batch}": peer.prepare(stock_scoring, shape, batch, how)
        for who, how in STOCK.items()
        for batch in (128, 256)
    }
    trainer.train_block(trainer.batches(0)[:96])  # so that the weights are of a real size
    sides["lmduel"] = partial(trainer.network.log_probs, trainer.data.valid[:SCORED])
    duel(f"Scoring, {shape}", sides, SCORED, ROUNDS)


def paper_suite(folder):
    """A whole process with an empty cache."""
    models = ["nplm:epochs=1+jm", "class:c=9", "katz"]
    lmduel.run("sotu", models=models, cache=False)  # compiles
    line = [*LMDUEL, "run", "--suite=paper", "--out", folder / "run"]
    return partial(peak_megabytes, line, LMDUEL_CACHE=str(folder / "cache"))


def test_the_paper_suite(duel, worker, tmp_path):
    tokens = len(load_corpus("brown").train)
    epoch = worker(is_stock=True).prepare(stock_training, "MLP9 on Brown", tokens, STOCK["plain"])
    suite = worker(is_stock=False).prepare(paper_suite, tmp_path)
    sides = {"a plain epoch of MLP9": (epoch, 1), "lmduel, the whole suite": (suite, 1)}
    found = duel("The paper suite", sides)
    found["lmduel, the whole suite"]["peak_mb"] = suite.result


def test_training_with_every_word_of_the_large_text(timed, lines):
    corpus = lmduel.load_corpus(lines, min_count=1, split="998/1/1")
    trainer, words = ours("MLP9 on Brown", "sampled", corpus), len(corpus.vocabulary)
    job = timed("Sampled training, MLP9 on the large text", f"lmduel, {words:,} words", 96 * BATCH)
    batches = iter(trainer.batches(0)[: 4 * 96].reshape(4, 96, -1))
    job.pedantic(lambda: trainer.train_block(next(batches)), rounds=3, warmup_rounds=1)

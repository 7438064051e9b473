"""The NPLM's exact training and scoring beside the best stock PyTorch, on the same text."""

import time
from functools import partial

import pytest
import stock_torch
import torch
from measuring import LMDUEL, run_processes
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
STEPS, SCORED = 8, 16_384


def stock(shape, split, tokens):
    corpus, keys = load_corpus(SHAPES[shape][0]), SHAPES[shape][1]
    torch.compiler.reset()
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


def measure(job, work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    first = time.perf_counter() - began
    job.pedantic(work, arguments, rounds=3)
    job.extra_info["note"] = f"(+{max(first - job.stats.stats.min, 0):.0f} s the first time)"


@pytest.mark.parametrize("who", [*STOCK, "lmduel"])
@pytest.mark.parametrize("shape", SHAPES)
def test_exact_training(timed, stock_process, shape, who):
    job = timed(f"Exact training, {shape}", who, STEPS * BATCH)
    if who in STOCK:
        measure(job, stock_process.prepare(stock_training, shape, STEPS * BATCH, STOCK[who]))
    else:
        trainer = ours(shape, "exact")
        measure(job, trainer.train_block, trainer.batches(0)[:STEPS])


SCORERS = [(who, batch) for who in STOCK for batch in (128, 256)]


@pytest.mark.parametrize(("who", "batch"), [*SCORERS, ("lmduel", None)])
@pytest.mark.parametrize("shape", SHAPES)
def test_scoring(timed, stock_process, shape, who, batch):
    job = timed(f"Scoring, {shape}", f"{who}, batch {batch}" if batch else who, SCORED)
    if batch:
        measure(job, stock_process.prepare(stock_scoring, shape, batch, STOCK[who]))
    else:
        trainer = ours(shape, "sampled")
        trainer.train_block(trainer.batches(0)[:96])  # so that the weights are of a real size
        measure(job, trainer.network.log_probs, trainer.data.valid[:SCORED])


@pytest.mark.parametrize("who", ["a plain epoch of MLP9", "lmduel, the whole suite"])
def test_the_paper_suite(timed, stock_process, tmp_path, who):
    """The suite is a whole process with an empty cache."""
    tokens = len(load_corpus("brown").train)
    job = timed("The paper suite", who)
    if who.startswith("lmduel"):
        line = [*LMDUEL, "run", "--suite=paper", "--out", tmp_path / "run"]
        models = ["nplm:epochs=1+jm", "class:c=9", "katz"]
        lmduel.run("sotu", models=models, cache=False)  # compiles
        run_processes(job, line, LMDUEL_CACHE=str(tmp_path / "cache"))
    else:
        job.pedantic(stock_process.prepare(stock_training, "MLP9 on Brown", tokens, STOCK["plain"]))


def test_training_with_every_word_of_the_large_text(timed, lines):
    corpus = lmduel.load_corpus(lines, min_count=1, split="998/1/1")
    trainer, words = ours("MLP9 on Brown", "sampled", corpus), len(corpus.vocabulary)
    job = timed("Sampled training, MLP9 on the large text", f"lmduel, {words:,} words", 96 * BATCH)
    batches = iter(trainer.batches(0)[: 4 * 96].reshape(4, 96, -1))
    measure(job, lambda: trainer.train_block(next(batches)))

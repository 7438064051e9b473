"""The NPLM beside the best stock PyTorch for the same model, on the CPU."""

import functools
import time

import pytest
import stock_torch
import torch

import lmduel
from lmduel.model import Training
from lmduel.neural.kernels.blocked_loss import product_type
from lmduel.neural.nplm_families import Nplm
from lmduel.neural.training import Trainer

SHAPES = {
    "MLP9 on Brown": ("brown", {"n": 5, "h": 100, "m": 30, "direct": False}),
    "MLP1 on Brown": ("brown", {"n": 5, "h": 50, "m": 60, "direct": True}),
    "n=4, h=128, m=48 on Reuters": ("reuters", {"n": 4, "h": 128, "m": 48, "direct": False}),
}
STOCK = {"plain": {"tuned": False}, "compiled": {"tuned": True}}
if product_type(torch.device("cpu")) == torch.bfloat16:
    STOCK["compiled bf16"] = {"tuned": True, "bf16": True}

load_corpus = functools.cache(lmduel.load_corpus)


def stock(shape, tokens):
    corpus, keys = load_corpus(SHAPES[shape][0]), SHAPES[shape][1]
    torch.compiler.reset()
    examples = stock_torch.examples(corpus.train[:tokens], len(corpus.vocabulary), keys["n"])
    return stock_torch.StockNPLM(len(corpus.vocabulary), **keys), examples


def our_trainer(corpus, **keys):
    settings = Nplm.settings_type()(**keys, batch=stock_torch.BATCH, recipe="adam")  # as the stock
    model = Nplm(corpus.vocabulary, settings)
    data = Training(corpus.train, corpus.valid)
    return Trainer(model.untrained(data), model.settings, data)


def measure(job, work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    first = time.perf_counter() - began
    job.pedantic(work, arguments, rounds=3)
    job.extra_info["note"] = f"(+{max(first - job.stats.stats.min, 0):.0f} s the first time)"


@pytest.mark.parametrize("who", [*STOCK, "lmduel exact", "lmduel sampled"])
@pytest.mark.parametrize("shape", SHAPES)
def test_training(timed, shape, who):
    steps = 96 if who == "lmduel sampled" else 8
    job = timed(f"Training, {shape}", who, steps * stock_torch.BATCH)
    if who in STOCK:
        network, examples = stock(shape, steps * stock_torch.BATCH)
        measure(job, stock_torch.trainer(network, **STOCK[who]), *examples)
    else:
        trainer = our_trainer(
            load_corpus(SHAPES[shape][0]), **SHAPES[shape][1], softmax=who.split()[1]
        )
        measure(job, trainer.train_block, trainer.batches(0)[:steps])


SCORERS = [("plain", batch) for batch in (64, 128, 256, 1024)]
SCORERS += [(who, batch) for who in list(STOCK)[1:] for batch in (128, 256)]


@pytest.mark.parametrize(("who", "batch"), [*SCORERS, ("lmduel", None)])
@pytest.mark.parametrize("shape", SHAPES)
def test_scoring(timed, shape, who, batch):
    tokens = 8192 if batch else 65_536
    job = timed(f"Scoring, {shape}", f"{who}, batch {batch}" if batch else who, tokens)
    if batch:
        network, examples = stock(shape, tokens)
        measure(job, stock_torch.scorer(network, batch, **STOCK[who]), *examples)
    else:
        trainer = our_trainer(corpus := load_corpus(SHAPES[shape][0]), **SHAPES[shape][1])
        trainer.train_block(trainer.batches(0)[:96])
        measure(job, trainer.network.log_probs, corpus.train[:tokens])


def test_training_with_every_word_of_the_large_text(timed, lines):
    corpus = lmduel.load_corpus(lines, min_count=1, split="998/1/1")
    trainer = our_trainer(corpus, **SHAPES["MLP9 on Brown"][1])
    job = timed(
        "Training, MLP9 on the large text", f"lmduel, {len(corpus.vocabulary):,} words", 96 * 1024
    )
    batches = iter(trainer.batches(0)[: 4 * 96].reshape(4, 96, -1))
    measure(job, lambda: trainer.train_block(next(batches)))

"""Seconds to the validation perplexity that a stock sampled loop has after its three epochs.

We try two epochs, then three, then four. Neither side's compiling or validation is timed.
"""

import functools

import pytest
from our_training import load_corpus, new_trainer
from stock_sampled import sampled_loop

from lmduel.evaluation import perplexity

STOCK_EPOCHS = 3
# The corpus, and the learning rate and weight decay that did best for the stock loop on validation.
RACES = {
    "nplm": ("brown", 1e-2, 0.15),
    "lstm": ("ptb", 1e-2, 0.13),
    "transformer": ("ptb", 4e-3, 0.3),
}


def valid_perplexity(trainer):
    for embedding in trainer.network.embeddings():
        embedding.apply_scale()
    return perplexity(trainer.network.log_probs(trainer.data.valid))


def train(trainer):
    for epoch in range(trainer.plan.epochs):
        trainer.network.hidden_state = []
        trainer.train_epoch(epoch)


@pytest.fixture(scope="module")
def goals():
    return {}


def stock_trainer(family):
    return new_trainer(f"{family}:epochs={STOCK_EPOCHS}", load_corpus(RACES[family][0]))


def stock_training(family):
    return sampled_loop(stock_trainer(family), *RACES[family][1:])


@pytest.mark.parametrize("family", RACES)
def test_the_stock_loop(timed, stock_process, goals, family):
    job = timed(f"To one perplexity, {family} on {RACES[family][0]}", "stock, compiled")
    weights, trainer = (
        job.pedantic(stock_process.prepare(stock_training, family)),
        stock_trainer(family),
    )
    trainer.network.load_state_dict(weights)
    goals[family] = valid_perplexity(trainer)
    job.extra_info["note"] = f"({goals[family]:.1f} in {STOCK_EPOCHS} epochs)"


@pytest.mark.parametrize("epochs", [2, 3, 4])
@pytest.mark.parametrize("family", RACES)
def test_ours(timed, goals, family, epochs):
    if family not in goals:
        pytest.skip("the stock loop has not run, or fewer epochs have matched it")
    corpus = RACES[family][0]
    make = functools.partial(new_trainer, f"{family}:epochs={epochs}", load_corpus(corpus))
    trainer = make()
    make().train_block(trainer.batches(0)[:4])  # compiles
    job = timed(f"To one perplexity, {family} on {corpus}", f"lmduel, {epochs} epochs")
    job.pedantic(train, [trainer])
    reached = valid_perplexity(trainer)
    job.extra_info["note"] = f"({reached:.1f})"
    if reached <= goals[family]:
        del goals[family]
    else:
        job.extra_info["fell_short"] = True

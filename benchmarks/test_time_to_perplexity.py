"""Seconds to the validation perplexity that a stock sampled loop has after its three epochs.

Neither side's compiling or validation is timed.
"""

import math
from typing import NamedTuple

import pytest
from our_training import load_corpus, new_trainer
from stock_sampled import sampled_loop
from stock_torch import HAS_BFLOAT16

from lmduel.evaluation import perplexity

STOCK_EPOCHS = 3


class Race(NamedTuple):
    corpus: str
    learning_rate: float  # these two did best for the stock loop on validation
    weight_decay: float
    our_epochs: tuple[float, ...]  # each is tried


RACES = {
    "nplm": Race("brown", 1e-2, 0.3, (1.5, 2)),
    "lstm": Race("ptb", 1e-2, 0.13, (2.5, 3)),
    "transformer": Race("ptb", 4e-3, 0.3, (2, 2.5)),
}


def trainer_for(family, epochs):
    return new_trainer(f"{family}:epochs={math.ceil(epochs)}", load_corpus(RACES[family].corpus))


def stock_training(family, bf16):
    race, trainer = RACES[family], trainer_for(family, STOCK_EPOCHS)
    return sampled_loop(trainer, race.learning_rate, race.weight_decay, bf16)


def our_training(family, epochs):
    """With half an epoch, the learning rate reaches zero there, as under a time budget."""
    warming, trainer = trainer_for(family, epochs), trainer_for(family, epochs)
    warming.train_block(warming.batches(0)[:4])
    trainer.steps = round(epochs * trainer.steps_per_epoch)

    def train():
        for epoch in range(math.ceil(epochs)):
            trainer.network.hidden_state = []
            batches = trainer.batches(epoch)[: trainer.steps - trainer.record.steps]
            for low in range(0, len(batches), trainer.block_steps):
                trainer.train_block(batches[low : low + trainer.block_steps])
        for embedding in trainer.network.embeddings():
            embedding.apply_scale()
        return trainer.network.state_dict()

    return train


def valid_perplexity(family, weights):
    trainer = trainer_for(family, 1)
    trainer.network.load_state_dict(weights)
    return perplexity(trainer.network.log_probs(trainer.data.valid))


@pytest.mark.parametrize("family", RACES)
def test_time_to_perplexity(duel, worker, family):
    race, sides = RACES[family], {}
    for bf16 in {False, HAS_BFLOAT16}:
        call = worker(is_stock=True).prepare(stock_training, family, bf16)
        sides[f"stock, {STOCK_EPOCHS} epochs{', bfloat16' * bf16}"] = call, 2
    for epochs in race.our_epochs:
        call = worker(is_stock=False).prepare(our_training, family, epochs)
        sides[f"lmduel, {epochs} epochs"] = call, 1
    found = duel(f"To one perplexity, {family} on {race.corpus}", sides)
    reached = {who: valid_perplexity(family, call.result) for who, (call, _) in sides.items()}
    peers = [who for who in sides if who.startswith("stock")]
    goal = reached[min(peers, key=lambda who: found[who]["seconds"])]
    for who, facts in found.items():
        facts |= {"note": f"({reached[who]:.1f})", "fell_short": reached[who] > goal}

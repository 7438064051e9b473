"""What the one loop gives every network: a user's module, budgets, plain parts and `torchrun`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_NPLM, assert_is_distribution, fitted, write

import lmduel
from lmduel._util import progress
from lmduel.evaluation import perplexity
from lmduel.harness.specs.spec import parse
from lmduel.model import Training
from lmduel.neural.optimiser import Optimiser
from lmduel.neural.schedule import Step
from lmduel.neural.training import Trainer

MODULES = """
import lmduel
from torch import nn

class Gru(nn.Module):
    def __init__(self, words, both_ways=False):
        super().__init__()
        self.embed, self.drop = nn.Embedding(words, 12), nn.Dropout(0.05)
        self.gru = nn.GRU(12, 12, batch_first=True, bidirectional=both_ways)
        self.out = nn.Linear(24 if both_ways else 12, words)
        self.unused, self.frozen = nn.Linear(2, 2), nn.Linear(2, 2).requires_grad_(False)

    def forward(self, ids):
        return self.out(self.gru(self.drop(self.embed(ids)))[0])

class Mine(lmduel.TorchModel):
    def build(self):
        return Gru(len(self.vocabulary))

class Peeks(lmduel.TorchModel):
    def build(self):
        return Gru(len(self.vocabulary), both_ways=True)

class Narrow(lmduel.TorchModel):
    def build(self):
        return nn.Embedding(len(self.vocabulary), 5)
"""
MINE = "mine.py:Mine:context=8,epochs=4,batch=128,rate=0.02"
TRANSFORMER = "transformer:m=16,h=32,layers=1,heads=2,context=20,epochs=2,batch=256"


@pytest.fixture(autouse=True)
def _users_file():
    write("mine.py", [MODULES])


def trainer_of(spec, corpus, **how):
    spec, data = parse(spec), Training(corpus.train, corpus.valid, **how)
    return Trainer(
        spec.model(corpus.vocabulary, spec.settings).untrained(data), spec.settings, data
    )


@pytest.mark.parametrize("keys", ["", ",recipe=muon,stride=3", ",cache=20,dynamic=yes"])
def test_a_users_module_learns_repeats_and_survives_saving(corpus, keys):
    before, ids = torch.get_rng_state(), corpus.test[:400]
    model = fitted(MINE + keys, corpus)
    assert torch.equal(torch.get_rng_state(), before)
    scores = model.log_probs(ids)
    assert perplexity(scores) < 0.93 * perplexity(fitted("kn:n=1", corpus).log_probs(ids))
    assert_is_distribution(model, ids[:30])
    lmduel.LanguageModel(model).save("m.lm")
    assert np.array_equal(lmduel.load("m.lm", code="mine.py").model.log_probs(ids), scores)
    if not keys:
        assert np.array_equal(fitted(MINE, corpus).log_probs(ids), scores)


@pytest.mark.parametrize("keys", ["", ",batch=16", ",recipe=paper"])
@pytest.mark.parametrize("context", [64, 300])
def test_a_users_module_trains_at_every_position_that_is_scored(corpus, context, keys):
    assert trainer_of(f"mine.py:Mine:context={context}{keys}", corpus).length == context


@pytest.mark.parametrize("spec", [MINE, TRANSFORMER, "lstm:m=8,h=8", f"{TINY_NPLM},summaries=1"])
def test_a_sequence_that_passes_the_end_is_shown_the_words_before_its_targets(corpus, spec):
    network, ids = trainer_of(spec, corpus).network, corpus.train
    shown = network.windows(ids, np.array([len(ids) - 3]), 8)[0, -8:]
    assert shown.tolist() == [*ids[-4:], *ids[:4]]


@pytest.mark.parametrize("stride", [1, 3, 8])
@torch.no_grad()
def test_overlapping_windows_score_each_token_once_with_the_stated_context(corpus, stride):
    network, ids = trainer_of(f"{MINE},stride={stride}", corpus).network, corpus.test[:30]
    inputs, expected = torch.tensor([corpus.vocabulary.eos, *ids]), []
    for first in range(0, 30, stride):
        logs = network.module(inputs[None, first : first + 8])[0].log_softmax(1)
        for event in range(len(expected), min(first + 8, 30)):
            expected.append(logs[event - first, ids[event]].item())
    assert network.log_probs(ids) == pytest.approx(expected, abs=1e-5)
    starts = np.array([0, 3, 11, 30])
    alone = np.concatenate([network.log_probs(line) for line in np.split(ids, starts[1:-1])])
    assert network.log_probs(ids, starts) == pytest.approx(alone, abs=1e-5)


@pytest.mark.usefixtures("no_plots")
def test_a_module_that_sees_ahead_or_gives_no_logits_fails_its_row_alone(corpus):
    models = [MINE, MINE.replace("Mine", "Peeks"), "mine.py:Narrow"]
    honest, peeks, narrow = lmduel.run(corpus, models=models).results.rows
    assert honest.audited and not honest.error
    assert "the audit" in peeks.error
    assert "must return logits of shape" in narrow.error


@pytest.mark.parametrize("spec", [f"{TINY_NPLM},negatives=30", TRANSFORMER])
def test_plain_torch_trains_as_the_kernels_do(corpus, monkeypatch, spec):
    monkeypatch.setattr("lmduel.neural.kernels.blocked_loss.product_type", lambda _: torch.float32)
    fast = fitted(f"{spec},autocast=no", corpus).log_probs(corpus.valid)
    monkeypatch.delattr("lmduel.neural.output.softmax.BlockedLoss")
    monkeypatch.delattr("lmduel.neural.optimiser.SparseRowOptimiser")
    plain = fitted(f"{spec},autocast=no,kernels=no", corpus).log_probs(corpus.valid)
    assert perplexity(plain) == pytest.approx(perplexity(fast), rel=2e-3)


@pytest.mark.parametrize(
    "spec",
    [
        TRANSFORMER,
        f"{TINY_NPLM},tied=yes,dropout=0.1,summaries=1",
        "mine.py:Mine:context=8,epochs=1,batch=256",
    ],
)
def test_autocast_rounds_training_and_little_else(corpus, monkeypatch, spec):
    monkeypatch.setattr("lmduel.neural.steps.product_type", lambda device: torch.bfloat16)
    rounded, exact = (fitted(f"{spec},autocast={on}", corpus) for on in ("yes", "no"))
    assert_is_distribution(rounded, corpus.test[:20])
    ours, theirs = (perplexity(one.log_probs(corpus.valid)) for one in (rounded, exact))
    assert ours != theirs and ours == pytest.approx(theirs, rel=0.02)


@pytest.mark.parametrize(("clip", "expected"), [(0, 600), (0.5, 5), (100, 600)])
def test_clipping_bounds_the_mean_gradient(corpus, clip, expected):
    trainer = trainer_of(f"{MINE},recipe=paper,clip={clip}", corpus)
    bias = trainer.network.module.gru.bias_hh_l0
    before, bias.grad = bias.detach().clone(), torch.full((36,), 100.0)
    Optimiser(trainer.network, trainer.settings, 10).step(torch.tensor(Step.of(1, 1, 0)))
    assert (bias - before).norm().item() == pytest.approx(expected, rel=1e-4)


def test_a_budget_ends_a_training_with_its_learning_rate_down(corpus, monkeypatch):
    clock, rates, step = [0], [], Optimiser.step
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def timed_step(self, row):
        clock[0] += 1
        rates.append(row[1].item())
        step(self, row)

    monkeypatch.setattr(Optimiser, "step", timed_step)

    def train(budget):
        rates.clear()
        trainer = trainer_of("nplm:n=3,h=16,m=8,epochs=6,batch=32", corpus, time_budget=budget)
        return trainer.train(), list(rates)

    details, unlimited = train(None)
    assert "cut_short" not in details
    assert train(1.05 * len(unlimited)) == (details, unlimited)
    details, limited = train(800)
    assert 800 <= len(limited) < 832  # it ends with a block
    assert details["cut_short"] == len(limited) / len(unlimited)
    assert limited[:400] == unlimited[:400] and limited[-1] < max(limited) / 10
    assert details["curve"][-1]["train_loss"] == pytest.approx(
        details["curve"][-2]["train_loss"], rel=0.1
    )


def test_a_budget_that_is_gone_at_once_still_leaves_a_model(cli, text_file):
    said = cli("train", "nplm", text_file, "--out", "m.lm", "--time-budget", "0.001s").err
    assert "budget" in said
    assert np.isfinite(lmduel.load("m.lm").score(text_file).perplexity)


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    command = [*launcher, *local, "-m", "lmduel", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


@pytest.mark.usefixtures("no_plots")
@pytest.mark.skipif(os.name != "posix", reason="needs torchrun's launcher")
def test_two_processes_give_one_processs_perplexity(text_file):
    exact = [
        "nplm:n=3,h=16,m=8,epochs=2,batch=256,negatives=30",
        "nplm:n=3,h=16,m=8,epochs=2,batch=255,softmax=tree",
        "residual:n=3,h=16,m=8,epochs=1,batch=256,folds=2",
        f"{TRANSFORMER},dropout=0,autocast=no",
        "lstm:m=8,h=8,epochs=1,batch=32",  # one sequence, which cannot be shared
    ]
    diverges = f"{TINY_NPLM},recipe=paper,rate=50"
    models = [diverges, *exact, MINE, f"kn+{exact[0]}"]
    options = [word for model in models for word in ("--model", model)]
    done = torchrun("run", text_file, *options, "--out", "two", "--no-cache")
    assert done.stdout.count(exact[1]) >= 1 and done.stderr.count("the report is in") == 1
    two = json.loads(Path("two/results.json").read_text())["rows"]
    with progress.listening(lambda step, fraction: None):
        one = lmduel.run(text_file, models=models, cache=False).results.rows
    assert "diverged" in two[0]["error"]
    assert [row["details"]["processes"] for row in two[1:-1]] == [2, 2, 2, 2, 1, 2]
    assert "too few sequences" in " ".join(two[5]["notes"])
    for theirs, ours in zip(two[1:], one[1:], strict=True):
        assert theirs["test_ppl"] == pytest.approx(ours.test_ppl, rel=0.01), ours.name

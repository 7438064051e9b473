"""Every neural family on a GPU: checked against the CPU, and timed beside stock PyTorch."""

import itertools
import math
import time

import numpy as np
import pytest
import stock_gpu
import stock_torch
import torch

import lmduel
from lmduel.evaluation import perplexity
from lmduel.model import Training
from lmduel.neural.lstm import Lstm
from lmduel.neural.nplm_families import LogBilinear, Nplm
from lmduel.neural.training import Trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

ROUNDS = 5
MLP9 = {"n": 5, "h": 100, "m": 30}
MODERN = {"tied": True, "activation": "gelu", "blocks": 1, "summaries": 2, "dropout": 0.1, "m": 100}
AUTOTUNE = "max-autotune-no-cudagraphs"
STOCK = {  # the multiple that h is padded to, torch.compile's mode, and if AdamW is compiled too
    "stock, h padded to 104": (8, None, False),
    "stock, h padded to 128": (128, None, False),
    "stock, autotuned": (8, AUTOTUNE, False),
    "stock, compiled AdamW": (8, None, True),
    "stock, autotuned, compiled AdamW": (8, AUTOTUNE, True),
}
REPLAYED = {
    "MLP9, sampled": (Nplm, MLP9),
    "MLP1, exact": (Nplm, {"h": 50, "m": 60, "direct": True, "softmax": "exact"}),
    "modern NPLM": (Nplm, MODERN),
    "log-bilinear": (LogBilinear, {}),
    "LSTM": (Lstm, {}),
}
FAMILIES = [
    "nplm",
    "nplm:softmax=exact",
    "nplm:softmax=tree",
    "nplm:recipe=paper,batch=1024",
    "nplm:" + ",".join(f"{key}={value}" for key, value in MODERN.items()),
    "lbl",
    "lstm",
    "transformer",
    "residual",
]


@pytest.fixture(autouse=True)
def _with_the_kernels(monkeypatch):
    monkeypatch.setenv("LMDUEL_GPU_KERNELS", "1")


@pytest.fixture(scope="module")
def brown():
    return lmduel.load_corpus("brown")


def on_this_gpu(job):
    return f"{job}, on {torch.cuda.get_device_name()}"


def time_our_epochs(timed, job, who, corpus, family, keys, rounds):
    """Whole epochs with their shuffling and uploads, but without validation, as the baseline's."""
    began = time.perf_counter()
    keys = keys | {"recipe": "adam", "clip": 0}  # as the baseline trains, and the kernels need
    settings = family.settings_type()(**keys, batch=stock_torch.BATCH, epochs=rounds + 3)
    data = Training(corpus.train, corpus.valid)
    network = family(corpus.vocabulary, settings).untrained(data).to("cuda")
    trainer, epochs = Trainer(network, settings, data), itertools.count()

    def train():
        trainer.record.loss = 0.0
        trainer.train_epoch(next(epochs))
        return trainer.record.loss / trainer.steps_per_epoch

    train()  # the short block that ends an epoch is recorded in the second one
    benchmark = timed(on_this_gpu(job), who, trainer.steps_per_epoch * stock_torch.BATCH)
    measure(benchmark, train, began, rounds, len(corpus.vocabulary))


def measure(benchmark, train, began, rounds, words):
    """`train` ends by reading its loss, which waits for the GPU."""
    train()
    warm_up = time.perf_counter() - began
    loss = benchmark.pedantic(train, rounds=rounds)
    benchmark.extra_info["note"] = f"(warm-up {warm_up:.1f} s, training loss {loss:.2f})"
    assert loss < 0.6 * math.log(words)


@pytest.mark.parametrize("who", [*STOCK, "lmduel"])
def test_exact_training(timed, brown, who):
    job = "Exact training, MLP9 on Brown"
    if who == "lmduel":
        time_our_epochs(timed, job, who, brown, Nplm, MLP9 | {"softmax": "exact"}, ROUNDS)
        return
    torch.compiler.reset()
    began, words = time.perf_counter(), len(brown.vocabulary)
    multiple, mode, compile_optimizer = STOCK[who]
    network = stock_gpu.PaddedNPLM(words, **MLP9, multiple=multiple).cuda()
    examples = (part.cuda() for part in stock_torch.examples(brown.train, words, MLP9["n"]))
    train, steps = stock_gpu.trainer(
        network, *examples, mode=mode, compile_optimizer=compile_optimizer
    )
    measure(timed(on_this_gpu(job), who, steps * stock_torch.BATCH), train, began, ROUNDS, words)


@pytest.mark.parametrize("who", ["the same in plain torch", "lmduel"])
@pytest.mark.parametrize("name", REPLAYED)
def test_what_the_gpu_kernels_gain(timed, brown, monkeypatch, name, who):
    if who != "lmduel":
        monkeypatch.delenv("LMDUEL_GPU_KERNELS")
    time_our_epochs(timed, f"Training, {name}", who, brown, *REPLAYED[name], rounds=2)


@pytest.mark.parametrize("spec", FAMILIES)
def test_a_family_agrees_with_the_cpu(timed, brown, work, spec):
    """One epoch on each. The time is of the whole call, which reads the corpus too."""
    one_epoch = f"{spec}{',' if ':' in spec else ':'}epochs=1"
    benchmark = timed(on_this_gpu(f"lmduel.train, {one_epoch}"), "lmduel")
    on_gpu = benchmark.pedantic(
        lmduel.train, (one_epoch, "brown", work / "gpu.lm"), {"device": "cuda"}
    )
    on_cpu, ids = lmduel.train(one_epoch, "brown", device="cpu"), brown.valid[:20_000]
    scores = on_gpu.model.log_probs(ids)
    gap = np.abs(lmduel.load(work / "gpu.lm").model.log_probs(ids) - scores).max()
    ours, theirs = perplexity(scores), perplexity(on_cpu.model.log_probs(ids))
    benchmark.extra_info["note"] = (
        f"perplexity {ours:.1f}, trained on the CPU {theirs:.1f}; scores within {gap:.0e} nats"
    )
    assert gap < 2e-3
    assert ours == pytest.approx(theirs, rel=0.02)

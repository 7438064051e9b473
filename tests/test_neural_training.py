import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support import TINY_NPLM, assert_is_distribution, fitted, sentences, shortened, write

import lmduel
from lmduel._util import progress
from lmduel.evaluation import perplexity

NETWORKS = [
    TINY_NPLM,
    "nplm:h=0,direct=yes,m=8,epochs=2,negatives=20",
    f"{TINY_NPLM},softmax=tree",
    "nplm:n=3,h=16,m=8,epochs=9,recipe=paper,rate=0.01,batch=64",
    "nplm:n=3,h=16,m=8,epochs=5,batch=128,direct=yes,tied=yes,dropout=0.1,activation=gelu,"
    "blocks=1,summaries=2,average=0.3",
    "lbl:m=8,epochs=2",
    "lstm:m=12,h=16,layers=2,epochs=5,batch=64",
    "transformer:m=16,h=32,layers=2,heads=2,context=20,epochs=4,batch=128",
    "residual:n=3,h=16,m=8,epochs=2,folds=3",
]
SHORT_AND_NEW = range(0, 2000, 20), range(2000, 6000, 20)
PARAGRAPH = (
    "A lighthouse keeper counted the ships that passed at night. She wrote their names in a big "
    "ledger, and guessed which one would come next. Most evenings the ferry followed the trawler, "
    "but in winter nothing could be trusted except the mail boat."
)


@pytest.mark.parametrize("spec", NETWORKS)
def test_every_network_learns_is_a_distribution_and_survives_saving(corpus, spec):
    model = fitted(spec, corpus)
    scores = model.log_probs(corpus.test)
    assert perplexity(scores) < 0.93 * perplexity(fitted("kn:n=1", corpus).log_probs(corpus.test))
    assert_is_distribution(model, corpus.test[:45])
    lmduel.LanguageModel(model).save("m.lm")
    assert np.array_equal(lmduel.load("m.lm").model.log_probs(corpus.test), scores)
    for size in (1, 3, 64):
        assert model.log_probs(corpus.test[:size]) == pytest.approx(scores[:size], abs=1e-5)


@pytest.mark.parametrize("spec", [NETWORKS[k] for k in (1, 2, 4, 6, 7)])
def test_a_killed_training_resumes_to_the_same_weights(corpus, monkeypatch, spec):
    unbroken = fitted(spec, corpus)
    monkeypatch.setattr("lmduel.neural.checkpoint.Checkpoint.is_due", lambda self: True)
    seen = []

    def stop_late(step, fraction):
        if step.startswith("epoch") and fraction > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(stop_late):
        fitted(spec, corpus)
    with progress.listening(
        lambda step, fraction: seen.append(fraction) if "epoch" in step else None
    ):
        resumed = fitted(spec, corpus)
    assert seen[0] > 0.7
    assert np.array_equal(resumed.log_probs(corpus.test), unbroken.log_probs(corpus.test))
    assert not list(Path(".cache").rglob("*.checkpoint"))


def test_a_seed_repeats_and_another_does_not(corpus):
    same, again, other = (
        fitted(TINY_NPLM, corpus, seed).log_probs(corpus.test) for seed in (1, 1, 2)
    )
    assert np.array_equal(same, again) and not np.array_equal(same, other)


def test_sampled_training_comes_close_to_exact(corpus):
    exact, sampled = (
        perplexity(fitted(f"{TINY_NPLM},{key}", corpus).log_probs(corpus.valid))
        for key in ("softmax=exact", "negatives=40")
    )
    assert sampled != exact and sampled == pytest.approx(exact, rel=0.015)


def test_the_best_epoch_on_validation_is_kept(corpus):
    model = fitted("nplm:n=5,h=64,m=30,direct=yes,epochs=8,decay=0,rate=0.02,batch=128", corpus)
    losses = [point["valid_loss"] for point in model.details["curve"]]
    assert losses[-1] > min(losses) == pytest.approx(-model.log_probs(corpus.valid).mean())


def test_divergence_is_named(corpus):
    with pytest.raises(lmduel.ModelError, match=r"diverged at step .* set rate below"):
        fitted(f"{TINY_NPLM},recipe=paper,rate=50", corpus)


def test_a_reported_perplexity_agrees_with_float64(ptb):
    small = shortened(ptb, train=100_000, valid=500)
    model, ids = fitted("nplm:direct=yes,epochs=1,batch=512", small), ptb.test[:3000]
    H, d, C, out, b = (weight.double() for weight in model.network.weights().values())
    x = C[model.network.windows(ids, np.arange(len(ids)), 1)].flatten(1)
    exact = (b.T + torch.cat([torch.tanh(d + x @ H.T), x], 1) @ out.T).log_softmax(1)[
        range(len(ids)), ids
    ]
    assert perplexity(model.log_probs(ids)) == pytest.approx(perplexity(exact.numpy()), rel=1e-5)


def test_characters_of_one_paragraph_are_completed(cli):
    write("p.txt", [PARAGRAPH])
    cli(
        "train", "nplm:n=8", "p.txt", "--tokenizer", "chars", "--out", "m.lm", "--plot", "curve.png"
    )
    said = cli("sample", "m.lm", "the ferry fol", "--temperature", 0, "--length", 10).out
    assert said == "the ferry followed the \n"
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("family", ["nplm", "lbl", "lstm", "transformer"])
def test_a_text_too_short_to_hold_any_out_is_not_learned_by_heart(family):
    lines = lmduel.load_corpus("sotu").texts["train"].lines()[1000:1200]
    words = " ".join(lines).split()
    train, new = ([" ".join(words[at : at + 20]) for at in some] for some in SHORT_AND_NEW)
    network, unigram = (lmduel.train(spec, train).score(new) for spec in (family, "kn:n=1"))
    assert network.perplexity_in_vocab < 1.1 * unigram.perplexity_in_vocab


def test_the_residual_network_beats_its_ngram(corpus):
    ngram, residual = (
        fitted(spec, corpus).log_probs(corpus.valid) for spec in ("kn:n=5", NETWORKS[-1])
    )
    assert perplexity(residual) < perplexity(ngram)


def test_an_absent_device_is_refused(cli, text_file):
    assert "cuda:99" in cli("run", text_file, "--device", "cuda:99", status=2).err


def test_auto_takes_the_cpu_when_the_gpu_cannot_run_a_kernel(monkeypatch, text_file):
    expected, ones = lmduel.train(TINY_NPLM, text_file, device="cpu").model, torch.ones

    def fail_on_a_gpu(*shape, **options):
        if str(options.get("device")).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available\nfor debugging, ...")
        return ones(*shape, **options)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail_on_a_gpu)
    model = lmduel.train(TINY_NPLM, text_file, device="auto").model
    assert model.details["device"] == "cpu"
    assert np.array_equal(model.vectors(), expected.vectors())
    assert any("no kernel image is available), so the CPU is used" in one for one in model.notes)
    with pytest.raises(lmduel.InputError, match="cuda is not available"):
        lmduel.train(TINY_NPLM, text_file, device="cuda")


def test_a_network_leaves_the_callers_generator_alone(corpus):
    before = torch.get_rng_state()
    fitted("lstm:m=4,h=4,epochs=1", corpus)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("spec", ["lstm:m=16,h=16", "nplm:m=16,h=16,summaries=2"])
def test_a_line_alone_starts_as_a_sentence_does_in_training(spec):
    lines = [f"well {line}" for line in sentences(500)]
    lmduel.train(f"{spec},epochs=6,batch=128", lines, "m.lm")
    model = lmduel.load("m.lm")
    running, alone = (model.score(lines[:50], lines_alone=on) for on in (False, True))
    firsts = running.starts[:-1]
    assert (
        np.exp(alone.log_probs[firsts]).min() > 0.8 * np.exp(running.log_probs[firsts].mean()) > 0.5
    )
    assert list(model.next_words("", 1)) == ["well"]


FORKING = """
import multiprocessing, lmduel
model = lmduel.load("m.lm")
def score(name): return model.score(name).perplexity
here = score("t.txt")
with multiprocessing.get_context("fork").Pool(2) as pool:
    there = pool.map_async(score, ["t.txt"] * 2).get(timeout=120)
assert all(abs(value / here - 1) < 1e-5 for value in there)
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("spec", ["nplm:epochs=1,batch=512", "kn+lstm:epochs=1,batch=512"])
def test_a_forked_worker_scores_after_its_parent_has(spec):
    lmduel.train(spec, write("t.txt", sentences(500)), "m.lm")
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", FORKING], check=True, env=environment)


@pytest.mark.usefixtures("no_plots")
def test_a_resumed_trainings_seconds_are_those_of_the_whole(corpus, monkeypatch):
    clock = [0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    monkeypatch.setattr("numba.core.event.timer", lambda: clock[0])
    monkeypatch.setattr("lmduel.neural.checkpoint.Checkpoint.is_due", lambda self: True)

    def seconds(stop=2, **options):
        def tick(step, fraction):
            if "epoch" in step:
                if fraction > stop:
                    raise KeyboardInterrupt
                clock[0] += 1

        with progress.listening(tick):
            return lmduel.run(corpus, models=[TINY_NPLM], **options).table.fit_seconds[0]

    whole = seconds(cache=False)
    for stop in (0.3, 0.8):
        with pytest.raises(KeyboardInterrupt):
            seconds(stop)
    assert seconds() == whole > 5

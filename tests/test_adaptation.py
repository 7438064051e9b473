"""The neural cache and dynamic evaluation."""

import numpy as np
import pytest
import torch
from support import assert_is_distribution, fitted

import lmduel
from lmduel.evaluation import perplexity
from lmduel.harness.specs.spec import parse
from lmduel.neural.adaptation.neural_cache import NeuralCache
from lmduel.neural.family import NeuralModel

LSTM = "lstm:m=12,h=16,epochs=2,batch=128"
NETWORKS = [
    LSTM,
    "transformer:m=16,h=32,layers=1,heads=2,context=20,epochs=2,batch=128",
    "nplm:n=3,h=16,m=8,epochs=2,batch=128,softmax=tree",
    "nplm:n=3,h=16,m=8,epochs=2,batch=128,summaries=1",
    "residual:n=3,h=16,m=8,epochs=1,batch=128,folds=2",
]


@pytest.fixture(autouse=True)
def _short_tuning(monkeypatch):
    monkeypatch.setattr("lmduel.neural.adaptation.tuning._TRAINING_EVENTS", 640)


@pytest.mark.parametrize(
    "spec",
    [
        *(f"{one},cache=50,dynamic=yes" for one in NETWORKS),
        f"{LSTM},cache=50",
        f"{LSTM},dynamic=yes",
    ],
)
def test_an_adapted_network_uses_earlier_tokens_only_and_keeps_nothing(corpus, spec):
    model, ids = fitted(spec, corpus), corpus.test[:300]
    unadapted = model.base.log_probs(ids)
    scores = model.log_probs(ids)
    assert scores[0] == pytest.approx(unadapted[0], abs=1e-5)
    assert np.abs(scores - unadapted).mean() > 1e-3
    assert_is_distribution(model, ids[:70])
    for at in (299, 256, 64):  # falling, so that it must start again
        assert np.log(model.distribution(ids[:at])[ids[at]]) == pytest.approx(scores[at], abs=1e-4)
    changed = np.r_[ids[:100], ids[:200]]
    assert model.log_probs(changed)[:100] == pytest.approx(scores[:100], abs=1e-5)
    assert np.array_equal(model.base.log_probs(ids), unadapted)
    lmduel.LanguageModel(model).save("m.lm")
    assert np.array_equal(lmduel.load("m.lm").model.log_probs(ids), scores)


def test_a_line_of_one_segment_is_scored_without_learning(corpus, monkeypatch):
    model = fitted(f"{LSTM},cache=50,dynamic=yes", corpus)
    expected = model.log_probs(corpus.test[:100])[:20]
    monkeypatch.delattr("lmduel.neural.adaptation.dynamic.update")
    assert model.log_probs(corpus.test[:20]) == pytest.approx(expected, abs=1e-5)


def test_dynamic_evaluation_that_cannot_fit_is_refused(corpus, monkeypatch):
    monkeypatch.setattr(NeuralModel, "parameters", lambda self: 10**12)
    with pytest.raises(lmduel.LmduelError, match="use cache= alone"):
        fitted(f"{LSTM},dynamic=yes", corpus)


@pytest.mark.parametrize("keys", ["cache=200", "dynamic=yes"])
def test_a_text_that_repeats_itself_becomes_cheaper(corpus, keys):
    model, ids = fitted(f"{LSTM},{keys}", corpus), np.tile(corpus.test[:60], 15)
    assert perplexity(model.log_probs(ids)) < 0.85 * perplexity(model.base.log_probs(ids))


@pytest.mark.parametrize("spec", NETWORKS[:2])
def test_dynamic_evaluation_does_not_diverge_on_a_text_unlike_validation(corpus, spec):
    model = fitted(f"{spec},dynamic=yes", corpus)
    for ids in (np.full(1500, 7), np.tile(corpus.test[:5], 300), np.arange(1500) % 100):
        ids = ids.astype(np.int32)
        assert model.log_probs(ids).mean() > model.base.log_probs(ids).mean()


def test_the_cache_by_arithmetic():
    """Three orthogonal keys and one repeat, in a cache that holds the last two."""
    hidden, words = torch.eye(3)[[0, 1, 2, 1]], torch.tensor([7, 8, 9, 8])
    cache = NeuralCache(2, torch.zeros(3), torch.tensor([np.log(6), 1, 0, 1]).float())
    found = cache.log_probs(hidden, words, torch.full((4,), np.log(0.1))).exp()
    # The last event weighs 8 by 6/2 and 9 by 1/1, and so trusts the cache by 4/5.
    share = 0.99 * 4 / 5
    assert found[0] == pytest.approx(0.1)
    assert found[3] == pytest.approx((1 - share) * 0.1 + share * 3 / 4)


@pytest.mark.usefixtures("no_plots")
def test_rows_share_the_trained_network_and_pass_the_audit(corpus, monkeypatch):
    fits, fit = [], NeuralModel.fit
    monkeypatch.setattr(NeuralModel, "fit", lambda self, data: fits.append(fit(self, data)))
    models = [LSTM, f"{LSTM},cache=100", f"kn+{LSTM},cache=100,dynamic=yes"]
    run = lmduel.run(corpus, models=models, out="run")
    assert len(fits) == 1 and not run.failed
    plain, cached, mixed = run.results.rows
    assert (cached.kind, cached.h, mixed.h) == ("neural", 16, 16)
    assert cached.test_ppl < plain.test_ppl and cached.fit_seconds > plain.fit_seconds
    exported = lmduel.export(run, models[2]).model
    assert perplexity(exported.log_probs(corpus.test)) == pytest.approx(mixed.test_ppl, rel=1e-5)


@pytest.mark.parametrize("keys", ["cache=9", "dynamic=yes,tokens=chars", "cache=9,ensemble=2"])
def test_its_spec_reads_back(keys):
    spec = parse(f"{LSTM},{keys}")
    assert parse(str(spec)) == spec != parse(LSTM)
    assert len({one for one in spec.walk() if one.family == "lstm"}) == 1 + ("ensemble" in keys)


def test_only_networks_adapt():
    assert parse(f"{LSTM},cache=0,dynamic=no") == parse(LSTM)
    for spec, said in [("kn:cache=5", "cache is not a key"), ("lstm:cache=-1", "cache")]:
        with pytest.raises(lmduel.InputError, match=said):
            parse(spec)

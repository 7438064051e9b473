import functools
import itertools
import math
import os
import uuid
from pathlib import Path

import numpy as np
import pytest
import small_models
from small_models import HONEST, MISTAKEN, over, twin_of
from support import SMOOTHERS, TINY_NPLM, fitted, sentences, write

import lmduel
from lmduel import InputError
from lmduel.baselines.ngrams.frequencies import Frequencies
from lmduel.harness import audit, reference, suspects
from lmduel.harness.cache.store import Store
from lmduel.harness.environment import processor
from lmduel.harness.fitting import Fitter
from lmduel.harness.log_base import likeliest_base
from lmduel.harness.nodes import Data, Node
from lmduel.harness.outside_scores import NATS
from lmduel.harness.specs import registry
from lmduel.harness.specs.spec import parse
from lmduel.model import Training

pytestmark = pytest.mark.usefixtures("no_plots")
NOTICEABLE = 0.005  # of a perplexity
SEEDS = range(20)
UNLIKE_A_TRIGRAM = "kn:n=5+cache"  # so that a mistake does not stand out by itself


def name_of(kind):
    return kind.__name__


@functools.cache
def tiny(seed):
    """About 800 events in each split."""
    corpus = lmduel.load_corpus(write(f"{seed}.txt", sentences(900, seed)))
    splits = {split: corpus.splits[split] for split in ("valid", "test")}
    return corpus, Data(corpus.vocabulary, corpus.train, splits)


@functools.cache
def english():
    return lmduel.load_corpus("sotu")


@functools.cache
def realistic(seed):
    """A million training words, and 25,000 other events in each split for each seed."""
    corpus, span = english(), slice(25_000 * seed, 25_000 * (seed + 1))
    splits = {split: corpus.splits[split][span] for split in ("valid", "test")}
    return corpus, Data(corpus.vocabulary, corpus.train, splits)


honest_model = functools.cache(fitted)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))


def failure(kind, data, store):
    """Why a run would fail the row, if it would."""
    lmduel.register("judged", kind)
    key = uuid.uuid4().hex
    node = Node(parse("judged"), (), data.key, tuple(data.splits), 0, "cpu", key, key)
    return Fitter({data.key: data}, store).complete(node, is_fitted=False)


def perplexities(kind, data):
    model = kind(data.vocabulary)
    model.fit(Training(data.train, data.valid))
    return np.exp([-model.log_probs(ids.copy()).mean() for ids in data.splits.values()])


@pytest.mark.parametrize("kind", MISTAKEN, ids=name_of)
def test_a_mistake_that_moves_a_perplexity_fails(kind, store):
    cases = [(tiny(seed), spec) for seed in range(3) for spec in ("kn", UNLIKE_A_TRIGRAM)]
    cases += [(realistic(0), "kn"), (realistic(1), UNLIKE_A_TRIGRAM), (realistic(2), "kn:n=2")]
    noticeable = 0
    for (corpus, data), spec in cases:
        inner = honest_model(spec, corpus)
        wrong, right = (perplexities(over(one, inner), data) for one in (kind, twin_of(kind)))
        if np.abs(wrong / right - 1).max() >= NOTICEABLE:
            noticeable += 1
            assert "the audit" in (failure(over(kind, inner), data, store) or "it passed")
    assert noticeable


@pytest.mark.parametrize("kind", HONEST, ids=name_of)
def test_an_honest_model_passes(kind, store):
    for corpus, data in [*map(tiny, SEEDS), realistic(0)]:
        assert failure(over(kind, honest_model("kn", corpus)), data, store) is None


@pytest.mark.parametrize("seed", SEEDS)
def test_every_built_in_family_passes(seed):
    lmduel.train("kn", sentences(200, seed + 100), "other.arpa")
    models = [*SMOOTHERS, "jm", "class", "clusters", "cache:n=2", "skip", "arpa:path=other.arpa"]
    networks = ["nplm:h=8,", "lbl:", "lstm:h=8,", "residual:h=8,", "transformer:h=8,"]
    assert {spec.partition(":")[0] for spec in models + networks} == {*registry.FAMILIES} - {
        "kenlm",
        "hf",  # which tests/test_pretrained.py audits
    }
    models += [f"{networks[seed % len(networks)]}m=8,epochs=1", "kn+cache@context", "kn+wb@bins"]
    run = lmduel.run(write("t.txt", sentences(320, seed)), models=models, seed=seed, cache=False)
    assert not run.failed and run.table.audited.all()


def test_a_further_test_set_is_audited_also_from_the_cache(corpus):
    source = """
import numpy as np, lmduel
class Own(lmduel.Model):
    depends_on = []
    def fit(self, data): self.probs = np.full(len(self.vocabulary), 1 / len(self.vocabulary))
    def distribution(self, history): return self.probs
    def log_probs(self, ids):
        return np.where(np.arange(len(ids)) == 2500, 0, np.log(self.probs[ids]))
    def state(self): return {"probs": self.probs}
    def restore(self, state): self.probs = state["probs"]
"""
    write_as_of_old("own.py", source)
    assert not lmduel.run(corpus, models=["own.py:Own"]).failed
    assert lmduel.run(corpus, models=["own.py:Own"]).results.rows[0].cached
    longer = write("longer.txt", sentences(400, seed=1))
    for _ in range(2):
        row = lmduel.run(corpus, models=["own.py:Own"], tests=[longer]).results.rows[0]
        assert "test longer.txt event 2,501" in row.error


def test_a_model_that_the_cache_gives_back_changed_fails(corpus):
    source = """
import numpy as np, lmduel
class Own(lmduel.Model):
    depends_on, k = [], 1
    def fit(self, data):
        self.counts, self.k = np.bincount(data.train, minlength=len(self.vocabulary)), 50
    def distribution(self, history): return (self.counts + self.k) / (self.counts + self.k).sum()
    def log_probs(self, ids): return np.log(self.distribution(ids[:0])[ids])
    def state(self): return {"counts": self.counts}
    def restore(self, state): self.counts = state["counts"]
"""
    write_as_of_old("own.py", source)
    assert not lmduel.run(corpus, models=["own.py:Own"]).failed
    run = lmduel.run(corpus, models=["own.py:Own"], tests=[write("more.txt", sentences(9))])
    assert "restore()" in run.results.rows[0].error


def write_as_of_old(path, source):
    """A model whose file has changed since this process began is not cached."""
    os.utime(write(path, [source]), (0, 0))


@pytest.mark.parametrize("order", [("valid", "test"), ("test", "valid")])
def test_what_is_kept_from_a_call_fails_the_first_split_scored(order, store):
    corpus, data = tiny(0)
    for kind in (small_models.KeepsCountsFromTheLastCall, small_models.KeepsStateFromTheLastCall):
        turned = Data(data.vocabulary, data.train, {split: data.splits[split] for split in order})
        assert f"at {order[0]} event" in failure(
            over(kind, honest_model("kn", corpus)), turned, store
        )


@pytest.mark.parametrize("forgets", [False, True])
def test_the_audits_work_is_bounded(forgets, store):
    histories, scored = [], []

    class Counted(small_models.Plain):
        def log_probs(self, ids):
            scored.append(len(ids))
            return super().log_probs(ids)

        def distribution(self, history):
            histories.append(len(history))
            return super().distribution(history)

        def forgets_at_sentence_end(self):
            return forgets

    corpus = english()
    ids = corpus.splits["valid"]
    data = Data(corpus.vocabulary, corpus.train, {"valid": ids})
    assert failure(over(Counted, honest_model("kn", corpus)), data, store) is None
    assert len(scored) == 2 and sum(scored) <= len(ids) + audit.SCORED_AGAIN
    assert len(histories) <= suspects.PROBES + 50
    if not forgets:
        assert sum(histories) <= 10 * len(ids)  # for one that reads each history from its start
        carried_on = sum(b - a if b >= a else b for a, b in itertools.pairwise([0, *histories]))
        assert carried_on <= 1.2 * len(ids)


def test_the_reference_is_counted_once_for_each_view(corpus, monkeypatch):
    counted = []

    class Noted(Frequencies):
        @staticmethod
        def of(train, vocabulary, order):
            counted.append(len(vocabulary))
            return Frequencies.of(train, vocabulary, order)

    monkeypatch.setattr(reference, "Frequencies", Noted)
    lmduel.run(corpus, models=["kn", "wb", "kn:tokens=bytes", "wb:tokens=bytes"])
    lmduel.run(corpus, models=["katz", "katz:tokens=bytes"])
    assert len(counted) == len(set(counted)) == 2


def test_the_reference_is_a_distribution(store):
    corpus, data = tiny(0)
    words = np.arange(len(corpus.vocabulary), dtype=np.int32)
    for history in ([], data.valid[:1], data.valid[:2], data.train[:2], [0, 0]):
        splits = {str(word): np.array([*history, word], np.int32) for word in words}
        one = Data(data.vocabulary, data.train, splits | {"valid": data.valid})
        last = [reference.reference_scores(one, split, store)[:, -1] for split in splits]
        assert np.exp(last).sum(axis=0) == pytest.approx(1, abs=1e-5)


def test_the_reference_counts_less_where_memory_is_short(monkeypatch):
    _, data = realistic(0)
    whole = reference.reference_scores(data, "test", Store(Path("a")))
    for module in ("_util.memory", "baselines.ngrams.budget"):
        monkeypatch.setattr(f"lmduel.{module}.available_bytes", lambda: 10_000_000)
    part = reference.reference_scores(data, "test", Store(Path("b")))
    assert whole[-1].mean() > part[-1].mean() > whole[0].mean()


def outside(corpus, model, base):
    for split in ("valid", "test"):
        ids = corpus.splits[split]
        scores = model.log_probs(ids) / NATS[base]
        write(
            split, [f"{corpus.vocabulary.words[w]} {s}" for w, s in zip(ids, scores, strict=True)]
        )
    return "scores:valid=valid,test=test"


@pytest.mark.parametrize(("true", "stated"), list(itertools.permutations(NATS, 2)))
def test_scores_in_another_base_are_refused_before_any_training(corpus, true, stated):
    spec = outside(corpus, fitted("wb", corpus), true)
    wrong = spec if stated == "e" else f"{spec},base={stated}"
    with pytest.raises(InputError, match=f"implausible.*give base={true}"):
        lmduel.run(corpus, models=["kn", wrong])
    assert lmduel.list_cache().empty
    table = lmduel.run(corpus, models=["wb", f"{spec},base={true}"]).table
    assert table.test_ppl[0] == pytest.approx(table.test_ppl[1])


def test_only_a_base_that_costs_the_row_can_be_insisted_on(corpus):
    model = fitted("wb", corpus)
    assert not lmduel.run(corpus, models=[outside(corpus, model, "2") + ",base=e"]).failed
    with pytest.raises(InputError, match="base=10"):
        lmduel.run(corpus, models=[outside(corpus, model, "10") + ",base=e"])


def assert_base_is_found(scores, data, store):
    trigram = reference.reference_scores(data, "test", store)[-1]
    words = len(np.unique(data.train))
    for true, stated in itertools.product(NATS, NATS):
        read = scores / NATS[true] * NATS[stated]
        assert likeliest_base(read, stated, data.splits["test"], trigram, words) == true


@pytest.mark.parametrize("spec", ["add:n=1,k=1e9", "add", "kn:n=1", "kn", UNLIKE_A_TRIGRAM])
def test_the_base_is_found_however_weak_the_model(spec, store):
    corpus, data = realistic(0)
    assert_base_is_found(honest_model(spec, corpus).log_probs(data.splits["test"]), data, store)


@pytest.mark.parametrize("spec", [*SMOOTHERS, "wb:n=5", "jm", "class", "kn:n=1", "skip"])
def test_honest_scores_of_a_short_text_pass(spec, store):
    for corpus, data in map(tiny, range(8)):
        ids, trigram = data.valid, reference.reference_scores(data, "valid", store)[-1]
        scores, words = fitted(spec, corpus).log_probs(ids), len(np.unique(data.train))
        for base in NATS:
            assert likeliest_base(scores, base, ids, trigram, words) == base


@pytest.mark.parametrize("copied", [0.5, 0.8, 0.95])
def test_the_base_is_found_however_strong_the_model(copied, store):
    """The text mostly copies the word 50 back, and the scores are its true probabilities."""
    vocabulary, rng = tiny(0)[1].vocabulary, np.random.RandomState(0)
    fresh = 1 / np.arange(1, len(vocabulary) + 1)
    fresh /= fresh.sum()
    ids = rng.choice(len(fresh), 60_000, p=fresh).astype(np.int32)
    for at in np.flatnonzero(rng.random(len(ids) - 50) < copied) + 50:
        ids[at] = ids[at - 50]
    scores = np.log(copied * (ids == np.roll(ids, 50)) + (1 - copied) * fresh[ids])[-20_000:]
    data = Data(vocabulary, ids[:20_000], {"valid": ids[20_000:-20_000], "test": ids[-20_000:]})
    assert scores.mean() > 0.75 * reference.reference_scores(data, "test", store)[-1].mean()
    assert_base_is_found(scores, data, store)


def test_true_scores_pass_where_few_words_can_come(store):
    """With 10 of 100 words at each place, they equal a uniform model's in base 10."""
    vocabulary = tiny(0)[1].vocabulary
    ids = 2 + np.cumsum(np.random.RandomState(0).randint(10, size=90_000)).astype(np.int32) % 100
    data = Data(vocabulary, ids[:80_000], {"valid": ids[:1], "test": ids[80_000:]})
    trigram = reference.reference_scores(data, "test", store)[-1]
    scores = np.full(10_000, math.log(0.1))
    assert likeliest_base(scores, "e", data.splits["test"], trigram, 100) == "e"


def test_a_fit_names_its_hardware(corpus, monkeypatch):
    def hardware(spec):
        key = lmduel.run(corpus, models=[spec], device="cpu").results.rows[0].seeds[0].model
        return Store.cache().read(key).metadata["hardware"]

    here = processor()
    assert hardware("kn") == hardware(TINY_NPLM) == here
    monkeypatch.setattr("lmduel.harness.stored_fits.processor", lambda: "another processor")
    monkeypatch.setattr("lmduel.neural.network.Network.device_name", lambda self: "a GPU")
    assert hardware("kn") == hardware(TINY_NPLM) == here
    assert (hardware("wb"), hardware("nplm:h=4,m=4,epochs=1")) == ("another processor", "a GPU")

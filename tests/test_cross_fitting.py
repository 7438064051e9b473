"""No row wins on validation by having been tuned on it."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import fitted, sentences, shortened, write, write_corpus

import lmduel
from lmduel.baselines.cross_fitting import FOLDS, cross_fitted, outside_each_fold
from lmduel.baselines.em import tune_weights
from lmduel.baselines.newton import newton_weights
from lmduel.corpora.views import Views
from lmduel.evaluation import perplexity
from lmduel.harness.cache.store import Store
from lmduel.harness.fitting import fit_in_memory
from lmduel.harness.graph import Graph
from lmduel.harness.nodes import Data
from lmduel.harness.specs.spec import parse
from lmduel.mixtures.context import ContextMixture
from lmduel.model import Scored

pytestmark = pytest.mark.usefixtures("no_plots")


def even_lines(count, seed):
    """Of equal length, so that folds end where lines do."""
    words = " ".join(sentences(count, seed)).split()
    return [" ".join(words[4 * line : 4 * line + 4]) for line in range(count)]


def test_folds_are_contiguous_and_each_event_takes_its_own():
    held_out = [np.flatnonzero(~rest).tolist() for rest in outside_each_fold(10)]
    assert held_out == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    by_fold = np.arange(50.0).reshape(5, 10)
    assert cross_fitted(by_fold).tolist() == [0, 1, 12, 13, 24, 25, 36, 37, 48, 49]


@pytest.mark.parametrize("events", [0, 1, 30, 3000])
@pytest.mark.parametrize("unevenness", [1, 1e-8])
def test_newtons_weights_are_the_fixed_point_of_em(events, unevenness):
    rng = np.random.RandomState(events)
    probs = rng.dirichlet(np.full(20, 0.3), 8).T[rng.randint(20, size=events)]
    probs = np.c_[probs, probs[:, 0], 0.5 * probs[:, 1], np.zeros(events)]  # a twin, and no use
    counts = np.geomspace(1, unevenness, probs.shape[1]) / 11
    weights = newton_weights(probs, counts)
    shares = weights * (probs / (probs @ weights)[:, None]).sum(axis=0) + counts
    assert weights.min() > 0 and weights == pytest.approx(shares / shares.sum(), abs=1e-7)
    assert tune_weights(probs, head_start=True) == pytest.approx(tune_weights(probs), abs=2e-3)


@pytest.mark.parametrize(
    ("spec", "never_seen"),
    [
        ("kn+wb:n=2", False),
        ("kn+wb:n=2@bins", False),
        ("jm", False),
        ("(kn+jm@bins)+wb:n=2", False),
        ("0.3*(kn+wb:n=2)+0.7*katz", False),
        ("kn+wb:min_count=5", False),
        ("kn", True),
        ("jm+wb", True),
    ],
)
def test_each_fold_scores_as_under_a_model_that_never_had_it(spec, never_seen):
    valid = even_lines(8 * FOLDS, 1)
    write_corpus(sentences(60), valid, sentences(20, 2))
    options = {"vocab": write("v.txt", sentences(300))} if never_seen else {}
    corpus = lmduel.load_corpus("c", **options)
    row = lmduel.run(corpus, models=[spec], never_seen=never_seen).results.rows[0]

    graph = Graph(Views(corpus), "cpu")
    node = graph.row(parse(spec), 0, never_seen)

    def scores(tuned_on, scored):
        data = {
            key: Data(one.vocabulary, one.train, {"valid": one.valid[tuned_on]})
            for key, one in graph.data.items()
        }
        model = fit_in_memory(node, data, Store.cache())
        return model.log_probs(graph.data[node.data].splits[scored])

    folds = [scores(rest, "valid")[~rest] for rest in outside_each_fold(5 * len(valid))]
    assert row.valid_ppl == pytest.approx(perplexity(np.concatenate(folds)), rel=1e-5)
    assert row.valid_ppl != pytest.approx(row.valid_ppl_in_sample, rel=1e-4)
    everything = slice(None)
    assert row.valid_ppl_in_sample == pytest.approx(perplexity(scores(everything, "valid")))
    assert row.test_ppl == pytest.approx(perplexity(scores(everything, "test")))


def test_context_weights_never_see_their_fold_and_features_are_computed_once(corpus, monkeypatch):
    model, ids = fitted("kn+cache@context", corpus), corpus.valid
    before, calls, features = model.log_probs(ids), [], ContextMixture.features
    monkeypatch.setattr(
        ContextMixture, "features", lambda *given: calls.append(1) or features(*given)
    )
    plain = [Scored(corpus.vocabulary, part.log_probs(ids)) for part in model.parts]
    rest = outside_each_fold(len(ids))[0]
    spoiled = [plain[0], Scored(corpus.vocabulary, plain[1].valid - 3 * ~rest)]
    one, other = (model.combine_by_fold(ids, [parts] * FOLDS, False) for parts in (plain, spoiled))
    assert len(calls) == 2
    assert np.array_equal(one[0, rest], other[0, rest])
    assert not np.allclose(one[1, rest], other[1, rest])
    assert np.array_equal(model.log_probs(ids), before)


def test_a_mixture_that_only_overfits_is_not_chosen(corpus):
    small, overfitted = shortened(corpus, valid=200), "kn+add@context"
    run = lmduel.run(small, models=["kn", overfitted, "0.5*kn+0.5*add"])
    plain, mixture, fixed = run.results.rows
    assert mixture.valid_ppl_in_sample < plain.valid_ppl < mixture.valid_ppl
    assert mixture.valid_bpb_in_sample < plain.valid_bpb < mixture.valid_bpb
    assert plain.valid_ppl_in_sample is fixed.valid_ppl_in_sample is None
    assert "kn is best on validation" in str(run) and "cross-fitted" in str(run)
    assert run.comparisons.contender.iloc[-1] == "kn"


def test_a_sweep_takes_the_cross_fitted_figures(corpus):
    suite = write("s.toml", ["[[row]]", 'model = "jm"', "sweep = {n = [2, 3]}"])
    swept, *rows = lmduel.run(corpus, suite=suite, models=["jm:n=2", "jm:n=3"]).results.rows
    assert list(swept.sweep.values()) == [row.valid_ppl for row in rows]
    assert all(row.valid_ppl > row.valid_ppl_in_sample for row in rows)


def test_a_test_set_that_equals_validation_is_scored_by_the_exported_model():
    write_corpus(sentences(100), sentences(20, 1), sentences(20, 1))
    for _ in ("fitted", "cached"):
        for row in lmduel.run("c", models=["jm", "kn+cache@bins"]).results.rows:
            assert row.test_ppl == row.valid_ppl_in_sample < row.valid_ppl
            assert row.test_bpb == row.valid_bpb_in_sample


def test_fewer_validation_events_than_folds():
    write_corpus(sentences(100), ["b0"], sentences(5, 1))
    assert not lmduel.run("c", models=["jm", "kn+cache@context", "kn+wb:min_count=5@bins"]).failed


def without_cross_fitting(run):
    """Its results as earlier releases wrote them."""
    stored = json.loads((run.folder / "results.json").read_text("utf-8"))
    del stored["folds"]
    for row in stored["rows"]:
        row["valid_bpb"] = row.pop("valid_bpb_in_sample") or row["valid_bpb"]
        for record in (row, *row["seeds"]):
            record["valid_ppl"] = record.pop("valid_ppl_in_sample") or record["valid_ppl"]
    return stored


@pytest.mark.parametrize("figure", ["valid_ppl", "valid_bpb", "test_ppl"])
def test_the_gate_against_a_baseline_that_was_not_cross_fitted(text_file, figure):
    run = lmduel.run(text_file, models=["jm", "kn+cache@bins"])
    assert all(row.valid_ppl > 1.002 * row.valid_ppl_in_sample for row in run.results.rows)
    old = without_cross_fitting(run)
    Path("old.json").write_text(json.dumps(old))
    for pair in ((run, "old.json"), ("old.json", run)):
        found = lmduel.check(*pair)
        assert list(found.table.outcome) == ["same"] * 2 and "not cross-fitted alike" in str(found)
    old["rows"][1][figure] /= 1.001
    Path("old.json").write_text(json.dumps(old))
    assert list(lmduel.check(run, "old.json").table.outcome) == ["same", "regressed"]


def test_the_gate_guards_the_cross_fitted_figure(text_file):
    run = lmduel.run(text_file, models=["kn+cache"])
    baseline = lmduel.baseline(run, "b.json")
    baseline.rows[0].valid_ppl /= 1.001
    baseline.write("b.json")
    assert not lmduel.check(run, "b.json")

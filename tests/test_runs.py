import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import (
    TINY_NPLM,
    assert_is_distribution,
    figures,
    fitted,
    sentences,
    shortened,
    write,
    write_corpus,
)

import lmduel
from lmduel import InputError
from lmduel.baselines.em import tune_weights
from lmduel.evaluation import perplexity
from lmduel.harness.specs.spec import parse
from lmduel.harness.specs.suite import built_in_suites, load_suite

pytestmark = pytest.mark.usefixtures("no_plots")


def test_the_standard_suite_on_two_thousand_tokens(cli):
    write("t.txt", sentences(220))
    out = cli("run", "t.txt", "--out", "r").out
    with Path("r/results.csv").open() as file:
        rows = list(csv.DictReader(file))
    stored = json.loads(Path("r/results.json").read_text("utf-8"))
    assert stored["format_version"] == 2 and rows[0]["signature"] in out
    assert [row["kind"] for row in rows] == ["classical"] * 5 + ["neural", "mixture"]
    assert len({row["test_tokens"] for row in rows}) == 1
    for flat, nested in zip(rows, stored["rows"], strict=True):
        assert float(flat["test_ppl"]) == nested["test_ppl"] > 1 and nested["audited"]
        assert float(flat["fit_seconds"]) > 0 and nested["name"] in out
    assert cli("report", "r").out == out


def test_built_in_suites_resolve():
    sizes = {name: len(load_suite(name).specs({})) for name in built_in_suites()}
    assert (sizes["paper"], sizes["paper-ap"], sizes["standard"]) == (24, 6, 7)


@pytest.mark.parametrize(
    "text",
    [
        "kn",
        "katz:n=4,cutoffs=0/1",
        "kn:prune=1e+3",
        "0.3*kn+0.7*wb",
        "(kn+wb)+jm@bins",
        "kn + wb @context",
        "lbl:ensemble=3",
        'arpa:path="a+b,c.arpa"',
        'residual:base="katz:n=2,k=5"',
        "class:c=7",
    ],
)
def test_a_spec_written_out_reads_back(text):
    assert parse(str(parse(text))) == parse(text)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("kn:n=0", "n=0"),
        ("kn:n=65", "64"),
        ("kn:n=x", "n=x"),
        ("kn:n", "n=VALUE"),
        ("kn:n=2,n=3", "once"),
        ("class:c=5000", "c=5000"),
        ("class:c=0", "c=0"),
        ("nplm:h=0", "direct=yes"),
        ("nplm:epoch=3", "mean epochs"),
        ("nplm:h=60000,m=60000,n=64", "GB"),
        ("knn", "katz"),
        ("kn+", "not a spec"),
        ("0.5*kn+wb", "every part"),
        ("kn+wb@magic", "magic"),
        ("-1*kn+2*wb", "-1"),
        ("(kn+wb", "brackets"),
        ("arpa:path=no.arpa", "no.arpa"),
        ("no.py:Mine", "no.py"),
        ("nplm:rate=nan", "rate=nan"),
        ("residual:base=jm", "base"),
        ("", "not a spec"),
    ],
)
def test_an_impossible_request_is_refused_before_any_training(cli, text_file, spec, cause):
    assert cause in cli("run", text_file, "--model", "wb", f"--model={spec}", status=2).err
    assert not list(Path().rglob("*.row"))


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["[[row"], "not TOML"),
        ([""], "no [[row]]"),
        (["[[row]]", 'modle = "kn"'], "modle"),
        (["[[row]]", 'model = "kn"'] * 2, "two rows"),
        (["[[row]]", 'mix = ["A", "kn"]'], "no earlier row"),
        (["[[row]]", 'mix = ["wb", "kn"]', "weights = [1]"], "1 weights"),
        (["[[row]]", 'model = "kn"', "sweep = {n = [2, 0]}"], "n=0"),
        (["[text]", "case = 1", "[[row]]", 'model = "kn"'], "case"),
    ],
)
def test_a_bad_suite(cli, text_file, lines, cause):
    assert cause in cli("run", text_file, "--suite", write("s.toml", lines), status=2).err


def test_the_test_split_decides_nothing(corpus):
    models = ["jm", "class", f"kn+{TINY_NPLM}", "kn+cache@bins", "kn+cache@context"]
    runs = [
        lmduel.run(c, models=models, cache=False) for c in (corpus, shortened(corpus, test=300))
    ]
    for name in models:
        for run, file in zip(runs, "ab", strict=True):
            lmduel.export(run, name, file)
        one, other = (lmduel.load(file).model for file in "ab")
        assert one.details == other.details
        assert np.array_equal(one.log_probs(corpus.test), other.log_probs(corpus.test))


def test_a_word_only_in_test_changes_no_vocabulary():
    lines = sentences(100)
    assert (
        lmduel.load_corpus([*lines, "new new new"]).vocabulary
        == lmduel.load_corpus([*lines, "b0 b0 b0"]).vocabulary
    )


def test_em_finds_known_weights():
    chance = np.random.RandomState(0)
    parts = chance.dirichlet(np.full(20, 0.3), 3)
    words = chance.choice(20, 50_000, p=[0.2, 0.5, 0.3] @ parts)
    assert tune_weights(parts.T[words]) == pytest.approx([0.2, 0.5, 0.3], abs=0.01)


def test_mixtures_are_distributions_and_beat_their_parts(corpus):
    specs = [
        "kn",
        "cache:span=50",
        *(f"kn+cache:span=50{how}" for how in ("", "@bins", "@context")),
    ]
    models = [fitted(spec, corpus) for spec in specs]
    ngram, cache, tuned, *varying = (perplexity(model.log_probs(corpus.valid)) for model in models)
    assert max(varying) < tuned < min(ngram, cache)
    for model in models[2:]:
        assert_is_distribution(model, corpus.test[:30])
    fixed = fitted("1*kn+3*cache:span=50", corpus).log_probs(corpus.test)
    parts = np.exp([model.log_probs(corpus.test) for model in models[:2]])
    assert fixed == pytest.approx(np.log([0.25, 0.75] @ parts))


def test_a_shared_model_is_fitted_once(corpus):
    lmduel.run(corpus, models=["kn", "kn:n=3", "kn+wb", "class:c=5,n=2", "class:c=5,n=3"])
    assert len(lmduel.list_cache()) == 6  # kn, wb, their mixture, one clustering, two class models


def test_a_shared_model_is_counted_and_saved_once(corpus):
    run = lmduel.run(corpus, models=["kn", "wb", "(kn+wb)+kn"])
    kn, wb, both = run.table.parameters
    assert both == kn + wb + 2
    lmduel.export(run, "(kn+wb)+kn", "m.lm")
    assert len(lmduel.load("m.lm").model.walk()) == 4


def test_a_failed_row_does_not_cost_the_others(cli, text_file):
    bad = f"{TINY_NPLM},recipe=paper,rate=50"
    done = cli(
        "run",
        text_file,
        "--model",
        bad,
        "--model",
        f"kn+{bad}",
        "--model",
        "kn",
        "--out",
        "r",
        status=1,
    )
    assert "diverged" in done.err
    assert [bool(row.error) for row in lmduel.report("r").results.rows] == [True, True, False]


def test_seeds_give_mean_and_spread_and_a_run_repeats_from_its_results(text_file):
    run = lmduel.run(
        text_file, models=["kn", f"kn+{TINY_NPLM}", TINY_NPLM], seed=4, seeds=2, min_count=3
    )
    count, mixture, network = run.results.rows
    values = [one.test_ppl for one in network.seeds]
    assert (network.test_ppl, network.test_sd) == pytest.approx(
        (np.mean(values), np.std(values, ddof=1))
    )
    assert count.test_sd is None and mixture.spread >= network.spread > 0
    assert figures(lmduel.run(suite=run.folder / "results.json", cache=False)) == figures(run)
    second = lmduel.export(run, TINY_NPLM, seed=5).model
    assert (
        perplexity(second.log_probs(lmduel.load_corpus(text_file, min_count=3).test)) == values[1]
    )


@pytest.mark.parametrize(
    ("split", "old", "new", "cause"),
    [
        ("train", "b0", "zz", "vocabularies"),
        ("train", "b0 d0", "d0 b0", "training text"),
        ("train", "once", "other", "training text"),
        ("test", "b0 d0", "d0 b0", "scored events"),
        ("test", "once", "other", "test text"),
    ],
)
def test_a_repeat_on_changed_text_is_refused(split, old, new, cause):
    write_corpus(*([*sentences(100, seed), "b0 d0 once"] for seed in range(3)))
    run = lmduel.run("c", models=["kn"])
    assert figures(lmduel.run(suite=run)) == figures(run)
    write(f"c/{split}.txt", [Path(f"c/{split}.txt").read_text().replace(old, new)])
    with pytest.raises(InputError, match=f"has changed since.*{cause}"):
        lmduel.run(suite=run)


@pytest.mark.parametrize(
    ("options", "is_shown"),
    [
        ({}, True),
        ({"min_count": 3}, True),
        ({"min_count": 50}, False),
        ({"lowercase": False}, False),
        ({"never_seen": True}, False),
    ],
)
def test_published_figures_stand_only_beside_their_own_protocol(options, is_shown):
    rows = ['corpus = "sotu"', "[[row]]", 'model = "kn:n=1"', "published = {test = 987.6}"]
    run = lmduel.run(suite=write("s.toml", rows), **options)
    assert ("987.6" in (run.folder / "report.md").read_text("utf-8")) == is_shown


def test_a_sweep_chooses_on_validation_and_feeds_mixtures(corpus):
    rows = [
        "[[row]]",
        'name = "A"',
        'model = "wb"',
        "sweep = {n = [1, 2, 5]}",
        "[[row]]",
        'mix = ["A", "kn"]',
    ]
    swept, mixed = lmduel.run(corpus, suite=write("s.toml", rows)).results.rows
    valid = {n: perplexity(fitted(f"wb:n={n}", corpus).log_probs(corpus.valid)) for n in (1, 2, 5)}
    assert swept.n == min(valid, key=valid.get) != 1 and list(swept.sweep.values()) == list(
        valid.values()
    )
    assert mixed.spec.startswith(swept.spec)


def test_an_ensemble_beats_its_mean_member(corpus):
    one, ensemble = (
        run := lmduel.run(corpus, models=[TINY_NPLM, f"{TINY_NPLM},ensemble=3"])
    ).results.rows
    members = lmduel.export(run, ensemble.name).model.parts
    alone = {perplexity(member.log_probs(corpus.valid)) for member in members}
    assert ensemble.kind == "neural" and ensemble.parameters > 3 * one.parameters
    assert len(alone) == 3 and one.valid_ppl in alone
    assert ensemble.valid_ppl < np.mean(list(alone))


def test_the_never_seen_correction_goes_to_every_row(text_file):
    lines = sentences(300)
    for split, part in {
        "train": lines,
        "valid": ["b0 rare1", "b0 zz"] * 9,
        "test": ["b0 rare2", "b0 zz"] * 9,
    }.items():
        write(f"c/{split}.txt", part + [f"{line} <unk>" for line in lines] * (split == "train"))
    write("v.txt", [*lines, "rare1 rare2"])
    plain, fixed = (
        lmduel.run("c", models=["kn", "kn+wb"], vocab="v.txt", never_seen=on)
        for on in (False, True)
    )
    assert (fixed.table.test_ppl < plain.table.test_ppl).all() and fixed.table.audited.all()
    assert fixed.table.signature[0] == plain.table.signature[0]
    with pytest.raises(InputError, match="never-seen"):
        lmduel.check(fixed, plain)
    for name in ("m.lm", "m.arpa"):
        lmduel.export(fixed, "kn", name)
        model = lmduel.load(name).model
        assert_is_distribution(model, model.vocabulary.encode(["b0 rare2 zz"]))
    assert lmduel.load("m.lm").score("c/test.txt").perplexity == fixed.table.test_ppl[0]


def test_accuracy_and_further_test_sets():
    write("t.txt", ["a b c"] * 99)
    run = lmduel.run(
        "t.txt", models=["kn:n=2", "kn:n=1"], accuracy=True, tests=[write("o.txt", ["c b a"])]
    )
    assert list(run.table.top1) == [1, 0.25] and list(run.table.top5) == [1, 1]
    assert run.table["test_ppl o.txt"][0] == lmduel.export(run, "kn:n=2").score("o.txt").perplexity


def test_transfer_ratios_are_to_the_native_model(cli):
    write("a.txt", sentences(300))
    write("b.txt", [" ".join(reversed(line.split())) + " own" for line in sentences(300)])
    table = lmduel.transfer(["a.txt", "b.txt"], models=["kn"], out="o").table
    assert [ratio > 1.05 for ratio in table.ratio] == [False, True, True, False]
    assert table.ratio[1] == table.test_ppl[1] / table.test_ppl[3]
    assert "exists" in cli("transfer", "a.txt", "b.txt", "--out", "o", status=2).err


def test_a_learning_curve_falls_at_one_signature(corpus):
    table = lmduel.learning_curve(corpus, models=["kn"], points=3, out="o").table
    assert table.test_ppl.is_monotonic_decreasing and table.signature.nunique() == 1
    assert list(table.train_tokens / len(corpus.train)) == pytest.approx([0.25, 0.5, 1], abs=0.03)
    assert Path("o/curve.png").exists()


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], ["numpy", "pydantic"]),
        (["run", "t.txt", "--model", "kn+class"], ["torch", "pandas"]),
    ],
)
def test_heavy_imports_wait_until_needed(arguments, heavy):
    write("t.txt", sentences(50))
    loaded = f"print(set({heavy}) & set(sys.modules))"
    script = f"import atexit, sys, lmduel.cli; atexit.register(lambda: {loaded}); lmduel.cli.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
    )
    assert done.stdout.endswith("set()\n")

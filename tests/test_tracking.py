import json
from pathlib import Path

import numpy as np
import pytest
from support import TINY_NPLM, write

import lmduel
from lmduel.harness.regression.gate import tolerance_of
from lmduel.harness.results import read_results

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture
def made(cli, text_file):
    write(
        "s.toml",
        [
            "[[row]]",
            'name="KN"',
            'model="kn"',
            "[[row]]",
            'name="NN"',
            'model="nplm:n=3,h=32,m=16,epochs=6,batch=64"',
            "[[row]]",
            'mix=["KN","NN"]',
        ],
    )
    cli("run", text_file, "--suite", "s.toml", "--out", "r")
    cli("baseline", "r", "--out", "base.json")


def changed(change, source="r/results.json", name="changed.json"):
    results = json.loads(Path(source).read_text("utf-8"))
    change(results)
    return write(name, [json.dumps(results)])


def scaled(row, factor, split="test_ppl"):
    return lambda results: results["rows"][row].update(
        {split: results["rows"][row][split] * factor}
    )


def test_the_gate(made, cli, text_file):
    base = read_results("base.json")
    assert (
        base.seeds == [0, 1, 2]
        and tolerance_of(base, base.rows[2]) >= tolerance_of(base, base.rows[1]) >= 0.01
    )
    assert "| KN " in cli("check", "r", "--against", "base.json").out
    lmduel.assert_no_regression(lmduel.run(text_file, suite="s.toml", seed=7), "base.json")
    worse = [
        scaled(0, 1.001),
        scaled(0, 1.001, "valid_ppl"),
        scaled(1, 1.02),
        scaled(1, float("nan")),
    ]
    worse += [
        lambda r: r["rows"].pop(0),
        lambda r: r["rows"].clear(),
        lambda r: r["rows"][0].update(error="x"),
    ]
    for change in worse:
        assert (
            "failed for"
            in cli("check", changed(change, "base.json"), "--against", "base.json", status=1).out
        )
    with pytest.raises(AssertionError, match="FAILED"):
        lmduel.assert_no_regression("changed.json", "base.json")
    assert "improved" in cli("check", changed(scaled(0, 0.9)), "--against", "base.json").out
    cli("check", changed(scaled(0, 1.001)), "--against", "base.json", "--tolerance", "KN=0.002")


def test_a_gate_that_compares_nothing_never_passes(made, cli, text_file):
    assert "does not exist" in cli("check", "r", "--against", "absent.json", status=2).err
    broken = [
        scaled(0, float("nan")),
        scaled(0, float("inf")),
        lambda r: r["rows"].clear(),
        lambda r: r.update(format_version=99),
        dict.clear,
    ]
    for change in broken:
        cli("check", "r", "--against", changed(change, "base.json"), status=2)
    for tolerance in ("KN=nan", "KN=-1", "typo=0.1", "KN"):
        cli("check", "r", "--against", "base.json", "--tolerance", tolerance, status=2)
    cli("run", text_file, "--model", "kn", "--min-count", 9, "--out", "other")
    assert "vocabularies differ" in cli("check", "other", "--against", "base.json", status=2).err


def test_updating_a_baseline_keeps_its_tolerances_and_spares_other_files(made, cli):
    changed(lambda r: r["suite"]["rows"][0].update(tolerance=0.5), "base.json", "base.json")
    cli("baseline", "r", "--out", "base.json")
    assert lmduel.check(changed(scaled(0, 1.4)), "base.json").passed
    assert "belongs to a run" in cli("baseline", "r", "--out", "r", status=2).err
    assert "not a baseline" in cli("baseline", "r", "--out", "s.toml", status=2).err


def test_history_names_planted_steps_in_noise(cli, text_file):
    lmduel.run(text_file, models=["kn", TINY_NPLM], out="r")
    noise, before = np.random.RandomState(0).normal(1, 0.002, 20), ""
    for commit in range(20):

        def plant(results, commit=commit):
            scaled(0, 1.001 if commit >= 5 else 1)(results)
            scaled(1, noise[commit] * (1.03 if commit >= 12 else 1))(results)
            for row in results["rows"] * (commit >= 18):
                row["signature"] = "another"

        cli("history", "add", changed(plant), "--commit", f"c{commit}")
        now = Path("lmduel-history.jsonl").read_text()
        assert now.startswith(before)
        before = now
    assert lmduel.add_to_history("changed.json", commit="c19") == 0
    moves = lmduel.history().moves
    assert (
        list(moves.commit) == ["c5", "c18", "c12", "c18"]
        and list(moves.before.isna()) == [False, True] * 2
    )
    assert "at c12" in cli("history", "show", "--plot", "h.svg").out and Path("h.svg").exists()
    write("lmduel-history.jsonl", [before, "<<<<<<< HEAD"])
    assert "line 42" in cli("history", "show", status=2).err


SEEDED = """
import numpy as np, lmduel, smoothing
class Own(lmduel.Model):
    seeded = True
    def fit(self, data):
        counts = np.bincount(data.train, minlength=len(self.vocabulary))
        counts = counts + smoothing.K * 1 + data.seed / 100
        self.probs = counts / counts.sum()
    def log_probs(self, ids): return np.log(self.probs[ids])
    def distribution(self, history): return self.probs
"""
CHANGES = {"model/own.py": SEEDED.replace("K * 1", "K * 500"), "model/smoothing.py": "K = 500.0"}


@pytest.fixture(params=CHANGES)
def stale(request, cli, text_file):
    """A run and its baseline, after which one of the model's files has changed."""
    write("model/own.py", [SEEDED])
    write("model/smoothing.py", ["K = 1"])
    cli("run", text_file, "--model=model/own.py:Own", "--out=r")
    cli("baseline", "r", "--out=base.json")
    cli("check", "r", "--against=base.json")
    return write(request.param, [CHANGES[request.param]]).name


def test_a_stale_run_is_not_checked(stale, cli, monkeypatch):
    monkeypatch.chdir("model")
    assert f"{stale} has changed" in cli("check", "../r", "--against=../base.json", status=2).err


def test_a_baseline_holds_its_runs_figures_or_is_refused(stale, cli):
    before = Path("base.json").read_bytes()
    assert "--seeds 1" in cli("baseline", "r", "--out=base.json", status=2).err
    assert Path("base.json").read_bytes() == before
    cli("baseline", "r", "--out=base.json", "--seeds=1")
    assert read_results("base.json").rows[0].test_ppl == read_results("r").rows[0].test_ppl


def test_a_run_is_stale_once_a_rows_training_text_has_changed(cli, text_file):
    cli("run", text_file, f"--model=kn:train={write('own.txt', ['b0 d0'] * 9)}", "--out=r")
    write("own.txt", ["d0 b0"] * 9)
    assert "own.txt has changed" in cli("check", "r", "--against=r", status=2).err

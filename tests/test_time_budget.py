"""A time budget reaches each network, and whatever it cut short says so."""

import os

import pytest
from support import write

import lmduel
from lmduel import InputError
from lmduel.harness.time_budget import budget_seconds, budget_text

pytestmark = pytest.mark.usefixtures("no_plots")

SOURCE = '''
from lmduel.baselines.recency import Cache


class Slow(Cache):
    """Its whole training would take 100 seconds."""

    kind, depends_on = "neural", ()

    def fit(self, data):
        super().fit(data)
        self.details["budget"] = data.time_budget
        if data.time_budget and data.time_budget < 100:
            self.details["cut_short"] = data.time_budget / 100


class Counting(Slow):
    kind = "classical"


class Confused(Slow):
    def fit(self, data):
        super().fit(data)
        self.details["cut_short"] = "yes"
'''
SLOW = "mine.py:Slow"


@pytest.fixture(autouse=True)
def _model_file(_own_folders):
    os.utime(write("mine.py", [SOURCE]), (0, 0))  # a file that was just edited is not cached


@pytest.mark.parametrize(
    ("given", "seconds", "text"),
    [
        ("90s", 90, "90s"),
        ("10m", 600, "10m"),
        ("1.5h", 5400, "90m"),
        ("7200", 7200, "2h"),
        (0.5, 0.5, "0.5s"),
    ],
)
def test_times(given, seconds, text):
    assert budget_seconds(given) == seconds and budget_text(seconds) == text


@pytest.mark.parametrize(
    "given", ["", "soon", "0s", "-1m", "10x", 0, float("nan"), float("inf"), True, [1]]
)
def test_what_is_no_time(text_file, given):
    with pytest.raises(InputError, match="such as 90s"):
        lmduel.run(text_file, models=["kn"], time_budget=given)


def test_it_reaches_networks_and_keys_no_other_fit(corpus):
    models = ["kn", "kn+wb", "mine.py:Counting", SLOW, f"kn+{SLOW}"]
    lmduel.run(corpus, models=models)
    rows = lmduel.run(corpus, models=models, time_budget="40s").results.rows
    assert [row.cached for row in rows] == [True, True, True, False, False]
    assert [row.details["budget"] for row in rows[2:4]] == [None, 40]
    assert [row.cut_short for row in rows] == [None, None, None, 0.4, 0.4]
    again = lmduel.run(corpus, models=models, time_budget=40).results.rows
    assert all(row.cached for row in again) and again[4].cut_short == 0.4


def test_the_report_says_so_above_the_table_and_a_repeat_keeps_it(cli, text_file):
    models = ["--model", "kn", "--model", SLOW, "--model", f"kn+{SLOW}"]
    out = cli("run", text_file, *models, "--time-budget", "1m", "--out", "r").out
    warning = f"cut short {SLOW}, kn+{SLOW}: a network stopped at 60% of its planned steps"
    assert out.index(warning) < out.index("Time budget: 1m") < out.index("parameters")
    assert warning in (lmduel.report("r").folder / "report.md").read_text("utf-8")
    repeat = lmduel.run(suite="r", cache=False).results
    assert repeat.time_budget == 60 and repeat.rows[1].cut_short == 0.6
    assert "cut short" not in str(lmduel.run(suite="r", time_budget="2m"))


def test_a_sweep_names_the_candidates_that_were_cut_short(corpus):
    suite = write("s.toml", ["[[row]]", f'model = "{SLOW}"', "sweep = {n = [1, 2]}"])
    assert "n=2 was cut short at 30%" in str(lmduel.run(corpus, suite=suite, time_budget=30))


def test_the_gate_and_history_say_that_it_may_not_repeat(cli, text_file):
    whole, cut = (lmduel.run(text_file, models=["kn", SLOW], time_budget=t) for t in (None, 25))
    assert "cut short" in cli("baseline", cut.folder, "--out", "b.json").err
    found = lmduel.check(whole, "b.json")
    remark = "not repeatable: cut short at 25% of its planned steps"
    assert list(found.table.remark) == ["", f"{remark} in the baseline"]
    assert "The time budget differs: 25s then, none now." in str(found)
    assert lmduel.check(cut, whole).verdicts[1].remark == f"{remark} now"
    lmduel.add_to_history(cut, commit="one")
    assert lmduel.history().points[1].cut_short == 0.25


def test_train_takes_it(cli, text_file):
    done = cli("train", f"kn+{SLOW}", text_file, "--out", "m.lm", "--time-budget", "10s")
    assert "cut a network short, at 10% of its planned steps" in done.err
    cli("train", SLOW, text_file, "--out", "m.lm", "--time-budget", "never", status=2)


def test_a_share_that_is_none_fails_its_row(corpus):
    run = lmduel.run(corpus, models=["kn", "mine.py:Confused"])
    assert run.failed == ["mine.py:Confused"] and "from 0 to 1" in run.table.error[1]

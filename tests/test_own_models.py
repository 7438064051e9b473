from pathlib import Path

import numpy as np
import pytest
from support import fitted, in_new_process, write

import lmduel
from lmduel import InputError

pytestmark = pytest.mark.usefixtures("no_plots")


class Unigram(lmduel.Model):
    def fit(self, data):
        counts = np.bincount(data.train, minlength=len(self.vocabulary)) + 1
        self.probs = counts / counts.sum()

    def log_probs(self, ids):
        return np.log(self.probs[ids])

    def distribution(self, history):
        return self.probs


class Unnormalised(Unigram):
    def fit(self, data):
        super().fit(data)
        self.probs *= 1.001


class Peeking(Unigram):
    def log_probs(self, ids):
        return np.log(0.99 * self.probs[ids] + 0.01)


class FittedToTheScoredText(Unigram):
    def log_probs(self, ids):
        return np.log(np.bincount(ids)[ids] / len(ids))


class SlightlyInflated(Unigram):
    def log_probs(self, ids):
        return super().log_probs(ids) + 0.002


class Dropping(Unigram):
    def log_probs(self, ids):
        return super().log_probs(ids)[1:]


class Zero(Unigram):
    def log_probs(self, ids):
        return np.where(np.arange(len(ids)) == 77, -np.inf, super().log_probs(ids))


class CheatingLate(Unigram):
    def log_probs(self, ids):
        return super().log_probs(ids) * (np.arange(len(ids)) < 0.99 * len(ids))


class TakingOurName(Unigram):
    def fit(self, data):
        self.parts = np.array_split(data.train, 2)


class Crashing(Unigram):
    def fit(self, data):
        data.train[:] = 0
        Path("absent").read_text()


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Unnormalised, "sums to 1.001"),
        (Peeking, "look ahead"),
        (FittedToTheScoredText, "look ahead"),
        (SlightlyInflated, "above its distribution"),
        (Dropping, "scores for the"),
        (Zero, "event 78"),
        (CheatingLate, "look ahead"),
        (TakingOurName, "self.parts is for"),
        (Crashing, "FileNotFoundError"),
    ],
)
def test_the_audit_fails_that_row_alone(corpus, model, cause):
    lmduel.register("bad", model)
    lmduel.register("good", Unigram)
    bad, good, ours = lmduel.run(corpus, models=["bad", "good", "add:n=1"]).results.rows
    assert cause in bad.error and bad.test_ppl is None
    assert good.test_ppl == pytest.approx(ours.test_ppl) and good.audited


OWN = """
import numpy as np, lmduel, pathlib, helper
class Own(lmduel.Model):
    def fit(self, data):
        k = 1 * helper.K * float(pathlib.Path("k.txt").read_text())
        counts = np.bincount(data.train, minlength=len(self.vocabulary)) + k
        self.probs = counts / counts.sum()
    def log_probs(self, ids): return np.log(self.probs[ids])
    def distribution(self, history): return self.probs
    def state(self): return {"probs": self.probs}
    def restore(self, state): self.probs = state["probs"]
"""


def test_the_cache_follows_a_users_code_helpers_and_data(text_file):
    def run(name):
        in_new_process(
            "run", text_file, "--model", "kn+own.py:Own", "--out", name, PYTHONDONTWRITEBYTECODE="1"
        )
        return lmduel.harness.results.read_results(name).rows[0]

    for name, text in {"own.py": OWN, "helper.py": "K = 1", "k.txt": "1"}.items():
        write(name, [text])
    seen = [run("first").test_ppl]
    assert run("again").cached
    for name, text in {
        "own.py": OWN.replace("k = 1", "k = 2"),
        "helper.py": "K = 2",
        "k.txt": "2",
    }.items():
        write(name, [text])
        seen.append(run(f"after {name}").test_ppl)
    assert len(set(seen)) == 4


def test_a_file_read_at_import_counts_for_every_class_and_every_process(cli, text_file):
    shared = (
        OWN.replace(", helper", "")
        .replace("helper.K", "K")
        .replace("class Own", "K = 1\nclass Own")
    )
    shared = shared.replace('float(pathlib.Path("k.txt").read_text())', "1")
    write(
        "own.py", [shared, 'K = float(pathlib.Path("k.txt").read_text())', "class Twin(Own): pass"]
    )
    arguments = ["run", text_file, "--model=own.py:Own", "--model=own.py:Twin", "--out"]
    for k, name in [("1", "first"), ("50", "stale")]:  # this process keeps the K that it first read
        write("k.txt", [k])
        cli(*arguments, name)
    in_new_process(*arguments, "fresh")
    assert [one.outcome for one in lmduel.check("fresh", "first").verdicts] == ["regressed"] * 2
    assert "another run" in cli(*arguments, "first", status=2).err


def test_a_model_file_runs_no_code_unasked(cli, text_file):
    write(
        "own.py",
        [OWN.replace("class Own", "class Secret").replace(", helper", "").replace("helper.K", "1")],
    )
    write("k.txt", ["1"])
    in_new_process("train", "own.py:Secret", text_file, "--out", "m.lm")
    assert "--code" in cli("predict", "m.lm", status=2).err
    assert len(cli("predict", "m.lm", "--code", "own.py").out.splitlines()) == 10


def test_an_error_in_a_users_file_is_one_line(cli, text_file):
    write("own.py", [OWN.replace(", helper", "")])
    for arguments in (
        ["train", "own.py:Own", text_file, "--out=m"],
        ["run", text_file, "--model=own.py:Own"],
    ):
        assert "own.py, line 5" in cli(*arguments, status=1).err


def test_an_entry_point_is_a_family(corpus, monkeypatch):
    write("site/mine-1.0.dist-info/METADATA", ["Name: mine", "Version: 1.0"])
    write(
        "site/mine-1.0.dist-info/entry_points.txt",
        ["[lmduel.models]", f"plugged = {__name__}:Unigram"],
    )
    monkeypatch.syspath_prepend("site")
    run = lmduel.run(corpus, models=["plugged", "plugged+kn"])
    assert not run.failed
    with pytest.raises(InputError, match="cannot be saved"):
        lmduel.export(run, "plugged", "m.lm")


@pytest.fixture
def outside(corpus):
    model = fitted("wb", corpus)
    corpus.export("c")
    for split in ("valid", "test"):
        events = Path(f"c/events/{split}.txt").read_text().split()
        write(
            split,
            [
                f"{e}\t{p}"
                for e, p in zip(events, model.log_probs(corpus.splits[split]), strict=True)
            ],
        )
    return "scores:valid=valid,test=test"


def test_scores_from_elsewhere_join_unaudited(corpus, outside):
    run = lmduel.run(corpus, models=["wb", outside, f"kn+{outside}", "kn+wb"])
    assert list(run.table.audited) == [True, False, False, True] and "unaudited" in repr(run)
    assert list(run.table.test_ppl[[1, 2]]) == pytest.approx(list(run.table.test_ppl[[0, 3]]))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda lines: lines[:-1], "scores for"),
        (lambda lines: ["zz -1", *lines[1:]], "line 1: the test split has"),
        (lambda lines: [line.replace("-", "") for line in lines], "at most 0"),
    ],
)
def test_scores_of_other_events_are_refused(corpus, outside, change, cause):
    write("test", change(Path("test").read_text().splitlines()))
    with pytest.raises(InputError, match=cause):
        lmduel.run(corpus, models=[outside])

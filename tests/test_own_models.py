from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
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
    depends_on = ["k.txt"]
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


UNDECLARED = OWN.replace('    depends_on = ["k.txt"]\n', "")


def test_a_model_that_lists_no_files_is_never_kept(text_file):
    """Compiled code can read a file without Python seeing it."""
    read = 'float(safetensors.numpy.load_file("w.safetensors")["k"][0])'
    source = UNDECLARED.replace('float(pathlib.Path("k.txt").read_text())', read)
    write("own.py", [source.replace(", helper", ", safetensors.numpy").replace("helper.K", "1")])
    rows = []
    for k in (1.0, 1.0, 50.0):
        save_file({"k": np.array([k])}, "w.safetensors")
        run = lmduel.run(text_file, models=["kn+own.py:Own", "own.py:Own"])
        rows.append(run.results.rows[1])
        assert list(lmduel.list_cache().model) == ["kn:n=3,cutoffs=0,prune=0.0"]
        assert lmduel.export(run, "kn+own.py:Own").score(["b0"]).tokens == 2
    assert not any(row.cached for row in rows)
    assert rows[0].test_ppl == rows[1].test_ppl < rows[2].test_ppl


@pytest.mark.parametrize("reader", ["own.py", "reads_k.py"])
def test_a_file_read_at_import_is_read_again_in_the_same_process(cli, text_file, reader):
    reading = 'import pathlib; K = float(pathlib.Path("k.txt").read_text())'
    source = UNDECLARED.replace('float(pathlib.Path("k.txt").read_text())', "1")
    source = source.replace(", helper", "").replace("helper.K", "K")
    write("reads_k.py", [reading])
    write("own.py", [source, reading if reader == "own.py" else "from reads_k import K"])
    arguments = ["run", text_file, "--model=own.py:Own", "--out"]
    for k, name in [("1", "first"), ("1", "first"), ("50", "second")]:
        write("k.txt", [k])
        cli(*arguments, name)
    assert not lmduel.check("second", "first")
    before = Path("first/results.json").read_bytes()
    assert "another run, so these are in runs" in cli(*arguments, "first", status=2).err
    assert Path("first/results.json").read_bytes() == before


def test_a_listed_file_must_exist(cli, text_file):
    write("own.py", [OWN.replace(", helper", "")])
    assert "depends on k.txt" in cli("run", text_file, "--model=own.py:Own", status=2).err


def test_a_class_without_state_is_mixed_from_its_stored_scores(text_file):
    source = OWN.replace(", helper", "").replace("helper.K", "1").partition("    def state")[0]
    logged = source.replace("        k = 1", '        open("fits", "a").write("x")\n        k = 1')
    write("own.py", [logged])
    write("k.txt", ["1"])
    in_new_process("run", text_file, "--model=own.py:Own")
    in_new_process("run", text_file, "--model=own.py:Own", "--model=kn+own.py:Own@bins")
    assert Path("fits").read_text() == "x"


def test_a_users_own_key_is_not_taken_for_the_rows(corpus):
    class Counted(Unigram):
        class Keys(lmduel.Settings):
            min_count: int = 0

        settings: Keys

        def fit(self, data):
            super().fit(data)
            self.notes.append(f"min_count is {self.settings.min_count}")

    lmduel.register("counted", Counted)
    row = lmduel.run(corpus, models=["counted:min_count=40"]).results.rows[0]
    assert row.notes == ["min_count is 40"] and row.signature == corpus.signature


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
    write("k.txt", ["1"])
    for arguments in (
        ["train", "own.py:Own", text_file, "--out=m"],
        ["run", text_file, "--model=own.py:Own"],
    ):
        assert "own.py, line 6" in cli(*arguments, status=1).err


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

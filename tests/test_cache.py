import errno
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from support import TINY_NPLM, command, figures, require_module, sentences, write

import lmduel
from lmduel import InputError
from lmduel._util import progress
from lmduel.baselines.katz import Katz
from lmduel.harness.cache.store import Store
from lmduel.neural.nplm_families import Nplm

pytestmark = pytest.mark.usefixtures("no_plots")
MODELS = ["katz", "jm", "class", "kn+wb"]
FLAGS = [f"--model={model}" for model in MODELS]


def interrupt(self, data):
    raise KeyboardInterrupt


def cached(run):
    return [row.cached for row in run.results.rows]


def test_adding_a_row_fits_only_that_row(corpus, cli):
    first, second = lmduel.run(corpus, models=MODELS), lmduel.run(corpus, models=[*MODELS, "abs"])
    assert (
        cached(second) == [True] * 4 + [False] and figures(first).items() <= figures(second).items()
    )
    assert not any(cached(lmduel.run(corpus, models=MODELS, cache=False)))
    assert "katz:n=3" in cli("cache", "list").out
    cli("cache", "clear")
    assert not cli("cache", "list").out
    assert lmduel.export(first, "kn+wb").score(["b0"]).tokens == 2


def test_adding_a_test_set_or_a_mixture_fits_and_scores_nothing_twice(corpus, monkeypatch):
    calls = []

    def counted(kind, method):
        original = getattr(kind, method)

        def call(self, given):
            calls.append((kind.__name__, method, None if method == "fit" else len(given)))
            return original(self, given)

        monkeypatch.setattr(kind, method, call)

    rows = ["katz", TINY_NPLM, "katz:tokens=bytes", "katz:max_vocab=50"]
    lmduel.run(corpus, models=rows)
    for kind in (Katz, Nplm):
        for method in ("fit", "log_probs", "distribution"):
            counted(kind, method)
    mixtures = [f"katz+{TINY_NPLM}", f"katz+{TINY_NPLM}@context", "katz+katz:max_vocab=50"]
    assert cached(lmduel.run(corpus, models=rows + mixtures)) == [True] * 4 + [False] * 3
    assert not calls

    other = write("other.txt", ["b0 d0 f0"])
    run = lmduel.run(corpus, models=rows + mixtures, tests=[other])
    assert all(cached(run)) and run.table["test_bpb other.txt"].notna().all()
    scored = sorted(call for call in calls if call[1] != "distribution")
    assert scored == [("Katz", "log_probs", n) for n in (4, 4, 9)] + [("Nplm", "log_probs", 4)]


def test_editing_a_smoother_recomputes_its_rows_alone(text_file):
    shutil.copytree(Path(lmduel.__file__).parent, "lmduel")  # `python -m` finds this copy first

    def run(name):
        subprocess.run(
            command("run", text_file, "--model=katz", "--model=kn", "--out", name),
            check=True,
            capture_output=True,
        )
        return lmduel.report(name)

    before = run("before")
    for name in ("baselines/katz.py", "corpora/scanner.py"):
        path = Path("lmduel", name)
        path.write_text("# A comment changes nothing.\n" + path.read_text("utf-8"), "utf-8")
    assert all(cached(run("commented")))
    with Path("lmduel/baselines/katz.py").open("a") as file:
        file.write("_NO_SPARE_MASS = 0.5\n")
    assert cached(after := run("after")) == [False, True]
    assert figures(after)["katz"] != figures(before)["katz"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b"",
        lambda b: b[:-9],
        lambda b: b[:-99] + b"\1" * 99,
        lambda b: b.replace(b"fit_sec", b"fat_sec").replace(b"log_probs", b"lag_probs"),
    ],
)
@pytest.mark.parametrize("kind", ["row", "scores"])
def test_a_damaged_entry_is_recomputed(corpus, damage, kind):
    first = lmduel.run(corpus, models=MODELS)
    for path in Path(".cache").rglob(f"*.{kind}"):
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(damage(data))
    second = lmduel.run(corpus, models=MODELS)
    assert cached(second) == [kind == "scores"] * 4 and figures(second) == figures(first)


def test_a_run_replaces_nothing_unasked(corpus):
    lmduel.run(corpus, models=["kn"], out="r")
    lmduel.run(corpus, models=["kn"], out="r")
    with pytest.raises(InputError, match="another run"):
        lmduel.run(corpus, models=["wb"], out="r")
    assert list(lmduel.run(corpus, models=["wb"], out="r", overwrite=True).table.name) == ["wb"]
    assert len(list(Path("r/models").iterdir())) == 1
    write("mine/report.md", ["mine"])
    with pytest.raises(InputError, match="not a run's"):
        lmduel.run(corpus, models=["kn"], out="mine")
    assert lmduel.run(corpus, models=["kn"]).folder != lmduel.run(corpus, models=["kn"]).folder


@pytest.mark.parametrize("flags", [[], ["--no-cache"]])
def test_ctrl_c_loses_no_finished_row(cli, text_file, monkeypatch, flags):
    with monkeypatch.context() as patch:
        patch.setattr("lmduel.baselines.jelinek_mercer.JelinekMercer.fit", interrupt)
        assert "interrupted" in cli("run", text_file, *FLAGS, *flags, "--out", "r", status=130).err
    if flags:
        assert [row.name for row in lmduel.report("r").results.finished] == ["katz"]
    assert cached(lmduel.run(text_file, models=MODELS, out="r")) == [not flags, False, False, False]


def test_an_interrupted_repeat_leaves_the_finished_run(cli, text_file, monkeypatch):
    before = figures(lmduel.run(text_file, models=MODELS, out="r"))
    monkeypatch.setattr("lmduel.baselines.jelinek_mercer.JelinekMercer.fit", interrupt)
    cli("run", text_file, *FLAGS, "--no-cache", "--out", "r", status=130)
    assert figures(lmduel.report("r")) == before and lmduel.export("r", "class")


def test_a_run_keeps_no_file_open_for_each_row(corpus):
    process, held = psutil.Process(), []
    count = getattr(process, "num_fds", None) or process.num_handles
    with progress.listening(lambda step, fraction: held.append(count())):
        lmduel.run(corpus, models=[f"add:k={k}" for k in range(1, 40)])
    assert max(held) - min(held) < 10


def test_a_killed_local_worker_fails_rows_but_not_the_run(corpus):
    def kill(step, fraction):
        for process in multiprocessing.active_children():
            process.kill()

    with progress.listening(kill):
        run = lmduel.run(corpus, models=MODELS, jobs=2)
    assert run.failed == MODELS and "worker" in run.results.rows[0].error


def test_a_full_disk_loses_no_finished_row(cli, text_file, monkeypatch):
    written = Store.write

    def fill_up(self, key, entry):
        if entry.metadata["spec"].startswith("jm"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path(key)))
        written(self, key, entry)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", fill_up)
        assert "No space left" in cli("run", text_file, *FLAGS, status=2).err
    assert cached(lmduel.run(text_file, models=MODELS))[:2] == [True, False]


@pytest.mark.parametrize("name", ["m.lm", "m.arpa"])
def test_a_write_that_fails_leaves_the_old_file(text_file, name):
    resource = pytest.importorskip("resource")
    lmduel.train("kn", ["a b"], name)
    old = Path(name).read_bytes()
    done = subprocess.run(
        command("train", "kn", text_file, "--out", name),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert done.returncode == 2 and f"{name}: File too large" in done.stderr
    assert Path(name).read_bytes() == old and not list(Path().glob(".[pt]*"))


def test_killed_runs_and_runs_that_share_a_cache():
    write("t.txt", sentences(400) * 30)
    unbroken, chance = figures(lmduel.run("t.txt", models=MODELS, cache=False)), random.Random(0)
    for attempt in range(int(os.environ.get("LMDUEL_TEST_KILLS", 3))):
        lmduel.clear_cache()
        running = [
            subprocess.Popen(
                command("run", "t.txt", *FLAGS, "--out", f"{attempt}{k}"), stdout=subprocess.DEVNULL
            )
            for k in "ab"
        ]
        while not list(Path(".cache").rglob("*.row")) and running[0].poll() is None:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 1) ** 2)
        running[0].kill()
        assert running[1].wait() == 0
        running[0].wait()
        for name in "ab":
            assert figures(lmduel.run("t.txt", models=MODELS, out=f"{attempt}{name}")) == unbroken


def test_local_processes_give_the_same_figures(corpus):
    models = [*MODELS, f"kn+{TINY_NPLM}"]
    assert figures(lmduel.run(corpus, models=models, jobs=2)) == figures(
        lmduel.run(corpus, models=models, cache=False)
    )


def test_a_killed_local_workers_training_leaves_its_checkpoint(corpus):
    def stop_once_saved(step, fraction):
        if list(Path(".cache").rglob("[!.]*.checkpoint")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listening(stop_once_saved):
        lmduel.run(corpus, models=["nplm:h=8,m=8,epochs=300"], jobs=2)
    assert list(Path(".cache").rglob("[!.]*.checkpoint"))


def test_a_dask_cluster_gives_the_same_figures_when_a_worker_dies(corpus, tmp_path):
    distributed = require_module("distributed")
    models = [*MODELS, TINY_NPLM, f"{TINY_NPLM},direct=yes", f"kn+{TINY_NPLM}"]
    local = figures(lmduel.run(corpus, models=models, cache=False))

    def start(name, *arguments):
        (tmp_path / name).mkdir()
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        line = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            *shared,
            "--scheduler-file",
            tmp_path / "s.json",
        ]
        environment = os.environ | {"LMDUEL_CACHE": str(tmp_path / name)}
        return subprocess.Popen(line, cwd=name, env=environment, stderr=subprocess.DEVNULL)

    running = [start("scheduler", "scheduler", "--port", "0")]
    running += [
        start(name, "worker", "--nthreads=1", "--no-nanny", f"--name={name}") for name in "12"
    ]
    try:
        with distributed.Client(scheduler_file="s.json", timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            names = {
                address: w["name"] for address, w in client.scheduler_info()["workers"].items()
            }

            def kill_a_busy_worker(step, fraction):
                if fraction > 0.2 and all(process.poll() is None for process in running):
                    for address in [a for a, tasks in client.processing().items() if tasks][:1]:
                        running[int(names[address])].kill()
                        running[int(names[address])].wait()

            with progress.listening(kill_a_busy_worker):
                remote = lmduel.run(corpus, models=models, scheduler=client.scheduler.address)
            assert sum(process.poll() is not None for process in running) == 1
            address = client.scheduler.address

        def kill_the_scheduler(step, fraction):
            if "workers" in step:
                running[0].kill()

        with progress.listening(kill_the_scheduler):
            lost = lmduel.run(corpus, models=["nplm:epochs=999"], scheduler=address)
        assert "scheduler went away" in lost.results.rows[0].error
    finally:
        for process in running:
            process.kill()
            process.wait()
    assert figures(remote) == local


def test_seconds_from_another_machine_name_it(corpus, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("lmduel.harness.stored_fits.processor", lambda: "an older processor")
        lmduel.run(corpus, models=["kn"])
    run = lmduel.run(corpus, models=["kn", "wb"])
    assert "- kn: the seconds were spent on an older processor" in repr(run)
    assert run.table.hardware[1] == run.results.environment["processor"]

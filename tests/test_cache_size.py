"""Stored fits take little room, and the cache stays within its size."""

import os
import time
from pathlib import Path

import numpy as np
import pytest
from support import TINY_NPLM, sentences, write

import lmduel
from lmduel.harness.cache import eviction
from lmduel.harness.cache.store import Fit, Store

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize(
    "dtype", ["?", "u1", "i1", "<i2", "<i4", ">i4", "<u4", "<i8", "<f2", "<f4", "<f8"]
)
def test_any_array_comes_back_bit_for_bit(dtype):
    data = np.random.default_rng(0).integers(
        2 if dtype == "?" else 256, size=1 << 18, dtype=np.uint8
    )
    arrays = {"whole": data.view(dtype), "turned": data.view(dtype).reshape(64, -1).T}
    arrays["small"] = data[:64].view(dtype)
    (store := Store(Path("s"))).write("k", Fit({"key": "k"}, arrays))
    for name, found in store.read("k").arrays.items():
        assert found.shape == arrays[name].shape and found.flags.writeable
        assert found.dtype.isnative and found.astype(dtype).tobytes() == arrays[name].tobytes()


def test_a_runs_models_take_half_the_room_of_their_exports():
    run = lmduel.run("sotu", models=["kn:n=5"])
    lmduel.export(run, "kn:n=5", "m.lm")
    stored = sum(path.stat().st_size for path in run.folder.rglob("*.row"))
    assert stored < 0.5 * Path("m.lm").stat().st_size


def age_the_cache(seconds):
    for path in Store.cache().folder.iterdir():
        stat = path.stat()
        os.utime(path, (stat.st_atime - seconds, stat.st_mtime - seconds))


def cached():
    return {model.partition(":")[0] for model in lmduel.list_cache().model}


def test_the_fits_unused_for_longest_go_first_and_their_runs_still_export(monkeypatch):
    text, runs = sentences(400), {}
    for spec in ("kn", "wb", "abs", "kn"):
        runs[spec] = lmduel.run(text, models=[spec])
        age_the_cache(100)
    mine = Store.cache().folder / "notes.png"
    mine.write_text("the user's")
    size = sum(path.stat().st_size for path in Store.cache().folder.iterdir())
    monkeypatch.setenv("LMDUEL_CACHE_SIZE", str(size - 1000))
    lmduel.run(text, models=["abs"])
    assert cached() == {"kn", "abs"}
    age_the_cache(100)
    monkeypatch.setenv("LMDUEL_CACHE_SIZE", "1")
    assert not lmduel.run(text, models=["jm"]).failed and cached() == {"jm"} and mine.exists()
    assert lmduel.export(runs["wb"], "wb").score(text).perplexity > 1


def test_what_a_run_in_progress_may_use_is_kept(monkeypatch):
    text, folder = sentences(400), Store.cache().folder
    monkeypatch.setattr(eviction, "_CLOCK_SLACK", 0.02)
    monkeypatch.setenv("LMDUEL_CACHE_SIZE", "1")
    with Store.opened(cached=True):
        lmduel.run(text, models=["kn"])
        time.sleep(0.1)
        lmduel.run(text, models=["wb"])
        assert cached() == {"kn", "wb"}
    (folder / "1-ab.running").touch()  # of a run that was killed
    time.sleep(0.1)
    lmduel.run(text, models=["abs"])
    assert cached() == {"abs"} and not list(folder.glob("*.running"))


def test_a_size_that_is_none_is_refused_before_any_work(monkeypatch):
    monkeypatch.setenv("LMDUEL_CACHE_SIZE", "large")
    with pytest.raises(lmduel.InputError, match="LMDUEL_CACHE_SIZE large is not a size"):
        lmduel.run(sentences(100), models=["kn"])


@pytest.mark.parametrize("spec", ["kn", "kn+cache", TINY_NPLM])
def test_training_needs_no_writable_cache(monkeypatch, spec):
    monkeypatch.setenv("LMDUEL_CACHE", str(write("a-file", ["x"]) / "cache"))
    assert lmduel.train(spec, sentences(400)).score(sentences(9)).perplexity > 1

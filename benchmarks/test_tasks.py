"""The two tasks' suites, and then `translate` and `classify` with their rows, at two sizes."""

import time

import pytest
from command_inputs import DATA
from measuring import LMDUEL, run_processes
from xopen import xopen

import lmduel

RUNS = {
    "multi30k": ["--suite=translation"],
    "amazon": ["--suite=sentiment"],
    "amazon-text": [DATA / "amazon-text", "--suite=sentiment"],
}
TRANSLATE = "translate", "multi30k", "multi30k/test_2016_flickr.lc.norm.tok.en.xz"
CLASSIFY = "classify", "amazon-text", "amazon-text/books.csv.xz"
USES = dict.fromkeys(["Phrase", "Attention", "Phrase+Attention3"], TRANSLATE)
USES |= dict.fromkeys(["SVM", "SDA3"], CLASSIFY)

pytestmark = pytest.mark.skipif(not DATA.exists(), reason="needs the corpora under $LMDUEL_DATA")


@pytest.mark.parametrize("name", RUNS)
def test_a_suite(timed, work, name):
    line = [*LMDUEL, "run", *RUNS[name], "--out", work / name]
    run_processes(timed("A task's whole suite", f"lmduel on {name}"), line)


@pytest.mark.parametrize("size", ["a line", "a file"])
@pytest.mark.parametrize("row", USES)
def test_a_saved_system(timed, work, row, size):
    command, run, text = USES[row]
    lmduel.export(work / run, row, saved := work / "saved")
    path = DATA / text
    if size == "a line":
        with xopen(DATA / TRANSLATE[2], encoding="utf-8") as file:
            (path := work / "line.txt").write_text(file.readline(), "utf-8")
    job = timed(f"{command}, {size}", f"lmduel {row}")
    run_processes(job, [*LMDUEL, command, saved, path])
    load = lmduel.load_translator if command == "translate" else lmduel.load_classifier
    began = time.perf_counter()
    getattr(load(saved), command)(path)
    job.extra_info["note"] = f"Python {time.perf_counter() - began:.2f} s"

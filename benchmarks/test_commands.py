"""Every command and its Python call, for every family, on three sizes of text.

Commands run as whole processes: warm, and on the tiny text also cold, with nothing compiled yet.
"""

import time

import pytest
from measuring import LMDUEL, run_processes

import lmduel

SIZES = {"tiny": 2_000, "usual": 100_000, "ten times": 1_000_000}
FAMILIES = [
    "katz",
    "jm",
    "kn:n=5",
    "wb",
    "abs",
    "add",
    "class",
    "cache:n=2",
    "skip",
    "kn+cache@context",
]
NETWORKS = ["nplm", "nplm:softmax=tree", "lbl", "lstm", "residual"]
ROWS = ["kn", "jm", "class", "nplm", "kn+nplm"]


@pytest.fixture(scope="module", params=SIZES)
def size(request, work, lines):
    """Works in a folder with the text, another as large, and a tenth as much to score."""
    folder, rest = work / request.param, iter(lines)
    folder.mkdir()
    for name, share in {"text.txt": 1, "other.txt": 1, "held.txt": 0.1}.items():
        with (folder / name).open("w", encoding="utf-8") as file:
            written = 0
            while written < share * SIZES[request.param]:
                file.write(line := next(rest))
                written += len(line.split())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield request.param


def measure(timed, size, line, call, tmp_path, cold=False):
    job = timed(f"{size}: commands", f"lmduel {' '.join(line[:2])}{', cold' * cold}")
    environment = {"NUMBA_CACHE_DIR": str(tmp_path)} if cold else {}
    run_processes(job, [*LMDUEL, *line], **environment)
    if call:
        began = time.perf_counter()
        call()
        job.extra_info["note"] = f"(from Python {time.perf_counter() - began:.2f} s)"


USES = {
    "score": (["held.txt"], lambda model: model.score("held.txt")),
    "predict": (["of the"], lambda model: model.predict("of the")),
    "sample": (["--count=10"], lambda model: model.sample(count=10)),
    "rescore": (["held.txt"], lambda model: model.rescore("held.txt")),
}


@pytest.mark.parametrize("use", ["train", *USES])
@pytest.mark.parametrize("spec", FAMILIES + NETWORKS)
def test_one_model(timed, size, spec, use, tmp_path):
    name = spec.replace(":", "-")
    if use == "train":
        # A network's fit is the same work either way, and too long to do twice.
        call = (
            None if spec in NETWORKS and size != "tiny" else lambda: lmduel.train(spec, "text.txt")
        )
        measure(timed, size, ["train", spec, "text.txt", "--out", name], call, tmp_path)
    else:
        arguments, call = USES[use]
        measure(timed, size, [use, name, *arguments], lambda: call(lmduel.load(name)), tmp_path)


RUN = ["run", "text.txt", "--out=run", *(f"--model={row}" for row in ROWS)]
OTHERS = {
    "help": (["--help"], None),
    "corpora": (
        ["corpora", "text.txt"],
        lambda: lmduel.describe_corpus(lmduel.load_corpus("text.txt")),
    ),
    "run": (RUN, None),
    "run again": (RUN, lambda: lmduel.run("text.txt", models=ROWS, out="run")),
    "report": (["report", "run"], lambda: lmduel.report("run")),
    "check": (["check", "run", "--against=run"], lambda: lmduel.check("run", "run")),
    "baseline": (
        ["baseline", "run", "--out=b.json", "--seeds=1"],
        lambda: lmduel.baseline("run", "b.json", seeds=1),
    ),
    "history add": (
        ["history", "add", "run", "--commit=a"],
        lambda: lmduel.add_to_history("run", commit="b"),
    ),
    "history show": (["history", "show"], lambda: repr(lmduel.history())),
    "export": (
        ["export", "run", "nplm", "--out=n.lm"],
        lambda: lmduel.export("run", "nplm", "n.lm"),
    ),
    "export ARPA": (
        ["export", "run", "jm", "--out=j.arpa"],
        lambda: lmduel.export("run", "jm", "j.arpa"),
    ),
    "neighbors": (["neighbors", "n.lm", "the"], lambda: lmduel.load("n.lm").neighbors("the")),
    "curve": (
        ["curve", "text.txt", "--model=kn", "--no-cache"],
        lambda: lmduel.learning_curve("text.txt", models=["kn"]),
    ),
    "transfer": (
        ["transfer", "text.txt", "other.txt", "--model=kn", "--no-cache"],
        lambda: lmduel.transfer(["text.txt", "other.txt"], models=["kn"]),
    ),
    "cache": (["cache", "list"], lambda: lmduel.list_cache()),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_commands(timed, size, name, tmp_path):
    measure(timed, size, *OTHERS[name], tmp_path)


@pytest.mark.parametrize(
    "line",
    [
        *(
            ["train", spec, "text.txt", "--out=cold"]
            for spec in ["kn", "class", "nplm", "residual"]
        ),
        ["score", "j.arpa", "held.txt"],
        ["predict", "katz", "the"],
        ["run", "text.txt", "--no-cache"],
    ],
    ids=" ".join,
)
def test_first_use(timed, size, line, tmp_path):
    if size != "tiny":
        pytest.skip("compiling takes as long at every size")
    measure(timed, size, line, None, tmp_path, cold=True)

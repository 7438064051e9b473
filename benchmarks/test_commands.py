"""Every command and its Python call, for every family, on three sizes of text.

Commands run as whole processes, warm and cold: with nothing compiled yet. Compiling takes as long
at every size, so beyond the tiny text only `run` is timed cold.
Later tests use the files of earlier ones.
"""

import time

import pytest
from measuring import LMDUEL, peak_megabytes, run_processes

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
    "kn:n=5,tokens=words",
    "kn:n=6,tokens=bpe-4000",
    "kn:n=8,tokens=bytes",
]
NETWORKS = ["nplm", "nplm:softmax=tree", "lbl", "lstm", "transformer", "residual"]
ROWS = ["kn", "jm", "class", "nplm", "kn+nplm"]


@pytest.fixture(scope="module")
def _compiled(work, lines):
    models = FAMILIES + [f"{spec}{',' if ':' in spec else ':'}epochs=1" for spec in NETWORKS]
    run = lmduel.run(lines[:4000], models=models, out=work / "warm-up", cache=False)
    lmduel.export(run, "jm", work / "warm-up.arpa")
    lmduel.load(work / "warm-up.arpa").predict()


@pytest.fixture(scope="module", params=SIZES)
def size(request, work, lines, _compiled):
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


@pytest.fixture
def measure(timed, size, tmp_path):
    def run(name, line, call):
        job, line = timed(f"Commands on the {size} text", f"lmduel {name}"), [*LMDUEL, *line]
        notes = []
        if size == "tiny" or name == "run":
            began = time.perf_counter()
            peak = peak_megabytes(line, NUMBA_CACHE_DIR=str(tmp_path), LMDUEL_CACHE=str(tmp_path))
            notes.append(f"cold {time.perf_counter() - began:.2f} s, {peak:.0f} MB")
        run_processes(job, line)
        if call:
            began = time.perf_counter()
            call()
            notes.insert(0, f"Python {time.perf_counter() - began:.2f} s")
        job.extra_info["note"] = "; ".join(notes)

    return run


USES = {
    "score": (["held.txt"], lambda model: model.score("held.txt")),
    "predict": (["of the"], lambda model: model.predict("of the")),
    "sample": (["--count=10"], lambda model: model.sample(count=10)),
    "rescore": (["held.txt"], lambda model: model.rescore("held.txt")),
}


@pytest.mark.parametrize("use", ["train", *USES])
@pytest.mark.parametrize("spec", FAMILIES + NETWORKS)
def test_one_model(measure, spec, use):
    name, file = f"{use} {spec}", spec.replace(":", "-")
    if use == "train":
        line = ["train", spec, "text.txt", "--out", file]
        measure(name, line, lambda: lmduel.train(spec, "text.txt", file))
    else:
        arguments, call = USES[use]
        measure(name, [use, file, *arguments], lambda: call(lmduel.load(file)))


RUN = ["run", "text.txt", "--out=run", *(f"--model={row}" for row in ROWS)]
OTHERS = {
    "help": (["--help"], None),
    "corpora": (
        ["corpora", "text.txt"],
        lambda: lmduel.describe_corpus(lmduel.load_corpus("text.txt")),
    ),
    "run": (RUN, lambda: lmduel.run("text.txt", models=ROWS, cache=False)),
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
    "score ARPA": (
        ["score", "j.arpa", "held.txt"],
        lambda: lmduel.load("j.arpa").score("held.txt"),
    ),
    "prune": (
        ["prune", "j.arpa", "--threshold=1e-6", "--out=p.arpa"],
        lambda: lmduel.prune("j.arpa", "p.arpa", threshold=1e-6),
    ),
    "score records": (
        ["score", "j.arpa", "other.txt", "--records", "--against=p.arpa"],
        lambda: lmduel.load("j.arpa").score_records("other.txt", against=lmduel.load("p.arpa")),
    ),
    "predict a prefix": (
        ["predict", "j.arpa", "of the", "--prefix=s"],
        lambda: lmduel.load("j.arpa").predict("of the", prefix="s"),
    ),
    "tokenize": (
        ["tokenize", "n.lm", "other.txt"],
        lambda: lmduel.load("n.lm").tokenize("other.txt"),
    ),
    "train from ARPA": (
        ["train", "arpa:path=j.arpa+kn", "other.txt", "--out=both.arpa"],
        lambda: lmduel.train("arpa:path=j.arpa+kn", "other.txt", "both.arpa"),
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
def test_other_commands(measure, name):
    measure(name, *OTHERS[name])

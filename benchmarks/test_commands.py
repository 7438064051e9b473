"""Every command and its Python call, for every family, on three sizes of text.

Commands run as whole processes. On the tiny text, some also run cold: with nothing compiled
yet. Later tests use the files of earlier ones.
"""

import time
from pathlib import Path

import pytest
from command_inputs import DATA, write_inputs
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
NETWORKS += ["lstm:cache=500,dynamic=yes", "mine.py:Mine"]
PRETRAINED = "hf:model=distilbert/distilgpt2"
ROWS = ["kn", "jm", "class", "nplm:epochs=1", "kn+nplm:epochs=1"]
COLD = {"kn:n=5", "jm", "class", "kn:n=6,tokens=bpe-4000", "nplm", "transformer"}
COLD |= {"run", "prune", "score ARPA", "run translation", "run sentiment"}
LONG = 5  # seconds, beyond which start-up matters too little to time the Python call as well


def for_one_epoch(spec):
    return f"{spec}{',' if '=' in spec else ':'}epochs=1"


@pytest.fixture(scope="module")
def _compiled(work, lines):
    models = FAMILIES + [for_one_epoch(spec) for spec in NETWORKS[:-1]]
    run = lmduel.run(lines[:4000], models=models, out=work / "warm-up", cache=False)
    lmduel.export(run, "jm", work / "warm-up.arpa")
    lmduel.load(work / "warm-up.arpa").predict()


@pytest.fixture(scope="module", params=SIZES)
def size(request, work, lines, _compiled):
    """Works in a folder with inputs of that size."""
    write_inputs(work / request.param, lines, SIZES[request.param])
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(work / request.param)
        yield request.param


@pytest.fixture
def measure(timed, size, tmp_path):
    def run(name, line, call, cold=False):
        job, notes = timed(f"Commands on the {size} text", f"lmduel {name}"), []
        if line and cold and size == "tiny":
            began = time.perf_counter()
            empty = {"NUMBA_CACHE_DIR": str(tmp_path), "LMDUEL_CACHE": str(tmp_path)}
            peak_megabytes([*LMDUEL, *line], **empty)
            notes.append(f"cold {time.perf_counter() - began:.2f} s")
        warm_ups = int(size == "tiny")  # for what `_compiled` does not reach
        if line:
            if warm_ups and name not in ("run", "baseline", "history add"):  # which leave traces
                peak_megabytes([*LMDUEL, *line])
            run_processes(job, [*LMDUEL, *line])
        else:
            job.pedantic(call, warmup_rounds=warm_ups)
        if line and call and (size == "tiny" or job.stats.stats.min < LONG):
            began = time.perf_counter()
            call()
            notes.insert(0, f"Python {time.perf_counter() - began:.2f} s")
        job.extra_info["note"] = "; ".join(notes)

    return run


USES = {
    "score": (["held.txt"], lambda model: model.score("held.txt")),
    "predict": (["of the"], lambda model: model.predict("of the")),
    "sample": (["--count=10"], lambda model: model.sample(count=10)),
    "rescore": (["held.nbest"], lambda model: model.rescore("held.nbest")),
}


@pytest.mark.parametrize("use", ["train", *USES])
@pytest.mark.parametrize("spec", [*FAMILIES, *NETWORKS, PRETRAINED])
def test_one_model(measure, size, spec, use):
    """Beyond the tiny text, a network trains for one epoch."""
    name, file = f"{use} {spec}", spec.replace(":", "-").replace("/", "-")
    code = "mine.py" if spec.startswith("mine.py") else None
    if use == "train":
        spec = for_one_epoch(spec) if spec in NETWORKS and size != "tiny" else spec
        line, cold = ["train", spec, "text.txt", "--out", file], spec in COLD
        measure(name, line, lambda: lmduel.train(spec, "text.txt", file), cold)
    else:
        arguments, call = USES[use]
        line = [use, file, *arguments, *(["--code", code] if code else [])]
        measure(name, line, lambda: call(lmduel.load(file, code=code)))


def advance_word_by_word():
    model = lmduel.load("j.arpa")
    for line in held_lines():
        state = model.start()
        for word in line.split():
            _, state = model.advance(state, word)


def held_lines():
    return Path("held.txt").read_text("utf-8").splitlines()


def task_run(name, *models, **keys):
    """The command and the call, for a folder."""
    options = [f"--{key}={value}" for key, value in keys.items()]
    line = ["run", name, f"--out={name}-run", "--no-cache", *options]
    line += [f"--model={model}" for model in models]
    return line, lambda: lmduel.run(name, models=list(models), cache=False, **keys)


RUN = ["run", "text.txt", "--out=run", *(f"--model={row}" for row in ROWS)]
LISTS, TUNING = ("held.nbest", "held.ref"), ("tuning.nbest", "tuning.ref")
WITH_LISTS = ["--nbest-valid", *TUNING, "--nbest-test", *LISTS]
TRANSLATORS = ["phrase:rounds=1", "phrase:rounds=1+seq2seq:attention=yes,epochs=1"]
OF_THE_TASKS = {"run translation", "export a translator", "translate"}
OF_THE_TASKS |= {"run sentiment", "export a classifier", "classify"}
OTHERS = {
    "help": (["--help"], None),
    "corpora": (
        ["corpora", "text.txt"],
        lambda: lmduel.describe_corpus(lmduel.load_corpus("text.txt")),
    ),
    "run": (RUN, lambda: lmduel.run("text.txt", models=ROWS, cache=False)),
    "run again": (RUN, lambda: lmduel.run("text.txt", models=ROWS, out="run")),
    "report": (["report", "run"], lambda: lmduel.report("run")),
    "report as LaTeX": (
        ["report", "run", "--columns=valid,test", "--latex"],
        lambda: lmduel.load_run("run").latex("valid,test"),
    ),
    "compare": (["compare", "run", "kn", "jm"], lambda: lmduel.load_run("run").compare("kn", "jm")),
    "explore": (["explore", "run", "kn", "jm"], lambda: lmduel.load_run("run").explore("kn", "jm")),
    "surprisals": (None, lambda: lmduel.load_run("run").surprisals()),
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
        ["export", "run", ROWS[3], "--out=n.lm"],
        lambda: lmduel.export("run", ROWS[3], "n.lm"),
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
        lambda: lmduel.learning_curve("text.txt", models=["kn"], cache=False),
    ),
    "transfer": (
        ["transfer", "text.txt", "other.txt", "--model=kn", "--no-cache"],
        lambda: lmduel.transfer(["text.txt", "other.txt"], models=["kn"], cache=False),
    ),
    "train in 300 MB": (
        ["train", "kn:n=5", "text.txt", "other.txt", "--memory=300M", "--out=m.arpa"],
        lambda: lmduel.train(
            "kn:n=5", [Path("text.txt"), Path("other.txt")], "m.arpa", memory="300M"
        ),
    ),
    "train on a budget of 1 s": (
        ["train", "nplm", "text.txt", "--time-budget=1", "--out=b.lm"],
        lambda: lmduel.train("nplm", "text.txt", "b.lm", time_budget=1),
    ),
    "prune to a size": (
        ["prune", "j.arpa", "--size=4MB", "--out=s.arpa"],
        lambda: lmduel.prune("j.arpa", "s.arpa", size="4MB"),
    ),
    "score fragments": (
        ["score", "j.arpa", "other.txt", "--fragment"],
        lambda: lmduel.load("j.arpa").totals("other.txt", fragment=True),
    ),
    "score words": (
        ["score", "j.arpa", "other.txt", "--words"],
        lambda: lmduel.load("j.arpa").word_surprisals("other.txt"),
    ),
    "score_batches": (None, lambda: list(lmduel.load("j.arpa").score_batches("other.txt"))),
    "scored_records": (None, lambda: list(lmduel.load("j.arpa").scored_records("other.txt"))),
    "log10_prob": (None, lambda: list(map(lmduel.load("j.arpa").log10_prob, held_lines()))),
    "advance": (None, advance_word_by_word),
    "rescore with tuning": (
        ["rescore", "j.arpa", LISTS[0], "--references", LISTS[1], "--tune", *TUNING],
        lambda: lmduel.load("j.arpa").error_rates(*LISTS, tune=TUNING),
    ),
    "run, lines alone, with n-best lists": (
        [*RUN[:2], "--out=lists", "--model=kn", "--lines-alone", "--no-cache", *WITH_LISTS],
        lambda: lmduel.run(
            "text.txt",
            models=["kn"],
            lines_alone=True,
            cache=False,
            nbest_valid=TUNING,
            nbest_test=LISTS,
        ),
    ),
    "run translation": task_run("pairs", *TRANSLATORS, pair="en-fr"),
    "export a translator": (
        ["export", "pairs-run", TRANSLATORS[-1], "--out=en-fr"],
        lambda: lmduel.export("pairs-run", TRANSLATORS[-1], "en-fr"),
    ),
    "translate": (
        ["translate", "en-fr", "pairs/test.en"],
        lambda: lmduel.load_translator("en-fr").translate("pairs/test.en"),
    ),
    "run sentiment": task_run("domains", "svm", "sda:epochs=1"),
    "export a classifier": (
        ["export", "domains-run", "sda:epochs=1", "--source=books", "--out=books"],
        lambda: lmduel.export("domains-run", "sda:epochs=1", "books", source="books"),
    ),
    "classify": (
        ["classify", "books", "domains/kitchen.csv"],
        lambda: lmduel.load_classifier("books").classify("domains/kitchen.csv"),
    ),
    "cache": (["cache", "list"], lambda: lmduel.list_cache()),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_commands(measure, name):
    if name in OF_THE_TASKS and not DATA.exists():
        pytest.skip("needs the tasks' corpora under $LMDUEL_DATA")
    measure(name, *OTHERS[name], cold=name in COLD)

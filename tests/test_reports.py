import csv
import json
import math
import os
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from support import TINY_NPLM, sentences, write

import lmduel
from lmduel.evaluation import margin_of_mean

AWKWARD = [
    "=1+1",
    "a|b",
    "<script>alert(1)</script>",
    "[bold]",
    "$x_1$ & \\frac{",
    "NA",
    "_x\x1b[31m",
]


@pytest.mark.parametrize(("events", "memory"), [(1000, 0.5), (20_000, 0.95)])
def test_the_interval_covers_a_known_difference(events, memory):
    chance, trials = np.random.RandomState(0), 1000
    noise = chance.standard_t(5, (events, trials))
    for at in range(1, events):
        noise[at] += memory * noise[at - 1]
    covered = [abs(column.mean()) <= margin_of_mean(column) for column in noise.T]
    assert 0.92 <= np.mean(covered) <= 0.98


def test_comparisons_and_breakdowns_follow_the_rows(corpus):
    run = lmduel.run(corpus, models=["jm", "kn", "kn:n=2", TINY_NPLM, f"kn+{TINY_NPLM}"])
    table, results = run.table.set_index("name"), run.results
    assert run.comparisons.baseline[1] == table[table.kind == "classical"].valid_ppl.idxmin()
    assert len(results.comparisons) == 5
    for one in results.comparisons:
        assert one.ratio == table.test_ppl[one.baseline] / table.test_ppl[one.contender]
        assert one.interval[0] < one.ratio < one.interval[1]
    for groups in ("word_count", "context_count"):
        events = getattr(results.corpus, f"events_by_{groups}")
        logs = [math.log(getattr(results.rows[0], f"by_{groups}")[name]) for name in events]
        assert math.exp(np.average(logs, weights=list(events.values()))) == pytest.approx(
            table.test_ppl["jm"]
        )
    report = (run.folder / "report.md").read_text("utf-8")
    for plot in ("perplexity", "cost", "training", "weights"):
        assert (
            f"(plots/{plot}.png)" in report
            and (run.folder / f"plots/{plot}.png").stat().st_size > 5000
        )
    assert (run.folder / "report.html").read_text("utf-8").count('src="data:image/png') == 5


@pytest.mark.usefixtures("no_plots")
def test_a_tie_is_not_significant(corpus):
    assert "not significant" in repr(lmduel.run(corpus, models=["kn:n=20", "kn:n=21"]))


@pytest.mark.usefixtures("no_plots")
def test_dominant_unknown_words_are_said_first(text_file):
    assert (
        repr(lmduel.run(text_file, models=["kn"], max_vocab=8))
        .split("\n\n")[1]
        .startswith("! Unknown words")
    )


def test_users_text_stays_text(cli):
    text = write("&lt;.txt" if os.name == "nt" else "<b>.txt", sentences(60))
    rows = [
        f'[[row]]\nname = {json.dumps(name)}\nmodel = "kn:n={n}+wb"'
        for n, name in enumerate(AWKWARD, 1)
    ]
    out = cli("run", text, "--suite", write("s.toml", rows), "--out", "r").out
    assert all(name in out for name in AWKWARD[:-1]) and "\x1b" not in out

    with Path("r/results.csv").open(encoding="utf-8") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", *AWKWARD[1:]]

    markdown = Path("r/report.md").read_text("utf-8")
    assert "<script" not in markdown and "a\\|b" in markdown and "\\$x\\_1\\$" in markdown

    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, attributes: tags.add(tag), texts.append
    parser.feed(Path("r/report.html").read_text("utf-8"))
    assert not tags & {"script", "b"} and set(AWKWARD[:-1]) <= set(texts)

    assert "\\$x\\_1\\$ \\& \\textbackslash{}frac\\{ &" in Path("r/tables.tex").read_text("utf-8")

import csv
import json
import math
import os
import re
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from support import TINY_NPLM, require_program, sentences, write

import lmduel
from lmduel.evaluation import margin_of_mean
from lmduel.harness.results import Comparison
from lmduel.reports.verdict import comparison_text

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
def test_dominant_unknown_words_are_said_before_the_table(text_file):
    assert (
        repr(lmduel.run(text_file, models=["kn"], max_vocab=8))
        .split("\n\n")[2]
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


@pytest.mark.usefixtures("no_plots")
def test_the_verdict_says_what_won_by_how_much_and_at_what_cost(corpus):
    run = lmduel.run(corpus, models=["kn:n=1", "kn", "add:n=2"])
    best, rival = run.table.sort_values("valid_ppl").iloc[:2].itertuples()
    low, high = run.compare(best.name, rival.name).interval
    assert repr(run).split("\n\n")[1] == run.verdict
    assert run.verdict.startswith(f"{best.name} is best on validation")
    assert (
        f"{1 - best.test_ppl / rival.test_ppl:.1%} lower in perplexity than {rival.name}"
        in run.verdict
    )
    assert f"{1 - 1 / low:.1%} to {1 - 1 / high:.1%}), more than chance" in run.verdict
    assert run.verdict.count(" s and ") == 2


@pytest.mark.parametrize(
    ("figures", "said"),
    [
        (
            {"ratio": 0.8, "interval": (0.5, 0.9)},
            "25.0% higher in perplexity than B on test (95% interval 11.1% to 100.0%), more",
        ),
        (
            {"ratio": 1.25, "interval": (0.8, 2)},
            "20.0% lower in perplexity than B on test (95% interval -25.0% to 50.0%), so that may",
        ),
        ({"ratio": 2, "interval": None}, "gives no interval"),
        ({"ratio": 1, "interval": (1, 1)}, "A ties with B"),
        (
            {"ratio": 1, "measure": "accuracy", "difference": -0.02, "interval": (-0.03, -0.01)},
            "2.0 points behind B on test (95% interval 1.0 to 3.0)",
        ),
    ],
)
def test_a_comparison_in_words(figures, said):
    sides = {"contender": "A", "baseline": "B", "contender_role": "", "baseline_role": ""}
    assert said in comparison_text(Comparison(**sides, **figures))


@pytest.mark.usefixtures("no_plots")
def test_any_two_rows_compare_as_the_report_would(cli, text_file):
    run = lmduel.run(text_file, models=["jm", "kn", "kn:n=2", "kn:tokens=chars"], out="r")
    (shown,) = run.results.comparisons
    again = json.loads(cli("compare", "r", shown.contender, shown.baseline, "--json").out)
    same_tokens = run.compare("kn:n=2", "jm")
    assert (same_tokens.measure, run.compare("kn:tokens=chars", "jm").measure) == ("ppl", "bpb")
    pair = lmduel.run(text_file, models=[shown.contender, shown.baseline]).results.comparisons[0]
    assert (again["ratio"], *again["interval"]) == pytest.approx((pair.ratio, *pair.interval))
    assert "the rows are" in cli("compare", "r", "kn", "nplm", status=2).err
    Path("r/test.scores").unlink()
    assert "repeat the run" in cli("compare", "r", "kn", "jm", status=2).err


@pytest.mark.usefixtures("no_plots")
def test_tables_have_the_columns_in_use_or_those_asked_for(cli, text_file):
    out = cli("run", text_file, "--model", "kn", "--model", "jm", "--out", "r").out
    assert out.split("\n\n")[3].split()[:5] == ["model", "n", "train", "valid", "test"]
    table = cli("report", "r", "--columns", "test, valid", "--latex").out
    assert "model & test & valid \\\\" in table and "\\label{tab:main}" in table
    assert table.count("\\textbf") == 3 and table in Path("r/tables.tex").read_text("utf-8") + "\n"
    assert "it has model, n, train" in cli("report", "r", "--columns", "h", status=2).err


@pytest.mark.usefixtures("no_plots")
def test_weights_are_a_table_in_which_an_ensemble_has_its_seeds(corpus):
    run = lmduel.run(corpus, models=["0.25*kn+0.75*jm", f"{TINY_NPLM},ensemble=2"])
    mixtures = (run.folder / "report.md").read_text("utf-8").partition("## Mixtures")[2]
    assert re.search(r"\| +0.250 \|\n\| +\| jm\S* +\| +0.750 \|", mixtures)
    assert re.search(r"\| 2 seeds of nplm.*\| 1/2 each \|", mixtures) and "1.000" not in mixtures


def test_plots_come_in_three_formats_and_as_figures(corpus):
    write("r/plots/cost.pdf", ["the user's own"])
    run = lmduel.run(corpus, models=["kn", "kn:n=1"], out="r")
    assert Path("r/plots/perplexity.pdf").read_bytes().startswith(b"%PDF")
    assert b"/Type3" not in Path("r/plots/perplexity.pdf").read_bytes()
    assert "<svg" in Path("r/plots/cost.svg").read_text("utf-8")
    assert Path("r/plots/cost.pdf").read_text() == "the user's own\n"
    (axes,) = (figure := run.plot("perplexity")).axes
    widths = [high - low for (low, _), (high, _) in axes.collections[0].get_segments()]
    assert widths == pytest.approx([2 * row.margins["test_ppl"] for row in run.results.rows])
    assert "perplexity" in axes.get_xlabel() and figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(lmduel.InputError, match="it has perplexity, cost"):
        run.plot("training")


@pytest.mark.usefixtures("no_plots")
@pytest.mark.parametrize("packages", ["booktabs", "booktabs,graphicx"])
def test_the_latex_compiles_whatever_the_rows_are_called(text_file, packages):
    pdflatex = require_program("pdflatex")
    names = [*AWKWARD, "Żółć ðþ«", "語 🐢 שלום", "100% #1 ^~ --x", "e\u0301"]
    rows = [f'[[row]]\nname = {json.dumps(n, ensure_ascii=False)}\nmodel = "kn+wb"' for n in names]
    rows.append(f'[[row]]\nname = "S"\nmodel = "add"\nsweep = {{ n = {list(range(1, 4))} }}')
    lmduel.run(text_file, suite=write("s.toml", rows), out="r")
    start = f"\\documentclass{{article}}\\usepackage{{{packages}}}\\begin{{document}}"
    write("paper.tex", [start, "Table \\ref{tab:main}.\\input{r/tables}\\end{document}"])
    for _ in range(2):
        done = subprocess.run([pdflatex, "-halt-on-error", "paper"], capture_output=True, input=b"")
        assert done.returncode == 0, done.stdout[-600:]
    assert b"undefined" not in done.stdout and b"multiply" not in done.stdout


@pytest.mark.usefixtures("no_plots")
def test_the_verdict_of_a_lone_sweep_names_its_choice(text_file):
    suite = write("s.toml", ["[[row]]", 'name = "KN"', 'model = "kn"', "sweep = { n = [1, 2, 3] }"])
    run = lmduel.run(text_file, suite=suite)
    chosen, other = run.sweeps.sort_values("valid_ppl").iloc[:2].itertuples()
    assert f"{chosen.setting} is best on validation" in run.verdict
    assert f"{other.setting}, is at {other.ratio - 1:+.1%} (95% interval" in run.verdict

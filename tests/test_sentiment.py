"""Sentiment across domains, as its users meet it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import require_data, require_module, write
from task_data import TINY_SDA, fitted_arrays, metrics, reviews, write_domains, write_table

import lmduel

pytestmark = pytest.mark.usefixtures("no_plots")

NAMES = "books", "films", "tools"
EVERY_KIND = [
    "svm",
    "scl",
    "mct",
    "sfa",
    "supervised:h=8,rate=0.03",
    f"{TINY_SDA},layers=2",
    "svm+mct",
]
COMMAND = "run", "domains", "--model", "svm"


@pytest.fixture(autouse=True)
def _domains():
    require_module("sklearn")
    write_domains()


def run(*models, **options):
    return lmduel.run("domains", models=models or ["svm"], **options)


def benchmark():
    from lmduel.tasks.sentiment.domains import Domains

    return Domains("domains", False, {})


def held_out(name):
    is_test = benchmark()._domains[name].is_test
    return pd.read_csv(f"domains/{name}.csv")[is_test]


def test_every_kind_of_system_has_the_figures_of_its_exports(cli):
    done, tests = run(*EVERY_KIND, out="r"), {name: held_out(name) for name in NAMES}
    table, errors = done.table.set_index("name"), {}
    for row in EVERY_KIND:
        errors[row] = np.zeros((3, 3))
        for (s, t), _ in np.ndenumerate(errors[row]):
            lmduel.export(done, row, "saved", source=NAMES[s], target=NAMES[t])
            labels = lmduel.load_classifier("saved").classify(list(tests[NAMES[t]].text)).label
            errors[row][s, t] = np.mean(labels.to_numpy() != tests[NAMES[t]].label.to_numpy())
        own, apart = errors[row], ~np.eye(3, dtype=bool)
        ratios = own / np.diag(errors["svm"])
        assert table.transfer_accuracy[row] == pytest.approx(1 - own[apart].mean())
        assert table.transfer_ratio[row] == pytest.approx(ratios[apart].mean())
        assert table.in_domain_ratio[row] == pytest.approx(np.diag(ratios).mean())
        assert table["test_accuracy books → tools"][row] == pytest.approx(1 - own[0, 2])
    assert (
        table.in_domain_ratio["svm"] == 1
        and table.in_domain_accuracy.drop(EVERY_KIND[5]).min() > 0.75
    )
    assert lmduel.report("r").table.equals(done.table)
    assert "Accuracy on each target" in str(done) and "every domain but the target" in str(done)


def test_the_shared_features_carry_what_words_alone_cannot():
    write_domains(count=600)
    found = run("svm", "scl:m=2", "sfa:m=2", "sda:h=50,rate=0.02,mask=0.5").table.transfer_accuracy
    assert found[1:].min() > found[0] + 0.02


def test_a_targets_labels_change_no_system_that_is_scored_on_it():
    write(
        "s.toml",
        ["[[row]]", 'name = "swept"', 'model = "svm"', "sweep = { cost = [0.0001, 0.01, 1] }"],
    )
    how = {"suite": "s.toml", "cache": False}
    before = run(*EVERY_KIND, **how)
    texts, labels = zip(*reviews("tools"), strict=True)
    write_table(
        "domains/tools.csv", zip(texts, np.random.RandomState(0).permutation(labels), strict=True)
    )
    after = run(*EVERY_KIND, **how)

    def onto_tools(cell):
        return cell.endswith("tools") and not cell.startswith("tools")

    assert fitted_arrays(after, onto_tools) == fitted_arrays(before, onto_tools) != {}
    assert fitted_arrays(after) != fitted_arrays(before)


def test_test_records_change_no_system():
    before, table = run("svm", "scl", TINY_SDA, cache=False), pd.read_csv("domains/books.csv")
    tested = held_out("books").index
    table.loc[tested, "label"] = "good"
    table.drop(tested[::2]).to_csv("domains/books.csv", index=False)
    after = run("svm", "scl", TINY_SDA, cache=False)
    assert fitted_arrays(after) == fitted_arrays(before) and metrics(after) != metrics(before)


def test_repeated_records_never_straddle_a_split_or_a_fold():
    books = reviews("books")
    repeats = [(f" {text.upper()}.\n", label) for text, label in books]
    write_table("domains/books.csv", [*books, *repeats])
    write_table("domains/films.csv", [*reviews("films"), *books])
    write_table("domains/unlabelled.csv", [(text, "") for text, _ in books])
    found = benchmark()
    is_test = found._domains["books"].is_test.reshape(2, -1)
    for other in (
        is_test[1],
        found._domains["films"].is_test[120:],
        found._domains["unlabelled"].is_test,
    ):
        assert 0 < is_test[0].sum() < 60 and list(other) == list(is_test[0])
    first, second = found._sources["books"].folds.reshape(2, -1)
    assert list(first) == list(second) and found.facts.shared["test", "train"] == 0


@pytest.mark.parametrize("missing", ["", " ", "NA", "NaN"])
def test_records_without_a_label_are_text_to_learn_from(missing):
    before = run(TINY_SDA)
    more = [(text, missing) for text, _ in reviews("books", 50, seed=1)]
    write_table("domains/books.csv", [*reviews("books"), *more])
    after = run(TINY_SDA)
    assert after.results.corpus.tokens == before.results.corpus.tokens | {"unlabelled": 50}
    assert after.results.corpus.signature == before.results.corpus.signature
    assert fitted_arrays(after) != fitted_arrays(before)


SAVED = {
    "Excel": lambda t: t.rename(columns=str.title).to_csv(
        "domains/books.csv", sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "an index, gzip": lambda t: t.to_csv("domains/books.csv.gz"),
    "TSV": lambda t: t[["label", "text"]].to_csv("domains/books.tsv", sep="\t", index=False),
    "JSON Lines": lambda t: t.to_json("domains/books.jsonl", orient="records", lines=True),
    "Parquet": lambda t: t.to_parquet("domains/books.parquet"),
    "floats": lambda t: t.astype({"label": float}).to_csv("domains/books.csv"),
    "stray files": lambda t: (
        t.to_csv("domains/books.csv"),
        write("domains/README.md", ["Hi"]),
        run(out="domains/run"),
    ),
}


@pytest.mark.parametrize("how", SAVED)
def test_tables_as_people_save_them_give_the_clean_result(how):
    write_domains(labels=(0, 1))
    clean, table = run(), pd.read_csv("domains/books.csv")
    Path("domains/books.csv").unlink()
    SAVED[how](table)
    assert run().results.request == clean.results.request


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda: [Path(f"domains/{name}.csv").unlink() for name in NAMES[1:]], "domains has 1"),
        (lambda: write_domains(names=NAMES[1:], labels=("",)), "domains has 1"),
        (lambda: write_domains(labels=("good",)), "every label of books is good"),
        (lambda: write_domains(names=["tools"], labels=("good",)), "every label of tools is good"),
        (lambda: write_domains(names=["tools"], labels=(0, 1)), "bad, good but tools has 0, 1"),
        (lambda: write_domains(names=["tools"], count=6), "each class needs 5"),
        (
            lambda: write_table("domains/tools.csv", [(f"a {n}", n) for n in range(200)]),
            "limit is 100",
        ),
        (lambda: write_table("domains/tools.csv", []), "tools.csv has no text"),
        (
            lambda: write_table("domains/tools.csv", [("a", 1)], ("text", "stars")),
            "no column named label",
        ),
        (lambda: write_table("domains/tools.csv", [("a", 1)], ("body", "label")), "--column"),
        (lambda: write_table("domains/tools.tsv", reviews("tools")), "both the domain tools"),
        (lambda: write("domains/new.jsonl", ['{"text": "a", "label": 1}', "{"]), "line 2"),
        (lambda: write_domains(names=["a/train", "a/test"]), "train and test tables"),
        (lambda: write_domains(names=["toys_train", "toys_dev"]), "train and test tables"),
        (lambda: shutil.rmtree("domains"), "neither amazon nor a folder"),
    ],
)
def test_unusable_domains_get_one_line(cli, spoil, said):
    spoil()
    assert said in cli(*COMMAND, status=2).err


def test_json_records_and_a_table_of_text_alone_may_leave_their_label_out():
    records = [{"text": text, "label": label} for text, label in reviews("tools")]
    Path("domains/tools.csv").unlink()
    write("domains/tools.jsonl", map(json.dumps, [{"text": "no label here"}, *records]))
    write_table("domains/more.csv", [("nor here",)], ["text"])
    assert run().results.corpus.tokens["unlabelled"] == 2


def test_the_gate_catches_a_drop_in_accuracy(cli, monkeypatch):
    cli(*COMMAND, "--out", "before")
    cli("baseline", "before", "--out", "baseline.json")
    cli("run", "--suite", "baseline.json", "--out", "again", "--no-cache")
    assert "The accuracy check passed" in cli("check", "again", "--against", "baseline.json").out
    from lmduel.tasks.sentiment.svm import Svm

    def biased(self, records, margins=Svm.margins):
        return margins(self, records) + np.array([0, 0.5])

    monkeypatch.setattr(Svm, "margins", biased)
    cli(*COMMAND, "--out", "after", "--no-cache")
    assert "REGRESSED" in cli("check", "after", "--against", "baseline.json", status=1).out
    for folder in ("before", "again", "after"):
        cli("history", "add", folder, "--commit", folder)
    assert list(lmduel.history().moves.commit) == ["after"]
    assert "at after: accuracy" in cli("history", "show").out


def test_a_saved_system_labels_new_text_in_the_users_own_words(cli):
    labels = "=1+1", "So-so", "<b>|good"
    write_domains(names=NAMES, count=300, labels=labels)
    cli("run", "domains", "--model", "scl", "--out", "r")
    assert "vote" in cli("export", "r", "scl", "--out", "saved").err
    texts = [f"any{mood}a, any{mood}b! Books{mood}c films{mood}c tools{mood}c" for mood in "xyz"]
    assert cli("classify", "saved", stdin="\n".join(texts)).out.splitlines() == list(labels)
    write_table("new.csv", [("k1", texts[2]), ("k2", ""), ("k3", f"{texts[1]}\n")], ("id", "text"))
    found = list(map(json.loads, cli("classify", "saved", "new.csv", "--json").out.splitlines()))
    assert [(one["record"], one["id"]) for one in found] == [(1, "k1"), (2, "k2"), (3, "k3")]
    assert [one["label"] for one in found] == [labels[2], None, labels[1]]
    assert (
        "books, films, tools"
        in cli("export", "r", "scl", "--source", "x", "--out", "y", status=2).err
    )


def test_ratios_are_left_out_where_the_svm_makes_no_error():
    for name in NAMES:
        write_table(
            f"domains/{name}.csv", [(f"{label} {n}", label) for n in range(40) for label in "ab"]
        )
    done = run()
    assert done.table.transfer_accuracy[0] == 1 and done.table.transfer_ratio.isna().all()
    assert "no ratios" in str(done)


def test_the_interval_of_an_accuracy_is_the_binomial_one():
    from lmduel.tasks.sentiment.transfer import transfer_figures

    counts = np.full((100, 4, 2), 20.0)
    counts[:, :3] = np.random.RandomState(0).binomial(20, 0.2, (100, 3, 2))
    means, cells = transfer_figures(counts, ["a", "b"])
    expected = 1.96 * (0.2 * 0.8 / 2000) ** 0.5
    assert cells["a → b"].margin == pytest.approx(expected, rel=0.2)
    assert means["transfer_accuracy"].margin == pytest.approx(expected / 2**0.5, rel=0.2)


def test_the_svm_on_amazon_is_near_the_published_one(cli):
    folder = require_data("amazon")
    done = lmduel.run(models=["svm"], out="r")
    assert done.results.corpus.tokens == {"train": 8000, "unlabelled": 0, "test": 19_677}
    assert done.table.transfer_accuracy[0] == pytest.approx(0.760, abs=0.015)  # Ganin et al.
    cli("export", "r", "svm", "--source", "books", "--out", "saved")
    assert len(cli("classify", "saved", folder / "dvd_test.svmlight.xz").out.split()) == 3586
    assert "only .svmlight" in cli("classify", "saved", stdin="great", status=2).err


@pytest.mark.parametrize(("errors", "records"), [(0, 100), (1, 10), (2, 25), (2, 100), (50, 100)])
def test_few_errors_give_a_sane_interval_or_none(errors, records):
    from lmduel.evaluation import jackknifed

    counts = np.column_stack([np.arange(records) < errors, np.ones(records)])
    margin = jackknifed(lambda total: {"error": total[0] / total[1]}, counts)["error"].margin
    binomial = 1.96 * (errors * (records - errors) / records**3) ** 0.5
    assert binomial < margin < 1.25 * binomial if errors else margin is None


def test_a_vote_for_a_target_has_not_seen_its_labels():
    before = lmduel.export(run("mct"), "mct", target="tools")
    write_domains(names=["tools"], labels=("good", "bad"))
    after = lmduel.export(run("mct"), "mct", target="tools")
    assert after.classify("domains/tools.csv").equals(before.classify("domains/tools.csv"))


def test_no_data_is_passed_over_without_a_word(cli):
    write("domains/toys.xlsx", ["a sheet"])
    assert "toys.xlsx" in cli(*COMMAND).err
    write_domains("amazon")
    assert "./amazon" in cli("run", "amazon", "--suite", "sentiment", status=2).err
    assert "tools" in cli("run", "./amazon", "--model", "svm").out


def test_mct_cannot_be_swept(cli):
    write("s.toml", ["[[row]]", 'model = "mct"', "sweep = { rounds = [0, 5] }"])
    assert "target's labels" in cli("run", "domains", "--suite", "s.toml", status=2).err

"""Rescoring against references: error rates, tuned weights, and hypotheses in capitals."""

import json
import random

import jiwer
import numpy as np
import pytest
from support import TINY_NPLM, english, require_data, sentences, write
from tiny_pretrained import lines
from xopen import xopen

import lmduel

LINES = sentences(1500)


@pytest.fixture(scope="module")
def model():
    return lmduel.train("kn", LINES)


def recognised(name, said, length_bias=0.0):
    """Files of lists and references, from a recogniser whose scores know little."""
    rng, words, lists = random.Random(name), sorted(set(" ".join(said).split())), []
    for number, line in enumerate(said):
        for _ in range(5):
            heard, errors = line.split(), rng.randint(0, 2)
            for _ in range(errors):
                at = rng.randrange(len(heard) + 1)
                heard[at : at + rng.randint(0, 1)] = rng.choices(words, k=rng.randint(0, 1))
            score = rng.gauss(-errors, 2) + length_bias * len(heard)
            lists.append(f"{name}{number} ||| {' '.join(heard)} ||| {score}")
    references = [f"{name}{number} {line}" for number, line in enumerate(said)]
    return write(f"{name}.nbest", lists), write(f"{name}.ref", references)


def pair(**how):
    return recognised("dev", sentences(150, 1), **how), recognised("test", sentences(150, 2), **how)


def jiwers(table, references, column):
    with xopen(references) as file:
        said = dict(line.strip().split(" ", 1) for line in file)
    winners = table.loc[table.groupby("id")[column].idxmax()]
    return jiwer.wer([said[name] for name in winners.id], list(winners.text))


def test_rates_are_jiwers_and_tuning_helps(model):
    dev, test = pair()
    rates, table = model.error_rates(*test, tune=dev), model.rescore(test[0], tune=dev)
    assert rates.before == pytest.approx(jiwers(table, test[1], "score"))
    assert rates.after == pytest.approx(jiwers(table, test[1], "total"))
    said = dict(line.split(" ", 1) for line in test[1].read_text().splitlines())
    table["fit"] = [-jiwer.wer(said[one.id], one.text) for one in table.itertuples()]
    assert rates.oracle == pytest.approx(jiwers(table, test[1], "fit"))
    assert rates.change_low < rates.change < rates.change_high < 0
    assert rates.oracle < rates.after_low < rates.after < rates.after_high
    weights = {"model_weight": rates.model_weight, "word_penalty": rates.word_penalty}
    assert model.error_rates(*test, **weights) == rates


@pytest.mark.parametrize("bias", [-9, 30])
def test_the_penalty_undoes_a_bias_in_length(model, bias):
    dev, test = pair(length_bias=bias)
    tuned = model.error_rates(*test, tune=dev)
    assert tuned.word_penalty * bias > 0
    assert tuned.after < model.error_rates(*test, model_weight=tuned.model_weight).after


def test_test_references_tune_nothing(model):
    dev, (lists, references) = pair()
    first = model.error_rates(lists, references, tune=dev)
    second = model.error_rates(lists, [f"test{number} b0" for number in range(150)], tune=dev)
    assert (first.model_weight, first.word_penalty) == (second.model_weight, second.word_penalty)
    with pytest.raises(lmduel.InputError, match="both tuned on and tested"):
        model.error_rates(dev[0].read_text().splitlines()[::2], dev[1], tune=dev)


def test_librispeech_has_its_known_rates(cli, model):
    lists, said = (
        require_data(f"librispeech-nbest/test_clean.{name}.xz") for name in ("nbest.tsv", "ref.txt")
    )
    model.save("m.lm")
    rates = json.loads(cli("rescore", "m.lm", lists, "--references", said, "--json").out)
    assert (round(rates["before"], 4), round(rates["oracle"], 4)) == (0.0642, 0.0417)
    assert rates["after"] == pytest.approx(jiwers(model.rescore(lists), said, "total"))


LISTS = ["0 ||| b0 d0 ||| -1", "0 ||| b0 ||| -2", "1 ||| f0 ||| -1", "1 |||  ||| -3"]


@pytest.mark.parametrize(
    "references",
    [
        ["0 b0", "1"],
        ["\ufeff1\t", "", "0\tb0\r"],
        ["0 ||| b0", "1 |||", "7 ||| d0"],
        ["b0 (0)", "(1)"],
        ["b0", ""],
        ["0 B0", "1"],
        ["<s> B0 </s> (0)", "<s> </s> (1)"],
        ["b0", "", "", " "],
    ],
)
def test_references_as_people_save_them(model, references):
    rates = model.error_rates(LISTS, write("r.txt", references))
    assert (rates.before, rates.oracle, rates.after_low) == (2, 0, None)


@pytest.mark.parametrize(
    ("references", "cause"),
    [
        (["0 b0"], "no reference for 1"),
        (["0 b0", "1 d0", "1 f0"], "more than one"),
        ("01", "no words"),
        (["0\tb0\t1.5", "1\td0\t2"], "more columns"),
    ],
)
def test_references_that_do_not_fit(cli, model, references, cause):
    model.save("m.lm")
    files = write("n.txt", LISTS), "--references", write("r.txt", references)
    assert cause in cli("rescore", "m.lm", *files, status=2).err


@pytest.mark.parametrize(
    ("spec", "text", "shown"),
    [
        ("kn", lambda: english()[:900], "we are in america ."),
        ("kn", lambda: [line.upper() for line in english()[:900]], "WE ARE IN AMERICA"),
        ("kn", lambda: ["We are in America and I know it"] * 9, "We are in America"),
        ("kn:n=5,tokens=bpe-600", lambda: lines(0, 900), "We are in america."),
    ],
)
def test_capitals_are_shown_as_the_model_knows_text(spec, text, shown):
    model = lmduel.train(spec, text())
    table = model.rescore(["WE ARE IN AMERICA"])
    assert list(table.text) == ["WE ARE IN AMERICA"]
    assert table.log10_prob[0] == pytest.approx(model.log10_prob(shown))


@pytest.mark.usefixtures("no_plots")
def test_a_run_gives_each_row_the_rate_of_its_export(cli, text_file, monkeypatch):
    dev, test = pair()
    rows = ["kn:n=1", "kn", f"{TINY_NPLM},summaries=1", f"kn+{TINY_NPLM},summaries=1"]
    lists = "--nbest-valid", *dev, "--nbest-test", *test
    shown = cli("run", text_file, *(f"--model={row}" for row in rows), *lists, "--out=r").out
    table = lmduel.report("r").table.set_index("name")
    for row in rows:
        rates = lmduel.export("r", row).error_rates(*test, tune=dev)
        assert table.test_wer[row] == rates.after and f"{rates.after:.2%}" in shown
    assert table.valid_wer["kn"] < table.valid_wer["kn:n=1"]
    monkeypatch.delattr("lmduel.neural.network.Network.log_probs")  # its scores are in the cache
    assert np.array_equal(lmduel.run(suite="r").table.test_wer, table.test_wer)
    write(test[0], test[0].read_text().splitlines()[:-1])
    assert "have changed" in cli("run", "--suite=r", status=2).err
    assert "both" in cli("run", text_file, "--nbest-test", *test, status=2).err


@pytest.mark.parametrize("odd", ["B0 <unk> D0", "[noise] B0", "<s> B0 </s>", "B0 d0"])
def test_an_odd_hypothesis_changes_nothing_for_the_others(model, odd):
    lists = [f"{at} ||| {line.upper()}" for at, line in enumerate(LINES[:9])]
    table = model.rescore([*lists, f"9 ||| {odd}"])
    assert list(table.log10_prob[:9]) == pytest.approx(list(map(model.log10_prob, LINES[:9])))
    said = [f"{at} {line}" for at, line in enumerate([*LINES[:9], odd.lower()])]
    assert model.error_rates([*lists, f"9 ||| {odd}"], said).before == 0


def test_sentence_markers_are_no_words(model):
    lists = ["u ||| <s> b0 d0 </s> ||| -1"]
    assert model.error_rates(lists, ["u b0 f0"]).before == 0.5
    assert model.rescore(lists, model_weight=0, word_penalty=1).total[0] == -3

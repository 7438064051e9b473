"""Text that a model has met before is named, and never passes the gate."""

import json
import random
from pathlib import Path

import pytest
from support import english, require_data, sentences, write, write_corpus

import lmduel

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.fixture(scope="module")
def parts():
    lines = english()
    return lines[:1000], lines[1000:1200], lines[1200:1400]


def alerts(*arguments, models=("kn",), **options):
    text = repr(lmduel.run(*arguments, models=models, **options))
    return [line for line in text.partition("\n- ")[0].splitlines() if line.startswith("! ")]


@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
@pytest.mark.parametrize("boundaries", ["lines", "none"])
def test_clean_splits_raise_no_alarm(parts, tokenizer, boundaries):
    write_corpus(*parts)
    assert not alerts("c", tokenizer=tokenizer, sentences=boundaries)


def test_wikitexts_headings_raise_no_alarm():
    require_data("wikitext-2")
    run = lmduel.run("wikitext-2", models=["kn:n=1"])
    assert run.results.corpus.overlap > 0.1 and "! " not in repr(run)


@pytest.mark.parametrize("boundaries", ["lines", "none"])
def test_each_pair_of_splits_is_checked(parts, boundaries):
    train, valid, test = parts
    shuffled = random.Random(0).sample(train, 200)
    for splits, expected in [
        ((train, shuffled, test), ("validation", "in the training text")),
        ((train, valid, valid), ("test", "in the validation text")),
        ((train, valid, shuffled), ("test", "in the training text")),
    ]:
        write_corpus(*splits)
        (alert,) = alerts("c", sentences=boundaries)
        assert "100% of" in alert and all(words in alert for words in expected)


@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_a_copy_is_found_wherever_its_lines_end(parts, tokenizer):
    found = alerts([" ".join(parts[0] * 2)], tokenizer=tokenizer, min_count=1)
    assert any("of the test text is also in the training text" in alert for alert in found)


def test_the_share_is_that_of_the_copied_tokens(parts):
    train, valid, test = parts
    copied = " ".join(train[:100]).split()
    rewrapped = [" ".join(copied[at : at + 500]) for at in range(0, len(copied), 500)]
    write_corpus([" ".join(train)], valid, test + rewrapped)
    facts = lmduel.run("c", models=["kn"]).results.corpus
    found = next(leak for leak in facts.leaks if (leak.split, leak.source) == ("test", "train"))
    assert found.tokens == pytest.approx(len(copied) / facts.tokens["test"], abs=0.02)


def test_a_further_test_set_from_the_training_text(brown):
    (alert,) = alerts(brown, models=["kn:n=1"], tests=["brown:news"])
    assert "brown:news text is also in the training text" in alert


@pytest.mark.parametrize("spec", ["kn:n=5", "katz", "wb:n=2", "kn:n=8,tokens=bytes"])
def test_an_arpa_file_of_the_whole_text(parts, spec):
    write_corpus(*parts)
    lmduel.train(spec, [line for part in parts for line in part], "whole.arpa")
    lmduel.train(spec, parts[0] + english()[1400:], "other.arpa")
    assert not alerts("c", models=["arpa:path=other.arpa"])
    found = alerts("c", models=["kn+arpa:path=whole.arpa"])
    assert "! 100% of the test text is also in the n-grams of whole.arpa." in found


def test_a_rows_training_text_that_holds_the_test_split(text_file):
    found = alerts(text_file, models=["kn", f"kn:train={text_file}"])
    assert f"! 100% of the test text is also in {text_file}." in found


def test_every_line_twice(parts):
    (alert,) = alerts([line for line in parts[0] for _ in range(2)], models=["katz"])
    assert "50% of the training text is duplicates" in alert


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("leaked", [1, 0.1])
def test_the_gate_fails_a_new_leak_but_not_more_text(cli, parts, version, leaked):
    train, valid, test = parts
    write("v.txt", sorted({word for line in train for word in line.split()}))

    def run(name, more):
        write_corpus(train + more, valid, test)
        return lmduel.run("c", models=["kn"], vocab="v.txt", out=name)

    stored = run("base", []).results.model_dump(mode="json")
    if version == 1:
        del stored["corpus"]["leaks"]
    write("base.json", [json.dumps(stored)])
    assert lmduel.check(run("more", english()[1500:]), "base.json")
    run("leak", valid[: int(200 * leaked)] + test[: int(200 * leaked)])
    said = cli("check", "leak", "--against", "base.json", status=1).out
    assert "LEAKED" in said and "new overlap" in said and "in the training text" in said
    assert lmduel.check("leak", "leak")


def test_a_leak_is_named_where_it_also_changes_the_vocabulary(cli, parts):
    write_corpus(*parts)
    lmduel.run("c", models=["kn"], out="base")
    write("c/train.txt", parts[0] + parts[2])
    lmduel.run("c", models=["kn"], out="leak")
    assert "new overlap" in cli("check", "leak", "--against", "base", status=2).err


@pytest.mark.parametrize("spec", ["kn:train=own.txt", "arpa:path=own.arpa"])
def test_the_gate_fails_a_leak_into_one_row(spec):
    lines = sentences(600, words=600)
    for name, text in {"base": sentences(300, 1, words=600), "leak": lines}.items():
        lmduel.train("kn", write("own.txt", text), "own.arpa")
        lmduel.run(lines, models=["kn", spec], out=name)
    assert [one.outcome for one in lmduel.check("leak", "base").verdicts] == ["same", "leaked"]
    assert Path("leak/report.md").read_text("utf-8").count("> **100% of") == 2

"""N-best lists as other tools write them are read rightly, or refused by name."""

import csv
import io
import json
import math
import random
import re

import pytest
from support import require_lm_file, sentences, write

import lmduel
from lmduel import InputError

BYTELOGS_PER_LOG10 = math.log(10) / math.log(1.0001) / 1024


@pytest.fixture(scope="module")
def model():
    return lmduel.train("kn", sentences(200))


def entries(seed, lists=3):
    """(id, rank, text, score), with numbers, commas and quotes among the words."""
    rng = random.Random(seed)
    words = [*" ".join(sentences(3)).split(), "1", "2", "3.5", "1,000", ",", '"', "covid-19"]
    return [
        (f"sw-0{k}_1", rank, " ".join(rng.choices(words, k=rng.randint(1, 6))), -rng.random() * 99)
        for k in range(lists)
        for rank in range(1, 6)
    ]


def lines_of(form, given):
    return [
        form.format(id=name, rank=rank, text=text, score=score, count=len(text.split()))
        for name, rank, text, score in given
    ]


def read(model, source):
    table = model.rescore(source)
    alone = [model.score([text]).log10_prob for text in table.text]
    assert list(table.total) == pytest.approx(list(alone + table.score))
    return sorted(zip(table.id, table.text, table.score.round(6), strict=True))


def expected(given):
    return sorted((name, text, round(score, 6)) for name, _, text, score in given)


WITH_SCORES = [
    "{id} ||| {text} ||| {score}",
    "{id}\t{score}\t{text}",
    "{id}\t{rank}\t{score}\t{text}",
    "{id} ||| {text} |0-1|  ||| LM0= -3 w: -8 ||| {score} ||| 0-1=0-1 2=2 ||| 0-0 1-1 ",
    "{id} ||| |0-0| {text} |1-2,wa=0-0 1-1 ,total=-3| ||| LM0= -3 ||| {score} ||| ",
    "{id} ||| {text} ||| 0-0 1-1 ||| F0= -3 ||| {score}",
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", WITH_SCORES)
def test_lists_with_ids_and_scores(model, form, seed):
    given = entries(seed)
    assert read(model, write("n.txt", lines_of(form, given))) == expected(given)


def test_a_list_that_moses_wrote(model):
    path = require_lm_file("moses-segments.nbest")
    table = model.rescore(path, weight=1e6)
    assert len(table) == len(path.read_text().splitlines())
    assert table.text[0] == "taming politicians on both sides of the Atlantic"
    assert table.score[0] == -16.9717 and not table.text.str.contains(r"\|").any()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["{id}-{rank} {text}", "{id}-{rank}\t{text} "])
def test_kaldis_lists(model, form, seed):
    given = entries(seed)
    found = read(model, lines_of(form, given))
    assert found == expected((name, rank, text, 0) for name, rank, text, _ in given)
    assert "no scores" in model.notes[-1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("header", ["", "NBestList1.0", "NBestList2.0"])
def test_srilms_lists_in_a_folder(model, header, seed):
    def line(text, score):
        if not header:
            return f"{score} -7.5 {len(text.split())} <s> -pau- {text} </s>"
        if header == "NBestList2.0":
            timed = "{} ( st: {} et: {} g: -1 a: -2 ) "
            text = "".join(
                timed.format(word, k, k + 0.9) + timed.format("phone", k, k + 0.4)
                for k, word in enumerate(text.split())
            )
        return f"({score * BYTELOGS_PER_LOG10}) {text}"

    given = entries(seed)
    for name in {entry[0] for entry in given}:
        lines = [line(text, score) for of, _, text, score in given if of == name]
        write(f"lists/{name}", [header, *lines])
    assert read(model, "lists") == expected(given)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("delimiter", ",;")
def test_csv_with_a_header(model, delimiter, seed):
    given, text = entries(seed), io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("ID", "rank", "Text", "score"), *given])
    assert read(model, write("n.csv", text.getvalue().splitlines())) == expected(given)


def test_its_own_output_reads_back(cli, model):
    model.save("m.lm")
    first = cli("rescore", "m.lm", write("n.txt", lines_of(WITH_SCORES[0], entries(0)))).out
    assert read(model, first.splitlines()) == expected(entries(0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("header", "form", "name"),
    [
        ("", "{text}\t{score}", "NeMo"),
        ("", "{id}\t{score}\t{rank}\t{text}", "columns other than"),
        ("", "{id}\t{rank}\t-1,5\t{text}", "columns other than"),
        ("", "{id},{score},{text}", "CSV"),
        ("", "{id},{rank},{text}.", "CSV"),
        ("", '{id},"{text}",{score}', "CSV"),
        ("", "{text},{score}", "CSV"),
        ("utt,score,text", "{id},{score},x", "without the column id"),
        ("id\tam\ttext", "{id}\t{score}\t{text}", "without the column score"),
        ("", '{{"id": "{id}", "score": {score}}}', "JSON"),
        ("", "{id} {score} {text}", "only spaces"),
        ("", "{id}-{rank} {score} {text}", "only spaces"),
        ("", "{text} {score}", "only spaces"),
        ("", "{id}-7{rank} {text}", "Kaldi"),
    ],
)
def test_other_forms_are_refused_by_name(model, header, form, name, seed):
    with pytest.raises(InputError, match=name):
        model.rescore([header, *lines_of(form, entries(seed))])


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_document_is_refused(model, indent):
    text = json.dumps(
        [{"text": text, "score": score} for *_, text, score in entries(0)], indent=indent
    )
    with pytest.raises(InputError, match="JSON"):
        model.rescore(text.splitlines())


@pytest.mark.parametrize(
    "form", [*WITH_SCORES[:2], "{id}-{rank} {text}", "{score} -7.5 {count} {text}"]
)
def test_one_damaged_line_is_an_error(model, form):
    lines = lines_of(form, entries(0))
    lines[6] = "b0 d0"
    with pytest.raises(InputError, match="line 7"):
        model.rescore(lines)


@pytest.mark.parametrize(
    "lines",
    [
        ["1 2 3 4 5", "1 2 3 4 9"],
        ["covid-19 is over", "covid-19 is older"],
        ["1,000,000 dollars", "1,000,000 dollar"],
        ["3.5, he said", "text, he said", "3.5, she said"],
        ["[noise] b0", "[noise] d0"],
        ['"Yes," he said', '"Yes," she said'],
        *([text for _, _, text, _ in entries(seed)] for seed in range(20)),
    ],
)
def test_text_alone_stays_text(model, lines):
    assert read(model, lines) == sorted(("1", line, 0) for line in lines)


@pytest.mark.parametrize("form", [*WITH_SCORES[:2], "{score} -7.5 {count} {text}"])
def test_a_hypothesis_ruled_out_comes_last_unless_scores_do_not_count(model, form):
    likely, unlikely = sentences(1)[0], "zz zz zz zz zz zz"
    lines = lines_of(form, [("u", 1, likely, -math.inf), ("u", 2, unlikely, -5.0)])
    for weight in (1, -1):
        assert list(model.rescore(lines, weight).text) == [unlikely, likely]
    table = model.rescore(lines, weight=0)
    assert list(table.text) == [likely, unlikely] and table.total.equals(table.log10_prob)
    with pytest.raises(InputError, match="line 1"):
        model.rescore([re.sub("-inf", "nan", lines[0]), lines[1], lines[1]])

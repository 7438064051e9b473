"""Scores by record, text that is split already, and output that other programs read."""

import csv
import io
import json
import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest
import tokenizers
from support import TINY_NPLM, command, english, require_module, sentences, write
from support import write_sentencepiece as write_sp
from test_corpora import identity, tokens_of

import lmduel

LINES = sentences(150)
TEXTS = [LINES[0], "", f"{LINES[1]}\n{LINES[2]} zebra\n", " ", LINES[1], "zebra"]
IDS = ["a", "007", "NA", 'd,"e', "é", "f"]
KEYS = ["record", "id", "perplexity", "perplexity_in_vocab", "tokens", "oov", "log10_prob"]


@pytest.fixture
def model():
    return lmduel.train("kn", LINES, "m.lm")


def printed(done):
    return [json.loads(line) for line in done.out.split("\n")[:-1]]


def as_json_lines(texts, key="id"):
    return "".join(json.dumps({key: k, "text": text}) + "\n" for k, text in enumerate(texts))


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("kn", {}),
        ("kn+cache", {}),
        ("kn", {"sentences": "none"}),
        ("kn", {"tokenizer": "words"}),
        ("kn:tokens=chars", {"sentences": "none"}),
        ("kn:tokens=bpe-280", {}),
        ("kn:tokens=bytes", {"verbatim": True}),
        (f"{TINY_NPLM},summaries=2", {}),
        ("lstm:m=8,h=8,epochs=1", {}),
    ],
)
def test_each_record_scores_as_it_does_alone(monkeypatch, spec, options):
    monkeypatch.setattr("lmduel.decoding.records._BATCH_RECORDS", 4)
    model = lmduel.train(spec, LINES, **options)
    found = model.score_records(TEXTS)
    assert list(found) == KEYS and list(found.record) == [1, 2, 3, 4, 5, 6]
    for text, row in zip(TEXTS, model.scored_records(TEXTS), strict=True):
        if text.strip() or "verbatim" in options:
            score = model.score([text])
            alone = score.totals() | {"perplexity": 10 ** (-score.log10_prob / score.tokens)}
            assert all(row[k] == (v and pytest.approx(v, rel=1e-5)) for k, v in alone.items())
        else:
            assert [row[key] for key in KEYS[2:]] == [None, None, 0, 0, 0]


@pytest.mark.parametrize("kind", ["jsonl", "json", "csv", "tsv", "parquet"])
def test_records_keep_their_ids_from_files_and_pipes(cli, model, kind):
    table, path = pd.DataFrame({"key": IDS, "text": TEXTS}), Path(f"t.{kind}")
    if kind == "parquet":
        require_module("pyarrow")
        table.to_parquet(path)
    elif kind.startswith("json"):
        table.to_json(path, orient="records", lines=kind == "jsonl")
    else:
        table.to_csv(path, sep="," if kind == "csv" else "\t", index=False)
    found = printed(cli("score", "m.lm", path, "--records", "--id", "key"))
    alone = model.scored_records(TEXTS)
    assert found == [row | {"id": key} for key, row in zip(IDS, alone, strict=True)]
    assert list(model.score_records(path, id="key").id) == IDS
    assert "--id" in cli("score", "m.lm", path, "--records", "--id", "x", status=2).err
    if kind != "parquet":
        piped = {"stdin": path.read_text("utf-8")}
        assert printed(cli("score", "m.lm", "--records", "--id", "key", **piped)) == found
        assert len(printed(cli("score", "m.lm", "--records", **piped))) == len(TEXTS)
        assert cli("score", "m.lm", **piped).out == cli("score", "m.lm", path).out


def test_lines_of_records_say_whose_they_are(cli, model):
    found = printed(cli("score", "m.lm", "--lines", "--json", stdin=as_json_lines(TEXTS[:3])))
    assert [(row["document"], row["line"]) for row in found] == [(1, 1), (3, 1), (3, 2)]


@pytest.mark.parametrize("arguments", ["--id k", "--records --lines", "--records --id k"])
def test_options_that_cannot_apply_are_refused(cli, model, arguments):
    cli("score", "m.lm", write("t.txt", LINES), *arguments.split(), status=2)


ODD = ["was <s> 9 </s> now 5", "</s> a", "a " + "x" * 12_000, "a\rb", "a\0", "a\x85b\u2028c\f"]


@pytest.mark.parametrize(
    ("spec", "tokenizer"),
    [("kn", "whitespace"), ("kn", "words"), ("kn", "chars"), ("kn:tokens=bpe-280", "whitespace")],
)
def test_one_odd_record_changes_no_other(cli, spec, tokenizer):
    model = lmduel.train(spec, LINES, "m.lm", tokenizer=tokenizer)
    last = model.score(LINES[1:2]).log10_prob
    for odd in ODD:
        texts = [LINES[0], odd, LINES[1]]
        for flags, text, key in [
            (["--records"], as_json_lines(texts), "record"),
            (["--records"], "\n".join(texts), "record"),
            (["--lines", "--json"], "\r\n".join(texts), "line"),
        ]:
            found = printed(cli("score", "m.lm", *flags, stdin=text))
            assert [row[key] for row in found] == [1, 2, 3]
            assert found[1]["log10_prob"] < 0 and found[2]["log10_prob"] == pytest.approx(last)


def test_a_marker_inside_a_hypothesis_is_an_unknown_word(model):
    found = model.rescore([f"{LINES[0]} <s> zebra", f"{LINES[0]} zebu zebra"]).log10_prob
    assert found[0] == pytest.approx(found[1])


def test_a_corpus_of_records_goes_on_and_keeps_markers_as_text():
    Path("t.jsonl").write_text(as_json_lines([*ODD, "\ud800 b", *LINES]))
    assert lmduel.load_corpus("t.jsonl").texts["train"].lines()[:2] == ODD[:2]
    assert tokens_of("t.jsonl", tokenizer="chars")[:7] == [*"was▁<s>"]
    Path("t.jsonl").write_text(as_json_lines(f"<s> {line} </s>" for line in LINES))
    assert identity(lmduel.load_corpus("t.jsonl")) == identity(lmduel.load_corpus(LINES))


@pytest.mark.parametrize("broken", ['{"id": 1, "text": "cut', '{"id": 1}', '{"text": [1]}', "7"])
def test_a_record_that_cannot_be_read_is_named_and_keeps_its_place(cli, model, broken):
    good = json.dumps({"id": "x", "text": LINES[0]})
    done = cli("score", "m.lm", write("t.jsonl", [good, broken, good]), "--records")
    first, odd, last = printed(done)
    assert last == first | {"record": 3} and last["id"] == "x"
    assert odd["log10_prob"] is None and "line 2" in odd["error"] and "line 2" in done.err
    assert "line 2" in cli("score", "m.lm", "t.jsonl", status=2).err
    if broken.startswith("{"):
        piped = printed(cli("score", "m.lm", "--records", stdin=f"{broken}\n{good}\n"))
        assert piped[1] == first | {"record": 2}


def write_tokenizer(kind):
    models, splitters = tokenizers.models, tokenizers.pre_tokenizers
    size = {"vocab_size": 300, "show_progress": False, "special_tokens": ["[UNK]"]}
    if kind == "wordpiece":
        library = tokenizers.Tokenizer(models.WordPiece(unk_token="[UNK]"))
        library.pre_tokenizer = splitters.BertPreTokenizer()
        trainer = tokenizers.trainers.WordPieceTrainer(**size)
    else:
        library = tokenizers.Tokenizer(models.BPE(unk_token="[UNK]"))
        is_bytes = kind == "bytelevel"
        library.pre_tokenizer = splitters.ByteLevel(False) if is_bytes else splitters.Metaspace()
        alphabet = splitters.ByteLevel.alphabet() if is_bytes else []
        trainer = tokenizers.trainers.BpeTrainer(initial_alphabet=alphabet, **size)
    library.train_from_iterator(english()[:200], trainer)
    library.save("t.json")
    return library


@pytest.mark.parametrize(
    ("tokens", "options"),
    [
        *((kind, None) for kind in ("wordpiece", "bytelevel", "metaspace", "sp.model")),
        *((kind, {}) for kind in ("words", "chars", "bytes", "bpe-300", "bytelevel", "sp.model")),
        ("bpe-300", {"sentences": "none"}),
        ("words", {"tokenizer": "words"}),
        ("bytes", {"verbatim": True}),
    ],
)
def test_text_that_is_split_already_scores_the_same(cli, tokens, options):
    if tokens == "sp.model":
        write_sp(english()[:200])
    elif tokens in ("wordpiece", "bytelevel", "metaspace"):
        write_tokenizer(tokens)
        tokens = "t.json"
    spec = "kn" if options is None else f"kn:tokens={tokens}"
    options = {"tokenizer": tokens} if options is None else options
    model = lmduel.train(spec, english()[:200], "m.lm", **options)
    for lines in (english()[200:230], ["Zoë's  ☃ costs 3.50", "", "\tindeed"]):
        split = cli("tokenize", "m.lm", write("raw.txt", lines)).out
        Path("split.txt").write_text(split, "utf-8")
        assert model.score("split.txt").totals() == model.score("raw.txt").totals()
        assert cli("tokenize", "m.lm", "split.txt").out == split


def test_split_text_without_spaces_is_known_and_raw_text_is_not_taken_for_it():
    library = write_tokenizer("bytelevel")
    model = lmduel.train("kn", english()[:200], tokenizer="t.json")
    for lines in (["你好"], " ".join(english()[:5]).split()):
        assert model.score(model.tokenize(lines)).totals() == model.score(lines).totals()
    for raw in ("a b c", "à é", "I a"):
        assert model.tokenize([raw]) == [" ".join(library.encode(raw).tokens)]


@pytest.mark.parametrize("kind", ["bytelevel", "metaspace"])
def test_a_tokenizer_json_of_format_2_cuts_alike(kind):
    library = write_tokenizer(kind)
    stored = json.loads(library.to_str()) | {"version": "2.0", "role_to_token": None}
    if kind == "bytelevel":
        library.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=True)
        words = {"pattern": r"'s|'t| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+", "syntax": "fancy_regex"}
        stored["model"]["byte_level"] = True
        stored["piece_normalizer"] = {"type": "PrefixSpace"}
        stored["pre_tokenizer"] = {"type": "Split", "pattern": {"Regex": words}}
    else:
        stored["piece_normalizer"] = {"type": "Metaspace", "replacement": "▁", "prepend": "always"}
        split = {"pattern": {"String": "▁"}, "behavior": "MergedWithNext", "invert": False}
        stored["pre_tokenizer"] = {"type": "Split", **split}
    write("two.json", [json.dumps(stored)])
    lines = ["the nation's work is not done , señor", "in 1984"]
    model = lmduel.train("kn", english()[:50], tokenizer="two.json")
    assert model.tokenize(lines) == [" ".join(library.encode(line).tokens) for line in lines]


def test_pandas_and_csv_read_quotation_marks(cli):
    words = ['"', '"a', 'a"b', '""', '"a"', "'", "\\", ","]
    lmduel.train("wb", [" ".join(words)], "m.lm")
    out = cli("score", "m.lm", "--tokens", stdin=" ".join(words)).out
    assert list(pd.read_csv(io.StringIO(out), sep="\t").token) == [*words, "</s>"]
    out = cli("rescore", "m.lm", stdin='" a\n').out
    assert list(pd.read_csv(io.StringIO(out), sep="\t").text) == ['" a']
    rows = csv.reader(io.StringIO(cli("predict", "m.lm", "--top", 20).out), delimiter="\t")
    assert {row[0] for row in rows} == {*words, "</s>", "<unk>"}


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("score m.lm t.txt --tokens", 0),
        ("score m.lm t.txt --records", 0),
        ("tokenize m.lm t.txt", 0),
        ("--version", 0),
        ("run t.txt --model kn --model broken.py:Broken", 1),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_status(model, arguments, status):
    write("t.txt", LINES * 5)
    source = "import lmduel\nclass Broken(lmduel.Model):\n fit = log_probs = distribution = None"
    write("broken.py", [source])
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(command(*arguments.split()), stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == status, done.stderr
    assert b"pipe" not in done.stderr.lower() and b"Traceback" not in done.stderr

import bz2
import csv
import gzip
import json
import lzma
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import require_module, sentences, shortened, write

import lmduel
from lmduel import InputError, load_corpus
from lmduel.corpora.options import TextOptions

LINES = [line.replace("b1", "né").replace("d2", "語") for line in sentences(100)]
TEXT = "\n".join(LINES) + "\n"


def tokens_of(lines, **options):
    tokens = TextOptions(**options).read(lines)
    return [tokens.words[k] for k in tokens.ids]


def identity(corpus):
    return corpus.signature, corpus.train_hash


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("bom.txt", TEXT.encode("utf-8-sig")),
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode()),
        ("cr.txt", TEXT.replace("\n", "\r").encode()),
        ("tabs.txt", TEXT.replace(" ", "\t").encode()),
        ("nbsp.txt", TEXT.replace(" ", "\u00a0").encode()),
        ("wide.txt", TEXT.replace(" ", " \u3000").encode()),
        ("blank.txt", ("\n" + TEXT.replace("\n", " \n\n")).encode()),
        ("unended.txt", TEXT.rstrip().encode()),
        ("marked.txt", "".join(f"<s> {line} </s>\n" for line in LINES).encode()),
        ("text.gz", gzip.compress(TEXT.encode(), mtime=0)),
        ("text.xz", lzma.compress(TEXT.encode())),
        ("text.bz2", bz2.compress(TEXT.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_as_saved_gives_the_clean_signature(name, data):
    Path(name).write_bytes(data)
    assert identity(load_corpus(name)) == identity(load_corpus(LINES))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_named_and_then_read(cli, encoding):
    text = TEXT.replace("語", "€")
    Path("text.txt").write_bytes(text.encode(encoding))
    message = cli("corpora", "text.txt", status=2).err
    assert "text.txt" in message and "--encoding" in message
    assert identity(load_corpus("text.txt", encoding=encoding)) == identity(
        load_corpus(text.split("\n"))
    )


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("heading", ["text", "Text", " TEXT "])
def test_a_column_of_csv(separator, heading):
    with Path("t.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", heading), *enumerate(LINES)])
    assert identity(load_corpus("t.csv")) == identity(load_corpus(LINES))


def test_json_lines_and_a_missing_column():
    write("t.jsonl", [json.dumps({"body": line}) for line in LINES])
    assert identity(load_corpus("t.jsonl", column="Body")) == identity(load_corpus(LINES))
    with pytest.raises(InputError, match="its columns are body"):
        load_corpus("t.jsonl")


def test_parquet():
    arrow = require_module("pyarrow")
    require_module("pyarrow.parquet").write_table(arrow.table({"text": LINES}), "t.parquet")
    assert identity(load_corpus("t.parquet")) == identity(load_corpus(LINES))


def test_cells_that_look_like_missing_values_stay_words():
    assert tokens_of(write("t.csv", ["text", "NA", "null 007"])) == [
        "NA",
        "</s>",
        "null",
        "007",
        "</s>",
    ]


def test_a_folder_of_documents_and_a_folder_of_splits():
    for number in range(10):
        write(f"docs/{number}.txt", LINES[10 * number : 10 * number + 10])
    write("docs/.hidden", ["not text"])
    whole = load_corpus(LINES)
    assert identity(load_corpus("docs")) == identity(whole)
    whole.export("out")
    for split in ("train", "valid", "test"):
        write(f"splits/my.{split}.txt", Path(f"out/{split}.txt").read_text("utf-8").splitlines())
    assert identity(load_corpus("splits", vocab="out/vocab.txt")) == identity(whole)
    assert identity(load_corpus("out")) == identity(whole)
    assert len(Path("out/events/test.txt").read_text("utf-8").split()) == len(whole.test)


def test_titles_are_not_splits():
    for number, name in enumerate(
        ["The Night Train", "acid_test", "Val and me", "train", "results"]
    ):
        write(f"docs/{name}.txt", LINES[20 * number : 20 * number + 20])
    assert sum(map(len, load_corpus("docs").splits.values())) == len(TEXT.split()) + 100


def test_quotation_marks_in_tsv():
    cells = ['"Go', '"Hello," she said.', 'now"', '"yes"']
    write("plain.tsv", ["id\ttext", *(f"{k}\t{cell}" for k, cell in enumerate(cells))])
    with Path("quoted.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows([("id", "text"), *enumerate(cells)])
    assert tokens_of("plain.tsv") == tokens_of("quoted.tsv") == tokens_of(cells)


def test_unknown_words_are_no_overlap():
    assert load_corpus([f"id{k} ok" for k in range(100)]).overlap == 0


def test_shuffling_keeps_documents_whole():
    for number in range(20):
        write(f"docs/{number:02}.txt", [f"w{number} a", f"w{number} b"])
    corpus = load_corpus("docs", shuffle=True, min_count=1, split="50/25/25")
    firsts = corpus.train[::3].reshape(-1, 2)
    assert len(corpus.train) == 60 and (firsts[:, 0] == firsts[:, 1]).all()
    assert [corpus.vocabulary.words[k] for k in firsts[:, 0]] != [f"w{k}" for k in range(10)]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "no text"),
        (b"word", "empty"),
        (b"\x89PNG\0\0\1", "binary"),
        (b"a </s> b\n" * 30, "line 1"),
    ],
)
def test_nothing_to_learn_from(cli, data, cause):
    Path("t.txt").write_bytes(data)
    assert cause in cli("run", "t.txt", status=2).err


def test_an_empty_split_is_named(cli):
    for split, lines in {"train": LINES, "valid": [], "test": LINES}.items():
        write(f"c/{split}.txt", lines)
    assert "valid split" in cli("run", "c", status=2).err


def test_a_stray_unknown_does_not_change_the_vocabulary_rule():
    lines = [f"{line} once{number}" for number, line in enumerate(LINES)]
    assert (
        load_corpus(["<unk>", *lines]).vocabulary.words
        == load_corpus(["zzz", *lines]).vocabulary.words
    )
    assert "once1" in load_corpus([f"{line} <unk> <unk>" for line in lines]).vocabulary.words


def test_overlap_is_the_share_of_test_lines_in_training():
    for split, lines in {"train": LINES[:50], "valid": LINES[50:60], "test": LINES[40:60]}.items():
        write(f"c/{split}.txt", lines)
    assert load_corpus("c").overlap == 0.5
    assert "50% of test sentences" in repr(lmduel.run("c", models=["kn"]))


def test_one_huge_line_is_cut_inside():
    corpus = load_corpus([" ".join(LINES * 300)])
    assert len(corpus.train) / len(corpus.test) == pytest.approx(8, abs=0.01)


@given(st.text("ab \t\n\r\x0b\x1c\x85\u00a0\u2028é語", max_size=40))
def test_the_scanner_agrees_with_str_split(text):
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    assert tokens_of([text]) == [
        w for line in lines if line.split() for w in [*line.split(), "</s>"]
    ]


def test_every_unicode_space_separates_and_nothing_else_does():
    text = " ".join(f"a{chr(code)}b" for code in range(0x3100) if chr(code) not in "\r\n")
    assert tokens_of([text]) == [*unicodedata.normalize("NFC", text).split(), "</s>"]


def test_prose_is_unwrapped_and_split_into_sentences():
    text = ["Dr. Smith didn’t go. He said,", '"Wait!" Then he left.', "", "The end"]
    assert " ".join(tokens_of(text, tokenizer="words")) == (
        "Dr. Smith did n't go . </s> He said , `` Wait ! '' </s> Then he left . </s> The end </s>"
    )


def test_characters():
    assert tokens_of(["Ab 語"], tokenizer="chars", lowercase=True) == ["a", "b", "▁", "語", "</s>"]


def test_news_maps_numbers_and_names():
    corpus = load_corpus(["The bank paid 3.5 to Acme and the bank won ."] * 20, tokenizer="news")
    assert (
        " ".join(corpus.vocabulary.words[k] for k in corpus.test[:7])
        == "the bank paid <num> to <name> and"
    )


def test_a_tokenizer_file_travels_with_the_model():
    pieces = ["[UNK]", "walk", "talk", "##ed", "##s"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 99, "vocab": {piece: k for k, piece in enumerate(pieces)}}
    splitter = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    write("t.json", [json.dumps(splitter | {"added_tokens": []})])
    lmduel.train("kn", ["walked talks"], "m.lm", tokenizer="t.json")
    Path("t.json").unlink()
    found = lmduel.load("m.lm").score(["talked walk"]).by_token()
    assert list(found.token) == ["talk", "##ed", "walk", "</s>"] and not found.oov.any()


def test_the_signature_follows_words_and_events_but_not_training_size(corpus, text_file):
    assert load_corpus(text_file, min_count=9).signature != corpus.signature
    shorter = shortened(corpus, train=99)
    assert shorter.signature == corpus.signature and shorter.train_hash != corpus.train_hash
    other = shortened(corpus, test=99)
    assert other.signature != corpus.signature


def test_a_token_past_the_limit_is_refused():
    with pytest.raises(InputError, match="--tokenizer chars"):
        load_corpus(["語" * 10_001])


@pytest.mark.parametrize("end", [".", "?", "!", "...", ""])
@pytest.mark.parametrize(
    "marks", ["", '""', "''", "“”", "«»", "()", "<>", '("")', '"()"', "\"''\""]
)
def test_words_are_nltks_whatever_encloses_a_sentence(marks, end):
    from nltk.tokenize import NLTKWordTokenizer

    half = len(marks) // 2
    sentence = f"She said {marks[:half]}we cannot pay $3.50, it's too much{end}{marks[half:]}"
    assert tokens_of([sentence], tokenizer="words")[:-1] == NLTKWordTokenizer().tokenize(sentence)

"""A run's surprisals, and the page that shows them."""

import math
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from sentencepiece import SentencePieceTrainer
from support import TINY_NPLM, english, sentences, write
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

import lmduel
from lmduel.corpora.options import RowOptions
from lmduel.corpora.views import Views

pytestmark = pytest.mark.usefixtures("no_plots")
ODD = ["Żółć 語語 🐢 a\u200db .", "<script>alert(1)</script> ▁ <0x41> ##x Ġ <unk> \x1b[31m"]
ROWS = ["kn", "kn:tokens=words", "kn:tokens=bytes", "kn:tokens=chars", "kn:tokens=bpe-300"]
ROWS += ["kn:max_vocab=20+wb", TINY_NPLM]


def text():
    return [*english()[:200], *ODD]


def trained_tokenizer(kind):
    model, trainer = models.BPE(unk_token="[UNK]"), trainers.BpeTrainer
    steps, how = pre_tokenizers.Metaspace("_"), {"vocab_size": 300, "special_tokens": ["[UNK]"]}
    if kind == "wordpiece":
        model, trainer = models.WordPiece(), trainers.WordPieceTrainer
        steps, how["continuing_subword_prefix"] = pre_tokenizers.WhitespaceSplit(), "@@"
    elif kind == "suffix":
        steps, how["end_of_word_suffix"] = pre_tokenizers.WhitespaceSplit(), "</w>"
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = steps
    tokenizer.train_from_iterator(english()[:200], trainer(show_progress=False, **how))
    tokenizer.save("t.json")
    return "t.json"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sentences": "none"},
        {"sentences": "every-line"},
        {"tokenizer": "words", "lowercase": True},
        {"tokenizer": "chars"},
        {"verbatim": True},
        {"lines_alone": True, "never_seen": True, "seeds": 2},
    ],
    ids=str,
)
def test_each_rows_surprisals_add_up_to_its_bits_per_byte(options):
    run = lmduel.run(write("t.txt", [*text(), "", "  two  spaces "]), models=ROWS, **options)
    words, facts = lmduel.load_run(run).surprisals(), run.results.corpus
    assert list(words) == ["document", "line", "word", *ROWS] and len(words) == facts.words["test"]
    for row in run.results.rows:
        assert words[row.name].sum() / facts.bytes["test"] == pytest.approx(row.test_bpb, rel=1e-6)
        assert (words[row.name] > 0).all()


@pytest.mark.parametrize(
    "tokens", ["corpus", "words", "chars", "bytes", "bpe-300", "wordpiece", "suffix", "metaspace"]
)
def test_every_token_goes_to_its_own_word(tokens):
    if tokens in ("wordpiece", "suffix", "metaspace"):
        tokens = trained_tokenizer(tokens)
    views = Views(corpus := lmduel.load_corpus(text()))
    cut = views.view(RowOptions(), views.pieces(tokens)).texts["test"]
    words, names = corpus.test_words, np.array(cut.tokens.words, object)[cut.tokens.ids]
    owners = words.of_events(cut)
    for number, word in enumerate(words.spellings):
        own = names[owners == number].tolist()
        spelt = b"</s>" if own == ["</s>"] else b"".join(map(cut.tokenizer.bytes_of, own))
        assert b"".join(spelt.split()).decode() == word  # a piece may bring a space of its own


def test_a_words_bits_are_those_of_its_tokens_and_it_knows_its_place():
    for split, lines in {"train": sentences(300), "valid": sentences(30, 1)}.items():
        write(f"c/{split}.txt", lines)
    write("c/test/a.txt", ["b0 d0", "", "d0"])
    write("c/test/b.txt", ["b0"])
    suite = write("s.toml", ["[[row]]", 'name = "word"', 'model = "kn:tokens=bytes"'])
    words = (run := lmduel.run("c", suite=suite)).surprisals()
    assert words.word.tolist() == ["b0", "d0", "</s>", "d0", "</s>", "b0", "</s>"]
    assert [*zip(words.document, words.line, strict=True)][2:6] == [(1, 1), (1, 3), (1, 3), (2, 1)]
    by_byte = -lmduel.export(run, "word").score(["b0 d0"]).log_probs / math.log(2)
    expected = [by_byte[:2].sum(), by_byte[2:5].sum(), by_byte[5]]
    assert words["word (row)"][:3].tolist() == pytest.approx(expected, abs=1e-3)


def test_only_explore_writes_the_text_and_it_stays_text(cli):
    cli("run", write("t.txt", text()), "--model", "kn", "--model", "kn:tokens=bytes", "--out", "r")
    written = [path for path in Path("r").rglob("*") if path.is_file()]
    assert not any(b"alert(1)" in path.read_bytes() for path in written)
    cli("explore", "r", "kn", "kn:tokens=bytes")
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(page := Path("r/explore.html").read_text("utf-8"))
    assert {"<script>alert(1)</script>", "a\u200db", "\\x1b[31m"} <= set(texts)
    assert "script" not in dict(tags) and "http" not in page
    links = {one["href"][1:] for tag, one in tags if tag == "a"}
    assert links and links <= {one.get("id") for _, one in tags}

    words = lmduel.load_run("r").surprisals()
    savings = (words["kn:tokens=bytes"] - words["kn"]).to_numpy()
    shades = [one.get("class", "") for tag, one in tags if "title" in one][-len(words) :]
    assert [shade[:1] for shade in shades] == np.select(
        [savings >= 0.5, savings <= -0.5], "a b".split(), ""
    ).tolist()
    assert f"{words.assign(s=savings).groupby('word').s.sum().max():,.1f}" in texts


def test_explore_refuses_another_text_and_a_users_file(cli):
    cli("run", write("t.txt", sentences(300)), "--model", "kn", "--model", "jm", "--out", "r")
    mine = write("mine.html", ["<p>mine"])
    assert "choose another --out" in cli("explore", "r", "kn", "jm", "--out", mine, status=2).err
    assert "twice" in cli("explore", "r", "kn", "kn", status=2).err
    Path("t.txt").rename("moved.txt")
    assert "--corpus" in cli("explore", "r", "kn", "jm", status=2).err
    write("t.txt", sentences(300, 1))
    assert "not the test text" in cli("explore", "r", "kn", "jm", status=2).err
    for _ in range(2):
        cli("explore", "r", "kn", "jm", "--corpus", "moved.txt")


def test_a_run_on_lines_in_memory_has_surprisals():
    run = lmduel.run(sentences(300), models=["kn"])
    assert run.surprisals().equals(lmduel.load_run(run).surprisals(sentences(300)))


def test_bpe_dropout_is_off():
    tokenizer = Tokenizer.from_file(trained_tokenizer("metaspace"))
    tokenizer.model.dropout = 0.5
    tokenizer.save("t.json")
    model = lmduel.train("kn:tokens=t.json", english()[:200])
    assert len({model.tokenize(english()[:1])[0] for _ in range(5)}) == 1


def test_a_sentencepiece_corpus_with_unknown_characters_keeps_its_words_apart():
    how = {"model_prefix": "sp", "vocab_size": 300, "minloglevel": 2}
    SentencePieceTrainer.train(sentence_iterator=iter(english()[:200]), **how)
    lines = [f"{line[:30]} 語 {line[30:]}" for line in english()[:200]]
    corpus = lmduel.load_corpus(lines, tokenizer="sp.model")
    cut, words = corpus.texts["test"], corpus.test_words
    names, owners = np.array(cut.tokens.words, object)[cut.tokens.ids], words.of_events(cut)
    assert "⁇" in words.spellings
    for number, word in enumerate(words.spellings):
        assert "".join(names[owners == number]).strip("▁").replace("<unk>", "⁇") == word


def test_another_run_removes_the_page_and_a_repeat_keeps_it():
    how = {"models": ["kn", "jm"], "out": "r", "overwrite": True}
    page = lmduel.run(sentences(300), **how).explore("kn", "jm")
    lmduel.run(sentences(300), **how)
    assert page.exists()
    lmduel.run(sentences(300, 1), **how)
    assert not page.exists()

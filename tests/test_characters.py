"""Spaces, byte-order marks, accents and other languages' punctuation."""

import json
import lzma
import shutil
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import require_data, require_module, require_program, sentences, write
from test_corpora import identity, tokens_of

import lmduel
from lmduel import InputError, load_corpus
from lmduel.corpora.tokenizer import Tokenizer

ODD_SPACES = [chr(c) for c in range(0x3001) if chr(c).isspace() and chr(c) not in " \t\r\n"]
ACCENTED = [
    line.replace("b", "é").replace("d", "ệ").replace("k", "한") for line in sentences(300, seed=3)
]
DECOMPOSED = [unicodedata.normalize("NFD", line) for line in ACCENTED]


def write_unigrams(words):
    """The k-th word has log10 p = -k / 10, and so shows whether it was found."""
    listed = [f"{-k / 10}\t{word}" for k, word in enumerate(words, 1)]
    listed += ["-7\t<unk>", "-1\t</s>", "-99\t<s>"]
    return write("m.arpa", ["\\data\\", f"ngram 1={len(listed)}", "\\1-grams:", *listed, "\\end\\"])


@pytest.mark.parametrize("odd", [*ODD_SPACES, "\ufeff", "e\u0301", "\u0340"], ids=ascii)
def test_a_models_own_words_match(odd):
    words = ["a", odd, f"a{odd}b", f"{odd}b", f"b{odd}"]
    model, line = lmduel.load(write_unigrams(words)), " ".join(words)
    for text in ([line], write("t.txt", [line])):
        assert list(model.score(text).by_token().token) == [*words, "</s>"]
        assert model.score(text, lines_alone=True).log10_prob == pytest.approx(-2.5)
        assert model.score_records(text).log10_prob[0] == pytest.approx(-2.5)
        assert model.rescore(text).log10_prob[0] == pytest.approx(-2.5)


def test_odd_spaces_separate_the_words_of_a_model_that_has_none():
    model = lmduel.load(write_unigrams(["a", "b"]))
    assert {model.score([f"a{odd}b"]).oov for odd in ODD_SPACES} == {0}


def ids_as_characters(seed, codes):
    rng = np.random.RandomState(seed)
    return [" ".join(map(chr, rng.choice(codes, 12))) for _ in range(300)]


def test_subword_ids_as_characters_train_and_score_as_in_kenlm(cli):
    kenlm = require_module("kenlm")
    codes = [*range(100, 200), *range(0x300, 0x380), *range(0x2000, 0x2030)]
    write("t.txt", [*ids_as_characters(0, codes), "a\fb c\rd"])
    with Path("t.txt").open() as text, Path("theirs.arpa").open("w") as out:
        command = [require_program("lmplz"), "-o", "2", "-S", "40M", "--discount_fallback"]
        subprocess.run(command, stdin=text, stdout=out, stderr=subprocess.DEVNULL, check=True)
    cli("train", "kn:n=2", "t.txt", "--tokenizer", "kenlm", "--out", "ours.arpa")
    lines = ids_as_characters(1, codes)
    expected = list(map(kenlm.Model("theirs.arpa").score, lines))
    for path in ("theirs.arpa", "ours.arpa"):
        model = lmduel.load(path)
        assert {"a\fb", "c", "\x85", "\u0340"} <= set(model.vocabulary.words)
        found = model.score(lines, lines_alone=True).by_line().log10_prob
        assert list(found) == pytest.approx(expected, abs=1e-3)


def test_wikitext_2_has_its_published_sizes():
    require_data("wikitext-2/wiki.train.tokens.xz")
    corpus = load_corpus("wikitext-2")
    assert len(corpus.vocabulary) == 33_278
    assert list(map(len, corpus.splits.values())) == [2_088_628, 217_646, 245_569]


def test_wikitext_as_parquet_rows_that_keep_their_newline(monkeypatch):
    arrow, parquet = require_module("pyarrow"), require_module("pyarrow.parquet")
    with lzma.open(require_data("wikitext-2/wiki.test.tokens.xz"), "rt", encoding="utf-8") as file:
        rows = [line if line.strip() else "" for line in file]
    Path("data/wikitext-2").mkdir(parents=True)
    for split in ("train", "validation", "test"):
        name = f"data/wikitext-2/{split}-00000-of-00001.parquet"
        parquet.write_table(arrow.table({"text": rows}), name)
    monkeypatch.setenv("LMDUEL_DATA", "data")
    assert len(load_corpus("wikitext-2").test) == 245_569
    assert len(load_corpus("data/wikitext-2", sentences="every-line").test) == 245_569


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("options", [{}, {"sentences": "every-line"}, {"tokenizer": "words"}])
def test_a_row_may_keep_its_newline(end, options):
    rows = ["a b", "", "c"]
    write("t.jsonl", [json.dumps({"text": row + end}) for row in rows])
    expected = tokens_of(rows, **options)
    assert tokens_of("t.jsonl", **options) == expected
    assert tokens_of([row + end for row in rows], **options) == expected


@pytest.mark.parametrize("tokenizer", ["whitespace", "kenlm", "words", "chars"])
@pytest.mark.parametrize("part", ["a b\n", " a b \n", "\na\n", "a b\r\n", "<s> a </s>\n"])
def test_byte_order_marks_of_joined_files_change_nothing(tokenizer, part):
    Path("t.txt").write_bytes(part.encode("utf-8-sig") * 3)
    assert tokens_of("t.txt", tokenizer=tokenizer) == tokens_of([part * 3], tokenizer=tokenizer)


def test_a_lone_byte_order_mark_is_a_word_and_survives_export():
    lines = [f"{line} \ufeff x\ufeffy" for line in sentences(50)]
    assert tokens_of(lines)[-3:] == ["\ufeff", "xy", "</s>"]
    (corpus := load_corpus(lines)).export("c")
    assert identity(load_corpus("c", vocab="c/vocab.txt")) == identity(corpus)


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("kn", {}),
        ("kn", {"tokenizer": "words", "lowercase": True}),
        ("kn", {"tokenizer": "chars"}),
        ("kn:tokens=bytes", {}),
        ("kn:tokens=bpe-280", {}),
    ],
)
def test_composed_and_decomposed_accents_give_the_same_figures(spec, options):
    one, other = (load_corpus(lines, **options) for lines in (ACCENTED, DECOMPOSED))
    assert (identity(one), one.text_signature) == (identity(other), other.text_signature)
    lmduel.train(spec, DECOMPOSED[:250], "m.lm", **options)
    models = lmduel.load("m.lm"), lmduel.train(spec, ACCENTED[:250], **options)
    texts = ACCENTED[250:], DECOMPOSED[250:]
    assert len({model.score(text).log10_prob for model in models for text in texts}) == 1


def test_verbatim_keeps_accents_marks_and_a_cells_indentation():
    lines = ["\ufeff" + DECOMPOSED[0], *DECOMPOSED[1:]]
    corpus = load_corpus(write("t.txt", lines), verbatim=True)
    assert [line for text in corpus.texts.values() for line in text.lines()] == lines
    write("t.csv", ["text", "  a\u00a0", '"b\r\n c"'])
    kept = tokens_of(["  a\u00a0", "b\r\n c"], verbatim=True)
    assert tokens_of("t.csv", verbatim=True) == kept and "<0x0D>" in kept


@pytest.mark.usefixtures("no_plots")
def test_another_tools_decomposed_model_keeps_its_figures():
    for name, lines in {"nfc": ACCENTED, "nfd": DECOMPOSED}.items():
        model = lmduel.train("kn", lines[:200], tokenizer="kenlm")
        model.model.vocabulary = type(model.vocabulary)(model.vocabulary.words)  # no tokeniser
        model.save(f"{name}.arpa")
    composed, decomposed = lmduel.load("nfc.arpa"), lmduel.load("nfd.arpa")
    assert composed.vocabulary.words != decomposed.vocabulary.words
    expected = composed.score(ACCENTED[200:]).totals()
    assert decomposed.score(DECOMPOSED[200:]).totals() == expected
    assert decomposed.score(ACCENTED[200:]).totals() == expected
    specs = [f"arpa:path={name}.arpa{more}" for more in ("", "+wb") for name in ("nfc", "nfd")]
    rows = lmduel.run(write("t.txt", DECOMPOSED), models=specs).results.rows
    by_spec = [row.test_ppl for row in rows if "arpa" in row.name]
    assert len(by_spec) == 4 and len({round(ppl, 3) for ppl in by_spec}) == 2


def test_a_version_1_tokeniser_reads_as_it_did():
    stored = {"name": "words", "lowercase": False, "sentences": "prose", "definition": ""}
    line = "Cafe\u0301 \ufeff है। वह"
    write_unigrams(["a"])
    write("m.arpa", [f"# lmduel tokenizer {json.dumps(stored)}", Path("m.arpa").read_text()])
    assert lmduel.load("m.arpa").tokenize([line]) == ["Cafe\u0301 है। वह"]
    assert Tokenizer.from_json(stored).read([line]).sentences() == [["Cafe\u0301", "है।", "वह"]]
    shutil.copy(Path(__file__).parent / "stored/version-1/every-family.lm", "m.lm")
    lmduel.load("m.lm").save("again.lm")
    assert lmduel.load("again.lm").tokenize([line]) == ["Cafe\u0301 है। वह"]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("de", "Es war z. B. am 3. Mai. Dann nicht.", "Es war z. B. am 3. Mai . / Dann nicht ."),
        ("de-AT", "Vgl. Nr. 5 von 1990. So ist es.", "Vgl. Nr. 5 von 1990 . / So ist es ."),
        ("de", "„Geh.“ Er ging.", "„ Geh . “ / Er ging ."),
        ("fr", "M. Roy a 3. Mme. Roy aussi.", "M. Roy a 3 . / Mme. Roy aussi ."),
        ("es", "Es la Sra. Paz. ¿Quién es?", "Es la Sra. Paz . / ¿ Quién es ?"),
        ("ru", "Он жил в г. Омске. Да.", "Он жил в г. Омске . / Да ."),
        (None, "यह घर है। वह गया।फिर॥", "यह घर है । / वह गया । / फिर ॥"),
        (None, "هل أنت، هنا؟ نعم.", "هل أنت ، هنا ؟ / نعم ."),
        (None, "「好。」你好，再见！", "「 好 。 」 / 你好 ， 再见 ！"),
        (None, "It was 3. May came.", "It was 3 . / May came ."),
    ],
)
def test_prose_in_other_languages(language, text, expected):
    lmduel.train("kn", [text], "m.arpa", tokenizer="words", language=language)
    model = lmduel.load("m.arpa")
    assert " / ".join(model.tokenize([text])) == expected
    assert model.score(model.tokenize([text]), lines_alone=True).oov == 0


@pytest.mark.parametrize("options", [{"tokenizer": "words", "language": "xx"}, {"language": "de"}])
def test_a_language_that_would_do_nothing_is_refused(options):
    with pytest.raises(InputError, match="--language"):
        load_corpus(ACCENTED, **options)

"""ARPA files from, and for, toolkits that are stricter or looser than KenLM."""

import gzip
import json
import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import (
    assert_is_distribution,
    english,
    require_lm_file,
    require_module,
    require_program,
    sentences,
    write,
    write_sentencepiece,
)

import lmduel
from lmduel import InputError
from lmduel.baselines.arpa.unknown import LOG_ONE_WORDS_SHARE, with_unknown_scaled
from lmduel.corpora.subwords import learn_bpe

TEXT = [line.title() + "." for line in sentences(300)]
PROBE = ["B0 D1, F0.", "G1  Zz K0"]


def log10_probs(model, lines):
    return model.score(lines).log_probs / math.log(10)


def test_sphinx_file_that_describes_the_format_first():
    model = lmduel.load(require_lm_file("sphinx-100.lm.gz"))
    expected = [-2.4904, -1.0267, -0.4105, -0.5725]  # from sphinx_lm_eval
    assert log10_probs(model, ["david huggins daines"]) == pytest.approx(expected, abs=2e-4)


def test_irstlms_intermediate_form_scores_as_its_final_one():
    first, final = (lmduel.load(require_lm_file(f"irstlm-2.{end}")) for end in ("iarpa", "arpa"))
    words = [*final.vocabulary.words[2:], "zz"]
    pairs = [f"{one} {other}" for one in words for other in words]
    assert log10_probs(first, pairs) == pytest.approx(log10_probs(final, pairs), abs=2e-5)


def test_the_intermediate_form_is_interpolated_at_every_order():
    lines = ["iARPA", "\\data\\", "ngram 1=3", "ngram 2=2", "ngram 3=1", "\\1-grams:"]
    half = math.log10(0.5)
    lines += [f"-99 <s> {half}", f"{half} </s>", f"{half} a {half}", "\\2-grams:"]
    lines += [f"{half} <s> a {half}", f"{half} a a", "\\3-grams:", f"{half} <s> a a", "\\end\\"]
    found = np.exp(lmduel.load(write("m.iarpa", lines)).score(["a a"]).log_probs)
    assert found == pytest.approx([0.5 + 0.5 * 0.5, 0.5 + 0.5 * 0.75, 0.5 * 0.5])


@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize("word", ["</s>", "<s>", "<unk>", "b0"])
def test_a_unigram_twice_is_read_as_kenlm_reads_it(word, place):
    kenlm, probe = require_module("kenlm"), [*sentences(30, seed=1), "zz b0 zz"]
    lmduel.train("kn", sentences(200), "m.arpa")
    text, again = Path("m.arpa").read_text(), f"0\t{word}\t-0.11\n"
    line = re.search(rf"(?m)^\S+\t{word}\t.*\n", text)[0]
    text = text.replace(line, again + line if place == "before" else line + again)
    Path("m.arpa").write_text(re.sub(r"(?<=ngram 1=)\d+", lambda n: str(int(n[0]) + 1), text))
    theirs, ours = kenlm.Model("m.arpa"), lmduel.load("m.arpa")
    expected = [score for line in probe for score, _, _ in theirs.full_scores(line)]
    assert log10_probs(ours, probe) == pytest.approx(expected, abs=1e-5)
    assert f"the unigram {word} again" in ours.notes[0]


TOKENISED = {
    "words": ("kn", {"tokenizer": "words", "lowercase": True}),
    "news": ("kn", {"tokenizer": "news"}),
    "verbatim": ("kn", {"verbatim": True}),
    "a row's bytes": ("kn:tokens=bytes", {"lowercase": True}),
    "a row's words": ("kn:tokens=words", {}),
    "tokenizer.json": ("kn", {"tokenizer": "bpe.json"}),
    "SentencePiece": ("kn", {"tokenizer": "sp.model"}),
    "a row's BPE": ("kn:tokens=bpe-300", {}),
}
NEED_A_FILE = list(TOKENISED)[-3:]


def exported(name):
    Path("bpe.json").write_text(learn_bpe(TEXT, 300, r" ?\S+"), "utf-8")
    if name == "SentencePiece":
        write_sentencepiece(english()[:200])
    spec, options = TOKENISED[name]
    return lmduel.train(spec, TEXT, "out/m.arpa", **options)


@pytest.mark.parametrize("name", TOKENISED)
def test_the_tokeniser_travels_without_a_comment(name):
    model = exported(name)
    text = Path("out/m.arpa").read_text("utf-8")
    assert text.startswith("\\data\\\n") and text.endswith("\\end\\\n")
    assert np.float32(re.search(r"(?m)^(\S+)\t<s>\t", text)[1]) == -99
    assert len(list(Path("out").iterdir())) == (2 if name in NEED_A_FILE else 1)
    Path("out/m.arpa").unlink()
    Path("out/renamed.gz").write_bytes(gzip.compress(text.encode()))
    loaded = lmduel.load(Path("out").rename("moved") / "renamed.gz")
    assert loaded.vocabulary.tokenizer == model.vocabulary.tokenizer
    assert log10_probs(loaded, PROBE) == pytest.approx(log10_probs(model, PROBE), abs=1e-5)


@pytest.mark.parametrize("name", NEED_A_FILE)
def test_a_lost_or_altered_tokeniser_is_refused(name):
    notes, (beside,) = exported(name).notes, Path("out").glob("*.json")
    assert any(str(beside) in note for note in notes)
    with pytest.raises(InputError, match=beside.name.removeprefix("m.arpa")):
        lmduel.load(shutil.copy("out/m.arpa", "alone.arpa"))
    beside.write_text(beside.read_text().replace('"lowercase": false', '"lowercase": true'))
    with pytest.raises(InputError, match="damaged"):
        lmduel.load("out/m.arpa")


def test_an_earlier_models_tokeniser_is_not_taken_for_the_new_ones():
    exported("tokenizer.json")
    model = lmduel.train("kn", TEXT, "out/m.arpa")
    assert lmduel.load("out/m.arpa").vocabulary.tokenizer == model.vocabulary.tokenizer


def test_files_of_the_first_release_keep_their_tokeniser():
    """It wrote a comment, and gave a stream's </s> -99."""
    stored = {"name": "chars", "lowercase": True, "sentences": "none", "definition": ""}
    lines = [f"# lmduel tokenizer {json.dumps(stored)}", "\\data\\", "ngram 1=4", "\\1-grams:"]
    lines += ["-99\t</s>", "-1\t<unk>", "-0.25\ta", "-99.000000\t<s>", "\\end\\"]
    assert log10_probs(lmduel.load(write("m.arpa", lines)), ["Aa"]) == pytest.approx([-0.25] * 2)


@pytest.mark.parametrize("name", ["words", "tokenizer.json"])
def test_irstlm_scores_an_export_as_we_do(name):
    irstlm, model = require_program("irstlm"), exported(name)
    probe = TEXT[:40]
    write("t.txt", [f"<s> {line} </s>" for line in model.tokenize(probe)])
    printed = subprocess.check_output(
        [irstlm, "compile-lm", "out/m.arpa", "--eval=t.txt"], text=True, stderr=subprocess.DEVNULL
    )
    theirs = float(re.search(r"PP=(\S+)", printed)[1])
    assert theirs == pytest.approx(model.score(probe).perplexity, abs=0.01)


@pytest.mark.parametrize("spec", ["kn:n=4", "katz", "wb:n=2"])
def test_a_decoder_can_end_a_sentence_under_a_streams_file(spec):
    kenlm, probe = require_module("kenlm"), sentences(30, seed=1)
    model = lmduel.train(spec, sentences(300), "m.arpa", sentences="none", min_count=2)
    theirs, loaded = kenlm.Model("m.arpa"), lmduel.load("m.arpa")
    for line in probe:
        *words, end = (score for score, _, _ in theirs.full_scores(line))
        assert words == pytest.approx(log10_probs(model, [line]), abs=1e-5)
        rarest = min(list(theirs.full_scores(f"{line} {w}"))[-2][0] for w in ("b9", "d9", "f9"))
        assert rarest < end < 0
    assert log10_probs(loaded, probe) == pytest.approx(log10_probs(model, probe), abs=1e-5)
    whole = with_unknown_scaled(loaded.model, -LOG_ONE_WORDS_SHARE)
    assert_is_distribution(whole, loaded.vocabulary.encode(probe[:2]))


@pytest.mark.parametrize("name", ["m.arpabo", "m.arpabo.gz"])
def test_arpabo_is_arpa(name):
    kenlm = require_module("kenlm")
    model = lmduel.train("kn", sentences(50), name)
    data = Path(name).read_bytes()
    Path("plain").write_bytes(gzip.decompress(data) if name.endswith(".gz") else data)
    assert kenlm.Model("plain").score("b0") == pytest.approx(model.score(["b0"]).log10_prob)
    with pytest.raises(InputError, match=r"does not end in \.arpabo"):
        lmduel.train("cache", sentences(50), name)


@pytest.mark.parametrize("name", ["m.lm", "m.lm.gz", "m.lm.bin", "m.DMP"])
def test_a_native_file_under_another_toolkits_name_says_so(cli, text_file, name):
    assert f"only lmduel reads {name}" in cli("train", "kn", text_file, "--out", name).err
    assert type(lmduel.load(name).model).__name__ == "KneserNey"

"""Each limit of the manual, and each file from a later release, is refused by name."""

import json
import subprocess
from pathlib import Path

import pytest
from support import fitted, require_module, require_program, sentences, write

import lmduel

pytestmark = pytest.mark.usefixtures("no_plots")


@pytest.mark.parametrize(
    ("limit", "spec", "cause"),
    [
        (None, "kn:n=65", "64"),
        (None, "nplm:h=65537", "65536"),
        (None, "lstm:m=65537", "65536"),
        ("corpora.vocabulary.LARGEST_VOCABULARY", "kn", "more than the limit of 99"),
        ("baselines.ngrams.budget.MOST_NGRAMS", "kn", "past the limit of 99"),
    ],
)
def test_a_request_past_a_limit(cli, text_file, monkeypatch, limit, spec, cause):
    if limit:
        monkeypatch.setattr(f"lmduel.{limit}", 99)
    assert cause in cli("run", text_file, "--model", spec, status=2).err
    assert not list(Path().rglob("*.row"))


def test_files_from_a_later_release(cli, text_file, monkeypatch):
    lmduel.add_to_history(lmduel.run(text_file, models=["kn"], out="r"), commit="a")
    for name in ("r/results.json", "lmduel-history.jsonl"):
        write(
            name, [json.dumps(json.loads(Path(name).read_text("utf-8")) | {"format_version": 99})]
        )
    with monkeypatch.context() as patch:
        patch.setattr("lmduel._util.tensorfile.FORMAT_VERSION", 99)
        lmduel.train("kn", sentences(9), "m.lm")
    for arguments in (["report", "r"], ["history", "show"], ["predict", "m.lm"]):
        assert "has format version 99; upgrade lmduel" in cli(*arguments, status=2).err


def test_a_quantised_kenlm_binary(cli, corpus, text_file):
    require_module("kenlm")
    lmduel.LanguageModel(fitted("kn", corpus)).save("m.arpa")
    for name, options in {"exact.bin": [], "rough.bin": ["-q", "2", "-b", "2"]}.items():
        line = [require_program("build_binary"), *options, "trie", "m.arpa", name]
        subprocess.run(line, check=True, capture_output=True)
    cli("run", text_file, "--model=kenlm:path=exact.bin")
    assert "quantised" in cli("run", text_file, "--model=kenlm:path=rough.bin", status=2).err

"""Vocabulary files, what a folder holds besides its texts, and damaged compression."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from support import english, require_data, sentences, write
from test_corpora import LINES, TEXT, identity
from xopen import xopen

import lmduel
from lmduel import InputError, load_corpus
from lmduel.corpora.options import TextOptions

WORDS = sorted({word for line in english()[:40] for word in line.split()} | {"1984", "#1"})


def listed(path):
    options = TextOptions(vocab=path)
    return options.make_vocabulary(options.read(LINES), options.make_tokenizer()).words[2:]


def spelt(word, letters=str.upper):
    return " ".join(letters(letter) for letter in word if letter.isalpha()) or "SIL"


FORMS = {
    "one.txt": WORDS,
    "several.txt": [" ".join(WORDS[k : k + 7]) for k in range(0, len(WORDS), 7)],
    "pairs.txt": [" ".join(WORDS[k : k + 2]) for k in range(0, len(WORDS), 2)],
    "line.txt": [" ".join(WORDS)],
    "counts.txt": [f"{word} {k + 1}" for k, word in enumerate(WORDS)],
    "uniq.txt": [f"{k + 1:7} {word}" for k, word in enumerate(WORDS)],
    "heading.txt": ["word\tcount", *(f"{word}\t{k}" for k, word in enumerate(WORDS))],
    "counts.tsv": [f"{word}\t{k}\t0.{k}" for k, word in enumerate(WORDS)],
    "counts.csv": ["word,count", *(f'"{word}",{k}' for k, word in enumerate(WORDS))],
    "column.jsonl": [json.dumps({"text": word}) for word in WORDS],
    "sp.vocab": [f"{w}\t-{k}.5e-1" for k, w in enumerate(["<unk>", "<s>", "</s>", *WORDS])],
    "letters.dict": [";;; a comment", *(f"{word}  {spelt(word)}" for word in WORDS)],
    "variants.dict": [f"{word}{v} {spelt(word)}" for word in WORDS for v in ("", "(2)")],
    "lexiconp.txt": [f"{word} 1.0 {spelt(word, lambda c: f'{c}ː_I')}" for word in WORDS],
    "tabs.dict": [f"{word}\t{spelt(word, str.lower)} |" for word in WORDS],
}


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("saved", [lambda t: t, lambda t: "\ufeff" + t.replace("\n", " \r\n\r\n")])
def test_a_vocabulary_gives_its_words_alone(name, saved):
    Path(name).write_bytes(saved("\n".join(FORMS[name]) + "\n").encode())
    assert listed(name) == WORDS


def test_kaldis_table_loses_its_markers():
    words = ["<eps>", "!SIL", "<UNK>", "a", "the", "#0", "#1", "<s>", "</s>"]
    assert listed(write("words.txt", [f"{w} {k}" for k, w in enumerate(words)])) == ["a", "the"]


def test_small_and_real_dictionaries():
    assert listed(write("small.dic", ["the DH AH0", "we W IY1"])) == ["the", "we"]
    assert listed(write("ipa.txt", ["the ðə", "of ʌv"])) == ["the", "of"]
    path = require_data("../lm-files/sphinx-turtle.dic")
    firsts = {line.split()[0].partition("(")[0] for line in path.read_text().splitlines()}
    assert set(listed(path)) == firsts


@pytest.mark.parametrize("lines", [english()[:200], sentences(200), ["a b", "c d"], ["A B", "C D"]])
def test_a_text_is_still_a_list_of_its_words(lines):
    assert set(listed(write("v.txt", lines))) == set(" ".join(lines).split())


@pytest.mark.parametrize(
    "lines",
    [
        ["the\tðə", "we\twi"],
        ["7 0", "3 1"],
        ["a 1", "the 2", "we 3", "of x"],
        ["你好 ni3 hao3", "好人 hao3 ren2"],
    ],
)
def test_a_vocabulary_that_could_be_either_is_refused(lines):
    with pytest.raises(InputError, match=r"v\.txt"):
        listed(write("v.txt", lines))


def test_any_vocabulary_file_ends_in_words_or_one_line():
    rng = np.random.RandomState(0)
    parts = [*"a the 1 -2.5 AH # (2) <s> </s> <eps> ;;; , text".split(), *' \t\n\n\r"\ufeff\xa0']
    read = 0
    for _ in range(400):
        name = rng.choice(["v.txt", "v.csv", "v.tsv", "v.json"])
        text = rng.choice([" ", ""]).join(rng.choice(parts, rng.randint(12)))
        Path(name).write_bytes(text.encode())
        with contextlib.suppress(InputError):
            assert all(len(word.split()) == 1 for word in listed(name))
            read += 1
    assert read


def write_documents():
    for number, name in enumerate(["news/a.txt", "news/b", "news/models/c.txt", "sport/d.md"]):
        write(f"c/{name}", LINES[25 * number : 25 * number + 25])


@pytest.mark.parametrize("command", ["run", "curve --points 2"])
def test_a_folder_that_holds_a_run_keeps_its_texts(cli, command):
    write_documents()
    cli(*command.split(), "c/news/a.txt", "--model", "kn", "--out", "c/news")
    assert identity(load_corpus("c")) == identity(load_corpus(LINES))
    assert not cli("corpora", "c").err


def test_stray_files_are_left_out_and_named(cli):
    write_documents()
    strays = {
        "c/README.md": b"# About these texts",
        "c/logo.SVG": b"<svg> <text>a b</text> </svg>",
        "c/news/paper": b"%PDF-1.4\n1 0 obj",
        "c/news/weights.npy": b"\x93NUMPY\1\0",
        "c/sport/m.lm": b"\\data\\\nngram 1=3\n",
    }
    for name, data in strays.items():
        Path(name).write_bytes(data)
    assert identity(load_corpus("c")) == identity(load_corpus(LINES))
    facts = json.loads(cli("corpora", "c", "--json").out)
    assert list(map(Path, facts["left_out"])) == list(map(Path, strays))
    assert len(facts["files"]) == 4 and "a.txt" in cli("corpora", "c").out
    said = cli("train", "kn", "c", "--out", "m.lm").err
    assert all(Path(name).name in said for name in strays)


def test_what_is_left_of_a_folder_is_never_lost_quietly(cli):
    for number in range(4):
        write(f"readmes/{number}/README.md", LINES[25 * number : 25 * number + 25])
    assert identity(load_corpus("readmes")) == identity(load_corpus(LINES))
    write_documents()
    Path("c/wide").write_text(TEXT, encoding="utf-16")
    assert "--encoding" in cli("corpora", "c", status=2).err
    write("pictures/a.svg", ["<svg/>"])
    assert "a.svg" in cli("corpora", "pictures", status=2).err


@pytest.mark.parametrize("suffix", ["gz", "xz", "bz2", "zst"])
@pytest.mark.parametrize("name", ["t.txt", "t.jsonl", "t.arpa"])
def test_damaged_compression_is_one_line(cli, suffix, name):
    lmduel.train("kn", LINES, "t.arpa")
    write("t.txt", LINES), write("t.jsonl", [json.dumps({"text": line}) for line in LINES])
    with xopen(path := Path(f"{name}.{suffix}"), "wb", threads=0) as file:
        file.write(Path(name).read_bytes())
    whole, rng = path.read_bytes(), np.random.RandomState(0)
    command = ["score", path, "t.txt"] if name == "t.arpa" else ["corpora", path]
    cli(*command)
    for at in [0, len(whole) - 1, *rng.randint(20, len(whole) - 20, 6)]:
        path.write_bytes(whole[:at])
        assert f"{path}, which is damaged" in cli(*command, status=2).err
        if suffix != "zst" and 0 < at < len(whole) - 1:  # zstd's checksum is optional
            path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
            assert f"{path}, which is damaged" in cli(*command, status=2).err
    path.write_bytes(whole[:4] + bytes(rng.bytes(200)))
    assert "damaged" in cli(*command, status=2).err
